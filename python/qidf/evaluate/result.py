from pydantic import BaseModel, ConfigDict, Field

from qidf.cluster.request import Json
from qidf.metrics.bootstrap import Difference
from qidf.replay.judged import Coverage
from qidf.statistics.hapax import DfBin
from qidf.weighting import IdfForm


class Metrics(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)


class Run(Metrics):
    name: str
    #: None for a run that is not a point on the q curve.
    q: float | None
    ndcg: float = Field(serialization_alias="ndcg@10")
    mrr: float = Field(serialization_alias="mrr@10")
    recall: float = Field(serialization_alias="recall@10")
    #: In NDCG@10, against BM25.
    gain: Difference


class Choice(Metrics):
    """A setting chosen on some of the queries, and scored on the others."""

    settings: dict[str, float]
    ndcg: float = Field(serialization_alias="ndcg@10")
    gain: Difference


class DeepRecall(Metrics):
    name: str
    recall: float = Field(serialization_alias="recall@100")
    #: By budget, in tokens of four characters.
    within_tokens: dict[int, float]


class Reindexed(Metrics):
    ndcg: float = Field(serialization_alias="ndcg@10")
    gain: Difference
    #: Below 1, the figure leans high: the documents not read are accounted for only by extrapolation.
    share_read: float
    #: Whether it clearly beats the best q.
    is_better: bool
    analysis: Json


class Hit(BaseModel):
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
    before: list[Hit]
    after: list[Hit]


class Evaluation(BaseModel):
    index: str
    field: str
    documents: int
    shards: int
    dfs: bool
    idf: IdfForm
    verdict: str
    #: Whether the held-out gain is larger than chance would explain.
    helps: bool
    coverage: Coverage
    #: BM25 first.
    runs: list[Run]
    best: Choice
    notes: list[str] = []
    tuned_bm25: Choice | None = None
    reindexed: Reindexed | None = None
    deep_recall: list[DeepRecall] = []
    df_distribution: list[DfBin] = []
    gained: list[Example] = []
    lost: list[Example] = []
