"""A ranked search beside a `match` that returns ten sources: python -m benchmarks.ranker_speed DATASETS REAL WORK

Each side warms up on a third of a set's searches. The others, which no cache has seen, are timed: half singly and half
in batches. "Cut down" is the same ranker with 20 candidates and 10 texts, which shows what speed would cost.
"""

import random
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from more_itertools import chunked, map_reduce

from benchmarks.harness import arguments, cluster_of, table
from benchmarks.ranker import LONGEST_QUERY, Bench
from benchmarks.repositories import LAYOUTS
from qidf import Searcher
from qidf.cluster.dsl import filtered, match_query
from qidf.cluster.searching import hits_of, search, search_many

BATCH = 10
#: With so many renamed copies of each repository, the chunks of questions-in-full are over a million.
COPIES = 9
CUT_DOWN = {
    "qidf.search.reranking.POOL": 20,
    "qidf.rank.ranker.FEWEST_FETCHED": 10,
    "qidf.rank.ranker.MOST_FETCHED": 10,
}


def matching(cluster, index):
    def side(searches):
        bodies = [
            {"query": filtered(match_query("content", s.text), s.filter), "track_total_hits": False} for s in searches
        ]
        pairs = (({}, body) for body in bodies)
        replies = search_many(cluster, index, pairs) if len(bodies) > 1 else [search(cluster, index, bodies[0])]
        return [[hit["_source"]["path"] for hit in hits_of(reply)] for reply in replies]

    return side


def ranking(cluster, task, changed):
    searcher = Searcher(cluster, task.index, lexicon=task.lexicon)

    def side(searches):
        with ExitStack() as stack:
            for name, value in changed.items():
                stack.enter_context(patch(name, value))
            results = searcher.search_many([one.text for one in searches], filters=searches[0].filter)
        return [[hit.path for hit in result.hits] for result in results]

    return side


def race(sides, searches, size):
    """Each side's mean milliseconds and NDCG@10. The sides take turns on the same few searches.

    Single searches come in a random order. A batch shares one filter, so it keeps to one repository.
    """
    times, quality = Counter(), defaultdict(list)
    shuffled = random.Random(0).sample(searches, len(searches))
    groups = map_reduce(searches, lambda one: one.repo).values() if size > 1 else [shuffled]
    for number, batch in enumerate(batch for own in groups for batch in chunked(own, BATCH)):
        names = list(sides)
        for name in names[number % len(names) :] + names[: number % len(names)]:
            start = time.perf_counter()
            found = [paths for some in chunked(batch, size) for paths in sides[name](some)]
            times[name] += 1000 * (time.perf_counter() - start) / len(searches)
            quality[name] += [one.ndcg(paths) for one, paths in zip(batch, found, strict=True)]
    return times, quality


def figures(cluster, task):
    searches = [one for one in task.searches if len(one.text) <= LONGEST_QUERY]
    sides = {"match": matching(cluster, task.index), "qidf": ranking(cluster, task, {})}
    sides["cut"] = ranking(cluster, task, CUT_DOWN)
    race(sides, searches[::3], 1)
    (single, first), (batched, second) = race(sides, searches[1::3], 1), race(sides, searches[2::3], BATCH)
    lost = fmean(first["cut"] + second["cut"]) - fmean(first["qidf"] + second["qidf"])
    ratios = single["qidf"] / single["match"], batched["qidf"] / batched["match"], single["cut"] / single["match"]
    return *(f"{value:.1f}" for value in (single["match"], single["qidf"], *ratios)), f"{lost:+.3f}"


def rows(cluster, bench):
    for layout in LAYOUTS:
        for name in LAYOUTS["chunks"]:
            yield f"{name}, {layout}", *figures(cluster, bench.task(name, layout))
    many = bench.task("questions-in-full", "chunks", prefix="copied", copies=COPIES)
    yield "questions-in-full, among a million chunks", *figures(cluster, many)


def main():
    options = arguments(__doc__, real={"type": Path}, work={"type": Path})
    options.work.mkdir(exist_ok=True)
    with cluster_of(options) as cluster:
        header = ("Set", "`match`, ms", "qidf, ms", "Ratio", "In batches", "Cut down: ratio", "Cut down: NDCG@10")
        table(header, rows(cluster, Bench(cluster, options)))


if __name__ == "__main__":
    main()
