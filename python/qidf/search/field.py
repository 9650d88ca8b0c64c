"""One field of a search: its terms for a text, each boosted to its q-log weight."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from qidf.cluster.dsl import term_query
from qidf.cluster.request import Json
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.search.clauses import Term, best_of, by_index
from qidf.search.frequencies import Frequencies
from qidf.search.scoring import Scoring
from qidf.statistics.analysis import Stack
from qidf.statistics.terms import Analysis
from qidf.weighting import Floats, Formula, boost

Fields = str | Sequence[str] | Mapping[str, float] | None
HEAVIEST_FIELD = 1e6


def weighted_fields(fields: Fields) -> list[tuple[str | None, float]]:
    """From `title^2`, a list of such names, or a mapping of names to weights."""
    if isinstance(fields, Mapping):
        fields = [f"{name}^{weight}" for name, weight in fields.items()]
    weights: dict[str | None, float] = {}
    for field in [fields] if isinstance(fields, str) else fields or []:
        name, mark, number = field.partition("^")
        try:
            weights[name] = float(number) if mark else 1.0
        except ValueError:
            weights[name] = math.nan
        if not 0 < weights[name] <= HEAVIEST_FIELD:
            raise QidfError(f"The weight in `{field}` must be a number above 0, up to a million. Write it as {name}^2.")
    return list(weights.items()) or [(None, 1.0)]


class SearchedField:
    def __init__(self, target: Target, weight: float, room: int) -> None:
        self.target, self.name, self.weight = target, target.field, weight
        self.scoring = Scoring(target)
        self._analysis = Analysis(target, room // 2)
        self.frequencies = Frequencies(target, room // 2, self._probe)

    def _probe(self, terms: list[str]) -> None:
        self.scoring.learn(lambda: [term_query(self.name, term) for term in terms])

    def look_up(self, texts: Sequence[str], most: int) -> tuple[list[Counter[Stack]], dict[str, int]]:
        """The terms of each text, and their df."""
        analyzed = self._analysis.stacks(texts)
        terms = [term for stacks in analyzed for stack in stacks for term in stack]
        df = self.frequencies.of(terms)
        # A term that was unknown is searched for all the same, in case it has been indexed since. Where the clause
        # limit leaves no room for that, its zero must be fresh.
        crowded = (stack for stacks in analyzed if sum(map(len, stacks)) > most for stack in stacks)
        df |= self.frequencies.afresh(list({term for stack in crowded for term in stack if not df[term]}))
        return analyzed, df

    def terms(self, stacks: Counter[Stack], df: Mapping[str, int], wanted: Formula) -> list[Term]:
        members = [term for stack in stacks for term in stack]
        # As in `match`, the terms of a stack all weigh what the commonest of them does.
        widest = [max(df[term] for term in stack) for stack in stacks]
        documents = self.frequencies.documents
        weights = wanted.weight(np.maximum(widest, 1), documents) * list(stacks.values()) * self.weight
        spread = np.repeat(weights, [len(stack) for stack in stacks])
        clauses = self.boosted(members, spread, [df[term] for term in members], documents, term_query)
        terms, at = [], 0
        for stack, count, weight in zip(stacks, widest, weights.tolist(), strict=True):
            own = slice(at, at := at + len(stack))
            clause, cost = best_of(clauses[own]), len(stack) * self.clause_cost
            terms.append(Term(self.name, " | ".join(stack), count, weight, clause, cost))
        return terms

    @property
    def clause_cost(self) -> int:
        return 1 if len(self.scoring.formulas) < 2 else 2 * len(self.scoring.formulas)

    def boosted(
        self,
        texts: Sequence[str],
        weights: Floats,
        df: ArrayLike,
        documents: int,
        query: Callable[[str, str, float], Json],
    ) -> list[Json]:
        """For each text, the clause that makes it weigh as wanted."""
        formulas = self.scoring.formulas or {Formula(): []}
        nows = (formula.weight(np.maximum(df, 1), documents) for formula in formulas)
        boosts = [boost(weights, now).tolist() for now in nows]
        if len(formulas) == 1:
            return list(map(partial(query, self.name), texts, boosts[0]))
        indices = list(formulas.values())
        each = zip(texts, *boosts, strict=True)
        return [by_index([query(self.name, text, b) for b in own], indices) for text, *own in each]
