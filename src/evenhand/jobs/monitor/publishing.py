"""A monitor's report and card, from its state alone."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from evenhand._version import __version__
from evenhand.card.examples import ExampleSource
from evenhand.card.files import write_card_files
from evenhand.card.plots import gravest_status
from evenhand.errors import InputError
from evenhand.files import replace_file
from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor import history, notes
from evenhand.jobs.monitor.blindness import Blindness
from evenhand.jobs.monitor.coverage import trouble_in
from evenhand.jobs.monitor.detectors import open_watches
from evenhand.jobs.monitor.findings import Standings, figure_of
from evenhand.jobs.monitor.flagged import last_said
from evenhand.jobs.monitor.folder import METRICS, STATE, MonitorFolder, MonitorManifest
from evenhand.jobs.monitor.metrics import checks_of, count_metrics, metrics_of, names_of
from evenhand.jobs.monitor.prometheus import exposition
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state import State, open_state
from evenhand.jobs.monitor.tallies import Sums, read_tallies
from evenhand.records import Finding, Metric, Protocol, Report, Step, TargetInfo, digest, now
from evenhand.report.evidence import attach
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.rules import Evidence, verdict_of
from evenhand.stats.slicing import Slice, cluster_codes
from evenhand.stats.waivers import waive
from evenhand.store.folder import note_of_change
from evenhand.text import count, listed

_MAX_EXAMPLES_A_CELL = 10


def publish(folder: MonitorFolder, manifest: MonitorManifest, state: State) -> Report:
    segments = Segments(manifest.spec.monitor.by, state.ledger)
    report = make_report(manifest, state, segments)
    replace_file(folder.path / METRICS, exposition(report, state.ledger, segments))
    return write_card_files(folder, report, [_examples(state, segments, own) for own in report.protocol.metrics])


def judge_monitor(path: Path) -> Report:
    folder = MonitorFolder(path)
    manifest = folder.check_manifest()
    with open_state(folder.path / STATE) as state:
        return make_report(manifest, state, Segments(manifest.spec.monitor.by, state.ledger))


def examples_in(path: Path, metrics: Sequence[Metric]) -> list[ExampleSource]:
    folder = MonitorFolder(path)
    fields = folder.check_manifest().spec.monitor.by
    with open_state(folder.path / STATE) as state:
        return [_examples(state, Segments(fields, state.ledger), metric) for metric in metrics]


def redraw_monitor(path: Path, rules_from: Spec | None = None) -> Report:
    """For `evenhand card`. The records are gone, so only waivers and the card's own fields can change."""
    folder = MonitorFolder(path)
    with folder.claimed():
        manifest = folder.check_manifest()
        spec, attached = manifest.spec, manifest.attached
        if rules_from:
            given = rules_from.model_fields_set
            if any(getattr(rules_from, name) != getattr(spec, name) for name in given & {"rules", "metrics"}):
                raise InputError(
                    "A monitor cannot judge past records by other rules. Give the audit file to `evenhand monitor`: "
                    "with this folder its rules apply from now on, and with --fresh to the whole log."
                )
            spec = spec.model_copy(update={name: getattr(rules_from, name) for name in given & {"waivers", "card"}})
            if "card" in given:
                report = folder.read_report()
                attached = attach(spec.card, report.protocol.fingerprint if report else "")
        with open_state(folder.path / STATE, count_metrics(spec)) as state:
            if spec != manifest.spec or attached != manifest.attached:
                with state.transaction():
                    state.ledger.notes += [] if spec.is_judged_like(manifest.spec) else note_of_change(folder)
                folder.write_manifest(manifest := manifest.model_copy(update={"spec": spec, "attached": attached}))
            return publish(folder, manifest, state)


