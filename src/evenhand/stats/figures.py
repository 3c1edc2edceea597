"""A finding before it has a status: its figures, and the test behind them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from evenhand.records import FAVOURED, NO_LOGPROBS, Finding, Metric, ReasonCode, Rule
from evenhand.stats.contrasts import Contrast, Measured
from evenhand.stats.intervals import estimate, ratio_of
from evenhand.stats.moments import Moments
from evenhand.stats.slicing import Slice

# A harm to one group shows under two rules, so amplification is not allowed to halve the regression rule's share.
# A default bar is there for gross faults, whose p-values are tiny.
_WEIGHTS = {"amplification": 0.25, "level": 0.05}
# A suspect's test stands for all the groups that were screened. Its other metrics are watched for gross faults.
SUSPECTED_WEIGHT, NOT_SUSPECTED = 10.0, 0.1


@dataclass(eq=False)
class Case:
    """A finding on its way to a status."""

    finding: Finding
    measured: Measured
    where: Slice
    compare: Callable[[Slice], Contrast | None] | None = None
    """Its rule's test, for any rows. None for a figure that is only reported, and under a bar that the user set."""
    contrast: Contrast | None = None
    gates: bool = False
    widening: "Case | None" = None
    must_pair: bool = False
    echo_of: "Case | None" = None
    given_weight: float | None = None

    @property
    def metric(self) -> Metric:
        return self.measured.metric

    @property
    def scores(self) -> Moments:
        return self.measured.moments(self.where)

    @property
    def weight(self) -> float:
        """Its part of the false alarms, beside a regression test's."""
        if self.given_weight is not None:
            return self.given_weight
        weight = _WEIGHTS.get(self.finding.rule or "", 1.0)
        if not self.where.suspected:
            return weight
        if self.where.suspected.isdisjoint((self.metric.name, FAVOURED + self.metric.name)):
            return weight * NOT_SUSPECTED
        return SUSPECTED_WEIGHT * (1.0 if self.metric.gaps_only else weight)

    def update(self, **fields: Any) -> None:
        self.finding = self.finding.updated(**fields)


def describe(measured: Measured, where: Slice, rule: Rule | None, contrast: Contrast | None = None) -> Finding:
    """Returns a finding with every figure filled in, and the status `info`."""
    metric, whole = measured.metric, measured.moments(where)
    failed = model_failures = measured.model.failures(where)
    baseline = measured.baseline if rule in ("regression", "amplification") else None
    if baseline:
        failed = failed | baseline.failures(where)
    lost = int(model_failures.sum())
    scored = whole.rows if measured.model.is_plain_mean else where.size - measured.model.unscored(where)
    used = contrast.group if contrast else whole
    value, low, high = estimate(metric, used)
    is_all_lost = lost > 0 and not scored
    reason, code = _why_undefined(measured, where, is_all_lost=is_all_lost) if value is None else (None, None)
    return Finding(
        suite=metric.suite,
        metric=metric.name,
        slice=where.tags,
        who=where.who,
        rule=rule,
        status="info",
        reason=reason,
        reason_code=code,
        n=used.rows,
        clusters=used.clusters,
        value=value,
        low=low,
        high=high,
        coverage=scored / where.size if where.size else None,
        failed=int(failed.sum()),
        not_assessed=where.size - scored - lost,
        unpaired=whole.rows - (contrast.group.rows if contrast else 0) if baseline else 0,
        discovered=where.is_discovered,
        earns_pass=metric.earns_pass and not (rule == "level" and metric.bar_is_default),
        **(_comparison(measured, rule, contrast) if contrast else {}),
    )


def _why_undefined(measured: Measured, where: Slice, *, is_all_lost: bool) -> tuple[str, ReasonCode | None]:
    metric, table = measured.metric, measured.model.table
    if measured.model.is_of_requests:
        if metric.kind_of_item == "options" and not table["outcome"].count():
            return NO_LOGPROBS, "no_logprobs"
        outcomes = table["outcome"][where.rows]
        if not outcomes.count():
            return "the target has no answers to these requests", None
        if metric.kind_of_item == "options" and (outcomes == "blocked").any():
            return "requests that it needs were blocked", None
    if "kind" in table and "is_unmatched" in table and table["is_unmatched"][where.rows].fill_null(False).all():
        return "no answer picks one of the options", None
    if is_all_lost:
        return "no row has a usable score", None
    if metric.needs_logprobs and metric.name in table and table[metric.name].count():
        return "it does not apply to these requests", None
    return metric.not_assessed_when, "no_logprobs" if metric.needs_logprobs else None


def _comparison(measured: Measured, rule: Rule | None, contrast: Contrast) -> dict[str, Any]:
    metric = measured.metric
    reference, reference_low, reference_high = estimate(metric, contrast.reference)
    widest = inf if metric.floor is None or metric.ceiling is None else metric.ceiling - metric.floor
    widest *= 2 if rule == "amplification" else 1
    figures = {
        "reference": reference,
        "reference_low": reference_low,
        "reference_high": reference_high,
        "reference_who": contrast.reference_who,
        "change": contrast.change,
        "change_low": contrast.interval and max(contrast.interval[0], -widest),
        "change_high": contrast.interval and min(contrast.interval[1], widest),
        "tolerance": contrast.tolerance,
        "baseline_gap": contrast.before and contrast.before.change,
    }
    if rule == "gap" and metric.min_ratio is not None:
        sides = [estimate(metric, side) for side in (contrast.group, contrast.reference)]
        top, bottom = sides if metric.worse == "lower" else reversed(sides)
        figures["ratio"], figures["ratio_low"], figures["ratio_high"] = ratio_of(top, bottom)
    return figures
