"""A query as the ranker reads it: stemmed parts, each with a weight."""

import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from qidf.lexicon.arrays import Integers
from qidf.lexicon.scope import Scope
from qidf.rank.mentions import Mentions, read_mentions
from qidf.rank.model import Columns, Model
from qidf.text.labels import Keys
from qidf.text.parts import split_identifier
from qidf.text.words import LONGEST_WORD, Remembered, key_of, parts_of, stem_of, words_in
from qidf.weighting import Floats, IdfForm, idf

#: Of a longer query, only the start is read. Real issues reach about 25,000 characters.
QUERY_CHARACTERS = 50_000
#: Only this many opening words are also tried joined and shortened.
GUESSED_WORDS = 60
#: The order of this many opening words counts.
ORDERED_WORDS = 400
#: The heaviest parts are kept, up to this many. Few may be numbers, so that pasted data does not crowd out the words.
KEPT_PARTS, KEPT_NUMBERS = 150, 12
#: In a query of up to this many words, a word that this few documents hold may be half remembered.
FEW_WORDS, FEW_DOCUMENTS = 6, 2
SHORTENINGS = range(3, 7)
LOOK_ALIKES = 8
#: Code seldom holds these, so their df makes them look telling.
FUNCTION_WORDS = frozenset(
    """a about also an and any are as at be been being but by can could did do does for from had has have here how i if
    in into is it its may might must no not of on or s should so such t than that the their then there these they this
    those to was we were what when where whether which who whose why will with would you""".split()  # noqa: SIM905
)
#: How a part stood in the query. Each is one bit of a part's marks.
MARKS = (
    *("word", "function word", "whole name", "inside a name", "capitalised"),
    *("in the title", "in prose", "in backticks", "in a code block", "in a link or comment"),
    *("joined", "shortened", "look-alike", "replaces an unknown word"),
)
(
    PLAIN_WORD,
    FUNCTION_WORD,
    WHOLE,
    INNER,
    CAPITALISED,
    TITLE,
    PROSE,
    BACKTICKS,
    BLOCK,
    LINK,
    JOINED,
    SHORTENED,
    ALIKE,
    MEANT,
) = (1 << bit for bit in range(len(MARKS)))
GUESS = JOINED | SHORTENED | ALIKE | MEANT
_ZONES = re.compile(
    r"(?P<link>https?://[^\s)>]+|<!--.{0,2000}?-->)|(?P<block>```.*?(?:```|\Z)|\n(?:\t|  )[^\n]*)|`[^`\n]+`", re.DOTALL
)


@dataclass(frozen=True)
class ParsedQuery:
    text: str
    mentions: Mentions
    #: How many words it has.
    length: int
    #: One entry for each part, heaviest first. `words` has the query's word that the part comes from.
    stems: list[str]
    words: list[str]
    keys: Keys
    df: Integers
    marks: Integers
    weights: Floats
    #: The q-log IDF, and the traits by which the model made a weight of it.
    rarity: Floats
    traits: Columns
    #: The keys of the opening words' parts, in the order that they were typed.
    said: Keys

    def marked(self, marks: int) -> NDArray[np.bool_]:
        return self.marks & marks > 0

    @cached_property
    def total(self) -> float:
        """The weight of what was typed and can be found."""
        counted = (self.df > 0) & ~self.marked(JOINED | SHORTENED | ALIKE)
        return float(self.weights @ counted or self.weights.sum() or 1.0)


class _Parts:
    """The parts that have been read so far, by stem."""

    def __init__(self) -> None:
        self.marks: dict[str, int] = {}
        self.words: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.places: dict[str, int] = {}
        #: The query's own, so that what people type does not fill the cache of the documents' words.
        self.of_word = Remembered(parts_of)

    def add(self, stem: str, word: str, marks: int, place: int, count: int = 1) -> None:
        if stem not in self.marks:
            self.marks[stem], self.words[stem], self.places[stem] = marks, word, place
        elif marks & GUESS:
            return
        self.marks[stem] |= marks
        self.counts[stem] += count

    def add_word(self, word: bytes, zone: int, place: int, count: int) -> None:
        spelled = word.decode()
        *inner, last = self.of_word[word] or [""]
        for stem in inner:
            self.add(stem, spelled, zone | INNER, place, count)
        if last:
            kind = WHOLE if inner else FUNCTION_WORD if spelled.lower() in FUNCTION_WORDS else PLAIN_WORD
            self.add(last, spelled, zone | kind | CAPITALISED * (place > 0 and spelled[0].isupper()), place, count)


def _zones(text: str) -> Iterator[tuple[int, str]]:
    title, _, body = text.partition("\n")
    yield TITLE, title
    start = 0
    for match in _ZONES.finditer(body):
        yield PROSE, body[start : match.start()]
        yield LINK if match["link"] else BLOCK if match["block"] else BACKTICKS, match[0]
        start = match.end()
    yield PROSE, body[start:]


def _add_guesses(parts: _Parts, pieces: list[str]) -> None:
    """Neighbours run together (filename), and the starts of words (config)."""
    telling = [piece for piece in pieces if piece not in FUNCTION_WORDS]
    for first, second in dict.fromkeys((*pairwise(pieces), *pairwise(telling))):
        parts.add(stem_of(first + second), f"{first} {second}", JOINED, parts.places.get(stem_of(first), 0))
    for piece in dict.fromkeys(filter(str.isalpha, telling)):
        for size in SHORTENINGS[: max(len(piece) - 1 - SHORTENINGS.start, 0)]:
            parts.add(piece[:size], piece, SHORTENED, parts.places.get(stem_of(piece), 0))


