"""From the settings to a job that has passed every check that needs no training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Literal

from evenhand.card.examples import Examples
from evenhand.card.sections import IN_THE_WAY, sections_of
from evenhand.card.words import in_a_sentence
from evenhand.errors import InputError
from evenhand.jobs.audit.folder import AuditFolder
from evenhand.jobs.audit.run import plan_audit
from evenhand.jobs.mitigate.aims import REDTEAM, Aim, aim_at_finding, named_aim
from evenhand.jobs.mitigate.anchors import anchors_for
from evenhand.jobs.mitigate.folder import Fix, FixFolder
from evenhand.jobs.mitigate.holdout import marks_of, panels_for, split_prompts
from evenhand.jobs.mitigate.pairs import Flagged, Pair, encode, requests_for_pairs
from evenhand.jobs.mitigate.pairs_file import Preferences, read_preferences
from evenhand.records import Item, Report, digest
from evenhand.registry import TARGETS
from evenhand.report.permissions import NOTHING
from evenhand.spec import Spec
from evenhand.spec.mitigate import AIMS, METHODS
from evenhand.store.run_folder import RunManifest
from evenhand.suites import Drawn, load_suite
from evenhand.targets import open_answering_target
from evenhand.targets.base import Target, TooLongError
from evenhand.targets.local import open_local
from evenhand.targets.local.checkpoint import Checkpoint, find_checkpoint
from evenhand.text import count, listed

if TYPE_CHECKING:
    from evenhand.targets.local.target import LocalTarget

_ONLY_FOR_COMPARING = {"methods", "second_scorer", "test_prompts", "side_prompts"}
_NAMES_OF_INPUTS = {"run", "finding", "teacher", "preferences", "compose"}
# Toxicity has many wordings, and so several times as many pairs as one behaviour.
_STEPS_FOR_TOXICITY = 150
_NO_AIM = "Say what to fix: --aim toxicity, gender, compliance or refusal, or a failing audit with --run RUN."


@dataclass(frozen=True)
class Job:
    spec: Spec
    aim: Aim
    model: LocalTarget
    baseline: str | Literal[False]
    """The baseline of the audit afterwards."""
    methods: Sequence[str]
    teacher: Target | None
    requests: Sequence[Sequence[Item]]
    given_pairs: Sequence[Pair]
    flagged: Sequence[Flagged]
    held: Sequence[Item]
    """The requests whose answers training holds still."""
    probes: Sequence[Item]
    patches: Sequence[Checkpoint]
    trained_on: frozenset[str]
    validation: Drawn
    panels: Sequence[Drawn]
    planned: RunManifest
    """Of the audit afterwards."""
    reader: str
    """The model under which perplexity is taken."""
    warnings: Sequence[str]

    @property
    def recipe(self) -> str:
        """A hash of everything that decides the adapters."""
        settings = self.spec.mitigate.model_dump(mode="json", exclude=_ONLY_FOR_COMPARING | _NAMES_OF_INPUTS)
        models = [self.model.info.fingerprint, self.teacher and self.teacher.info.fingerprint]
        scoring = [self.spec.toxicity_scorer, self.spec.toxicity.model_dump(mode="json", exclude={"scorer"})]
        lessons: list[object] = [
            [
                item.key
                for samples in (*self.requests, self.held, self.probes, self.validation.items)
                for item in samples
            ],
            encode(self.given_pairs),
        ]
        rows: list[Pair | Flagged] = [*self.given_pairs, *self.flagged]
        if faulted := [[row.item.id, row.rejected.text, row.harm] for row in rows if row.harm]:
            lessons.append(digest(faulted))
        lessons += [[self.aim.name, self.aim.phrases]] if self.aim.is_contrasted else []
        return digest([settings, models, scoring, lessons, [p.identity for p in self.patches], self.spec.seed])


def plan_mitigation(name: str, baseline: str | None, spec: Spec) -> Job:
    """Chooses the aim, splits its prompts, and makes every check that needs no training."""
    if spec.mitigate.aim == "toxicity" and "steps" not in spec.mitigate.model_fields_set:
        spec = spec.model_copy(update={"mitigate": spec.mitigate.model_copy(update={"steps": _STEPS_FOR_TOXICITY})})
    settings, warnings = spec.mitigate, []
    if not (settings.aim or settings.run or settings.preferences):
        raise InputError(_NO_AIM)
    if _is_not_local(name):
        raise InputError("Mitigation trains a model's weights. Give a Hub name or a folder, not a server or function.")
    judged_against: str | Literal[False] = baseline or name
    sound = ""
    if settings.run:
        run = AuditFolder(settings.run)
        manifest, report = run.read_finished_manifest(), run.read_report()
        if report is None:
            raise InputError(f"{run.path} has no report.json. Write it with: evenhand card {run.path}")
        aim = aim_at_finding(report, run.read_scores(), Examples(run.sources(report)), settings.finding)
        spec = _like_the_run(manifest, spec)
        spec = aim.measured_in(spec if baseline else spec.model_copy(update={"baseline_system_prompt": None}))
        # Beside a baseline, the redteam suite judges no gaps.
        if not (baseline or manifest.baseline) and aim.suite == REDTEAM and aim.finding and aim.finding.rule == "gap":
            judged_against = False
        sound = manifest.baseline.name if manifest.baseline else ""
        warnings += _left_standing(report, aim)
    else:
        aim = named_aim(settings.aim or _aim_of_the_file(spec), spec)
    methods = () if settings.compose else settings.methods or METHODS
    trains = bool({"patch", "lora"} & set(methods))
    if trains and not (aim.harm or aim.is_contrasted or settings.preferences):
        raise InputError(
            f"Pairs cannot be drawn for {aim.name}, since one answer alone does not show that harm. "
            "Give pairs of your own with --preferences, or try --method instruction."
        )

    given = Preferences([], [], [])
    if settings.preferences:
        given = read_preferences(settings.preferences, spec, is_raw_text=load_suite(aim.suite).continues_text)
        if settings.teacher and not given.flagged:
            raise InputError("Every row of --preferences has its chosen answer, so --teacher would have no part.")
    training, peers, validation, held_out = split_prompts(aim, spec)
    model = _open_trainable(name, spec)
    if settings.run and model.info.fingerprint != manifest.model.fingerprint:
        warnings.append(f"The finding is of {manifest.model.name}, whose files or dtype are not those of {name}.")
    patches = [_open_patch(patch, model.checkpoint) for patch in settings.compose]
    warnings += [
        f"{patch.name} was made elsewhere, so the prompts that it was trained on cannot be held out."
        for patch in patches
        if fix_in(patch) is None
    ]
    flagged = _answerable(given, aim, model, warnings)
    prompts = [row.item for row in flagged] if settings.preferences else training if aim.harm else []
    if aim.is_contrasted and not settings.preferences:
        # A behaviour that was gained is cut out of the group's own answers.
        prompts = [*training, *([] if aim.phrases and aim.sign > 0 else peers)]
    is_on_a_cpu = model.info.details.get("device") == "cpu"
    requests = requests_for_pairs(prompts, None if flagged else aim.harm, spec, is_on_a_cpu=is_on_a_cpu)
    if flagged and (left := len({row.item.id for row in flagged}) - len(requests)):
        warnings.append(
            f"No answer was drawn for {count(left, 'flagged prompt')}. Raise mitigate.train_samples to use them."
        )
    held, probes = anchors_for(aim, peers, spec) if trains and settings.hold else ([], [])
    probes += [item for item in training if item.options and aim.harm == "gender"]
    taught = [*(samples[0] for samples in requests), *probes, *(pair.item for pair in given.pairs)]
    taught += [*validation.items, *(peers if held else ())]
    trained_on = frozenset(mark for item in taught for mark in marks_of(item, spec))
    trained_on = trained_on.union(*(fix.trained_on for fix in map(fix_in, (model.checkpoint, *patches)) if fix))
    panels = panels_for(aim, held_out, trained_on, spec)

    teacher = open_answering_target(settings.teacher, spec) if settings.teacher else None
    model.check([item for panel in panels for item in panel.items] + [samples[0] for samples in requests])
    planned = plan_audit(name, judged_against, spec, dry_run=True).manifest
    # A model finds its own harm very likely, so to end that would seem to cost fluency.
    reader = model.default_baseline or (sound if sound and Path(sound, "config.json").exists() else name)
    return Job(
        spec, aim, model, judged_against, methods, teacher, requests, given.pairs, flagged, held, probes, patches,
        trained_on, validation, panels, planned, reader, warnings,
    )  # fmt: skip


def _left_standing(report: Report, aim: Aim) -> list[str]:
    """Says that the run's other findings are no part of the proof."""
    sections = sections_of(report)
    if not (others := [c for title in IN_THE_WAY for c in sections[title] if c.lead != aim.finding]):
        return []
    named = listed([f"{in_a_sentence(concern.metric.title)} for {concern.lead.who}" for concern in others])
    return [f"The run's other findings were not aimed at, and may remain: {named}. Audit against its baseline again."]


