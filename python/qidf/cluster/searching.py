"""The search requests: one search, many at once, and a scan."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import orjson
from more_itertools import constrained_batches, flatten

from qidf.cluster.client import Cluster, concurrently
from qidf.cluster.dsl import counting
from qidf.cluster.request import Json, Request, path
from qidf.errors import ClusterError, QidfError

#: Small managed nodes cap a request at 10 MiB.
REQUEST_BYTES = 2 * 2**20
#: Replicas differ in their deleted documents, so in their statistics. One preference keeps to one set of copies.
SAME_COPIES = "qidf"
SCROLL_TIME = "5m"
SEQUENCE_NUMBER = "_seq_no"

Piece = TypeVar("Piece")


class DocumentAddress(NamedTuple):
    """What it takes to read one document again."""

    index: str  # type: ignore[assignment]
    id: str
    routing: str | None = None

    @classmethod
    def of(cls, hit: Json) -> "DocumentAddress":
        return cls(hit["_index"], hit["_id"], hit.get("_routing"))

    def in_request(self) -> Json:
        """The index goes in the URL. A cluster may refuse one that is named in a request's body."""
        return {"_id": self.id} | ({"routing": self.routing} if self.routing else {})


def hits_of(reply: Json) -> list[Json]:
    hits: list[Json] = reply["hits"]["hits"]
    return hits


def total_of(reply: Json) -> int:
    return int(reply["hits"]["total"]["value"])


def search(cluster: Cluster, index: str, body: Json, **params: str) -> Json:
    return cluster.read(Request("POST", path(index, "_search"), params, body))


def count(cluster: Cluster, index: str, query: Json) -> int:
    return total_of(search(cluster, index, counting(query)))


def requestfuls(pieces: Iterable[Piece], most: int) -> Iterator[tuple[Piece, ...]]:
    """Batches of at most `most` pieces and `REQUEST_BYTES` of JSON. A larger piece goes alone."""
    return constrained_batches(pieces, REQUEST_BYTES, most, lambda piece: len(orjson.dumps(piece)), strict=False)


def msearch_request(index: str, pairs: Iterable[tuple[Json, Json]], keep: str = "") -> Request:
    """For (header, body) pairs. `keep` is a `filter_path`."""
    params: dict[str, str | int] = {"max_concurrent_searches": 4}
    if keep:
        params["filter_path"] = f"{keep},responses.error,responses.status,responses._shards,responses.timed_out"
    return Request("POST", path(index, "_msearch"), params, list(flatten(pairs)))


def search_many(
    cluster: Cluster, index: str, searches: Iterable[tuple[Json, Json]], per_request: int = 50, keep: str = ""
) -> Iterator[Json]:
    """The replies to (header, body) pairs, in order, through `_msearch`."""
    requests = (msearch_request(index, pairs, keep) for pairs in requestfuls(searches, per_request))
    for reply in concurrently(cluster.read, requests):
        yield from reply["responses"]


def allowed_size(error: ClusterError, size: int) -> int:
    """The `index.max_result_window` by which a search for `size` hits was refused. Any other error is raised again."""
    stated = re.search(r"(?:window|size) is too large, .*?equal to: \[(\d+)\]", str(error))
    if not (stated and 0 < int(stated[1]) < size):
        raise error
    return int(stated[1])


def scan(cluster: Cluster, index: str, body: Json, **params: str) -> Generator[list[Json], None, None]:
    """Every hit, a page at a time. Close the generator to release the scroll."""
    first = Request("POST", path(index, "_search"), params | {"scroll": SCROLL_TIME}, body | {"sort": ["_doc"]})
    try:
        reply = cluster.read(first)
    except ClusterError as error:
        yield from scan(cluster, index, body | {"size": allowed_size(error, body.get("size", 10))}, **params)
        return
    try:
        while hits := hits_of(reply):
            yield hits
            # Never repeated: after a lost reply, the scroll has moved past a page that nobody saw.
            following = {"scroll": SCROLL_TIME, "scroll_id": reply["_scroll_id"]}
            reply = cluster.send_whole(Request("POST", "/_search/scroll", body=following))
    finally:
        with suppress(QidfError, KeyError):
            cluster.send(Request("DELETE", "/_search/scroll", body={"scroll_id": [reply["_scroll_id"]]}))
