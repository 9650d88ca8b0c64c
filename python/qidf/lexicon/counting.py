"""What a batch of documents holds: their terms, parts and labels. This is most of a build's work, and runs on any core.

Child processes import this module, so it imports nothing that is slow to load.
"""

from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np
from more_itertools import constrained_batches

from qidf.lexicon.arrays import Integers, Numbers, distinct, highs, paired, spans
from qidf.processes import Children
from qidf.text.labels import labels_of_each
from qidf.text.tokenizer import Tokenizer
from qidf.text.words import KEY_BYTES, SLICE_CHARACTERS, WORDS_ONLY, packed_keys, slices

#: A term with more parts is a hash or encoded data.
MOST_PARTS_IN_TERM = 24
#: Counting less than this takes no longer than starting Python does.
WORTH_A_PROCESS = 3_000_000
#: More would wait for the one process that adds their counts up.
MOST_PROCESSES = 4
#: How many batches are read ahead for each process, so that none waits for work.
BATCHES_PER_PROCESS = 4


class Document(NamedTuple):
    id: str
    text: str
    repo: str | None = None
    path: str | None = None
    start_line: int | None = None
    #: Its checkpoint's place in the header, and its `_seq_no` or `_version`.
    shard: int = 0
    revision: int = 0


class Lists(NamedTuple):
    """Lists of numbers end to end, and the length of each."""

    numbers: Numbers
    sizes: Integers

    def at(self, places: Integers | Numbers) -> "Lists":
        sizes = self.sizes[places]
        return Lists(self.numbers[spans((self.sizes.cumsum() - self.sizes)[places], sizes)], sizes)


class BatchCounts(NamedTuple):
    #: The batch's distinct terms with spaces between them, and the keys of each one's parts.
    spellings: bytes
    keys: Lists
    #: For each document: its distinct terms, as places in `spellings`; its distinct parts' keys; and its labels.
    terms: Lists
    parts: Lists
    labels: Lists
    traits: list[int]
    words: list[int]


def _word_counts(texts: Sequence[bytes]) -> list[int]:
    inside = np.frombuffer(b" ".join([b"", *texts]).translate(WORDS_ONLY), np.uint8) != 32
    ends = list(accumulate((len(text) + 1 for text in texts), initial=0))
    counts: list[int] = np.diff(np.flatnonzero(inside[1:] > inside[:-1]).searchsorted(ends)).tolist()
    return counts


def _distinct_lists(owners: Numbers, numbers: Numbers, count: int) -> Lists:
    """For each of `count` owners, its numbers without repeats."""
    pairs = distinct(paired(owners, numbers))
    return Lists(pairs.astype(np.uint32), np.bincount(highs(pairs), minlength=count))


def counts_of(texts: Sequence[str], paths: Sequence[str | None], tokenizer: Tokenizer) -> BatchCounts:
    raw = [text.encode(errors="replace") for text in texts]
    places: dict[bytes, int] = defaultdict(count().__next__)
    held: list[int] = []
    sizes = []
    for tokens in tokenizer.distinct_tokens(raw):
        held += map(places.__getitem__, tokens)
        sizes.append(len(tokens))
    terms = Lists(np.fromiter(held, np.uint32, len(held)), np.array(sizes, np.int64))

    packed = list(map(packed_keys, places))
    key_counts = np.fromiter(map(len, packed), np.int64, len(packed)) // KEY_BYTES
    is_name = key_counts <= MOST_PARTS_IN_TERM
    keys = Lists(np.frombuffer(b"".join(packed), np.uint32)[np.repeat(is_name, key_counts)], key_counts * is_name)

    documents, each = np.arange(len(texts), dtype=np.uint32), keys.at(terms.numbers)
    labels, label_counts, traits = labels_of_each(texts, paths)
    return BatchCounts(
        spellings=b" ".join(places),
        keys=keys,
        terms=terms,
        parts=_distinct_lists(documents.repeat(terms.sizes).repeat(each.sizes), each.numbers, len(texts)),
        labels=_distinct_lists(documents.repeat(label_counts), labels, len(texts)),
        traits=traits,
        words=_word_counts(raw),
    )


def counted(
    pages: Iterable[tuple[Sequence[Document], Tokenizer]], characters: float
) -> Generator[tuple[Sequence[Document], Iterable[BatchCounts]], None, None]:
    """Batches of about a megabyte, in order, with their counts. A longer document comes alone, counted in slices.

    `characters` is about how many all the pages have. Close this to end its processes.
    """
    ahead: deque[tuple[Sequence[Document], Iterable[BatchCounts]]] = deque()
    with closing(Children(MOST_PROCESSES if characters >= WORTH_A_PROCESS else 0)) as children:
        for page, tokenizer in pages:
            for batch in constrained_batches(page, SLICE_CHARACTERS, get_len=lambda one: len(one.text), strict=False):
                if len(batch[0].text) > SLICE_CHARACTERS:
                    # It waits for none after it, so that few such documents are held at once.
                    ahead.append((batch, _in_slices(batch[0], tokenizer)))
                    most_ahead = 0
                else:
                    work = children.submit(
                        counts_of, [one.text for one in batch], [one.path for one in batch], tokenizer
                    )
                    ahead.append((batch, map(Future.result, [work])))
                    most_ahead = BATCHES_PER_PROCESS * len(children.processes)
                while len(ahead) > most_ahead:
                    yield ahead.popleft()
        yield from ahead


def _in_slices(document: Document, tokenizer: Tokenizer) -> Iterator[BatchCounts]:
    return (counts_of([text], [document.path], tokenizer) for text in slices(document.text))
