"""Running steps so that they all take effect or none does. It serves both routes, rollback and recovery."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from qidf import progress
from qidf.cluster.client import Cluster, retrying
from qidf.errors import QidfError
from qidf.install.execution import Execution
from qidf.install.journal import Journal, Lock, LockLostError


@contextmanager
def _interrupts_deferred() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, so that no request is cut off in flight and no undo is cut short."""
    stop = threading.Event()
    in_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in signal.valid_signals() if in_main and signal.getsignal(n) is signal.default_int_handler]
    for number in taken:
        signal.signal(number, lambda *details: stop.set())
    try:
        yield stop
    finally:
        for number in taken:
            signal.signal(number, signal.default_int_handler)


def _settle(cluster: Cluster, lock: Lock, warnings: list[str]) -> bool:
    """Undo the steps begun or, past the point of no return, finish the rest. True if it finished them."""
    execution, steps, stopped = Execution(cluster, lock.keep_alive, warnings), lock.journal.steps, lock.journal.position
    for at, step in enumerate(steps[: stopped + 1]):
        if retrying(partial(step.committed, execution)):
            # Recording this position may be what failed. Record it again, so that a later recovery finishes too.
            lock.move_to(stopped)
            for remaining in steps[at:]:
                retrying(partial(remaining.apply, execution))
            return True
    failures: list[QidfError] = []
    for at in range(stopped, -1, -1):
        try:
            # The journal stays at a step that could not be undone, so that the next run tries it again.
            if at < stopped and not failures:
                lock.move_to(at)
            retrying(partial(steps[at].undo, execution, at == stopped))
        except LockLostError:
            raise
        except QidfError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return False


def _unsettled(journal: Journal, cause: object) -> QidfError:
    return QidfError(
        f"{cause} The {journal.action} is unfinished, and its journal is in the cluster. "
        "Once the cluster answers, run the same command again, or `qidf rollback`, to settle it."
    )


def _raise_warnings(warnings: list[str], outcome: str) -> None:
    if warnings:
        raise QidfError(" ".join([outcome, *dict.fromkeys(warnings)]))


def execute(cluster: Cluster, journal: Journal) -> None:
    with _interrupts_deferred() as stop, Lock(cluster, journal) as lock:

        def heartbeat() -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            if execution.deadline and time.monotonic() > execution.deadline:
                raise QidfError("The clone was not ready in time. Check its shards, or raise --max-write-block.")
            lock.keep_alive()

        execution = Execution(cluster, heartbeat)
        lock.acquire()
        try:
            for step in journal.steps:
                step.check(execution)
            with progress.task(f"Applying the {journal.action}", len(journal.steps)) as advance:
                for at, step in enumerate(journal.steps):
                    heartbeat()
                    lock.move_to(at)
                    step.apply(execution)
                    advance(1)
        except LockLostError:
            raise
        except BaseException as error:
            cause = "Interrupted." if isinstance(error, KeyboardInterrupt) else error
            try:
                finished = _settle(cluster, lock, execution.warnings)
                lock.release()
            except QidfError as second:
                raise _unsettled(journal, cause if str(second) == str(cause) else f"{cause} Then: {second}") from error
            if not finished:
                _raise_warnings(execution.warnings, f"{cause} The {journal.action} was undone.")
                if isinstance(error, QidfError):
                    raise QidfError(f"{cause} Everything is as it was before.") from error
                error.add_note("Everything is as it was before.")
                raise
        else:
            try:
                lock.release()
            except QidfError as error:
                raise _unsettled(journal, error) from error
        _raise_warnings(execution.warnings, f"The {journal.action} is done.")


def recover(cluster: Cluster, journal: Journal) -> None:
    """Take over a change whose owner is gone, and settle it."""
    warnings: list[str] = []
    with _interrupts_deferred(), Lock(cluster, journal) as lock:
        lock.acquire()
        try:
            _settle(cluster, lock, warnings)
            lock.release()
        except QidfError as error:
            raise _unsettled(journal, error) from error
    _raise_warnings(warnings, f"The unfinished {journal.action} is settled.")
