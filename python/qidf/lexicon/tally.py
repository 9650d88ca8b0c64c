"""Counting, as documents stream past: each term's parts, and how many documents hold each term and each part."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np
from more_itertools import constrained_batches
from numpy.typing import NDArray

from qidf.lexicon.contents import Contents, Numbers, Postings, distinct, paired
from qidf.lexicon.tokenizer import Tokenizer
from qidf.text.words import KEY_BYTES, LONGEST_WORD, SLICE_CHARACTERS, WORDS_ONLY, packed_keys, slices

#: A term with more parts is a hash or encoded data.
MOST_PARTS, USUAL_PARTS = 24, 8
FEWEST_TO_MERGE = 2**20


def _word_count(text: bytes) -> int:
    inside = np.frombuffer(text.translate(WORDS_ONLY), np.uint8) != 32
    return int(np.count_nonzero(inside[1:] > inside[:-1]) + inside[:1].sum())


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

    @property
    def size(self) -> int:
        """The terms, or more where they have so many parts that they take the memory of more."""
        return max(len(self.terms), len(self.keys) // USUAL_PARTS)

    def add(self, texts: Sequence[str]) -> Iterator[None]:
        """Count documents. Yields after each megabyte or so, for the caller to check the limits."""
        for batch in constrained_batches(texts, SLICE_CHARACTERS, strict=False):
            if len(batch[0]) <= SLICE_CHARACTERS:
                self._count(*self._number(batch))
            else:
                held = np.zeros(0, np.uint32)
                for piece in slices(batch[0]):
                    held = distinct(np.concatenate((held, self._number([piece])[0].astype(np.uint32))))
                    yield
                self._count(held.astype(np.int64), [len(held)])
            yield

    def contents(self) -> Contents:
        """This uses the tally up."""
        spellings = sorted(self.terms)
        order = np.fromiter(map(self.terms.__getitem__, spellings), np.uint32, len(spellings))
        # The table is the largest thing in memory, and the sorting below needs its room.
        self.terms.clear()
        keys, df = self._merged_parts()

        def postings() -> Iterator[Postings]:
            rank = np.empty_like(order)
            rank[order] = np.arange(len(order))
            counts = np.diff(np.frombuffer(self.ends, np.uint32)).astype(np.int64)
            yield Postings.of(keys, df, paired(np.frombuffer(self.keys, np.uint32), np.repeat(rank, counts)))

        term_df = np.frombuffer(self.term_df, np.uint32)[order].tolist()
        return Contents(zip(spellings, term_df, strict=True), keys, postings())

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
        documents = np.repeat(np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes), lengths)
        held = distinct(paired(documents, np.frombuffer(self.keys, np.uint32)[places]))
        self._unmerged.append(held.astype(np.uint32))
        if sum(map(len, self._unmerged)) > max(FEWEST_TO_MERGE, 2 * len(self._parts[0])):
            self._merged_parts()

    def _merged_parts(self) -> tuple[Numbers, Numbers]:
        """The keys of all parts, in order, and the df of each."""
        if self._unmerged:
            fresh, counts = np.unique(np.concatenate(self._unmerged), return_counts=True)
            known, known_df = self._parts
            keys = distinct(np.concatenate((known, fresh)))
            df = np.zeros(len(keys), np.uint32)
            df[keys.searchsorted(known)] = known_df
            df[keys.searchsorted(fresh)] += counts.astype(np.uint32)
            self._parts, self._unmerged = (keys, df), []
        return self._parts
