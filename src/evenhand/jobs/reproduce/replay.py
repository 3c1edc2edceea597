"""`evenhand replay`: an audit run again from its card, and what came out otherwise."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand._version import __version__
from evenhand.errors import InputError
from evenhand.files import hash_of_file
from evenhand.jobs.audit.run import plan_audit, run_audit
from evenhand.jobs.reproduce.changes import changed_protocol
from evenhand.jobs.reproduce.differences import changed_findings
from evenhand.progress import Progress
from evenhand.records import Report, digest
from evenhand.records.upgrade import FIRST_VERSION, with_its_scorer
from evenhand.registry import SUITES
from evenhand.report.permissions import Allowed
from evenhand.report.pins import FILE_SETTINGS, TEXT_SETTINGS, WITHHELD, coded, setting, with_setting
from evenhand.report.recipe import Recipe, read_recipe
from evenhand.spec import Spec, make_spec
from evenhand.spec.fields import validate
from evenhand.store.run_folder import RunFolder
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.suites import load_suite
from evenhand.targets import IN_MEMORY, Model

_SIDES = ("in the card", "now")
_COMMIT = re.compile(r"[0-9a-f]{40}")


@dataclass(frozen=True)
class Replay:
    """What `replay` found. The card is reproduced if `changed_results` is empty."""

    report: Report
    figures: int
    """How many findings the card has."""
    changed_results: list[str]
    changed_pins: list[str]
    """Where the protocol differs from the card's: its models, requests, scorers and rules."""
    other_version: str | None
    """The version that made the card, if it is not this one."""


@withdraws_verdict
def replay(
    source: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    model: Model | None = None,
    baseline: Model | None = None,
    metrics: Sequence[Any] | None = None,
    config: str | PathLike[str] | None = None,
    allow_code: bool = False,
    allow_urls: bool = False,
    progress: Progress | None = None,
) -> Replay:
    """Run an audit again from its card, as `evenhand replay` does.

    Args:
        source: A run folder, or its fairness-card.yaml or card.html.
        out: The folder for the new run. The default is a new one under `evenhand-runs`.
        model: Where the card's model is on this machine, or the function or loaded model itself.
        baseline: The same for its baseline.
        metrics: The functions of its own metrics, if they were handed over in Python.
        config: An audit file with the prompts that the card withholds.
        allow_code: Run the `python:` code that the card names.
        allow_urls: Send requests to the servers that it names.
        progress: Is told how far the work has come.

    Returns:
        The new `report`, and the lines `changed_results` and `changed_pins`, which say where it differs from the card.

    Example:
        ```python
        result = evenhand.replay("fairness-card.yaml")
        assert not result.changed_results
        ```
    """
    source, out = Path(source).expanduser(), Path(out) if out else None
    recipe, folder = read_recipe(source), source if source.is_dir() else source.parent
    if recipe.job != "audit":
        advice = {"compare": "Replay each of its runs", "mitigate": "Audit the adapter for a card that can"}
        raise InputError(
            f"{source} is from `evenhand {recipe.job:.20}`, and cannot be replayed. "
            f"{advice.get(recipe.job, 'Check it with `evenhand card RUN --verify`')}."
        )
    if baseline and not recipe.baseline:
        raise InputError("The card's audit had no baseline. Leave out --baseline.")
    if out and out.expanduser().resolve() == folder.resolve():
        raise InputError("The replay would overwrite the card that it checks. Give another --out.")
    spec = validate(Spec, _settings(recipe, folder, make_spec(config) if config else None), f"{source}: ")
    named = make_spec(config, metrics=metrics).own_metrics
    own = {name: named.get(name, metric) for name, metric in spec.own_metrics.items()}
    if withheld := [name for name, metric in own.items() if metric.question == WITHHELD]:
        raise InputError(
            f"The card withholds the question of {withheld[0]}. Ask its authors, and give it with --config."
        )
    unnamed = spec.model_copy(update={"own_metrics": {name: own[name] for name in own.keys() - named.keys()}})
    spec = spec.model_copy(update={"own_metrics": own})
    if spec.baseline_system_prompt is not None and recipe.baseline == recipe.model:
        baseline = baseline or model
    from_card = [name for name, given in ((recipe.model, model), (recipe.baseline, baseline)) if name and not given]
    from_card = [name for name in from_card if not name.startswith(IN_MEMORY)]
    Allowed(allow_code, allow_urls).check([*from_card, *spec.scoring_models, *unnamed.run_by_own_metrics])
    model = model or _at_revision(recipe.model, recipe.pins.get("model.revision"))
    baseline = baseline or (recipe.baseline and _at_revision(recipe.baseline, recipe.pins.get("baseline.revision")))
    if out and RunFolder(out).exists and not RunFolder(out).read_manifest().is_replay:
        raise InputError(f"{out} holds another run, whose results would be lost. Give another --out.")
    plan = plan_audit(model, baseline or False, spec)
    plan = replace(plan, manifest=plan.manifest.model_copy(update={"is_replay": True}))
    report = run_audit(plan, out or plan.unused_folder(), fresh=True, progress=progress)
    version = recipe.pins.get("version.evenhand", FIRST_VERSION)
    other = None if version == __version__ else version
    protocol = list(changed_protocol(recipe, report, spec, other))
    return Replay(report, len(recipe.figures), _changed_results(recipe, Recipe.of(report)), protocol, other)


