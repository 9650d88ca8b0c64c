"""Indices for one test on a real cluster, under one prefix, and deleted afterwards."""

import itertools
from zlib import crc32

from qidf.cluster.client import Cluster
from qidf.cluster.request import Request


class Lab:
    def __init__(self, url, prefix):
        self.url, self.prefix, self.cluster = url, prefix, Cluster(url)
        self._numbers = itertools.count()

    @classmethod
    def named_for(cls, url, owner):
        """The same prefix on every run. The engine's random order depends on an index's name, and so do samples."""
        return cls(url, f"qidf-test-{crc32(owner.encode()):08x}")

    def __call__(self, method, path, body=None, **params):
        return self.cluster.send(Request(method, path, params, body))

    def index(self, documents, shards=1, settings=None, mappings=None, aliases=None, routing=None):
        """A new index. A document is its source, or the text of its field `text`."""
        name = f"{self.prefix}-{next(self._numbers)}x"
        body = {
            "settings": {"number_of_shards": shards, "number_of_replicas": 0, **(settings or {})},
            "mappings": mappings or {"properties": {"text": {"type": "text"}}},
            "aliases": aliases or {},
        }
        self("PUT", f"/{name}", body)
        self.write(name, documents, routing)
        return name

    def write(self, name, documents, routing=None):
        lines = []
        for key, source in documents.items():
            lines.append({"index": {"_id": key, **({"routing": routing(key)} if routing else {})}})
            lines.append({"text": source} if isinstance(source, str) else source)
        if lines:
            reply = self("POST", f"/{name}/_bulk", lines, refresh=True)
            assert not reply["errors"], reply["items"][0]

    def scores(self, name, query, size=20, **params):
        """Scores by id, best first. A text is matched against the field `text`."""
        query = {"match": {"text": query}} if isinstance(query, str) else query
        reply = self("POST", f"/{name}/_search", {"query": query, "size": size, "_source": False}, **params)
        assert reply["_shards"]["failed"] == 0, reply["_shards"]
        return {hit["_id"]: hit["_score"] for hit in reply["hits"]["hits"]}

    def state(self, name):
        """The settings, mappings and aliases of an open index."""
        assert self("GET", f"/{name}/_count")["_shards"]["successful"] > 0
        return self("GET", f"/{name}", flat_settings=True)

    def __enter__(self):
        # A run that was killed may have left indices under this prefix.
        self._delete_indices()
        return self

    def __exit__(self, *details):
        self._delete_indices()

    def _delete_indices(self):
        for name in self("GET", f"/{self.prefix}*/_settings", expand_wildcards="all"):
            self("DELETE", f"/{name}")
