"""A formula as Painless source, and back."""

import re
from importlib.resources import files
from string import Template

from qidf.weighting import Formula, Preset

#: Each constant of a preset's scripts, and the field of `Preset` that it holds.
PRESET_CONSTANTS = {
    "burstiness": "burstiness",
    "commonK1": "common_k1",
    "rareShare": "rare_share",
    "presetB": "b",
    "shortest": "shortest",
}


def _render(script: str, formula: Formula) -> str:
    constants = {key: getattr(formula, key) for key in ("q", "k1", "b", "gain", "scale")}
    constants |= {"shift": formula.form == "lucene", "shortField": formula.short_field}
    mark = "/* qidf */"
    if preset := formula.preset:
        constants |= {key: getattr(preset, name) for key, name in PRESET_CONSTANTS.items()}
        script, mark = f"preset-{script}", f"/* qidf {preset.name} */"
    template = (files(__package__) / "painless" / f"{script}.painless").read_text(encoding="utf-8")
    code = " ".join(re.sub(r"//.*", "", template).split())
    return f"{mark} " + Template(code).substitute({key: repr(float(value)) for key, value in constants.items()})


def similarity_settings(name: str, formula: Formula) -> dict[str, str]:
    """The index settings that make the similarity `name` score by `formula`."""
    return {
        f"index.similarity.{name}.type": "scripted",
        f"index.similarity.{name}.weight_script.source": _render("weight", formula),
        f"index.similarity.{name}.script.source": _render("score", formula),
    }


def formula_in(sources: str) -> Formula | None:
    """The formula of the two scripts quoted in `sources`, if qidf wrote them."""
    found = {key: float(value) for key, value in re.findall(r"double (\w+) = (\d[\d.]*(?:e[+-]\d+)?);", sources)}
    names = re.findall(r"/\* qidf (?:(\w+) )?\*/", sources)
    if len(names) < 2:
        return None
    try:
        preset = Preset(names[0], **{name: found[key] for key, name in PRESET_CONSTANTS.items()}) if names[0] else None
        return Formula(
            form="lucene" if found["shift"] else "rsj",
            preset=preset,
            short_field=found["shortField"] if preset else 0.0,
            **{key: found[key] for key in ("q", "k1", "b", "gain", "scale")},
        )
    except KeyError:
        return None
