"""Refit the presets and their values of q, leaving repositories out, and measure what each kind of evidence leads to.

    python -m benchmarks.predictor DATASETS REAL FILES CACHE

REAL holds the sets of `benchmarks.repositories`, and FILES is the output of `benchmarks.whole_files`. CACHE keeps the
pools and their scores between runs; empty it after a change to the formula. No cluster is needed.
"""

import argparse
import pickle
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.corpora import ALL_SETS, COMMENT_SETS, Corpus
from benchmarks.harness import table
from benchmarks.pooled import Document, InvertedIndex, JudgedQuery, identifier_aware, standard
from benchmarks.repositories import LAYOUTS, RealSet
from qidf.recommend.judged_choice import choose_by_judgments
from qidf.recommend.predictor import Q, case_of, predict, preset_for
from qidf.recommend.presets import PRESETS, Recipe
from qidf.recommend.sweep import recipes_to_try
from qidf.weighting import Formula, Preset

#: The same grid for every kind of document. It holds BM25's own k1 and b, and plain q-log.
QS, BURSTINESS = (1.0, 0.95, 0.85, 0.8, 0.65, 0.5), (0.0, 0.4, 0.7)
SATURATIONS = list(product((1.2, 2.2, 3.3), (0.0, 0.0002, 0.0006, 0.003, 0.014), (0.2, 0.45, 0.75, 1.0), (0.0, 1.0)))
CANDIDATES = [Preset("fitted", burstiness, *rest) for rest in SATURATIONS for burstiness in BURSTINESS]
RECIPES = [Recipe(), *recipes_to_try()]
#: A set that ends less than `MARGIN` above BM25 counts `HARM` times over. Gains count by their logarithm.
MARGIN, HARM = 0.01, 20
FOLDS, JUDGED, DRAWS = 5, 200, 20


def cached(file, make):
    if not file.exists():
        file.write_bytes(pickle.dumps(make()))
    return pickle.loads(file.read_bytes())


def real_set(name, folder, layout, analyze):
    real = RealSet(folder)
    documents = (Document(source["content"], source["path"], source["repo"]) for _, source in real.documents(layout))
    queries = [JudgedQuery(one.text, one.grades, one.repo, one.repo) for one in real.searches()]
    return {"dev": InvertedIndex(documents, (query.text for query in queries), analyze).pooled(name, queries)}


def beir_set(name, folder, analyze):
    """All the sets made from one language's source are one group."""
    corpus, group = Corpus(folder), folder.name.partition("-")[0]
    splits = {
        split: [JudgedQuery(text, grades[key], "", group) for key, text in texts.items()]
        for split in ("dev", "test")
        if corpus.qrels_file(split)
        for texts, grades in [corpus.judged(split)]
    }
    documents = (Document(text, key) for key, text in corpus.documents().items())
    index = InvertedIndex(documents, (query.text for own in splits.values() for query in own), analyze)
    return {split: index.pooled(name, queries) for split, queries in splits.items()}


def makers(options):
    """By name, what pools each set's splits. A name that ends in `+split` has an identifier-aware analyzer."""
    for name, layout in product(LAYOUTS["files"], LAYOUTS):
        yield f"{name}-{layout}", partial(real_set, folder=options.real / name, layout=layout, analyze=standard)
        if name in ("questions", "titles"):
            make = partial(real_set, folder=options.real / name, layout=layout, analyze=identifier_aware)
            yield f"{name}-{layout}+split", make
    for folder in (*(options.datasets / name for name in ALL_SETS), *sorted(options.files.glob("*-*"))):
        yield folder.name, partial(beir_set, folder=folder, analyze=standard)
    for name in ("go", "python", "ruby", "cosqa"):
        yield f"{name}+split", partial(beir_set, folder=options.datasets / name, analyze=identifier_aware)


def on_the_grid(pooled):
    """NDCG@10: `CANDIDATES` by `QS` by queries."""
    formulas = [Formula(q, preset=preset) for preset in CANDIDATES for q in QS]
    step = len(BURSTINESS) * len(QS)
    scores = [pooled.ndcg(formulas[at : at + step]) for at in range(0, len(formulas), step)]
    return np.reshape(scores, (len(CANDIDATES), len(QS), -1)).astype(np.float16)


def by_recipe(pooled):
    """NDCG@10: `RECIPES` by queries."""
    formulas = ([r.formula(Formula()) for r in RECIPES if r.preset == preset] for preset in (None, *PRESETS))
    return np.vstack([pooled.ndcg(own) for own in formulas])


