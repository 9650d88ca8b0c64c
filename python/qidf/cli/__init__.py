"""The command line. Each command's module loads only when it runs, so that `qidf --help` is quick."""

import atexit
import gc
import importlib
import signal

import click

from qidf.errors import QidfError, without_passwords

COMMANDS = {
    "demo": "See the gain on real code, in a throwaway OpenSearch.",
    "recommend-q": "Read an index's statistics and recommend a q.",
    "evaluate": "Measure the gain on judged queries, with no change to the index.",
    "judgments": "Make judged queries from a git history or from doc comments.",
    "install-similarity": "Make every search on an index rank by q-log IDF.",
    "status": "Show what is installed, and anything that needs attention.",
    "rollback": "Restore the settings and scores from before the install.",
    "search": "Search by q-log IDF, with no change to the cluster.",
    "mcp": "Serve code search to coding agents, over the Model Context Protocol.",
    "serve": "Rank any application's searches, as a gateway in front of the cluster.",
    "lexicon": "Build the file that lets words find the identifiers that hold them.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"qidf.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        from qidf import progress
        from qidf.cli.terminal import printable, progress_bar

        progress.display.set(progress_bar)
        QidfError.names_flags = True
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            # Click repeats an argument that it cannot place.
            error.message = without_passwords(error.message)  # type: ignore[misc]
            raise
        except QidfError as error:
            raise click.ClickException(printable(str(error))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            place = without_passwords(f": {error.filename}") if error.filename else ""
            raise click.ClickException(printable(f"{error.strerror or error}{place}. Check the path.")) from None
        except KeyboardInterrupt as error:
            raise click.ClickException(" ".join(["Interrupted.", *getattr(error, "__notes__", ())])) from None
        finally:
            QidfError.names_flags = False


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="qidf")
def qidf() -> None:
    """Better code search on an existing Elasticsearch or OpenSearch index, with no reindex."""


def main() -> None:
    # Replies decode into millions of small objects with no cycles, which the collector would keep rescanning.
    gc.set_threshold(200_000)
    # Nor need it go through every imported module on the way out.
    atexit.register(gc.freeze)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Being told to stop must clean up just as Ctrl-C does.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    qidf(prog_name="qidf", obj={"owns_process": True})
