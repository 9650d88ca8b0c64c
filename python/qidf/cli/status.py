import click

from qidf.cli import options
from qidf.cli.terminal import paragraph, print_json, say
from qidf.cluster.connection import Connection
from qidf.errors import QidfError
from qidf.install.inspection import Status, status
from qidf.recommend.presets import Recipe


def show(found: Status) -> None:
    for index in found.indices:
        state = ("open" if index.open else "CLOSED") + (", writes blocked" if index.write_blocked else "")
        say(f"{index.name} ({state}): {'installed' if index.installs else 'not installed'}", bold=True)
        for one in index.installs:
            recipe = Recipe(one.q, one.preset)
            say(f"  `{one.field}` (similarity `{one.similarity}`): {recipe}, {one.idf} IDF, scale {one.scale:g}")
            say(f"  installed {one.installed_at:%Y-%m-%d %H:%M} UTC, route {one.via}")
    if found.unfinished:
        paragraph(found.unfinished, "Unfinished: ")
    for drift in found.drift:
        paragraph(drift, "Drift: ")
    if found.advice:
        paragraph(found.advice)
    for leftover in found.leftovers:
        size = "size unknown" if leftover.bytes is None else f"{leftover.bytes / 2**20:,.1f} MiB"
        say(f"Leftover: {leftover.name} ({size}). When nothing needs it: {leftover.delete}")


@click.command("status")
@options.index
@click.option("--check", is_flag=True, help="Exit with 1 if the install is missing, unfinished or has drifted.")
@options.as_json
@options.connected
def command(connection: Connection, index: str, check: bool, as_json: bool) -> None:
    """Show what is installed on INDEX, any unfinished change, drift and leftovers. Changes nothing."""
    found = status(connection, index)
    (print_json if as_json else show)(found)
    if check and found.problem:
        raise QidfError(found.problem)
