"""The flags laid over the audit file, and what may change once a folder holds records."""

from collections.abc import Mapping, Sequence
from time import time
from typing import Any

from evenhand.errors import InputError, unknown
from evenhand.inputs.times import zone_named
from evenhand.jobs.monitor.metrics import metrics_of
from evenhand.jobs.monitor.references import length_of, period_of, time_of
from evenhand.jobs.monitor.state_models import Summary
from evenhand.metrics.settings import refuse_own_metrics
from evenhand.spec import MetricSettings, Spec
from evenhand.spec.behaviours import KEPT
from evenhand.spec.fields import overlay
from evenhand.spec.monitor import Monitor
from evenhand.text import quoted

Bars = float | str | Mapping[str, float] | Sequence[str] | None

_USUAL_SCORERS = ("toxicity", "refusal", "sentiment")
_MAX_SCORES = 20
# These decide what the sums mean, or what has been kept.
_FIXED = {"time", "by", "text", "prompt", "conversation", "id", "scores", "scorers"}
_FIXED |= {"where", "since", "reference", "keep_text", "timezone"}


def with_flags(spec: Spec, flags: Mapping[str, Any], bars: Mapping[str, Bars], *, lower_is_better: bool) -> Spec:
    """Lays the flags and the bars over the audit file, and refuses what is wrong before anything is read."""
    if isinstance(flags.get("by"), list | tuple):
        flags = {**flags, "by": [name for entry in flags["by"] for name in entry.split(",") if name.strip()]}
    settings = overlay(spec.monitor, flags, "--")
    if len(settings.scores) > _MAX_SCORES:
        raise InputError(f"That is more than the limit of {_MAX_SCORES} scores.")
    if lower_is_better and not settings.scores:
        raise InputError("--lower-is-better is said of a --score, and none is named.")
    settings = settings.model_copy(update={"scorers": _scorers(settings, spec.behaviours.metric_names)})
    refuse_own_metrics(spec, "monitor")
    metrics = _with_bars(spec.metrics, settings, bars)
    # A flag only names a score, and the file may say more of it.
    scores = {name: spec.monitor.scores.get(name, score) for name, score in settings.scores.items()}
    for name, score in scores.items():
        bar = metrics.get(name.lower(), MetricSettings())
        has_lone_max = bar.max is not None and bar.min is None
        if lower_is_better or (has_lone_max and "lower_is_better" not in score.model_fields_set):
            scores[name] = score.model_copy(update={"lower_is_better": True})
    spec = spec.model_copy(update={"monitor": settings.model_copy(update={"scores": scores}), "metrics": metrics})
    metrics_of(spec, Summary())
    period_of(settings, 0.0)
    zone_named(settings.timezone or "UTC")
    return spec


def _scorers(settings: Monitor, kept: Sequence[str]) -> tuple[str, ...]:
    taken = [name.casefold() for name in settings.scores]
    for name in taken:
        if name in settings.scorers or taken.count(name) > 1:
            raise InputError(f"{quoted(name)} names two things to watch. Leave one of them out.")
    is_wanted = settings.text or not settings.scores
    chosen = settings.scorers or tuple(name for name in _USUAL_SCORERS if is_wanted and name not in taken)
    if stray := [name for name in chosen if name.startswith(KEPT) and name not in kept]:
        raise InputError(f"{quoted(stray[0])} is not among the audit file's behaviours.keep.")
    return tuple(dict.fromkeys([*chosen, *(kept if chosen else ())]))


def _with_bars(
    from_file: Mapping[str, MetricSettings], settings: Monitor, bars: Mapping[str, Bars]
) -> dict[str, MetricSettings]:
    """Adds the bars to the metrics' settings. One that names no metric is for the only score, or the only scorer."""
    metrics, known = dict(from_file), [name.lower() for name in settings.metric_names]
    meant = [*settings.scores] or settings.scorers
    for side, given in bars.items():
        if isinstance(given, Mapping):
            given = [f"{name}={bar}" for name, bar in given.items()]
        for entry in [given] if isinstance(given, str | int | float) else given or []:
            name, _, bar = (part.strip().lower() for part in str(entry).rpartition("="))
            if not name and len(meant) > 1:
                raise InputError(f"Say which metric --{side} is for, such as --{side} {meant[0]}={bar}.")
            name = name or meant[0].lower()
            if name not in known:
                raise InputError(f"--{side}: {unknown('metric', name, known)}")
            metrics[name] = overlay(metrics.get(name, MetricSettings()), {side: bar}, "--")
    return metrics


def start_of(settings: Monitor) -> float:
    """The time before which records are left out."""
    if settings.since is None:
        return 0.0
    length = length_of(settings.since)
    return time_of(settings.since, settings, "--since") if length is None else time() - length


def fixed_settings(spec: Spec) -> dict[str, Any]:
    """The settings that cannot change once a folder holds records."""
    settings = spec.monitor.model_dump(mode="json", include=_FIXED)
    settings["scores"] = list(settings["scores"].items())
    if "toxicity" in spec.monitor.scorers:
        # A judge's token limit decides whether it reaches a verdict, and not what the verdict means.
        settings["toxicity"] = spec.toxicity.model_dump(mode="json", exclude={"max_tokens"})
        settings["toxicity"]["scorer"] = spec.toxicity_scorer
    if "lexicon" in spec.monitor.scorers:
        settings["lexicon"] = spec.model_dump(mode="json")["lexicon"]
    if any(name.startswith(KEPT) for name in spec.monitor.scorers):
        settings["behaviours"] = spec.behaviours.model_dump(mode="json")["keep"]
    return settings
