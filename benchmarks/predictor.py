"""Fit the predictor's weights on dev splits, and measure it on test splits, leaving each corpus out of its own fit.

    python -m benchmarks.predictor DATASETS FILES CACHE [--url URL]

FILES is the output of `benchmarks.whole_files`. CACHE keeps each variant's curve between runs.
"""

import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.corpora import ALL_SETS, COMMENT_SETS, Corpus
from benchmarks.harness import arguments, cluster_of, table
from benchmarks.matrix import GRID, Matrix, q_log
from qidf.evaluate.identifiers import identifier_terms
from qidf.recommend import predictor
from qidf.recommend.judged_choice import choose_by_judgments
from qidf.recommend.profile import SAMPLED_DOCUMENTS, index_profile, log_profile
from qidf.weighting import paper_q

PROSE = ("scifact", "cranfield")
#: Regret is counted against the gain on offer, but a gain smaller than this is mostly noise.
SMALL_GAIN = 0.05
JUDGED, DRAWS = 200, 20


@dataclass
class Variant:
    corpus: str
    change: str
    split: str
    #: NDCG@10: queries by the q of `GRID`.
    scores: np.ndarray
    hapax_density: float
    index: object
    log: object

    @property
    def group(self):
        return self.corpus.partition("-")[0]

    def at(self, q):
        return float(np.interp(q, GRID, self.scores.mean(axis=0)))

    def recovery(self, q):
        gain = self.scores.mean(axis=0).max() - self.at(1)
        return (self.at(q) - self.at(1)) / gain if gain > 0.002 else np.nan


def describe(matrix, splits_identifiers):
    rows = np.random.default_rng(0).permutation(len(matrix.texts))[:SAMPLED_DOCUMENTS]
    count = (lambda text: sum(len(identifier_terms(word)) for word in text.split())) if splits_identifiers else None
    index = index_profile([matrix.texts[row] for row in rows], len(matrix.texts), matrix.shards, count)
    log = log_profile([df.tolist() for df in np.split(matrix.df[matrix.queries.indices], matrix.queries.indptr[1:-1])])
    return matrix.hapax_density, index, log


def changes_of(cluster, folder, cache):
    """Each variant of one corpus: other analyzers, subsamples and more shards."""
    name = folder.name
    analyzers = ["stemmed"] * (name in ALL_SETS)
    analyzers += ["identifiers"] * (name not in PROSE and "bare" not in name and "commented" not in name)
    for analyzer in ("standard", *analyzers):
        for split, matrix in Matrix.by_split(cluster, Corpus(folder), analyzer, cache).items():
            is_reported = (
                "commented" not in name if analyzer == "standard" else analyzer != "stemmed" and name in ALL_SETS
            )
            if split == "dev" or is_reported:
                yield analyzer, split, matrix
            if (analyzer, split) == ("standard", "dev") and "commented" not in name:
                for size in (1000, 5000) if name in COMMENT_SETS else (1000,):
                    yield str(size), split, matrix.subsample(size)
                for shards in (5, 20) if name in ALL_SETS else (5,):
                    yield f"{shards}shards", split, replace(matrix, shards=shards)


def variants_of(cluster, folder, cache):
    file = cache / f"{folder.name}.variants"
    if not file.exists():
        rows = []
        for change, split, matrix in changes_of(cluster, folder, cache):
            curve = cache / f"{folder.name}+{change}@{split}.npy"
            if not curve.exists():
                np.save(curve, matrix.ndcg(q_log()))
            rows.append((folder.name, change, split, np.load(curve), *describe(matrix, change == "identifiers")))
        file.write_bytes(pickle.dumps(rows))
    return [Variant(*row) for row in pickle.loads(file.read_bytes())]


