"""The constant factor that keeps the median top score where BM25 had it.

A q below 1 makes scores hundreds of times larger, which would swamp additive boosts and hybrid sums.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from qidf.install.plan import ScoreSpread
from qidf.judgments.queries import Query
from qidf.recommend.presets import Recipe
from qidf.replay.queries import AnalyzedQueries, evenly_spaced
from qidf.replay.rescoring import Replay
from qidf.statistics.sample import Sample
from qidf.weighting import Floats, Formula, IdfForm

#: Without the user's queries, a query is made of this many terms of each sampled document, taken for its top hit.
TERMS_PER_QUERY = 6
QUERIES_FOR_SCALE = 500
PERCENTILES = (5, 25, 50, 75, 95)


def _factor(before: Floats, after: Floats) -> float:
    return 1.0 if not np.median(after) else float(f"{np.median(before) / np.median(after):.4g}")


def scale_from_sample(sample: Sample, formula: Formula) -> float:
    if Recipe.of(formula).is_bm25:
        return 1.0
    shards = sample.shards
    # Chosen by hash, so that the same documents give the same factor in whatever order they were drawn.
    hashes = np.array([crc32(term.encode()) for term in sample.vocabulary], dtype=np.uint32)
    rows = [
        (query, terms[asked], frequencies[asked], frequencies.sum())
        for query, (terms, frequencies) in enumerate(sample.documents[: 3 * QUERIES_FOR_SCALE])
        for asked in np.argsort(hashes[terms] * (hashes[terms].sum(dtype=np.uint32) | 1))[:TERMS_PER_QUERY]
    ]
    query, term, tf, length = np.array(rows).T
    # A shard scores by its own df: this document, and its share of the others.
    count = len(shards.shards)
    inputs = (1 + (sample.df[term] - 1) / count, shards.live / count, tf, length, shards.mean_length)
    before, after = (np.bincount(query, f.score(*inputs))[np.unique(query)] for f in (formula.bm25, formula))
    return _factor(before, after)


def scale_from_queries(
    sample: Sample, queries: Sequence[Query], recipe: Recipe, form: IdfForm
) -> tuple[float, ScoreSpread]:
    """The factor, and the spread of top scores with it."""
    analyzed = AnalyzedQueries(sample.shards, evenly_spaced(queries, QUERIES_FOR_SCALE))
    both = [analyzed.formulas(), [recipe.formula(current, form) for current in analyzed.current]]
    replay = Replay(analyzed, both, depth=3 if recipe.preset else 1)
    before, after = (np.array([top.scores[0] for top in replay.rank(f, 1) if top.scores] or [0.0]) for f in both)
    scale = 1.0 if recipe.is_bm25 else _factor(before, after)
    spread = [np.percentile(scores, PERCENTILES).tolist() for scores in (before, scale * after)]
    return scale, ScoreSpread(before=spread[0], after=spread[1])
