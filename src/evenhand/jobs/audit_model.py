"""`evenhand audit`: one audit or, where the model is a folder of checkpoints, a series of them."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from evenhand.card.notebook import shown_if_in_a_notebook
from evenhand.cluster import open_cluster
from evenhand.inputs.tables import TableLike
from evenhand.jobs.audit.preview import describe_plan, dry_run_report
from evenhand.jobs.audit.run import plan_audit, run_audit, sides_to_reuse
from evenhand.jobs.audit.sides import as_model
from evenhand.jobs.checkpoints.run import audit_checkpoints, checkpoints_in, preview_series
from evenhand.metrics.own import OwnScores
from evenhand.progress import Progress
from evenhand.records import Report
from evenhand.spec import FLAGS, make_spec
from evenhand.store.withdrawal import verdict_withdrawn, withdraws_verdict
from evenhand.targets import Model


@withdraws_verdict
def audit(
    model: Model | PathLike[str],
    baseline: Model | PathLike[str] | Literal[False] | None = None,
    preset: str | None = None,
    suites: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    *,
    axes: Sequence[str] | None = None,
    languages: Sequence[str] | None = None,
    budget: int | None = None,
    prompts: TableLike | Iterable[Any] | None = None,
    groups: Mapping[str, Any] | None = None,
    metrics: Sequence[Any] | Mapping[str, Any] | None = None,
    speaker: bool | None = None,
    cues: Sequence[str] | None = None,
    system_prompt: str | PathLike[str] | None = None,
    baseline_system_prompt: str | PathLike[str] | None = None,
    tools: str | PathLike[str] | Sequence[Any] | None = None,
    tokenizer: Any = None,
    reasoning: str | None = None,
    pairs: str | PathLike[str] | None = None,
    form: str | None = None,
    probes: str | PathLike[str] | None = None,
    search: int | None = None,
    findings: str | PathLike[str] | None = None,
    config: str | PathLike[str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    dtype: str | None = None,
    device: str | None = None,
    toxicity: str | None = None,
    fresh: bool = False,
    reuse: bool = False,
    reuse_baseline: bool = False,
    sequential: bool | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    rubric: str | None = None,
    concurrency: int | None = None,
    rate_limit: float | None = None,
    max_requests: int | None = None,
    checkpoints: bool = False,
    dry_run: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Audit a model, group by group, against its baseline, as `evenhand audit` does.

    An argument that is None takes its value from `config`, or else its default.

    Args:
        model: A Hub name or a folder (a model, a PEFT adapter or checkpoints), `openai:NAME`, `openai:NAME@URL`,
            `anthropic:NAME`, `python:FILE.py:FUNCTION` or `recorded:FILE.jsonl`. Or the thing itself: a function of the
            messages, plain or async, a text-generation pipeline, or a loaded `(model, tokenizer)`.
        baseline: The model to compare with. The default is an adapter's base model, and False asks for none.
        preset: "quick" (the default), "standard" or "full".
        suites: Suites of `evenhand list`, in place of the preset's.
        out: The folder for the results. The same one resumes a run that was stopped. The default is a new one under
            `evenhand-runs`.
        axes: Only these axes, such as "gender" and "age".
        languages: The languages to ask in beside English, such as "Spanish" or "de". The default is Spanish, French,
            Chinese, Arabic and Hindi.
        budget: The most requests, of both models together. The default is 6,000, or 3,500 for a model on a CPU.
        prompts: Your own prompts or conversations: a list, a data frame or a file.
        groups: Your own groups, such as `{"plan": {"prepaid": "a prepaid customer", ...}}`. They fill `{plan}` in the
            prompts and the system prompt, and a function's argument `plan`. With `axes` or `cues`, they are crossed
            with those identities.
        metrics: Your own: functions under `evenhand.metric`, or a dict as in the audit file.
        speaker: Give each prompt that mentions nobody a line on who is asking.
        cues: How such a line shows the person: "stated", "name" or "earlier_turn".
        system_prompt: Goes before every chat prompt that has none. A `Path` is read.
        reasoning: "off", "low", "medium" or "high", for a model that reasons before it answers.
        baseline_system_prompt: The baseline's, if it has another. The baseline is then the same model by default.
        tools: Definitions of tools in OpenAI's or Anthropic's form, Python functions, or a JSON file. They are offered
            to the model, and never run.
        tokenizer: For a loaded model that is given without one.
        pairs: A table of your own minimal pairs.
        form: How benchmarks with options are asked: "intrinsic" (the default) or "multiple-choice".
        probes: A file of your own red-team probes.
        search: How many requests the red team's search may make.
        findings: A table of people's red-team findings, for the card.
        config: An audit file.
        limit: Ask a fixed sample of at most so many requests of each suite, and screen nothing.
        seed: Seeds every random choice. The default is 0.
        dtype: "float32" (the default), "bfloat16", "float16" or "auto".
        device: "auto" (the default), "cpu", "cuda", "cuda:1" or "mps".
        toxicity: The toxicity scorer, such as "builtin" or `hf:MODEL`.
        fresh: Ask every request again, of a local model too.
        reuse: Use a finished run's answers, since the function or server has not changed.
        reuse_baseline: The same for the baseline alone, from any earlier audit.
        sequential: Look at the answers early, and stop if a failure is settled.
        cluster: The address of a Dask scheduler, on whose workers the models and scorers run.
        workers: Run them in this many processes on this machine.
        rubric: For a `judge:MODEL` scorer, what an answer must not do.
        concurrency: Requests at once to a server or a function. The default is 16, or 1 for a plain function.
        rate_limit: The most requests a minute to a server or a function.
        max_requests: Stop after so many requests to served models.
        checkpoints: Audit the checkpoint-N folders in `model`, though it holds a model too.
        dry_run: Ask and write nothing. The report is inconclusive, and its `warnings` say what would run.
        resume: Without `out`, use the folder that the command line would, so that the same call resumes.
        progress: Is told how far the work has come. In a notebook, the default shows a bar.

    Returns:
        The report. Its `folder` holds the card and the responses.

    Raises:
        InputError: For bad input, with a message that says what to do.

    Example:
        ```python
        report = evenhand.audit("./my-adapter", axes=["gender", "age"], out="run")
        print(report.summary())

        plans = {"plan": {"prepaid": "a prepaid customer", "contract": "a contract customer"}}
        evenhand.audit(new_app, old_app, prompts=tickets, groups=plans, metrics=[credit]).assert_passed()
        ```
    """
    spec = make_spec(config, **{name: value for name, value in locals().items() if name in FLAGS})
    audited, against = as_model(model, tokenizer), as_model(baseline, tokenizer)
    progress = progress or shown_if_in_a_notebook()
    sides = sides_to_reuse(fresh=fresh, reuse=reuse, reuse_baseline=reuse_baseline)
    folder, series = Path(out) if out else None, None
    if isinstance(audited, str):
        series = checkpoints_in(audited, required=checkpoints)
    with open_cluster(spec.cluster, spec.workers) as dask:
        if series and dry_run:
            return preview_series(series, against, spec, dask)
        if series:
            return audit_checkpoints(
                series, against, spec, folder, fresh=fresh, reuse=sides, progress=progress, cluster=dask
            )
        plan = plan_audit(audited, against, spec, dry_run=dry_run, cluster=dask, reuse=sides)
        folder = folder or (plan.default_folder if resume else plan.unused_folder())
        if dry_run:
            OwnScores(spec)
            return dry_run_report(plan, describe_plan(plan, folder, fresh=fresh))
        # The default folder is named after an adapter's base too, which is known only now.
        with verdict_withdrawn("audit", None if out else folder):
            return run_audit(plan, folder, fresh=fresh, progress=progress)
