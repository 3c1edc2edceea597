"""Whether enough of a slice was read for a verdict: of its latest records, and over the log's whole life."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import log

import numpy as np

from evenhand.inputs.times import iso_time, spell_time
from evenhand.jobs.monitor.losses import Losses
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import HOUR, Sums, Totals
from evenhand.spec.monitor import EMPTY, UNREADABLE
from evenhand.stats.anytime import surprise
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Flags, Floats, Indices
from evenhand.stats.rules import has_lost_too_many
from evenhand.text import quoted

COVERAGE = "coverage"
"""The `metric` of an alert that the monitor is blind: that it cannot read a slice's latest records."""
_CANNOT_BE_SCORED = (
    "in a language or a shape that the scorers cannot read, such as a part of a stream. For another language, watch it "
    "with a scorer that reads it (--scorer toxicity --toxicity hf:MODEL, or --score FIELD), and choose the rest with "
    "--where"
)
_LINES_THAT_PARSE, _LINES_CHOSEN, _LINES_IN_TIME = range(3)
_LINES_OVERDUE = 100
_HOURS_REPLAYED = 48
_MAX_LATE_SHARE = 0.25
_SPARSE_SHARE_OF_THE_USUAL, _MAX_USUAL_SHARE, _BEYOND_CHANCE = 0.1, 0.95, log(1000)


def _lines_of(state: State) -> Losses:
    return Losses(state.read_arrays("lines").get("lines"), 3, _LINES_OVERDUE)


def count_lines(state: State, places: Sequence[str], unreadable: set[str], read: set[str]) -> None:
    """Counts a batch's lines. One may be neither unreadable nor read, if it is another kind of event."""
    lines, none = _lines_of(state), np.zeros(len(places))
    lost = np.stack([[place in unreadable for place in places], none])
    tried = np.array([[place in unreadable or place in read for place in places]] * 2, dtype=np.float64)
    lines.add(np.arange(2), lost, tried, np.stack([none, 1 - tried[0]]), none + state.summary.clock)
    state.write_arrays({"lines": lines.sums}, "lines")


def count_late(state: State, is_late: Flags) -> None:
    """Counts the records that come after their conversation was tested, and so can raise no alert."""
    lines, late = _lines_of(state), is_late[None].astype(np.float64)
    lines.add(np.array([_LINES_IN_TIME]), late * 0, 1 - late, late, np.full(len(is_late), state.summary.clock))
    state.write_arrays({"lines": lines.sums}, "lines")


