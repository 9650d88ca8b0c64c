"""Showing things: text, tables, JSON and progress. Whatever comes from an index is shown as text."""

import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from qidf.progress import Advance

if TYPE_CHECKING:
    from pydantic import BaseModel

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
LOG_EVERY_SECONDS = 2


def printable(text: str) -> str:
    """`text` with nothing in it that could steer a terminal."""
    return CONTROLS.sub("\ufffd", text)


def say(text: str = "", *, bold: bool = False, err: bool = False) -> None:
    click.secho(printable(text), bold=bold or None, err=err)


def paragraph(text: str, bullet: str = "", *, err: bool = False) -> None:
    """Wrapped at a terminal; one line in a pipe or a log, where it may be searched for."""
    width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else sys.maxsize
    margins = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    say(textwrap.fill(text, width, break_on_hyphens=False, break_long_words=False, **margins), err=err)  # type: ignore[arg-type]


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns hold text, and the rest numbers."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(name), justify="left" if at < left else "right") for at, name in enumerate(header))
    grid = Table(*columns, box=None, padding=(0, 0, 0, 2))
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(grid)


def print_json(result: "BaseModel") -> None:
    click.echo(result.model_dump_json(indent=2, by_alias=True, ensure_ascii=True))


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Advance]:
    """A bar on standard error, or an occasional line where that is no terminal."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(label)), total=total)
            yield lambda amount: bar.advance(task, amount)
        return
    done, logged = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if time.monotonic() - logged > LOG_EVERY_SECONDS:
            logged = time.monotonic()
            say(f"{label}: {done:,}" + (f" of {total:,}" if total else ""), err=True)

    if total is None:
        say(f"{label}...", err=True)
    yield advance
