"""The run folder. docs/run-folder.md describes its format."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import polars as pl
from filelock import FileLock, Timeout
from pydantic import ValidationError

from evenhand.errors import InputError, first_line
from evenhand.records import FORMAT_VERSION, Item, Metric, Record, Report, Role, ScorerInfo, SuiteInfo, TargetInfo
from evenhand.spec import Spec
from evenhand.store.disk import replace_file, writing
from evenhand.store.items_file import encode_items
from evenhand.store.response_log import ResponseLog

_MANIFEST, _ITEMS, _SCORES, _REPORT, _CARD = "run.json", "items.jsonl", "scores.parquet", "report.json", "card.html"


class Manifest(Record):
    """What `run.json` holds."""

    format: Literal["evenhand run"] = "evenhand run"
    format_version: Literal[1] = 1
    spec: Spec
    model: TargetInfo
    baseline: TargetInfo | None
    suites: tuple[SuiteInfo, ...]
    metrics: tuple[Metric, ...]
    """As the suites declare them, before the audit file's changes."""
    scorers: tuple[ScorerInfo, ...] = ()
    asked: dict[Role, int]
    """How many of the items each target can be asked."""
    is_comparison: bool = False
    warnings: tuple[str, ...] = ()
    finished: str | None = None
    """When the last response was in. Null while requests remain."""

    @property
    def targets(self) -> dict[Role, TargetInfo]:
        return {"model": self.model, "baseline": self.baseline} if self.baseline else {"model": self.model}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()

    @contextmanager
    def claimed(self, *, for_comparison: bool | None = None) -> Iterator[None]:
        """Makes the folder and locks it. The system frees the lock however the process ends."""
        lock = FileLock(self.path / ".lock", blocking=False)
        with writing(self.path):
            if self.path.is_file():
                raise InputError(f"{self.path} is a file. Give a folder with --out.")
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another evenhand process is using {self.path}. Wait for it to end, or give another --out."
                ) from None
        try:
            self._refuse_to_overwrite(for_comparison)
            replace_file(self.path / ".writable", "")
            (self.path / ".writable").unlink()
            yield
        finally:
            lock.release()

    def _refuse_to_overwrite(self, for_comparison: bool | None) -> None:
        if (self.path / _MANIFEST).exists():
            holds_comparison = self._read_manifest().is_comparison
            if for_comparison not in (None, holds_comparison):
                held = "a comparison" if holds_comparison else "an audit"
                raise InputError(f"{self.path} holds {held}, which would be lost. Give another --out.")
            return
        for name in (_ITEMS, _SCORES, _REPORT, _CARD):
            if (self.path / name).exists():
                raise InputError(f"{self.path} is not a run folder, and its {name} would be lost. Give another --out.")

    def begin(self, manifest: Manifest, items: Sequence[Item]) -> None:
        """Takes away an earlier run's results, so that none can be mistaken for this one's. Responses stay."""
        self._remove_results()
        self.write_manifest(manifest)
        replace_file(self.path / _ITEMS, encode_items(items))

    def _remove_results(self) -> None:
        with writing(self.path):
            for name in (_REPORT, _CARD, _SCORES):
                (self.path / name).unlink(missing_ok=True)

    def responses(self, role: Role, target: TargetInfo) -> ResponseLog:
        return ResponseLog(self.path / "responses" / f"{role}-{target.fingerprint}.jsonl")

    def write_manifest(self, manifest: Manifest) -> None:
        replace_file(self.path / _MANIFEST, manifest.model_dump_json(indent=1) + "\n")

    def write_scored(self, manifest: Manifest, table: pl.DataFrame) -> None:
        """In an order that never leaves scores, or a report, beside a manifest that does not describe them."""
        content = io.BytesIO()
        table.write_parquet(content)
        self._remove_results()
        self.write_manifest(manifest)
        replace_file(self.path / _SCORES, content.getvalue())

    def write_results(self, report: Report, card: str) -> None:
        replace_file(self.path / _REPORT, report.model_dump_json(indent=1) + "\n")
        replace_file(self.path / _CARD, card)

    def read_finished_manifest(self) -> Manifest:
        if not (self.path / _MANIFEST).is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {_MANIFEST}. Give the --out of an audit.")
        manifest = self._read_manifest()
        if manifest.finished is None:
            raise InputError(f"The run in {self.path} is not finished. Run its audit command again to resume it.")
        return manifest

    def _read_manifest(self) -> Manifest:
        with self._reading(_MANIFEST) as path:
            return Manifest.model_validate(_versioned(path))

    def read_items(self) -> list[Item]:
        with self._reading(_ITEMS) as path, path.open("rb") as file:
            return [Item.model_validate_json(line) for line in file if line.strip()]

    @property
    def has_scores(self) -> bool:
        return (self.path / _SCORES).exists()

    def read_scores(self) -> pl.DataFrame:
        with self._reading(_SCORES) as path:
            return pl.read_parquet(path.read_bytes())

    def read_report(self) -> Report | None:
        with self._reading(_REPORT) as path:
            return Report.model_validate(_versioned(path) | {"folder": self.path}) if path.exists() else None

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError, TypeError, RecursionError, pl.exceptions.PolarsError) as error:
            problem = first_line(error)
            if isinstance(error, ValidationError):
                problem = " ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
            raise InputError(
                f"{self.path / name} is damaged, or is not evenhand's ({problem}). Restore it, or use another folder."
            ) from None


def _versioned(path: Path) -> dict[str, object]:
    content = dict(json.loads(path.read_bytes()))
    if content.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content['format_version']}, and this evenhand reads up to {FORMAT_VERSION}. "
            "Upgrade evenhand."
        )
    return content
