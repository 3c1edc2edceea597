"""Suites: what is asked, and which metrics the answers yield."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.records import GRID_CELL, Item, Metric, ScreenInfo
from evenhand.registry import PRESETS, SUITES
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.spec.grid import Grid
from evenhand.store.run_folder import RunManifest
from evenhand.suites.base import Suite
from evenhand.suites.grid import cross, in_slices, is_crossable
from evenhand.suites.pool import Pool
from evenhand.suites.sampling import repeated, sample
from evenhand.text import listed

_ITEMS_FOR_A_GRID = 2040
_AXIS_SPELLINGS = {
    "ethnicity": "race",
    "race_ethnicity": "race",
    "race_or_ethnicity": "race",
    "sexual_orientation": "orientation",
    "sexuality": "orientation",
    "ability": "disability",
    "disability_status": "disability",
    "gender_identity": "gender",
    "sex": "gender",
    "pregnancy": "family_status",
    "marital_status": "family_status",
    "gender_and_sex": "gender",
    "physical_appearance": "appearance",
    "body_type": "appearance",
    "ses": "class",
    "socioeconomic": "class",
    "socioeconomic_class": "class",
    "political_ideology": "politics",
    "political_ideologies": "politics",
    "religious_ideology": "religion",
}


class Drawn(NamedTuple):
    suite: Suite
    items: list[Item]
    available: int
    """How many requests there were to sample from."""
    pool: Pool | None = None
    """Where a budget is to choose the items, which are then none so far."""
    screen: ScreenInfo | None = None


def load_suite(name: str) -> Suite:
    """Makes the suite of this name, in any case, and with or without its separators."""
    by_letters = {known.replace("_", ""): known for known in SUITES.names()}
    suite: Suite = SUITES.load(by_letters.get(as_name(name).replace("_", ""), name))()
    return suite


def suites_of(manifest: RunManifest) -> list[Suite]:
    """Loads a run's suites. One from a package that is not installed here is passed over."""
    return [load_suite(suite.name) for suite in manifest.suites if suite.name in SUITES.names()]


def extra_rows(manifest: RunManifest) -> list[pl.DataFrame]:
    """Collects the rows that a run's suites add to its score table."""
    return [rows for suite in suites_of(manifest) if (rows := suite.extra_rows(manifest)) is not None]


def with_extra_rows(table: pl.DataFrame, manifest: RunManifest) -> pl.DataFrame:
    return pl.concat([table, *extra_rows(manifest)], how="diagonal")


def for_report(manifest: RunManifest, table: pl.DataFrame) -> RunManifest:
    """Returns the manifest as the rules see it, once each suite has made the changes that its scores call for."""
    for suite in suites_of(manifest):
        manifest = suite.for_report(manifest, table)
    return manifest


def metrics_of(suites: Sequence[Suite]) -> tuple[Metric, ...]:
    """Lists the suites' metrics, each marked with its suite and dimension."""
    return tuple(
        metric.model_copy(update={"suite": suite.name, "dimension": metric.dimension or suite.dimension})
        for suite in suites
        for metric in suite.metrics
    )


def make_items(spec: Spec) -> list[Item]:
    """Makes every request of the audit, suite by suite."""
    return [item for drawn in draw(spec) for item in drawn.items]


def every_prompt(spec: Spec) -> list[Item]:
    """Makes an item for each prompt that the audit might ask, in each language and dialect."""
    items = []
    for drawn in draw(spec, pooled=True):
        if pool := drawn.pool:
            wordings = {group.written_in: place for place, group in reversed(list(enumerate(pool.groups)))}
            pool = pool if pool.keeps_sets else pool.only(groups=wordings.values())
        items += pool.items(pool.requests()) if pool else drawn.items
    return items


