"""What a coding agent gets from `qidf mcp`: python -m benchmarks.agents REAL [--folds WORK] [--url URL]"""

import asyncio
import multiprocessing
import random
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from pathlib import Path
from statistics import fmean, median
from unittest.mock import patch

import orjson
from langchain_text_splitters import RecursiveCharacterTextSplitter
from mcp import Client
from more_itertools import map_reduce

from benchmarks.corpora import drop
from benchmarks.harness import arguments, cluster_of, seconds, table
from benchmarks.recording import name_of
from benchmarks.repositories import LAYOUTS, RealSet
from benchmarks.sides import mcp_server
from qidf import Searcher, build_lexicon
from qidf.cluster.dsl import MOST_CLAUSES, filtered, match_query
from qidf.cluster.searching import hits_of, search
from qidf.rank.model import Model, fitted_model
from qidf.search.budget import tokens_in
from qidf.search.options import HitOptions
from qidf.serve.mcp_chunks import Chunk, assemble
from qidf.serve.mcp_tools import MOST_HITS, TOKENS_PER_HIT, USUAL_TOKENS, CodeTools, SearchArguments
from qidf.statistics.analysis import shortened

BUDGETS = (1000, 2000, 4000, 8000, 16_000, 32_000)
#: More of BM25's hits than the largest budget holds.
BM25_HITS = 300
WARM_UP, STARTS = 15, 3


@contextmanager
def prepared(cluster, options, real, layout):
    """An index of the set, and a lexicon of it that may be changed."""
    index = f"real-{real.name}-{layout}" if options.lexicons else real.load(cluster, "qidf-bench-agents", layout)
    try:
        with tempfile.TemporaryDirectory() as folder:
            lexicon = Path(folder, "code.lexicon")
            if options.lexicons:
                shutil.copy(options.lexicons / f"{index}.lexicon", lexicon)
            else:
                build_lexicon(cluster, index, lexicon)
            yield index, lexicon
    finally:
        if not options.lexicons:
            drop(cluster, index)


def sample(real, count):
    searches = list({one.text: one for one in real.searches()}.values()) if count else real.searches()
    return random.Random(0).sample(searches, min(count or len(searches), len(searches)))


class RankingOnce:
    """A searcher's flows, which rank a query once for all budgets. The order of hits never depends on their number."""

    def __init__(self, flows):
        self._flows, self.snapshot, self.parsed, self._last = flows, flows.snapshot, flows.parsed, (None, None)

    def results(self, searches, options):
        if self._last[0] != searches:
            found = yield from self._flows.results(searches, HitOptions(MOST_HITS + 1, source=options.source))
            self._last = searches, found
        return [result.model_copy(update={"hits": result.hits[: options.size]}) for result in self._last[1]]


def is_within(searcher, tools, one, budget):
    """Whether the reply shows code of a right file."""
    reply = searcher.run(tools.search_code(SearchArguments(query=one.text, repo=one.repo, max_tokens=budget)))
    assert max(tokens_in(reply.as_text()), tokens_in(orjson.dumps(reply.as_json()).decode())) <= budget
    return any(one.grades.get(excerpt.file.path) for excerpt in reply.excerpts)


def bm25_tokens(cluster, index, documents, one):
    """The tokens of `match`'s hits up to the first of a right file. Their names are not counted."""
    query = filtered(match_query("content", shortened(one.text, MOST_CLAUSES)), one.filter)
    reply = search(cluster, index, {"query": query, "size": BM25_HITS, "_source": False})
    ranked = [documents[hit["_id"]] for hit in hits_of(reply)]
    totals = accumulate(tokens for _, tokens in ranked)
    return next((total for (path, _), total in zip(ranked, totals, strict=True) if one.grades.get(path)), float("inf"))


def by_model(searches, folder):
    """Each ranker with its searches: the one fitted without their repositories, or with no folder the packaged one."""
    if not folder:
        return [(fitted_model(), searches)]
    folds = orjson.loads((folder / "folds.json").read_bytes())
    grouped = map_reduce(searches, lambda one: folds[name_of(one.repo)])
    return [(Model.of((folder / f"fold-{fold}.json").read_bytes()), own) for fold, own in grouped.items()]


def quality(cluster, options, real, layout):
    searches = sample(real, options.queries)
    documents = {key: (source["path"], tokens_in(source["content"])) for key, source in real.documents(layout)}
    with prepared(cluster, options, real, layout) as (index, lexicon):
        found = []
        for model, own in by_model(searches, options.folds):
            with patch("qidf.rank.ranker.fitted_model", return_value=model):
                searcher = Searcher(cluster, index, lexicon=lexicon)
                tools = CodeTools(RankingOnce(searcher.flows), [], str)
                found += [[is_within(searcher, tools, one, budget) for budget in options.budgets] for one in own]
        needed = [bm25_tokens(cluster, index, documents, one) for one in searches]
    shares = zip(options.budgets, map(fmean, zip(*found, strict=True)), strict=True)
    cells = (f"{100 * share:.1f} ({100 * fmean(n <= budget for n in needed):.1f})" for budget, share in shares)
    return [f"{real.name}, {layout}", *cells]


