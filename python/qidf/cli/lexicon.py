"""qidf lexicon build|refresh"""

from typing import Any

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json
from qidf.cluster.connection import Connection
from qidf.lexicon.build import MOST_TERMS, LexiconSummary, build_lexicon
from qidf.lexicon.refresh import REBUILD_FROM, refresh_lexicon

shared = options.together(
    options.index,
    options.field,
    options.path_field,
    options.repo_field,
    options.line_field,
    click.option("--output", type=options.NEW_FILE, required=True, help="The lexicon file."),
    click.option(
        "--max-terms",
        type=click.IntRange(1, 400_000_000),
        default=MOST_TERMS,
        show_default=True,
        help="Refuse an index with more distinct terms. Each million takes about 40 MiB.",
    ),
    options.as_json,
    options.connected,
)


@click.group("lexicon")
def command() -> None:
    """Build the file that lets words find the identifiers that hold them."""


@command.command()
@shared
def build(connection: Connection, as_json: bool, **given: Any) -> None:
    """Read every document once, and write the lexicon. The cluster is not changed."""
    summary = build_lexicon(connection, **given)
    if as_json:
        print_json(summary)
        return
    paragraph(f"Read {summary.read:,} documents. {contents(summary)}")
    if summary.path_field:
        repos = f", and repositories from `{summary.repo_field}`" if summary.repo_field else ""
        paragraph(f"Paths come from `{summary.path_field}`{repos}.")
    else:
        paragraph(
            "No field is known to hold paths, which help the ranking. If there is one, name it with --path-field."
        )
    paragraph(
        "It holds the index's identifiers, so keep it as private as the index. Pass it to `qidf search --lexicon`."
    )


@command.command()
@shared
def refresh(connection: Connection, as_json: bool, **given: Any) -> None:
    """Take in what was written or deleted since the lexicon was built or last refreshed."""
    summary = refresh_lexicon(connection, **given)
    if as_json:
        print_json(summary)
        return
    if summary.full_scan:
        paragraph(f"{summary.reason}, so all {summary.read:,} documents were read.")
    elif summary.read or summary.removed:
        paragraph(f"Read {summary.read:,} new or rewritten documents, and dropped {summary.removed:,} old ones.")
    else:
        paragraph("Nothing new to read.")
    paragraph(contents(summary))
    if summary.outdated >= REBUILD_FROM:
        paragraph(f"{summary.outdated:.0%} of what it counts has been deleted or rewritten. Run `qidf lexicon build`.")


def contents(summary: LexiconSummary) -> str:
    size = f"{summary.bytes / 2**20:,.1f} MiB" if summary.bytes >= 2**20 else f"{summary.bytes / 2**10:,.1f} KiB"
    return (
        f"{summary.path} has {summary.terms:,} terms of `{summary.field}` and their {summary.parts:,} parts, in {size}."
    )
