"""Passing a request on and its reply back, streamed both ways, and the replies that the gateway makes itself."""

import re
from contextlib import suppress

import aiohttp
import orjson
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy

from qidf.serve.upstream import Body, Call

#: A body up to this size is passed on in one write, which is quicker than a stream.
SMALL_BYTES = 256 * 1024
#: These describe one connection, and not the message (RFC 9110, 7.6.1).
HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
)
#: How clients ask for the nodes' addresses: `/_nodes/http`, `/_nodes/_all/http`, `/_nodes/http,settings`.
SNIFFING = re.compile(r"/_nodes(?:/(?!stats/)[^/]+)?/(?:\w+(?:,|%2[cC]))*http(?:(?:,|%2[cC])\w+)*/?")


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in (*HOP_BY_HOP, *headers.get("connection", "").replace(",", " ").split()):
        kept.popall(name, None)
    return kept


def target_of(request: web.BaseRequest) -> str:
    """The path and the query alone, even where the request line names a host."""
    return request.raw_path if request.raw_path.startswith("/") else request.rel_url.raw_path_qs


async def body_of(request: web.BaseRequest, most: int | None = None) -> Body:
    """Read up to `most` bytes. By default, read a small body whole and nothing of another."""
    if not request.body_exists:
        return Body()
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    if most is None and not _is_small(request.content_length):
        return Body(rest=request.content)
    return await Body.read(request.content, most or SMALL_BYTES)


def _is_small(length: int | None) -> bool:
    return length is not None and length <= SMALL_BYTES


def readable(call: Call, body: bytes | None = None) -> Call:
    """The same call, but for a reply that is not compressed, and with any new body in place of the old."""
    headers = call.headers.copy()
    for name in ("accept-encoding", *(() if body is None else ("content-encoding", "content-length"))):
        headers.popall(name, None)
    return Call(call.method, call.target, headers, call.body if body is None else Body(body))


def whole_reply(reply: aiohttp.ClientResponse, body: bytes, more_headers: dict[str, str]) -> web.Response:
    return web.Response(status=reply.status, headers=_reply_headers(reply, more_headers), body=body)


def _reply_headers(reply: aiohttp.ClientResponse, more: dict[str, str]) -> CIMultiDict[str]:
    headers = end_to_end(reply.headers)
    headers.update(more)
    headers.setdefault("Server", "qidf")
    return headers


async def relayed(
    request: web.BaseRequest, reply: aiohttp.ClientResponse, more_headers: dict[str, str]
) -> web.StreamResponse:
    """Raises `aiohttp.ClientError` only if the reply broke off before the caller was sent any of it."""
    async with reply:
        if _is_small(reply.content_length) or reply.content.is_eof():
            return whole_reply(reply, await reply.content.read(), more_headers)
        response = web.StreamResponse(status=reply.status, headers=_reply_headers(reply, more_headers))
        try:
            await response.prepare(request)
            while chunk := await reply.content.readany():
                await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError):
            # Ending the reply in good order would pass a part of it off as the whole.
            if request.transport:
                request.transport.abort()
        return response


def with_gateway_addresses(nodes_info: bytes, request: web.BaseRequest) -> bytes:
    """A list of nodes in which each has the address that the caller used, so that sniffing stays on the gateway."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        info, url = orjson.loads(nodes_info), request.url
        address = f"{url.host_subcomponent}:{url.port}"
        for node in info["nodes"].values():
            for key, value in (("publish_address", address), ("bound_address", [address])):
                if key in node.get("http", ()):
                    node["http"][key] = value
        return orjson.dumps(info)
    return nodes_info


def error_reply(status: int, kind: str, reason: str, headers: dict[str, str] | None = None) -> web.Response:
    """In the engines' own shape, so that clients raise their usual errors."""
    cause = {"type": kind, "reason": reason}
    return json_reply(status, {"error": {"root_cause": [cause], **cause}, "status": status}, headers)


def json_reply(status: int, body: object, headers: dict[str, str] | None = None) -> web.Response:
    headers = {"Server": "qidf", **(headers or {})}
    return web.Response(status=status, body=orjson.dumps(body), content_type="application/json", headers=headers)