@cache
def own_searcher(url, index, lexicon):
    return Searcher(url, index, lexicon=lexicon)


def search_time(url, index, lexicon, one, lines):
    """In milliseconds, for as many hits as a call shows."""
    searcher, size = own_searcher(url, index, lexicon), USUAL_TOKENS // TOKENS_PER_HIT
    return 1000 * seconds(lambda: searcher.search(one.text, size, filters=one.filter, lines=lines))


async def timings(url, index, lexicon, searches):
    """Seconds to the first answer, and milliseconds: of a call, and what it adds to each kind of search."""
    server, starts = mcp_server(url, index, lexicon), []

    async def call(client, one):
        assert not (await client.call_tool("search_code", {"query": one.text, "repo": one.repo})).is_error

    for one in searches[:STARTS]:
        start = time.perf_counter()
        async with Client(server) as client:
            await call(client, one)
            starts.append(time.perf_counter() - start)
    # Each side has a process of its own, so that none gains from the words that another has cached.
    spawning, times = multiprocessing.get_context("spawn"), [[], [], []]
    with ProcessPoolExecutor(1, spawning) as with_lines, ProcessPoolExecutor(1, spawning) as bare:
        async with Client(server) as client:
            for number, one in enumerate(searches[STARTS:]):
                for side in ((number + at) % 3 for at in range(3)):
                    if side:
                        pool, lines = (with_lines, 3) if side == 1 else (bare, 0)
                        times[side].append(pool.submit(search_time, url, index, lexicon, one, lines).result())
                    else:
                        start = time.perf_counter()
                        await call(client, one)
                        times[side].append(1000 * (time.perf_counter() - start))
    calls, *others = (own[WARM_UP:] for own in times)
    added = (median(mine - theirs for mine, theirs in zip(calls, other, strict=True)) for other in others)
    return [f"{median(starts):.2f}", *(f"{value:.1f}" for value in (median(calls), *added))]


def speed(cluster, options, real, layout):
    searches = sample(real, STARTS + WARM_UP + (options.queries or 100))
    with prepared(cluster, options, real, layout) as (index, lexicon):
        return [f"{real.name}, {layout}", *asyncio.run(timings(options.url, index, lexicon, searches))]


def stripped_chunks(real, count):
    """How well the whitespace is restored that LangChain's splitter drops between chunks."""
    texts = [source["content"] for _, source in real.documents("files") if len(source["content"]) > 4000]
    texts = random.Random(0).sample(texts, count)
    for size, overlap in ((4000, 200), (1000, 200), (500, 50)):
        splitter = RecursiveCharacterTextSplitter(chunk_size=size, chunk_overlap=overlap, add_start_index=True)
        lines, files = [], []
        for text in texts:
            split = enumerate(splitter.create_documents([text]))
            chunks = [Chunk(str(at), one.page_content, offset=one.metadata["start_index"]) for at, one in split]
            file = assemble(chunks)
            lines += [file.places[id][1] == text.count("\n", 0, at + len(own)) + 1 for id, own, _, at, _ in chunks]
            files.append(["\n".join(stretch.lines).rstrip() for stretch in file.stretches] == [text.rstrip()])
        yield [f"{size:,}; {overlap}", f"{100 * fmean(lines):.1f}", f"{100 * fmean(files):.1f}"]


def main():
    options = arguments(
        __doc__,
        only={"flag": True, "choices": ("quality", "speed", "chunks")},
        sets={"flag": True, "nargs": "+", "default": LAYOUTS["files"]},
        budgets={"flag": True, "nargs": "+", "type": int, "default": BUDGETS},
        queries={"flag": True, "type": int, "help": "how many of each set's queries to use"},
        folds={"flag": True, "type": Path, "help": "the WORK folder of benchmarks.ranker, for cross-validated weights"},
        lexicons={"flag": True, "type": Path, "help": "use the indices real-SET-LAYOUT, and INDEX.lexicon from here"},
    )
    if options.only in (None, "chunks"):
        header = ["Chunk size; overlap", "Chunks at their own line, %", "Files restored exactly, %"]
        table(header, stripped_chunks(RealSet(options.datasets / "questions-in-full"), options.queries or 1000))
    if options.only == "chunks":
        return
    cases = [
        (RealSet(options.datasets / n), layout) for layout in LAYOUTS for n in LAYOUTS[layout] if n in options.sets
    ]
    with cluster_of(options) as cluster:
        if options.only in (None, "quality"):
            header = ["Set", *(f"{budget:,}" for budget in options.budgets)]
            table(header, (quality(cluster, options, *case) for case in cases))
        if options.only in (None, "speed"):
            header = ["Set", "First answer, s", "A call, ms", "Over a search with lines", "Over a bare search"]
            table(header, (speed(cluster, options, *case) for case in cases))


if __name__ == "__main__":
    main()
