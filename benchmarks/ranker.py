"""Refit the ranker, and measure it cross-validated by repository.

    python -m benchmarks.ranker DATASETS REAL WORK --lists LISTS --clones CLONES

REAL holds the real sets as BEIR folders. LISTS has each set's `files.json.xz`, which names its repositories' commits,
and CLONES their git clones. WORK keeps lexicons and each fold's weights. The step `fit` rewrites rank/weights.json.
"""

import lzma
from collections import defaultdict
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from statistics import fmean

import numpy as np
import orjson

from benchmarks import training
from benchmarks.baselines import plain_match, reindexed
from benchmarks.corpora import ALL_SETS, Corpus, load
from benchmarks.fitting import PartsFit, StageFit, replayed
from benchmarks.harness import arguments, cluster_of, table
from benchmarks.recording import FOLDS, NO_FOLD, Task, folds_of, run
from benchmarks.repositories import LAYOUTS, RealSet, Search
from qidf import build_lexicon
from qidf.cluster.request import Request, path
from qidf.metrics.bootstrap import paired_bootstrap
from qidf.rank.model import Model, fitted_model
from qidf.text.analyzer import IDENTIFIER_ANALYZER

#: What a search counts for in a fit. A question is in two or three sets; an issue or a title in one, in two layouts.
QUESTION, ISSUE, COMMIT, MADE_UP, WITHOUT_PATHS = 0.5, 1.0, 0.7, 0.2, 0.5
#: How many commits of each repository, by set; and how many dev queries of each set of functions or prose.
COMMITS, DEV_QUERIES = {"questions-in-full": 30, "issues": 100, "titles": 60}, 300
#: The published figures of these sets leave out longer queries, which can pass the clause limit of a plain `match`.
LONGEST_QUERY = 3000
STEPS = ("fit", "real", "shards", "control", "datasets", "baselines")
STEMMED = IDENTIFIER_ANALYZER | {
    "filter": {"porter2": {"type": "stemmer", "language": "porter2"}},
    "analyzer": {"identifiers": IDENTIFIER_ANALYZER["analyzer"]["identifiers"] | {"filter": ["lowercase", "porter2"]}},
}


class Bench:
    def __init__(self, cluster, options):
        self.cluster, self.options = cluster, options
        self.sets = {name: RealSet(options.real / name) for name in LAYOUTS["files"]}
        self.searches = {name: one.searches() for name, one in self.sets.items()}
        self.folds = folds_of([search for own in self.searches.values() for search in own])

    def prepared(self, index, fill):
        """The index and its lexicon. Those that an earlier run left are used again."""
        lexicon = self.options.work / f"{index}.lexicon"
        if not self.cluster.read(Request("GET", path(index, "_settings"), {"ignore_unavailable": True})):
            fill(index)
            lexicon.unlink(missing_ok=True)
        if not lexicon.exists():
            build_lexicon(self.cluster, index, lexicon)
        return index, lexicon

    @cache  # noqa: B019
    def answers(self, name, layout):
        return {key: source["path"] for key, source in self.sets[name].documents(layout)}

    def task(self, name, layout, searches=None, kind="judged", weight=1.0, prefix="real", **how):
        index = self.prepared(
            f"{prefix}-{name}-{layout}", lambda i: self.sets[name].load(self.cluster, i, layout, **how)
        )
        answers = self.answers(name, "files" if layout == "pathless" else layout)
        return Task(f"{name}, {layout}, {kind}", *index, searches or self.searches[name], answers, weight)

    def judged(self, layouts=LAYOUTS, **how):
        for layout in layouts:
            for name in LAYOUTS[layout]:
                yield self.task(name, layout, weight=QUESTION if name.startswith("questions") else ISSUE, **how)

    def dataset(self, name, split, most=None):
        corpus = Corpus(self.options.datasets / name)
        texts, grades = corpus.judged(split)
        searches = [Search(key, text, "", grades[key], {}) for key, text in texts.items() if len(text) <= LONGEST_QUERY]
        index = self.prepared(f"set-{name}", lambda i: load(self.cluster, i, corpus.documents().items()))
        return Task(name, *index, searches[:most])

    def training(self):
        """All that a fit learns from. Searches that a script made are shared out between the two layouts."""
        yield from self.judged()
        for name, most in COMMITS.items():
            by_repo, commits = training.files_by_repo(self.sets[name]), []
            for one in orjson.loads(lzma.decompress((self.options.lists / name / "files.json.xz").read_bytes())):
                clone = training.clone_with(self.options.clones, one["commit"])
                commits += training.from_history(one["repo"], by_repo[one["repo"]], clone, one["commit"], most)
            kinds = [("commits", COMMIT, commits)]
            if name != "titles":
                kinds.append(("made up", MADE_UP, list(training.made_up(by_repo, 2))))
                yield self.task(name, "pathless", self.searches[name][::2], weight=WITHOUT_PATHS)
            for kind, weight, searches in kinds:
                yield from (self.task(name, own, searches[at::2], kind, weight) for at, own in enumerate(LAYOUTS))
        for name in ALL_SETS:
            if Corpus(self.options.datasets / name).qrels_file("dev"):
                yield self.dataset(name, "dev", DEV_QUERIES)

    def run(self, tasks, models, record=False):
        records = []
        for task in tasks:
            records += (own := list(run(self.cluster, task, self.folds, models, record)))
            print(f"  {task.name}: {len(own):,} searches, NDCG@10 {fmean(one.ndcg for one in own):.3f}", flush=True)
        return records

    def fold_file(self, fold):
        return self.options.work / f"fold-{fold}.json"

    def fold_models(self):
        """Each was fitted without the repositories of its fold."""
        return {fold: Model.of(self.fold_file(fold).read_bytes()) for fold in range(FOLDS)} | {NO_FOLD: fitted_model()}


