from typing import Literal

from pydantic import BaseModel

from qidf.recommend.presets import PresetName, Recipe
from qidf.statistics.hapax import DfBin

Source = Literal["judgments", "query log", "index", "paper"]


class ExampleTerm(BaseModel):
    term: str
    df: int
    bm25: float
    q_log: float


class Recommendation(BaseModel):
    index: str
    field: str
    q: float
    #: None for plain q-log, which at a q of 1 is BM25.
    preset: PresetName | None
    reason: str
    evidence: Source
    #: What the index alone suggests.
    index_q: float
    index_preset: PresetName | None
    q_paper: float
    h_tok: float
    #: 95 %.
    h_tok_interval: tuple[float, float]
    documents: int
    sampled_documents: int
    shards: int
    df_distribution: list[DfBin]
    examples: list[ExampleTerm]
    #: Set where splitting identifiers would help more than any install can.
    reindex_advice: str | None
    #: The command that installs this. None for BM25.
    command: str | None

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.q, self.preset)
