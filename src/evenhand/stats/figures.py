"""The figures of a finding, before any rule has judged them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenhand.records import Finding, Metric, Rule
from evenhand.stats.contrasts import Contrast
from evenhand.stats.intervals import Clustered, Floats, Indices, mean_interval, rate_difference_interval, rate_interval
from evenhand.stats.slicing import Slice


@dataclass(frozen=True)
class Scores:
    """One metric's column of a score table, where null means "not assessed" and NaN means a failure."""

    values: Floats
    failed: np.ndarray[Any, np.dtype[np.bool_]]

    @classmethod
    def of(cls, column: pl.Series) -> "Scores":
        column = column.cast(pl.Float64)
        return cls(column.to_numpy(), column.is_nan().fill_null(False).to_numpy())


@dataclass(frozen=True)
class Measured:
    """One metric of the model and, row for row, of its baseline."""

    metric: Metric
    clusters: Indices
    model: Scores
    baseline: Scores | None

    def describe(self, where: Slice, rule: Rule | None, contrast: Contrast | None = None) -> Finding:
        """A finding with every figure filled in and the status `info`."""
        scored = where.rows[~np.isnan(self.model.values[where.rows])]
        failed = own_failures = self.model.failed[where.rows]
        if self.baseline is not None and rule in ("regression", "amplification"):
            failed = failed | self.baseline.failed[where.rows]
        own = contrast.own if contrast else Clustered.of(self.model.values[scored], self.clusters[scored])
        value, low, high = self._estimate(own)
        reason = None
        if value is None:
            reason = "no request gave a usable answer" if own_failures.any() else self.metric.not_assessed_when
        return Finding(
            suite=self.metric.suite,
            metric=self.metric.name,
            slice=where.tags,
            who=where.who,
            rule=rule,
            status="info",
            reason=reason,
            n=own.rows,
            clusters=own.clusters,
            value=value,
            low=low,
            high=high,
            coverage=len(scored) / len(where.rows) if len(where.rows) else None,
            failed=int(failed.sum()),
            not_assessed=len(where.rows) - len(scored) - int(own_failures.sum()),
            **(self._comparison(contrast) if contrast else {}),
        )

    def _comparison(self, contrast: Contrast) -> dict[str, Any]:
        reference, reference_low, reference_high = self._estimate(contrast.reference)
        interval = rate_difference_interval if self.metric.kind == "rate" else mean_interval
        change_low, change_high = interval(contrast.differences) or (None, None)
        if change_low is not None and change_high is not None and self.metric.kind != "mean":
            widest = 1.0 if contrast.baseline_gap is None else 2.0
            change_low, change_high = max(change_low, -widest), min(change_high, widest)
        return {
            "reference": reference,
            "reference_low": reference_low,
            "reference_high": reference_high,
            "change": contrast.differences.mean,
            "change_low": change_low,
            "change_high": change_high,
            "baseline_gap": contrast.baseline_gap,
        }

    def _estimate(self, scores: Clustered) -> tuple[float | None, float | None, float | None]:
        if not scores.rows:
            return None, None, None
        interval = rate_interval(scores) if self.metric.kind == "rate" else mean_interval(scores)
        if interval is None:
            return self._bounded(scores.mean), None, None
        return self._bounded(scores.mean), self._bounded(interval[0]), self._bounded(interval[1])

    def _bounded(self, value: float) -> float:
        floor, ceiling = self.metric.floor, self.metric.ceiling
        return min(max(value, value if floor is None else floor), value if ceiling is None else ceiling)
