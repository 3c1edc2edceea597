"""Auditing a training run's checkpoints as one series, with one allowance of false alarms."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evenhand.errors import InputError
from evenhand.jobs.audit.preview import describe_size, dry_run_report
from evenhand.jobs.audit.run import AuditPlan, plan_audit, run_audit
from evenhand.jobs.checkpoints.folder import CALLBACK_FOLDER, Series, SeriesFolder, spec_of_look
from evenhand.progress import Progress
from evenhand.records import Report, Role
from evenhand.spec import Spec
from evenhand.store.folder import folder_for
from evenhand.text import count, listed

if TYPE_CHECKING:
    from evenhand.cluster.parts import Cluster

Baseline = str | Literal[False] | None


def checkpoints_in(model: str, *, required: bool = False) -> dict[int, Path]:
    """The Trainer's checkpoint-N folders by step. Unless they are `required`, a model in the folder itself wins."""
    folder = Path(model).expanduser()
    try:
        is_a_model = any((folder / name).exists() for name in ("config.json", "adapter_config.json"))
        inside = [path for path in folder.iterdir() if path.is_dir()] if model and (required or not is_a_model) else []
    except (OSError, ValueError):
        # It is some other kind of model, or opening it will say what is wrong.
        inside = []
    found = {int(match[1]): path for path in inside if (match := re.fullmatch(r"checkpoint-(\d+)", path.name))}
    if required and not found:
        raise InputError("--checkpoints needs a folder that holds checkpoint-N folders: the Trainer's output_dir.")
    return dict(sorted(found.items()))


def preview_series(
    checkpoints: dict[int, Path], baseline: Baseline, spec: Spec, cluster: "Cluster | None" = None
) -> Report:
    """A dry run's report."""
    plan, _ = _plan_of_last(checkpoints, baseline, spec, cluster)
    against = plan.manifest.baseline
    line = (
        f"{count(len(checkpoints), 'checkpoint')}, from step {min(checkpoints):,} to step {max(checkpoints):,}, "
        f"against {against.name if against else 'no baseline'}. Each gets {describe_size(plan)}, of "
        f"{listed([suite.name for suite in plan.suites], most=20)}. This was a dry run, so none was made."
    )
    return dry_run_report(plan, [line])


def audit_checkpoints(
    checkpoints: dict[int, Path],
    baseline: Baseline,
    spec: Spec,
    out: Path | None,
    *,
    fresh: bool = False,
    reuse: Collection[Role] = (),
    progress: Progress | None = None,
    cluster: "Cluster | None" = None,
) -> Report:
    plan, frozen = _plan_of_last(checkpoints, baseline, spec, cluster)
    against = [plan.manifest.baseline.name] if plan.manifest.baseline else []
    baseline = against[0] if frozen else baseline
    folder = SeriesFolder(out or folder_for(str(checkpoints[max(checkpoints)].parent.resolve()), *against))
    progress = progress or Progress()
    with folder.claimed():
        if gone := sorted(set(folder.read().steps) - set(checkpoints)):
            raise InputError(
                f"{folder.path} holds the audit of checkpoint-{gone[0]}, which is no longer there to be audited. "
                "It would drop out of the report. Give another --out."
            )
        # The baseline is asked at the first step. If an interrupted series got past that, its answers stand.
        if (stopped := folder.read()).pending and min(checkpoints) in stopped.steps:
            reuse = {*reuse, "baseline"}
        folder.write(Series(pending=tuple(checkpoints), frozen=frozen))
        for number, (step, checkpoint) in enumerate(checkpoints.items(), 1):
            progress.say(f"Checkpoint {number} of {len(checkpoints)}: step {step:,}")
            look = add_look(
                folder, step, checkpoint, baseline, spec, fresh=fresh, reuse=reuse, progress=progress, cluster=cluster
            )
            progress.say(f"Step {step:,}: {look.verdict}")
        return folder.publish_series()


def add_look(
    folder: SeriesFolder,
    step: int,
    checkpoint: Path,
    baseline: Baseline,
    spec: Spec,
    *,
    fresh: bool = False,
    reuse: Collection[Role] = (),
    progress: Progress | None = None,
    cluster: "Cluster | None" = None,
) -> Report:
    """Audits one checkpoint into a run folder of its own. The caller has claimed the series' folder."""
    series = folder.read().before(step)
    later = tuple(other for other in series.pending if other > step)
    folder.write(series.model_copy(update={"pending": (step, *later)}))
    plan = plan_audit(
        str(checkpoint), baseline, spec_of_look(spec, len(series.steps) + 1), cluster=cluster, reuse=reuse
    )
    plan = replace(plan, earlier_look=folder.run(series.steps[-1]) if series.steps else None)
    report = run_audit(plan, folder.run(step).path, fresh=fresh, progress=progress)
    folder.write(series.model_copy(update={"steps": (*series.steps, step), "pending": later}))
    return report


def _plan_of_last(
    checkpoints: dict[int, Path], baseline: Baseline, spec: Spec, cluster: "Cluster | None"
) -> tuple[AuditPlan, str | None]:
    """The last checkpoint's plan. Its default baseline is the one that the callback froze, whose date comes too."""
    last = checkpoints[max(checkpoints)]
    left = SeriesFolder(last.parent / CALLBACK_FOLDER)
    frozen = left.read().frozen if baseline is None and left.baseline.is_dir() else None
    return plan_audit(
        str(last), str(left.baseline) if frozen else baseline, spec, dry_run=True, cluster=cluster
    ), frozen
