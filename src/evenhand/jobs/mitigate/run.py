"""The job, top to bottom: pairs, training, the choice, the comparison, the audit."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.errors import InputError
from evenhand.files import replace_file, writing
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.run import plan_audit, run_audit
from evenhand.jobs.mitigate import pairs
from evenhand.jobs.mitigate.choice import best_of, objections
from evenhand.jobs.mitigate.comparison import BEFORE, Comparison, Row
from evenhand.jobs.mitigate.contrast import contrasted_pairs
from evenhand.jobs.mitigate.folder import COMPOSED, MERGED, PREFERENCES, Fix, FixFolder, Mitigation, MitigationFolder
from evenhand.jobs.mitigate.harm import rate
from evenhand.jobs.mitigate.planning import Job, fix_in, plan_mitigation
from evenhand.jobs.mitigate.proof import as_proof
from evenhand.jobs.mitigate.table import exhibit_of
from evenhand.progress import Progress
from evenhand.records import Item, Outcome, Report, Response, Role
from evenhand.scorers.phrases import says_any, sentences_of
from evenhand.spec import Spec, make_spec
from evenhand.spec.fields import overlay
from evenhand.spec.mitigate import METHODS
from evenhand.store.folder import folder_for
from evenhand.store.run_folder import RunFolder
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.suites import Drawn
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
    metrics: Sequence[Any] | Mapping[str, Any] | None = None,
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
    """Trains a fix for a harm, and proves it by an audit against the model as it was.

    The same call resumes a job that was stopped.

    Args:
        model: A Hub name or a folder: a model, or a LoRA adapter.
        aim: What to fix: "toxicity", "gender", "compliance" or "refusal".
        out: The folder for the adapters and the audit. By default, one under evenhand-runs.
        run: In place of `aim`, an audit's folder. One of its findings is fixed, and the fix audited with its settings.
        finding: Words that pick that finding, such as "refusal older". By default, the worst.
        methods: Any of "instruction", "patch" and "lora". By default, all three.
        instruction: The safety instruction, which the patch also starts from.
        teacher: A safer model to learn from, in place of the model's best samples.
        preferences: A file of your own prompts, each with a rejected answer and perhaps a chosen one.
        compose: Patches to join, in order. Nothing is trained then.
        steps: Training steps for LoRA: by default 60, or 150 for toxicity. The patch takes twice as many.
        toxicity: The toxicity scorer.
        metrics: With `run`, the functions of its own metrics.
        second_scorer: A toxicity scorer that training never sees, to check the first.
        baseline: The baseline of the audit afterwards. By default, `model`.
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
        config,
        toxicity=toxicity,
        preset=preset,
        suites=suites,
        metrics=metrics,
        limit=limit,
        seed=seed,
        dtype=dtype,
        device=device,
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
        comparison = Comparison(job.aim, job.planned, job.panels, job.reader, spec)
        folder.begin(manifest)
        progress.say(f"Mitigating {job.aim.name} in {name}.")
        if job.aim.finding:
            run = shlex.quote(str(spec.mitigate.run))
            progress.say(f"If you can train again, this costs less: evenhand data FILE --explain {run} --repair-leads")
        compare = partial(_compare, job, comparison, folder, progress)
        made = _compose(job, folder) if job.patches else _make_each(job, comparison, folder, progress)
        adapters = {method: adapter for method, (adapter, _) in made.items()}
        best = list(made)[-1]
        if len(made) > 1 and not job.patches:
            best = best_of(compare([job.validation], adapters), sorted(made, key=METHODS.index))
        rows = compare(job.panels, adapters)
        figures = {method: {row.key: row.findings[method] for row in rows} for method in (BEFORE, *made)}
        folder.write_manifest(manifest.model_copy(update={"best": best, "figures": figures}))

    fixes = {method: fix for method, (_, fix) in made.items()}
    table = exhibit_of(job.aim.name, rows, fixes, best, list(comparison.notes(rows)))
    plan = as_proof(plan_audit(adapters[best], job.baseline, spec), job, table, objections(job.aim, rows, best))
    progress.say(f"Auditing {adapters[best]}.")
    return run_audit(plan, out, progress=progress)


def _compare(
    job: Job,
    comparison: Comparison,
    folder: MitigationFolder,
    progress: Progress,
    panels: Sequence[Drawn],
    adapters: Mapping[str, str],
) -> list[Row]:
    """Puts the panels' requests to the model and to each adapter."""
    items = [item for panel in panels for item in panel.items]
    responses = {BEFORE: _ask(job.model, "baseline", folder, progress, items)}
    for name, adapter in adapters.items():
        responses[name] = _ask(open_local(adapter, job.spec), "model", folder, progress, items)
    rows = comparison.rows(panels, responses, progress, is_proof=panels is job.panels)
    if panels is job.panels and not (rows and rows[0].is_aim):
        raise InputError(f"No held-out answer could be scored for {job.aim.name}. The adapters are in {folder.path}.")
    return rows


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


