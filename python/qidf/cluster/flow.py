"""Work that needs the cluster but does no I/O itself, and the drivers that do the I/O for it.

A flow is a generator. It yields requests that are safe to repeat and receives their replies, or it yields a future to
wait for. A failure is raised inside it, at the `yield`. So blocking and async callers share all of its logic, and each
sends the requests with credentials of its own.
"""

from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from more_itertools import flatten

from qidf.cluster.client import CONCURRENT_REQUESTS, concurrently
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import msearch_request, requestfuls
from qidf.errors import QidfError

Item = TypeVar("Item")
Result = TypeVar("Result")
Flow = Generator[Sequence[Request] | Future[Any], Any, Result]


def searches(index: str, pairs: Sequence[tuple[Json, Json]], per_request: int = 50, keep: str = "") -> Flow[list[Json]]:
    """The replies to (header, body) pairs, in order. `keep` is a `filter_path` for `_msearch`."""
    replies: list[Json]
    if len(pairs) == 1 and not keep:
        replies = yield [Request("POST", path(index, "_search"), *pairs[0])]
    else:
        replies = yield [msearch_request(index, batch, keep) for batch in requestfuls(pairs, per_request)]
        replies = list(flatten(reply["responses"] for reply in replies))
    return replies


def run(flow: Flow[Result], read: Callable[[Request], Json]) -> Result:
    """`read` sends one request, as `Cluster.read` does."""
    try:
        step = next(flow)
        while True:
            try:
                if isinstance(step, Future):
                    outcome = step.result()
                else:
                    outcome = list(concurrently(read, step) if len(step) > 1 else map(read, step))
            except QidfError as error:
                step = flow.throw(error)
            else:
                step = flow.send(outcome)
    except StopIteration as end:
        result: Result = end.value
        return result


async def run_async(flow: Flow[Result], read: Callable[[Request], Awaitable[Json]]) -> Result:
    """`read` sends one request, as `AsyncCluster.read` does."""
    import asyncio

    try:
        step = next(flow)
        while True:
            try:
                if isinstance(step, Future):
                    outcome = await asyncio.wrap_future(step)
                else:
                    outcome = await gathered(read, step)
            except QidfError as error:
                step = flow.throw(error)
            else:
                step = flow.send(outcome)
    except StopIteration as end:
        result: Result = end.value
        return result


async def gathered(
    work: Callable[[Item], Awaitable[Result]], items: Sequence[Item], at_once: int = CONCURRENT_REQUESTS
) -> list[Result]:
    """The results in order. The first failure cancels the rest."""
    import asyncio

    if len(items) == 1:
        return [await work(items[0])]
    turns = asyncio.Semaphore(at_once)

    async def in_turn(item: Item) -> Result:
        async with turns:
            return await work(item)

    tasks = [asyncio.create_task(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
