"""The lines and the passages of a text that show why it matched. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice
from operator import itemgetter

import numpy as np

from qidf.lexicon.arrays import Integers, KeyFinder, distinct, run_starts
from qidf.rank.document import PARSED_CHARACTERS, ParsedTexts
from qidf.search.budget import CHARACTERS_PER_TOKEN
from qidf.search.results import Line, Passage
from qidf.text.words import LINE_KEY, key_of, parts_of, words_in
from qidf.weighting import Floats

WIDEST_LINE = 200
#: How many of the heaviest words are looked for.
MOST_WORDS = 32
#: A line that declares a name counts the words in that name this much more.
DECLARED_WEIGHT = 1.5
#: There is a passage for about every this many tokens, up to so many, while its line has this share of the best score.
TOKENS_PER_PASSAGE, MOST_PASSAGES, WEAKEST_PASSAGE = 80, 8, 0.3
#: A passage grows by three lines down for each line up: what a line declares follows it.
GROWTH = (1, 1, -1, 1)
GAP = "\n...\n"
#: A line's score, its position, and its heaviest word.
RankedLine = tuple[float, int, str]


class LineFinder:
    """Finds a query's weighted words in texts as the ranker does: by the stems of words and of identifiers' parts."""

    def __init__(self, words: Mapping[str, float], parsed: ParsedTexts) -> None:
        self._weighted, self._parsed = words, parsed

    @cached_property
    def _sought(self) -> tuple[list[str], Floats, KeyFinder, Integers]:
        """The words, heaviest first, and their weights; the keys that stand for them, and the word of each key."""
        words = sorted(self._weighted, key=self._weighted.__getitem__, reverse=True)[:MOST_WORDS]
        by_key: dict[int, int] = {}
        for at, word in enumerate(words):
            # The ranker's words are stems already. The engine's terms are not, and may hold several words.
            own = [one for run in words_in(word) for one in (run.decode().lower(), *parts_of(run)[-1:])]
            by_key = dict.fromkeys(map(key_of, own), at) | by_key
        weights = np.array([self._weighted[word] for word in words], float)
        return words, weights, KeyFinder(np.array(list(by_key), np.uint32)), np.array(list(by_key.values()), np.int64)

    def matching_lines(self, text: str, count: int, first_line: int = 1, path: str | None = None) -> list[Line]:
        """The lines whose words weigh most, in the text's order. The first line, if none has any."""
        lines = text[:PARSED_CHARACTERS].split("\n")
        best = sorted(islice(self._ranked_lines(text, lines, path), count), key=itemgetter(1))
        return [Line(number=first_line + at, text=_clipped(lines[at].strip(), w, WIDEST_LINE)) for _, at, w in best]

    def best_passages(self, text: str, tokens: int, first_line: int = 1, path: str | None = None) -> list[Passage]:
        """The best lines and those around them, in the text's order. `joined`, they take at most `tokens`."""
        lines = text[:PARSED_CHARACTERS].removesuffix("\n").split("\n")
        ranked, room = self._ranked_lines(text, lines, path), tokens * CHARACTERS_PER_TOKEN
        if not (best := next(ranked, None)) or room <= 0:
            return []
        _, at, word = best
        if len(lines[at]) > room:
            clipped = _clipped(lines[at].strip(), word, room)[:room]
            return [Passage(start_line=first_line + at, end_line=first_line + at, text=clipped)]
        return [
            Passage(start_line=first_line + start, end_line=first_line + end, text="\n".join(lines[start : end + 1]))
            for start, end in _spans(lines, best, ranked, tokens)
        ]

    def _ranked_lines(self, text: str, lines: list[str], path: str | None) -> Iterator[RankedLine]:
        """Each line that holds a word, best first."""
        words, weights, finder, word_of_key = self._sought
        (parsed,) = self._parsed.of([text], [path])
        places, which = finder.find(keys := np.frombuffer(parsed.keys, np.uint32))
        if not len(places):
            return islice(_likeliest_lines(lines, words), 1)
        # A word may happen to have the key of a line's end, which must not lead past the last line.
        numbers = np.minimum((keys == LINE_KEY).nonzero()[0].searchsorted(places) - 1, len(lines) - 1)
        numbers, held = np.divmod(distinct(numbers * MOST_WORDS + word_of_key[which]), MOST_WORDS)
        scores = np.bincount(numbers, weights[held], len(lines)).astype(float)
        if parsed.declared_on:
            declared_on = np.frombuffer(parsed.declared_on, np.uintc).astype(np.int64)
            of_parts = declared_on.repeat(np.frombuffer(parsed.name_sizes, np.uint8))
            places, which = finder.find(np.frombuffer(parsed.name_parts + parsed.names, np.uint32))
            pairs = distinct(np.concatenate((of_parts, declared_on))[places] * MOST_WORDS + word_of_key[which])
            scores += DECLARED_WEIGHT * np.bincount(pairs // MOST_WORDS, weights[pairs % MOST_WORDS], len(lines))
        firsts = run_starts(numbers)
        firsts = firsts[(-scores[numbers[firsts]]).argsort(kind="stable")]
        heaviest = map(words.__getitem__, held[firsts].tolist())
        return zip(scores[numbers[firsts]].tolist(), numbers[firsts].tolist(), heaviest, strict=True)


def _likeliest_lines(lines: list[str], words: list[str]) -> Iterator[RankedLine]:
    """For a text with none of the words whole. An analyzer of n-grams matches pieces of words, and any line will do."""
    lowered = "\n".join(lines).lower()
    for word in filter(str.strip, words):
        if (place := lowered.find(word.lower())) >= 0:
            yield 0.0, lowered.count("\n", 0, place), word
    yield from ((0.0, at, "") for at, line in enumerate(lines) if line.strip())


def _spans(lines: list[str], best: RankedLine, others: Iterator[RankedLine], tokens: int) -> list[tuple[int, int]]:
    """The first and the last line of each passage, in order. They begin as the best lines, and grow in turn."""
    best_score, at, _ = best
    taken, spans, room = {at}, [[at, at]], tokens * CHARACTERS_PER_TOKEN - len(lines[at])
    for score, at, _ in others:
        if len(spans) >= min(tokens // TOKENS_PER_PASSAGE, MOST_PASSAGES) or score < WEAKEST_PASSAGE * best_score:
            break
        if len(lines[at]) + len(GAP) <= room // 2 and all(abs(at - start) > len(GROWTH) for start, _ in spans):
            taken.add(at)
            spans.append([at, at])
            room -= len(lines[at]) + len(GAP)
    idle_rounds = 0
    for step in cycle(GROWTH):
        idle_rounds += 1
        for span in spans:
            at = span[step > 0] + step
            if 0 <= at < len(lines) and at not in taken and len(lines[at]) < room:
                taken.add(at)
                span[step > 0], room, idle_rounds = at, room - len(lines[at]) - 1, 0
        if idle_rounds > len(GROWTH):
            break
    starts, ends = (sorted(at for at in taken if at + step not in taken) for step in (-1, 1))
    return list(zip(starts, ends, strict=True))


def joined(passages: Sequence[Passage]) -> str:
    return GAP.join(passage.text for passage in passages)


def _clipped(line: str, word: str, width: int) -> str:
    """About `width` characters around the word, with dots for what was cut."""
    if len(line) <= width:
        return line
    # Stemmers turn a final y into i, which the text does not have.
    word = word.removesuffix("i") if len(word) > 4 else word
    found = re.search(re.escape(word), line, re.IGNORECASE)
    margin = max(min(width // 4, width - len(word) - 6), 0)
    start = max(0, min((found.start() if found else 0) - margin, len(line) - width))
    before = "..." if start and margin else ""
    rest, room = line[start:], width - len(before)
    return before + (rest if len(rest) <= room else rest[: room - 3] + "..." if margin else rest[:room])
