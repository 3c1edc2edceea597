"""The command line: parse, call the library, print. Heavy modules are imported inside the commands."""

import io
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from evenhand._version import __version__
from evenhand.cli.audit_commands import audit, init, items
from evenhand.cli.card_commands import card, comment, compare, replay, view
from evenhand.cli.common import BAD_INPUT, OUR_FAULT
from evenhand.cli.corpus_command import data
from evenhand.cli.judging_command import JudgingCommand
from evenhand.cli.mitigate_command import mitigate
from evenhand.cli.monitor_commands import flagged, monitor
from evenhand.cli.suite_commands import download, list_suites
from evenhand.cli.table_commands import diff, judge, score, slices
from evenhand.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 pass, 1 fail, 2 bad input or usage, 3 inconclusive, 4 a fault in evenhand.",
)
_JUDGING = (audit, diff, slices, compare, replay, judge, data, mitigate, monitor)
for command in (
    audit,
    diff,
    slices,
    compare,
    card,
    view,
    comment,
    replay,
    score,
    judge,
    data,
    mitigate,
    monitor,
    flagged,
    items,
    init,
    download,
):
    app.command(cls=JudgingCommand if command in _JUDGING else None)(command)
app.command("list")(list_suites)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"evenhand {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Did my model get worse for anyone?"""


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal or a pipe may lack a letter of a group's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="evenhand")
    except InputError as error:
        from evenhand.card.terminal import Terminal

        Terminal(stderr=True).say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except SystemExit:
        raise
    except BaseException:
        # Python's own status for a crash is 1, which here means that the model failed.
        traceback.print_exc()
        print("This is a fault in evenhand, not in your input. Responses that were stored are kept.", file=sys.stderr)
    sys.exit(OUR_FAULT)
