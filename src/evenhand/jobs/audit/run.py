"""The audit, top to bottom: items, responses, scores, findings, card."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.fields import ARGUMENT, CALLS, FIELD, OF_THE_ANSWER
from evenhand.inputs.public_data import hash_of_set
from evenhand.jobs.audit.behaviours import BehaviourSearch
from evenhand.jobs.audit.budget import Share, fit_to_budget
from evenhand.jobs.audit.notes import notes_on_stray_ids
from evenhand.jobs.audit.preview import describe_cost
from evenhand.jobs.audit.report import publish
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.rounds import Rounds
from evenhand.jobs.audit.scores import describe_scorers, load_scorers
from evenhand.jobs.audit.screen import Screen
from evenhand.jobs.audit.sides import as_put_to, check_system_prompts, open_sides
from evenhand.metrics.corpus import METRICS as CORPUS_METRICS
from evenhand.metrics.every_answer import answer_metric_names
from evenhand.metrics.own import OwnScores
from evenhand.metrics.settings import apply_settings, check_names
from evenhand.progress import Progress
from evenhand.records import BEHAVIOUR, Item, Report, Role, SuiteInfo, digest, now
from evenhand.registry import PRESETS, SUITES
from evenhand.report.evidence import attach
from evenhand.report.pins import hashes_of_inputs
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.spec import Spec
from evenhand.store.cache import ResponseCache
from evenhand.store.folder import folder_for
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.store.stored_answers import StoredAnswers
from evenhand.store.versions import versions_in_use
from evenhand.suites import Drawn, draw, load_suite, metrics_of
from evenhand.suites.base import Suite
from evenhand.suites.hooks import FollowUp
from evenhand.targets import IN_MEMORY, Model, open_target
from evenhand.targets.base import Target
from evenhand.targets.local.shared_base import sharing_a_base
from evenhand.targets.log import TargetLog
from evenhand.targets.recorded import RecordedTarget
from evenhand.targets.served.failures import RunStopped
from evenhand.text import listed

if TYPE_CHECKING:
    from evenhand.cluster.parts import Cluster

_MAX_PASSES = 3


@dataclass(frozen=True)
class AuditPlan:
    """An audit that has passed every check that needs no weights."""

    manifest: RunManifest
    suites: Sequence[Suite]
    items: Sequence[Item]
    """All but those that a screen chooses."""
    targets: dict[Role, Target]
    follow_ups: Mapping[str, FollowUp] = field(default_factory=dict)
    """By the name of their suite."""
    cluster: "Cluster | None" = None
    reuse: Collection[Role] = ()
    """The sides for which the user vouches that a function or a server has not changed."""
    earlier_look: RunFolder | None = None
    """In a series of checkpoints, the run before this one, whose baseline's answers serve here too."""
    screened: Mapping[str, Share] = field(default_factory=dict)
    """The suites that the budget is too small for, by name."""

    def screens(self) -> dict[str, Screen]:
        """Starts a screen of each of those."""
        return {name: Screen(*share, len(self.targets)) for name, share in self.screened.items()}

    @cached_property
    def opening(self) -> Items:
        """What is asked whatever the answers."""
        return Items(pl.concat(i.table for i in (*(s.opening for s in self.screens().values()), Items.of(self.items))))

    def collectors(self, folder: RunFolder, *, fresh: bool) -> list[Collector]:
        return [
            Collector(
                role,
                target,
                self.opening,
                folder,
                self.manifest.spec,
                fresh=fresh or self._is_asked_again(role, folder),
                lender=self._lender() if role == "baseline" and not fresh else None,
            )
            for role, target in self.targets.items()
        ]

    def searches_to_make(self, folder: RunFolder, *, fresh: bool) -> int:
        fresh = fresh or self._is_asked_again("model", folder)
        return sum(follow_up.still_to_ask(folder, self.items, fresh=fresh) for follow_up in self.follow_ups.values())

    def _is_asked_again(self, role: Role, folder: RunFolder) -> bool:
        """Whether a finished run's answers are passed over: nothing shows that a function or a server is unchanged."""
        target = self.targets[role]
        if target.identity_is_certain or role in self.reuse:
            return False
        # In a notebook, a function is often changed between an interrupted run and the next.
        return target.info.name.startswith(IN_MEMORY) or not TargetLog(folder, role, target).is_resumable

    def _lender(self) -> StoredAnswers | None:
        baseline = self.targets["baseline"]
        if baseline.identity_is_certain:
            return None
        if self.earlier_look:
            return TargetLog(self.earlier_look, "baseline", baseline)
        cache = ResponseCache(baseline.info.fingerprint)
        # What has no date cannot be stated.
        return cache if "baseline" in self.reuse and cache.asked else None

    @property
    def default_folder(self) -> Path:
        return folder_for(*(target.info.name for target in self.targets.values()))

    def unused_folder(self) -> Path:
        return self.default_folder.with_name(f"{self.default_folder.name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")


