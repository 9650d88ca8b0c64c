"""Evidence from where in a text the query's parts lie. In a whole file, it tells the one function from the rest."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qidf.text.words import LINE_KEY, key_of, stem_of
from qidf.weighting import Floats

Integers = NDArray[np.intp]
#: A line that begins with one of these is taken to declare something.
DECLARING = """def func function fn fun sub class interface struct enum trait impl type module
    public private protected static async export pub void"""
WINDOW, USUAL_LINE = 32, 8
#: What a text gains, as a share of the weights of the parts concerned: in its best window; in its best declaration;
#: in all of its declarations; and side by side as in the query.
IN_WINDOW, IN_DECLARATION, DECLARED, SIDE_BY_SIDE = 0.5, 0.5, 0.2, 0.4


@dataclass(frozen=True)
class Matches:
    """Each place in the texts' joined keys that holds a part of the query, with its text and its part's number."""

    places: Integers
    rows: Integers
    columns: Integers

    def where(self, chosen: NDArray[np.bool_]) -> "Matches":
        return Matches(self.places[chosen], self.rows[chosen], self.columns[chosen])


@cache
def _declaring() -> NDArray[np.uint32]:
    return np.array(sorted(key_of(stem_of(word)) for word in DECLARING.split()), np.uint32)


def _best(groups: Integers, matches: Matches, weights: Floats, texts: int) -> Floats:
    """For each text, the most that the distinct parts in one of its groups weigh. `weights` has one for each match."""
    best = np.zeros(texts)
    if len(groups):
        # Groups come in order, so a running count numbers them, and the sort has little to do.
        fresh = np.ones(len(groups), np.bool_)
        fresh[1:] = (groups[1:] != groups[:-1]) | (matches.rows[1:] != matches.rows[:-1])
        numbers = fresh.cumsum() - 1
        codes = numbers << 16 | matches.columns
        order = codes.argsort(kind="stable")
        repeats = order[1:][codes[order[1:]] == codes[order[:-1]]]
        counted = weights.copy()
        counted[repeats] = 0
        np.maximum.at(best, matches.rows[fresh], np.bincount(numbers, counted))
    return best


def _summed(rows: Integers, kinds: Integers, weights: Floats, texts: int) -> Floats:
    """For each text, the weights of the kinds that it has, each counted once."""
    held = np.zeros((texts, len(weights)))
    held[rows, kinds] = 1
    return held @ weights


def passage_scores(
    keys: NDArray[np.uint32], starts: Integers, matches: Matches, weights: Floats, pairs: Integers
) -> Floats:
    """Each text begins and ends with a line's key. `pairs` has `first << 16 | second` for the query's neighbours."""
    texts, own = len(starts), weights[matches.columns]
    # Two sets of windows, half a window apart, so that no close group is always cut in two.
    offsets = matches.places - starts[matches.rows]
    windows = [_best((offsets + shift) // WINDOW, matches, own, texts) for shift in (0, WINDOW // 2)]
    scores: Floats = IN_WINDOW * np.maximum(*windows)

    breaks, declaring = np.flatnonzero(keys == LINE_KEY), _declaring()
    lines = breaks.searchsorted(matches.places) - 1
    openers = keys[breaks[lines] + 1]
    chosen = declaring.take(declaring.searchsorted(openers), mode="clip") == openers
    declared, lines = matches.where(chosen), lines[chosen]
    lengths = (breaks.take(lines + 1, mode="clip") - breaks[lines] - 1) / USUAL_LINE
    scores += IN_DECLARATION * _best(lines, declared, own[chosen] / (0.6 + 0.4 * lengths), texts)
    scores += DECLARED * _summed(declared.rows, declared.columns, weights, texts)

    if len(pairs):
        at = np.flatnonzero(matches.places[1:] - matches.places[:-1] == 1)
        codes = matches.columns[at] << 16 | matches.columns[at + 1]
        kinds = pairs.searchsorted(codes)
        asked = pairs.take(kinds, mode="clip") == codes
        lighter = np.minimum(weights[pairs >> 16], weights[pairs & 0xFFFF])
        scores += SIDE_BY_SIDE * _summed(matches.rows[at[asked]], kinds[asked], lighter, texts)
    return scores
