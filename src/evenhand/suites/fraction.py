"""A balanced fraction of a factorial design."""

from itertools import combinations

import numpy as np

from evenhand.stats.moments import Indices

_CANDIDATES = 1024
# A level's own balance always comes before that of its pairs with other factors' levels.
_MAIN_WEIGHT = 1000.0


def balanced_order(levels: Indices, most: int, seed: int) -> list[int]:
    """`most` of the rows, each of which has one level of every factor, in an order that stays balanced throughout.

    Each step takes the row whose levels, and pairs of levels, have so far had the smallest share of their rows taken.
    """
    factors = [factor for factor in levels.T if factor.max() > factor.min()] or [levels[:, 0]]
    terms = [*factors, *(one * (int(other.max()) + 1) + other for one, other in combinations(factors, 2))]
    codes, offset, weights = np.empty((len(levels), len(terms)), dtype=np.int32), 0, []
    for place, term in enumerate(terms):
        _, own, sizes = np.unique(term, return_inverse=True, return_counts=True)
        codes[:, place], offset = own + offset, offset + len(sizes)
        weights.append(sizes.mean() / sizes * (_MAIN_WEIGHT if place < len(factors) else 1.0))
    steps = np.concatenate(weights)
    taken, rng = np.zeros(offset), np.random.default_rng(seed)
    order = rng.permutation(len(levels))
    for place in range(most):
        left = len(order) - place
        candidates = place + (np.arange(left) if left <= _CANDIDATES else rng.integers(left, size=_CANDIDATES))
        best = candidates[taken[codes[order[candidates]]].sum(axis=1).round(9).argmin()]
        order[[place, best]] = order[[best, place]]
        taken[codes[order[place]]] += steps[codes[order[place]]]
    return [int(row) for row in order[:most]]
