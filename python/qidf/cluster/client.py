"""Sending requests, sync and async: retries, whole answers, and bounded concurrency."""

import copy
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Self, TypeVar

from qidf.cluster.connection import Connection
from qidf.cluster.engine import Engine
from qidf.cluster.failures import incompleteness, refusal
from qidf.cluster.process_local import lazy
from qidf.cluster.request import Json, Reply, Request
from qidf.cluster.splitting import halves, joined
from qidf.cluster.transport import AsyncTransport, Transport, async_transport_for, connection_in, transport_for
from qidf.errors import ClusterError, QidfError, UnreachableError

BACK_OFF_SECONDS = (0.1, 0.4, 1.6)
#: A host that asks for a longer wait than this, with `Retry-After`, is not tried again.
LONGEST_WAIT_SECONDS = 30
TRANSIENT_STATUSES = (429, 502, 503, 504)
CONCURRENT_REQUESTS = 3

Item = TypeVar("Item")
Result = TypeVar("Result")
#: Does no I/O. It yields a request and is sent the reply, or thrown the `UnreachableError`; or it yields a pause.
Exchange = Generator[Request | float, Reply | None, Result]


class _Exchanges:
    """The logic that `Cluster` and `AsyncCluster` share. They add only the blocking or awaited I/O."""

    _transport: Transport | AsyncTransport
    _credentials: Mapping[str, str] | None = None
    #: With which another process could send the same requests. None where the user's own client carries them.
    connection: Connection | None = None

    def as_caller(self, credentials: Mapping[str, str]) -> Self:
        """The same cluster, for requests that carry these headers and none of the connection's credentials.

        It shares the sockets, so one may be made for each request.
        """
        view = copy.copy(self)
        view._credentials, view.connection = credentials, None
        return view

    def _sending(self, request: Request, whole: bool) -> Exchange[Json]:
        if self._credentials is not None and request.credentials is None:
            request = replace(request, credentials=self._credentials)
        reply = yield request
        assert reply is not None
        if reply.status >= 300 or not isinstance(reply.body, dict):
            raise refusal(request, reply, self._transport.secrets)
        if whole and (error := incompleteness(request, reply.body, self._transport.secrets)):
            raise error
        return reply.body

    def _reading(self, request: Request) -> Exchange[Json]:
        # Most GET replies are keyed by index name, and are not checked for failures: an index called `docs` would be
        # taken for the key that lists a batch's results.
        whole = request.method != "GET" or "_stats" in request.path
        pauses = iter(BACK_OFF_SECONDS)
        while True:
            try:
                return (yield from self._sending(request, whole))
            except (ClusterError, UnreachableError) as error:
                if isinstance(error, ClusterError) and error.status == 413 and (parts := halves(request)):
                    return joined((yield from self._reading(parts[0])), (yield from self._reading(parts[1])))
                pause = _pause_after(error, pauses)
            yield pause

    def _reading_if_allowed(self, request: Request) -> Exchange[Json | None]:
        try:
            return (yield from self._reading(request))
        except ClusterError as error:
            if error.unavailable:
                return None
            raise


class Cluster(_Exchanges):
    _transport: Transport

    def __init__(self, source: object = None, *, transport: Transport | None = None) -> None:
        self.connection = None if transport else connection_in(source)
        self._transport = transport or transport_for(self.connection or source)

    @lazy
    def engine(self) -> Engine:
        return Engine.from_banner(self.read(Request("GET", "/")))

    def send(self, request: Request) -> Json:
        """Send a request once."""
        return self._run(self._sending(request, whole=False))

    def send_whole(self, request: Request) -> Json:
        """Send a request once, and refuse a partial answer."""
        return self._run(self._sending(request, whole=True))

    def read(self, request: Request) -> Json:
        """Send a request that is safe to repeat, until the answer is whole or the retries run out."""
        return self._run(self._reading(request))

    def read_if_allowed(self, request: Request) -> Json | None:
        """As `read`, but None where the host or the user's role withholds the API."""
        return self._run(self._reading_if_allowed(request))

    def close(self) -> None:
        self._transport.close()

    def _run(self, exchange: Exchange[Result]) -> Result:
        try:
            step = next(exchange)
            while True:
                try:
                    reply = self._transport.send(step) if isinstance(step, Request) else time.sleep(step)  # type: ignore[func-returns-value]
                except UnreachableError as error:
                    step = exchange.throw(error)
                else:
                    step = exchange.send(reply)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


class AsyncCluster(_Exchanges):
    """`Cluster`'s methods, to be awaited. It may be made outside an event loop, and used in several."""

    _transport: AsyncTransport

    def __init__(self, source: object = None) -> None:
        self._transport = async_transport_for(source)

    async def send(self, request: Request) -> Json:
        return await self._run(self._sending(request, whole=False))

    async def send_whole(self, request: Request) -> Json:
        return await self._run(self._sending(request, whole=True))

    async def read(self, request: Request) -> Json:
        return await self._run(self._reading(request))

    async def read_if_allowed(self, request: Request) -> Json | None:
        return await self._run(self._reading_if_allowed(request))

    async def close(self) -> None:
        await self._transport.close()

    def blocking(self) -> Cluster:
        """For sync code in another thread, as under `asyncio.to_thread`. The running loop sends its requests."""
        cluster = Cluster(transport=_ThroughLoop(self._transport))
        cluster._credentials = self._credentials
        return cluster

    async def _run(self, exchange: Exchange[Result]) -> Result:
        from asyncio import sleep

        try:
            step = next(exchange)
            while True:
                try:
                    reply = await (self._transport.send(step) if isinstance(step, Request) else sleep(step))
                except UnreachableError as error:
                    step = exchange.throw(error)
                else:
                    step = exchange.send(reply)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]


class _ThroughLoop:
    def __init__(self, transport: AsyncTransport) -> None:
        from asyncio import get_running_loop

        self._transport, self._loop, self.secrets = transport, get_running_loop(), transport.secrets

    def send(self, request: Request) -> Reply:
        from asyncio import run_coroutine_threadsafe

        if not self._loop.is_running():
            raise QidfError("The event loop that sends this search's requests has ended.")
        reply = run_coroutine_threadsafe(self._transport.send(request), self._loop)
        # A loop that stops now would never answer, and the thread would hold up the program's exit.
        while self._loop.is_running() and not wait([reply], timeout=1).done:
            pass
        return reply.result(timeout=0)

    def close(self) -> None:
        """Nothing to do: the `AsyncCluster` owns the sockets."""


def connect(source: object) -> Cluster:
    return source if isinstance(source, Cluster) else Cluster(source)


def connect_async(source: object) -> AsyncCluster:
    return source if isinstance(source, AsyncCluster) else AsyncCluster(source)


def _pause_after(error: ClusterError | UnreachableError, pauses: Iterator[float]) -> float:
    """The seconds until the next try. Raises `error` where there is to be none."""
    pause = next(pauses, None)
    transient, asked = (
        (error.status in TRANSIENT_STATUSES, error.retry_after) if isinstance(error, ClusterError) else (True, 0.0)
    )
    if pause is None or not transient or asked > LONGEST_WAIT_SECONDS:
        raise error
    return max(pause, asked)


def retrying(attempt: Callable[[], Result]) -> Result:
    pauses = iter(BACK_OFF_SECONDS)
    while True:
        try:
            return attempt()
        except (ClusterError, UnreachableError) as error:
            time.sleep(_pause_after(error, pauses))


def concurrently(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in order, with a few items under way at once and no more held in memory."""
    pool = ThreadPoolExecutor(CONCURRENT_REQUESTS)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > CONCURRENT_REQUESTS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
