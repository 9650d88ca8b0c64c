"""The terms that the identifier-aware analyzer would make of a text, worked out here and not in a cluster."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import count

import numpy as np
from numpy.typing import NDArray

from qidf.text.parts import WORD, split_identifier
from qidf.weighting import Floats


def identifier_terms(word: str) -> list[str]:
    parts = split_identifier(word)
    return parts if parts == [word.lower()] else [word.lower(), *parts]


def term_counts(text: str) -> Counter[str]:
    return Counter(term for word in WORD.findall(text) for term in identifier_terms(word))


class InvertedIndex:
    """An inverted index of `texts`, for the `wanted` terms only. Each distinct word is split once."""

    def __init__(self, texts: Iterable[str], wanted: Collection[str]) -> None:
        numbers: dict[str, int] = defaultdict(count().__next__)
        words, times, distinct = array("i"), array("i"), []
        for text in texts:
            counts = Counter(WORD.findall(text))
            words.extend(map(numbers.__getitem__, counts))
            times.extend(counts.values())
            distinct.append(len(counts))
        # An entry is one word in one text. Sorted by word, each word's entries are one slice.
        order = np.argsort(words, kind="stable")
        self._rows = np.repeat(np.arange(len(distinct), dtype=np.int32), distinct)[order]
        self._times, entry_words = np.asarray(times)[order], np.asarray(words)[order]
        self._starts = np.searchsorted(entry_words, np.arange(len(numbers) + 1)).tolist()
        self._words_with: dict[str, list[int]] = defaultdict(list)
        self._known: dict[str, tuple[NDArray[np.int32], Floats]] = {}
        terms_in_word = np.zeros(len(numbers))
        for word, number in numbers.items():
            terms = identifier_terms(word)
            terms_in_word[number] = len(terms)
            for term in terms:
                if term in wanted:
                    self._words_with[term].append(number)
        #: The number of terms in each text.
        self.lengths = np.bincount(self._rows, self._times * terms_in_word[entry_words], len(distinct)).astype(np.int64)

    def of(self, term: str) -> tuple[NDArray[np.int32], Floats]:
        """The positions of the texts that hold a wanted term, and how often each holds it."""
        if term not in self._known:
            spans = [slice(0), *(slice(*self._starts[word : word + 2]) for word in self._words_with[term])]
            rows, places = np.unique(np.concatenate([self._rows[span] for span in spans]), return_inverse=True)
            times = np.concatenate([self._times[span] for span in spans])
            self._known[term] = rows, np.bincount(places, times).astype(np.float64)
        return self._known[term]
