"""The lexicon as a search sees it that is kept to some repositories: their counts, terms and documents alone."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from heapq import merge
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from more_itertools import unique_justseen
from numpy.typing import ArrayLike, NDArray

from qidf.lexicon.arrays import Integers, Numbers, distinct, positions, summed
from qidf.lexicon.contents import Vocabulary
from qidf.lexicon.layout import Header
from qidf.lexicon.postings import StoredPostings
from qidf.lexicon.segment import WEIGHTS, PartFrequencies, Segment
from qidf.lexicon.table import Table
from qidf.text.words import key_of, stem_of
from qidf.weighting import Floats

#: What a cached array takes beyond its own data, in bytes, roughly.
ARRAY_OVERHEAD = 300
PIECES_AT_ONCE = 64
NOTHING: Numbers = np.zeros(0, np.uint32)
NOTHING.flags.writeable = False


class RecentValues:
    """A cache of about `room` bytes in two generations. It takes no lock, which a fork could leave held."""

    def __init__(self, room: int) -> None:
        self._room, self._used = room, 0
        self._young: dict[Hashable, tuple[Any, int]] = {}
        self._old: dict[Hashable, tuple[Any, int]] = {}

    def get(self, key: Hashable) -> Any:
        entry = self._young.get(key)
        if entry is None and (entry := self._old.get(key)) is not None:
            self.put(key, *entry)
        return entry and entry[0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        if self._used + size > self._room // 2:
            self._old, self._young, self._used = self._young, {}, 0
        self._young[key] = value, size
        self._used += size + ARRAY_OVERHEAD


class Terms:
    """Numbers the terms of both segments as one. A term that both hold has its number in the base segment."""

    def __init__(self, segments: Sequence[Segment], cache: RecentValues) -> None:
        self._segments, self._cache, self._in_base = segments, cache, segments[0].info.terms
        base_terms = segments[1].base_terms if len(segments) > 1 else np.zeros(0, np.int64)
        #: For each term of the recent segment, its number.
        self.of_recent = np.where(base_terms < 0, self._in_base + np.arange(len(base_terms)), base_terms)
        self._twins = np.flatnonzero(base_terms >= 0)
        self._twinned = base_terms[self._twins]

    def weights(self, numbers: Integers) -> Floats:
        codes = self._segments[0].weight_codes.take(numbers, mode="clip")
        if len(self._segments) > 1:
            recent = numbers >= self._in_base
            codes[recent] = self._segments[1].weight_codes[numbers[recent] - self._in_base]
        return WEIGHTS.take(codes)

    def spelled(self, numbers: list[int]) -> list[tuple[str, int]]:
        found = {number: self._cache.get(number) for number in numbers}
        missing = sorted(number for number, term in found.items() if term is None)
        older = [number for number in missing if number < self._in_base]
        found.update(zip(older, self._segments[0].terms(older), strict=True))
        if len(self._segments) > 1:
            recent, newer = self._segments[1], missing[len(older) :]
            found.update(zip(newer, recent.terms(number - self._in_base for number in newer), strict=True))
            places = positions(self._twinned, np.array(older, np.int64))
            places = places[places >= 0]
            twins = recent.terms(self._twins[places].tolist())
            for number, (spelling, df) in zip(self._twinned[places].tolist(), twins, strict=True):
                found[number] = spelling, found[number][1] + df
        for number in missing:
            self._cache.put(number, found[number], 0)
        return [found[number] for number in numbers]


class Shared(NamedTuple):
    """What all the scopes of a lexicon read."""

    header: Header
    segments: list[Segment]
    terms: Terms
    table: Table
    cache: RecentValues


class Scope:
    """The arrays that it returns may be shared, and cannot be written to. Keys are hashes, as `key_of` makes them."""

    def __init__(self, shared: Shared, repos: tuple[int, ...] | None) -> None:
        """`repos` holds repositories' numbers, or is None for the whole index."""
        self._shared, self._name = shared, object()
        #: Deleted and rewritten documents count until the next build, as they do in each df.
        self.documents, self.words = shared.header.documents, shared.header.words
        #: For each segment, a bit for each term that the scope holds. None where it holds them all.
        self._term_bits: list[NDArray[np.uint8] | None] = [None] * len(shared.segments)
        self._df = [segment.df for segment in shared.segments]
        self._has_repo: NDArray[np.bool_] | None = None
        #: The memory that is this scope's alone.
        self.bytes = 0
        if repos is not None:
            self._keep_to(np.array(repos, np.uint32))

    def _keep_to(self, repos: Numbers) -> None:
        self.documents = self.words = 0
        for at, segment in enumerate(self._shared.segments):
            rows = np.flatnonzero(np.isin(segment.repos["number"], repos))
            self.documents += int(segment.repos["documents"][rows].sum())
            self.words += int(segment.repos["words"][rows].sum())
            if len(rows) == len(segment.repos):
                continue
            held = [*map(segment.vocabulary, rows.tolist())] or [Vocabulary(repos[:0], repos[:0], repos[:0])]
            terms, keys, df = map(np.concatenate, zip(*held, strict=True))
            if len(held) > 1:
                terms, (keys, df) = distinct(terms), summed(keys, df)
            bits = np.zeros(segment.info.terms // 8 + 1, np.uint8)
            np.add.at(bits, terms >> 3, _bit_of(terms))
            self._term_bits[at], self._df[at] = bits, PartFrequencies(keys, [df])
            self.bytes += len(bits) + 5 * len(keys)
        self._has_repo = np.zeros(len(self._shared.header.repos), np.bool_)
        self._has_repo[repos] = True

    def df(self, keys: ArrayLike) -> Integers:
        """How many documents hold each part."""
        wanted = np.asarray(keys, np.uint32)
        df = self._df[0].of(wanted)
        return df + self._df[1].of(wanted) if len(self._df) > 1 else df

    def terms_holding(self, keys: ArrayLike) -> list[Numbers]:
        """For each part, the numbers of the terms that hold it, ascending."""
        wanted = np.asarray(keys, np.uint32)
        return self._cached("terms", wanted, self.df(wanted) > 0, self._read_terms)

    def _read_terms(self, keys: Numbers) -> list[Numbers]:
        def of_segment(segment: Segment, bits: NDArray[np.uint8] | None) -> list[Numbers]:
            return _lists(segment.parts, keys, None if bits is None else lambda n: bits.take(n >> 3) & _bit_of(n) > 0)

        lists, *recent = map(of_segment, self._shared.segments, self._term_bits)
        for at, added in enumerate(recent[0] if recent else ()):
            if len(added):
                added = np.sort(self._shared.terms.of_recent[added]).astype(np.uint32)
                added = added[positions(lists[at], added) < 0]
                lists[at] = np.insert(lists[at], lists[at].searchsorted(added), added)
        return lists

    def term_weights(self, numbers: ArrayLike) -> Floats:
        """The summed IDF of each term's parts, over the whole index."""
        return self._shared.terms.weights(np.asarray(numbers, np.int64))

    def terms(self, numbers: ArrayLike) -> list[tuple[str, int]]:
        """The spelling of each term, and its df in the whole index."""
        return self._shared.terms.spelled(np.asarray(numbers, np.int64).tolist())

    def documents_labelled(self, keys: ArrayLike) -> list[Numbers]:
        """For each key of `labels_of`, the numbers of the live documents that have it, ascending."""
        wanted = np.asarray(keys, np.uint32)
        ranks = np.max([positions(segment.labels.keys, wanted) for segment in self._shared.segments], axis=0)
        return self._cached("labels", wanted, ranks >= 0, self._read_labels)

    def _read_labels(self, keys: Numbers) -> list[Numbers]:
        table, (base, *recent) = self._shared.table, self._shared.segments

        def kept(numbers: Numbers) -> NDArray[np.bool_]:
            live = table.live.take(numbers)
            return live if self._has_repo is None else live & self._has_repo.take(table.repo.take(numbers))

        lists, first = _lists(base.labels, keys, kept), np.uint32(base.info.rows)
        for at, added in enumerate(_lists(recent[0].labels, keys, lambda n: kept(n + first)) if recent else ()):
            if len(added):
                lists[at] = np.concatenate((lists[at], added + first))
        return lists

    def _cached(
        self, kind: str, keys: Numbers, known: NDArray[np.bool_], read: Callable[[Numbers], list[Numbers]]
    ) -> list[Numbers]:
        cache, name = self._shared.cache, self._name
        found = {key: cache.get((name, kind, key)) for key in keys[known].tolist()}
        if missing := [key for key, numbers in found.items() if numbers is None]:
            for key, numbers in zip(missing, read(np.array(missing, np.uint32)), strict=True):
                numbers.flags.writeable = False
                found[key] = numbers
                cache.put((name, kind, key), numbers, numbers.nbytes)
        return [found.get(key, NOTHING) for key in keys.tolist()]

    def pieces_containing(self, fragment: str, most: int) -> list[str]:
        """Lower-case pieces of identifiers that contain the fragment, shortest first.

        A piece is in the scope if its stem is. Numbers and pieces of under three bytes are not kept.
        """
        sought = fragment.lower().encode(errors="replace")
        if not sought or b"\n" in sought:
            return []
        if (cached := self._shared.cache.get(name := (self._name, "pieces", sought, most))) is not None:
            return list(cached)
        found: list[str] = []
        lines = merge(*(_lines_with(sought, segment.pieces) for segment in self._shared.segments))
        pieces = (line.decode() for _, line in unique_justseen(lines))
        while len(found) < most and (some := list(islice(pieces, max(most - len(found), PIECES_AT_ONCE)))):
            df = self.df([key_of(stem_of(piece)) for piece in some])
            found += [piece for piece, count in zip(some, df.tolist(), strict=True) if count]
        self._shared.cache.put(name, tuple(found := found[:most]), len(sought) + 80 * len(found))
        return found


def _bit_of(terms: Numbers) -> NDArray[np.uint8]:
    bits: NDArray[np.uint8] = np.left_shift(np.uint8(1), terms.astype(np.uint8) & 7)
    return bits


def _lists(stored: StoredPostings, keys: Numbers, kept: Callable[[Numbers], NDArray[np.bool_]] | None) -> list[Numbers]:
    """The list of each key, with only the numbers that are `kept`."""
    ranks, lists = positions(stored.keys, keys), [NOTHING] * len(keys)
    if not len(known := np.flatnonzero(ranks >= 0)):
        return lists
    _, sizes, numbers = stored.at(ranks[known])
    ends = list(accumulate(sizes.tolist(), initial=0))
    if kept:
        places = np.flatnonzero(kept(numbers))
        numbers, ends = numbers[places], places.searchsorted(ends).tolist()
    for at, (start, end) in zip(known.tolist(), pairwise(ends), strict=True):
        # A copy, so that the cache's keeping one list does not keep them all.
        lists[at] = numbers[start:end].copy()
    return lists


def _lines_with(fragment: bytes, lines: bytes) -> Iterator[tuple[int, bytes]]:
    """Each line that holds the fragment, after its length."""
    end = 0
    while (at := lines.find(fragment, end)) >= 0:
        start, end = lines.rfind(b"\n", 0, at) + 1, lines.index(b"\n", at)
        yield end - start, lines[start:end]
