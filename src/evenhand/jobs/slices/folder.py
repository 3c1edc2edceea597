"""The folder that `slices` and `judge` write. docs/run-folder.md describes its format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.files import replace_parquet, writing
from evenhand.jobs.folder import Evaluation, JobFolder
from evenhand.jobs.slices.report import evaluate_rows
from evenhand.jobs.slices.rows import Rows
from evenhand.jobs.slices.segments import difference_in
from evenhand.jobs.slices.settings import SlicesManifest, SlicesSettings, StoredTable
from evenhand.records import Report, ScorerInfo, now
from evenhand.report.evidence import attach
from evenhand.spec import Spec
from evenhand.store.versions import versions_in_use

_ROWS = {"model": "rows.parquet", "baseline": "baseline-rows.parquet"}


def report_on(
    rows: Rows,
    baseline: Rows | None,
    settings: SlicesSettings,
    out: str | PathLike[str] | None,
    scorers: Sequence[ScorerInfo] = (),
) -> Report:
    """Makes the report on a table's rows. Given `out`, it stores them there with the report and the card."""
    card = settings.spec.card
    if card.ratings:
        raise InputError("card.ratings are marks on an audit's answers. For a table's raters, use `evenhand judge`.")
    manifest = SlicesManifest(
        settings=settings, scorers=tuple(scorers), created=now(), attached=attach(card), versions=versions_in_use()
    )
    evaluation = evaluate_rows(manifest, rows, baseline)
    if not out:
        return evaluation.report
    folder = SlicesFolder(Path(out))
    with folder.claimed():
        folder.write_rows(manifest, rows, baseline)
        return folder.publish(*evaluation)


class SlicesFolder(JobFolder[SlicesManifest]):
    manifest_name = "slices.json"
    manifest_type = SlicesManifest
    data_names = tuple(_ROWS.values())
    holds = "a table's results, which have no responses to score again."

    def write_rows(self, manifest: SlicesManifest, rows: Rows, baseline: Rows | None) -> None:
        """Stores the rows in the claimed folder, and lists them in the manifest only once they are whole."""
        sides = {"model": rows, "baseline": baseline} if baseline else {"model": rows}
        self.remove_results()
        self.write_manifest(manifest)
        with writing(self.path):
            (self.path / _ROWS["baseline"]).unlink(missing_ok=True)
        for role, side in sides.items():
            replace_parquet(self.path / _ROWS[role], side.frame)
        sources = {role: StoredTable(info=side.source, notes=side.notes) for role, side in sides.items()}
        self.write_manifest(manifest.model_copy(update={"sources": sources}))

    def read_rows(self, manifest: SlicesManifest, role: str = "model") -> Rows:
        if role not in manifest.sources:
            raise InputError(f"{self.path} was not written to the end. Run its command again.")
        with self.reading(_ROWS[role]) as path:
            return Rows(pl.read_parquet(path, glob=False), manifest.sources[role].info, manifest.sources[role].notes)

    def evaluate(self, manifest: SlicesManifest) -> Evaluation:
        baseline = self.read_rows(manifest, "baseline") if "baseline" in manifest.sources else None
        return evaluate_rows(manifest, self.read_rows(manifest), baseline)

    def with_rules(self, manifest: SlicesManifest, source: Spec) -> SlicesManifest:
        settings, sources = manifest.settings.with_rules(source), dict(manifest.sources)
        if table := sources.get("model"):
            notes = (*table.notes, *self.notes_of_change(manifest.settings.spec, settings.spec))
            sources["model"] = StoredTable(info=table.info, notes=tuple(dict.fromkeys(notes)))
        attached = self.attached_under(source, manifest.attached)
        return manifest.model_copy(update={"settings": settings, "sources": sources, "attached": attached})

    def as_baseline(self, settings: SlicesSettings) -> Rows:
        """Returns the stored rows, if they were read as new ones are under `settings`."""
        manifest = self.read_manifest()
        rows = self.read_rows(manifest)
        if difference := difference_in(settings.definitions, manifest.settings.definitions, settings.by):
            raise InputError(
                f"These results cannot be compared with {self.path}: {difference}. "
                "Run the baseline's file again under the new definitions, or give that file as --baseline."
            )
        for name in ("score", "label", "prediction", "positive", "threshold", "id", "where", "skew"):
            new, old = (str(getattr(source, name)).casefold() for source in (settings, manifest.settings))
            if new != old:
                raise InputError(
                    f"{self.path} was made with another --{name} ({old}, not {new}), so it cannot be paired."
                )
        return rows

    def compare_with(self, baseline: "SlicesFolder", out: Path, rules_from: Spec | None) -> Report:
        """Holds these results against another folder's, and writes the comparison into `out`."""
        manifest = self.read_manifest()
        settings = manifest.settings.with_rules(rules_from) if rules_from else manifest.settings
        rows, earlier = self.read_rows(manifest), baseline.as_baseline(settings)
        if not settings.id:
            raise InputError("Results are paired row by row, so both must have been made with --id COL.")
        return report_on(rows, earlier, settings, out, manifest.scorers)
