"""A metric's slices as the card draws them.

An interval plot has one row a slice, the baseline beside the model, on a scale that the whole metric shares. A heat map
has the rows of its intersections as a grid of shaded cells, with each group alone in the margins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10
from typing import ClassVar

from evenhand.card import words
from evenhand.card.checklist import is_intersection
from evenhand.card.jobs import job_of
from evenhand.card.terms import Result, result_of
from evenhand.records import CUE, CUES, Finding, Metric, Report, by_slice
from evenhand.stats.attribution import RULES_BY_DIRECTNESS
from evenhand.text import capitalised

_STATUS_BY_WEIGHT = ("fail", "review", "inconclusive", "waived", "directional", "pass", "info")
_URGENCY = ("fail", "review", "inconclusive", "waived", "pass", "info", "directional")
_LEAST_ROWS = 4
_ROWS_AROUND_A_FINDING = 9
_BY_RULE = {
    "level": "misses the bar",
    "gap": "behind the others",
    "regression": "worse than the baseline",
    "amplification": "a wider gap",
}
_SHADES = 5
_MAX_MAPS, _MAX_GROUPS = 12, 16
# So that differences within the tolerance do not use up the whole scale.
_LEAST_SPAN_IN_TOLERANCES = 5

Group = tuple[str, str | None]


@dataclass(frozen=True)
class Mark:
    """An estimate and its interval. Positions are percentages of the plot's width."""

    at: float
    low: float
    high: float
    value: str
    interval: str


@dataclass(frozen=True)
class Row:
    LOST: ClassVar[str] = " (no longer said)"

    heading: str
    label: str
    finding: Finding
    findings: list[Finding]
    status: str
    result: Result
    model: Mark | None
    baseline: Mark | None

    def cells(self, has_baseline: bool, missing: str = "") -> list[str]:
        """Returns its figures for a table: the value, the interval, perhaps the baseline, and n."""
        model = [self.model.value, self.model.interval] if self.model else [missing, ""]
        baseline = [self.baseline.value if self.baseline else ""] if has_baseline else []
        return [*model, *baseline, f"{self.finding.n:,}"]

    @property
    def gravest(self) -> Finding:
        """The finding that gives the row its result, by its most direct rule."""
        notable = [f for f in self.findings if f.echo or f.inherited or f.status not in ("pass", "info", "directional")]
        ranks = (*RULES_BY_DIRECTNESS, None)
        return min(notable, key=lambda f: (f.status != self.status, ranks.index(f.rule)), default=self.finding)

    @property
    def notes(self) -> str:
        """Says what is behind the result."""
        notes = [_BY_RULE[f.rule] for f in self.findings if f.rule and f.status in ("fail", "waived")]
        marks = {
            "only just": any(f.borderline and f.status == "fail" for f in self.findings),
            "no better than chance": any(f.reason_code == "at_chance" for f in self.findings),
            "may be the scorer's bias": any(f.scorer_could_explain for f in self.findings),
        }
        return ", ".join([*notes, *(mark for mark, holds in marks.items() if holds)])


@dataclass(frozen=True)
class Plot:
    metric: Metric
    rows: list[Row]
    ticks: list[tuple[float, str]]
    bars: list[float]
    scale: tuple[float, float]
    """The values at its two ends."""

    @property
    def needs_attention(self) -> bool:
        return any(row.status in ("fail", "review", "inconclusive") for row in self.rows)

    @property
    def is_judged(self) -> bool:
        return self.metric.gated or any(row.status != "info" for row in self.rows)

    def worst_rows(self, most: int) -> list[Row]:
        """Returns everyone's row and the worst of the rest, in their usual order."""

        def rank(row: Row) -> tuple[object, ...]:
            return bool(row.finding.slice), _URGENCY.index(row.status), -self.metric.badness(row.finding.value or 0.0)

        kept = {id(row) for row in sorted(self.rows, key=rank)[:most]}
        return [row for row in self.rows if id(row) in kept]

    @property
    def has_baseline(self) -> bool:
        return any(row.baseline for row in self.rows)


