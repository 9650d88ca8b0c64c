"""Ranking many searches on several cores, for the commands that run a file of queries."""

from collections.abc import Iterable, Iterator

from more_itertools import chunked, flatten

from qidf.cluster.client import CONCURRENT_REQUESTS, Cluster, concurrently
from qidf.cluster.connection import Connection
from qidf.cluster.flow import run
from qidf.processes import ChildFailedError, Children
from qidf.search.flow import SearchFlows
from qidf.search.options import HitOptions, Search, SearcherSettings
from qidf.search.results import SearchResult
from qidf.search.searcher import Searcher

#: Fewer searches take no longer than starting the processes and filling their caches does.
WORTH_PROCESSES = 200
#: In bytes. Each process opens the lexicon, and one of this size then takes about as much memory.
LARGEST_LEXICON = 128 * 2**20
#: So few that each step of a batch is one request, and each process has one under way.
SEARCHES_PER_BATCH = 10

#: A child process serves one searcher, and keeps its own copy here.
_in_child: list[tuple[Cluster, SearchFlows]] = []


def _results_in_child(
    connection: Connection, settings: SearcherSettings, searches: list[Search], options: HitOptions
) -> list[SearchResult]:
    if not _in_child:
        own = Cluster(connection)
        _in_child.append((own, SearchFlows(lambda: own, settings)))
    cluster, flows = _in_child[0]
    return run(flows.results(searches, options), cluster.read)


class BulkSearcher:
    """Gives the same results as its searcher. Only a URL or a `Connection` can be handed to other processes."""

    def __init__(self, searcher: Searcher, expected: int) -> None:
        """`expected` is about how many searches there will be."""
        self._searcher, self._snapshot = searcher, searcher.run(searcher.flows.snapshot())
        lexicon = self._snapshot.lexicon
        is_worth_it = lexicon and lexicon.file.size <= LARGEST_LEXICON and expected >= WORTH_PROCESSES
        self._children = Children(CONCURRENT_REQUESTS if is_worth_it and searcher.cluster.connection else 0)

    def stream(self, searches: Iterable[Search], options: HitOptions) -> Iterator[SearchResult]:
        if not self._children.processes:
            return self._searcher.stream(searches, options)

        def results(batch: list[Search]) -> list[SearchResult]:
            sent = [search._replace(leave_out=dict(search.leave_out)) for search in batch]
            try:
                connection = self._searcher.cluster.connection
                return self._children.call(_results_in_child, connection, self._snapshot.settings, sent, options)
            except ChildFailedError:
                return list(self._searcher.stream(batch, options))

        return flatten(concurrently(results, chunked(searches, SEARCHES_PER_BATCH)))

    def close(self) -> None:
        self._children.close()
