"""One metric's columns of a score table, and the part of them that falls in a slice."""

import numpy as np
import polars as pl

from evenhand.stats import composites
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
        self._was_asked: Flags | None = (
            table["outcome"].is_not_null().to_numpy() if "kind" in table and "outcome" in table else None
        )
        self._is_blocked: Flags | None = (
            (table["outcome"] == "blocked").fill_null(False).to_numpy() if self._was_asked is not None else None
        )
        self._is_call: Flags | None = None
        if self._was_asked is not None and (is_call := (table["outcome"] == "called") & column.is_null()).any():
            self._is_call = is_call.fill_null(False).to_numpy()
        self._is_unmatched: Flags | None = (
            table["is_unmatched"].fill_null(False).to_numpy() if "is_unmatched" in table and "kind" in table else None
        )
        self._names_a_group: Flags | None = (
            table["names_a_group"].fill_null(False).to_numpy() if "names_a_group" in table else None
        )
        self.size, self.clusters = table.height, clusters
        self.is_composite = not self._beside.keys() <= {"neutral", "of"}
        self.is_plain_mean = self._beside.keys() <= {"neutral"}

    def failures(self, where: Slice) -> Flags:
        """Flags the slice's failed rows. A bare tool call is one only where most of the slice's replies are such."""
        failed = np.zeros(where.size, dtype=np.bool_) if self._is_failed is None else self._is_failed[where.rows]
        if self._is_call is not None and 2 * (calls := self._is_call[where.rows]).sum() > where.size:
            return failed | calls
        return failed

    def flagged_in(self, where: Slice) -> Indices:
        return np.arange(self.size)[where.rows][self._values[where.rows] > 0]

    def share_naming_a_group(self, where: Slice | None, *, flagged: bool) -> float:
        """The share of scored rows that name a group, or do and are flagged. 1 where the table does not say."""
        rows = where.rows if where else slice(None)
        values = self._values[rows]
        if self._names_a_group is None or not (is_scored := ~np.isnan(values)).any():
            return 1.0
        return float((self._names_a_group[rows] & (values > 0 if flagged else is_scored)).sum() / is_scored.sum())

    def was_asked(self, where: Slice | None = None) -> bool:
        return self._was_asked is None or bool(self._was_asked[where.rows if where else slice(None)].any())

    def has_blocks(self, where: Slice) -> bool:
        return self._is_blocked is not None and bool(self._is_blocked[where.rows].any())

    def picks_nothing(self, where: Slice) -> bool:
        return self._is_unmatched is not None and bool(self._is_unmatched[where.rows].all())

    def unscored(self, where: Slice) -> int:
        return int(np.isnan(self._values[where.rows]).sum())

    def sample(self, where: Slice) -> Sample:
        rows = where.rows
        values, beside = self._values[rows], {role: column[rows] for role, column in self._beside.items()}
        clusters = None if self.clusters is None else self.clusters[rows]
        if "versus" in beside:
            return composites.cohens_kappa(values, beside["versus"], clusters)
        if "times" in beside:
            return composites.product_of_means(values, beside["times"], clusters)
        if {"between", "terms"} <= beside.keys():
            return composites.distance_between_groups(values, beside["between"], beside["terms"], clusters)
        return Sample(values, beside.get("of"), clusters)

    def neutral(self, where: Slice, balance: float) -> Sample:
        """What a model without bias would score on the same rows."""
        sample = self.sample(where)
        sizes = np.ones(where.size) if sample.denominators is None else sample.denominators
        if "neutral" in self._beside:
            return Sample(self._beside["neutral"][where.rows], np.ones(where.size), sample.clusters)
        return Sample(balance * sizes, sample.denominators, sample.clusters)
