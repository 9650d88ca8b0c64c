"""The errors that qidf raises. Each message names the cause and the next step."""

import importlib
from types import ModuleType


class QidfError(Exception):
    """A failure or a refusal, worded for the person who ran the command."""


class UnreachableError(QidfError):
    """No reply came, so the request may or may not have taken effect."""


class ClusterError(QidfError):
    """The cluster answered with an error."""

    def __init__(self, message: str, status: int, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind

    @property
    def unavailable(self) -> bool:
        """Whether the host withholds this API from this user, as opposed to failing at it."""
        return self.status in (400, 403, 404, 405, 410, 501)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only one of qidf's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise QidfError(
            f"This needs qidf's `{extra}` extra ({module} is missing). "
            f"In qidf's checkout, run: pip install '.[{extra}]'"
        ) from error
