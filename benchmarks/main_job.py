"""recommend-q, install-similarity and evaluate on the go set, each beside its baseline.

    python -m benchmarks.main_job DATASETS [--url URL] [--only quality,sampling,downtime,sweep]

QIDF_TEST_VERSION chooses the throwaway cluster's version.
"""

import random
import statistics
from functools import partial

import numpy as np

from benchmarks.baselines import install_and_search, match_many, scan_term_vectors
from benchmarks.corpora import Corpus, drop, load, write
from benchmarks.harness import arguments, cluster_of, qidf, seconds, side_by_side, table
from benchmarks.racing import times_away
from qidf import evaluate_q, recommend_q
from qidf.cluster.searching import hits_of
from qidf.metrics.ranking import ndcg
from qidf.recommend.sweep import PLAIN_GRID

INDEX = "qidf-benchmark"


def measured(cluster, index, texts, grades, **header):
    """NDCG@10 and the median top score of plain `match` queries."""
    hits = [hits_of(reply) for reply in match_many(cluster, index, texts.values(), **header)]
    gains = [ndcg([hit["_id"] for hit in found], grades[key]) for key, found in zip(texts, hits, strict=True)]
    return np.mean(gains), statistics.median(found[0]["_score"] for found in hits if found)


def quality(cluster, url, corpus, documents):
    texts, grades = corpus.judged("test")
    rows = []
    for shards in (1, 5, 20):
        load(cluster, INDEX, documents.items(), shards)
        rows.append([shards, "BM25", *measured(cluster, INDEX, texts, grades)])
        forms = [(0.5, "lucene"), (0.5, "rsj"), (0.05, "lucene")]
        for q, form in forms if shards == 1 else [(0.5, "lucene")]:
            qidf(url, "install-similarity", INDEX, "--q", q, "--idf", form, "--yes")
            rows.append([shards, f"--q {q} --idf {form}", *measured(cluster, INDEX, texts, grades)])
        if shards > 1:
            rows.append(
                [shards, "with dfs", *measured(cluster, INDEX, texts, grades, search_type="dfs_query_then_fetch")]
            )
    table(["shards", "install", "NDCG@10", "median top score"], [[*r[:2], f"{r[2]:.3f}", f"{r[3]:.1f}"] for r in rows])


def sampling(cluster, url, corpus, documents):
    rows = []
    for shards, rewritten in ((1, 0), (5, 0), (20, 0), (1, 0.3)):
        load(cluster, INDEX, documents.items(), shards, {"merge.policy.deletes_pct_allowed": 50})
        write(cluster, INDEX, random.Random(0).sample(list(documents.items()), int(rewritten * len(documents))))
        qs = [recommend_q(cluster, INDEX, exact=exact).q_paper for exact in (False, True)]
        command = partial(qidf, url, "recommend-q", INDEX)
        works = partial(scan_term_vectors, cluster, INDEX), partial(recommend_q, cluster, INDEX), command
        scan, *times = side_by_side(3, *works)
        cells = (f"{took:.2f} s ({took / scan:.2f})" for took in times)
        rows.append([f"{shards} shards, {rewritten:.0%} rewritten", *qs, f"{scan:.2f} s", *cells, f"{command():.0f}"])
    table(["index", "sampled q_paper", "exact", "scan", "API (of scan)", "CLI (of scan)", "MiB"], rows)


def downtime(cluster, url, corpus, documents):
    load(cluster, INDEX, documents.items())
    bare, ours = times_away(cluster, INDEX, 9)
    table(
        ["bare close, put, open", "install-similarity", "ratio"],
        [[f"{bare:.3f} s", f"{ours:.3f} s", f"{ours / bare:.2f}"]],
    )


def sweep(cluster, url, corpus, documents):
    texts, grades = corpus.judged("dev")
    files = ["--queries", corpus.folder / "queries.jsonl", "--qrels", corpus.qrels_file("dev")]
    rows = []
    for shards in (1, 5):
        load(cluster, INDEX, documents.items(), shards)
        replayed, real = evaluate_q(cluster, INDEX, queries=texts, qrels=grades, sweep_only=True).runs, []
        slow = seconds(
            lambda real=real: real.extend(install_and_search(cluster, INDEX, (1, *PLAIN_GRID), texts, grades))
        )
        error = max(abs(run.ndcg - score) for run, score in zip(replayed, real, strict=True))
        memory, tenth = [], dict(list(texts.items())[: len(texts) // 10])
        times = [
            seconds(lambda flags=flags, memory=memory: memory.append(qidf(url, "evaluate", INDEX, *files, *flags)))
            for flags in (["--sweep-only"], [])
        ]
        few = seconds(partial(evaluate_q, cluster, INDEX, queries=tenth, qrels=grades, sweep_only=True))
        many = seconds(partial(evaluate_q, cluster, INDEX, queries=texts, qrels=grades, sweep_only=True))
        cells = (f"{took:.1f} s ({slow / took:.1f}x), {mib:.0f} MiB" for took, mib in zip(times, memory, strict=True))
        rows.append([shards, f"{error:.4f}", f"{slow:.1f} s", *cells, f"{many / few:.1f}"])
    table(
        ["shards", "largest error", "install and search", "--sweep-only", "everything", "time of 10x the queries"], rows
    )


def main():
    parts = {part.__name__: part for part in (quality, sampling, downtime, sweep)}
    options = arguments(__doc__, only={"flag": True, "default": ",".join(parts)})
    corpus = Corpus(options.datasets / "go")
    with cluster_of(options) as cluster:
        print(cluster.engine, end="\n\n")
        for name in options.only.split(","):
            parts[name](cluster, options.url, corpus, corpus.documents())
        drop(cluster, INDEX)


if __name__ == "__main__":
    main()
