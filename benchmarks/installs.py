"""What a real `install-similarity` with default settings does to plain `match` queries.

    python -m benchmarks.installs DATASETS REAL FILES [--url URL] [--only quality,replay,latency] [--sets a,b]

REAL holds the sets of `benchmarks.repositories`, and FILES is the output of `benchmarks.whole_files`.
"""

import re
import statistics
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from more_itertools import map_reduce

from benchmarks.corpora import ALL_SETS, Corpus, drop, load
from benchmarks.harness import arguments, cluster_of, seconds, table
from benchmarks.repositories import LAYOUTS, RealSet
from qidf import evaluate_q, install_similarity
from qidf.cluster.dsl import MOST_CLAUSES, filtered, match_query
from qidf.cluster.request import Request, path
from qidf.cluster.searching import hits_of, search_many
from qidf.judgments.queries import Query
from qidf.metrics.bootstrap import paired_bootstrap
from qidf.metrics.ranking import ndcg
from qidf.recommend.presets import Recipe

INDEX = "qidf-benchmark-installs"
TIMED_QUERIES, TIMED_ROUNDS = 300, 6


@dataclass
class Case:
    """One set in one layout."""

    name: str
    field: str
    #: Takes a cluster, a name and a number of shards, and makes the index.
    load: Callable
    queries: list[Query]
    #: For each query, what gives the NDCG@10 of its hits.
    scorers: list[Callable]
    #: Gives each query's grades by document id. `evaluate` judges documents, so there each chunk of a file counts.
    qrels: Callable

    def clauses(self):
        return [filtered(match_query(self.field, query.text), query.filters) for query in self.queries]

    def hits(self, cluster, index):
        body = {"_source": False} | ({"docvalue_fields": ["path"]} if self.field == "content" else {})
        searches = (({}, body | {"query": clause}) for clause in self.clauses())
        return list(map(hits_of, search_many(cluster, index, searches)))


def clipped(text):
    """`match` fails on a text with more words than the engine allows clauses."""
    beyond = next(islice(re.finditer(r"\w+", text), MOST_CLAUSES, None), None)
    return text[: beyond.start()] if beyond else text


def real_case(folder, layout):
    real = RealSet(folder)
    searches = real.searches()

    def qrels():
        ids = map_reduce(real.documents(layout), lambda pair: (pair[1]["repo"], pair[1]["path"]), lambda pair: pair[0])
        return [{key: grade for name, grade in s.grades.items() for key in ids[s.repo, name]} for s in searches]

    return Case(
        f"{real.name}-{layout}",
        "content",
        lambda cluster, index, shards: real.load(cluster, index, layout, shards),
        [Query(clipped(search.text), filters=(search.filter,)) for search in searches],
        [lambda hits, search=search: search.ndcg([hit["fields"]["path"][0] for hit in hits]) for search in searches],
        qrels,
    )


def beir_case(folder):
    corpus = Corpus(folder)
    texts, grades = corpus.judged("test")
    return Case(
        corpus.name,
        "text",
        lambda cluster, index, shards: load(cluster, index, corpus.documents().items(), shards),
        [Query(clipped(text)) for text in texts.values()],
        [lambda hits, key=key: ndcg([hit["_id"] for hit in hits], grades[key]) for key in texts],
        lambda: [grades[key] for key in texts],
    )


def cases(options):
    """Each case's name, what makes it, and the numbers of shards to try it on."""
    for layout, names in LAYOUTS.items():
        yield from ((f"{n}-{layout}", partial(real_case, options.real / n, layout), (1, 5)) for n in names)
    commented = (folder for folder in sorted(options.files.glob("*-files")) if folder.name[:-6] in ALL_SETS)
    for folder in (*(options.datasets / name for name in ALL_SETS), *commented):
        yield folder.name, partial(beir_case, folder), (1,)


