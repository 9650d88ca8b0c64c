"""Sending requests: retries, whole answers, and bounded concurrency."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from qidf.cluster.engine import Engine
from qidf.cluster.failures import failure, incompleteness
from qidf.cluster.request import Json, Request
from qidf.cluster.transport import transport_for
from qidf.errors import ClusterError, UnreachableError

BACK_OFF_SECONDS = (0.1, 0.4, 1.6)
PASSING_STATUSES = (429, 502, 503, 504)
CONCURRENT_REQUESTS = 3

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cluster:
    def __init__(self, source: object = None) -> None:
        self._transport = transport_for(source)

    @cached_property
    def engine(self) -> Engine:
        return Engine.from_banner(self.read(Request("GET", "/")))

    def send(self, request: Request) -> Json:
        """Send a request once."""
        status, reply = self._transport.send(request)
        if status >= 300 or not isinstance(reply, dict):
            raise failure(request, status, reply, self._transport.secrets)
        return reply

    def send_whole(self, request: Request) -> Json:
        """Send a request once, and refuse a partial answer."""
        reply = self.send(request)
        if error := incompleteness(request, reply, self._transport.secrets):
            raise error
        return reply

    def read(self, request: Request) -> Json:
        """Send a request that is safe to repeat, until the answer is whole or the retries run out."""
        # Replies keyed by index name have no shards to count, and an index may be called `docs`.
        send = self.send if request.method == "GET" and "_stats" not in request.path else self.send_whole
        return retrying(lambda: send(request))

    def read_if_allowed(self, request: Request) -> Json | None:
        """As `read`, but None where the host or the user's role withholds the API."""
        try:
            return self.read(request)
        except ClusterError as error:
            if error.unavailable:
                return None
            raise


def connect(source: object) -> Cluster:
    return source if isinstance(source, Cluster) else Cluster(source)


def retrying(attempt: Callable[[], Result]) -> Result:
    for pause in BACK_OFF_SECONDS:
        try:
            return attempt()
        except (ClusterError, UnreachableError) as error:
            if isinstance(error, ClusterError) and error.status not in PASSING_STATUSES:
                raise
        time.sleep(pause)
    return attempt()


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