def _slips(word: str) -> set[str]:
    """What the word may have been before one letter was added, dropped, changed or swapped."""
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    changed = {head + new + tail[skip:] for head, tail in cuts for new in string.ascii_lowercase for skip in (0, 1)}
    return changed | {head + tail[swap:0:-1] + tail[:swap] + tail[swap + 1 :] for head, tail in cuts for swap in (0, 1)}


def _held(scope: Scope, words: list[str]) -> dict[str, int]:
    """The df of those words that the scope holds."""
    counts = scope.df(np.array([key_of(stem_of(word)) for word in words], np.uint32)).tolist()
    return {word: df for word, df in zip(words, counts, strict=True) if df}


def _add_look_alikes(parts: _Parts, words: list[bytes], scope: Scope) -> None:
    """For half-remembered words: those that contain them, are one slip away, or make them up."""
    split = [split_identifier(word.decode()) for word in words]
    df = _held(scope, [piece for pieces in split for piece in (*pieces, "".join(pieces))])
    for pieces in split:
        if len(pieces) > 1 and "".join(pieces) in df:
            continue
        for at, piece in enumerate(pieces):
            if len(piece) < (4 if piece.isascii() else 2) - (at > 0) or piece.isdigit() or piece in FUNCTION_WORDS:
                continue
            if df.get(piece, 0) > FEW_DOCUMENTS and piece.isascii() and len(words) > 1:
                continue
            alike = scope.pieces_containing(piece, LOOK_ALIKES)
            if piece not in df and piece.isascii() and len(piece) <= 30:
                slips = _held(scope, sorted(_slips(piece)))
                alike += sorted(slips, key=slips.__getitem__, reverse=True)[:LOOK_ALIKES]
            wholes = ["".join([*pieces[:at], other, *pieces[at + 1 :]]) for other in alike]
            confirmed = _held(scope, wholes) if len(pieces) > 1 else {}
            for other, whole in zip(alike, wholes, strict=True):
                if whole in confirmed:
                    parts.add(stem_of(whole), piece, MEANT | WHOLE, 0)
                if whole in confirmed or not confirmed:
                    parts.add(stem_of(other), piece, MEANT if confirmed or piece not in df else ALIKE, 0)
            if piece not in df and not alike:
                cuts = [(piece[:cut], piece[cut:]) for cut in range(2, len(piece) - 1)]
                halves = _held(scope, [half for cut in cuts for half in cut])
                for half in next((cut for cut in cuts if halves.keys() >= set(cut)), ()):
                    parts.add(stem_of(half), piece, MEANT | INNER, 0)


def _traits(parts: _Parts, stems: list[str], marks: Integers, df: Integers, rarity: Floats) -> Columns:
    own = np.array([(parts.counts[stem], parts.places[stem], stem.isdigit(), len(stem) < 3) for stem in stems], float)
    counts, places, numbers, short = own.reshape(-1, 4).T
    return dict(zip(MARKS, (marks >> np.arange(len(MARKS))[:, None] & 1).astype(float), strict=True)) | {
        "rarity": np.log(rarity + 0.01),
        "repeats": np.log(counts),
        "early": 1 / (1 + places / 8),
        "number": numbers,
        "short": short,
        "unknown": (df == 0).astype(float),
    }


def parse_query(text: str, scope: Scope, model: Model, q: float, form: IdfForm) -> ParsedQuery:
    text = text[:QUERY_CHARACTERS].strip()
    parts, length = _Parts(), 0
    for zone, stretch in _zones(text):
        counts = Counter(word for word in words_in(stretch) if len(word) <= LONGEST_WORD)
        for place, (word, count) in enumerate(counts.items(), length):
            parts.add_word(word, zone, place, count)
        length += counts.total()
    opening = [word for word in words_in(text[: 20 * GUESSED_WORDS])[:GUESSED_WORDS] if len(word) <= LONGEST_WORD]
    if length <= FEW_WORDS:
        _add_look_alikes(parts, opening, scope)
    _add_guesses(parts, [piece for word in opening for piece in split_identifier(word.decode())])

    keys = np.array(list(map(key_of, parts.marks)), np.uint32)
    df, marks = scope.df(keys), np.array(list(parts.marks.values()), np.int64)
    # A typed word that the lexicon lacks may be in a newer document, or in a path.
    kept = np.flatnonzero((df > 0) | (marks & SHORTENED == 0))
    stems = np.array(list(parts.marks), object)[kept].tolist()
    keys, df, marks = keys[kept], df[kept], marks[kept]
    rarity = idf(np.maximum(df, 1), scope.documents, q, form)
    traits = _traits(parts, stems, marks, df, rarity)
    weights = rarity * model.part_factors(stems, traits, length)
    order = np.argsort(-weights * np.where(df > 0, 1, 0.01), kind="stable")
    is_number = traits["number"][order] > 0
    order = order[~is_number | (is_number.cumsum() <= KEPT_NUMBERS)][:KEPT_PARTS]
    stems, ordered = [stems[at] for at in order.tolist()], words_in(text[: 10 * ORDERED_WORDS])[:ORDERED_WORDS]
    return ParsedQuery(
        text=text,
        mentions=read_mentions(text),
        length=length,
        stems=stems,
        words=[parts.words[stem] for stem in stems],
        keys=keys[order],
        df=df[order],
        marks=marks[order],
        weights=weights[order],
        rarity=rarity[order],
        traits={name: column[order] for name, column in traits.items()},
        said=np.array([key_of(stem) for word in ordered for stem in parts.of_word[word]], np.uint32),
    )
