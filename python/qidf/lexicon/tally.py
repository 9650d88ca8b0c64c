"""Adding up the batches' counts: each term's parts, and how many documents hold each term and each part."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import compress, count, filterfalse, pairwise

import numpy as np

from qidf.lexicon.arrays import Integers, Numbers, Pairs, distinct, highs, paired, run_starts, summed
from qidf.lexicon.contents import REPO, ROW, Contents, Rows, Vocabulary
from qidf.lexicon.counting import BatchCounts, Document, Lists
from qidf.lexicon.postings import Postings
from qidf.text.parts import pieces_of

#: This many keys take about as much memory as a term does.
KEYS_PER_TERM = 8
#: The rows and labels of this many words of code take no more memory than a term does.
WORDS_PER_TERM = 60
SHORTEST_PIECE = 3
FEWEST_TO_MERGE = 2**20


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
    def __init__(self, repo_numbers: dict[str, int]) -> None:
        """Repositories that are new are added to `repo_numbers`."""
        self._repo_numbers = repo_numbers
        self.documents = self.words = 0
        #: Spellings are numbered in the order that they were first seen.
        self._terms: dict[bytes, int] = defaultdict(count().__next__)
        #: The keys of each term's parts end to end, and how many each term has.
        self.keys, self._key_counts = array("I"), bytearray()
        self._term_df, self._part_df = _PairCounts(), _PairCounts()
        self._pieces: set[str] = set()
        self._rows: list[Rows] = [np.zeros(0, ROW)]
        self._ids = bytearray()
        self._labels: list[Lists] = []

    @property
    def terms(self) -> int:
        """The terms, or more where they have so many parts that they take the memory of more."""
        return max(len(self._terms), len(self.keys) // KEYS_PER_TERM)

    @property
    def size(self) -> int:
        """The memory that it takes, in terms. Many copies of one repository have few terms, and many pairs."""
        return max(self.terms, (len(self._term_df) + len(self._part_df)) // KEYS_PER_TERM, self.words // WORDS_PER_TERM)

    def add(self, documents: Sequence[Document], counted: Iterable[BatchCounts]) -> Iterator[None]:
        """Take in one of `counted`'s batches. Yields after each of its counts, for the caller to check the limits."""
        whole = None
        for counts in map(self._renumbered, counted):
            whole = _joined(whole, counts) if whole else counts
            yield
        assert whole
        repos = self._add_rows(documents, whole)
        self._labels.append(whole.labels)
        for df, (numbers, sizes) in ((self._term_df, whole.terms), (self._part_df, whole.parts)):
            df.add(paired(np.repeat(repos, sizes), numbers))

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
        label_keys, label_counts = zip(*self._labels, strict=True)

        def labels() -> Iterator[Postings]:
            numbers = np.repeat(np.arange(len(rows), dtype=np.uint32), np.concatenate(label_counts))
            yield Postings.of(paired(np.concatenate(label_keys), numbers))

        def parts() -> Iterator[Postings]:
            counts = np.frombuffer(self._key_counts, np.uint8)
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

    def _add_rows(self, documents: Sequence[Document], counts: BatchCounts) -> Numbers:
        """Returns the numbers of the documents' repositories."""
        rows = []
        for one, words, traits in zip(documents, counts.words, counts.traits, strict=True):
            repo = self._repo_numbers.setdefault(one.repo or "", len(self._repo_numbers))
            self._ids += (name := one.id.encode())
            rows.append((one.shard, one.revision, repo, _file_hash(one), words, traits, one.start_line or 0, len(name)))
        self._rows.append(np.array(rows, ROW))
        self.documents, self.words = self.documents + len(rows), self.words + sum(counts.words)
        return self._rows[-1]["repo"]

    def _renumbered(self, counts: BatchCounts) -> BatchCounts:
        """The same counts, with the tally's numbers for their terms. This takes in the terms that are new."""
        known, spellings = len(self._terms), counts.spellings.split()
        numbers = np.fromiter(map(self._terms.__getitem__, spellings), np.uint32, len(spellings))
        is_new = numbers >= known
        keys = counts.keys.at(np.flatnonzero(is_new))
        self.keys.frombytes(keys.numbers.tobytes())
        self._key_counts += keys.sizes.astype(np.uint8).tobytes()
        names = list(compress(spellings, (is_new & (counts.keys.sizes > 0)).tolist()))
        # Apart, because ASCII is split much faster.
        for some in (filter(bytes.isascii, names), filterfalse(bytes.isascii, names)):
            self._pieces.update(pieces_of(b" ".join(some).decode(errors="ignore")))
        return counts._replace(terms=counts.terms._replace(numbers=numbers[counts.terms.numbers]))


def _joined(start: BatchCounts, rest: BatchCounts) -> BatchCounts:
    """Of two slices of one document. It keeps the labels of the first."""

    def union(one: Lists, other: Lists) -> Lists:
        numbers = distinct(np.concatenate((one.numbers, other.numbers)))
        return Lists(numbers, np.array([len(numbers)]))

    words = [start.words[0] + rest.words[0]]
    return start._replace(terms=union(start.terms, rest.terms), parts=union(start.parts, rest.parts), words=words)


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
