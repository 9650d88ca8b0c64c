"""The options that several commands share, each declared once."""

import functools
import importlib
import json
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from qidf.cluster.connection import Connection
from qidf.cluster.request import Json, checked_index
from qidf.errors import QidfError
from qidf.weighting import checked_q

Command = Callable[..., None]
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class NewFile(click.Path):
    """A file to write, checked before the work that fills it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not Path(value).absolute().parent.is_dir():
            self.fail(f"the folder of {value} does not exist", param, ctx)
        return super().convert(value, param, ctx)


NEW_FILE = NewFile(dir_okay=False, writable=True, path_type=Path)


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several decorators as one, as if stacked in this order."""
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


_connection = together(
    click.option(
        "--url",
        metavar="URL",
        multiple=True,
        help="The cluster, with any path prefix. Repeat it, or use commas, for several nodes.  [env: QIDF_URL]",
    ),
    click.option("--cloud-id", metavar="ID", help="An Elastic Cloud deployment, in place of --url."),
    click.option("--api-key", metavar="KEY", help="Encoded, or as id:key.  [env: QIDF_API_KEY]"),
    click.option("--username", metavar="NAME", help="For basic authentication.  [env: QIDF_USERNAME]"),
    click.option("--password", metavar="TEXT", help="Better given in the environment.  [env: QIDF_PASSWORD]"),
    click.option("--bearer-token", metavar="TOKEN", help="[env: QIDF_BEARER_TOKEN]"),
    click.option("--ca-cert", type=FILE, help="The certificate authority to trust."),
    click.option("--client-cert", type=FILE, help="A client certificate, in PEM."),
    click.option("--client-key", type=FILE, help="Its key, if in another file."),
    click.option("--fingerprint", metavar="SHA256", help="Trust the certificate with this fingerprint."),
    click.option("--insecure", is_flag=True, help="Do not verify the cluster's certificate."),
    click.option("--aws-region", metavar="REGION", help="Sign requests with AWS SigV4."),
    click.option("--aws-service", type=click.Choice(["es", "aoss"]), default="es", help="aoss for Serverless."),
    click.option("--timeout", type=click.FloatRange(0.001, 86400), default=60.0, help="Seconds to wait for a reply."),
)


def _import_transport_alone() -> None:
    """`elastic_transport` imports every HTTP library that is installed. aiohttp alone adds 0.1 s to each command."""
    unused = [name for name in ("aiohttp", "httpx", "requests") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    try:
        importlib.import_module("elastic_transport")
    finally:
        for name in unused:
            del sys.modules[name]


def connected(command: Command) -> Command:
    """Add the connection options, and pass them on as one `connection` argument."""

    @functools.wraps(command)
    def with_connection(**options: Any) -> None:
        # In another program's process, an Elasticsearch client may yet need those libraries.
        if click.get_current_context().obj == {"owns_process": True}:
            _import_transport_alone()
        given = Connection(**{field.name: options.pop(field.name) for field in fields(Connection)})
        command(connection=given.with_environment(), **options)

    return _connection(with_connection)


def connection_to_repeat() -> str:
    """The connection options of this command line, to end a suggested command with. Secrets are left out."""
    context, words = click.get_current_context(), []
    for name in (field.name for field in fields(Connection) if field.repr or field.name == "url"):
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            option, given = f"--{name.replace('_', '-')}", context.params[name]
            for value in Connection(given).urls if name == "url" else [given]:
                words += [option] if value is True else [option, re.sub(r"//.*@", "//", str(value))]
    return "".join(f" {shlex.quote(word)}" for word in words)


def parse_q(text: str) -> float:
    try:
        return checked_q(float(text))
    except ValueError:
        raise click.BadParameter(f"q must be a number from 0 to 2, not {text!r}.") from None
    except QidfError as error:
        raise click.BadParameter(str(error)) from None


def parse_filter(text: str) -> Json:
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise click.BadParameter(f"{text[:80]!r} is not valid JSON: {error}.") from None
    name, mark, value = text.partition("=")
    if not (name and mark):
        raise click.BadParameter(f"write FIELD=VALUE or a query clause in JSON, not {text!r}.")
    # On a keyword, a number or a date, this is an exact match.
    return {"match_phrase": {name: value}}


index = click.argument("index", callback=lambda ctx, param, name: checked_index(name))
field = click.option("--field", metavar="F", help="The text field. Needed only where the index has several.")
path_field = click.option("--path-field", metavar="F", help="The field that holds a file's path.  [default: found]")
repo_field = click.option("--repo-field", metavar="F", help="The field that names the repository.  [default: found]")
line_field = click.option("--line-field", metavar="F", help="The field with a chunk's first line.  [default: found]")
filters = click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="FIELD=VALUE|JSON",
    callback=lambda ctx, param, texts: [parse_filter(text) for text in texts],
    help="Only documents that match. May be repeated.",
)
q = click.option(
    "--q",
    default="auto",
    metavar="auto|NUMBER",
    callback=lambda ctx, param, text: "auto" if text.lower() == "auto" else parse_q(text),
    help="From 0 to 2. 1 is BM25; lower gives rare terms more weight.  [default: auto]",
)
preset = click.option(
    "--preset",
    type=click.Choice(["files", "chunks", "functions"]),
    help="Suit the rest of the formula to such documents. --q auto chooses one; --q NUMBER alone is plain q-log.",
)
idf = click.option("--idf", type=click.Choice(["lucene", "rsj"]), default="lucene", show_default=True, help="IDF form.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
queries = click.option("--queries", type=FILE, help="Your users' queries: a log, a slow log, or BEIR, TREC or CSV.")
qrels = click.option("--qrels", type=FILE, help="Judgments for --queries, as BEIR, TREC or CSV.")
method = click.option(
    "--method",
    type=click.Choice(["auto", "paper"]),
    default="auto",
    help="auto uses the best evidence at hand; paper uses the paper's formula alone.",
)


def require_queries_for_qrels(queries: Path | None, qrels: Path | None) -> None:
    if qrels and not queries:
        raise click.UsageError("--qrels needs --queries.")
