"""One field of an index: what has been learned of it, and its terms for a text, each boosted to its q-log weight."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from qidf.cluster.dsl import filtered, in_indices, match_query, term_query
from qidf.cluster.flow import Flow
from qidf.cluster.request import Json
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.search.frequencies import Frequencies
from qidf.search.plan import Term, best_of, by_index
from qidf.search.scoring import Scoring
from qidf.statistics.analysis import Stack
from qidf.statistics.shards import Shard, TermCount
from qidf.statistics.terms import Analysis
from qidf.weighting import Floats, Formula, boost

Fields = str | Sequence[str] | Mapping[str, float] | None
#: A text's stacks of terms with how often each occurs, and the statistics of each term of each stack.
CountedStacks = list[tuple[Stack, int, list[TermCount]]]
HEAVIEST_FIELD = 1e6


def weighted_fields(fields: Fields) -> dict[str, float]:
    """From `title^2`, a list of such names, or a mapping of names to weights."""
    if isinstance(fields, Mapping):
        fields = [f"{name}^{weight}" for name, weight in fields.items()]
    weights: dict[str, float] = {}
    for field in [fields] if isinstance(fields, str) else fields or []:
        name, mark, number = field.partition("^")
        try:
            weights[name] = float(number) if mark else 1.0
        except ValueError:
            weights[name] = math.nan
        if not 0 < weights[name] <= HEAVIEST_FIELD:
            raise QidfError(f"The weight in `{field}` must be a number above 0, up to a million. Write it as {name}^2.")
    return weights


class SearchedField:
    def __init__(self, target: Target, shards: Sequence[Shard], room: int) -> None:
        """`room` is for the caches, in bytes."""
        self.target, self.name = target, target.field
        self.scoring = Scoring(target)
        self.analysis = Analysis(target, room // 2)
        #: Whether the df of common words have been asked for.
        self.is_read_ahead = False
        self.frequencies = Frequencies(target, shards, room // 2)
        self._word_frequencies = Frequencies(target, (), room // 2, analyzed=False)

    @property
    def documents(self) -> int:
        return max(self.frequencies.documents, self._word_frequencies.documents)

    def look_up(self, texts: Sequence[str], most_clauses: int) -> Flow[list[CountedStacks]]:
        analyzed: list[Counter[Stack]] = yield from self.analysis.analyze(texts)
        # A term that was unknown is searched for all the same, in case it has been indexed since. Where the clause
        # limit leaves no room for that, its zero must be fresh.
        crowded = (stacks for stacks in analyzed if sum(len(stack.terms) for stack in stacks) > most_clauses)
        doubted = {term for stacks in crowded for stack in stacks for term in stack.terms}
        counts: dict[bool, dict[str, TermCount]] = {}
        for are_analyzed, frequencies in ((True, self.frequencies), (False, self._word_frequencies)):
            if terms := [t for stacks in analyzed for s in stacks if s.analyzed == are_analyzed for t in s.terms]:
                found = counts[are_analyzed] = yield from frequencies.of(terms, doubted)
                if self.scoring.is_incomplete:
                    commonest = sorted((term for term in found if found[term].df), key=found.__getitem__, reverse=True)
                    yield from self.scoring.learn(commonest, term_query if are_analyzed else match_query)
        return [
            [(stack, times, [counts[stack.analyzed][term] for term in stack.terms]) for stack, times in stacks.items()]
            for stacks in analyzed
        ]

    def terms(self, stacks: CountedStacks, wanted: Formula, field_weight: float) -> list[Term]:
        # As in `match`, the terms of a stack all weigh what the commonest of them does.
        largest = [max(counts) for _, _, counts in stacks]
        documents, members = self.documents, [count for _, _, counts in stacks for count in counts]
        df, ttf = [max(count.df, 1) for count in largest], [count.ttf for count in largest]
        weights = wanted.weight_under(self.scoring.current, df, documents, ttf)
        weights *= [times * field_weight for _, times, _ in stacks]
        spread = np.repeat(weights, [len(counts) for _, _, counts in stacks])
        boosts = iter(
            self._boosts(spread, [count.df for count in members], documents, [count.ttf for count in members])
        )
        terms, cost = [], self.clause_cost
        for (stack, _, _), count, weight in zip(stacks, largest, weights.tolist(), strict=True):
            query = term_query if stack.analyzed else match_query
            clause = best_of([self._clause(query, text, next(boosts)) for text in stack.terms])
            if stack.indices:
                clause = filtered(clause, in_indices(*stack.indices))
            clauses = len(stack.terms) * cost + bool(stack.indices)
            terms.append(Term(self.name, " | ".join(stack.terms), count.df, weight, clause, clauses))
        return terms

    @property
    def clause_cost(self) -> int:
        """How many of the engine's clauses a term takes."""
        return 1 if len(self.scoring.formulas) < 2 else 2 * len(self.scoring.formulas)

    def boosted_matches(self, texts: Sequence[str], weights: Floats, df: ArrayLike, documents: int) -> list[Json]:
        """For each text of one term, the `match` clause that makes it weigh as wanted. Call `scoring.learn` first."""
        return list(map(partial(self._clause, match_query), texts, self._boosts(weights, df, documents)))

    def _boosts(
        self, weights: Floats, df: ArrayLike, documents: int, ttf: ArrayLike | None = None
    ) -> list[list[tuple[float, list[str]]]]:
        """For each term, its boost under each formula in use, with the indices that use it."""
        formulas = self.scoring.formulas or {Formula(): []}
        columns = [boost(weights, formula.weight(np.maximum(df, 1), documents, ttf)).tolist() for formula in formulas]
        return [list(zip(row, formulas.values(), strict=True)) for row in zip(*columns, strict=True)]

    def _clause(
        self, query: Callable[[str, str, float], Json], text: str, boosts: list[tuple[float, list[str]]]
    ) -> Json:
        if len(boosts) == 1:
            return query(self.name, text, boosts[0][0])
        return by_index([query(self.name, text, own) for own, _ in boosts], [indices for _, indices in boosts])
