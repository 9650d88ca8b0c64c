"""What threads can share, and a forked process can go on using: a bounded cache, and work in the background."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from cachetools import LRUCache

Value = TypeVar("Value")
#: What an entry costs beyond its key, in bytes, roughly.
OVERHEAD = 200


class ForkSafe:
    """A child process has none of its parent's other threads, so it must not wait for what they held."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        _instances.add(self)

    def after_fork(self) -> None:
        self.lock = threading.Lock()


_instances: WeakSet[ForkSafe] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: [instance.after_fork() for instance in _instances])  # type: ignore[func-returns-value]


class Memo(ForkSafe, Generic[Value]):
    def __init__(self, room: int, size_of: Callable[[Value], int] = lambda value: 0) -> None:
        """`room` is in bytes."""
        self._entries: LRUCache[str, tuple[Value, int]] = LRUCache(room, getsizeof=lambda entry: entry[1])
        self._size_of = size_of
        super().__init__()

    def after_fork(self) -> None:
        if self.lock.locked():
            # Another thread was half way through a change.
            self._entries = LRUCache(self._entries.maxsize, self._entries.getsizeof)
        super().after_fork()

    def known(self, keys: Iterable[str]) -> dict[str, Value]:
        with self.lock:
            return {key: self._entries[key][0] for key in keys if key in self._entries}

    def keep(self, found: Mapping[str, Value]) -> None:
        with self.lock:
            for key, value in found.items():
                size = OVERHEAD + len(key) + self._size_of(value)
                if size <= self._entries.maxsize:
                    self._entries[key] = value, size

    def values(self, keys: Iterable[str], look_up: Callable[[Sequence[str]], Iterable[Value]]) -> dict[str, Value]:
        """The lock is not held during the look-up, so that a slow one delays no other thread."""
        wanted = dict.fromkeys(keys)
        known = self.known(wanted)
        new = [key for key in wanted if key not in known]
        found = dict(zip(new, look_up(new), strict=True)) if new else {}
        self.keep(found)
        return known | found


class BackgroundJobs(ForkSafe):
    """Each job runs on a thread of its own. Whoever asks for a job that is under way shares its outcome."""

    def __init__(self) -> None:
        self._running: dict[str, Future[Any]] = {}
        super().__init__()

    def after_fork(self) -> None:
        self._running = {}
        super().after_fork()

    def start(self, name: str, work: Callable[[], Value]) -> Future[Value]:
        with self.lock:
            if name not in self._running:
                future: Future[Value] = Future()
                # A running future cannot be cancelled by one of those who wait for it.
                future.set_running_or_notify_cancel()
                threading.Thread(target=self._run, args=(name, work, future), name=f"qidf {name}", daemon=True).start()
                self._running[name] = future
            return self._running[name]

    def _run(self, name: str, work: Callable[[], Value], future: Future[Value]) -> None:
        try:
            try:
                result = work()
            finally:
                with self.lock:
                    del self._running[name]
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)
