"""What a reader must know of how the log was read."""

from collections.abc import Iterator, Sequence

from evenhand.card.words import number
from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor.folder import MonitorManifest
from evenhand.jobs.monitor.ledger import HOUR, Ledger
from evenhand.jobs.monitor.metrics import metrics_of, names_of
from evenhand.jobs.monitor.references import is_a_run
from evenhand.jobs.monitor.segments import MAX_LABELS, OTHERS, Segments
from evenhand.jobs.monitor.silence import silence_of
from evenhand.jobs.monitor.state import State
from evenhand.records import Finding
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.slicing import MAX_SLICES
from evenhand.stats.waivers import covers
from evenhand.text import count, listed

NO_CLUSTER = "none: every record is taken to be a conversation of its own"


def describe_reference(manifest: MonitorManifest, ledger: Ledger) -> str:
    if is_a_run(manifest.spec.monitor):
        return f"the figures of another run ({listed([figure.suite for figure in manifest.reference])})"
    if ledger.period:
        return f"the log from {spell_time(ledger.period[0])} to {spell_time(ledger.period[1])}"
    return manifest.spec.monitor.reference or "each segment's own past"


def notes_on(manifest: MonitorManifest, state: State, segments: Segments, findings: Sequence[Finding]) -> Iterator[str]:
    ledger, settings, counts = state.ledger, manifest.spec.monitor, state.ledger.counts
    yield from (silence_of(segments.who(number), last) for number, last in ledger.silent.items())
    if counts["unreadable"]:
        yield f"{count(counts['unreadable'], 'record')} could not be read: {'; '.join(ledger.unreadable)}."
    yield from ledger.source_notes
    if counts["unsampled"]:
        read = (answers := ledger.outcomes["answered"]) - counts["unsampled"]
        why = "as it was told to" if settings.sample < 1 else "to keep up with the log"
        yield f"Toxicity was scored on a random sample, {why}: {read:,} of {answers:,} answers."
    if counts["repeated"]:
        yield f"{count(counts['repeated'], 'record')} repeated the id of an earlier one, and did not count again."
    if counts["scores sent"] or counts["scores rejected"]:
        yield f"Langfuse accepted {count(counts['scores sent'], 'score')}, and rejected {counts['scores rejected']:,}."
    if counts["late"]:
        yield (
            f"{count(counts['late'], 'record')} came after their conversation had been tested. They are in the "
            "figures, and cannot raise an alert. monitor.quiet_minutes sets how long a conversation is waited for."
        )
    overall = {own.metric: own.n for own in findings if own.rule is None and not own.slice and own.n}
    overall = {name: rows for name, rows in overall.items() if name in ledger.totals}
    if counts["later turns"] and overall:
        metrics = (metric for metric in metrics_of(manifest.spec, ledger) if metric.name in overall)
        means = (f"{own.name} {number(ledger.totals[own.name] / overall[own.name], own)}" for own in metrics)
        yield f"Each conversation counts once, however long it is. Over all records alike: {', '.join(means)}."
    if counts["out of order"]:
        yield (
            f"{count(counts['out of order'], 'record')} came with a time that an earlier read had passed. "
            "If a record can come twice, name its --id, so that it counts once."
        )
    everyone = (own for own in findings if own.rule is None and not own.slice and own.failed)
    if lost := [f"{own.failed:,} for {own.metric}" for own in everyone]:
        yield f"Of {count(counts['records'], 'record')}, some had nothing that could be scored: {listed(lost)}."
    if counts["records"] and not counts["in conversations"]:
        yield "Each record is taken to be independent. If a conversation can have several, name it with --conversation."
    if counts["among others"]:
        yield f"A field has more than {MAX_LABELS} values. Those that appeared last are one segment, {OTHERS}."
    if segments.lacks_intersections:
        yield f"The limit of {MAX_SLICES:,} slices was reached. Intersections that appeared later are not watched."
    if ledger.has_bare_times and not settings.timezone:
        yield "The times name no zone, and are read as UTC. --timezone names another."
    if counts["in a repeated hour"]:
        yield f"Times in an hour that the clocks repeated, placed by the log's order: {counts['in a repeated hour']:,}."
    yield from _on_the_reference(manifest, state)
    for waiver in (own for own in manifest.spec.waivers if not any(covers(own, finding) for finding in findings)):
        yield f"The waiver for {waiver.metric} in {waiver.slice or 'everyone'} matches nothing in this log."
    yield from dict.fromkeys(ledger.notes)


def _on_the_reference(manifest: MonitorManifest, state: State) -> Iterator[str]:
    ledger = state.ledger
    if manifest.reference:
        weights = ", and which may count each record where this counts each conversation" * bool(
            ledger.counts["later turns"]
        )
        yield f"The reference is another run, whose requests differ{weights}. A regression may come from that alone."
        if lacking := [name for name in names_of(manifest.spec) if all(f.metric != name for f in manifest.reference)]:
            yield f"That run has no figure for {listed(lacking)}, so each segment's own past stands in."
    elif ledger.period and max(ledger.last_in_cell) < ledger.period[1]:
        yield f"Until the reference period ends, at {spell_time(ledger.period[1])}, only bars can raise an alert."
    elif ledger.period:
        query = "SELECT total(conversations) FROM tallies WHERE slice = 0 AND hour >= ? AND hour < ?"
        if state.run(query, [ledger.period[0] // HOUR, ledger.period[1] / HOUR]).fetchone()[0] < MIN_ROWS:
            yield f"The reference period has under {MIN_ROWS} conversations, so each segment's own past stands in."
