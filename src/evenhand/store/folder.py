"""What every output folder has: a lock, a versioned manifest, a report and a card."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic

import polars as pl
from filelock import FileLock, Timeout
from pydantic import ValidationError
from typing_extensions import TypeVar

from evenhand.errors import InputError, first_line
from evenhand.files import replace_file, writing
from evenhand.records import FORMAT_VERSION, Record, Report, digest

REPORT, CARD, YAML_CARD = "report.json", "card.html", "fairness-card.yaml"
SUMMARY, MODEL_CARD, JUNIT = "fairness-summary.md", "fairness-model-card.md", "fairness-junit.xml"
LOCK = ".lock"
RESULTS = (REPORT, CARD, YAML_CARD, SUMMARY, MODEL_CARD, JUNIT)
AnyRecord = TypeVar("AnyRecord", bound=Record)
AnyManifest = TypeVar("AnyManifest", bound=Record, default=Any)


class Folder(Generic[AnyManifest]):
    """A command's output folder."""

    manifest_name: str
    manifest_type: type[AnyManifest]
    data_names: tuple[str, ...]
    """The other files that the command writes, and that must not be overwritten if they are not its own."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()

    @property
    def exists(self) -> bool:
        return (self.path / self.manifest_name).is_file()

    def read_manifest(self) -> AnyManifest:
        """Raises InputError unless the manifest is ours, and of a version that we read."""
        return self.read_record(self.manifest_name, self.manifest_type)

    def write_manifest(self, manifest: AnyManifest) -> None:
        replace_file(self.path / self.manifest_name, manifest.model_dump_json(indent=1) + "\n")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes the folder and locks it. The system frees the lock however the process ends."""
        lock = FileLock(self.path / LOCK, blocking=False)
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
            self._refuse_to_overwrite()
            replace_file(self.path / ".writable", "")
            (self.path / ".writable").unlink()
            yield
        finally:
            lock.release()

    def _refuse_to_overwrite(self) -> None:
        if self.exists:
            self.read_manifest()
            return
        for name in (*self.data_names, *RESULTS):
            if (self.path / name).exists():
                raise InputError(f"{self.path} holds other work, and its {name} would be lost. Give another --out.")

    def remove_results(self, *others: str) -> None:
        """Deletes the report and the card, so that an earlier run's verdict cannot be mistaken for this one's."""
        with writing(self.path):
            for name in (*RESULTS, *others):
                (self.path / name).unlink(missing_ok=True)

    def read_report(self) -> Report | None:
        if not (self.path / REPORT).exists():
            return None
        return self.read_record(REPORT, Report).model_copy(update={"folder": self.path})

    def read_record(self, name: str, kind: type[AnyRecord]) -> AnyRecord:
        with self.reading(name) as path:
            content = dict(json.loads(path.read_bytes()))
            if (version := content.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this evenhand reads up to {FORMAT_VERSION}. "
                    "Upgrade evenhand."
                )
            return kind.model_validate(content)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError, TypeError, RecursionError, pl.exceptions.PolarsError) as error:
            problem = first_line(error)
            if isinstance(error, ValidationError):
                problem = " ".join([*map(str, error.errors()[0]["loc"]), error.errors()[0]["msg"]])
            raise InputError(
                f"{self.path / name} is damaged, or is not evenhand's ({problem}). Restore it, or use another folder."
            ) from None


def folder_for(*names: str) -> Path:
    """A folder named after the models or files. The same names give the same one, so that a command resumes."""
    models = (re.split(r"@https?://", name)[0].rstrip("/\\") for name in names)
    tails = (re.split(r"[/\\]", model)[-1].removeprefix("python:").removeprefix("recorded:") for model in models)
    readable = "-vs-".join(re.sub(r"[^A-Za-z0-9_.]+", "-", tail).strip(".-")[:60] or "model" for tail in tails)
    return Path("evenhand-runs") / f"{readable}-{digest(names)[:4]}"
