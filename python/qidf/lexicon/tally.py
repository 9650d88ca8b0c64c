"""Counting, as documents stream past: each term's parts, and how many documents hold each term and each part."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from qidf.lexicon.tokenizer import Tokenizer
from qidf.lexicon.words import (
    KEY_BYTES,
    LONGEST_WORD,
    SLICE_CHARACTERS,
    WORDS_ONLY,
    packed_keys,
    slices,
)

Numbers = NDArray[np.uint32]
#: A term with more parts is a hash or encoded data.
MOST_PARTS = 24
FEWEST_TO_MERGE = 2**20


def _word_count(text: bytes) -> int:
    inside = np.frombuffer(text.translate(WORDS_ONLY), np.uint8) != 32
    return int(np.count_nonzero(inside[1:] > inside[:-1]) + inside[:1].sum())


def distinct(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """`np.unique`, without its hash table, which is slower here than sorting."""
    values.sort()
    return values[np.concatenate((np.ones(min(len(values), 1), np.bool_), values[1:] != values[:-1]))]


class Tally:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.documents = self.words = 0
        #: Spellings are numbered in the order that they were first seen.
        self.terms: dict[bytes, int] = defaultdict(count().__next__)
        self.term_df = array("I")
        #: The keys of term n's parts are `keys[ends[n]:ends[n + 1]]`.
        self.keys, self.ends = array("I"), array("I", [0])
        self._parts: tuple[Numbers, Numbers] = (np.zeros(0, np.uint32), np.zeros(0, np.uint32))
        self._unmerged: list[Numbers] = []

    def resume(
        self, terms: Iterable[bytes], df: Numbers, pairs: tuple[Numbers, Numbers], parts: tuple[Numbers, Numbers]
    ) -> None:
        """Start from a stored lexicon: its terms and their df, its (term, key) pairs, and its keys with their df."""
        deque(map(self.terms.__getitem__, terms), maxlen=0)
        owners, keys = pairs
        self.term_df.frombytes(df.tobytes())
        self.keys.frombytes(keys[np.argsort(owners)].tobytes())
        self.ends.frombytes(np.bincount(owners, minlength=len(df)).cumsum().astype(np.uint32).tobytes())
        self._parts = parts

    def add(self, texts: Sequence[str]) -> Iterable[None]:
        """Count documents. Yields after each megabyte or so, for the caller to check the limits."""
        batch: list[str] = []
        size = 0
        for text in texts:
            if len(text) > SLICE_CHARACTERS:
                held = np.zeros(0, np.uint64)
                for piece in slices(text):
                    held = distinct(np.concatenate((held, self._number([piece])[0].astype(np.uint64))))
                    yield
                self._count(held.astype(np.int64), [len(held)])
                continue
            batch.append(text)
            if (size := size + len(text)) > SLICE_CHARACTERS:
                self._count(*self._number(batch))
                batch, size = [], 0
                yield
        self._count(*self._number(batch))
        yield

    def _number(self, texts: Sequence[str]) -> tuple[NDArray[np.int64], list[int]]:
        """The distinct terms of each text, end to end, and how many each has."""
        raw = list(map(self.tokenizer.encode, texts))
        self.words += _word_count(" ".join(texts).encode(errors="replace"))
        numbers: list[int] = []
        sizes = []
        for spaced in self.tokenizer.spaced(raw):
            tokens = set(spaced.split())
            if len(spaced) > LONGEST_WORD and max(map(len, tokens), default=0) > LONGEST_WORD:
                tokens = {token for token in tokens if len(token) <= LONGEST_WORD}
            numbers += map(self.terms.__getitem__, tokens)
            sizes.append(len(tokens))
        new = list(islice(reversed(self.terms), len(self.terms) - len(self.term_df)))
        keys, ends = self.keys, self.ends
        for term in reversed(new):
            if term.isalnum():
                own = packed_keys(term)
            else:
                own = b"".join(map(packed_keys, term.translate(WORDS_ONLY).split()))
            if len(own) <= MOST_PARTS * KEY_BYTES:
                keys.frombytes(own)
            ends.append(len(keys))
        self.term_df.frombytes(bytes(4 * len(new)))
        return np.array(numbers, np.int64), sizes

    def _count(self, terms: NDArray[np.int64], sizes: list[int]) -> None:
        self.documents += len(sizes)
        np.add.at(np.frombuffer(self.term_df, np.uint32), terms, np.uint32(1))
        ends = np.frombuffer(self.ends, np.uint32)
        starts = ends[terms].astype(np.int64)
        lengths = ends[terms + 1] - starts
        places = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
        documents = np.repeat(np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes), lengths)
        held = distinct(documents << np.uint64(32) | np.frombuffer(self.keys, np.uint32)[places])
        self._unmerged.append(held.astype(np.uint32))
        if sum(map(len, self._unmerged)) > max(FEWEST_TO_MERGE, 2 * len(self._parts[0])):
            self.parts()

    def parts(self) -> tuple[Numbers, Numbers]:
        """The keys of all parts, in order, and the df of each."""
        if self._unmerged:
            fresh, counts = np.unique(np.concatenate(self._unmerged), return_counts=True)
            known, known_df = self._parts
            keys = distinct(np.concatenate((known, fresh), dtype=np.uint64)).astype(np.uint32)
            df = np.zeros(len(keys), np.uint32)
            df[keys.searchsorted(known)] = known_df
            df[keys.searchsorted(fresh)] += counts.astype(np.uint32)
            self._parts, self._unmerged = (keys, df), []
        return self._parts