def fitted(fit):
    """For each fold, a fit without it. That of `NO_FOLD` is on everything."""
    return {fold: fit(None if fold == NO_FOLD else fold) for fold in (NO_FOLD, *range(FOLDS))}


def stored(model):
    """As JSON, with a line for each feature."""
    sections = {"parts": model.parts.stored(), "shortlist": model.shortlist.stored(), "order": model.order.stored()}
    rows = {
        name: ",\n".join(orjson.dumps({k: v})[1:-1].decode() for k, v in own.items()) for name, own in sections.items()
    }
    rows["stems"] = orjson.dumps(model.stems)[1:-1].decode()
    return "{\n" + ",\n".join(f'"{name}": {{\n{own}\n}}' for name, own in rows.items()) + "\n}\n"


def by_task(records, score):
    scores = defaultdict(list)
    for record in records:
        scores[record.task].append(score(record))
    return {name: fmean(own) for name, own in scores.items()}


def with_new_parts(bench, tasks):
    """The parts' weights decide the candidates and all features, so they are fitted first, in a pass of their own."""
    first = bench.run([t for t in tasks if "chunks" not in t.name], defaultdict(fitted_model), record=True)
    parts, shortlists = fitted(PartsFit(first).fit), fitted(StageFit(first, "shortlist").fit)
    return {fold: Model(*parts[fold], shortlists[fold], fitted_model().order) for fold in parts}


def finish(bench, models, records):
    order = StageFit(records, "order")
    shortlists, orders = fitted(StageFit(records, "shortlist").fit), fitted(order.fit)
    for fold, model in models.items():
        file = files("qidf.rank").joinpath("weights.json") if fold == NO_FOLD else bench.fold_file(fold)
        file.write_text(stored(replace(model, shortlist=shortlists[fold], order=orders[fold])))
    (bench.options.work / "folds.json").write_bytes(orjson.dumps(bench.folds))
    fitted_model.cache_clear()
    return order


def worth(order, records):
    """What NDCG@10 loses when the final order is refitted without each group, on the same candidates."""
    judged = [record for record in records if record.task.endswith("files, judged")]

    def scores(without):
        # Two folds are held out at a time, which halves the work and lowers all rows alike.
        fits = [order.fit((fold, fold + 1), without) for fold in range(0, FOLDS, 2)]
        return by_task(judged, lambda one: one.search.ndcg(replayed(one, fits[one.fold // 2])))

    whole = scores(None)
    groups = dict.fromkeys(name.partition(":")[0] for name in order.names)
    rows = ((group, *(f"{own - whole[name]:+.3f}" for name, own in scores(group).items())) for group in groups)
    table(("Without", *whole), rows)


def measure(bench, tasks, models):
    """Each task's NDCG@10, with the 95 % interval of a bootstrap over its searches."""
    rows = []
    for task in tasks:
        records = bench.run([task], models)
        clean = [one for one in records if one.search.metadata.get("days_after_snapshot", -1) >= 0]
        for name, own in ((task.name, records), (f"{task.name}, after the snapshot", clean)):
            if own:
                (mean,) = paired_bootstrap(np.array([one.ndcg for one in own]), np.zeros(len(own)))
                rows.append((name, len(own), f"{mean.mean:.3f}", f"{mean.low:.3f} to {mean.high:.3f}"))
    table(("Set", "Searches", "NDCG@10", "95 % interval"), rows)


def matched(bench, name):
    """NDCG@10 of a plain `match` on a set's test split: on the index as it is, and on two reindexed copies."""
    task = bench.dataset(name, "test")

    def score(index):
        match = plain_match(bench.cluster, index)
        return f"{fmean(one.ndcg(match(one.text)) for one in task.searches):.3f}"

    scores = [score(task.index)]
    for analysis in (IDENTIFIER_ANALYZER, STEMMED):
        with reindexed(bench.cluster, task.index, analysis) as (copy, _):
            scores.append(score(copy))
    return name, *scores


def main():
    options = arguments(
        __doc__,
        real={"type": Path},
        work={"type": Path},
        lists={"flag": True, "type": Path},
        clones={"flag": True, "type": Path},
        steps={"flag": True, "nargs": "+", "choices": STEPS, "default": STEPS},
    )
    options.work.mkdir(exist_ok=True)
    with cluster_of(options) as cluster:
        bench = Bench(cluster, options)
        if "fit" in options.steps:
            tasks = list(bench.training())
            models = with_new_parts(bench, tasks)
            records = bench.run(tasks, models, record=True)
            worth(finish(bench, models, records), records)
        split = {"settings": {"analysis": IDENTIFIER_ANALYZER}, "analyzer": "identifiers"}
        steps = {
            "real": lambda: [*bench.judged(), *(bench.task(n, "pathless") for n in ("questions-in-full", "issues"))],
            "shards": lambda: bench.judged(prefix="real5", shards=5),
            "control": lambda: bench.judged(["files"], prefix="reindexed", **split),
            "datasets": lambda: (bench.dataset(name, "test") for name in ALL_SETS),
        }
        for step in filter(options.steps.__contains__, steps):
            print(f"{step}:")
            measure(bench, steps[step](), bench.fold_models())
        if "baselines" in options.steps:
            table(("Set", "`match`", "Reindexed", "Stemmed too"), (matched(bench, name) for name in ALL_SETS))


if __name__ == "__main__":
    main()