def fit(sets, grid, left_out=()):
    """The best candidate's position, and for each case the position of its q."""
    merit = {}
    for pooled in sets:
        if (kept := ~np.isin(pooled.groups, left_out)).any():
            scores, bm25 = grid(pooled.name)[..., kept], pooled.ndcg([Formula()])[0, kept].mean()
            gain = np.log(scores.mean(axis=2, dtype=np.float32) / bm25)
            # Otherwise the sets of comments, where BM25 can be doubled, would outvote the real searches.
            worth = np.minimum(gain, 0.3) + HARM * np.minimum(gain - MARGIN, 0)
            merit[case_of(pooled.index)] = merit.get(case_of(pooled.index), 0) + worth
    best = int(sum(own.max(axis=1) for own in merit.values()).argmax())
    return best, {case: int(own[best].argmax()) for case, own in merit.items()}


def cross_validated(sets, grid, folds):
    """Each set's mean NDCG@10, with each query scored by a fit that saw no query of its repository or language."""
    scores = {pooled.name: np.zeros(len(pooled.groups)) for pooled in sets}
    for left_out in folds:
        best, qs = fit(sets, grid, left_out)
        for pooled in sets:
            own = np.isin(pooled.groups, left_out)
            scores[pooled.name][own] = grid(pooled.name)[best, qs[case_of(pooled.index)], own]
    return {name: own.mean() for name, own in scores.items()}


def refit(dev, grid):
    groups = sorted({group for pooled in dev for group in pooled.groups})
    # Each language is alone in its fold, as far as the folds go round.
    groups.sort(key=lambda group: group not in ALL_SETS)
    folds, rows = [groups[at::FOLDS] for at in range(FOLDS)], []
    for name, shipped in PRESETS.items():
        sets = [one for one in dev if one.index.is_code and preset_for(one.index) == name]
        best, qs = fit(sets, grid)
        print(f"{name}, fitted: {CANDIDATES[best]}, { ({case: QS[at] for case, at in qs.items()}) }")
        print(f"{name}, shipped: {shipped}, {Q[name]}\n")
        held_out = cross_validated(sets, grid, folds)
        for pooled in sets:
            bm25, ours = (pooled.ndcg([r.formula(Formula())]).mean() for r in (Recipe(), predict(pooled.index)))
            cells = (f"{score:.3f} ({score / bm25:.3f})" for score in (ours, held_out[pooled.name]))
            rows.append([pooled.name, predict(pooled.index), f"{bm25:.3f}", *cells])
    table(["set (dev)", "recipe", "BM25", "shipped (ratio)", "refitted without it (ratio)"], rows)


def gains_by_evidence(splits):
    """On the test split: BM25, the best plain q's gain, and the gains that index, log and judgments lead to."""
    dev, test = splits.get("dev", splits["test"]), splits["test"]
    tried, means = by_recipe(dev), by_recipe(test).mean(axis=1)
    logged = predict(dev.index, dev.log)
    draws = (np.random.default_rng(seed).permutation(tried.shape[1])[:JUDGED] for seed in range(DRAWS))
    judged = np.mean([means[choose_by_judgments(RECIPES, tried[:, some], logged).row] for some in draws])
    best_plain = max(mean for mean, recipe in zip(means, RECIPES, strict=True) if not recipe.preset)
    found = (best_plain, means[RECIPES.index(predict(dev.index))], means[RECIPES.index(logged)], judged)
    return np.array([means[0], *np.subtract(found, means[0])])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("datasets", "real", "files", "cache"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    sets = {name: cached(options.cache / f"{name}.pools", partial(make, name)) for name, make in makers(options)}
    grid = cache(lambda name: cached(options.cache / f"{name}.grid", partial(on_the_grid, sets[name]["dev"])))
    refit([splits["dev"] for splits in sets.values() if "dev" in splits], grid)
    gains = {name: gains_by_evidence(splits) for name, splits in sets.items() if "test" in splits}
    rows = [[name, f"{own[0]:.3f}", *(f"{gain:+.3f}" for gain in own[1:])] for name, own in gains.items()]
    recovery = np.mean([gains[name][1:] / gains[name][1] for name in COMMENT_SETS], axis=0)
    rows.append(["mean recovery on the comment sets", "", *(f"{share:.2f}" for share in recovery)])
    table(["set (test)", "BM25", "best plain q", "index alone", "query log", f"{JUDGED} judged"], rows)


if __name__ == "__main__":
    main()
