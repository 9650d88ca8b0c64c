"""Sorted arrays of numbers: joining them, looking them up, and making them compress well."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Numbers = NDArray[np.uint32]
Integers = NDArray[np.int64]
Pairs = NDArray[np.uint64]
Integer = TypeVar("Integer", np.uint32, np.uint64, np.int64)


def _begins_run(values: NDArray[Integer]) -> NDArray[np.bool_]:
    begins = np.empty(len(values), np.bool_)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins


def run_starts(values: NDArray[Integer]) -> Integers:
    """Where each run of equal values begins."""
    return _begins_run(values).nonzero()[0]


def distinct(values: NDArray[Integer]) -> NDArray[Integer]:
    """`np.unique`, but in place and without its hash table, which is slower here than sorting."""
    values.sort()
    return values[_begins_run(values)]


def summed(values: NDArray[Integer], counts: Numbers) -> tuple[NDArray[Integer], Numbers]:
    """The distinct values in order, and the sum of the counts of each."""
    order = values.argsort(kind="stable")
    starts = run_starts(values := values[order])
    return values[starts], np.add.reduceat(counts[order], starts, dtype=np.uint32)


def paired(high: Numbers, low: Numbers) -> Pairs:
    """Pairs that sort as single numbers."""
    pairs = high.astype(np.uint64)
    pairs <<= np.uint64(32)
    pairs |= low
    return pairs


def highs(pairs: Pairs) -> Numbers:
    return (pairs >> np.uint64(32)).astype(np.uint32)


def positions(ascending: NDArray[Integer], wanted: NDArray[Integer]) -> Integers:
    """Where each wanted value is in `ascending`, or -1."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    places = ascending.searchsorted(wanted)
    places[ascending.take(places, mode="clip") != wanted] = -1
    return places


class KeyFinder:
    """Finds a few keys among many."""

    def __init__(self, keys: Numbers) -> None:
        self._order = keys.argsort()
        self._sorted = keys[self._order]
        # A table on the keys' low bits rules out nearly every other key at a fraction of a binary search's cost.
        self._sieve = np.zeros(2**16, np.bool_)
        self._sieve[keys.astype(np.uint16)] = True

    def find(self, keys: Numbers) -> tuple[Integers, Integers]:
        """The places in `keys` that hold one of the few, and which of them each holds."""
        (places,) = self._sieve.take(keys.astype(np.uint16)).nonzero()
        found = positions(self._sorted, keys[places])
        return places[is_found := found >= 0], self._order[found[is_found]]


def spans(starts: Integers, sizes: Integers) -> Integers:
    """The places in several ranges, end to end."""
    ends = sizes.cumsum()
    places: Integers = np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1] if len(ends) else 0)
    return places


def gaps(ascending: Numbers) -> Numbers:
    return np.diff(ascending, prepend=np.uint32(0))


def planes(values: NDArray[Any]) -> bytes:
    """The first byte of every value, then the second, and so on. That compresses far better."""
    return np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def from_planes(data: bytes, dtype: DTypeLike = "<u4") -> NDArray[Any]:
    rows = np.frombuffer(data, np.uint8).reshape(np.dtype(dtype).itemsize, -1)
    joined = np.empty(rows.shape[::-1], np.uint8)
    # Several times quicker than copying the transposed array.
    for at, row in enumerate(rows):
        joined[:, at] = row
    return joined.view(dtype).ravel()
