"""Sets of real searches in real repositories, and the two ways in which teams index them."""

from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import orjson

from benchmarks.corpora import Corpus, drop
from benchmarks.growing import with_copies
from qidf.cluster.indexing import add_documents, create_index
from qidf.cluster.request import Request, path
from qidf.metrics.ranking import ndcg

#: The sets that are measured in each layout.
LAYOUTS = {
    "files": ("questions", "questions-in-full", "issues", "titles"),
    "chunks": ("questions-in-full", "issues", "titles"),
}
CHUNK_LINES = 50
KEYWORD = {"type": "keyword"}


class Search(NamedTuple):
    id: str
    text: str
    repo: str
    #: By path.
    grades: dict[str, int]
    metadata: dict

    @property
    def filter(self):
        return {"term": {"repo": self.repo}}

    def ndcg(self, paths):
        """NDCG@10 by file. A file counts at its first chunk, and its other chunks use up ranks."""
        return ndcg([path if path not in paths[:at] else f"\0{at}" for at, path in enumerate(paths)], self.grades)


@dataclass
class RealSet:
    folder: Path

    @property
    def name(self):
        return self.folder.name

    def _rows(self, name):
        with (self.folder / name).open("rb") as lines:
            yield from map(orjson.loads, lines)

    def searches(self):
        _, grades = Corpus(self.folder).judged("dev")
        paths = {row["_id"]: row["metadata"]["path"] for row in self._rows("corpus.jsonl")}
        return [
            Search(
                row["_id"],
                row["text"],
                row["metadata"]["repo"],
                {paths[key]: grade for key, grade in grades[row["_id"]].items()},
                row["metadata"],
            )
            for row in self._rows("queries.jsonl")
            if row["_id"] in grades
        ]

    def paths(self):
        """By the id of a whole file."""
        return {opaque_id(row["_id"]): row["metadata"]["path"] for row in self._rows("corpus.jsonl")}

    def documents(self, layout):
        """(id, source) pairs. The ids say nothing."""
        for row in self._rows("corpus.jsonl"):
            place = {name: row["metadata"][name] for name in ("repo", "path")}
            if layout == "pathless":
                yield opaque_id(row["_id"]), {"repo": place["repo"], "content": row["text"]}
                continue
            if layout == "files":
                yield opaque_id(row["_id"]), place | {"content": row["text"]}
                continue
            lines = row["text"].removesuffix("\n").split("\n")
            for at in range(0, len(lines), CHUNK_LINES):
                chunk = {"content": "\n".join(lines[at : at + CHUNK_LINES]), "start_line": at + 1}
                yield opaque_id(f"{row['_id']} {at}"), place | chunk

    def load(self, cluster, index, layout, shards=1, settings=None, analyzer="standard", copies=0):
        """Make `index` anew, with so many renamed copies of each repository beside it."""
        drop(cluster, index)
        properties = {"content": {"type": "text", "analyzer": analyzer}, "path": KEYWORD, "repo": KEYWORD}
        if layout == "pathless":
            del properties["path"]
        if layout == "chunks":
            properties["start_line"] = {"type": "integer"}
        create_index(cluster, index, properties, {"number_of_shards": shards, **(settings or {})})
        add_documents(cluster, index, with_copies(lambda: self.documents(layout), copies))
        cluster.send(Request("POST", path(index, "_flush")))
        return index


def opaque_id(key):
    return blake2b(key.encode(), digest_size=9).hexdigest()
