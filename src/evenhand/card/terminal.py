"""The verdict, for a terminal or a CI log."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from evenhand.card import words
from evenhand.records import Report

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_MOST_SHOWN = {words.FAILING: 10}
_MOST_SHOWN_OTHERWISE = 4
# Control characters, and the marks that reorder text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Terminal(Console):
    """Prints other people's text as text: no markup, no escape codes."""

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, highlight=False, emoji=False)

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
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_report(report: Report, card: Path, terminal: Terminal) -> None:
    summary = words.summarise(report)
    terminal.say(f"{report.verdict.upper()}: {summary.headline}", style=f"bold {_COLOURS[report.verdict]}")
    for title, concerns in summary.sections.items():
        terminal.line()
        terminal.say(title, style="bold")
        most = _MOST_SHOWN.get(title, _MOST_SHOWN_OTHERWISE)
        for concern in concerns[:most]:
            borderline = " (borderline)" if title == words.FAILING and concern.lead.borderline else ""
            terminal.say(concern.sentence + borderline, indent=2)
            terminal.say(concern.evidence, style="dim", indent=4)
        if len(concerns) > most:
            terminal.say(f"... and {len(concerns) - most} more in the card", indent=2)
    _print_list("The smallest harm that this run would catch four times in five", summary.sensitivity, terminal)
    _print_list("Not assessed", summary.not_assessed, terminal)
    _print_list("Warnings", report.warnings, terminal)
    terminal.line()
    terminal.say(f"Card: {card}")


def _print_list(title: str, lines: Iterable[str], terminal: Terminal) -> None:
    for place, line in enumerate(lines):
        if place == 0:
            terminal.line()
            terminal.say(title, style="bold")
        terminal.say(line, indent=2)