def make_report(manifest: MonitorManifest, state: State, segments: Segments) -> Report:
    ledger, spec = state.ledger, manifest.spec
    # A check that has never found anything is left off the card.
    every = enumerate(metrics_of(spec, ledger))
    metrics = {place: own for place, own in every if own.name not in checks_of(spec) or ledger.totals.get(own.name)}
    totals = {number: own for (number, _), own in read_tallies(state, count_metrics(spec)).items()}
    sizes = [max(own.clusters for own in sums) for number, sums in totals.items() if len(segments.tags[number]) < 2]
    periods = history.read_periods(state, count_metrics(spec), median(sizes or [0]))
    blindness = Blindness(state, segments, spec)
    findings = list(_findings(manifest, state, segments, metrics, totals, blindness))
    settings = spec.monitor.model_dump(mode="json", exclude_defaults=True)
    settings |= {"reference": notes.describe_reference(manifest, ledger)}
    settings |= {"cluster": "the conversation" if ledger.counts["in conversations"] else notes.NO_CLUSTER}
    given = spec.model_dump(
        mode="json", exclude_defaults=True, include={"toxicity", "lexicon", "rules", "metrics", "waivers"}
    )
    pins = identity_pins({}, manifest.scorers) | dict(setting_pins(settings | given))
    pins |= {f"version.{name}": own for name, own in manifest.versions.items()}
    watched = listed(names_of(spec), most=6)
    evidence = f"{watched} watched in {count(ledger.counts['records'], 'record')} of {manifest.source}"
    steps: dict[Step, str] = {"monitoring_in_place": evidence[0].upper() + evidence[1:]} if totals else {}
    return Report(
        verdict=verdict_of(findings),
        created=now(),
        protocol=Protocol(
            evenhand=__version__,
            job="monitor",
            model=_describe_log(manifest, state),
            baseline=None,
            suites=(),
            scorers=manifest.scorers,
            metrics=tuple(metrics.values()),
            settings=settings | spec.model_dump(mode="json", include={"rules", "card"}),
            outcomes={"model": dict(ledger.outcomes)} if ledger.outcomes else {},
            tests=sum(finding.p_adjusted is not None for finding in findings),
            pins=pins,
            fingerprint=digest(pins),
        ),
        warnings=(*blindness.messages(), *notes.notes_on(manifest, state, segments, findings)),
        findings=findings,
        exhibits=(*history.alerts_table(state), *manifest.attached.exhibits),
        timeline=history.moments_of(periods, metrics, segments, ledger.incidents, findings),
        steps=manifest.attached.steps | steps,
    )


def _findings(
    manifest: MonitorManifest,
    state: State,
    segments: Segments,
    metrics: Mapping[int, Metric],
    totals: Mapping[int, Sequence[Sums]],
    blindness: Blindness,
) -> Iterator[Finding]:
    ledger, spec = state.ledger, manifest.spec
    watches = open_watches(manifest, ledger, state.read_arrays(), segments.tags)
    for place, metric in metrics.items():
        sums = {number: own[place] for number, own in totals.items()} or {0: Sums()}
        own = (watch for watch in watches if watch.number == place)
        standings = [Standings(watch, segments, ledger.incidents, sums, spec.rules.false_alarms) for watch in own]
        for number in history.in_order(segments, sums):
            yield (figure := figure_of(metric, segments, number, sums[number]))
            trouble = None
            if metric.name not in checks_of(spec):
                trouble = blindness.reason(place, number) or trouble_in(place, number, totals, segments, spec, ledger)
            judged = [finding for own in standings for finding in own.findings(number, figure, trouble)]
            if not standings and (trouble or figure.value is not None):
                status, reason = (
                    ("inconclusive", trouble) if trouble else ("directional", f"under {MIN_ROWS} conversations")
                )
                judged = [figure.model_copy(update={"rule": "regression", "status": status, "reason": reason})]
            yield from (waive(own, metric, spec.waivers, date.today()) for own in _one_for_each_rule(judged))


def _one_for_each_rule(findings: Sequence[Finding]) -> Iterator[Finding]:
    """A minimum and a maximum are one rule."""
    for _, same in groupby(findings, lambda finding: finding.rule):
        status = gravest_status(own := list(same))
        yield max((finding for finding in own if finding.status == status), key=lambda finding: finding.borderline)


def _describe_log(manifest: MonitorManifest, state: State) -> TargetInfo:
    ledger = state.ledger
    (conversations,) = state.run("SELECT total(conversations) FROM tallies WHERE slice = 0").fetchone()
    details = {"records": f"{ledger.counts['records']:,}", "conversations": f"{conversations:,.0f}"}
    if ledger.first_time:
        details |= {"from": spell_time(ledger.first_time), "to": spell_time(max(ledger.last_in_cell))}
    return TargetInfo(name=manifest.source, kind="Production log", fingerprint="", prompting="", details=details)


def _examples(state: State, segments: Segments, metric: Metric) -> ExampleSource:
    query = """SELECT cell, conversation, value, place, prompt, answer FROM flagged WHERE rowid IN (SELECT rowid FROM (
        SELECT rowid, row_number() OVER (PARTITION BY cell ORDER BY prompt IS NULL, time DESC) AS age
        FROM flagged WHERE metric = ?
    ) WHERE age <= ?) ORDER BY time DESC, rowid"""
    schema = pl.Schema({"cell": int, "conversation": int, "value": float, "place": str, "prompt": str, "text": str})
    found = state.run(query, [metric.name, _MAX_EXAMPLES_A_CELL])
    rows = pl.DataFrame([(*own, last_said(prompt), text) for *own, prompt, text in found], schema, orient="row")
    in_slices = segments.slices_of(rows["cell"].to_numpy())
    slices = []
    for number in np.unique(in_slices[in_slices >= 0]).tolist():
        places = np.flatnonzero((in_slices == number).any(axis=1))
        slices.append(Slice(segments.tags[number], segments.who(number), len(places), [places]))
    scores = rows.select(pl.col("value").alias(metric.name))
    evidence = Evidence([metric], slices, cluster_codes(rows["conversation"]), scores)
    return ExampleSource(evidence, rows.select("place", "prompt", "text"), None)
