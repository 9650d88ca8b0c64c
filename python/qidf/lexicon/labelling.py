"""Finding documents' labels on a second core, while the first counts their terms. It is a third of a build's work."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from qidf.lexicon.arrays import Numbers
from qidf.lexicon.child import start_module
from qidf.text.labels import labels_of

#: A text and its path, for each document.
Batch = list[tuple[str, str | None]]
#: The documents' labels end to end, how many each has, and the traits of each.
Labels = tuple[Numbers, list[int], list[int]]
#: Labelling less than this takes no longer than starting Python does.
WORTH_A_PROCESS = 3_000_000
MOST_WAITING = 12


def _labels(batch: Batch) -> Labels:
    keys, traits = zip(*(labels_of(*document) for document in batch), strict=True)
    return np.concatenate(keys), list(map(len, keys)), list(traits)


class Labeller:
    """Does the work itself until `expect` has started a child process, and whenever that is behind or has failed."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._sender = ThreadPoolExecutor(1)
        self._waiting: list[Future[Labels]] = []

    def expect(self, characters: float) -> None:
        # Where Python is embedded, as in uWSGI, `sys.executable` is another program.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        if characters >= WORTH_A_PROCESS and (os.cpu_count() or 1) > 1 and is_python:
            with suppress(OSError):
                self._child = start_module(__name__)

    def submit(self, batch: Batch) -> Future[Labels]:
        self._waiting = [future for future in self._waiting if not future.done()]
        if self._child and len(self._waiting) < MOST_WAITING:
            self._waiting.append(self._sender.submit(self._ask, self._child, batch))
            return self._waiting[-1]
        done: Future[Labels] = Future()
        done.set_result(_labels(batch))
        return done

    @staticmethod
    def _ask(child: "subprocess.Popen[bytes]", batch: Batch) -> Labels:
        assert child.stdin and child.stdout
        try:
            child.stdin.write(pickle.dumps(batch))
            child.stdin.flush()
            labels: Labels = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return _labels(batch)
        return labels

    def close(self) -> None:
        if self._child:
            self._child.kill()
        self._sender.shutdown(cancel_futures=True)
        if self._child:
            # This closes the pipes and waits. What a killed child was still to be sent cannot be flushed.
            with suppress(OSError), self._child:
                pass


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            sys.stdout.buffer.write(pickle.dumps(_labels(pickle.load(sys.stdin.buffer))))
            sys.stdout.buffer.flush()
