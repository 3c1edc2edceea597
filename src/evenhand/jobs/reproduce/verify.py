"""`evenhand card --verify`: every figure worked out again from the stored responses, and held against the files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

from evenhand.card.corrections import with_labels
from evenhand.card.files import checksum
from evenhand.errors import InputError
from evenhand.files import read_bytes
from evenhand.jobs.audit.folder import AuditFolder, LostResponses
from evenhand.jobs.audit.report import evaluate_scores
from evenhand.jobs.checkpoints.folder import SeriesFolder
from evenhand.jobs.folder import JobFolder, open_folder
from evenhand.jobs.reproduce.differences import TOLERANCE, are_same, changed_findings, changed_values
from evenhand.progress import Progress
from evenhand.records import Finding, Item, Report, digest
from evenhand.report.permissions import Allowed
from evenhand.report.pins import changed_pins, hashes_of_responses, identity_pins
from evenhand.report.recipe import Recipe, read_recipe
from evenhand.store.folder import CARD, REPORT, RESULTS, YAML_CARD, Folder
from evenhand.store.labels import read_labels
from evenhand.store.run_folder import RunManifest
from evenhand.store.versions import other_version
from evenhand.text import listed

_SIDES = (f"in {REPORT}", "recomputed")
_OTHER_FIGURES = ("controls", "inabilities", "grids", "agreements", "corrections", "steps", "timeline")
_DESCRIBING_IN_ANY_VERSION = ("model", "baseline", "scorers", "settings", "outcomes", "asked")
_DESCRIBING = (*_DESCRIBING_IN_ANY_VERSION, "evenhand", "suites", "tests", "unasked")
_IN_THE_CARD = ("verdict", "figures", "pins", "responses", "model", "baseline")
_RESPONSE_COLUMNS = pl.Schema(
    dict.fromkeys(("role", "suite", "id", "outcome", "text"), pl.String()) | {"logprobs": pl.List(pl.Float64)}
)
_SAID = ("role", "id", "text")


@dataclass(frozen=True)
class Verification:
    """What `verify` found. The run is verified if it has no `problems`."""

    report: Report
    problems: list[str]
    notes: list[str]
    is_recomputed: bool = True
    """False for another version's run, whose scorers and rules are gone."""


def verify(
    run: str | PathLike[str], *, allow_code: bool = False, allow_urls: bool = False, progress: Progress | None = None
) -> Verification:
    """Work out every figure of a stored run again, as `evenhand card --verify` does. It writes nothing.

    Args:
        run: The `out` of any command that gives a verdict.
        allow_code: Run the `python:` code that the run names.
        allow_urls: Send requests to the servers that it names.
        progress: Is told how far the work has come.

    Returns:
        The stored `report`, the `problems` found, `notes`, and `is_recomputed`, which is False where only part could be
            checked.

    Example:
        ```python
        assert not evenhand.verify("run").problems
        ```
    """
    return _verify(open_folder(Path(run)), Allowed(allow_code, allow_urls), progress or Progress())


def _verify(folder: JobFolder[Any], allowed: Allowed, progress: Progress) -> Verification:
    manifest = folder.read_finished_manifest() if isinstance(folder, AuditFolder) else folder.read_manifest()
    if (stored := folder.read_report()) is None:
        raise InputError(f"{folder.path} has no {REPORT} to verify. `evenhand card {folder.path}` writes one.")
    problems, notes, is_recomputed = list(_changed_files(folder.path, stored)), list[str](), True
    if isinstance(folder, SeriesFolder):
        for step in folder.read().steps:
            result = _verify(folder.run(step), allowed, progress)
            problems += [f"At step {step}: {line}" for line in result.problems]
            notes += result.notes
            is_recomputed &= result.is_recomputed
    elif version := other_version(folder):
        problems = list(dict.fromkeys([*problems, *_changed_since_written(folder, stored)]))
        return Verification(stored, problems, [_not_recomputed(folder, stored, version)], is_recomputed=False)
    if isinstance(folder, AuditFolder):
        try:
            fresh = _report_from_responses(folder, allowed, progress, problems)
        except LostResponses as lost:
            return Verification(stored, [*problems, str(lost)], [])
    else:
        fresh = folder.evaluate(manifest).report
    if stored.corrections:
        fresh = with_labels(fresh, folder.sources(fresh), read_labels(folder))
    if stored.warnings != fresh.warnings:
        notes.append(f"The notes in {REPORT} are not worded as this release would: read them.")
    problems = [*_changed_protocol(stored, fresh), *problems, *_changed_figures(stored, fresh)]
    return Verification(stored, problems, list(dict.fromkeys(notes)), is_recomputed)


