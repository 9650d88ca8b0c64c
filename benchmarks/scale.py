"""Every command, through the command line and the Python API, on growing indices, each beside its baseline.

    python -m benchmarks.scale DATASETS FILES [--kinds functions,files] [--sizes 10000,100000,1000000] [--shards 1,5]

FILES is the output of `benchmarks.whole_files`. An index that is already there is used as it is, and kept.
So are the lexicons in the folder of `--lexicons`, unless `lexicon build` is measured.
`--only` takes the first words of commands, and `searches` for the timing of single searches.
"""

import itertools
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import qidf
from benchmarks import baselines
from benchmarks.corpora import Corpus, drop, load, size_of, write
from benchmarks.growing import LANGUAGES, grown
from benchmarks.harness import arguments, cluster_of, connected, table, timed_python
from benchmarks.meter import Cost, cost_of_call, cost_of_command, in_child
from benchmarks.racing import race, through, times_away, unseen
from benchmarks.sides import awaited, installed_twin, through_gateway, through_mcp
from qidf.cluster.target import Target, describe
from qidf.evaluate.routes import B_GRID, K1_GRID
from qidf.judgments.queries import Query
from qidf.judgments.writing import write_beir
from qidf.lexicon.build import LexiconSummary
from qidf.lexicon.file import LexiconFile
from qidf.recommend.sweep import recipes_to_try
from qidf.statistics.shards import ShardStatistics

Q = 0.5
#: The formulas that `evaluate` measures, BM25 among them.
SWEPT = 1 + len(recipes_to_try())
#: A baseline that reads every document stops after about this many tokens, and its cost is scaled up.
MOST_TOKENS = 25_000_000
#: Quicker work is run three times, for the median. A slower command is not run again through the API.
QUICK_SECONDS, SLOW_SECONDS = 2, 10
#: How many queries a file of them has, and how many of those are also searched for singly.
QUERIES, RACED_QUERIES = 1000, 300


@dataclass
class Job:
    line: list
    call: Callable
    baseline: Callable[[], Cost] | None = None
    #: What must be done before each run.
    prepare: Callable = lambda: None


