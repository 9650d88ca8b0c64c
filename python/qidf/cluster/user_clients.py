"""Sending through the user's own `elasticsearch` or `opensearch-py` client, sync or async.

qidf takes the client's settings, credentials and classes, but opens sockets of its own in each process. The client's
may have been opened before a fork, even one from before qidf was called, and another process may be reading them.
"""

import copy
import inspect
import threading
from typing import Any

from qidf.cluster.process_local import LoopLocal, ProcessLocal
from qidf.cluster.request import Reply, Request
from qidf.errors import QidfError, UnreachableError

#: `opensearch-py` keeps a reply's headers only where it does not raise for the status.
ERROR_STATUSES = range(300, 600)


def _unreachable(error: Exception) -> UnreachableError:
    return UnreachableError(f"The client cannot reach the cluster ({type(error).__name__}).")


def _check_own_credentials(request: Request) -> None:
    if request.credentials is not None:
        raise QidfError("A client always signs in as itself. To send a caller's credentials, connect by a URL.")


def _elasticsearch_copy(client: Any) -> Any:
    transport, pool = copy.copy(client.transport), client.transport.node_pool
    transport.node_pool = type(pool)(
        [node.config for node in pool.all()],
        node_class=pool.node_class,
        dead_node_backoff_factor=pool.dead_node_backoff_factor,
        max_dead_node_backoff=pool.max_dead_node_backoff,
        node_selector_class=type(pool.node_selector),
    )
    if inspect.iscoroutinefunction(transport.close):
        # The transport takes the running loop on its next call.
        transport._loop = transport._sniffing_task = None
    else:
        transport._sniffing_lock = threading.Lock()
    # Only qidf knows which of its requests are safe to repeat.
    twin = client.options(max_retries=0)
    twin._transport = transport
    return twin


def _ask_elasticsearch(client: Any, request: Request) -> Any:
    _check_own_credentials(request)
    return client.perform_request(
        request.method, request.path, params=request.query, headers=request.headers, body=request.payload
    )


def _reply_in_elasticsearch_error(error: Exception) -> Reply:
    from elastic_transport import TransportError
    from elasticsearch import ApiError

    if isinstance(error, ApiError):
        return Reply(error.meta.status, error.message if error.meta.status < 300 else error.body, error.meta.headers)
    if isinstance(error, TransportError):
        raise _unreachable(error) from error
    raise error


class ElasticsearchClient:
    """Version 8 or later."""

    secrets: tuple[str, ...] = ()

    def __init__(self, client: Any) -> None:
        self._client = ProcessLocal(lambda: _elasticsearch_copy(client))

    def send(self, request: Request) -> Reply:
        try:
            reply = _ask_elasticsearch(self._client.get(), request)
        except Exception as error:
            return _reply_in_elasticsearch_error(error)
        return Reply(reply.meta.status, reply.body, reply.meta.headers)

    def close(self) -> None:
        if client := self._client.take():
            client.transport.close()


class AsyncElasticsearchClient:
    secrets: tuple[str, ...] = ()

    def __init__(self, client: Any) -> None:
        self._client = LoopLocal(lambda: _elasticsearch_copy(client), lambda twin: twin.transport.close())

    async def send(self, request: Request) -> Reply:
        try:
            reply = await _ask_elasticsearch(await self._client.get(), request)
        except Exception as error:
            return _reply_in_elasticsearch_error(error)
        return Reply(reply.meta.status, reply.body, reply.meta.headers)

    async def close(self) -> None:
        await self._client.close()


def _opensearch_copy(client: Any) -> Any:
    """A pool of connections like the client's own."""
    from opensearchpy.connection_pool import DummyConnectionPool

    transport = client.transport
    # An async client makes its connections on its first call.
    made = list(getattr(transport.connection_pool, "connection_opts", ())) or [(None, h) for h in transport.hosts]
    options = {name: value for name, value in transport.kwargs.items() if name != "loop"}
    # Older versions of the client have neither.
    options |= {name: value for name in ("metrics", "pool_maxsize") if (value := getattr(transport, name, None))}
    connections = []
    for old, host in made:
        new = transport.connection_class(**options | host)
        if old is not None:
            # Users renew a token by changing these in place.
            holder = new.session if hasattr(getattr(new, "session", None), "mount") else new
            holder.headers = old.headers
            if holder is not new:
                holder.auth = old.session.auth
        connections.append((new, host))
    return (transport.connection_pool_class if len(made) > 1 else DummyConnectionPool)(connections, **options)


def _ask_opensearch(connection: Any, request: Request) -> Any:
    _check_own_credentials(request)
    # Not through the client's transport, which would repeat a change.
    return connection.perform_request(
        request.method, request.path, request.query, request.payload, headers=request.headers, ignore=ERROR_STATUSES
    )


def _reply_in_opensearch_error(pool: Any, connection: Any, error: Exception) -> Reply:
    from opensearchpy import TransportError

    if not isinstance(error, TransportError):
        raise error
    if isinstance(error.status_code, int):
        return Reply(error.status_code, error.info or error.error, {})
    pool.mark_dead(connection)
    raise _unreachable(error) from error


class OpenSearchClient:
    secrets: tuple[str, ...] = ()

    def __init__(self, client: Any) -> None:
        self._pool = ProcessLocal(lambda: _opensearch_copy(client))

    def send(self, request: Request) -> Reply:
        connection = (pool := self._pool.get()).get_connection()
        try:
            status, headers, raw = _ask_opensearch(connection, request)
        except Exception as error:
            return _reply_in_opensearch_error(pool, connection, error)
        pool.mark_live(connection)
        return Reply.decoded(status, raw, headers)

    def close(self) -> None:
        if pool := self._pool.take():
            pool.close()


async def _close_opensearch(pool: Any) -> None:
    for connection, _ in pool.connection_opts:
        await connection.close()


class AsyncOpenSearchClient:
    secrets: tuple[str, ...] = ()

    def __init__(self, client: Any) -> None:
        self._pool = LoopLocal(lambda: _opensearch_copy(client), _close_opensearch)

    async def send(self, request: Request) -> Reply:
        connection = (pool := await self._pool.get()).get_connection()
        try:
            status, headers, raw = await _ask_opensearch(connection, request)
        except Exception as error:
            return _reply_in_opensearch_error(pool, connection, error)
        pool.mark_live(connection)
        return Reply.decoded(status, raw, headers)

    async def close(self) -> None:
        await self._pool.close()
