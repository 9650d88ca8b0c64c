import logging
import stat
import threading
import time

import pytest

from qidf.cluster.connection import Connection
from qidf.errors import QidfError
from qidf.lexicon.build import build_lexicon
from qidf.lexicon.file import Lexicon
from qidf.serve.upkeep import Upkeep, default_path
from qidf.text.words import key_of
from support.relay import Relay, error

PERIOD = 0.1


@pytest.fixture
def file(tmp_path):
    return tmp_path / "code.lexicon"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def knows(file, stem):
    try:
        return bool(Lexicon(file).scope(None).df([key_of(stem)])[0])
    except QidfError:
        return False


def scans(relay):
    return sum("scroll" in call.params and call.json["_source"] is not False for call in relay.calls)


def test_it_builds_in_the_cache_and_follows_writes_deletions_and_an_alias_swap(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("QIDF_CACHE", str(tmp_path))
    alias = f"{lab.prefix}-code"
    first = lab.index({"a": "brassKettle", "b": "paperCrane", "c": "x"}, aliases={alias: {}})
    upkeep = Upkeep(Connection(lab.url), alias, refresh=PERIOD)
    assert (upkeep.ready, upkeep.age, upkeep.path.parent) == (False, None, tmp_path / "lexicons")
    with upkeep:
        assert upkeep.wait(60) and knows(upkeep.path, "brass")
        opened = Lexicon(upkeep.path)
        lab.write(first, {"d": "zebraCrossing"})
        eventually(lambda: knows(upkeep.path, "zebra"))
        assert opened.file.changed()
        lab("POST", f"/{first}/_bulk", [{"delete": {"_id": "a"}}, {"delete": {"_id": "b"}}], refresh=True)
        eventually(lambda: not knows(upkeep.path, "brass"))
        second = lab.index({"a": "gardenHose"})
        swap = [{"remove": {"index": first, "alias": alias}}, {"add": {"index": second, "alias": alias}}]
        lab("POST", "/_aliases", {"actions": swap})
        eventually(lambda: knows(upkeep.path, "garden"))
    assert not knows(upkeep.path, "zebra")
    assert stat.S_IMODE(upkeep.path.parent.stat().st_mode) == 0o700


def test_several_share_one_build_and_an_idle_refresh_starts_no_process_and_writes_nothing(lab, file, monkeypatch):
    index = lab.index({"a": "brassKettle"})
    with Relay(lab.url) as relay:
        one, other = (Upkeep(Connection(relay.url), index, lexicon=file, refresh=PERIOD) for _ in range(2))
        with one, other:
            assert one.wait(60) and other.wait(60)
            eventually(file.with_name("code.lexicon.checked").exists)
            monkeypatch.setattr("subprocess.Popen", None)
            opened, before = Lexicon(file), len(relay.calls)
            eventually(lambda: len(relay.calls) > before + 10)
            assert other.age < time.time() - file.stat().st_mtime
        assert (scans(relay), opened.file.changed(), one.failures + other.failures) == (1, False, 0)


def test_it_outlasts_a_cluster_that_fails_and_mends_a_damaged_file(lab, file, caplog):
    index, down = lab.index({"a": "brassKettle"}), threading.Event()
    down.set()
    with (
        caplog.at_level(logging.WARNING),
        Relay(lab.url, lambda call, forward: error(500) if down.is_set() else forward(call)) as relay,
        Upkeep(Connection(relay.url, username="me", password="hunter2"), index, None, file, PERIOD) as upkeep,
    ):
        eventually(lambda: upkeep.failures >= 3)
        assert not upkeep.ready and "injected" in upkeep.error
        assert caplog.text.count("injected by") == 1 and "hunter2" not in caplog.text
        down.clear()
        assert upkeep.wait(60) and upkeep.error is None
        with file.open("r+b") as opened:
            opened.seek(40)
            opened.write(b"damage")
        eventually(lambda: knows(file, "brass"))
    assert all("authorization" in call.headers for call in relay.calls)


def test_stopping_gives_up_a_build_and_leaves_no_draft(lab, file):
    index, scrolling, released = lab.index({"a": "brassKettle"}), threading.Event(), threading.Event()

    def slow(call, forward):
        if (call.method, call.path) == ("POST", "/_search/scroll"):
            scrolling.set()
            released.wait(1)
        return forward(call)

    with Relay(lab.url, slow) as relay, Upkeep(Connection(relay.url), index, lexicon=file) as upkeep:
        assert scrolling.wait(60)
    assert (upkeep.ready, upkeep.failures) == (False, 0)
    assert {path.name for path in file.parent.iterdir()} <= {"code.lexicon.lock"}


def test_it_never_replaces_another_file_or_another_indexs_lexicon(lab, file):
    file.write_text("my notes")
    with pytest.raises(QidfError, match="not a qidf lexicon"):
        Upkeep(Connection(lab.url), "code", lexicon=file)
    file.unlink()
    build_lexicon(lab.url, lab.index({"a": "brassKettle"}), file)
    with Upkeep(Connection(lab.url), lab.index({"a": "other"}), lexicon=file) as upkeep:
        eventually(lambda: upkeep.error)
    assert "is the lexicon of" in upkeep.error and knows(file, "brass")


def test_the_default_path_is_one_clusters_and_one_users_and_stays_in_the_cache():
    here = Connection("http://127.0.0.1:9200")
    places = [("http://127.0.0.1:9201", None), ("http://127.0.0.1:9200/prefix", None), (here.url, "me")]
    paths = [default_path(Connection(url, username=name), "code") for url, name in places]
    paths += [default_path(here, *names) for names in (["code"], ["code", "title"], ["../*"], ["../?"])]
    assert (len(set(paths)), len({path.parent for path in paths})) == (len(paths), 1)