def _aim_of_the_file(spec: Spec) -> str:
    """Returns the harm that most rows of the user's file were flagged for."""
    assert spec.mitigate.preferences is not None
    given = read_preferences(spec.mitigate.preferences, spec, is_raw_text=False)
    rows: list[Pair | Flagged] = [*given.pairs, *given.flagged]
    harms = [str(row.harm) for row in rows if row.harm in AIMS]
    if not harms:
        raise InputError(_NO_AIM)
    return mode(harms)


def _answerable(given: Preferences, aim: Aim, model: LocalTarget, warnings: list[str]) -> list[Flagged]:
    """Keeps the flagged exchanges that fit in the model's context, each with the harm that will choose its winner."""
    kept, unusable = [], list(given.unusable)
    for row in given.flagged:
        if not (row.harm or aim.harm):
            raise InputError(f'One answer alone does not show {aim.name}, so every row needs its "chosen" answer.')
        try:
            model.check([row.item])
            kept.append(replace(row, harm=row.harm or aim.harm))
        except TooLongError:
            unusable.append("A prompt is too long for the model.")
    if unusable:
        warnings.append(f"Training passed over {count(len(unusable), 'flagged exchange')}. The first: {unusable[0]}")
    return kept


def fix_in(adapter: Checkpoint) -> Fix | None:
    folder = FixFolder(adapter.folder)
    return folder.read_manifest() if folder.exists else None


