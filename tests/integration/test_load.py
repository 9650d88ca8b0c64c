"""What qidf asks of a cluster, and of its own memory, stays bounded whatever the documents and queries."""

import os
import threading
import time

import pytest

import qidf as api
from benchmarks.harness import qidf as peak_mib
from qidf import throwaway
from qidf.cluster.client import CONCURRENT_REQUESTS
from qidf.judgments.queries import Query
from qidf.judgments.writing import write_beir
from support import corpus
from support.relay import Relay

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url():
    """A node of their own: the garbage that these documents leave would trip a shared one's circuit breaker."""
    settings = {"indices.breaker.total.use_real_memory": "false"}
    with throwaway.opensearch(os.environ.get("QIDF_TEST_VERSION", throwaway.VERSION), settings, "2g") as started:
        yield started


def every_reading_job(url, index, queries, qrels, lexicon):
    api.recommend_q(url, index, exact=True)
    api.install_similarity(url, index, q=0.5, queries=queries, dry_run=True)
    api.build_lexicon(url, index, lexicon)
    api.evaluate_q(url, index, queries=queries, qrels=qrels, q=[0.5], lexicon=lexicon)
    api.Searcher(url, index).search_many([query.text for query in queries.values()])


def test_few_requests_are_under_way_at_once_and_no_scroll_stays_open(lab, tmp_path):
    documents, texts = corpus.make(3000)[:2]
    index, keys = lab.index(documents, 6), list(texts)[:120]
    under_way, seen, lock = set(), [], threading.Lock()

    def slowly(call, forward):
        with lock:
            under_way.add(id(call))
            seen.append(len(under_way))
        time.sleep(0.01)
        reply = forward(call)
        under_way.remove(id(call))
        return reply

    with Relay(lab.url, slowly) as relay:
        queries, qrels = {key: Query(texts[key]) for key in keys}, {key: {key: 1} for key in keys}
        every_reading_job(relay.url, index, queries, qrels, tmp_path / "lexicon")
    # The one more fetches the next page of ids.
    assert CONCURRENT_REQUESTS <= max(seen) <= CONCURRENT_REQUESTS + 1
    assert lab("GET", f"/{index}/_stats/search")["_all"]["total"]["search"]["scroll_current"] == 0


def test_requests_stay_under_10_mib_however_long_the_terms_and_whatever_json_makes_of_them(lab, code, tmp_path):
    long = {f"long{n}": {"text": f"{n}{'x' * 30_000}"} for n in range(400)}
    escaped = {"escaped": {"title": "needle " + "\x01 " * 1_000_000 + "\x01" * 30_000, "text": "needle"}}
    analysis = {"analyzer": {"spaces": {"type": "pattern", "pattern": " "}}}
    properties = {"text": {"type": "text", "analyzer": "spaces"}, "title": {"type": "text", "copy_to": "text"}}
    index = lab.index(code[0] | long | escaped, settings={"analysis": analysis}, mappings={"properties": properties})
    with Relay(lab.url) as relay:
        queries = {"q": Query("needle config", {"d1": ("\x01" * 100 + " ") * 20_000})}
        every_reading_job(relay.url, index, queries, {"q": {"escaped": 1}}, tmp_path / "lexicon")
        terms = [source["text"] for source in long.values()]
        assert api.Searcher(relay.url, index, "text", q=0.5).search_many([" ".join(terms[:30]), "needle"])[1].hits
    assert 2**20 < max(len(call.body) for call in relay.calls) < 10 * 2**20


def test_a_document_of_50_mib_takes_bounded_memory_in_every_command(lab, url, code, tmp_path):
    lines = "".join(f"alphaBeta{n % 200_000} = gamma(config, {n % 997})".ljust(63) + "\n" for n in range(25 * 2**14))
    few = dict(list(code[0].items())[:50])
    # The engine takes no single string of that length.
    index = lab.index(few | {"huge": {"text": [lines, lines + "polishBrassKettles"]}})
    queries = {"q": Query("brass kettle gamma"), "r": Query(code[1]["d1"])}
    files = write_beir(tmp_path, queries, {"q": {"huge": 1}, "r": {"d1": 1}})
    lexicon, run = tmp_path / "lexicon", tmp_path / "run"
    commands = [
        ["recommend-q", index],
        ["install-similarity", index, "--q", 0.5, "--yes"],
        ["evaluate", index, "--queries", files[0], "--qrels", files[1], "--report", tmp_path / "report.html"],
        ["search", index, "polishBrassKettles gamma"],
        ["lexicon", "build", index, "--output", lexicon],
        ["search", index, "--lexicon", lexicon, "--queries", files[0], "--run", run],
    ]
    peaks = [peak_mib(url, *command) for command in commands]
    assert max(peaks) < 768, peaks
    assert run.read_text().startswith("q Q0 huge 1 ")
