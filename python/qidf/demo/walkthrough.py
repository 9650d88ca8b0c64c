"""Index a folder, and measure the same requests under BM25, after an install, and through the gateway."""

import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import urllib3
from pydantic import BaseModel

from qidf import progress, throwaway
from qidf.cluster.client import CONCURRENT_REQUESTS, Cluster, concurrently
from qidf.cluster.dsl import match_query
from qidf.cluster.indexing import add_documents, create_index
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of
from qidf.demo.corpus import Corpus, JudgedQuery, QuerySource, read_corpus
from qidf.demo.gateway import DEADLINE_SECONDS, running_gateway
from qidf.errors import QidfError, import_extra
from qidf.evaluate.evaluation import evaluate_q
from qidf.evaluate.report import REPORT, write_report
from qidf.install.operations import install_similarity, rollback
from qidf.lexicon.build import build_lexicon
from qidf.metrics.bootstrap import Difference, paired_bootstrap
from qidf.metrics.ranking import ndcg
from qidf.outputs import check_output
from qidf.recommend.result import Recommendation

INDEX, FIELD = "qidf-demo", "content"
STAGES = ("BM25", "after install-similarity", "through the gateway")
#: The length of query that reads best as an example, in characters.
EXAMPLE_LENGTH = 50


class Stage(BaseModel):
    name: str
    ndcg: float
    #: Over BM25.
    gain: Difference


class ExampleSearch(BaseModel):
    query: str
    #: The paths of the files that answer it.
    answers: list[str]
    #: For each stage: the best rank of an answer, if in the top ten, and the path of the first hit.
    ranks: list[int | None]
    firsts: list[str | None]


class Demo(BaseModel):
    source: Path
    files: int
    queries: int
    query_source: QuerySource
    recommendation: Recommendation
    stages: list[Stage]
    example: ExampleSearch
    report: Path
    #: These last only as long as the demo runs.
    index_name: str
    cluster_url: str
    gateway_url: str
    lexicon: Path


def request_body(text: str) -> Json:
    """What an application that has never heard of qidf sends."""
    return {"query": match_query(FIELD, text), "_source": ["path"]}


@contextmanager
def run_demo(source: Path | None, report: Path) -> Iterator[Demo]:
    """The throwaway cluster and its gateway stay up until the block ends."""
    for module in ("rattler", "tree_sitter", "prometheus_client"):
        import_extra(module, "demo")
    check_output(report, REPORT)
    corpus = read_corpus(source or Path(sysconfig.get_path("stdlib")))
    with throwaway.opensearch() as url, demo_on(url, INDEX, corpus, report) as demo:
        yield demo


@contextmanager
def demo_on(url: str, index: str, corpus: Corpus, report: Path) -> Iterator[Demo]:
    """Make `index`, and measure. It is left on BM25, with a gateway in front of it until the block ends."""
    cluster = Cluster(url)
    # Numbers, since a path may be longer than an id may be.
    ids = {path: str(number) for number, path in enumerate(corpus.files)}
    create_index(cluster, index, {FIELD: {"type": "text"}, "path": {"type": "keyword"}})
    documents = ((ids[path], {"path": path, FIELD: text}) for path, text in corpus.files.items())
    add_documents(cluster, index, documents, len(ids))
    rankings = [_search(url, index, corpus.queries, STAGES[0])]

    # The install is not shown the queries that it is measured on.
    plan = install_similarity(cluster, index)
    assert plan.recommendation
    rankings.append(_search(url, index, corpus.queries, STAGES[1]))
    if plan.changes_cluster:
        rollback(cluster, index)

    with tempfile.TemporaryDirectory(prefix="qidf-demo-") as scratch:
        build_lexicon(cluster, index, lexicon := Path(scratch) / "demo.lexicon")
        with running_gateway(url, index, lexicon) as gateway_url:
            rankings.append(_search(gateway_url, index, corpus.queries, STAGES[2]))
            texts = {query.id: query.text for query in corpus.queries}
            qrels = {query.id: {ids[path]: 1 for path in query.answers} for query in corpus.queries}
            evaluation = evaluate_q(cluster, index, queries=texts, qrels=qrels, lexicon=lexicon, sweep_only=True)
            write_report(evaluation, report)
            yield Demo(
                source=corpus.folder,
                files=len(ids),
                queries=len(corpus.queries),
                query_source=corpus.query_source,
                recommendation=plan.recommendation,
                stages=_stages(corpus.queries, rankings),
                example=_example(corpus.queries, rankings),
                report=report,
                index_name=index,
                cluster_url=url,
                gateway_url=gateway_url,
                lexicon=lexicon,
            )


def _search(url: str, index: str, queries: Sequence[JudgedQuery], stage: str) -> list[list[str]]:
    """The paths that each query finds. The requests go by plain HTTP, so only `url` differs between stages."""
    http = urllib3.PoolManager(maxsize=CONCURRENT_REQUESTS, retries=False, timeout=2 * DEADLINE_SECONDS)

    def paths_found(query: JudgedQuery) -> list[str]:
        body, headers = orjson.dumps(request_body(query.text)), {"Content-Type": "application/json"}
        try:
            reply = http.request("POST", f"{url}/{index}/_search", body=body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise QidfError(f"The demo lost {url}: {error}. It needs about 2 GiB of free memory.") from None
        # The cluster sends no such header. From the gateway, any other value would pass BM25 off as its ranking.
        if reply.status != 200 or reply.headers.get("X-Qidf", "ranked") != "ranked":
            raise QidfError(f"{url} did not rank {query.text[:80]!r} (status {reply.status}). Run the demo again.")
        return [hit["_source"]["path"] for hit in hits_of(orjson.loads(reply.data))]

    rankings = []
    with http, progress.task(f"Searching: {stage}", len(queries)) as advance:
        for paths in concurrently(paths_found, queries):
            rankings.append(paths)
            advance(1)
    return rankings


def _stages(queries: Sequence[JudgedQuery], rankings: list[list[list[str]]]) -> list[Stage]:
    grades = [dict.fromkeys(query.answers, 1) for query in queries]
    scores = np.array([list(map(ndcg, stage, grades)) for stage in rankings])
    rows = zip(STAGES, scores.mean(axis=1), paired_bootstrap(scores, scores[0]), strict=True)
    return [Stage(name=name, ndcg=mean, gain=gain) for name, mean, gain in rows]


def _example(queries: Sequence[JudgedQuery], rankings: list[list[list[str]]]) -> ExampleSearch:
    """A short query with few answers, which each stage ranks better than the one before, or as near to that as any."""

    def merit(search: ExampleSearch) -> tuple[int, ...]:
        before, installed, ranked = (rank or 11 for rank in search.ranks)
        steps_up = (installed < before) + (ranked < installed)
        return ranked == 1, steps_up, -len(search.answers), -abs(len(search.query) - EXAMPLE_LENGTH)

    searches = (
        ExampleSearch(
            query=query.text,
            answers=query.answers,
            ranks=[next((at for at, path in enumerate(paths, 1) if path in query.answers), None) for paths in found],
            firsts=[next(iter(paths), None) for paths in found],
        )
        for query, *found in zip(queries, *rankings, strict=True)
    )
    return max(searches, key=merit)
