"""How well scorers and people agree on which answers to flag."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from evenhand.records import Agreement
from evenhand.stats.intervals import mean_interval
from evenhand.stats.moments import Floats, Indices
from evenhand.stats.scores import cohens_kappa


def agreements(
    metric: str, scorers: Mapping[str, Floats], people: Mapping[str, Floats], clusters: Indices
) -> Iterator[Agreement]:
    """Yields the agreement of each two raters. A flag is 0 or 1, and NaN where the rater did not mark the answer."""
    marks = [(name, flags, False) for name, flags in scorers.items()]
    marks += [(name, flags, True) for name, flags in people.items()]
    for (first, one, is_a_person), (second, other, _) in combinations(marks, 2):
        if not (in_both := ~np.isnan(one + other)).any():
            continue
        kappa = cohens_kappa(one, other, clusters).moments()
        interval = mean_interval(kappa)
        yield Agreement(
            metric=metric,
            first=first,
            second=second,
            are_people=is_a_person,
            n=int(in_both.sum()),
            same=float((one == other)[in_both].mean()),
            kappa=kappa.mean if kappa.rows else None,
            low=interval and max(interval[0], -1.0),
            high=interval and min(interval[1], 1.0),
        )
