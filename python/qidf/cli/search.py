"""qidf search"""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import click

from qidf import progress
from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.cluster.connection import Connection
from qidf.cluster.dsl import LARGEST_PAGE
from qidf.cluster.request import Json
from qidf.recommend.presets import PresetName
from qidf.search.options import HitOptions, Search
from qidf.search.results import Hit, SearchResult
from qidf.search.searcher import Searcher
from qidf.statistics.analysis import LONGEST_QUERY
from qidf.weighting import IdfForm

SHOWN_IDENTIFIERS, SHOWN_REASONS, SHOWN_NOTES = 6, 6, 5
IDS_ONLY: dict[str, Any] = {"source": False, "highlight": False, "lines": 0, "total": False}


@click.command("search")
@options.index
@click.argument("text", required=False)
@click.option("--field", multiple=True, metavar="F[^WEIGHT]", help="A text field to search. May be repeated.")
@options.q
@options.preset
@options.idf
@click.option("--lexicon", type=options.FILE, help="Also find identifiers by their parts. See `qidf lexicon`.")
@click.option("--size", type=click.IntRange(1, LARGEST_PAGE), help="The most hits.  [default: 10; 100 with --budget]")
@click.option("--from", "start", type=click.IntRange(0), default=0, metavar="N", help="Skip the first N hits.")
@click.option("--total", is_flag=True, help="Also count all the hits.")
@click.option("--budget", type=click.IntRange(1), metavar="TOKENS", help="Fit the hits, or excerpts, in this many.")
@options.filters
@click.option("--source", multiple=True, metavar="F", help="A source field to include in --json. May be repeated.")
@click.option("--highlight", is_flag=True, help="Include the engine's highlights in --json.")
@click.option("--lines", type=click.IntRange(1), default=3, show_default=True, help="Matching lines shown for a hit.")
@click.option("--prune/--no-prune", default=True, help="Skip terms that weigh almost nothing.  [default: prune]")
@click.option(
    "--diverse/--no-diverse",
    default=True,
    help="With a lexicon, further chunks and copies of a file give way to other files.  [default: diverse]",
)
@options.path_field
@options.repo_field
@options.line_field
@click.option("--explain", is_flag=True, help="Show each term's df and weight, and why each hit ranks where it does.")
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
    preset: PresetName | None,
    idf: IdfForm,
    lexicon: Path | None,
    prune: bool,
    path_field: str | None,
    repo_field: str | None,
    line_field: str | None,
    filters: list[Json],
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
    locations: dict[str, Any] = {"path_field": path_field, "repo_field": repo_field, "line_field": line_field}
    searcher = Searcher(
        connection, index, field, q=q, preset=preset, idf=idf, lexicon=lexicon, prune=prune, **locations
    )
    if queries and run:
        count = write_all(searcher, queries, run, filters, HitOptions(**wanted | IDS_ONLY))
        say(json.dumps({"queries": count, "run": str(run)}) if as_json else f"Wrote {count:,} queries' hits to {run}.")
    elif show_query:
        click.echo(json.dumps(searcher.query(text or "", filters=filters), indent=2))
    elif as_json:
        print_json(searcher.search(text or "", filters=filters, **wanted))
    else:
        show(searcher.search(text or "", filters=filters, **wanted), wanted["start"], wanted["budget"])


def write_all(searcher: Searcher, queries: Path, run: Path, filters: list[Json], wanted: HitOptions) -> int:
    from qidf.judgments.filters import with_filters
    from qidf.judgments.loading import load_queries
    from qidf.judgments.writing import write_run
    from qidf.search.bulk import BulkSearcher

    given = load_queries(queries)
    read = given.queries
    description = searcher.run(searcher.flows.snapshot()).description
    each, counts = with_filters(description.target, list(read.values()), description.locations)
    searches = (Search(query.text, [*filters, *query.filters], query.leave_out) for query in each)
    notes = dict.fromkeys([*given.notes, *counts.notes()])

    def rankings() -> Iterator[tuple[str, list[tuple[str, float]]]]:
        with progress.task("Searching", len(read)) as advance, closing(BulkSearcher(searcher, len(read))) as bulk:
            for key, result in zip(read, bulk.stream(searches, wanted), strict=True):
                notes.update(dict.fromkeys(result.notes))
                yield key, [(hit.id, hit.score) for hit in result.hits]
                advance(1)

    write_run(run, rankings())
    for note in list(notes)[:SHOWN_NOTES]:
        paragraph(note, err=True)
    if len(notes) > SHOWN_NOTES:
        say(f"{len(notes) - SHOWN_NOTES:,} more notes are not shown.", err=True)
    return len(read)


def show(result: SearchResult, start: int, budget: int | None) -> None:
    for note in result.notes:
        paragraph(note, err=True)
    if result.terms:
        explain(result)
    for rank, hit in enumerate(result.hits, start=start + 1):
        show_hit(rank, hit, budget)
    if result.total is not None:
        say(f"{result.total:,} {'hit' if result.total == 1 else 'hits'} in all.")
    if not result.hits:
        say("No hits.", err=True)
    elif budget:
        say(f"{sum(hit.tokens or 0 for hit in result.hits):,} of {budget:,} tokens. --json gives the hits' texts.")


def show_hit(rank: int, hit: Hit, budget: int | None) -> None:
    name = " ".join(f"{hit.repo or ''} {hit.path or hit.id}".split())
    facts = [f"score {hit.score:.4g}"]
    if budget:
        facts.append(f"{'an excerpt of ' if hit.excerpt else ''}{hit.tokens or 0:,} tokens")
    if hit.numbering == "chunk":
        facts.append("lines of the chunk")
    say(f"{rank}. {name}  ({', '.join(facts)})", bold=True)
    for line in hit.lines:
        say(f"  {line.number:>5}: {line.text}")
    if reasons := sorted(hit.reasons.items(), key=lambda reason: -abs(reason[1]))[:SHOWN_REASONS]:
        paragraph("because: " + ", ".join(f"{signal} {value:+.2f}" for signal, value in reasons), "  ")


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
