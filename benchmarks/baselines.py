"""How one would do each job without qidf, written plainly: one request at a time, in sensible batches."""

from collections import Counter
from contextlib import closing

import numpy as np
from more_itertools import chunked

from qidf.cluster import administration as admin
from qidf.cluster.request import Request, path
from qidf.cluster.searching import hits_of, scan
from qidf.metrics.ranking import ndcg
from qidf.similarity.scripts import similarity_settings
from qidf.statistics.vectors import BARE
from qidf.weighting import Formula


def plain_match(cluster, index, texts, **header):
    for batch in chunked(texts, 100):
        lines = [line for text in batch for line in (header, {"query": {"match": {"text": text}}, "_source": False})]
        yield from cluster.read(Request("POST", path(index, "_msearch"), body=lines))["responses"]


def scan_term_vectors(cluster, index, page=1000):
    """h_tok from every document's term vector."""
    df, tokens = Counter(), 0
    with closing(scan(cluster, index, {"size": page, "_source": False})) as pages:
        for hits in pages:
            body = {"ids": [hit["_id"] for hit in hits]}
            for document in cluster.read(
                Request("POST", path(index, "_mtermvectors"), {"fields": "text"} | BARE, body)
            )["docs"]:
                terms = document["term_vectors"].get("text", {}).get("terms", {})
                df.update(terms.keys())
                tokens += sum(entry["term_freq"] for entry in terms.values())
    return sum(count == 1 for count in df.values()) / tokens


def close_put_open(cluster, index, settings):
    for request in (admin.close_index(index), admin.put_settings(index, settings), admin.open_index(index)):
        cluster.send(request)


def install_and_search(cluster, index, qs, texts, grades):
    """NDCG@10 for each q, by really installing it."""
    for q in qs:
        close_put_open(cluster, index, settings := similarity_settings("default", Formula(q)))
        replies = zip(texts, plain_match(cluster, index, texts.values()), strict=True)
        yield np.mean([ndcg([hit["_id"] for hit in hits_of(reply)], grades[key]) for key, reply in replies])
    close_put_open(cluster, index, dict.fromkeys(settings))
