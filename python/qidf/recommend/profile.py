"""The few facts about an index, and about a query log, that the best formula depends on."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qidf.text.parts import WORD, split_identifier

SAMPLED_DOCUMENTS = 300
#: Only the start of a longer document is looked at.
SAMPLED_CHARACTERS = 20_000
TRIED_IDENTIFIERS = 200
RARE_DF = 2
SYMBOL = re.compile(r"[(){}\[\];=<>_]")
ENGLISH = frozenset(("the", "a", "an", "of", "to", "is", "are", "be", "that"))


@dataclass(frozen=True)
class IndexProfile:
    documents: int
    #: The words in a document: the median, and the 90th percentile.
    median_words: float
    long_words: float
    #: The share of words that are compound identifiers, such as parseConfig or max_size.
    identifiers: float
    #: From 0 to 1: how far the analyzer already splits those.
    splitting: float
    #: From 0 to 1: how much English stands among the code. 1 is as much as well-commented source has.
    comments: float
    #: Whether the index counts how often a term is in a document, which a preset depends on.
    has_frequencies: bool = True

    @property
    def is_code(self) -> bool:
        """Prose has under 1 % of compound identifiers, and code 7 % or more."""
        return self.identifiers > 0.03

    @property
    def splits_identifiers(self) -> bool:
        return self.splitting > 0.5


@dataclass(frozen=True)
class LogProfile:
    queries: int
    median_terms: float
    #: The share of queries that hold a term found in only one or two documents.
    naming: float


@lru_cache(maxsize=2**16)
def _is_compound(word: str) -> bool:
    # Names such as H2O or p53 are common in prose.
    return sum(len(part) > 1 and part.isalpha() for part in split_identifier(word)) > 1


def index_profile(
    texts: Sequence[str], documents: int, count_tokens: Callable[[str], int] | None = None
) -> IndexProfile:
    """From random documents, not all empty. `count_tokens` runs the index's analyzer, where that can be done."""
    rows = []
    compounds: dict[str, None] = {}
    for whole in texts:
        text = whole[:SAMPLED_CHARACTERS]
        words = WORD.findall(text) or [""]
        own = list(filter(_is_compound, words))
        compounds |= dict.fromkeys(word for word in own[:3] if len(word) < 60)
        english = sum(word.lower() in ENGLISH for word in words) / len(words)
        length = len(words) * max(len(whole) / SAMPLED_CHARACTERS, 1)
        rows.append((length, len(own) / len(words), english, len(SYMBOL.findall(text)) / max(len(text.split()), 1)))
    lengths, identifiers, english_words, symbols = np.array(rows).T
    splitting, tried = 0.0, list(compounds)[:TRIED_IDENTIFIERS]
    if count_tokens and tried:
        parts = sum(len(split_identifier(word)) for word in tried)
        splitting = float(np.interp(count_tokens(" ".join(tried)), (len(tried), parts), (0, 1)))
    comments = min(english_words.mean() / 0.08, 1) * min(symbols.mean() / 0.25, 1)
    median, long = np.percentile(lengths, (50, 90)).tolist()
    return IndexProfile(documents, median, long, float(identifiers.mean()), splitting, float(comments))


def log_profile(frequencies: Sequence[Sequence[int]]) -> LogProfile:
    """From the df of each distinct term of each query. Queries that match nothing tell nothing."""
    found = [(len(df), min(filter(None, df)) <= RARE_DF) for df in frequencies if any(df)]
    terms, naming = np.array(found or [(0, False)]).T
    return LogProfile(len(found), float(np.median(terms)), float(naming.mean()))
