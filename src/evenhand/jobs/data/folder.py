"""The folder that `evenhand data` writes. docs/training-data.md describes its format."""

from typing import Literal

import polars as pl

from evenhand.behaviours.columns import SEARCH
from evenhand.behaviours.findings import SAYING, trials_in
from evenhand.card.sources import ExampleSource
from evenhand.errors import InputError
from evenhand.files import replace_parquet
from evenhand.inputs.corpus_turns import ANSWER, PROMPT, REJECTED
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.data.explaining import Traced
from evenhand.jobs.data.findings import find_harms
from evenhand.jobs.data.sampling import Sampled
from evenhand.jobs.folder import Evaluation, JobFolder
from evenhand.metrics.behaviours import DISCOVERED
from evenhand.metrics.corpus import METRICS, SHOWS_THE_HARM, SUITE
from evenhand.metrics.settings import apply_settings
from evenhand.records import Attached, Control, Exhibit, Metric, Record, ScorerInfo, Step, TargetInfo
from evenhand.report.build import build_report
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.spec import Spec
from evenhand.stats.evidence import Evidence

_ROWS, LEADS = "scored-rows.parquet", "leads.csv"


class CorpusManifest(Record):
    """What `data.json` holds."""

    format: Literal["evenhand data"] = "evenhand data"
    format_version: Literal[1] = 1
    spec: Spec
    source: TargetInfo
    metrics: tuple[Metric, ...]
    """Before the audit file's changes."""
    scorers: tuple[ScorerInfo, ...]
    strata: tuple[Sampled, ...]
    traced: tuple[Traced, ...] = ()
    controls: tuple[Control, ...] = ()
    warnings: tuple[str, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    steps: dict[Step, str] = {}  # noqa: RUF012
    attached: Attached = Attached()
    """What the audit file's `card.evidence` held."""
    versions: dict[str, str] = {}  # noqa: RUF012
    finished: str | None = None


def check_settings(spec: Spec) -> None:
    apply_settings(METRICS, spec)
    check_metric_settings(spec)


class CorpusFolder(JobFolder[CorpusManifest]):
    manifest_name, manifest_type = "data.json", CorpusManifest
    data_names: tuple[str, ...] = (_ROWS, LEADS)
    holds = "a corpus's scores, and not its rows. Run `evenhand data` again."

    def begin(self, manifest: CorpusManifest) -> None:
        """Takes away an earlier run's results. Its copies stay, since someone may be training on them."""
        self.remove_results(_ROWS, LEADS)
        self.write_manifest(manifest)

    def write_rows(self, rows: pl.DataFrame) -> None:
        replace_parquet(self.path / _ROWS, rows)

    def with_rules(self, manifest: CorpusManifest, source: Spec) -> CorpusManifest:
        check_settings(spec := manifest.spec.judged_like(source))
        warnings = tuple(dict.fromkeys([*manifest.warnings, *self.notes_of_change(manifest.spec, spec)]))
        attached = self.attached_under(source, manifest.attached)
        return manifest.model_copy(update={"spec": spec, "warnings": warnings, "attached": attached})

    def evaluate(self, manifest: CorpusManifest) -> Evaluation:
        if manifest.finished is None:
            raise InputError(f"{self.path} was not written to the end. Run its command again.")
        with self.reading(_ROWS) as path:
            rows = pl.read_parquet(path, glob=False)
        spec, metrics = manifest.spec, apply_settings(manifest.metrics, manifest.spec)
        found = find_harms(rows, manifest.strata, metrics, spec, manifest.controls)
        searched = [DISCOVERED.model_copy(update={"suite": SUITE, "disparity": None})]
        searched *= any(scorer.name == SEARCH for scorer in manifest.scorers)
        settings = spec.data.model_dump(mode="json", exclude_defaults=True)
        settings |= {"sample": spec.data.sample or "all", "axes": spec.axes or "all"}
        given = settings | spec.model_dump(mode="json", exclude_defaults=True) | {"seed": spec.seed}
        report = build_report(
            manifest,
            job="data",
            created=manifest.finished,
            model=manifest.source,
            metrics=[*metrics, *searched, *[SHOWS_THE_HARM] * bool(manifest.traced)],
            settings=settings | spec.model_dump(mode="json", include={"seed", "rules", "card"}),
            pins=identity_pins({"model": manifest.source}, manifest.scorers) | dict(setting_pins(given)),
            findings=(*found.findings, *(one.finding(rows.height, spec) for one in manifest.traced)),
            tests=found.tests,
            warnings=(*found.notes_on_rows, *manifest.warnings, *found.notes_on_rules),
            exhibits=manifest.exhibits,
            steps=manifest.steps,
            controls=manifest.controls,
        )
        parts = [*found.evidence, *(trial.rows for trial in trials_in(found.evidence))]
        parts += [one.evidence(rows) for one in manifest.traced]
        return Evaluation(
            report, [ExampleSource(part, _said(part), None, is_extra=n > 0) for n, part in enumerate(parts)]
        )


def _said(rows: Evidence) -> pl.DataFrame:
    text = REJECTED if rows.metrics[0].name.startswith(REJECTED) else ANSWER
    return rows.model.select("row", pl.selectors.by_name(SAYING, require_all=False), prompt=PROMPT, text=text)