def median_of(measure, prepare=lambda: None):
    costs = []
    while not costs or (len(costs) < 3 and costs[0].seconds < QUICK_SECONDS):
        prepare()
        costs.append(measure())
    return sorted(costs)[len(costs) // 2]


def repository(folder):
    """A small real project with a history, and its files as documents."""
    shutil.copytree(Path(sysconfig.get_path("stdlib")) / "asyncio", folder, ignore=shutil.ignore_patterns("__*"))
    git = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    git(["git", "init"])
    for file in (files := sorted(folder.glob("*.py"))):
        git(["git", "add", file.name])
        git(["git", "-c", "user.name=b", "-c", "user.email=b@b.test", "commit", "-m", f"Add the {file.stem} module"])
    return [(file.name, file.read_text()) for file in files]


class Bench:
    """One index, with judged queries and a repository that it holds."""

    def __init__(self, url, index, corpus, scratch, lexicons):
        self.url, self.index, self.scratch, self.lexicon = url, index, scratch, lexicons / f"{index}.lexicon"
        texts, grades = corpus.judged("test")
        self.texts = dict(itertools.islice(texts.items(), QUERIES))
        self.grades = {key: grades[key] for key in self.texts}
        self.own = repository(scratch / "repository")
        write(self.cluster, index, self.own)
        self.shards = ShardStatistics(Target.resolve(self.cluster, index, "text"))

    @property
    def cluster(self):
        """A new connection each time, since a forked process cannot share one."""
        return connected(self.url)

    def on_index(self, function, *more, **options):
        return lambda: function(self.cluster, self.index, *more, **options)

    def baseline(self, function, *more, times=1.0, **options):
        """Measured once, when first asked for. The work stands for `times` as much."""

        def measure():
            took, mib, requests, moved, *most = median_of(
                partial(cost_of_call, self.on_index(function, *more, **options))
            )
            return Cost(took * times, mib, round(requests * times), moved * times, *most)

        return cache(measure)

    def reading_all(self, function, *more):
        documents = min(self.shards.live, int(MOST_TOKENS / self.shards.mean_length))
        return self.baseline(function, *more, most=documents, times=self.shards.live / documents)

    def jobs(self):
        index, on_index, texts, grades, lexicon = self.index, self.on_index, self.texts, self.grades, self.lexicon
        queries, qrels = write_beir(self.scratch, {key: Query(text) for key, text in texts.items()}, grades)
        repo, out = self.scratch / "repository", self.scratch / "out"
        judged, batch = ["--queries", queries, "--qrels", qrels], ["--queries", queries, "--run", self.scratch / "run"]
        install, rollback = on_index(qidf.install_similarity, q=Q), on_index(qidf.rollback)
        evaluate = partial(on_index, qidf.evaluate_q, queries=texts, qrels=grades)
        settings = on_index(qidf.install_similarity, q=Q, dry_run=True)().template_settings
        scan = self.reading_all(baselines.scan_term_vectors, 100 if self.shards.mean_length > 500 else 1000)
        reindex = self.reading_all(baselines.seconds_to_reindex)
        change = self.baseline(baselines.there_and_back, settings, times=1 / 2)
        sweep = self.baseline(all_of(baselines.install_and_search), (Q, 1), texts, grades, times=SWEPT / 2)
        match = partial(self.baseline, all_of(baselines.match_many), texts.values())

        def sweeps_and_reindex():
            """An install for each formula and each k1 and b, and a reindex; no lexicon, and no token budgets."""
            times, one, other = 1 + len(K1_GRID) * len(B_GRID) / SWEPT, sweep(), reindex()
            sums = {
                name: times * getattr(one, name) + getattr(other, name) for name in ("seconds", "requests", "moved_mib")
            }
            return one._replace(**sums)

        def search(cluster, index, **options):
            qidf.Searcher(cluster, index, **options).search_many(list(texts.values()), source=False)

        def search_once(cluster, index):
            qidf.Searcher(cluster, index, lexicon=lexicon).search(text, lines=3)

        text = next(iter(texts.values()))
        return {
            "recommend-q": Job([index], on_index(qidf.recommend_q), scan),
            "install-similarity": Job([index, "--q", Q, "--yes"], install, change, rollback),
            "status": Job([index], on_index(qidf.status), None, install),
            "rollback": Job([index, "--yes"], rollback, change, install),
            "evaluate --sweep-only": Job([index, *judged], evaluate(sweep_only=True), sweep),
            "judgments from-git": Job([repo, index, "--output", out], on_index(qidf.judgments_from_git, repo, out)),
            "judgments from-comments": Job(
                [repo, index, "--output", out], on_index(qidf.judgments_from_comments, repo, out)
            ),
            "search": Job([index, "--q", Q, *batch], on_index(search, q=Q), match()),
            "lexicon build": Job([index, "--output", lexicon], on_index(qidf.build_lexicon, lexicon), reindex),
            "lexicon refresh": Job(
                [index, "--output", lexicon],
                on_index(qidf.refresh_lexicon, lexicon),
                reindex,
                on_index(write, self.own),
            ),
            "search --lexicon": Job([lexicon, index, *batch], on_index(search, lexicon=lexicon), match(source=True)),
            "search --lexicon, one text": Job([lexicon, index, text], on_index(search_once)),
            "evaluate": Job([index, *judged], evaluate(), sweeps_and_reindex),
        }

    def costs(self, only):
        for name, job in self.jobs().items():
            if only and ("lexicon" if "lexicon" in name else name.split()[0]) not in only:
                continue
            line = [self.scratch / "traffic", *name.partition(",")[0].split(), *job.line, "--url", self.url]
            sides = {"CLI": median_of(partial(cost_of_command, *line), job.prepare)}
            if sides["CLI"].seconds < SLOW_SECONDS:
                sides["API"] = median_of(partial(cost_of_call, job.call), job.prepare)
            qidf.rollback(self.cluster, self.index)
            if job.baseline:
                sides["baseline"] = job.baseline()
            for side, cost in sides.items():
                ratio = f"{cost.seconds / sides['baseline'].seconds:.3f}" if job.baseline else ""
                figures = map(format, cost, (".2f", ".0f", ".0f", ".1f", ".2f", "d"))
                yield [name, side, ratio, *figures]

    def raced(self, indices, sides):
        """One search at a time, each returning ten sources. The cluster's time is that spent in `indices`."""
        sides = {"match": baselines.plain_match(self.cluster, self.index)} | sides
        queries = [(text, self.grades[key]) for key, text in self.texts.items()][:RACED_QUERIES]
        quality, *times = race(self.cluster, indices, sides, unseen(self.cluster, indices, sides, queries))
        for name in sides:
            cells = (f"{figure:.2f}" for taken in times for figure in (taken[name], taken[name] / taken["match"]))
            yield [name, f"{statistics.fmean(quality[name]):.3f}", *cells]

    def weighted_searches(self):
        with installed_twin(self.cluster, self.index, Q) as twin:
            sides = {
                "match, installed": baselines.plain_match(self.cluster, twin),
                "Searcher": through(qidf.Searcher(self.cluster, self.index, q=Q)),
            }
            return list(self.raced(f"{self.index},{twin}", sides))

    def ranked_searches(self):
        place = self.url, self.index, self.lexicon
        with through_gateway(*place) as gateway, through_mcp(*place) as agent:
            searcher = through(qidf.Searcher(self.cluster, self.index, lexicon=self.lexicon))
            return list(self.raced(self.index, {"Searcher, lexicon": searcher, "gateway": gateway, "MCP": agent}))

    def awaited_searches(self):
        with awaited(self.url, self.index, self.lexicon) as searcher:
            return list(self.raced(self.index, {"AsyncSearcher, lexicon": searcher}))

    def searches(self):
        """Rankers in one process would share its cache of words, so each race has a process of its own."""
        ranked = (self.ranked_searches, self.awaited_searches) if self.lexicon.exists() else ()
        for some in (self.weighted_searches, *ranked):
            yield from in_child(some)

    def report(self, only):
        header = ["through", "of baseline", "s", "peak MiB", "requests", "MiB moved", "largest request MiB", "at once"]
        table([self.index, *header], self.costs(only))
        if self.lexicon.exists():
            size, terms = self.lexicon.stat().st_size, LexiconSummary.of(LexiconFile(self.lexicon)).terms
            share = size / size_of(self.cluster, self.index)
            print(f"The lexicon has {terms:,} terms in {size / 2**20:.0f} MiB, {share:.1%} of the index.\n")
        if not only or "searches" in only:
            table([self.index, "NDCG@10", "cluster ms", "ratio", "Python ms", "ratio"], self.searches())
            bare, ours = times_away(self.cluster, self.index, 5)
            print(f"An install takes the index away for {ours:.3f} s, {ours / bare:.2f} times the bare requests.\n")


def all_of(generator):
    return lambda *more, **options: sum(1 for _ in generator(*more, **options))


def measure(options, kind, size, shards):
    cluster, index = connected(options.url), f"scale-{kind}-{size}-{shards}"
    folders = [
        options.datasets / name if kind == "functions" else options.files / f"{name}-files" for name in LANGUAGES
    ]
    if not (was_there := describe(cluster, index, missing_ok=True)):
        in_child(lambda: load(connected(options.url), index, grown(folders, int(size)), int(shards)))
    with tempfile.TemporaryDirectory() as scratch:
        lexicons = options.lexicons or Path(scratch)
        Bench(options.url, index, Corpus(folders[0]), Path(scratch), lexicons).report(options.only)
    if not was_there:
        drop(cluster, index)


def main():
    lists = {"kinds": "functions,files", "sizes": "10000,100000,1000000", "shards": "1,5", "only": ""}
    flags = {
        name: {"flag": True, "default": default, "type": lambda text: text.replace(",", " ").split()}
        for name, default in lists.items()
    }
    options = arguments(__doc__, files={"type": Path}, lexicons={"flag": True, "type": Path}, **flags)
    starts = [(timed_python("-c", "import click")[0], timed_python("-m", "qidf", "--help")[0]) for _ in range(15)]
    bare, ours = map(statistics.median, zip(*starts, strict=True))
    table(["import click", "qidf --help", "ratio"], [[f"{bare:.3f} s", f"{ours:.3f} s", f"{ours / bare:.2f}"]])
    with cluster_of(options):
        for size, kind, shards in itertools.product(options.sizes, options.kinds, options.shards):
            in_child(partial(measure, options, kind, size, shards))


if __name__ == "__main__":
    main()
