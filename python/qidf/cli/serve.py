"""qidf serve"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from qidf.cli import options
from qidf.cluster.connection import Connection
from qidf.cluster.request import checked_index
from qidf.errors import import_extra
from qidf.serve.listening import Address, checked_token
from qidf.serve.settings import GatewaySettings, IndexSettings

Value = TypeVar("Value")


@click.command("serve")
@click.argument("indices", metavar="INDEX...", nargs=-1, required=True)
@click.option("--field", multiple=True, metavar="F", help="The text field: one for all indices, or one for each.")
@click.option(
    "--lexicon",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to keep the lexicon in, one for each index.  [default: in the user's cache]",
)
@options.path_field
@options.repo_field
@options.line_field
@click.option("--listen", default="127.0.0.1:9280", metavar="HOST:PORT", show_default=True, help="Where to serve.")
@click.option(
    "--refresh",
    type=click.FloatRange(0, 7 * 86400),
    default=30,
    metavar="SECONDS",
    help="How often to refresh the lexicon, or 0 for never.  [default: 30]",
)
@click.option("--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Processes.  [default: 1]")
@click.option("--shadow", is_flag=True, help="Return the original results, and record how they would have changed.")
@click.option("--query-log", type=options.NEW_FILE, help="Append each search's text to this file, as NDJSON.")
@click.option(
    "--deadline",
    type=click.FloatRange(0.001, 3600),
    default=2,
    metavar="SECONDS",
    help="Send the original search if the ranked one takes longer.  [default: 2]",
)
@click.option(
    "--max-waiting",
    type=click.IntRange(1),
    default=64,
    metavar="N",
    help="Send the original search if a worker is already ranking this many.  [default: 64]",
)
@click.option("--tls-cert", type=options.FILE, help="Serve HTTPS with this certificate, in PEM.")
@click.option("--tls-key", type=options.FILE, help="Its key, if in another file.")
@click.option("--token", metavar="TEXT", envvar="QIDF_TOKEN", help="Demand this of callers.  [env: QIDF_TOKEN]")
@click.option(
    "--as-gateway",
    is_flag=True,
    help="Send callers' requests with the gateway's credentials, as SigV4 needs. Every caller gets its rights.",
)
@options.connected
def command(
    connection: Connection,
    indices: tuple[str, ...],
    field: tuple[str, ...],
    lexicon: tuple[Path, ...],
    path_field: str | None,
    repo_field: str | None,
    line_field: str | None,
    listen: str,
    token: str | None,
    **rest: Any,
) -> None:
    """Rank any application's searches of INDEX. Point the application at the gateway in place of the cluster."""
    address = Address.parse(listen)
    if len(set(indices)) < len(indices) or len({file.resolve() for file in lexicon}) < len(lexicon):
        raise click.UsageError("An index or a lexicon is named twice.")
    if rest["tls_key"] and not rest["tls_cert"]:
        raise click.UsageError("--tls-key needs --tls-cert.")
    if rest["as_gateway"] and token is None and not address.is_loopback:
        raise click.UsageError(
            f"--as-gateway would lend the gateway's rights to anyone who can reach {address}. Set QIDF_TOKEN."
        )
    fields = _for_each(indices, field * len(indices) if len(field) == 1 else field, "--field")
    served = [
        IndexSettings(checked_index(name), own_field, file, path_field, repo_field, line_field)
        for name, own_field, file in zip(indices, fields, _for_each(indices, lexicon, "--lexicon"), strict=True)
    ]
    token = None if token is None else checked_token(token)
    import_extra("qidf.serve.workers", "serve").serve(GatewaySettings(connection, served, address, token=token, **rest))


def _for_each(indices: Sequence[str], values: Sequence[Value], option: str) -> Sequence[Value | None]:
    if values and len(values) != len(indices):
        raise click.UsageError(f"Give {option} once for each of the {len(indices)} indices, in their order.")
    return values or [None] * len(indices)
