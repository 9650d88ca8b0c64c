"""Ascending lists of numbers, by key: the terms that hold each part, and the documents that have each label.

    NAME keys      each list's key, ascending
    NAME blocks    a frame for a few lists: a byte for the length of each, then the gaps between their numbers
    NAME starts    the rank of the first list in each block, and then the number of lists

A long list has a block to itself, with 0 for its length, so that reading a rare key never unpacks a common one.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from qidf.lexicon.arrays import Integers, Numbers, Pairs, distinct, from_planes, gaps, highs, planes, run_starts
from qidf.lexicon.frames import BundleWriter, Frames

LISTS_PER_BLOCK = 128
LONG_LIST = 256
#: A block ends once it has about this many numbers.
NUMBERS_PER_BLOCK = 1024


class Postings(NamedTuple):
    """Some keys in order, the length of the list of each, and those lists end to end."""

    keys: Numbers
    sizes: Integers
    numbers: Numbers

    @classmethod
    def of(cls, pairs: Pairs) -> "Postings":
        """From `paired` keys and numbers, in any order and with repeats."""
        keys = highs(pairs := distinct(pairs))
        starts = run_starts(keys)
        return cls(keys[starts], np.diff(starts, append=len(keys)), pairs.astype(np.uint32))


def write_postings(writer: BundleWriter, name: str, batches: Iterable[Postings]) -> None:
    """The batches' keys ascend from one to the next."""
    all_keys, all_starts = [np.zeros(0, np.uint32)], [np.zeros(1, np.int64)]

    def blocks() -> Iterator[bytes]:
        for keys, sizes, numbers in batches:
            offsets = np.concatenate(([0], sizes.cumsum()))
            steps = gaps(numbers)
            steps[offsets[:-1]] = numbers[offsets[:-1]]
            long = np.flatnonzero(sizes >= LONG_LIST)
            filled = run_starts(offsets[:-1] // NUMBERS_PER_BLOCK + np.arange(len(keys)) // LISTS_PER_BLOCK)
            cuts = distinct(np.concatenate((filled, long, long + 1, [len(keys)])))
            lengths = np.where(sizes < LONG_LIST, sizes, 0).astype(np.uint8).tobytes()
            for first, end in pairwise(cuts.tolist()):
                yield lengths[first:end] + planes(steps[offsets[first] : offsets[end]])
            all_starts.append(cuts[1:] + sum(map(len, all_keys)))
            all_keys.append(keys)

    writer.frames(f"{name} blocks", blocks())
    writer.ascending(f"{name} keys", np.concatenate(all_keys))
    writer.ascending(f"{name} starts", np.concatenate(all_starts).astype(np.uint32))


class StoredPostings:
    """A key's rank is its place in `keys`."""

    def __init__(self, frames: Frames, name: str) -> None:
        self._frames, self._name, self._blocks = frames, name, f"{name} blocks"

    @cached_property
    def keys(self) -> Numbers:
        return self._frames.ascending(f"{self._name} keys")

    @cached_property
    def starts(self) -> Integers:
        return self._frames.ascending(f"{self._name} starts").astype(np.int64)

    def _block(self, number: int) -> tuple[Sequence[int], memoryview]:
        """The length of each of its lists, and the four byte planes of their gaps."""
        block, count = self._frames.frame(self._blocks, number), self.starts.item(number + 1)
        count -= self.starts.item(number)
        return block[:count] if block[0] else [len(block) // 4], memoryview(block)[count:]

    def at(self, ranks: Integers) -> Postings:
        numbers = self.starts.searchsorted(ranks, "right") - 1
        sizes, pieces = [], []
        for number, own in zip(numbers.tolist(), (ranks - self.starts[numbers]).tolist(), strict=True):
            lengths, data = self._block(number)
            sizes.append(lengths[own])
            pieces.append((data, sum(lengths[:own]), lengths[own]))
        return _decoded(self.keys[ranks], sizes, pieces)

    def between(self, first: int, end: int) -> Postings:
        """Those of a range of ranks, which must not be empty."""
        sizes: list[int] = []
        pieces = []
        for number in range(*(self.starts.searchsorted([first, end - 1], "right") - (1, 0)).tolist()):
            (lengths, data), start = self._block(number), self.starts.item(number)
            skipped = max(first - start, 0)
            sizes += (wanted := lengths[skipped : end - start])
            pieces.append((data, sum(lengths[:skipped]), sum(wanted)))
        return _decoded(self.keys[first:end], sizes, pieces)


def _decoded(keys: Numbers, sizes: list[int], pieces: list[tuple[memoryview, int, int]]) -> Postings:
    """Each piece is a block's planes, with the place and the number of the gaps that are wanted of it."""
    rows = [data[(at := len(data) // 4 * n + start) : at + size] for n in range(4) for data, start, size in pieces]
    steps = from_planes(b"".join(rows))
    if len(sizes) > 1:
        # With the last number of the list before taken off each list's first gap, one running sum serves them all.
        starts = np.array([0, *accumulate(sizes[:-1])])
        steps[starts[1:]] -= np.add.reduceat(steps, starts, dtype=np.uint32)[:-1]
    return Postings(keys, np.array(sizes, np.int64), np.cumsum(steps, dtype=np.uint32, out=steps))
