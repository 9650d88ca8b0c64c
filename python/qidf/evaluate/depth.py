"""Recall further down the ranking: in the top 100, and within a coding agent's context window."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from more_itertools import chunked

from qidf import progress
from qidf.cluster.searching import DocumentAddress
from qidf.evaluate.result import DeepRecall
from qidf.evaluate.routes import Contender
from qidf.metrics.ranking import Grades, recall, recall_within
from qidf.recommend.sweep import Sweep
from qidf.search.budget import tokens_in
from qidf.statistics.vectors import texts_of

BUDGETS = (2048, 4096, 8192, 16384, 32768)
DEPTHS = (10, 100, 400, 1600)
#: Deep rankings take memory, so only so many are held at a time.
QUERIES_AT_ONCE = 500


def _down_to_last_relevant(ranking: list[DocumentAddress], grades: Grades) -> list[DocumentAddress]:
    return ranking[: max((at for at, address in enumerate(ranking, 1) if grades.get(address.id, 0) > 0), default=0)]


def _misses_some(ranking: list[DocumentAddress], grades: Grades) -> bool:
    return sum(grade > 0 for grade in grades.values()) > sum(grades.get(a.id, 0) > 0 for a in ranking)


def deep_recall(sweep: Sweep, route: Contender, sizes: dict[DocumentAddress, int]) -> DeepRecall:
    """`sizes` has the tokens of each document that has been read so far, and gains those that this reads."""
    analyzed, grades = sweep.analyzed, sweep.judged.grades
    results = []

    def measure(addresses: Iterable[DocumentAddress]) -> None:
        new = list(dict.fromkeys(address for address in addresses if address not in sizes))
        sizes.update(zip(new, map(tokens_in, texts_of(analyzed.target, new, analyzed.shards.mean_length)), strict=True))

    with progress.task(f"Recall within a budget, {route.name}", len(grades)) as advance:
        for batch in chunked(range(len(grades)), QUERIES_AT_ONCE):
            rankings = {query: route.tops[query] for query in batch}
            for depth, deeper in pairwise(DEPTHS):
                # Look further only for a query that still misses a document, and could still afford it.
                open_ = [q for q, found in rankings.items() if len(found) == depth and _misses_some(found, grades[q])]
                if depth >= 100:
                    measure(address for query in open_ for address in rankings[query])
                    open_ = [q for q in open_ if sum(map(sizes.__getitem__, rankings[q])) < BUDGETS[-1]]
                if open_ and route.deep_search:
                    rankings |= zip(open_, route.deep_search(open_, deeper), strict=True)
            kept = {query: _down_to_last_relevant(ranking, grades[query]) for query, ranking in rankings.items()}
            measure(address for addresses in kept.values() for address in addresses)
            for query, addresses in kept.items():
                ids, spent = [address.id for address in addresses], [sizes[address] for address in addresses]
                within = (recall_within(ids, grades[query], spent, budget) for budget in BUDGETS)
                results.append([recall(ids, grades[query], 100), *within])
            advance(len(batch))
    at_100, *means = np.mean(results, axis=0)
    return DeepRecall(name=route.name, recall=at_100, within_tokens=dict(zip(BUDGETS, means, strict=True)))
