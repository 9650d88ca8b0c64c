"""The contents of several segments as one, read a little at a time. Deleted documents lose their rows and labels."""

import heapq
from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from more_itertools import unique_justseen
from numpy.typing import NDArray

from qidf.lexicon.arrays import Numbers, distinct, paired, summed
from qidf.lexicon.contents import Contents, Vocabulary, piece_order
from qidf.lexicon.postings import Postings, StoredPostings
from qidf.lexicon.segment import Segment
from qidf.lexicon.tally import repos_of
from qidf.progress import Advance

KEYS_AT_ONCE = 2**17
TERMS_PER_REPORT = 10_000
GONE = np.uint32(2**32 - 1)


def merged(segments: Sequence[Segment], live: NDArray[np.bool_], advance: Advance) -> Contents:
    """`live` covers the segments' rows in turn. `advance` hears of each term and part of a segment, once it is done."""
    #: For each segment, the new number of each of its terms.
    renumbered = [array("I") for _ in segments]
    repo_rows = [{repo: row for row, repo in enumerate(one.repos["number"].tolist())} for one in segments]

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

    def parts() -> Iterator[Postings]:
        numbers = [np.frombuffer(own, np.uint32) for own in renumbered]
        yield from _postings([segment.parts for segment in segments], keys, numbers, advance)

    def vocabulary(repo: int) -> Vocabulary:
        held = []
        for segment, numbers, rows in zip(segments, renumbered, repo_rows, strict=True):
            if repo in rows:
                own = segment.vocabulary(rows[repo])
                held.append(own._replace(terms=np.frombuffer(numbers, np.uint32)[own.terms]))
        own_terms, own_keys, own_df = map(np.concatenate, zip(*held, strict=True))
        return Vocabulary(distinct(own_terms), *summed(own_keys, own_df))

    def labels() -> Iterator[Postings]:
        rows = np.where(live, live.cumsum() - 1, GONE).astype(np.uint32)
        numbers = np.split(rows, np.cumsum([segment.info.rows for segment in segments])[:-1])
        stored = [segment.labels for segment in segments]
        yield from _postings(stored, distinct(np.concatenate([one.keys for one in stored])), numbers, lambda _: None)

    keys = distinct(np.concatenate([segment.parts.keys for segment in segments]))
    df = np.zeros(len(keys), np.uint32)
    for segment in segments:
        df[keys.searchsorted(segment.parts.keys)] += segment.frames.array("part df")
    listed = np.concatenate([segment.repos for segment in segments])
    repos = repos_of(listed["number"], listed["documents"], listed["words"])
    documents = np.concatenate([segment.documents() for segment in segments])
    ids = np.frombuffer(b"".join(segment.ids() for segment in segments), np.uint8)
    return Contents(
        terms=terms(),
        keys=keys,
        df=df,
        parts=parts(),
        repos=repos,
        vocabularies=map(vocabulary, repos["number"].tolist()),
        pieces=unique_justseen(heapq.merge(*map(_pieces, segments), key=piece_order)),
        documents=documents[live],
        ids=ids[np.repeat(live, documents["id_size"])].tobytes(),
        labels=labels(),
    )


def _pieces(segment: Segment) -> Iterator[bytes]:
    return (piece for frame in segment.frames.each("pieces") for piece in frame.split(b"\n"))


def _postings(
    sources: Sequence[StoredPostings], keys: Numbers, renumbered: Sequence[Numbers], advance: Advance
) -> Iterator[Postings]:
    for at in range(0, len(keys), KEYS_AT_ONCE):
        some, pairs = keys[at : at + KEYS_AT_ONCE], []
        for source, new_numbers in zip(sources, renumbered, strict=True):
            start, end = int(source.keys.searchsorted(some[0])), int(source.keys.searchsorted(some[-1], "right"))
            if start < end:
                found = source.between(start, end)
                numbers = new_numbers[found.numbers]
                pairs.append(paired(np.repeat(found.keys, found.sizes), numbers)[numbers != GONE])
                advance(end - start)
        yield Postings.of(np.concatenate(pairs))
