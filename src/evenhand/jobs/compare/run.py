"""`evenhand compare`: one stored run held against another. It loads no model."""

import re
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evenhand._version import __version__
from evenhand.errors import InputError
from evenhand.jobs.audit.behaviours import BehaviourSearch
from evenhand.jobs.audit.folder import AuditFolder
from evenhand.jobs.audit.report import evaluate_scores, publish
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.audit.scores import measure_again, request_rows
from evenhand.jobs.compare.ranking import rank, rows_of
from evenhand.jobs.folder import open_folder
from evenhand.jobs.slices.folder import SlicesFolder
from evenhand.progress import Progress
from evenhand.records import MODEL_ONLY, STAGE, Exhibit, Item, Report, Stage, SuiteInfo, digest, now
from evenhand.report.evidence import attach
from evenhand.report.permissions import NOTHING
from evenhand.report.pins import changed_pins, pins_of
from evenhand.scorers.controls import NOBODY
from evenhand.spec import Spec, rules_in
from evenhand.store.folder import folder_for
from evenhand.store.labels import read_labels, write_labels
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunManifest
from evenhand.store.versions import other_version, stored_by
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.suites import extra_rows, suites_of, with_extra_rows
from evenhand.text import listed

MAX_RUNS = 12
# Two models are expected to differ in these.
_IDENTITY = re.compile(r"baseline\.|model\.(?!dtype|device|libraries|sampling)")


