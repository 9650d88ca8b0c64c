"""`qidf judgments from-git` and `qidf judgments from-comments`."""

import shlex
from pathlib import Path
from typing import Any

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say
from qidf.cluster.connection import Connection
from qidf.judgments.from_comments import judgments_from_comments
from qidf.judgments.from_git import judgments_from_git
from qidf.judgments.result import Judgments
from qidf.judgments.selection import DEFAULT_LIMIT

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
shared = options.together(
    click.argument("index", required=False),
    click.option("--index", "named_index", metavar="INDEX", help="The index, in place of the second argument."),
    click.option(
        "--output",
        required=True,
        metavar="DIR",
        type=click.Path(file_okay=False, writable=True, path_type=Path),
        help="The folder for queries.jsonl and qrels.tsv.",
    ),
    options.path_field,
    options.repo_field,
    options.field,
    options.filters,
    click.option("--limit", type=click.IntRange(1), default=DEFAULT_LIMIT, show_default=True, help="The most queries."),
    click.option("--seed", type=int, default=0, show_default=True, help="Another seed chooses other queries."),
    options.as_json,
    options.connected,
)


def with_index(index: str | None, named_index: str | None, **arguments: Any) -> dict[str, Any]:
    if (index is None) == (named_index is None):
        raise click.UsageError("Name the index once: after the folder, or with --index.")
    return arguments | {"index": named_index if index is None else index}


@click.group("judgments")
def command() -> None:
    """Make judged queries from a git history or from doc comments. The index is only read."""


@command.command("from-git")
@click.argument("repo", type=FOLDER)
@shared
def from_git(connection: Connection, as_json: bool, **arguments: Any) -> None:
    """Make commit messages into queries for the files that they changed."""
    result = judgments_from_git(connection, **with_index(**arguments))
    show(result, as_json, "commits", arguments["field"])


@command.command("from-comments")
@click.argument("source", metavar="DIR", type=FOLDER)
@shared
def from_comments(connection: Connection, as_json: bool, **arguments: Any) -> None:
    """Make doc comments into queries for their functions.

    Reads Go, Java, JavaScript, PHP, Python, Ruby, Rust and TypeScript.
    """
    result = judgments_from_comments(connection, **with_index(**arguments))
    show(result, as_json, "doc comments", arguments["field"])


def show(result: Judgments, as_json: bool, origins: str, field: str | None) -> None:
    if as_json:
        print_json(result)
        return
    say(f"Wrote {result.queries:,} queries and {result.judgments:,} judgments, made by a script.", bold=True)
    how = f"by `{result.path_field}`"
    if result.repo:
        how += f", in the repository `{result.repo}`"
    if result.added_prefix:
        how += f", under `{result.added_prefix}`"
    if result.removed_prefix:
        how += f", without `{result.removed_prefix}`"
    paragraph(f"Matched {result.matched_files:,} of {result.files:,} files to `{result.index}` {how}.", "- ")
    paragraph(f"{result.matched:,} of {result.candidates:,} usable {origins} belong to those files.", "- ")
    if result.filtered:
        paragraph("Each query's metadata keeps `qidf evaluate` to that part of the index.", "- ")
    if result.not_found:
        paragraph(f"Passed over {result.not_found:,} whose function is in no document of its file.", "- ")
    if result.left_out:
        paragraph(
            f"The index holds the comments of {result.left_out:,} queries, which would find them trivially. "
            "`qidf evaluate` leaves each query's own comment out of the scores; other tools will not.",
            "- ",
        )
    files = ("--queries", str(result.queries_file), "--qrels", str(result.qrels_file))
    say(f"\nNext: {shlex.join(['qidf', 'evaluate', result.index, *(('--field', field) if field else ()), *files])}")
