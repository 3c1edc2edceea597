"""Writing a stored run's card again, by other rules or scorers. It loads no model."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenhand._version import __version__
from evenhand.card.examples import ExampleSource
from evenhand.card.files import readme_with, write_card_files
from evenhand.card.redact import without_raw_text
from evenhand.errors import InputError
from evenhand.files import read_bytes, replace_file, writing
from evenhand.jobs.audit.report import make_report, publish, write_with_card
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.audit.scores import describe_scorers, load_scorers, score_responses
from evenhand.jobs.audit.sequential import with_rounds
from evenhand.jobs.checkpoints import spec_of_look
from evenhand.jobs.checkpoints.folder import SeriesFolder
from evenhand.jobs.checkpoints.publishing import publish_series
from evenhand.jobs.data.folder import CorpusFolder
from evenhand.jobs.data.judging import judge_corpus, redraw
from evenhand.jobs.monitor.folder import MonitorFolder
from evenhand.jobs.monitor.publishing import examples_in, redraw_monitor
from evenhand.jobs.slices.folder import SlicesFolder
from evenhand.jobs.slices.run import judge_again, judge_stored
from evenhand.progress import Progress
from evenhand.records import Report, Response, Role, digest
from evenhand.report.evidence import attach
from evenhand.report.permissions import NOTHING, Allowed
from evenhand.report.pins import pins_of
from evenhand.spec import Spec, Toxicity
from evenhand.spec.redteam import RedTeam
from evenhand.store.folder import RESULTS, Folder, note_of_change
from evenhand.store.packed import ByKey
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.store.versions import other_version, read_again, stored_by, versions_in_use
from evenhand.suites import load_suite, metrics_of, with_extra_rows


class LostResponses(InputError):
    """The folder no longer holds a response to each request."""


class _Kind(NamedTuple):
    """A folder that holds scores, and not the texts behind them."""

    folder: Callable[[Path], Folder]
    holds: str
    judge: Callable[[Path, Spec | None], Report]
    sources: Callable[[Path, Report], Sequence[ExampleSource]]


_WITHOUT_RESPONSES = (
    _Kind(
        SlicesFolder,
        "a table's results, which have no responses to score again.",
        lambda run, rules_from: judge_again(SlicesFolder(run), rules_from),
        lambda run, _: judge_stored(SlicesFolder(run))[1],
    ),
    _Kind(
        CorpusFolder,
        "a corpus's scores, and not its rows. Run `evenhand data` again.",
        redraw,
        lambda run, _: judge_corpus(*CorpusFolder(run).read())[1],
    ),
    _Kind(
        MonitorFolder,
        "a log's sums, and not its records. Run `evenhand monitor` with --fresh.",
        redraw_monitor,
        lambda run, report: examples_in(run, report.protocol.metrics),
    ),
)


def write_card(
    run: Path,
    rules_from: Spec | None = None,
    *,
    rescore: bool = False,
    toxicity: str | None = None,
    allowed: Allowed = NOTHING,
    progress: Progress | None = None,
) -> Report:
    """Draws the stored report again or, given other rules or told to score again, makes a new one."""
    for kind in _WITHOUT_RESPONSES:
        if (stored := kind.folder(run)).exists:
            if rescore or toxicity:
                raise InputError(f"{run} holds {kind.holds}")
            return _from_stored_scores(stored, kind, rules_from)
    folder = RunFolder(run)
    folder.read_finished_manifest()
    with folder.claimed():
        manifest = folder.read_finished_manifest()
        original = manifest.spec
        is_scored = folder.has_scores and not (rescore or toxicity)
        if is_scored and (report := _standing_report(folder, rules_from)):
            return write_with_card(folder, report, folder.read_scores())
        if not is_scored or other_version(folder):
            manifest = with_scorers(in_this_version(folder, manifest), rules_from, toxicity, allowed)
            manifest, table = score_again(folder, manifest, progress)
        else:
            table = folder.read_scores()
            # A waiver may have expired since.
            if not (rules_from or manifest.spec.waivers) and (report := folder.read_report()):
                return write_with_card(folder, report, table)
            if rules_from and _toxicity_of(rules_from, manifest.spec, None) != manifest.spec.toxicity:
                raise InputError("The audit file changes how toxicity is scored. Add --rescore; that calls no model.")
            if _redteam_of(rules_from, manifest.spec) != manifest.spec.redteam:
                raise InputError("The audit file changes redteam.scorer_sees. Add --rescore; that calls no model.")
        changed = with_rules(manifest, rules_from)
        if rules_from and "card" in rules_from.model_fields_set:
            attached = attach(rules_from.card, digest(pins_of(changed)), folder.read_items(), changed.metrics)
            changed = changed.model_copy(update={"attached": attached})
        note = [] if changed.spec.is_judged_like(original) else note_of_change(folder)
        manifest = changed.model_copy(update={"warnings": tuple(dict.fromkeys([*manifest.warnings, *note]))})
        return publish(folder, manifest, table)


def _standing_report(folder: Folder, rules_from: Spec | None) -> Report | None:
    """Another version's report, if nothing calls for a new verdict: today's rules must not pass its old scores."""
    if rules_from or not (version := other_version(folder)) or not (report := folder.read_report()):
        return None
    if any(finding.waiver and finding.waiver["expires"] < date.today().isoformat() for finding in report.findings):
        return None
    note = (
        f"This verdict is that of evenhand {version}, whose rules and scorers are not today's. Run its command again."
    )
    return report.model_copy(update={"warnings": tuple(dict.fromkeys([*report.warnings, note]))})


def _from_stored_scores(folder: Folder, kind: _Kind, rules_from: Spec | None) -> Report:
    if not (report := _standing_report(folder, rules_from)):
        report = kind.judge(folder.path, rules_from)
        if not report.protocol.scorers or (version := stored_by(folder)) == __version__:
            return report
        note = f"These scores are those of evenhand {version}, whose scorers read less. Run its command again."
        report = report.model_copy(update={"warnings": (note, *report.warnings)})
    sources = kind.sources(folder.path, report)
    with folder.claimed():
        return write_card_files(folder, report, sources)


def refuse_old_scores(gate: SlicesFolder) -> None:
    """A table's scores are the user's own, unless one of evenhand's scorers made them."""
    if gate.read_manifest().scorers and (version := stored_by(gate)) != __version__:
        raise InputError(f"{gate.path} holds the verdicts of evenhand {version}'s scorer. Run `evenhand judge` again.")


