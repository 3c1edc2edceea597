"""One-sided tests. Permutation tests are worked out by convolution, so that small p-values need no random draws."""

from collections.abc import Sequence
from math import isqrt, sqrt

import numpy as np
from scipy import special

from evenhand.stats.moments import Floats, Indices, Moments

ALPHA = 0.05
_LATTICE_POINTS = 2048
_SIGN_LATTICE_POINTS = 2**15
_MAX_CLUSTERS_CONVOLVED = 500
_NEGLIGIBLE = 1e-12


def sign_flip_p(differences: Floats) -> float:
    """The chance of a total this high if each cluster's difference were as likely to have the other sign."""
    differences = differences[np.abs(differences) > _NEGLIGIBLE]
    sizes = np.abs(differences)
    if not len(sizes):
        return 1.0
    step = _common_step(sizes)
    if len(sizes) > _MAX_CLUSTERS_CONVOLVED:
        return _gamma_tail((float(differences.sum()) - (step or 0.0)) / float(np.linalg.norm(differences)), 0.0)
    if step and sizes.sum() / step * len(sizes) <= _SIGN_LATTICE_POINTS:
        # Counts tie often, and ties waste power. Of two equal totals, that with more clusters worse off ranks higher.
        points = np.rint(sizes / step).astype(np.intp) * (len(sizes) + 1) + 1
    else:
        # Rounding ignores the signs, so the test on the rounded values is still exact.
        points = np.rint(sizes / sizes.sum() * _SIGN_LATTICE_POINTS).astype(np.intp)
    points //= np.gcd.reduce(points)
    distribution, reach = np.zeros(int(points.sum()) + 1), 1
    distribution[0] = 1.0
    for shift in np.sort(points).tolist():
        distribution[shift : shift + reach] += distribution[:reach].copy()
        reach += shift
    return float(distribution[points[differences > 0].sum() :].sum()) / 2.0 ** len(points)


def relabelling_p(choices: Floats) -> float:
    """The chance that one value drawn from each row adds up to at least the first column's total.

    A row is a cluster, and holds what the statistic would be under each labelling. NaN marks no such labelling.
    """
    offsets = choices - np.nanmin(choices, axis=1, keepdims=True)
    offsets = offsets[np.nanmax(offsets, axis=1) > _NEGLIGIBLE]
    if not len(offsets):
        return 1.0
    step = _common_step(offsets)
    if len(offsets) > _MAX_CLUSTERS_CONVOLVED:
        centred = offsets - np.nanmean(offsets, axis=1, keepdims=True)
        deviation = float(np.nanmean(centred**2, axis=1).sum()) ** 0.5
        skew = float(np.nanmean(centred**3, axis=1).sum()) / deviation**3
        return _gamma_tail((float(centred[:, 0].sum()) - (step or 0.0) / 2) / deviation, skew)
    widest_total = float(np.nanmax(offsets, axis=1).sum())
    if step is None or widest_total / step > 4 * _LATTICE_POINTS:
        # Rounding ignores the labels, so the test on the rounded values is still exact.
        step = widest_total / max(_LATTICE_POINTS, 16 * len(offsets))
    points = np.rint(offsets / step)
    rows, columns = np.nonzero(~np.isnan(points))
    chances = np.zeros((len(points), int(np.nanmax(points)) + 1))
    np.add.at(chances, (rows, points[rows, columns].astype(np.intp)), 1.0)
    chances /= chances.sum(axis=1, keepdims=True)
    distribution = np.ones(1)
    for row, last in zip(chances, np.nanmax(points, axis=1).astype(np.intp), strict=True):
        distribution = np.convolve(distribution, row[: last + 1])
    return min(float(distribution[int(points[:, 0].sum()) :].sum()), 1.0)


def _common_step(offsets: Floats) -> float | None:
    """The spacing of values that lie on a lattice, as counts do."""
    values = offsets[offsets > _NEGLIGIBLE]
    step = float(values.min())
    multiples = values / step
    return step if np.abs(multiples - np.rint(multiples)).max() < 1e-6 else None


