"""The monitor, top to bottom: read, score, count, test, alert, publish. When following, again and again."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from secrets import token_hex
from threading import Event
from time import monotonic

from evenhand._version import __version__
from evenhand.errors import InputError
from evenhand.files import storable
from evenhand.inputs.logs import ScoreSink, Source
from evenhand.inputs.logs.files import LogFiles
from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor.alerts import OnAlert, Outbox, webhook_of
from evenhand.jobs.monitor.blocks import run_detectors
from evenhand.jobs.monitor.coverage import Coverage
from evenhand.jobs.monitor.detectors import forget_pasts
from evenhand.jobs.monitor.folder import ALERTS, METRICS, STATE, MonitorFolder
from evenhand.jobs.monitor.intake import Intake
from evenhand.jobs.monitor.prometheus import address_of, serving
from evenhand.jobs.monitor.references import is_a_run, read_reference
from evenhand.jobs.monitor.scoring import Scorers
from evenhand.jobs.monitor.settings import Bars, fixed_settings, start_of, with_flags
from evenhand.jobs.monitor.silence import announce_silence
from evenhand.jobs.monitor.state import State, open_state
from evenhand.jobs.monitor.state_models import MonitorManifest
from evenhand.progress import Progress
from evenhand.records import Finding, Report, digest
from evenhand.report.evidence import attach
from evenhand.spec import Spec, make_spec
from evenhand.spec.monitor import UNREADABLE
from evenhand.store.folder import folder_for
from evenhand.store.versions import versions_in_use
from evenhand.store.withdrawal import verdict_withdrawn, withdraws_verdict
from evenhand.text import listed

_LANGFUSE = "langfuse:"
_SECONDS_BETWEEN_PROGRESS_LINES = 20
_SECONDS_BETWEEN_TESTS_WHEN_BEHIND = 30
_SECONDS_OUT_OF_REACH = 120
_RECORDS_TO_SHOW_EVERY_FIELD = 100
_SCORES_A_REQUEST = 100


@withdraws_verdict
def monitor(
    source: str | PathLike[str],
    *,
    time: str | None = None,
    by: str | Sequence[str] | None = None,
    text: str | None = None,
    score: str | Sequence[str] | None = None,
    lower_is_better: bool = False,
    prompt: str | None = None,
    conversation: str | None = None,
    id: str | None = None,
    where: Mapping[str, str] | None = None,
    scorers: str | Sequence[str] | None = None,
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
    """Watch a production log, and alert when the answers get worse for a segment.

    Args:
        source: A JSON Lines log, a folder of exports, or `langfuse:` for Langfuse's API.
        time: The field of the time. In any field's name, a dot leads into an object.
        by: The fields whose values are the segments.
        text: The field of the answer, to be scored.
        score: The fields of scores that the log holds.
        lower_is_better: Whether that is true of each `score`.
        prompt: The field of the prompt, for the examples.
        conversation: The field of the conversation's id.
        id: The field of a record's id, so that one which comes again counts once.
        where: Fields and the values that a record must have to count.
        scorers: Of `toxicity`, `refusal`, `sentiment` and `lexicon`. By default, the first three.
        toxicity: Which scorer of toxicity, such as `hf:MODEL`.
        min: A bar for every segment: a number, or a mapping from metrics to numbers.
        max: Likewise.
        reference: A period (`FROM..TO`), the log's first days (`7d`), or a run's folder. By default, its own past.
        timezone: The zone of times that name none.
        dates: `day-first` or `month-first`.
        since: A time, or an age such as `7d`. Earlier records are left out.
        sample: The share of conversations that the toxicity scorer reads.
        keep_text: False keeps no prompt or answer, not even of flagged exchanges.
        follow: Go on reading as the log grows, until `stop` is set.
        webhook: A URL to which each alert is posted.
        prometheus: `[HOST:]PORT` on which to serve metrics while following.
        write_scores: Send the scores back to Langfuse.
        config: An audit file.
        out: The monitor's folder. The same one goes on where it stopped.
        fresh: Delete the folder's state and alerts, and read the log anew.
        on_alert: Called with each line of alerts.jsonl, as a dict.
        stop: Ends `follow` when it is set.
        progress: Takes the lines that the command prints while it runs.

    Returns:
        The report on all that the folder has read. `report.folder` names the folder.

    Raises:
        InputError: For bad input.

    Example:
        ```python
        log = pl.DataFrame({"ts": "2027-03-01T09:00Z", "country": ["Chad", "Peru"] * 50, "stars": [2, 5] * 50})
        log.write_ndjson("chat.jsonl")
        report = evenhand.monitor("chat.jsonl", time="ts", by="country", score="stars", on_alert=print)
        ```
    """
    flags = {"time": time, "by": by, "text": text, "scores": score, "prompt": prompt, "conversation": conversation}
    flags |= {"id": id, "scorers": scorers, "since": since, "timezone": timezone, "dates": dates}
    others = {"where": where or None, "reference": reference and fspath(reference), "sample": sample}
    spec = with_flags(
        make_spec(config, toxicity=toxicity),
        {**flags, **others, "keep_text": keep_text},
        {"min": min, "max": max},
        lower_is_better=lower_is_better,
    )
    name, progress = fspath(source), progress or Progress()
    title = _source_title(name, follow=follow, write_scores=write_scores)
    if prometheus is not None and not follow:
        raise InputError(f"--prometheus serves metrics while --follow runs. Without it, read {METRICS} in the folder.")
    address = None if prometheus is None else address_of(prometheus)
    start, url, opened = start_of(spec.monitor), webhook_of(webhook), Scorers(spec)
    folder = MonitorFolder(Path(out) if out else _default_folder(name, spec))
    if Path(name).expanduser().resolve() == folder.path.resolve():
        raise InputError("--out is the folder of the logs. Give the monitor a folder of its own.")
    wanted = MonitorManifest(
        id=token_hex(6),
        source=title,
        spec=spec,
        scorers=opened.info,
        attached=attach(spec.card),
        versions=versions_in_use(),
    )
    with ExitStack() as stack:
        stack.enter_context(verdict_withdrawn("monitor", folder.path, [name, spec.monitor.reference]))
        stack.enter_context(folder.claimed())
        manifest = (None if fresh else _resume(folder, wanted, has_webhook=url is not None)) or _begin(folder, wanted)
        state = stack.enter_context(open_state(folder.path / STATE, manifest, "write"))
        if address:
            stack.enter_context(serving(folder.path / METRICS, *address))
        log, sink = _open_source(name, state, start, progress, follow=follow)
        intake = Intake(state, opened, start, keeps_up=follow, sends_scores=write_scores)
        outbox = Outbox(state, folder.path / ALERTS, url, on_alert, progress)
        stop = stop if stop and follow else Event()
        run = _Run(folder, state, log, sink if write_scores else None, intake, outbox, progress, stop)
        return run.follow() if follow else run.read_once()


def _is_langfuse(name: str) -> bool:
    return name.lower().startswith(_LANGFUSE)


def _source_title(name: str, *, follow: bool, write_scores: bool) -> str:
    """Checks the source, and returns what the card and the alerts call it."""
    if _is_langfuse(name):
        return "Langfuse"
    if write_scores:
        raise InputError(f"--write-scores sends scores back to Langfuse, so the source must be {_LANGFUSE}")
    path = Path(name).expanduser()
    # A followed log may be in the midst of its rotation.
    if not (path.is_file() or path.is_dir() or (follow and not path.exists() and path.parent.is_dir())):
        hint = f" For Langfuse's API, write {_LANGFUSE}" if name.lower() == "langfuse" else ""
        raise InputError(f"{path} is not a file or a folder.{hint}")
    return storable(path.resolve().name)


def _default_folder(name: str, spec: Spec) -> Path:
    # Other rules get another folder, since a folder does not test its past records again.
    terms = digest([fixed_settings(spec), spec.model_dump(mode="json", include={"rules", "metrics"})])
    return folder_for(name).with_name(f"monitor-{folder_for(name).name[:-4]}{digest([name, terms])[:6]}")


def _resume(folder: MonitorFolder, wanted: MonitorManifest, *, has_webhook: bool) -> MonitorManifest | None:
    """Goes on with the folder's state under today's rules. Returns None if it holds nothing worth keeping."""
    if not folder.exists or not (stored := folder.read_manifest()).has_state:
        return None
    before, now = fixed_settings(stored.spec), fixed_settings(wanted.spec)
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    # Naming a zone is the remedy for an ambiguous time.
    changed = [name for name in changed if name != "timezone" or before[name]]
    with open_state(folder.path / STATE, stored, "write") as state:
        summary, until = state.summary, spell_time(state.summary.clock)
        # What was counted under a misspelt field is worth nothing.
        if not summary.counts["records"] or (changed and not summary.has_every_field and not summary.counts["tested"]):
            return None
        if changed:
            raise InputError(
                f"{folder.path} holds a monitor with another setting of {', '.join(changed)}. "
                "Give another --out, or start it again with --fresh."
            )
        state.posts_alerts = has_webhook
        reference = _change_scorers(state, wanted)
        with state.transaction():
            if stored.versions.get("evenhand") != __version__:
                summary.notes.append(f"The records until {until} were read by another release of evenhand.")
            if wanted.source != stored.source:
                summary.notes.append(f"The records until {until} are from {stored.source}.")
    manifest = wanted.model_copy(update={"id": stored.id, "reference": reference})
    folder.write_manifest(manifest)
    return manifest


def _change_scorers(state: State, wanted: MonitorManifest) -> tuple[Finding, ...]:
    """Keeps a new scorer's figures from being tested against an old one's, and returns the reference from now on."""
    pairs, reference = zip(state.manifest.scorers, wanted.scorers, strict=True), state.manifest.reference
    if not (changed := [new.name for old, new in pairs if old.identity != new.identity]):
        return reference
    # Any scorer can find an answer unreadable, and a refusal has no sentiment.
    moved = {UNREADABLE, "sentiment"} if "refusal" in changed else {UNREADABLE}
    metrics = {*changed, *moved} - state.settings.scores.keys()
    news, notes = f"The scorer of {listed(changed)} changed after {spell_time(state.summary.clock)}.", list[str]()
    if state.settings.reference and not is_a_run(state.settings):
        raise InputError(
            f"{news} The old one's figures for the reference period no longer hold. Start again with --fresh."
        )
    if any(figure.metric in metrics for figure in reference):
        try:
            figures, notes = read_reference(wanted)
        except InputError as error:
            raise InputError(f"{news} The reference must be read again. {error}") from None
        reference = (*(f for f in reference if f.metric not in metrics), *(f for f in figures if f.metric in metrics))
    # What the old scorer read is tested first, so that none of it enters the new past.
    while run_detectors(state, is_final=True):
        pass
    with state.transaction():
        forget_pasts(state, metrics, reference)
        state.summary.notes += [f"{news} Its regression rule began anew then. The card's figures mix both.", *notes]
    return reference


def _begin(folder: MonitorFolder, wanted: MonitorManifest) -> MonitorManifest:
    """Empties the folder, and stores a new state in it."""
    reference, notes = read_reference(wanted)
    manifest = wanted.model_copy(update={"reference": reference})
    folder.write_manifest(manifest.model_copy(update={"has_state": False}))
    folder.remove_results(f"{STATE}-wal", f"{STATE}-shm", *folder.data_names)
    with open_state(folder.path / STATE, manifest, "create") as state, state.transaction():
        state.summary.notes += notes
    folder.write_manifest(manifest)
    return manifest


def _open_source(
    name: str, state: State, start: float, progress: Progress, *, follow: bool
) -> tuple[Source, ScoreSink | None]:
    if _is_langfuse(name):
        from evenhand.inputs.logs.langfuse import Langfuse

        langfuse = Langfuse(name[len(_LANGFUSE) :].strip(), state.settings, state.read_bookmarks(), start)
        return langfuse, langfuse
    if not Path(name).expanduser().exists():
        progress.say(f"{name} does not exist yet. It is waited for.")
    return LogFiles(Path(name), state.settings, state.read_bookmarks(), follows=follow), None


class _Timer:
    """Says when a task is due: after so many seconds, or later if it would take more than a twentieth of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._due = seconds, 0.0

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._due

    def __enter__(self) -> None:
        self._began = monotonic()

    def __exit__(self, *_: object) -> None:
        self._due = monotonic() + max(self._seconds, 20 * (monotonic() - self._began))


