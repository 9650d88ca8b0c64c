"""Each way of ranking that `evaluate` compares, run on the judged queries."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

from qidf import progress
from qidf.cluster.searching import DocumentAddress
from qidf.evaluate.result import RouteName
from qidf.recommend.sweep import Sweep
from qidf.replay.judged import best_row, held_out
from qidf.replay.pool import gather
from qidf.replay.rescoring import Replay
from qidf.search.bulk import BulkSearcher
from qidf.search.options import HitOptions, Search
from qidf.weighting import Floats, Formula

K1_GRID, B_GRID = (0.2, 0.5, 0.9, 1.2, 2.0), (0.1, 0.3, 0.5, 0.75, 0.9, 1.0)
Rankings = list[list[DocumentAddress]]
#: The rankings of some queries, by their positions, down to a depth.
DeepSearch = Callable[[Sequence[int], int], Rankings]


@dataclass(frozen=True)
class Contender:
    name: RouteName
    label: str
    #: Each query's top ten, and the rows of `Judged.metrics` for those.
    tops: Rankings
    metrics: Floats
    #: Each query's NDCG@10 under a setting that other queries chose, where there was one to choose.
    held_out: Floats | None = None
    #: None where only the top ten is known.
    deep_search: DeepSearch | None = None
    commands: list[str] = field(default_factory=list)

    @property
    def fair(self) -> Floats:
        """The NDCG@10 that it is compared by."""
        return self.metrics[0] if self.held_out is None else self.held_out


def _ids(rankings: Rankings) -> list[list[str]]:
    return [[address.id for address in ranking] for ranking in rankings]


def _replayed(sweep: Sweep, formulas: list[Formula], tops: Rankings, queries: Sequence[int], depth: int) -> Rankings:
    """Below the exact top ten, the order is the boosted search's, unless some text must be left out of a document."""
    analyzed = sweep.analyzed
    plain = [query for query in queries if not analyzed.queries[query].leave_out]
    rest = [query for query in queries if analyzed.queries[query].leave_out]
    found = [[candidate.address for candidate in pool] for pool in gather(analyzed, plain, [formulas], depth)]
    if rest:
        found += [ranking.addresses for ranking in Replay(analyzed, [formulas], depth, rest).rank(formulas, depth)]
    deep = dict(zip(plain + rest, found, strict=True))
    return [list(dict.fromkeys([*tops[query], *deep[query]]))[:depth] for query in queries]


def by_formulas(
    sweep: Sweep, name: RouteName, label: str, formulas: list[Formula], fair: Floats | None = None, *commands: str
) -> Contender:
    tops = [ranking.addresses for ranking in sweep.replay.rank(formulas)]
    deep_search = partial(_replayed, sweep, formulas, tops)
    return Contender(name, label, tops, sweep.judged.metrics(_ids(tops)), fair, deep_search, list(commands))


def tuned_bm25(sweep: Sweep) -> tuple[Contender, dict[str, float]]:
    """BM25 with the best k1 and b, and those."""
    analyzed = sweep.analyzed
    grid = [(analyzed.current[0].k1, analyzed.current[0].b), *product(K1_GRID, B_GRID)]
    rankings = (sweep.replay.rank(analyzed.formulas(k1=k1, b=b)) for k1, b in grid[1:])
    scores = np.array([sweep.ndcg[0], *(sweep.judged.metrics([one.ids for one in found])[0] for found in rankings)])
    (k1, b), fair = grid[best_row(scores)], held_out(scores)
    contender = by_formulas(
        sweep, "tuned bm25", f"BM25 with k1 {k1:g} and b {b:g}", analyzed.formulas(k1=k1, b=b), fair
    )
    return contender, {"k1": k1, "b": b}


def _searched(sweep: Sweep, searcher: BulkSearcher, label: str, positions: Sequence[int], depth: int) -> Rankings:
    searches = [
        Search(one.text, one.filters, one.leave_out) for one in map(sweep.analyzed.queries.__getitem__, positions)
    ]
    options, rankings = HitOptions(min(depth, sweep.analyzed.target.largest_page), source=False), []
    with progress.task(f"Measuring {label}", len(searches)) as advance:
        for result in searcher.stream(searches, options):
            rankings.append([DocumentAddress(hit.index, hit.id) for hit in result.hits])
            advance(1)
    routed: dict[DocumentAddress, DocumentAddress] = {}
    if any(shard.routing for shard in sweep.analyzed.shards.shards):
        # A searcher's hits do not tell their routing, without which a document cannot be read.
        hits = sweep.analyzed.target.with_ids({address.id for found in rankings for address in found})
        routed = {address._replace(routing=None): address for address in map(DocumentAddress.of, hits)}
    return [[routed.get(address, address) for address in found] for found in rankings]


def by_searcher(sweep: Sweep, name: RouteName, label: str, searcher: BulkSearcher, *commands: list[str]) -> Contender:
    deep_search = partial(_searched, sweep, searcher, label)
    tops = deep_search(range(len(sweep.judged.ids)), 10)
    lines = [shlex.join(["qidf", *words]) for words in commands]
    return Contender(name, label, tops, sweep.judged.metrics(_ids(tops)), None, deep_search, lines)
