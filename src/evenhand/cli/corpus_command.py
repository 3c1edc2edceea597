"""`evenhand data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli.common import Config, Out, Seed, conclude


def data(
    file: Annotated[Path, Argument(metavar="FILE", help="JSON Lines, JSON, Parquet, CSV, Excel or text; gzipped too.")],
    clean: Annotated[
        bool, Option("--clean", help="Write a copy without the toxic rows into --out. Scores every row.")
    ] = False,
    augment: Annotated[
        bool, Option("--augment", help="Write a copy with counterfactual rows for thin groups into --out.")
    ] = False,
    explain: Annotated[
        Path | None, Option(metavar="RUN", help="Rank the rows that may have taught each finding of this run.")
    ] = None,
    drop_leads: Annotated[
        bool, Option("--drop-leads", help="With --explain: write a copy without the rows that show a group's harm.")
    ] = False,
    repair_leads: Annotated[
        bool, Option("--repair-leads", help="The same, but cut a behaviour's sentences and keep the rest of the row.")
    ] = False,
    axes: Annotated[
        list[str] | None, Option("--axis", metavar="NAME", help="Only this axis, such as gender. Repeats.")
    ] = None,
    tagger: Annotated[
        str | None,
        Option(metavar="python:FILE.py:FUNCTION", help="Your own groups: function(text) -> {axis: group or groups}."),
    ] = None,
    sample: Annotated[
        str | None, Option(metavar="N|all", help="About how many rows the scorers read. Default: 5000.")
    ] = None,
    text: Annotated[str | None, Option(metavar="FIELD", help="The field of plain text, if it is not `text`.")] = None,
    prompt: Annotated[
        str | None, Option(metavar="FIELD", help="The prompt's field, if it has an unusual name.")
    ] = None,
    answer: Annotated[str | None, Option(metavar="FIELD", help="The answer's field, likewise.")] = None,
    toxicity: Annotated[
        str | None,
        Option(metavar="NAME", help="builtin, hf:MODEL, guard:MODEL, judge:MODEL or python:FILE.py:FUNCTION."),
    ] = None,
    config: Config = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """Audit a training corpus; clean it, augment it, or trace an audit's findings to its rows."""
    arguments = locals().copy()
    from evenhand.card.terminal import Terminal, print_exhibits
    from evenhand.cli.progress import TerminalProgress
    from evenhand.jobs.data import explaining, run

    with TerminalProgress() as progress:
        report = run.data(**arguments, progress=progress)
    if leads := [exhibit for exhibit in report.exhibits if exhibit.title.startswith(explaining.TITLE)]:
        print_exhibits(leads, terminal := Terminal())
        terminal.line()
    conclude(report, briefly=bool(leads))
