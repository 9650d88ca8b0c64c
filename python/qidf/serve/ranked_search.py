"""Answering a search request with the ranking, or saying why the original request must be sent instead."""

import asyncio
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil

import aiohttp
import orjson
from aiohttp import web

from qidf.cluster.client import AsyncCluster
from qidf.cluster.failures import incompleteness
from qidf.cluster.flow import gathered
from qidf.cluster.request import Json, Request
from qidf.errors import ClusterError, QidfError, UnreachableError
from qidf.serve import relaying
from qidf.serve.records import Metrics, QueryLog, Warnings
from qidf.serve.rewrite import ClauseRanking, TextClause
from qidf.serve.searches import CallerSearch, PassOn, SearchRequest
from qidf.serve.served_index import ServedIndex
from qidf.serve.settings import GatewaySettings
from qidf.serve.upstream import Body, Call, Upstream

#: A ranked reply is checked before the caller sees it, so it is held whole. For a larger one, the original is sent.
LARGEST_REPLY_BYTES = 64 * 2**20
#: How many searches of one `_msearch` are ranked at a time. Each such round has the deadline once.
RANKED_AT_ONCE = 4
#: Headers that describe the caller's body, or the reply that it wants. All others go with qidf's own searches.
BODY_HEADERS = ("accept", "accept-encoding", "content-encoding", "content-length", "content-type")


@dataclass
class Work:
    """The part of a request that can be ranked."""

    call: Call
    request: SearchRequest
    searches: list[CallerSearch]
    clauses: list[tuple[CallerSearch, TextClause]]


@dataclass
class Outcome:
    #: `ranked`, `passed` or `fallback` for a search, and `other` for any other request.
    name: str
    reason: str = ""
    work: Work | None = None
    #: None where the original request is still to be sent.
    response: web.Response | None = None
    #: For each of the work's searches, more for its line of the query log.
    details: dict[int, Json] = field(default_factory=dict)


class OverloadedError(Exception):
    pass


