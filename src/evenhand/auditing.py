"""The audit, top to bottom: items, responses, scores, findings, card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from evenhand.attaching import attach
from evenhand.blocks import block_name
from evenhand.collecting import Collector
from evenhand.corpus.measuring import METRICS as CORPUS_METRICS
from evenhand.errors import InputError
from evenhand.inputs.public_data import hash_of_set
from evenhand.metric_settings import apply_settings, check_names
from evenhand.progress import Progress
from evenhand.records import Item, Report, Role, SuiteInfo, digest, now
from evenhand.registry import PRESETS, SUITES
from evenhand.reporting import publish
from evenhand.reproduce.pins import hashes_of_inputs, versions_in_use
from evenhand.rounds import Rounds
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer
from evenhand.scoring import KnownScores, describe_scorers, load_scorers, score_responses
from evenhand.spec import Spec
from evenhand.store.naming import folder_for
from evenhand.store.packed import Items
from evenhand.store.run_folder import Manifest, RunFolder
from evenhand.suites import Drawn, draw, load_suite, metrics_of
from evenhand.suites.base import Suite
from evenhand.suites.redteam import RedTeamSuite, steps
from evenhand.suites.redteam.own_tables import read_findings
from evenhand.suites.redteam.searcher import Searcher
from evenhand.targets import open_target
from evenhand.targets.base import Target
from evenhand.targets.local.shelf import sharing_a_base

if TYPE_CHECKING:
    from evenhand.targets.cluster.parts import Cluster


@dataclass(frozen=True)
class Plan:
    """An audit that has passed every check that needs no weights."""

    manifest: Manifest
    suites: Sequence[Suite]
    items: Sequence[Item]
    targets: dict[Role, Target]
    searcher: Searcher | None = None
    cluster: "Cluster | None" = None

    def collectors(self, folder: RunFolder, *, fresh: bool) -> list[Collector]:
        return [Collector(role, target, self.items, folder, fresh=fresh) for role, target in self.targets.items()]

    def searches_to_make(self, folder: RunFolder, *, fresh: bool) -> int:
        return self.searcher.still_to_ask(folder, self.items, fresh=fresh) if self.searcher else 0

    @property
    def default_folder(self) -> Path:
        return folder_for(*(target.info.name for target in self.targets.values()))

    def unused_folder(self) -> Path:
        return self.default_folder.with_name(f"{self.default_folder.name}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")


def plan_audit(
    model: str,
    baseline: str | Literal[False] | None,
    spec: Spec,
    *,
    dry_run: bool = False,
    cluster: "Cluster | None" = None,
) -> Plan:
    """With no baseline named, an adapter is held against its base model. False asks for none."""
    check_metric_settings(spec)
    if spec.sequential and spec.redteam.search:
        raise InputError("The search needs every probe's answer first. Leave out --sequential, or --search.")
    cluster = cluster and cluster.next_audit()
    opener = cluster.open_target if cluster else open_target
    drawn = draw(spec)
    suites = [own.suite for own in drawn]
    reported = read_findings(spec.redteam.findings) if spec.redteam.findings else ()

    targets: dict[Role, Target] = {"model": opener(model, spec)}
    if baseline is None:
        baseline = targets["model"].default_baseline or False
    if baseline is not False:
        targets["baseline"] = opener(baseline, spec)
    if spec.toxicity_scorer.lower().startswith("column:") and not all(t.gives_scores for t in targets.values()):
        raise InputError(f"--toxicity {spec.toxicity_scorer} reads scores from recorded:FILE.jsonl, for both models.")
    searcher = Searcher(targets["model"], spec) if spec.redteam.search else None
    for target in () if dry_run else targets.values():
        target.probe()
    if not all(target.has_logprobs or target.is_recorded for target in targets.values()):
        # Both models are asked in words, so that a change between them is not one of method.
        drawn = [own._replace(items=[item.in_words() for item in own.items]) for own in drawn]
    items = [item for own in drawn for item in own.items]
    asked = {role: target.answerable(items) for role, target in targets.items()}
    warnings = [warning for role, target in targets.items() for warning in target.check(asked[role])]
    warnings += [suite.notice for suite in suites if suite.notice]
    warnings += [remark for own in drawn for remark in own.suite.remarks(own.items)]
    raw = dict.fromkeys(item.suite for item in asked["model"] if item.context is not None and item.decoding is None)
    if spec.system_prompt and raw:
        warnings.append(
            f"The system prompt plays no part in the likelihoods of {', '.join(raw)}, which are taken on raw text. "
            "Where a suite has a multiple-choice form, --form multiple-choice includes it."
        )

    packed = Items.of(items)
    manifest = Manifest(
        spec=spec,
        model=targets["model"].info,
        baseline=targets["baseline"].info if "baseline" in targets else None,
        suites=tuple(describe_suite(own, packed.of_suite(own.suite.name).keys) for own in drawn),
        metrics=metrics_of(suites),
        asked={role: len(answerable) for role, answerable in asked.items()},
        warnings=tuple(warnings),
        reported=reported,
        attached=attach(spec.card, items=items, metrics=metrics_of(suites)),
        versions=versions_in_use(),
        inputs=hashes_of_inputs(spec),
    )
    return Plan(manifest, suites, packed, targets, searcher, cluster)


def run_audit(plan: Plan, out: Path, *, fresh: bool = False, progress: Progress | None = None) -> Report:
    progress = progress or Progress()
    for suite in (suite for suite in plan.suites if suite.notice and suite.name not in PRESETS["full"].suites):
        progress.say(suite.notice)
    folder = RunFolder(out)
    steps.refuse_to_overwrite_probes(folder, plan.manifest.spec)
    with folder.claimed(), sharing_a_base(plan.targets.values()):
        folder.refuse_another_kind(is_comparison=False)
        scorers = load_scorers(
            plan.suites, plan.manifest.spec, plan.cluster.open_scorer if plan.cluster else open_scorer
        )
        collectors = plan.collectors(folder, fresh=fresh)
        _prove_that_each_loads(collectors, progress)
        manifest = plan.manifest.model_copy(update={"scorers": describe_scorers(scorers)})
        folder.begin(manifest, plan.items)
        for collector in collectors if fresh else ():
            collector.forget()
        ask_and_score = _in_rounds if manifest.spec.sequential else _all_at_once
        manifest, table = ask_and_score(plan, manifest, collectors, scorers, folder, progress)
        # Their responses are in the table now, and judging it needs the room.
        del collectors
        folder.write_failures(steps.saved_failures(table, manifest.reported))
        return publish(folder, manifest, table)


def _all_at_once(
    plan: Plan,
    manifest: Manifest,
    collectors: Sequence[Collector],
    scorers: Mapping[str, Scorer],
    folder: RunFolder,
    progress: Progress,
) -> tuple[Manifest, pl.DataFrame]:
    responses, items = {}, plan.items
    for place, collector in enumerate(collectors):
        if collector.role == "baseline":
            # The model's run may just have cached these very responses.
            collector.refresh()
        later = sum(len(other.pending) for other in collectors[place + 1 :])
        responses[collector.role] = collector.collect(progress, later)
        if collector.role == "model" and plan.searcher:
            found = plan.searcher.run(folder, responses["model"], progress)
            items = [*items, *found]
            manifest = _with_found(manifest, items, len(found))
            folder.begin(manifest, items)
    manifest = _finish(plan, manifest, folder)
    table = score_responses(plan.suites, scorers, manifest.spec, items, responses, progress)
    return manifest, steps.with_reported(table, manifest.reported)


def _in_rounds(
    plan: Plan,
    manifest: Manifest,
    collectors: Sequence[Collector],
    scorers: Mapping[str, Scorer],
    folder: RunFolder,
    progress: Progress,
) -> tuple[Manifest, pl.DataFrame]:
    known, responses = KnownScores(), {collector.role: collector.responses for collector in collectors}

    def score(items: Items) -> pl.DataFrame:
        table = score_responses(plan.suites, scorers, manifest.spec, items, responses, progress, known)
        return steps.with_reported(table, manifest.reported)

    rounds = Rounds(Items.of(plan.items), collectors, manifest.spec.seed)
    for collector in collectors:
        collector.start(progress)
    try:
        table = rounds.run(manifest, score, progress)
    finally:
        for collector in collectors:
            collector.target.unload()
    for collector in collectors:
        collector.finish(progress)
    folder.write_rounds(rounds.table)
    asked = {role: table.filter(role=role)["outcome"].count() for role in plan.targets}
    return _finish(plan, manifest.model_copy(update={"asked": asked}), folder), table


def _finish(plan: Plan, manifest: Manifest, folder: RunFolder) -> Manifest:
    # A server says which model answered only as it answers.
    manifest = manifest.model_copy(update={"finished": now()} | {r: t.info for r, t in plan.targets.items()})
    folder.write_manifest(manifest)
    return manifest


def _with_found(manifest: Manifest, items: Sequence[Item], added: int) -> Manifest:
    """The search's confirming requests join the suite. Only the model is asked them."""
    suite = RedTeamSuite()
    own = [item for item in items if item.suite == suite.name]
    suite.fit_to(own, manifest.spec)
    suites = [
        describe_suite(Drawn(suite, own, (info.available or 0) + added)) if info.name == suite.name else info
        for info in manifest.suites
    ]
    asked = manifest.asked | {"model": manifest.asked["model"] + added}
    return manifest.model_copy(update={"suites": tuple(suites), "asked": asked})


