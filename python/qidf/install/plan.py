"""A plan: a value that can be shown, and then applied."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel

from qidf.cluster.request import Request
from qidf.errors import QidfError
from qidf.install.journal import AnyStep, Journal
from qidf.recommend.presets import PresetName
from qidf.recommend.result import Recommendation
from qidf.similarity.record import Route, Settings

Risk = Literal["open-searches", "combined-fields", "docs-only-norms", "cluster-setting", "skipped-checks"]


@dataclass(frozen=True)
class ChangeOptions:
    """How the operator wants a change made."""

    via: Route | None = None
    allow: Collection[Risk] = ()
    max_write_block: float = 30.0

    def __post_init__(self) -> None:
        if self.via not in (None, *get_args(Route)):
            raise QidfError(f"The route must be `in-place` or `clone`, not `{self.via}`.")
        if unknown := set(self.allow) - set(get_args(Risk)):
            raise QidfError(f"Cannot allow {sorted(unknown)}. The choices: {', '.join(get_args(Risk))}.")
        if not 0 < self.max_write_block <= 86_400:
            raise QidfError("The longest write block must be more than 0 seconds, and at most a day.")


class Finding(BaseModel):
    """A reason to stop. One with a `risk` can be overridden by allowing that."""

    message: str
    risk: Risk | None = None


class ScoreSpread(BaseModel):
    """The top score of the user's queries, at the 5th, 25th, 50th, 75th and 95th percentile."""

    before: list[float]
    after: list[float]


class Plan(BaseModel):
    action: Literal["install", "rollback", "recovery"]
    summary: str
    indices: list[str] = []
    #: Empty where there is nothing to do.
    steps: list[AnyStep] = []
    notes: list[str] = []
    #: The plan cannot be applied while there are any.
    obstacles: list[str] = []
    q: float | None = None
    preset: PresetName | None = None
    scale: float | None = None
    recommendation: Recommendation | None = None
    score_spread: ScoreSpread | None = None
    #: For the template or the code that creates the index.
    template_settings: Settings = {}
    #: The unfinished change that a recovery settles.
    journal: Journal | None = None

    @property
    def changes_cluster(self) -> bool:
        return bool(self.steps or self.journal)

    @property
    def requests(self) -> list[Request]:
        return [request for step in self.steps for request in step.requests()]

    def add_findings(self, findings: list[Finding], options: ChangeOptions) -> None:
        """Each becomes an obstacle, or a note if the operator allowed its risk."""
        for finding in findings:
            if finding.risk in options.allow:
                self.notes.append(f"Allowed: {finding.message}")
            else:
                override = f" To go ahead, add --allow {finding.risk}." if finding.risk else ""
                self.obstacles.append(finding.message + override)

    def refuse_if_obstructed(self) -> None:
        if self.obstacles:
            raise QidfError(f"{' '.join(self.obstacles)} Nothing was changed.")
