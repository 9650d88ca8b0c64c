"""One text's search, worked out before it is sent."""

from collections.abc import Mapping
from dataclasses import dataclass

from qidf.cluster.dsl import any_of
from qidf.cluster.request import Json
from qidf.search.clauses import Term
from qidf.search.results import TermWeight


@dataclass
class Plan:
    q: float
    #: All of the text's terms, heaviest first; those within the clause limit; and those to search for.
    terms: list[Term]
    whole: list[Term]
    searched: list[Term]

    @property
    def query(self) -> Json:
        return any_of([term.clause for term in self.searched])

    def widen(self) -> bool:
        """Take the pruned terms back in. False if there were none."""
        narrow, self.searched = self.searched, self.whole
        return len(narrow) < len(self.whole)

    def candidates(self, size: int) -> int:
        """How many hits to fetch in order to return `size`."""
        return size

    def ranked(self, hits: list[Json], leave_out: Mapping[str, str]) -> list[Json]:
        return hits

    def words(self) -> dict[str, float]:
        """What to look for in a hit's lines."""
        return {word: term.weight for term in self.terms for word in term.text.split(" | ")}

    def explanation(self) -> list[TermWeight]:
        searched = set(map(id, self.searched))
        return [
            TermWeight(field=t.field, term=t.text, df=t.df, weight=t.weight, searched=id(t) in searched, identifiers=[])
            for t in self.terms
        ]
