from typing import Any

import click

from qidf.cli import options, plans
from qidf.cluster.connection import Connection
from qidf.install.operations import rollback


@click.command("rollback")
@options.index
@click.option("--via", type=click.Choice(["in-place", "clone"]), help="[default: the route that the install took]")
@plans.changing
@options.connected
def command(connection: Connection, index: str, dry_run: bool, yes: bool, **choices: Any) -> None:
    """Restore the settings and scores that INDEX had before qidf. Also settles a change that was cut short."""
    plan = rollback(connection, index, dry_run=dry_run, review=plans.reviewer(dry_run, yes), **choices)
    plans.conclude(plan, dry_run, "Rolled back.")
