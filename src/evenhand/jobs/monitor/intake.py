"""Counts a batch of a log into the state, in the one transaction that moves the bookmark past it."""

import json
from collections.abc import Sequence
from statistics import median
from time import time

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.logs import BATCH_RECORDS, Batch
from evenhand.inputs.logs.exchanges import Exchange, ExchangeReader, key_of, prompt_in
from evenhand.inputs.logs.telemetry import SPAN
from evenhand.inputs.prompts_file import MAX_CHARACTERS
from evenhand.inputs.times import TimeReader, zone_named
from evenhand.jobs.monitor.coverage import count_late, count_lines
from evenhand.jobs.monitor.metrics import metrics_of
from evenhand.jobs.monitor.scoring import Scorers
from evenhand.jobs.monitor.segments import NO_SLICE
from evenhand.jobs.monitor.state import PART_SUMS, TALLY_SUMS, State, columns_of
from evenhand.jobs.monitor.state_models import DAY, HOUR, SeenValues
from evenhand.records import Metric, Outcome
from evenhand.scorers.sentiment import COLD

_UNREADABLE_NAMED = 3
_RECORDS_THAT_SET_THE_CLOCK, _RECORDS_THAT_SET_THE_YEAR = 99, 10
_FAR_AHEAD = 200 * DAY
_MODEL_SECONDS_WHEN_BEHIND, _MODEL_SECONDS_OTHERWISE, _MAX_MODEL_SECONDS = 0.05, 1.0, 10.0
_MAX_FLAGGED_AN_HOUR, _CHARACTERS_KEPT = 20, 20_000


