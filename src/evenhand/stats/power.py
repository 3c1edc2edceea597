"""The smallest harm that a comparison would catch four times in five, and the rows that would settle a finding."""

from math import ceil, log2, sqrt

import numpy as np
from scipy import special

from evenhand.records import Finding, Metric
from evenhand.stats.intervals import Z, effective_rows
from evenhand.stats.moments import Moments

_POWER = 0.8
_Z_POWER = float(special.ndtri(_POWER))
# About how far a group must stand out, in standard errors, to outlast the first round of a screen, and the last.
_Z_TO_GO_ON, _Z_TO_BE_SUSPECTED = 0.7, 2.5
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


def detectable_after_a_screen(
    metric: Metric, noise: float, prompts: tuple[float, float, float], models: int, threshold: float
) -> float | None:
    """The smallest harm to one group that gets through a screen's rounds, and then through its test.

    Args:
        metric: What is measured.
        noise: The spread of one answer around those of the other groups.
        prompts: Those that a group is scored on in the first round, in all rounds at most, and as a suspect.
        models: 2 where there is a baseline.
        threshold: The p-value to beat.
    """
    first, screened, confirming = prompts
    if confirming < ceil(-log2(threshold)):
        return None
    harm = _CANDIDATE_RISES
    # Flags that a harm sets at random are noise themselves.
    added = np.minimum(harm * (1 - harm), max(0.25 - noise**2, 0.0)) if metric.kind == "rate" else 0.0 * harm
    # A gap has the noise of two peers too, and a change that of the baseline.
    tested = noise**2 * (1.5 * models if metric.gaps_only else max(1.5, models))
    steps = (
        (first, _Z_TO_GO_ON * noise, noise**2),
        (screened, _Z_TO_BE_SUSPECTED * noise, noise**2),
        (confirming, special.ndtri(1 - threshold) * np.sqrt(tested + added + harm**2), tested),
        (confirming, metric.tolerance * sqrt(confirming), tested),
    )
    chances = (special.ndtr((harm * sqrt(n) - bar) / np.sqrt(usual + added + 1e-12)) for n, bar, usual in steps)
    # However rare the flag is otherwise, the first round must meet it once.
    is_met = 1 - (1 - harm) ** first if metric.kind == "rate" else 1.0
    caught = harm[is_met * np.prod(list(chances), axis=0) >= _POWER]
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
