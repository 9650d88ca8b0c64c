"""An evaluation as one HTML page that needs no network and runs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from os import PathLike

import numpy as np

from qidf.evaluate.result import Evaluation
from qidf.outputs import FileKind, replacing

REPORT = FileKind("a qidf report", lambda head: b"<title>qidf evaluation of " in head)


@dataclass(frozen=True)
class Axis:
    """From values to a chart's coordinates."""

    ticks: Sequence[float]
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        low, high = min(values), max(values)
        step = next(step for step in (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if (high - low) / step <= 6)
        first = np.floor(low / step + 1e-9)
        return cls((step * np.arange(first, max(np.ceil(high / step - 1e-9), first + 1) + 1)).tolist(), start, end)

    def __call__(self, value: float) -> float:
        return round(float(np.interp(value, (self.ticks[0], self.ticks[-1]), (self.start, self.end))), 1)


def write_report(result: Evaluation, file: str | PathLike[str]) -> None:
    import jinja2  # Slow to load, and most evaluations write no report.

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("qidf.evaluate", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    plain = [run for run in result.runs if run.q is not None]
    preset = result.best.preset or max(result.preset_runs or plain, key=lambda run: run.ndcg).preset
    with_preset = [run for run in result.preset_runs if run.preset == preset]
    page = pages.get_template("report.html.jinja").render(
        result=result,
        curves=[sorted(runs, key=lambda run: run.q or 0) for runs in (plain, with_preset) if runs],
        winner=next(route for route in result.routes if route.name == result.winner),
        axis=Axis.around,
        made=f"qidf {version('qidf')}, {datetime.now(UTC):%Y-%m-%d}",
    )
    with replacing(file, REPORT) as draft:
        draft.write_text(page, encoding="utf-8")
