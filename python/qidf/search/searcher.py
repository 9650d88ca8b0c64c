"""`Searcher` and `AsyncSearcher`. Each only sends the requests of `SearchFlows`, which has all of the logic."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal, Self, TypeVar, Unpack

from more_itertools import chunked

from qidf.cluster.client import AsyncCluster, Cluster, connect, connect_async
from qidf.cluster.flow import Flow, run, run_async
from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.recommend.presets import PresetName, checked_preset
from qidf.search.field import Fields, weighted_fields
from qidf.search.flow import SearchFlows
from qidf.search.options import Filters, HitKeywords, HitOptions, LeaveOut, Search, SearcherSettings, filter_list
from qidf.search.results import SearchResult
from qidf.weighting import IdfForm, checked_form, checked_q

Result = TypeVar("Result")


class _Driver:
    def __init__(
        self,
        cluster: object,
        index: str,
        field: Fields = None,
        *,
        q: float | Literal["auto"] = "auto",
        preset: PresetName | None = None,
        idf: IdfForm = "lucene",
        lexicon: str | PathLike[str] | None = None,
        require_lexicon: bool = True,
        prune: bool = True,
        path_field: str | None = None,
        repo_field: str | None = None,
        line_field: str | None = None,
        cache_seconds: float = 300.0,
        cache_bytes: int = 64 * 2**20,
    ) -> None:
        """Without `require_lexicon`, the searcher starts even if the lexicon is unusable, and takes it up later."""
        if isinstance(q, str) and q != "auto":
            raise QidfError(f"q must be `auto` or a number from 0 to 2, not {q!r}.")
        settings = SearcherSettings(
            index=index,
            fields=weighted_fields(field),
            q=None if isinstance(q, str) else checked_q(q),
            preset=checked_preset(preset),
            form=checked_form(idf),
            lexicon=None if lexicon is None else Path(lexicon).absolute(),
            require_lexicon=require_lexicon,
            prune=prune,
            cache_seconds=cache_seconds,
            cache_bytes=max(cache_bytes, 0),
            path_field=path_field,
            repo_field=repo_field,
            line_field=line_field,
        )
        #: For qidf's own servers, which send a caller's requests with that caller's credentials.
        self.flows = SearchFlows(self._connect(cluster), settings)
        self._start()

    def _connect(self, cluster: object) -> Callable[[], Cluster]:
        """Returns what gives the snapshot's keeper a cluster for its threads."""
        raise NotImplementedError

    def _start(self) -> None:
        """Read the index now, where that may block."""


class Searcher(_Driver):
    """Searches one index, alias or pattern. Make one and share it between threads: it caches term statistics."""

    def _connect(self, cluster: object) -> Callable[[], Cluster]:
        connected = self.cluster = connect(cluster)
        return lambda: connected

    def _start(self) -> None:
        self.run(self.flows.snapshot())

    def run(self, flow: Flow[Result]) -> Result:
        return run(flow, self.cluster.read)

    def query(self, text: str, *, filters: Filters = None, prune: bool = False) -> Json:
        """The query clause, for a request of your own.

        It is whole by default: a pruned clause may find too few hits under a filter that qidf cannot see.
        """
        return self.run(self.flows.clause(Search(text, filter_list(filters)), prune))

    def search(
        self, text: str, size: int | None = None, *, filters: Filters = None, **options: Unpack[HitKeywords]
    ) -> SearchResult:
        """The best `size` hits: by default 10, or with a `budget` of tokens as many of the best 100 as it holds."""
        return self.run(self.flows.results([Search(text, filter_list(filters))], HitOptions(size, **options)))[0]

    def search_many(
        self,
        texts: Sequence[str],
        size: int | None = None,
        *,
        filters: Filters = None,
        leave_out: Sequence[LeaveOut] | None = None,
        **options: Unpack[HitKeywords],
    ) -> list[SearchResult]:
        """As `search`, in few requests. `leave_out` has, for each text, passages by document id not to rescore."""
        return list(self.stream(_searches(texts, filters, leave_out), HitOptions(size, **options)))

    def stream(self, searches: Iterable[Search], options: HitOptions) -> Iterator[SearchResult]:
        """`search_many` for qidf's own commands, which show progress and need not hold every result."""
        for batch in chunked(searches, self.run(self.flows.batch_size())):
            yield from self.run(self.flows.results(batch, options))


class AsyncSearcher(_Driver):
    """`Searcher`'s methods, to be awaited. It reads the index on `async with`, or else at its first search."""

    def _connect(self, cluster: object) -> Callable[[], Cluster]:
        self.cluster: AsyncCluster = connect_async(cluster)
        self._owns_cluster = self.cluster is not cluster
        return self.cluster.blocking

    async def __aenter__(self) -> Self:
        try:
            await self.run(self.flows.snapshot())
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections that qidf opened. A client of your own stays open."""
        if self._owns_cluster:
            await self.cluster.close()

    async def run(self, flow: Flow[Result]) -> Result:
        return await run_async(flow, self.cluster.read)

    async def query(self, text: str, *, filters: Filters = None, prune: bool = False) -> Json:
        return await self.run(self.flows.clause(Search(text, filter_list(filters)), prune))

    async def search(
        self, text: str, size: int | None = None, *, filters: Filters = None, **options: Unpack[HitKeywords]
    ) -> SearchResult:
        (result,) = await self.run(
            self.flows.results([Search(text, filter_list(filters))], HitOptions(size, **options))
        )
        return result

    async def search_many(
        self,
        texts: Sequence[str],
        size: int | None = None,
        *,
        filters: Filters = None,
        leave_out: Sequence[LeaveOut] | None = None,
        **options: Unpack[HitKeywords],
    ) -> list[SearchResult]:
        results = self.stream(_searches(texts, filters, leave_out), HitOptions(size, **options))
        return [result async for result in results]

    async def stream(self, searches: Iterable[Search], options: HitOptions) -> AsyncIterator[SearchResult]:
        for batch in chunked(searches, await self.run(self.flows.batch_size())):
            for result in await self.run(self.flows.results(batch, options)):
                yield result


def _searches(texts: Sequence[str], filters: Filters, leave_out: Sequence[LeaveOut] | None) -> list[Search]:
    if isinstance(texts, str):
        raise QidfError("`search_many` takes a list of texts. For one text, call `search`.")
    texts, clauses = list(texts), filter_list(filters)
    if leave_out is not None and len(leave_out) != len(texts):
        raise QidfError(f"`leave_out` needs one mapping for each text: {len(texts)}, not {len(leave_out)}.")
    return [Search(text, clauses, left) for text, left in zip(texts, leave_out or [{}] * len(texts), strict=True)]
