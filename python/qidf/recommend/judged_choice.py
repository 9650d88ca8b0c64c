"""A recipe from judgments: the best one tried, where cross-validation shows that the judgments can tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qidf.metrics.bootstrap import Difference, paired_bootstrap
from qidf.recommend.presets import Recipe
from qidf.replay.judged import best_row, held_out
from qidf.weighting import Floats

#: A few queries often favour some far-off recipe by chance. So a recipe pays this much NDCG, summed over all queries,
#: for each squared unit of distance from the predicted q. The more queries there are, the less that matters.
PULL = 100.0
#: It pays this for another preset than the predicted one: what chance moves the sum over 300 queries by.
OTHER_PRESET = 3.0
SIGNIFICANT = 0.05
#: Weaker evidence is enough to leave an index alone than to change it.
SUGGESTIVE = 0.2


@dataclass(frozen=True)
class JudgedChoice:
    #: The position of the chosen recipe among those tried.
    row: int
    #: False where the judgments are too few to tell, and the prediction stands.
    is_decided: bool
    #: Each query's NDCG@10: under the choice of the other folds or, where that shows no gain, under the prediction.
    held_out: Floats
    #: Of `held_out` over BM25.
    gain: Difference


def is_clear(gain: Difference) -> bool:
    return gain.mean > 0 and gain.p_value < SIGNIFICANT


def choose_by_judgments(recipes: Sequence[Recipe], scores: Floats, predicted: Recipe | None) -> JudgedChoice:
    """`scores` has the NDCG@10 of each query (columns) under each recipe (rows), BM25 first."""
    if predicted is None:
        fair = held_out(scores)
        gain = paired_bootstrap(fair, scores[0])[0]
        return JudgedChoice(best_row(scores) if is_clear(gain) else 0, is_clear(gain), fair, gain)
    cost = np.array([PULL * (r.q - predicted.q) ** 2 + OTHER_PRESET * (r.preset != predicted.preset) for r in recipes])
    fair, nearest = held_out(scores, cost), int(cost.argmin())
    chosen, at_predicted = paired_bootstrap(np.array([fair, scores[nearest]]), scores[0])
    if is_clear(chosen):
        return JudgedChoice(best_row(scores, cost), True, fair, chosen)
    is_harmful = at_predicted.mean < 0 and at_predicted.p_value < SUGGESTIVE
    return JudgedChoice(0 if is_harmful else nearest, is_harmful, scores[nearest], at_predicted)
