"""How one would do each job without qidf, written plainly: one request at a time, in sensible batches."""

import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import islice

import numpy as np
from more_itertools import chunked, flatten

from benchmarks.corpora import loaded
from qidf.cluster import administration as admin
from qidf.cluster.request import Request, path
from qidf.cluster.searching import hits_of, scan, search
from qidf.metrics.ranking import ndcg
from qidf.similarity.scripts import similarity_settings
from qidf.statistics.vectors import TERMS_ONLY
from qidf.weighting import Formula

#: Ranks a little worse, but indexes much faster, which makes it the harder yardstick for a build's time.
DELIMITED = {
    "tokenizer": {"words": {"type": "pattern", "pattern": r"\W+"}},
    "filter": {"parts": {"type": "word_delimiter", "preserve_original": True}},
    "analyzer": {"identifiers": {"tokenizer": "words", "filter": ["parts", "lowercase"]}},
}


def match_body(text):
    """It counts no hits, as a `Searcher` counts none."""
    return {"query": {"match": {"text": text}}, "track_total_hits": False}


def plain_match(cluster, index):
    return lambda text: [hit["_id"] for hit in hits_of(search(cluster, index, match_body(text)))]


def match_many(cluster, index, texts, source=False, **header):
    for batch in chunked(texts, 20 if source else 100):
        lines = [line for text in batch for line in (header, match_body(text) | {"_source": source})]
        yield from cluster.read(Request("POST", path(index, "_msearch"), body=lines))["responses"]


def scan_term_vectors(cluster, index, page=1000, most=None):
    """The hapaxes and the tokens, from the term vector of every document, or of the first `most`."""
    df, tokens = Counter(), 0
    with closing(scan(cluster, index, {"size": page, "_source": False})) as pages:
        for hits in chunked(islice(flatten(pages), most), page):
            body = {"ids": [hit["_id"] for hit in hits]}
            for document in cluster.read(
                Request("POST", path(index, "_mtermvectors"), {"fields": "text"} | TERMS_ONLY, body)
            )["docs"]:
                terms = document["term_vectors"].get("text", {}).get("terms", {})
                df.update(terms.keys())
                tokens += sum(entry["term_freq"] for entry in terms.values())
    return sum(count == 1 for count in df.values()), tokens


def close_put_open(cluster, index, settings):
    for request in (admin.close_index(index), admin.put_settings(index, settings), admin.open_index(index)):
        cluster.send(request)


def there_and_back(cluster, index, settings):
    for wanted in (settings, dict.fromkeys(settings)):
        close_put_open(cluster, index, wanted)


def install_and_search(cluster, index, qs, texts, grades):
    """NDCG@10 for each q, by really installing it."""
    for q in qs:
        close_put_open(cluster, index, settings := similarity_settings("default", Formula(q)))
        replies = zip(texts, match_many(cluster, index, texts.values()), strict=True)
        yield np.mean([ndcg([hit["_id"] for hit in hits_of(reply)], grades[key]) for key, reply in replies])
    close_put_open(cluster, index, dict.fromkeys(settings))


@contextmanager
def reindexed(cluster, index, analysis, most=None):
    """An identifier-aware copy by a default `_reindex`, and the seconds that it took."""
    with loaded(cluster, "reindexed", [], settings={"analysis": analysis}, analyzer="identifiers") as copy:
        fields = cluster.read(Request("GET", path(index, "_mapping")))[index]["mappings"]["properties"]
        fields |= {name: own | {"analyzer": "identifiers"} for name, own in fields.items() if own["type"] == "text"}
        cluster.send(Request("PUT", path(copy, "_mapping"), body={"properties": fields}))
        start = time.perf_counter()
        # A long reindex's own reply can have more headers than Python accepts.
        body = {"source": {"index": index}, "dest": {"index": copy}} | ({"max_docs": most} if most else {})
        task = cluster.send(Request("POST", "/_reindex", {"wait_for_completion": False}, body))["task"]
        while not (state := cluster.read(Request("GET", path("_tasks", task))))["completed"]:
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        assert not state["response"]["failures"], state
        cluster.send(Request("POST", path(copy, "_refresh")))
        yield copy, seconds


def seconds_to_reindex(cluster, index, most=None):
    with reindexed(cluster, index, DELIMITED, most) as (_, seconds):
        return seconds
