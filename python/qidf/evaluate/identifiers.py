"""The terms that the identifier-aware analyzer would make of a text, worked out here and not in a cluster."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from qidf.text.parts import WORD, split_identifier


def new_numbering() -> dict[str, int]:
    """Gives each key the next number when it is first asked for."""
    return defaultdict(count().__next__)


def counts_of(rows: Iterable[Iterable[str]], numbering: dict[str, int]) -> sparse.csr_array:
    """A row for each list of words, and a column for each word's number."""
    numbers = [np.fromiter(map(numbering.__getitem__, row), dtype=np.int32) for row in rows]
    starts = np.cumsum([0, *map(len, numbers)])
    columns = np.concatenate([np.zeros(0, dtype=np.int32), *numbers])
    counts = sparse.csr_array(
        (np.ones(len(columns), dtype=np.float32), columns, starts), (len(numbers), len(numbering))
    )
    counts.sum_duplicates()
    return counts


def identifier_terms(word: str) -> list[str]:
    parts = split_identifier(word)
    return parts if parts == [word.lower()] else [word.lower(), *parts]


@dataclass(frozen=True)
class Analyzed:
    #: Texts by terms.
    counts: sparse.csr_array
    terms: list[str]


def analyze(texts: Iterable[str]) -> Analyzed:
    # Each distinct word is split once, and a product of matrices does the rest.
    words, terms = new_numbering(), new_numbering()
    by_word = counts_of(map(WORD.findall, texts), words)
    return Analyzed(by_word @ counts_of(map(identifier_terms, words), terms), list(terms))
