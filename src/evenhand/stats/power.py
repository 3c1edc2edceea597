"""The smallest harm that a comparison would catch four times in five, and the rows that would settle a finding."""

from math import ceil, log2, sqrt

import numpy as np
from scipy import special

from evenhand.records import Finding, Metric
from evenhand.stats.intervals import Z, effective_rows
from evenhand.stats.moments import Moments

_POWER = 0.8
_Z_POWER = float(special.ndtri(_POWER))
_CANDIDATE_RISES = np.concatenate([np.arange(1, 100) / 10_000, np.arange(10, 1001) / 1000])


def detectable_shift(error: float, clusters: int, threshold: float, tolerance: float) -> float:
    """The smallest detectable shift of a score that moves alike in every row. `threshold` is the p-value to beat."""
    freedom = clusters - 1
    margin = float(special.stdtrit(freedom, _POWER)) * error
    return max(float(special.stdtrit(freedom, 1 - threshold)) * error, tolerance) + margin


def detectable_rise(differences: Moments, rows: int, threshold: float, tolerance: float) -> float | None:
    """The smallest detectable rise of a paired rate, if new events fall on the `rows` at random, beside today's noise.

    With no events a standard error is zero, yet the test still needs a dozen. So this follows the sign-flip
    statistic, total / sqrt(total of squares), whose mean and spread come from the delta method.
    """
    clusters = differences.clusters
    size = max(rows / clusters, 1.0)
    noise_2 = differences.squares * clusters / differences.size**2
    noise_4 = differences.fourths * clusters**3 / differences.size**4

    rise = _CANDIDATE_RISES
    flag_variance = rise * (1 - rise)
    events_2 = flag_variance / size
    events_3 = flag_variance * (1 - 2 * rise) / size**2
    events_4 = flag_variance * (1 + 3 * (size - 2) * flag_variance) / size**3

    variance = noise_2 + events_2
    mean_square = variance + rise**2
    covariance = events_3 + 2 * rise * variance
    fourth_moment = noise_4 + 6 * noise_2 * events_2 + events_4
    variance_of_square = fourth_moment - variance**2 + 4 * rise * events_3 + 4 * rise**2 * variance
    slope = rise / (2 * mean_square)
    spread = np.sqrt(np.maximum(variance - 2 * slope * covariance + slope**2 * variance_of_square, 0) / mean_square)

    critical = min(float(special.ndtri(1 - threshold)), sqrt(clusters))
    critical = max(critical, sqrt(ceil(-log2(threshold)))) if noise_2 == 0 else critical
    significant = rise * np.sqrt(clusters / mean_square) - _Z_POWER * spread >= critical - 1e-9
    large_enough = rise - _Z_POWER * np.sqrt(variance / clusters) > tolerance
    caught = rise[significant & large_enough]
    return float(caught[0]) if len(caught) else None


def detectable_rate_gap(group: Moments, rest: Moments, sign: int, threshold: float, tolerance: float) -> float | None:
    """The smallest detectable gap between two unpaired rates, by the normal approximation with a term for skew."""
    group_rows, rest_rows = effective_rows(group), effective_rows(rest)
    before = rest.mean if sign > 0 else 1 - rest.mean
    gap = _CANDIDATE_RISES[before + _CANDIDATE_RISES <= 1]
    after = before + gap
    pooled = (after * group_rows + before * rest_rows) / (group_rows + rest_rows)
    quantile, scale = float(special.ndtri(1 - threshold)), 1 / group_rows + 1 / rest_rows
    skew_term = np.maximum((quantile**2 - 1) / 6 * (1 - 2 * pooled) * (1 / group_rows - 1 / rest_rows), 0)
    critical = quantile * np.sqrt(pooled * (1 - pooled) * scale) + skew_term + scale / 2
    margin = _Z_POWER * np.sqrt(after * (1 - after) / group_rows + max(before * (1 - before), 0) / rest_rows)
    caught = gap[gap - margin >= np.maximum(critical, tolerance)]
    return float(caught[0]) if len(caught) else None


def rows_to_clear_a_bar(finding: Finding, metric: Metric, scores: Moments, bar: float) -> int | None:
    """How many more rows would take the interval off the bar, if the value held. None for a value on the bar."""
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
    """How many more rows would catch `harm` four times in five. `noise` is the smallest harm caught so today."""
    return max(ceil(finding.n * ((noise / harm) ** 2 - 1)), 1)
