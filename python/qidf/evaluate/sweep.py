"""BM25 against a grid of q, and against BM25 with other k1 and b."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from qidf import progress
from qidf.evaluate.result import Choice, Run
from qidf.metrics.bootstrap import paired_bootstrap
from qidf.metrics.ranking import ndcg, recall, reciprocal_rank
from qidf.replay.judged import Judged, best_row, held_out
from qidf.replay.queries import AnalyzedQueries
from qidf.replay.rescoring import Replay, anchors_for
from qidf.weighting import Floats, IdfForm

K1_GRID, B_GRID = (0.2, 0.5, 0.9, 1.2, 2.0), (0.1, 0.3, 0.5, 0.75, 0.9, 1.0)
K1_B_ANCHORS = ((0.3, 0.3), (0.3, 0.9), (1.5, 0.3), (1.5, 0.95))


def per_query(judged: Judged, rankings: Sequence[Sequence[str]]) -> Floats:
    """NDCG@10, MRR@10 and Recall@10 (rows) of each query."""
    pairs = zip(rankings, judged.grades, strict=True)
    return np.array([(ndcg(ids, g), reciprocal_rank(ids, g), recall(ids, g, 10)) for ids, g in pairs]).T


def runs_of(names: Sequence[tuple[str, float | None]], scores: Floats, baseline: Floats) -> list[Run]:
    """`scores` holds a `per_query` table for each name."""
    gains = paired_bootstrap(scores[:, 0], baseline)
    return [
        Run(name=name, q=q, ndcg=means[0], mrr=means[1], recall=means[2], gain=gain)
        for (name, q), means, gain in zip(names, scores.mean(axis=2), gains, strict=True)
    ]


def _choice(settings: Sequence[dict[str, float]], scores: Floats, baseline: Floats) -> Choice:
    fair = held_out(scores)
    return Choice(settings=settings[best_row(scores)], ndcg=fair.mean(), gain=paired_bootstrap(fair, baseline)[0])


class Sweep:
    def __init__(self, analyzed: AnalyzedQueries, judged: Judged, qs: Sequence[float], form: IdfForm) -> None:
        self.analyzed, self.judged = analyzed, judged
        self.formulas = [analyzed.formulas(), *(analyzed.formulas(q=q, form=form) for q in qs)]
        anchors = [analyzed.formulas(q=q, form=form if q != 1 else "lucene") for q in anchors_for(qs)]
        self.replay = Replay(analyzed, anchors)
        tables = []
        with progress.task("Scoring each q", len(self.formulas)) as advance:
            for formulas in self.formulas:
                tables.append(per_query(judged, [ranking.ids for ranking in self.replay.rank(formulas)]))
                advance(1)
        #: NDCG@10: runs by queries.
        self.ndcg = np.array(tables)[:, 0]
        self.runs = runs_of([("bm25", 1.0), *((f"q={q:g}", q) for q in qs)], np.array(tables), self.ndcg[0])
        self.best_row = best_row(self.ndcg)
        self.best = _choice([{"q": q} for q in (1.0, *qs)], self.ndcg, self.ndcg[0])

    def tuned_bm25(self) -> Choice:
        analyzed, grid = self.analyzed, list(product(K1_GRID, B_GRID))
        replay = Replay(analyzed, [analyzed.formulas(k1=k1, b=b) for k1, b in K1_B_ANCHORS])
        scores = [self.judged.ndcg(replay.rank(analyzed.formulas(k1=k1, b=b))) for k1, b in grid]
        own = [(analyzed.current[0].k1, analyzed.current[0].b), *grid]
        return _choice([{"k1": k1, "b": b} for k1, b in own], np.array([self.ndcg[0], *scores]), self.ndcg[0])