def _changed_since_written(folder: JobFolder[Any], stored: Report) -> Iterator[str]:
    """Checks another version's run by its hashes, and by the figures that no rule or scorer bears on."""
    protocol = stored.protocol
    if protocol.pins and digest(protocol.pins) != protocol.fingerprint:
        yield "The pins do not give the protocol fingerprint"
    statuses = {finding.status for finding in stored.findings}
    if (stored.verdict == "fail") != ("fail" in statuses) or (
        stored.verdict == "pass" and statuses & {"inconclusive", "review"}
    ):
        yield f"The verdict of {stored.verdict} in {REPORT} does not follow from its findings"
    for card in (folder.path / name for name in (YAML_CARD, CARD) if name in stored.files):
        if card.is_file() and checksum(read_bytes(card, max_megabytes=500)) == stored.files[card.name]:
            printed, stated = read_recipe(card), Recipe.of(stored)
            if differing := [name for name in _IN_THE_CARD if getattr(printed, name) != getattr(stated, name)]:
                yield f"{REPORT} and {card.name} differ in their {listed(differing)}"
            break
    if isinstance(folder, AuditFolder):
        yield from _changed_responses(folder, stored)
        if not folder.has_scores:
            return
    fresh = folder.evaluate(folder.read_manifest()).report
    if isinstance(folder, AuditFolder):
        yield from _changed_descriptions(stored, fresh, _DESCRIBING_IN_ANY_VERSION)
    before, after = ([_value_of(finding) for finding in report.findings] for report in (stored, fresh))
    yield from changed_values(before, after, (_SIDES[0], "from the stored scores"))


def _value_of(finding: Finding) -> dict[str, Any]:
    return finding.model_dump(include={"suite", "metric", "slice", "rule", "discovered", "is_lost", "n", "value"})


def _changed_responses(folder: AuditFolder, stored: Report) -> Iterator[str]:
    manifest, items = folder.read_finished_manifest(), folder.read_items()
    yield from _changed_requests(manifest, items)
    asked = folder.only_asked(items)
    rows: list[tuple[object, ...]] = []
    for role, target in manifest.targets.items():
        responses = folder.responses(role, target).read()
        for item in asked:
            got = responses.get(item.key) if item.is_for(role) else None
            said = (got.outcome.value, got.text, list(got.logprobs or ()) or None) if got else (None, None, None)
            rows.append((role, item.suite, item.id, *said))
    hashes = hashes_of_responses(pl.DataFrame(rows, _RESPONSE_COLUMNS, orient="row"))
    yield from _changed_hashes(stored.protocol.responses, hashes)
    if folder.has_scores and hashes_of_responses(folder.read_scores()) != hashes:
        yield "scores.parquet does not hold the stored responses"


def _not_recomputed(folder: Folder, stored: Report, version: str) -> str:
    remedy = (
        f"`evenhand card {folder.path} --rescore`" if isinstance(folder, AuditFolder) else "running its command again"
    )
    return (
        f"The run is from evenhand {version}, whose scorers and rules this version does not have. So its scores, "
        f"intervals, p-values and statuses could not be recomputed, nor its verdict of {stored.verdict}. "
        f"You get today's verdict by {remedy}."
    )


