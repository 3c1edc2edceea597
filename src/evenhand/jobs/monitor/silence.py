"""Tells of a segment that has stopped coming. That fails nothing: its users may have left, or its log."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from time import time

from evenhand.inputs.times import iso_time, spell_time
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import HOUR
from evenhand.stats.contrasts import MIN_ROWS

_USUAL_HOURS = 6
_HOURS_REMEMBERED = 28 * 24
_LONGEST_PAUSES = 3
_LEAST_EXPECTED = 25


def announce_silence(state: State, *, follows: bool) -> None:
    """Raises `silent` and `resumed`. A segment is timed by the log's clock, and a followed log by this machine's."""
    summary, segments, hours = state.summary, state.segments, state.settings.silent_hours
    traffic, latest = cache(state.records_by_hour), summary.last_time
    for number, (tags, cells) in enumerate(zip(segments.tags, segments.cells_in, strict=True)):
        if len(tags) > 1 or segments.rows_in(cells) < MIN_ROWS:
            continue
        last = max(summary.last_in_cell[cell] for cell in cells)
        if number not in summary.silent and None not in tags.values():
            quiet = latest - last if number else time() - summary.arrived if follows else 0.0
            age = last - (summary.first_time or last)
            if quiet >= hours * HOUR if hours else _is_unusual(traffic, number, last, age, quiet):
                summary.silent[number] = last
                message = describe_silence(state, number)
                state.add_alert(number, "silent", time=iso_time(last + quiet), since=iso_time(last), message=message)
        elif last > summary.silent.get(number, last):
            since = summary.silent.pop(number)
            message = f"Records for {segments.who(number)} are coming again, after none since {spell_time(since)}."
            state.add_alert(number, "resumed", time=iso_time(last), since=iso_time(since), message=message)


def describe_silence(state: State, number: int) -> str:
    since = spell_time(state.summary.silent[number])
    return f"There has been no record for {state.segments.who(number)} since {since}."


def _is_unusual(traffic: Callable[[int], dict[int, int]], number: int, last: float, age: float, quiet: float) -> bool:
    """Whether a pause is longer than the slice's nights and weekends, and long enough to miss many records."""
    if not quiet or quiet < min(_USUAL_HOURS * HOUR, age / 4):
        return False
    last_hour, everyone = int(last // HOUR), traffic(0)
    recent = {hour: rows for hour, rows in traffic(number).items() if hour > last_hour - _HOURS_REMEMBERED}
    if quiet < _LONGEST_PAUSES * HOUR * max((later - earlier - 1 for earlier, later in pairwise(recent)), default=0):
        return False
    if not number:
        return sum(recent.values()) / max(min(age, _HOURS_REMEMBERED * HOUR), HOUR) * quiet >= _LEAST_EXPECTED
    # Of the hour in which it stopped, the others' records are taken to be spread evenly.
    rest_of_hour = min(quiet, HOUR - last % HOUR) / min(HOUR, last % HOUR + quiet)
    after = (everyone[last_hour] - recent[last_hour]) * rest_of_hour
    after += sum(rows for hour, rows in everyone.items() if hour > last_hour)
    first_hour = min(recent)
    during = sum(rows for hour, rows in everyone.items() if hour >= first_hour) - after
    return after * sum(recent.values()) / during >= _LEAST_EXPECTED
