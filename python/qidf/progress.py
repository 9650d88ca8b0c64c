"""How long work reports its progress, without knowing who shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(label: str, total: int | None) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce a piece of work. Call the value with the amount done since the last call."""
    return display.get()(label, total)