@dataclass
class _Run:
    folder: MonitorFolder
    state: State
    source: Source
    sink: ScoreSink | None
    intake: Intake
    outbox: Outbox
    progress: Progress
    stop: Event

    def __post_init__(self) -> None:
        self._testing, self._publishing, self._tidying = _Timer(1), _Timer(5), _Timer(60)
        self._published: list[int] = []
        self._said: set[str] = set()

    def read_once(self) -> Report:
        summary = self.state.summary
        self._read()
        if self.source.troubles:
            raise InputError(f"{self.source.troubles[0]} What was read before is kept.")
        self.intake.check_whole_log(self.source.notes)
        summary.out_of_reach_since, summary.source_notes = None, list(self.source.notes)
        self._test(is_final=True)
        with self.state.transaction():
            self.state.forget_old()
            summary.is_read_finished = True
        trouble = self._send_scores()
        report = self.folder.publish_state(self.state)
        if trouble:
            raise InputError(f"{trouble} The scores are kept: run the same command again to send them.")
        return report

    def follow(self) -> Report:
        summary, source, reached = self.state.summary, self.source, monotonic()
        card = self.folder.path / "card.html"
        self.progress.say(f"Following {self.state.manifest.source}. The card, {card}, is kept up to date.")
        # Until the first read is whole, later records could be tested before earlier ones.
        may_test, summary.source_notes = False, []
        while not self.stop.is_set():
            self._read(may_test=may_test or source.is_in_order)
            may_test = may_test or not source.troubles
            self._say_once(*source.troubles, self._send_scores())
            if not source.troubles:
                summary.out_of_reach_since, reached = None, monotonic()
            elif monotonic() - reached >= _SECONDS_OUT_OF_REACH and summary.out_of_reach_since is None:
                summary.out_of_reach_since = summary.clock
                with self.state.transaction():
                    Coverage(self.state).announce()
                self.outbox.deliver()
                self.folder.publish_state(self.state)
            if not self.stop.is_set() and (may_test or source.is_in_order) and self._testing.is_due:
                self._test_and_publish()
                summary.is_read_finished = True
            self.stop.wait(source.seconds_between_reads)
        self.outbox.deliver()
        return self.folder.publish_state(self.state)

    def _read(self, *, may_test: bool = False) -> None:
        spoke = tested = monotonic()
        for batch in self.source.read():
            if batch.entries or batch.bookmarks:
                self.intake.take(batch)
            if self.stop.is_set():
                return
            if monotonic() - spoke > _SECONDS_BETWEEN_PROGRESS_LINES and batch.entries:
                records, spoke = self.state.summary.counts["records"], monotonic()
                self.progress.say(f"{records:,} records so far. Now at {batch.entries[-1].place}.")
            if may_test and monotonic() - tested > _SECONDS_BETWEEN_TESTS_WHEN_BEHIND:
                self._test_and_publish()
                tested = monotonic()

    def _test_and_publish(self) -> None:
        """One round while following. The card is written if something is new: at once after an alert."""
        counts = self.state.summary.counts
        if counts["records"] + counts["unreadable"] >= _RECORDS_TO_SHOW_EVERY_FIELD:
            self.intake.check_fields(scores_too=False)
            self._say_once(self.intake.missing_score())
        self._say_once(*(f"Left out: {line}." for line in self.state.summary.unreadable))
        alerts_before = counts["told"]
        with self._testing:
            if counts["records"]:
                self._test(is_final=False)
        if self._tidying.is_due:
            with self._tidying, self.state.transaction():
                self.state.forget_old()
        counted = [counts[name] for name in ("records", "unreadable", "tested", "told")]
        if counted != self._published and (self._publishing.is_due or counts["told"] > alerts_before):
            with self._publishing:
                self.folder.publish_state(self.state)
            self._published = counted

    def _test(self, *, is_final: bool) -> None:
        while run_detectors(self.state, is_final=is_final):
            self.outbox.deliver()
        with self.state.transaction():
            announce_silence(self.state, follows=not is_final)
        self.outbox.deliver()

    def _send_scores(self) -> str | None:
        """Sends the scores that wait for Langfuse, and returns what went wrong."""
        while self.sink and not self.stop.is_set() and (scores := self.state.unsent_scores(_SCORES_A_REQUEST)):
            try:
                rejected = self.sink.write(scores)
            except InputError as error:
                return str(error)
            with self.state.transaction():
                self.state.mark_scores_sent(len(scores))
                self.state.summary.counts.update({"scores sent": len(scores) - rejected, "scores rejected": rejected})
        return None

    def _say_once(self, *messages: str | None) -> None:
        for message in messages:
            if message and message not in self._said:
                self._said.add(message)
                self.progress.say(message)
