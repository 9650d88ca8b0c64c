"""A formula as Painless source, and back."""

import re
from importlib.resources import files
from string import Template

from qidf.weighting import Formula


def _render(name: str, constants: dict[str, float]) -> str:
    template = (files(__package__) / "painless" / f"{name}.painless").read_text(encoding="utf-8")
    code = " ".join(re.sub(r"//.*", "", template).split())
    return "/* qidf */ " + Template(code).substitute({key: repr(float(value)) for key, value in constants.items()})


def similarity_settings(name: str, formula: Formula) -> dict[str, str]:
    """The index settings that make the similarity `name` score by `formula`."""
    weight = {"q": formula.q, "shift": formula.form == "lucene", "gain": formula.gain, "scale": formula.scale}
    return {
        f"index.similarity.{name}.type": "scripted",
        f"index.similarity.{name}.weight_script.source": _render("weight", weight),
        f"index.similarity.{name}.script.source": _render("score", {"k1": formula.k1, "b": formula.b}),
    }


def formula_in(sources: str) -> Formula | None:
    """The formula of the two scripts quoted in `sources`, if qidf wrote them."""
    found = {key: float(value) for key, value in re.findall(r"double (\w+) = (\d[\d.]*(?:e[+-]\d+)?);", sources)}
    if sources.count("/* qidf */") < 2 or not found.keys() >= {"q", "shift", "k1", "b", "gain", "scale"}:
        return None
    form = "lucene" if found["shift"] else "rsj"
    return Formula(found["q"], form, found["k1"], found["b"], found["gain"], found["scale"])  # type: ignore[arg-type]
