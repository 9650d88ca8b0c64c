"""The lines of a hit that show why it matched."""

import heapq
from collections.abc import Mapping

from qidf.search.results import Line

WIDEST_LINE = 200
MOST_WORDS = 32
#: Lines are looked for in this much of a text.
SEARCHED_CHARACTERS = 2_000_000


def _clipped(line: str, word: str) -> str:
    line = line.strip()
    start = max(0, min(line.lower().find(word) - WIDEST_LINE // 4, len(line) - WIDEST_LINE))
    return ("..." if start else "") + line[start : start + WIDEST_LINE] + ("..." if line[start + WIDEST_LINE :] else "")


def _holds(line: str, lowered: str, word: str) -> bool:
    """Whether `word` begins a word or an identifier's part. A stem need not end one, but a short word must."""
    at = lowered.find(word)
    while at >= 0:
        begins = not line[at - 1 : at].isalpha() or line[at : at + 1].isupper()
        if begins and (len(word) > 3 or not line[at + len(word) : at + len(word) + 1].islower()):
            return True
        at = lowered.find(word, at + 1)
    return False


def matching_lines(text: str, weights: Mapping[str, float], count: int) -> list[Line]:
    """The lines whose words weigh most, in the text's order. The first line, if none has any."""
    heaviest = heapq.nlargest(MOST_WORDS, weights.items(), key=lambda pair: pair[1])
    # Stemmers turn a final y into i, which the text does not have.
    words = [((word.removesuffix("i") if len(word) > 4 else word).lower(), weight) for word, weight in heaviest if word]
    scored: list[tuple[float, int, str, str]] = []
    for number, line in enumerate(text[:SEARCHED_CHARACTERS].split("\n"), start=1):
        lowered = line.lower()
        found = [(word, weight) for word, weight in words if word in lowered and _holds(line, lowered, word)]
        if found or (not scored and line.strip()):
            scored.append((sum(weight for _, weight in found), -number, line, found[0][0] if found else ""))
    best = heapq.nlargest(count, [entry for entry in scored if entry[3]] or scored)
    return [
        Line(number=-place, text=_clipped(line, word)) for _, place, line, word in sorted(best, key=lambda e: -e[1])
    ]
