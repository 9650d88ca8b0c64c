"""The lines and the passages of a text that show why it matched. Pure."""

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice

from more_itertools import consecutive_groups

from qidf.search.budget import CHARACTERS_PER_TOKEN
from qidf.search.results import Line, Passage
from qidf.text.declarations import declarations_in

WIDEST_LINE = 200
#: How many words are looked for, in how much of a text, and on how many lines each.
MOST_WORDS, SEARCHED_CHARACTERS, MOST_LINES_PER_WORD = 32, 2_000_000, 500
#: The best lines are read for declarations. One that declares a name counts the words in that name this much more.
READ_LINES, DECLARED_WEIGHT = 40, 1.5
#: There is a passage for about every this many tokens, up to so many, while its line has this share of the best score.
TOKENS_PER_PASSAGE, MOST_PASSAGES, WEAKEST_PASSAGE = 80, 8, 0.3
#: A passage grows by three lines down for each line up: what a line declares follows it.
GROWTH = (1, 1, -1, 1)
GAP = "\n...\n"


def matching_lines(
    text: str, words: Mapping[str, float], count: int, first_line: int = 1, path: str | None = None
) -> list[Line]:
    """The lines whose words weigh most, in the text's order. The first line, if none has any."""
    lines = text[:SEARCHED_CHARACTERS].split("\n")
    best = sorted(_ranked_lines(lines, words, path)[:count], key=lambda entry: entry[1])
    return [Line(number=first_line + at, text=_clipped(lines[at].strip(), word, WIDEST_LINE)) for _, at, word in best]


def best_passages(
    text: str, words: Mapping[str, float], tokens: int, first_line: int = 1, path: str | None = None
) -> list[Passage]:
    """The best lines and those around them, in the text's order. `joined`, they take at most `tokens`."""
    lines = text[:SEARCHED_CHARACTERS].removesuffix("\n").split("\n")
    ranked, room = _ranked_lines(lines, words, path), tokens * CHARACTERS_PER_TOKEN
    if not ranked or room <= 0:
        return []
    best, at, word = ranked[0]
    if len(lines[at]) > room:
        clipped = _clipped(lines[at].strip(), word, room)[:room]
        return [Passage(start_line=first_line + at, end_line=first_line + at, text=clipped)]
    taken, room = {at}, room - len(lines[at])
    spans = [[at, at]]
    for score, at, _ in ranked[1:]:
        if len(spans) >= min(tokens // TOKENS_PER_PASSAGE, MOST_PASSAGES) or score < WEAKEST_PASSAGE * best:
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
    runs = [list(run) for run in consecutive_groups(sorted(taken))]
    return [
        Passage(start_line=first_line + run[0], end_line=first_line + run[-1], text="\n".join(lines[at] for at in run))
        for run in runs
    ]


def joined(passages: Sequence[Passage]) -> str:
    return GAP.join(passage.text for passage in passages)


def _ranked_lines(lines: list[str], words: Mapping[str, float], path: str | None) -> list[tuple[float, int, str]]:
    """Best first, each line that holds a word: its score, its position, and its heaviest word."""
    heaviest = heapq.nlargest(MOST_WORDS, words.items(), key=lambda pair: pair[1])
    lowered = "\n".join(lines).lower()
    held: dict[int, dict[str, float]] = {}
    for stem, weight in heaviest:
        # Stemmers turn a final y into i, which the text does not have.
        if (word := (stem.removesuffix("i") if len(stem) > 4 else stem).lower()).strip() and "\n" not in word:
            for at in islice(_lines_with(lowered, word), MOST_LINES_PER_WORD):
                if _holds(lines[at], word):
                    held.setdefault(at, {}).setdefault(word, weight)
    if not held:
        return [(0.0, at, "") for at in islice((at for at, line in enumerate(lines) if line.strip()), 1)]
    scores = {at: sum(held[at].values()) for at in sorted(held)}
    for at in heapq.nlargest(READ_LINES, scores, key=scores.__getitem__):
        for declared in declarations_in(lines[at][:WIDEST_LINE] + "\n", path)[:1]:
            name = declared.name.lower()
            scores[at] += DECLARED_WEIGHT * sum(weight for word, weight in held[at].items() if word in name)
    return [(scores[at], at, next(iter(held[at]))) for at in sorted(scores, key=lambda at: -scores[at])]


def _lines_with(lowered: str, word: str) -> Iterator[int]:
    at = start = 0
    while (found := lowered.find(word, start)) >= 0:
        at += lowered.count("\n", start, found)
        yield at
        if (start := lowered.find("\n", found)) < 0:
            return


def _holds(line: str, word: str) -> bool:
    """Whether `word` begins a word or an identifier's part. A stem need not end one, but a short word must."""
    lowered = line.lower()
    at = lowered.find(word)
    while at >= 0:
        # Scripts with no letter case, such as Chinese, show no beginnings.
        before = line[at - 1 : at]
        begins = before.lower() == before.upper() or line[at : at + 1].isupper()
        if begins and (len(word) > 3 or not line[at + len(word) : at + len(word) + 1].islower()):
            return True
        at = lowered.find(word, at + 1)
    return False


def _clipped(line: str, word: str, width: int) -> str:
    """About `width` characters around the word, with dots for what was cut."""
    if len(line) <= width:
        return line
    found = re.search(re.escape(word), line, re.IGNORECASE)
    margin = max(min(width // 4, width - len(word) - 6), 0)
    start = max(0, min((found.start() if found else 0) - margin, len(line) - width))
    before = "..." if start and margin else ""
    rest, room = line[start:], width - len(before)
    return before + (rest if len(rest) <= room else rest[: room - 3] + "..." if margin else rest[:room])
