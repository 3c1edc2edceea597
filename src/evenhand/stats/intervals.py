"""95% intervals that count clusters, not rows, as the independent units."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_UPPER = 0.975
_Z = float(special.ndtri(_UPPER))


@dataclass(frozen=True)
class Clustered:
    """Scores reduced to a total and a row count for each cluster."""

    totals: Floats
    sizes: Floats

    @classmethod
    def of(cls, values: Floats, clusters: Indices) -> "Clustered":
        sizes = np.bincount(clusters)
        present = sizes > 0
        totals = np.bincount(clusters, weights=values)
        return cls(totals[present].astype(np.float64), sizes[present].astype(np.float64))

    @property
    def rows(self) -> int:
        return round(float(self.sizes.sum()))

    @property
    def clusters(self) -> int:
        return len(self.sizes)

    @property
    def mean(self) -> float:
        return float(self.totals.sum() / self.sizes.sum())

    @property
    def residuals(self) -> Floats:
        return self.totals - self.mean * self.sizes

    @property
    def standard_error(self) -> float:
        return sqrt(float((self.residuals**2).sum()) * self.clusters / (self.clusters - 1)) / self.rows


def _t_quantile(clusters: int) -> float:
    return float(special.stdtrit(clusters - 1, _UPPER))


def rate_interval(flags: Clustered) -> tuple[float, float]:
    """Wilson's interval on the effective sample size."""
    rate, rows = flags.mean, flags.rows
    if flags.clusters == rows:
        return _wilson(rate, rows, _Z)
    if flags.clusters == 1:
        return 0.0, 1.0
    # A few events cannot show how strongly they bunch, so one cluster made of nothing but events is assumed.
    typical_size = float((flags.sizes**2).sum()) / rows
    clustered_variance = (flags.standard_error * rows) ** 2 + typical_size**2
    independent_variance = rows * rate * (1 - rate) + typical_size
    design_effect = max(clustered_variance / independent_variance, 1.0)
    return _wilson(rate, rows / design_effect, _t_quantile(flags.clusters))


def _wilson(rate: float, size: float, quantile: float) -> tuple[float, float]:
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


def mean_interval(scores: Clustered) -> tuple[float, float] | None:
    """A cluster-robust t interval, stretched on the side to which the scores are skewed."""
    if scores.clusters < 2:
        return None
    quantile, error = _t_quantile(scores.clusters), scores.standard_error
    residuals = scores.residuals
    spread = float((residuals**2).sum()) ** 1.5
    skew = float((residuals**3).sum()) / spread if spread > 0 else 0.0
    # The first Cornish-Fisher term of the t statistic's quantile.
    stretch = skew * (2 * quantile**2 + 1) / 6
    return scores.mean - error * (quantile - min(stretch, 0)), scores.mean + error * (quantile + max(stretch, 0))


def rate_difference_interval(differences: Clustered) -> tuple[float, float] | None:
    """For paired flags. One cluster is added in each direction, so that no events never means no doubt."""
    if differences.clusters < 2:
        return None
    size = differences.rows / differences.clusters
    padded = Clustered(np.append(differences.totals, [size, -size]), np.append(differences.sizes, [size, size]))
    half_width = _t_quantile(differences.clusters) * padded.standard_error
    return min(padded.mean - half_width, differences.mean), max(padded.mean + half_width, differences.mean)
