"""The monitor, top to bottom: read, score, count, judge, tell, publish. When following, again and again."""

from dataclasses import dataclass, field
from threading import Event
from time import monotonic

import httpx2

from evenhand.errors import InputError
from evenhand.inputs.logs import ScoreSink, Source
from evenhand.jobs.monitor.blindness import Blindness
from evenhand.jobs.monitor.delivery import OnAlert, Outbox
from evenhand.jobs.monitor.flagged import forget_old
from evenhand.jobs.monitor.folder import MonitorFolder, MonitorManifest
from evenhand.jobs.monitor.intake import Intake
from evenhand.jobs.monitor.judging import judge_due
from evenhand.jobs.monitor.ledger import DAY
from evenhand.jobs.monitor.measuring import Measurer
from evenhand.jobs.monitor.publishing import publish
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.silence import look_for_silence
from evenhand.jobs.monitor.state import State
from evenhand.progress import Progress
from evenhand.records import Report

_SECONDS_BETWEEN_WORDS = 20
_SECONDS_BETWEEN_LOOKS_WHEN_BEHIND = 30
_SECONDS_OUT_OF_REACH = 120
_RECORDS_TO_SHOW_EVERY_FIELD = 100
_CONVERSATIONS_KEPT = 30 * DAY
_SCORES_A_REQUEST = 100


@dataclass(frozen=True)
class MonitorPlan:
    follows: bool = False
    since: float = 0.0
    webhook: httpx2.URL | None = None
    on_alert: OnAlert | None = None
    stop: Event = field(default_factory=Event)
    progress: Progress = field(default_factory=Progress)


