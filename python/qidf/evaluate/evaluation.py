"""The evaluation as a whole: the formulas, the other routes, and the verdict."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import numpy as np

from qidf.cluster.client import connect
from qidf.cluster.dsl import filtered, match_query, statistics_of
from qidf.cluster.locations import LocationFields
from qidf.cluster.searching import hits_of, search_many
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.evaluate.comparison import Comparison
from qidf.evaluate.examples import examples
from qidf.evaluate.result import Evaluation, MeasuredRun
from qidf.evaluate.verdict import verdict_of
from qidf.judgments.loading import Qrels, Queries, load_judged
from qidf.metrics.bootstrap import Difference, paired_bootstrap
from qidf.recommend.decision import from_judgments
from qidf.recommend.judged_choice import choose_by_judgments
from qidf.recommend.presets import PresetName, Recipe, checked_preset
from qidf.recommend.profiling import profile_of
from qidf.recommend.reasons import about_made_queries
from qidf.recommend.sweep import Sweep, recipes_to_try
from qidf.replay.judged import Judged
from qidf.replay.queries import AnalyzedQueries
from qidf.statistics.hapax import df_distribution, sample_of
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import Floats, IdfForm, checked_form, checked_q

MOST_QS = 200
SPOT_CHECKS = 30


def _disagreements(sweep: Sweep) -> tuple[int, int]:
    """How many of a few real searches have another top score than the replay gives them, and of how many."""
    analyzed, target = sweep.analyzed, sweep.analyzed.target
    plain = (at for at, query in enumerate(analyzed.queries) if len(query.text) < 1000 and not query.leave_out)
    tops = sweep.replay.rank(analyzed.current, 1)
    chosen = [at for at in plain if tops[at].scores][:SPOT_CHECKS]
    header = statistics_of(index_wide=analyzed.dfs)
    asked = (analyzed.queries[at] for at in chosen)
    clauses = (filtered(match_query(target.field, query.text), query.filters) for query in asked)
    bodies = ({"query": clause, "size": 1, "_source": False} for clause in clauses)
    replies = search_many(target.cluster, target.name, ((header, body) for body in bodies))
    real = [sum(hit["_score"] for hit in hits_of(reply)) for reply in replies]
    return int(np.sum(~np.isclose(real, [tops[at].scores[0] for at in chosen], rtol=0.02))), len(chosen)


def _notes(sweep: Sweep) -> Iterator[str]:
    yield from sweep.judged.coverage.notes()
    if installed := next((now for now in sweep.analyzed.current if now != now.bm25), None):
        yield f"The index has {Recipe.of(installed)} installed. BM25 here is what `qidf rollback` would restore."
    if left := sum(bool(query.leave_out) for query in sweep.judged.queries):
        yield f"{left:,} queries are comments that the index holds. Each was scored without its own."
    differing, checked = _disagreements(sweep)
    if differing > checked / 10:
        yield (
            f"{differing} of {checked} real searches scored otherwise than this replay. The index may be changing, or "
            "its search analyzer may stack synonyms, which the replay scores as separate terms."
        )


def _run(name: str, recipe: Recipe | None, metrics: Floats, gain: Difference) -> MeasuredRun:
    ndcg, mrr, recall = metrics.mean(axis=1)
    q, preset = (recipe.q, recipe.preset) if recipe else (None, None)
    return MeasuredRun(name=name, q=q, preset=preset, ndcg=ndcg, mrr=mrr, recall=recall, gain=gain)


def _runs(sweep: Sweep) -> list[MeasuredRun]:
    names = ["bm25", *(f"{recipe.preset or ''} q={recipe.q:g}".lstrip() for recipe in sweep.recipes[1:])]
    return list(map(_run, names, sweep.recipes, sweep.metrics, paired_bootstrap(sweep.ndcg, sweep.ndcg[0])))


def evaluate_q(
    cluster: object,
    index: str,
    field: str | None = None,
    *,
    queries: Queries,
    qrels: Qrels,
    q: Sequence[float] | None = None,
    preset: PresetName | None = None,
    idf: IdfForm = "lucene",
    dfs: bool = False,
    lexicon: str | PathLike[str] | None = None,
    sweep_only: bool = False,
    path_field: str | None = None,
    repo_field: str | None = None,
) -> Evaluation:
    """Score BM25, each formula as an install would, and the other routes, and name the best.

    `q` and `preset` limit the formulas that are tried. `sweep_only` leaves out the deep recall, and the other routes
    but for a `lexicon` that is given.
    """
    qs, form = None if q is None else list(dict.fromkeys(map(checked_q, q))), checked_form(idf)
    if qs and len(qs) > MOST_QS:
        raise QidfError(f"There are {len(qs):,} values of q; the limit is {MOST_QS}. Use a coarser grid.")
    recipes, given = recipes_to_try(qs, checked_preset(preset)), load_judged(queries, qrels)
    shards = ShardStatistics(target := Target.resolve(connect(cluster), index, field))
    locations = LocationFields.detect(target, path_field, repo_field)
    judged = Judged.against(target, given, locations)
    sweep = Sweep(AnalyzedQueries(shards, judged.queries, dfs), judged, recipes, form)
    if q is None and preset is None:
        _, choice = from_judgments(profile_of(target), sweep)
    else:
        choice = choose_by_judgments(sweep.recipes, sweep.ndcg, None)
    with ExitStack() as resources:
        comparison, tuned, reindexed = Comparison(sweep, choice, form, resources), None, None
        if not sweep_only:
            tuned = comparison.add_tuned_bm25()
            comparison.add_search()
        if lexicon:
            comparison.add_lexicon(Path(lexicon))
        elif not sweep_only:
            comparison.add_temporary_lexicon(path_field, repo_field)
        if not sweep_only:
            reindexed = comparison.add_reindex()
        winner = comparison.winner()
        recalls = comparison.deep_recalls(winner) if reindexed else []
    recipe, bm25, routes, runs = comparison.recipe, comparison.bm25, comparison.routes(), _runs(sweep)
    for other, route in zip(comparison.others, routes[2:], strict=True):
        if route.name == "lexicon":
            runs.append(_run("lexicon", None, other.metrics, route.gain))
    shown = comparison.install if winner is bm25 else winner
    return Evaluation(
        index=index,
        field=target.field,
        documents=shards.live,
        shards=len(shards.shards),
        dfs=dfs,
        idf=form,
        verdict=" ".join([verdict_of(routes, winner.name, recipe, choice), *about_made_queries(judged)]),
        winner=winner.name,
        helps=choice.is_decided and not recipe.is_bm25,
        q=recipe.q,
        preset=recipe.preset,
        command=comparison.command,
        coverage=judged.coverage,
        routes=routes,
        runs=[run for run in runs if not run.preset],
        preset_runs=[run for run in runs if run.preset],
        best=comparison.best_install(),
        notes=[*given.notes, *_notes(sweep), *comparison.notes],
        tuned_bm25=tuned,
        reindexed=reindexed,
        deep_recall=recalls,
        df_distribution=[] if sweep_only else df_distribution(sample_of(shards)),
        examples_of=shown.label,
        gained=examples(sweep, locations, bm25, shown, 1),
        lost=examples(sweep, locations, bm25, shown, -1),
    )
