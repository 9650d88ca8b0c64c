"""Keeping a lexicon fresh for a long-running service.

    with Upkeep(connection, "code") as upkeep:
        ...  # Once `upkeep.ready`, search with `lexicon=upkeep.path`.

A thread asks the cluster whether anything has changed. Only then does it start a child process to build or refresh, so
that work neither holds this process's GIL nor stays in its memory. Beside the lexicon lie two small files: `.lock`,
which lets one process work at a time, and `.checked`, which tells the others when the lexicon was last up to date.
"""

import _thread
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from qidf.cluster.client import Cluster
from qidf.cluster.connection import Connection
from qidf.cluster.target import Target
from qidf.errors import QidfError, import_extra
from qidf.lexicon.build import MOST_TERMS, LexiconSummary, build_lexicon
from qidf.lexicon.file import LexiconFile
from qidf.lexicon.frames import DamagedLexiconError
from qidf.lexicon.layout import LEXICON
from qidf.lexicon.refresh import REBUILD_FROM, Refresh, refresh_lexicon
from qidf.outputs import check_output
from qidf.processes import start_module

REFRESH_SECONDS = 30.0
#: How soon to look again while another process works, and to try again while there is no lexicon.
LOCKED_SECONDS, UNREADY_SECONDS = 0.5, 5.0
#: The wait after a failure doubles up to this, from the time that the failed work took.
LONGEST_BACK_OFF_SECONDS = 3600.0
STOPPING_SECONDS = 3.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    """What the child process is sent. It goes through a pipe, where other users cannot read the credentials."""

    connection: Connection
    index: str
    path: Path
    field: str | None
    #: The path, repository and line fields that the user named, by the names of their arguments.
    named: dict[str, str | None]
    max_terms: int

    def has_file(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def run(self) -> LexiconSummary:
        cluster, field, named = Cluster(self.connection), self.field, self.named
        with suppress(DamagedLexiconError):
            if self.has_file():
                LexiconFile(self.path).verify()
                summary = refresh_lexicon(cluster, self.index, self.path, field, max_terms=self.max_terms, **named)
                if summary.outdated < REBUILD_FROM or not summary.documents:
                    return summary
                field, named = summary.field, {name: given or getattr(summary, name) for name, given in named.items()}
        return build_lexicon(cluster, self.index, self.path, field, max_terms=self.max_terms, **named)


def default_path(connection: Connection, index: str, *fields: str | None) -> Path:
    """A file in the user's cache, of its own for each cluster, index, choice of fields and identity."""
    urls = [urlsplit(url) for url in connection.urls] if connection.address else []
    # No password goes into the digest, where it could be guessed.
    place = sorted({(url.path.strip("/"), url.username or "") for url in urls})
    whose = (connection.address, place, connection.username, connection.api_key, index, fields)
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', index)[:60]}-{blake2b(repr(whose).encode(), digest_size=6).hexdigest()}"
    cache = os.environ.get("QIDF_CACHE") or import_extra("platformdirs", "serve").user_cache_dir("qidf")
    return Path(cache, "lexicons", f"{name}.lexicon")


class Upkeep:
    """Builds the lexicon if there is none, and refreshes it every `refresh` seconds, or never if that is 0.

    Any number of processes may each start one on the same file. Start it after a fork, not before.
    """

    def __init__(
        self,
        connection: Connection,
        index: str,
        field: str | None = None,
        lexicon: str | os.PathLike[str] | None = None,
        refresh: float = REFRESH_SECONDS,
        *,
        path_field: str | None = None,
        repo_field: str | None = None,
        line_field: str | None = None,
        max_terms: int = MOST_TERMS,
    ) -> None:
        """This sends no request. It refuses a path at which there is no lexicon, and none could be written."""
        named = {"path_field": path_field, "repo_field": repo_field, "line_field": line_field}
        self.path = Path(lexicon or default_path(connection, index, field, *named.values())).absolute()
        self._job, self._period = _Job(connection, index, self.path, field, named, max_terms), refresh
        place = self.path.resolve()
        self._lock, self._checked = (place.with_name(f"{place.name}.{ending}") for ending in ("lock", "checked"))
        self._ready, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="qidf-upkeep", daemon=True)
        self._cluster: Cluster | None = None
        self._child: subprocess.Popen[bytes] | None = None
        #: Why this process's last attempt failed, or None if it did not; and how many of its attempts have failed.
        self.error: str | None = None
        self.failures = 0
        if not lexicon:
            with suppress(OSError):  # Refused below, with the reason.
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self._note_readiness():
            check_output(self.path, LEXICON)

    @property
    def ready(self) -> bool:
        """Whether there is a lexicon at `path`."""
        return self._ready.is_set()

    @property
    def age(self) -> float | None:
        """Seconds since any process last found the lexicon up to date, or else wrote it. None if there is none."""
        if not (self.ready or self._note_readiness()):
            return None
        try:
            return max(time.time() - (self._last_check() or self.path.stat().st_mtime), 0.0)
        except OSError:
            return None

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until it is ready, and return whether it is."""
        return self._ready.wait(timeout)

    def start(self) -> Self:
        self._thread.start()
        return self

    def stop(self) -> None:
        """Work under way is given up, and leaves the lexicon as it was."""
        self._stopping.set()
        if (child := self._child) and child.stdin:
            with suppress(OSError):
                child.stdin.close()
            try:
                child.wait(STOPPING_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
        if self._thread.is_alive():
            self._thread.join(STOPPING_SECONDS)

    __enter__ = start

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def _keep(self) -> None:
        pause, in_a_row = 0.0, 0
        while not self._stopping.wait(pause) and (self._period or not self.ready):
            started = time.monotonic()
            try:
                with FileLock(self._lock, timeout=0):
                    pause = self._round()
                if self.error:
                    log.info("The upkeep of %s works again.", self.path)
                self.error, in_a_row = None, 0
            except Timeout:
                pause = LOCKED_SECONDS
            except Exception as error:
                if self._stopping.is_set():
                    break
                if str(error) != self.error:
                    is_bug = not isinstance(error, QidfError | OSError)
                    log.warning("Could not bring %s up to date: %s", self.path, error, exc_info=is_bug)
                self.error, self.failures, in_a_row = str(error), self.failures + 1, in_a_row + 1
                pause = self._period if self.ready else min(self._period or UNREADY_SECONDS, UNREADY_SECONDS)
                if isinstance(error, _ChildError):
                    spent = time.monotonic() - started
                    pause = max(pause, min(spent * 2 ** min(in_a_row - 1, 20), LONGEST_BACK_OFF_SECONDS))
                else:
                    in_a_row = 0
            self._note_readiness()
        if self._cluster:
            self._cluster.close()

    def _round(self) -> float:
        """Bring the lexicon up to date, unless another process just has. Returns the seconds until that is due."""
        job, started, checked = self._job, time.time(), self._last_check()
        if checked and 0 <= started - checked < self._period:
            return checked + self._period - started
        self._cluster = self._cluster or Cluster(job.connection)
        if not job.has_file():
            target = Target.where_mapped(self._cluster, job.index, job.field)
            if not target.documents():
                raise target.why_empty()
            log.info("Building the lexicon of `%s` in %s.", job.index, self.path)
        # With no check on record, the file is another's work, and the child verifies it.
        if not checked or not Refresh(self._cluster, job.index, self.path, job.field, **job.named).is_needless():
            summary = self._in_child()
            level = logging.INFO if summary.full_scan else logging.DEBUG
            log.log(level, "Read %d of the %d documents of `%s`.", summary.read, summary.documents, job.index)
        (note := self._checked.with_suffix(".checking")).write_text(self._identity())
        os.utime(note, (started, started))
        note.replace(self._checked)
        return max(started + self._period - time.time(), self._period / 4)

    def _identity(self) -> str:
        status = self.path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"

    def _last_check(self) -> float | None:
        """When this very file was last found up to date."""
        try:
            return self._checked.stat().st_mtime if self._checked.read_text() == self._identity() else None
        except OSError:
            return None

    def _note_readiness(self) -> bool:
        try:
            LexiconFile(self.path)
        except QidfError:
            self._ready.clear()
        else:
            self._ready.set()
        return self.ready

    def _in_child(self) -> LexiconSummary:
        with start_module(__name__) as child:
            assert child.stdin and child.stdout
            self._child = child
            if self._stopping.is_set():
                child.kill()
            pickle.dump((vars(self._job), QidfError.names_flags), child.stdin)
            child.stdin.flush()
            output = child.stdout.read()
            status = child.wait()
        if status:
            raise _ChildError(output.decode() or f"The process that reads the index ended with status {status}.")
        return LexiconSummary.model_validate_json(output)


class _ChildError(QidfError):
    """The build or the refresh itself failed, perhaps after much work."""


def _work() -> int:
    """The child process."""

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        _thread.interrupt_main()

    try:
        given, QidfError.names_flags = pickle.load(sys.stdin.buffer)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=stop_with_parent, daemon=True).start()
        status, output = 0, _Job(**given).run().model_dump_json()
    except (QidfError, OSError, EOFError) as error:
        status, output = 1, str(error)
    except KeyboardInterrupt:
        return 1
    sys.stdout.buffer.write(output.encode())
    return status


if __name__ == "__main__":
    sys.exit(_work())
