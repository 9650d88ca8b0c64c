"""The errors that qidf raises. Each message names the cause and the next step.

Write a message with the command line's flags. A Python caller reads it with Python's arguments in their place.
Text between backticks, such as a user's own text or a whole command, is left as it is.
"""

import importlib
import re
import shlex
import sys
from types import ModuleType

#: Every other flag becomes the argument of the same name: `--max-terms` is `max_terms=`.
PYTHON_NAMES = {"url": "the cluster's URL", "from": "`start=`", "filter": "`filters=`"} | {
    flag: f"`Connection({flag.replace('-', '_')}=)`"
    for flag in (
        *("api-key", "username", "password", "bearer-token", "aws-region", "aws-service", "cloud-id"),
        *("ca-cert", "client-cert", "client-key", "fingerprint", "insecure", "timeout"),
    )
}
_FLAG = re.compile(r"`[^`]*`|(?<![^\s(])--(?:(via|allow) ([a-z]+(?:-[a-z]+)*)|([a-z]+(?:-[a-z]+)*))")
#: The second form is for `user:password@host:9200`, with no scheme. A password may itself hold `@` or `/`.
_PASSWORD = re.compile(r"(://[^\s:/]{0,200}:)\S{1,2000}@|((?<![^\s`'\"(=])[\w.-]{1,200}:)(?!//)\S{1,2000}@(?=[\w\[])")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***@", text)


def _as_argument(found: re.Match[str]) -> str:
    choice, value, flag = found.groups()
    if choice:
        return f'`via="{value}"`' if choice == "via" else f'`allow=["{value}"]`'
    return PYTHON_NAMES.get(flag, f"`{flag.replace('-', '_')}=`") if flag else found[0]


class QidfError(Exception):
    """A failure or a refusal, worded for the person who ran the command or called the function."""

    #: The command line sets this while it runs.
    names_flags = False

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))

    def __str__(self) -> str:
        return str(self.args[0]) if self.names_flags else _FLAG.sub(_as_argument, self.args[0])


class UnreachableError(QidfError):
    """No reply came, so the request may or may not have taken effect."""


class ClusterError(QidfError):
    """The cluster answered with an error."""

    def __init__(self, message: str, status: int, kind: str = "", retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind
        #: The seconds that the host asked for before another try.
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[type, tuple[str, int, str, float]]:
        """So that a worker process can hand the error to its parent."""
        return type(self), (self.args[0], self.status, self.kind, self.retry_after)

    @property
    def unavailable(self) -> bool:
        """Whether the host withholds this API from this user, as opposed to failing at it."""
        return self.status in (400, 403, 404, 405, 410, 501)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only one of qidf's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        # In qidf's own environment, pip keeps the installed qidf, wherever it came from, and adds what is missing.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"qidf[{extra}]"])
        raise QidfError(
            f"This needs qidf's `{extra}` extra ({error.name or module} is missing). Run: {command}"
        ) from error
