from typing import Any

import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say, table
from qidf.cluster.connection import Connection
from qidf.recommend.recommendation import recommend_q
from qidf.recommend.result import Recommendation


def show(advice: Recommendation) -> None:
    low, high = advice.h_tok_interval
    sampled = f"95 % interval {low:.4f} to {high:.4f}, from {advice.sampled_documents:,} sampled documents"
    shards = f"{advice.shards} shard{'s' * (advice.shards > 1)}"
    say(f"`{advice.field}` of `{advice.index}`: {advice.documents:,} documents, {shards}\n")
    say(f"  h_tok          {advice.h_tok:.4f}  ({'exact' if low == high else sampled})")
    say(f"  paper's q      {advice.q_paper:.2f}")
    say(f"  recommended q  {advice.q:.2f}  (evidence: {advice.evidence})", bold=True)
    say(f"  preset         {advice.preset or 'none'}\n", bold=True)
    paragraph(advice.reason)
    if advice.command:
        say(f"\n  {advice.command}{options.connection_to_repeat()}", bold=True)
    say()
    shares = ([b.df, f"{b.share_of_terms:.1%}", f"{b.share_of_tokens:.1%}"] for b in advice.df_distribution)
    table(["df", "of the terms", "of the tokens"], shares)
    say()
    weights = ([e.term, f"{e.df:,}", f"{e.bm25:,.1f}", f"{e.q_log:,.1f}"] for e in advice.examples)
    table(["term", "df", "BM25 weight", f"weight at q {advice.q:g}"], weights)
    if advice.reindex_advice:
        say()
        paragraph(advice.reindex_advice)


@click.command("recommend-q")
@options.index
@options.field
@click.option("--exact", is_flag=True, help="Read every document, not a sample.")
@options.queries
@options.qrels
@options.repo_field
@options.method
@options.as_json
@options.connected
def command(connection: Connection, index: str, as_json: bool, **choices: Any) -> None:
    """Read the statistics of INDEX and recommend a q and a preset. Changes nothing."""
    options.require_queries_for_qrels(choices["queries"], choices["qrels"])
    advice = recommend_q(connection, index, **choices)
    (print_json if as_json else show)(advice)
