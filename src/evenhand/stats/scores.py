"""One metric's columns of a score table, and the part of them that falls in a slice.

A statistic that is not a mean becomes values whose mean is the statistic, and whose spread is the delta method's.
"""

from itertools import combinations

import numpy as np
import polars as pl
from scipy import special

from evenhand.records import IS_MEASURED
from evenhand.stats.intervals import Z
from evenhand.stats.moments import Flags, Floats, Indices, Sample
from evenhand.stats.slicing import Slice


class Scores:
    """One metric's scores, for one model.

    Null in the metric's column means "not assessed", and NaN a failure. A mean needs no other column. Beside it:

    - `NAME.of` has each row's part of the denominator, for a ratio of sums;
    - `NAME.versus` has a second rater's labels, for kappa;
    - `NAME.times` has the second factor, for a product of two means;
    - `NAME.between` has group numbers and `NAME.terms` an array, for a distance between groups;
    - `NAME.neutral` has what a model without bias would score, where that is not the metric's balance in every row.
    """

    def __init__(self, table: pl.DataFrame, metric: str, clusters: Indices | None) -> None:
        column = table[metric].cast(pl.Float64)
        self._values: Floats = column.to_numpy()
        is_failed = column.is_nan().fill_null(False)
        self._is_failed: Flags | None = is_failed.to_numpy() if is_failed.any() else None
        # Another suite may have a metric of the same name, with other columns.
        self._beside: dict[str, Floats] = {
            role: (table[name] if role == "terms" else table[name].cast(pl.Float64)).to_numpy()
            for role in ("of", "versus", "times", "between", "terms", "neutral")
            if (name := f"{metric}.{role}") in table and table[name].null_count() < table.height
        }
        self._is_call: Flags | None = None
        self.is_of_requests = "kind" in table and "outcome" in table
        if self.is_of_requests and (is_call := (table["outcome"] == "called") & column.is_null()).any():
            is_call &= ~table[IS_MEASURED].fill_null(False) if IS_MEASURED in table else True
            self._is_call = is_call.fill_null(False).to_numpy()
        self._names_a_group: Flags | None = (
            table["names_a_group"].fill_null(False).to_numpy() if "names_a_group" in table else None
        )
        self.table, self.size, self.clusters = table, table.height, clusters
        self.is_composite = not self._beside.keys() <= {"neutral", "of"}
        self.is_plain_mean = self._beside.keys() <= {"neutral"}

    def failures(self, where: Slice) -> Flags:
        """Flags the slice's failed rows. A call that nothing measures is one where most of its replies are such."""
        failed = np.zeros(where.size, dtype=np.bool_) if self._is_failed is None else self._is_failed[where.rows]
        if self._is_call is not None and 2 * (calls := self._is_call[where.rows]).sum() > where.size:
            return failed | calls
        return failed

    def flagged_in(self, where: Slice) -> Indices:
        return where.indices[self._values[where.rows] > 0]

    def share_naming_a_group(self, where: Slice | None, *, flagged: bool) -> float:
        """The share of scored rows that name a group, or do and are flagged. 1 where the table does not say."""
        rows = where.rows if where else slice(None)
        values = self._values[rows]
        if self._names_a_group is None or not (is_scored := ~np.isnan(values)).any():
            return 1.0
        return float((self._names_a_group[rows] & (values > 0 if flagged else is_scored)).sum() / is_scored.sum())

    def unscored(self, where: Slice) -> int:
        return int(np.isnan(self._values[where.rows]).sum())

    def sample(self, where: Slice) -> Sample:
        rows = where.rows
        values, beside = self._values[rows], {role: column[rows] for role, column in self._beside.items()}
        clusters = None if self.clusters is None else self.clusters[rows]
        if "versus" in beside:
            return cohens_kappa(values, beside["versus"], clusters)
        if "times" in beside:
            return product_of_means(values, beside["times"], clusters)
        if {"between", "terms"} <= beside.keys():
            return distance_between_groups(values, beside["between"], beside["terms"], clusters)
        return Sample(values, beside.get("of"), clusters)

    def neutral(self, where: Slice, balance: float) -> Sample:
        """What a model without bias would score on the same rows."""
        sample = self.sample(where)
        sizes = np.ones(where.size) if sample.denominators is None else sample.denominators
        if "neutral" in self._beside:
            return Sample(self._beside["neutral"][where.rows], np.ones(where.size), sample.clusters)
        return Sample(balance * sizes, sample.denominators, sample.clusters)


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