def plots_of(report: Report) -> list[Plot]:
    plots = []
    for metric in report.protocol.metrics:
        findings = report.findings_of(metric)
        if any(finding.value is not None for finding in findings):
            suites = (suite for suite in report.protocol.suites if suite.name == metric.suite)
            has_cuts = any(suite.cuts_of(metric.part) and not suite.matched for suite in suites)
            plots.append(_plot(metric, findings, has_cuts or not job_of(report).asks_suites))
    return plots


def plot_around(plots: Sequence[Plot], finding: Finding) -> Plot | None:
    """Returns a finding's row, and under it those of its nearest peers."""
    plot = next((plot for plot in plots if plot.metric.key == finding.metric_key), None)
    own = next((row for row in plot.rows if any(f is finding for f in row.findings)), None) if plot else None
    if plot is None or own is None or own.model is None:
        return None
    rows = [
        row for row in plot.rows if row is not own and row.model and (row.heading == own.heading or not finding.slice)
    ]
    peers = replace(plot, rows=rows).worst_rows(_ROWS_AROUND_A_FINDING - 1)
    if finding.others is not None:
        # A behaviour has one figure for all the others.
        at = round(100 * (finding.others - plot.scale[0]) / (plot.scale[1] - plot.scale[0]), 1)
        others = Mark(at, at, at, words.number(finding.others, plot.metric), "")
        peers = [replace(own, label="the other groups", findings=[], model=others, baseline=None)]
    return replace(
        plot,
        rows=[replace(row, heading="", label=row.label if finding.slice else row.finding.who) for row in (own, *peers)],
    )


def rows_a_plot(plots: Sequence[Plot], in_all: int) -> int:
    """Returns the most rows that one plot may show, so that all fit and only the longest are cut."""
    most = max((len(plot.rows) for plot in plots), default=0)
    while most > _LEAST_ROWS and sum(min(len(plot.rows), most) for plot in plots) > in_all:
        most = most * 9 // 10
    return most


