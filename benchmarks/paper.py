"""The paper's experiments, on any BEIR folders.

    python -m benchmarks.paper DATASETS CACHE [--plots DIR] [--sets a,b] [--url URL]

Settings are chosen on a set's dev split where it has one, and every figure is from its test split.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.corpora import Corpus
from benchmarks.harness import arguments, cluster_of, table
from benchmarks.matrix import GRID, Matrix, q_log
from qidf.evaluate.depth import BUDGETS
from qidf.metrics.bootstrap import paired_bootstrap
from qidf.search.budget import tokens_in
from qidf.statistics.hapax import DF_BINS, bin_labels
from qidf.weighting import idf, paper_q

GAMMAS = (1, 1.5, 2, 3, 4, 6, 8)
SIZES = (1000, 3000, 10_000, 30_000, 100_000)


def idf_to_gamma(gammas):
    return lambda df, documents: np.column_stack([idf(df, documents) ** gamma for gamma in gammas])


def dph(postings, tf, length, mean_length):
    """Amati's DPH, which has no parameter and no separate IDF."""
    total = np.repeat(postings.sum(axis=0), np.diff(postings.indptr))
    share = np.minimum(tf / length, 1 - 1e-6)
    information = tf * np.log2(tf * mean_length / length * postings.shape[0] / total)
    return (1 - share) ** 2 / (tf + 1) * (information + 0.5 * np.log2(2 * np.pi * tf * (1 - share)))


def within_budgets(matrix, q):
    """Recall within each budget (rows) under BM25 and q (columns)."""
    sizes, found = np.array(list(map(tokens_in, matrix.texts)), dtype=np.float32), []
    for scores, grades in zip(matrix.scores(q_log([1, q])), matrix.relevant, strict=True):
        spent = [
            np.where(
                scores[row] > 0,
                sizes[: row + 1] @ (scores[: row + 1] >= scores[row]) + sizes[row:] @ (scores[row:] > scores[row]),
                np.inf,
            )
            for row in grades
        ]
        found.append(
            np.mean([[cost <= budget for budget in BUDGETS] for cost in spent or [np.full(2, np.inf)]], axis=0)
        )
    return np.mean(found, axis=0)


def gain_by_df(matrix, gains):
    """By the df of the rarest term that a query shares with a relevant document."""
    df, bins = matrix.df, []
    for terms, grades in zip(
        np.split(matrix.queries.indices, matrix.queries.indptr[1:-1]), matrix.relevant, strict=True
    ):
        shared = np.intersect1d(terms, matrix.documents[list(grades)].indices)
        bins.append(np.digitize(df[shared].min(), DF_BINS) - 1 if len(shared) else -1)
    members = [np.equal(bins, at) for at in range(len(DF_BINS))]
    return [f"{gains[own].mean():+.3f}" if own.sum() >= 10 else "" for own in members]


def experiments(cluster, corpus, cache):
    def curves(matrices, analyzer):
        for split, matrix in matrices.items():
            if not (file := cache / f"{corpus.name}+{analyzer}@{split}.npy").exists():
                np.save(file, matrix.ndcg(q_log()))
        test, dev = (
            np.load(cache / f"{corpus.name}+{analyzer}@{s if s in matrices else 'test'}.npy") for s in ("test", "dev")
        )
        return test, int(dev.mean(axis=0).argmax())

    matrices = Matrix.by_split(cluster, corpus, "standard", cache)
    test, (scores, best) = matrices["test"], curves(matrices, "standard")
    curve, q, predicted = scores.mean(axis=0), GRID[best], paper_q(test.hapax_density)
    (gain,) = paired_bootstrap(scores[:, best], scores[:, -1])
    gamma = GAMMAS[matrices.get("dev", test).ndcg(idf_to_gamma(GAMMAS)).mean(axis=0).argmax()]
    split, split_best = curves(Matrix.by_split(cluster, corpus, "identifiers", cache), "identifiers")
    sized = {
        size: test.subsample(size).ndcg(q_log([1, q])).mean(axis=0) for size in SIZES if size < 0.8 * len(test.texts)
    }
    sized = {size: after - before for size, (before, after) in sized.items()} | {len(test.texts): gain.mean}
    budgets, on_offer = within_budgets(test, q), curve.max() - curve[-1]
    rows = {
        "q curve": {
            "BM25": f"{curve[-1]:.3f}",
            "q": q,
            "at q": f"{curve[best]:.3f}",
            "95 % interval of the gain": f"{gain.low:+.3f} to {gain.high:+.3f}",
            "paper's q": f"{predicted:.2f}",
            "its recovery": f"{(np.interp(predicted, GRID, curve) - curve[-1]) / on_offer:.2f}"
            if on_offer > 0.002
            else "",
        },
        "baselines": {
            "q-log": f"{curve[best]:.3f}",
            "idf^gamma": f"{test.ndcg(idf_to_gamma([gamma])).mean():.3f} (gamma {gamma})",
            "DPH": f"{test.ndcg(lambda df, _: np.ones((len(df), 1)), dph).mean():.3f}",
            "identifier-aware BM25": f"{split[:, -1].mean():.3f}",
            "with q-log": f"{split[:, split_best].mean():.3f} (q {GRID[split_best]})",
        },
        "size and budget": {
            "gain at 1K documents": f"{next(iter(sized.values())):+.3f}",
            "on all": f"{gain.mean:+.3f}",
            "within 8K tokens, BM25": f"{budgets[2, 0]:.1%}",
            "q-log": f"{budgets[2, 1]:.1%}",
        },
        "gain by df": dict(zip(bin_labels(), gain_by_df(test, scores[:, best] - scores[:, -1]), strict=True)),
    }
    lines = {
        ("q", "NDCG@10 gained over BM25"): (GRID, curve - curve[-1]),
        ("documents", "NDCG@10 gained at the set's q"): (list(sized), list(sized.values())),
        ("token budget", "recall gained within the budget"): (BUDGETS, budgets[:, 1] - budgets[:, 0]),
    }
    return rows, lines


def plot(lines, file):
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for name, own in lines.items():
        for axis, ((x_label, y_label), points) in zip(axes, own.items(), strict=True):
            axis.plot(*points, marker=".", label=name)
            axis.set(xlabel=x_label, ylabel=y_label, xscale="linear" if x_label == "q" else "log")
            axis.grid(True, alpha=0.3)
    axes[2].set_xticks(BUDGETS, [f"{budget // 1024}K" for budget in BUDGETS], minor=False)
    axes[2].minorticks_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(file, dpi=90)


def main():
    options = arguments(
        __doc__, cache={"type": Path}, plots={"flag": True, "type": Path, "default": Path()}, sets={"flag": True}
    )
    options.cache.mkdir(exist_ok=True)
    found = sorted(file.parents[1].name for file in options.datasets.glob("*/qrels/test.tsv"))
    rows, lines = {}, {}
    with cluster_of(options) as cluster:
        for name in options.sets.split(",") if options.sets else found:
            rows[name], lines[name] = experiments(cluster, Corpus(options.datasets / name), options.cache)
    for title, columns in next(iter(rows.values())).items():
        table([title, *columns], [[name, *own[title].values()] for name, own in rows.items()])
    plot(lines, options.plots / "paper.png")


if __name__ == "__main__":
    main()
