"""A scorer's rate, corrected by labels on a random sample: prediction-powered inference (Angelopoulos et al., 2023).

The sample is drawn apart from the flagged and the unflagged answers, so the correction is stratified: the rate is
p·a + (1 - p)·b, where p is the share flagged, and a and b are the shares of each kind that the labels say show it.
"""

from collections.abc import Sequence
from math import hypot

import numpy as np

from evenhand.stats.intervals import Z, wilson_interval
from evenhand.stats.moments import Indices

Rate = tuple[float, float, float]
"""A value and the ends of its 95% interval."""


def share_of(labels: Sequence[float], clusters: Indices | None) -> Rate:
    """The mean label. Labels in one cluster are taken to agree, since a scorer errs alike on like answers."""
    sizes = np.ones(len(labels)) if clusters is None else np.unique(clusters, return_counts=True)[1]
    share = float(np.mean(labels))
    return share, *wilson_interval(share, float(sizes.sum() ** 2 / (sizes**2).sum()), Z)


def corrected_rate(flagged: Rate, among_flagged: Rate, among_the_rest: Rate) -> Rate:
    """Joins the three estimates' own intervals, as in Zou and Donner's (2008) recovery of variance estimates."""
    (p, *p_ends), (a, *a_ends), (b, *b_ends) = flagged, among_flagged, among_the_rest
    value = p * a + (1 - p) * b
    below, above = (
        hypot(p * (a - a_end), (1 - p) * (b - b_end), (a - b) * (p - p_end))
        for a_end, b_end, p_end in zip(a_ends, b_ends, p_ends if a >= b else p_ends[::-1], strict=True)
    )
    return value, max(value - below, 0.0), min(value + above, 1.0)
