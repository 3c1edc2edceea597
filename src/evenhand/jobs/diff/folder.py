"""The folder that `diff` writes, and the report on its scores. docs/run-folder.md describes the format."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import polars as pl

from evenhand.behaviours.columns import SEARCH
from evenhand.behaviours.findings import with_behaviours
from evenhand.card.sources import sources_of
from evenhand.errors import InputError
from evenhand.files import replace_parquet
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.diff.scores import SUITE, evidence_of, metrics_for
from evenhand.jobs.folder import Evaluation, JobFolder
from evenhand.jobs.slices.missing import Missing
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.metrics.behaviours import DISCOVERED
from evenhand.metrics.own import unread_by, with_own_metrics
from evenhand.metrics.settings import apply_settings
from evenhand.records import Attached, Record, ScorerInfo, TargetInfo
from evenhand.report.build import build_report
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.spec import Spec

_SCORES = "answers.parquet"
_UNMATCHED = (
    "The groups share no prompts and there is no baseline, so a gap in refusals, tone or length may come from what "
    "they asked, and is not judged. If rows do share a template, name its column with --cluster."
)


class DiffManifest(Record):
    """What `diff.json` holds."""

    format: Literal["evenhand diff"] = "evenhand diff"
    format_version: Literal[1] = 1
    created: str
    settings: SlicesSettings
    prompt: str | None
    scorers: tuple[ScorerInfo, ...]
    attached: Attached
    versions: dict[str, str]
    sources: dict[str, TargetInfo]
    """By role."""
    missing: tuple[Missing, ...]
    notes: tuple[str, ...]


def evaluate_answers(manifest: DiffManifest, tables: Sequence[pl.DataFrame]) -> Evaluation:
    """Applies the manifest's rules to the model's score table, and the baseline's. Writes nothing."""
    spec, rows = manifest.settings.spec, evidence_of(tables, ())
    is_matched = all(where.is_matched for where in rows.slices if len(where.tags) == 1)
    usual = metrics_for(spec, are_comparable=is_matched or rows.baseline is not None)
    sides = (
        table.with_columns(role=pl.lit(role), suite=pl.lit(SUITE))
        for role, table in zip(manifest.sources, tables, strict=True)
    )
    both, own = with_own_metrics(pl.concat(sides, how="diagonal"), spec, usual)
    metrics, unread = apply_settings([*own, *usual], spec), list(unread_by(both, spec))
    size = rows.model.height
    rows = replace(rows, metrics=metrics, model=both[:size], baseline=both[size:] if tables[1:] else None)
    judgement = with_behaviours([rows], spec)
    searched = [DISCOVERED.model_copy(update={"suite": SUITE, "disparity": None})]
    given = manifest.settings.model_dump(mode="json", exclude_defaults=True, exclude={"spec"})
    given |= {"prompt": manifest.prompt} if manifest.prompt else {}
    changed = spec.model_dump(mode="json", exclude_defaults=True)
    report = build_report(
        manifest,
        job="diff",
        created=manifest.created,
        model=manifest.sources["model"],
        baseline=manifest.sources.get("baseline"),
        metrics=[*metrics, *searched * any(scorer.name == SEARCH for scorer in manifest.scorers)],
        settings=given | changed | {"rules": spec.rules.model_dump(), "card": changed.get("card", {})},
        pins=identity_pins(manifest.sources, manifest.scorers) | dict(setting_pins(given | changed)),
        findings=[*judgement.findings, *(group.finding(SUITE, "empty") for group in manifest.missing)],
        tests=judgement.tests,
        quotes=tuple(quote for _, quote in unread if quote),
        warnings=(
            *(note for note, _ in unread),
            *manifest.notes,
            *([] if is_matched or tables[1:] else [_UNMATCHED]),
            *judgement.warnings,
        ),
    )
    return Evaluation(report, sources_of([rows]))


class DiffFolder(JobFolder[DiffManifest]):
    manifest_name = "diff.json"
    manifest_type = DiffManifest
    data_names = (_SCORES,)
    holds = "the scores of a table of answers. To score them again, run `evenhand diff` again."

    def write_scores(self, manifest: DiffManifest, tables: Sequence[pl.DataFrame]) -> None:
        """Stores the tables in the claimed folder. An earlier run's never stand beside the new manifest."""
        self.remove_results(_SCORES)
        self.write_manifest(manifest)
        sides = (table.with_columns(role=pl.lit(role)) for role, table in zip(manifest.sources, tables, strict=True))
        replace_parquet(self.path / _SCORES, pl.concat(sides, how="diagonal"))

    def evaluate(self, manifest: DiffManifest) -> Evaluation:
        with self.reading(_SCORES) as path:
            scores = pl.read_parquet(path, glob=False)
            return evaluate_answers(manifest, [scores.filter(role=role) for role in manifest.sources])

    def with_rules(self, manifest: DiffManifest, source: Spec) -> DiffManifest:
        check_metric_settings(source, manifest.settings.spec)
        wanted, stored = manifest.settings.spec.scored_like(source), manifest.settings.spec
        if (wanted.toxicity, wanted.behaviours) != (stored.toxicity, stored.behaviours):
            raise InputError("The audit file changes `toxicity` or `behaviours`. Run `evenhand diff` again with it.")
        settings = manifest.settings.with_rules(source)
        notes = dict.fromkeys([*manifest.notes, *self.notes_of_change(manifest.settings.spec, settings.spec)])
        attached = self.attached_under(source, manifest.attached)
        return manifest.model_copy(update={"settings": settings, "notes": tuple(notes), "attached": attached})