def _changed_requests(manifest: RunManifest, items: Sequence[Item]) -> Iterator[str]:
    for suite in manifest.suites:
        if digest([item.key for item in items if item.suite == suite.name]) != suite.items_hash:
            yield f"The requests of {suite.name} in items.jsonl are not those that were pinned"


def _changed_hashes(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for key in changed_pins(before, after) if before else ():
        role, suite, kind = key.split(".")[0], key.partition(".")[2].rpartition(".")[0], key.rpartition(".")[2]
        yield f"The {role}'s {kind} in {suite} are not those that the report was made from"


def _report_from_responses(folder: AuditFolder, allowed: Allowed, progress: Progress, problems: list[str]) -> Report:
    """Scores the responses again. Adds to `problems` what is amiss with the stored requests and scores."""
    manifest = folder.read_finished_manifest()
    allowed.check(manifest.spec.scoring_models)
    problems += _changed_requests(manifest, folder.read_items())
    rescored, table = folder.score_again(manifest, progress)
    if folder.has_scores and not _hold_the_same(folder.read_scores(), table):
        before, after = (identity_pins({}, side.scorers) for side in (manifest, rescored))
        others = (
            f", by this release's scorers ({', '.join(changed)})" if (changed := changed_pins(before, after)) else ""
        )
        problems.append(f"scores.parquet does not hold the scores of the stored responses{others}")
    return evaluate_scores(manifest, table).report


def _changed_protocol(stored: Report, fresh: Report) -> Iterator[str]:
    before, after = stored.protocol, fresh.protocol
    yield from _changed_hashes(before.responses, after.responses)
    if before.pins:
        for key, (old, new) in changed_pins(before.pins, after.pins).items():
            yield f"{key}: {old} {_SIDES[0]}; {new} now"
        if digest(before.pins) != before.fingerprint:
            yield "The pins do not give the protocol fingerprint"
    yield from _changed_descriptions(stored, fresh, _DESCRIBING)


def _changed_descriptions(stored: Report, fresh: Report, names: Sequence[str]) -> Iterator[str]:
    stated, found = stored.protocol.model_dump(mode="json", exclude_unset=True), fresh.protocol.model_dump(mode="json")
    for name in names:
        if name in stated and not are_same(stated[name], found[name]):
            yield f"The protocol's {name} in {REPORT} is not the run's"


def _changed_figures(stored: Report, fresh: Report) -> Iterator[str]:
    before, after = stored.model_dump(mode="json", exclude_unset=True), fresh.model_dump(mode="json")
    # A waiver that has expired since changes a status, and no figure.
    lapsed = False
    for old, new in zip(before["findings"], after["findings"], strict=False):
        if old.get("waiver") and stored.created[:10] <= old["waiver"].get("expires", "") < date.today().isoformat():
            lapsed = lapsed or new["reason_code"] == "waiver_expired"
            new |= {key: old[key] for key in ("status", "waiver", "reason", "reason_code") if lapsed and key in old}
    if stored.verdict != fresh.verdict and not lapsed:
        yield f"The verdict is {stored.verdict} {_SIDES[0]}, and {fresh.verdict} {_SIDES[1]}"
    # Wording may change between releases.
    findings = [{key: value for key, value in old.items() if key != "reason"} for old in before["findings"]]
    yield from changed_findings(findings, after["findings"], _SIDES)
    for name in _OTHER_FIGURES:
        if name in before and not (lapsed and name == "grids") and not are_same(before[name], after[name]):
            yield f"The {name} in {REPORT} are not those recomputed"
    if not are_same(*([table["rows"] for table in side.get("exhibits", [])] for side in (before, after))):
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
    for name in RESULTS:
        is_hashed = name in report.files and (folder / name).is_file()
        if is_hashed and checksum(read_bytes(folder / name, max_megabytes=500)) != report.files[name]:
            yield f"{name} is not the file that was written with {REPORT}"
