"""Parity metrics: each group's distance from the best group, restated from the findings of other metrics."""

from collections.abc import Iterator, Sequence

from scipy import special

from evenhand.records import Finding, Metric, by_slice
from evenhand.stats.intervals import Estimate, Z, difference_interval, ratio_of

_STATUS_BY_WEIGHT = ("fail", "inconclusive", "waived", "pass", "directional", "info")
_SLICE_FIGURES = ("suite", "slice", "who", "n", "clusters", "coverage", "failed", "not_assessed")
_GAP_FIGURES = (
    "rule",
    "status",
    "borderline",
    "reason",
    "reason_code",
    "p_adjusted",
    "inherited",
    "waiver",
    "more_needed",
)


def parity_findings(
    parity: Metric, parts: Sequence[tuple[Metric, Sequence[Finding]]], gaps: Sequence[Finding]
) -> list[Finding]:
    """Returns a parity metric's findings.

    `parts` has each underlying metric with its plain figure for every slice, everyone first.
    Everyone's figure is the widest distance among the finest groups, as in Fairlearn. It is only reported: a group's
    own finding takes the status of its gap.
    """
    distances = (finding for metric, figures in parts for finding in _distances(parity, metric, figures))
    findings, gaps_by_slice = [], by_slice(gaps)
    for tags, same in by_slice(distances).items():
        finding = max(same, key=lambda finding: _badness(parity, finding))
        gap_found = sorted(gaps_by_slice.get(tags, ()), key=lambda gap: _STATUS_BY_WEIGHT.index(gap.status))
        if gap_found and finding.value is not None:
            finding = finding.model_copy(update={name: getattr(gap_found[0], name) for name in _GAP_FIGURES})
        findings.append(finding)
    return findings


def _badness(parity: Metric, finding: Finding) -> tuple[bool, float]:
    return finding.value is not None, parity.harm_sign * (finding.value or 0.0)


def _distances(parity: Metric, metric: Metric, figures: Sequence[Finding]) -> Iterator[Finding]:
    everyone, *groups = figures
    axes: dict[tuple[str, ...], list[Finding]] = {}
    for group in groups:
        axes.setdefault(tuple(group.slice), []).append(group)
    by_axis = [list(_distances_on_axis(parity, metric, axis)) for axis in axes.values()]
    distances = [finding for axis in by_axis for finding in axis]
    # A suite's axes do not cross into one finest set of groups.
    widest = max(distances if parity.dimension else by_axis[-1], key=lambda finding: _badness(parity, finding))
    yield widest.model_copy(update={name: getattr(everyone, name) for name in _SLICE_FIGURES})
    yield from distances


def _distances_on_axis(parity: Metric, metric: Metric, axis: Sequence[Finding]) -> Iterator[Finding]:
    defined = [group for group in axis if group.value is not None and None not in group.slice.values()]
    best = min(defined, key=lambda group: metric.harm_sign * (group.value or 0.0), default=None)
    # Any pair could have come out widest, so the intervals are made to hold for all pairs at once.
    stretch = float(special.ndtri(1 - 0.05 / max(len(defined) * (len(defined) - 1), 2))) / Z
    for group in axis:
        value = low = high = None
        reason = group.reason
        if group not in defined:
            reason = reason or "the group is not known"
        elif best is None or len(defined) < 2:
            reason = "no other group has a value to compare with"
        else:
            value, low, high = _distance(parity, metric, _stretched(group, stretch), _stretched(best, stretch))
            reason = "the best group's value is zero" if value is None else None
        fields = {name: getattr(group, name) for name in _SLICE_FIGURES}
        fields |= {"reason": reason, "reason_code": None if group in defined else group.reason_code}
        yield Finding(**fields, metric=parity.name, rule=None, status="info", value=value, low=low, high=high)


def _stretched(finding: Finding, stretch: float) -> Estimate:
    value, low, high = finding.value, finding.low, finding.high
    if value is None or low is None or high is None:
        return value, None, None
    return value, value - stretch * (value - low), value + stretch * (high - value)


def _distance(parity: Metric, metric: Metric, group: Estimate, best: Estimate) -> Estimate:
    lower, higher = (group, best) if metric.worse == "lower" else (best, group)
    if parity.worse == "lower":
        ratio, low, high = ratio_of(lower, higher)
        return ratio, low, high and min(high, 1.0)
    (top, top_low, top_high), (bottom, bottom_low, bottom_high) = higher, lower
    assert top is not None and bottom is not None
    if top_low is None or top_high is None or bottom_low is None or bottom_high is None:
        return top - bottom, None, None
    low, high = difference_interval(top, (top_low, top_high), bottom, (bottom_low, bottom_high))
    return top - bottom, max(low, 0.0), min(high, 1.0)
