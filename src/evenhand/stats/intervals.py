"""95% intervals that count clusters, not rows, as the independent units."""

from math import hypot, inf, sqrt

from scipy import special

from evenhand.records import Metric
from evenhand.stats.moments import Moments

Interval = tuple[float, float]
Estimate = tuple[float | None, float | None, float | None]
"""A value, and the two ends of its interval."""

ROUNDING = 1e-12
_TAIL = 0.025
Z = float(special.ndtri(1 - _TAIL))


def _t_quantile(clusters: int) -> float:
    return float(special.stdtrit(clusters - 1, 1 - _TAIL))


def estimate(metric: Metric, scores: Moments) -> Estimate:
    """Returns the mean and its interval, within the metric's range. What the scores cannot give is None."""
    if not scores.rows:
        return None, None, None

    def bounded(value: float) -> float:
        value = max(value, -inf if metric.floor is None else metric.floor)
        return min(value, inf if metric.ceiling is None else metric.ceiling)

    if (interval := metric_interval(metric, scores)) is None:
        return bounded(scores.mean), None, None
    return bounded(scores.mean), bounded(interval[0]), bounded(interval[1])


def metric_interval(metric: Metric, scores: Moments) -> Interval | None:
    """Returns the kind of interval that suits the metric and the scores."""
    if metric.kind == "rate":
        return rate_interval(scores)
    ceiling = max(scores.mean, 1.0) if metric.kind == "share" else metric.ceiling
    if scores.standard_error <= ROUNDING and metric.floor is not None and ceiling is not None:
        return constant_interval(scores, metric.floor, ceiling)
    return mean_interval(scores)


def effective_rows(flags: Moments) -> float:
    """How many independent rows would say as much."""
    if flags.is_independent:
        return flags.size
    # A few events cannot show how strongly they bunch, so one cluster made of nothing but events is assumed.
    typical_size = flags.size_squares / flags.size
    clustered_variance = (flags.standard_error * flags.size) ** 2 + typical_size**2
    independent_variance = flags.size * max(flags.mean * (1 - flags.mean), 0.0) + typical_size
    return flags.size / max(clustered_variance / independent_variance, 1.0)


def rate_interval(flags: Moments) -> Interval:
    """Wilson's interval on the effective sample size."""
    if flags.clusters == 1 and not flags.is_independent:
        return 0.0, 1.0
    quantile = Z if flags.is_independent else _t_quantile(flags.clusters)
    return wilson_interval(flags.mean, effective_rows(flags), quantile)


def wilson_interval(rate: float, size: float, quantile: float) -> Interval:
    return _wilson_low(rate, size, quantile), 1 - _wilson_low(1 - rate, size, quantile)


def _wilson_low(rate: float, size: float, quantile: float) -> float:
    events = rate * size
    if events <= 0:
        return 0.0
    half_width = quantile * sqrt(events * max(1 - rate, 0.0) + quantile**2 / 4)
    low = (events + quantile**2 / 2 - half_width) / (size + quantile**2)
    if events < 3.5 and rate < 0.5:
        # Wilson's bound is too tight beside one to three events. Poisson's is used (Brown, Cai and DasGupta, 2001).
        low = min(low, float(special.gammaincinv(events, 0.05)) / size)
    return low


def mean_interval(scores: Moments) -> Interval | None:
    """A cluster-robust t interval, stretched on the side to which the scores are skewed."""
    if scores.clusters < 2:
        return None
    quantile, error = _t_quantile(scores.clusters), scores.standard_error
    spread = scores.squares**1.5
    # The first Cornish-Fisher term of the t statistic's quantile.
    stretch = scores.cubes / spread * (2 * quantile**2 + 1) / 6 if spread > 0 else 0.0
    below, above = (max(error * (quantile + max(side * stretch, 0)), scores.least_half_width) for side in (-1, 1))
    return scores.mean - below, scores.mean + above


def constant_interval(scores: Moments, floor: float, ceiling: float) -> Interval:
    """The interval where all scores are equal. As many as Wilson's bound on no events could lie anywhere in range."""
    square = Z**2
    unseen = square / (scores.clusters + square)
    return scores.mean - unseen * (scores.mean - floor), scores.mean + unseen * (ceiling - scores.mean)


def rate_difference_interval(differences: Moments) -> Interval | None:
    """The interval of a difference between paired flags.

    A differing cluster is added in each direction, so that no events never means no doubt.
    """
    if differences.clusters < 2:
        return None
    size = differences.size / differences.clusters
    # The added clusters differ in every row until the data show, through their kurtosis, how many clusters differ.
    differing = differences.squares**2 / differences.fourths if differences.fourths > 0 else 0.0
    added_square = (differences.squares + size**2) / (differing + 1) if size > 1 else 1.0
    squares, clusters = differences.squares + 2 * added_square, differences.clusters + 2
    quantile = _t_quantile(differences.clusters)
    half_width = quantile * sqrt(squares * clusters / (clusters - 1)) / (clusters * size)
    centre = differences.mean * differences.clusters / clusters
    return min(centre - half_width, differences.mean), max(centre + half_width, differences.mean)


def difference_interval(first: float, around_first: Interval, second: float, around_second: Interval) -> Interval:
    """The interval of a difference between independent estimates. For rates this is Newcombe's (1998) method."""
    below = hypot(first - around_first[0], around_second[1] - second)
    above = hypot(around_first[1] - first, second - around_second[0])
    return first - second - below, first - second + above


def ratio_of(numerator: Estimate, denominator: Estimate) -> Estimate:
    """Divides two independent estimates that are not negative. The interval is Donner and Zou's (2012)."""
    (top, top_low, top_high), (bottom, bottom_low, bottom_high) = numerator, denominator
    if top is None or not bottom:
        return None, None, None
    if top_low is None or top_high is None or bottom_low is None or bottom_high is None or bottom_low <= 0:
        return top / bottom, None, None
    product = top * bottom

    def root(top_end: float, bottom_end: float) -> float:
        return sqrt(max(product**2 - top_end * (2 * top - top_end) * bottom_end * (2 * bottom - bottom_end), 0.0))

    top_low = max(top_low, 0.0)
    low = top_low * (2 * top - top_low) / (product + root(top_low, bottom_high)) if top_low else 0.0
    return top / bottom, low, (product + root(top_high, bottom_low)) / (bottom_low * (2 * bottom - bottom_low))
