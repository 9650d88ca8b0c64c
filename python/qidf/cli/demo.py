from pathlib import Path

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.demo.walkthrough import Demo, run_demo


def show(demo: Demo) -> None:
    advice = demo.recommendation
    say(f"Indexed {advice.documents:,} functions from {demo.source}, without their comments.")
    paragraph(f"h_tok is {advice.h_tok:.4f}, and the paper's q {advice.q_paper:.2f}. qidf chose {advice.recipe}.")
    for search in demo.searches:
        say(f'\nOne that gained: "{search.query}" should find {search.wanted}', bold=True)
        rows = zip(demo.stages, search.firsts, search.ranks, strict=True)
        table(
            ["", "first hit", "rank of the right one"],
            ([s.name, first or "", str(rank or "over 10")] for s, first, rank in rows),
            2,
        )
    say(f"\nOver all {demo.queries:,} doc comments as queries:", bold=True)
    base = demo.stages[0].ndcg
    gains = ["", *(f"{stage.ndcg / base - 1:+.0%}" if base else "" for stage in demo.stages[1:])]
    table(
        ["", "NDCG@10", "gain"], ([s.name, f"{s.ndcg:.3f}", gain] for s, gain in zip(demo.stages, gains, strict=True))
    )
    say(f"\nThe full report is in {demo.report}. The cluster is gone.")


@click.command("demo")
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of source code.  [default: this Python's standard library]",
)
@click.option("--report", type=options.NEW_FILE, default="qidf-demo.html", show_default=True, help="The page to write.")
@options.as_json
def command(source: Path | None, report: Path, as_json: bool) -> None:
    """Start a throwaway OpenSearch on loopback, index real code, and measure the gain. Touches no other cluster."""
    (print_json if as_json else show)(run_demo(source, report))
