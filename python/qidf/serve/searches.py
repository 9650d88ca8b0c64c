"""Reading the searches out of a `_search` or `_msearch` request, and writing them back. Pure."""

import re
import zlib
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson

from qidf.cluster.request import Json

#: A body that is larger than this, as sent or unpacked, or that nests more deeply, is passed on.
LARGEST_BODY_BYTES, DEEPEST_BODY = 1024 * 1024, 50
#: So is an `_msearch` of more searches than this, which would occupy a worker for many seconds.
MOST_SEARCHES = 1000
SEARCH_PATH = re.compile(r"(?:/([^/]+))?/_(m?)search/?")
#: A search with any other option is passed on. That includes `q`, `scroll`, `format` and `verbose_pipeline`.
KNOWN_OPTIONS = frozenset(
    """_source _source_excludes _source_includes allow_no_indices allow_partial_search_results batched_reduce_size
    cancel_after_time_interval ccs_minimize_roundtrips docvalue_fields error_trace expand_wildcards explain filter_path
    from human ignore_throttled ignore_unavailable include_named_queries_score index max_concurrent_searches
    max_concurrent_shard_requests phase_took pre_filter_shard_size preference pretty request_cache
    rest_total_hits_as_int routing search_pipeline search_type seq_no_primary_term size sort stats stored_fields timeout
    track_scores track_total_hits typed_keys version""".split()  # noqa: SIM905
)
#: The options that decide which shards answer and how they score, and so go with qidf's own searches too.
SHARD_OPTIONS = ("routing", "preference", "search_type")
#: These add to a reply, and change none of its hits.
COSTLY_KEYS = ("aggregations", "aggs", "docvalue_fields", "fields", "highlight", "script_fields", "stored_fields")
OTHER_FORMATS = re.compile("yaml|cbor|smile", re.IGNORECASE)


class PassOn(Exception):
    """The search is to go to the cluster as it is. The argument is one word for the metrics."""


@dataclass
class CallerSearch:
    index: str
    body: Json
    #: From the URL, and from the header line of an `_msearch`.
    options: Json
    #: Which of the request's searches it is.
    position: int = 0

    @property
    def shard_options(self) -> dict[str, str]:
        return {name: str(self.options[name]) for name in SHARD_OPTIONS if self.options.get(name)}

    def ask_for_ids_alone(self) -> None:
        for key in COSTLY_KEYS:
            self.body.pop(key, None)
        self.body["_source"] = False

    def check(self) -> None:
        """Raise `PassOn` for an option that is unknown, or that would show the caller the rewritten query."""
        if not self.options.keys() <= KNOWN_OPTIONS:
            raise PassOn("unknown_option")
        if str(self.options.get("sort", "_score")).partition(",")[0] not in ("_score", "_score:desc"):
            raise PassOn("sorted")
        if _is_on(self.options.get("explain")) or _is_on(self.body.get("profile")):
            raise PassOn("explain")
        level: list[Any] = [self.body]
        for _ in range(DEEPEST_BODY):
            # `top_hits` and `inner_hits` have an `explain` of their own.
            if any(isinstance(one, dict) and _is_on(one.get("explain")) for one in level):
                raise PassOn("explain")
            inside = (value for one in level for value in (one.values() if isinstance(one, dict) else one))
            if not (level := [value for value in inside if isinstance(value, dict | list)]):
                return
        raise PassOn("too_deep")


def _is_on(option: object) -> bool:
    return option not in (None, False, "false")


@dataclass
class SearchRequest:
    #: The searches on served indices. `encoded` takes in any change to their bodies.
    searches: list[CallerSearch]
    #: An `_msearch`'s lines, as sent. None for a `_search`.
    lines: list[bytes] | None = None

    @classmethod
    def parse(cls, target: str, headers: Mapping[str, str], body: bytes, served: Container[str]) -> "SearchRequest":
        """`target` has a `SEARCH_PATH`. Raises `PassOn`."""
        path, _, query = target.partition("?")
        found = SEARCH_PATH.fullmatch(path)
        assert found
        # The engines also split a query at `;`, which could hide an option from the checks here.
        if ";" in query or "#" in query:
            raise PassOn("unknown_option")
        if "json" not in headers.get("content-type", "").lower() or OTHER_FORMATS.search(headers.get("accept", "")):
            raise PassOn("not_json")
        index, options = unquote(found[1] or ""), parse_qsl(query, keep_blank_values=True)
        if len(options) > len(dict(options)):
            raise PassOn("unknown_option")
        body = _unpacked(body, headers.get("content-encoding", "identity").lower())
        if not found[2]:
            return cls([CallerSearch(index, _decoded(body), dict(options))] if index in served else [])
        lines = body.split(b"\n")
        if lines.pop() or len(lines) % 2 or not all(lines):
            raise PassOn("not_json")
        if len(lines) > 2 * MOST_SEARCHES:
            raise PassOn("too_large")
        searches = []
        for position, line in enumerate(lines[::2]):
            header = _decoded(line)
            named = header.get("index", index)
            name = named[0] if isinstance(named, list) and len(named) == 1 else named
            if isinstance(name, str) and name in served:
                searches.append(CallerSearch(name, _decoded(lines[2 * position + 1]), dict(options) | header, position))
        return cls(searches, lines)

    def encoded(self, changed: list[CallerSearch]) -> bytes:
        if self.lines is None:
            return orjson.dumps(changed[0].body)
        bodies = {2 * search.position + 1: orjson.dumps(search.body) for search in changed}
        return b"".join(bodies.get(number, line) + b"\n" for number, line in enumerate(self.lines))

    def replies_to(self, searches: list[CallerSearch], reply: Json) -> list[Json]:
        if self.lines is None:
            return [reply]
        if 2 * len(reply["responses"]) != len(self.lines):
            raise ValueError("`filter_path` has left out some of the replies.")
        return [reply["responses"][search.position] for search in searches]


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding in ("gzip", "deflate") and len(body) <= LARGEST_BODY_BYTES:
        # Adding 32 to the window size accepts the headers of both formats.
        unpacker = zlib.decompressobj(zlib.MAX_WBITS + 32)
        try:
            body = unpacker.decompress(body, LARGEST_BODY_BYTES + 1)
        except zlib.error:
            raise PassOn("not_json") from None
        encoding = "identity" if unpacker.eof and not unpacker.unused_data else encoding
    if len(body) > LARGEST_BODY_BYTES:
        raise PassOn("too_large")
    if encoding != "identity":
        raise PassOn("not_json")
    return body


def _decoded(text: bytes) -> Json:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, dict):
        raise PassOn("not_json")
    return value
