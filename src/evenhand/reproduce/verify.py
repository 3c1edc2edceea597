"""`evenhand card --verify`: every figure worked out again from the stored responses, and held against the files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from evenhand.card.examples import Source
from evenhand.card.files import card_files, drawing_code
from evenhand.errors import InputError
from evenhand.gate.flow import judge_stored
from evenhand.gate.folder import GateFolder
from evenhand.progress import Progress
from evenhand.records import Report, digest
from evenhand.reporting import make_report, sources_of
from evenhand.reproduce.differences import TOLERANCE, are_same, changed_findings
from evenhand.reproduce.permissions import Allowed
from evenhand.reproduce.pins import changed_pins
from evenhand.store.folder import REPORT
from evenhand.store.run_folder import RunFolder
from evenhand.stored_runs import LostResponses, score_again

_SIDES = (f"in {REPORT}", "recomputed")
_OTHER_FIGURES = ("controls", "inabilities", "grids", "agreements")


@dataclass(frozen=True)
class Verification:
    report: Report
    problems: list[str]
    notes: list[str]


def verify(run: Path, allowed: Allowed, progress: Progress | None = None) -> Verification:
    """Writes nothing."""
    gate, folder = GateFolder(run), RunFolder(run)
    manifest = None if gate.exists else folder.read_finished_manifest()
    if (stored := folder.read_report()) is None:
        raise InputError(f"{run} has no {REPORT} to verify. `evenhand card {run}` writes one.")
    problems: list[str] = []
    if manifest is None:
        fresh, sources = judge_stored(gate)
    else:
        allowed.check([manifest.spec.toxicity_scorer, *manifest.spec.other_scorers])
        items = folder.read_items()
        for suite in manifest.suites:
            if digest([item.key for item in items if item.suite == suite.name]) != suite.items_hash:
                problems.append(f"The requests of {suite.name} in items.jsonl are not those that were pinned")
        try:
            rescored, table = score_again(folder, manifest, progress)
        except LostResponses as lost:
            return Verification(stored, [*problems, str(lost)], [])
        fresh, scores = make_report(rescored, table), folder.read_scores() if folder.has_scores else table
        problems += _changed_scores(scores, table)
        sources = [] if problems else sources_of(stored, scores)
    problems = [*_changed_protocol(stored, fresh), *problems, *_changed_figures(stored, fresh)]
    notes = ["This run has no hashes of its responses, so an edit shows only if it moves a figure."] * bool(
        manifest and not stored.protocol.responses
    )
    if stored.drawn_by != drawing_code():
        notes.append(
            f"Another release drew the card's files, so only {REPORT} was checked. `evenhand card RUN` redraws them."
        )
    elif not problems:
        problems += _changed_files(folder.path, stored, sources)
    return Verification(stored, problems, notes)


def _changed_protocol(stored: Report, fresh: Report) -> Iterator[str]:
    before, after = stored.protocol, fresh.protocol
    for key in changed_pins(before.responses, after.responses) if before.responses else ():
        role, suite, kind = key.split(".")[0], key.partition(".")[2].rpartition(".")[0], key.rpartition(".")[2]
        yield f"The {role}'s {kind} in {suite} are not those that the report was made from"
    if before.pins:
        for key, (old, new) in changed_pins(before.pins, after.pins).items():
            yield f"{key}: {old} {_SIDES[0]}; {new} now"
        if digest(before.pins) != before.fingerprint:
            yield "The pins do not give the protocol fingerprint"
    for name in ("model", "baseline", "outcomes", "tests"):
        if getattr(before, name) != getattr(after, name):
            yield f"The protocol's {name} in {REPORT} is not the run's"


def _changed_figures(stored: Report, fresh: Report) -> Iterator[str]:
    before, after = stored.model_dump(mode="json", exclude_unset=True), fresh.model_dump(mode="json")
    # A waiver that has expired since changes a status, and no figure.
    lapsed = False
    for old, new in zip(before["findings"], after["findings"], strict=False):
        if old.get("waiver") and stored.created[:10] <= old["waiver"].get("expires", "") < date.today().isoformat():
            lapsed = lapsed or (new["reason"] or "").startswith("its waiver expired")
            new |= {key: old[key] for key in ("status", "waiver", "reason") if lapsed}
    if stored.verdict != fresh.verdict and not lapsed:
        yield f"The verdict is {stored.verdict} {_SIDES[0]}, and {fresh.verdict} {_SIDES[1]}"
    # Wording may change between releases.
    findings = [{key: value for key, value in own.items() if key != "reason"} for own in before["findings"]]
    yield from changed_findings(findings, after["findings"], _SIDES)
    for name in (name for name in _OTHER_FIGURES if name in before and not (lapsed and name == "grids")):
        if not are_same(before[name], after[name]):
            yield f"The {name} in {REPORT} are not those recomputed"
    if not are_same(*([own["rows"] for own in side.get("exhibits", [])] for side in (before, after))):
        yield f"A table among the exhibits in {REPORT} is not the one recomputed"


def _changed_scores(stored: pl.DataFrame, fresh: pl.DataFrame) -> Iterator[str]:
    shared = [name for name in stored.columns if name in fresh]
    sides = (side.filter(pl.col("role") != "control")[shared] for side in (stored, fresh))
    try:
        assert_frame_equal(next(sides), next(sides), check_dtypes=False, check_row_order=False, abs_tol=TOLERANCE)
    except AssertionError:
        yield "scores.parquet does not hold the scores of the stored responses"


def _changed_files(folder: Path, report: Report, sources: Sequence[Source]) -> Iterator[str]:
    for name, content in card_files(report, sources).items():
        path = folder / name
        if name != REPORT and path.is_file() and path.read_bytes() != content.encode(errors="replace"):
            yield f"{name} is not what {REPORT} gives"
