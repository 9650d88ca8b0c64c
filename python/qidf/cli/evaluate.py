import json
from pathlib import Path
from typing import Any

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.cluster.connection import Connection
from qidf.evaluate.evaluation import evaluate_q
from qidf.evaluate.report import REPORT, write_report
from qidf.evaluate.result import Evaluation
from qidf.metrics.bootstrap import Difference
from qidf.outputs import check_output

MOST_ROWS = 10


def _gain(gain: Difference) -> list[str]:
    counts = f"{gain.wins}/{gain.ties}/{gain.losses}"
    return [f"{gain.mean:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}", f"{gain.p_value:.4f}", counts]


def show(result: Evaluation, connection_options: str) -> None:
    paragraph(result.verdict)
    for route in result.advised:
        say()
        for command in route.commands:
            say(f"  {command}{connection_options}", bold=True)
    say()
    rows = ([r.label, f"{r.ndcg:.3f}", *([] if r.name == "bm25" else _gain(r.gain))] for r in result.routes)
    table([f"{result.coverage.queries:,} queries", "NDCG@10", "gain", "95 % interval", "p", "win/tie/loss"], rows)
    say("  Where these queries chose a setting, its gain is on held-out ones.\n")
    best = (result.best.settings["q"], result.best.preset)
    tried = [*result.runs, *(run for run in result.preset_runs if run.preset == result.best.preset)]
    step = -(-len(tried) // MOST_ROWS)
    runs = (run for at, run in enumerate(tried) if at % step == 0 or run.q is None or (run.q, run.preset) == best)
    table(
        ["run", "NDCG@10", "MRR@10", "Recall@10"],
        ([r.name, *(f"{x:.3f}" for x in (r.ndcg, r.mrr, r.recall))] for r in runs),
    )
    if deep := result.deep_recall:
        say()
        header = ["recall", "top 100", *(f"{budget // 1024}K tokens" for budget in deep[0].within_tokens)]
        table(header, ([d.name, *(f"{x:.3f}" for x in (d.recall, *d.within_tokens.values()))] for d in deep))
    for line in result.notes:
        say()
        paragraph(line)
    if result.reindexed and result.winner == "reindex":
        say(f"The analyzer's index settings:\n{json.dumps({'analysis': result.reindexed.analysis})}")


def _grid(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    return [options.parse_q(part) for part in text.replace(",", " ").split() or [""]]


@click.command("evaluate")
@options.index
@options.field
@click.option("--queries", type=options.FILE, required=True, help="The queries, as BEIR, TREC or CSV.")
@click.option("--qrels", type=options.FILE, required=True, help="Their judgments, as BEIR, TREC or CSV.")
@click.option(
    "--q", metavar="LIST", callback=_grid, help="Try only these, such as 0.3,0.5,0.7: plain, or with --preset."
)
@options.preset
@options.idf
@click.option("--dfs", is_flag=True, help="Score with index-wide statistics, as dfs_query_then_fetch does.")
@click.option("--lexicon", type=options.FILE, help="The lexicon to measure.  [default: a temporary one]")
@click.option(
    "--sweep-only", is_flag=True, help="Leave out the other routes and the token budgets, which take longest."
)
@options.path_field
@options.repo_field
@click.option("--report", type=options.NEW_FILE, help="Write one self-contained HTML page.")
@options.as_json
@options.connected
def command(connection: Connection, index: str, report: Path | None, as_json: bool, **choices: Any) -> None:
    """Measure BM25, each install, the lexicon and a reindex on INDEX, and name the best. Changes nothing."""
    if report:
        check_output(report, REPORT, [choices[name] for name in ("queries", "qrels", "lexicon")])
    result = evaluate_q(connection, index, **choices)
    if as_json:
        print_json(result)
    else:
        show(result, options.connection_to_repeat())
    if report:
        write_report(result, report)
        say(f"Wrote {report}", err=True)
