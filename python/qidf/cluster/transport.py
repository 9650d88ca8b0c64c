"""The seam between qidf's requests and whatever carries them: its own connection, or the user's client."""

from typing import Protocol

from qidf.cluster import user_clients
from qidf.cluster.connection import Connection
from qidf.cluster.request import Reply, Request
from qidf.errors import QidfError


class Transport(Protocol):
    #: Strings that must not appear in any message.
    secrets: tuple[str, ...]

    def send(self, request: Request) -> Reply:
        """Sends once, and raises `UnreachableError` where no reply came."""

    def close(self) -> None:
        """Closes the sockets that qidf opened. A later request opens others."""


class AsyncTransport(Protocol):
    secrets: tuple[str, ...]

    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


def transport_for(source: object) -> Transport:
    if connection := connection_in(source):
        from qidf.cluster.direct import Direct

        return Direct(connection)
    if _is_a(source, "elasticsearch.Elasticsearch") and hasattr(source, "options"):
        return user_clients.ElasticsearchClient(source)
    if _is_a(source, "opensearchpy.OpenSearch"):
        return user_clients.OpenSearchClient(source)
    raise _unusable(source, "", "An async client needs `qidf.AsyncSearcher`.")


def async_transport_for(source: object) -> AsyncTransport:
    if connection := connection_in(source):
        from qidf.cluster.direct import AsyncDirect

        return AsyncDirect(connection)
    if _is_a(source, "elasticsearch.AsyncElasticsearch") and hasattr(source, "options"):
        return user_clients.AsyncElasticsearchClient(source)
    if _is_a(source, "opensearchpy.AsyncOpenSearch"):
        return user_clients.AsyncOpenSearchClient(source)
    raise _unusable(source, "Async", "A sync client needs `qidf.Searcher`.")


def connection_in(source: object) -> Connection | None:
    urls = isinstance(source, list | tuple) and all(isinstance(url, str) for url in source)
    if source is None or isinstance(source, str) or (source and urls):
        return Connection(url=source).with_environment()  # type: ignore[arg-type]
    return source if isinstance(source, Connection) else None


def _is_a(source: object, name: str) -> bool:
    """By name, since neither client need be installed."""
    return any(f"{kind.__module__.partition('.')[0]}.{kind.__name__}" == name for kind in type(source).__mro__)


def _unusable(source: object, prefix: str, hint: str) -> QidfError:
    return QidfError(
        f"Cannot connect through a {type(source).__name__}. Pass a URL, a qidf.Connection, an "
        f"`{prefix}Elasticsearch` client (version 8 or later) or an `{prefix}OpenSearch` client. {hint}"
    )