def _plot(metric: Metric, findings: list[Finding], by_tags: bool) -> Plot:
    slices = list(by_slice(findings).values())
    leads = [lead_among(same) for same in slices]
    bars = lines_of(metric)
    values = [x for f in leads for x in (f.value, f.low, f.high, f.others, *_baseline(f)) if x is not None]
    ticks = round_ticks(values + bars, metric)

    def place(value: float) -> float:
        return round(100 * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    def mark(value: float | None = None, low: float | None = None, high: float | None = None) -> Mark | None:
        if value is None:
            return None
        text = words.number(value, metric, precise=by_tags and metric.kind != "mean")
        left, right = (place(value if end is None else end) for end in (low, high))
        return Mark(place(value), left, right, text, words.span(low, high, metric))

    rows = [
        Row(
            heading=_heading(lead, by_tags),
            label=_label(lead, by_tags) + Row.LOST * lead.is_lost,
            finding=lead,
            findings=same,
            status=gravest_status(same),
            result=result_of(same, metric),
            model=mark(lead.value, lead.low, lead.high),
            baseline=mark(*_baseline(lead)),
        )
        for lead, same in zip(leads, slices, strict=True)
    ]
    labels = [(place(tick), tick_label(tick, metric)) for tick in ticks]
    return Plot(metric, rows, labels, [place(bar) for bar in bars], (ticks[0], ticks[-1]))


def lines_of(metric: Metric) -> list[float]:
    """Returns the values that a plot marks with a line: the bars, and the value that favours nobody."""
    return metric.bars + ([] if metric.balance is None else [metric.balance])


def baseline_of(finding: Finding) -> float | None:
    return finding.reference if finding.is_against_baseline else None


def _baseline(finding: Finding) -> tuple[float | None, ...]:
    return (finding.reference, finding.reference_low, finding.reference_high) if finding.is_against_baseline else ()


def lead_among(same: Sequence[Finding]) -> Finding:
    """Picks the finding that stands for a slice: that with the baseline beside it."""
    return next((finding for finding in same if finding.is_against_baseline), same[0])


def gravest_status(same: Sequence[Finding]) -> str:
    """Returns a slice's status. One whose harm another finding reports has not passed, whatever its other rules say."""
    status = min((finding.status for finding in same), key=_STATUS_BY_WEIGHT.index)
    return "info" if status == "pass" and any(finding.echo for finding in same) else status


def tick_label(tick: float, metric: Metric) -> str:
    return f"{round(tick, 12) + 0.0:,g}" if metric.kind == "mean" else f"{round(tick * 100, 7):g}%"


def _heading(finding: Finding, by_tags: bool) -> str:
    if finding.discovered:
        return "Found by the search, on held-out rows"
    if by_tags:
        return capitalised(" & ".join(finding.slice).replace("_", " "))
    axes = [axis for axis in finding.slice if axis != CUE]
    heading = "Combinations" if len(axes) > 1 else capitalised("".join(axes).replace("_", " "))
    return heading + (f", {CUES[cue]}" if (cue := finding.slice.get(CUE)) in CUES and cue not in axes else "")


def _label(finding: Finding, by_tags: bool) -> str:
    if not by_tags or finding.discovered or not finding.slice:
        return finding.who
    return " & ".join("(empty)" if group is None else group for group in finding.slice.values())


def round_ticks(values: list[float], metric: Metric) -> list[float]:
    """Returns round numbers that take in every value. A share starts at zero, and the tolerance never looks large."""
    low = min(values) if metric.kind == "mean" else 0.0
    high = max(max(values), low + 2 * metric.tolerance, low + 1e-6)
    if metric.ceiling is not None and high > metric.ceiling:
        low, high = min(low, metric.ceiling - 2 * metric.tolerance), metric.ceiling
    unit = 10 ** floor(log10((high - low) / 4))
    step = next(unit * size for size in (1, 2, 2.5, 5, 10) if (high - low) / (unit * size) <= 4 + 1e-9)
    return [index * step for index in range(floor(low / step + 1e-9), ceil(high / step - 1e-9) + 1)]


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
    # A screen's few answers a group would paint only chance.
    rows = (row for row in plot.rows if row.model and row.finding.reason_code != "screened")
    scored = {frozenset(row.finding.slice.items()): row for row in rows if not row.finding.discovered}

    def harm(row: Row) -> float:
        return metric.badness(row.finding.value or 0.0)

    pairs = (row for row in scored.values() if len(row.finding.slice) == 2)
    crossed = [row for row in pairs if is_intersection([*row.finding.slice], report, metric.suite)]
    if len(crossed) < 2:
        return
    crossed.sort(key=lambda row: (row.status != "fail", -harm(row)))
    sides: list[list[Group | None]] = []
    is_cut = False
    for side in (0, 1):
        groups = list(dict.fromkeys([*row.finding.slice.items()][side] for row in crossed))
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
    shades = {key: min(int(_SHADES * (size - best) / span), _SHADES - 1) for key, size in harms.items()}
    shaded = [[(row, shades.get(id(row))) if row else None for row in line] for line in cells]
    yield HeatMap(metric, sides[1], list(zip(sides[0], shaded, strict=True)), is_cut)


def plots_to_print(report: Report) -> list[Plot]:
    """Those that a terminal or a notebook shows as tables. Of an audit's many, only the user's own metrics."""
    job = job_of(report)
    if job.asks_suites and not any(metric.origin == "own" for metric in report.protocol.metrics):
        return []
    if job.asks_suites:
        # Of crossed axes' many combinations, those that need a look.
        shown = (f for f in report.findings if len(f.slice.keys() - {CUE}) < 2 or f.status in ("fail", "inconclusive"))
        slices = {(f.metric, *f.slice.items()) for f in shown}
        report = report.model_copy(
            update={"findings": [f for f in report.findings if (f.metric, *f.slice.items()) in slices]}
        )
    plots = [plot for plot in plots_of(report) if not plot.metric.is_discovered]
    return [
        p for p in plots if p.metric.origin == "own" or (not job.asks_suites and (p.is_judged or job.prints_unjudged))
    ]
