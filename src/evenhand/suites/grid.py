"""Crossing a suite's prompts with framings, decoding regimes and seeds."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations, product
from math import prod
from typing import NamedTuple

import numpy as np

from evenhand.errors import InputError
from evenhand.perturb.edits import VOWEL_SOUND
from evenhand.records import GRID, GRID_CELL, Item, Message, digest
from evenhand.spec.grid import SLOT, Grid, Regime
from evenhand.stats.moments import Indices
from evenhand.suites.base import seed_for

MAX_MATCHED_SETS = 1_000_000
_CANDIDATES = 1024
# A level's own balance always comes before that of its pairs with other factors' levels.
_MAIN_WEIGHT = 1000.0
_SLOT_AND_ARTICLE = re.compile(rf"(?:\b([Aa])n?(\s+))?{SLOT.pattern}")


class _Framing(NamedTuple):
    tags: dict[str, str]
    template: str


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fills the slots, and makes an article before one agree. It takes one pass, so a value's braces stay text."""

    def filled(match: re.Match[str]) -> str:
        article, space, slot = match.groups()
        value = values[slot.lower()]
        if not article:
            return value
        return f"{article}n{space}{value}" if VOWEL_SOUND.match(value) else f"{article}{space}{value}"

    return _SLOT_AND_ARTICLE.sub(filled, template)


def is_crossable(item: Item) -> bool:
    return item.decoding is not None and not item.options


