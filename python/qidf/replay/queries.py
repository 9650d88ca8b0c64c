"""Queries as the engine sees them: their terms, and the statistics that each shard scores those with."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from qidf import progress
from qidf.errors import QidfError
from qidf.judgments.queries import Query
from qidf.similarity.probe import probe
from qidf.statistics.analysis import checked_text, unstacked
from qidf.statistics.shards import ShardStatistics
from qidf.statistics.terms import Analysis
from qidf.weighting import Formula


def evenly_spaced(queries: Sequence[Query], most: int) -> Sequence[Query]:
    return queries[:: math.ceil(len(queries) / most) or 1]


class AnalyzedQueries:
    def __init__(self, shards: ShardStatistics, queries: Sequence[Query], dfs: bool = False) -> None:
        self.shards, self.queries = shards, queries
        target = self.target = shards.target
        with progress.task("Analyzing the queries"):
            self.counts = list(map(unstacked, Analysis(target).stacks([checked_text(query.text) for query in queries])))
            self.terms = sorted({term for counts in self.counts for term in counts})
            #: Each term's df and total frequency (columns) in each shard (rows).
            self.stored_df, self.stored_ttf = shards.frequencies_and_totals(self.terms)
        if not self.stored_df.any():
            raise QidfError(f"No word of any query occurs in `{target.field}`. Check the queries, and --field.")
        self.column = {term: at for at, term in enumerate(self.terms)}
        self.dfs = dfs
        #: What each shard scores with: its own figures, or under dfs the index's.
        self.df, self.ttf, self.documents, tokens = (
            np.broadcast_to(figures.sum(axis=0), figures.shape) if dfs else figures
            for figures in (self.stored_df, self.stored_ttf, shards.documents, shards.tokens)
        )
        self.mean_length = tokens / np.maximum(self.documents, 1)
        formulas = [self._formula_of(at) for at in range(len(target.indices))]
        #: How each shard scores now.
        self.current = [formulas[shard.index] for shard in shards.shards]

    def _formula_of(self, index: int) -> Formula:
        df = self.stored_df[[shard.index == index for shard in self.shards.shards]].sum(axis=0)
        held = compress(self.terms, df)
        found = probe(
            self.target.cluster, self.target.name_of(self.target.indices[index].name), self.target.field, held
        )
        return found.formula if found else Formula()

    def formulas(self, **changes: Any) -> list[Formula]:
        """Each shard's own BM25, with `changes`."""
        return [replace(now.bm25, **changes) for now in self.current]
