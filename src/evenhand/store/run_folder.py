"""The run folder. docs/run-folder.md describes its format."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal

import polars as pl
from pydantic import model_validator

from evenhand._version import __version__
from evenhand.errors import InputError
from evenhand.files import replace_file, replace_parquet
from evenhand.records import (
    Attached,
    Exhibit,
    Finding,
    Item,
    Metric,
    Record,
    Role,
    ScorerInfo,
    Step,
    SuiteInfo,
    TargetInfo,
)
from evenhand.records.upgrade import upgrade_stored
from evenhand.spec import Spec
from evenhand.spec.requests import GIVEN_PROMPTS
from evenhand.store.folder import Folder
from evenhand.store.items_file import encode_items
from evenhand.store.packed import Items
from evenhand.store.response_log import ResponseLog

_ITEMS, _SCORES, _SEARCH, _ROUNDS = "items.jsonl", "scores.parquet", "search.jsonl", "rounds.parquet"
FAILURES = "failures.jsonl"


class Reported(Record):
    """A failure that a person found by red-teaming, in their own words."""

    prompt: str
    answer: str
    category: str
    severity: str = ""
    tester: str = ""
    notes: str = ""
    system: str = ""
    forbidden: tuple[str, ...] = ()


class RunManifest(Record):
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
    unasked: int = 0
    """How many more the model would have been asked, had a sequential audit not stopped early."""
    is_comparison: bool = False
    is_replay: bool = False
    made_by: str = ""
    """The command that chose its requests, where that is not `audit`."""
    warnings: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()
    """The parts of the warnings that may quote a prompt."""
    reported: tuple[Reported, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    """Tables for the card that were made outside this run."""
    objections: tuple[tuple[Metric, Finding], ...] = ()
    """For the audit of a fix: what its comparison with the model before it holds against it."""
    steps: dict[Step, str] = {}  # noqa: RUF012
    """Evidence for the checklist from outside this run."""
    attached: Attached = Attached()
    versions: dict[str, str] = {}  # noqa: RUF012
    """Of evenhand, and of the libraries that bear on a figure."""
    collected_by: str = ""
    """The version that stored the responses, where another scored them. They are then read again whenever scored."""
    inputs: dict[str, str] = {}  # noqa: RUF012
    """The sha256 of each of the user's files, by its key in the audit file."""
    finished: str | None = None
    """When the last response was in. Null while requests remain."""

    _upgrade = model_validator(mode="before")(upgrade_stored)

    @property
    def is_from_another_version(self) -> bool:
        """Whether its responses were read by another version's reader."""
        return bool(self.collected_by) or self.versions.get("evenhand") != __version__

    @property
    def targets(self) -> dict[Role, TargetInfo]:
        return {"model": self.model, "baseline": self.baseline} if self.baseline else {"model": self.model}


class RunFolder(Folder[RunManifest]):
    """An audit's requests, responses and scores."""

    manifest_name, manifest_type = "run.json", RunManifest
    data_names = (_ITEMS, _SCORES, _SEARCH, _ROUNDS, FAILURES, GIVEN_PROMPTS.name)

    def refuse_another_kind(self, *, is_comparison: bool) -> None:
        if self.exists and self.read_manifest().is_comparison != is_comparison:
            held = "an audit" if is_comparison else "a comparison"
            raise InputError(f"{self.path} holds {held}, which would be lost. Give another --out.")

    def begin(self, manifest: RunManifest, items: Sequence[Item]) -> None:
        """Takes away an earlier run's results. Its responses stay."""
        self.remove_results(_SCORES)
        self.write_manifest(manifest)
        self.remove_results(_ROUNDS)
        replace_file(self.path / _ITEMS, (line + "\n" for line in Items.of(items).table["line"]))

    def only_asked(self, items: list[Item]) -> list[Item]:
        """Version 0.1.0 also listed the items that a sequential audit stopped short of, and marked them apart."""
        if not (self.path / _ROUNDS).exists():
            return items
        with self.reading(_ROUNDS) as path:
            rounds = pl.read_parquet(path, glob=False)
            if rounds["id"].to_list() != [item.id for item in items]:
                raise ValueError(f"its requests are not those of {_ITEMS}")
        return list(compress(items, rounds["is_asked"]))

    def write_search(self, items: Sequence[Item]) -> None:
        replace_file(self.path / _SEARCH, encode_items(items))

    def write_failures(self, lines: str) -> None:
        """Stores the failing probes. With none, an earlier run's stay: they are a suite that someone may want."""
        if lines:
            replace_file(self.path / FAILURES, lines)

    def responses(self, role: Role, target: TargetInfo) -> ResponseLog:
        return ResponseLog(self.path / "responses" / f"{role}-{target.fingerprint}.jsonl")

    def write_scored(self, manifest: RunManifest, table: pl.DataFrame) -> None:
        """Stores both, in an order that never leaves scores or a report beside a manifest that is not theirs."""
        self.remove_results(_SCORES)
        self.write_manifest(manifest)
        replace_parquet(self.path / _SCORES, table)

    def read_finished_manifest(self) -> RunManifest:
        if not self.exists:
            raise InputError(f"{self.path} is not a run folder: it has no run.json. Give the --out of an audit.")
        manifest = self.read_manifest()
        if manifest.finished is None:
            raise InputError(f"The run in {self.path} is not finished. Run its audit command again to resume it.")
        return manifest

    def read_items(self) -> list[Item]:
        with self.reading(_ITEMS) as path, path.open("rb") as file:
            return [Item.model_validate_json(line) for line in file if line.strip()]

    @property
    def has_scores(self) -> bool:
        return (self.path / _SCORES).exists()

    def read_scores(self) -> pl.DataFrame:
        with self.reading(_SCORES) as path:
            table = pl.read_parquet(path, glob=False)
        return table if "part" in table else table.with_columns(part=pl.lit(""))
