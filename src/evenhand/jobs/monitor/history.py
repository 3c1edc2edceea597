"""Each segment over time, and the alerts so far, for the card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from evenhand.card.timeline import MAX_PANELS
from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor.findings import figure_of
from evenhand.jobs.monitor.ledger import HOUR, Alert, Incident
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.tallies import Sums, read_tallies
from evenhand.records import Exhibit, Finding, Metric, Status, TimelinePoint
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.rules import MAX_FAILED_SHARE, verdict_of

_FEWEST_MOMENTS, _MAX_MOMENTS = 4, 32
_HOURS_EACH = (1, 3, 6, 12, 24, 48, 7 * 24, 14 * 24, 30 * 24, 90 * 24)
_MAX_ALERTS_LISTED = 30


@dataclass(frozen=True)
class Periods:
    hours_each: int
    starts: list[int]
    sums: dict[tuple[int, int], list[Sums]]

    def is_drawn(self, number: int, start: int, metric: int) -> bool:
        """The interval of a handful would stretch the scale that every segment shares."""
        sums = self.sums[number, start][metric] if (number, start) in self.sums else Sums()
        return sums.clusters >= MIN_CLUSTERS or sums.failed >= MIN_CLUSTERS


def read_periods(state: State, metrics: int, typical_conversations: float) -> Periods:
    """As short as will fit, and long enough for a typical segment to have something to draw."""
    hours = [hour for (hour,) in state.run("SELECT hour FROM tallies WHERE slice = 0 AND rows > 0")]
    most = min(max(typical_conversations // (2 * MIN_CLUSTERS), _FEWEST_MOMENTS), _MAX_MOMENTS)
    each = next((own for own in _HOURS_EACH if len({hour // own for hour in hours}) <= most), _HOURS_EACH[-1])
    starts = sorted({hour // each * each for hour in hours})[-_MAX_MOMENTS:]
    return Periods(each, starts, read_tallies(state, metrics, hours_each=each, from_hour=min(starts, default=0)))


def in_order(segments: Segments, numbers: Iterable[int]) -> list[int]:
    """Everyone, each field's segments by name, and then the intersections."""
    kinds = list(dict.fromkeys(tuple(tags) for tags in segments.tags))

    def place(number: int) -> tuple[object, ...]:
        tags = segments.tags[number]
        return len(tags), kinds.index(tuple(tags)), [(own is None, (own or "").casefold()) for own in tags.values()]

    return sorted(numbers, key=place)


def moments_of(
    periods: Periods,
    metrics: Mapping[int, Metric],
    segments: Segments,
    incidents: Sequence[Incident],
    now: Sequence[Finding],
) -> tuple[TimelinePoint, ...]:
    """A period fails where it overlaps an incident. Intersections are drawn only if they have had one."""
    waived = {(finding.metric, finding.who) for finding in now if finding.status == "waived"}
    of_slice: dict[tuple[str, int], list[Incident]] = {}
    for incident in incidents:
        of_slice.setdefault((incident.metric, incident.slice), []).append(incident)
    drawn = {place: in_order(segments, _worth_drawing(own, segments, of_slice)) for place, own in metrics.items()}
    moments = []
    for start in periods.starts:
        begins, ends, findings = start * HOUR, (start + periods.hours_each) * HOUR, []
        for place, metric in metrics.items():
            for number in (number for number in drawn[place] if periods.is_drawn(number, start, place)):
                sums = periods.sums[number, start][place]
                figure = figure_of(metric, segments, number, sums)
                status: Status = "directional" if sums.clusters < MIN_ROWS else "pass"
                if sums.failed > MAX_FAILED_SHARE * max(sums.rows, MIN_ROWS):
                    status = "inconclusive"
                own = of_slice.get((metric.name, number), ())
                if during := [one for one in own if one.raised < ends and begins <= (one.ended or inf)]:
                    status = "waived" if (metric.name, figure.who) in waived else "fail"
                    status = "info" if all(one.is_echo for one in during) else status
                findings.append(figure.model_copy(update={"status": status}))
        label = spell_time(begins, "%d %b %Y" if periods.hours_each >= 24 else "%d %b %H:%M").lstrip("0")
        moments.append(TimelinePoint(label=label, at=begins, verdict=verdict_of(findings), findings=tuple(findings)))
    return tuple(moments)


def _worth_drawing(metric: Metric, segments: Segments, alerted: Iterable[tuple[str, int]]) -> list[int]:
    first = [number for name, number in alerted if name == metric.name]
    single = [number for number, tags in enumerate(segments.tags) if len(tags) == 1]
    single.sort(key=lambda number: -segments.rows_in(segments.cells_in[number]))
    return list(dict.fromkeys([0, *first, *single]))[:MAX_PANELS]


def alerts_table(state: State) -> tuple[Exhibit, ...]:
    found = state.run("SELECT alert FROM alerts ORDER BY number DESC LIMIT ?", [_MAX_ALERTS_LISTED])
    alerts = [Alert.model_validate_json(text) for (text,) in found]
    rows = tuple(
        (own.time[:16].replace("T", " "), own.kind, own.message.partition(" (" + f"{own.rule} rule")[0])
        for own in alerts
    )
    notes = (
        "The latest come first. Each has the figures of its own moment, which run high, since they had just crossed a "
        "threshold. alerts.jsonl has them all, with examples.",
    )
    return (Exhibit(title="Alerts", columns=("time (UTC)", "kind", "message"), rows=rows, notes=notes),) if rows else ()
