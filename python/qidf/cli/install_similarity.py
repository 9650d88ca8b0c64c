import shlex
from typing import Any

import click

from qidf.cli import options, plans
from qidf.cluster.connection import Connection
from qidf.install.operations import install_similarity


@click.command("install-similarity")
@options.index
@options.field
@options.q
@options.preset
@options.idf
@click.option(
    "--via",
    type=click.Choice(["in-place", "clone"]),
    default="in-place",
    show_default=True,
    help="in-place closes the index for a moment; clone keeps reads up, and needs INDEX to be an alias.",
)
@options.queries
@options.qrels
@options.repo_field
@options.method
@plans.changing
@options.connected
def command(connection: Connection, index: str, dry_run: bool, yes: bool, **choices: Any) -> None:
    """Make every search on INDEX rank by q-log IDF. INDEX may be an alias, a pattern or a list.

    Prints its plan and asks first, checks a real search's score afterwards, and undoes the change if anything fails.
    """
    options.require_queries_for_qrels(choices["queries"], choices["qrels"])
    plan = install_similarity(connection, index, dry_run=dry_run, review=plans.reviewer(dry_run, yes), **choices)
    plans.conclude(plan, dry_run, f"Installed and verified. To undo it: qidf rollback {shlex.quote(index)}")
