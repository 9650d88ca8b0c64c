"""A clone stands in for the index while it changes, and the index ends as itself."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from qidf import ClusterError, QidfError, install_similarity, rollback, status
from support.relay import Relay, error

QUERY = "parse config file the return helper7"


@pytest.fixture
def alias(lab, index):
    lab("PUT", f"/{index}/_alias/{lab.prefix}")
    return lab.prefix


def everything(lab):
    """Every index of the test, hidden and closed ones too."""
    return lab("GET", f"/{lab.prefix}*", expand_wildcards="all", flat_settings=True)


def moves(call, alias):
    return call.path == "/_aliases" and any(a.get("remove", {}).get("alias") == alias for a in call.json["actions"])


def before_close(lab, alias, act):
    """A relay that calls `act(clone)` while the clone stands in."""

    def rule(call, forward):
        if call.path.endswith("_close") or "reopen" in call.params:
            act(*lab("GET", f"/_alias/{alias}"))
        return forward(call)

    return Relay(lab.url, rule)


def test_the_index_keeps_its_name_and_aliases_and_nothing_is_left_over(lab, url, code):
    alias = lab.prefix
    some = {"filter": {"term": {"text": "parse"}}, "routing": "7"}
    first = lab.index(code[0], 2, aliases={alias: {"is_write_index": True}, f"{alias}-some": some})
    second = lab.index(code[0], settings={"blocks.write": False, "hidden": True}, aliases={alias: {}})
    before, scores = everything(lab), lab.scores(alias, QUERY)
    assert "Writes are rejected" in " ".join(install_similarity(url, alias, q=0.5, via="clone").notes)
    after = everything(lab)
    assert after.keys() == {first, second}
    for name, about in after.items():
        assert about["aliases"] == before[name]["aliases"]
        changed = {key for key, _ in about["settings"].items() ^ before[name]["settings"].items()}
        assert all("similarity" in key or "concurrent" in key for key in changed)
    assert lab.scores(alias, QUERY) != scores
    assert any("_clone" in request.path for request in rollback(url, alias).requests)
    assert (everything(lab), lab.scores(alias, QUERY)) == (before, scores)


def test_rollover_and_a_deploy_work_after_an_install(lab, url, code):
    alias, first, second = lab.prefix, f"{lab.prefix}-000001", f"{lab.prefix}-000002"
    lab("PUT", f"/{first}", {"settings": {"number_of_replicas": 0}, "aliases": {alias: {}, f"{alias}-read": {}}})
    lab.write(first, code[0])
    install_similarity(url, alias, q=0.5, via="clone")
    assert lab("POST", f"/{alias}/_rollover")["new_index"] == second
    deploy = [{verb: {"index": name, "alias": f"{alias}-read"}} for verb, name in [("remove", first), ("add", second)]]
    lab("POST", "/_aliases", {"actions": deploy})
    assert list(lab("GET", f"/_alias/{alias}-read")) == [second]
    rollback(url, first)
    assert not status(url, first).installed


def test_no_read_fails_no_wildcard_finds_a_document_twice_and_no_write_is_lost(lab, url, index, alias):
    stop, acknowledged, reads = threading.Event(), [], []
    matching = len(lab.scores(alias, QUERY, 1000))

    def read(name):
        while not stop.is_set():
            body = {"query": {"match": {"text": QUERY}}, "size": 5}
            reply = lab("POST", f"/{name}/_search", body)
            reads.append((reply["hits"]["total"]["value"], len(reply["hits"]["hits"])))

    def write():
        while not stop.is_set():
            try:
                acknowledged.append(lab("POST", f"/{alias}/_doc", {"written": 1})["_id"])
            except ClusterError as refusal:
                assert refusal.kind == "cluster_block_exception"
                time.sleep(0.005)

    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(read, alias), pool.submit(read, f"{alias}*"), pool.submit(write), pool.submit(write)]
        try:
            install_similarity(url, alias, q=0.5, via="clone")
            installed = status(url, alias).installed, len(acknowledged)
            time.sleep(0.3)
            rollback(url, alias)
            time.sleep(0.1)
        finally:
            stop.set()
    for job in running:
        job.result()
    assert installed[0]
    assert 0 < installed[1] < len(acknowledged)
    assert set(reads) == {(matching, 5)}
    assert all(doc["found"] for doc in lab("POST", f"/{index}/_mget", {"ids": acknowledged})["docs"])
    assert not status(url, alias).installed


def test_while_the_index_is_closed_the_clone_answers_as_it_did_and_takes_no_write(lab, index, alias):
    scores, seen = lab.scores(alias, QUERY), []

    def look(clone):
        with pytest.raises(ClusterError) as refusal:
            lab("POST", f"/{alias}/_doc", {"text": "x"})
        seen.append((refusal.value.status, lab.scores(alias, QUERY), lab.scores(f"{index}*", QUERY)))

    with before_close(lab, alias, look) as relay:
        install_similarity(relay.url, alias, q=0.5, via="clone")
    assert seen == [(403, scores, scores)]


def test_searches_under_way_end_before_the_index_is_closed_and_before_the_clone_is_deleted(lab, url, alias):
    polls, polled_by = [], {}

    def slow_search(call, forward):
        if moves(call, alias):
            polls.clear()
        if call.path == "/_tasks":
            polls.append(call)
            # Search 1 lasts for three polls. New ones keep coming, and are not waited for.
            return 200, {"tasks": [{"node": "n", "id": n} for n in [1] * (len(polls) < 4) + [len(polls) + 1]]}
        if call.path.endswith("_close") or "reopen" in call.params or (call.is_change and call.method == "DELETE"):
            polled_by[call.method] = len(polls)
        return forward(call)

    with Relay(url, slow_search) as relay:
        install_similarity(relay.url, alias, q=0.5, via="clone")
    assert list(polled_by.values()) == [4, 4]


def test_a_scroll_that_began_on_the_clone_is_read_to_its_end(lab, index, alias):
    def scroll(first):
        while status(lab.url, index).indices[0].write_blocked:
            time.sleep(0.1)
        time.sleep(0.3)
        following = lab("POST", "/_search/scroll", {"scroll": "1m", "scroll_id": first["_scroll_id"]})
        lab("DELETE", "/_search/scroll", {"scroll_id": following["_scroll_id"]})
        return len(first["hits"]["hits"] + following["hits"]["hits"])

    with ThreadPoolExecutor(1) as pool:
        scrolls = []

        def begin(clone):
            scrolls.append(pool.submit(scroll, lab("POST", f"/{alias}/_search", {"size": 300}, scroll="1m")))

        with before_close(lab, alias, begin) as relay:
            install_similarity(relay.url, alias, q=0.5, via="clone")
    assert scrolls[0].result() == 400
    assert list(everything(lab)) == [index]


@pytest.mark.parametrize("restarted", [False, True], ids=["counted", "counters reset"])
def test_a_clone_that_took_a_write_is_kept_and_named(lab, url, index, alias, restarted):
    def write_anyway(clone):
        lab("PUT", f"/{clone}/_settings", {"index.blocks.write": None})
        lab.write(alias, {"d1": "rewritten"})
        lab("PUT", f"/{clone}/_settings", {"index.blocks.write": True})
        for action in ("_close", "_open") * restarted:
            lab("POST", f"/{clone}/{action}")

    with before_close(lab, alias, write_anyway) as relay, pytest.raises(QidfError, match=r"is done.*was kept"):
        install_similarity(relay.url, alias, q=0.5, via="clone")
    found = status(url, alias)
    assert (found.installed, found.unfinished, found.indices[0].name) == (True, None, index)
    assert lab("GET", f"/{found.leftovers[0].name}/_doc/d1")["_source"] == {"text": "rewritten"}


def test_a_clone_that_is_not_ready_in_time_is_given_up(lab, url, alias):
    before = everything(lab)

    def never_green(call, forward):
        return forward(replace(call, body=call.body.replace(b'replicas":"0"', b'replicas":"9"')))

    with Relay(url, never_green) as relay, pytest.raises(QidfError, match=r"max_write_block=.*as it was"):
        install_similarity(relay.url, alias, q=0.5, via="clone", max_write_block=0.5)
    assert everything(lab) == before


def test_a_move_that_arrives_during_the_undo_does_not_land(lab, url, alias):
    before, held, late = everything(lab), [], []

    def hold_move(call, forward):
        if moves(call, alias):
            held.append(call)
            return error(504)
        if call.is_change and call.method == "DELETE":
            late.append(forward(held[0])[0])
        return forward(call)

    with Relay(url, hold_move) as relay, pytest.raises(QidfError, match="as it was"):
        install_similarity(relay.url, alias, q=0.5, via="clone")
    assert late == [404]
    assert everything(lab) == before


def test_the_dry_run_prints_the_changes_that_the_route_makes(lab, url, alias):
    with Relay(url) as relay:
        planned = install_similarity(relay.url, alias, q=0.5, via="clone").requests
    sent = [(c.method, c.target, c.json if c.body else None) for c in relay.changes if b"-qidf-lock-" not in c.body]
    # The rest prove rights, and change nothing.
    assert sent[-len(planned) :] == [(request.method, request.target, request.body) for request in planned]
