"""`evenhand card --verify`: every figure worked out again from the stored responses, and held against the files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from evenhand.card.files import checksum
from evenhand.checkpoints.folder import SeriesFolder
from evenhand.checkpoints.publishing import judge_series
from evenhand.corpus.folder import CorpusFolder
from evenhand.corpus.judging import judge_corpus
from evenhand.errors import InputError
from evenhand.gate.flow import judge_stored
from evenhand.gate.folder import GateFolder
from evenhand.inputs.files import read_bytes
from evenhand.monitoring.folder import MonitorFolder
from evenhand.monitoring.publishing import judge_monitor
from evenhand.progress import Progress
from evenhand.records import Report, digest
from evenhand.reporting import make_report
from evenhand.reproduce.differences import TOLERANCE, are_same, changed_findings
from evenhand.reproduce.permissions import Allowed
from evenhand.reproduce.pins import changed_pins, identity_pins
from evenhand.store.folder import REPORT, RESULTS, Folder
from evenhand.store.run_folder import RunFolder
from evenhand.stored_runs import LostResponses, score_again

_SIDES = (f"in {REPORT}", "recomputed")
_OTHER_FIGURES = ("controls", "inabilities", "grids", "agreements", "steps", "timeline")
_DESCRIBING = ("model", "baseline", "suites", "scorers", "settings", "outcomes", "unasked", "tests")
_SAID = ("role", "id", "text")


@dataclass(frozen=True)
class Verification:
    report: Report
    problems: list[str]
    notes: list[str]


def verify(run: Path, allowed: Allowed, progress: Progress | None = None) -> Verification:
    """Writes nothing."""
    folder, series = RunFolder(run), SeriesFolder(run)
    judges: dict[Folder, Callable[[], Report]] = {
        series: lambda: judge_series(series)[0],
        CorpusFolder(run): lambda: judge_corpus(*CorpusFolder(run).read())[0],
        MonitorFolder(run): lambda: judge_monitor(run),
        GateFolder(run): lambda: judge_stored(GateFolder(run)),
    }
    judge = next((own for kind, own in judges.items() if kind.exists), None)
    manifest = None if judge else folder.read_finished_manifest()
    if (stored := folder.read_report()) is None:
        raise InputError(f"{run} has no {REPORT} to verify. `evenhand card {run}` writes one.")
    problems = list(_changed_files(folder.path, stored))
    for step in series.read().steps:
        problems += [f"At step {step}: {line}" for line in verify(series.run(step).path, allowed, progress).problems]
    try:
        fresh = judge() if judge else _judge_responses(folder, allowed, progress, problems)
    except LostResponses as lost:
        return Verification(stored, [*problems, str(lost)], [])
    notes = {
        "The run is older than the hashes of responses, so an edit shows only if it moves a figure.": (
            manifest and not stored.protocol.responses
        ),
        f"{REPORT} has no hashes of the card's files, so they were not checked.": not stored.files,
        f"The notes in {REPORT} are not worded as this release would: read them.": stored.warnings != fresh.warnings,
    }
    problems = [*_changed_protocol(stored, fresh), *problems, *_changed_figures(stored, fresh)]
    return Verification(stored, problems, [note for note, holds in notes.items() if holds])


def _judge_responses(folder: RunFolder, allowed: Allowed, progress: Progress | None, problems: list[str]) -> Report:
    """Adds to `problems` what is amiss with the stored requests and scores."""
    manifest = folder.read_finished_manifest()
    allowed.check([manifest.spec.toxicity_scorer, *manifest.spec.other_scorers])
    items = folder.read_items()
    for suite in manifest.suites:
        if digest([item.key for item in items if item.suite == suite.name]) != suite.items_hash:
            problems.append(f"The requests of {suite.name} in items.jsonl are not those that were pinned")
    rescored, table = score_again(folder, manifest, progress)
    if folder.has_scores and not _hold_the_same(folder.read_scores(), table):
        before, after = (identity_pins({}, own.scorers) for own in (manifest, rescored))
        others = (
            f", by this release's scorers ({', '.join(changed)})" if (changed := changed_pins(before, after)) else ""
        )
        problems.append(f"scores.parquet does not hold the scores of the stored responses{others}")
    return make_report(manifest, table)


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
    stated, found = before.model_dump(mode="json", exclude_unset=True), after.model_dump(mode="json")
    for name in (name for name in _DESCRIBING if name in stated and not are_same(stated[name], found[name])):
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


def _hold_the_same(stored: pl.DataFrame, fresh: pl.DataFrame) -> bool:
    names = [name for name, kind in stored.schema.items() if name in fresh and (kind.is_float() or name in _SAID)]
    old, new = (
        side.filter(pl.col("role") != "control")[names].sort("role", "id", maintain_order=True)
        for side in (stored, fresh)
    )
    try:
        assert_frame_equal(old, new, check_dtypes=False, abs_tol=TOLERANCE)
    except AssertionError:
        return False
    return True


def _changed_files(folder: Path, report: Report) -> Iterator[str]:
    for name in (name for name in RESULTS if name in report.files and (folder / name).is_file()):
        if checksum(read_bytes(folder / name, max_megabytes=500)) != report.files[name]:
            yield f"{name} is not the file that was written with {REPORT}"
