"""The engines' error replies, turned into messages that name the cause and the next step."""

from contextlib import suppress
from typing import Any

from qidf.cluster.request import Json, Reply, Request
from qidf.errors import ClusterError

#: For each endpoint: Elasticsearch's privilege, and OpenSearch's permission.
PRIVILEGES = {
    "GET /": ("cluster privilege `monitor`", "cluster:monitor/main"),
    "GET": ("`view_index_metadata`", "indices:admin/get"),
    "_search": ("`read`", "indices:data/read/search"),
    "_msearch": ("`read`", "indices:data/read/msearch"),
    "_mget": ("`read`", "indices:data/read/mget"),
    "_field_caps": ("`read`", "indices:data/read/field_caps"),
    "_termvectors": ("`read`", "indices:data/read/tv"),
    "_mtermvectors": ("`read`", "indices:data/read/mtv"),
    "_resolve": ("`view_index_metadata`", "indices:admin/resolve/index"),
    "_alias": ("`view_index_metadata`", "indices:admin/aliases/get"),
    "GET _settings": ("`view_index_metadata`", "indices:monitor/settings/get"),
    "_stats": ("`monitor`", "indices:monitor/stats"),
    "_settings": ("`manage`", "indices:admin/settings/update"),
    "_aliases": ("`manage`, also on names that begin with the index's", "indices:admin/aliases"),
    "_close": ("`manage`", "indices:admin/close*"),
    "_open": ("`manage`", "indices:admin/open"),
    "_block": ("`manage`", "indices:admin/block/add*"),
    "_clone": ("`manage`, also on names that begin with the index's", "indices:admin/resize"),
    "DELETE": ("`manage`, also on names that begin with the index's", "indices:admin/delete"),
    "_refresh": ("`maintenance`", "indices:admin/refresh*"),
    "PUT _cluster": ("cluster privilege `manage`", "cluster:admin/settings/update"),
}
CLUSTER_MONITOR = ("cluster privilege `monitor`", "cluster_monitor")
#: A caller's header that is shorter than this is a name, such as a tenant's, and masking it would garble a message.
SHORTEST_SECRET = 8


def _privilege(request: Request) -> tuple[str, str]:
    endpoint = next((part for part in request.path.split("/") if part.startswith("_")), "")
    keys = (f"{request.method} {request.path}", f"{request.method} {endpoint}".strip(), endpoint)
    return next((PRIVILEGES[key] for key in keys if key in PRIVILEGES), CLUSTER_MONITOR)


def _cause(error: Any) -> tuple[str, str]:
    """The type and the reason of an error object, from the innermost causes that the engine gives."""
    if not isinstance(error, dict):
        return "", " ".join(str(error).split())[:300]
    if error.get("failed_shards"):
        return _cause(error["failed_shards"][0]["reason"])
    reason = str(error.get("reason") or error.get("message") or error.get("Message") or "")[:600]
    deeper = _cause(error["caused_by"])[1] if "caused_by" in error else ""
    return error.get("type", ""), reason if deeper in reason else f"{reason}: {deeper}"


def failure(request: Request, status: int, reply: Any, secrets: tuple[str, ...]) -> ClusterError:
    error = reply.get("error", reply) if isinstance(reply, dict) else reply
    kind, reason = _cause(error)
    callers = (value.rpartition(" ")[2] for value in (request.credentials or {}).values())
    for secret in (*secrets, *(value for value in callers if len(value) >= SHORTEST_SECRET)):
        reason = reason.replace(secret, "***")
    call = f"{request.method} {request.path[:120]}"
    index = error.get("index", "") if isinstance(error, dict) else ""
    if status == 401:
        message = "The cluster did not accept the credentials (401). Check --api-key, or --username and --password."
    elif status == 403 and kind != "cluster_block_exception":
        elastic, opensearch = _privilege(request)
        message = (
            f"The cluster forbids {call} (403): {reason}. It needs {elastic} on Elasticsearch, or "
            f"`{opensearch}` on OpenSearch. docs/connecting.md lists the roles."
        )
    elif kind == "index_not_found_exception":
        message = f"There is no index or alias `{index}`. Check the name; GET _cat/indices lists them."
    elif kind == "index_closed_exception":
        message = f"The index `{index}` is closed. `qidf status {index}` says whether qidf closed it."
    elif status == 400 and "preference" in reason and "_shards:" in f"{request.params}{request.body}":
        message = (
            f"This host takes no `preference` ({reason.rstrip('.')}), so the shards of an index cannot be read one by "
            "one. Use an index of one shard, or `qidf search`."
        )
    elif status == 413:
        message = (
            f"The host refuses {call} as too large (413), at {len(request.payload or b''):,} bytes. "
            "Raise the limit on a request's size in the cluster, or in the proxy in front of it."
        )
    elif status < 400:
        message = f"The reply to {call} is not a search engine's: {reason[:120]}. Check --url and its path."
    else:
        message = f"{call} failed ({status}{' ' if kind else ''}{kind}): {reason.rstrip('.')}."
        if status == 429 or status >= 500:
            message += " Check the cluster's health, and try again."
    return ClusterError(message, status, kind)


def refusal(request: Request, reply: Reply, secrets: tuple[str, ...]) -> ClusterError:
    """The error for a reply whose status is not a success, or whose body is not JSON."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    error = failure(request, reply.status, reply.body, secrets)
    with suppress(InvalidHeader):
        error.retry_after = Retry().parse_retry_after(reply.headers.get("retry-after", "0"))
    return error


def incompleteness(request: Request, reply: Json, secrets: tuple[str, ...]) -> ClusterError | None:
    """Why a reply of status 200 is not a whole answer, if it is not."""
    for part in reply.get("responses") or reply.get("docs") or [reply]:
        if "error" in part:
            rejected = any(word in str(part["error"]) for word in ("rejected", "circuit_breaking", "no_shard"))
            return failure(request, part.get("status", 503 if rejected else 500), part, secrets)
        shards = part.get("_shards", {})
        # A search counts a shard that is away as neither successful nor failed. Only searches report `skipped`.
        missing = shards["total"] - shards["successful"] if "skipped" in shards else 0
        if lost := max(shards.get("failed", 0), missing):
            kind, detail = _cause(shards["failures"][0].get("reason") if shards.get("failures") else "not available")
            reason = f"{lost} of {shards['total']} shards failed ({detail})"
            # One index of several may refuse what the others take. Trying again would not help.
            if kind in ("illegal_argument_exception", "query_shard_exception"):
                return failure(request, 400, {"type": kind, "reason": reason}, secrets)
            return failure(request, 503, reason, secrets)
        if part.get("timed_out"):
            return failure(request, 504, "it timed out, so its answer is partial", secrets)
    return None
