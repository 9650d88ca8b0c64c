"""The constant factor that keeps the median top score where BM25 had it.

A q below 1 makes scores hundreds of times larger, which would swamp additive boosts and hybrid sums.
"""

from collections.abc import Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np

from qidf.install.plan import ScoreSpread
from qidf.judgments.queries import Query
from qidf.replay.queries import AnalyzedQueries, evenly_spaced
from qidf.replay.rescoring import Replay
from qidf.statistics.sample import Sample
from qidf.weighting import Floats, Formula, IdfForm

#: Without the user's queries, each sampled document stands in for the top hit of a query made of so many of its terms.
TERMS_PER_QUERY = 6
MOST_QUERIES = 500
PERCENTILES = (5, 25, 50, 75, 95)


def _factor(before: Floats, after: Floats, q: float) -> float:
    return 1.0 if q == 1 or not np.median(after) else float(f"{np.median(before) / np.median(after):.4g}")


def scale_from_sample(sample: Sample, bm25: Formula, q: float, form: IdfForm) -> float:
    shards = sample.shards
    # Chosen by hash, so that the same documents give the same factor in whatever order they were drawn.
    hashes = np.array([crc32(term.encode()) for term in sample.vocabulary], dtype=np.uint32)
    rows = [
        (query, terms[asked], frequencies[asked], frequencies.sum())
        for query, (terms, frequencies) in enumerate(sample.documents[: 3 * MOST_QUERIES])
        for asked in np.argsort(hashes[terms] * (hashes[terms].sum(dtype=np.uint32) | 1))[:TERMS_PER_QUERY]
    ]
    query, term, tf, length = np.array(rows).T
    # A shard scores by its own df: this document, and its share of the others.
    count = len(shards.shards)
    inputs = (1 + (sample.df[term] - 1) / count, shards.live / count, tf, length, shards.mean_length)
    before, after = (
        np.bincount(query, f.score(*inputs))[np.unique(query)] for f in (bm25, replace(bm25, q=q, form=form))
    )
    return _factor(before, after, q)


def scale_from_queries(sample: Sample, queries: Sequence[Query], q: float, form: IdfForm) -> tuple[float, ScoreSpread]:
    """The factor, and the spread of top scores with it."""
    analyzed = AnalyzedQueries(sample.shards, evenly_spaced(queries, MOST_QUERIES))
    both = [analyzed.formulas(), analyzed.formulas(q=q, form=form)]
    replay = Replay(analyzed, both, depth=1)
    before, after = (np.array([top.scores[0] for top in replay.rank(f, 1) if top.scores] or [0.0]) for f in both)
    scale = _factor(before, after, q)
    spread = [np.percentile(scores, PERCENTILES).tolist() for scores in (before, scale * after)]
    return scale, ScoreSpread(before=spread[0], after=spread[1])
