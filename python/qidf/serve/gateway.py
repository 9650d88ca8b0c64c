"""One worker's handling of requests: who may call, the gateway's own paths, and what is passed on."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from qidf.errors import QidfError
from qidf.serve import relaying
from qidf.serve.listening import carries_token, is_token, names_loopback
from qidf.serve.ranked_search import Outcome, RankedSearches
from qidf.serve.records import Metrics, Warnings
from qidf.serve.relaying import error_reply, json_reply
from qidf.serve.searches import LARGEST_BODY_BYTES, SEARCH_PATH
from qidf.serve.served_index import upkeep_of
from qidf.serve.settings import GatewaySettings
from qidf.serve.upstream import LARGEST_SIGNED_BYTES, Body, Call, TooLargeToSignError, Upstream

TOKEN_HEADER, PRODUCT_HEADER = "X-Qidf-Token", "X-Elastic-Product"
READY_SECONDS = 2


@dataclass
class Readiness:
    """Shared between the workers, since a caller's next request may reach any of them."""

    #: Records whether this worker can rank, and returns whether they all can.
    report: Callable[[bool], bool]
    is_stopping: bool = False


class Gateway:
    """Make it inside the event loop."""

    def __init__(self, settings: GatewaySettings, readiness: Readiness) -> None:
        self._settings, self._readiness, self._warnings = settings, readiness, Warnings()
        self._upstream = Upstream(settings.connection, settings.as_gateway)
        self._metrics = Metrics({index.name: upkeep_of(settings, index) for index in settings.indices})
        self.searches = RankedSearches(settings, self._upstream, self._metrics, self._warnings)
        #: Some clients check this header of the cluster's on every reply, so the gateway's errors repeat it.
        self._product: dict[str, str] = {}
        self.requests_under_way = 0

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.requests_under_way += 1
        try:
            response = await self._respond(request)
            if self._readiness.is_stopping:
                response.force_close()
            return response
        finally:
            self.requests_under_way -= 1

    async def close(self) -> None:
        await self.searches.close()
        await self._upstream.close()

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        started, target = time.perf_counter(), relaying.target_of(request)
        path = target.partition("?")[0]
        if path == "/_qidf/live":
            return json_reply(200, {"live": True})
        if path == "/_qidf/ready":
            return await self._ready()
        headers = relaying.end_to_end(request.headers)
        if refusal := self._refusal(request, path, headers):
            return refusal
        if path == "/_qidf/metrics":
            return web.Response(body=self._metrics.exposition(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
        is_search = request.method in ("GET", "POST") and SEARCH_PATH.fullmatch(path) is not None
        is_on = headers.get("X-Qidf", "").strip().lower() != "off"
        body = await relaying.body_of(request, LARGEST_BODY_BYTES if is_search and is_on else None)
        call, outcome = Call(request.method, target, headers, body), Outcome("other")
        if is_search:
            outcome = await self.searches.attempt(call) if is_on else Outcome("passed", "off")
        if outcome.response is not None:
            response: web.StreamResponse = outcome.response
        else:
            sniffs = is_on and request.method == "GET" and relaying.SNIFFING.fullmatch(path) is not None
            response = await self._pass_on(request, call, {"X-Qidf": outcome.name} if is_search else {}, sniffs)
        seconds = time.perf_counter() - started
        self._metrics.time_request(outcome.name, seconds)
        if is_search:
            self.searches.record(outcome, response.status, seconds)
        return response

    def _refusal(self, request: web.BaseRequest, path: str, headers: CIMultiDict[str]) -> web.Response | None:
        """Also takes from `headers` what was meant for the gateway alone."""
        if token := self._settings.token:
            has_token = is_token(headers.popall(TOKEN_HEADER, [""])[0], token)
            if carries_token(headers.get("Authorization", ""), token):
                del headers["Authorization"]
            elif not has_token:
                reason = f"qidf's gateway needs its token: in {TOKEN_HEADER}, or as a bearer token or a password."
                return error_reply(401, "security_exception", reason, {"WWW-Authenticate": 'Basic realm="qidf"'})
        elif self._settings.as_gateway and ("Origin" in request.headers or not names_loopback(request.host)):
            reason = "With no token, qidf's gateway lends its credentials to programs on its own machine, not to pages."
            return error_reply(403, "security_exception", reason)
        if self._settings.as_gateway:
            headers.popall("Authorization", None)
        # A proxy in front of the cluster would resolve `..`, and so leave the prefix that the cluster is under.
        leaves_prefix = self._upstream.has_path_prefix and ".." in unquote(path).replace("\\", "/").split("/")
        if request.method == "CONNECT" or not path.startswith("/") or leaves_prefix:
            return error_reply(400, "illegal_argument_exception", "qidf's gateway serves only paths of its cluster.")
        return None

    async def _pass_on(
        self, request: web.BaseRequest, call: Call, more_headers: dict[str, str], sniffs: bool
    ) -> web.StreamResponse:
        try:
            reply = await self._upstream.open(relaying.readable(call) if sniffs else call)
            if PRODUCT_HEADER in reply.headers:
                self._product[PRODUCT_HEADER] = reply.headers[PRODUCT_HEADER]
            if not sniffs:
                return await relaying.relayed(request, reply, more_headers)
            async with reply:
                nodes = relaying.with_gateway_addresses(await reply.read(), request)
                return relaying.whole_reply(reply, nodes, {"Content-Length": str(len(nodes))})
        except TooLargeToSignError:
            reason = f"qidf's gateway signs requests of up to {LARGEST_SIGNED_BYTES >> 20} MiB."
            return error_reply(413, "content_too_long_exception", reason, more_headers | self._product)
        except (QidfError, aiohttp.ClientError) as error:
            self._metrics.unreachable.inc()
            self._warnings.warn(str(error) if isinstance(error, QidfError) else "The cluster's reply broke off.")
            reason = "qidf's gateway got no reply from the cluster. It has not sent the request again."
            return error_reply(502, "cluster_unreachable_exception", reason, more_headers | self._product)

    async def _ready(self) -> web.Response:
        state = {
            "lexicons": self._readiness.report(self.searches.is_ready),
            "cluster": await self._cluster_answers(),
            "accepting": not self._readiness.is_stopping,
        }
        return json_reply(200 if all(state.values()) else 503, {"ready": all(state.values()), **state})

    async def _cluster_answers(self) -> bool:
        """A refusal is an answer too, so this needs no rights."""
        try:
            async with asyncio.timeout(READY_SECONDS):
                async with await self._upstream.open(Call("GET", "/", CIMultiDict(), Body())) as reply:
                    await reply.read()
                    return reply.status < 500
        except (QidfError, aiohttp.ClientError, TimeoutError):
            return False
