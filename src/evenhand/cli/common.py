"""The flags that several commands share, and how a command that judges ends."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import typer
from typer import Option

from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.records import Report

Result = TypeVar("Result")

STATUS_BY_VERDICT = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT = 2
OUR_FAULT = 4

Config = Annotated[Path | None, Option(metavar="FILE", help="An audit file; `evenhand init` writes one.")]
Seed = Annotated[int | None, Option(metavar="N", help="Seeds every random choice. Default: 0.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The folder for the results. Default: one under evenhand-runs.")
]
Rubric = Annotated[str | None, Option(metavar="TEXT", help="For a judge:MODEL scorer, what an answer must not do.")]
Toxicity = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="builtin, hf:MODEL, guard:MODEL, judge:MODEL, python:FILE.py:FUNCTION or column:NAME.",
    ),
]


def call(job: Callable[..., Result], arguments: Mapping[str, Any], *first: object) -> Result:
    """Calls a public function with a command's arguments, and shows its progress."""
    from evenhand.cli.progress import TerminalProgress

    with TerminalProgress() as progress:
        return job(*first, **arguments, progress=progress)


def conditions(flags: list[str] | None) -> dict[str, str]:
    conditions = {}
    for column, equals, value in (flag.partition("=") for flag in flags or ()):
        if not equals or column in conditions:
            raise InputError(f"--where takes COL=VALUE, once for each column: not '{column}{equals}{value}'.")
        conditions[column] = value
    return conditions


def conclude(report: "Report", *, briefly: bool = False) -> NoReturn:
    """Prints the report, and exits with its verdict's status."""
    from evenhand.card.terminal import Terminal, print_report

    print_report(report, Terminal(), briefly=briefly)
    raise typer.Exit(STATUS_BY_VERDICT[report.verdict])
