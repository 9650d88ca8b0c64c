"""A bounded cache that threads can share."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")
#: What an entry costs beyond its key, in bytes, roughly.
OVERHEAD = 200


class Memo(Generic[Value]):
    def __init__(self, room: int, size_of: Callable[[Value], int] = lambda value: 0) -> None:
        """`room` is in bytes."""
        self._entries: LRUCache[str, tuple[Value, int]] = LRUCache(room, getsizeof=lambda entry: entry[1])
        self._size_of = size_of
        self._lock = threading.Lock()

    def known(self, keys: Iterable[str]) -> dict[str, Value]:
        with self._lock:
            return {key: self._entries[key][0] for key in keys if key in self._entries}

    def learn(self, keys: Sequence[str], look_up: Callable[[Sequence[str]], Iterable[Value]]) -> dict[str, Value]:
        """The lock is not held during the look-up, so that a cold query never delays a warm one."""
        found = dict(zip(keys, look_up(keys), strict=True)) if keys else {}
        with self._lock:
            for key, value in found.items():
                size = OVERHEAD + len(key) + self._size_of(value)
                if size <= self._entries.maxsize:
                    self._entries[key] = value, size
        return found

    def values(self, keys: Iterable[str], look_up: Callable[[Sequence[str]], Iterable[Value]]) -> dict[str, Value]:
        wanted = dict.fromkeys(keys)
        known = self.known(wanted)
        return known | self.learn([key for key in wanted if key not in known], look_up)
