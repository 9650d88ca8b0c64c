"""A recommendation: the decision on the evidence given, with the statistics that the paper's method rests on."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from qidf.cluster.client import Cluster, connect
from qidf.cluster.locations import LocationFields
from qidf.cluster.target import Target, describe_readable
from qidf.errors import QidfError
from qidf.judgments.loading import Qrels, Queries, QuerySet, load_judged, load_sample
from qidf.recommend import reasons
from qidf.recommend.decision import Decision, from_index, from_judgments, from_log
from qidf.recommend.predictor import FEWEST_QUERIES
from qidf.recommend.presets import Recipe
from qidf.recommend.profile import IndexProfile
from qidf.recommend.profiling import profile_of
from qidf.recommend.result import ExampleTerm, Recommendation
from qidf.recommend.sweep import Sweep, recipes_to_try
from qidf.replay.judged import Judged
from qidf.replay.queries import AnalyzedQueries, evenly_spaced
from qidf.statistics.hapax import df_distribution, hapax_density, sample_of
from qidf.statistics.sample import Sample
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import PAPER_SLOPE, IdfForm, idf, paper_q

Method = Literal["auto", "paper"]
EXAMPLE_DFS = (1, 5, 50, 500, 5000)
LOG_SAMPLE = 1000


@dataclass(frozen=True)
class GivenEvidence:
    given: QuerySet = field(default_factory=QuerySet)
    method: Method = "auto"
    #: The field for the repositories that judged queries name, where the user gave it.
    repo_field: str | None = None

    @classmethod
    def of(
        cls,
        cluster: Cluster,
        index: str,
        queries: Queries | None,
        qrels: Qrels | None,
        method: Method,
        repo_field: str | None,
    ) -> "GivenEvidence":
        if method not in ("auto", "paper"):
            raise QidfError(f"The method must be `auto` or `paper`, not `{method}`.")
        if queries is None:
            if qrels is not None:
                raise QidfError("Judgments need their queries. Add --queries.")
            return cls(method=method)
        if qrels is not None:
            return cls(load_judged(queries, qrels), method, repo_field)
        return cls(load_sample(queries, LOG_SAMPLE, {one.name for one in describe_readable(cluster, index)}), method)


def _examples(sample: Sample, q: float, form: IdfForm) -> list[ExampleTerm]:
    """A readable term from each order of magnitude of df."""
    terms, documents = list(sample.vocabulary), sample.shards.live
    readable = np.array([4 <= len(term) <= 24 and term.replace("_", "").isalpha() for term in terms])
    distance = np.log(sample.df) + 100 * ~readable + 1000 * ~sample.looked_up
    chosen = dict.fromkeys(int(np.argmin(np.abs(distance - np.log(df)))) for df in EXAMPLE_DFS)
    return [
        ExampleTerm(term=terms[at], df=df, bm25=float(idf(df, documents)), q_log=float(idf(df, documents, q, form)))
        for at in chosen
        for df in [int(sample.df[at])]
    ]


def _from_queries(
    shards: ShardStatistics, profile: IndexProfile | None, evidence: GivenEvidence, form: IdfForm
) -> Decision:
    if (given := evidence.given).qrels:
        judged = Judged.against(shards.target, given, LocationFields.detect(shards.target, None, evidence.repo_field))
        sweep = Sweep(AnalyzedQueries(shards, judged.queries), judged, recipes_to_try(), form)
        return from_judgments(profile, sweep)[0].adding(*reasons.about_made_queries(judged), *judged.coverage.notes())
    decision = from_log(profile, AnalyzedQueries(shards, evenly_spaced(list(given.queries.values()), LOG_SAMPLE)))
    if decision.source == "index":
        return decision.adding(f"The queries were not used: it takes sources, and {FEWEST_QUERIES} queries that match.")
    return decision


def recommend(sample: Sample, evidence: GivenEvidence, form: IdfForm = "lucene") -> Recommendation:
    shards, density = sample.shards, hapax_density(sample)
    target = shards.target
    q_paper, profile = round(paper_q(density.value), 3), profile_of(target)
    decision = alone = from_index(profile)
    if evidence.method == "paper":
        decision = Decision(Recipe(q_paper), "paper", f"This is the paper's formula alone: 1 - {PAPER_SLOPE} x h_tok.")
    elif evidence.given.queries:
        decision = _from_queries(shards, profile, evidence, form).adding(*evidence.given.notes)
    recipe = decision.recipe
    keeps_identifiers_whole = profile and profile.is_code and not profile.splits_identifiers
    return Recommendation(
        index=target.name,
        field=target.field,
        q=recipe.q,
        preset=recipe.preset,
        reason=decision.reason,
        evidence=decision.source,
        index_q=alone.recipe.q,
        index_preset=alone.recipe.preset,
        q_paper=q_paper,
        h_tok=density.value,
        h_tok_interval=density.interval,
        documents=shards.live,
        sampled_documents=len(sample.documents),
        shards=len(shards.shards),
        df_distribution=df_distribution(sample),
        examples=_examples(sample, recipe.q, form),
        reindex_advice=reasons.BEYOND_WEIGHTS if keeps_identifiers_whole else None,
        command=None if recipe.is_bm25 else recipe.install_command(target.name, target.field, form),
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
    repo_field: str | None = None,
) -> Recommendation:
    """Read the field's statistics and recommend a formula. Changes nothing."""
    evidence = GivenEvidence.of(connected := connect(cluster), index, queries, qrels, method, repo_field)
    return recommend(sample_of(ShardStatistics(Target.resolve(connected, index, field)), exact), evidence)
