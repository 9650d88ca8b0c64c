"""The presets, and a recipe: the part of a formula that a user or the predictor chooses."""

import shlex
from dataclasses import dataclass, replace
from typing import Literal, get_args

from qidf.errors import QidfError
from qidf.weighting import Formula, IdfForm, Preset

PresetName = Literal["files", "chunks", "functions"]

#: `python -m benchmarks.predictor` checks these against their neighbours, cross-validated by repository.
PRESETS: dict[PresetName, Preset] = {
    "files": Preset("files", burstiness=0.7, common_k1=3.3, rare_share=0.014, b=0.45),
    # A file's last chunk is short by accident, so it gets no advantage from that.
    "chunks": Preset("chunks", burstiness=0.4, common_k1=2.2, rare_share=0.0006, b=1.0, shortest=1.0),
    "functions": Preset("functions", burstiness=0.6, common_k1=1.6, rare_share=0.0002, b=0.9),
}
#: Titles, paths and tags have a mean length well below this.
LONGEST_SHORT_FIELD = 32


def checked_preset(name: str | None) -> PresetName | None:
    if name is not None and name not in PRESETS:
        raise QidfError(f"The preset must be one of {', '.join(get_args(PresetName))}, not `{name}`.")
    return next((known for known in PRESETS if known == name), None)


@dataclass(frozen=True)
class Recipe:
    """The defaults are BM25, and a q with no preset is the paper's plain q-log."""

    q: float = 1.0
    preset: PresetName | None = None

    @classmethod
    def of(cls, formula: Formula) -> "Recipe":
        return cls(formula.q, checked_preset(formula.preset.name) if formula.preset else None)

    @property
    def is_bm25(self) -> bool:
        return self == Recipe()

    def __str__(self) -> str:
        return f"q = {self.q:g}" + (f" with the {self.preset} preset" if self.preset else "")

    def options(self, field: str, form: IdfForm) -> list[str]:
        """As the command line takes it."""
        values = {"--field": field, "--preset": self.preset, "--q": f"{self.q:g}", "--idf": form != "lucene" and form}
        return [word for option, value in values.items() if value for word in (option, value)]

    def install_command(self, index: str, field: str, form: IdfForm) -> str:
        return shlex.join(["qidf", "install-similarity", index, *self.options(field, form)])

    def formula(self, current: Formula, form: IdfForm = "lucene", mean_length: float = 0.0) -> Formula:
        """Unscaled, on an index that scores by `current` now, for a field of this mean length."""
        plain = replace(current.bm25, q=self.q, form=form)
        if self.preset is None:
            return plain
        short_field = float(min(mean_length // 2, LONGEST_SHORT_FIELD))
        return replace(plain, preset=PRESETS[self.preset], short_field=short_field)
