"""The Elasticsearch path, through its real client and a relay in front of a real OpenSearch."""

from urllib.parse import unquote

import pytest
from elasticsearch import Elasticsearch

from qidf import QidfError, Searcher, evaluate_q, install_similarity, recommend_q, rollback, status
from support.elastic import SWITCH, Elastic, as_the_client_would_send

pytestmark = pytest.mark.opensearch
QUERY = "parse config file helper7"


@pytest.mark.parametrize(
    ("version", "reopens"), [("7.10.2", False), ("8.11.0", False), ("8.19.0", True), ("9.1.0", True)]
)
def test_reopen_is_used_where_it_exists(lab, url, index, version, reopens):
    state, scores = lab.state(index), lab.scores(index, QUERY)
    with Elastic(url, version) as relay:
        install_similarity(relay.url, index, q=0.5)
        assert lab.scores(index, QUERY) != scores
        assert not any("concurrent" in key for key in lab.state(index)[index]["settings"])
        rollback(relay.url, index)
    assert lab.state(index) == state
    assert any(call.path.endswith("_close") for call in relay.calls) != reopens
    assert any("reopen" in call.params for call in relay.calls) == reopens


@pytest.mark.parametrize("version", ["8.11.0", "8.19.0"])
def test_every_request_is_one_that_the_generated_client_makes(lab, url, index, code, version):
    lab("PUT", f"/{index}/_alias/{lab.prefix}")
    queries = dict(list(code[1].items())[:20])
    with Elastic(url, version, shard_documents=10**6) as relay:
        client = Elasticsearch(relay.url)
        assert recommend_q(client, index, exact=True) == recommend_q(url, index, exact=True)
        evaluate_q(client, index, queries=queries, qrels={key: {key: 1} for key in queries}, q=[0.5])
        assert Searcher(client, index, q=0.5).search(queries["d3"]).hits[0].id == "d3"
        for via in ("in-place", "clone"):
            install_similarity(client, lab.prefix, q=0.5, via=via, allow=["cluster-setting"])
            assert status(client, lab.prefix).q == 0.5
            rollback(client, lab.prefix)
    assert len({call.path.rpartition("/")[2] for call in relay.calls}) > 15
    for call in relay.calls:
        assert "compatible-with=8" in call.headers["accept"]
        method, path, params, body = as_the_client_would_send(call)
        assert unquote(path) == call.path
        # The client moves into the body some parameters that the API takes in either place.
        assert call.params.keys() <= params | set(body if isinstance(body, dict) else ())
        assert method == call.method or (method, call.method) == ("POST", "GET")


def test_a_large_shard_stops_the_install_until_the_switch_may_be_turned_off(lab, url, code):
    first, second = lab.index(code[0]), lab.index(code[0])
    with Elastic(url, shard_documents=150_000) as relay:
        with pytest.raises(QidfError, match=r"qidf search.*allow=..cluster-setting"):
            install_similarity(relay.url, first, q=0.5)
        assert not relay.changes
        install_similarity(relay.url, first, q=0.5, allow=["cluster-setting"])
        install_similarity(relay.url, second, q=0.5)
        assert relay.scopes["persistent"] == {SWITCH: "false"}
        rollback(relay.url, first)
        assert relay.scopes["persistent"] == {SWITCH: "false"}
        rollback(relay.url, second)
        assert relay.scopes["persistent"] == {}


def test_status_notices_a_shard_that_has_grown_into_the_race(url, index):
    with Elastic(url) as relay:
        install_similarity(relay.url, index, q=0.5)
        assert status(relay.url, index).drift == []
        relay.shard_documents = 150_000
        assert "several threads" in status(relay.url, index).drift[0]


def test_combined_fields_among_the_queries_stops_the_install_on_elasticsearch_only(url, index, tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text('{"query": {"bool": {"must": {"combined_fields": {"query": "parse", "fields": ["text"]}}}}}\n')
    with Elastic(url) as relay:
        assert "combined_fields" in install_similarity(relay.url, index, q=0.5, queries=log, dry_run=True).obstacles[0]
    assert install_similarity(url, index, q=0.5, queries=log, dry_run=True).obstacles == []


def test_a_role_without_manage_is_found_by_the_dry_run(url, index):
    with Elastic(url) as relay:
        denied = (200, {"index": {index: {"manage": False}}})
        relay.rule = lambda call, forward: denied if "_security" in call.path else relay.answer(call, forward)
        assert "`manage`" in install_similarity(relay.url, index, q=0.5, dry_run=True).obstacles[0]
