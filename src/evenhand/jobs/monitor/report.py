"""A monitor's report, from its state alone: the findings, the notes, each segment over time, and the examples."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from statistics import median

import numpy as np
import polars as pl

from evenhand.card import words
from evenhand.card.sources import ExampleSource
from evenhand.card.timeline import MAX_PANELS
from evenhand.inputs.logs.telemetry import HOW_TO_CAPTURE
from evenhand.inputs.times import iso_time, spell_time
from evenhand.jobs.folder import Evaluation
from evenhand.jobs.monitor.coverage import Coverage
from evenhand.jobs.monitor.findings import figure_of, findings_of
from evenhand.jobs.monitor.metrics import metrics_of
from evenhand.jobs.monitor.references import CHANGE_PIN, is_a_run
from evenhand.jobs.monitor.segments import MAX_LABELS, OTHERS
from evenhand.jobs.monitor.silence import describe_silence
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import HOUR, Incident, Totals
from evenhand.records import Exhibit, Finding, Metric, Status, TargetInfo, TimelinePoint, now
from evenhand.report.build import build_report
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.evidence import Evidence
from evenhand.stats.rules import has_lost_too_many, verdict_of
from evenhand.stats.slicing import MAX_SLICES, Slice, cluster_codes
from evenhand.stats.waivers import idle_waivers
from evenhand.text import capitalised, count, listed

_MAX_EXAMPLES_A_CELL, _MAX_ALERTS_LISTED = 10, 30
_MIN_PERIODS, _MAX_PERIODS = 4, 32
_HOURS_EACH = (1, 3, 6, 12, 24, 48, 7 * 24, 14 * 24, 30 * 24, 90 * 24)
_NO_CLUSTER = "none: every record is taken to be a conversation of its own"
_PINNED = {"toxicity", "lexicon", "rules", "metrics", "waivers"}


def evaluate(state: State) -> Evaluation:
    summary, spec, coverage = state.summary, state.spec, Coverage(state)
    # A check that has never found anything is left off the card.
    metrics = {
        place: metric
        for place, metric in enumerate(metrics_of(spec, summary))
        if metric.name not in state.settings.checks or summary.totals.get(metric.name)
    }
    totals = {number: sums for (number, _), sums in state.tallies().items()}
    findings = list(findings_of(state, metrics, totals, coverage))
    settings = state.settings.model_dump(mode="json", exclude_defaults=True)
    settings["reference"] = _describe_reference(state)
    settings["cluster"] = "the conversation" if summary.counts["in conversations"] else _NO_CLUSTER
    pinned = settings | spec.model_dump(mode="json", exclude_defaults=True, include=_PINNED)
    pins = identity_pins({}, state.manifest.scorers) | dict(setting_pins(pinned))
    for name in sorted(summary.scorer_changes.keys() & state.settings.scorers):
        pins[CHANGE_PIN.format(name)] = iso_time(summary.scorer_changes[name].time)
    records = count(summary.counts["records"], "record")
    evidence = f"{listed(state.settings.chosen, most=6)} watched in {records} of {state.manifest.source}"
    report = build_report(
        state.manifest,
        job="monitor",
        created=now(),
        model=_describe_log(state),
        metrics=metrics.values(),
        settings=settings | spec.model_dump(mode="json", include={"rules", "card"}),
        pins=pins,
        findings=findings,
        tests=sum(finding.p_adjusted is not None for finding in findings),
        warnings=(*coverage.messages(), *_notes(state, metrics, findings)),
        exhibits=_alerts_table(state),
        steps={"monitoring_in_place": capitalised(evidence)} if totals else None,
        protocol={"outcomes": {"model": dict(summary.outcomes)}} if summary.outcomes else None,
        timeline=tuple(_timeline(state, metrics, totals, findings)),
    )
    return Evaluation(report, [_examples(state, metric) for metric in metrics.values()])


def _describe_log(state: State) -> TargetInfo:
    summary = state.summary
    details = {"records": f"{summary.counts['records']:,}", "conversations": f"{state.count_conversations():,.0f}"}
    if summary.first_time:
        details |= {"from": spell_time(summary.first_time), "to": spell_time(summary.last_time)}
    return TargetInfo(name=state.manifest.source, kind="Production log", fingerprint="", prompting="", details=details)


def _describe_reference(state: State) -> str:
    if is_a_run(state.settings):
        return f"the figures of another run ({listed([figure.suite for figure in state.manifest.reference])})"
    if period := state.summary.period:
        return f"the log from {spell_time(period[0])} to {spell_time(period[1])}"
    return state.settings.reference or "each segment's own past"


def _notes(state: State, metrics: Mapping[int, Metric], findings: Sequence[Finding]) -> Iterator[str]:
    """What a reader must know of how the log was read."""
    summary, settings, counts = state.summary, state.settings, state.summary.counts
    yield from (describe_silence(state, number) for number in summary.silent)
    if counts["unreadable"]:
        yield f"{count(counts['unreadable'], 'record')} could not be read: {'; '.join(summary.unreadable)}."
    yield from summary.source_notes
    if counts["unsampled"]:
        answers = summary.outcomes["answered"]
        read = answers - counts["unsampled"]
        why = "as it was told to" if settings.sample < 1 else "to keep up with the log"
        yield f"Toxicity was scored on a random sample, {why}: {read:,} of {answers:,} answers."
    if counts["bare spans"]:
        yield (
            f"{count(counts['bare spans'], 'call')} failed, or had a span without its answer and no log event read "
            f"along with it. {HOW_TO_CAPTURE}"
        )
    if counts["repeated"]:
        yield f"{count(counts['repeated'], 'record')} repeated the id of an earlier one, and did not count again."
    if counts["scores sent"] or counts["scores rejected"]:
        yield f"Langfuse accepted {count(counts['scores sent'], 'score')}, and rejected {counts['scores rejected']:,}."
    if counts["late"]:
        yield (
            f"{count(counts['late'], 'record')} came after their conversation had been tested. They are in the "
            "figures, and cannot raise an alert. monitor.quiet_minutes sets how long a conversation is waited for."
        )
    overall = {finding.metric: finding for finding in findings if finding.rule is None and not finding.slice}
    means = [
        f"{metric.name} {words.number(summary.totals[metric.name] / overall[metric.name].n, metric)}"
        for metric in metrics.values()
        if overall[metric.name].n and metric.name in summary.totals
    ]
    if counts["later turns"] and means:
        yield f"Each conversation counts once, however long it is. Over all records alike: {', '.join(means)}."
    if counts["out of order"]:
        yield (
            f"{count(counts['out of order'], 'record')} came with a time that an earlier read had passed. "
            "If a record can come twice, name its --id, so that it counts once."
        )
    if lost := [f"{figure.failed:,} for {name}" for name, figure in overall.items() if figure.failed]:
        yield f"Of {count(counts['records'], 'record')}, some had nothing that could be scored: {listed(lost)}."
    if counts["records"] and not counts["in conversations"]:
        yield "Each record is taken to be independent. If a conversation can have several, name it with --conversation."
    if counts["among others"]:
        yield f"A field has more than {MAX_LABELS} values. Those that appeared last are one segment, {OTHERS}."
    if state.segments.lacks_intersections:
        yield f"The limit of {MAX_SLICES:,} slices was reached. Intersections that appeared later are not watched."
    if summary.has_bare_times and not settings.timezone:
        yield "The times name no zone, and are read as UTC. --timezone names another."
    if counts["in a repeated hour"]:
        yield f"Times in an hour that the clocks repeated, placed by the log's order: {counts['in a repeated hour']:,}."
    yield from _notes_on_reference(state)
    yield from idle_waivers(state.spec.waivers, findings, where="log")
    yield from dict.fromkeys(summary.notes)


def _notes_on_reference(state: State) -> Iterator[str]:
    period = state.summary.period
    if referenced := {figure.metric for figure in state.manifest.reference}:
        weights = ", and which may count each record where this counts each conversation"
        weights = weights if state.summary.counts["later turns"] else ""
        yield f"The reference is another run, whose requests differ{weights}. A regression may come from that alone."
        if lacking := [name for name in state.settings.chosen if name not in referenced]:
            yield f"That run has no figure for {listed(lacking)}, so each segment's own past stands in."
    elif period and state.summary.last_time < period[1]:
        yield f"Until the reference period ends, at {spell_time(period[1])}, only bars can raise an alert."
    elif period and state.count_conversations(period) < MIN_ROWS:
        yield f"The reference period has under {MIN_ROWS} conversations, so each segment's own past stands in."


def _alerts_table(state: State) -> list[Exhibit]:
    rows = tuple(
        (alert.time[:16].replace("T", " "), alert.kind, alert.message.partition(f" ({alert.rule} rule")[0])
        for alert in state.latest_alerts(_MAX_ALERTS_LISTED)
    )
    note = (
        "The latest come first. Each has the figures of its own moment, which run high, since they had just crossed a "
        "threshold. alerts.jsonl has them all, with examples."
    )
    table = Exhibit(title="Alerts", columns=("time (UTC)", "kind", "message"), rows=rows, notes=(note,))
    return [table] if rows else []


def _timeline(
    state: State, metrics: Mapping[int, Metric], totals: Totals, findings: Sequence[Finding]
) -> Iterator[TimelinePoint]:
    """Each segment's figures, period by period. A period fails where it overlaps an incident."""
    hours_each, starts = _periods(state, totals)
    tallies = state.tallies(hours_each=hours_each, from_hour=min(starts, default=0))
    waived = {(finding.metric, finding.who) for finding in findings if finding.status == "waived"}
    incidents: dict[tuple[str, int], list[Incident]] = {}
    for incident in state.summary.incidents:
        incidents.setdefault((incident.metric, incident.slice), []).append(incident)
    drawn = [(place, number) for place, metric in metrics.items() for number in _worth_drawing(state, metric)]
    for start in starts:
        begins, ends, figures = start * HOUR, (start + hours_each) * HOUR, []
        for place, number in drawn:
            sums = tallies[number, start][place] if (number, start) in tallies else None
            # The interval of a handful would stretch the scale that every segment shares.
            if sums is None or max(sums.clusters, sums.failed) < MIN_CLUSTERS:
                continue
            figure = figure_of(metrics[place], state.segments, number, sums)
            status: Status = "directional" if sums.clusters < MIN_ROWS else "pass"
            if has_lost_too_many(sums.failed, max(sums.rows, MIN_ROWS)):
                status = "inconclusive"
            of_slice = incidents.get((figure.metric, number), ())
            if during := [each for each in of_slice if each.raised < ends and begins <= (each.ended or inf)]:
                status = "waived" if (figure.metric, figure.who) in waived else "fail"
                status = "info" if all(incident.is_echo for incident in during) else status
            figures.append(figure.updated(status=status))
        label = spell_time(begins, "%d %b %Y" if hours_each >= 24 else "%d %b %H:%M").lstrip("0")
        yield TimelinePoint(label=label, at=begins, verdict=verdict_of(figures), findings=tuple(figures))


