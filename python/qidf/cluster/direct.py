"""qidf's own connection, sync and async. `elastic_transport` checks for no product, so it serves both engines."""

import asyncio
import re
import ssl
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

import elastic_transport as et
from elastic_transport.client_utils import parse_cloud_id, url_to_node_config
from urllib3.exceptions import ConnectTimeoutError, InsecureRequestWarning

from qidf.cluster.connection import Connection
from qidf.cluster.process_local import LoopLocal, ProcessLocal
from qidf.cluster.request import Reply, Request
from qidf.cluster.signing import Payload, authorization, aws_signer
from qidf.cluster.tls import Tls, check_files
from qidf.errors import QidfError, UnreachableError

CONNECTIONS, ASYNC_CONNECTIONS = 16, 128
#: What a proxy answers for a node that is down, and a node that has lost its cluster.
NODE_DOWN_STATUSES = (502, 503, 504)


class FirstAlive(et.NodeSelector):
    """Stay with a node until it fails. Round robin would wait for a lost node again whenever its back-off ends."""

    def select(self, nodes: Sequence[et.BaseNode]) -> et.BaseNode:
        return nodes[0]


class Nodes:
    """One process's sockets to the nodes, and which of the nodes are alive."""

    def __init__(self, connection: Connection, kind: type[et.BaseNode], for_callers: bool) -> None:
        configs = _configs(connection)
        # A client certificate is a credential too, so other callers' requests go by sockets that show none.
        self.tls = Tls(connection, not for_callers) if any(one.scheme == "https" for one in configs) else None
        self.sign = aws_signer(connection) if connection.aws_region and not for_callers else None
        self._own = {
            (one.host, one.port, one.path_prefix): authorization(connection) or dict(one.headers) for one in configs
        }
        context = self.tls.context if self.tls else None
        bare = [replace(one, headers={}, ssl_context=context if one.scheme == "https" else None) for one in configs]
        self.pool = et.NodePool(list(dict.fromkeys(bare)), kind, node_selector_class=FirstAlive, randomize_nodes=False)
        self._lock = threading.Lock()

    def in_turn(self) -> Iterator[Any]:
        """A node to try, and another each time that the last could not be connected to."""
        for _ in range(len(self.pool)):
            with self._lock:
                node = self.pool.get()
            yield node
        urls = " or ".join(node.base_url for node in self.pool.all())
        raise UnreachableError(_cannot_reach(urls))

    def must_pin(self, node: et.BaseNode) -> bool:
        return bool(self.tls and self.tls.awaits_pin and node.scheme == "https")

    def pin(self, node: et.BaseNode) -> None:
        assert self.tls
        try:
            self.tls.pin(node.host, node.port)
        except ssl.SSLError as error:
            raise et.TlsError(str(error)) from None
        except OSError:
            raise NotConnectedError("") from None

    def headers(self, node: et.BaseNode, request: Request, payload: bytes | None) -> dict[str, str]:
        if request.credentials is not None:
            return {**request.credentials, **request.headers}
        return self.own_headers(node, request.method, request.target, payload, request.headers)

    def own_headers(
        self, node: et.BaseNode, method: str, target: str, payload: Payload, headers: dict[str, str]
    ) -> dict[str, str]:
        """`headers`, with the connection's own credentials."""
        headers = headers | self._own[node.host, node.port, node.path_prefix]
        return self.sign(method, node.base_url + target, payload, headers) if self.sign else headers

    def answered(self, node: et.BaseNode, reply: Reply) -> Reply:
        self.mark(node, alive=reply.status not in NODE_DOWN_STATUSES)
        return reply

    def failed(self, node: et.BaseNode, error: et.TransportError) -> None:
        """Raise, unless the request surely was not sent. Then even a change is safe to send to another node."""
        self.mark(node, alive=False)
        if isinstance(error, et.TlsError):
            raise QidfError(
                f"The TLS handshake with {node.base_url} failed: {error.message}. Give the cluster's CA with "
                "--ca-cert, or its fingerprint with --fingerprint, and any client certificate with --client-cert."
            ) from None
        # To urllib3, a refused connection is one kind of `ConnectTimeoutError`.
        if isinstance(error, NotConnectedError) or any(isinstance(one, ConnectTimeoutError) for one in error.errors):
            return
        if isinstance(error, et.ConnectionTimeout):
            raise UnreachableError(f"{node.base_url} did not answer in time. Check it, or raise --timeout.") from None
        raise UnreachableError(_cannot_reach(node.base_url)) from None

    def mark(self, node: et.BaseNode, alive: bool) -> None:
        if len(self.pool) > 1:
            with self._lock:
                (self.pool.mark_live if alive else self.pool.mark_dead)(node)


class NotConnectedError(et.ConnectionError):
    """No connection was made, so nothing was sent."""


def _cannot_reach(url: str) -> str:
    return f"Cannot reach {url}. Check --url (http or https, host and port) and that the cluster is up."


