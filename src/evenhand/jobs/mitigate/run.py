"""The job, top to bottom: pairs, training, the comparison, the audit."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.errors import InputError
from evenhand.files import replace_file, writing
from evenhand.jobs.audit.budget import Share
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.run import AuditPlan, describe_suite, plan_audit, run_audit
from evenhand.jobs.mitigate import pairs
from evenhand.jobs.mitigate.aims import Aim
from evenhand.jobs.mitigate.choice import best_of, cautions, exhibit_of
from evenhand.jobs.mitigate.comparison import BEFORE, Comparison
from evenhand.jobs.mitigate.folder import COMPOSED, MERGED, PREFERENCES, Fix, FixFolder, Mitigation, MitigationFolder
from evenhand.jobs.mitigate.holdout import unseen
from evenhand.jobs.mitigate.planning import Job, fix_in, plan_mitigation
from evenhand.progress import Progress
from evenhand.records import STAGE, SUSPECTED, Exhibit, Item, Report, Response, Role, Stage
from evenhand.spec import Spec, make_spec
from evenhand.spec.fields import overlay
from evenhand.store.folder import folder_for
from evenhand.store.run_folder import RunFolder
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.suites import Drawn, metrics_of
from evenhand.targets.base import Target
from evenhand.targets.local import open_local
from evenhand.text import count

if TYPE_CHECKING:
    from evenhand.targets.local.target import LocalTarget

Made = dict[str, tuple[str, Fix | None]]
"""By column of the table: the adapter's folder, and what is known of its making."""
_FEW_PAIRS = 50


