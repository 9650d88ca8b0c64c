"""Finding the documents that were written or deleted since a lexicon read them, with no list of all ids.

Every write takes a new sequence number in its shard. So a range of those numbers is unchanged if the index has as many
documents in it as the lexicon has, with the same sum. Only the ranges that differ are listed. That also finds a write
that became visible after a later one, and a document that an alias's filter has begun or ceased to hide. Where a
replica that lags gave the answer, the next refresh puts it right.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from more_itertools import chunked, consecutive_groups

from qidf.cluster.dsl import MOST_CLAUSES, among_ids, any_of
from qidf.cluster.request import Json
from qidf.cluster.searching import SEQUENCE_NUMBER, hits_of
from qidf.lexicon.arrays import Integers
from qidf.lexicon.file import LexiconFile
from qidf.lexicon.reading import DOCUMENTS_PER_PAGE, Selection, ShardReader

#: A shard's numbers are cut into at most this many ranges. Elasticsearch 7 allows 10,000 buckets by default.
MOST_RANGES, NARROWEST_RANGE = 8192, 32
_FIELD = {"field": SEQUENCE_NUMBER}
_OF_NOTHING: Json = {"count": 0, "max": None, "sum": None, "buckets": []}


class Changes(NamedTuple):
    #: The numbers of the lexicon's documents that are gone, or have been rewritten.
    deleted: Integers
    unread: list[Selection]


def was_made_again(reader: ShardReader, lexicon: LexiconFile) -> bool:
    """For a role that cannot see an index's UUID. A new index gives the same sequence numbers to other documents."""
    latest = {"sort": [{SEQUENCE_NUMBER: "desc"}], "_source": False, "track_total_hits": False}
    # Shards that are read together each use the same numbers, so one that has caught up repeats a known number.
    shards_in = {index.name: index.shards for index in reader.target.indices}
    bodies = {
        shard: {"query": reader.query(shard, {"range": {SEQUENCE_NUMBER: {"lte": point.highest}}})}
        | {"size": min(shards_in[point.index], DOCUMENTS_PER_PAGE) if point.shard is None else 1}
        | latest
        for shard, point in enumerate(reader.checkpoints)
        if point.documents and not point.uuid and reader.by_sequence_number
    }
    return any(
        _are_strangers({(hit["_id"], hit["sort"][0]) for hit in hits_of(reply)}, lexicon, shard)
        for shard, reply in reader.ask(bodies).items()
    )


def _are_strangers(found: set[tuple[str, int]], lexicon: LexiconFile, shard: int) -> bool:
    """Whether the lexicon has none of these (id, sequence number) pairs, but has other documents at such numbers."""
    point = lexicon.header.checkpoints[shard]
    if (point.newest, point.highest) in found:
        return False
    numbers, revisions = _held(lexicon, shard)
    at = np.isin(revisions, [revision for _, revision in found])
    known = set(zip(lexicon.table.ids(numbers[at]), revisions[at].tolist(), strict=True))
    return bool(known) and not known & found


def _aggregated(reader: ShardReader, wanted: dict[int, Json]) -> dict[int, Json]:
    # With no hits asked for, an unchanged shard answers from its request cache.
    bodies = {shard: {"query": reader.query(shard), "size": 0, "aggs": {"it": one}} for shard, one in wanted.items()}
    # A shard that an alias's routing leaves out is not searched, and then the reply has no aggregations.
    return {shard: reply.get("aggregations", {}).get("it", _OF_NOTHING) for shard, reply in reader.ask(bodies).items()}


def changed_shards(reader: ShardReader) -> dict[int, int]:
    """For each shard that differs from its checkpoint, the highest sequence number that either has."""
    points = reader.checkpoints
    return {
        shard: max(int(stats["max"] or 0), points[shard].highest)
        for shard, stats in _aggregated(reader, {shard: {"stats": _FIELD} for shard in range(len(points))}).items()
        if (stats["count"], stats["sum"] or 0) != (points[shard].documents, points[shard].revision_sum)
    }


def find_changes(reader: ShardReader, lexicon: LexiconFile) -> Changes:
    deleted: list[int] = []
    unread = []
    for shard, numbers, listed in _suspects(reader, lexicon):
        revisions = lexicon.table.revision[numbers].tolist()
        known = dict(zip(zip(lexicon.table.ids(numbers), revisions, strict=True), numbers.tolist(), strict=True))
        fresh = dict.fromkeys(one[0] for one in listed if known.pop(one, None) is None)
        deleted += known.values()
        unread += [Selection(shard, [among_ids(ids)], len(ids)) for ids in chunked(fresh, DOCUMENTS_PER_PAGE)]
    return Changes(np.array(deleted, np.int64), unread)


def _held(lexicon: LexiconFile, shard: int) -> tuple[Integers, Integers]:
    """The numbers and the revisions of the shard's live documents."""
    table = lexicon.table
    numbers = np.flatnonzero(table.live & (table.shard == shard))
    return numbers, table.revision[numbers].astype(np.int64)


def _suspects(reader: ShardReader, lexicon: LexiconFile) -> Iterator[tuple[int, Integers, Iterator[tuple[str, int]]]]:
    """For each shard that may have changed: the lexicon's documents in doubt, and what the index has in their place."""
    if not reader.by_sequence_number:
        yield from ((at, _held(lexicon, at)[0], reader.revisions(at)) for at in range(len(reader.checkpoints)))
        return
    for shard, highest in changed_shards(reader).items():
        width = max(NARROWEST_RANGE, highest // MOST_RANGES + 1)
        histogram = {"histogram": _FIELD | {"interval": width, "min_doc_count": 1}, "aggs": {"sum": {"sum": _FIELD}}}
        buckets = _aggregated(reader, {shard: histogram})[shard]["buckets"]
        theirs = {(int(one["key"]) // width, one["doc_count"], one["sum"]["value"]) for one in buckets}
        numbers, revisions = _held(lexicon, shard)
        counts, sums = np.bincount(ranges := revisions // width), np.bincount(ranges, revisions)
        ours = {(at, int(counts[at]), float(sums[at])) for at in np.flatnonzero(counts).tolist()}
        differing = sorted({at for at, _, _ in ours ^ theirs})
        yield shard, numbers[np.isin(ranges, differing)], _listed(reader, shard, differing, width)


def _listed(reader: ShardReader, shard: int, ranges: list[int], width: int) -> Iterator[tuple[str, int]]:
    runs = map(list, consecutive_groups(ranges))
    clauses = ({"range": {SEQUENCE_NUMBER: {"gte": run[0] * width, "lt": (run[-1] + 1) * width}}} for run in runs)
    # A range counts as two clauses: one for the index, and one for doc values.
    for some in chunked(clauses, MOST_CLAUSES // 4):
        yield from reader.revisions(shard, any_of(some))
