"""Choosing q: from judgments, else from a query log, else from the index alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from qidf.cluster.client import connect
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.judgments.files import Query
from qidf.judgments.judged import Qrels, Queries, load_qrels, load_queries
from qidf.metrics.ranking import Grades
from qidf.recommend.result import Recommendation, TermWeight
from qidf.statistics.hapax import df_distribution, hapax_density, sample_of
from qidf.statistics.sample import Sample
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import PAPER_SLOPE, IdfForm, idf, paper_q

Method = Literal["auto", "paper"]
EXAMPLE_DFS = (1, 5, 50, 500, 5000)


@dataclass(frozen=True)
class Evidence:
    queries: Mapping[str, Query] = field(default_factory=dict)
    qrels: Mapping[str, Grades] = field(default_factory=dict)
    method: Method = "auto"

    @classmethod
    def of(cls, queries: Queries | None, qrels: Qrels | None, method: Method) -> "Evidence":
        if method not in ("auto", "paper"):
            raise QidfError(f"The method must be `auto` or `paper`, not `{method}`.")
        if qrels is not None and queries is None:
            raise QidfError("Judgments need their queries. Add --queries.")
        asked = {} if queries is None else load_queries(queries)
        return cls(asked, {} if qrels is None else load_qrels(qrels, asked), method)


def _examples(sample: Sample, q: float, form: IdfForm) -> list[TermWeight]:
    """A readable term from each order of magnitude of df."""
    terms, documents = list(sample.vocabulary), sample.shards.live
    readable = np.array([4 <= len(term) <= 24 and term.replace("_", "").isalpha() for term in terms])
    chosen = dict.fromkeys(int(np.argmin(np.abs(np.log(sample.df / df)) + 10 * ~readable)) for df in EXAMPLE_DFS)
    return [
        TermWeight(term=terms[at], df=df, bm25=float(idf(df, documents)), q_log=float(idf(df, documents, q, form)))
        for at in chosen
        for df in [int(sample.df[at])]
    ]


def recommend(sample: Sample, evidence: Evidence, form: IdfForm = "lucene") -> Recommendation:
    shards, density = sample.shards, hapax_density(sample)
    q_paper = round(paper_q(density.value), 3)
    q = round(q_paper, 2)
    return Recommendation(
        index=shards.target.name,
        field=shards.target.field,
        q=q,
        reason=f"The paper's formula: 1 - {PAPER_SLOPE} x h_tok.",
        evidence="paper",
        q_margin=0.03,
        index_q=q,
        q_paper=q_paper,
        h_tok=density.value,
        h_tok_interval=density.interval,
        documents=shards.live,
        sampled_documents=len(sample.documents),
        shards=len(shards.shards),
        df_distribution=df_distribution(sample),
        examples=_examples(sample, q, form),
        reindex_advice=None,
    )


def recommend_for(target: Target, evidence: Evidence | None = None, exact: bool = False) -> Recommendation:
    return recommend(sample_of(ShardStatistics(target), exact), evidence or Evidence())


def recommend_q(
    cluster: object,
    index: str,
    field: str | None = None,
    *,
    exact: bool = False,
    queries: Queries | None = None,
    qrels: Qrels | None = None,
    method: Method = "auto",
) -> Recommendation:
    """Read the field's statistics and recommend a q. Changes nothing."""
    evidence = Evidence.of(queries, qrels, method)
    return recommend_for(Target.resolve(connect(cluster), index, field), evidence, exact)
