"""From a query's parts to the index terms that hold them."""

from typing import NamedTuple

import numpy as np

from qidf.lexicon.arrays import run_starts
from qidf.lexicon.scope import Scope
from qidf.rank.query import GUESS, JOINED, SHORTENED, ParsedQuery
from qidf.text.tokenizer import Tokenizer
from qidf.text.words import LONGEST_WORD, parts_of, words_in
from qidf.weighting import idf

#: The heaviest parts put forward the terms that hold them, up to this many. The other parts only add to their scores.
SCORED_TERMS = 6000
EXPANDED_PARTS = 32
#: A part that weighs less than this share of the heaviest is left to the reranking.
LIGHTEST_PART = 0.05
#: A term scores the weights of the parts that it shares with the query, times this power of the share of its own
#: weight that they cover. So `parseConfig` beats `parseConfigFromLegacyRegistry`.
COVER_POWER = 0.35
#: A term that is covered this well is one of the query's own words, give or take case and inflection.
WHOLLY = 0.93
EXPANSIONS = 32


class Expansion(NamedTuple):
    spelling: str
    #: In the whole index.
    df: int
    weight: float


def expand(query: ParsedQuery, scope: Scope, whole: Scope) -> list[Expansion]:
    """The `EXPANSIONS` best index terms, plus up to as many whose parts are all in the query. Heaviest first."""
    held = np.flatnonzero(query.df > 0)[:EXPANDED_PARTS]
    if not len(held):
        return []
    held = held[query.weights[held] >= LIGHTEST_PART * query.weights[held[0]]]
    lists, weights = scope.terms_holding(query.keys[held]), query.weights[held]
    rarities = idf(whole.df(query.keys[held]), whole.documents)
    short: list[int] = []
    long, room = [], SCORED_TERMS
    for at, terms in enumerate(lists):
        if len(terms) <= room or room == SCORED_TERMS:
            short.append(at)
            room -= len(terms)
        else:
            long.append(at)
    # Sorting each term with its part's position in the low bits is much quicker than an argsort.
    pairs = np.concatenate([lists[at].astype(np.int64) << 8 | at for at in short])
    if not len(pairs):
        return []
    pairs.sort()
    owners, sources = pairs >> 8, pairs & 255
    starts = run_starts(owners)
    candidates = owners[starts].astype(np.uint32)
    shared, covered = np.add.reduceat(weights[sources], starts), np.add.reduceat(rarities[sources], starts)
    for at in long:
        holds = lists[at].take(lists[at].searchsorted(candidates), mode="clip") == candidates
        shared += holds * weights[at]
        covered += holds * rarities[at]
    cover = np.minimum(covered / scope.term_weights(candidates), 1)
    scores = shared * cover**COVER_POWER
    # Sorting them all would be slow, and few can be chosen.
    least = np.partition(scores, -EXPANSIONS)[-EXPANSIONS] if len(scores) > EXPANSIONS else 0
    (order,) = ((scores >= least) | (cover >= WHOLLY)).nonzero()
    order = order[(-scores[order]).argsort(kind="stable")]
    own = cover[order] >= WHOLLY
    chosen = order[(np.arange(len(order)) < EXPANSIONS) | own & (own.cumsum() <= EXPANSIONS)]
    spelled = scope.terms(candidates[chosen])
    return [Expansion(*term, weight) for term, weight in zip(spelled, scores[chosen].tolist(), strict=True)]


def unseen(query: ParsedQuery, tokenizer: Tokenizer) -> list[Expansion]:
    """The query's own tokens that have a part which the lexicon lacks. A newer document may hold them."""
    absent = np.flatnonzero((query.df == 0) & ~query.marked(GUESS)).tolist()
    weights = {query.stems[at]: float(query.weights[at]) for at in absent}
    found = []
    for token in dict.fromkeys(tokenizer.tokens(query.text) if weights else ()):
        spelling = token.decode(errors="ignore") if len(token) <= LONGEST_WORD else ""
        if weight := max((weights.get(stem, 0) for stem in stems_in(spelling)), default=0):
            found.append(Expansion(spelling, 0, weight))
    return found[:EXPANSIONS]


def stems_in(spelling: str) -> list[str]:
    return [stem for word in words_in(spelling) for stem in parts_of(word)]


def terms_by_part(query: ParsedQuery, scope: Scope, most: int) -> list[tuple[float, list[str]]]:
    """For the heaviest typed parts, the part's weight and every term that holds it: `most` terms in all."""
    typed = np.flatnonzero((query.df > 0) & ~query.marked(JOINED | SHORTENED))[:EXPANDED_PARTS]
    groups = []
    for weight, terms in zip(query.weights[typed].tolist(), scope.terms_holding(query.keys[typed]), strict=True):
        if len(terms) > most:
            terms = np.sort(terms[np.argsort(scope.term_weights(terms), kind="stable")[:most]])
        if len(terms):
            groups.append((weight, [spelling for spelling, _ in scope.terms(terms)]))
            most -= len(terms)
    return groups
