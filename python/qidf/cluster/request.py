"""One HTTP request as a value, so that it can be printed as well as sent."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import orjson

from qidf.errors import QidfError, without_passwords

Json = dict[str, Any]


def checked_index(name: str) -> str:
    """A URL is refused before it is sent, since the cluster would log any password in it."""
    if "://" in name or ("@" in name and without_passwords(name) != name):
        raise QidfError("A URL was given in place of the index. Name the index there, and give --url apart from it.")
    return name


def path(*parts: str) -> str:
    """Join names into a URL path. Nothing in a name can reach another endpoint."""
    checked_index(parts[-1] if parts[0] in ("_resolve", "_cluster", "_alias") else parts[0])
    return "/" + "/".join(quote(part, safe=",*") for part in parts)


class Reply(NamedTuple):
    status: int
    #: Decoded JSON, or text where the reply is not JSON.
    body: Any
    headers: Mapping[str, str]

    @classmethod
    def decoded(cls, status: int, raw: bytes | str, headers: Mapping[str, str]) -> "Reply":
        try:
            return cls(status, orjson.loads(raw), headers)
        except orjson.JSONDecodeError:
            return cls(status, raw.decode(errors="replace") if isinstance(raw, bytes) else raw, headers)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    params: Mapping[str, str | int | bool] = field(default_factory=dict)
    #: A list is sent as newline-delimited JSON.
    body: Json | list[Json] | None = None
    #: A caller's own headers, sent in place of all of the connection's credentials. Empty for an anonymous caller.
    credentials: Mapping[str, str] | None = field(default=None, repr=False)

    @property
    def query(self) -> dict[str, str]:
        return {key: json.dumps(value) if isinstance(value, bool) else str(value) for key, value in self.params.items()}

    @property
    def target(self) -> str:
        """As it is sent. SigV4 signs a query with all of its punctuation escaped."""
        return self._target(unescaped="")

    def _target(self, unescaped: str) -> str:
        return f"{self.path}?{urlencode(self.query, safe=unescaped, quote_via=quote)}" if self.params else self.path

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
        return f"{self.method} {self._target(unescaped=',*')}" + (
            f"\n{json.dumps(self.body, indent=2)}" if self.body else ""
        )
