"""Cutting a batch in two, for a host that refuses it as too large, and joining the replies."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from qidf.cluster.request import Json, Request


def halves(request: Request) -> tuple[Request, Request] | None:
    """None for a request that is no batch, or is a batch of one."""

    def cut(items: list[Any], body_of: Callable[[list[Any]], Any], lines: int = 1) -> tuple[Request, Request] | None:
        if not (middle := len(items) // lines // 2 * lines):
            return None
        return replace(request, body=body_of(items[:middle])), replace(request, body=body_of(items[middle:]))

    body = request.body or {}
    if isinstance(body, list):
        return cut(body, list, lines=2) if request.path.endswith("/_msearch") else None
    # Terms whose statistics are wanted are sent as the values of one artificial document.
    for field, terms in body.get("doc", {}).items():
        if isinstance(terms, list | tuple):
            return cut(list(terms), lambda some: body | {"doc": body["doc"] | {field: some}})  # noqa: B023
    return cut(body.get("docs", []), lambda some: body | {"docs": some})


def joined(first: Json, second: Json) -> Json:
    for key in ("responses", "docs"):
        if key in first:
            return first | {key: first[key] + second[key]}
    vectors = first.setdefault("term_vectors", {})
    for field, vector in second.get("term_vectors", {}).items():
        vectors[field] = vector | {"terms": vectors.get(field, {}).get("terms", {}) | vector.get("terms", {})}
    return first