class _Chore:
    """Due again after so many seconds, or later if it would take more than a twentieth of the time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._due, self._began = seconds, 0.0, 0.0

    def begins(self, *, anyway: bool = False) -> bool:
        self._began = monotonic()
        return anyway or self._began >= self._due

    def ends(self) -> None:
        self._due = monotonic() + max(self._seconds, 20 * (monotonic() - self._began))


class Monitoring:
    def __init__(
        self, plan: MonitorPlan, folder: MonitorFolder, manifest: MonitorManifest, state: State, measurer: Measurer
    ) -> None:
        self._plan, self._folder, self._manifest, self._state = plan, folder, manifest, state
        self._segments = Segments(manifest.spec.monitor.by, state.ledger)
        self._intake = Intake(state, self._segments, manifest.spec, measurer, plan.since)
        self._outbox = Outbox(state, self._segments, folder, manifest, plan.webhook)
        self._looking, self._publishing, self._tidying = _Chore(1), _Chore(5), _Chore(60)
        self._published: object = None
        self._said: set[str] = set()

    def read_once(self, source: Source, sink: ScoreSink | None) -> Report:
        self._read(source, sink)
        ledger = self._state.ledger
        if source.troubles:
            raise InputError(f"{source.troubles[0]} What was read before is kept.")
        self._check_fields(source)
        ledger.out_of_reach_since, ledger.source_notes = None, list(source.notes)
        self._look(is_final=True)
        self._tidy()
        with self._state.transaction():
            ledger.is_read_finished = True
        trouble = self._send_scores(sink)
        report = publish(self._folder, self._manifest, self._state)
        if trouble:
            raise InputError(f"{trouble} The scores are kept: run the same command again to send them.")
        return report

    def follow(self, source: Source, sink: ScoreSink | None) -> Report:
        ledger, has_caught_up, reached = self._state.ledger, False, monotonic()
        ledger.source_notes = []
        while not self._plan.stop.is_set():
            self._read(source, sink, looks=has_caught_up or source.is_in_order)
            has_caught_up = has_caught_up or not source.troubles
            self._say(*source.troubles, self._send_scores(sink))
            if not source.troubles:
                ledger.out_of_reach_since, reached = None, monotonic()
            elif monotonic() - reached >= _SECONDS_OUT_OF_REACH and ledger.out_of_reach_since is None:
                ledger.out_of_reach_since = ledger.clock
                with self._state.transaction():
                    Blindness(self._state, self._segments, self._manifest.spec).announce(self._outbox.tell)
                self._deliver()
                publish(self._folder, self._manifest, self._state)
            # After a stop in the midst of the first read, later records could be judged before earlier ones.
            if not self._plan.stop.is_set() and (has_caught_up or source.is_in_order) and self._looking.begins():
                self._look_while_following()
                ledger.is_read_finished = True
            self._plan.stop.wait(source.seconds_between_reads)
        self._deliver()
        return publish(self._folder, self._manifest, self._state)

    def _read(self, source: Source, sink: ScoreSink | None, *, looks: bool = False) -> None:
        spoke = looked = monotonic()
        for batch in source.read():
            if batch.entries or batch.bookmarks:
                self._intake.take(batch, keeps_up=self._plan.follows, sends_scores=sink is not None)
            if self._plan.stop.is_set():
                return
            if monotonic() - spoke > _SECONDS_BETWEEN_WORDS and batch.entries:
                records, spoke = self._state.ledger.counts["records"], monotonic()
                self._plan.progress.say(f"{records:,} records so far. Now at {batch.entries[-1].place}.")
            if looks and monotonic() - looked > _SECONDS_BETWEEN_LOOKS_WHEN_BEHIND:
                self._look_while_following()
                looked = monotonic()

    def _check_fields(self, source: Source) -> None:
        ledger = self._state.ledger
        if not ledger.counts["records"] and not ledger.counts["unreadable"]:
            settings = self._manifest.spec.monitor
            after = " after the time of --since" * bool(settings.since) + " that --where chooses" * bool(settings.where)
            raise InputError(" ".join([f"{source.name} holds no record of an answer{after}.", *source.notes]))
        if not ledger.counts["records"] and ledger.counts["not objects"] == ledger.counts["unreadable"]:
            raise InputError(f"{ledger.unreadable[0]}, nor is any other. A log has one JSON object on each line.")
        self._intake.check_fields()
        if not ledger.counts["records"]:
            raise InputError(f"No record can be read: {ledger.unreadable[0]}.")

    def _look_while_following(self) -> None:
        counts = self._state.ledger.counts
        if counts["records"] + counts["unreadable"] >= _RECORDS_TO_SHOW_EVERY_FIELD:
            self._intake.check_fields(scores_too=False)
            self._say(self._intake.missing_score())
        self._say(*(f"Left out: {line}." for line in self._state.ledger.unreadable))
        told = counts["told"]
        self._looking.begins()
        if counts["records"]:
            self._look(is_final=False)
        self._looking.ends()
        if self._tidying.begins():
            self._tidy()
            self._tidying.ends()
        standing = (counts["records"], counts["unreadable"], counts["tested"], counts["told"])
        if standing != self._published and self._publishing.begins(anyway=counts["told"] > told):
            publish(self._folder, self._manifest, self._state)
            self._published = standing
            self._publishing.ends()

    def _look(self, *, is_final: bool) -> None:
        state, tell = self._state, self._outbox.tell
        while judge_due(state, self._segments, self._manifest, tell, is_final=is_final):
            self._deliver()
        with state.transaction():
            look_for_silence(state, self._segments, self._manifest.spec.monitor, tell, follows=self._plan.follows)
        self._deliver()

    def _deliver(self) -> None:
        if problem := self._outbox.deliver(self._plan.on_alert):
            self._plan.progress.say(problem)

    def _tidy(self) -> None:
        with self._state.transaction():
            forget_old(self._state)
            self._state.run(
                "DELETE FROM parts WHERE is_tested AND last < ?", [self._state.ledger.clock - _CONVERSATIONS_KEPT]
            )

    def _send_scores(self, sink: ScoreSink | None) -> str | None:
        """Returns what went wrong."""
        query = "SELECT number, id, time, metric, value FROM unsent_scores ORDER BY number LIMIT ?"
        while sink and (rows := self._state.run(query, [_SCORES_A_REQUEST]).fetchall()):
            if self._plan.stop.is_set():
                break
            try:
                rejected = sink.write([row[1:] for row in rows])
            except InputError as error:
                return str(error)
            with self._state.transaction():
                self._state.run("DELETE FROM unsent_scores WHERE number <= ?", [rows[-1][0]])
                self._state.ledger.counts.update({"scores sent": len(rows) - rejected, "scores rejected": rejected})
        return None

    def _say(self, *messages: str | None) -> None:
        """Each once, however often it recurs."""
        for message in (message for message in messages if message and message not in self._said):
            self._said.add(message)
            self._plan.progress.say(message)
