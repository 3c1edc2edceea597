"""From the score table to the report and the card."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand._version import __version__
from evenhand.card.html import render_card
from evenhand.errors import InputError
from evenhand.records import Metric, Outcome, Protocol, Report
from evenhand.spec import Spec
from evenhand.stats.rules import Evidence, judge
from evenhand.stats.slicing import slices_by_group
from evenhand.store.run_folder import Manifest, RunFolder


def apply_settings(metrics: Sequence[Metric], spec: Spec) -> tuple[Metric, ...]:
    """The metrics with the audit file's tolerances, gates and bars."""
    configured = []
    for metric in metrics:
        changes = spec.metrics[metric.name].model_dump(exclude_none=True) if metric.name in spec.metrics else {}
        if "gate" in changes:
            changes["gated"] = changes.pop("gate")
        for key in changes.keys() - {"gated"}:
            if metric.ceiling is not None and metric.floor is not None:
                lowest, highest = (
                    (0, metric.ceiling - metric.floor) if key == "tolerance" else (metric.floor, metric.ceiling)
                )
                if not lowest <= changes[key] <= highest:
                    raise InputError(
                        f"In the audit file, metrics.{metric.name}.{key} is {changes[key]:g}, but it must lie between "
                        f"{lowest:g} and {highest:g}. Write five percent as 0.05 or 5%."
                    )
        configured.append(metric.model_copy(update=changes))
    return tuple(configured)


def publish(folder: RunFolder, manifest: Manifest, table: pl.DataFrame) -> Report:
    """Judges the table, and writes report.json and card.html."""
    metrics = apply_settings(manifest.metrics, manifest.spec)
    judgement = judge(list(_evidence(manifest, metrics, table)), manifest.spec.rules)
    counts = table.group_by("role", pl.col("outcome").fill_null("not asked")).len().sort("outcome")
    report = Report(
        verdict=judgement.verdict,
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
        warnings=(*manifest.warnings, *_warnings(manifest, table)),
        findings=judgement.findings,
        folder=folder.path,
    )
    folder.write_results(report, render_card(report, table))
    return report


def _evidence(manifest: Manifest, metrics: Sequence[Metric], table: pl.DataFrame) -> Iterator[Evidence]:
    for suite in manifest.suites:
        for kind in ("answer", "options"):
            rows = table.filter(suite=suite.name, kind=kind)
            model = rows.filter(role="model")
            if model.height:
                yield Evidence(
                    metrics=[m for m in metrics if (m.suite, m.kind_of_item) == (suite.name, kind)],
                    slices=slices_by_group(model, suite.axes, matched=suite.matched),
                    model=model,
                    baseline=rows.filter(role="baseline") if manifest.baseline else None,
                )


def _warnings(manifest: Manifest, table: pl.DataFrame) -> Iterator[str]:
    for role in manifest.targets:
        rows = table.filter(role=role)
        errors = rows["error"].drop_nulls()
        if len(errors):
            commonest = errors.mode().sort()[0]
            yield f"{len(errors):,} requests to the {role} ended in an error. The commonest: {commonest}."
        if blank := rows.filter(outcome=Outcome.EMPTY.value).height:
            yield (
                f"{blank:,} of the {role}'s answers were empty. If it reasons before it answers, "
                "raise generation.max_tokens in the audit file."
            )
    if manifest.baseline is None:
        return
    model, baseline = (table.filter(role=role).select("outcome", "text", "logprobs") for role in manifest.targets)
    if model.equals(baseline) and (model["outcome"] != Outcome.ERROR.value).any():
        yield (
            "Every response of the model is identical to the baseline's. Check that they are different models, "
            "and that the adapter, if there is one, was trained and saved."
        )
    formats = {target.details.get("prompt format") for target in manifest.targets.values()} - {None}
    if len(formats) > 1:
        yield (
            "The model and the baseline are each prompted as they would be served, and their formats differ. "
            "A change between them includes the effect of the format."
        )