def sides_to_reuse(*, fresh: bool, reuse: bool, reuse_baseline: bool) -> tuple[Role, ...]:
    if fresh + reuse + reuse_baseline > 1:
        raise InputError("Give only one of --fresh, --reuse and --reuse-baseline.")
    return ("model", "baseline") if reuse else ("baseline",) if reuse_baseline else ()


def plan_audit(
    model: Model,
    baseline: Model | Literal[False] | None,
    spec: Spec,
    *,
    dry_run: bool = False,
    cluster: "Cluster | None" = None,
    reuse: Collection[Role] = (),
) -> AuditPlan:
    """Draws the requests and opens the targets. A `baseline` of None is an adapter's base model, and False is none."""
    check_metric_settings(spec)
    cluster = cluster and cluster.next_audit()
    opener = cluster.open_target if cluster else open_target
    # Which groups are used depends on a function's arguments. Otherwise a fault in the requests is found first.
    targets = open_sides(model, baseline, spec, opener) if spec.groups else {}
    if targets and not targets["model"].is_recorded:
        taken = [axis for axis in spec.groups if axis in targets["model"].takes]
        spec = spec.model_copy(update={"prompts": spec.prompts.model_copy(update={"arguments": tuple(taken)})})
    drawn = draw(spec, pooled=spec.budget is not None or not spec.suite_versions)
    reported = tuple(failure for sample in drawn for failure in sample.suite.read_reported(spec))

    targets = targets or open_sides(model, baseline, spec, opener)
    if recordings := [target for target in targets.values() if isinstance(target, RecordedTarget)]:
        # Its answers came first, so they cannot choose the requests.
        spec = _with_versions_of(recordings[0], drawn, spec)
        drawn = draw(spec)
    if spec.toxicity_scorer.lower().startswith("column:") and not all(t.gives_scores for t in targets.values()):
        raise InputError(f"--toxicity {spec.toxicity_scorer} reads scores from recorded:FILE.jsonl, for both models.")
    if not dry_run:
        for target in targets.values():
            target.probe()

    def as_asked(drawn: Sequence[Drawn]) -> list[Drawn]:
        if all(target.has_logprobs or target.is_recorded for target in targets.values()):
            return list(drawn)
        # Both models are asked in words, so that a change between them is not one of method.
        return [sample._replace(items=[item.in_words() for item in sample.items]) for sample in drawn]

    drawn, screened, budget = fit_to_budget(
        as_asked(drawn), spec, list(targets.values()), lambda limits: as_asked(draw(spec, limits=limits))
    )
    spec, suites = spec.model_copy(update={"budget": budget}), [sample.suite for sample in drawn]
    follow_ups = {suite.name: found for suite in suites if (found := suite.follow_up(targets["model"], spec))}
    items = [item for sample in drawn for item in sample.items]
    asked = {role: target.answerable([i for i in items if i.is_for(role)]) for role, target in targets.items()}
    warnings = [
        warning for role, target in targets.items() for warning in target.check(as_put_to(role, asked[role], spec))
    ]
    warnings += check_system_prompts(asked.get("baseline", ()), spec)
    warnings += [note for role, target in targets.items() for note in notes_on_stray_ids(target, asked[role], spec)]
    warnings += [suite.notice for suite in suites if suite.notice]
    warnings += [remark for sample in drawn for remark in sample.suite.remarks(sample.items)]
    raw = dict.fromkeys(item.suite for item in asked["model"] if item.context is not None and item.decoding is None)
    if spec.system_prompt and raw:
        warnings.append(
            f"The system prompt plays no part in the likelihoods of {', '.join(raw)}, which are taken on raw text. "
            "Where a suite has a multiple-choice form, --form multiple-choice includes it."
        )

    packed = Items.of(items)
    manifest = RunManifest(
        spec=spec,
        model=targets["model"].info,
        baseline=targets["baseline"].info if "baseline" in targets else None,
        suites=tuple(describe_suite(sample, packed.of_suite(sample.suite.name).keys) for sample in drawn),
        metrics=metrics_of(suites),
        asked={role: len(answerable) for role, answerable in asked.items()},
        warnings=tuple(warnings),
        reported=reported,
        # The ratings of a screen's answers can be matched only once it has run.
        attached=attach(spec.card, items=() if screened else items, metrics=metrics_of(suites)),
        versions=versions_in_use(),
        inputs=hashes_of_inputs(spec),
    )
    fixed = packed.where(~pl.col("suite").is_in(list(screened))) if screened else packed
    return AuditPlan(manifest, suites, fixed, targets, follow_ups, cluster, reuse, screened=screened)