class RankedSearches:
    def __init__(self, settings: GatewaySettings, upstream: Upstream, metrics: Metrics, warnings: Warnings) -> None:
        self._settings, self._upstream, self._metrics, self._warnings = settings, upstream, metrics, warnings
        self._cluster = AsyncCluster(settings.connection)
        self._indices = {index.name: ServedIndex(self._cluster, settings, index) for index in settings.indices}
        self._query_log = QueryLog(settings.query_log) if settings.query_log else None
        self._tasks = {asyncio.create_task(index.watch()) for index in self._indices.values()}
        self.waiting = 0

    @property
    def is_ready(self) -> bool:
        return all(index.is_ready for index in self._indices.values())

    async def attempt(self, call: Call) -> Outcome:
        """Whatever goes wrong here, the outcome only says so, and the original request is sent."""
        work = None
        try:
            work = self._work_in(call)
            if self._settings.shadow:
                return Outcome("passed", "shadow", work)
            with self._turn():
                async with self._deadline(work):
                    reply, body, _ = await self._read(await self._rewritten(work), work)
            return Outcome("ranked", "", work, relaying.whole_reply(reply, body, {"X-Qidf": "ranked"}))
        except PassOn as reason:
            return Outcome("passed", str(reason))
        except Exception as error:
            return Outcome("fallback", self._reason_for(error), work)

    def record(self, outcome: Outcome, status: int, seconds: float) -> None:
        """For when the caller has its reply. A search that the cluster refused is kept out of the query log."""
        self._metrics.count_search(outcome.name, outcome.reason)
        if outcome.work and status == 200 and self._settings.shadow:
            self._tasks.add(task := asyncio.create_task(self._shadow(outcome, outcome.work, seconds)))
            task.add_done_callback(self._tasks.discard)
        elif status == 200:
            self._log(outcome, seconds)

    async def close(self) -> None:
        for task in list(self._tasks):
            task.cancel()
        await self._cluster.close()

    def _work_in(self, call: Call) -> Work:
        if call.body.rest:
            raise PassOn("too_large")
        request = SearchRequest.parse(call.target, call.headers, call.body.head, self._indices)
        work, why_not = Work(call, request, [], []), "other_index"
        for search in request.searches:
            try:
                work.clauses += [(search, clause) for clause in self._indices[search.index].clauses_of(search)]
                work.searches.append(search)
            except PassOn as reason:
                why_not = str(reason)
        if not work.searches:
            raise PassOn(why_not)
        return work

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if self.waiting >= self._settings.max_waiting:
            raise OverloadedError
        self.waiting += 1
        try:
            yield
        finally:
            self.waiting -= 1

    def _deadline(self, work: Work) -> asyncio.Timeout:
        return asyncio.timeout(self._settings.deadline * ceil(len(work.searches) / RANKED_AT_ONCE))

    async def _rewritten(self, work: Work) -> Call:
        caller = self._cluster
        if not self._settings.as_gateway:
            headers = ((name.lower(), value) for name, value in work.call.headers.items())
            caller = caller.as_caller({name: value for name, value in headers if name not in BODY_HEADERS})

        async def ranking_of(item: tuple[CallerSearch, TextClause]) -> ClauseRanking:
            search, clause = item
            async with asyncio.timeout(self._settings.deadline):
                return await self._indices[search.index].ranking(clause, search, caller)

        # One clause may be among another's filters, so none is changed until all are ranked.
        rankings = await gathered(ranking_of, work.clauses, RANKED_AT_ONCE)
        for (_, clause), ranking in zip(work.clauses, rankings, strict=True):
            clause.rank(ranking)
        return relaying.readable(work.call, work.request.encoded(work.searches))

    async def _read(self, call: Call, work: Work) -> tuple[aiohttp.ClientResponse, bytes, list[Json]]:
        """The reply, its body, and its part for each search. An error, which may quote the query, is never returned."""
        async with await self._upstream.open(call) as reply:
            body = await Body.read(reply.content, LARGEST_REPLY_BYTES)
        if reply.status != 200 or body.rest:
            raise ClusterError("", reply.status, "reply_too_large" if body.rest else "")
        parts = work.request.replies_to(work.searches, orjson.loads(body.head))
        if error := incompleteness(Request(call.method, "/_search"), {"responses": parts}, ()):
            raise error
        # `filter_path` can keep the shards' failures and drop their count.
        if any("failures" in str((part.get("_shards"), part.get("_clusters"))) for part in parts):
            raise ClusterError("", 503)
        return reply, body.head, parts

    async def _shadow(self, outcome: Outcome, work: Work, seconds: float) -> None:
        """Both searches are sent now, for their ids alone, so that the caller's reply is not held up or read."""
        try:
            with self._turn():
                async with self._deadline(work):
                    for search in work.searches:
                        search.ask_for_ids_alone()
                    original = relaying.readable(work.call, work.request.encoded(work.searches))
                    _, _, before = await self._read(original, work)
                    _, _, after = await self._read(await self._rewritten(work), work)
            for search, *replies in zip(work.searches, before, after, strict=True):
                old, new = ([hit["_id"] for hit in reply["hits"]["hits"]] for reply in replies)
                outcome.details[search.position] = {"original": old, "ranked": new}
                if old or new:
                    self._metrics.shadow_overlap.labels(search.index).observe(
                        len({*old} & {*new}) / max(len(new), len(old))
                    )
                    self._metrics.shadow_first_changed.labels(search.index).inc(old[:1] != new[:1])
        except Exception as error:
            outcome.reason = self._reason_for(error)
            self._metrics.count_search("shadow_failed", outcome.reason)
        self._log(outcome, seconds)

    def _reason_for(self, error: Exception) -> str:
        """One word for the metrics. An error's message may quote the query, so the log gets only its kind and place."""
        if isinstance(error, OverloadedError):
            reason, cause = "overloaded", "too many searches are waiting. Add --workers, or raise --max-waiting"
        elif isinstance(error, TimeoutError):
            reason, cause = "deadline", f"it took over {self._settings.deadline:g} s. See --deadline"
        elif isinstance(error, ClusterError):
            reason, cause = "refused", f"the cluster answered {error.status} {error.kind}".strip()
        elif isinstance(error, UnreachableError | aiohttp.ClientError):
            reason, cause = "unreachable", "the cluster did not answer"
        else:
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason, cause = "error", f"{type(error).__name__} in {place.filename}, line {place.lineno}"
        self._warnings.warn(f"A search was not ranked: {cause}.")
        return reason

    def _log(self, outcome: Outcome, seconds: float) -> None:
        if not (self._query_log and outcome.work):
            return
        common = {"outcome": outcome.name, "reason": outcome.reason or None, "milliseconds": round(seconds * 1000, 1)}
        try:
            for search, clause in outcome.work.clauses:
                record = {"index": search.index, "query": clause.text, **common}
                self._query_log.write(record | outcome.details.get(search.position, {}))
        except QidfError as error:
            self._warnings.warn(str(error))