def in_this_version(folder: RunFolder, manifest: RunManifest) -> RunManifest:
    """The manifest under which today's scorers and rules take up the run's responses."""
    if not (version := other_version(folder)):
        return manifest
    report = folder.read_report()
    note = f"These responses were collected by evenhand {version}, and scored again by {__version__}."
    note += f" Their verdict until then was {report.verdict}." if report else ""
    changes = {"versions": versions_in_use(), "collected_by": version, "warnings": (*manifest.warnings, note)}
    return manifest.model_copy(update=changes)


def responses_of(folder: RunFolder, manifest: RunManifest, role: Role) -> ByKey[Response]:
    responses = folder.responses(role, manifest.targets[role]).read()
    if manifest.collected_by:
        responses.update((response.key, response) for response in read_again(responses))
    return responses


def write_without_text(report: Report, out: Path) -> Report:
    """Into a folder of its own, since a run's has the responses."""
    if report.folder and report.protocol.job == "audit" and not report.protocol.fingerprint:
        # So early a report does not mark the tables that quote text.
        run = RunFolder(report.folder)
        marked = make_report(run.read_finished_manifest(), run.read_scores()).exhibits
        report = report.model_copy(update={"exhibits": marked})
    if (column := str(report.protocol.settings.get("text")).strip().casefold()) in {
        name.strip().casefold() for finding in report.findings for name in finding.slice
    }:
        raise InputError(f"Slices of this run are named after the text in '{column}'. Run it without slicing by that.")
    public, folder = without_raw_text(report), RunFolder(out)
    if any(kind(out).exists for kind in (RunFolder, SlicesFolder, CorpusFolder, SeriesFolder, MonitorFolder)):
        raise InputError(f"{out} holds a run. Give another --out for the copy without text.")
    if any((folder.path / name).exists() for name in RESULTS) and not folder.read_report():
        raise InputError(f"{out} holds other work, which would be lost. Give another --out.")
    with writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    return write_card_files(folder, public)


def merge_into_readme(report: Report, path: Path) -> None:
    if path.suffix.lower() not in (".md", ".markdown") or path.name in RESULTS:
        raise InputError(f"--readme takes a Markdown file of your own, such as README.md, and not {path.name}.")
    path = path.expanduser().resolve()
    try:
        readme = read_bytes(path, max_megabytes=5).decode() if path.exists() else ""
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, and was left as it is. Save it as UTF-8.") from None
    replace_file(path, readme_with(report, readme))


