"""The NDCG@10 that each of many recipes would give on judged queries, if it were installed."""

from collections.abc import Sequence

import numpy as np

from qidf import progress
from qidf.recommend.presets import PRESETS, PresetName, Recipe
from qidf.replay.judged import Judged
from qidf.replay.queries import AnalyzedQueries
from qidf.replay.rescoring import Replay, ReplayedTop
from qidf.weighting import Formula, IdfForm

PLAIN_GRID = tuple(round(0.05 * step, 2) for step in range(19, 0, -1))
PRESET_GRID = tuple(round(0.05 * step, 2) for step in range(20, 5, -1))
#: With these anchors and depths, a replay is within 0.003 of NDCG@10 of a real install.
ANCHOR_QS = (1.0, 0.75, 0.3)
#: Boosts cannot change k1 and b, so it takes more candidates to try a preset, and more again to see past one.
DEPTH, DEPTH_FOR_PRESETS, DEPTH_UNDER_A_PRESET = 14, 25, 50


def recipes_to_try(qs: Sequence[float] | None = None, preset: PresetName | None = None) -> list[Recipe]:
    """Those with the given values of q and the given preset; with neither, all that qidf chooses among."""
    if qs is None and preset is None:
        return [*map(Recipe, PLAIN_GRID), *(Recipe(q, name) for name in PRESETS for q in PRESET_GRID)]
    return [Recipe(q, preset) for q in (PRESET_GRID if qs is None else qs)]


def _anchors(recipes: Sequence[Recipe]) -> list[Recipe]:
    distinct = list(dict.fromkeys(recipes))
    if len(distinct) <= len(ANCHOR_QS):
        return distinct
    highest = max(recipe.q for recipe in recipes)
    plain = [*ANCHOR_QS, *(q for q in (1.3, 2.0) if highest > q - 0.29)]
    # One preset will do for all: what they share, and the plain anchors lack, is the weight of a term's repeats.
    return [*map(Recipe, plain), *[Recipe(0.8, recipe.preset) for recipe in recipes if recipe.preset][:1]]


class Sweep:
    def __init__(self, analyzed: AnalyzedQueries, judged: Judged, recipes: Sequence[Recipe], form: IdfForm) -> None:
        self.analyzed, self.judged = analyzed, judged
        #: BM25 first.
        self.recipes = [Recipe(), *recipes]
        #: For each recipe, its formula on each shard.
        self.formulas = [analyzed.formulas(), *(self._on_shards(recipe, form) for recipe in recipes)]
        anchors = [self._on_shards(one, "lucene" if one.is_bm25 else form) for one in _anchors(self.recipes)]
        if any(current.preset for current in analyzed.current):
            depth = DEPTH_UNDER_A_PRESET
        else:
            depth = DEPTH_FOR_PRESETS if any(recipe.preset for recipe in recipes) else DEPTH
        self.replay = Replay(analyzed, anchors, depth)
        tables = []
        with progress.task("Scoring each formula", len(self.formulas)) as advance:
            for row in range(len(self.formulas)):
                tables.append(judged.metrics([ranking.ids for ranking in self.rank(row)]))
                advance(1)
        #: Recipes by the rows of `Judged.metrics` by queries.
        self.metrics = np.array(tables)
        self.ndcg = self.metrics[:, 0]

    def _on_shards(self, recipe: Recipe, form: IdfForm) -> list[Formula]:
        return [recipe.formula(current, form) for current in self.analyzed.current]

    def rank(self, row: int, size: int = 10) -> list[ReplayedTop]:
        return self.replay.rank(self.formulas[row], size)
