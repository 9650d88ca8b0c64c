import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qidf import QidfError, install_similarity, rollback, status
from qidf.cluster import client
from qidf.install import journal
from support.relay import DROP, Relay


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0.001,))
    monkeypatch.setattr(journal, "LEASE_SECONDS", 1.5)


def cut_off(url, name, after):
    """An install whose connection is lost once `after(call)` holds for a request that got through."""
    lost = []

    def rule(call, forward):
        answer = DROP if lost else forward(call)
        lost.extend([call] * after(call))
        return answer

    with Relay(url, rule) as relay, pytest.raises(QidfError, match="unfinished"):
        install_similarity(relay.url, name, q=0.5)


@pytest.mark.opensearch
def test_a_colleague_on_another_machine_sees_the_state_and_settles_it(lab, url, qidf, index, monkeypatch):
    state = lab.state(index)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "laptop")
        cut_off(url, index, lambda call: call.path.endswith("_close"))
    found = json.loads(qidf("status", index, "--json").stdout)
    assert not found["indices"][0]["open"]
    assert "on laptop" in found["unfinished"]
    assert "step 1 of 2" in found["unfinished"]
    assert rollback(url, index, dry_run=True).action == "recovery"
    rollback(url, index)
    assert lab.state(index) == state


def test_a_change_to_several_indices_is_settled_through_any_one_of_them(lab, url, code):
    names = [lab.index(code[0]), lab.index(code[0])]
    states = [lab.state(name) for name in names]
    cut_off(url, ",".join(names), lambda call: call.path == f"/{names[1]}/_settings")
    rollback(url, names[1])
    assert [lab.state(name) for name in names] == states


def test_recovery_leaves_closed_an_index_that_someone_closed_after_the_crash(lab, url, index):
    checks = []

    def verifying(call):
        checks.extend([call] * (b'"explain"' in call.body))
        return len(checks) == 2

    cut_off(url, index, verifying)
    lab("POST", f"/{index}/_close")
    rollback(url, index)
    found = status(url, index)
    assert (found.indices[0].open, found.installed, found.unfinished) == (False, False, None)


def test_an_install_that_stalled_and_was_taken_over_changes_nothing_more(lab, url, index, monkeypatch):
    monkeypatch.setattr(journal, "RENEW_SECONDS", 1)
    state, stalled, resume = lab.state(index), threading.Event(), threading.Event()

    def stall(call, forward):
        answer = forward(call)
        if call.path.endswith("_settings") and call.method == "PUT" and not stalled.is_set():
            stalled.set()
            resume.wait(30)
        return answer

    with Relay(url, stall) as relay, ThreadPoolExecutor(1) as pool:
        first = pool.submit(install_similarity, relay.url, index, q=0.5)
        assert stalled.wait(30)
        rollback(url, index)
        resume.set()
        with pytest.raises(QidfError, match=r"took this change over|did not keep"):
            first.result()
    assert lab.state(index) == state