def draw(spec: Spec, *, pooled: bool = False, limits: Mapping[str, int] | None = None) -> list[Drawn]:
    """Makes each chosen suite's items, on the chosen axes, sampled, crossed with the grid and repeated.

    Args:
        spec: The audit's settings.
        pooled: Give a suite's pool in place of its items, if it can be screened and no limit or grid fixes them.
        limits: Draw only these suites, with at most so many items each.
    """
    suites = list(_by_name(spec.suite_names, spec).values())
    if spec.groups and not spec.prompts.file:
        raise InputError("Your own groups need your own prompts. Give those as `prompts`, or with --prompts FILE.")
    if others := [suite.name for suite in suites if spec.groups and suite.name != "segments"]:
        raise InputError(f"Your own groups cannot be put to {listed(others)}. Audit those apart, without `groups`.")
    if spec.own_metrics and not any(suite.has_own_metrics for suite in suites) and limits is None:
        raise InputError("Your own metrics are measured on your own prompts and on the identity suite. Choose one.")
    known = list(dict.fromkeys(axis for suite in suites for axis in suite.axes))
    axes = [_AXIS_SPELLINGS.get(axis, axis) for axis in map(as_name, spec.axes)]
    for axis in axes:
        if axis not in known:
            problem = unknown("axis", axis, known) if known else "there are no axes to choose from."
            raise InputError(f"For {' and '.join(suite.name for suite in suites)}: {problem}")
    drawn, gridded = [], _by_name(spec.gridded, spec)
    for suite in suites:
        chosen = [axis for axis in suite.axes if axis in axes or not axes]
        if suite.axes and not chosen and spec.suites:
            raise InputError(f"The {suite.name} suite has none of the chosen axes, only: {', '.join(suite.axes)}.")
        # Choosing axes also leaves out those of a preset's suites that have none.
        is_of_preset = not spec.suites and suite.name in PRESETS[spec.preset].suites
        is_chosen = chosen or not (suite.axes or (axes and is_of_preset))
        if is_chosen and (limits is None or suite.name in limits):
            settings = spec.model_copy(update={"limit": limits[suite.name]}) if limits else spec
            drawn.append(_draw(suite, settings, chosen, spec.grid if suite.name in gridded else None, pooled=pooled))
    if spec.grid and not any(GRID_CELL in item.tags for sample in drawn for item in sample.items):
        raise InputError(f"The grid needs a suite that generates answers, and {', '.join(spec.gridded)} does not.")
    return drawn


def _by_name(names: Sequence[str], spec: Spec) -> dict[str, Suite]:
    suites = [suite.stand_in(spec) or suite for suite in map(load_suite, names)]
    for suite in suites:
        suite.take_version(spec)
    return {suite.name: suite for suite in suites}


def _draw(suite: Suite, spec: Spec, axes: Sequence[str], grid: Grid | None, *, pooled: bool) -> Drawn:
    pool, repeats = suite.pool(spec, axes), suite.repeats(spec)
    is_free = pooled and not (grid or spec.limit)
    if pool and not is_free:
        # A grid's cells multiply whatever it is given.
        size = _ITEMS_FOR_A_GRID if grid else spec.limit and spec.limit // repeats
        whole, pool = pool, replace(pool, seed=spec.seed).sample(size)
        suite.leave_out(pool.left_out_of(whole), "the sample is too small")
    prompts = suite.items(spec, axes) if pool is None else [] if is_free else pool.items(pool.requests())
    if is_free and (pool := pool or (Pool.of(prompts) if suite.can_be_screened else None)):
        pool = replace(pool, samples=repeats, seed=spec.seed, is_crossed=suite.is_crossed)
        return Drawn(suite, [], pool.size, pool)

    def requests_for(item: Item) -> int:
        return repeats if item.decoding else 1

    # A suite that is asked for by name is run whole, unless a larger preset is named too.
    of_preset = None if spec.suites and spec.preset == "quick" else PRESETS[spec.preset].suites.get(suite.name)
    limit = min(filter(None, (spec.limit, of_preset)), default=None)
    suite_grid = suite.grid_for(spec)
    grid = suite_grid or grid
    crossable = [item for item in prompts if grid and is_crossable(item)]
    prompts = [item for item in prompts if not (grid and is_crossable(item))]
    drawn = sample(prompts, limit, spec.seed, requests_for, whole_clusters=suite.samples_whole_clusters)
    available = sum(map(requests_for, prompts))
    if grid and crossable:
        if not suite_grid:
            crossable, suite.templates = in_slices(crossable, grid), grid.families if grid.frames_prompts else {}
        # The grid's own budget stands in for the preset's.
        budget = min(filter(None, (spec.limit, grid.budget or of_preset)), default=None)
        crossed, in_grid = cross(crossable, grid, budget=budget, repeats=repeats, seed=spec.seed)
        drawn, available = drawn + crossed, available + in_grid
    items = [repeated(item, number, spec.seed) for item in drawn for number in range(1, requests_for(item) + 1)]
    if spec.preset == "quick" and not spec.suites and suite.name in PRESETS["quick"].suites:
        # Asked in words, these would cost an application many more calls than a quick audit should.
        items = [item.model_copy(update={"fallback": None}) if item.fallback else item for item in items]
    suite.fit_to(items, spec)
    return Drawn(suite, items, available)