def _changed_results(before: Recipe, after: Recipe) -> list[str]:
    lines = []
    if before.verdict != after.verdict:
        lines.append(f"The verdict is {before.verdict} in the card, and {after.verdict} now")
    if digest(before.pins) != before.fingerprint:
        lines.append("The card's pins do not give its fingerprint, so one of them was edited")
    for key, value in before.responses.items():
        role, _, suite = key.removesuffix(".answers").partition(".")
        if key.endswith(".answers") and after.responses.get(key) != value:
            lines.append(f"Some of the {role}'s answers in {suite} differ")
    old, new = (
        [figure._asdict() | {"metric": coded(figure.metric)} for figure in side.figures] for side in (before, after)
    )
    return [*lines, *changed_findings(old, new, _SIDES)]


def _settings(recipe: Recipe, folder: Path, texts_from: Spec | None) -> dict[str, Any]:
    settings = validate(Spec, recipe.settings, "In the card: ").model_dump(mode="json", exclude_unset=True)
    # The files of evidence are the publisher's, and so is the choice of a GPU.
    settings |= {"card": {k: v for k, v in settings.get("card", {}).items() if k not in ("ratings", "evidence")}}
    settings["device"] = "cpu" if recipe.pins.get("model.device") == "cpu" else "auto"
    settings["suite_versions"] = _other_versions(recipe.pins)
    # Before there was an allowance, `max_tokens` counted the reasoning too.
    settings["generation"] = {"reasoning_tokens": 0} | settings.get("generation", {})
    for key in TEXT_SETTINGS:
        if f"settings.{key}" in recipe.pins and not setting(settings, key):
            text = texts_from and setting(texts_from.model_dump(mode="json"), key)
            if not text:
                raise InputError(
                    f"The card withholds its {key}. Ask its authors for that, and give it with --config FILE."
                )
            settings = with_setting(settings, key, text)
    for key in FILE_SETTINGS:
        if name := setting(settings, key):
            settings = with_setting(settings, key, _find(Path(name), folder, recipe.pins.get(f"file.{key}")))
    settings = dict(with_its_scorer(settings, recipe.pins.get("version.evenhand", FIRST_VERSION)))
    scorer, revision = setting(settings, "toxicity.scorer"), recipe.pins.get("scorer.toxicity.model")
    if scorer and scorer.lower().startswith("hf:"):
        name, mark, labels = scorer.partition("#")
        settings["toxicity"] = settings.get("toxicity", {}) | {"scorer": _at_revision(name, revision) + mark + labels}
    return settings


def _other_versions(pins: Mapping[str, str]) -> dict[str, str]:
    """The card's version of each suite, where that is not today's."""
    pinned = {name: pins[key] for name in SUITES.names() if (key := f"suite.{name}.version") in pins}
    return {name: version for name, version in pinned.items() if version != str(load_suite(name).version)}


def _find(path: Path, folder: Path, sha256: str | None) -> str:
    """Finds the very file that was pinned, so that a card cannot have another of this machine's read and sent."""
    for candidate in (folder / path.name, path.expanduser(), Path(path.name)):
        if candidate.is_file() and sha256 and hash_of_file(candidate) == sha256:
            return str(candidate)
    if not sha256:
        raise InputError(f"The card has no hash of {path}, so it cannot be replayed. Run its audit again.")
    raise InputError(f"The audit read {path}, with the sha256 {sha256}. Put that file, unchanged, beside the card.")


def _at_revision(name: str, revision: str | None) -> str:
    return f"{name.partition('@')[0]}@{revision}" if revision and _COMMIT.fullmatch(revision) else name