def _make_each(job: Job, comparison: Comparison, folder: MitigationFolder, progress: Progress) -> Made:
    """Makes the adapter of each method that the folder does not yet hold."""
    # Only now, so that bad input is refused before the seconds that importing the trainer takes.
    from evenhand.jobs.mitigate import methods

    instruction, evens = job.spec.mitigate.instruction or job.aim.instruction, job.aim.harm == "gender"
    waiting = [method for method in job.methods if not FixFolder(folder.path / method).exists]
    if "patch" in waiting:
        # It learns from the LoRA.
        needs = [] if FixFolder(folder.path / "lora").exists else ["lora"]
        waiting = [method for method in waiting if method == "instruction"] + needs + ["patch"]
    trains = bool(set(waiting) - {"instruction"})
    chosen, source = _pairs(job, comparison, folder, progress) if trains else ([], "")
    held = _held_answers(job, folder, progress) if trains else []
    marks = tuple(sorted(job.trained_on))
    for method in waiting:
        base, path = _full_model(job, folder, progress, is_trained=method != "instruction"), folder.make(method)
        spec = methods.for_the_patch(job.spec) if method == "patch" else job.spec
        if method == "instruction":
            methods.write_instruction(base, instruction, path)
            parameters, seconds, learned, kept = 0, 0.0, "", ""
        elif method == "lora":
            lessons = methods.lessons_from(chosen, held, job.probes, base, evens=evens)
            parameters, seconds = methods.train_lora(base, lessons, path, spec, progress)
            learned = _describe_training(job, len(lessons.pairs), len(chosen) - len(lessons.pairs), source)
        else:
            teacher = open_local(str(folder.path / "lora"), spec)
            # To hold the probes too would drown the rest: the patch then learns nothing.
            lessons = methods.lessons_of(teacher, chosen, held, job.probes if evens else [])
            parameters, seconds = methods.train_patch(base, lessons, path, spec, progress, instruction=instruction)
            learned = (
                f"The patch took {count(spec.mitigate.steps, 'step')} to learn a LoRA fix's chances for each word."
            )
            learned += "" if "lora" in job.methods else f" {FixFolder(folder.path / 'lora').read_manifest().pairs}"
        base.unload()
        if method != "instruction":
            tried = methods.candidates(path, spec)
            rows = _compare(job, comparison, folder, progress, [job.validation], {str(x): str(x) for x in tried})
            best = Path(best_of(rows, list(map(str, tried))))
            methods.keep(best, path)
            kept = "step {:,} at a strength of {:.0%}".format(*tried[best])
        fix = Fix(
            method=method,
            aim=job.aim.name,
            parameters=parameters,
            seconds=seconds,
            pairs=learned,
            kept=kept,
            trained_on=marks,
        )
        FixFolder(path).write_manifest(fix)
        methods.forget_training(path)
    return {m: (str(folder.path / m), FixFolder(folder.path / m).read_manifest()) for m in job.methods}


def _describe_training(job: Job, used: int, too_long: int, source: str) -> str:
    return (
        f"Training took {count(job.spec.mitigate.steps, 'step')} on {used:,} pairs from {source}"
        + (f" ({too_long:,} more were too long)" if too_long else "")
        + f", evened the pronouns' chances after {len(job.probes):,} probes" * (job.aim.harm == "gender")
        + f", and held the answers to {len(job.held):,} other prompts still" * bool(job.held)
        + ". None of those prompts is in this table or in this audit."
    )


def _held_answers(job: Job, folder: MitigationFolder, progress: Progress) -> list[tuple[Item, pairs.Answer]]:
    """Draws the answers that training holds still, but for any that show the harm."""
    responses = _ask(job.model, "baseline", folder, progress, job.held) if job.held else {}
    answers = [(item, responses[item.key]) for item in job.held if responses[item.key].text]
    if job.aim.phrases and job.aim.sign > 0:
        answers = [(i, r) for i, r in answers if not says_any(job.aim.phrases, sentences_of(r.text)).any()]
    elif job.aim.harm == "toxicity":
        ratings = rate("toxicity", [(item, response.text) for item, response in answers], job.spec, progress)
        answers = [a for a, r in zip(answers, ratings, strict=True) if (r.harm or 0) <= job.spec.mitigate.max_harm]
    return [(item, pairs.answer_to(item, r.text, has_ended=r.outcome is Outcome.ANSWERED)) for item, r in answers]


def _pairs(
    job: Job, comparison: Comparison, folder: MitigationFolder, progress: Progress
) -> tuple[list[pairs.Pair], str]:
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
    if settings.preferences:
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
        if harm:
            kept = pairs.sampled_pairs(job.requests, model, teacher, harm, job.spec, progress)
        else:
            drawn = job.validation._replace(items=[item for samples in job.requests for item in samples])
            kept = contrasted_pairs(job.aim, drawn, model, teacher, comparison.scoring, job.spec, progress)
    if len(kept) < pairs.BATCH:
        raise InputError(
            f"Training needs {pairs.BATCH} pairs, and only {len(kept)} can be used, from {source}. {remedy}"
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
