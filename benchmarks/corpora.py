"""BEIR folders, and putting them into a cluster."""

import lzma
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson

from qidf.cluster.indexing import add_documents, create_index
from qidf.cluster.request import Request, path

COMMENT_SETS = ("go", "go-reverse", "java", "python", "ruby", "php")
ALL_SETS = (*COMMENT_SETS, "cosqa", "scifact", "cranfield")


@dataclass
class Corpus:
    folder: Path

    @property
    def name(self):
        return self.folder.name

    def documents(self):
        plain = self.folder / "corpus.jsonl"
        with plain.open("rb") if plain.exists() else lzma.open(f"{plain}.xz") as lines:
            return {row["_id"]: f"{row.get('title', '')} {row['text']}".lstrip(" ") for row in map(orjson.loads, lines)}

    def qrels_file(self, split):
        """`dev` falls back on `train`. None where the set has no such split."""
        names = ("dev", "train") if split == "dev" else (split,)
        return next((file for name in names if (file := self.folder / "qrels" / f"{name}.tsv").exists()), None)

    def judged(self, split):
        """The texts and the grades of a split's queries."""
        grades = {}
        for line in self.qrels_file(split).read_text().splitlines()[1:]:
            query, document, grade = line.split("\t")
            grades.setdefault(query, {})[document] = int(grade)
        rows = map(orjson.loads, (self.folder / "queries.jsonl").read_bytes().splitlines())
        return {row["_id"]: row["text"] for row in rows if row["_id"] in grades}, grades


def drop(cluster, index):
    cluster.send(Request("DELETE", path(index), {"ignore_unavailable": True}))


def write(cluster, index, documents):
    add_documents(cluster, index, ((key, {"text": text}) for key, text in documents))


def load(cluster, index, documents, shards=1, settings=None, analyzer="standard"):
    """Make `index` anew from (id, text) pairs, with the text in the field `text`."""
    drop(cluster, index)
    properties = {"text": {"type": "text", "analyzer": analyzer}}
    create_index(cluster, index, properties, {"number_of_shards": shards, **(settings or {})})
    write(cluster, index, documents)
    cluster.send(Request("POST", path(index, "_flush")))
    return index


@contextmanager
def loaded(cluster, name, documents, **options):
    try:
        yield load(cluster, f"qidf-benchmark-{name}", documents, **options)
    finally:
        drop(cluster, f"qidf-benchmark-{name}")


def size_of(cluster, index):
    return cluster.read(Request("GET", path(index, "_stats", "store")))["_all"]["primaries"]["store"]["size_in_bytes"]


def judged(corpus, prefix=""):
    """The test split, as (text, grades) pairs."""
    texts, grades = corpus.judged("test")
    return [(text, {prefix + key: grade for key, grade in grades[query].items()}) for query, text in texts.items()]