def two_sample_p(group: Moments, rest: Moments, sign: int, *, are_flags: bool) -> float:
    """The chance of `group` lying this far beyond `rest`, in the direction of `sign`, where nothing pairs them."""
    if are_flags and group.is_independent and rest.is_independent:
        return fisher_p(group, rest, sign)
    # Shuffling the clusters between the two allows for skew and rare events, but not for one that merely varies
    # more. Welch's test is the other way round. A gap has to pass both.
    return max(_shuffle_p(group, rest, sign, 0.5 if are_flags else 0.0), _welch_p(group, rest, sign))


def rate_over_p(rate: float, rows: float, bar: float) -> float:
    """The binomial chance of so high a rate in that many independent rows, were the true rate on the bar."""
    events = rate * rows
    return float(special.betainc(events, rows - events + 1, bar)) if events > 0 else 1.0


def fisher_p(group: Moments, rest: Moments, sign: int, *, at_worst: bool = False) -> float:
    """Fisher's exact test or, `at_worst`, what it would give had as many of the harms as can fallen on `group`."""
    harms, others = (round(side.size * (side.mean if sign > 0 else 1 - side.mean)) for side in (group, rest))
    everyone, all_harms = group.rows + rest.rows, harms + others
    harms = min(group.rows, all_harms) if at_worst else harms
    # Terms further out than this are too small to count.
    last = min(group.rows, all_harms, max(harms, group.rows * all_harms // everyone) + 20 * isqrt(group.rows) + 100)
    counts = np.arange(harms, last + 1)
    ways = _log_choose(all_harms, counts) + _log_choose(everyone - all_harms, group.rows - counts)
    return min(float(np.exp(ways - _log_choose(everyone, np.array([group.rows]))).sum()), 1.0)


def _log_choose(total: int, chosen: Indices) -> Floats:
    return np.asarray(special.gammaln(total + 1) - special.gammaln(chosen + 1) - special.gammaln(total - chosen + 1))


def _shuffle_p(group: Moments, rest: Moments, sign: int, continuity: float) -> float:
    both = Moments.pooled([group, rest])
    everyone, share = both.clusters, group.clusters * rest.clusters
    if everyone < 3 or both.squares <= 0:
        return 1.0
    deviation = sqrt(share / (everyone * (everyone - 1)) * both.squares)
    third_moment = share * (rest.clusters - group.clusters) / (everyone * (everyone - 1) * (everyone - 2)) * both.cubes
    excess = sign * group.size * (group.mean - both.mean) - continuity
    return _gamma_tail(excess / deviation, sign * third_moment / deviation**3)


def _welch_p(group: Moments, rest: Moments, sign: int) -> float:
    variances = [side.standard_error**2 for side in (group, rest)]
    difference = sign * (group.mean - rest.mean)
    if min(group.clusters, rest.clusters) < 2 or sum(variances) ** 2 == 0:
        return float(min(group.clusters, rest.clusters) < 2 or difference <= 0)
    freedom = sum(variances) ** 2 / (variances[0] ** 2 / (group.clusters - 1) + variances[1] ** 2 / (rest.clusters - 1))
    return float(special.stdtr(freedom, -difference / sqrt(sum(variances))))


def _gamma_tail(z: float, skew: float) -> float:
    """With many clusters, a gamma curve with the total's first three moments stands in for its distribution."""
    if skew < 1e-4:
        return float(special.ndtr(-z))
    shape = 4 / skew**2
    return float(special.gammaincc(shape, max(shape + z * shape**0.5, 0.0)))


def holm(p_values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Holm's (1979) adjusted p-values, where each test has a share of the false alarms in proportion to its weight."""
    shares = np.asarray(weights, dtype=np.float64)
    scaled = np.asarray(p_values, dtype=np.float64) / shares
    order = np.argsort(scaled, kind="stable")
    still_untested = np.cumsum(shares[order][::-1])[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled[order] * still_untested), 1.0)
    return [float(p) for p in adjusted]
