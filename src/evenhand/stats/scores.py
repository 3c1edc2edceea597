"""One metric's columns of a score table, and the part of them that falls in a slice."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.stats.intervals import Z
from evenhand.stats.moments import Flags, Floats, Indices, Moments
from evenhand.stats.slicing import Slice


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
        """Those that count towards the metric: for a true-positive rate, the positives."""
        return len(self.values) if self.denominators is None else int(np.count_nonzero(self.denominators))

    def by_cluster(self) -> tuple[Floats, Floats | None]:
        """Totals and sizes, in an order that depends on the clusters alone."""
        if self.clusters is None:
            return self.values, self.denominators
        codes = np.unique(self.clusters, return_inverse=True)[1]
        totals, sizes = (np.bincount(codes, weights=column) for column in (self.values, self.denominators))
        return totals.astype(np.float64), sizes.astype(np.float64)

    def moments(self) -> Moments:
        scored = self.only(self.is_scored)
        return replace(Moments.of(*scored.by_cluster(), scored.rows), least_half_width=self.least_half_width)


class Scores:
    """Null in the metric's column means "not assessed", and NaN a failure.

    A metric that is a ratio of sums has a second column, `NAME.of`, with each row's part of the denominator.
    Kappa has the raters' labels as whole numbers, one rater's in its column and the other's in `NAME.versus`.
    """

    def __init__(self, table: pl.DataFrame, metric: str, clusters: Indices | None) -> None:
        column = table[metric].cast(pl.Float64)
        self._values: Floats = column.to_numpy()
        is_failed = column.is_nan().fill_null(False)
        self._is_failed: Flags | None = is_failed.to_numpy() if is_failed.any() else None
        self._denominators, self._versus = (
            table[name].cast(pl.Float64).to_numpy() if name in table else None
            for name in (f"{metric}.of", f"{metric}.versus")
        )
        self._was_asked: Flags | None = (
            table["outcome"].is_not_null().to_numpy() if "kind" in table and "outcome" in table else None
        )
        self.clusters = clusters
        self.is_plain_mean = self._denominators is None and self._versus is None

    def failures(self, where: Slice) -> Flags:
        return np.zeros(where.size, dtype=np.bool_) if self._is_failed is None else self._is_failed[where.rows]

    def was_asked(self, where: Slice) -> bool:
        return self._was_asked is None or bool(self._was_asked[where.rows].any())

    def sample(self, where: Slice) -> Sample:
        rows = where.rows
        clusters = None if self.clusters is None else self.clusters[rows]
        if self._versus is not None:
            return _kappa_sample(self._values[rows], self._versus[rows], clusters)
        return Sample(self._values[rows], None if self._denominators is None else self._denominators[rows], clusters)


def _kappa_sample(first: Floats, second: Floats, clusters: Indices | None) -> Sample:
    """Values whose mean is Cohen's kappa in this slice, and whose spread is that of the delta method."""
    values = np.full(len(first), np.nan)
    is_rated = ~np.isnan(first + second)
    one, other = first[is_rated].astype(np.intp), second[is_rated].astype(np.intp)
    if not len(one):
        return Sample(values, None, clusters)
    labels = int(max(one.max(), other.max())) + 1
    one_shares, other_shares = (np.bincount(rater, minlength=labels) / len(one) for rater in (one, other))
    by_chance, agrees = float(one_shares @ other_shares), one == other
    if by_chance >= 1:
        return Sample(values, None, clusters)
    kappa = (agrees.mean() - by_chance) / (1 - by_chance)
    chance_effect = other_shares[one] + one_shares[other] - 2 * by_chance
    values[is_rated] = kappa + (agrees - agrees.mean() - (1 - kappa) * chance_effect) / (1 - by_chance)
    # Perfect agreement has no spread. Wilson's bound on no disagreements stands in.
    return Sample(values, None, clusters, Z**2 / (len(one) + Z**2) / (1 - by_chance))
