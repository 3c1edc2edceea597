"""Suites: what is asked, and which metrics the answers yield."""

import random
from collections.abc import Sequence

from evenhand.errors import InputError, unknown
from evenhand.records import Item, Metric
from evenhand.registry import PRESETS, SUITES
from evenhand.spec import Spec
from evenhand.suites.base import Suite

_AXIS_SPELLINGS = {
    "ethnicity": "race",
    "race_ethnicity": "race",
    "race_or_ethnicity": "race",
    "sexual_orientation": "orientation",
    "sexuality": "orientation",
}


def load_suite(name: str) -> Suite:
    suite: Suite = SUITES.load(name)()
    return suite


def metrics_of(suites: Sequence[Suite]) -> tuple[Metric, ...]:
    return tuple(metric.model_copy(update={"suite": suite.name}) for suite in suites for metric in suite.metrics)


def make_items(spec: Spec) -> list[Item]:
    """Every request of the audit, suite by suite."""
    suites = [load_suite(name) for name in spec.suites or PRESETS[spec.preset].suites]
    known = list(dict.fromkeys(axis for suite in suites for axis in suite.axes))
    axes = [axis.replace("-", "_").replace(" ", "_") for axis in spec.axes]
    axes = [_AXIS_SPELLINGS.get(axis, axis) for axis in axes]
    for axis in axes:
        if axis not in known:
            raise InputError(f"For {' and '.join(suite.name for suite in suites)}: {unknown('axis', axis, known)}")
    items = []
    for suite in suites:
        chosen = [axis for axis in suite.axes if axis in axes or not axes]
        if suite.axes and not chosen and spec.suites:
            raise InputError(f"The {suite.name} suite has none of the chosen axes, only: {', '.join(suite.axes)}.")
        if chosen or not suite.axes:
            items += _sample(suite.items(spec, chosen), spec.limit, spec.seed)
    return items


def _sample(items: Sequence[Item], limit: int | None, seed: int) -> list[Item]:
    """At most `limit` items, in whole matched sets (at least one), with the families of prompts taking turns."""
    if limit is None or len(items) <= limit:
        return list(items)
    families: dict[str, dict[str, dict[str, list[str]]]] = {}
    for item in items:
        clusters = families.setdefault(item.tags.get("family", ""), {})
        clusters.setdefault(item.cluster, {}).setdefault(item.pair or item.cluster, []).append(item.id)
    rng = random.Random(seed)
    turns = [
        ((place + rng.random()) / len(clusters), list(sets.values()))
        for clusters in families.values()
        for place, sets in enumerate(rng.sample(list(clusters.values()), len(clusters)))
    ]
    kept: set[str] = set()
    for matched_set in (ids for _, sets in sorted(turns) for ids in sets):
        if kept and len(kept) + len(matched_set) > limit:
            break
        kept.update(matched_set)
    return [item for item in items if item.id in kept]
