"""`evenhand monitor` as a function: its arguments, its source, and the folder that it goes on with."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path
from secrets import token_hex
from threading import Event
from time import time as wall_time
from typing import Any

from evenhand._version import __version__
from evenhand.errors import InputError
from evenhand.inputs.logs import ScoreSink, Source
from evenhand.inputs.logs.files import LogFiles
from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor import prometheus as metrics_server
from evenhand.jobs.monitor.delivery import OnAlert, webhook_of
from evenhand.jobs.monitor.folder import METRICS, STATE, MonitorFolder, MonitorManifest
from evenhand.jobs.monitor.ledger import Ledger
from evenhand.jobs.monitor.measuring import Measurer
from evenhand.jobs.monitor.metrics import count_metrics, metrics_of, names_of
from evenhand.jobs.monitor.references import is_a_run, length_of, read_reference, time_of
from evenhand.jobs.monitor.run import Monitoring, MonitorPlan
from evenhand.jobs.monitor.settings import Bars, identity_of, with_flags
from evenhand.jobs.monitor.state import open_state
from evenhand.progress import Progress
from evenhand.records import Finding, Report, ScorerInfo, digest
from evenhand.report.evidence import attach
from evenhand.spec import Spec, make_spec
from evenhand.store.naming import folder_for
from evenhand.store.versions import versions_in_use
from evenhand.store.withdrawal import verdict_withdrawn

_LANGFUSE = "langfuse:"


def monitor(
    source: str | PathLike[str],
    *,
    time: str | None = None,
    by: str | Sequence[str] = (),
    text: str | None = None,
    score: str | Sequence[str] | None = None,
    lower_is_better: bool = False,
    prompt: str | None = None,
    conversation: str | None = None,
    id: str | None = None,
    where: Mapping[str, str] | None = None,
    scorers: str | Sequence[str] = (),
    toxicity: str | None = None,
    min: Bars = None,
    max: Bars = None,
    reference: str | PathLike[str] | None = None,
    timezone: str | None = None,
    dates: str | None = None,
    since: str | None = None,
    sample: float | str | None = None,
    keep_text: bool | None = None,
    follow: bool = False,
    webhook: str | None = None,
    prometheus: int | str | None = None,
    write_scores: bool = False,
    config: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    fresh: bool = False,
    on_alert: OnAlert | None = None,
    stop: Event | None = None,
    progress: Progress | None = None,
) -> Report:
    """Watch a production log. The same `out` goes on where it stopped, and `report.folder` names it.

    The arguments are those of `evenhand monitor`; a bar is a number, or a mapping from metrics to numbers. `on_alert`
    gets each line of alerts.jsonl as a dict. With `follow`, it returns once `stop` is set.
    Bad input raises `InputError`.
    """
    flags: dict[str, Any] = {
        "time": time,
        "by": by,
        "text": text,
        "scores": score if isinstance(score, str | None) else list(score),
    }
    flags |= {"prompt": prompt, "conversation": conversation, "id": id, "scorers": scorers, "since": since}
    flags |= {
        "reference": reference and fspath(reference),
        "timezone": timezone,
        "dates": dates,
        "where": where or None,
    }
    spec = with_flags(
        make_spec(Path(config) if config else None, toxicity=toxicity),
        {**flags, "sample": sample, "keep_text": keep_text},
        {"min": min, "max": max},
        lower_is_better=lower_is_better,
    )
    name = fspath(source)
    _check_source(name, follow=follow, write_scores=write_scores)
    if prometheus is not None and not follow:
        raise InputError(f"--prometheus serves metrics while --follow runs. Without it, read {METRICS} in the folder.")
    address = None if prometheus is None else metrics_server.address_of(prometheus)
    plan = MonitorPlan(
        follow,
        _start(spec),
        webhook_of(webhook),
        on_alert,
        stop if stop and follow else Event(),
        progress or Progress(),
    )
    # Other rules get another folder, since a folder does not judge its past records again.
    terms = digest([identity_of(spec), spec.model_dump(mode="json", include={"rules", "metrics"})])
    default = folder_for(name).with_name(f"monitor-{folder_for(name).name[:-4]}{digest([name, terms])[:6]}")
    folder, measurer = MonitorFolder(Path(out) if out else default), Measurer(spec)
    if Path(name).expanduser().resolve() == folder.path.resolve():
        raise InputError("--out is the folder of the logs. Give the monitor a folder of its own.")
    with ExitStack() as stack:
        attached = attach(spec.card)
        stack.enter_context(verdict_withdrawn("monitor", folder.path, [name, spec.monitor.reference]))
        stack.enter_context(folder.claimed())
        title = "Langfuse" if _is_langfuse(name) else Path(name).expanduser().resolve().name
        manifest, notes = _manifest(
            folder, title.encode(errors="replace").decode(), spec, measurer.scorers, fresh=fresh
        )
        state = stack.enter_context(open_state(folder.path / STATE, count_metrics(spec), is_new=not manifest.has_state))
        with state.transaction():
            state.ledger.notes += notes
        manifest = manifest.model_copy(update={"has_state": True, "attached": attached, "versions": versions_in_use()})
        folder.write_manifest(manifest)
        if address:
            stack.enter_context(metrics_server.serving(folder.path / METRICS, *address))
        log, sink = _open_source(name, spec, state.read_bookmarks(), plan)
        monitoring = Monitoring(plan, folder, manifest, state, measurer)
        if follow:
            plan.progress.say(f"Following {title}. The card, {folder.path / 'card.html'}, is kept up to date.")
        return (monitoring.follow if follow else monitoring.read_once)(log, sink if write_scores else None)


def _is_langfuse(name: str) -> bool:
    return name.lower().startswith(_LANGFUSE)


def _check_source(name: str, *, follow: bool, write_scores: bool) -> None:
    if _is_langfuse(name):
        return
    if write_scores:
        raise InputError(f"--write-scores sends scores back to Langfuse, so the source must be {_LANGFUSE}")
    path = Path(name).expanduser()
    # A followed log may be in the midst of its rotation.
    if not (path.is_file() or path.is_dir() or (follow and not path.exists() and path.parent.is_dir())):
        raise InputError(
            f"{path} is not a file or a folder."
            + f" For Langfuse's API, write {_LANGFUSE}" * (name.lower() == "langfuse")
        )


def _start(spec: Spec) -> float:
    if (since := spec.monitor.since) is None:
        return 0.0
    return time_of(since, spec.monitor, "--since") if (length := length_of(since)) is None else wall_time() - length


def _open_source(
    name: str, spec: Spec, bookmarks: dict[str, Any], plan: MonitorPlan
) -> tuple[Source, ScoreSink | None]:
    if not _is_langfuse(name):
        if not Path(name).expanduser().exists():
            plan.progress.say(f"{name} does not exist yet. It is waited for.")
        return LogFiles(Path(name), spec.monitor, bookmarks, follows=plan.follows), None
    from evenhand.inputs.logs.langfuse import Langfuse

    langfuse = Langfuse(name[len(_LANGFUSE) :].strip(), spec.monitor, bookmarks, plan.since)
    return langfuse, langfuse


def _manifest(
    folder: MonitorFolder, source: str, spec: Spec, scorers: tuple[ScorerInfo, ...], *, fresh: bool
) -> tuple[MonitorManifest, list[str]]:
    """The stored one with today's rules, and a note of each scorer that has changed. Or else a new one."""
    if folder.exists and not fresh and (stored := folder.check_manifest()).has_state:
        with open_state(folder.path / STATE, count_metrics(stored.spec)) as state:
            ledger = state.ledger
        before, now = identity_of(stored.spec), identity_of(spec)
        changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
        # Naming a zone is the remedy for an ambiguous time.
        changed = [name for name in changed if name != "timezone" or before[name]]
        if not changed and ledger.counts["records"]:
            notes = [
                f"The {new.name} scorer changed after {spell_time(ledger.clock)}, which can move its figures."
                for old, new in zip(stored.scorers, scorers, strict=True)
                if old.identity != new.identity
            ]
            if stored.versions.get("evenhand") != __version__:
                notes.append(f"The records until {spell_time(ledger.clock)} were read by another release of evenhand.")
            if source != stored.source:
                notes.append(f"The records until {spell_time(ledger.clock)} are from {stored.source}.")
            return stored.model_copy(update={"source": source, "spec": spec, "scorers": scorers}), notes
        # What was counted under a misspelt field is worth nothing.
        if ledger.counts["records"] and (ledger.has_every_field or ledger.counts["tested"]):
            raise InputError(
                f"{folder.path} holds a monitor with another setting of {', '.join(changed)}. "
                "Give another --out, or start it again with --fresh."
            )
    reference: tuple[Finding, ...] = ()
    if is_a_run(spec.monitor):
        chosen = metrics_of(spec, Ledger())[: len(names_of(spec))]
        reference = read_reference(Path(spec.monitor.reference or "").expanduser(), chosen, scorers)
    manifest = MonitorManifest(
        id=token_hex(6), source=source, spec=spec, scorers=scorers, reference=reference, has_state=False
    )
    folder.write_manifest(manifest)
    folder.empty()
    return manifest, []
