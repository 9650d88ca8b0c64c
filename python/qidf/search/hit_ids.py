"""Learning the ids of the engine's candidates from the lexicon.

An engine unpacks a block of stored sources to read each hit's id. For a hundred candidates that takes longer than the
search, while a sequence number costs nothing. So where the lexicon knows every document's number, it supplies the ids.
"""

from collections.abc import Sequence

from qidf.cluster.request import Json
from qidf.cluster.searching import SEQUENCE_NUMBER
from qidf.lexicon.file import Lexicon
from qidf.search.snapshot import IndexSnapshot

WITH_NUMBERS: Json = {"seq_no_primary_term": True}
WITHOUT_IDS: Json = {"stored_fields": "_none_"} | WITH_NUMBERS


class HitIds:
    """At the first sign that the index has changed, it leaves the ids to the engine until there is a new lexicon."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._table, points = lexicon.table, lexicon.header.checkpoints
        self._index = points[0].index if len(points) == 1 and lexicon.header.by_sequence_number else None

    def are_known(self, snapshot: IndexSnapshot) -> bool:
        """Only of one shard: each shard numbers its own documents, and a hit does not say which it is from."""
        return [(index.name, index.shards) for index in snapshot.indices] == [(self._index, 1)]

    def add_to(self, pool: list[Json]) -> bool:
        """False if a hit is newer than the lexicon."""
        if not pool:
            return True
        numbers = self._table.by_revision.numbers([hit.get(SEQUENCE_NUMBER, -1) for hit in pool])
        if numbers.min() < 0:
            return self._give_up()
        for hit, key in zip(pool, self._table.ids(numbers), strict=True):
            hit["_id"] = key
        return True

    @staticmethod
    def for_checking(pool: list[Json]) -> Json:
        """What `were_right` needs in the request for the pool's sources."""
        return WITH_NUMBERS if pool and SEQUENCE_NUMBER in pool[0] else {}

    def were_right(self, pool: list[Json], wanted: Sequence[str], fetched: list[Json]) -> bool:
        """Whether each hit whose source was wanted came with its own number. A new index numbers its documents anew."""
        if not self.for_checking(pool):
            return True
        given, found = ({hit["_id"]: hit.get(SEQUENCE_NUMBER) for hit in hits} for hits in (pool, fetched))
        return all(found.get(key) == given[key] for key in wanted if key in given) or self._give_up()

    def _give_up(self) -> bool:
        self._index = None
        return False
