"""What differs between Elasticsearch and OpenSearch, and between their versions."""

import re
from dataclasses import dataclass

from qidf.cluster.request import Json
from qidf.errors import QidfError

PARALLEL_COLLECTION = "search.query_phase_parallel_collection_enabled"
#: Elasticsearch gives each thread of a search at least 50,000 documents.
PARALLEL_FROM_DOCUMENTS = 100_000
OPENSEARCH_BY_LUCENE = (((10,), (3, 0)), ((9, 12), (2, 18)), ((9, 9), (2, 12)), ((), (1, 0)))


@dataclass(frozen=True)
class Engine:
    opensearch: bool
    version: tuple[int, int]
    serverless: bool = False

    @classmethod
    def from_banner(cls, banner: Json) -> "Engine":
        about = banner.get("version")
        number = re.match(r"(\d+)\.(\d+)", about.get("number", "")) if isinstance(about, dict) else None
        if about is None or number is None:
            raise QidfError("This URL is not the root of an Elasticsearch or OpenSearch cluster. Check --url.")
        version = int(number[1]), int(number[2])
        opensearch = about.get("distribution") == "opensearch" or "OpenSearch" in banner.get("tagline", "")
        if opensearch and version == (7, 10):
            # In compatibility mode OpenSearch claims 7.10.2. Its Lucene version tells which it is at least.
            lucene = tuple(map(int, re.findall(r"\d+", about.get("lucene_version", ""))[:2]))
            version = next(earliest for least, earliest in OPENSEARCH_BY_LUCENE if lucene >= least)
        if not opensearch and version < (7, 10):
            raise QidfError(f"Elasticsearch {number[0]} is too old. qidf needs 7.10 or later.")
        return cls(opensearch, version, about.get("build_flavor") == "serverless")

    def __str__(self) -> str:
        return f"{'OpenSearch' if self.opensearch else 'Elasticsearch'} {self.version[0]}.{self.version[1]}"

    @property
    def reopens(self) -> bool:
        """Whether one request can change a static setting, never leaving the index closed."""
        return not self.opensearch and (self.version >= (8, 12) or self.serverless)

    @property
    def collects_in_parallel(self) -> bool:
        """Whether large shards are searched by several threads, with only a cluster-wide switch."""
        return self.reopens

    @property
    def serial_search_settings(self) -> dict[str, str]:
        """The index settings that keep each shard's search on one thread."""
        if self.opensearch and self.version >= (2, 17):
            return {"index.search.concurrent_segment_search.mode": "none"}
        if self.opensearch and self.version >= (2, 12):
            return {"index.search.concurrent_segment_search.enabled": "false"}
        return {}