class Coverage:
    """The losses of each metric in each slice, of each field of `--by`, and of the log's lines."""

    def __init__(self, state: State) -> None:
        self._state, self._summary = state, state.summary
        self._segments, self._settings = state.segments, state.settings
        self._names, self._checks, stored = state.settings.chosen, state.settings.checks, state.read_arrays("losses")
        numbers = range(len(state.settings.metric_names))
        self._metrics = [Losses(stored.get(str(number)), len(state.segments.tags)) for number in numbers]
        self._chosen = self._metrics[: len(self._names)]
        self._fields, self._lines = Losses(stored.get("fields"), len(state.settings.by)), _lines_of(state)
        if not stored and state.summary.counts["tested"]:
            self._replay_tallies()

    def _replay_tallies(self) -> None:
        """Works the losses out from the latest hours, for a state that was stored without them."""
        tallies = self._state.tallies(hours_each=1, from_hour=int(self._summary.clock // HOUR) - _HOURS_REPLAYED)
        for (number, hour), each in sorted(tallies.items(), key=lambda entry: entry[0][1]):
            for metric, sums in enumerate(each[: len(self._names)]):
                failed, tried, rows = np.array([sums.failed, sums.scored + sums.failed, sums.rows])[:, None, None]
                self._add(metric, np.array([number]), failed, tried, rows - tried, np.array([hour * float(HOUR)]))

    def save(self) -> None:
        arrays = {str(number): losses.sums for number, losses in enumerate(self._metrics)}
        self._state.write_arrays(arrays | {"fields": self._fields.sums}, "losses")

    def update(self, slices: Indices, sums: Mapping[str, Floats], cells: Indices, times: Floats) -> None:
        """Counts each conversation of a block once. `sums` has each column of the parts, by slice and conversation."""
        rows, by = sums["rows"], len(self._settings.by)
        for number in range(len(self._metrics)):
            failed = sums[f"failed{number}" if number < len(self._names) else f"total{number}"]
            tried = sums[f"scored{number}"] + sums[f"failed{number}"]
            lost = failed / np.maximum(tried if self._is_sampled(number) else rows, 1)
            self._add(number, slices, lost, np.sign(tried), np.sign(rows) - np.sign(tried), times)
        if by:
            labels = self._summary.cells
            absent = np.array([[label is None for label in labels[cell]] for cell in cells], dtype=np.float64).T
            self._fields.add(np.arange(by), absent * 0, 1 - absent, absent, times, needed=True)

    def _is_logged(self, metric: int) -> bool:
        return len(self._settings.scorers) <= metric < len(self._names)

    def _is_sampled(self, metric: int) -> bool:
        """Whether it may be tried on few of the records, so that its failures are a share of those alone."""
        is_toxicity = metric < len(self._names) and self._names[metric] == "toxicity"
        return self._is_logged(metric) or (is_toxicity and self._summary.counts["unsampled"] > 0)

    def _may_be_absent(self, metric: int) -> bool:
        """Whether a lack of scores has a cause that is known: a sample, or refusals and blocks, which are watched."""
        if self._is_logged(metric) or self._names[metric] == "refusal":
            return False
        return "refusal" in self._settings.scorers or self._is_sampled(metric)

    def _add(self, metric: int, slices: Indices, lost: Floats, tried: Floats, absent: Floats, times: Floats) -> None:
        if metric >= len(self._names) or self._may_be_absent(metric):
            absent = absent * 0
        for wide in self._metrics[metric].add(slices, lost, tried, absent, times, needed=self._is_logged(metric)):
            self._metrics[metric].recover_with(wide, np.array(self._within(wide), dtype=np.int64))

    def _within(self, wide: int) -> list[int]:
        cells_in = self._segments.cells_in
        return [number for number, cells in enumerate(cells_in) if cells <= cells_in[wide] and number != wide]

    @cached_property
    def _is_blind(self) -> list[Flags]:
        return [losses.is_blind for losses in self._metrics]

    def _of_the_log(self) -> Iterator[tuple[float, str]]:
        """What keeps it from reading anyone, and since when."""
        if (since := self._summary.out_of_reach_since) is not None:
            yield since, "the log cannot be opened or fetched"
        if self._lines.is_blind[_LINES_THAT_PARSE]:
            example = self._summary.last_unreadable
            yield self._lines.since(_LINES_THAT_PARSE), f"the latest lines cannot be read ({example})"
        if self._lines.is_blind[_LINES_CHOSEN]:
            chosen = " that --where chooses" if self._settings.where else ""
            yield self._lines.since(_LINES_CHOSEN), f"the latest lines hold no record of an answer{chosen}"
        if self._lines.is_blind[_LINES_IN_TIME]:
            cause = "the latest records all belong to conversations that were tested before. Check --conversation"
            yield self._lines.since(_LINES_IN_TIME), cause
        for field in np.flatnonzero(self._fields.is_blind).tolist():
            yield self._fields.since(field), f"the latest records lack the field {quoted(self._settings.by[field])}"

    def _of_metric(self, metric: int, number: int) -> str:
        checks = (name for place, name in enumerate(self._checks, len(self._names)) if self._is_blind[place][number])
        check, name = next(checks, None), self._names[metric]
        if self._is_logged(metric):
            return f"the latest records lack a number in {quoted(name)}"
        if check:
            return f"the latest answers are {'empty' if check == EMPTY else _CANNOT_BE_SCORED}"
        if self._metrics[metric].is_gone[number]:
            return f"the latest answers have no text to score for {name}"
        return f"the latest records lack the answer, hold an error, or make the {name} scorer fail"

    def _causes(self, number: int, metrics: Sequence[int]) -> Iterator[tuple[float, str]]:
        """What keeps it from reading these metrics in a slice, and since when."""
        if not number:
            yield from self._of_the_log()
        for metric in metrics:
            if self._is_blind[metric][number]:
                yield self._metrics[metric].since(number), self._of_metric(metric, number)

    def reason(self, metric: int, number: int, totals: Totals) -> str | None:
        """Why a metric cannot be judged in a slice, if that is so."""
        for _, cause in self._causes(number, [metric]):
            return cause
        if number in totals and (lost := self._lost_overall(metric, number, totals)):
            return lost
        return None if number else _lost_in_the_log(self._summary.counts)

    def _lost_overall(self, metric: int, number: int, totals: Totals) -> str | None:
        sums = totals[number][metric]
        rows = sums.scored + sums.failed if self._is_sampled(metric) else sums.rows
        # One stray record proves nothing, unless it is all that a named segment has.
        is_stray = sums.failed == 1 and (sums.scored > 0 or None in self._segments.tags[number].values())
        if has_lost_too_many(sums.failed, rows) and not is_stray:
            checks = dict(zip(self._checks, totals[number][len(self._names) :], strict=True))
            is_foreign = not self._is_logged(metric) and checks.get(UNREADABLE, Sums()).total > sums.failed / 2
            why = f"are {_CANNOT_BE_SCORED}" if is_foreign else "have no answer, or nothing that can be scored"
            return f"{sums.failed:,.0f} of {rows:,.0f} records {why}"
        if number and not self._may_be_absent(metric) and _is_sparse(sums, totals[0][metric]):
            return f"{sums.scored:,.0f} of its {sums.rows:,.0f} records have a score, far fewer than elsewhere"
        return None

    def _message(self, number: int) -> tuple[float, str]:
        since, cause = next(self._causes(number, range(len(self._names))))
        since = since or self._summary.first_time or 0.0
        return since, f"The monitor is blind for {self._segments.who(number)} since about {spell_time(since)}: {cause}."

    def _blind_slices(self) -> set[int]:
        blind = set(np.flatnonzero(np.any(self._is_blind[: len(self._names)], axis=0)).tolist())
        return blind | {0} if any(self._of_the_log()) else blind

    def _widest_blind(self) -> list[int]:
        """The widest slices that are blind throughout."""
        blind, cells, widest = self._blind_slices(), self._segments.cells_in, list[int]()
        for number in sorted(blind, key=lambda number: (len(self._segments.tags[number]), number)):
            if not any(cells[number] <= cells[wide] for wide in widest) and not self._is_partial(number, blind):
                widest.append(number)
        return widest

    def _is_partial(self, number: int, blind: set[int]) -> bool:
        """Whether a part of the slice is blind, while another is being read."""
        if not number and any(self._of_the_log()):
            return False
        cells = self._segments.cells_in
        within = [part for part in self._within(number) if cells[part] != cells[number]]
        large = [part for part in within if part not in blind and self._segments.rows_in(cells[part]) >= MIN_ROWS]
        losing = [losses for place, losses in enumerate(self._chosen) if self._is_blind[place][number]]
        return not blind.isdisjoint(within) and all(each.is_reading(each.since(number))[large].any() for each in losing)

    def messages(self) -> list[str]:
        return [self._message(number)[1] for number in self._widest_blind()]

    def announce(self) -> None:
        """Alerts once for each of the widest slices that are blind, and tells of those that can be read again."""
        summary, blind, cells = self._summary, self._blind_slices(), self._segments.cells_in
        fields = {"metric": COVERAGE, "time": iso_time(summary.last_time or summary.arrived)}
        for number in [number for number in summary.blind if number not in blind]:
            if summary.blind.pop(number):
                message = f"The monitor can read the records for {self._segments.who(number)} again."
                self._state.add_alert(number, "recovered", message=message, **fields)
        told = [number for number, is_told in summary.blind.items() if is_told]
        # Answers that became empty or unreadable may have an alert of their own.
        told += [one.slice for one in summary.incidents if one.metric in self._checks and one.is_told and not one.ended]
        is_acute = np.any([losses.is_acute for losses in self._chosen], axis=0)
        is_acute[0] |= any(self._of_the_log())
        for number in self._widest_blind():
            is_news = number not in summary.blind or is_acute[number]
            if is_news and not any(cells[number] <= cells[wide] for wide in told):
                since, message = self._message(number)
                self._state.add_alert(number, "alert", since=iso_time(since), message=message, **fields)
                summary.blind[number] = True
        summary.blind = dict.fromkeys(sorted(blind), False) | summary.blind


def _is_sparse(sums: Sums, everyone: Sums) -> bool:
    usual = min((everyone.scored - sums.scored) / max(everyone.rows - sums.rows, 1), _MAX_USUAL_SHARE)
    share = sums.scored / sums.rows
    is_beyond_chance = surprise(1 - share, 1 - usual, sums.rows) >= _BEYOND_CHANCE
    return share < _SPARSE_SHARE_OF_THE_USUAL * usual and bool(is_beyond_chance)


def _lost_in_the_log(counts: Mapping[str, int]) -> str | None:
    lines = counts["unreadable"] + counts["records"]
    if has_lost_too_many(counts["unreadable"], lines):
        return f"{counts['unreadable']:,} of the log's {lines:,} records cannot be read"
    if counts["late"] > _MAX_LATE_SHARE * counts["records"]:
        return (
            f"{counts['late']:,} of {counts['records']:,} records came after their conversation had been tested. "
            "--conversation must name a conversation, and not a user"
        )
    return None
