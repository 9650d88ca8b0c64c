"""The gateway's processes. One keeps the lexicons fresh and the workers alive; the workers share its socket."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import socket
import ssl
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from aiohttp import web

from qidf.cluster.direct import Nodes, SyncNode
from qidf.errors import QidfError
from qidf.serve.gateway import Gateway, Readiness
from qidf.serve.listening import Address
from qidf.serve.records import QueryLog
from qidf.serve.served_index import upkeep_of
from qidf.serve.settings import GatewaySettings
from qidf.serve.upstream import LONGEST_HEADER

log = logging.getLogger(__name__)
#: How long requests get to finish after SIGTERM. Kubernetes kills a pod after 30 s.
DRAIN_SECONDS = 25
#: A worker that ends sooner than this after its start is replaced only after as long again.
RESTART_SECONDS = 1.0
TICK_SECONDS = 0.05


def serve(settings: GatewaySettings) -> None:
    """Serve until SIGTERM or Ctrl-C, and then let requests finish. A second Ctrl-C cuts them off."""
    signal.signal(signal.SIGTERM, _interrupt_once)
    _start_logging()
    _tls_context(settings)
    # This refuses a URL, a certificate or AWS credentials that would otherwise end each worker as it starts.
    Nodes(settings.connection, SyncNode, for_callers=False)
    if settings.query_log:
        QueryLog(settings.query_log).check()
    upkeeps = [upkeep_of(settings, index) for index in settings.indices]
    with ExitStack() as stack:
        listener = stack.enter_context(settings.listen.bind())
        # The workers import prometheus-client anew, and it reads this as they do.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="qidf-metrics-")
        )
        workers = Workers(settings, listener)
        stack.callback(workers.stop)
        with suppress(KeyboardInterrupt):
            workers.start()
            for upkeep in upkeeps:
                stack.enter_context(upkeep)
            address = Address(settings.listen.host, listener.getsockname()[1])
            names = ", ".join(f"`{index.name}`" for index in settings.indices)
            log.info("Serving %s on %s://%s", names, "https" if settings.tls_cert else "http", address)
            if settings.connection.aws_region and not settings.as_gateway:
                log.warning("Callers' SigV4 signatures do not survive a gateway. To sign for them, add --as-gateway.")
            workers.keep_alive()


def _interrupt_once(*_: object) -> None:
    """Some supervisors, such as `timeout`, signal the process and then its whole group."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


class Workers:
    def __init__(self, settings: GatewaySettings, listener: socket.socket) -> None:
        self._settings, self._listener = settings, listener
        # A fork would copy the upkeep's threads' locks.
        self._context = multiprocessing.get_context("spawn")
        self._can_rank = self._context.RawArray("b", settings.workers)
        self._processes: dict[int, BaseProcess] = {}
        self._started: dict[int, float] = {}

    def start(self) -> None:
        for number in range(self._settings.workers):
            self._start(number)

    def keep_alive(self) -> None:
        while True:
            wait([process.sentinel for process in self._processes.values()])
            for number, process in list(self._processes.items()):
                if not process.is_alive():
                    log.warning("Worker %s ended with status %s, and is being replaced.", process.pid, process.exitcode)
                    time.sleep(max(self._started[number] + RESTART_SECONDS - time.monotonic(), 0))
                    self._start(number)

    def stop(self) -> None:
        self._listener.close()
        try:
            for process in self._processes.values():
                process.terminate()
            for process in self._processes.values():
                process.join(DRAIN_SECONDS + 2)
        finally:
            for process in self._processes.values():
                process.kill()

    def _start(self, number: int) -> None:
        process = self._context.Process(target=_work, args=(self._settings, self._listener, self._can_rank, number))
        # Ctrl-C reaches the whole process group. A worker inherits this, and so waits to be told to stop.
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, before)
        self._processes[number], self._started[number] = process, time.monotonic()


def _work(settings: GatewaySettings, listener: socket.socket, can_rank: Any, number: int) -> None:
    """A worker process. `can_rank` is shared, with a flag for each worker."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    QidfError.names_flags = True
    _start_logging()
    # Replies decode into many small objects with no cycles, which the collector would keep rescanning.
    gc.freeze()
    gc.set_threshold(20_000)
    parent = multiprocessing.parent_process()
    assert parent

    def report(is_ready: bool) -> bool:
        can_rank[number] = is_ready
        return all(can_rank)

    def should_stop() -> bool:
        return stopping.is_set() or not parent.is_alive()

    if sys.platform == "win32":
        asyncio.run(_serve_requests(settings, listener, Readiness(report), should_stop))
    else:
        import uvloop

        uvloop.run(_serve_requests(settings, listener, Readiness(report), should_stop))


async def _serve_requests(
    settings: GatewaySettings, listener: socket.socket, readiness: Readiness, should_stop: Callable[[], bool]
) -> None:
    gateway = Gateway(settings, readiness)
    server = web.Server(
        gateway.handle,
        # Hanging up on the cluster is what makes it give up the search of a caller who has gone.
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        max_line_size=LONGEST_HEADER,
        max_field_size=LONGEST_HEADER,
    )
    accepting = await asyncio.get_running_loop().create_server(
        server, sock=listener, ssl=_tls_context(settings), backlog=1024
    )
    while not should_stop():
        readiness.report(gateway.searches.is_ready)
        await asyncio.sleep(TICK_SECONDS)
    readiness.is_stopping = True
    accepting.close()
    # aiohttp's own shutdown stops reading at once, and so would cut off a `_bulk` that is still arriving.
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_SECONDS):
            await asyncio.sleep(TICK_SECONDS)
            while gateway.requests_under_way or gateway.searches.waiting or any(map(_has_unsent, server.connections)):
                await asyncio.sleep(TICK_SECONDS)
    server.pre_shutdown()
    await server.shutdown(TICK_SECONDS)
    await gateway.close()


def _has_unsent(connection: web.RequestHandler) -> bool:
    return connection.transport is not None and connection.transport.get_write_buffer_size() > 0


def _tls_context(settings: GatewaySettings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except ssl.SSLError:
        raise QidfError("--tls-cert and --tls-key must be a certificate and its unencrypted key, in PEM.") from None
    return context


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_without_callers_words)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("qidf").setLevel(logging.INFO)


def _without_callers_words(record: logging.LogRecord) -> bool:
    """A library's exception may quote a malformed request, with its credentials. Only its type is logged."""
    if not record.name.startswith("qidf") and record.exc_info and record.exc_info[0]:
        record.msg, record.args = "A request failed in %s: %s", (record.name, record.exc_info[0].__name__)
        record.exc_info = None
    return True
