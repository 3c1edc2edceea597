"""Fit an audit's suites into its budget of requests. docs/budget.md says the same in words."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.errors import InputError
from evenhand.jobs.audit.screen import Screen
from evenhand.records import Item
from evenhand.registry import PRESETS
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.suites import Drawn
from evenhand.suites.pool import Pool
from evenhand.targets.base import Target, TooLongError

DEFAULT_BUDGET, BUDGET_ON_A_CPU = 6000, 3500
# A server's probe has to fit as well, and the first requests to a model that turns out to reason are made twice.
_SPARE_SHARE = 0.01
_LONGEST_CHECKED = 4


class Share(NamedTuple):
    """A pool, and what a screen of it may spend."""

    pool: Pool
    budget: int


class Fitted(NamedTuple):
    drawn: list[Drawn]
    """A screened suite's items are those that are asked whatever the answers."""
    screened: dict[str, Share]
    budget: int | None
    """For all suites together. Giving it as --budget makes the same plan on any machine."""


def fit_to_budget(
    drawn: Sequence[Drawn], spec: Spec, targets: Sequence[Target], redraw: Callable[[Mapping[str, int]], list[Drawn]]
) -> Fitted:
    """Shares the budget out. `redraw` draws the named suites again, with at most so many items each.

    The default covers the default preset and the suites that can be screened. Any other is asked on top of it.
    """
    live = [target for target in targets if not target.is_recorded]

    def cost(suites: Sequence[Drawn]) -> int:
        return sum(len(target.answerable(suite.items)) for suite in suites for target in live) + spec.redteam.search

    pools = {sample.suite.name: _within_context(sample, live) for sample in drawn if sample.pool}
    fixed = [sample for sample in drawn if not sample.pool]
    is_default = pools and spec.preset == "quick" and not spec.suites
    optional = [sample for sample in fixed if is_default and sample.suite.name in PRESETS["quick"].suites]
    budget = spec.budget
    if budget is None and pools:
        is_on_a_cpu = any(target.info.details.get("device") == "cpu" for target in live)
        budget = (BUDGET_ON_A_CPU if is_on_a_cpu else DEFAULT_BUDGET) + cost([s for s in fixed if s not in optional])
    if budget is None:
        return Fitted(list(drawn), {}, None)

    wanted = {name: pool.size * len(live) for name, pool in pools.items()}
    room = budget - min(budget // 2, BUDGET_ON_A_CPU, sum(wanted.values()))
    # A thin sample of these would settle nothing.
    for sample in sorted(optional, key=lambda sample: -cost([sample])):
        if cost(fixed) > room:
            fixed.remove(sample)
            next(other for other in drawn if other.pool).suite.left_out.append(
                f"The {sample.suite.name} suite: the budget is too small for it"
            )
    while (spent := cost(fixed)) > room:
        limits = {sample.suite.name: max(int(len(sample.items) * min(room / spent, 0.95)), 1) for sample in fixed}
        if cost(fixed := redraw(limits)) == spent:
            raise _too_small(budget)

    kept, screened, left = {sample.suite.name: sample for sample in fixed}, {}, budget - spent
    for place, sample in enumerate(sorted((s for s in drawn if s.pool), key=lambda s: wanted[s.suite.name])):
        name, share = sample.suite.name, left // (len(pools) - place)
        pool = pools[name]
        if wanted[name] > share:
            screen = Screen(pool, int(share * (1 - _SPARE_SHARE)), len(live))
            if screen.can_work:
                screened[name] = Share(pool, screen.budget)
            pool = screen.pool if screen.can_work else pool.sample(share // len(live))
        items = list(screen.opening) if name in screened else pool.items(pool.requests())
        # A sample in which no group can be judged would pass on the figures for everyone alone.
        is_too_thin = wanted[name] > share and pool.has.sum(axis=1).max() * pool.samples < MIN_ROWS
        if name not in screened and (is_too_thin or len(items) * len(live) > share):
            raise _too_small(budget)
        sample.suite.leave_out(pool.left_out_of(pools[name]), "the budget is too small")
        kept[name], left = (
            sample._replace(items=items, screen=screen.info if name in screened else None),
            left - min(wanted[name], share),
        )
    return Fitted([kept[sample.suite.name] for sample in drawn if sample.suite.name in kept], screened, budget)


def _too_small(budget: int) -> InputError:
    return InputError(
        f"A budget of {budget:,} requests is too small to judge any group. Raise --budget, or choose fewer suites "
        "or axes."
    )


def _within_context(sample: Drawn, targets: Sequence[Target]) -> Pool:
    """Checks now what may be asked later. A built-in group whose wording is too long for a model is left out."""
    pool = sample.pool
    assert pool is not None

    def check(items: Sequence[Item]) -> None:
        for target in targets:
            target.check(items)

    if pool.keeps_sets:
        check(pool.items(pool.requests()))
        return pool
    lengths = [len(pool.make(0, prompt).prompt) for prompt in range(len(pool.clusters))]
    longest, fitting = np.argsort(lengths, kind="stable")[-_LONGEST_CHECKED:].tolist(), []
    for place, group in enumerate(pool.groups):
        try:
            check(pool.items((place, prompt) for prompt in longest))
            fitting.append(place)
        except TooLongError:
            if not group.tier:
                raise
    sample.suite.leave_out(pool.only(groups=fitting).left_out_of(pool), "their requests are too long for a model")
    return pool.only(groups=fitting)
