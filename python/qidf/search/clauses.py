"""Weighted terms, which of them are worth searching for, and the query clause that they make."""

from collections.abc import Sequence
from typing import NamedTuple

from qidf.cluster.dsl import any_of, filtered, in_indices
from qidf.cluster.request import Json

#: A term that weighs less than this share of the heaviest is pruned.
LIGHT = 0.08


class Term(NamedTuple):
    field: str
    text: str
    df: int
    #: What a match adds to the score, before BM25's term frequency part.
    weight: float
    clause: Json
    #: How many of the engine's clauses it takes.
    cost: int = 1


def heaviest_first(terms: Sequence[Term]) -> list[Term]:
    """Terms that no document held go last: they count only if one has been indexed since."""
    return sorted(terms, key=lambda term: (not term.df, -term.weight))


def within(terms: Sequence[Term], most: int) -> list[Term]:
    kept = []
    for term in terms:
        if (most := most - term.cost) < 0:
            break
        kept.append(term)
    return kept


def pruned(terms: Sequence[Term], size: int) -> list[Term]:
    """Of terms in order, the heavy ones, and as many more as it takes to expect `size` hits."""
    kept = []
    widest = 0
    for term in terms:
        if not term.df or widest < size or term.weight >= LIGHT * terms[0].weight:
            kept.append(term)
            widest = max(widest, term.df)
    return kept


def best_of(clauses: Sequence[Json]) -> Json:
    return clauses[0] if len(clauses) == 1 else {"dis_max": {"queries": list(clauses)}}


def by_index(clauses: Sequence[Json], indices: Sequence[list[str]]) -> Json:
    """Each clause for its own indices alone. The first also serves any index that is not listed."""
    others = [in_indices(*names) for names in indices[1:]]
    rest = (filtered(clause, place) for clause, place in zip(clauses[1:], others, strict=True))
    return any_of([{"bool": {"must": clauses[0], "must_not": others}}, *rest])