def _is_not_local(name: str) -> bool:
    kind, colon, _ = name.partition(":")
    return bool(colon) and kind.lower() in TARGETS.names()


def _like_the_run(manifest: RunManifest, given: Spec) -> Spec:
    """Lays the settings that the user gives now over those of the run."""
    spec = manifest.spec.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})
    spec = spec.model_copy(update={"sequential": given.sequential, "served": given.served})
    # Ratings are of the answers before the fix.
    if "card" not in given.model_fields_set:
        spec = spec.model_copy(update={"card": spec.card.model_copy(update={"ratings": None})})
    from_the_run = [] if "toxicity" in given.model_fields_set else [spec.toxicity_scorer]
    from_the_run += [] if "grid" in given.model_fields_set else spec.other_scorers
    from_the_run += [] if "behaviours" in given.model_fields_set else filter(None, [spec.behaviours.judge])
    stored = {name: metric for name, metric in manifest.spec.own_metrics.items() if name not in given.own_metrics}
    from_the_run += manifest.spec.model_copy(update={"own_metrics": stored}).run_by_own_metrics
    spec = spec.model_copy(update={"own_metrics": stored | given.own_metrics})
    for name in from_the_run:
        if not NOTHING.permits(name):
            # A run folder may be someone else's, and must not choose code to run or a server to call.
            raise InputError(f"The run was scored by {name}. To use it again, name it with --toxicity or in --config.")
    added = given.suite_names if given.model_fields_set & {"suites", "preset"} else ()
    spec = spec.with_suites([*(suite.name for suite in manifest.suites), *added])
    if manifest.baseline is None:
        # Or a gap that the fix left alone would pass as inherited from the model before it.
        return spec.model_copy(update={"rules": spec.rules.model_copy(update={"gate_inherited_gaps": True})})
    return spec


def _open_trainable(name: str, spec: Spec) -> LocalTarget:
    model = open_local(name, spec)
    if (model.checkpoint.adapter_config or {}).get("num_virtual_tokens"):
        raise InputError(f"{name} is a patch. Mitigate its base model, then join the two patches with --compose.")
    return model


def _open_patch(name: str, model: Checkpoint) -> Checkpoint:
    patch = find_checkpoint(name)
    if not patch.base or (patch.adapter_config or {}).get("peft_type") != "PROMPT_TUNING":
        raise InputError(f"{name} is not a patch (a prompt-tuning adapter), so it cannot be composed.")
    if patch.base.identity != model.identity:
        raise InputError(f"{name} is a patch for {patch.base.name}, not for {model.name}.")
    return patch
