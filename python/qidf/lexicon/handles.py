"""The string by which the ranker knows a document: its id, or `index/id` where the indices use the same ids."""

from collections.abc import Sequence

import numpy as np
from more_itertools import chunked

from qidf.lexicon.arrays import Integers
from qidf.lexicon.table import Lookup, Table

NUMBERS_AT_ONCE = 10_000


class Handles:
    def __init__(self, table: Table, indices: Sequence[str]) -> None:
        """`indices` has the index of each checkpoint."""
        self._table, self._indices = table, indices
        #: The id alone is better where it is enough: it stays right when an index is replaced by one of another name.
        self.name_the_index = len(table.by_id) < table.live.sum() and len(set(indices)) > 1
        self._by_handle: Lookup | None = None
        if self.name_the_index:
            every = (one for some in chunked(range(len(table)), NUMBERS_AT_ONCE) for one in self.of_numbers(some))
            self._by_handle = Lookup(np.fromiter(map(hash, every), np.int64, len(table)), table.live)

    def of(self, index: str, document_id: str) -> str:
        return f"{index}/{document_id}" if self.name_the_index else document_id

    def of_numbers(self, numbers: Integers | list[int]) -> list[str]:
        ids = self._table.ids(numbers)
        if not self.name_the_index:
            return ids
        return list(map(self.of, map(self._indices.__getitem__, self._table.shard[numbers].tolist()), ids))

    def numbers(self, handles: Sequence[str]) -> Integers:
        """-1 for a document that the lexicon has not read."""
        if self._by_handle is None:
            return self._table.numbers(handles)
        return self._by_handle.numbers(list(map(hash, handles)))

    def split(self, handle: str) -> tuple[str, str]:
        """The index and the id, where handles `name_the_index`. No index has a `/` in its name."""
        index, _, document_id = handle.partition("/")
        return index, document_id
