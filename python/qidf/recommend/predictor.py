"""q from a profile: one less a weighted sum of a few features. `python -m benchmarks.predictor` fits the weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qidf.recommend.profile import IndexProfile, LogProfile

Features = Mapping[str, float]

#: From here up, the gain is too small to be worth a change.
NOT_WORTH_IT = 0.95
#: Where nothing is known: it keeps much of the gain on code, and costs little on prose.
CAUTIOUS_Q = 0.8
#: A smaller move of q is within the sampling error, and the predictor's.
NOTICEABLE_Q = 0.05
FEWEST_DOCUMENTS, FEWEST_QUERIES = 100, 20


@dataclass(frozen=True)
class Model:
    weights: Features
    #: Below the floor, what more there is to gain depends on evidence that this model lacks, and a loss is possible.
    floor: float
    #: A higher floor, reached as a feature goes from 0 to 1.
    raised_floors: Features

    def predict(self, found: Features) -> float:
        floors = (float(np.interp(found[name], (0, 1), (self.floor, top))) for name, top in self.raised_floors.items())
        q = max(1 - sum(weight * found[name] for name, weight in self.weights.items()), *floors)
        return 1.0 if q >= NOT_WORTH_IT else round(q, 2)


FROM_INDEX = Model(
    {"whole identifiers": 0.52, "split identifiers": 0.28, "comments": -0.23, "size": 0.04, "shards": -0.05},
    floor=0.55,
    raised_floors={"split identifiers": 0.85, "long comments": 0.75},
)
FROM_LOG = Model(
    {
        "whole identifiers": 0.47,
        "split identifiers": 0.15,
        "long comments": -0.29,
        "query length": 0.66,
        "naming": 0.57,
    },
    floor=0.3,
    raised_floors={"split identifiers": 0.85},
)


def _decades(value: float, usual: float, low: float, high: float) -> float:
    """log10(value / usual), held within the range that the weights were fitted on."""
    return math.log10(min(max(value, low), high) / usual)


def features(index: IndexProfile, log: LogProfile | None = None) -> dict[str, float]:
    whole = 1 - index.splitting
    found = {
        "whole identifiers": whole,
        "split identifiers": index.splitting,
        "comments": index.comments,
        "long comments": index.comments * _decades(index.median_words, 30, 30, 600),
        "size": whole * _decades(index.documents, 20_000, 1000, 100_000),
        "shards": whole * _decades(index.shards, 1, 1, 20),
    }
    if log:
        found["query length"] = whole * _decades(log.median_terms, 10, 3, 40)
        found["naming"] = whole * (log.naming - 0.3)
    return {name: index.is_code * value for name, value in found.items()}


def q_from_index(index: IndexProfile) -> float:
    return 1.0 if index.documents < FEWEST_DOCUMENTS else FROM_INDEX.predict(features(index))


def q_from_log(index: IndexProfile, log: LogProfile) -> float:
    return 1.0 if index.documents < FEWEST_DOCUMENTS else FROM_LOG.predict(features(index, log))
