"""Each slice over a series of moments, such as checkpoints: small panels on a scale that the whole metric shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from evenhand.card import words
from evenhand.card.jobs import job_of
from evenhand.card.plots import baseline_of, gravest_status, lead_among, lines_of, round_ticks, tick_label
from evenhand.records import Finding, Metric, Report, TimelinePoint, by_slice
from evenhand.text import listed

MAX_PANELS = 48
_MAX_DOTS = 24
# The plot's edges in the template's view box.
_LEFT, _RIGHT, _TOP, _BOTTOM, _INSET = 36, 178, 6, 78, 7

Place = Callable[[float], float]


@dataclass(frozen=True)
class _Point:
    moment: TimelinePoint
    lead: Finding
    status: str
    baseline: float | None


@dataclass(frozen=True)
class Panel:
    """One slice over time. The lines are SVG path data."""

    who: str
    figures: str
    outcome: str
    fails: bool
    line: str
    intervals: str
    baseline: str
    marks: list[tuple[float, float, str]]
    """Each with its status."""


@dataclass(frozen=True)
class Chart:
    metric: Metric
    panels: list[Panel]
    left_out: int
    ticks: list[tuple[float, str]]
    bars: list[float]

    @property
    def failing(self) -> str:
        return listed([panel.who for panel in self.panels if panel.fails])


@dataclass(frozen=True)
class Timeline:
    first: str
    last: str
    verdicts: list[tuple[str, str]]
    """Each stretch of moments that have the same verdict, and that verdict."""
    charts: list[Chart]


def moment_of(label: str, at: float, report: Report) -> TimelinePoint:
    """Cuts a report down to what the timeline draws, and every failure. Whole reports would be too large."""
    judged = {finding.metric_key for finding in report.findings if finding.rule}
    kept: list[Finding] = []
    for key, slices in _by_metric_and_slice([f for f in report.findings if f.reason_code != "screened"]).items():
        if key in judged:
            for same in slices.values():
                kept += [
                    f for f in same if f is lead_among(same) or f.status in ("fail", "review", "inconclusive", "waived")
                ]
    return TimelinePoint(label=label, at=at, verdict=report.verdict, findings=tuple(kept))


def timeline_of(report: Report) -> Timeline | None:
    moments = sorted(report.timeline, key=lambda moment: moment.at)
    if not moments:
        return None
    grouped = [_by_metric_and_slice(moment.findings) for moment in moments]
    charts = []
    for metric in report.protocol.metrics:
        looks = [by_metric.get(metric.key, {}) for by_metric in grouped]
        series = [
            [_point(moment, slices.get(tags)) for moment, slices in zip(moments, looks, strict=True)]
            for tags in dict.fromkeys(tags for slices in looks for tags in slices)
        ]
        if drawable := [points for points in series if any(p and p.lead.value is not None for p in points)]:
            x = _scale(moments[0].at, moments[-1].at, _LEFT + _INSET, _RIGHT - _INSET)
            charts.append(_chart(metric, drawable, x, is_continuous=job_of(report).is_continuous))
    verdicts = [(_stretch(list(same)), verdict) for verdict, same in groupby(moments, lambda moment: moment.verdict)]
    return Timeline(moments[0].label, moments[-1].label, verdicts, sorted(charts, key=lambda c: not c.failing))


def _by_metric_and_slice(findings: Sequence[Finding]) -> dict[tuple[str, str], dict[tuple[object, ...], list[Finding]]]:
    by_metric: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        by_metric.setdefault(finding.metric_key, []).append(finding)
    return {key: by_slice(same) for key, same in by_metric.items()}


def _point(moment: TimelinePoint, same: Sequence[Finding] | None) -> _Point | None:
    return _Point(moment, lead := lead_among(same), gravest_status(same), baseline_of(lead)) if same else None


def _scale(low: float, high: float, start: float, end: float) -> Place:
    return lambda value: round(start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 1)


def _stretch(moments: Sequence[TimelinePoint]) -> str:
    return " to ".join(dict.fromkeys((moments[0].label, moments[-1].label)))


def _chart(metric: Metric, series: list[list[_Point | None]], x: Place, *, is_continuous: bool) -> Chart:
    def rank(points: list[_Point | None]) -> tuple[bool, bool]:
        return any(p and p.lead.slice for p in points), not any(p and p.status == "fail" for p in points)

    shown = sorted(series, key=rank)[:MAX_PANELS]
    bars = lines_of(metric)
    values = [v for points in shown for p in points if p for v in (p.lead.value, p.lead.low, p.lead.high, p.baseline)]
    ticks = round_ticks([value for value in values if value is not None] + bars, metric)
    y = _scale(ticks[0], ticks[-1], _BOTTOM, _TOP)
    return Chart(
        metric=metric,
        panels=[_panel(metric, points, x, y, is_continuous) for points in shown],
        left_out=len(series) - len(shown),
        ticks=[(y(tick), tick_label(tick, metric)) for tick in ticks],
        bars=[y(bar) for bar in bars],
    )


def _panel(metric: Metric, points: list[_Point | None], x: Place, y: Place, is_continuous: bool) -> Panel:
    present = [point for point in points if point]
    last = present[-1]
    interval = words.span(last.lead.low, last.lead.high, metric)
    figures = words.number(last.lead.value, metric) + (f" ({interval})" if interval else "")
    figures += "" if last is points[-1] else f" at {last.moment.label}"
    figures += "" if last.baseline is None else f"; baseline\N{NO-BREAK SPACE}{words.number(last.baseline, metric)}"
    baselines = [(x(p.moment.at), y(p.baseline)) for p in present if p.baseline is not None]
    if baselines:
        baselines = [(_LEFT, baselines[0][1]), *baselines, (_RIGHT, baselines[-1][1])]
    return Panel(
        who=last.lead.who,
        figures=figures,
        outcome=_outcome(present, is_continuous),
        fails=any(point.status == "fail" for point in present),
        line=_line(points, x, y),
        intervals="".join(
            f"M{x(p.moment.at)} {y(p.lead.low)}V{y(p.lead.high)}"
            for p in present
            if p.lead.low is not None and p.lead.high is not None
        ),
        baseline=_path(baselines),
        marks=[
            (x(p.moment.at), y(p.lead.value), p.status)
            for p in present
            if p.lead.value is not None and (len(points) <= _MAX_DOTS or p.status in ("fail", "review", "inconclusive"))
        ],
    )


def _outcome(points: Sequence[_Point], is_continuous: bool) -> str:
    """Says when a slice failed. In a continuous series, one failure lasts over many moments."""
    for status, claim in (
        ("fail", "Fails"),
        ("review", "To review"),
        ("inconclusive", "Inconclusive"),
        ("waived", "Waived"),
    ):
        if labels := [point.moment.label for point in points if point.status == status]:
            if is_continuous and labels[1:]:
                return f"{claim} from {labels[0]}" + ("" if points[-1].status == status else f", last at {labels[-1]}")
            return f"{claim}{f' {len(labels):,} times, first' if labels[1:] else ''} at {labels[0]}"
    if any(point.lead.reason_code == "undecided" for point in points):
        return "Left undecided"
    return "Too small to judge" if all(point.status == "directional" for point in points) else ""


def _line(points: Sequence[_Point | None], x: Place, y: Place) -> str:
    """Joins the values. A moment without one leaves a gap."""
    corners = [(x(p.moment.at), y(p.lead.value)) if p and p.lead.value is not None else None for p in points]
    return "".join(_path([corner for corner in stretch if corner]) for _, stretch in groupby(corners, bool))


def _path(corners: Sequence[tuple[float, float]]) -> str:
    # The step of no length lets a lone point show.
    return "M" + "L".join(f"{x} {y}" for x, y in corners) + "h0" if corners else ""
