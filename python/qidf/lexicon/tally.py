"""Counting, as documents stream past: each term's parts, and how many documents hold each term and each part."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from hashlib import blake2b
from itertools import accumulate, count, islice, pairwise
from typing import NamedTuple

import numpy as np
from more_itertools import constrained_batches

from qidf.lexicon.arrays import Integers, Numbers, Pairs, distinct, highs, paired, run_starts, summed
from qidf.lexicon.contents import REPO, ROW, Contents, Rows, Vocabulary
from qidf.lexicon.labelling import Labeller, Labels
from qidf.lexicon.postings import Postings
from qidf.lexicon.tokenizer import Tokenizer
from qidf.text.parts import pieces_of
from qidf.text.words import KEY_BYTES, LONGEST_WORD, SLICE_CHARACTERS, WORDS_ONLY, packed_keys, slices

#: A term with more parts is a hash or encoded data.
MOST_PARTS_IN_TERM, USUAL_PARTS = 24, 8
#: The rows and labels of this many words of code take no more memory than a term does.
WORDS_PER_TERM = 60
SHORTEST_PIECE = 3
FEWEST_TO_MERGE = 2**20


class Document(NamedTuple):
    id: str
    text: str
    repo: str | None = None
    path: str | None = None
    start_line: int | None = None
    #: Its checkpoint's place in the header, and its `_seq_no` or `_version`.
    shard: int = 0
    revision: int = 0


def _word_counts(texts: Sequence[str]) -> Integers:
    raw = [text.encode(errors="replace") for text in texts]
    inside = np.frombuffer(b" ".join([b"", *raw]).translate(WORDS_ONLY), np.uint8) != 32
    ends = list(accumulate((len(text) + 1 for text in raw), initial=0))
    return np.diff(np.flatnonzero(inside[1:] > inside[:-1]).searchsorted(ends))


def _file_hash(document: Document) -> int:
    if document.path is None:
        return 0
    name = f"{document.repo or ''}\0{document.path}".encode(errors="replace")
    return int.from_bytes(blake2b(name, digest_size=8).digest()) or 1


class _PairCounts:
    """How often each pair of a repository and a number was added."""

    def __init__(self) -> None:
        self._merged: tuple[Pairs, Numbers] = np.zeros(0, np.uint64), np.zeros(0, np.uint32)
        self._waiting: list[Pairs] = []

    def __len__(self) -> int:
        return len(self._merged[0])

    def add(self, pairs: Pairs) -> None:
        self._waiting.append(pairs)
        if sum(map(len, self._waiting)) > max(FEWEST_TO_MERGE, len(self)):
            self.merged()

    def merged(self) -> tuple[Pairs, Numbers]:
        if self._waiting:
            (fresh := np.concatenate(self._waiting)).sort()
            self._waiting, starts = [], run_starts(fresh)
            fresh, counts = fresh[starts], np.diff(starts, append=len(fresh)).astype(np.uint32)
            self._merged = summed(np.concatenate((self._merged[0], fresh)), np.concatenate((self._merged[1], counts)))
        return self._merged

    def by_repo(self, repos: Numbers) -> Iterator[tuple[Numbers, Numbers]]:
        pairs, counts = self.merged()
        for start, end in pairwise([*highs(pairs).searchsorted(repos).tolist(), len(pairs)]):
            yield pairs[start:end].astype(np.uint32), counts[start:end]

    def totals(self) -> tuple[Numbers, Numbers]:
        pairs, counts = self.merged()
        return summed(pairs.astype(np.uint32), counts)


class Tally:
    def __init__(self, repo_numbers: dict[str, int], labeller: Labeller) -> None:
        """Repositories that are new are added to `repo_numbers`."""
        self._repo_numbers, self._labeller = repo_numbers, labeller
        self.documents = self.words = 0
        #: Spellings are numbered in the order that they were first seen.
        self._terms: dict[bytes, int] = defaultdict(count().__next__)
        #: The keys of term n's parts are `keys[ends[n]:ends[n + 1]]`.
        self.keys, self._ends = array("I"), array("I", [0])
        self._term_df, self._part_df = _PairCounts(), _PairCounts()
        self._pieces: set[str] = set()
        self._rows: list[Rows] = [np.zeros(0, ROW)]
        self._ids = bytearray()
        self._labels: list[Future[Labels]] = []

    @property
    def terms(self) -> int:
        """The terms, or more where they have so many parts that they take the memory of more."""
        return max(len(self._terms), len(self.keys) // USUAL_PARTS)

    @property
    def size(self) -> int:
        """The memory that it takes, in terms. Many copies of one repository have few terms, and many pairs."""
        return max(self.terms, (len(self._term_df) + len(self._part_df)) // USUAL_PARTS, self.words // WORDS_PER_TERM)

    def add(self, documents: Sequence[Document], tokenizer: Tokenizer) -> Iterator[None]:
        """Count documents. Yields after each megabyte or so, for the caller to check the limits."""
        for batch in constrained_batches(documents, SLICE_CHARACTERS, get_len=lambda one: len(one.text), strict=False):
            if len(batch[0].text) <= SLICE_CHARACTERS:
                texts = [document.text for document in batch]
                self._count(self._list(batch, _word_counts(texts).tolist()), *self._number(texts, tokenizer))
            else:
                held, words = np.zeros(0, np.uint32), 0
                for text in slices(batch[0].text):
                    held = distinct(np.concatenate((held, self._number([text], tokenizer)[0])))
                    words += int(_word_counts([text])[0])
                    yield
                self._count(self._list(batch, [words]), held, [len(held)])
            yield

    def contents(self) -> Contents:
        """This uses the tally up."""
        spellings = sorted(self._terms)
        order = np.fromiter(map(self._terms.__getitem__, spellings), np.uint32, len(spellings))
        # The table is the largest thing in memory, and the sorting below needs its room.
        self._terms.clear()
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        rows = np.concatenate(self._rows)
        repos = repos_of(rows["repo"], np.ones(len(rows), np.int64), rows["words"])
        label_keys, label_counts, traits = zip(*(batch.result() for batch in self._labels), strict=True)
        rows["traits"] = np.concatenate(traits)

        def labels() -> Iterator[Postings]:
            numbers = np.repeat(np.arange(len(rows), dtype=np.uint32), np.concatenate(label_counts))
            yield Postings.of(paired(np.concatenate(label_keys), numbers))

        def parts() -> Iterator[Postings]:
            counts = np.diff(np.frombuffer(self._ends, np.uint32)).astype(np.int64)
            yield Postings.of(paired(np.frombuffer(self.keys, np.uint32), np.repeat(rank, counts)))

        of_repos = zip(self._term_df.by_repo(repos["number"]), self._part_df.by_repo(repos["number"]), strict=True)
        pieces = {piece.lower().encode() for piece in self._pieces if not piece.isdigit()}
        keys, df = self._part_df.totals()
        return Contents(
            terms=zip(spellings, self._term_df.totals()[1][order].tolist(), strict=True),
            keys=keys,
            df=df,
            parts=parts(),
            repos=repos,
            vocabularies=(Vocabulary(np.sort(rank[terms]), *own) for (terms, _), own in of_repos),
            pieces=sorted(sorted(piece for piece in pieces if len(piece) >= SHORTEST_PIECE), key=len),
            documents=rows,
            ids=bytes(self._ids),
            labels=labels(),
        )

    def _list(self, documents: Sequence[Document], words: list[int]) -> Numbers:
        """Give each document its row, and ask for its labels and traits. Returns their repositories' numbers."""
        self._labels.append(self._labeller.submit([(one.text, one.path) for one in documents]))
        rows = []
        for one, size in zip(documents, words, strict=True):
            repo = self._repo_numbers.setdefault(one.repo or "", len(self._repo_numbers))
            self._ids += (name := one.id.encode())
            rows.append((one.shard, one.revision, repo, _file_hash(one), size, 0, one.start_line or 0, len(name)))
        self._rows.append(np.array(rows, ROW))
        self.documents, self.words = self.documents + len(rows), self.words + sum(words)
        return self._rows[-1]["repo"]

    def _number(self, texts: Sequence[str], tokenizer: Tokenizer) -> tuple[Numbers, list[int]]:
        """The distinct terms of each text, end to end, and how many each has."""
        numbers: list[int] = []
        sizes = []
        for spaced in tokenizer.spaced(list(map(tokenizer.encode, texts))):
            tokens = set(spaced.split())
            if len(spaced) > LONGEST_WORD and max(map(len, tokens), default=0) > LONGEST_WORD:
                tokens = {token for token in tokens if len(token) <= LONGEST_WORD}
            numbers += map(self._terms.__getitem__, tokens)
            sizes.append(len(tokens))
        keys, ends, names = self.keys, self._ends, []
        for term in reversed(list(islice(reversed(self._terms), len(self._terms) + 1 - len(ends)))):
            if term.isalnum():
                own = packed_keys(term)
            else:
                own = b"".join(map(packed_keys, term.translate(WORDS_ONLY).split()))
            if len(own) <= MOST_PARTS_IN_TERM * KEY_BYTES:
                keys.frombytes(own)
                names.append(term)
            ends.append(len(keys))
        # Apart, because ASCII is split much faster.
        for some in (filter(bytes.isascii, names), (name for name in names if not name.isascii())):
            self._pieces.update(pieces_of(b" ".join(some).decode(errors="ignore")))
        return np.array(numbers, np.uint32), sizes

    def _count(self, repos: Numbers, terms: Numbers, sizes: list[int]) -> None:
        self._term_df.add(paired(np.repeat(repos, sizes), terms))
        ends = np.frombuffer(self._ends, np.uint32)
        starts = ends[terms].astype(np.int64)
        lengths = ends[terms + 1] - starts
        places = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
        documents = np.repeat(np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes), lengths)
        held = distinct(paired(documents, np.frombuffer(self.keys, np.uint32)[places]))
        self._part_df.add(paired(repos[highs(held)], held.astype(np.uint32)))


def repos_of(numbers: Numbers, documents: Integers, words: Integers) -> Rows:
    """A row for each distinct repository, with the sums of its counts."""
    known, places = np.unique(numbers, return_inverse=True)
    repos = np.zeros(len(known), REPO)
    repos["number"], repos["documents"], repos["words"] = (
        known,
        np.bincount(places, documents),
        np.bincount(places, words),
    )
    return repos
