"""What a cluster's users would notice: how long a search takes, and for how long an index is away."""

import threading
import time
from collections import Counter, defaultdict
from functools import partial
from statistics import median

from more_itertools import chunked

from benchmarks.baselines import close_put_open
from qidf import ClusterError, install_similarity, rollback
from qidf.cluster import administration as admin
from qidf.cluster.request import Request, path
from qidf.metrics.ranking import ndcg

#: The sides take turns in rounds of this many queries, so that a noisy moment falls on all of them.
ROUND, PACED_ROUND = 50, 5


def through(searcher):
    return lambda text: [hit.id for hit in searcher.search(text).hits]


def cluster_milliseconds(cluster, index):
    totals = cluster.read(Request("GET", path(index, "_stats", "search")))["_all"]["total"]["search"]
    return totals["query_time_in_millis"] + totals["fetch_time_in_millis"]


def unseen(cluster, index, sides, queries):
    """Warm the sides up on a third of the distinct queries, and return the others, which no cache has seen."""
    distinct = list(dict(queries).items())
    race(cluster, index, sides, distinct[::3])
    return [query for at, query in enumerate(distinct) if at % 3]


def race(cluster, index, sides, queries, pause=0):
    """For each side: each query's NDCG@10, and the mean milliseconds in the cluster and from Python.

    With a `pause`, the client is idle for that many seconds before each search.
    """
    quality, inside, outside = defaultdict(list), Counter(), Counter()
    for number, batch in enumerate(chunked(queries, PACED_ROUND if pause else ROUND)):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            before, rankings = cluster_milliseconds(cluster, index), []
            for text, _ in batch:
                if pause:
                    time.sleep(pause)
                start = time.perf_counter()
                rankings.append(sides[name](text))
                outside[name] += 1000 * (time.perf_counter() - start) / len(queries)
            inside[name] += (cluster_milliseconds(cluster, index) - before) / len(queries)
            quality[name] += [ndcg(ranking, grades) for ranking, (_, grades) in zip(rankings, batch, strict=True)]
    return quality, inside, outside


def time_away(cluster, index, change):
    """For how long searches fail while `change` runs."""
    failed, done = [], threading.Event()

    def watch():
        while not done.wait(0.002):
            try:
                if admin.is_serving(cluster, index):
                    continue
            except ClusterError:
                pass
            failed.append(time.perf_counter())

    watcher = threading.Thread(target=watch)
    watcher.start()
    change()
    done.set()
    watcher.join()
    return failed[-1] - failed[0]


def times_away(cluster, index, rounds):
    """The median time away under a bare close, put and open, and under an install."""
    settings, times = install_similarity(cluster, index, q=0.5, dry_run=True).template_settings, []
    for _ in range(rounds):
        for change in (
            partial(close_put_open, cluster, index, settings),
            partial(install_similarity, cluster, index, q=0.5),
        ):
            times.append(time_away(cluster, index, change))
            rollback(cluster, index)
    return median(times[::2]), median(times[1::2])
