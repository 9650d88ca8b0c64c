"""qidf search"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import click

from qidf import progress
from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.cluster.connection import Connection
from qidf.cluster.dsl import LARGEST_PAGE
from qidf.cluster.request import Json
from qidf.search.results import SearchResult
from qidf.search.searcher import Searcher
from qidf.search.wanted import Wanted
from qidf.statistics.analysis import LONGEST_QUERY
from qidf.weighting import IdfForm

SHOWN_IDENTIFIERS = 6


def parse_filter(text: str) -> Json:
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise click.BadParameter(f"{text[:80]!r} is not valid JSON: {error}.") from None
    name, mark, value = text.partition("=")
    if not (name and mark):
        raise click.BadParameter(f"write FIELD=VALUE or a query clause in JSON, not {text!r}.")
    # On a keyword, a number or a date, this is an exact match.
    return {"match_phrase": {name: value}}


@click.command("search")
@options.index
@click.argument("text", required=False)
@click.option("--field", multiple=True, metavar="F[^WEIGHT]", help="A text field to search. May be repeated.")
@options.q
@options.idf
@click.option("--lexicon", type=options.FILE, help="Also find identifiers by their parts. See `qidf lexicon`.")
@click.option("--size", type=click.IntRange(1, LARGEST_PAGE), help="The most hits.  [default: 10; 100 with --budget]")
@click.option("--budget", type=click.IntRange(1), metavar="TOKENS", help="Return the best hits that fit this many.")
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="FIELD=VALUE|JSON",
    callback=lambda ctx, param, texts: [parse_filter(text) for text in texts],
    help="Only documents that match. May be repeated.",
)
@click.option("--source", multiple=True, metavar="F", help="A source field to include in --json. May be repeated.")
@click.option("--highlight", is_flag=True, help="Include the engine's highlights in --json.")
@click.option("--lines", type=click.IntRange(1), default=3, show_default=True, help="Matching lines shown for a hit.")
@click.option("--prune/--no-prune", default=True, help="Skip terms that weigh almost nothing.  [default: prune]")
@click.option("--explain", is_flag=True, help="Show each term's df and weight.")
@click.option("--show-query", is_flag=True, help="Print the query clause, and do not search.")
@click.option("--queries", type=options.FILE, help="Search for each query of a BEIR, TREC or CSV file.")
@click.option("--run", type=options.NEW_FILE, help="Where to write the TREC run of --queries.")
@options.as_json
@options.connected
def command(
    connection: Connection,
    index: str,
    text: str | None,
    field: tuple[str, ...],
    q: float | Literal["auto"],
    idf: IdfForm,
    lexicon: Path | None,
    prune: bool,
    show_query: bool,
    queries: Path | None,
    run: Path | None,
    as_json: bool,
    **wanted: Any,
) -> None:
    """Search by q-log IDF, with no change to the cluster. A TEXT of - is read from standard input."""
    if (text is None) == (queries is None) or (queries is None) != (run is None):
        raise click.UsageError("Give either TEXT, or both --queries and --run.")
    if queries and (show_query or wanted["explain"]):
        raise click.UsageError("--show-query and --explain take one TEXT, not --queries.")
    if run and any(given and run.exists() and run.samefile(given) for given in (queries, lexicon)):
        raise click.UsageError("--run names a file that this command reads. Choose another.")
    if text == "-":
        text = sys.stdin.buffer.read(4 * LONGEST_QUERY + 1).decode(errors="replace")
    searcher = Searcher(connection, index, field, q=q, idf=idf, lexicon=lexicon, prune=prune)
    if queries and run:
        count = write_all(
            searcher, queries, run, Wanted(wanted["size"], wanted["filters"], False, budget=wanted["budget"])
        )
        say(json.dumps({"queries": count, "run": str(run)}) if as_json else f"Wrote {count:,} queries' hits to {run}.")
    elif show_query:
        click.echo(json.dumps(searcher.query(text or "", filters=wanted["filters"]), indent=2))
    elif as_json:
        print_json(searcher.search(text or "", **wanted))
    else:
        show(searcher.search(text or "", **wanted), wanted["budget"])


def write_all(searcher: Searcher, queries: Path, run: Path, wanted: Wanted) -> int:
    from qidf.judgments.loading import read_queries
    from qidf.judgments.writing import write_run

    read = read_queries(queries)
    notes: dict[str, None] = {}

    def rankings() -> Iterator[tuple[str, list[tuple[str, float]]]]:
        with progress.task("Searching", len(read)) as advance:
            results = searcher.stream(((query.text, query.leave_out) for query in read.values()), wanted)
            for key, result in zip(read, results, strict=True):
                notes.update(dict.fromkeys(result.notes))
                yield key, [(hit.id, hit.score) for hit in result.hits]
                advance(1)

    write_run(run, rankings())
    for note in notes:
        paragraph(note, err=True)
    return len(read)


def show(result: SearchResult, budget: int | None) -> None:
    for note in result.notes:
        paragraph(note, err=True)
    if result.terms:
        explain(result)
    for rank, hit in enumerate(result.hits, start=1):
        name = " ".join((hit.path or hit.id).split())
        say(
            f"{rank}. {name}  (score {hit.score:.4g}" + (f", {hit.tokens or 0:,} tokens)" if budget else ")"), bold=True
        )
        for line in hit.lines:
            say(f"  {line.number:>5}: {line.text}")
    if not result.hits:
        say("No hits.", err=True)
    elif budget:
        say(f"{sum(hit.tokens or 0 for hit in result.hits):,} of {budget:,} tokens. --json gives the hits' texts.")


def explain(result: SearchResult) -> None:
    several = len({term.field for term in result.terms}) > 1
    say(f"Terms at q {result.q:g}", bold=True)
    rows = (
        (
            f"{term.field}:{term.term}" if several else term.term,
            f"{term.df:,}",
            f"{term.weight:.4g}",
            "yes" if term.searched else "no",
        )
        for term in result.terms
    )
    table(("term", "df", "weight", "searched"), rows)
    for term in result.terms:
        if term.identifiers:
            more = len(term.identifiers) - SHOWN_IDENTIFIERS
            shown = ", ".join(term.identifiers[:SHOWN_IDENTIFIERS]) + (f" and {more} more" if more > 0 else "")
            paragraph(f"{term.term} reached {shown}", "  ")
    say()
