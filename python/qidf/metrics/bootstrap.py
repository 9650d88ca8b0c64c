"""The paired bootstrap: how sure a difference between two runs over the same queries is."""

import numpy as np
from pydantic import BaseModel

from qidf.weighting import Floats

RESAMPLES = 10_000
DRAWS_AT_ONCE = 2_000_000


class Difference(BaseModel):
    mean: float
    #: The 95 % percentile interval.
    low: float
    high: float
    #: Two-sided, and never below 1 / (RESAMPLES + 1).
    p_value: float
    wins: int
    ties: int
    losses: int


def paired_bootstrap(runs: Floats, baseline: Floats) -> list[Difference]:
    """Compare each row of per-query scores with the baseline's, on the same seeded resamples."""
    gains = np.atleast_2d(runs) - baseline
    count = gains.shape[1]
    chance = np.random.default_rng(0)
    step = max(1, DRAWS_AT_ONCE // count)
    parts = []
    for start in range(0, RESAMPLES, step):
        size = min(step, RESAMPLES - start)
        drawn = chance.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        parts.append(gains @ times.T.astype(np.float64) / count)
    differences = []
    for gain, means in zip(gains, np.hstack(parts), strict=True):
        mean = gain.mean()
        low, high = np.percentile(means, [2.5, 97.5])
        # Resampling cannot see beyond the queries at hand: n wins in a row happen by chance once in 2^(n-1).
        floor = 0.5 ** max(int(np.count_nonzero(gain)) - 1, 0)
        p_value = max((np.sum(np.abs(means - mean) >= abs(mean)) + 1) / (RESAMPLES + 1), floor)
        wins, losses = int(np.sum(gain > 1e-9)), int(np.sum(gain < -1e-9))
        counts = {"wins": wins, "ties": count - wins - losses, "losses": losses}
        differences.append(Difference(mean=mean, low=low, high=high, p_value=p_value, **counts))
    return differences
