"""The documents that a lexicon has read. A document's number is its row, counted through the segments in turn."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qidf.lexicon.arrays import Integers, Numbers, positions, run_starts
from qidf.lexicon.contents import Rows


class Table:
    def __init__(self, rows: Rows, ids: bytes, deleted: Numbers) -> None:
        self.live = np.ones(len(rows), np.bool_)
        self.live[deleted] = False
        self.words, self.traits, self.repo = rows["words"].astype(np.int32), rows["traits"].copy(), _least(rows["repo"])
        #: 0 where it is not known.
        self.start_line = _least(rows["start_line"])
        #: The place of each document's checkpoint in the header, and its `_seq_no` or `_version`.
        self.shard, self.revision = _least(rows["shard"]), _narrowed(rows["revision"])
        #: The number of the first document with the same repository and path, or the document's own.
        self.file = _first_of_file(rows["file"])
        #: The words in all the live chunks of each document's file.
        self.file_words = _narrowed(np.bincount(self.file, self.words * self.live).astype(np.int64)[self.file])
        self._ids, self._id_offsets = ids, _narrowed(np.concatenate(([0], rows["id_size"].cumsum(dtype=np.int64))))

    def __len__(self) -> int:
        return len(self.live)

    def ids(self, numbers: ArrayLike) -> list[str]:
        numbers = np.asarray(numbers, np.int64)
        spans = zip(self._id_offsets[numbers].tolist(), self._id_offsets[numbers + 1].tolist(), strict=True)
        return [self._ids[start:end].decode() for start, end in spans]

    @cached_property
    def by_id(self) -> "Lookup":
        ids = (self._ids[start:end] for start, end in pairwise(self._id_offsets.data))
        return Lookup(np.fromiter(map(hash, ids), np.int64, len(self)), self.live)

    @cached_property
    def by_revision(self) -> "Lookup":
        """A sequence number means one document only within a shard."""
        return Lookup(self.revision.astype(np.int64), self.live)

    def numbers(self, ids: Sequence[str]) -> Integers:
        """-1 for an id that no live document has, and for one that several have, as two indices allow."""
        return self.by_id.numbers([hash(one.encode(errors="replace")) for one in ids])


class Lookup:
    """From a key to the one live document that has it."""

    def __init__(self, keys: Integers, is_live: NDArray[np.bool_]) -> None:
        live = np.flatnonzero(is_live)
        numbers = live[keys[live].argsort()]
        starts = run_starts(keys[numbers])
        alone = numbers[starts[np.diff(starts, append=len(numbers)) == 1]]
        # An absent key has the position -1, where a spare last number stands.
        self._keys, self._numbers = keys[alone], _narrowed(np.append(alone, -1))

    def __len__(self) -> int:
        return len(self._keys)

    def numbers(self, keys: Sequence[int]) -> Integers:
        """-1 where there is none, or more than one."""
        return self._numbers[positions(self._keys, np.array(keys, np.int64))].astype(np.int64)


def _narrowed(values: NDArray[np.integer]) -> NDArray[np.signedinteger]:
    """A copy, in half the memory where the values allow that."""
    return values.astype(np.int32 if values.max(initial=0) < 2**31 else np.int64)


def _least(values: Numbers) -> NDArray[np.unsignedinteger]:
    """A copy in the smallest type that holds them, for values that are looked up and never computed with."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def _first_of_file(hashes: NDArray[np.uint64]) -> Integers:
    order = hashes.argsort(kind="stable")
    starts, first = run_starts(hashes[order]), np.empty(len(hashes), np.int64)
    first[order] = np.repeat(order[starts], np.diff(starts, append=len(hashes)))
    return np.where(hashes == 0, np.arange(len(hashes)), first)
