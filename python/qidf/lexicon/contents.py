"""What a lexicon holds, in the form that counting, merging and writing pass between them."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.uint32]
Unsigned = TypeVar("Unsigned", np.uint32, np.uint64)


def distinct(values: NDArray[Unsigned]) -> NDArray[Unsigned]:
    """`np.unique`, but in place and without its hash table, which is slower here than sorting."""
    values.sort()
    return values[np.concatenate((np.ones(min(len(values), 1), np.bool_), values[1:] != values[:-1]))]


def paired(high: Numbers, low: Numbers) -> NDArray[np.uint64]:
    """Pairs that sort as single numbers."""
    pairs = high.astype(np.uint64)
    pairs <<= np.uint64(32)
    pairs |= low
    return pairs


class Postings(NamedTuple):
    """Some parts, in the order of their keys."""

    df: Numbers
    #: How many terms hold each part, and those terms' numbers, end to end.
    sizes: Numbers
    owners: Numbers

    @classmethod
    def of(cls, keys: Numbers, df: Numbers, pairs: NDArray[np.uint64]) -> "Postings":
        """From `paired` keys and term numbers, in any order and with repeats."""
        pairs = distinct(pairs)
        sizes = np.diff(pairs.searchsorted(paired(keys, np.zeros_like(keys))), append=len(pairs))
        return cls(df, sizes.astype(np.uint32), pairs.astype(np.uint32))


class Contents(NamedTuple):
    #: Each spelling in order, with its df. A term's number is its place here.
    terms: Iterable[tuple[bytes, int]]
    keys: Numbers
    #: Those of `keys`, a whole number of blocks at a time. They can be read only after `terms`.
    postings: Iterable[Postings]
