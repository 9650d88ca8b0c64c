import json
import random

import pytest

from qidf import Searcher, install_similarity, recommend_q, status
from qidf.text.analyzer import IDENTIFIER_ANALYZER
from support import corpus
from support.relay import Relay, error


@pytest.fixture(scope="module")
def code():
    return corpus.make(local_names=5)


@pytest.fixture
def prose(lab):
    chance = random.Random(0)
    words = [*corpus.WORDS, "the", "of", "is", *(f"rare{number}" for number in range(2000))]
    return lab.index({str(number): " ".join(chance.choices(words, k=30)) for number in range(300)})


def test_each_kind_of_evidence_is_used_and_named(url, index, code):
    queries = dict(list(code[1].items())[:200])
    alone, logged = recommend_q(url, index), recommend_q(url, index, queries=list(queries.values()))
    judged = recommend_q(url, index, queries=queries, qrels={key: {key: 1} for key in queries})
    paper = recommend_q(url, index, queries=queries, method="paper")
    assert [one.evidence for one in (alone, logged, judged, paper)] == ["index", "query log", "judgments", "paper"]
    assert max(logged.q, judged.q) < alone.q < 1
    assert paper.q == paper.q_paper == alone.q_paper
    assert alone.reindex_advice


def test_too_little_evidence_falls_back_and_says_so(url, index, code):
    queries = dict(list(code[1].items())[:3])
    for qrels, remark in ((None, "were not used"), ({key: {key: 1} for key in queries}, "too few to tell")):
        found = recommend_q(url, index, queries=queries, qrels=qrels)
        assert (found.evidence, found.q) == ("index", recommend_q(url, index).q)
        assert remark in found.reason


def test_judgments_that_show_harm_give_one(lab, url, index, code):
    """Each query names another function's rare identifier, and is judged by what BM25 finds in spite of it."""
    queries = dict(list(code[1].items())[:150])
    qrels = {key: {next(iter(lab.scores(index, text, 1))): 1} for key, text in queries.items()}
    found = recommend_q(url, index, queries=queries, qrels=qrels)
    assert (found.q, found.evidence) == (1, "judgments")


def test_an_analyzer_that_splits_identifiers_is_noticed(lab, url, code):
    mappings = {"properties": {"text": {"type": "text", "analyzer": "identifiers"}}}
    found = recommend_q(url, lab.index(code[0], 1, {"analysis": IDENTIFIER_ANALYZER}, mappings))
    assert found.q >= 0.85
    assert "splits them" in found.reason
    assert found.reindex_advice is None
    with Relay(url, lambda call, forward: error(403) if "termvectors" in call.path else forward(call)) as relay:
        assert Searcher(relay.url, found.index).search("parse").q == found.q


def test_prose_is_left_alone_and_an_install_on_it_is_offered_a_rollback(url, qidf, prose):
    assert json.loads(qidf("recommend-q", prose, "--json").stdout)["q"] == 1
    with Relay(url) as relay:
        assert "best left alone" in qidf("install-similarity", prose, "--yes", url=relay.url).stdout
        install_similarity(url, prose, q=0.5)
        assert f"qidf rollback {prose}" in install_similarity(relay.url, prose).summary
    assert not relay.changes


def test_auto_keeps_an_installed_q_that_is_near_enough(url, index):
    advised = recommend_q(url, index).q
    install_similarity(url, index, q=advised + 0.03)
    assert not install_similarity(url, index).steps
    install_similarity(url, index, q=advised - 0.2)
    assert install_similarity(url, index).q == status(url, index).q == advised


def test_status_notices_a_q_that_the_grown_index_has_left_behind(lab, url, prose):
    install_similarity(url, prose, q=0.9)
    assert status(url, prose).drift == []
    lab.write(prose, corpus.make(3000, local_names=5)[0])
    assert "suggested q = 1" in status(url, prose).drift[0]
