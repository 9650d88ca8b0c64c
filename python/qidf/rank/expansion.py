"""From a query's parts to the index terms that hold them."""

from typing import NamedTuple

import numpy as np

from qidf.lexicon.file import Lexicon
from qidf.rank.question import Question
from qidf.weighting import idf

#: The heaviest parts put forward the terms that hold them, up to this many. The other parts only add to their scores.
MOST_CANDIDATES, SHORTLIST = 6000, 1000
MOST_PARTS = 48
#: A part that weighs less than this share of the heaviest is left to the rescoring.
LIGHT = 0.1
#: A term scores the weights of the parts that it shares with the query, times this power of the share of its own
#: weight that they cover. So `parseConfig` beats `parseConfigFromLegacyRegistry`.
COVER_POWER = 0.35
#: A term that is covered this well is one of the query's own words, give or take case and inflection.
WHOLLY = 0.93


class Expansion(NamedTuple):
    spelling: str
    df: int
    weight: float


def expand(question: Question, lexicon: Lexicon, most: int) -> list[Expansion]:
    """The best terms, and as many again of those that the query covers wholly. Heaviest first."""
    held = [(one.weight, one.found) for one in question.sought if one.found][:MOST_PARTS]
    if not held:
        return []
    held = [(weight, part) for weight, part in held if weight >= LIGHT * held[0][0]]
    lists = [part.terms() for _, part in held]
    weights = np.array([weight for weight, _ in held])
    rarities = idf([part.df for _, part in held], lexicon.header.documents)
    short: list[int] = []
    long, room = [], MOST_CANDIDATES
    for at, terms in enumerate(lists):
        if len(terms) <= room or not short:
            short.append(at)
            room -= len(terms)
        else:
            long.append(at)
    # Sorting each term with its part's position in the low bits is much quicker than an argsort.
    pairs = np.concatenate([lists[at] << 8 | at for at in short])
    pairs.sort()
    owners, sources = pairs >> 8, pairs & 255
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    candidates = owners[starts]
    shared, covered = np.add.reduceat(weights[sources], starts), np.add.reduceat(rarities[sources], starts)
    if len(candidates) > SHORTLIST:
        rough = shared * (covered / lexicon.weights(candidates)) ** COVER_POWER
        listed = np.sort(np.argpartition(-rough, SHORTLIST)[:SHORTLIST])
        candidates, shared, covered = candidates[listed], shared[listed], covered[listed]
    for at in long:
        holds = lists[at].take(lists[at].searchsorted(candidates), mode="clip") == candidates
        shared += holds * weights[at]
        covered += holds * rarities[at]
    cover = np.minimum(covered / lexicon.weights(candidates), 1)
    scores = shared * cover**COVER_POWER
    own = np.flatnonzero(cover >= WHOLLY)
    best = np.argpartition(-scores, most)[:most] if len(scores) > most else np.arange(len(scores))
    chosen = np.union1d(best, own[np.argsort(-scores[own])[:most]])
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")]
    spelled = lexicon.terms(candidates[chosen].tolist())
    return [Expansion(*term, weight) for term, weight in zip(spelled, scores[chosen].tolist(), strict=True)]
