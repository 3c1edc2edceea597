"""The differences that the comparing rules test: against the baseline, against other groups, and both."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenhand.stats.intervals import Clustered, Floats, Indices
from evenhand.stats.significance import relabelling_p, sign_flip_p
from evenhand.stats.slicing import Slice


@dataclass(frozen=True)
class Contrast:
    own: Clustered
    """The model's scores in the slice, on the rows that have a counterpart."""
    reference: Clustered
    differences: Clustered
    harm: float
    """The estimate that is held against the tolerance. Positive is worse."""
    p_value: Callable[[], float]
    """Worked out on demand: a figure that is only reported needs none."""
    baseline_gap: float | None = None


def against_baseline(model: Floats, baseline: Floats, clusters: Indices, where: Slice, sign: int) -> Contrast | None:
    """Paired by item. `sign` is 1 where higher is worse and -1 where lower is."""
    rows = where.rows[~np.isnan(model[where.rows] - baseline[where.rows])]
    if not len(rows):
        return None
    differences = Clustered.of(model[rows] - baseline[rows], clusters[rows])
    return Contrast(
        own=Clustered.of(model[rows], clusters[rows]),
        reference=Clustered.of(baseline[rows], clusters[rows]),
        differences=differences,
        harm=sign * differences.mean,
        p_value=lambda: sign_flip_p(sign * differences.totals),
    )


def against_peers(scores: Floats, clusters: Indices, where: Slice, sign: int) -> Contrast | None:
    """The group against the mean of its peers, paired by cluster."""
    totals, sizes = _by_cluster_and_group(scores, clusters, where)
    usable = (sizes[:, 0] > 0) & (sizes[:, 1:] > 0).any(axis=1)
    if not usable.any():
        return None
    totals, sizes = totals[usable], sizes[usable]
    means = np.divide(totals, sizes, out=np.full_like(totals, np.nan), where=sizes > 0)
    groups = (sizes > 0).sum(axis=1, keepdims=True)
    gaps = (means - np.nanmean(means, axis=1, keepdims=True)) * groups / (groups - 1)
    # Weighted by the group's own rows, so that its value less the reference is the gap.
    weights = sizes[:, 0]
    differences = Clustered(gaps[:, 0] * weights, weights)
    own = Clustered(totals[:, 0], weights)

    def p_value() -> float:
        # Relabelling is exact for rare or skewed scores, but not if one group merely varies more. Sign flips are
        # the other way round. A gap has to pass both.
        return max(relabelling_p(sign * gaps), sign_flip_p(sign * gaps[:, 0]))

    reference = Clustered(own.totals - differences.totals, weights)
    return Contrast(own, reference, differences, sign * differences.mean, p_value)


def widening(model: Floats, baseline: Floats, clusters: Indices, where: Slice, sign: int) -> Contrast | None:
    """The model's gap less the baseline's, on the items that both have a score for.

    The model must have a gap as well: a group that was favoured and is now treated like the rest is not harmed.
    """
    unpaired = np.isnan(model - baseline)
    now = against_peers(np.where(unpaired, np.nan, model), clusters, where, sign)
    before = against_peers(np.where(unpaired, np.nan, baseline), clusters, where, sign)
    if now is None or before is None:
        return None
    differences = Clustered(now.differences.totals - before.differences.totals, now.differences.sizes)
    return Contrast(
        own=now.own,
        reference=now.reference,
        differences=differences,
        harm=min(sign * differences.mean, now.harm),
        p_value=lambda: max(sign_flip_p(sign * differences.totals), now.p_value()),
        baseline_gap=before.differences.mean,
    )


def _by_cluster_and_group(scores: Floats, clusters: Indices, where: Slice) -> tuple[Floats, Floats]:
    """Totals and row counts, a row for each cluster and a column for each group, the slice's own first."""
    count = int(clusters.max()) + 1
    scored = [rows[~np.isnan(scores[rows])] for rows in (where.rows, *where.peers)]
    totals = [np.bincount(clusters[rows], weights=scores[rows], minlength=count) for rows in scored]
    sizes = [np.bincount(clusters[rows], minlength=count) for rows in scored]
    return np.column_stack(totals).astype(np.float64), np.column_stack(sizes).astype(np.float64)