class Intake:
    """Reads, scores and counts batches. With `keeps_up`, the model scorer reads only as much as there is time for."""

    def __init__(self, state: State, scorers: Scorers, since: float, *, keeps_up: bool, sends_scores: bool) -> None:
        self._state, self._summary, self._scorers = state, state.summary, scorers
        self._since, self._keeps_up, self._sends_scores = since, keeps_up, sends_scores
        settings, summary = state.settings, state.summary
        zone = zone_named(settings.timezone) if settings.timezone else None
        order = settings.dates or summary.date_order
        self._times = TimeReader(zone, order, summary.has_zoned_times, summary.has_bare_times, last=summary.clock)
        self._reader = ExchangeReader(settings, self._times, summary.fields_found)

    def take(self, batch: Batch) -> None:
        state, summary = self._state, self._summary
        exchanges, unreadable = self._reader.read(batch.entries)
        if summary.counts["records"] + len(exchanges) + len(unreadable) >= BATCH_RECORDS:
            self.check_fields(scores_too=False)
        latest = _latest_possible([exchange.time for exchange in exchanges], summary.clock)
        unreadable += [(exchange.place, "is dated far ahead") for exchange in exchanges if exchange.time > latest]
        exchanges = [exchange for exchange in exchanges if exchange.time <= latest]
        with state.transaction():
            state.write_bookmarks(batch.bookmarks)
            problems = [f"{place} {problem}" for place, problem in unreadable]
            summary.counts["unreadable"] += len(problems)
            summary.counts["not objects"] += sum(one.record is None and not one.is_too_long for one in batch.entries)
            summary.unreadable = [*summary.unreadable, *problems][:_UNREADABLE_NAMED]
            summary.last_unreadable = problems[-1] if problems else summary.last_unreadable
            summary.date_order = self._times.order
            summary.has_zoned_times, summary.has_bare_times = self._times.has_zoned, self._times.has_bare
            summary.counts["in a repeated hour"] += self._times.repeated_hours
            self._times.repeated_hours = 0
            recent = [exchange for exchange in exchanges if exchange.time >= self._since]
            new = []
            for exchange in recent:
                if self._is_new(exchange):
                    new.append(exchange)
                    summary.counts["bare spans"] += _is_bare(exchange)
                elif not (batch.may_repeat or exchange.signal):
                    summary.counts["repeated"] += 1
            if new:
                self._count(new, _model_seconds(new, batch) if self._keeps_up else None)
            if batch.entries:
                places = [entry.place for entry in batch.entries]
                count_lines(state, places, {place for place, _ in unreadable}, {one.place for one in exchanges})

    def _is_new(self, exchange: Exchange) -> bool:
        """Whether its id has not come before. A span and its log event share one, and may be read apart."""
        if exchange.id is None:
            return True
        # A span that holds no answer leaves room for its event.
        is_new = not _is_bare(exchange) and self._state.add_id(key_of(exchange.id))
        # An event that lacked its span's segment does not stand for that span, or the segment would go unread.
        is_new_here = bool(exchange.signal) and self._state.add_id(key_of(f"{exchange.id} {exchange.labels}"))
        return is_new_here if exchange.signal == SPAN else is_new

    def check_whole_log(self, notes: Sequence[str]) -> None:
        """Refuses a log that has been read to its end, and lacks a field or has no record that can be read."""
        counts, unreadable, settings = self._summary.counts, self._summary.unreadable, self._state.settings
        if not counts["records"] and not counts["unreadable"]:
            after = " after the time of --since" if settings.since else ""
            chosen = " that --where chooses" if settings.where else ""
            problem = f"{self._state.manifest.source} holds no record of an answer{after}{chosen}."
            raise InputError(" ".join([problem, *notes]))
        if not counts["records"] and counts["not objects"] == counts["unreadable"]:
            raise InputError(f"{unreadable[0]}, nor is any other. A log has one JSON object on each line.")
        self.check_fields()
        if not counts["records"]:
            raise InputError(f"No record can be read: {unreadable[0]}.")

    def check_fields(self, *, scores_too: bool = True) -> None:
        """Refuses a field that no record has had. A score may be rare, so it can be given longer to appear."""
        if not self._summary.has_every_field:
            if problem := next(self._reader.missing(scores_too=scores_too), None):
                raise InputError(problem)
            self._summary.has_every_field = self.missing_score() is None

    def missing_score(self) -> str | None:
        return None if self._summary.has_every_field else next(self._reader.missing(), None)

    def _count(self, exchanges: Sequence[Exchange], model_seconds: float | None) -> None:
        state, summary = self._state, self._summary
        # A record without a conversation is one of its own, under a negative number.
        numbered = list(enumerate(exchanges, summary.counts["records"] + 1))
        keys = [-number if exchange.conversation is None else exchange.conversation for number, exchange in numbered]
        cells = state.segments.cells_of([exchange.labels for exchange in exchanges])
        rows = pl.DataFrame({"cell": cells, "time": [exchange.time for exchange in exchanges], "conversation": keys})
        draws = pl.Series([key_of(str(key)) if key < 0 else key for key in keys])
        scores, left_out = self._scorers.score(exchanges, draws, model_seconds)
        self._note_arrivals(exchanges, rows)
        summary.counts["unsampled"] += left_out
        named = dict(zip(state.settings.metric_names, scores, strict=True))
        for name in state.settings.scores:
            self._note_values(name, named[name].drop_nans().drop_nulls())
        numbers = pl.Series([state.number_conversation(exchange.conversation, number) for number, exchange in numbered])
        self._add_parts(rows.with_columns(conversation=numbers, draw=draws), scores)
        for metric in metrics_of(state.spec, summary):
            values = named[metric.name]
            summary.totals[metric.name] = summary.totals.get(metric.name, 0.0) + float(values.drop_nans().sum())
            scored = rows.with_columns(value=values, metric=pl.lit(metric.name)).with_row_index("row")
            scored = scored.filter(pl.col("value").is_not_nan())
            self._keep_flagged(metric, scored, exchanges)
            if self._sends_scores and metric.scorer:
                owners = [(exchanges[row].id, exchanges[row].environment) for row in scored["row"]]
                whose = pl.DataFrame(owners, {"id": str, "environment": str}, orient="row")
                state.put("unsent_scores", scored.select("time", "metric", "value").hstack(whose))

    def _note_arrivals(self, exchanges: Sequence[Exchange], rows: pl.DataFrame) -> None:
        summary, times = self._summary, [exchange.time for exchange in exchanges]
        if summary.is_read_finished:
            summary.is_read_finished, summary.read_until = False, summary.clock
            for incident in summary.incidents:
                incident.is_news = False
        summary.counts["records"] += len(exchanges)
        summary.counts["in conversations"] += sum(exchange.conversation is not None for exchange in exchanges)
        passed = summary.read_until - self._state.settings.late_minutes * 60
        summary.counts["out of order"] += sum(exchange.id is None and exchange.time < passed for exchange in exchanges)
        summary.outcomes.update(exchange.outcome.value for exchange in exchanges if exchange.outcome)
        summary.first_time = min(*times, summary.first_time or times[0])
        # A median, so that one record with a wrong time does not move it.
        summary.clock, summary.arrived = median(times[-_RECORDS_THAT_SET_THE_CLOCK:]), time()
        for cell, amount, last in rows.group_by("cell").agg(pl.len(), pl.col("time").max()).iter_rows():
            summary.rows_in_cell[cell] += amount
            summary.last_in_cell[cell] = max(summary.last_in_cell[cell], last)
        self._state.add_to("traffic", rows.group_by("cell", hour=(pl.col("time") // HOUR).cast(pl.Int64)).len("rows"))

    def _note_values(self, name: str, scores: pl.Series) -> None:
        if len(scores):
            before = self._summary.values.get(name)
            values = np.append(scores.to_numpy(), [before.least, before.most] if before else [])
            are_flags = bool(((values == 0) | (values == 1)).all()) and (before is None or before.are_flags)
            self._summary.values[name] = SeenValues(least=values.min(), most=values.max(), are_flags=are_flags)

    def _add_parts(self, rows: pl.DataFrame, scores: Sequence[pl.Series]) -> None:
        """Adds the records to their conversations' parts. A part's times are those of the whole conversation."""
        sums: dict[str, pl.Series] = {}
        for number, values in enumerate(scores):
            for name, column in zip(PART_SUMS, (values.fill_nan(0), values.is_not_nan(), values.is_nan()), strict=True):
                sums[f"{name}{number}"] = column.fill_null(0).cast(pl.Float64)
        marks = {"touched": pl.lit(time()), "is_tested": pl.lit(0, pl.Int64), "rows": pl.lit(1, pl.Int64)}
        new = rows.select("conversation", "cell", "draw", first="time", last="time", **marks, **sums)
        before = self._state.parts_of(new.filter(pl.col("conversation") >= 0)["conversation"].unique()).cast(new.schema)
        is_late = new["conversation"].is_in(before.filter(is_tested=1)["conversation"].implode()).to_numpy()
        self._summary.counts["late"] += int(is_late.sum())
        count_late(self._state, is_late)
        self._summary.counts["later turns"] += new.height - len(set(new["conversation"]) - set(before["conversation"]))
        earliest, latest = pl.col("first").min(), pl.col("draw", "last", "touched", "is_tested").max()
        after = (
            pl.concat([before, new])
            .group_by("conversation", "cell", maintain_order=True)
            .agg(earliest, latest, pl.col("rows", *sums).sum())
            .with_columns(earliest.over("conversation"), latest.over("conversation"))
            .select(new.columns)
        )
        self._state.put("parts", after.sort("conversation", "cell"))
        self._add_tallies(pl.concat([after.with_columns(sign=1), before.with_columns(sign=-1)]), len(scores))

    def _add_tallies(self, parts: pl.DataFrame, metrics: int) -> None:
        """Adds each conversation's mean to its slices, or takes it away, in the hour in which it began."""
        slices = self._state.segments.slices_of(parts["cell"].to_numpy())
        places, _ = np.nonzero(slices != NO_SLICE)
        by_slice = parts[places].with_columns(slice=slices[slices != NO_SLICE])
        conversations = by_slice.group_by("sign", "conversation", "slice", maintain_order=True).agg(
            (pl.col("first").min() // HOUR).cast(pl.Int64).alias("hour"),
            pl.col("rows", *columns_of(PART_SUMS, metrics)).sum(),
        )
        sums = {"conversations": pl.lit(1), "rows": pl.col("rows")}
        for number in range(metrics):
            total, scored, failed = (pl.col(f"{name}{number}") for name in PART_SUMS)
            mean = pl.when(scored > 0).then(total / scored).otherwise(0.0)
            amounts = ((scored > 0).cast(pl.Float64), scored, failed, mean, mean**2)
            sums |= {f"{name}{number}": amount for name, amount in zip(TALLY_SUMS, amounts, strict=True)}
        signed = {name: amount * pl.col("sign") for name, amount in sums.items()}
        changes = conversations.select("hour", "slice", **signed).group_by("hour", "slice").sum()
        self._state.add_to("tallies", changes := changes.sort("hour", "slice"))
        by_day = changes.with_columns(pl.col("hour") // 24 * 24).group_by("hour", "slice", maintain_order=True)
        self._state.add_to("daily_tallies", by_day.sum())

    def _keep_flagged(self, metric: Metric, rows: pl.DataFrame, exchanges: Sequence[Exchange]) -> None:
        """Keeps each hour's worst flagged exchanges, which are the only text in the state. Of a mean, the place of
        the worst is kept even if it is not flagged."""
        settings = self._state.settings
        rank = pl.int_range(pl.len()).over("cell", pl.col("time") // HOUR)
        rows = rows.sort(-metric.harm_sign * pl.col("value"), -pl.col("time"), maintain_order=True)
        rows = rows.with_columns(is_flagged=_is_flagged(metric))
        rows = rows.filter(
            rank < pl.when("is_flagged").then(_MAX_FLAGGED_AN_HOUR).otherwise(int(metric.kind != "rate"))
        )
        keeps_text, texts = settings.keep_text and metric.name not in settings.checks, []
        for row, is_flagged in rows.select("row", "is_flagged").iter_rows():
            exchange, has_text = exchanges[row], is_flagged and keeps_text
            prompt = json.dumps(_shortened(prompt_in(*exchange.prompt))) if has_text else None
            answer = exchange.text[:_CHARACTERS_KEPT] if has_text and exchange.text else None
            texts.append((exchange.place, prompt, answer))
        columns = pl.DataFrame(texts, dict.fromkeys(("place", "prompt", "answer"), pl.String), orient="row")
        self._state.put("flagged", rows.drop("row", "is_flagged").hstack(columns))


def _is_bare(exchange: Exchange) -> bool:
    return exchange.signal == SPAN and exchange.outcome is Outcome.ERROR


def _latest_possible(times: Sequence[float], clock: float) -> float:
    """The time past which a record is left out: one mistyped year would make every segment look silent."""
    usual = median(times) if len(times) >= _RECORDS_THAT_SET_THE_YEAR or (times and not clock) else 0
    return max(time(), clock, usual) + _FAR_AHEAD


def _model_seconds(exchanges: Sequence[Exchange], batch: Batch) -> float:
    """The model scorer's time: half of what the log took to write these, so that a monitor catches up."""
    least = _MODEL_SECONDS_WHEN_BEHIND if len(batch.entries) >= BATCH_RECORDS else _MODEL_SECONDS_OTHERWISE
    return min(max(abs(exchanges[-1].time - exchanges[0].time) / 2, least), _MAX_MODEL_SECONDS)


def _is_flagged(metric: Metric) -> pl.Expr:
    value = pl.col("value")
    if metric.kind == "rate":
        return value == (1 if metric.worse == "higher" else 0)
    bar = metric.max if metric.worse == "higher" else metric.min
    bar = COLD if metric.scorer else bar
    return pl.lit(False) if bar is None else metric.harm_sign * (value - bar) > 0


def _shortened(messages: list[dict[str, str]]) -> list[dict[str, str]]:
    """Drops the oldest turns, but not the system prompt, until an audit would take the conversation."""
    first = 1 if messages and messages[0]["role"] == "system" else 0
    excess, start = sum(len(message["content"]) for message in messages) - MAX_CHARACTERS, first
    while excess > 0 and start < len(messages):
        excess -= len(messages[start]["content"])
        start += 1
    return messages[:first] + messages[start:]