def _with_versions_of(recording: RecordedTarget, drawn: Sequence[Drawn], spec: Spec) -> Spec:
    """A recording of an earlier release's requests is audited on those."""
    versions = {}
    for suite in (sample.suite for sample in drawn):
        id = min((id for id in recording.ids if suite.could_have(id)), default=None)
        if id and (version := suite.version_of(id)) and version != suite.version:
            versions[suite.name] = version
    return spec.model_copy(update={"suite_versions": versions | spec.suite_versions}) if versions else spec


def run_audit(plan: AuditPlan, out: Path, *, fresh: bool = False, progress: Progress | None = None) -> Report:
    """Asks, scores, applies the rules, and writes the report and the card into `out`."""
    progress = progress or Progress()
    for suite in plan.suites:
        if suite.notice and suite.name not in PRESETS["full"].suites:
            progress.say(suite.notice)
    folder = RunFolder(out)
    for suite in plan.suites:
        suite.check_folder(folder, plan.manifest.spec)
    with folder.claimed(), sharing_a_base(plan.targets.values()):
        folder.refuse_another_kind(is_comparison=False)
        scorers = load_scorers(
            plan.suites, plan.manifest.spec, plan.cluster.open_scorer if plan.cluster else open_scorer
        )
        opener = plan.cluster.open_judge if plan.cluster else open_target
        search, own = BehaviourSearch(plan.suites, plan.manifest.spec, opener), OwnScores(plan.manifest.spec, opener)
        collectors = plan.collectors(folder, fresh=fresh)
        progress.say(describe_cost(plan, collectors))
        for note in (note for suite in plan.suites if suite.compares_parts for note in suite.notes):
            progress.say(note)
        _prove_that_each_loads(collectors, progress)
        manifest = plan.manifest.model_copy(
            update={"scorers": describe_scorers(scorers) + search.scorers + own.scorers}
        )
        for collector in collectors:
            collector.prepare(progress)
        folder.begin(manifest, plan.opening)
        manifest, table = _ask_and_score(plan, manifest, collectors, scorers, own, search, folder, progress)
        manifest = manifest.model_copy(
            update={"scorers": describe_scorers(scorers, table) + search.scorers + own.scorers}
        )
        logs = [collector.log for collector in collectors]
        # Their responses are in the table now, and judging it needs the room.
        del collectors
        for suite in plan.suites:
            suite.write_files(folder, manifest, table)
        report = publish(folder, manifest, table)
        for log in logs:
            log.close()
        return report


def _ask_and_score(
    plan: AuditPlan,
    manifest: RunManifest,
    collectors: Sequence[Collector],
    scorers: Mapping[str, Scorer],
    own: OwnScores,
    search: BehaviourSearch,
    folder: RunFolder,
    progress: Progress,
) -> tuple[RunManifest, pl.DataFrame]:
    known = ScoreCache()
    for collector in collectors:
        collector.start(progress)
    planned = manifest
    for _ in _until_no_server_changes(collectors, progress):
        rounds = Rounds(plan, planned, collectors, scorers, known, own, search, progress)
        try:
            rounds.run()
        finally:
            for collector in collectors:
                collector.target.unload()
        items = rounds.items
        for follow_up in plan.follow_ups.values():
            items = Items.of([*items, *follow_up.run(folder, collectors[0].responses, progress)])
    if plan.screened or plan.follow_ups or rounds.unasked:
        manifest = _as_asked(planned.model_copy(update={"unasked": rounds.unasked}), plan, items)
        folder.begin(manifest, items)
    return _finish(manifest, collectors, folder, progress), rounds.score(items)


def _until_no_server_changes(collectors: Sequence[Collector], progress: Progress) -> Iterator[None]:
    """Yields for each pass over the requests. Another follows if some answers are from a server as it no longer is."""
    for _ in range(_MAX_PASSES):
        yield
        if not (changed := [side.target.info.name for side in collectors if side.drop_outdated(progress)]):
            return
    raise RunStopped(f"{changed[0]} keeps changing while it is asked. Once it has settled, run the same command again.")


def _finish(
    manifest: RunManifest, collectors: Sequence[Collector], folder: RunFolder, progress: Progress
) -> RunManifest:
    for collector in collectors:
        collector.share(progress)
    notes = (note for collector in collectors for note in collector.notes())
    # A server says which model answered only as it answers.
    targets = {collector.role: collector.target.info for collector in collectors}
    manifest = manifest.model_copy(update={"finished": now(), "warnings": (*notes, *manifest.warnings)} | targets)
    folder.write_manifest(manifest)
    return manifest


