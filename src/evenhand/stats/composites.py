"""Statistics that are not means, as values whose mean is the statistic and whose spread is the delta method's."""

from itertools import combinations

import numpy as np
from scipy import special

from evenhand.stats.intervals import Z
from evenhand.stats.moments import Floats, Indices, Sample


def cohens_kappa(first: Floats, second: Floats, clusters: Indices | None) -> Sample:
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


def product_of_means(first: Floats, second: Floats, clusters: Indices | None) -> Sample:
    has_both = ~np.isnan(first + second)
    if not has_both.any():
        return Sample(first + second, None, clusters)
    one, other = first[has_both].mean(), second[has_both].mean()
    return Sample(first * other + second * one - one * other, None, clusters)


def distance_between_groups(scores: Floats, groups: Floats, terms: Floats, clusters: Indices | None) -> Sample:
    """Each term's absolute difference in mean between two groups, summed over terms and averaged over pairs of groups.

    `scores` only marks the rows that count. `terms` has a column a term, with NaN in the rows that are not part of it.
    The distance is undefined if a group has no row in some term.
    """
    values = np.full(len(scores), np.nan)
    counts = ~np.isnan(scores + groups)
    pairs = list(combinations(np.unique(groups[counts]), 2))
    total, errors = np.zeros(counts.sum()), []
    for term in terms[counts].T:
        for pair in pairs:
            members = [(groups[counts] == group) & ~np.isnan(term) for group in pair]
            if not all(rows.any() for rows in members):
                return Sample(values, None, clusters)
            one, other = (term[r].mean() + np.where(r, term - term[r].mean(), 0) / r.mean() for r in members)
            difference = Sample(one - other, None, None if clusters is None else clusters[counts]).moments()
            total += np.copysign(1, difference.mean) * (one - other)
            errors.append((difference.standard_error, max(difference.clusters - 1, 1)))
    if not errors:
        return Sample(values, None, clusters)
    values[counts] = total / len(pairs)
    # Absolute differences are above zero by luck alone, so the interval is one that holds for all of them at once.
    reach = sum(error * float(special.stdtrit(freedom, 1 - 0.025 / len(errors))) for error, freedom in errors)
    return Sample(values, None, clusters, reach / len(pairs))
