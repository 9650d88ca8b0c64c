"""Cutting a batch in two, for a host that refuses it as too large, and joining the replies."""

from dataclasses import replace

from qidf.cluster.request import Json, Request


def halves(request: Request) -> tuple[Request, Request] | None:
    """None for a request that is no batch, or is a batch of one."""
    body = request.body
    if request.path.endswith("/_msearch") and isinstance(body, list) and len(body) > 2:
        # Each search is two lines.
        middle = len(body) // 4 * 2
        return replace(request, body=body[:middle]), replace(request, body=body[middle:])
    if isinstance(body, dict) and len(documents := body.get("docs", ())) > 1:
        middle = len(documents) // 2
        return replace(request, body=body | {"docs": documents[:middle]}), replace(
            request, body=body | {"docs": documents[middle:]}
        )
    return None


def joined(first: Json, second: Json) -> Json:
    key = "responses" if "responses" in first else "docs"
    return first | {key: first[key] + second[key]}
