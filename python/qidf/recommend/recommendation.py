"""Choosing q: from judgments, else from a query log, else from the index alone."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from qidf.cluster.client import Cluster, connect
from qidf.cluster.target import Target, describe_readable
from qidf.errors import QidfError
from qidf.judgments.loading import Qrels, Queries, QuerySet, load_judged, load_sample
from qidf.recommend import reasons
from qidf.recommend.judged_choice import choose_by_judgments
from qidf.recommend.predictor import CAUTIOUS_Q, FEWEST_QUERIES, q_from_index, q_from_log
from qidf.recommend.profile import IndexProfile, log_profile
from qidf.recommend.profiling import profile_of
from qidf.recommend.result import Recommendation, Source, TermWeight
from qidf.replay.judged import GRID, Judged
from qidf.replay.queries import AnalyzedQueries, evenly_spaced
from qidf.replay.rescoring import ANCHORS, Replay
from qidf.statistics.hapax import df_distribution, hapax_density, sample_of
from qidf.statistics.sample import Sample
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import PAPER_SLOPE, IdfForm, idf, paper_q

Method = Literal["auto", "paper"]
EXAMPLE_DFS = (1, 5, 50, 500, 5000)
LOG_SAMPLE = 1000


class Choice(NamedTuple):
    q: float
    source: Source
    reason: str


@dataclass(frozen=True)
class Evidence:
    given: QuerySet = field(default_factory=QuerySet)
    method: Method = "auto"

    @classmethod
    def of(
        cls, cluster: Cluster, index: str, queries: Queries | None, qrels: Qrels | None, method: Method
    ) -> "Evidence":
        if method not in ("auto", "paper"):
            raise QidfError(f"The method must be `auto` or `paper`, not `{method}`.")
        if queries is None:
            if qrels is not None:
                raise QidfError("Judgments need their queries. Add --queries.")
            return cls(method=method)
        if qrels is not None:
            return cls(load_judged(queries, qrels), method)
        return cls(load_sample(queries, LOG_SAMPLE, {one.name for one in describe_readable(cluster, index)}), method)


def _examples(sample: Sample, q: float, form: IdfForm) -> list[TermWeight]:
    """A readable term from each order of magnitude of df."""
    terms, documents = list(sample.vocabulary), sample.shards.live
    readable = np.array([4 <= len(term) <= 24 and term.replace("_", "").isalpha() for term in terms])
    distance = np.log(sample.df) + 100 * ~readable + 1000 * ~sample.looked_up
    chosen = dict.fromkeys(int(np.argmin(np.abs(distance - np.log(df)))) for df in EXAMPLE_DFS)
    return [
        TermWeight(term=terms[at], df=df, bm25=float(idf(df, documents)), q_log=float(idf(df, documents, q, form)))
        for at in chosen
        for df in [int(sample.df[at])]
    ]


def _with_queries(
    shards: ShardStatistics, profile: IndexProfile | None, evidence: Evidence, form: IdfForm, choice: Choice
) -> Choice:
    """Improve on the index's own choice, as far as the queries and their judgments allow."""
    judged = Judged.against(shards.target, evidence.given) if evidence.given.qrels else None
    queries = AnalyzedQueries(
        shards, judged.queries if judged else evenly_spaced(list(evidence.given.queries.values()), LOG_SAMPLE)
    )
    df = queries.stored_df.sum(axis=0)
    log = log_profile([[df[queries.column[term]] for term in counts] for counts in queries.counts])
    if profile and log.queries >= FEWEST_QUERIES:
        choice = Choice(q_from_log(profile, log), "query log", f"{choice.reason} {reasons.about_log(log)}")
        if unmatched := len(queries.counts) - log.queries:
            choice = choice._replace(reason=f"{choice.reason} Another {unmatched:,} have no word that the field holds.")
    elif not judged:
        return choice._replace(
            reason=f"{choice.reason} The queries were not used: it takes {FEWEST_QUERIES} that match."
        )
    if not judged:
        return choice
    replay = Replay(queries, [queries.formulas(q=q) for q in ANCHORS])
    scores = [judged.ndcg(replay.rank(queries.formulas(q=q, form=form if q < 1 else "lucene"))) for q in GRID]
    found = choose_by_judgments(np.array(scores), choice.q)
    reason = " ".join([reasons.about_judgments(found, len(judged.ids), choice.q), *judged.coverage.notes()])
    return (
        choice._replace(reason=f"{reason} {choice.reason}") if found.q is None else Choice(found.q, "judgments", reason)
    )


def recommend(sample: Sample, evidence: Evidence, form: IdfForm = "lucene") -> Recommendation:
    shards, density = sample.shards, hapax_density(sample)
    q_paper, profile = round(paper_q(density.value), 3), profile_of(shards.target)
    if profile:
        choice = from_index = Choice(q_from_index(profile), "index", reasons.about_index(profile))
    else:
        reason = f"With no sources to tell code from prose by, this is the paper's q, held at {CAUTIOUS_Q} or above."
        choice = from_index = Choice(max(round(q_paper, 2), CAUTIOUS_Q), "paper", reason)
    if evidence.method == "paper":
        choice = Choice(q_paper, "paper", f"This is the paper's formula alone: 1 - {PAPER_SLOPE} x h_tok.")
    elif evidence.given.queries:
        choice = _with_queries(shards, profile, evidence, form, choice)
        choice = choice._replace(reason=" ".join([choice.reason, *evidence.given.notes]))
    return Recommendation(
        index=shards.target.name,
        field=shards.target.field,
        q=choice.q,
        reason=choice.reason,
        evidence=choice.source,
        index_q=from_index.q,
        q_paper=q_paper,
        h_tok=density.value,
        h_tok_interval=density.interval,
        documents=shards.live,
        sampled_documents=len(sample.documents),
        shards=len(shards.shards),
        df_distribution=df_distribution(sample),
        examples=_examples(sample, choice.q, form),
        reindex_advice=reasons.REINDEX if profile and profile.is_code > 0.5 > profile.splitting else None,
    )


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
    evidence = Evidence.of(connected := connect(cluster), index, queries, qrels, method)
    return recommend(sample_of(ShardStatistics(Target.resolve(connected, index, field)), exact), evidence)
