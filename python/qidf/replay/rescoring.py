"""Ranking pooled documents in numpy, with the engine's statistics, stored lengths and order of ties."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from qidf import progress
from qidf.cluster.request import Json
from qidf.cluster.searching import DocumentAddress
from qidf.replay.pool import gather
from qidf.replay.queries import AnalyzedQueries
from qidf.statistics.vectors import analyzed as vectors_of_texts
from qidf.statistics.vectors import batch_size, length_of, positions_in, term_vectors, unreadable
from qidf.weighting import Floats, Formula, stored_length


@dataclass(frozen=True)
class ReplayedTop:
    addresses: list[DocumentAddress]
    scores: list[float]

    @property
    def ids(self) -> list[str]:
        return [address.id for address in self.addresses]


def _by_formula(formulas: Sequence[Formula], shard: NDArray[np.int64]) -> Iterator[tuple[Formula, NDArray[np.bool_]]]:
    """Each distinct formula, and which of the items in `shard` lie in a shard that scores by it."""
    for formula in set(formulas):
        yield formula, np.array([formula == other for other in formulas])[shard]


class Replay:
    """The chosen queries' candidates, ready to be ranked under any formula near the anchors."""

    def __init__(
        self,
        analyzed: AnalyzedQueries,
        anchors: Sequence[Sequence[Formula]],
        depth: int,
        chosen: Sequence[int] | None = None,
    ) -> None:
        self.analyzed = analyzed
        self._chosen = range(len(analyzed.queries)) if chosen is None else chosen
        pools = gather(analyzed, self._chosen, anchors, depth)
        # A pair is one query and one of its candidates. An entry is one term that they share.
        pairs = [candidate for pool in pools for candidate in sorted(pool, key=lambda c: (c.shard, c.number))]
        self._addresses = [candidate.address for candidate in pairs]
        self._places = [(candidate.shard, candidate.number) for candidate in pairs]
        self._starts = np.cumsum([0, *map(len, pools)])
        self._query = np.repeat(np.arange(len(pools)), np.diff(self._starts))
        self._shard = np.array([candidate.shard for candidate in pairs], dtype=np.intp)
        self._read_entries()

    def _measure(self) -> tuple[Callable[[Json], int], bool]:
        """How the index measures a document's length, and whether that takes positions."""
        target = self.analyzed.target
        index = target.indices[0]
        field = index.fields[target.field]
        if not field.mapping.get("norms", True):
            return lambda vector: 1, False
        if field.mapping.get("index_options") == "docs":
            return len, False
        if index.settings.get(f"index.similarity.{field.similarity}.discount_overlaps") != "false":
            mean_length = self.analyzed.shards.mean_length
            trial = term_vectors(
                target, self._addresses[: min(50, batch_size(mean_length))], mean_length, positions=True
            )
            if any(positions_in(vector) < length_of(vector) for vector in trial):
                return positions_in, True
        return length_of, False

    def _read_entries(self) -> None:
        analyzed, target = self.analyzed, self.analyzed.target
        measure, positions = self._measure()
        left = [(at, *item) for at, q in enumerate(self._chosen) for item in analyzed.queries[q].leave_out.items()]
        vectors = vectors_of_texts(target, (text for _, _, text in left), positions=positions)
        left_out = {(at, document): vector for (at, document, _), vector in zip(left, vectors, strict=True)}
        pairs_of = defaultdict(list)
        for pair, address in enumerate(self._addresses):
            pairs_of[address].append(pair)
        # Stored fields are compressed in blocks, so neighbours are cheaper to read together.
        order = sorted(pairs_of, key=lambda address: self._places[pairs_of[address][0]])
        entries, lengths, queries = array("i"), np.zeros(len(self._addresses), dtype=np.int64), self._query.tolist()
        removed: list[tuple[int, int, int, int, bool]] = []
        with progress.task("Reading the candidates' terms", len(order)) as advance:
            read = term_vectors(target, order, analyzed.shards.mean_length, positions=positions)
            for address, vector in zip(order, read, strict=True):
                lengths[pairs_of[address]] = measure(vector)
                for pair in pairs_of[address]:
                    counts = analyzed.counts[self._chosen[queries[pair]]]
                    without = left_out.get((queries[pair], address.id))
                    for term in counts.keys() & vector.keys():
                        tf = vector[term]["term_freq"]
                        if without and term in without:
                            times = min(without[term]["term_freq"], tf)
                            tf -= times
                            removed.append((queries[pair], analyzed.column[term], self._shard[pair], times, tf == 0))
                        if tf > 0:
                            entries.extend((pair, analyzed.column[term], tf, counts[term]))
                    if without:
                        lengths[pair] = max(lengths[pair] - measure(without), 1)
                advance(1)
        if order and not entries and not removed:
            raise unreadable(target)
        table = np.frombuffer(entries, dtype=np.int32).reshape(-1, 4)
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        self._pair, column, self._tf, self._times_asked = table.T
        if target.indices[0].fields[target.field].mapping.get("index_options") == "docs":
            self._tf = np.ones_like(self._tf)
        self._length = stored_length(lengths)[self._pair]
        shard = self._shard[self._pair]
        df, ttf = analyzed.df[shard, column], analyzed.ttf[shard, column]
        # For its own query, the text left out counts in no statistic of a term.
        bounds = np.searchsorted(self._pair, self._starts)
        for query, number, where, times, is_gone in removed:
            own = slice(bounds[query], bounds[query + 1])
            affected = (column[own] == number) & (analyzed.dfs | (shard[own] == where))
            df[own] -= affected & is_gone
            ttf[own] -= affected * times
        # Entries are many and their statistics few, so each formula weighs only the distinct ones.
        ascending = np.lexsort((ttf, df, shard))
        rows = np.column_stack((shard, df, ttf))[ascending]
        is_first = np.diff(rows, axis=0, prepend=-1).any(axis=1)
        self._statistics, self._statistic = rows[is_first], np.empty(len(ascending), dtype=np.intp)
        self._statistic[ascending] = np.cumsum(is_first) - 1
        self._matched = np.bincount(self._pair, minlength=len(self._addresses)) > 0
        self._saturated: tuple[Sequence[Formula], Floats] | None = None

    def _saturation(self, formulas: Sequence[Formula]) -> Floats:
        """Of each entry. The last is kept, since a sweep of q does not change it."""
        if self._saturated is None or not all(map(Formula.saturates_as, formulas, self._saturated[0])):
            analyzed, parts = self.analyzed, np.zeros(len(self._pair))
            shard, df, _ = self._statistics[self._statistic].T
            for formula, own in _by_formula(formulas, shard):
                documents, mean_length = analyzed.documents[shard[own]], analyzed.mean_length[shard[own]]
                parts[own] = formula.saturation(df[own], documents, self._tf[own], self._length[own], mean_length)
            self._saturated = formulas, parts * self._times_asked
        return self._saturated[1]

    def _scores(self, formulas: Sequence[Formula]) -> Floats:
        shard, df, ttf = self._statistics.T
        weights = np.zeros(len(shard))
        for formula, own in _by_formula(formulas, shard):
            weights[own] = formula.weight(df[own], self.analyzed.documents[shard[own]], ttf[own])
        # The engine scores in single precision, which makes ties that doubles would not.
        terms = (weights[self._statistic] * self._saturation(formulas)).astype(np.float32)
        return np.bincount(self._pair, terms, len(self._addresses)).astype(np.float32).astype(np.float64)

    def rank(self, formulas: Sequence[Formula], size: int = 10) -> list[ReplayedTop]:
        """Each query's best hits, with one formula for each shard."""
        scores = self._scores(formulas)
        order = np.lexsort((-scores, self._query))
        tops = (order[start : min(start + size, end)] for start, end in pairwise(self._starts))
        kept = (top[self._matched[top]] for top in tops)
        return [ReplayedTop([self._addresses[pair] for pair in top.tolist()], scores[top].tolist()) for top in kept]
