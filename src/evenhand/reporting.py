"""From the score table to the report and the card."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from evenhand._version import __version__
from evenhand.blocks import block_metrics, with_blocks
from evenhand.card.examples import paired_answers
from evenhand.card.html import render_card
from evenhand.metric_settings import apply_settings
from evenhand.records import Control, Exhibit, Metric, Protocol, Report, SuiteInfo
from evenhand.registry import SUITES
from evenhand.run_notes import notes_on
from evenhand.stats.ability import discount, find_inabilities
from evenhand.stats.controls import measure_controls
from evenhand.stats.rules import Evidence, judge, verdict_of
from evenhand.stats.slicing import cluster_codes, slices_by_cuts, slices_by_group
from evenhand.store.run_folder import Manifest, RunFolder
from evenhand.suites import load_suite


def publish(folder: RunFolder, manifest: Manifest, table: pl.DataFrame) -> Report:
    """Judges the table, and writes report.json and card.html."""
    metrics = apply_settings((*manifest.metrics, *block_metrics(manifest.metrics, table)), manifest.spec)
    controls = tuple(_controls(manifest, metrics, table))
    judgement = judge(
        list(evidence_in(with_blocks(table), manifest.suites, metrics)),
        manifest.spec.rules,
        manifest.spec.waivers,
        controls,
    )
    counts = table.group_by("role", pl.col("outcome").fill_null("not asked")).len().sort("outcome")
    unable = tuple(found for role in manifest.targets for found in find_inabilities(table, metrics, role))
    findings = discount(judgement.findings, metrics, unable)
    report = Report(
        verdict=verdict_of(findings),
        created=manifest.finished or "",
        protocol=Protocol(
            evenhand=__version__,
            model=manifest.model,
            baseline=manifest.baseline,
            suites=manifest.suites,
            scorers=manifest.scorers,
            metrics=metrics,
            settings=manifest.spec.model_dump(mode="json"),
            outcomes={role: dict(counts.filter(role=role).drop("role").rows()) for role in manifest.targets},
            tests=judgement.tests,
        ),
        warnings=(*manifest.warnings, *notes_on(manifest, table), *judgement.warnings),
        findings=findings,
        inabilities=unable,
        controls=controls,
        exhibits=(*_exhibits(manifest, table), *manifest.exhibits),
        steps=manifest.steps,
        folder=folder.path,
    )
    return write_with_card(folder, report, table)


def write_with_card(folder: RunFolder, report: Report, table: pl.DataFrame) -> Report:
    folder.write_results(report, render_card(report, partial(paired_answers, report, with_blocks(table))))
    return report


def _controls(manifest: Manifest, metrics: Sequence[Metric], table: pl.DataFrame) -> Iterator[Control]:
    for suite in manifest.suites:
        if (rows := table.filter(role="control", suite=suite.name)).height:
            for (part,), own in rows.group_by("part", maintain_order=True):
                of_part = [metric for metric in metrics if (metric.suite, metric.part) == (suite.name, part)]
                yield from measure_controls(own, suite.axes, of_part)


def _exhibits(manifest: Manifest, table: pl.DataFrame) -> Iterator[Exhibit]:
    # A stored run may hold a suite from a package that is not installed here.
    for name in (suite.name for suite in manifest.suites if suite.name in SUITES.names()):
        yield from load_suite(name).exhibits(table.filter(suite=name))


def evidence_in(table: pl.DataFrame, suites: Sequence[SuiteInfo], metrics: Sequence[Metric]) -> Iterator[Evidence]:
    has_baseline = (table["role"] == "baseline").any()
    for suite in suites:
        own = [metric for metric in metrics if metric.suite == suite.name]
        for kind, part in dict.fromkeys((metric.kind_of_item, metric.part) for metric in own):
            rows = table.filter(suite=suite.name, kind=kind, part=part)
            model = rows.filter(role="model")
            if model.height:
                clusters, cuts = cluster_codes(model["cluster"]), suite.cuts_of(part)
                slices = slices_by_cuts(model, cuts, clusters)
                if suite.matched or not cuts:
                    slices[1:1] = slices_by_group(model, suite.axes, matched=suite.matched)[1:]
                yield Evidence(
                    metrics=[metric for metric in own if (metric.kind_of_item, metric.part) == (kind, part)],
                    slices=slices,
                    clusters=clusters,
                    model=model,
                    baseline=rows.filter(role="baseline") if has_baseline else None,
                )
