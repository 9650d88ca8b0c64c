"""The lexicon beside BM25 and a real reindex: python -m benchmarks.lexicon DATASETS [--files DIR] [--url URL]"""

import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.baselines import plain_match, reindexed, seconds_to_reindex
from benchmarks.corpora import ALL_SETS, Corpus, judged, loaded, size_of
from benchmarks.harness import arguments, cluster_of
from benchmarks.racing import race, through
from qidf.lexicon.build import build_lexicon
from qidf.metrics.ranking import ndcg
from qidf.search.searcher import Searcher
from qidf.text.analyzer import IDENTIFIER_ANALYZER

#: A query of this many characters counts as a paragraph.
PARAGRAPH = 200
#: Longer queries can pass the clause limit of a plain `match`, so they are left out.
LONGEST = 3000
STEMMED = IDENTIFIER_ANALYZER | {
    "filter": {"porter2": {"type": "stemmer", "language": "porter2"}},
    "analyzer": {"identifiers": IDENTIFIER_ANALYZER["analyzer"]["identifiers"] | {"filter": ["lowercase", "porter2"]}},
}


def compare(cluster, corpus, file, most):
    """Prints a set's figures, and returns the lexicon's NDCG@10 over the reindex's."""
    queries, seconds = [query for query in judged(corpus) if len(query[0]) <= LONGEST][:most], {}
    with loaded(cluster, "lexicon", corpus.documents().items()) as index:
        seconds["word delimiter"] = seconds_to_reindex(cluster, index)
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


def main():
    options = arguments(
        __doc__,
        files={"flag": True, "type": Path, "help": "a folder of whole-file sets, from benchmarks.whole_files"},
        sets={"flag": True, "nargs": "+", "help": "only these sets"},
        queries={"flag": True, "type": int, "help": "only this many of each set's test queries"},
    )
    folders = [options.datasets / name for name in ALL_SETS] + sorted(
        options.files.glob("*-files") if options.files else []
    )
    with cluster_of(options) as cluster, tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "benchmark.lexicon"
        chosen = [folder for folder in folders if folder.name in (options.sets or [folder.name])]
        gains = {folder.name: compare(cluster, Corpus(folder), file, options.queries) for folder in chosen}
    if gains.keys() >= (code := {"go", "java", "python", "ruby", "php", "cosqa"}):
        print(
            f"\nOn the six code sets, the lexicon scores {fmean(gains[name] for name in code):.2f} times the reindex."
        )


if __name__ == "__main__":
    main()
