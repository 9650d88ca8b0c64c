"""What qidf 0.1.0 left in a cluster, finished or not, is settled and rolled back.

The data file holds the changing requests that 0.1.0 sent for an index `recorded-0x` with the alias `recorded`.
Each command's journal stands once, decoded, and each write of the lock holds only the position that it had reached.
"""

import json
import os
import socket
from base64 import b64encode
from pathlib import Path

import pytest

from qidf import install_similarity, rollback, status
from qidf.install.migration import from_format_1

RECORDED = (Path(__file__).parent / "data" / "changes-0.1.0.json").read_text()
QUERY = "parse config file helper7"
pytestmark = pytest.mark.opensearch


def replay(lab, command, until=None):
    """Send what 0.1.0 sent, up to the request that has `until` in its path, or that moves the alias."""
    recorded = json.loads(RECORDED.replace("recorded", lab.prefix))[command]
    # A lock of this process that it does not hold is known to be abandoned.
    journal = recorded["journal"] | {"host": socket.gethostname(), "process": os.getpid()}
    for method, target, body in recorded["requests"]:
        added = [action["add"] for action in (body or {}).get("actions", ()) if "add" in action]
        for lock in (alias for alias in added if "index_routing" in alias):
            stored = json.dumps(journal | {"position": lock["index_routing"]})
            lock["index_routing"] = b64encode(stored.encode()).decode()
        lab(method, target.partition("?")[0], body)
        moved = any(alias["alias"] == lab.prefix for alias in added)
        if until and (moved if until == "move" else until in target):
            return


@pytest.fixture
def scores(lab, code):
    lab.index(dict(list(code[0].items())[:30]), aliases={lab.prefix: {}})
    return lab.scores(lab.prefix, QUERY)


def assert_restored(lab, scores):
    found = status(lab.url, lab.prefix)
    assert (found.installed, found.unfinished) == (False, None)
    assert lab.scores(lab.prefix, QUERY) == lab.scores(f"{lab.prefix}-*", QUERY) == scores
    lab.write(lab.prefix, {"later": {"written": 2}})
    return found


def test_a_record_of_format_1_shows_as_plain_q_log_with_advice_and_no_drift(lab, url, code, scores):
    lab.write(lab.prefix, dict(list(code[0].items())[30:]))
    scores = lab.scores(lab.prefix, QUERY)
    replay(lab, "install by clone")
    found = status(url, lab.prefix)
    assert [(one.q < 1, one.preset) for one in found.indices[0].installs] == [(True, None)]
    assert (found.drift, "older than presets" in found.advice) == ([], True)
    install_similarity(url, lab.prefix, preset="functions")
    assert status(url, lab.prefix).advice is None
    rollback(url, lab.prefix)
    assert_restored(lab, scores)


def test_an_install_by_clone_rolls_back_and_its_leftover_is_listed_and_kept(lab, url, scores):
    replay(lab, "install by clone")
    name = status(url, lab.prefix).indices[0].name
    assert lab.scores(lab.prefix, QUERY) != scores
    rollback(url, lab.prefix)
    found = assert_restored(lab, scores)
    assert found.indices[0].name == name
    assert [(one.delete, one.bytes > 0) for one in found.leftovers] == [(f"DELETE /{lab.prefix}-0x", True)]


@pytest.mark.parametrize(
    ("command", "until"),
    [("install in place", "_close"), ("install by clone", "_block"), ("install by clone", "_clone")],
)
def test_an_install_that_was_cut_short_is_undone(lab, url, scores, command, until):
    before = lab.state(lab.prefix)
    replay(lab, command, until)
    assert status(url, lab.prefix).unfinished
    rollback(url, lab.prefix)
    assert lab("GET", f"/{lab.prefix}*", expand_wildcards="all", flat_settings=True) == before
    assert_restored(lab, scores)


def test_an_install_that_had_moved_the_alias_keeps_the_writes_since(lab, url, scores):
    replay(lab, "install by clone", until="move")
    lab.write(lab.prefix, {"since": {"written": 1}})
    assert status(url, lab.prefix).unfinished
    rollback(url, lab.prefix)
    assert_restored(lab, scores)
    assert lab("GET", f"/{lab.prefix}/_doc/since")["found"]


def test_a_rollback_that_stopped_with_its_clone_closed_is_settled(lab, url, scores):
    replay(lab, "install by clone")
    replay(lab, "rollback by clone", until="_close")
    rollback(url, lab.prefix)
    assert [one.name for one in assert_restored(lab, scores).leftovers] == [f"{lab.prefix}-0x"]


def test_a_migrated_journal_keeps_its_place_among_changes_of_cluster_settings():
    journal = json.loads(RECORDED)["install by clone"]["journal"]
    switch, route = {"kind": "adjust-cluster"}, journal["steps"]
    journal["steps"] = [switch, *route, switch]
    migrated = [from_format_1(journal | {"position": at}) for at in range(-1, len(route) + 2)]
    assert [step["kind"] for step in migrated[0]["steps"]] == ["adjust-cluster", "replace-by-clone", "adjust-cluster"]
    assert [one["position"] for one in migrated] == [-1, 0, *[1] * len(route), 2]
