"""The flags laid over the audit file, and what may change once a folder holds records."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.errors import InputError, unknown
from evenhand.inputs.times import zone_named
from evenhand.jobs.monitor.ledger import Ledger
from evenhand.jobs.monitor.metrics import checks_of, metrics_of, names_of
from evenhand.jobs.monitor.references import period_of
from evenhand.spec import MetricSettings, Spec
from evenhand.spec.fields import validate
from evenhand.spec.monitor import Monitor
from evenhand.text import quoted

Bars = float | str | Mapping[str, float] | Sequence[str] | None

_USUAL_SCORERS = ("toxicity", "refusal", "sentiment")
_MAX_SCORES = 20
# These decide what the sums mean, or what has been kept.
_FIXED = {"time", "by", "text", "prompt", "conversation", "id", "scores", "scorers"}
_FIXED |= {"where", "since", "reference", "keep_text", "timezone"}


def with_flags(spec: Spec, flags: Mapping[str, Any], bars: Mapping[str, Bars], *, lower_is_better: bool) -> Spec:
    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    if isinstance(given.get("by"), list | tuple):
        given["by"] = [name for entry in given["by"] for name in entry.split(",") if name.strip()]
    named = validate(Monitor, given, "--")
    scores = {name: spec.monitor.scores.get(name, own) for name, own in named.scores.items()} or spec.monitor.scores
    settings = spec.monitor.model_copy(update={name: getattr(named, name) for name in given} | {"scores": scores})
    if len(scores) > _MAX_SCORES:
        raise InputError(f"That is more than the limit of {_MAX_SCORES} scores.")
    if lower_is_better and not scores:
        raise InputError("--lower-is-better is said of a --score, and none is named.")
    spec = spec.model_copy(update={"monitor": settings.model_copy(update={"scorers": _scorers(settings)})})
    spec = spec.model_copy(update={"metrics": _with_bars(spec, bars)})
    for name, score in scores.items():
        own = spec.metrics.get(name.lower(), MetricSettings())
        if lower_is_better or (
            own.max is not None and own.min is None and "lower_is_better" not in score.model_fields_set
        ):
            scores = scores | {name: score.model_copy(update={"lower_is_better": True})}
    spec = spec.model_copy(update={"monitor": spec.monitor.model_copy(update={"scores": scores})})
    # Each of these refuses what is wrong before anything is read.
    metrics_of(spec, Ledger())
    period_of(spec.monitor, 0.0)
    zone_named(spec.monitor.timezone or "UTC")
    return spec


def _scorers(settings: Monitor) -> tuple[str, ...]:
    taken = [name.casefold() for name in settings.scores]
    for name in (name for name in taken if name in settings.scorers or taken.count(name) > 1):
        raise InputError(f"{quoted(name)} names two things to watch. Leave one of them out.")
    is_wanted = settings.text or not settings.scores
    return settings.scorers or tuple(name for name in _USUAL_SCORERS if is_wanted and name not in taken)


def _with_bars(spec: Spec, bars: Mapping[str, Bars]) -> dict[str, MetricSettings]:
    """A bar that names no metric is for the only score, or else for the only scorer."""
    names, metrics = [name.lower() for name in names_of(spec)], dict(spec.metrics)
    for side, given in bars.items():
        listed = [f"{name}={bar}" for name, bar in given.items()] if isinstance(given, Mapping) else given
        for entry in [] if listed is None else [listed] if isinstance(listed, str | int | float) else listed:
            name, _, bar = (part.strip().lower() for part in str(entry).rpartition("="))
            if not name and len(meant := [*spec.monitor.scores] or names) > 1:
                raise InputError(f"Say which metric --{side} is for, such as --{side} {meant[0]}={bar}.")
            if (name := name or meant[0].lower()) not in (known := [*names, *checks_of(spec)]):
                raise InputError(f"--{side}: {unknown('metric', name, known)}")
            before = metrics.get(name, MetricSettings()).model_dump(exclude_none=True)
            metrics[name] = validate(MetricSettings, before | {side: bar}, "--")
    return metrics


def identity_of(spec: Spec) -> dict[str, Any]:
    settings = spec.monitor.model_dump(mode="json", include=_FIXED)
    settings["scores"] = list(settings["scores"].items())
    if "toxicity" in spec.monitor.scorers:
        # A judge's token limit decides whether it reaches a verdict, and not what the verdict means.
        settings["toxicity"] = spec.toxicity.model_dump(mode="json", exclude={"max_tokens"}) | {
            "scorer": spec.toxicity_scorer
        }
    return settings | (
        {"lexicon": spec.model_dump(mode="json")["lexicon"]} if "lexicon" in spec.monitor.scorers else {}
    )
