import json
import random

import pytest

from qidf import Searcher, evaluate_q, install_similarity, recommend_q, status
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
    assert logged.q == alone.q < 1, "in so small an index, short queries with rare words prove nothing"
    assert judged.q < 1
    assert (alone.preset, paper.preset) == ("functions", None)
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
    assert (found.q, found.preset, found.command, found.evidence) == (1, None, None, "judgments")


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


def test_the_papers_method_keeps_an_installed_q_that_is_near_enough(url, index):
    advised = recommend_q(url, index).q_paper
    install_similarity(url, index, q=advised + 0.03)
    assert not install_similarity(url, index, method="paper").steps
    install_similarity(url, index, q=advised + 0.1)
    assert install_similarity(url, index, method="paper").q == status(url, index).q == advised
    assert status(url, index).indices[0].installs[0].preset is None


def test_a_log_that_quotes_code_lowers_q(url, index, code):
    pasted = [" ".join(list(code[0].values())[at : at + 3]) for at in range(30)]
    logged, alone = recommend_q(url, index, queries=pasted), recommend_q(url, index)
    assert (logged.q < alone.q, logged.preset) == (True, alone.preset)


@pytest.mark.parametrize("count", [3, 150], ids=["too few to tell", "enough"])
def test_the_same_judgments_give_the_same_formula_from_every_command(url, index, code, count):
    queries = dict(list(code[1].items())[:count])
    given = {"queries": queries, "qrels": {key: {key: 1} for key in queries}}
    advice, result = recommend_q(url, index, **given), evaluate_q(url, index, **given, sweep_only=True)
    plan = install_similarity(url, index, **given, dry_run=True)
    assert (advice.q, advice.preset) == (result.q, result.preset) == (plan.q, plan.preset) != (1, None)
    assert advice.command == result.command
    assert result.helps == (advice.evidence == "judgments") == (count > 3)


def test_a_field_without_term_frequencies_gets_no_preset(lab, url, code):
    mappings = {"properties": {"text": {"type": "text", "index_options": "docs"}}}
    found = recommend_q(url, lab.index(code[0], mappings=mappings))
    assert (found.q < 1, found.preset) == (True, None)


def test_status_notices_a_q_that_the_grown_index_has_left_behind(lab, url, prose):
    install_similarity(url, prose, q=0.9)
    assert status(url, prose).drift == []
    lab.write(prose, corpus.make(3000, local_names=5)[0])
    assert "suggested q = 1" in status(url, prose).drift[0]
