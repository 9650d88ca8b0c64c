"""A segment: all that the lexicon knows of some of the documents. It is written once, and never changed.

terms          a frame for each 64 terms: the df of each, then their spellings in order, a line each
first terms    the first spelling of each of those frames, a line each
term weights   a byte for each term: the summed IDF of its parts, on a logarithmic scale
base terms     in the recent segment, for each term: 1 + its number in the base segment, or 0 if it is new
part ...       postings.py: by the hash of a part's stem, the terms that hold it
part df        for each of those keys, the documents that hold the part
repos          a row for each repository (contents.py)
vocabularies   three frames for each repository, if there are several: its terms, its parts' ranks, their df
pieces         the unstemmed pieces of identifiers, shortest first, a line each
documents      a row for each document (contents.py)
ids            the documents' ids, end to end
label ...      postings.py: by the key of a declared name or a part of a path, the documents that have it
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import BinaryIO

import numpy as np
from more_itertools import chunked, sliced
from numpy.typing import NDArray

from qidf.lexicon.arrays import Integers, Numbers, from_planes, gaps, planes, positions
from qidf.lexicon.contents import REPO, ROW, Contents, Rows, Vocabulary
from qidf.lexicon.frames import COPY_BYTES, VALUES_PER_FRAME, BundleWriter, Frames
from qidf.lexicon.layout import SegmentInfo
from qidf.lexicon.postings import Postings, StoredPostings, write_postings
from qidf.weighting import Floats, idf

TERMS_PER_BLOCK = 64
WEIGHT_STEPS = 40
#: The weight that each byte stands for.
WEIGHTS: Floats = np.expm1(np.maximum(np.arange(256), 0.5) / WEIGHT_STEPS)


class PartFrequencies:
    """The df of each key, in a byte. The few that need more are kept apart."""

    def __init__(self, keys: Numbers, batches: Iterable[Numbers]) -> None:
        self._keys, self._small = keys, np.zeros(len(keys) + 1, np.uint8)
        ranks, values, at = [np.zeros(0, np.int64)], [np.zeros(0, np.uint32)], 0
        for df in batches:
            self._small[at : at + len(df)] = np.minimum(df, 255)
            ranks.append(at + (large := np.flatnonzero(df >= 255)))
            values.append(df[large])
            at += len(df)
        self._large_ranks, self._large = np.concatenate(ranks), np.concatenate(values)

    def of(self, keys: Numbers) -> Integers:
        # An absent key has the rank -1, where the spare last byte holds 0.
        ranks = positions(self._keys, keys)
        df = self._small[ranks].astype(np.int64)
        large = np.flatnonzero(df == 255)
        df[large] = self._large[self._large_ranks.searchsorted(ranks[large])]
        return df


class Segment:
    """Each section is read when it is first needed, so a refresh reads few of them."""

    def __init__(self, frames: Frames, info: SegmentInfo) -> None:
        self.frames, self.info = frames, info
        self.parts, self.labels = StoredPostings(frames, "part"), StoredPostings(frames, "label")

    @cached_property
    def df(self) -> PartFrequencies:
        return PartFrequencies(self.parts.keys, map(from_planes, self.frames.each("part df")))

    @cached_property
    def weight_codes(self) -> NDArray[np.uint8]:
        return self.frames.array("term weights", np.uint8)

    @cached_property
    def base_terms(self) -> Integers:
        """For each term, its number in the base segment, or -1."""
        return self.frames.array("base terms").astype(np.int64) - 1

    @cached_property
    def repos(self) -> Rows:
        return self.frames.array("repos", REPO)

    @cached_property
    def pieces(self) -> bytes:
        """A line break stands before and after each."""
        return b"\n".join([b"", *self.frames.each("pieces"), b""])

    def load(self, twin: "Segment | None" = None) -> None:
        """Read now what searches keep in memory, or share it with the same segment of an older file."""
        source = twin or self
        self.df, self.weight_codes, self.repos, self.pieces = (
            source.df,
            source.weight_codes,
            source.repos,
            source.pieces,
        )
        for own, theirs in ((self.parts, source.parts), (self.labels, source.labels)):
            own.keys, own.starts = theirs.keys, theirs.starts

    def documents(self) -> Rows:
        return self.frames.array("documents", ROW)

    def ids(self) -> bytes:
        return b"".join(self.frames.each("ids"))

    def vocabulary(self, at: int) -> Vocabulary:
        """That of the repository in row `at` of `repos`."""
        if len(self.repos) == 1:
            return Vocabulary(
                np.arange(self.info.terms, dtype=np.uint32), self.parts.keys, self.frames.array("part df")
            )
        terms, ranks, df = (from_planes(self.frames.frame("vocabularies", 3 * at + n)) for n in range(3))
        return Vocabulary(terms.cumsum(dtype=np.uint32), self.parts.keys[ranks.cumsum(dtype=np.int64)], df)

    def _term_block(self, number: int) -> tuple[bytes, bytes]:
        """The byte planes of its terms' df, and their spellings."""
        block = self.frames.frame("terms", number)
        size = 4 * min(TERMS_PER_BLOCK, self.info.terms - number * TERMS_PER_BLOCK)
        return block[:size], block[size:]

    def terms(self, numbers: Iterable[int]) -> Iterator[tuple[str, int]]:
        """The spelling and the df of each. Ascending numbers are the quickest."""
        current = -1
        for number in numbers:
            block, own = divmod(number, TERMS_PER_BLOCK)
            if block != current:
                current, (df, lines) = block, self._term_block(block)
                spellings = lines.split(b"\n")
            yield spellings[own].decode(errors="ignore"), int.from_bytes(df[own :: len(spellings)], "little")

    def every_term(self) -> Iterator[tuple[bytes, int]]:
        for start in range(0, self.info.terms, TERMS_PER_BLOCK):
            df, lines = self._term_block(start // TERMS_PER_BLOCK)
            yield from zip(lines.split(b"\n"), from_planes(df).tolist(), strict=True)

    @cached_property
    def _first_terms(self) -> list[bytes]:
        return [spelling for frame in self.frames.each("first terms") for spelling in frame.split(b"\n")]

    def numbers_of(self, spellings: Sequence[bytes]) -> Iterator[int]:
        """The number of each of these terms, or -1. Spellings in order are the quickest."""
        current = -1
        held: list[bytes] = []
        for spelling in spellings:
            block = bisect_right(self._first_terms, spelling) - 1
            if block != current:
                current, held = block, self._term_block(block)[1].split(b"\n") if block >= 0 else []
            own = bisect_right(held, spelling) - 1
            yield block * TERMS_PER_BLOCK + own if held and held[own] == spelling else -1


def write_segment(file: BinaryIO, contents: Contents, documents: int, base: Segment | None = None) -> SegmentInfo:
    """Append a segment. `documents` is the whole lexicon's count, and `base` the segment that this one adds to."""
    writer, first_terms, base_terms, terms = BundleWriter(file), [], array("q"), 0

    def term_blocks() -> Iterator[bytes]:
        nonlocal terms
        for block in chunked(contents.terms, TERMS_PER_BLOCK):
            spellings, df = zip(*block, strict=True)
            terms += len(block)
            first_terms.append(spellings[0])
            if base:
                base_terms.extend(base.numbers_of(spellings))
            yield planes(np.array(df, np.uint32)) + b"\n".join(spellings)

    def weighed(batch: Postings) -> Postings:
        df = contents.df[contents.keys.searchsorted(batch.keys)] + (base.df.of(batch.keys) if base else 0)
        np.add.at(weights, batch.numbers, np.repeat(idf(df, documents).astype(np.float32), batch.sizes))
        return batch

    def vocabularies() -> Iterator[bytes]:
        for own in contents.vocabularies if len(contents.repos) > 1 else ():
            ranks = contents.keys.searchsorted(own.keys).astype(np.uint32)
            yield from map(planes, (gaps(own.terms), gaps(ranks), own.df))

    writer.small_frames("terms", term_blocks())
    writer.frames("first terms", map(b"\n".join, chunked(first_terms, VALUES_PER_FRAME)))
    writer.array("base terms", (np.array(base_terms) + 1).astype(np.uint32))
    weights = np.zeros(terms, np.float32)
    write_postings(writer, "part", map(weighed, contents.parts))
    writer.array("part df", contents.df)
    writer.array("term weights", np.minimum(np.rint(np.log1p(weights) * WEIGHT_STEPS), 255).astype(np.uint8))
    writer.array("repos", contents.repos)
    writer.frames("vocabularies", vocabularies())
    writer.frames("pieces", map(b"\n".join, chunked(contents.pieces, VALUES_PER_FRAME)))
    writer.array("documents", contents.documents)
    writer.frames("ids", sliced(contents.ids, COPY_BYTES))
    write_postings(writer, "label", contents.labels)
    new = base_terms.count(-1) if base else terms
    return SegmentInfo(
        bundle=writer.finish(), terms=terms, new_terms=new, parts=len(contents.keys), rows=len(contents.documents)
    )
