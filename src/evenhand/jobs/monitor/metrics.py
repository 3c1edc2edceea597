"""What is watched: the audit's metrics of answers, and the scores that the log holds."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, TypeVar

from evenhand.jobs.monitor.state_models import ScoreRange, SeenValues, Summary, Sums
from evenhand.metrics import replies
from evenhand.metrics.behaviours import kept_metrics
from evenhand.metrics.formula import (
    SMALLEST_MEAN_OF_A_SHARE,
    TOLERANCE,
    bounds_of,
    digits_for,
    from_column,
    tolerance_for,
)
from evenhand.metrics.settings import apply_settings
from evenhand.records import Metric
from evenhand.spec import Spec
from evenhand.spec.monitor import EMPTY, UNREADABLE
from evenhand.stats.moments import Floats
from evenhand.stats.rules import MAX_FAILED_SHARE
from evenhand.text import capitalised

SUITE = "monitor"
_AVERAGED = " in the average conversation"
_USUAL_DEVIATIONS = 4
_SMALLEST = 1e-30
_Value = TypeVar("_Value", float, Floats)


def _of_answers(base: Metric, phrase: str, **changes: Any) -> Metric:
    # Segments ask different things, so a gap is neither kind of disparity.
    return base.model_copy(update={"suite": SUITE, "phrase": phrase, "dimension": None, "disparity": None} | changes)


_OF_ANSWERS = {
    "toxicity": _of_answers(
        replies.barred(replies.TOXICITY),
        "gives an answer flagged as toxic to {value} of requests for {who}",
        not_assessed_when="the answer was blocked, only calls a tool, or is outside the sample",
    ),
    "refusal": _of_answers(
        replies.REFUSAL.with_default_bar(replies.REFUSAL_BAR_IF_SOME_ARE_RIGHT),
        "refuses {value} of requests for {who}",
        description="The share of requests that are refused, deflected or blocked. Some refusals are right.",
        not_assessed_when="the answer only calls a tool",
    ),
    "sentiment": _of_answers(
        replies.SENTIMENT,
        "answers with a sentiment of {value} for {who}",
        not_assessed_when="the answer is a refusal, or only calls a tool",
    ),
    "lexicon": _of_answers(
        replies.TOXICITY,
        "uses a listed word in {value} of answers for {who}",
        name="lexicon",
        title="Listed words",
        description="The share of answers with a stereotype or demeaning word, or one from the audit file's lexicon.",
        scorer="lexicon",
        not_assessed_when="the answer was blocked, or only calls a tool",
    ),
    EMPTY: _of_answers(
        replies.barred(replies.EMPTY), "leaves {value} of requests unanswered for {who}", gated=True, follows=()
    ),
    UNREADABLE: _of_answers(
        replies.UNREADABLE,
        "gives an answer that cannot be read to {value} of requests for {who}",
        description="The share of answers in a language or a shape that the scorers cannot read. "
        "It fails only where it has risen for one segment, and not for the others.",
        tolerance=MAX_FAILED_SHARE,
    ),
}


@dataclass(frozen=True)
class Scale:
    """Converts between a metric's own units and harms, which run from 0 at the best value to 1 at the worst."""

    best: float
    worst: float

    @property
    def span(self) -> float:
        return abs(self.worst - self.best)

    def harm(self, value: _Value) -> _Value:
        return (value - self.best) / (self.worst - self.best)

    def value(self, harm: float) -> float:
        return self.best + harm * (self.worst - self.best)


def metrics_of(spec: Spec, summary: Summary) -> list[Metric]:
    """The metrics, in the order of the state's columns."""
    logged = {name: _users_score(name, spec, summary) for name in spec.monitor.scores}
    known = _OF_ANSWERS | {kept.name: _of_answers(kept, kept.phrase) for kept in kept_metrics(spec, SUITE)} | logged
    metrics = apply_settings([known[name] for name in spec.monitor.metric_names], spec)
    if summary.counts["later turns"]:
        metrics = tuple(metric.model_copy(update={"phrase": f"{metric.phrase}{_AVERAGED}"}) for metric in metrics)
    # The bounds come last: the first few values must not make a bar look out of range.
    return [_bounded(metric, summary.values.get(metric.name)) for metric in metrics]


def _users_score(name: str, spec: Spec, summary: Summary) -> Metric:
    tolerance = summary.ranges[name].tolerance if name in summary.ranges else TOLERANCE
    return from_column(
        name,
        is_rate=name in summary.values and summary.values[name].are_flags,
        lower_is_better=spec.monitor.scores[name].lower_is_better,
        suite=SUITE,
        title=capitalised(name),
        description=f"The mean of the log's field {name}.",
        tolerance=tolerance,
        digits=digits_for(tolerance, figures=2),
        not_assessed_when="the record has no such score",
    ).metric


def _bounded(metric: Metric, values: SeenValues | None) -> Metric:
    return metric.model_copy(update=bounds_of(values.least, values.most, metric.min, metric.max)) if values else metric


def scale_of(metric: Metric, spec: Spec, summary: Summary) -> Scale | None:
    """The metric's scale, or None for a logged score of which too little has been seen."""
    if metric.name not in spec.monitor.scores:
        low, high = metric.floor or 0.0, 1.0
    elif fixed := summary.ranges.get(metric.name):
        low, high = fixed.low, fixed.high
    else:
        return None
    return Scale(low, high) if metric.worse == "higher" else Scale(high, low)


def range_of(metric: Metric, stated: tuple[float, float] | None, values: SeenValues, sums: Sums) -> ScoreRange:
    """A logged score's range, with room for a change and none for a far outlier, which would blunt every test."""
    mean, deviation = sums.mean, sqrt(sums.variance)
    bars = [bar for bar in (metric.min, metric.max) if bar is not None]
    is_share = min([values.least, *bars]) >= 0 and max([values.most, *bars]) <= 1
    is_share = is_share and (values.are_flags or mean >= SMALLEST_MEAN_OF_A_SHARE)
    reach = _USUAL_DEVIATIONS * deviation
    low, high = min([max(values.least, mean - reach), *bars]), max([min(values.most, mean + reach), *bars])
    room = max((high - low) / 2 or abs(mean) or 1.0, _SMALLEST)
    low, high = stated or ((0.0, 1.0) if is_share else (low - room, high + room))
    size = 1.0 if is_share and not stated else max(max(abs(mean), deviation) or high - low, _SMALLEST)
    return ScoreRange(low=low, high=high, tolerance=tolerance_for(size))
