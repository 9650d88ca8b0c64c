"""Recall further down the ranking: in the top 100, and within a coding agent's context window."""

from collections.abc import Iterable

import numpy as np

from qidf import progress
from qidf.cluster.client import batches
from qidf.cluster.searching import Address
from qidf.evaluate.result import DeepRecall
from qidf.evaluate.sweep import Sweep
from qidf.metrics.ranking import Grades, recall, recall_within
from qidf.replay.rescoring import Ranking, Replay
from qidf.search.budget import tokens_in
from qidf.statistics.vectors import texts_of

BUDGETS = (2048, 4096, 8192, 16384, 32768)
DEPTHS = (100, 400, 1600)
#: Deep rankings take memory, so only so many are held at a time.
QUERIES_AT_ONCE = 500


def _down_to_last_relevant(ranking: Ranking, grades: Grades) -> list[Address]:
    last = max((at for at, address in enumerate(ranking.addresses) if grades.get(address.id, 0) > 0), default=-1)
    return ranking.addresses[: last + 1]


def deep_recall(sweep: Sweep, row: int, sizes: dict[Address, int]) -> DeepRecall:
    """`sizes` remembers each document's tokens from one call to the next."""
    analyzed, grades, formulas = sweep.analyzed, sweep.judged.grades, sweep.formulas[row]
    tops, results = sweep.replay.rank(formulas), []

    def measure(addresses: Iterable[Address]) -> None:
        new = list(dict.fromkeys(address for address in addresses if address not in sizes))
        sizes.update(zip(new, map(tokens_in, texts_of(analyzed.target, new, analyzed.shards.mean_length)), strict=True))

    with progress.task(f"Recall within a budget, {sweep.runs[row].name}", len(grades)) as advance:
        for batch in batches(range(len(grades)), QUERIES_AT_ONCE):
            rankings, depth = {query: tops[query] for query in batch}, 10
            for deeper in DEPTHS:
                # Look further only for a query that still misses a document, and could still afford it.
                open_ = [q for q, r in rankings.items() if len(r.ids) == depth and recall(r.ids, grades[q], depth) < 1]
                if depth >= 100:
                    measure(address for query in open_ for address in rankings[query].addresses)
                    open_ = [q for q in open_ if sum(map(sizes.__getitem__, rankings[q].addresses)) < BUDGETS[-1]]
                if open_:
                    rankings |= zip(
                        open_, Replay(analyzed, [formulas], deeper, open_).rank(formulas, deeper), strict=True
                    )
                depth = deeper
            kept = {query: _down_to_last_relevant(ranking, grades[query]) for query, ranking in rankings.items()}
            measure(address for addresses in kept.values() for address in addresses)
            for query, addresses in kept.items():
                ids, spent = [address.id for address in addresses], [sizes[address] for address in addresses]
                within = (recall_within(ids, grades[query], spent, budget) for budget in BUDGETS)
                results.append([recall(ids, grades[query], 100), *within])
            advance(len(batch))
    at_100, *means = np.mean(results, axis=0)
    return DeepRecall(name=sweep.runs[row].name, recall=at_100, within_tokens=dict(zip(BUDGETS, means, strict=True)))
