"""Values that hold sockets or locks, and so must never be used by two processes, or by two event loops.

They go by the process id, and not by `os.register_at_fork`, which a server that forks in C never calls.
"""

import os
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Value = TypeVar("Value")
#: A forked child never lets go of its parent's async connections. Closing one would take its socket out of the
#: poller that the two processes share.
_inherited: list[Any] = []


class lazy(Generic[Value]):
    """A `cached_property` with no lock. Python 3.11's holds one for the whole class, which a fork would inherit."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: object, kind: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value = vars(owner)[self._compute.__name__] = self._compute(owner)
        return value


class ProcessLocal(Generic[Value]):
    """Made on first use in each process. It takes no lock, since a fork could leave one held for ever."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        self._values: dict[int, Value] = {}

    def get(self) -> Value:
        process = os.getpid()
        return self._values[process] if process in self._values else self._values.setdefault(process, self._make())

    def take(self) -> Value | None:
        """Hand over this process's value, for closing. The next `get` makes another."""
        return self._values.pop(os.getpid(), None)


class LoopLocal(Generic[Value]):
    """Made on first use in each event loop, and closed by `close`, at the loop's end, or with its owner."""

    def __init__(self, make: Callable[[], Value], close: Callable[[Value], Awaitable[object]]) -> None:
        self._make, self._close = make, close
        self._values: dict[tuple[int, AbstractEventLoop], tuple[Value, AsyncGenerator[None, None]]] = {}
        weakref.finalize(self, _let_go, self._values).atexit = False

    async def get(self) -> Value:
        if (key := _here()) not in self._values:
            for ended in [old for old in list(self._values) if old[0] == key[0] and old[1].is_closed()]:
                self._values.pop(ended, None)
            value = self._make()
            self._values[key] = value, (lifetime := _lifetime(value, self._close))
            await anext(lifetime)
        return self._values[key][0]

    async def close(self) -> None:
        if held := self._values.pop(_here(), None):
            await held[1].aclose()


def _here() -> "tuple[int, AbstractEventLoop]":
    from asyncio import get_running_loop

    return os.getpid(), get_running_loop()


async def _lifetime(value: Value, close: Callable[[Value], Awaitable[object]]) -> AsyncGenerator[None, None]:
    """Closes `value` when this generator is dropped or its event loop ends, since the loop finalizes generators."""
    try:
        yield
    finally:
        await close(value)


def _let_go(values: dict[tuple[int, Any], Any]) -> None:
    _inherited.extend(held for (process, _), held in values.items() if process != os.getpid())
    values.clear()