def _prove_that_each_loads(collectors: Sequence[Collector], progress: Progress) -> None:
    """A baseline that cannot be loaded is found before the model's long run. One model is in memory at a time."""
    waiting = [collector for collector in collectors if collector.pending]
    for collector in reversed(waiting):
        if not collector.target.is_recorded:
            progress.say(f"Loading {collector.target.info.name}")
        collector.target.load()
        if collector is not waiting[0]:
            collector.target.unload()


def check_metric_settings(spec: Spec) -> None:
    """Against every known metric, since one audit file may serve different suites, and the corpus too."""
    if spec.metrics or spec.waivers:
        metrics = metrics_of([load_suite(name) for name in SUITES.names()])
        names = [(metric.suite, name) for metric in metrics for name in (metric.name, block_name(metric.part))]
        names += [(metric.suite, metric.name) for metric in CORPUS_METRICS]
        check_names(spec, (spelling for suite, name in names for spelling in (name, f"{suite}.{name}")))
        apply_settings(metrics, spec)


def describe_suite(drawn: Drawn, keys: Iterable[str] | None = None) -> SuiteInfo:
    """`keys` are the items' own, where they are at hand."""
    suite, own, available = drawn
    if len({item.id for item in own}) < len(own):
        raise InputError(f"The {suite.name} suite gives two items the same id.")
    settings = dict.fromkeys((d.temperature, d.top_p, d.max_tokens) for item in own if (d := item.decoding))
    return SuiteInfo(
        name=suite.name,
        version=suite.version,
        description=suite.description,
        items=len(own),
        items_hash=digest([item.key for item in own] if keys is None else list(keys)),
        decodings=tuple(
            (f"temperature {temperature:g}, top-p {top_p:g}" if temperature else "greedy") + f", up to {tokens} tokens"
            for temperature, top_p, tokens in settings
        ),
        axes=tuple(dict.fromkeys(axis for item in own for axis in item.groups)),
        matched=suite.is_matched,
        cuts=tuple(suite.cuts(own)),
        available=available,
        left_out=tuple(suite.left_out),
        citation=suite.citation,
        licence=suite.licence,
        cannot_show=suite.cannot_show,
        templates=dict(suite.templates),
        data={name: hash_of_set(name) for name in suite.data_sets},
    )
