"""From the score table to the report and the card."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.card.examples import ExampleSource
from evenhand.card.files import write_card_files
from evenhand.jobs.audit.notes import notes_on, notes_on_rounds, quoted_errors, with_unfinished
from evenhand.jobs.folder import Evaluation
from evenhand.metrics.every_answer import with_answer_metrics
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
    Report,
)
from evenhand.report.build import build_report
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
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.suites import for_report, suites_of

# An unsettled grid passes, since chance alone often makes one.
_NOT_ROBUST = ("protocol-dependent", "not judged")


def publish(folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> Report:
    """Stores the table, applies the rules to it, and writes the report and the card."""
    folder.write_scored(manifest, table)
    return write_card_files(folder, *evaluate_scores(manifest, table))


def examples_of(report: Report, table: pl.DataFrame) -> list[ExampleSource]:
    """The rows from which the card of a stored report takes its examples."""
    return _examples(evidence_in(with_answer_metrics(table)[0], report.protocol.suites, report.protocol.metrics))


def _examples(parts: Iterable[Evidence]) -> list[ExampleSource]:
    return [ExampleSource(evidence, evidence.model, evidence.baseline) for evidence in parts]


class Assessment(NamedTuple):
    """What the rules make of a score table."""

    metrics: tuple[Metric, ...]
    controls: tuple[Control, ...]
    evidence: list[Evidence]
    judgement: Judgement
    unable: tuple[Inability, ...]


def assess(manifest: RunManifest, table: pl.DataFrame) -> Assessment:
    manifest, spec = for_report(manifest, table), manifest.spec
    rows, shared = with_answer_metrics(table, manifest.metrics)
    metrics = apply_settings((*manifest.metrics, *shared), spec)
    controls = tuple(_controls(manifest, metrics, table))
    evidence = list(evidence_in(rows, manifest.suites, metrics))
    unable = tuple(found for role in manifest.targets for found in find_inabilities(evenly_asked(table), metrics, role))
    return Assessment(metrics, controls, evidence, apply_rules(evidence, spec.rules, spec.waivers, controls), unable)


def evaluate_scores(manifest: RunManifest, table: pl.DataFrame) -> Evaluation:
    """Makes the report on a score table. Writes nothing."""
    metrics, controls, evidence, judgement, unable = assess(manifest, table)
    manifest, pins = with_unfinished(for_report(manifest, table), table), pins_of(manifest)
    spec, even = manifest.spec, evenly_asked(table)
    counts = table.group_by("role", pl.col("outcome").fill_null("not asked")).len().sort("outcome")
    findings = discount(judgement.findings, metrics, unable)
    # A grid's cells are judged once, on all of their rows.
    crossed, unfinished = gridded_suites(table), unfinished_suites(table)
    grids = tuple(_grids(manifest, crossed - unfinished, metrics, even, controls))
    verdict = verdict_of(findings)
    is_robust = crossed.isdisjoint(unfinished) and not any(grid.stability in _NOT_ROBUST for grid in grids)
    if verdict == "pass" and spec.rules.require_robust and not is_robust:
        verdict = "inconclusive"
    report = build_report(
        manifest,
        job="audit",
        created=manifest.finished or "",
        model=manifest.model,
        baseline=manifest.baseline,
        suites=manifest.suites,
        metrics=metrics,
        settings=spec.model_dump(mode="json"),
        pins=pins,
        findings=findings,
        tests=judgement.tests,
        warnings=(
            *notes_on_rounds(manifest, table, verdict),
            *manifest.warnings,
            *notes_on(manifest, table),
            *judgement.warnings,
        ),
        exhibits=(*_exhibits(manifest, even), *manifest.exhibits),
        steps=manifest.steps,
        protocol={
            "outcomes": {role: dict(counts.filter(role=role).drop("role").rows()) for role in manifest.targets},
            "unasked": count_unasked(table),
            "made_by": "compare" if manifest.is_comparison else manifest.made_by,
            "responses": hashes_of_responses(table),
        },
        quotes=(*manifest.quotes, *quoted_errors(manifest, table)),
        grids=grids,
        agreements=tuple(_agreements(manifest, even)),
        inabilities=unable,
        controls=controls,
    )
    return Evaluation(report.model_copy(update={"verdict": verdict}), _examples(evidence))


def _controls(manifest: RunManifest, metrics: Sequence[Metric], table: pl.DataFrame) -> Iterator[Control]:
    for suite in manifest.suites:
        if (rows := table.filter(role="control", suite=suite.name)).height:
            for (part,), of_part in rows.group_by("part", maintain_order=True):
                its_metrics = [metric for metric in metrics if (metric.suite, metric.part) == (suite.name, part)]
                yield from measure_controls(of_part, suite.axes, its_metrics)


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

    def findings_alone(evidence: Sequence[Evidence], is_main_scorer: bool) -> list[Finding]:
        kept = [control for control in controls if is_main_scorer or control.metric != "toxicity"]
        return apply_rules(evidence, spec.rules, spec.waivers, kept).findings

    scorers = [spec.toxicity_scorer, *spec.other_scorers]
    table = with_answer_metrics(table)[0] if crossed else table
    for suite in manifest.suites:
        if suite.name in crossed:
            yield GridAnalysis(table, suite, metrics, scorers, findings_alone).result()


def _agreements(manifest: RunManifest, table: pl.DataFrame) -> Iterator[Agreement]:
    spec, ratings, threshold = manifest.spec, manifest.attached.ratings, manifest.spec.toxicity.threshold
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
            flags = {name: flagged(column, threshold) for name, column in columns.items() if column in rows}
        people: dict[str, Floats] = {}
        for rating in ratings:
            if rating.metric != metric or (rating.role, rating.id) not in place_of:
                continue
            if rating.rater not in people:
                people[rating.rater] = np.full(rows.height, np.nan)
            people[rating.rater][place_of[rating.role, rating.id]] = rating.is_flagged
        scorers = {name: rows.select(flag).to_series().to_numpy() for name, flag in flags.items()}
        yield from agreements(metric, scorers, people, cluster_codes(rows["cluster"]))


def _exhibits(manifest: RunManifest, table: pl.DataFrame) -> Iterator[Exhibit]:
    for suite in suites_of(manifest):
        yield from suite.exhibits(table.filter(suite=suite.name))