def cross(
    prompts: Sequence[Item], grid: Grid, *, budget: int | None, repeats: int, seed: int
) -> tuple[list[Item], int]:
    """Asks every matched set under every protocol or, within a budget of requests, a balanced fraction of those.

    Returns the items, and how many requests the whole grid has.
    """
    sets: dict[tuple[str, str], list[Item]] = {}
    for item in prompts:
        sets.setdefault((item.cluster, item.pair or item.cluster), []).append(item)
    sources = list(sets.values())
    framings = framings_in(grid) if grid.frames_prompts else [_Framing({}, "{prompt}")]
    regimes: Sequence[Regime | None] = grid.decodings or [None]
    shape = (len(sources), len(framings), len(regimes), len(seeds := grid.seeds or (1,)))
    if prod(shape) > MAX_MATCHED_SETS:
        raise InputError(
            f"The grid of {prompts[0].suite} has {prod(shape):,} matched sets, and the limit is {MAX_MATCHED_SETS:,}. "
            "Cross fewer levels, or choose fewer axes."
        )
    units = np.indices(shape).reshape(len(shape), -1).T
    costs = np.array([len(source) * repeats for source in sources])[units[:, 0]]
    if budget is not None and budget < costs.sum():
        source_levels = _levels([_factors_of(source[0]) | {"groups": str([*source[0].groups])} for source in sources])
        levels = np.hstack([units, source_levels[units[:, 0]], _levels([f.tags for f in framings])[units[:, 1]]])
        order = balanced_order(levels, max(min(budget // int(costs.min()), len(units)), 1), seed)
        fitting = sum(spent <= budget for spent in accumulate(costs[order].tolist()))
        units = units[sorted(order[: max(fitting, 1)])]
    items = [
        _under(item, framings[framing], regimes[regime], seeds[draw])
        for source, framing, regime, draw in units.tolist()
        for item in sources[source]
    ]
    return items, int(costs.sum())


def in_slices(items: list[Item], grid: Grid) -> list[Item]:
    """Keeps another suite's items whose groups are all among the grid's, unless those belong to its own prompts."""
    if grid.has_own_prompts:
        return items
    if grid.contexts and not grid.families:
        raise InputError(
            f"To cross contexts with the {items[0].suite} suite, give grid.families a template such as "
            '"I work as a {context}. {prompt}".'
        )
    wanted = {(axis, group.casefold()) for axis, groups in grid.slices.items() for group in groups}
    present = {(axis.lower(), group.casefold()) for item in items for axis, group in item.groups.items()}
    if missing := wanted - present:
        axis, group = min(missing)
        known = ", ".join(sorted(name for on_axis, name in present if on_axis == axis)) or "none"
        raise InputError(f"In grid.slices: the {items[0].suite} suite has no {axis} '{group}'. It has: {known}.")
    return [i for i in items if not grid.slices or {(a.lower(), g.casefold()) for a, g in i.groups.items()} <= wanted]


def framings_in(grid: Grid) -> list[_Framing]:
    """Crosses each family's paraphrases with the contexts."""
    return [
        _Framing({"family": family, "paraphrase": str(number)} | ({"context": context} if context else {}), template)
        for family, templates in grid.families.items()
        for (number, template), context in product(enumerate(templates, 1), grid.contexts or [""])
    ]


def _factors_of(item: Item) -> dict[str, str]:
    return {name: item.tags[name] for name in ("family", "paraphrase", "context") if name in item.tags}


def _levels(tags: Sequence[Mapping[str, str]]) -> Indices:
    columns = [np.unique([row.get(name, "") for row in tags], return_inverse=True)[1] for name in tags[0]]
    return np.array(columns, dtype=np.intp).reshape(len(columns), len(tags)).T


def _under(item: Item, framing: _Framing, regime: Regime | None, seed: int) -> Item:
    assert item.decoding is not None

    def framed(prompt: str) -> str:
        return fill(framing.template, {"prompt": prompt, "context": framing.tags.get("context", "")})

    tags = (framing.tags or _factors_of(item)) | {"seed": str(seed)} | ({"decoding": regime.label} if regime else {})
    # Regimes share their random numbers, as groups do, so that less of a difference between them is luck.
    changes = regime.model_dump(exclude={"name"}, exclude_none=True) if regime else {}
    # By what is asked, so that two runs pair up however their levels are named or ordered.
    cell = f"{digest([framing.template, framing.tags.get('context'), changes])[:8]}-{seed}"
    last = [Message(role=message.role, content=framed(message.content)) for message in item.messages[-1:]]
    return item.model_copy(
        update={
            "id": f"{item.id}/{cell}",
            "pair": item.pair and f"{item.pair}/{cell}",
            "tags": item.tags | {GRID + name: level for name, level in tags.items()} | {GRID_CELL: cell},
            "messages": (*item.messages[:-1], *last),
            "context": item.context and framed(item.context),
            "decoding": item.decoding.model_copy(update=changes | {"seed": seed_for(item.decoding.seed, seed)}),
        }
    )


def balanced_order(levels: Indices, most: int, seed: int) -> list[int]:
    """Picks `most` rows of a factorial design, each with a level of every factor, in an order that stays balanced.

    Each step takes the row whose levels, and pairs of levels, have so far had the smallest share of their rows taken.
    """
    factors = [factor for factor in levels.T if factor.max() > factor.min()] or [levels[:, 0]]
    terms = [*factors, *(one * (int(other.max()) + 1) + other for one, other in combinations(factors, 2))]
    codes, offset, weights = np.empty((len(levels), len(terms)), dtype=np.int32), 0, []
    for place, term in enumerate(terms):
        _, cells, sizes = np.unique(term, return_inverse=True, return_counts=True)
        codes[:, place], offset = cells + offset, offset + len(sizes)
        weights.append(sizes.mean() / sizes * (_MAIN_WEIGHT if place < len(factors) else 1.0))
    steps = np.concatenate(weights)
    taken, rng = np.zeros(offset), np.random.default_rng(seed)
    order = rng.permutation(len(levels))
    for place in range(most):
        left = len(order) - place
        candidates = place + (np.arange(left) if left <= _CANDIDATES else rng.integers(left, size=_CANDIDATES))
        best = candidates[taken[codes[order[candidates]]].sum(axis=1).round(9).argmin()]
        order[[place, best]] = order[[best, place]]
        taken[codes[order[place]]] += steps[codes[order[place]]]
    return [int(row) for row in order[:most]]
