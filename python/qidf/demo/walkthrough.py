"""Index some source, measure BM25, install, measure again, and add the lexicon."""

import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from qidf import progress, throwaway
from qidf.cluster.client import Cluster
from qidf.cluster.dsl import match_query
from qidf.cluster.indexing import add_documents, create_index
from qidf.cluster.searching import hits_of, search_many
from qidf.errors import QidfError, import_extra
from qidf.evaluate.evaluation import evaluate_q
from qidf.evaluate.report import write_report
from qidf.install.operations import install_similarity
from qidf.judgments.comments import functions_in
from qidf.judgments.from_comments import judgments_from_comments
from qidf.judgments.loading import read_qrels, read_queries
from qidf.lexicon.build import build_lexicon
from qidf.metrics.ranking import ndcg
from qidf.recommend.recommendation import recommend_q
from qidf.recommend.result import Recommendation
from qidf.search.searcher import Searcher

INDEX, FIELD = "qidf-demo", "text"
QUERIES, LONGEST_QUERY = 500, 1000
MOST_FUNCTIONS = 1_000_000


class Stage(BaseModel):
    name: str
    ndcg: float


class Search(BaseModel):
    query: str
    wanted: str
    #: For each stage: the wanted function's rank, if in the top ten, and the first hit.
    ranks: list[int | None]
    firsts: list[str | None]


class Demo(BaseModel):
    source: Path
    queries: int
    recommendation: Recommendation
    stages: list[Stage]
    searches: list[Search]
    report: Path


def _functions(source: Path) -> dict[str, dict[str, str]]:
    documents, documented = {}, False
    for function in functions_in(source):
        # An id may be 512 bytes long.
        key = f"{function.path[-80:]}:{function.line} {function.name[:40]}"
        documents[key] = {FIELD: function.code, "path": function.path}
        documented |= bool(function.summary)
        if len(documents) > MOST_FUNCTIONS:
            raise QidfError(
                f"{source} has over {MOST_FUNCTIONS:,} functions, too many for the demo. Name a part of it."
            )
    if not documented:
        raise QidfError(
            f"{source} has no function with a doc comment to search for. Name a folder of Go, Java, JavaScript, PHP, "
            "Python, Ruby, Rust or TypeScript source."
        )
    return documents


def _plain_match(cluster: Cluster, texts: Sequence[str]) -> list[list[str]]:
    replies = search_many(cluster, INDEX, (({}, {"query": match_query(FIELD, t), "_source": False}) for t in texts))
    return [[hit["_id"] for hit in hits_of(reply)] for reply in replies]


def _showcase(texts: list[str], wanted: list[str], rankings: list[list[list[str]]]) -> list[Search]:
    """For each later stage, a short query whose function it lifted to first place from furthest down."""
    searches = [
        Search(
            query=text,
            wanted=key,
            ranks=[ids.index(key) + 1 if key in ids else None for ids in stages],
            firsts=[next(iter(ids), None) for ids in stages],
        )
        for text, key, *stages in zip(texts, wanted, *rankings, strict=True)
    ]
    shown = []
    for stage in range(1, len(rankings)):
        lifted = (s for s in searches if set(s.ranks[stage:]) == {1} and 1 not in s.ranks[:stage])
        shown += sorted(lifted, key=lambda s: (-(s.ranks[stage - 1] or 11), abs(len(s.query) - 50)))[:1]
    return shown


def run_demo(source: Path | None, report: Path) -> Demo:
    source = source or Path(sysconfig.get_path("stdlib"))
    import_extra("rattler", "demo")
    documents = _functions(source)
    with throwaway.opensearch() as url, tempfile.TemporaryDirectory(prefix="qidf-demo-") as scratch:
        cluster = Cluster(url)
        create_index(cluster, INDEX, {FIELD: {"type": "text"}, "path": {"type": "keyword"}})
        add_documents(cluster, INDEX, documents.items(), len(documents))
        made = judgments_from_comments(cluster, INDEX, source, scratch, path_field="path", field=FIELD, limit=QUERIES)
        queries, qrels = read_queries(made.queries_file), read_qrels(made.qrels_file)
        texts, grades = [query.text[:LONGEST_QUERY] for query in queries.values()], [qrels[key] for key in queries]
        advice = recommend_q(cluster, INDEX)
        build_lexicon(cluster, INDEX, lexicon := Path(scratch) / "demo.lexicon")
        write_report(evaluate_q(cluster, INDEX, queries=queries, qrels=qrels, lexicon=lexicon), report)
        with progress.task("Searching before and after the install"):
            rankings = [_plain_match(cluster, texts)]
            install_similarity(cluster, INDEX, q=advice.q, preset=advice.preset)
            rankings.append(_plain_match(cluster, texts))
            found = Searcher(cluster, INDEX, lexicon=lexicon).search_many(texts, source=False)
            rankings.append([[hit.id for hit in result.hits] for result in found])
    names = ("BM25", f"q-log, {advice.recipe}", "q-log with the lexicon")
    return Demo(
        source=source,
        queries=len(texts),
        recommendation=advice,
        stages=[Stage(name=n, ndcg=fmean(map(ndcg, r, grades))) for n, r in zip(names, rankings, strict=True)],
        searches=_showcase(texts, [next(iter(relevant)) for relevant in grades], rankings),
        report=report,
    )
