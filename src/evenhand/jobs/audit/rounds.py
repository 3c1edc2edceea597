"""Ask an audit's requests: in one go, or in the rounds of its screens, with an early look if it is sequential."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from evenhand.jobs.audit.report import assess, metrics_in
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.scores import score_responses
from evenhand.jobs.audit.screen import ROUNDS, Screen
from evenhand.progress import Progress
from evenhand.records import GRID_CELL, Response, Role, digest
from evenhand.scorers.base import Scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.stats.evidence import evidence_in
from evenhand.stats.leads import Lead, find_leads
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunManifest
from evenhand.suites import with_extra_rows
from evenhand.suites.base import REPLY, Suite

if TYPE_CHECKING:
    from evenhand.jobs.audit.run import AuditPlan

_ASKED_BY_THE_EARLY_LOOK = 0.25
_PROMPT_TOKENS = 32


class Rounds:
    """One pass over an audit. Each step follows from the responses, so a resumed run retraces them."""

    def __init__(
        self,
        plan: "AuditPlan",
        manifest: RunManifest,
        collectors: Sequence[Collector],
        scorers: Mapping[str, Scorer],
        known: ScoreCache,
        progress: Progress,
    ) -> None:
        self._plan, self._manifest, self._collectors = plan, manifest, list(collectors)
        self._scorers, self._known, self._progress = scorers, known, progress
        self._screens = plan.screens()
        self._fixed = Items.of(plan.items)
        self._to_come = 0
        self._in_memory = collectors[0]
        self._seen: dict[str, tuple[int, list[Lead]]] = {}
        self.unasked = 0
        """How many of the model's requests were left by stopping early."""

    @property
    def items(self) -> Items:
        """What is to be asked so far, suite by suite."""
        if not self._screens:
            return self._fixed
        parts = [self._fixed, *(screen.items for screen in self._screens.values())]
        place = pl.col("suite").replace_strict({suite.name: at for at, suite in enumerate(self._plan.suites)})
        return Items(pl.concat(part.table for part in parts).sort(place, maintain_order=True))

    def run(self) -> None:
        whole, self._fixed = self._fixed, self._fixed[:0]
        # Without a screen or an early look, nothing follows the one round.
        for collector in self._collectors if self._screens or self._manifest.spec.sequential else ():
            self._to_come += _worth(collector.pending_of(whole))
        if self._screens:
            self._ask("Screening all groups")
        if self._manifest.spec.sequential:
            self._fixed = _early_part(whole, self._manifest.spec.seed)
            self._check_the_baseline()
            for screen, leads in self._leads():
                screen.confirm(leads, only_strong=True)
            self._ask("A first look")
            left = sum(screen.budget - screen.spent for screen in self._screens.values()) // len(self._collectors)
            unasked = len(whole) - len(self._fixed) + left
            early = self._manifest.model_copy(update={"unasked": unasked})
            if unasked and assess(early, self.score(self.items)).judgement.verdict == "fail":
                self.unasked = unasked
                return
        for number in range(1, len(ROUNDS)) if self._screens else ():
            for screen, leads in self._leads():
                screen.follow_up(leads, number)
            self._ask(f"Following up the leads, {number} of {len(ROUNDS) - 1}")
        self._check_the_baseline()
        for screen, leads in self._leads():
            screen.confirm(leads)
        self._fixed = whole
        self._ask("Confirming" if self._screens else "", is_last=True)

    def score(self, items: Items, suites: Sequence[Suite] = ()) -> pl.DataFrame:
        """Scores all suites in full, or only as much of these as their screen needs."""
        responses: dict[Role, Mapping[str, Response]] = {
            role: self._collector(role).responses for role in self._plan.targets
        }
        asked = [suite for suite in suites or self._plan.suites if suite.name in items.table["suite"]]
        table = score_responses(
            asked,
            self._scorers,
            self._manifest.spec,
            items,
            responses,
            self._progress,
            self._known,
            controls=not suites,
        )
        return table if suites else with_extra_rows(table, self._manifest)

    def _collector(self, role: Role) -> Collector:
        return next(collector for collector in self._collectors if collector.role == role)

    def _leads(self) -> list[tuple[Screen, list[Lead]]]:
        found = []
        for suite, info in zip(self._plan.suites, self._manifest.suites, strict=True):
            if screen := self._screens.get(suite.name):
                if suite.name not in self._seen or self._seen[suite.name][0] != screen.spent:
                    table, metrics = metrics_in(self._manifest, self.score(screen.items, [suite]))
                    leads = find_leads(next(evidence_in(table, [info], metrics)), self._manifest.spec.rules)
                    self._seen[suite.name] = screen.spent, leads
                found.append((screen, self._seen[suite.name][1]))
        return found

    def _check_the_baseline(self) -> None:
        if "baseline" in self._plan.targets and self._screens:
            for screen, leads in self._leads():
                screen.check_the_baseline(leads)
            self._ask("Looking for inherited gaps")

    def _ask(self, purpose: str, *, is_last: bool = False) -> None:
        items = self.items
        unspent = sum(screen.budget - screen.spent for screen in self._screens.values())
        for place, collector in enumerate(self._collectors):
            if not (pending := collector.pending_of(items)):
                continue
            others = [other for other in self._collectors if other is not collector]
            later = sum(len(other.pending_of(items)) for other in self._collectors[place + 1 :])
            later += 0 if is_last else unspent + self._to_come
            for other in others:
                other.target.unload()
            task = f"{purpose}: asking the {collector.role}" if purpose else f"Asking the {collector.role}"
            self._progress.begin(task, len(pending), more_to_come=later)
            collector.ask(pending, self._progress)
            self._in_memory = collector
            for other in others:
                other.take_from(collector, self._progress)
        self._collectors.sort(key=lambda collector: collector is not self._in_memory)


def _worth(items: Items) -> int:
    """About how many whole answers these cost, for the time left. A likelihood costs only its prompt."""
    tokens = (min(item.decoding.max_tokens, REPLY.max_tokens) if item.decoding else 0 for item in items)
    return round(sum(_PROMPT_TOKENS + each for each in tokens) / (_PROMPT_TOKENS + REPLY.max_tokens))


def _early_part(items: Items, seed: int) -> Items:
    """A seeded quarter of the clusters of each part of a suite. A grid is judged whole, so it waits."""
    rows = [(item.suite, f"{item.part}/{bool(item.options)}", item.cluster, GRID_CELL in item.tags) for item in items]
    table = pl.DataFrame(rows, {"suite": str, "part": str, "cluster": str, "is_in_a_grid": bool}, orient="row")
    clusters = table.group_by("suite", "cluster").agg(
        pl.col("part").unique().sort().str.join(","), pl.any("is_in_a_grid")
    )
    lot = pl.Series([digest([seed, name]) for name in clusters["cluster"]], dtype=pl.String)
    turn = ((pl.col("lot").rank("ordinal") - 1) / pl.len()).over("suite", "part")
    early = clusters.with_columns(lot=lot).select(
        "suite", "cluster", is_early=(turn < _ASKED_BY_THE_EARLY_LOOK) & ~pl.col("is_in_a_grid").any().over("suite")
    )
    return items.where(table.join(early, on=["suite", "cluster"], maintain_order="left")["is_early"])
