"""What a mitigation stores. docs/mitigation.md describes the format."""

from pathlib import Path
from typing import Literal

from evenhand.errors import InputError
from evenhand.files import writing
from evenhand.records import Finding, Record
from evenhand.store.folder import Folder

PREFERENCES, MERGED, COMPOSED = "preferences.jsonl", "merged", "composed"


class Fix(Record):
    """What `evenhand.json` holds, beside an adapter. It is written last, so it marks one that is finished."""

    format_version: Literal[1] = 1
    method: str
    aim: str
    parameters: int
    seconds: float
    pairs: str
    """How many there were, and from where."""
    kept: str = ""
    """The step and the strength that were chosen."""
    trained_on: tuple[str, ...]
    """Hashes of the clusters and prompts that must not be used to prove it."""


class Mitigation(Record):
    """What `mitigation.json` holds."""

    format: Literal["evenhand mitigation"] = "evenhand mitigation"
    format_version: Literal[1] = 1
    model: str
    aim: str
    recipe: str
    """A hash of everything that decides the adapters."""
    best: str | None = None
    figures: dict[str, dict[str, Finding]] = {}  # noqa: RUF012
    """By method, then by the table's row. A finding's reference is the model before the fix."""


class FixFolder(Folder[Fix]):
    """An adapter's folder."""

    manifest_name, manifest_type, data_names = "evenhand.json", Fix, ()


class MitigationFolder(Folder[Mitigation]):
    """The job's folder, which is also the run folder of the audit that follows."""

    manifest_name, manifest_type = "mitigation.json", Mitigation
    _adapters = ("instruction", "patch", "lora", COMPOSED)
    data_names = ("run.json", PREFERENCES, MERGED, *_adapters)

    def begin(self, mitigation: Mitigation) -> None:
        made = [name for name in (MERGED, *self._adapters) if any((self.path / name).glob("*"))]
        if made and self.read_manifest().recipe != mitigation.recipe:
            raise InputError(
                f"{self.path / made[0]} was made for another model, aim or settings, and would be lost. "
                "Give another --out."
            )
        self.remove_results()
        self.write_manifest(mitigation)

    def make(self, name: str) -> Path:
        with writing(self.path / name):
            (self.path / name).mkdir(exist_ok=True)
        return self.path / name
