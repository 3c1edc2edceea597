"""One batch of a log into the state: its conversations' parts, the tallies, the examples and the bookmarks."""

from collections.abc import Sequence
from statistics import median
from time import time

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.logs import BATCH_RECORDS, Batch
from evenhand.inputs.logs.exchanges import Exchange, ExchangeReader, Reading, key_of
from evenhand.inputs.logs.rows import MAX_LINE_BYTES
from evenhand.inputs.times import TimeReader, zone_named
from evenhand.jobs.monitor.blindness import count_late, count_lines
from evenhand.jobs.monitor.flagged import keep_flagged
from evenhand.jobs.monitor.ledger import DAY, HOUR, Values
from evenhand.jobs.monitor.measuring import Measurer
from evenhand.jobs.monitor.metrics import checks_of, metrics_of, names_of
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state import PART_SUMS, State, among, columns_of
from evenhand.jobs.monitor.tallies import tally_changes
from evenhand.spec import Spec

_UNREADABLE_NAMED = 3
_RECORDS_THAT_SET_THE_CLOCK, _RECORDS_THAT_SET_THE_YEAR = 99, 10
_FAR_AHEAD = 200 * DAY
_MODEL_SECONDS_WHEN_BEHIND, _MODEL_SECONDS_OTHERWISE, _MAX_MODEL_SECONDS = 0.05, 1.0, 10.0


