"""`evenhand compare`: one stored run held against another. It loads no model."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from evenhand.attaching import attach
from evenhand.card.words import listed
from evenhand.errors import InputError
from evenhand.gate.flow import compare_gates
from evenhand.gate.folder import GateFolder
from evenhand.progress import Progress
from evenhand.ranking import rank
from evenhand.records import GRID, Exhibit, Item, Report, Role, digest, now
from evenhand.reporting import publish
from evenhand.reproduce.permissions import NOTHING
from evenhand.reproduce.pins import changed_pins, pins_of
from evenhand.rounds import shared_rounds, with_rounds
from evenhand.scorers.controls import NOBODY
from evenhand.spec import Spec
from evenhand.store.naming import folder_for
from evenhand.store.run_folder import Manifest, RunFolder
from evenhand.stored_runs import score_again, with_rules, with_scorers
from evenhand.suites.redteam import RedTeamSuite
from evenhand.suites.redteam.probe import FOUND
from evenhand.suites.redteam.steps import with_reported

MAX_RUNS = 12
# Two models are expected to differ in these.
_IDENTITY = re.compile(r"baseline\.|model\.(?!dtype|device|libraries|sampling)")


def compare_runs(
    runs: Sequence[Path], out: Path | None, rules_from: Spec | None = None, progress: Progress | None = None
) -> Report:
    """Holds the last run's model against the first's, on the prompts that both were asked, and ranks three or more.

    The result is a run folder too.
    """
    if len(runs) > MAX_RUNS:
        raise InputError(f"At most {MAX_RUNS} runs can be ranked.")
    baseline_run, run = runs[0], runs[-1]
    sources: dict[Role, RunFolder] = {"model": RunFolder(run), "baseline": RunFolder(baseline_run)}
    folder = RunFolder(out or folder_for(str(run.resolve()), str(baseline_run.resolve())))
    if folder.path.resolve() in {RunFolder(path).path.resolve() for path in runs}:
        raise InputError("The comparison would overwrite one of its own runs. Give another --out.")
    if GateFolder(baseline_run).exists and GateFolder(run).exists:
        if len(runs) > 2:
            raise InputError("Only audits can be ranked. Compare the results of `slices` two at a time.")
        return compare_gates(GateFolder(baseline_run), GateFolder(run), folder.path, rules_from)
    scored = [_scored(RunFolder(path), progress) for path in runs]
    (new, new_table), (old, old_table) = scored[-1], scored[0]
    # What a search picked against one model says nothing fair about another.
    asked = [
        {
            item.id: item
            for item in RunFolder(path).read_items()
            if (item.suite, item.part) != (RedTeamSuite.name, FOUND)
        }
        for path in runs
    ]
    new_items, old_items = asked[-1], asked[0]
    pairs = [
        (item, old_items[id]) for id, item in new_items.items() if id in old_items and _same_ask(item, old_items[id])
    ]
    if not pairs:
        raise InputError(f"{baseline_run} and {run} share no prompts. Run both with the same suites, axes and limit.")
    items = [item for item, _ in pairs]
    names = {item.suite for item in items}
    for other, _ in scored[:-1]:
        _refuse_different_scoring(new, other, names)

    rounds = shared_rounds([RunFolder(path) for path in runs], items)
    ids = pl.DataFrame({"id": [item.id for item in items]}).filter(True if rounds is None else rounds["is_asked"])
    table = pl.concat(
        [
            ids.join(scores.filter(role="model"), on="id", maintain_order="left").with_columns(role=pl.lit(role))
            for role, scores in (("model", new_table), ("baseline", old_table))
        ],
        how="diagonal",
    )
    table = table.with_columns(pl.selectors.starts_with(GRID).first().over("id"))
    suites = [
        suite.model_copy(update={"items": len(keys), "items_hash": digest(keys)})
        for suite in new.suites
        if (keys := [item.key for item in items if item.suite == suite.name])
    ]
    audited = pl.col("who").is_in(table["who"].unique().implode()) | (pl.col("person") == NOBODY)
    controls = new_table.filter(audited, pl.col("suite").is_in(names), role="control")
    new = with_rules(new, rules_from)
    warnings = list(_differences(scored[-1][0], old, pairs, len(new_items) + len(old_items) - 2 * len(pairs)))
    ranking: tuple[Exhibit, ...] = ()
    if len(runs) > 2:
        shared = [item.id for item in items if all(item.id in own and _same_ask(item, own[item.id]) for own in asked)]
        ranking = rank(dict(zip(_labels(runs), (scores for _, scores in scored), strict=True)), shared, new)
        for label, (other, _) in zip(_labels(runs)[1:-1], scored[1:-1], strict=True):
            warnings += [
                f"The protocol of {label} differs from the first run's: {where}." for where in _where(old, other)
            ]
    manifest = new.model_copy(
        update={
            "baseline": old.model,
            "spec": new.spec.model_copy(update={"sequential": rounds is not None}),
            "suites": tuple(suites),
            "metrics": tuple(metric for metric in new.metrics if metric.suite in names),
            "warnings": tuple(warnings),
            "exhibits": ranking,
            "attached": attach(rules_from.card, items=items, metrics=new.metrics)
            if rules_from and "card" in rules_from.model_fields_set
            else new.attached,
            "asked": {
                role: scores["outcome"].count() for (role,), scores in table.group_by("role", maintain_order=True)
            },
            "is_comparison": True,
            "reported": new.reported if RedTeamSuite.name in names else (),
            "finished": None,
        }
    )
    with folder.claimed():
        folder.refuse_another_kind(is_comparison=True)
        folder.begin(manifest, items)
        for side, (role, target) in enumerate(manifest.targets.items()):
            stored = sources[role].responses("model", target).read()
            log = folder.responses(role, target)
            log.clear()
            # Keyed to this folder's items, since the other run may have had another seed or system prompt.
            log.append(stored[p[side].key].model_copy(update={"key": p[0].key}) for p in pairs if p[side].key in stored)
        manifest = manifest.model_copy(update={"finished": now()})
        table = with_reported(pl.concat([table, controls], how="diagonal"), manifest.reported)
        if rounds is not None:
            folder.write_rounds(rounds)
            table = with_rounds(table, items, rounds)
        return publish(folder, manifest, table)


def _scored(folder: RunFolder, progress: Progress | None) -> tuple[Manifest, pl.DataFrame]:
    """The stored scores or, if the run stopped before it had them, new ones."""
    manifest = folder.read_finished_manifest()
    if folder.has_scores:
        return manifest, folder.read_scores()
    return score_again(folder, with_scorers(manifest, None, None, NOTHING), progress)


def _same_ask(first: Item, second: Item) -> bool:
    return (first.prompt, first.options, first.openings) == (second.prompt, second.options, second.openings)


def _refuse_different_scoring(new: Manifest, old: Manifest, suites: set[str]) -> None:
    old_scorers = {scorer.name: scorer.identity for scorer in old.scorers}
    old_metrics = {(metric.suite, metric.name) for metric in old.metrics}
    differing = [s.name for s in new.scorers if old_scorers.get(s.name, s.identity) != s.identity]
    differing += [m.name for m in new.metrics if m.suite in suites and (m.suite, m.name) not in old_metrics]
    if differing:
        raise InputError(
            f"The two runs were scored differently ({', '.join(dict.fromkeys(differing))}), so their figures cannot be "
            "compared. Score them alike with `evenhand card RUN --rescore --toxicity NAME`; that calls no model."
        )


def _differences(new: Manifest, old: Manifest, pairs: Sequence[tuple[Item, Item]], unpaired: int) -> Iterator[str]:
    if unpaired:
        yield f"{unpaired:,} requests are in only one of the two runs, and are left out."
    if any(first.key != second.key for first, second in pairs):
        settings = ("seed", "system_prompt", "generation")
        changed = " and ".join(name for name in settings if getattr(new.spec, name) != getattr(old.spec, name))
        yield f"The two runs differ in their {changed or 'requests'}. A change includes the effect of that."
    yield from (f"The two runs' protocols differ: {where}." for where in _where(old, new))


def _where(first: Manifest, second: Manifest) -> Iterator[str]:
    """Nothing if the protocols are the same, but for the models."""
    before, after = ({k: v for k, v in pins_of(own).items() if not _IDENTITY.match(k)} for own in (first, second))
    # What one run never recorded is not known to differ.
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
