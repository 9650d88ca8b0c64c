"""Install and rollback on older servers, serverless hosts and limited roles, each imitated by a relay."""

import json
from dataclasses import replace

import pytest

from qidf import QidfError, install_similarity, rollback, status
from qidf.cluster import client
from qidf.install import journal, steps
from support.elastic import SWITCH, Elastic
from support.relay import DROP, Relay, error

pytestmark = pytest.mark.opensearch
OLD = [{"number": "7.10.2"}, {"number": "2.11.1", "distribution": "opensearch"}]


@pytest.fixture
def alias(lab, index):
    lab("PUT", f"/{index}/_alias/{lab.prefix}")
    return lab.prefix


def old_server(version):
    def rule(call, forward):
        if b"must_exist" in call.body:
            return error(400, "x_content_parse_exception", "[remove] unknown field [must_exist]")
        return (200, {"version": version}) if call.path == "/" else forward(call)

    return rule


def refusing(part):
    return lambda call, forward: error(403, "security_exception") if part in call.path else forward(call)


def elastic(url, rule, **options):
    """Elasticsearch, but for the requests that `rule` answers."""
    relay = Elastic(url, **options)
    relay.rule = lambda call, forward: rule(call, lambda passed: relay.answer(passed, forward))
    return relay


@pytest.mark.parametrize("version", OLD, ids=["Elasticsearch", "OpenSearch"])
def test_a_server_without_must_exist_installs_in_place_and_refuses_the_clone_route(lab, url, alias, version):
    state = lab.state(alias)
    with Relay(url, old_server(version)) as relay:
        with pytest.raises(QidfError, match=r"needs OpenSearch 2\.12 or Elasticsearch 7\.11"):
            install_similarity(relay.url, alias, q=0.5, via="clone")
        assert not relay.changes
        install_similarity(relay.url, alias, q=0.5)
        found = status(relay.url, alias)
        assert (found.installed, found.unfinished) == (True, None)
        rollback(relay.url, alias)
    assert lab.state(alias) == state


def test_without_must_exist_a_lock_is_taken_over_and_a_lost_one_is_noticed(lab, url, index, monkeypatch):
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0.001,))
    state, old, closed = lab.state(index), old_server(OLD[1]), []

    def cut_off(call, forward):
        answer = DROP if closed else old(call, forward)
        closed.extend([call] * call.path.endswith("_close"))
        return answer

    with Relay(url, cut_off) as relay, pytest.raises(QidfError, match="unfinished"):
        install_similarity(relay.url, index, q=0.5)
    with Relay(url, old) as relay:
        rollback(relay.url, index)
        assert lab.state(index) == state
        with journal.Lock(
            client.Cluster(relay.url), journal.Journal(action="install", indices=[index], steps=[])
        ) as lock:
            lock.acquire()
            lab("DELETE", f"/{index}/_alias/{lock.journal.lock}")
            with pytest.raises(journal.LockLostError):
                lock.move_to(0)
    assert lab.state(index) == state


@pytest.mark.parametrize(
    ("refused", "via", "privilege"),
    [
        ("/_snapshot/", "in-place", "cluster:admin/snapshot/status"),
        ("/_snapshot/", "clone", "cluster:admin/snapshot/status"),
        ("/_ism/", "clone", "cluster:admin/opendistro/ism/managedindex/explain"),
        ("/_cluster/settings", "in-place", "cluster:monitor/state"),
    ],
)
def test_a_check_that_the_role_may_not_run_stops_the_plan_and_names_the_privilege(url, alias, refused, via, privilege):
    with Relay(url, refusing(refused)) as relay:
        with pytest.raises(QidfError, match=f"could not check.*{privilege}.*allow=..skipped-checks"):
            install_similarity(relay.url, alias, q=0.5, via=via)
        allowed = install_similarity(relay.url, alias, q=0.5, via=via, allow=["skipped-checks"], dry_run=True)
    assert not relay.changes
    assert not allowed.obstacles
    assert privilege in allowed.notes[0]


def test_on_elasticsearch_the_snapshot_check_names_its_own_privilege(url, index):
    with elastic(url, refusing("/_snapshot/")) as relay, pytest.raises(QidfError, match="`monitor_snapshot`"):
        install_similarity(relay.url, index, q=0.5)
    assert not relay.changes


def document_security(refusal):
    """OpenSearch's plugin joins a constant-score filter to each query, and both engines refuse to profile."""

    def rule(call, forward):
        if b'"profile":true' in call.body:
            return refusal
        if call.path.endswith("/_search") and "query" in call.json:
            visible = {"constant_score": {"filter": {"exists": {"field": "text"}}}}
            query = {"bool": {"should": visible, "minimum_should_match": 1, "must": call.json["query"]}}
            call = replace(call, body=json.dumps(call.json | {"query": query}).encode())
        return forward(call)

    return rule


