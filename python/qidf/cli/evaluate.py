import json
from pathlib import Path
from typing import Any

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.cluster.connection import Connection
from qidf.evaluate.alternatives import advice_of, options_of
from qidf.evaluate.evaluation import evaluate_q
from qidf.evaluate.report import REPORT, write_report
from qidf.evaluate.result import Evaluation
from qidf.metrics.bootstrap import Difference
from qidf.outputs import check_output
from qidf.replay.judged import GRID

MOST_ROWS = 12


def _gain(gain: Difference | None) -> list[str]:
    if gain is None:
        return []
    counts = f"{gain.wins}/{gain.ties}/{gain.losses}"
    return [f"{gain.mean:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}", f"{gain.p_value:.4f}", counts]


def show(result: Evaluation) -> None:
    paragraph(result.verdict)
    say()
    rows = ([option.label, f"{option.ndcg:.3f}", *_gain(option.gain)] for option in options_of(result))
    table([f"{result.coverage.queries:,} queries", "NDCG@10", "gain", "95 % interval", "p", "win/tie/loss"], rows)
    say()
    step = -(-len(result.runs) // MOST_ROWS)
    runs = (run for at, run in enumerate(result.runs) if at % step == 0 or run.q in (None, result.best.settings["q"]))
    table(
        ["run", "NDCG@10", "MRR@10", "Recall@10"],
        ([r.name, *(f"{x:.3f}" for x in (r.ndcg, r.mrr, r.recall))] for r in runs),
    )
    if deep := result.deep_recall:
        say()
        header = ["recall", "top 100", *(f"{budget // 1024}K tokens" for budget in deep[0].within_tokens)]
        table(header, ([d.name, *(f"{x:.3f}" for x in (d.recall, *d.within_tokens.values()))] for d in deep))
    for line in (*result.notes, *advice_of(result)):
        say()
        paragraph(line)
    if result.reindexed and result.reindexed.is_better:
        say(f"The analyzer's index settings:\n{json.dumps({'analysis': result.reindexed.analysis})}")


def _grid(context: click.Context, option: click.Parameter, text: str | None) -> list[float]:
    if text is None:
        return list(GRID[1:])
    return [options.parse_q(part) for part in text.replace(",", " ").split() or [""]]


@click.command("evaluate")
@options.index
@options.field
@click.option("--queries", type=options.FILE, required=True, help="The queries, as BEIR, TREC or CSV.")
@click.option("--qrels", type=options.FILE, required=True, help="Their judgments, as BEIR, TREC or CSV.")
@click.option("--q", metavar="LIST", callback=_grid, help="Such as 0.3,0.5,0.7.  [default: 0.05 to 0.95 by 0.05]")
@options.idf
@click.option("--dfs", is_flag=True, help="Score with index-wide statistics, as dfs_query_then_fetch does.")
@click.option("--lexicon", type=options.FILE, help="Add a run that searches with this lexicon.")
@click.option(
    "--sweep-only", is_flag=True, help="Leave out the alternatives and the token budgets, which take longest."
)
@options.path_field
@options.repo_field
@click.option("--report", type=options.NEW_FILE, help="Write one self-contained HTML page.")
@options.as_json
@options.connected
def command(connection: Connection, index: str, report: Path | None, as_json: bool, **choices: Any) -> None:
    """Measure BM25 against a grid of q on INDEX, as an install would score them. Changes nothing."""
    if report:
        check_output(report, REPORT, [choices[name] for name in ("queries", "qrels", "lexicon")])
    result = evaluate_q(connection, index, **choices)
    (print_json if as_json else show)(result)
    if report:
        write_report(result, report)
        say(f"Wrote {report}", err=True)
