"""Every command, through the command line and the Python API, on growing indices, each beside its baseline.

    python -m benchmarks.scale DATASETS FILES [--kinds functions,files] [--sizes 10000,100000,1000000] [--shards 1,5]

FILES is the output of `benchmarks.whole_files`. Memory is the command's largest process; requests and bytes are the
API call's. An index that is already there with the right size is used as it is, and kept.
"""

import itertools
import shutil
import subprocess
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import qidf as api
from benchmarks import baselines
from benchmarks.corpora import Corpus, drop, load, write
from benchmarks.growing import LANGUAGES, grown
from benchmarks.harness import arguments, cluster_of, peak_mib, qidf, seconds, side_by_side, table
from benchmarks.lexicon import DELIMITED, reindexed
from qidf.cluster.client import Cluster
from qidf.cluster.target import describe
from qidf.judgments.queries import Query
from qidf.judgments.writing import write_beir
from qidf.replay.judged import GRID


class Metered(Cluster):
    def __init__(self, url):
        super().__init__(url)
        self.sizes = []
        inner, sizes = self._transport._node.perform_request, self.sizes

        def perform_request(method, target, body, headers):
            reply = inner(method, target, body, headers)
            sizes.append((len(body or b""), len(reply.body)))
            return reply

        self._transport._node.perform_request = perform_request


def repository(folder):
    """A small real project with a history, and its files as documents."""
    shutil.copytree(Path(sysconfig.get_path("stdlib")) / "asyncio", folder, ignore=shutil.ignore_patterns("__*"))
    git = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    git(["git", "init"])
    for file in (files := sorted(folder.glob("*.py"))):
        git(["git", "add", file.name])
        git(
            ["git", "-c", "user.name=b", "-c", "user.email=b@b.test", "commit", "-m", f"Add the {file.stem} module now"]
        )
    return [(file.name, file.read_text()) for file in files]


def measure(url, index, corpus, scratch, wanted):
    cluster, repo, lexicon, out = Cluster(url), scratch / "repository", scratch / "lexicon", scratch / "out"
    texts, grades = corpus.judged("dev")
    queries, qrels = write_beir(scratch, {key: Query(text) for key, text in texts.items()}, grades)
    batch, page = ["--queries", queries, "--run", scratch / "run"], 100 if "files" in index else 1000

    def sweep_by_installing():
        """Two of the twenty values of q are run, and stand for all."""
        return (
            seconds(lambda: list(baselines.install_and_search(cluster, index, (0.5, 1), texts, grades))) * len(GRID) / 2
        )

    def there_and_back():
        settings = api.install_similarity(cluster, index, q=0.5, dry_run=True).template_settings
        return (
            seconds(lambda: [baselines.close_put_open(cluster, index, s) for s in (settings, dict.fromkeys(settings))])
            / 2
        )

    def match():
        return seconds(lambda: list(baselines.plain_match(cluster, index, texts.values())))

    def reindex():
        with reindexed(cluster, index, DELIMITED) as (_, took):
            return took

    def search(own, **options):
        return api.Searcher(own, index, q=0.5, **options).search_many(list(texts.values()), source=False)

    install, rollback = partial(api.install_similarity, index=index, q=0.5), partial(api.rollback, index=index)
    #: The command line, the API call, the baseline's time, and what must hold before each run.
    commands = {
        "recommend-q": (
            [index],
            partial(api.recommend_q, index=index),
            lambda: seconds(partial(baselines.scan_term_vectors, cluster, index, page)),
            None,
        ),
        "install-similarity": ([index, "--q", 0.5, "--yes"], install, there_and_back, rollback),
        "status": ([index], partial(api.status, index=index), None, install),
        "rollback": ([index, "--yes"], rollback, there_and_back, install),
        "evaluate": (
            [index, "--queries", queries, "--qrels", qrels, "--sweep-only"],
            partial(api.evaluate_q, index=index, queries=texts, qrels=grades, sweep_only=True),
            sweep_by_installing,
            None,
        ),
        "judgments from-git": (
            [repo, index, "--output", out],
            partial(api.judgments_from_git, index=index, repo=repo, output=out),
            None,
            lambda _: shutil.rmtree(out, True),
        ),
        "judgments from-comments": (
            [repo, index, "--output", out],
            partial(api.judgments_from_comments, index=index, source=repo, output=out),
            None,
            lambda _: shutil.rmtree(out, True),
        ),
        "search": ([index, "--q", 0.5, *batch], search, match, None),
        "lexicon build": (
            [index, "--output", lexicon],
            partial(api.build_lexicon, index=index, output=lexicon),
            reindex,
            None,
        ),
        "lexicon refresh": (
            [index, "--output", lexicon],
            partial(api.refresh_lexicon, index=index, output=lexicon),
            None,
            None,
        ),
        "search --lexicon": (
            [index, "--q", 0.5, "--lexicon", lexicon, *batch],
            partial(search, lexicon=lexicon),
            match,
            None,
        ),
    }
    for name, (line, call, baseline, prepare) in commands.items():
        if wanted and name.split()[0] not in wanted:
            continue
        prepare, metered, memory = prepare or (lambda _: None), Metered(url), []
        prepare(cluster)
        command = seconds(lambda: memory.append(qidf(url, *name.removesuffix(" --lexicon").split(), *line)))  # noqa: B023
        prepare(cluster)
        called = seconds(partial(call, metered))
        api.rollback(cluster, index)
        sent, received = zip(*metered.sizes, strict=True)
        traffic = [len(sent), f"{(sum(sent) + sum(received)) / 2**20:.1f}", f"{max(sent) / 2**20:.2f}"]
        yield [
            name,
            f"{command:.2f}",
            f"{called:.2f}",
            f"{baseline():.2f}" if baseline else "",
            f"{memory[0]:.0f}",
            *traffic,
        ]


def main():
    lists = {"kinds": "functions,files", "sizes": "10000,100000,1000000", "shards": "1,5", "commands": ""}
    flags = {
        name: {"flag": True, "default": default, "type": lambda text: text.replace(",", " ").split()}
        for name, default in lists.items()
    }
    options = arguments(__doc__, files={"type": Path}, **flags)
    bare, ours = side_by_side(15, partial(peak_mib, "-c", "import click"), partial(peak_mib, "-m", "qidf", "--help"))
    table(["import click", "qidf --help", "ratio"], [[f"{bare:.3f} s", f"{ours:.3f} s", f"{ours / bare:.2f}"]])
    with cluster_of(options) as cluster:
        for kind, size, shards in itertools.product(options.kinds, options.sizes, options.shards):
            folders = [
                options.datasets / name if kind == "functions" else options.files / f"{name}-files"
                for name in LANGUAGES
            ]
            index = f"scale-{kind}-{size}-{shards}"
            with tempfile.TemporaryDirectory() as scratch:
                own, was_there = repository(Path(scratch) / "repository"), describe(cluster, index, missing_ok=True)
                if not was_there:
                    load(cluster, index, grown(folders, int(size)), int(shards))
                write(cluster, index, own)
                header = [index, "CLI s", "API s", "baseline s", "MiB", "requests", "MiB moved", "largest request MiB"]
                table(header, measure(options.url, index, Corpus(folders[0]), Path(scratch), options.commands))
            if not was_there:
                drop(cluster, index)


if __name__ == "__main__":
    main()
