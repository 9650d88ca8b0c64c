"""Finding the documents that could reach a query's top under any formula.

A boost of (wanted weight / current weight) on each term makes a shard rank as if a formula were installed: exactly,
unless the formula has another k1 or b. The tops of a few such anchors hold the tops of the formulas between them.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from more_itertools import chunked

from qidf import progress
from qidf.cluster.dsl import LARGEST_PAGE, MOST_CLAUSES, any_of, filtered, in_indices, term_query
from qidf.cluster.request import Json
from qidf.cluster.searching import DocumentAddress, hits_of, search, search_many
from qidf.replay.queries import AnalyzedQueries
from qidf.weighting import Formula, boost


class Candidate(NamedTuple):
    address: DocumentAddress
    shard: int
    #: Lucene's number for the document, which breaks ties.
    number: int


class SortedHit(NamedTuple):
    """A hit as its sort values give it. Reading each hit's id would take longer than the search."""

    shard: int
    number: int
    #: What it is known by: its sequence number or, where the index bars those, its address after all.
    key: int | DocumentAddress

    @classmethod
    def of(cls, shard: int, hit: Json) -> "SortedHit":
        return cls(shard, hit["sort"][1], DocumentAddress.of(hit) if "_id" in hit else hit["sort"][2])


def _search_of_shard(
    analyzed: AnalyzedQueries, at: int, query: Json, size: int, sort: list[str], stored: str
) -> tuple[Json, Json]:
    target, shard = analyzed.target, analyzed.shards.shards[at]
    if len(target.indices) > 1:
        query = filtered(query, in_indices(target.indices[shard.index].name))
    order = [*sort, "_doc", "_seq_no"] if target.has_sequence_numbers else [*sort, "_doc"]
    body = {"query": query, "size": min(size, target.largest_page), "sort": order, "track_total_hits": False}
    return target.in_shard(shard.number), body | {"_source": False, "stored_fields": stored}


def _identify(analyzed: AnalyzedQueries, hits: set[SortedHit]) -> dict[SortedHit, Candidate]:
    """Read each distinct document's id once. One that was rewritten meanwhile is left out."""
    target, known = analyzed.target, {}
    if not target.has_sequence_numbers:
        return {one: Candidate(one.key, one.shard, one.number) for one in hits if isinstance(one.key, DocumentAddress)}
    most = max(min(500, target.largest_page // 2), 1)
    groups = [batch for _, own in groupby(sorted(hits), key=lambda found: found.shard) for batch in chunked(own, most)]
    work = (
        _search_of_shard(
            analyzed, own[0].shard, {"terms": {"_seq_no": [f.key for f in own]}}, LARGEST_PAGE, [], "_routing"
        )
        for own in groups
    )
    for group, reply in zip(groups, search_many(target.cluster, target.name, work, per_request=2), strict=True):
        # Replicas number their documents differently, while a shrunken index repeats sequence numbers.
        exact = {tuple(hit["sort"]): hit for hit in hits_of(reply)}
        by_sequence = {sequence: hit for (_, sequence), hit in exact.items()}
        for found in group:
            if hit := exact.get(found[1:]) or by_sequence.get(found.key):
                known[found] = Candidate(DocumentAddress.of(hit), found.shard, found.number)
    return known


def gather(
    analyzed: AnalyzedQueries, chosen: Sequence[int], anchors: Sequence[Sequence[Formula]], depth: int
) -> list[list[Candidate]]:
    """For each chosen query, the union of its top `depth` under each anchor (a formula for each shard)."""
    target, shards = analyzed.target, analyzed.shards.shards
    now = [
        current.weight(analyzed.stored_df[at], analyzed.shards.documents[at], analyzed.stored_ttf[at])
        for at, current in enumerate(analyzed.current)
    ]
    wanted = [
        [
            anchor[at].weight_under(current, analyzed.df[at], analyzed.documents[at], analyzed.ttf[at])
            for at, current in enumerate(analyzed.current)
        ]
        for anchor in anchors
    ]
    # A top hit may lie in any shard, but custom routing aside, few shards hold far more than their share.
    even = len(target.indices) == 1 and not any(shard.routing for shard in shards)
    share = depth / len(shards)
    size = min(depth, math.ceil(share + 2.5 * math.sqrt(share))) if even else depth
    by_sequence = target.has_sequence_numbers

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
        return _search_of_shard(analyzed, at, within, size, ["_score"], "_none_" if by_sequence else "_routing")

    def hits_in(reply: Json, query: int, anchor: int, at: int) -> list[Json]:
        """All `size` of them, where the index allows only smaller pages."""
        hits: list[Json] = reply.get("hits", {}).get("hits", [])
        page = hits
        while len(page) == target.largest_page and len(hits) < size:
            header, body = searches(query, anchor, at)
            page = hits_of(search(target.cluster, target.name, body | {"search_after": hits[-1]["sort"]}, **header))
            hits = hits + page
        return hits[:size]

    def top(replies: Iterator[Json], query: int, anchor: int) -> Iterator[SortedHit]:
        hits = [(at, hit) for at in range(len(shards)) for hit in hits_in(next(replies), query, anchor, at)]
        return (SortedHit.of(at, hit) for at, hit in sorted(hits, key=lambda pair: -pair[1]["sort"][0])[:depth])

    work = (searches(q, anchor, at) for q in chosen for anchor in range(len(anchors)) for at in range(len(shards)))
    keep = ",".join(
        f"responses.hits.hits.{key}" for key in ("sort", "_id", "_index", "_routing")[: 1 if by_sequence else 4]
    )
    replies = search_many(target.cluster, target.name, work, per_request=100, keep=keep)
    pools = []
    with progress.task("Searching", len(chosen)) as advance:
        for query in chosen:
            pools.append([found for anchor in range(len(anchors)) for found in top(replies, query, anchor)])
            advance(1)
    known = _identify(analyzed, {found for pool in pools for found in pool})
    return [list({known[found].address: known[found] for found in pool if found in known}.values()) for pool in pools]