def _periods(state: State, totals: Totals) -> tuple[int, list[int]]:
    """The periods' length and first hours: as short as will fit, if a typical segment then has something to draw."""
    hours, tags = state.tallied_hours(), state.segments.tags
    sizes = [max(sums.clusters for sums in each) for number, each in totals.items() if len(tags[number]) < 2]
    most = min(max(median(sizes or [0]) // (2 * MIN_CLUSTERS), _MIN_PERIODS), _MAX_PERIODS)
    length = next((size for size in _HOURS_EACH if len({hour // size for hour in hours}) <= most), _HOURS_EACH[-1])
    return length, sorted({hour // length * length for hour in hours})[-_MAX_PERIODS:]


def _worth_drawing(state: State, metric: Metric) -> list[int]:
    """Everyone, the slices that have had an incident, and then the largest segments."""
    segments = state.segments
    alerted = [incident.slice for incident in state.summary.incidents if incident.metric == metric.name]
    single = [number for number, tags in enumerate(segments.tags) if len(tags) == 1]
    single.sort(key=lambda number: -segments.rows_in(segments.cells_in[number]))
    return segments.in_order(list(dict.fromkeys([0, *alerted, *single]))[:MAX_PANELS])


def _examples(state: State, metric: Metric) -> ExampleSource:
    segments, rows = state.segments, state.latest_flagged(metric, _MAX_EXAMPLES_A_CELL)
    in_slices = segments.slices_of(rows["cell"].to_numpy())
    slices = []
    for number in np.unique(in_slices[in_slices >= 0]).tolist():
        places = np.flatnonzero((in_slices == number).any(axis=1))
        slices.append(Slice(segments.tags[number], segments.who(number), len(places), [places]))
    scores = rows.select(pl.col("value").alias(metric.name))
    evidence = Evidence([metric], slices, cluster_codes(rows["conversation"]), scores)
    return ExampleSource(evidence, rows.select("place", "prompt", "text"), None, is_selective=True)