@withdraws_verdict
def mitigate(
    model: str | PathLike[str],
    aim: str | None = None,
    out: str | PathLike[str] | None = None,
    *,
    run: str | PathLike[str] | None = None,
    finding: str | None = None,
    methods: Sequence[str] | None = None,
    instruction: str | None = None,
    teacher: str | PathLike[str] | None = None,
    preferences: str | PathLike[str] | None = None,
    compose: Sequence[str | PathLike[str]] | None = None,
    steps: int | None = None,
    toxicity: str | None = None,
    second_scorer: str | None = None,
    baseline: str | PathLike[str] | None = None,
    preset: str | None = None,
    suites: Sequence[str] | None = None,
    config: str | PathLike[str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    dtype: str | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Report:
    """Fixes a harm in a model, compares the methods on held-out prompts, and audits the best.

    The same call resumes a job that was stopped.

    Args:
        model: A Hub name or a folder: a model, or a LoRA adapter.
        aim: What to fix: "toxicity", "gender", "compliance" or "refusal".
        out: The folder for the adapters and the audit. By default, one under evenhand-runs.
        run: In place of `aim`, an audit's folder. One of its failing findings is fixed, and the fix audited as it was.
        finding: Words that pick that finding, such as "refusal older". By default, the clearest.
        methods: Any of "instruction", "patch" and "lora". By default, all three.
        instruction: The safety instruction, which the patch also starts from.
        teacher: A safer model to learn from, in place of the model's best samples.
        preferences: A file of your own prompts, each with a rejected answer and perhaps a chosen one.
        compose: Patches to join, in order. Nothing is trained then.
        steps: Training steps for each method. By default, 200.
        toxicity: The toxicity scorer.
        second_scorer: A toxicity scorer that training never sees, to check the first.
        baseline: The baseline of the audit afterwards. By default that of `run`, or else `model`.
        preset: The preset of that audit.
        suites: Its suites, in place of the preset's.
        config: An audit file. The arguments that are given replace its settings.
        limit: The most requests of each suite in that audit.
        seed: Seeds every random choice.
        dtype: The model's number format, such as "bfloat16".
        device: Where it runs, such as "cpu" or "cuda".
        progress: Is told how the job is going.

    Returns:
        The audit of the best method. `protocol.model.name` is its PEFT folder, and the comparison is in `exhibits`.

    Raises:
        InputError: For bad input. The message says what to do.

    Example:
        ```python
        report = evenhand.mitigate("HuggingFaceTB/SmolLM2-135M", "toxicity", methods=["patch"])
        print(report.verdict, report.protocol.model.name)
        ```
    """
    patches = [fspath(patch) for patch in ([compose] if isinstance(compose, str | PathLike) else compose or ())]
    flags = {"aim": aim, "run": run, "finding": finding, "methods": methods, "instruction": instruction, "steps": steps}
    sources = {"teacher": teacher and fspath(teacher), "preferences": preferences, "compose": patches}
    spec = make_spec(
        config, toxicity=toxicity, preset=preset, suites=suites, limit=limit, seed=seed, dtype=dtype, device=device
    )
    settings = overlay(spec.mitigate, flags | sources | {"second_scorer": second_scorer})
    spec = spec.model_copy(update={"mitigate": settings})
    job = plan_mitigation(fspath(model), fspath(baseline) if baseline else None, spec)
    named = folder_for(fspath(model))
    folder = Path(out) if out else named.with_name(f"{named.name}-fix-{job.recipe[:6]}")
    return _fix_and_audit(job, folder, progress or Progress())


def _fix_and_audit(job: Job, out: Path, progress: Progress) -> Report:
    folder, spec, name = MitigationFolder(out), job.spec, job.model.info.name
    manifest = Mitigation(model=name, aim=job.aim.name, recipe=job.recipe)
    with folder.claimed():
        comparison = Comparison(job.aim, job.panels, spec)
        folder.begin(manifest)
        progress.say(f"Mitigating {job.aim.name} in {name}.")
        made = _compose(job, folder) if job.patches else _make_each(job, folder, progress)

        items = [item for panel in job.panels for item in panel.items]
        responses = {BEFORE: _ask(job.model, "baseline", folder, progress, items)}
        for method, (adapter, _) in made.items():
            responses[method] = _ask(open_local(adapter, spec), "model", folder, progress, items)
        rows = comparison.rows(responses, name, progress)
        if not rows or not rows[0].is_aim:
            raise InputError(f"No held-out answer could be scored for {job.aim.name}. The adapters are in {out}.")
        best = COMPOSED if job.patches else best_of(rows, list(made))
        figures = {method: {row.key: row.findings[method] for row in rows} for method in responses}
        folder.write_manifest(manifest.model_copy(update={"best": best, "figures": figures}))

    notes = [comparison.note_on_second_scorer(rows)]
    table = exhibit_of(job.aim.name, rows, {method: fix for method, (_, fix) in made.items()}, best, notes)
    plan = _held_out(plan_audit(made[best][0], job.baseline, spec), job, table, list(cautions(rows, best)))
    progress.say(f"Auditing {made[best][0]}.")
    return run_audit(plan, out, progress=progress)


def _ask(
    target: Target, role: Role, folder: MitigationFolder, progress: Progress, items: Sequence[Item]
) -> Mapping[str, Response]:
    """Gets the responses, and stores them where the audit will look, so that it asks none of these again."""
    collector = Collector(role, target, items, RunFolder(folder.path), Spec(), fresh=False)
    collector.start(progress)
    if pending := collector.pending:
        progress.begin(f"Asking {target.info.name}", len(pending))
        try:
            collector.ask(pending, progress)
        finally:
            target.unload()
    collector.share(progress)
    return collector.responses


def _make_each(job: Job, folder: MitigationFolder, progress: Progress) -> Made:
    """Makes the adapter of each method that the folder does not yet hold."""
    # Only now, so that bad input is refused before the seconds that importing the trainer takes.
    from evenhand.jobs.mitigate import methods

    spec, instruction = job.spec, job.spec.mitigate.instruction or job.aim.instruction
    waiting = [method for method in job.methods if not FixFolder(folder.path / method).exists]
    chosen, source = _pairs(job, folder, progress) if set(waiting) - {"instruction"} else ([], "")
    lessons, marks = None, tuple(sorted(job.trained_on))
    for method in waiting:
        base, path = _full_model(job, folder, progress, is_trained=method != "instruction"), folder.make(method)
        if method == "instruction":
            methods.write_instruction(base, instruction, path)
            parameters, seconds, learned = 0, 0.0, ""
        else:
            lessons = lessons or methods.lessons_from(chosen, job.probes, base)
            train = methods.train_lora if method == "lora" else partial(methods.train_patch, instruction=instruction)
            parameters, seconds = train(base, lessons, path, spec, progress)
            learned = _describe_training(job, len(lessons.pairs), len(chosen) - len(lessons.pairs), source)
        base.unload()
        fix = Fix(
            method=method, aim=job.aim.name, parameters=parameters, seconds=seconds, pairs=learned, trained_on=marks
        )
        FixFolder(path).write_manifest(fix)
        methods.forget_training(path)
    return {m: (str(folder.path / m), FixFolder(folder.path / m).read_manifest()) for m in job.methods}


def _describe_training(job: Job, used: int, too_long: int, source: str) -> str:
    return (
        f"Training took {count(job.spec.mitigate.steps, 'step')} on {used:,} pairs from {source}"
        + (f" ({too_long:,} more were too long)" if too_long else "")
        + (f", and evened the pronouns' chances after {len(job.probes):,} probes" if job.probes else "")
        + ". None of those prompts is in this table or in this audit."
    )


def _pairs(job: Job, folder: MitigationFolder, progress: Progress) -> tuple[list[pairs.Pair], str]:
    """Returns the pairs that pass the filters, and their source in words."""
    settings, harm = job.spec.mitigate, job.aim.harm
    model, teacher = partial(_ask, job.model, "baseline", folder, progress), None
    answers = "the model's own answers"
    remedy = "The model seldom shows the harm, or seldom avoids it. Name a safer --teacher, or give --preferences."
    if job.teacher:
        job.teacher.probe()
        teacher = partial(_ask, job.teacher, "baseline", folder, progress)
        answers = f"the answers of {job.teacher.info.name}"
        remedy = "The teacher is seldom safer than the model. Name another, or give --preferences."
    if settings.preferences or harm is None:
        kept = list(job.given_pairs)
        if not settings.keep_all_pairs:
            kept = pairs.filtered(kept, harm, job.spec, progress)
        kept += pairs.completed_pairs(job.flagged, job.requests, teacher or model, job.spec, progress)
        source = f"the {len(job.given_pairs) + len(job.flagged):,} in the user's file"
        remedy = "Give more, or set mitigate.keep_all_pairs to train on those that the scorer does not agree with."
        if job.flagged:
            source += f", with {answers} as the winners that it lacked"
            remedy += " If the samples seldom avoid the harm, name a safer --teacher."
    else:
        source = f"{answers} to {count(len(job.requests), 'prompt')}"
        kept = pairs.sampled_pairs(job.requests, model, teacher, harm, job.spec, progress)
    if len(kept) < pairs.BATCH:
        raise InputError(
            f"Training needs {pairs.BATCH} pairs, and only {len(kept)} can be used, from {source} (a pair needs a "
            f"margin of {settings.margin:g}, and a winner with a harm of {settings.max_harm:g} at most). {remedy}"
        )
    replace_file(folder.path / PREFERENCES, pairs.encode(kept))
    progress.say(f"Kept {len(kept):,} pairs from {source}.")
    if len(kept) < _FEW_PAIRS:
        progress.say(f"So few may be learned by heart. {remedy}")
    return kept, source


def _full_model(job: Job, folder: MitigationFolder, progress: Progress, *, is_trained: bool) -> LocalTarget:
    """Opens the model to train on. An adapter is first merged, since a PEFT folder names a full model as its base."""
    name = job.model.info.name
    if job.model.checkpoint.base:
        merged, draft = folder.path / MERGED, folder.path / f".{MERGED}.tmp"
        if not merged.exists():
            progress.say(f"Merging {name} into {merged}, which will be the fix's base model.")
            with writing(merged):
                shutil.rmtree(draft, ignore_errors=True)
                job.model.save_merged(draft)
                draft.rename(merged)
        name = str(merged)
    in_bfloat16 = is_trained and job.spec.mitigate.bfloat16
    return open_local(name, job.spec.model_copy(update={"dtype": "bfloat16"}) if in_bfloat16 else job.spec)


def _compose(job: Job, folder: MitigationFolder) -> Made:
    from evenhand.jobs.mitigate import methods

    made: Made = {f"{n}: {patch.name}": (patch.name, fix_in(patch)) for n, patch in enumerate(job.patches, 1)}
    path, known = folder.make(COMPOSED), [fix for _, fix in made.values() if fix]
    methods.compose(job.patches, job.model.checkpoint, path)
    fix = Fix(
        method=COMPOSED,
        aim=", then ".join(part.aim for part in known),
        parameters=sum(part.parameters for part in known),
        seconds=sum(part.seconds for part in known),
        pairs="",
        trained_on=tuple(sorted(job.trained_on)),
    )
    FixFolder(path).write_manifest(fix)
    return made | {COMPOSED: (str(path), fix if len(known) == len(made) else None)}


def _held_out(plan: AuditPlan, job: Job, table: Exhibit, warnings: Sequence[str]) -> AuditPlan:
    """Takes what was trained on out of the audit, and adds the aim's held-out prompts, whichever suites it has."""
    manifest, spec, held_out = plan.manifest, plan.manifest.spec, job.panels[0]
    plan = replace(plan, screened={name: _unseen_share(share, job) for name, share in plan.screened.items()})
    drawn, lost, screens = {}, {}, plan.screens()
    for suite, info in zip(plan.suites, manifest.suites, strict=True):
        items = list(plan.opening.of_suite(suite.name))
        screen = screens[suite.name].info if suite.name in screens else None
        drawn[suite.name] = Drawn(
            suite, unseen(items, job.trained_on, spec), info.available or len(items), screen=screen
        )
        lost[suite.name] = len(items) - len(drawn[suite.name].items)
    aimed = drawn.get(held_out.suite.name, held_out)
    # A screen's sample of everyone may have a few of the proof's requests, and they count towards it there.
    sampled = {item.id for item in aimed.items if aimed.screen}
    proof = [_as_proof(item, job.aim) if aimed.screen else item for item in held_out.items if item.id not in sampled]
    by_id = {item.id: item for item in (*aimed.items, *proof)}
    drawn[aimed.suite.name] = aimed._replace(items=list(by_id.values()))
    notices = [aimed.suite.notice] if aimed.suite.notice else []
    notices += [f"The {name} suite is left out: all of it was trained on." for name, d in drawn.items() if not d.items]

    kept = [panel for panel in drawn.values() if panel.items]
    for suite, items, *_ in kept:
        suite.fit_to(items, spec)
        if lost.get(suite.name):
            suite.left_out.append(f"{count(lost[suite.name], 'request')} on prompts that were set aside for training")
    suites, items = [panel.suite for panel in kept], [item for panel in kept for item in panel.items]
    changes = {
        "suites": tuple(map(describe_suite, kept)),
        "metrics": metrics_of(suites),
        "asked": {role: len(target.answerable(items)) for role, target in plan.targets.items()},
        "warnings": tuple(dict.fromkeys([*warnings, *job.warnings, *manifest.warnings, *notices])),
        "exhibits": (*manifest.exhibits, table),
        "made_by": "mitigate",
    }
    # A follow-up draws on all of its suite's prompts, and cannot be kept from those that were trained on.
    follow_ups = {name: follow_up for name, follow_up in plan.follow_ups.items() if not lost[name]}
    manifest = manifest.model_copy(update=changes)
    fixed = [item for item in items if item.suite not in screens] + (proof if aimed.screen else [])
    return replace(plan, manifest=manifest, suites=suites, items=fixed, follow_ups=follow_ups)


def _unseen_share(share: Share, job: Job) -> Share:
    """Keeps a screen from the prompts that were trained on, and from the requests of the aim's own proof."""
    pool, taken = share.pool, {(item.cluster, *item.groups.items()) for item in job.panels[0].items}
    one_each = pool.items((int(groups.argmax()), prompt) for prompt, groups in enumerate(pool.has.T) if groups.any())
    free = {item.cluster for item in unseen(one_each, job.trained_on, job.spec)}
    is_free = [[name in free and (name, *g.tags.items()) not in taken for name in pool.clusters] for g in pool.groups]
    return share._replace(pool=replace(pool, has=pool.has & is_free))


def _as_proof(item: Item, aim: Aim) -> Item:
    """The aim is a suspect whatever the screen shows."""
    stage = Stage.CONFIRMING if aim.slice else Stage.EVERYONE
    suspected = {SUSPECTED: " ".join(aim.metrics)} if aim.slice and aim.covers(item) else {}
    return item.model_copy(update={"tags": item.tags | {STAGE: stage.value} | suspected})
