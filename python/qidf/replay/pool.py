"""Finding the documents that could reach a query's top under any q.

A boost of (wanted weight / current weight) on each term makes a shard rank exactly as if a formula were installed.
The tops of a few such anchors hold the tops of every q between them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qidf import progress
from qidf.cluster.request import Json
from qidf.cluster.searching import Address, search_many
from qidf.replay.queries import AnalyzedQueries
from qidf.weighting import Formula

MOST_CLAUSES = 1000
HIT_FIELDS = ",".join(f"responses.hits.hits.{key}" for key in ("_id", "_routing", "sort"))


class Candidate(NamedTuple):
    address: Address
    shard: int
    #: Lucene's number for the document, which breaks ties.
    number: int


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
        counts, shard = analyzed.counts[query], shards[at]
        columns = np.array([analyzed.column[term] for term in counts], dtype=np.intp)
        weights = wanted[anchor][at][columns] * list(counts.values()) * (analyzed.stored_df[at, columns] > 0)
        heaviest = np.argsort(-weights, kind="stable")[: min(MOST_CLAUSES, np.count_nonzero(weights))]
        boosts = weights[heaviest] / np.maximum(now[at][columns[heaviest]], 1e-9)
        should = [
            {"term": {target.field: {"value": analyzed.terms[column], "boost": boost}}}
            for column, boost in zip(columns[heaviest].tolist(), boosts.tolist(), strict=True)
        ]
        clause: Json = {"should": should or [{"match_none": {}}]}
        if len(target.indices) > 1:
            clause |= {"filter": {"term": {"_index": target.indices[shard.index].name}}, "minimum_should_match": 1}
        body = {"query": {"bool": clause}, "size": size, "sort": ["_score", "_doc"], "track_total_hits": False}
        return {"preference": f"_shards:{shard.number}"}, body | {"_source": False}

    def top(replies: Iterator[Json]) -> Iterator[Candidate]:
        hits = [(at, hit) for at in range(len(shards)) for hit in next(replies).get("hits", {}).get("hits", [])]
        for at, hit in sorted(hits, key=lambda pair: -pair[1]["sort"][0])[:depth]:
            index = target.indices[shards[at].index].name
            yield Candidate(Address(index, hit["_id"], hit.get("_routing")), at, hit["sort"][1])

    work = (searches(q, anchor, at) for q in chosen for anchor in range(len(anchors)) for at in range(len(shards)))
    replies = search_many(target.cluster, target.name, work, per_request=max(10, 2000 // size), keep=HIT_FIELDS)
    pools = []
    with progress.task("Searching", len(chosen)) as advance:
        for _ in chosen:
            pools.append(list({found.address: found for _ in anchors for found in top(replies)}.values()))
            advance(1)
    return pools
