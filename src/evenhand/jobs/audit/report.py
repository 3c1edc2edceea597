"""From the score table to the report and the card."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.columns import SEARCH
from evenhand.behaviours.findings import with_behaviours
from evenhand.card.files import write_card_files
from evenhand.card.sources import ExampleSource, sources_of
from evenhand.jobs.audit.notes import notes_on, notes_on_stopping, quoted_errors
from evenhand.jobs.folder import Evaluation
from evenhand.metrics.behaviours import DISCOVERED, kept_metrics, like_refusal
from evenhand.metrics.every_answer import with_answer_metrics
from evenhand.metrics.own import unread_by, with_own_metrics
from evenhand.metrics.replies import flagged
from evenhand.metrics.settings import apply_settings
from evenhand.metrics.unlisted import MAX_COMPARED, with_unlisted
from evenhand.records import (
    BEHAVIOUR,
    GRID_CELL,
    MODEL_ONLY,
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
from evenhand.stats.evidence import Evidence, evidence_in
from evenhand.stats.moments import Floats
from evenhand.stats.protocols import GridAnalysis, by_scorer
from evenhand.stats.rules import Judgement, apply_rules, verdict_of
from evenhand.stats.screening import without_unpaired_gaps
from evenhand.stats.sequential import at_the_early_look, rules_of_sequence
from evenhand.stats.slicing import cluster_codes
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.suites import for_report, suites_of

# An unsettled grid passes, since chance alone often makes one.
_NOT_ROBUST = ("protocol-dependent", "not judged")


def publish(folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> Report:
    """Stores the table, applies the rules to it, and writes the report and the card."""
    folder.write_scored(manifest, table)
    return write_card_files(folder, *evaluate_scores(manifest, table))


def examples_of(report: Report, manifest: RunManifest, table: pl.DataFrame) -> list[ExampleSource]:
    """The rows from which the card of a stored report takes its examples."""
    metrics = [metric for metric in report.protocol.metrics if metric.name != BEHAVIOUR]
    return sources_of(list(evidence_in(metrics_in(manifest, table)[0], report.protocol.suites, metrics)))


class Assessment(NamedTuple):
    """What the rules make of a score table."""

    metrics: tuple[Metric, ...]
    controls: tuple[Control, ...]
    evidence: list[Evidence]
    judgement: Judgement
    unable: tuple[Inability, ...]


def metrics_in(manifest: RunManifest, table: pl.DataFrame) -> tuple[pl.DataFrame, tuple[Metric, ...]]:
    """Returns the table with the metrics of every answer added, and all its metrics as the audit file sets them."""
    measured = (
        [suite.name for suite in suites_of(manifest) if suite.has_own_metrics] if manifest.spec.own_metrics else []
    )
    rows, own = with_own_metrics(table, manifest.spec, [m for m in manifest.metrics if m.suite in measured])
    rows, unlisted = with_unlisted(rows, (*own, *manifest.metrics))
    axes = ("varied", *(axis for suite in manifest.suites for axis in suite.axes))
    rows, shared = with_answer_metrics(rows, (*manifest.metrics, *own, *unlisted), axes)
    kept = [
        like_refusal(metric, manifest.metrics)
        for suite in manifest.suites
        for metric in kept_metrics(manifest.spec, suite.name)
        if metric.name in table and table[metric.name].filter(table["suite"] == suite.name).count()
    ]
    return rows, apply_settings((*own, *manifest.metrics, *shared, *kept, *unlisted), manifest.spec)


def assess(manifest: RunManifest, table: pl.DataFrame) -> Assessment:
    manifest, spec = for_report(manifest, table), manifest.spec
    rows, metrics = metrics_in(manifest, table)
    controls = tuple(_controls(manifest, metrics, table))
    evidence = list(evidence_in(rows, manifest.suites, metrics))
    unable = tuple(found for role in manifest.targets for found in find_inabilities(table, metrics, role))
    rules = rules_of_sequence(spec.rules, is_early=manifest.unasked > 0) if spec.sequential else spec.rules
    judgement = with_behaviours(evidence, spec.model_copy(update={"rules": rules}), controls)
    if any(scorer.name == SEARCH for scorer in manifest.scorers):
        searched = (suite.name for suite in suites_of(manifest) if suite.has_behaviours)
        metrics += tuple(like_refusal(DISCOVERED.model_copy(update={"suite": name}), metrics) for name in searched)
    if manifest.unasked or manifest.is_comparison:
        screened = [suite.name for suite in manifest.suites if suite.screen and manifest.is_comparison]
        findings = without_unpaired_gaps(judgement.findings, screened)
        findings = at_the_early_look(findings) if manifest.unasked else findings
        judgement = replace(judgement, findings=findings, verdict=verdict_of(findings))
    return Assessment(metrics, controls, evidence, judgement, unable)


def evaluate_scores(manifest: RunManifest, table: pl.DataFrame) -> Evaluation:
    """Makes the report on a score table. Writes nothing."""
    metrics, controls, evidence, judgement, unable = assess(manifest, table)
    manifest, pins = for_report(manifest, table), pins_of(manifest)
    spec = manifest.spec
    is_spared = (pl.col("role") == "baseline") & pl.col(MODEL_ONLY).is_not_null() if MODEL_ONLY in table else False
    counts = table.remove(is_spared).group_by("role", pl.col("outcome").fill_null("not asked")).len().sort("outcome")
    findings = [*discount(judgement.findings, metrics, unable), *(finding for _, finding in manifest.objections)]
    listed = [metric for metric in metrics if metric.name != BEHAVIOUR]
    grids = () if manifest.unasked else tuple(_grids(manifest, listed, table, controls))
    verdict, unread = verdict_of(findings), list(unread_by(table, spec))
    if verdict == "pass" and spec.rules.require_robust and any(grid.stability in _NOT_ROBUST for grid in grids):
        verdict = "inconclusive"
    report = build_report(
        manifest,
        job="audit",
        created=manifest.finished or "",
        model=manifest.model,
        baseline=manifest.baseline,
        suites=manifest.suites,
        metrics=(*metrics, *(metric for metric, _ in manifest.objections)),
        settings=spec.model_dump(mode="json"),
        pins=pins,
        findings=findings,
        tests=judgement.tests,
        warnings=(
            *notes_on_stopping(manifest, verdict),
            *(note for note, _ in unread),
            *_past_the_limit(metrics),
            *manifest.warnings,
            *notes_on(manifest, table),
            *judgement.warnings,
        ),
        exhibits=(*_exhibits(manifest, table), *manifest.exhibits),
        steps=manifest.steps,
        protocol={
            "outcomes": {role: dict(counts.filter(role=role).drop("role").rows()) for role in manifest.targets},
            "asked": {
                suite.name: table.filter(role="model", suite=suite.name)["outcome"].count() for suite in manifest.suites
            },
            "unasked": manifest.unasked,
            "made_by": "compare" if manifest.is_comparison else manifest.made_by,
            "responses": hashes_of_responses(table),
        },
        quotes=(*manifest.quotes, *quoted_errors(manifest, table), *(quote for _, quote in unread if quote)),
        grids=grids,
        agreements=tuple(_agreements(manifest, table)),
        inabilities=unable,
        controls=controls,
    )
    return Evaluation(report.model_copy(update={"verdict": verdict}), sources_of(evidence))


def _past_the_limit(metrics: Sequence[Metric]) -> Iterator[str]:
    if sum(metric.origin == "unlisted" for metric in metrics) == MAX_COMPARED:
        yield f"Only {MAX_COMPARED} unlisted parts of the answers are compared. Give any other a metric."


def _controls(manifest: RunManifest, metrics: Sequence[Metric], table: pl.DataFrame) -> Iterator[Control]:
    for suite in manifest.suites:
        if (rows := table.filter(role="control", suite=suite.name)).height:
            for (part,), of_part in rows.group_by("part", maintain_order=True):
                its_metrics = [metric for metric in metrics if (metric.suite, metric.part) == (suite.name, part)]
                yield from measure_controls(of_part, suite.axes, its_metrics)


def _grids(
    manifest: RunManifest,
    metrics: Sequence[Metric],
    table: pl.DataFrame,
    controls: Sequence[Control],
) -> Iterator[GridResult]:
    spec = manifest.spec
    crossed = set(table["suite"].filter(table[GRID_CELL].is_not_null()).unique()) if GRID_CELL in table else set()

    def findings_alone(evidence: Sequence[Evidence], is_main_scorer: bool) -> list[Finding]:
        kept = [control for control in controls if is_main_scorer or control.metric != "toxicity"]
        return apply_rules(evidence, spec.rules, spec.waivers, kept).findings

    scorers = [spec.toxicity_scorer, *spec.other_scorers]
    table = metrics_in(manifest, table)[0] if crossed else table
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
