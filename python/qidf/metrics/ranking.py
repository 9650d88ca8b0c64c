"""Metrics of one ranking, as trec_eval defines them. A grade of 0 or less means not relevant."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

#: By document id. A grade is the gain itself, and may be a fraction.
Grades = Mapping[str, float]


def _top(ranking: Sequence[str], k: int) -> list[str]:
    # Two indices of one target can hold the same id, which must not count twice.
    return list(dict.fromkeys(ranking))[:k]


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains) if gain > 0)


def ndcg(ranking: Sequence[str], grades: Grades, k: int = 10) -> float:
    ideal = _discounted(sorted(grades.values(), reverse=True)[:k])
    return _discounted(grades.get(document, 0) for document in _top(ranking, k)) / ideal if ideal else 0.0


def reciprocal_rank(ranking: Sequence[str], grades: Grades, k: int = 10) -> float:
    return next((1 / rank for rank, document in enumerate(_top(ranking, k), 1) if grades.get(document, 0) > 0), 0.0)


def recall(ranking: Sequence[str], grades: Grades, k: int) -> float:
    relevant = sum(grade > 0 for grade in grades.values())
    return sum(grades.get(document, 0) > 0 for document in _top(ranking, k)) / relevant if relevant else 0.0


def recall_within(ranking: Sequence[str], grades: Grades, sizes: Iterable[int], budget: int) -> float:
    """Recall of the documents that fit whole, read from the top until `budget` is spent."""
    fitting = next((at for at, spent in enumerate(accumulate(sizes)) if spent > budget), len(ranking))
    return recall(ranking[:fitting], grades, fitting)
