"""Finding the documents that could reach a query's top under any q.

A boost of (wanted weight / current weight) on each term makes a shard rank exactly as if a formula were installed.
The tops of a few such anchors hold the tops of every q between them.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from more_itertools import chunked

from qidf import progress
from qidf.cluster.dsl import LARGEST_PAGE, MOST_CLAUSES, any_of, filtered, in_indices, in_shard, term_query
from qidf.cluster.request import Json
from qidf.cluster.searching import Address, hits_of, search_many
from qidf.replay.queries import AnalyzedQueries
from qidf.weighting import Formula, boost


class Candidate(NamedTuple):
    address: Address
    shard: int
    #: Lucene's number for the document, which breaks ties.
    number: int


class Found(NamedTuple):
    """A hit as its sort values give it. Reading each hit's id would take longer than the search."""

    shard: int
    number: int
    sequence: int


def _search_of_shard(
    analyzed: AnalyzedQueries, at: int, query: Json, size: int, sort: list[str], stored: str
) -> tuple[Json, Json]:
    target, shard = analyzed.target, analyzed.shards.shards[at]
    if len(target.indices) > 1:
        query = filtered(query, in_indices(target.indices[shard.index].name))
    body = {"query": query, "size": size, "sort": [*sort, "_doc", "_seq_no"], "track_total_hits": False}
    return in_shard(shard.number), body | {"_source": False, "stored_fields": stored}


def _identify(analyzed: AnalyzedQueries, hits: set[Found]) -> dict[Found, Candidate]:
    """Read each distinct document's id once. One that was rewritten meanwhile is left out."""
    target, known = analyzed.target, {}
    groups = [batch for _, own in groupby(sorted(hits), key=lambda found: found.shard) for batch in chunked(own, 500)]
    work = (
        _search_of_shard(
            analyzed, own[0].shard, {"terms": {"_seq_no": [f.sequence for f in own]}}, LARGEST_PAGE, [], "_routing"
        )
        for own in groups
    )
    for group, reply in zip(groups, search_many(target.cluster, target.name, work, per_request=2), strict=True):
        # Replicas number their documents differently, while a shrunken index repeats sequence numbers.
        exact = {tuple(hit["sort"]): hit for hit in hits_of(reply)}
        by_sequence = {sequence: hit for (_, sequence), hit in exact.items()}
        for found in group:
            if hit := exact.get(found[1:]) or by_sequence.get(found.sequence):
                known[found] = Candidate(Address.of(hit), found.shard, found.number)
    return known


def gather(
    analyzed: AnalyzedQueries, chosen: Sequence[int], anchors: Sequence[Sequence[Formula]], depth: int
) -> list[list[Candidate]]:
    """For each chosen query, the union of its top `depth` under each anchor (a formula for each shard)."""
    target, shards = analyzed.target, analyzed.shards.shards
    now = [
        f.weight(df, n)
        for f, df, n in zip(analyzed.current, analyzed.stored_df, analyzed.shards.documents, strict=True)
    ]
    wanted = [[f.weight(df, n) for f, df, n in zip(a, analyzed.df, analyzed.documents, strict=True)] for a in anchors]
    # A top hit may lie in any shard, but custom routing aside, few shards hold far more than their share.
    even = len(target.indices) == 1 and not any(shard.routing for shard in shards)
    share = depth / len(shards)
    size = min(depth, math.ceil(share + 2.5 * math.sqrt(share))) if even else depth

    def searches(query: int, anchor: int, at: int) -> tuple[Json, Json]:
        counts = analyzed.counts[query]
        columns = np.array([analyzed.column[term] for term in counts], dtype=np.intp)
        weights = wanted[anchor][at][columns] * list(counts.values()) * (analyzed.stored_df[at, columns] > 0)
        heaviest = np.argsort(-weights, kind="stable")[: min(MOST_CLAUSES, np.count_nonzero(weights))]
        boosts = boost(weights[heaviest], now[at][columns[heaviest]])
        should = [
            term_query(target.field, analyzed.terms[column], factor)
            for column, factor in zip(columns[heaviest].tolist(), boosts.tolist(), strict=True)
        ]
        within = filtered(any_of(should), analyzed.queries[query].filters)
        return _search_of_shard(analyzed, at, within, size, ["_score"], "_none_")

    def top(replies: Iterator[Json]) -> Iterator[Found]:
        hits = [(at, hit["sort"]) for at in range(len(shards)) for hit in next(replies).get("hits", {}).get("hits", [])]
        return (Found(at, *sort[1:]) for at, sort in sorted(hits, key=lambda pair: -pair[1][0])[:depth])

    work = (searches(q, anchor, at) for q in chosen for anchor in range(len(anchors)) for at in range(len(shards)))
    replies = search_many(target.cluster, target.name, work, per_request=100, keep="responses.hits.hits.sort")
    pools = []
    with progress.task("Searching", len(chosen)) as advance:
        for _ in chosen:
            pools.append([found for _ in anchors for found in top(replies)])
            advance(1)
    known = _identify(analyzed, {found for pool in pools for found in pool})
    return [list({known[found].address: known[found] for found in pool if found in known}.values()) for pool in pools]
