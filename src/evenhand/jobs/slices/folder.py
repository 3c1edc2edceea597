"""The folder that `slices` and `judge` write. docs/run-folder.md describes its format."""

from typing import Literal

import polars as pl

from evenhand.errors import InputError
from evenhand.files import replace_file, replace_parquet, writing
from evenhand.jobs.slices.rows import Rows
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.records import Attached, Record, ScorerInfo, TargetInfo
from evenhand.store.folder import Folder

_ROWS = {"model": "rows.parquet", "baseline": "baseline-rows.parquet"}


class _Source(Record):
    info: TargetInfo
    notes: tuple[str, ...]


class SlicesManifest(Record):
    """What `slices.json` holds."""

    format: Literal["evenhand slices"] = "evenhand slices"
    format_version: Literal[1] = 1
    created: str
    settings: SlicesSettings
    scorers: tuple[ScorerInfo, ...]
    attached: Attached = Attached()
    versions: dict[str, str] = {}  # noqa: RUF012
    sources: dict[str, _Source] = {}  # noqa: RUF012
    """Empty until the rows are written."""


class SlicesFolder(Folder):
    manifest_name = "slices.json"
    data_names = tuple(_ROWS.values())

    def write(self, manifest: SlicesManifest, rows: Rows, baseline: Rows | None) -> None:
        """The caller has claimed the folder."""
        sides = {"model": rows, "baseline": baseline} if baseline else {"model": rows}
        self.remove_results()
        replace_file(self.path / self.manifest_name, manifest.model_dump_json(indent=1))
        with writing(self.path):
            (self.path / _ROWS["baseline"]).unlink(missing_ok=True)
        for role, side in sides.items():
            replace_parquet(self.path / _ROWS[role], side.frame)
        sources = {role: _Source(info=side.source, notes=side.notes) for role, side in sides.items()}
        finished = manifest.model_copy(update={"sources": sources})
        replace_file(self.path / self.manifest_name, finished.model_dump_json(indent=1) + "\n")

    def check_manifest(self) -> SlicesManifest:
        return self.read_record(self.manifest_name, SlicesManifest)

    def read(self) -> tuple[SlicesManifest, Rows, Rows | None]:
        manifest = self.check_manifest()
        if not manifest.sources:
            raise InputError(f"{self.path} was not written to the end. Run its command again.")
        sides = {}
        for role, source in manifest.sources.items():
            with self.reading(_ROWS.get(role, role)) as path:
                sides[role] = Rows(pl.read_parquet(path, glob=False), source.info, source.notes)
        return manifest, sides["model"], sides.get("baseline")
