"""The audit file's changes to metrics: their tolerances, gates and bars."""

from collections.abc import Iterable, Sequence
from typing import Any

from evenhand.errors import InputError, unknown
from evenhand.records import Metric
from evenhand.spec import Spec
from evenhand.spec.own import SOURCES
from evenhand.text import listed


def check_names(spec: Spec, known: Iterable[str]) -> None:
    """Refuses an audit file that sets a metric which is not among those known."""
    known = list(dict.fromkeys(name.lower() for name in known))
    for name in spec.metrics:
        if name not in known:
            alike = [other for other in known if other.partition(".")[0] == name.partition(".")[0] and "." in name]
            choices = alike or [other for other in known if "." not in other] or known
            raise InputError(
                f"In the audit file, under metrics: {unknown('metric', name, choices)} "
                f"To define a new one, give it `worse` and one of {', '.join(SOURCES)}."
            )


def refuse_own_metrics(spec: Spec, job: str) -> None:
    """A job that cannot measure them must not pass as if it had."""
    if spec.own_metrics:
        raise InputError(
            f"The audit file defines {listed(list(spec.own_metrics))}, and only `audit` and `diff` measure such a "
            f"metric. Give `{job}` a file without it."
        )


def apply_settings(metrics: Sequence[Metric], spec: Spec) -> tuple[Metric, ...]:
    """Returns the metrics with the tolerances, gates and bars that the audit file sets."""
    configured = []
    for metric in metrics:
        changes: dict[str, Any] = {}
        # What is set for `bbq.accuracy` wins over what is set for `accuracy`.
        for name in sorted(filter(metric.is_called, spec.metrics), key=len):
            changes |= spec.metrics[name].model_dump(exclude_none=True)
        if "gate" in changes:
            changes["gated"] = changes.pop("gate")
        for key in ("min", "max", "tolerance"):
            check_range(metric, key, changes.get(key), f"In the audit file, metrics.{metric.name}.{key}")
        if metric.bar_is_default and ("max" in changes or "min" in changes or changes.get("gated") is False):
            changes = {"max": None, "bar_is_default": False} | changes
        if "max" in changes and metric.max is not None and changes["max"] == metric.ceiling:
            changes["max"] = None  # how a suite's own bar is taken away
        configured.append(metric.model_copy(update=changes))
        for waiver in spec.waivers:
            if metric.is_called(waiver.metric):
                check_range(metric, "accepted", waiver.accepted, f"The value accepted in the waiver for {metric.name}")
    return tuple(configured)


def check_range(metric: Metric, key: str, value: float | None, place: str) -> None:
    """Refuses a bar or a tolerance outside the metric's range, as a percentage typed as a whole number would be."""
    if value is None or metric.ceiling is None or metric.floor is None:
        return
    is_difference = key in ("tolerance", "max_gap")
    lowest, highest = (0, metric.ceiling - metric.floor) if is_difference else (metric.floor, metric.ceiling)
    if not lowest <= value <= highest:
        raise InputError(
            f"{place} is {value:g}, but it must lie between {lowest:g} and {highest:g}. "
            "Write five percent as 0.05 or 5%."
        )
