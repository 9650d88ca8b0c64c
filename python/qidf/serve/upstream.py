"""The gateway's connections to the cluster, for requests whose bodies and replies it does not hold whole."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import parse_qsl, quote, urlencode

import aiohttp
import elastic_transport as et
from multidict import CIMultiDict
from yarl import URL

from qidf.cluster.connection import Connection
from qidf.cluster.direct import Nodes, NotConnectedError
from qidf.errors import UnreachableError

CONNECT_SECONDS = 10
#: The reply to a long `_reindex` can carry a warning header for each batch.
MOST_HEADERS, LONGEST_HEADER = 10_000, 64 * 1024
#: A body that is to be signed waits on disk from this size.
SPOOLED_BYTES = 1024 * 1024
#: The largest request that Amazon OpenSearch Service takes.
LARGEST_SIGNED_BYTES = 100 * 1024 * 1024


class TooLargeToSignError(Exception):
    pass


@dataclass
class Body:
    """What has been read of a body, and the stream that holds the rest, if there is more."""

    head: bytes = b""
    rest: aiohttp.StreamReader | None = None

    @classmethod
    async def read(cls, stream: aiohttp.StreamReader, most: int) -> "Body":
        """Stops once it holds more than `most` bytes."""
        chunks, size = [], 0
        while size <= most and not stream.at_eof():
            chunks.append(await stream.readany())
            size += len(chunks[-1])
        return cls(b"".join(chunks), None if stream.at_eof() else stream)

    async def chunks(self) -> AsyncIterator[bytes]:
        if self.head:
            yield self.head
        while self.rest and (chunk := await self.rest.readany()):
            yield chunk


@dataclass
class Call:
    """A request on its way to the cluster."""

    method: str
    #: The path and the query, escaped as the caller escaped them.
    target: str
    headers: CIMultiDict[str]
    body: Body


class StreamingNode(et.BaseNode):
    """It adds no header, decodes nothing, and waits for as long as the caller does."""

    def __init__(self, config: et.NodeConfig) -> None:
        super().__init__(config)
        self.url = self.base_url
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=config.ssl_context or True),
            # A cookie that one caller is given must not go with the next one's request.
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            timeout=aiohttp.ClientTimeout(sock_connect=min(config.request_timeout or CONNECT_SECONDS, CONNECT_SECONDS)),
            auto_decompress=False,
            max_headers=MOST_HEADERS,
            max_field_size=LONGEST_HEADER,
        )
        # It would send a PUT or a DELETE again after a lost connection.
        self.session._retry_connection = False

    async def open(
        self, method: str, target: str, headers: CIMultiDict[str], data: bytes | AsyncIterator[bytes] | None
    ) -> aiohttp.ClientResponse:
        url = URL(self.url + target, encoded=True)
        try:
            return await self.session.request(method, url, headers=headers, data=data, allow_redirects=False)
        except (aiohttp.ClientSSLError, ssl.SSLError) as error:
            raise et.TlsError(str(error.__cause__ or error)) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise NotConnectedError("") from None
        except aiohttp.ClientError:
            raise UnreachableError(f"{self.url} hung up, or sent a reply that is not HTTP.") from None


class Upstream:
    """Make it inside the event loop. Unless `as_gateway`, nothing that it sends holds a credential of the gateway's."""

    def __init__(self, connection: Connection, as_gateway: bool) -> None:
        self._nodes, self._as_gateway = Nodes(connection, StreamingNode, for_callers=not as_gateway), as_gateway
        self.has_path_prefix = any(node.path_prefix for node in self._nodes.pool.all())

    async def open(self, call: Call) -> aiohttp.ClientResponse:
        """Send a request once, and return its reply with the body unread. Raises `QidfError` where none came."""
        with ExitStack() as stack:
            spool = None
            if self._nodes.sign:
                spool = stack.enter_context(SpooledTemporaryFile(SPOOLED_BYTES))
                await _fill(spool, call)
            turns = self._nodes.in_turn()
            while True:
                node: StreamingNode = next(turns)
                try:
                    if self._nodes.must_pin(node):
                        await asyncio.to_thread(self._nodes.pin, node)
                    reply = await (self._open_signed(node, call, spool) if spool else self._open_plain(node, call))
                    self._nodes.mark(node, alive=True)
                    return reply
                except et.TransportError as error:
                    self._nodes.failed(node, error)

    async def _open_plain(self, node: StreamingNode, call: Call) -> aiohttp.ClientResponse:
        headers = call.headers
        if self._as_gateway:
            headers = headers.copy()
            headers.update(self._nodes.own_headers(node, call.method, call.target, None, {}))
        data = call.body.chunks() if call.body.rest else call.body.head or None
        return await node.open(call.method, call.target, headers, data)

    async def _open_signed(self, node: StreamingNode, call: Call, spool: IO[bytes]) -> aiohttp.ClientResponse:
        path, _, query = call.target.partition("?")
        # SigV4 signs a query with all of its punctuation escaped.
        target = f"{path}?{urlencode(parse_qsl(query, keep_blank_values=True), quote_via=quote)}" if query else path
        headers = CIMultiDict(pair for pair in call.headers.items() if not pair[0].lower().startswith("x-amz-"))
        spool.seek(0)
        # Signing reads the whole body, and renews AWS credentials when they are due.
        headers.update(await asyncio.to_thread(self._nodes.own_headers, node, call.method, target, spool, {}))
        return await node.open(call.method, target, headers, _replay(spool) if "content-length" in headers else None)

    async def close(self) -> None:
        for node in self._nodes.pool.all():
            assert isinstance(node, StreamingNode)
            await node.session.close()


async def _fill(spool: IO[bytes], call: Call) -> None:
    """A signature covers the body's hash, and is sent before the body."""
    async for chunk in call.body.chunks():
        spool.write(chunk)
        if spool.tell() > LARGEST_SIGNED_BYTES:
            raise TooLargeToSignError
    if spool.tell():
        call.headers["content-length"] = str(spool.tell())


async def _replay(spool: IO[bytes]) -> AsyncIterator[bytes]:
    while not spool.closed and (chunk := spool.read(SPOOLED_BYTES)):
        yield chunk