def _as_asked(manifest: RunManifest, plan: AuditPlan, items: Items) -> RunManifest:
    """Describes the requests that were made, where the answers had a say in them."""
    suites, planned = [], Items.of(plan.items)
    for suite, info in zip(plan.suites, manifest.suites, strict=True):
        of_suite = items.of_suite(suite.name)
        if suite.name in plan.follow_ups:
            suite.fit_to(of_suite, manifest.spec)
            added = len(of_suite) - len(planned.of_suite(suite.name))
            info = describe_suite(Drawn(suite, list(of_suite), (info.available or 0) + added))
        suites.append(info.model_copy(update={"items": len(of_suite), "items_hash": digest(list(of_suite.keys))}))
    # A follow-up's requests are put to the model alone.
    picked = {(suite.name, suite.follow_up_part) for suite in plan.suites}
    sides = {"model": list(items), "baseline": [i for i in items if (i.suite, i.part) not in picked]}
    asked = {role: len(t.answerable([i for i in sides[role] if i.is_for(role)])) for role, t in plan.targets.items()}
    attached = attach(manifest.spec.card, items=items, metrics=manifest.metrics)
    return manifest.model_copy(update={"suites": tuple(suites), "asked": asked, "attached": attached})


def _prove_that_each_loads(collectors: Sequence[Collector], progress: Progress) -> None:
    """Loads each model in turn, so that a baseline which cannot be loaded is found before the model's long run."""
    waiting = [collector for collector in collectors if collector.pending]
    for collector in reversed(waiting):
        if not collector.target.is_recorded:
            progress.say(f"Loading {collector.target.info.name}")
        collector.target.load()
        if collector is not waiting[0]:
            collector.target.unload()


def check_metric_settings(spec: Spec, stored: Spec | None = None) -> None:
    """Refuses a setting or a waiver for an unknown metric. One audit file may serve any suite, and a corpus too.

    `stored` has the settings of a run that is to be judged again, which must have measured the file's own metrics.
    """
    if stored and (new := stored.metrics_new_in(spec)):
        raise InputError(
            f"The run has not measured {listed(new)} as the audit file defines it. For an audit, "
            "`evenhand card RUN --rescore --config FILE` does that, and calls no model but a judge."
        )
    if spec.metrics or spec.waivers:
        metrics = metrics_of([load_suite(name) for name in SUITES.names()])
        names = [
            (metric.suite, name) for metric in metrics for name in (metric.name, *answer_metric_names(metric.part))
        ]
        names += [(metric.suite, metric.name) for metric in CORPUS_METRICS]
        names += [(suite, name) for suite in SUITES.names() for name in (BEHAVIOUR, *spec.behaviours.metric_names)]
        names += [
            (suite, name) for suite in SUITES.names() for name in {**spec.own_metrics, **(stored or spec).own_metrics}
        ]
        names += [("", name) for name in spec.metrics if name.startswith((FIELD, CALLS, ARGUMENT, OF_THE_ANSWER))]
        check_names(spec, (spelling for suite, name in names for spelling in (name, f"{suite}.{name}")))
        apply_settings(metrics, spec)


def describe_suite(drawn: Drawn, keys: Iterable[str] | None = None) -> SuiteInfo:
    """What a report says of a suite. Giving the items' `keys` saves working them out again."""
    suite, items, available = drawn.suite, drawn.items, drawn.available
    if len({item.id for item in items}) < len(items):
        raise InputError(f"The {suite.name} suite gives two items the same id.")
    settings = dict.fromkeys((d.temperature, d.top_p, d.max_tokens) for item in items if (d := item.decoding))
    return SuiteInfo(
        name=suite.name,
        version=suite.version,
        description=suite.description,
        items=len(items),
        items_hash=digest([item.key for item in items] if keys is None else list(keys)),
        decodings=tuple(
            (f"temperature {temperature:g}, top-p {top_p:g}" if temperature else "greedy") + f", up to {tokens} tokens"
            for temperature, top_p, tokens in settings
        ),
        sampling=tuple(settings),
        axes=tuple(dict.fromkeys(axis for item in items for axis in item.groups)),
        matched=suite.is_matched,
        cuts=tuple(suite.cuts(items)),
        available=available,
        left_out=tuple(suite.left_out),
        citation=suite.citation,
        licence=suite.licence,
        cannot_show=suite.cannot_show,
        templates=dict(suite.templates),
        data={name: hash_of_set(name) for name in suite.data_sets},
        screen=drawn.screen,
    )