def test_under_document_security_opensearch_installs_in_place_and_refuses_the_clone_route(url, alias):
    refusal = error(500, "security_exception", "Profiling is not supported when DLS is activated")
    with Relay(url, document_security(refusal)) as relay:
        with pytest.raises(QidfError, match=r"document-level security.*via=.in-place"):
            install_similarity(relay.url, alias, q=0.5, via="clone")
        assert not relay.changes
        install_similarity(relay.url, alias, q=0.5)
    assert status(url, alias).q == 0.5


def test_under_document_security_elasticsearch_is_refused_before_any_change(url, index):
    refusal = error(400, "security_exception", "cannot be profiled if document level security is enabled")
    with elastic(url, document_security(refusal)) as relay, pytest.raises(QidfError, match="sees every document"):
        install_similarity(relay.url, index, q=0.5)
    assert not relay.changes


@pytest.mark.parametrize("command", [install_similarity, rollback])
def test_a_serverless_host_is_refused_before_any_change(url, index, command):
    def serverless(call, forward):
        banner = {"version": {"number": "8.11.0", "build_flavor": "serverless"}}
        return (200, banner) if call.path == "/" else forward(call)

    with elastic(url, serverless) as relay, pytest.raises(QidfError, match=r"serverless.*qidf search"):
        command(relay.url, index)
    assert not relay.changes


def test_an_undo_by_reopen_waits_until_the_shards_serve(lab, url, index):
    state, reopens, starting = lab.state(index), [], []

    def restart_slowly(call, forward):
        if call.path.endswith("/_search") and starting:
            return starting.pop()
        answer = forward(call)
        if "reopen" in call.params:
            reopens.append(call)
            starting.extend([error(503, "no_shard_available_action_exception")] * 3)
            return error(500) if len(reopens) == 1 else answer
        return answer

    with elastic(url, restart_slowly) as relay, pytest.raises(QidfError, match="as it was"):
        install_similarity(relay.url, index, q=0.5)
    assert (len(reopens), starting, lab.state(index)) == (2, [], state)


def test_shards_that_never_start_leave_no_lock_and_do_not_bar_a_rollback(lab, url, index, monkeypatch):
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0.001,))
    monkeypatch.setattr(steps, "SHARDS_START_SECONDS", 0.1)
    monkeypatch.setattr(steps, "UNDO_START_SECONDS", 0.1)
    install_similarity(url, index, q=0.5)
    state = lab.state(index)

    def red(call, forward):
        return error(503, "search_phase_execution_exception") if call.path.endswith("/_search") else forward(call)

    with elastic(url, red) as relay, pytest.raises(QidfError, match=r"was undone\. The shards .* did not start"):
        rollback(relay.url, index)
    assert lab.state(index) == state


@pytest.mark.parametrize("emptied", ["-qidf-*", "/_resolve/"])
def test_a_reply_that_leaves_the_index_out_does_not_pass_for_no_lock_or_for_open(url, index, emptied):
    with Relay(url, lambda call, forward: (200, {}) if emptied in call.path else forward(call)) as relay:
        for command in (install_similarity, status):
            with pytest.raises(QidfError, match="`view_index_metadata`"):
                command(relay.url, index)
    assert not relay.changes


@pytest.mark.parametrize("asks", [True, False], ids=["privileges known", "privileges unknown"])
def test_a_role_that_cannot_see_other_installs_leaves_their_switch_off(lab, url, code, asks):
    mine, theirs = lab.index(code[0]), lab.index(code[0])
    limited = []

    def role(call, forward):
        if limited and call.path.startswith("/*/"):
            return (200, {mine: json.loads(forward(call)[1])[mine]} if asks else {})
        if limited and asks and b"view_index_metadata" in call.body:
            return 200, {"index": {"*": {"view_index_metadata": False}}}
        return forward(call)

    with elastic(url, role, shard_documents=150_000) as relay:
        install_similarity(relay.url, f"{mine},{theirs}", q=0.5, allow=["cluster-setting"])
        limited.append(True)
        with pytest.raises(QidfError, match=r"`view_index_metadata` on `\*`"):
            rollback(relay.url, mine)
        rollback(relay.url, mine, allow=["skipped-checks"])
    assert relay.scopes["persistent"] == {SWITCH: "false"}


def test_status_check_exits_1_unless_the_install_is_there_and_in_order(lab, url, qidf, index, code):
    pattern = f"{lab.prefix}-*"
    assert f"not installed on `{index}`" in qidf("status", pattern, "--check", status=1).stderr
    install_similarity(url, index, q=0.5)
    assert qidf("status", pattern, "--check").stderr == ""
    lab("PUT", f"/{index}/_settings", {"index.search.concurrent_segment_search.mode": "all"})
    drifted = qidf("status", pattern, "--check", "--json", status=1)
    assert "drifted" in drifted.stderr
    assert "changed by hand" in json.loads(drifted.stdout)["drift"][0]
    bare = lab.index(code[0])
    assert bare in status(url, pattern).problem
    with journal.Lock(lab.cluster, journal.Journal(action="install", indices=[index], steps=[])) as lock:
        lock.acquire()
        assert "unfinished" in status(url, index).problem
