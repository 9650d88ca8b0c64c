from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from qidf.cluster.request import Json
from qidf.metrics.bootstrap import Difference
from qidf.recommend.presets import PresetName
from qidf.replay.judged import Coverage
from qidf.statistics.hapax import DfBin
from qidf.weighting import IdfForm

RouteName = Literal["bm25", "install", "tuned bm25", "search", "lexicon", "reindex"]


class NamedByAlias(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)


class MeasuredRun(NamedByAlias):
    name: str
    #: None for a run that is not a point on a curve of q.
    q: float | None
    preset: PresetName | None = None
    ndcg: float = Field(serialization_alias="ndcg@10")
    mrr: float = Field(serialization_alias="mrr@10")
    recall: float = Field(serialization_alias="recall@10")
    #: In NDCG@10, against BM25.
    gain: Difference


class HeldOutSetting(NamedByAlias):
    """A setting chosen on some of the queries, and scored on the others."""

    settings: dict[str, float]
    preset: PresetName | None = None
    ndcg: float = Field(serialization_alias="ndcg@10")
    gain: Difference


class MeasuredRoute(NamedByAlias):
    name: RouteName
    label: str
    #: Over all the queries: what taking the route would score.
    ndcg: float = Field(serialization_alias="ndcg@10")
    #: Against BM25; on held-out queries, where the queries chose a setting.
    gain: Difference
    #: What to run to take it.
    commands: list[str]


class DeepRecall(NamedByAlias):
    name: str
    recall: float = Field(serialization_alias="recall@100")
    #: By budget, in tokens of four characters.
    within_tokens: dict[int, float]


class Reindexed(NamedByAlias):
    ndcg: float = Field(serialization_alias="ndcg@10")
    gain: Difference
    #: Below 1, the figure leans high: the documents not read are accounted for only by extrapolation.
    share_read: float
    #: Whether it clearly beats the best install.
    is_better: bool
    analysis: Json


class ExampleHit(BaseModel):
    id: str
    #: None where the index has no such field.
    repo: str | None
    path: str | None
    start_line: int | None
    relevant: bool
    text: str


class Example(BaseModel):
    id: str
    query: str
    ndcg_before: float
    ndcg_after: float
    before: list[ExampleHit]
    after: list[ExampleHit]


class Evaluation(BaseModel):
    index: str
    field: str
    documents: int
    shards: int
    dfs: bool
    idf: IdfForm
    verdict: str
    winner: RouteName
    #: Whether an install's held-out gain is larger than chance would explain.
    helps: bool
    #: What to install, as `recommend-q` would choose it, and the command for that. A q of 1 with no preset is BM25.
    q: float
    preset: PresetName | None
    command: str | None
    coverage: Coverage
    #: BM25 first, then in the order of the work that they take.
    routes: list[MeasuredRoute]
    #: BM25, plain q-log at each q, and the lexicon.
    runs: list[MeasuredRun]
    preset_runs: list[MeasuredRun]
    best: HeldOutSetting
    notes: list[str] = []
    tuned_bm25: HeldOutSetting | None = None
    reindexed: Reindexed | None = None
    deep_recall: list[DeepRecall] = []
    df_distribution: list[DfBin] = []
    #: The route that the examples compare with BM25: the winner or, where that is BM25, the best formula tried.
    examples_of: str
    gained: list[Example] = []
    lost: list[Example] = []

    @property
    def advised(self) -> list[MeasuredRoute]:
        """The routes that the verdict names, and that have commands. The winner is first."""
        named = (route for route in self.routes if route.commands and route.name in (self.winner, "install"))
        return sorted(named, key=lambda route: route.name != self.winner)
