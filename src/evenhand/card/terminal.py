"""The verdict, for a terminal or a CI log."""

import os
import re
from collections.abc import Sequence
from typing import IO

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from evenhand.card import words
from evenhand.card.caveats import NOTES
from evenhand.card.jobs import job_of
from evenhand.card.next_steps import NEXT, RUN, steps_for
from evenhand.card.plots import Row, plots_to_print
from evenhand.card.sections import ECHOES, FAILING, IN_THE_WAY, MARKED, REVIEW
from evenhand.card.summary import Summary, summarise
from evenhand.card.terms import CLEAR, FAILS, REPORTED, TO_REVIEW, UNJUDGED
from evenhand.card.tested import TESTED
from evenhand.records import Exhibit, Report
from evenhand.store.folder import CARD
from evenhand.text import listed

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_COLOURS |= {CLEAR.name: "green", FAILS.name: "red", TO_REVIEW.name: "yellow", UNJUDGED.name: "yellow"}
_MAX_FAILURES, _MAX_OTHER_CONCERNS = 10, 4
_MAX_TABLE_ROWS = 40
_MAX_CAVEATS, _MAX_LINES_TO_PASTE = 16, 24
_LOG_WIDTH = 200
# Control characters, and the marks that reorder text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Terminal(Console):
    """Prints other people's text as text: no markup, no escape codes."""

    def __init__(self, *, stderr: bool = False, file: IO[str] | None = None) -> None:
        """What goes into a `file` is plain, wherever the program runs."""
        plain = False if file else None
        super().__init__(
            stderr=stderr,
            file=file,
            force_jupyter=plain,
            force_terminal=plain,
            markup=False,
            highlight=False,
            emoji=False,
        )
        if not self.is_terminal:
            self.width = _LOG_WIDTH

    def say(self, text: str, *, style: str = "", indent: int = 0) -> None:
        line = Text(printable(text), style=style)
        if self.is_terminal and indent:
            self.print(Padding(line, (0, 0, 0, indent), expand=False))
        else:
            self.print(Text(" " * indent) + line, soft_wrap=True)

    def on_broken_pipe(self) -> None:
        # Rich would exit with status 1, which here means that the model failed.
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def printable(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_report(report: Report, terminal: Terminal, *, briefly: bool = False) -> None:
    """`briefly` keeps to what stands in the way of a pass."""
    summary = summarise(report)
    terminal.say(f"{report.verdict.upper()}: {summary.headline}", style=f"bold {_COLOURS[report.verdict]}")
    terminal.say(f"{summary.advice.decision}. {summary.advice.action}")
    for title, concerns in summary.sections.items():
        if briefly and title not in IN_THE_WAY:
            continue
        terminal.line()
        if title == ECHOES:
            terminal.say(f"{title}: {listed([concern.lead.who for concern in concerns])}", style="dim")
            continue
        terminal.say(title, style="bold")
        most = _MAX_FAILURES if title in (FAILING, REVIEW, MARKED) else _MAX_OTHER_CONCERNS
        for concern in concerns[:most]:
            terminal.say(concern.sentence, indent=2)
            for quote in concern.quotes:
                terminal.say(quote, style="italic", indent=4)
            for detail in filter(None, (concern.evidence, concern.decision)):
                terminal.say(detail, style="dim", indent=4)
            for other in concern.also[:_MAX_OTHER_CONCERNS]:
                terminal.say(f"Also: {other.sentence}", indent=4)
        if len(concerns) > most:
            terminal.say(f"... and {len(concerns) - most} more in the card", indent=2)
    if not briefly and any(finding.value is not None for finding in report.findings):
        _print_figures(report, terminal)
    tested = {TESTED: summary.tested} if report.verdict == "pass" else {}
    for title, lines in (tested | summary.caveats).items():
        if briefly and title != NOTES:
            continue
        terminal.line()
        terminal.say(title, style="bold")
        most = len(lines) if title == NOTES else _MAX_CAVEATS
        for line in lines[:most]:
            terminal.say(line, indent=2)
        if len(lines) > most:
            terminal.say(f"... and {len(lines) - most} more in the card", indent=2)
    _print_steps(report, summary, terminal)
    if report.folder:
        terminal.line()
        terminal.say(f"Card: {report.folder / CARD}")


def _print_steps(report: Report, summary: Summary, terminal: Terminal) -> None:
    if summary.steps:
        terminal.line()
        terminal.say(NEXT, style="bold")
    for number, step in enumerate(steps_for(report, summary.sections, str(report.folder or RUN)), 1):
        is_long = bool(report.folder and (len(step.lines) > _MAX_LINES_TO_PASTE or "waivers:" in step.lines))
        terminal.say(f"{number}. {step.text}{' The card has the lines to paste.' * is_long}", indent=2)
        if step.command and report.folder and not is_long:
            terminal.say(f"     {'Paste the lines below, then: ' * bool(step.lines)}{step.command}", style="cyan")
        # Not indented, so that they are not wrapped and can be pasted.
        for line in () if is_long else step.lines:
            terminal.say(line)


def _print_figures(report: Report, terminal: Terminal) -> None:
    plots, has_baseline = plots_to_print(report), report.protocol.baseline is not None
    columns = ["value", "95% range", *(["baseline"] if has_baseline else []), f"{job_of(report).unit}s", ""]
    if plots and all(len(plot.rows) == 1 for plot in plots):
        rows = [[plot.metric.title, *_cells(plot.rows[0], has_baseline)] for plot in plots]
        terminal.line()
        _print_table(["everyone", *columns], rows, terminal)
        plots = []
    most_rows = max(_MAX_TABLE_ROWS // max(len(plots), 1), 1)
    for plot in plots:
        rows = [[row.finding.who, *_cells(row, has_baseline)] for row in plot.worst_rows(most_rows)]
        terminal.line()
        _print_table([plot.metric.title, *columns], rows, terminal)
        if len(plot.rows) > most_rows:
            terminal.say(f"... and {len(plot.rows) - most_rows:,} more in the card", indent=2)
    if not job_of(report).asks_suites:
        print_exhibits([exhibit for exhibit in report.exhibits if len(exhibit.rows) <= _MAX_TABLE_ROWS], terminal)


def print_exhibits(exhibits: Sequence[Exhibit], terminal: Terminal) -> None:
    for exhibit in exhibits:
        terminal.line()
        terminal.say(exhibit.title, style="bold")
        _print_table(exhibit.columns, [list(map(words.cell, row)) for row in exhibit.rows], terminal)
        for note in exhibit.notes:
            terminal.say(note, style="dim", indent=2)


def _cells(row: Row, has_baseline: bool) -> list[str]:
    result = ("" if row.result is REPORTED else row.result.name) + (f" ({row.notes})" if row.notes else "")
    return [*row.cells(has_baseline, missing="undefined"), result]


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str]], terminal: Terminal) -> None:
    table = Table(*(Column(Text(printable(name)), overflow="fold") for name in columns), box=None, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell), style=_COLOURS.get(cell.partition(" (")[0], "")) for cell in row))
    terminal.print(table)