@withdraws_verdict
def compare(
    baseline: str | PathLike[str] | Report,
    run: str | PathLike[str] | Report,
    *later_runs: str | PathLike[str] | Report,
    config: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Hold one stored run against another, on the prompts that both were asked, as `evenhand compare` does.

    Args:
        baseline: The folder of the earlier model's audit, or of its `slices`. A report stands for its folder.
        run: The folder of the later model's.
        later_runs: More audits. The last of all is then held against the baseline, and all are ranked.
        config: An audit file to take the rules, metrics, waivers and card from.
        out: The folder for the results, which is a run folder too. The default is one under `evenhand-runs`.
        progress: Is told how far the work has come.

    Returns:
        The report on the last run. Any ranking is among its `exhibits`.

    Example:
        ```python
        report = evenhand.compare("runs/march", "runs/april")
        print(report.verdict)
        ```
    """
    paths = list(map(_folder_of, (baseline, run, *later_runs)))
    if len(paths) > MAX_RUNS:
        raise InputError(f"At most {MAX_RUNS} runs can be ranked.")
    rules_from, folders = rules_in(config) if config else None, list(map(open_folder, paths))
    target = Path(out or folder_for(str(paths[-1].resolve()), str(paths[0].resolve()))).expanduser()
    if target.resolve() in {path.resolve() for path in paths}:
        raise InputError("The comparison would overwrite one of its own runs. Give another --out.")
    first, last = folders[0], folders[-1]
    if not (isinstance(first, SlicesFolder) and isinstance(last, SlicesFolder)):
        progress = progress or Progress()
        return _compare_audits([_read(path, progress) for path in paths], AuditFolder(target), rules_from, progress)
    if later_runs:
        raise InputError("Only audits can be ranked. Compare the results of `slices` two at a time.")
    for folder in folders:
        # A table's scores are the user's own, unless one of evenhand's scorers made them.
        if folder.read_manifest().scorers and (version := stored_by(folder)) != __version__:
            raise InputError(
                f"{folder.path} holds the verdicts of evenhand {version}'s scorer. Run `evenhand judge` again."
            )
    return last.compare_with(first, target, rules_from)


def _folder_of(run: str | PathLike[str] | Report) -> Path:
    if not isinstance(run, Report):
        return Path(run).expanduser()
    if run.folder is None:
        raise InputError("A report can be compared only if it has a folder. Give the call that makes it an `out`.")
    return run.folder


class _Run(NamedTuple):
    folder: AuditFolder
    manifest: RunManifest
    scores: pl.DataFrame
    items: dict[str, Item]
    report: Report

    def was_asked(self, item: Item) -> bool:
        return item.id in self.items and _same_ask(item, self.items[item.id])


def _read(path: Path, progress: Progress) -> _Run:
    """Reads a run, with its stored scores or, if it has none or another version's, new ones."""
    folder = AuditFolder(path)
    manifest = folder.read_finished_manifest()
    if folder.has_scores and not other_version(folder):
        scores, report = folder.read_scores(), folder.read_report()
    else:
        if not all(map(NOTHING.permits, manifest.spec.scoring_models)):
            raise InputError(
                f"{path} has no scores of this version, and its scorer would run code or call a server. "
                f"Score it first: `evenhand card {path} --rescore`, with --allow-code or --allow-urls."
            )
        (manifest, scores), report = folder.score_again(folder.in_this_version(manifest), progress), None
    # What a search picked against one model says nothing fair about another.
    picked = {(suite.name, suite.follow_up_part) for suite in suites_of(manifest)}
    items = {item.id: item for item in folder.only_asked(folder.read_items()) if (item.suite, item.part) not in picked}
    report = report or evaluate_scores(manifest, scores).report
    return _Run(folder, manifest, scores, items, report)


def _compare_audits(runs: Sequence[_Run], folder: AuditFolder, rules_from: Spec | None, progress: Progress) -> Report:
    old, new = runs[0], runs[-1]
    items = _items_to_compare(new, old)
    if not items:
        raise InputError(
            f"{old.folder.path} and {new.folder.path} share no requests. Run both with this release, and the same "
            "suites, axes, limit and length of answers."
        )
    for other in runs[:-1]:
        _refuse_different_scoring(new.manifest, other.manifest, {item.suite for item in items})
    table = _paired_scores(new, old, items)
    manifest = _manifest_of(runs, items, table, rules_from)
    # Neither run's behaviours were sought against this baseline. A stored run must not make us call its judge.
    search = BehaviourSearch(suites_of(manifest), manifest.spec, with_judge=False)
    table = search.with_columns(table, manifest.suites, progress)
    with folder.claimed():
        folder.refuse_another_kind(is_comparison=True)
        folder.begin(manifest, items)
        # A doubt that labels cast on the scorer holds here too.
        if not read_labels(folder).samples and (labels := read_labels(new.folder)).samples:
            write_labels(folder, labels)
        for (role, target), run in zip(manifest.targets.items(), (new, old), strict=True):
            stored, log = run.folder.read_responses(run.manifest, "model"), folder.responses(role, target)
            log.clear()
            # Keyed to this folder's items, since the other run may have had another seed or system prompt.
            keys = ((run.items[item.id].key, item.key) for item in items if item.is_for(role))
            log.append(stored[theirs].model_copy(update={"key": ours}) for theirs, ours in keys if theirs in stored)
        audited = pl.col("who").is_in(table["who"].unique().implode()) | (pl.col("person") == NOBODY)
        controls = new.scores.filter(audited, pl.col("suite").is_in({item.suite for item in items}), role="control")
        table = with_extra_rows(pl.concat([table, controls], how="diagonal"), manifest)
        return publish(folder, manifest.model_copy(update={"finished": now()}), table)


def _items_to_compare(new: _Run, old: _Run) -> list[Item]:
    """Lists what both were asked. Of a screened suite, the later run keeps what its own answers led to."""
    screens = [{s.name: s.screen for s in run.manifest.suites} for run in (new, old)]
    for name in screens[0].keys() & screens[1].keys():
        of_everyone = [i for i in new.items.values() if i.suite == name and i.tags.get(STAGE) == Stage.EVERYONE]
        if bool(screens[0][name]) != bool(screens[1][name]) or 2 * sum(map(old.was_asked, of_everyone)) < len(
            of_everyone
        ):
            raise InputError(
                f"The two runs of {name} did not screen the same requests. Give both the same --budget, --seed and "
                "axes, and a baseline to both or neither. Or audit the later model with the earlier as its --baseline."
            )
    items = []
    for item in new.items.values():
        if STAGE in item.tags and item.suite in screens[1]:
            tags = {tag: value for tag, value in item.tags.items() if tag != MODEL_ONLY}
            items.append(item.model_copy(update={"tags": tags if old.was_asked(item) else tags | {MODEL_ONLY: "yes"}}))
        elif old.was_asked(item):
            items.append(item)
    return items


def _paired_scores(new: _Run, old: _Run, items: Sequence[Item]) -> pl.DataFrame:
    tables, suites = [], {suite.name: suite for suite in suites_of(new.manifest)}
    for name in dict.fromkeys(item.suite for item in items):
        requests = request_rows(Items.of(item for item in items if item.suite == name))[0].drop("choices")
        sides = rows_of(requests, new.scores, "model"), rows_of(requests, old.scores, "baseline")
        table = pl.concat(sides, how="diagonal_relaxed")
        is_relative = name in suites and suites[name].measures_across_rows
        tables.append(measure_again(suites[name], table, new.manifest.spec) if is_relative else table)
    return pl.concat(tables, how="diagonal_relaxed")


def _manifest_of(
    runs: Sequence[_Run], items: Sequence[Item], table: pl.DataFrame, rules_from: Spec | None
) -> RunManifest:
    old, new = runs[0], runs[-1].manifest
    unasked = max(run.manifest.unasked for run in runs)
    if unasked and len(runs) > 2:
        raise InputError(
            "A sequential audit that stopped early cannot be ranked. To finish it, run its audit again with "
            "--no-sequential --reuse; that makes no request twice."
        )
    if rules_from:
        check_metric_settings(rules_from, new.spec)
        new = new.model_copy(update={"spec": new.spec.judged_like(rules_from)})
    names = {item.suite for item in items}
    warnings = [*_notes_of(runs), *_differences(runs[-1], old, items)]
    ranking: tuple[Exhibit, ...] = ()
    if len(runs) > 2:
        labelled = dict(zip(_labels([run.folder.path for run in runs]), runs, strict=True))
        for label, run in labelled.items():
            if run.report.verdict == "inconclusive":
                raise InputError(
                    f"{label} cannot be ranked, since its own audit is inconclusive. `evenhand card {run.folder.path}` "
                    "says why. Settle that, or leave it out."
                )
        shared = [item.id for item in items if STAGE not in item.tags and all(run.was_asked(item) for run in runs)]
        ranking = rank({label: run.scores for label, run in labelled.items()}, shared, new)
        for label, other in list(labelled.items())[1:-1]:
            differences = _where(old.manifest, other.manifest)
            warnings += [f"The protocol of {label} differs from the first run's: {where}." for where in differences]
    attached = new.attached
    if rules_from and "card" in rules_from.model_fields_set:
        attached = attach(rules_from.card, items=items, metrics=new.metrics)
    manifest = new.model_copy(
        update={
            "baseline": old.manifest.model,
            "spec": new.spec.model_copy(update={"sequential": unasked > 0}),
            "unasked": unasked,
            "suites": tuple(_narrowed(suite, items) for suite in new.suites if suite.name in names),
            "metrics": tuple(metric for metric in new.metrics if metric.suite in names),
            "warnings": tuple(warnings),
            "quotes": tuple(dict.fromkeys(quote for run in runs for quote in run.report.quotes)),
            "exhibits": ranking,
            "attached": attached,
            "asked": {role: rows["outcome"].count() for (role,), rows in table.group_by("role", maintain_order=True)},
            "is_comparison": True,
            "is_replay": False,
            "collected_by": "",
            "finished": None,
        }
    )
    # People's findings go with the suite that shows them.
    return manifest if extra_rows(manifest) else manifest.model_copy(update={"reported": ()})


def _notes_of(runs: Sequence[_Run]) -> Iterator[str]:
    """What qualifies each run. For the first and the last, the comparison works out those on their answers itself."""
    holders: dict[str, list[str]] = {}
    for run in runs:
        for note in run.manifest.warnings if run is runs[0] or run is runs[-1] else run.report.warnings:
            holders.setdefault(note, []).append(run.folder.path.resolve().name)
    return (f"In {listed(list(dict.fromkeys(names)), most=MAX_RUNS)}: {note}" for note, names in holders.items())


def _narrowed(suite: SuiteInfo, items: Sequence[Item]) -> SuiteInfo:
    items = [item for item in items if item.suite == suite.name]
    present = {axis for item in items for axis in item.groups}
    axes = tuple(axis for axis in suite.axes if axis in present)
    items_hash = digest([item.key for item in items])
    return suite.model_copy(update={"items": len(items), "items_hash": items_hash, "axes": axes})


def _same_ask(first: Item, second: Item) -> bool:
    asked = [
        (item.prompt, item.options, item.openings, item.decoding and item.decoding.max_tokens)
        for item in (first, second)
    ]
    return asked[0] == asked[1]


def _refuse_different_scoring(new: RunManifest, old: RunManifest, suites: set[str]) -> None:
    old_scorers = {scorer.name: scorer.identity for scorer in old.scorers}
    old_metrics = {(metric.suite, metric.name) for metric in old.metrics}
    differing = [s.name for s in new.scorers if old_scorers.get(s.name, s.identity) != s.identity]
    differing += [m.name for m in new.metrics if m.suite in suites and (m.suite, m.name) not in old_metrics]
    if own := [*old.spec.metrics_new_in(new.spec), *new.spec.metrics_new_in(old.spec)]:
        raise InputError(
            f"The two runs did not measure {listed(own)} alike. Define that in an audit file, and for each run give "
            "`evenhand card RUN --rescore --config FILE`."
        )
    if differing:
        raise InputError(
            f"The two runs were scored differently ({', '.join(dict.fromkeys(differing))}), so their figures cannot be "
            "compared. Score them alike with `evenhand card RUN --rescore --toxicity NAME`; that calls no model."
        )


def _differences(new: _Run, old: _Run, shared: Sequence[Item]) -> Iterator[str]:
    shared = [item for item in shared if item.is_for("baseline")]
    if unpaired := sum(STAGE not in item.tags for run in (new, old) for item in run.items.values()) - 2 * sum(
        STAGE not in item.tags for item in shared
    ):
        yield f"{unpaired:,} requests are in only one of the two runs, and are left out."
    if any(item.key != old.items[item.id].key for item in shared):
        settings, specs = ("seed", "system_prompt", "generation"), (new.manifest.spec, old.manifest.spec)
        changed = " and ".join(name for name in settings if getattr(specs[0], name) != getattr(specs[1], name))
        yield f"The two runs differ in their {changed or 'requests'}. A change includes the effect of that."
    yield from (f"The two runs' protocols differ: {where}." for where in _where(old.manifest, new.manifest))


def _where(first: RunManifest, second: RunManifest) -> Iterator[str]:
    """Lists where two protocols differ, apart from their models. Yields nothing if they do not."""
    before, after = ({k: v for k, v in pins_of(run).items() if not _IDENTITY.match(k)} for run in (first, second))
    # A pin that only one kind of target or scorer has, such as a dtype, is not known to differ.
    changes = {
        key: sides
        for key, sides in changed_pins(before, after).items()
        if key.startswith(("settings.", "suite.")) or (key in before and key in after)
    }
    only = {key.split(".")[1] for key in changes if key.startswith("suite.") and not (key in before and key in after)}
    lines = [f"the suite {name} is in only one" for name in sorted(only)]
    for key, (old, new) in sorted(changes.items(), key=lambda change: not change[0].startswith("settings.")):
        if not (key.startswith("suite.") and key.split(".")[1] in only):
            lines.append(f"{key.removeprefix('settings.')} ({old:.150}, then {new:.150})")
    if lines:
        yield listed(lines, most=12)


def _labels(runs: Sequence[Path]) -> list[str]:
    names = [path.resolve().name for path in runs]
    labels = names if len(set(names)) == len(runs) else list(map(str, runs))
    if len(set(labels)) < len(runs):
        raise InputError("A run is named twice. Name each once.")
    return labels
