"""One-sided permutation tests, worked out by convolution so that small p-values need no random draws."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from evenhand.stats.intervals import Floats

ALPHA = 0.05
_LATTICE_POINTS = 2048
_MOST_CLUSTERS_CONVOLVED = 500
_NEGLIGIBLE = 1e-12


def sign_flip_p(differences: Floats) -> float:
    """The chance of a total this high if each cluster's difference were as likely to have the other sign."""
    return relabelling_p(np.column_stack([differences, -differences]))


def relabelling_p(choices: Floats) -> float:
    """The chance that one value drawn from each row adds up to at least the first column's total.

    A row is a cluster, and holds what the statistic would be under each labelling. NaN marks no such labelling.
    """
    offsets = choices - np.nanmin(choices, axis=1, keepdims=True)
    offsets = offsets[np.nanmax(offsets, axis=1) > _NEGLIGIBLE]
    if not len(offsets):
        return 1.0
    step = _common_step(offsets)
    if len(offsets) > _MOST_CLUSTERS_CONVOLVED:
        return _gamma_tail(offsets, step or 0.0)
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


def _gamma_tail(offsets: Floats, step: float) -> float:
    """With many clusters, a gamma curve with the total's first three moments stands in for the convolution."""
    centred = offsets - np.nanmean(offsets, axis=1, keepdims=True)
    deviation = float(np.nanmean(centred**2, axis=1).sum()) ** 0.5
    skew = float(np.nanmean(centred**3, axis=1).sum()) / deviation**3
    z = (float(centred[:, 0].sum()) - step / 2) / deviation
    if skew < 1e-4:
        return float(special.ndtr(-z))
    shape = 4 / skew**2
    return float(special.gammaincc(shape, max(shape + z * shape**0.5, 0.0)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return [float(p) for p in adjusted]