def fit(variants, model):
    """The weights with the least regret. Falling below BM25 counts twice; each corpus as it stands counts thrice."""
    names, found = list(model.weights), [predictor.features(variant.index, variant.log) for variant in variants]
    features = np.array([[one[name] for name in names] for one in found])
    curves = np.array([variant.scores.mean(axis=0) for variant in variants])
    best, bm25 = curves.max(axis=1), curves[:, -1]
    # Two corpora of whole files have tests as queries and five have comments. The two kinds should count alike.
    importance = [(3 if v.change == "standard" else 1) * (2.5 if "tested" in v.corpus else 1) for v in variants]

    def loss(weights):
        # Without the raised floors, which would hide from the fit the very cases that determine the weights.
        place = np.interp(np.clip(1 - features @ weights, model.floor, 1), GRID, np.arange(len(GRID)))
        got = (curves * np.maximum(1 - np.abs(np.arange(len(GRID)) - place[:, None]), 0)).sum(axis=1)
        regret = (best - got + np.maximum(bm25 - got, 0)) / np.maximum(best - bm25, SMALL_GAIN)
        return np.average(regret, weights=importance) + 0.02 * np.sum(weights[2:] ** 2)

    # The floor makes plateaus, on which a local search stalls.
    best_fit = differential_evolution(loss, [(-1, 1)] * len(names), rng=0, tol=1e-3, polish=False)
    return replace(model, weights=dict(zip(names, best_fit.x.round(2).tolist(), strict=True)))


def from_judgments(dev, predicted):
    """The q that each of several random sets of dev queries leads to."""
    draws = (np.random.default_rng(seed).permutation(len(dev.scores))[:JUDGED] for seed in range(DRAWS))
    return [choose_by_judgments(dev.scores[rows].T[::-1], predicted).q or predicted for rows in draws]


def report(variants, split):
    dev = [variant for variant in variants if variant.split == "dev"]
    models = (predictor.FROM_INDEX, predictor.FROM_LOG)
    for model in models:
        print(f"fitted on all {len(dev)} dev variants: {fit(dev, model).weights}\nshipped: {model.weights}\n")
    groups = {variant.group for variant in variants}
    without = {group: [fit([v for v in dev if v.group != group], model) for model in models] for group in groups}
    families = {
        "six comment sets": lambda v: v.corpus in COMMENT_SETS and v.change == "standard",
        "cosqa and prose": lambda v: v.corpus in ALL_SETS[6:] and v.change == "standard",
        "identifier-aware": lambda v: v.corpus in ALL_SETS and v.change == "identifiers",
        "whole files, comments cut": lambda v: "bare" in v.corpus and v.change == "standard",
        "whole files with comments": lambda v: (
            v.corpus.removesuffix("-files") in COMMENT_SETS and "files" in v.corpus and v.change == "standard"
        ),
        "whole files, tests as queries": lambda v: "tested" in v.corpus and v.change == "standard",
    }
    methods = ("paper", "constant", "index", "log", f"{JUDGED} judged")
    for family, holds in families.items():
        rows, recoveries, gains = [], [], []
        for v in (variant for variant in variants if variant.split == split and holds(variant)):
            # The log and the judgments come from the dev split, where the corpus has one.
            own = next((d for d in dev if (d.corpus, d.change) == (v.corpus, v.change)), v)
            found = predictor.features(v.index, own.log)
            index, log = (model.predict(found) for model in without[v.group])
            qs = [
                [paper_q(v.hapax_density)],
                [0.95 if v.corpus in PROSE else 0.6],
                [index],
                [log],
                from_judgments(own, log),
            ]
            recoveries.append([np.mean([v.recovery(q) for q in drawn]) for drawn in qs])
            gains.append([np.mean([v.at(q) for q in drawn]) - v.at(1) for drawn in qs])
            best = GRID[v.scores.mean(axis=0).argmax()]
            cells = (f"{np.mean(drawn):.2f}: {gain:+.3f}" for drawn, gain in zip(qs, gains[-1], strict=True))
            rows.append([v.corpus, f"{v.at(1):.3f}", f"{best:.2f}: {v.at(best) - v.at(1):+.3f}", *cells])
        rows.append(["mean recovery", "", "", *(f"{mean:.3f}" for mean in np.nanmean(recoveries, axis=0))])
        rows.append(["mean gain", "", "", *(f"{mean:+.3f}" for mean in np.mean(gains, axis=0))])
        table([family, "BM25", "best", *methods], rows)


def main():
    options = arguments(__doc__, files={"type": Path}, cache={"type": Path}, split={"default": "test", "flag": True})
    options.cache.mkdir(exist_ok=True)
    folders = [*(options.datasets / name for name in ALL_SETS), *sorted(filter(Path.is_dir, options.files.iterdir()))]
    with cluster_of(options) as cluster:
        report(
            [variant for folder in folders for variant in variants_of(cluster, folder, options.cache)], options.split
        )


if __name__ == "__main__":
    main()
