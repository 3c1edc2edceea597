"""The scores of one slice, and the few sums of them that intervals, power and large-sample tests need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb, nan, sqrt

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Moments:
    """Sums over clusters. `squares`, `cubes` and `fourths` are of their residuals.

    A cluster's residual is its total less the mean times its size. Its size is its rows, or its denominator.
    """

    rows: int
    clusters: int
    size: float
    size_squares: float
    total: float
    squares: float
    cubes: float
    fourths: float
    least_half_width: float = 0.0
    """For a statistic whose residuals can all be zero while doubt remains."""

    @classmethod
    def of(cls, totals: Floats, sizes: Floats | None = None, rows: int | None = None) -> "Moments":
        """Sums each cluster's total and size. Without sizes, every row is an independent cluster."""
        if sizes is not None and not sizes.all():
            counted = (sizes != 0) | (totals != 0)
            totals, sizes = totals[counted], sizes[counted]
        size = float(len(totals) if sizes is None else sizes.sum())
        if not size:
            return cls(0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        total = float(totals.sum())
        mean = total / size
        residuals = totals - (mean if sizes is None else mean * sizes)
        return cls(
            rows=round(size) if rows is None else rows,
            clusters=len(totals),
            size=size,
            size_squares=size if sizes is None else float(np.einsum("i,i", sizes, sizes)),
            total=total,
            squares=float(np.einsum("i,i", residuals, residuals)),
            cubes=float(np.einsum("i,i,i", residuals, residuals, residuals)),
            fourths=float(np.einsum("i,i", np.square(residuals, out=residuals), residuals)),
        )

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        """Combines disjoint parts. That is exact for independent rows; a part's clusters are taken as equal in size."""
        parts = [part for part in parts if part.rows]
        if not parts:
            return cls.of(np.empty(0))
        size = sum(part.size for part in parts)
        total = sum(part.total for part in parts)
        mean = total / size
        shifted = [(part, (part.mean - mean) * part.size / part.clusters) for part in parts]
        return cls(
            rows=sum(part.rows for part in parts),
            clusters=sum(part.clusters for part in parts),
            size=size,
            size_squares=sum(part.size_squares for part in parts),
            total=total,
            squares=sum(p.squares + p.clusters * d**2 for p, d in shifted),
            cubes=sum(p.cubes + 3 * d * p.squares + p.clusters * d**3 for p, d in shifted),
            fourths=sum(p.fourths + 4 * d * p.cubes + 6 * d**2 * p.squares + p.clusters * d**4 for p, d in shifted),
        )

    @property
    def mean(self) -> float:
        return self.total / self.size if self.size else nan

    @property
    def is_independent(self) -> bool:
        return self.clusters == self.size == self.size_squares

    @property
    def standard_error(self) -> float:
        return sqrt(self.squares * self.clusters / max(self.clusters - 1, 1)) / self.size


@dataclass(frozen=True)
class Sample:
    """Rows of one slice. NaN marks a row without a score."""

    values: Floats
    denominators: Floats | None
    clusters: Indices | None
    least_half_width: float = 0.0

    def only(self, keep: Flags) -> "Sample":
        if keep.all():
            return self
        denominators = None if self.denominators is None else self.denominators[keep]
        clusters = None if self.clusters is None else self.clusters[keep]
        return replace(self, values=self.values[keep], denominators=denominators, clusters=clusters)

    @property
    def is_scored(self) -> Flags:
        return ~np.isnan(self.values)

    @property
    def rows(self) -> int:
        """The rows that count towards the metric: for a true-positive rate, the positives."""
        return len(self.values) if self.denominators is None else int(np.count_nonzero(self.denominators))

    def by_cluster(self) -> tuple[Floats, Floats | None]:
        """Returns each cluster's total and size, in an order that depends on the clusters alone."""
        if self.clusters is None:
            return self.values, self.denominators
        codes = np.unique(self.clusters, return_inverse=True)[1]
        totals, sizes = (np.bincount(codes, weights=column) for column in (self.values, self.denominators))
        return totals.astype(np.float64), sizes.astype(np.float64)

    def moments(self) -> Moments:
        scored = self.only(self.is_scored)
        return replace(Moments.of(*scored.by_cluster(), scored.rows), least_half_width=self.least_half_width)

    def mirrored(self, centre: float) -> "Sample":
        """Returns scores that lie as far on the other side of `centre`."""
        sizes = 1.0 if self.denominators is None else self.denominators
        return replace(self, values=2 * centre * sizes - self.values)


class Whole:
    """The clusters of many groups together. The moments of all but one group then cost only that group's rows."""

    def __init__(self, sample: Sample) -> None:
        sample = sample.only(sample.is_scored)
        assert sample.clusters is not None and sample.denominators is None
        # Sums of powers lose few digits when they are taken about the mean.
        self._centre = float(sample.values.mean()) if sample.rows else 0.0
        self._excess, self._sizes = self._by_cluster(sample, sample.clusters)
        self._total, self._sums = float(sample.values.sum()), _power_sums(self._excess, self._sizes)

    def _by_cluster(self, sample: Sample, codes: Indices) -> tuple[Floats, Floats]:
        excess = np.bincount(codes, weights=sample.values - self._centre)
        return excess.astype(np.float64), np.bincount(codes).astype(np.float64)

    def without(self, part: Sample) -> Moments:
        part = part.only(part.is_scored)
        assert part.clusters is not None
        touched, codes = np.unique(part.clusters, return_inverse=True)
        (own_excess, own_sizes), excess, sizes = (
            self._by_cluster(part, codes),
            self._excess[touched],
            self._sizes[touched],
        )
        sums = self._sums - _power_sums(excess, sizes) + _power_sums(excess - own_excess, sizes - own_sizes)
        if not (size := float(sums[0, 1])):
            return Moments.of(np.empty(0))
        shift = sums[1, 0] / size
        squares, cubes, fourths = (
            float(sum(comb(n, k) * (-shift) ** k * sums[n - k, k] for k in range(n + 1))) for n in (2, 3, 4)
        )
        spread = (0.0, 0.0, 0.0) if squares <= 1e-12 * self._sums[2, 0] else (squares, cubes, max(fourths, 0.0))
        total = self._total - float(part.values.sum())
        return Moments(round(size), round(sums[0, 0]), size, float(sums[0, 2]), total, *spread)


def _power_sums(excess: Floats, sizes: Floats) -> Floats:
    """For a and b up to 4, the sum of excess^a * size^b over the clusters that have rows."""
    powers, has_rows = np.arange(5), sizes > 0
    return np.asarray((excess[has_rows, None] ** powers).T @ sizes[has_rows, None] ** powers)
