import os
import signal
import stat
import subprocess
import sys

import pytest

from qidf.errors import QidfError
from qidf.outputs import FileKind, check_output, replacing

NOTE = FileKind("a note", lambda head: head.startswith(b"note"))
SECRET = FileKind("a note", NOTE.recognises, private=True)
WRITER = """
import os, resource, signal, sys
from qidf.outputs import FileKind, replacing
with replacing(sys.argv[1], FileKind("a note", lambda head: True)) as draft:
"""


def write(path, text="note 2", kind=NOTE, **options):
    with replacing(path, kind, **options) as draft:
        draft.write_text(text)


def write_in_another_process(path, statement):
    return subprocess.run([sys.executable, "-c", f"{WRITER}    {statement}", path], capture_output=True, text=True)


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "out").write_text("note 1")
    return path


def test_a_file_of_the_same_kind_or_an_empty_one_is_replaced_and_nothing_else_is_left(old):
    write(old)
    assert old.read_text() == "note 2"
    old.write_text("")
    write(old, "note 3")
    assert old.read_text() == "note 3"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_refused_under_any_name(old, link):
    link(old, other := old.with_name("other"))
    with pytest.raises(QidfError, match="also an input"):
        write(other, inputs=[None, old.with_name("missing"), old])
    assert old.read_text() == "note 1"


def test_a_file_of_another_kind_is_refused_even_if_it_comes_during_the_work(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(QidfError, match="is not a note"), replacing(path, NOTE):
        path.write_text("my thesis")
    with pytest.raises(QidfError, match="is not a note"):
        check_output(path, NOTE)
    assert path.read_text() == "my thesis"


def test_a_folder_or_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(QidfError, match="not an ordinary file"):
        check_output(tmp_path, NOTE)
    with pytest.raises(QidfError, match="does not exist"):
        check_output(tmp_path / "missing" / "out", NOTE)


def test_running_out_of_room_keeps_the_earlier_file(old):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    done = write_in_another_process(old, f"{limit}; draft.write_text('note' * 1000)")
    assert "There is no room to write" in done.stderr
    assert old.read_text() == "note 1"
    assert list(old.parent.iterdir()) == [old]


def test_the_owner_the_mode_and_a_link_are_kept(old):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getgroups()[-1] if os.getgroups() else -1)
    os.chown(old, *owner)
    old.chmod(0o640)
    os.utime(old, (0, 0))
    before = old.stat()
    (link := old.with_name("link")).symlink_to(old)
    write(link, kind=SECRET)
    after = old.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
    assert link.is_symlink() and old.read_text() == "note 2" and after.st_mtime > 0


def test_a_new_file_follows_the_umask_unless_it_is_private(tmp_path):
    (tmp_path / "usual").touch()
    write(tmp_path / "open")
    write(tmp_path / "private", kind=SECRET)
    assert (tmp_path / "open").stat().st_mode == (tmp_path / "usual").stat().st_mode
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


def test_the_next_run_removes_a_killed_writers_draft_but_not_a_live_one(old):
    with replacing(live := old.with_name("live"), NOTE) as draft:
        draft.write_text("note 5")
        killed = write_in_another_process(old, "draft.write_text('half'); os.kill(os.getpid(), signal.SIGKILL)")
        assert killed.returncode == -signal.SIGKILL
        assert old.read_text() == "note 1" and len(list(old.parent.iterdir())) == 3
        write(old)
    assert set(old.parent.iterdir()) == {old, live} and live.read_text() == "note 5"


def test_standard_output_can_be_written_to():
    assert write_in_another_process("/dev/stdout", "draft.write_text('note 7')").stdout == "note 7"
