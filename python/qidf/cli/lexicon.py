"""qidf lexicon build|refresh"""

from pathlib import Path

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json
from qidf.cluster.connection import Connection
from qidf.lexicon.build import MOST_TERMS, LexiconSummary, build_lexicon
from qidf.lexicon.refresh import refresh_lexicon

REBUILD_FROM = 0.3

shared = options.together(
    options.index,
    options.field,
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
def build(connection: Connection, index: str, field: str | None, output: Path, max_terms: int, as_json: bool) -> None:
    """Read every document once, and write the lexicon. The cluster is not changed."""
    summary = build_lexicon(connection, index, output, field, max_terms=max_terms)
    if as_json:
        print_json(summary)
    else:
        paragraph(f"Read {summary.read:,} documents. {contents(summary)}")
        paragraph("It holds the index's identifiers, so only you can read it. Pass it to `qidf search --lexicon`.")


@command.command()
@shared
def refresh(connection: Connection, index: str, field: str | None, output: Path, max_terms: int, as_json: bool) -> None:
    """Take in the documents written since the lexicon was built or last refreshed."""
    summary = refresh_lexicon(connection, index, output, field, max_terms=max_terms)
    if as_json:
        print_json(summary)
        return
    if summary.full_scan:
        paragraph(f"`{index}` is not the index that was read before, so all {summary.read:,} documents were read.")
    else:
        paragraph(f"Read {summary.read:,} new or rewritten documents." if summary.read else "Nothing new to read.")
    paragraph(contents(summary))
    if summary.outdated >= REBUILD_FROM:
        paragraph(f"{summary.outdated:.0%} of what it counts has been deleted or rewritten. Run `qidf lexicon build`.")


def contents(summary: LexiconSummary) -> str:
    size = f"{summary.bytes / 2**20:,.1f} MiB" if summary.bytes >= 2**20 else f"{summary.bytes / 2**10:,.1f} KiB"
    return (
        f"{summary.path} has {summary.terms:,} terms of `{summary.field}` and their {summary.parts:,} parts, in {size}."
    )
