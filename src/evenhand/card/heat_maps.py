"""Intersections as a grid of shaded cells, with each group alone in the margins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evenhand.card.checklist import is_intersection
from evenhand.card.plots import Plot, Row
from evenhand.records import Metric, Report

Group = tuple[str, str | None]
SHADES = 5
_MAX_MAPS, _MAX_GROUPS = 12, 16
# So that differences within the tolerance do not use up the whole scale.
_LEAST_SPAN_IN_TOLERANCES = 5


@dataclass(frozen=True)
class HeatMap:
    metric: Metric
    columns: list[Group | None]
    """None is the margin."""
    rows: list[tuple[Group | None, list[tuple[Row, int | None] | None]]]
    """Each cell's figures, and its shade from 0 for the best. One too small to judge has none."""
    is_cut: bool


def heat_maps_of(report: Report, plots: Sequence[Plot]) -> list[HeatMap]:
    ordered = sorted((plot for plot in plots if plot.is_judged), key=lambda plot: not plot.needs_attention)
    return [found for plot in ordered for found in _heat_map(report, plot)][:_MAX_MAPS]


def _heat_map(report: Report, plot: Plot) -> Iterator[HeatMap]:
    metric = plot.metric
    scored = {
        frozenset(row.finding.slice.items()): row for row in plot.rows if row.model and not row.finding.discovered
    }

    def harm(row: Row) -> float:
        return metric.badness(row.finding.value or 0.0)

    pairs = (row for row in scored.values() if len(row.finding.slice) == 2)
    crossed = [row for row in pairs if is_intersection([*row.finding.slice], report, metric.suite)]
    if len(crossed) < 2:
        return
    sides: list[list[Group | None]] = []
    is_cut = False
    for side in (0, 1):
        worst_first = sorted(crossed, key=lambda row: (row.status != "fail", -harm(row)))
        groups = list(dict.fromkeys([*row.finding.slice.items()][side] for row in worst_first))
        is_cut = is_cut or len(groups) > _MAX_GROUPS
        sides.append([*sorted(groups[:_MAX_GROUPS], key=str)])
    for margin, other in (sides, sides[::-1]):
        if any(frozenset([group]) in scored for group in other if group):
            margin.append(None)
    cells = [[scored.get(frozenset(filter(None, (down, across)))) for across in sides[1]] for down in sides[0]]
    # A tiny slice is often the most extreme, and would stretch the scale.
    harms = {id(row): harm(row) for line in cells for row in line if row and row.status != "directional"}
    best = min(harms.values(), default=0.0)
    span = max(max(harms.values(), default=0.0) - best, _LEAST_SPAN_IN_TOLERANCES * metric.tolerance, 1e-12)
    shades = {key: min(int(SHADES * (size - best) / span), SHADES - 1) for key, size in harms.items()}
    shaded = [[(row, shades.get(id(row))) if row else None for row in line] for line in cells]
    yield HeatMap(metric, sides[1], list(zip(sides[0], shaded, strict=True)), is_cut)
