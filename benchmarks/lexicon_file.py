"""What a lexicon costs to build and keep: python -m benchmarks.lexicon_file DATASETS REPOSITORIES [--url URL]"""

import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from benchmarks.baselines import seconds_to_reindex
from benchmarks.corpora import Corpus, drop, load, size_of
from benchmarks.harness import arguments, cluster_of, connected, seconds, table
from benchmarks.repositories import RealSet
from qidf.cluster.indexing import add_documents
from qidf.cluster.request import Request, path
from qidf.lexicon.build import build_lexicon
from qidf.lexicon.file import Lexicon
from qidf.lexicon.refresh import refresh_lexicon

SETS = ("cosqa", "ruby", "java", "go", "titles/files", "questions-in-full/files", "questions-in-full/chunks")
INDEX = "qidf-benchmark-lexicon-file"
REWRITTEN = 31
HEADER = ("Set", "Documents", "Terms", "Build, s", "To a reindex", "File, MiB", "Of the index", "Open, MiB")


def timed_build(url, file):
    cluster = connected(url)
    start = time.perf_counter()
    return build_lexicon(cluster, INDEX, file), time.perf_counter() - start


def measure(cluster, options, name, file):
    folder, _, layout = name.partition("/")
    if layout:
        (real := RealSet(options.repositories / folder)).load(cluster, INDEX, layout)
        documents = real.documents(layout)
    else:
        load(cluster, INDEX, (texts := Corpus(options.datasets / name).documents()).items())
        documents = ((key, {"text": text}) for key, text in texts.items())
    reindex = seconds_to_reindex(cluster, INDEX)
    # In a new process, which remembers no word of the set before.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        summary, build = pool.submit(timed_build, options.url, file).result()
    share = summary.bytes / size_of(cluster, INDEX)
    tracemalloc.start()
    lexicon, (resident, _) = Lexicon(file), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del lexicon
    step = summary.documents // REWRITTEN
    add_documents(cluster, INDEX, islice(documents, 0, step * REWRITTEN, step))
    cluster.send(Request("POST", path(INDEX, "_refresh")))
    refresh, idle = (seconds(partial(refresh_lexicon, cluster, INDEX, file)) for _ in range(2))
    counts = (name.replace("/", ", "), f"{summary.documents:,}", f"{summary.terms:,}")
    sizes = (f"{summary.bytes / 2**20:.1f}", f"{share * 100:.1f} %", f"{resident / 2**20:.1f}")
    times = (f"{refresh:.2f}", f"{idle * 1000:.0f}")
    return *counts, f"{build:.1f}", f"{build / reindex:.2f}", *sizes, *times


def main():
    options = arguments(
        __doc__,
        repositories={"type": Path, "help": "the folder that holds the sets of real searches"},
        sets={"flag": True, "nargs": "+", "default": SETS, "help": "only these sets"},
    )
    with cluster_of(options) as cluster, tempfile.TemporaryDirectory() as scratch:
        try:
            rows = (measure(cluster, options, name, Path(scratch, "benchmark.lexicon")) for name in options.sets)
            table((*HEADER, "Refresh, s", "Idle, ms"), rows)
        finally:
            drop(cluster, INDEX)


if __name__ == "__main__":
    main()