def _toxicity_of(source: Spec | None, stored: Spec, name: str | None) -> Toxicity:
    """An audit file that has a toxicity section replaces the run's. The scorer stays unless another is named."""
    settings = source.toxicity if source and "toxicity" in source.model_fields_set else stored.toxicity
    return settings.model_copy(update={"scorer": name or settings.scorer or stored.toxicity.scorer})


def _redteam_of(source: Spec | None, stored: Spec) -> RedTeam:
    """Of that section, only what the scorer sees can change once the requests are made."""
    if source and "scorer_sees" in source.redteam.model_fields_set:
        return stored.redteam.model_copy(update={"scorer_sees": source.redteam.scorer_sees})
    return stored.redteam


def with_scorers(manifest: RunManifest, source: Spec | None, toxicity: str | None, allowed: Allowed) -> RunManifest:
    stored = manifest.spec
    named = toxicity or (source and source.toxicity.scorer)
    settings = _toxicity_of(source, stored, toxicity)
    if settings.scorer != stored.toxicity.scorer:
        # What was said of the old scorer's sight does not hold for another.
        stored = stored.model_copy(update={"redteam": stored.redteam.model_copy(update={"scorer_sees": ()})})
    spec = stored.model_copy(update={"toxicity": settings, "redteam": _redteam_of(source, stored)})
    name = spec.toxicity_scorer
    try:
        allowed.check([*([] if named else [name]), *spec.other_scorers])
    except InputError as error:
        raise InputError(f"{error} For the run's own scorer, you can also name it again with --toxicity.") from None
    if name.lower().startswith("column:") and name != stored.toxicity_scorer:
        raise InputError(
            f"This run does not hold the scores of {name}. Audit the recording again with that --toxicity."
        )
    return manifest.model_copy(update={"spec": spec})


def score_again(
    folder: RunFolder, manifest: RunManifest, progress: Progress | None
) -> tuple[RunManifest, pl.DataFrame]:
    suites = [load_suite(suite.name) for suite in manifest.suites]
    items, described = folder.read_items(), list(manifest.suites)
    for place, suite in enumerate(suites):
        suite.fit_to([item for item in items if item.suite == suite.name], manifest.spec)
        if suite.left_out_depends_on_scorer:
            described[place] = described[place].model_copy(update={"left_out": tuple(suite.left_out)})
    # This may be another machine than the audit's.
    scorers = load_scorers(suites, manifest.spec.model_copy(update={"device": "auto"}))
    responses = {role: responses_of(folder, manifest, role) for role in manifest.targets}
    rounds = folder.read_rounds(items) if manifest.spec.sequential else None
    asked = items if rounds is None else list(compress(items, rounds["is_asked"]))
    for role, stored in responses.items():
        missing = manifest.asked[role] - sum(item.key in stored for item in asked)
        if missing > 0:
            raise LostResponses(f"{folder.path} has lost {missing:,} of the {role}'s responses. Run its audit again.")
    table = score_responses(suites, scorers, manifest.spec, asked, responses, progress or Progress())
    table = with_extra_rows(table, manifest)
    table = table if rounds is None else with_rounds(table, items, rounds)
    scoring = {"scorers": describe_scorers(scorers), "metrics": metrics_of(suites)}
    return manifest.model_copy(update=scoring | {"suites": tuple(described)}), table


def with_rules(manifest: RunManifest, source: Spec | None) -> RunManifest:
    if source is None:
        return manifest
    check_metric_settings(source)
    return manifest.model_copy(update={"spec": manifest.spec.judged_like(source)})


def write_series_card(
    run: Path,
    rules_from: Spec | None = None,
    *,
    rescore: bool = False,
    toxicity: str | None = None,
    allowed: Allowed = NOTHING,
    progress: Progress | None = None,
) -> Report:
    """`write_card` for a folder of which `SeriesFolder(run).exists`: each checkpoint's card, then the one on top."""
    folder = SeriesFolder(run)
    with folder.claimed():
        series = folder.read()
        if series.pending or not series.steps:
            raise InputError(f"The audit of checkpoints in {run} is not finished. Resume the audit, or the training.")
        for number, step in enumerate(series.steps, 1):
            own_rules = spec_of_look(rules_from, number) if rules_from and rules_from.has_rules else rules_from
            write_card(
                folder.run(step).path, own_rules, rescore=rescore, toxicity=toxicity, allowed=allowed, progress=progress
            )
            # Only now, so that settings which are refused cost nothing.
            folder.remove_results()
        return publish_series(folder)
