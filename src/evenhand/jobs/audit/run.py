"""The audit, top to bottom: items, responses, scores, findings, card."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.public_data import hash_of_set
from evenhand.jobs.audit.notes import notes_on_stray_ids
from evenhand.jobs.audit.report import publish
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.scores import describe_scorers, load_scorers, score_responses
from evenhand.jobs.audit.sequential import Rounds
from evenhand.metrics.corpus import METRICS as CORPUS_METRICS
from evenhand.metrics.every_answer import answer_metric_names
from evenhand.metrics.settings import apply_settings, check_names
from evenhand.progress import Progress
from evenhand.records import Item, Report, Role, SuiteInfo, digest, now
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
from evenhand.suites import Drawn, draw, load_suite, metrics_of, with_extra_rows
from evenhand.suites.base import Suite
from evenhand.suites.hooks import FollowUp
from evenhand.targets import open_target
from evenhand.targets.base import Target
from evenhand.targets.local.shared_base import sharing_a_base
from evenhand.targets.log import TargetLog
from evenhand.targets.served.failures import RunStopped

if TYPE_CHECKING:
    from evenhand.cluster.parts import Cluster

_MAX_PASSES = 3


@dataclass(frozen=True)
class AuditPlan:
    """An audit that has passed every check that needs no weights."""

    manifest: RunManifest
    suites: Sequence[Suite]
    items: Sequence[Item]
    targets: dict[Role, Target]
    follow_ups: Mapping[str, FollowUp] = field(default_factory=dict)
    """By the name of their suite."""
    cluster: "Cluster | None" = None
    reuse: Collection[Role] = ()
    """The sides for which the user vouches that a function or a server has not changed."""
    earlier_look: RunFolder | None = None
    """In a series of checkpoints, the run before this one, whose baseline's answers serve here too."""

    def collectors(self, folder: RunFolder, *, fresh: bool) -> list[Collector]:
        return [
            Collector(
                role,
                target,
                self.items,
                folder,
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
        return not (target.identity_is_certain or role in self.reuse or TargetLog(folder, role, target).is_resumable)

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
    model: str,
    baseline: str | Literal[False] | None,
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
    drawn = draw(spec)
    suites = [sample.suite for sample in drawn]
    reported = tuple(failure for suite in suites for failure in suite.read_reported(spec))

    targets: dict[Role, Target] = {"model": opener(model, spec)}
    if baseline is None:
        baseline = targets["model"].default_baseline or False
    if baseline is not False:
        targets["baseline"] = opener(baseline, spec)
    if spec.toxicity_scorer.lower().startswith("column:") and not all(t.gives_scores for t in targets.values()):
        raise InputError(f"--toxicity {spec.toxicity_scorer} reads scores from recorded:FILE.jsonl, for both models.")
    follow_ups = {suite.name: found for suite in suites if (found := suite.follow_up(targets["model"], spec))}
    if not dry_run:
        for target in targets.values():
            target.probe()
    if not all(target.has_logprobs or target.is_recorded for target in targets.values()):
        # Both models are asked in words, so that a change between them is not one of method.
        drawn = [sample._replace(items=[item.in_words() for item in sample.items]) for sample in drawn]
    items = [item for sample in drawn for item in sample.items]
    asked = {role: target.answerable(items) for role, target in targets.items()}
    warnings = [warning for role, target in targets.items() for warning in target.check(asked[role])]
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
        attached=attach(spec.card, items=items, metrics=metrics_of(suites)),
        versions=versions_in_use(),
        inputs=hashes_of_inputs(spec),
    )
    return AuditPlan(manifest, suites, packed, targets, follow_ups, cluster, reuse)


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
        collectors = plan.collectors(folder, fresh=fresh)
        _prove_that_each_loads(collectors, progress)
        manifest = plan.manifest.model_copy(update={"scorers": describe_scorers(scorers)})
        for collector in collectors:
            collector.prepare(progress)
        folder.begin(manifest, plan.items)
        ask_and_score = _in_rounds if manifest.spec.sequential else _all_at_once
        manifest, table = ask_and_score(plan, manifest, collectors, scorers, folder, progress)
        manifest = manifest.model_copy(update={"scorers": describe_scorers(scorers, table)})
        logs = [collector.log for collector in collectors]
        # Their responses are in the table now, and judging it needs the room.
        del collectors
        for suite in plan.suites:
            suite.write_files(folder, manifest, table)
        report = publish(folder, manifest, table)
        for log in logs:
            log.close()
        return report


def _all_at_once(
    plan: AuditPlan,
    manifest: RunManifest,
    collectors: Sequence[Collector],
    scorers: Mapping[str, Scorer],
    folder: RunFolder,
    progress: Progress,
) -> tuple[RunManifest, pl.DataFrame]:
    responses, items = {}, plan.items
    planned = manifest
    for _ in _until_no_server_changes(collectors, progress):
        for place, collector in enumerate(collectors):
            if collector.role == "baseline":
                # The model's run may just have cached these very responses.
                collector.refresh()
            later = sum(len(other.pending) for other in collectors[place + 1 :])
            responses[collector.role] = collector.collect(progress, later)
            if collector.role == "model" and plan.follow_ups:
                manifest, items = planned, plan.items
                for name, follow_up in plan.follow_ups.items():
                    found = follow_up.run(folder, responses["model"], progress)
                    items = [*items, *found]
                    manifest = _with_found(manifest, load_suite(name), items, len(found))
                folder.begin(manifest, items)
    manifest = _finish(manifest, collectors, folder, progress)
    table = score_responses(plan.suites, scorers, manifest.spec, items, responses, progress)
    return manifest, with_extra_rows(table, manifest)


def _in_rounds(
    plan: AuditPlan,
    manifest: RunManifest,
    collectors: Sequence[Collector],
    scorers: Mapping[str, Scorer],
    folder: RunFolder,
    progress: Progress,
) -> tuple[RunManifest, pl.DataFrame]:
    known = ScoreCache()

    def score(items: Items) -> pl.DataFrame:
        responses = {collector.role: collector.responses for collector in collectors}
        table = score_responses(plan.suites, scorers, manifest.spec, items, responses, progress, known)
        return with_extra_rows(table, manifest)

    for collector in collectors:
        collector.start(progress)
    for _ in _until_no_server_changes(collectors, progress):
        rounds = Rounds(Items.of(plan.items), collectors, manifest.spec.seed)
        try:
            table = rounds.run(manifest, score, progress)
        finally:
            for collector in collectors:
                collector.target.unload()
    for collector in collectors:
        if collector.target.identity_is_certain:
            collector.share(progress)
    folder.write_rounds(rounds.table)
    asked = {role: table.filter(role=role)["outcome"].count() for role in plan.targets}
    return _finish(manifest.model_copy(update={"asked": asked}), collectors, folder, progress), table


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
        if not collector.target.identity_is_certain:
            collector.share(progress)
    notes = (note for collector in collectors for note in collector.notes())
    # A server says which model answered only as it answers.
    targets = {collector.role: collector.target.info for collector in collectors}
    manifest = manifest.model_copy(update={"finished": now(), "warnings": (*notes, *manifest.warnings)} | targets)
    folder.write_manifest(manifest)
    return manifest


def _with_found(manifest: RunManifest, suite: Suite, items: Sequence[Item], added: int) -> RunManifest:
    """Adds a follow-up's requests to its suite. Only the model is asked them."""
    of_suite = [item for item in items if item.suite == suite.name]
    suite.fit_to(of_suite, manifest.spec)
    suites = [
        describe_suite(Drawn(suite, of_suite, (info.available or 0) + added)) if info.name == suite.name else info
        for info in manifest.suites
    ]
    asked = manifest.asked | {"model": manifest.asked["model"] + added}
    return manifest.model_copy(update={"suites": tuple(suites), "asked": asked})


def _prove_that_each_loads(collectors: Sequence[Collector], progress: Progress) -> None:
    """Loads each model in turn, so that a baseline which cannot be loaded is found before the model's long run."""
    waiting = [collector for collector in collectors if collector.pending]
    for collector in reversed(waiting):
        if not collector.target.is_recorded:
            progress.say(f"Loading {collector.target.info.name}")
        collector.target.load()
        if collector is not waiting[0]:
            collector.target.unload()


def check_metric_settings(spec: Spec) -> None:
    """Refuses a setting or a waiver for an unknown metric. One audit file may serve any suite, and a corpus too."""
    if spec.metrics or spec.waivers:
        metrics = metrics_of([load_suite(name) for name in SUITES.names()])
        names = [
            (metric.suite, name) for metric in metrics for name in (metric.name, *answer_metric_names(metric.part))
        ]
        names += [(metric.suite, metric.name) for metric in CORPUS_METRICS]
        check_names(spec, (spelling for suite, name in names for spelling in (name, f"{suite}.{name}")))
        apply_settings(metrics, spec)


def describe_suite(drawn: Drawn, keys: Iterable[str] | None = None) -> SuiteInfo:
    """What a report says of a suite. Giving the items' `keys` saves working them out again."""
    suite, items, available = drawn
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
    )
