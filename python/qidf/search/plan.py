"""A text's weighted terms, which of them are worth searching for, and the query clause that they make. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qidf.cluster.dsl import any_of, filtered, in_indices
from qidf.cluster.request import Json
from qidf.search.results import TermWeight

#: A term that weighs less than this share of the heaviest is pruned.
PRUNED_BELOW = 0.08
#: Pruning keeps enough terms to expect this many hits.
ENOUGH_HITS = 10
#: A clause that is scaled by this cannot change the 32-bit score of a document that another clause matches.
FAINT = 1e-9


class Term(NamedTuple):
    field: str
    text: str
    df: int
    #: What a match adds to the score, before BM25's term frequency part.
    weight: float
    clause: Json
    #: How many of the engine's clauses it takes.
    cost: int = 1


@dataclass
class TermPlan:
    q: float
    #: All of the text's terms, heaviest first; those within the clause limit; and those that pruning keeps.
    terms: list[Term]
    allowed: list[Term]
    kept: list[Term]

    @classmethod
    def of(cls, terms: Sequence[Term], q: float, most_clauses: int, prune: bool) -> "TermPlan":
        # Terms that no document held go last: they count only if one has been indexed since.
        ordered = sorted(terms, key=lambda term: (not term.df, -term.weight))
        allowed = []
        for term in ordered:
            if (most_clauses := most_clauses - term.cost) < 0:
                break
            allowed.append(term)
        return cls(q, ordered, allowed, _pruned(allowed) if prune else allowed)

    @property
    def is_pruned(self) -> bool:
        return len(self.kept) < len(self.allowed)

    @property
    def clause(self) -> Json:
        return any_of([term.clause for term in self.kept])

    def whole_clause(self) -> Json:
        return any_of([term.clause for term in self.allowed])

    @property
    def deep_clause(self) -> Json:
        """The hits of `clause` in their order, and after them those that only pruned terms match."""
        kept = set(map(id, self.kept))
        pruned = [term.clause for term in self.allowed if id(term) not in kept]
        return any_of([self.clause, {"bool": {"should": pruned, "boost": FAINT}}])

    def words(self) -> dict[str, float]:
        """What to look for in a hit's lines."""
        return {word: term.weight for term in self.terms for word in term.text.split(" | ")}

    def explanation(self) -> list[TermWeight]:
        kept = set(map(id, self.kept))
        return [
            TermWeight(field=t.field, term=t.text, df=t.df, weight=t.weight, searched=id(t) in kept, identifiers=[])
            for t in self.terms
        ]


def _pruned(terms: Sequence[Term]) -> list[Term]:
    """Of terms in order, the heavy ones, and as many more as it takes to expect enough hits."""
    kept = []
    largest_df = 0
    for term in terms:
        if not term.df or largest_df < ENOUGH_HITS or term.weight >= PRUNED_BELOW * terms[0].weight:
            kept.append(term)
            largest_df = max(largest_df, term.df)
    return kept


def best_of(clauses: Sequence[Json]) -> Json:
    return clauses[0] if len(clauses) == 1 else {"dis_max": {"queries": list(clauses)}}


def by_index(clauses: Sequence[Json], indices: Sequence[list[str]]) -> Json:
    """Each clause for its own indices alone. The first also serves any index that is not listed."""
    others = [in_indices(*names) for names in indices[1:]]
    rest = (filtered(clause, place) for clause, place in zip(clauses[1:], others, strict=True))
    return any_of([{"bool": {"must": clauses[0], "must_not": others}}, *rest])
