"""q from judgments: the best on the grid, where cross-validation shows that the judgments can tell."""

from dataclasses import dataclass

import numpy as np

from qidf.metrics.bootstrap import Difference, paired_bootstrap
from qidf.replay.judged import GRID, best_row, held_out
from qidf.weighting import Floats

#: A few queries often favour some far-off q by chance. So a q pays this much NDCG, summed over all queries, for each
#: squared unit of distance from the predicted q. The more queries there are, the less that matters.
PULL = 100.0
SIGNIFICANT = 0.05
#: Weaker evidence is enough to leave an index alone than to change it.
SUGGESTIVE = 0.2


@dataclass(frozen=True)
class JudgedChoice:
    #: None where the judgments are too few to tell.
    q: float | None
    #: Against BM25: of the choice on held-out queries or, where that shows no gain, of the predicted q.
    gain: Difference


def choose_by_judgments(scores: Floats, predicted: float) -> JudgedChoice:
    """`scores` has the NDCG@10 of each query (columns) at each q of `GRID` (rows), BM25 first."""
    distance = np.abs(np.array(GRID) - predicted)
    cost = PULL * distance**2
    chosen, at_predicted = paired_bootstrap(np.array([held_out(scores, cost), scores[distance.argmin()]]), scores[0])
    if chosen.mean > 0 and chosen.p_value < SIGNIFICANT:
        return JudgedChoice(GRID[best_row(scores, cost)], chosen)
    is_harmful = at_predicted.mean < 0 and at_predicted.p_value < SUGGESTIVE
    return JudgedChoice(1.0 if is_harmful else None, at_predicted)
