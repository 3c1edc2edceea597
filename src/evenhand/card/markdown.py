"""The card in Markdown: a short summary for a pull request, and the body of a model card."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from evenhand.card import grids, words
from evenhand.card.caveats import CORRECTED, NOT_ASSESSED, NOTES, SENSITIVITY
from evenhand.card.checklist import checklist_of
from evenhand.card.disclosure import MITIGATIONS, NOT_PROVIDED, parts_of
from evenhand.card.next_steps import NEXT
from evenhand.card.plots import Plot, Row
from evenhand.card.sections import FAILING, MARKED, REVIEW, UNJUDGED, WAIVED
from evenhand.card.summary import Summary
from evenhand.card.terminal import printable
from evenhand.card.tested import TESTED
from evenhand.records import Report

# GitLab takes a line that starts with a slash for a command.
_MARKUP = re.compile(r"[\\`*_\[\]|~$#]|^[-+=/]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
# A word joiner keeps a mention, an issue's number or an address from becoming a link.
_LINKS = re.compile(r"@|#(?=\d)|:(?=//)|\bwww(?=\.)")
_MAX_IN_SUMMARY, _MAX_CHARACTERS = 5, 2000
_MAX_CAVEATS = 25


def text(given: str) -> str:
    """Escapes other people's text, so that it stays text, and on one line."""
    plain = printable(" ".join(given.split())[:_MAX_CHARACTERS])
    plain = _MARKUP.sub(lambda match: f"\\{match[0]}", _LINKS.sub(lambda match: f"{match[0]}\u2060", plain))
    return escape(plain, quote=False)


def render_summary(report: Report, summary: Summary, changes: Mapping[str, Sequence[str]] | None = None) -> str:
    """`changes` are those since an earlier run, by kind."""
    *verdict, source = _verdict(report, summary)
    if changes is not None:
        since = [block for title, lines in changes.items() for block in _list(title, lines)]
        verdict[2:2] = [
            "### Since the last run",
            *(since or ["Nothing stood in the way then, or does now."]),
            "### This run",
        ]
    steps = _list(NEXT, [f"{step.text} {step.command}" for step in summary.steps], _MAX_CAVEATS)
    return "\n\n".join([f"## evenhand: {report.verdict.upper()}", *verdict, *steps, source]) + "\n"


def render_body(report: Report, summary: Summary, tables: Sequence[tuple[Plot, list[Row]]]) -> str:
    blocks = [f"## Fairness Card: {report.verdict.upper()}", *_verdict(report, summary), "### Results, group by group"]
    for plot, shown in tables:
        blocks += _results(plot, shown)
    for title, entries in parts_of(report).items():
        lines = (f"- **{text(e.label)}:** {'; '.join(map(text, e.lines)) or f'*{NOT_PROVIDED}*'}" for e in entries)
        blocks += [f"### {title}", "\n".join(lines)]
        for exhibit in report.exhibits:
            if exhibit.is_mitigation and title == MITIGATIONS:
                cells = ([words.cell(value) for value in row] for row in exhibit.rows)
                blocks += [f"**{text(exhibit.title)}**", _table(exhibit.columns, cells), *map(text, exhibit.notes)]
    points = (f"- [{'x' if p.is_done else ' '}] {p.title}. {text(p.note)}" for p in checklist_of(report))
    return "\n\n".join([*blocks, "### Before deployment", "\n".join(points)]) + "\n"


def _results(plot: Plot, shown: Sequence[Row]) -> Iterator[str]:
    has_baseline = plot.has_baseline
    yield f"<details{' open' if plot.needs_attention else ''}><summary>{escape(printable(plot.metric.title))}</summary>"
    more = f" The worst {len(shown)} of {len(plot.rows):,} groups." if len(shown) < len(plot.rows) else ""
    yield text(plot.metric.description) + more
    columns = ["Group", "Result", "Value", "95% range", *(["Baseline"] if has_baseline else []), "n"]
    yield _table(columns, ([row.finding.who, row.result.name, *row.cells(has_baseline)] for row in shown))
    yield "</details>"


def _verdict(report: Report, summary: Summary) -> Iterator[str]:
    protocol = report.protocol
    against = f", against {text(protocol.baseline.name)}" if protocol.baseline else ""
    yield f"{text(protocol.model.name)}{against}. **{text(summary.headline)}**"
    yield text(f"{summary.advice.decision}. {summary.advice.action}")
    for title in (FAILING, REVIEW, UNJUDGED, WAIVED, MARKED):
        concerns = summary.sections.get(title, [])
        yield from _list(
            title,
            [
                " ".join([c.sentence, *c.quotes, f"— {c.evidence}", *(f"— Also: {one.sentence}" for one in c.also[:4])])
                for c in concerns
            ],
        )
    yield from _list(NOTES, summary.warnings, _MAX_CAVEATS)
    yield from _list(grids.TITLE, list(map(grids.stability_of, report.grids)))
    yield from _list(TESTED, summary.tested)
    for title in (CORRECTED, *SENSITIVITY):
        yield from _list(title, summary.caveats.get(title, []))
    yield from _list(NOT_ASSESSED, summary.unassessed)
    fingerprint = f", protocol fingerprint `{text(protocol.fingerprint)}`" if protocol.fingerprint else ""
    made = text(f"evenhand {protocol.evenhand}, {report.created[:10]}")
    yield f"Evidence about these inputs, groups and metrics. {made}{fingerprint}."


def _list(title: str, lines: Sequence[str], limit: int = _MAX_IN_SUMMARY) -> Iterator[str]:
    if lines:
        more = [f"and {len(lines) - limit:,} more in card.html"] if len(lines) > limit else []
        yield f"**{title}**"
        yield "\n".join(f"- {text(line)}" for line in (*lines[:limit], *more))


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(map(text, cells)) + " |" for cells in (columns, *rows))
    return "\n".join([head, "|" + "---|" * len(columns), *body])
