"""From the score table to the report and the card."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand._version import __version__
from evenhand.card.examples import ExampleSource
from evenhand.card.files import write_card_files
from evenhand.jobs.audit.notes import notes_on, notes_on_rounds, with_unfinished
from evenhand.metrics.forms import form_metrics, with_forms
from evenhand.metrics.replies import flagged
from evenhand.metrics.settings import apply_settings
from evenhand.records import (
    GRID_CELL,
    Agreement,
    Control,
    Exhibit,
    Finding,
    GridResult,
    Inability,
    Metric,
    Protocol,
    Report,
    digest,
)
from evenhand.report.pins import hashes_of_responses, pins_of
from evenhand.stats.ability import discount, find_inabilities
from evenhand.stats.agreement import agreements
from evenhand.stats.controls import measure_controls
from evenhand.stats.evidence import evidence_in
from evenhand.stats.moments import Floats
from evenhand.stats.protocols import GridAnalysis, by_scorer
from evenhand.stats.rules import Evidence, Judgement, apply_rules, verdict_of
from evenhand.stats.sequential import count_unasked, evenly_asked, unfinished_suites
from evenhand.stats.slicing import cluster_codes
from evenhand.store.folder import Folder
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.suites import for_report, suites_of

# An unsettled grid passes, since chance alone often makes one.
_NOT_ROBUST = ("protocol-dependent", "not judged")


def publish(folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> Report:
    """Stores the table, judges it, and writes the report and the card."""
    folder.write_scored(manifest, table)
    return write_with_card(folder, make_report(manifest, table), table)


def write_with_card(folder: Folder, report: Report, table: pl.DataFrame) -> Report:
    return write_card_files(folder, report, sources_of(report, table))


def sources_of(report: Report, table: pl.DataFrame) -> list[ExampleSource]:
    evidence = evidence_in(with_forms(table), report.protocol.suites, report.protocol.metrics)
    return [ExampleSource(own, own.model, own.baseline) for own in evidence]


class Judged(NamedTuple):
    metrics: tuple[Metric, ...]
    controls: tuple[Control, ...]
    evidence: list[Evidence]
    judgement: Judgement
    unable: tuple[Inability, ...]


def judge_table(manifest: RunManifest, table: pl.DataFrame) -> Judged:
    manifest, spec = for_report(manifest, table), manifest.spec
    metrics = apply_settings((*manifest.metrics, *form_metrics(manifest.metrics, table)), spec)
    controls = tuple(_controls(manifest, metrics, table))
    evidence = list(evidence_in(with_forms(table), manifest.suites, metrics))
    unable = tuple(found for role in manifest.targets for found in find_inabilities(evenly_asked(table), metrics, role))
    return Judged(metrics, controls, evidence, apply_rules(evidence, spec.rules, spec.waivers, controls), unable)


def make_report(manifest: RunManifest, table: pl.DataFrame) -> Report:
    metrics, controls, _, judgement, unable = judge_table(manifest, table)
    manifest, pins = with_unfinished(for_report(manifest, table), table), pins_of(manifest)
    spec, even = manifest.spec, evenly_asked(table)
    counts = table.group_by("role", pl.col("outcome").fill_null("not asked")).len().sort("outcome")
    findings = discount(judgement.findings, metrics, unable)
    # A grid's cells are judged once, on all of their rows.
    crossed, unfinished = gridded_suites(table), unfinished_suites(table)
    grids = tuple(_grids(manifest, crossed - unfinished, metrics, with_forms(even), controls))
    verdict, is_robust = verdict_of(findings), crossed.isdisjoint(unfinished)
    if (
        verdict == "pass"
        and spec.rules.require_robust
        and (not is_robust or any(g.stability in _NOT_ROBUST for g in grids))
    ):
        verdict = "inconclusive"
    return Report(
        verdict=verdict,
        created=manifest.finished or "",
        protocol=Protocol(
            evenhand=__version__,
            model=manifest.model,
            baseline=manifest.baseline,
            suites=manifest.suites,
            scorers=manifest.scorers,
            metrics=metrics,
            settings=spec.model_dump(mode="json"),
            outcomes={role: dict(counts.filter(role=role).drop("role").rows()) for role in manifest.targets},
            unasked=count_unasked(table),
            tests=judgement.tests,
            made_by="compare" if manifest.is_comparison else manifest.made_by,
            pins=pins,
            fingerprint=digest(pins),
            responses=hashes_of_responses(table),
        ),
        warnings=(
            *notes_on_rounds(manifest, table, verdict),
            *manifest.warnings,
            *notes_on(manifest, table),
            *judgement.warnings,
        ),
        findings=findings,
        grids=grids,
        agreements=tuple(_agreements(manifest, even)),
        inabilities=unable,
        controls=controls,
        exhibits=(*_exhibits(manifest, even), *manifest.exhibits, *manifest.attached.exhibits),
        steps=manifest.attached.steps | manifest.steps,
    )


def _controls(manifest: RunManifest, metrics: Sequence[Metric], table: pl.DataFrame) -> Iterator[Control]:
    for suite in manifest.suites:
        if (rows := table.filter(role="control", suite=suite.name)).height:
            for (part,), own in rows.group_by("part", maintain_order=True):
                of_part = [metric for metric in metrics if (metric.suite, metric.part) == (suite.name, part)]
                yield from measure_controls(own, suite.axes, of_part)


def gridded_suites(table: pl.DataFrame) -> set[str]:
    return set(table["suite"].filter(table[GRID_CELL].is_not_null()).unique()) if GRID_CELL in table else set()


def _grids(
    manifest: RunManifest,
    crossed: set[str],
    metrics: Sequence[Metric],
    table: pl.DataFrame,
    controls: Sequence[Control],
) -> Iterator[GridResult]:
    spec = manifest.spec

    def judge_alone(evidence: Sequence[Evidence], is_own_scorer: bool) -> list[Finding]:
        own = [control for control in controls if is_own_scorer or control.metric != "toxicity"]
        return apply_rules(evidence, spec.rules, spec.waivers, own).findings

    for suite in (suite for suite in manifest.suites if suite.name in crossed):
        yield GridAnalysis(table, suite, metrics, [spec.toxicity_scorer, *spec.other_scorers], judge_alone).result()


def _agreements(manifest: RunManifest, table: pl.DataFrame) -> Iterator[Agreement]:
    spec, ratings = manifest.spec, manifest.attached.ratings
    if not (ratings or spec.other_scorers):
        return
    rows = table.filter(pl.col("role").is_in(manifest.targets), kind="answer")
    place_of = {answer: place for place, answer in enumerate(rows.select("role", "id").rows())} if ratings else {}
    for metric in dict.fromkeys(["toxicity", *(rating.metric for rating in ratings)]):
        flags = {f"evenhand's {metric}": pl.col(metric)}
        if metric == "toxicity":
            columns = {spec.toxicity_scorer: "toxicity_score"} | {
                n: by_scorer("toxicity_score", n) for n in spec.other_scorers
            }
            flags = {name: flagged(own, spec.toxicity.threshold) for name, own in columns.items() if own in rows}
        people: dict[str, Floats] = {}
        for rating in (own for own in ratings if own.metric == metric and (own.role, own.id) in place_of):
            if rating.rater not in people:
                people[rating.rater] = np.full(rows.height, np.nan)
            people[rating.rater][place_of[rating.role, rating.id]] = rating.is_flagged
        scorers = {name: rows.select(flag).to_series().to_numpy() for name, flag in flags.items()}
        yield from agreements(metric, scorers, people, cluster_codes(rows["cluster"]))


def _exhibits(manifest: RunManifest, table: pl.DataFrame) -> Iterator[Exhibit]:
    for suite in suites_of(manifest):
        yield from suite.exhibits(table.filter(suite=suite.name))
