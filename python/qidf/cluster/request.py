"""One HTTP request as a value, so that it can be printed as well as sent."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import orjson

Json = dict[str, Any]


def path(*parts: str) -> str:
    """Join names into a URL path. Nothing in a name can reach another endpoint."""
    return "/" + "/".join(quote(part, safe=",*") for part in parts)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    params: Mapping[str, str | int | bool] = field(default_factory=dict)
    #: A list is sent as newline-delimited JSON.
    body: Json | list[Json] | None = None

    @property
    def query(self) -> dict[str, str]:
        return {key: json.dumps(value) if isinstance(value, bool) else str(value) for key, value in self.params.items()}

    @property
    def target(self) -> str:
        return f"{self.path}?{urlencode(self.query, safe=',*', quote_via=quote)}" if self.params else self.path

    @property
    def headers(self) -> dict[str, str]:
        kind = "x-ndjson" if isinstance(self.body, list) else "json"
        return {"accept": "application/json", "content-type": f"application/{kind}"}

    @property
    def payload(self) -> bytes | None:
        if isinstance(self.body, list):
            return b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in self.body)
        return None if self.body is None else orjson.dumps(self.body)

    def __str__(self) -> str:
        """The request as the Dev Tools console takes it."""
        return f"{self.method} {self.target}" + (f"\n{json.dumps(self.body, indent=2)}" if self.body else "")
