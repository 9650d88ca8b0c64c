"""Making and filling an index of our own, for the demo and the benchmarks. qidf writes no document of a user's."""

from collections.abc import Iterable

from more_itertools import flatten

from qidf import progress
from qidf.cluster.client import Cluster
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import requestfuls
from qidf.errors import QidfError


def create_index(cluster: Cluster, index: str, properties: Json, settings: Json | None = None) -> None:
    body = {"settings": {"number_of_replicas": 0} | (settings or {}), "mappings": {"properties": properties}}
    cluster.send(Request("PUT", path(index), body=body))


def add_documents(
    cluster: Cluster, index: str, documents: Iterable[tuple[str, Json]], total: int | None = None
) -> None:
    """One request at a time, so that the same documents make the same index."""
    with progress.task("Indexing", total) as advance:
        for pairs in requestfuls((({"index": {"_id": key}}, source) for key, source in documents), 2000):
            lines = list(flatten(pairs))
            reply = cluster.send(Request("POST", path(index, "_bulk"), {"filter_path": "errors,items.*.error"}, lines))
            if reply["errors"]:
                raise QidfError(f"A document could not be indexed: {reply['items'][0]['index']['error']}")
            advance(len(pairs))
    cluster.send(Request("POST", path(index, "_refresh")))
