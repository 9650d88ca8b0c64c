"""Each shard's own statistics, which are what the engine scores with. They count deleted documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qidf.cluster.client import concurrently
from qidf.cluster.dsl import counting, has_field, in_shard
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import hits_of, requestfuls, search_many, total_of
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.statistics.vectors import BARE, artificial

Counts = NDArray[np.int64]
TERMS_PER_REQUEST = 5000
MOST_SHARDS = 2000


@dataclass(frozen=True)
class Shard:
    #: The position of its index in the target.
    index: int
    number: int
    live: int
    #: The routing of one of its documents, where the index routes by hand.
    routing: str | None


class ShardStatistics:
    """The shards of a target that hold the field."""

    def __init__(self, target: Target) -> None:
        if target.shards > MOST_SHARDS:
            raise QidfError(f"`{target.name}` has {target.shards:,} shards; the limit is {MOST_SHARDS:,}. Name fewer.")
        self.target = target
        places = [(at, number) for at, index in enumerate(target.indices) for number in range(index.shards)]
        body = counting(has_field(target.field)) | {"size": 1, "_source": False, "sort": ["_doc"]}
        searches = (({"index": target.indices[at].name} | in_shard(n), body) for at, n in places)
        self.shards = [
            Shard(at, number, total_of(reply), hits_of(reply)[0].get("_routing"))
            for (at, number), reply in zip(places, search_many(target.cluster, target.whole, searches), strict=True)
            if total_of(reply)
        ]
        totals = [vector.get("field_statistics", {}) for vector in concurrently(self._look_up, self._each(["qidf"]))]
        self.documents: Counts = np.array([total.get("doc_count", 0) for total in totals], dtype=np.int64)
        self.tokens: Counts = np.array([total.get("sum_ttf", 0) for total in totals], dtype=np.int64)
        if not self.tokens.any():
            raise target.why_empty()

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
        table = np.zeros((len(self.shards), len(terms)), dtype=np.int64)
        column = {term: at for at, term in enumerate(terms)}
        work = (pair for batch in requestfuls(sorted(terms), TERMS_PER_REQUEST) for pair in self._each(batch))
        for at, vector in enumerate(concurrently(self._look_up, work)):
            found = vector.get("terms", {})
            table[at % len(self.shards), [column[term] for term in found]] = [e["doc_freq"] for e in found.values()]
        return table

    def _each(self, terms: Sequence[str]) -> list[tuple[Shard, Sequence[str]]]:
        return [(shard, terms) for shard in self.shards]

    def _look_up(self, work: tuple[Shard, Sequence[str]]) -> Json:
        shard, terms = work
        field = self.target.field
        place = {"routing": shard.routing} if shard.routing else in_shard(shard.number)
        params = {"fields": field} | BARE | {"term_statistics": True, "field_statistics": True} | place
        body = artificial(self.target, terms, shard.index) | {"per_field_analyzer": {field: "keyword"}}
        request = Request("POST", path(self.target.indices[shard.index].name, "_termvectors"), params, body)
        vector: Json = self.target.cluster.read(request).get("term_vectors", {}).get(field, {})
        vector["terms"] = {term: entry for term, entry in vector.get("terms", {}).items() if "doc_freq" in entry}
        return vector