@contextmanager
def installed_copy(cluster, index, field):
    """A clone of `index` after a default install, and the recipe that it got."""
    drop(cluster, copy := f"{INDEX}-copy")
    settings = {"index.blocks.write": None, "index.number_of_replicas": 0}
    cluster.send(Request("PUT", path(index, "_clone", copy), {"wait_for_active_shards": "all"}, {"settings": settings}))
    try:
        cluster.read(Request("GET", path("_cluster", "health", copy), {"wait_for_status": "green"}))
        plan = install_similarity(cluster, copy, field)
        yield copy, Recipe(plan.q, plan.preset)
    finally:
        drop(cluster, copy)


def quality(cluster, case, plain, copy, recipe):
    runs = [case.hits(cluster, index) for index in (plain, copy)]
    before, after = (np.array([score(hits) for score, hits in zip(case.scorers, run, strict=True)]) for run in runs)
    tops = [statistics.median(hits[0]["_score"] for hits in run if hits) for run in runs]
    (gain,) = paired_bootstrap(after, before)
    return {
        "BM25": f"{before.mean():.3f}",
        "installed": f"{after.mean():.3f}",
        "ratio": f"{after.mean() / before.mean():.3f}",
        "95 % interval of the gain": f"{gain.low:+.3f} to {gain.high:+.3f}",
        "median top score, of BM25's": f"{tops[1] / tops[0]:.2f}",
    }


def replay(cluster, case, plain, copy, recipe):
    """How far `evaluate` is from real searches: for the install from BM25, and for BM25 from the install."""
    runs = [case.hits(cluster, index) for index in (plain, copy)]
    qrels = {str(at): grades for at, grades in enumerate(case.qrels())}
    real = [np.mean([ndcg([hit["_id"] for hit in hits], qrels[str(at)]) for at, hits in enumerate(r)]) for r in runs]
    given = {"queries": {str(at): query for at, query in enumerate(case.queries)}, "qrels": qrels, "sweep_only": True}
    ahead, back = (evaluate_q(cluster, index, case.field, **given) for index in (plain, copy))
    found = next(run for run in (*ahead.runs, *ahead.preset_runs) if Recipe(run.q, run.preset) == recipe)
    errors = found.ndcg - real[1], back.runs[0].ndcg - real[0]
    return {"evaluate's error": f"{errors[0]:+.4f}", "on BM25, once installed": f"{errors[1]:+.4f}"}


def latency(cluster, case, plain, copy, recipe):
    """The engine caches no search that returns hits, and takes the two indices in turns."""
    times = {plain: [], copy: []}
    for turn in range(TIMED_ROUNDS):
        for clause in case.clauses()[:TIMED_QUERIES]:
            for index in (plain, copy)[:: 1 if turn % 2 else -1]:
                search = Request("POST", path(index, "_search"), body={"query": clause})
                times[index].append(seconds(partial(cluster.send, search)))
    # The first third warms the JVM.
    before, after = (1000 * statistics.mean(taken[len(taken) // 3 :]) for taken in times.values())
    return {"BM25, ms": f"{before:.2f}", "installed, ms": f"{after:.2f}", "time, of BM25's": f"{after / before:.2f}"}


PARTS = {part.__name__: part for part in (quality, replay, latency)}


def measure(cluster, case, index, parts):
    """A row of figures for `index`, which scores by BM25 and has its writes blocked."""
    with installed_copy(cluster, index, case.field) as (copy, recipe):
        figures = (PARTS[part](cluster, case, index, copy, recipe) for part in parts)
        return {"install": recipe} | {name: value for some in figures for name, value in some.items()}


def main():
    flags = {"only": {"flag": True, "default": ",".join(PARTS)}, "sets": {"flag": True}}
    options, rows = arguments(__doc__, real={"type": Path}, files={"type": Path}, **flags), []
    with cluster_of(options) as cluster:
        for name, make, shard_counts in cases(options):
            if options.sets and name not in options.sets.split(","):
                continue
            case = make()
            for shards in shard_counts:
                try:
                    case.load(cluster, INDEX, shards)
                    cluster.send(Request("PUT", path(INDEX, "_block", "write")))
                    rows.append(
                        {"set": name, "shards": shards} | measure(cluster, case, INDEX, options.only.split(","))
                    )
                finally:
                    drop(cluster, INDEX)
    table(list(rows[0]), (row.values() for row in rows))


if __name__ == "__main__":
    main()
