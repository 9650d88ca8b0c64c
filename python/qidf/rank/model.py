"""All that was fitted, as data. `python -m benchmarks.ranker` refits it and writes `weights.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
import orjson

from qidf.weighting import Floats

#: Features by name, each with a value for every candidate.
Columns = dict[str, Floats]


def length_context(words: int) -> float:
    """A query's length as the model sees it: 0 at eight words, and about 1 at 160."""
    return math.log(min(max(words, 1), 1000) / 8) / 3


@dataclass(frozen=True)
class Linear:
    """A weighted sum of features. Each weight is itself a weighted sum of facts about the search, its context."""

    features: tuple[str, ...]
    contexts: tuple[str, ...]
    #: A row for each feature, and a column for each context.
    weights: Floats

    @classmethod
    def of(cls, stored: Mapping[str, Mapping[str, float]]) -> "Linear":
        contexts = tuple(dict.fromkeys(name for row in stored.values() for name in row))
        return cls(tuple(stored), contexts, np.array([[row.get(c, 0.0) for c in contexts] for row in stored.values()]))

    def stored(self) -> dict[str, dict[str, float]]:
        rows = zip(self.features, self.weights.round(3).tolist(), strict=True)
        return {name: dict(zip(self.contexts, row, strict=True)) for name, row in rows}

    def contributions(self, columns: Columns, context: Mapping[str, float]) -> Floats:
        """What each feature (rows) adds to each candidate's score (columns)."""
        weights = self.weights @ np.array([context[name] for name in self.contexts])
        added: Floats = np.array([columns[name] for name in self.features]) * weights[:, None]
        return added

    @cached_property
    def _groups(self) -> tuple[list[str], Floats]:
        """A feature's name begins with its group and a colon."""
        each = [name.partition(":")[0] for name in self.features]
        names = list(dict.fromkeys(each))
        return names, np.array([[own == name for own in each] for name in names], float)

    def by_group(self, contributions: Floats) -> Columns:
        names, members = self._groups
        return dict(zip(names, members @ contributions, strict=True))


@dataclass(frozen=True)
class Model:
    #: The logarithm of a factor on each query part's q-log weight: from its traits, and for some stems from the stem.
    parts: Linear
    stems: Mapping[str, float]
    #: Chooses the candidates whose text is worth fetching, and then orders them.
    shortlist: Linear
    order: Linear

    @classmethod
    def of(cls, text: bytes) -> "Model":
        stored = orjson.loads(text)
        return cls(Linear.of(stored["parts"]), stored["stems"], *map(Linear.of, (stored["shortlist"], stored["order"])))

    def part_factors(self, stems: Sequence[str], traits: Columns, words: int) -> Floats:
        logarithms = self.parts.contributions(traits, {"always": 1.0, "length": length_context(words)}).sum(axis=0)
        factors: Floats = np.exp(logarithms + [self.stems.get(stem, 0.0) for stem in stems])
        return factors


@cache
def fitted_model() -> Model:
    return Model.of(files("qidf.rank").joinpath("weights.json").read_bytes())
