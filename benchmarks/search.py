"""The read-only route beside a plain `match`: python -m benchmarks.search DATASETS [--url URL]"""

import random
from statistics import fmean

from benchmarks.baselines import plain_match
from benchmarks.corpora import COMMENT_SETS, Corpus, judged, loaded
from benchmarks.harness import arguments, cluster_of, table
from benchmarks.racing import race, through, unseen
from qidf.search.searcher import Searcher

Q = 0.5
#: Longer than a `Searcher` trusts what it knows of the scoring, so that each paced search checks it.
PAUSE = 0.3


def shards(cluster, corpus):
    print(f"\n{corpus.name} at q {Q}, NDCG@10\n{'shards':>6}{'match':>8}{'qidf':>8}")
    documents, queries = corpus.documents(), judged(corpus)
    for count in (1, 5, 20):
        with loaded(cluster, "shards", documents.items(), shards=count) as index:
            searcher = Searcher(cluster, index, q=Q)
            quality, *_ = race(
                cluster, index, {"match": plain_match(cluster, index), "qidf": through(searcher)}, queries
            )
            print(f"{count:>6}{fmean(quality['match']):>8.3f}{fmean(quality['qidf']):>8.3f}", flush=True)


def speed(cluster, name, documents, queries, paced, shards=1):
    """A row of the table. Each search returns ten sources, and counts no hits."""
    with loaded(cluster, "speed", documents, shards=shards) as index:
        repeating = Searcher(cluster, index, q=Q)
        repeating.search_many([text for text, _ in queries], source=False)
        sides = {
            "match": plain_match(cluster, index),
            "unseen": through(Searcher(cluster, index, q=Q)),
            "repeated": through(repeating),
            "no pruning": through(Searcher(cluster, index, q=Q, prune=False)),
            "no cache": through(Searcher(cluster, index, q=Q, cache_bytes=0)),
        }
        queries = unseen(cluster, index, sides, queries)
        quality, inside, outside = race(cluster, index, sides, queries[paced:])
        *_, slowly = race(cluster, index, {side: sides[side] for side in ("match", "unseen")}, queries[:paced], PAUSE)
    ratios = (f"{outside[side] / outside['match']:.2f}" for side in list(sides)[1:])
    return [
        f"{name}; {shards}",
        f"{outside['match']:.2f}",
        *ratios,
        f"{inside['unseen'] / inside['match']:.2f}",
        f"{slowly['unseen'] / slowly['match']:.2f}",
        "; ".join(f"{fmean(quality[side]):.3f}" for side in ("match", "unseen", "no pruning")),
    ]


def speeds(cluster, options):
    if options.only != "comments":
        cosqa, python = Corpus(options.datasets / "cosqa"), Corpus(options.datasets / "python")
        texts, grades = {}, {}
        for split in ("dev", "test"):
            some_texts, some_grades = cosqa.judged(split)
            texts, grades = texts | some_texts, grades | some_grades
        typed = [(text, grades[key]) for key, text in texts.items()]
        documents = list(cosqa.documents().items())
        more = documents + [(f"python/{key}", text) for key, text in python.documents().items()]
        yield speed(cluster, "Typed; cosqa", documents, typed, options.paced)
        for count in (1, 5):
            yield speed(cluster, "Typed; cosqa and python", more, typed, options.paced, count)
    if options.only != "typed":
        corpora = [Corpus(options.datasets / name) for name in COMMENT_SETS]
        documents = ((f"{one.name}/{key}", text) for one in corpora for key, text in one.documents().items())
        queries = [query for one in corpora for query in judged(one, f"{one.name}/")[: options.queries]]
        random.Random(0).shuffle(queries)
        yield speed(cluster, "Comments; the six sets", documents, queries, options.paced)


def main():
    options = arguments(
        __doc__,
        only={"flag": True, "choices": ("shards", "typed", "comments")},
        queries={"flag": True, "type": int, "default": 300, "help": "how many of each comment set's queries to use"},
        paced={"flag": True, "type": int, "default": 60, "help": "how many queries to send at a slow rate"},
    )
    with cluster_of(options) as cluster:
        if options.only in (None, "shards"):
            shards(cluster, Corpus(options.datasets / "go"))
        if options.only != "shards":
            ratios = ["Unseen", "Repeated", "No pruning", "No cache", "Unseen, in the cluster", "Unseen, paced"]
            header = ["Queries; index; shards", "match, ms", *ratios, "NDCG@10: match; qidf; no pruning"]
            table(header, speeds(cluster, options))


if __name__ == "__main__":
    main()
