"""The contents of several lexicon files as one, read a little at a time."""

import heapq
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np

from qidf.lexicon.contents import Contents, Numbers, Postings, distinct, paired
from qidf.lexicon.file import Lexicon
from qidf.lexicon.layout import PARTS_PER_BLOCK
from qidf.progress import Advance

BLOCKS_AT_ONCE = 2048
TERMS_PER_REPORT = 10_000


def merged(segments: Sequence[Lexicon], advance: Advance) -> Contents:
    """`advance` hears of each term and each part of a segment, once it is done."""
    #: For each segment, the new number of each of its terms.
    renumbered = [array("I") for _ in segments]
    keys = distinct(np.concatenate([segment.keys for segment in segments]))

    def entries(at: int) -> Iterator[tuple[bytes, int, int]]:
        for number, (spelling, df) in enumerate(segments[at].every_term(), 1):
            yield spelling, at, df
            if not number % TERMS_PER_REPORT:
                advance(TERMS_PER_REPORT)

    def terms() -> Iterator[tuple[bytes, int]]:
        in_order = heapq.merge(*map(entries, range(len(segments))))
        for number, (spelling, alike) in enumerate(groupby(in_order, itemgetter(0))):
            total = 0
            for _, at, df in alike:
                renumbered[at].append(number)
                total += df
            yield spelling, total

    def postings(some: Numbers) -> Postings:
        df, pairs = np.zeros(len(some), np.uint32), []
        for segment, numbers in zip(segments, renumbered, strict=True):
            start, end = int(segment.keys.searchsorted(some[0])), int(segment.keys.searchsorted(some[-1], "right"))
            if start < end:
                own, found = segment.keys[start:end], segment.postings(start, end)
                df[some.searchsorted(own)] += found.df
                pairs.append(paired(np.repeat(own, found.sizes), np.frombuffer(numbers, np.uint32)[found.owners]))
                advance(end - start)
        return Postings.of(some, df, np.concatenate(pairs))

    step = BLOCKS_AT_ONCE * PARTS_PER_BLOCK
    return Contents(terms(), keys, (postings(keys[at : at + step]) for at in range(0, len(keys), step)))