def _configs(connection: Connection) -> list[et.NodeConfig]:
    try:
        if connection.cloud_id and not connection.url:
            host, port = parse_cloud_id(connection.cloud_id).es_address or ("", -1)
            configs = [et.NodeConfig("https", host, port)]
        else:
            configs = [url_to_node_config(url, use_default_ports_for_scheme=True) for url in connection.urls or [""]]
    except ValueError:
        # The library's message would repeat the URL, with any password in it.
        raise QidfError("The cluster's URL or cloud id is not valid. Write a URL as https://host:9200.") from None
    check_files(connection)
    if (connection.fingerprint or connection.client_cert) and any(one.scheme != "https" for one in configs):
        raise QidfError("A fingerprint or a client certificate needs an https:// URL.")
    return [replace(one, request_timeout=connection.timeout, connections_per_node=CONNECTIONS) for one in configs]


def _secrets(connection: Connection) -> tuple[str, ...]:
    headers = (*(one.headers for one in _configs(connection)), authorization(connection))
    tokens = [value.partition(" ")[2] for some in headers for value in some.values()]
    in_urls = [urlsplit(url).password or "" for url in connection.urls]
    return tuple(filter(None, (*tokens, connection.api_key, connection.password, *in_urls, *map(unquote, in_urls))))


class SyncNode(et.Urllib3HttpNode):
    def __init__(self, config: et.NodeConfig) -> None:
        super().__init__(config)
        if context := config.ssl_context:
            # The library would add the public authorities to the context, and override its checks.
            vars(self.pool).update(
                ca_certs=None, cert_reqs=context.verify_mode, assert_hostname=None if context.check_hostname else False
            )
            if context.verify_mode == ssl.CERT_NONE:
                warnings.filterwarnings("ignore", f".*host '{re.escape(self.host)}'", InsecureRequestWarning)


class Direct:
    def __init__(self, connection: Connection) -> None:
        self.secrets = _secrets(connection)
        self._own = ProcessLocal(lambda: Nodes(connection, SyncNode, for_callers=False))
        self._callers = ProcessLocal(lambda: Nodes(connection, SyncNode, for_callers=True))

    def send(self, request: Request) -> Reply:
        nodes, payload = (self._own if request.credentials is None else self._callers).get(), request.payload
        turns = nodes.in_turn()
        while True:
            node = next(turns)
            try:
                if nodes.must_pin(node):
                    nodes.pin(node)
                headers = nodes.headers(node, request, payload)
                meta, raw = node.perform_request(request.method, request.target, payload, et.HttpHeaders(headers))
                return nodes.answered(node, Reply.decoded(meta.status, raw, meta.headers))
            except et.TransportError as error:
                nodes.failed(node, error)

    def close(self) -> None:
        for nodes in filter(None, (self._own.take(), self._callers.take())):
            for node in nodes.pool.all():
                node.close()


class AsyncNode(et.BaseNode):
    """The library's async node follows redirects, and rewrites the escapes in a URL after it has been signed."""

    def __init__(self, config: et.NodeConfig) -> None:
        import aiohttp

        super().__init__(config)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=ASYNC_CONNECTIONS, ssl=config.ssl_context or True),
            # A cookie that one caller is given must not go with the next one's request.
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept-encoding",),
            timeout=aiohttp.ClientTimeout(sock_connect=config.request_timeout, sock_read=config.request_timeout),
        )
        # Otherwise aiohttp sends a PUT or a DELETE again after a lost connection.
        self.session._retry_connection = False

    async def send(self, request: Request, payload: bytes | None, headers: dict[str, str]) -> Reply:
        import aiohttp
        from yarl import URL

        url = URL(self.base_url + request.target, encoded=True)
        try:
            # aiohttp's own limits do not cover sending the body.
            async with (
                asyncio.timeout(2 * (self.config.request_timeout or 0) or None),
                self.session.request(
                    request.method, url, data=payload, headers=headers, allow_redirects=False
                ) as reply,
            ):
                return Reply.decoded(reply.status, await reply.read(), reply.headers)
        except (aiohttp.ClientSSLError, ssl.SSLError) as error:
            raise et.TlsError(str(error.__cause__ or error)) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise NotConnectedError("") from None
        except TimeoutError:
            raise et.ConnectionTimeout("") from None
        except aiohttp.ClientError:
            raise et.ConnectionError("") from None


async def _close(nodes: Nodes) -> None:
    for node in nodes.pool.all():
        assert isinstance(node, AsyncNode)
        await node.session.close()


class AsyncDirect:
    def __init__(self, connection: Connection) -> None:
        self.secrets = _secrets(connection)
        self._own = LoopLocal(lambda: Nodes(connection, AsyncNode, for_callers=False), _close)
        self._callers = LoopLocal(lambda: Nodes(connection, AsyncNode, for_callers=True), _close)

    async def send(self, request: Request) -> Reply:
        nodes, payload = await (self._own if request.credentials is None else self._callers).get(), request.payload
        turns = nodes.in_turn()
        while True:
            node = next(turns)
            try:
                if nodes.must_pin(node):
                    await asyncio.to_thread(nodes.pin, node)
                if nodes.sign:
                    # Signing renews AWS credentials when they are due, and that blocks.
                    headers = await asyncio.to_thread(nodes.headers, node, request, payload)
                else:
                    headers = nodes.headers(node, request, payload)
                return nodes.answered(node, await node.send(request, payload, headers))
            except et.TransportError as error:
                nodes.failed(node, error)

    async def close(self) -> None:
        await self._own.close()
        await self._callers.close()
