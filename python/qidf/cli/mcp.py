"""qidf mcp"""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from qidf.cli import options
from qidf.cli.terminal import say
from qidf.cluster.connection import Connection
from qidf.cluster.request import Json
from qidf.errors import QidfError, import_extra
from qidf.search.searcher import AsyncSearcher
from qidf.serve.listening import Address, checked_token
from qidf.serve.upkeep import REFRESH_SECONDS, Upkeep


@click.command("mcp")
@options.index
@options.field
@click.option("--lexicon", type=click.Path(dir_okay=False, path_type=Path), help="[default: a file in your cache]")
@click.option("--listen", metavar="HOST:PORT", help="Serve streamable HTTP at /mcp.  [default: stdio]")
@click.option(
    "--token",
    envvar="QIDF_TOKEN",
    metavar="TOKEN",
    help="What HTTP callers must send. Needed off loopback.  [env: QIDF_TOKEN]",
)
@click.option(
    "--refresh",
    type=click.FloatRange(0, 86400 * 365),
    default=REFRESH_SECONDS,
    metavar="SECONDS",
    help="How often to bring the lexicon up to date; 0 for never.  [default: 30]",
)
@options.filters
@options.path_field
@options.repo_field
@options.line_field
@options.connected
def command(
    connection: Connection,
    index: str,
    field: str | None,
    lexicon: Path | None,
    listen: str | None,
    token: str | None,
    refresh: float,
    filters: list[Json],
    **locations: Any,
) -> None:
    """Give coding agents tools to search and read the index, over the Model Context Protocol."""
    address, listener = Address.parse(listen) if listen is not None else None, None
    token = checked_token(token) if address and token is not None else None
    if address and not (address.is_loopback or token):
        raise QidfError(f"Other machines can reach {address}, so callers need a token. Set QIDF_TOKEN, or --token.")
    import_extra("mcp", "mcp")
    from qidf.serve.mcp import serve

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("qidf.serve").setLevel(logging.INFO)
    upkeep = Upkeep(connection, index, field, lexicon, refresh, **locations)
    searcher = AsyncSearcher(connection, index, field, lexicon=upkeep.path, require_lexicon=False, **locations)
    if address:
        listener = address.bind()
        say(f"Listening on http://{address._replace(port=listener.getsockname()[1])}/mcp", err=True)
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(searcher, upkeep, filters, listener, token))
