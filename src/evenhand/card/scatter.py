"""One metric against another, such as fairness against performance: a point a slice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evenhand.card import words
from evenhand.card.plots import baseline_of, round_ticks
from evenhand.records import Finding, Metric, Report

_MAX_LABELLED = 3
_LEAST_SPAN = 0.2

Position = tuple[float, float]


@dataclass(frozen=True)
class Point:
    """One slice. Positions are shares of the plot's width and height."""

    label: str
    is_main: bool
    hint: str
    model: Position
    baseline: Position | None


@dataclass(frozen=True)
class Scatter:
    across: Metric
    up: Metric
    ticks_across: list[tuple[float, str]]
    ticks_up: list[tuple[float, str]]
    points: list[Point]
    small_points: str
    """What the unlabelled points stand for."""


def scatters_of(report: Report) -> Iterator[Scatter]:
    by_key = {metric.key: metric for metric in report.protocol.metrics}
    for up in report.protocol.metrics:
        if up.plotted_against:
            across = by_key[up.suite, up.plotted_against]
            xs, ys = (_figures(report, metric) for metric in (across, up))
            if pairs := [(xs[tags], y) for tags, y in ys.items() if tags in xs]:
                yield _scatter(across, up, pairs)


def _figures(report: Report, metric: Metric) -> dict[object, Finding]:
    scored = [finding for finding in report.findings_of(metric) if finding.value is not None]
    return {tuple(f.slice.items()): f for f in sorted(scored, key=lambda f: f.is_against_baseline)}


def _scatter(across: Metric, up: Metric, pairs: Sequence[tuple[Finding, Finding]]) -> Scatter:
    scales = []
    for side, metric in enumerate((across, up)):
        values = [v for pair in pairs for v in (pair[side].value, baseline_of(pair[side])) if v is not None]
        scales.append(round_ticks([*values, max(max(values) - _LEAST_SPAN, 0.0), max(*values, _LEAST_SPAN)], metric))

    def place(value: float, side: int) -> float:
        return round((value - scales[side][0]) / (scales[side][-1] - scales[side][0]), 4)

    def position(x: float | None, y: float | None) -> Position | None:
        return None if x is None or y is None else (place(x, 0), place(y, 1))

    names = [tuple(y.slice) for _, y in pairs]
    small = {name for name in names if names.count(name) > _MAX_LABELLED}
    # Everyone together is left out where the labelled slices stand in for it.
    has_main = any(name and name not in small for name in names)
    points = [
        Point(
            label=", ".join(f"{name} {value}" for name, value in y.slice.items()) or "all",
            is_main=tuple(y.slice) not in small,
            hint=f"{y.who}: {words.number(x.value, across)} across, {words.number(y.value, up)} up",
            model=model,
            baseline=position(baseline_of(x), baseline_of(y)),
        )
        for x, y in pairs
        if (y.slice or not has_main) and (model := position(x.value, y.value))
    ]
    ticks = [[(place(tick, side), f"{round(tick, 12):g}") for tick in scales[side]] for side in (0, 1)]
    about = " or ".join(" & ".join(name) for name in sorted(small))
    return Scatter(across, up, ticks[0], ticks[1], sorted(points, key=lambda point: point.is_main), about)
