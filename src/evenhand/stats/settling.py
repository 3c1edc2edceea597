"""How many more rows would settle a directional or borderline finding, if its value held."""

from math import ceil, log2

from evenhand.records import Finding, Metric
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.intervals import Z, effective_rows
from evenhand.stats.moments import Moments


def rows_to_be_judged(finding: Finding, threshold: float = 1.0) -> int:
    """`threshold` is the p-value that a paired test must be able to reach."""
    clusters = max(MIN_CLUSTERS, ceil(-log2(threshold)))
    return max(MIN_ROWS - finding.n, ceil((clusters - finding.clusters) * finding.n / finding.clusters), 0)


def rows_to_clear_a_bar(finding: Finding, metric: Metric, scores: Moments, bar: float) -> int | None:
    """Until the interval no longer covers it. None where the value is on the bar, so that no number would do."""
    assert finding.value is not None and finding.low is not None and finding.high is not None
    distance = abs(finding.value - bar)
    if distance < 1e-9:
        return None
    if metric.kind == "rate":
        growth = Z**2 * bar * (1 - bar) / distance**2 / effective_rows(scores)
    else:
        growth = (((finding.high if bar > finding.value else finding.low) - finding.value) / distance) ** 2
    return max(ceil(finding.n * (growth - 1)), 1)


def rows_to_catch(finding: Finding, harm: float, noise: float) -> int:
    """Until `harm` would be caught four times in five. `noise` is the smallest harm that is caught so today."""
    return max(ceil(finding.n * ((noise / harm) ** 2 - 1)), 1)
