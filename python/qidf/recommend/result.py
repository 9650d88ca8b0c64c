from typing import Literal

from pydantic import BaseModel

from qidf.statistics.hapax import DfBin

Source = Literal["judgments", "query log", "index", "paper"]


class TermWeight(BaseModel):
    term: str
    df: int
    bm25: float
    q_log: float


class Recommendation(BaseModel):
    index: str
    field: str
    q: float
    reason: str
    evidence: Source
    #: What the index alone suggests.
    index_q: float
    q_paper: float
    h_tok: float
    #: 95 %.
    h_tok_interval: tuple[float, float]
    documents: int
    sampled_documents: int
    shards: int
    df_distribution: list[DfBin]
    examples: list[TermWeight]
    #: Set where reindexing would help more than any q can.
    reindex_advice: str | None
