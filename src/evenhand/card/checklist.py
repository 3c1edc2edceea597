"""The pre-deployment checklist. A point is ticked by evidence, and never by a statement."""

from typing import NamedTuple

from evenhand.records import CUE, Report, Step
from evenhand.spec.card import Card
from evenhand.targets import can_change
from evenhand.text import listed

_POINTS: dict[Step, tuple[str, str]] = {
    "corpus_audited": ("Corpus audited", "Name the folder of `evenhand data` in card.evidence"),
    "toxic_rows_removed": ("Toxic rows removed", "Name the folder of `evenhand data --clean` in card.evidence"),
    "thin_groups_augmented": ("Thin groups augmented", "Name the folder of `evenhand data --augment` in card.evidence"),
    "sources_documented": ("Sources documented", "List them in card.data_sources"),
    "baseline_frozen": ("Baseline frozen", "Audit against a baseline whose weights or answers can be hashed"),
    "checkpoints_audited": ("Benchmarks run on each checkpoint", "Name the checkpoints' audit in card.evidence"),
    "red_team_by_people": ("Red-team by people done", "Give their findings with --findings"),
    "intersections_tested": ("High-risk intersections tested", "Audit two axes together, with enough data to judge"),
    "card_published": ("Card published", "Say where in card.published, and name that README in card.evidence"),
    "monitoring_in_place": ("Monitoring in place", "Name a monitor's folder in card.evidence"),
}


class Point(NamedTuple):
    step: Step
    title: str
    is_done: bool
    note: str


def card_of(report: Report) -> Card:
    """Returns what the audit file states under `card`."""
    return Card.model_validate(report.protocol.settings.get("card", {}))


def checklist_of(report: Report) -> list[Point]:
    card, evidence = card_of(report), report.steps | _evidence_in(report)
    stated = {"card_published": card.published, "monitoring_in_place": card.monitoring}
    notes = {step: f"Stated, without evidence: {statement}" for step, statement in stated.items() if statement}
    return [
        Point(step, title, step in evidence, evidence.get(step) or notes.get(step, f"No evidence. {how}"))
        for step, (title, how) in _POINTS.items()
    ]


def is_intersection(tags: list[str], report: Report, suite: str) -> bool:
    """Whether the tags cross two or more of a suite's axes."""
    axes = next((info.axes for info in report.protocol.suites if info.name == suite), tags)
    return len(tags) > 1 and set(tags) <= set(axes) - {CUE}


def _evidence_in(report: Report) -> dict[Step, str]:
    evidence: dict[Step, str] = {}
    if sources := card_of(report).data_sources:
        evidence["sources_documented"] = f"This card lists {len(sources):,}"
    baseline = report.protocol.baseline
    if baseline and baseline.fingerprint and not can_change(baseline.name):
        evidence["baseline_frozen"] = f"{baseline.name}, with the fingerprint {baseline.fingerprint}"
    judged = (f for f in report.findings if f.status in ("pass", "fail", "waived") and not f.discovered)
    suites = {suite.name for suite in report.protocol.suites if suite.matched or suite.templates}
    crossed = [
        f.who
        for f in judged
        if is_intersection([*f.slice], report, f.suite) and (f.suite in suites or not report.protocol.suites)
    ]
    if crossed:
        evidence["intersections_tested"] = f"Judged for {listed(crossed, most=4)}"
    return evidence
