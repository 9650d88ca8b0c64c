"""The read-only route beside a plain `match`: python -m benchmarks.search DATASETS [--url URL]"""

from statistics import fmean

from benchmarks.baselines import plain_match
from benchmarks.corpora import COMMENT_SETS, Corpus, judged, loaded
from benchmarks.harness import arguments, cluster_of
from benchmarks.racing import race, through
from qidf.search.searcher import Searcher

Q = 0.5


def shards(cluster, corpus):
    print(f"\n{corpus.name} at q {Q}, NDCG@10\n{'shards':>6}{'match':>8}{'qidf':>8}")
    documents, queries = corpus.documents(), judged(corpus)
    for count in (1, 5, 20):
        with loaded(cluster, "shards", documents.items(), shards=count) as index:
            searcher = Searcher(cluster, index, q=Q)
            searcher.search_many([text for text, _ in queries], size=0)
            quality, *_ = race(
                cluster, index, {"match": plain_match(cluster, index), "qidf": through(searcher)}, queries
            )
            print(f"{count:>6}{fmean(quality['match']):>8.3f}{fmean(quality['qidf']):>8.3f}", flush=True)


def speed(cluster, corpora, each):
    documents = ((f"{corpus.name}/{key}", text) for corpus in corpora for key, text in corpus.documents().items())
    queries = [query for corpus in corpora for query in judged(corpus, f"{corpus.name}/")[:each]]
    with loaded(cluster, "six-sets", documents) as index:
        warm, whole = Searcher(cluster, index, q=Q), Searcher(cluster, index, q=Q, prune=False)
        sides = {
            "match": plain_match(cluster, index),
            "warm": through(warm),
            "warm, no pruning": through(whole),
            "cold": through(Searcher(cluster, index, q=Q, cache_bytes=0)),
        }
        for searcher in (warm, whole):
            searcher.search_many([text for text, _ in queries], source=False)
        race(cluster, index, sides, queries[::6])
        quality, inside, outside = race(cluster, index, sides, queries)
    print(f"\nSix sets in one index, {len(queries):,} queries at q {Q}")
    print(f"{'':<18}{'NDCG@10':>8}{'cluster ms':>12}{'ratio':>7}{'Python ms':>11}{'ratio':>7}")
    for name in sides:
        print(
            f"{name:<18}{fmean(quality[name]):>8.4f}{inside[name]:>12.2f}{inside[name] / inside['match']:>7.2f}"
            f"{outside[name]:>11.2f}{outside[name] / outside['match']:>7.2f}"
        )
    print(f"Pruning keeps {fmean(quality['warm']) / fmean(quality['warm, no pruning']):.1%} of the NDCG@10.")


def main():
    options = arguments(
        __doc__,
        only={"flag": True, "choices": ("shards", "speed")},
        queries={"flag": True, "type": int, "default": 500, "help": "how many of each set's test queries to time"},
    )
    with cluster_of(options) as cluster:
        if options.only != "speed":
            shards(cluster, Corpus(options.datasets / "go"))
        if options.only != "shards":
            speed(cluster, [Corpus(options.datasets / name) for name in COMMENT_SETS], options.queries)


if __name__ == "__main__":
    main()
