"""The lexicon beside BM25 and a real reindex: python -m benchmarks.lexicon DATASETS [--files DIR] [--url URL]"""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import psutil

from benchmarks.corpora import ALL_SETS, Corpus
from benchmarks.harness import arguments, cluster_of
from benchmarks.search import judged, loaded, plain_match, race, through
from qidf.cluster.request import Request, path
from qidf.lexicon.analyzer import IDENTIFIER_ANALYZER
from qidf.lexicon.build import build_lexicon
from qidf.metrics.ranking import ndcg
from qidf.search.searcher import Searcher

#: A query of this many characters counts as a paragraph.
PARAGRAPH = 200
#: Longer queries can pass the clause limit of a plain `match`, so they are left out.
LONGEST = 3000
STEMMED = IDENTIFIER_ANALYZER | {
    "filter": {"porter2": {"type": "stemmer", "language": "porter2"}},
    "analyzer": {"identifiers": IDENTIFIER_ANALYZER["analyzer"]["identifiers"] | {"filter": ["lowercase", "porter2"]}},
}
#: Ranks a little worse, but indexes much faster, which makes it the harder yardstick for a build's time.
DELIMITED = {
    "tokenizer": {"words": {"type": "pattern", "pattern": r"\W+"}},
    "filter": {"parts": {"type": "word_delimiter", "preserve_original": True}},
    "analyzer": {"identifiers": {"tokenizer": "words", "filter": ["parts", "lowercase"]}},
}


@contextmanager
def reindexed(cluster, index, analysis):
    """An identifier-aware copy by a default `_reindex`, and the seconds that it took."""
    with loaded(cluster, "reindexed", [], settings={"analysis": analysis}, analyzer="identifiers") as copy:
        start = time.perf_counter()
        # A long reindex's own reply can have more headers than Python accepts.
        body = {"source": {"index": index}, "dest": {"index": copy}}
        task = cluster.send(Request("POST", "/_reindex", {"wait_for_completion": False}, body))["task"]
        while not (state := cluster.read(Request("GET", path("_tasks", task))))["completed"]:
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        assert not state["response"]["failures"], state
        cluster.send(Request("POST", path(copy, "_refresh")))
        yield copy, seconds


def size_of(cluster, index):
    return cluster.read(Request("GET", path(index, "_stats", "store")))["_all"]["primaries"]["store"]["size_in_bytes"]


def compare(cluster, corpus, file, most):
    """Prints a set's figures, and returns the lexicon's NDCG@10 over the reindex's."""
    queries, seconds = [query for query in judged(corpus) if len(query[0]) <= LONGEST][:most], {}
    with loaded(cluster, "lexicon", corpus.documents().items()) as index:
        with reindexed(cluster, index, DELIMITED) as (_, seconds["word delimiter"]):
            pass
        start = time.perf_counter()
        summary = build_lexicon(cluster, index, file)
        build = time.perf_counter() - start
        quality = {}
        for name, analysis in (("reindexed", IDENTIFIER_ANALYZER), ("stemmed", STEMMED)):
            with reindexed(cluster, index, analysis) as (copy, seconds[name]):
                match = plain_match(cluster, copy)
                quality[name] = [ndcg(match(text), grades) for text, grades in queries]
        sides = {"BM25": plain_match(cluster, index), "lexicon": through(Searcher(cluster, index, lexicon=file))}
        raced, _, milliseconds = race(cluster, index, sides, queries)
        share = summary.bytes / size_of(cluster, index)
    quality = {"BM25": raced["BM25"], **quality, "lexicon": raced["lexicon"]}
    long = [at for at, (text, _) in enumerate(queries) if len(text) >= PARAGRAPH]
    print(f"\n{corpus.name}: {summary.documents:,} documents, {len(queries):,} queries")
    print("  NDCG@10     " + "   ".join(f"{name} {fmean(scores):.3f}" for name, scores in quality.items()))
    if len(long) >= 30:
        figures = (f"{name} {fmean(scores[at] for at in long):.3f}" for name, scores in quality.items())
        print(f"  paragraphs  {'   '.join(figures)}   ({len(long)} queries)")
    match, ours = milliseconds["BM25"], milliseconds["lexicon"]
    print(f"  query       match {match:.1f} ms   lexicon {ours:.1f} ms   ratio {ours / match:.1f}")
    reindexes = (f"{name} {seconds[name]:.1f} s (ratio {build / seconds[name]:.2f})" for name in list(seconds)[:2])
    print(f"  build       lexicon {build:.1f} s   {'   '.join(reindexes)}")
    print(f"  file        {summary.bytes / 2**20:.1f} MiB, {share:.1%} of the index", flush=True)
    return fmean(quality["lexicon"]) / fmean(quality["reindexed"])


def at_scale(cluster, url, index, file):
    """Build by the command line, watching the memory of all of its processes."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "qidf", "lexicon", "build", index, "--url", url, "--output", str(file)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            time.sleep(0.02)
    assert process.returncode == 0
    build, share = time.perf_counter() - start, file.stat().st_size / size_of(cluster, index)
    print(f"{index}: built in {build:.0f} s and {peak / 2**20:,.0f} MiB, {share:.1%} of the index")
    with reindexed(cluster, index, DELIMITED) as (_, seconds):
        print(f"{index}: word delimiter reindex {seconds:.0f} s (ratio {build / seconds:.2f})")


def main():
    options = arguments(
        __doc__,
        files={"flag": True, "type": Path, "help": "a folder of whole-file sets, from benchmarks.whole_files"},
        sets={"flag": True, "nargs": "+", "help": "only these sets"},
        queries={"flag": True, "type": int, "help": "only this many of each set's test queries"},
        scale={"flag": True, "metavar": "INDEX", "help": "only build on this large index, which must be at --url"},
    )
    if options.scale and not options.url:
        sys.exit("--scale needs --url")
    folders = [options.datasets / name for name in ALL_SETS] + sorted(
        options.files.glob("*-files") if options.files else []
    )
    with cluster_of(options) as cluster, tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "benchmark.lexicon"
        if options.scale:
            at_scale(cluster, options.url, options.scale, file)
            return
        chosen = [folder for folder in folders if folder.name in (options.sets or [folder.name])]
        gains = {folder.name: compare(cluster, Corpus(folder), file, options.queries) for folder in chosen}
    if gains.keys() >= (code := {"go", "java", "python", "ruby", "php", "cosqa"}):
        print(
            f"\nOn the six code sets, the lexicon scores {fmean(gains[name] for name in code):.2f} times the reindex."
        )


if __name__ == "__main__":
    main()
