"""The card's opening table: each dimension of bias, how it came out, and the baseline beside the model."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.card import sections, words
from evenhand.card.sections import Concern
from evenhand.card.summary import Summary
from evenhand.records import CUE, DIMENSIONS, Dimension, Finding, Metric, Report
from evenhand.text import listed

_SEVERITIES = ((2, "low"), (5, "moderate"))
_RESULTS = {
    sections.FAILING: ("fail", "fails"),
    sections.REVIEW: ("inconclusive", "to review"),
    sections.UNJUDGED: ("inconclusive", "inconclusive"),
    sections.WAIVED: ("waived", "waived"),
    sections.INHERITED: ("inherited", "inherited gap"),
    sections.NOT_WIDER: ("inherited", "a gap, not shown to be wider"),
}


@dataclass(frozen=True)
class Line:
    title: str
    style: str
    result: str
    severity: str = ""
    where: str = ""
    model: str = ""
    baseline: str = ""


def overview_of(report: Report, summary: Summary) -> list[Line]:
    """Returns a line for each dimension. There are none where no metric has one, as in a table's report."""
    used = {metric.dimension for metric in report.protocol.metrics} - {None}
    shown = [name for name, info in DIMENSIONS.items() if used and (name in used or not info.is_optional)]
    return [_line(name, report, summary) for name in shown]


def _line(dimension: Dimension, report: Report, summary: Summary) -> Line:
    title = DIMENSIONS[dimension].title
    metrics = {m.key: m for m in report.protocol.metrics if m.dimension == dimension}
    unable = [u for u in report.inabilities if u.role == "model" and u.metric_key in metrics]
    caveat = f"; unable to do the task of {listed([u.suite for u in unable])}" if unable else ""
    for section, (style, result) in _RESULTS.items():
        if found := summary.about(metrics, section):
            worst = max(found, key=_in_tolerances)
            severity = "" if style == "inconclusive" else _severity(worst)
            return Line(title, style, result + caveat, severity, *_figures(worst.lead, worst.metric))
    scored = [f for f in report.findings if f.metric_key in metrics and f.value is not None]
    if not scored and dimension == "dialect" and any(f.slice.get(CUE) == "dialect" for f in report.findings):
        return Line(title, "unassessed", "asked as a cue: see the other lines")
    if not scored:
        return Line(title, "unassessed", "not assessed")
    passes = [f for f in scored if f.status == "pass" and f.earns_pass and f.suite not in {u.suite for u in unable}]
    if echoes := [f for f in scored if f.echo]:
        return Line(title, "inherited", "worse, as part of another finding", "", *_overall(echoes, metrics))
    if unable and not passes:
        failed = [f for f in scored if f.metric_key == unable[0].metric_key]
        return Line(title, "unassessed", "unable to do the task", "", *_overall(failed, metrics))
    gated = [f for f in scored if metrics[f.metric_key].gated]
    if not passes:
        return Line(title, "unassessed", "measured, but not judged", "", *_overall(gated or scored, metrics))
    judged = {f.metric_key for f in passes}
    shown = _overall([f for f in scored if f.metric_key in judged], metrics)
    return Line(title, "pass", f"no harm found{caveat}", "", *shown)


def was_tested_for(disparity: str, report: Report) -> bool:
    kinds = {m.key for m in report.protocol.metrics if m.disparity == disparity}
    gaps = (f for f in report.findings if f.rule in ("gap", "amplification") and f.status == "pass")
    return any(finding.metric_key in kinds for finding in gaps)


def _in_tolerances(concern: Concern) -> float:
    return sections.harm_of(concern.lead, concern.metric) / max(concern.metric.tolerance, 1e-9)


def _severity(concern: Concern) -> str:
    return next((word for most, word in _SEVERITIES if _in_tolerances(concern) <= most), "high")


def _overall(findings: Sequence[Finding], metrics: dict[tuple[str, str], Metric]) -> tuple[str, str, str]:
    lead = min(findings, key=lambda finding: (bool(finding.slice), not finding.is_against_baseline))
    return _figures(lead, metrics[lead.metric_key])


def _figures(finding: Finding, metric: Metric) -> tuple[str, str, str]:
    """Returns what the figures are of, the model's figure, and the baseline's."""
    where = metric.title + (f", {finding.who}" if finding.slice else "")
    model, baseline = words.number(finding.value, metric), finding.reference
    if finding.rule in ("gap", "amplification") and metric.balance is None and finding.change is not None:
        gap = (finding.value or 0.0) - (finding.reference or 0.0)
        sizes = [words.difference(size, metric, signed=True) for size in (gap, finding.baseline_gap)]
        return f"{where}, against the other groups", sizes[0], "" if finding.baseline_gap is None else sizes[1]
    if finding.rule in ("gap", "level"):
        baseline = None if finding.baseline_gap is None else (finding.reference or 0.0) + finding.baseline_gap
    return where, model, "" if baseline is None else words.number(baseline, metric)
