"""The one way that qidf writes a user's files. A mistyped path, a full disk or a kill destroys nothing.

    REPORT = FileKind("a qidf report", lambda head: head.startswith(b"<!doctype html>"))

    check_output(path, REPORT, inputs=[queries, qrels])   # before long work
    with replacing(path, REPORT) as draft:                # `draft.parent` is scratch space
        draft.write_text(page)

For files that belong together, nest `replacing` and write them all inside: none is replaced until all are written.
"""

import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from qidf.errors import QidfError

AnyPath = str | os.PathLike[str]

HEAD_BYTES = 64 * 1024
DRAFTS_PREFIX = ".qidf-draft-"
DRAFT, LOCK = ".draft", ".lock"
#: A folder with no draft in it may be one that another process has just made, and is about to lock.
SETTING_UP_SECONDS = 60
OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class FileKind:
    #: With its article, for messages: "a lexicon".
    name: str
    #: Whether a file that begins with these bytes, up to `HEAD_BYTES` of them, is of this kind.
    recognises: Callable[[bytes], bool]
    #: Whether a new file is for its owner alone (0600). Such a kind is never sent to a pipe or a device.
    private: bool = False


def check_output(path: AnyPath, kind: FileKind, inputs: Iterable[AnyPath | None] = ()) -> None:
    """Refuse a path that cannot be written, is one of `inputs`, or holds a file of another kind."""
    path = Path(path)
    if _is_stream(path) and not kind.private:
        return
    if path.exists():
        if not path.is_file():
            raise QidfError(f"{path} is not an ordinary file. Choose another path to write to.")
        if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
            raise QidfError(f"{path} is also an input, and writing would destroy it. Choose another path to write to.")
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head and not kind.recognises(head):
            raise QidfError(f"{path} exists and is not {kind.name}. Choose another path, or remove that file first.")
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise QidfError(f"The folder of {path} does not exist, or cannot be written to. Choose another path.")


@contextmanager
def replacing(path: AnyPath, kind: FileKind, inputs: Iterable[AnyPath | None] = ()) -> Iterator[Path]:
    """An empty draft, which takes the place of `path` in one step if the block ends well.

    The draft's folder is private scratch space on the same file system, and is removed afterwards. Write to the
    draft, or rename another file of that folder onto it.
    """
    check_output(path, kind, inputs)
    stream = _is_stream(Path(path))
    # A link is followed, since the rename would replace the link itself.
    place = Path(os.path.realpath(path))
    try:
        with _new_draft(Path(tempfile.gettempdir()) if stream else place.parent) as draft:
            if not stream and place.exists():
                _keep_owner(place, draft)  # Tried now too, so that a refusal comes before the work.
            yield draft
            if stream:
                with draft.open("rb") as source, Path(path).open("ab") as sink:
                    shutil.copyfileobj(source, sink)
            else:
                # The work may have taken hours, and another file may have come in that time.
                check_output(path, kind)
                _put_in_place(draft, place, kind)
    except OSError as error:
        if error.errno not in OUT_OF_ROOM:
            raise
        raise QidfError(
            f"There is no room to write {path} ({error.strerror}). Any earlier file there is unchanged. "
            "Free some space, or choose another path."
        ) from error


def _is_stream(path: Path) -> bool:
    """Whether this is a pipe, a terminal or an open descriptor, which can be written to but not replaced."""
    descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or path.parent == Path("/dev/fd")
    return descriptor or path.is_fifo() or path.is_char_device()


@contextmanager
def _new_draft(parent: Path) -> Iterator[Path]:
    """A draft in a folder of its own, whose lock tells later runs that its writer is alive."""
    from filelock import FileLock

    for folder in parent.glob(f"{DRAFTS_PREFIX}*"):
        # The system frees a killed writer's lock. A held one raises `filelock.Timeout`, which is an OSError.
        with suppress(OSError):
            settled = (folder / DRAFT).exists() or time.time() - folder.stat().st_mtime > SETTING_UP_SECONDS
            if settled and not folder.is_symlink():
                with FileLock(folder / LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)
    with (
        tempfile.TemporaryDirectory(prefix=DRAFTS_PREFIX, dir=parent, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, LOCK)),
    ):
        (draft := Path(name, DRAFT)).touch()
        yield draft


def _keep_owner(old: Path, draft: Path) -> None:
    before, now = old.stat(), draft.stat()
    if (before.st_uid, before.st_gid) == (now.st_uid, now.st_gid):
        return
    try:
        os.chown(draft, before.st_uid, before.st_gid)
    except PermissionError:
        if not before.st_mode & stat.S_IROTH:
            raise QidfError(
                f"{old} belongs to user {before.st_uid} and group {before.st_gid}, who could not read its "
                "replacement. Run this as that user, or choose another path."
            ) from None


def _put_in_place(draft: Path, place: Path, kind: FileKind) -> None:
    # Without this, a power cut soon after the rename could leave an empty file.
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if place.exists():
        _keep_owner(place, draft)
        # This copies access lists as well as the mode. It also copies the times, which must be new.
        shutil.copystat(place, draft)
        os.utime(draft)
    elif kind.private:
        draft.chmod(0o600)
    draft.replace(place)
