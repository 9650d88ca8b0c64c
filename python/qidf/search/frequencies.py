"""Index-wide document frequencies, as the engine counts them, by whichever API the host allows."""

from collections.abc import Callable, Sequence
from functools import cached_property

from qidf.cluster.dsl import explaining, statistics_of, term_query
from qidf.cluster.searching import hits_of, search_many
from qidf.cluster.target import Target
from qidf.errors import ClusterError, QidfError, UnreachableError
from qidf.memo import Memo
from qidf.similarity.probe import read_explanation
from qidf.statistics.shards import MOST_SHARDS, ShardStatistics


class Frequencies:
    def __init__(self, target: Target, room: int, on_found: Callable[[list[str]], None]) -> None:
        """`on_found` gets the terms that a look-up found, commonest first, before any other thread can."""
        self._target, self._on_found = target, on_found
        self._memo: Memo[int] = Memo(room)
        #: The documents that have the field. Known once a term has been found.
        self.documents = 1
        #: Why no query can have a hit, if that was so when the statistics were read.
        self.emptiness: str | None = None

    @cached_property
    def _shards(self) -> ShardStatistics | None:
        try:
            return ShardStatistics(self._target)
        except QidfError as error:
            if isinstance(error, UnreachableError) or (isinstance(error, ClusterError) and not error.unavailable):
                raise
            if not isinstance(error, ClusterError) and self._target.shards <= MOST_SHARDS:
                self.emptiness = str(error)
            return None

    def of(self, terms: Sequence[str]) -> dict[str, int]:
        return self._memo.values(terms, self._look_up)

    def afresh(self, terms: Sequence[str]) -> dict[str, int]:
        return self._memo.learn(terms, self._look_up)

    def _look_up(self, terms: Sequence[str]) -> list[int]:
        if self._shards is None:
            counts = self._explained(terms)
        else:
            self.documents = int(self._shards.documents.sum())
            counts = self._shards.frequencies(terms).sum(axis=0).tolist()
        self._on_found([term for df, term in sorted(zip(counts, terms, strict=True), reverse=True) if df])
        return counts

    def _explained(self, terms: Sequence[str]) -> list[int]:
        """A hit's explanation quotes the term's df. Unlike a count, it costs the same however common the term is."""
        target = self._target
        header = statistics_of(index_wide=target.shards > 1)
        searches = ((header, explaining(term_query(target.field, term))) for term in terms)
        counts = []
        for reply in search_many(target.cluster, target.name, searches, per_request=100):
            df = 0.0
            for hit in hits_of(reply):
                df, documents, *_ = read_explanation(hit, target.field).inputs
                self.documents = int(documents)
            counts.append(int(df))
        return counts