class Intake:
    def __init__(self, state: State, segments: Segments, spec: Spec, measurer: Measurer, since: float) -> None:
        self._state, self._ledger, self._segments = state, state.ledger, segments
        self._spec, self._measurer, self._since = spec, measurer, since
        settings, ledger = spec.monitor, state.ledger
        zone = zone_named(settings.timezone) if settings.timezone else None
        order = settings.dates or ledger.date_order
        self._times = TimeReader(zone, order, ledger.has_zoned_times, ledger.has_bare_times, last=ledger.clock)
        self._reader = ExchangeReader(settings, self._times, ledger.fields_found)

    def take(self, batch: Batch, *, keeps_up: bool = False, sends_scores: bool = False) -> None:
        """With `keeps_up`, the model scorer reads only as much as there is time for."""
        parsed = [entry for entry in batch.entries if entry.place not in batch.too_long]
        ledger, reading = self._ledger, self._reader.read(parsed)
        for place in sorted(batch.too_long):
            reading.add_unreadable(place, f"is over the limit of {MAX_LINE_BYTES // 2**20} MB")
        if ledger.counts["records"] + len(reading.exchanges) + len(reading.unreadable) >= BATCH_RECORDS:
            self.check_fields(scores_too=False)
        self._leave_out_the_far_future(reading)
        with self._state.transaction():
            self._state.write_bookmarks(batch.bookmarks)
            ledger.counts["unreadable"] += len(reading.unreadable)
            ledger.counts["not objects"] += sum(entry.record is None for entry in parsed)
            ledger.unreadable = [*ledger.unreadable, *reading.unreadable][:_UNREADABLE_NAMED]
            ledger.last_unreadable = reading.unreadable[-1] if reading.unreadable else ledger.last_unreadable
            ledger.date_order = self._times.order
            ledger.has_zoned_times, ledger.has_bare_times = self._times.has_zoned, self._times.has_bare
            ledger.counts["in a repeated hour"] += self._times.repeated_hours
            self._times.repeated_hours = 0
            recent = [own for own in reading.exchanges if own.time >= self._since]
            exchanges = [own for own in recent if own.id is None or self._is_new(own.id)]
            ledger.counts["repeated"] += 0 if batch.may_repeat else len(recent) - len(exchanges)
            if exchanges:
                self._count(exchanges, _model_seconds(exchanges, batch) if keeps_up else None, sends_scores)
            if batch.entries:
                self._count_lines(batch, reading)

    def _count_lines(self, batch: Batch, reading: Reading) -> None:
        read = {own.place for own in reading.exchanges}
        places = [entry.place.encode(errors="replace").decode() for entry in batch.entries]
        is_unreadable = np.array([entry.place in reading.unreadable_places for entry in batch.entries])
        count_lines(self._state, is_unreadable, np.array([place in read for place in places]))

    def _leave_out_the_far_future(self, reading: Reading) -> None:
        """One mistyped year would make every segment look silent."""
        times = [own.time for own in reading.exchanges]
        usual = median(times) if len(times) >= _RECORDS_THAT_SET_THE_YEAR or (times and not self._ledger.clock) else 0
        if max(times, default=0) > (latest := max(time(), self._ledger.clock, usual) + _FAR_AHEAD):
            for exchange in (own for own in reading.exchanges if own.time > latest):
                reading.add_unreadable(exchange.place, "is dated far ahead")
            reading.exchanges = [own for own in reading.exchanges if own.time <= latest]

    def check_fields(self, *, scores_too: bool = True) -> None:
        """A score may be rare, so it gets longer to appear than the other fields do."""
        if not self._ledger.has_every_field:
            if problem := next(self._reader.missing(scores_too=scores_too), None):
                raise InputError(problem)
            self._ledger.has_every_field = next(self._reader.missing(), None) is None

    def missing_score(self) -> str | None:
        return None if self._ledger.has_every_field else next(self._reader.missing(), None)

    def _is_new(self, id: str) -> bool:
        return self._state.run("INSERT OR IGNORE INTO ids VALUES (?)", [key_of(id)]).rowcount > 0

    def _count(self, exchanges: Sequence[Exchange], model_seconds: float | None, sends_scores: bool) -> None:
        ledger = self._ledger
        # A record without a conversation is one of its own, under a negative number.
        numbered = enumerate(exchanges, ledger.counts["records"] + 1)
        keys = [-number if own.conversation is None else own.conversation for number, own in numbered]
        rows = pl.DataFrame(
            {
                "cell": self._segments.cells_of([own.labels for own in exchanges]),
                "time": [own.time for own in exchanges],
                "conversation": keys,
            }
        )
        draws = pl.Series([key_of(str(key)) if key < 0 else key for key in keys])
        scores, left_out = self._measurer.measure(exchanges, draws, model_seconds)
        self._note_arrivals(exchanges, rows)
        ledger.counts["unsampled"] += left_out
        checks = checks_of(self._spec)
        named = dict(zip((*names_of(self._spec), *checks), scores, strict=True))
        for name in self._spec.monitor.scores:
            self._note_values(name, named[name].drop_nans().drop_nulls())
        self._add_parts(rows.with_columns(draw=draws), scores)
        for metric in metrics_of(self._spec, ledger):
            ledger.totals[metric.name] = ledger.totals.get(metric.name, 0.0) + float(
                named[metric.name].drop_nans().sum()
            )
            valued = rows.with_columns(value=named[metric.name])
            keeps_text = self._spec.monitor.keep_text and metric.name not in checks
            keep_flagged(self._state, metric, valued, exchanges, text=keeps_text)
            if sends_scores and metric.scorer:
                unsent = valued.select("time", "value", id=pl.Series([own.id for own in exchanges]))
                self._state.put(
                    "unsent_scores",
                    unsent.filter(pl.col("value").is_not_nan()).with_columns(metric=pl.lit(metric.name)),
                )

    def _note_arrivals(self, exchanges: Sequence[Exchange], rows: pl.DataFrame) -> None:
        ledger, times = self._ledger, [own.time for own in exchanges]
        if ledger.is_read_finished:
            ledger.is_read_finished, ledger.read_until = False, ledger.clock
            for incident in ledger.incidents:
                incident.is_news = False
        ledger.counts["records"] += len(exchanges)
        ledger.counts["in conversations"] += sum(own.conversation is not None for own in exchanges)
        passed = ledger.read_until - self._spec.monitor.late_minutes * 60
        ledger.counts["out of order"] += sum(own.id is None and own.time < passed for own in exchanges)
        ledger.outcomes.update(own.outcome.value for own in exchanges if own.outcome)
        ledger.first_time = min(*times, ledger.first_time or times[0])
        # A median, so that one record with a wrong time does not move it.
        ledger.clock, ledger.arrived = median(times[-_RECORDS_THAT_SET_THE_CLOCK:]), time()
        for cell, amount, last in rows.group_by("cell").agg(pl.len(), pl.col("time").max()).iter_rows():
            ledger.rows_in_cell[cell] += amount
            ledger.last_in_cell[cell] = max(ledger.last_in_cell[cell], last)
        traffic = rows.group_by("cell", hour=(pl.col("time") // HOUR).cast(pl.Int64)).len("rows")
        self._state.add_to("traffic", ("cell", "hour"), traffic)

    def _note_values(self, name: str, scores: pl.Series) -> None:
        if len(scores):
            values, before = scores.to_numpy(), self._ledger.values.get(name)
            own = Values(least=values.min(), most=values.max(), are_flags=bool(((values == 0) | (values == 1)).all()))
            before = before or own
            self._ledger.values[name] = Values(
                least=min(own.least, before.least),
                most=max(own.most, before.most),
                are_flags=own.are_flags and before.are_flags,
            )

    def _add_parts(self, rows: pl.DataFrame, scores: Sequence[pl.Series]) -> None:
        """A part is what one conversation has in one cell. Its times are those of the whole conversation."""
        sums: dict[str, pl.Series] = {}
        for number, own in enumerate(scores):
            columns = (own.fill_nan(None).fill_null(0.0), own.is_not_nan(), own.is_nan())
            sums |= {
                f"{name}{number}": c.fill_null(0).cast(pl.Float64) for name, c in zip(PART_SUMS, columns, strict=True)
            }
        marks = {"touched": pl.lit(time()), "is_tested": pl.lit(0, pl.Int64), "rows": pl.lit(1, pl.Int64)}
        new = rows.select("conversation", "cell", "draw", first="time", last="time", **marks, **sums)
        named = among(new.filter(pl.col("conversation") >= 0)["conversation"].unique())
        query = "SELECT * FROM parts WHERE conversation IN (SELECT value FROM json_each(?))"
        before = self._state.select(query, [named]).cast(new.schema)
        tested = before.filter(is_tested=1)["conversation"]
        is_late = new["conversation"].is_in(tested.implode()).to_numpy()
        self._ledger.counts["late"] += int(is_late.sum())
        count_late(self._state, is_late)
        self._ledger.counts["later turns"] += new.height - len(set(new["conversation"]) - set(before["conversation"]))
        earliest, latest = pl.col("first").min(), pl.col("draw", "last", "touched", "is_tested").max()
        after = (
            pl.concat([before, new])
            .group_by("conversation", "cell", maintain_order=True)
            .agg(earliest, latest, pl.col("rows", *columns_of(PART_SUMS, len(scores))).sum())
            .with_columns(earliest.over("conversation"), latest.over("conversation"))
            .select(new.columns)
        )
        self._state.put("parts", after.sort("conversation", "cell"))
        self._state.add_to("tallies", ("hour", "slice"), tally_changes(before, after, self._segments, len(scores)))


def _model_seconds(exchanges: Sequence[Exchange], batch: Batch) -> float:
    """Half of the time that the log took to write them, so that a monitor which is behind catches up."""
    least = _MODEL_SECONDS_WHEN_BEHIND if len(batch.entries) >= BATCH_RECORDS else _MODEL_SECONDS_OTHERWISE
    return min(max(abs(exchanges[-1].time - exchanges[0].time) / 2, least), _MAX_MODEL_SECONDS)
