"""qidf demo"""

import json
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.demo.corpus import QuerySource
from qidf.demo.walkthrough import Demo, request_body, run_demo

ABOUT_QUERIES: dict[QuerySource, str] = {
    "git history": (
        "commit messages, and each should find the files that it changed. The index holds the code as it is now, so "
        "a message may share words with what its commit added."
    ),
    "doc comments": (
        "doc comments, and each should find its function's file. Those comments were cut from the files before "
        "indexing."
    ),
}


def show(demo: Demo) -> None:
    paragraph(f"Indexed {demo.files:,} files of {demo.source}, whole and with their paths.")
    paragraph(
        f"The {demo.queries:,} queries are {ABOUT_QUERIES[demo.query_source]} "
        "Nobody typed them, and your users' searches may gain more or less."
    )
    if (advice := demo.recommendation).recipe.is_bm25:
        paragraph(f"The install left BM25 alone. {advice.reason}")
    else:
        paragraph(f"From the index alone, the install chose {advice.recipe}. It was rolled back for the gateway.")

    example = demo.example
    say(f"\nOne request, picked for its gain, that should find {' or '.join(example.answers)}:", bold=True)
    say(f"  POST /{demo.index_name}/_search {json.dumps(request_body(example.query))}")
    rows = zip(demo.stages, example.firsts, example.ranks, strict=True)
    table(
        ["", "first hit", "rank of the answer"],
        ([stage.name, first or "", str(rank or "over 10")] for stage, first, rank in rows),
        2,
    )

    say(f"\nAll {demo.queries:,} requests, unchanged:", bold=True)
    bm25, *later = demo.stages
    lines = [[bm25.name, f"{bm25.ndcg:.3f}"]]
    for stage in later:
        gain = stage.gain
        change = [f"{gain.mean:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}", str(gain.wins), str(gain.losses)]
        lines.append([stage.name, f"{stage.ndcg:.3f}", *change])
    table(["", "NDCG@10", "gain", "95 % interval", "better", "worse"], lines)
    say(f"\nA report on the same queries is in {demo.report}.")


def show_what_to_try(demo: Demo) -> None:
    say(f"\nThe cluster is at {demo.cluster_url}, on BM25. The same search through the gateway:", bold=True)
    url, body = f"{demo.gateway_url}/{demo.index_name}/_search?pretty", json.dumps(request_body(demo.example.query))
    say(f"  {shlex.join(['curl', url, '-H', 'Content-Type: application/json', '-d', body])}")
    say("  Add -H 'X-Qidf: off' to compare.")
    say("\nMCP settings for a coding agent:", bold=True)
    arguments = ["-P", "-m", "qidf", "mcp", demo.index_name, "--url", demo.cluster_url, "--lexicon", str(demo.lexicon)]
    say(f"  {json.dumps({'mcpServers': {'qidf': {'command': sys.executable, 'args': arguments}}})}")
    say(f"  or: claude mcp add qidf -- {shlex.join([sys.executable, *arguments])}")


@click.command("demo")
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of code. Queries come from its git history, or else from its doc comments.  "
    "[default: this Python's standard library]",
)
@click.option("--keep", is_flag=True, help="Leave the cluster and the gateway up until Ctrl-C, and print what to try.")
@click.option("--report", type=options.NEW_FILE, default="qidf-demo.html", show_default=True, help="The page to write.")
@options.as_json
def command(source: Path | None, keep: bool, report: Path, as_json: bool) -> None:
    """Start a throwaway OpenSearch on loopback, index real code, and measure the gain. Touches no other cluster."""
    with run_demo(source, report) as demo:
        (print_json if as_json else show)(demo)
        if keep:
            if not as_json:
                show_what_to_try(demo)
            with suppress(KeyboardInterrupt):
                say("\nNeither asks for a password: any user of this machine can search them.", err=True)
                say("Press Ctrl-C to stop both, and delete the index.", err=True)
                while True:
                    time.sleep(3600)
