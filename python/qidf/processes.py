"""Child processes, for work that would hold this one's GIL.

`multiprocessing` would fork a process that has threads, or else run the user's main module a second time.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


def start_module(name: str) -> "subprocess.Popen[bytes]":
    """Its input and output are pipes. It is to stop when its input closes, as that does when this process dies."""
    # -P keeps the working directory, which may be any checkout, from supplying modules. A session of its own keeps
    # Ctrl-C from the child.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
    )


class ChildFailedError(Exception):
    """The child was killed, or the call raised an error. Making the call again here shows which."""


class Children:
    """Up to `most` processes that call functions: one for each core, or none on a single core."""

    def __init__(self, most: int) -> None:
        # Where Python is embedded, as in uWSGI, `sys.executable` is another program.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        cores = min(os.cpu_count() or 1, most)
        self.processes: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        with suppress(OSError):
            for _ in range(cores if cores > 1 and is_python else 0):
                self.processes.append(start_module(__name__))
                self._idle.put(self.processes[-1])
        self._senders = ThreadPoolExecutor(max(len(self.processes), 1))

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Wait for a child, and for its answer. Any thread may call this."""
        child = self._idle.get()
        assert child.stdin and child.stdout
        try:
            child.stdin.write(pickle.dumps((function, arguments)))
            child.stdin.flush()
            result: Result = pickle.load(child.stdout)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            raise ChildFailedError from None
        finally:
            self._idle.put(child)
        return result

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """For a pure function. Where no child answers, this process calls it."""

        def anywhere() -> Result:
            with suppress(ChildFailedError):
                return self.call(function, *arguments)
            return function(*arguments)

        if self.processes:
            return self._senders.submit(anywhere)
        done: Future[Result] = Future()
        done.set_result(function(*arguments))
        return done

    def close(self) -> None:
        self._senders.shutdown(wait=False, cancel_futures=True)
        for child in self.processes:
            child.kill()
        self._senders.shutdown()
        for child in self.processes:
            # This closes the pipes and waits. What a killed child was still to be sent cannot be flushed.
            with suppress(OSError), child:
                pass


if __name__ == "__main__":
    # The calls make millions of small objects with no cycles, which the collector would keep rescanning.
    gc.set_threshold(200_000)
    with suppress(Exception):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            sys.stdout.buffer.write(pickle.dumps(function(*arguments)))
            sys.stdout.buffer.flush()
