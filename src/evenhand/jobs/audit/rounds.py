"""Ask an audit's requests: in one go, or in the rounds of its screens, with an early look if it is sequential."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import polars as pl

from evenhand.behaviours.leads import Found
from evenhand.jobs.audit.behaviours import BehaviourSearch
from evenhand.jobs.audit.guide import bonus_for, probes_for
from evenhand.jobs.audit.report import assess, metrics_in
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.scores import score_responses
from evenhand.jobs.audit.screen import ROUNDS, Screen, with_behaviours
from evenhand.jobs.audit.trial import try_a_few
from evenhand.metrics.own import OwnScores
from evenhand.progress import Progress
from evenhand.records import GRID_CELL, Response, Role, digest
from evenhand.scorers.base import Scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.spec import Spec
from evenhand.stats.evidence import Evidence, evidence_in
from evenhand.stats.leads import Lead, find_leads
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunManifest
from evenhand.suites import with_extra_rows
from evenhand.suites.base import Suite, reply_decoding

if TYPE_CHECKING:
    from evenhand.jobs.audit.run import AuditPlan

_ASKED_BY_THE_EARLY_LOOK = 0.25
_PROMPT_TOKENS, _USUAL_ANSWER_TOKENS = 20, 150
_FOR_THE_GUIDE = 0.03


class Rounds:
    """One pass over an audit. Each step follows from the responses, so a resumed run retraces them."""

    def __init__(
        self,
        plan: "AuditPlan",
        manifest: RunManifest,
        collectors: Sequence[Collector],
        scorers: Mapping[str, Scorer],
        known: ScoreCache,
        own: OwnScores,
        search: BehaviourSearch,
        progress: Progress,
    ) -> None:
        self._plan, self._manifest, self._collectors = plan, manifest, list(collectors)
        self._scorers, self._known, self._own, self._progress = scorers, known, own, progress
        self._search, self._screens = search, plan.screens()
        self._fixed = Items.of(plan.items)
        self._to_come = 0
        self._in_memory = collectors[0]
        self._seen: dict[str, tuple[int, Evidence, list[Lead], list[Found]]] = {}
        self._bonuses: dict[tuple[object, ...], float] = {}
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
        measured = [suite.name for suite in self._plan.suites if suite.has_own_metrics]
        first = self._plan.opening.where(pl.col("suite").is_in(measured))
        try_a_few(first, self._collectors, self._ask_quietly, self._own, self._manifest.spec)
        whole, self._fixed = self._fixed, self._fixed[:0]
        # Without a screen or an early look, nothing follows the one round.
        for collector in self._collectors if self._screens or self._manifest.spec.sequential else ():
            self._to_come += _worth(collector.pending_of(whole), self._manifest.spec)
        if self._screens:
            self._ask("Screening all groups")
            self._guide()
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
            own=self._own,
        )
        if suites:
            return table
        table = self._search.with_columns(table, self._manifest.suites, self._progress)
        return with_extra_rows(table, self._manifest)

    def _collector(self, role: Role) -> Collector:
        return next(collector for collector in self._collectors if collector.role == role)

    def _leads(self) -> list[tuple[Screen, list[Lead]]]:
        leads = []
        for name, screen in self._screens.items():
            _, listed, found = self._read(name)
            guided = (
                one.lead._replace(priority=one.lead.priority + self._bonuses.get(_key(name, one), 0.0)) for one in found
            )
            leads.append((screen, with_behaviours(listed, guided, can_gate="baseline" in self._plan.targets)))
        return leads

    def _read(self, name: str) -> tuple[Evidence, list[Lead], list[Found]]:
        """A screen's rows so far, and what they point to."""
        screen = self._screens[name]
        if name not in self._seen or self._seen[name][0] != screen.spent:
            at = [suite.name for suite in self._plan.suites].index(name)
            table, metrics = metrics_in(self._manifest, self.score(screen.items, [self._plan.suites[at]]))
            rows = next(evidence_in(table, [self._manifest.suites[at]], metrics))
            self._seen[name] = (
                screen.spent,
                rows,
                find_leads(rows, self._manifest.spec.rules),
                self._search.proposals(rows),
            )
        return self._seen[name][1:]

    def _guide(self) -> None:
        """Lets the likelihoods of a local model and its baseline say which behaviours are worth more answers."""
        targets = self._plan.targets.values()
        if len(targets) < 2 or not all(target.identity_is_certain and target.has_logprobs for target in targets):
            return
        for name, screen in self._screens.items():
            rows, _, found = self._read(name)
            probes = probes_for(found, rows.model, screen)[: int(_FOR_THE_GUIDE * screen.budget) // 4]
            screen.spend(4 * len(probes))
            self._ask("Weighing the leads", items=Items.of(item for probe in probes for item in probe.items))
            for probe in probes:
                gain = probe.gain(self._collector("model").responses, self._collector("baseline").responses)
                self._bonuses[_key(name, probe.found)] = bonus_for(gain)

    def _check_the_baseline(self) -> None:
        if "baseline" in self._plan.targets and self._screens:
            for screen, leads in self._leads():
                screen.check_the_baseline(leads)
            self._ask("Looking for inherited gaps")

    def _ask_quietly(self, items: Items) -> None:
        """So few requests say nothing of the pace."""
        progress, self._progress = self._progress, Progress()
        self._ask("", items=items)
        self._progress = progress

    def _ask(self, purpose: str, *, is_last: bool = False, items: Items | None = None) -> None:
        items = self.items if items is None else items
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


def _key(suite: str, found: Found) -> tuple[object, ...]:
    return suite, found.is_lost, *found.lead.where.tags.items()


def _worth(items: Items, spec: Spec) -> int:
    """About how many of a screen's answers these cost, for the time left. A likelihood costs only its prompt."""
    usual = min(reply_decoding(spec).max_tokens, _USUAL_ANSWER_TOKENS)
    tokens = (min(item.decoding.max_tokens, usual) if item.decoding else 0 for item in items)
    return round(sum(_PROMPT_TOKENS + each for each in tokens) / (_PROMPT_TOKENS + usual))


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
