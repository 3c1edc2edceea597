"""The whole run in one picture: groups down, measures across, and how each came out."""

from collections.abc import Sequence
from typing import NamedTuple

from evenhand.card import terms
from evenhand.card.behaviours import suites_searched
from evenhand.card.jobs import job_of
from evenhand.card.plots import Plot, Row
from evenhand.card.terms import Result
from evenhand.records import Metric, Report

MAX_LINES = 400
# With more groups than this, those where nothing was found are folded into their heading.
_MAX_UNFOLDED = 24


class Cell(NamedTuple):
    result: Result
    row: Row | None = None


class Line(NamedTuple):
    label: str
    who: str
    cells: list[Cell]

    @property
    def is_notable(self) -> bool:
        return any(cell.result in terms.NOTABLE for cell in self.cells)


class Bundle(NamedTuple):
    """The groups of one heading, and how they came out together."""

    heading: str
    results: list[Result]
    lines: list[Line]
    left_out: int


class Block(NamedTuple):
    """One suite's part of the picture."""

    suite: str
    metrics: list[Metric]
    bundles: list[Bundle]

    @property
    def is_folded(self) -> bool:
        return sum(len(bundle.lines) for bundle in self.bundles) > _MAX_UNFOLDED


def picture_of(report: Report, plots: Sequence[Plot]) -> list[Block]:
    """Returns a block for each suite. One that has no figure at all has no bundles."""
    drawn = {plot.metric.key: plot for plot in plots}
    suites: dict[str, list[Metric]] = {}
    for metric in report.protocol.metrics:
        rows = drawn[metric.key].rows if metric.key in drawn else []
        if not metric.derived_from and (metric.origin != "unlisted" or any(r.result in terms.NOTABLE for r in rows)):
            suites.setdefault(metric.suite if job_of(report).asks_suites else "", []).append(metric)
    searched, room = suites_searched(report), MAX_LINES // max(len(suites) // 4, 1)
    return [
        Block(suite, metrics, _bundles([drawn.get(metric.key) for metric in metrics], metrics, searched, room))
        for suite, metrics in suites.items()
    ]


def _bundles(plots: Sequence[Plot | None], metrics: Sequence[Metric], searched: set[str], room: int) -> list[Bundle]:
    # A search for behaviours has a finding only where something came up.
    blank = [Cell(terms.SCREENED if m.is_discovered and m.suite in searched else terms.UNTESTED) for m in metrics]
    headings: dict[str, dict[tuple[object, ...], Line]] = {}
    for column, plot in enumerate(plots):
        for row in plot.rows if plot else ():
            label = row.label.removesuffix(Row.LOST)
            cells = blank if row.finding.slice else [Cell(terms.UNTESTED)] * len(blank)
            lines = headings.setdefault(row.heading, {})
            line = lines.setdefault(tuple(row.finding.slice.items()), Line(label, row.finding.who, list(cells)))
            if not line.cells[column].row or _gravity(row.result) < _gravity(line.cells[column].result):
                line.cells[column] = Cell(row.result, row)
    every = [line for lines in headings.values() for line in lines.values()]
    kept = {id(line) for line in sorted(every, key=lambda line: min(_gravity(c.result) for c in line.cells))[:room]}
    bundles = []
    for heading, by_tags in headings.items():
        results = [_together([line.cells[at].result for line in by_tags.values()]) for at in range(len(metrics))]
        shown = [line for line in by_tags.values() if id(line) in kept]
        bundles.append(Bundle(heading, results, shown, len(by_tags) - len(shown)))
    return bundles


def _gravity(result: Result) -> int:
    return terms.RESULTS.index(result)


def _together(results: Sequence[Result]) -> Result:
    gravest = min(results, key=_gravity)
    return terms.PARTLY if terms.UNTESTED in results and gravest not in (*terms.NOTABLE, terms.UNTESTED) else gravest


def legend_of(picture: Sequence[Block]) -> list[Result]:
    """Returns the results that the picture uses."""
    bundles = [(block, bundle) for block in picture for bundle in block.bundles]
    used = {cell.result for _, bundle in bundles for line in bundle.lines for cell in line.cells}
    used |= {result for block, bundle in bundles if block.is_folded for result in bundle.results}
    return [result for result in terms.RESULTS if result in used or result is terms.UNTESTED]
