"""The evaluation as a whole, and its verdict."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from more_itertools import chunked

from qidf import progress
from qidf.cluster.client import connect
from qidf.cluster.dsl import filtered, match_query, statistics_of
from qidf.cluster.locations import LocationFields
from qidf.cluster.searching import Address, hits_of, search_many
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.evaluate.depth import deep_recall
from qidf.evaluate.reindexing import estimate_reindexed
from qidf.evaluate.result import Evaluation, Example, Hit, Run
from qidf.evaluate.sweep import Sweep, per_query, runs_of
from qidf.judgments.filters import by_filters
from qidf.judgments.loading import Qrels, Queries, load_judged
from qidf.replay.judged import GRID, Judged
from qidf.replay.queries import AnalyzedQueries
from qidf.replay.rescoring import Ranking
from qidf.search.searcher import Searcher
from qidf.statistics.hapax import df_distribution, sample_of
from qidf.statistics.shards import ShardStatistics
from qidf.weighting import IdfForm, checked_form, checked_q

MOST_QS = 200
EXAMPLES, HITS_SHOWN, CHARACTERS_SHOWN = 5, 5, 240
SPOT_CHECKS = 30
SEARCHES_AT_ONCE = 200


def _examples(
    sweep: Sweep, locations: LocationFields, before: list[Ranking], after: list[Ranking], sign: int
) -> list[Example]:
    """The queries that gained most, or with a `sign` of -1 lost most."""
    judged, target = sweep.judged, sweep.analyzed.target
    change = sign * (sweep.ndcg[sweep.best_row] - sweep.ndcg[0])
    chosen = [int(at) for at in np.argsort(-change, kind="stable")[:EXAMPLES] if change[at] > 0]
    shown = list(dict.fromkeys(address for at in chosen for run in (before, after) for address in run[at].addresses))
    documents = dict(zip(shown, target.sources_of(shown, [*target.source_paths, *locations.source_paths]), strict=True))

    def hits(addresses: list[Address], at: int) -> list[Hit]:
        return [
            Hit(
                id=address.id,
                repo=location.repo,
                path=location.path,
                start_line=location.start_line,
                relevant=judged.grades[at].get(address.id, 0) > 0,
                text=target.text_of(documents[address]).strip()[:CHARACTERS_SHOWN],
            )
            for address in addresses
            for location in [locations.of(documents[address])]
        ]

    return [
        Example(
            id=judged.ids[at],
            query=judged.queries[at].text.encode(errors="replace").decode(),
            ndcg_before=sweep.ndcg[0, at],
            ndcg_after=sweep.ndcg[sweep.best_row, at],
            before=hits(before[at].addresses, at),
            after=hits(after[at].addresses, at),
        )
        for at in chosen
    ]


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
    if left := sum(bool(query.leave_out) for query in sweep.judged.queries):
        yield f"{left:,} queries are comments that the index holds. Each was scored without its own."
    differing, checked = _disagreements(sweep)
    if differing > checked / 10:
        yield (
            f"{differing} of {checked} real searches scored otherwise than this replay. The index may be changing, or "
            "its search analyzer may stack synonyms, which the replay scores as separate terms."
        )


def _with_lexicon(sweep: Sweep, lexicon: Path) -> Run:
    target, queries = sweep.analyzed.target, sweep.analyzed.queries
    searcher = Searcher(target.cluster, target.name, target.field, lexicon=lexicon)
    rankings: dict[int, list[str]] = {}
    with progress.task("Searching with the lexicon", len(queries)) as advance:
        for filters, places in by_filters(queries):
            for batch in chunked(places, SEARCHES_AT_ONCE):
                texts, leave_out = [queries[at].text for at in batch], [queries[at].leave_out for at in batch]
                results = searcher.search_many(texts, filters=filters, source=False, leave_out=leave_out)
                rankings |= {at: [hit.id for hit in result.hits] for at, result in zip(batch, results, strict=True)}
                advance(len(batch))
    scores = per_query(sweep.judged, [rankings[at] for at in range(len(queries))])
    return runs_of([("lexicon", None)], scores[None], sweep.ndcg[0])[0]


def _verdict(sweep: Sweep) -> tuple[bool, str]:
    best, before = sweep.best, sweep.runs[0].ndcg
    gain, q = best.gain, best.settings["q"]
    figures = f"{gain.mean:+.3f}, 95 % interval {gain.low:+.3f} to {gain.high:+.3f}"
    if q != 1 and gain.mean > 0 and gain.p_value < 0.05:
        return (
            True,
            f"Install q = {q:g}. On held-out queries, NDCG@10 rises from {before:.3f} to {best.ndcg:.3f} ({figures}).",
        )
    if q == 1:
        return False, f"Keep BM25. No q tried beats its NDCG@10 of {before:.3f}."
    return False, (
        f"Keep BM25 for now. These {len(sweep.judged.ids):,} queries cannot tell the best q, {q:g}, from BM25's "
        f"NDCG@10 of {before:.3f} (on held-out queries: {figures})."
    )


def evaluate_q(
    cluster: object,
    index: str,
    field: str | None = None,
    *,
    queries: Queries,
    qrels: Qrels,
    q: Sequence[float] = GRID[1:],
    idf: IdfForm = "lucene",
    dfs: bool = False,
    lexicon: str | PathLike[str] | None = None,
    sweep_only: bool = False,
    path_field: str | None = None,
    repo_field: str | None = None,
) -> Evaluation:
    """Score BM25 and each q as an install would. `sweep_only` leaves out the alternatives and the deep recall."""
    qs, form = list(dict.fromkeys(map(checked_q, q))), checked_form(idf)
    if len(qs) > MOST_QS:
        raise QidfError(f"There are {len(qs):,} values of q; the limit is {MOST_QS}. Use a coarser grid.")
    given = load_judged(queries, qrels)
    shards = ShardStatistics(target := Target.resolve(connect(cluster), index, field))
    locations = LocationFields.detect(target, path_field, repo_field)
    judged = Judged.against(target, given, locations)
    sweep = Sweep(AnalyzedQueries(shards, judged.queries, dfs), judged, qs, form)
    helps, verdict = _verdict(sweep)
    before, after = (sweep.replay.rank(sweep.formulas[row], HITS_SHOWN) for row in (0, sweep.best_row))
    result = Evaluation(
        index=index,
        field=target.field,
        documents=shards.live,
        shards=len(shards.shards),
        dfs=dfs,
        idf=form,
        verdict=verdict,
        helps=helps,
        coverage=judged.coverage,
        runs=sweep.runs + ([_with_lexicon(sweep, Path(lexicon))] if lexicon else []),
        best=sweep.best,
        notes=[*given.notes, *_notes(sweep)],
        gained=_examples(sweep, locations, before, after, 1),
        lost=_examples(sweep, locations, before, after, -1),
    )
    if lexicon and any(query.leave_out for query in judged.queries):
        result.notes.append("The lexicon's run leans high: a query's own comment can make its document a candidate.")
    if not sweep_only:
        result.tuned_bm25 = sweep.tuned_bm25()
        result.df_distribution = df_distribution(sample_of(shards))
        sizes: dict[Address, int] = {}
        if reindexed := estimate_reindexed(sweep, sizes):
            result.reindexed = reindexed
            result.deep_recall = [deep_recall(sweep, row, sizes) for row in sorted({0, sweep.best_row})]
        else:
            result.notes.append("The index keeps no sources, so there is no reindex estimate and no token budget.")
    return result
