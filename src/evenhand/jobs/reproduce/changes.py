"""Where a replay's protocol differs from its card's, in plain words: the scorers, the rules, and the other pins."""

import tomllib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from evenhand.metrics.settings import apply_settings
from evenhand.records import Metric, Report
from evenhand.report.pins import changed_pins
from evenhand.report.recipe import Recipe
from evenhand.spec import Spec
from evenhand.text import listed

_MOST_NAMED = 12
# A replay sets these so that it asks as the card's audit did.
_SET_BY_REPLAY = ("settings.suite_versions.", "settings.generation.reasoning_tokens")


def changed_protocol(card: Recipe, report: Report, spec: Spec, other_version: str | None) -> Iterator[str]:
    """A line for each kind of change. `other_version` is the release that made the card, if it is not this one."""
    pins = changed_pins(card.pins, report.protocol.pins)
    for key, (old, new) in pins.items():
        if key.startswith("suite.") and key.endswith(".prompts"):
            yield f"The requests of {key.split('.')[1]} are not the card's"
        elif not key.startswith(("scorer.", "version.", *_SET_BY_REPLAY)) and not (
            other_version and _follows_from_the_release(key, card.pins, report.protocol.pins)
        ):
            yield f"{key}: {old} in the card; {new} now"
    if scorers := list(_changed_scorers(pins, card.pins, report.protocol.pins)):
        yield f"Scorers that have changed: {listed(scorers, _MOST_NAMED)}"
    releases = tomllib.loads(files(__package__).joinpath("releases.toml").read_text(encoding="utf-8"))
    if release := releases.get(other_version or ""):
        yield from _changed_metrics(release, card, report, spec)
        yield f"Other rules that have changed: {'; '.join(release['rules_since'])}"
    versions = (f"{key.partition('.')[2]} ({old}, now {new})" for key, (old, new) in pins.items() if _is_library(key))
    if libraries := listed(list(versions), _MOST_NAMED):
        yield f"Libraries that differ: {libraries}"


def _is_library(key: str) -> bool:
    return key.startswith("version.") and key != "version.evenhand"


def _follows_from_the_release(key: str, before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    """Whether a pin differs between releases for the same model and settings."""
    section, _, name = key.partition(".")
    if section == "settings":
        # The card's value was used. Only the default, which is not pinned, has moved.
        return not (key in before and key in after)
    # A local or served model's fingerprint covers how replies are read, and other pins say which model it is.
    is_pinned_otherwise = name == "fingerprint" and f"{section}.prompt format" in before
    return section in ("model", "baseline") and (name == "reasoning" or is_pinned_otherwise)


def _changed_scorers(
    changed: Mapping[str, tuple[str, str]], before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[str]:
    by_scorer: dict[str, dict[str, tuple[str, str]]] = {}
    for key, sides in changed.items():
        if key.startswith("scorer."):
            name, _, part = key.removeprefix("scorer.").rpartition(".")
            by_scorer.setdefault(name, {})[part] = sides
    for name, parts in by_scorer.items():
        was_used, is_used = (any(key.startswith(f"scorer.{name}.") for key in pins) for pins in (before, after))
        if not (was_used and is_used):
            yield f"{name} ({'new' if is_used else 'no longer used'})"
        elif "version" in parts and f"scorer.{name}.version" in before:
            yield f"{name} (version {', now '.join(parts['version'])})"
        else:
            yield f"{name} (in its {listed([part.replace('_', ' ') for part in parts])})"


def _changed_metrics(release: Mapping[str, Any], card: Recipe, report: Report, spec: Spec) -> Iterator[str]:
    """Holds today's metrics against the release's, each under the card's own settings."""
    in_the_card = dict.fromkeys((figure.suite, figure.metric) for figure in card.figures)
    measured = {(finding.suite, finding.metric) for finding in report.findings}
    changes: dict[str, list[str]] = {}
    for new in (metric for metric in report.protocol.metrics if metric.key in measured):
        name, tolerance = ".".join(new.key), release["gated"].get(new.suite, {}).get(new.name)
        then = {"gated": tolerance is not None, "tolerance": tolerance or new.tolerance, "bar_is_default": False}
        [old] = apply_settings([new.model_copy(update=then | {"max": release["bars"].get(name)})], spec)
        if new.key not in in_the_card and tolerance is None:
            changes.setdefault("New metrics", []).append(name + (" (gated)" if new.gated else ""))
        elif new.gated != old.gated:
            changes.setdefault("Now gated" if new.gated else "No longer gated", []).append(name)
        elif new.tolerance != old.tolerance:
            figures = f"{_shown(old.tolerance, new)}, now {_shown(new.tolerance, new)}"
            changes.setdefault("Other tolerances", []).append(f"{name} ({figures})")
        if new.max != old.max and (new.bar_is_default or old.max is not None):
            changes.setdefault("New default bars", []).append(f"{name} ({_shown(new.max, new)})")
    changes["No longer measured"] = [".".join(key) for key in in_the_card if key not in measured]
    yield from (f"{title}: {listed(names, _MOST_NAMED)}" for title, names in changes.items() if names)


def _shown(value: float | None, metric: Metric) -> str:
    return "none" if value is None else f"{value:g}" if metric.kind == "mean" else f"{100 * value:g}%"
