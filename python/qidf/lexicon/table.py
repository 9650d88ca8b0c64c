"""The documents that a lexicon has read. A document's number is its row, counted through the segments in turn."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from qidf.lexicon.arrays import Integers, Numbers, positions, run_starts
from qidf.lexicon.contents import Rows


class Table:
    def __init__(self, rows: Rows, ids: bytes, deleted: Numbers) -> None:
        self.rows, self._ids = rows, ids
        self._id_offsets = np.concatenate(([0], rows["id_size"].cumsum(dtype=np.int64)))
        self.live = np.ones(len(rows), np.bool_)
        self.live[deleted] = False

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def file(self) -> Integers:
        """The number of the first document with the same repository and path, or the document's own."""
        hashes = self.rows["file"]
        order = hashes.argsort(kind="stable")
        starts = run_starts(hashes[order])
        first = np.empty(len(self), np.int64)
        first[order] = np.repeat(order[starts], np.diff(starts, append=len(self)))
        return np.where(hashes == 0, np.arange(len(self)), first)

    @cached_property
    def words(self) -> Integers:
        return self.rows["words"].astype(np.int64)

    @cached_property
    def traits(self) -> Integers:
        return self.rows["traits"].astype(np.int64)

    @cached_property
    def start_line(self) -> Integers:
        """0 where it is not known."""
        return self.rows["start_line"].astype(np.int64)

    def ids(self, numbers: ArrayLike) -> list[str]:
        numbers = np.asarray(numbers, np.int64)
        spans = zip(self._id_offsets[numbers].tolist(), self._id_offsets[numbers + 1].tolist(), strict=True)
        return [self._ids[start:end].decode() for start, end in spans]

    @cached_property
    def by_id(self) -> tuple[Integers, Integers]:
        """The hashes of the live documents' ids in order, and the number of each, with -1 as a spare last one."""
        ids = (self._ids[start:end] for start, end in pairwise(self._id_offsets.data))
        hashes, live = np.fromiter(map(hash, ids), np.int64, len(self)), np.flatnonzero(self.live)
        numbers = live[hashes[live].argsort()]
        starts = run_starts(hashes[numbers])
        alone = numbers[starts[np.diff(starts, append=len(numbers)) == 1]]
        return hashes[alone], np.append(alone, -1)

    def numbers(self, ids: Sequence[str]) -> Integers:
        """-1 for an id that no live document has, and for one that several have, as two indices allow."""
        hashes, numbers = self.by_id
        wanted = np.array([hash(one.encode(errors="replace")) for one in ids], np.int64)
        return numbers[positions(hashes, wanted)]
