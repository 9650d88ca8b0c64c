"""Each shard's own statistics, which are what the engine scores with. They count deleted documents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qidf.cluster.client import concurrently
from qidf.cluster.dsl import counting, has_field, in_shard
from qidf.cluster.flow import Flow
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import hits_of, requestfuls, search, total_of
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.statistics.vectors import TERMS_ONLY, artificial_document

Counts = NDArray[np.int64]
TERMS_PER_REQUEST = 5000
MOST_SHARDS = 2000
STATISTICS: Json = TERMS_ONLY | {"term_statistics": True, "field_statistics": True}


@dataclass(frozen=True)
class Shard:
    #: The position of its index in the target.
    index: int
    number: int
    live: int = 0
    #: The routing of one of its documents, where the index routes by hand.
    routing: str | None = None


class TermCount(NamedTuple):
    df: int = 0
    #: How often the term occurs, in all documents together.
    ttf: int = 0


def every_shard(target: Target) -> list[Shard]:
    return [Shard(at, number) for at, index in enumerate(target.indices) for number in range(index.shards)]


class ShardStatistics:
    """The shards of a target that hold the field."""

    def __init__(self, target: Target) -> None:
        if target.shards > MOST_SHARDS:
            raise QidfError(f"`{target.name}` has {target.shards:,} shards; the limit is {MOST_SHARDS:,}. Name fewer.")
        if target.has_unknown_shard_numbers:
            raise QidfError(
                f"`{target.name}` is routed to some shards of an index that this role may not read, so their "
                f"statistics are out of reach. Grant `read` on `{target.indices[0].name}` too. "
                "`qidf search` needs only the alias."
            )
        self.target = target
        self.shards = list(filter(None, concurrently(self._counted, every_shard(target))))
        totals = [vector.get("field_statistics", {}) for vector in self._vectors(["qidf"])]
        self.documents: Counts = np.array([total.get("doc_count", 0) for total in totals], dtype=np.int64)
        self.tokens: Counts = np.array([total.get("sum_ttf", 0) for total in totals], dtype=np.int64)
        if not self.tokens.any():
            raise target.why_empty()

    def _counted(self, shard: Shard) -> Shard | None:
        """A search of its own, since a cluster may refuse an index that is named in the body of an `_msearch`."""
        target, index = self.target, self.target.indices[shard.index]
        body = counting(has_field(target.field)) | {"size": 1, "_source": False, "sort": ["_doc"]}
        place = in_shard(shard.number) if index.shards > 1 else {}
        reply = search(target.cluster, target.name_of(index.name), body, **place)
        hits = hits_of(reply)
        return replace(shard, live=total_of(reply), routing=hits[0].get("_routing")) if hits else None

    @property
    def live(self) -> int:
        """The documents that have the field, deleted ones left out."""
        return sum(shard.live for shard in self.shards)

    @property
    def mean_length(self) -> float:
        return float(self.tokens.sum() / self.documents.sum())

    @cached_property
    def has_deletions(self) -> bool:
        """True also where that cannot be ruled out."""
        if self.documents.sum() > self.live:
            return True
        stats = self.target.cluster.read_if_allowed(Request("GET", path(self.target.whole, "_stats", "docs")))
        return stats is None or bool(stats["_all"]["total"]["docs"]["deleted"])

    def frequencies(self, terms: Sequence[str]) -> Counts:
        """The df of each term (columns) in each shard (rows)."""
        return self.frequencies_and_totals(terms)[0]

    def frequencies_and_totals(self, terms: Sequence[str]) -> tuple[Counts, Counts]:
        """The df and the ttf (occurrences in all documents) of each term (columns) in each shard (rows)."""
        df, ttf = np.zeros((2, len(self.shards), len(terms)), dtype=np.int64)
        column = {term: at for at, term in enumerate(terms)}
        for at, vector in enumerate(self._vectors(terms)):
            found = counts_in(vector)
            place = at % len(self.shards), [column[term] for term in found]
            df[place], ttf[place] = [count.df for count in found.values()], [count.ttf for count in found.values()]
        return df, ttf

    def _vectors(self, terms: Sequence[str]) -> Iterator[Json]:
        requests = statistics_requests(self.target, self.shards, terms, self.target.name_of)
        replies = concurrently(self.target.cluster.read, requests)
        return (vector_in(reply, self.target.field) for reply in replies)


def statistics_requests(
    target: Target, shards: Sequence[Shard], terms: Sequence[str], name_of: Callable[[str], str] = str
) -> Iterator[Request]:
    """For each batch of the terms, a request to each shard for the term vector of a document that holds them."""
    for batch in requestfuls(sorted(terms), TERMS_PER_REQUEST):
        for shard in shards:
            index = target.indices[shard.index]
            # Serverless hosts take no `preference`, and one shard needs none.
            place = {"routing": shard.routing} if shard.routing else in_shard(shard.number) if index.shards > 1 else {}
            params = {"fields": target.field} | STATISTICS | place
            yield Request(
                "POST", path(name_of(index.name), "_termvectors"), params, _document_with(target, batch, shard)
            )


def routed(target: Target, shards: Sequence[Shard]) -> Flow[list[Shard]]:
    """Those shards that hold a document, each with a routing that leads to it: by default, the document's id."""
    body = {"size": 1, "sort": ["_doc"], "_source": False, "track_total_hits": False}
    paths = [path(target.indices[shard.index].name, "_search") for shard in shards]
    replies = yield [Request("POST", at, in_shard(s.number), body) for at, s in zip(paths, shards, strict=True)]
    firsts = ((shard, hit) for shard, reply in zip(shards, replies, strict=True) for hit in hits_of(reply))
    return [replace(shard, routing=hit.get("_routing", hit["_id"])) for shard, hit in firsts]


def routed_statistics_requests(target: Target, shards: Sequence[Shard], terms: Sequence[str]) -> Iterator[Request]:
    """As `statistics_requests`, but one for all the shards of an index.

    `shards` come from `routed`: within one request, only a routing can send each document to a shard of its own.
    """
    for index, own in groupby(shards, lambda shard: shard.index):
        body = {"docs": [_document_with(target, terms, shard) | {"routing": shard.routing} for shard in own]}
        params = {"fields": target.field} | STATISTICS
        yield Request("POST", path(target.indices[index].name, "_mtermvectors"), params, body)


def _document_with(target: Target, terms: Sequence[str], shard: Shard) -> Json:
    return artificial_document(target, terms, shard.index) | {"per_field_analyzer": {target.field: "keyword"}}


def vector_in(reply: Json, field: str) -> Json:
    vector: Json = reply.get("term_vectors", {}).get(field, {})
    return vector


def counts_in(vector: Json) -> dict[str, TermCount]:
    """Of those terms that the shard holds."""
    entries = vector.get("terms", {}).items()
    return {term: TermCount(e["doc_freq"], e.get("ttf", e["doc_freq"])) for term, e in entries if "doc_freq" in e}
