"""A query as the lexicon reads it: stemmed parts, each with a q-log weight."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qidf.lexicon.file import Lexicon, Part
from qidf.text.parts import split_identifier
from qidf.text.words import LONGEST_WORD, parts_of, stem_of, words_in
from qidf.weighting import IdfForm, idf

#: Code seldom holds these, so their df makes them look telling.
FUNCTION_WORDS = frozenset(
    """a about also an and any are as at be been being but by can could did do does for from had has have here how i if
    in into is it its may might must no not of on or s should so such t than that the their then there these they this
    those to was we were what when where whether which who whose why will with would you""".split()  # noqa: SIM905
)
#: What a part counts for, beside a plain word of the query: a function word; a compound, whole; one of its parts; two
#: neighbouring words run together (filename); and the start of a word (config).
FUNCTION_WORD, WHOLE, INNER, JOINED, SHORTENED = 0.2, 1.3, 0.8, 0.2, 0.35
SHORTENINGS = range(3, 7)
#: A repeat adds less than the first mention, and the opening words count up to this much more than the last.
REPEAT_POWER, OPENING, OPENING_WORDS = 0.4, 0.5, 8
#: Only this many words are also tried joined and shortened. The heaviest parts are kept.
GUESSED_WORDS, MOST_PARTS, MOST_UNSEEN = 100, 400, 600


class Sought(NamedTuple):
    stem: str
    #: The query's word that it comes from.
    word: str
    weight: float
    #: None for a part that the lexicon has not seen.
    found: Part | None
    guessed: bool


@dataclass(frozen=True)
class Question:
    #: Heaviest first.
    sought: list[Sought]
    #: The identifier, where the query is nothing else.
    exact: str | None
    #: The query's first words, whose order counts too.
    opening: list[bytes]


def _mentions(word: bytes, spelled: str) -> list[tuple[str, float]]:
    parts = parts_of(word)
    if len(parts) > 1:
        return [(parts[-1], WHOLE), *((part, INNER) for part in parts[:-1])]
    return [(part, FUNCTION_WORD if spelled.lower() in FUNCTION_WORDS else 1.0) for part in parts]


def _guesses(words: list[bytes]) -> dict[str, tuple[str, float, str | None]]:
    """By stem: the words that it comes from, its factor, and the stem whose weight it may not exceed."""
    pieces = [piece for word in words for piece in split_identifier(word.decode())]
    telling = [piece for piece in pieces if piece not in FUNCTION_WORDS]
    guesses: dict[str, tuple[str, float, str | None]] = {
        stem_of(first + second): (f"{first} {second}", JOINED, None)
        for first, second in (*pairwise(pieces), *pairwise(telling))
    }
    for piece in filter(str.isalpha, telling):
        guess = piece, SHORTENED, stem_of(piece)
        guesses |= {piece[:size]: guess for size in SHORTENINGS if size < len(piece) - 1}
    return guesses


def _exact(text: str) -> str | None:
    words = text.split(maxsplit=1)
    return (words[0].strip("()[]{}<>\"'`,.;:?!") or None) if len(words) == 1 else None


def read_question(text: str, lexicon: Lexicon, q: float, form: IdfForm) -> Question:
    counts = Counter(word for word in words_in(text) if len(word) <= LONGEST_WORD)
    said: dict[str, tuple[str, float]] = {}
    times: Counter[str] = Counter()
    for place, (word, count) in enumerate(counts.items()):
        spelled, emphasis = word.decode(), 1 + OPENING / (1 + place / OPENING_WORDS)
        for stem, factor in _mentions(word, spelled):
            times[stem] += count
            if stem not in said or factor * emphasis > said[stem][1]:
                said[stem] = spelled, factor * emphasis
    opening = words_in(text[: 20 * GUESSED_WORDS])[:GUESSED_WORDS]
    guesses = {stem: guess for stem, guess in _guesses(opening).items() if stem not in said}
    found = lexicon.parts([*said, *guesses])
    known = [*said, *(stem for stem in guesses if stem in found)]
    df = np.array([found[stem].df if stem in found else 1 for stem in known])
    rarity = dict(zip(known, idf(df, lexicon.header.documents, q, form).tolist(), strict=True))
    sought = [
        Sought(stem, word, rarity[stem] * factor * times[stem] ** REPEAT_POWER, found.get(stem), False)
        for stem, (word, factor) in said.items()
    ]
    for stem in known[len(said) :]:
        spelled, factor, bound = guesses[stem]
        weight = min(rarity[stem], rarity.get(bound or stem, 0.0)) * factor * (1 + OPENING / 2)
        sought.append(Sought(stem, spelled, weight, found[stem], True))
    sought.sort(key=lambda one: -one.weight)
    seen, unseen = [one for one in sought if one.found], [one for one in sought if not one.found]
    return Question([*seen[:MOST_PARTS], *unseen[:MOST_UNSEEN]], _exact(text), opening)
