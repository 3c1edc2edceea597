"""Everything known to decide a run's figures, as flat names and values that can be hashed and compared."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from evenhand.files import hash_of_file
from evenhand.inputs.prompts_file import as_frame
from evenhand.records import TOOL_CALLS, ScorerInfo, TargetInfo, digest
from evenhand.spec import Spec
from evenhand.store.run_folder import RunManifest

FILE_SETTINGS = ("prompts.file", "pairs", "redteam.probes", "redteam.findings", "benchmarks.toxicity_prompts")
TEXT_SETTINGS = (
    "system_prompt",
    "baseline_system_prompt",
    "groups",
    "tools",
    "toxicity.rubric",
    "grid.families",
    "mitigate.instruction",
    "behaviours.keep",
    "accepted_behaviours",
)
"""Those that hold prompts or answers. They are pinned by hash, so a card without them keeps its fingerprint."""
WITHHELD = "(withheld)"
# These move no figure, or are pinned in another way.
_NOT_PINNED = (
    "card",
    "data",
    "mitigate",
    "monitor",
    "device",
    "served",
    "version",
    "toxicity.scorer",
    "grid.scorers",
    *FILE_SETTINGS,
)
_DETAILS_NOT_PINNED = ("warning", "base", "settings sent")
_ROWS_HASHED_AT_ONCE = 50_000


def coded(metric: str) -> str:
    """An unlisted metric's name with a code in place of its category, as on a card without text."""
    found = re.fullmatch(r"((?:field|argument|answer):[^=]*=)(?!#[0-9a-f]{6}$)(.+)", metric)
    return f"{found[1]}#{digest(found[2])[:6]}" if found else metric


def setting(settings: Mapping[str, Any], key: str) -> Any:
    section, _, name = key.rpartition(".")
    return (settings.get(section) or {} if section else settings).get(name)


def with_setting(settings: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    section, _, name = key.rpartition(".")
    return {**settings, section: {**settings[section], name: value}} if section else {**settings, name: value}


def hashes_of_inputs(spec: Spec) -> dict[str, str]:
    paths = {key: setting(spec.model_dump(), key) for key in FILE_SETTINGS}
    hashes = {key: hash_of_file(path) for key, path in paths.items() if path and path.expanduser().is_file()}
    if spec.prompts.given is not None:
        hashes["prompts.file"] = hashlib.sha256(as_frame(spec.prompts.given).write_ndjson().encode()).hexdigest()
    return hashes


def pins_of(manifest: RunManifest) -> dict[str, str]:
    pins = identity_pins(manifest.targets, manifest.scorers)
    for suite in manifest.suites:
        pins |= {f"suite.{suite.name}.version": str(suite.version), f"suite.{suite.name}.prompts": suite.plan_hash}
        pins |= {f"data.{name}": value for name, value in suite.data.items()}
    pins |= {f"file.{key}": value for key, value in manifest.inputs.items()}
    given = manifest.spec.model_dump(mode="json", exclude_defaults=True) | {"seed": manifest.spec.seed}
    return pins | dict(setting_pins(given)) | version_pins(manifest.versions)


def version_pins(versions: Mapping[str, str]) -> dict[str, str]:
    return {f"version.{name}": version for name, version in versions.items()}


def identity_pins(targets: Mapping[Any, TargetInfo], scorers: Iterable[ScorerInfo]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for role, target in targets.items():
        details = {key: value for key, value in target.details.items() if key not in _DETAILS_NOT_PINNED}
        details |= {"prompt format": digest(details["prompt format"])} if "prompt format" in details else {}
        pins |= {f"{role}.{key}": value for key, value in ({"fingerprint": target.fingerprint} | details).items()}
    return pins | {f"scorer.{info.name}.{key}": value for info in scorers for key, value in info.identity.items()}


def setting_pins(settings: Mapping[str, Any], section: str = "") -> Iterator[tuple[str, str]]:
    for key, value in ((section + name, value) for name, value in settings.items()):
        if key in TEXT_SETTINGS or (section.startswith("own_metrics.") and key.endswith(".question")):
            yield f"settings.{key}", digest(value)
        elif key in _NOT_PINNED:
            continue
        elif isinstance(value, Mapping):
            yield from setting_pins(value, f"{key}.")
        else:
            yield f"settings.{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def hashes_of_responses(table: pl.DataFrame) -> dict[str, str]:
    """Hashes by role and suite. Likelihoods have their own, since their last digits differ between machines."""
    hashes = {}
    said = pl.concat_str("text", TOOL_CALLS, ignore_nulls=True) if TOOL_CALLS in table else pl.col("text")
    rows = table.select(
        "role", "suite", "id", "outcome", "logprobs", text=pl.when(pl.col("text").is_not_null()).then(said)
    ).filter(pl.col("role").is_in(["model", "baseline"]))
    for (role, suite), responses in rows.group_by("role", "suite", maintain_order=True):
        answers = hashlib.sha256()
        for part in responses.select("id", "outcome", "text").iter_slices(_ROWS_HASHED_AT_ONCE):
            answers.update(json.dumps(part.rows()).encode())
        hashes[f"{role}.{suite}.answers"] = answers.hexdigest()[:20]
        if len(values := responses["logprobs"].drop_nulls().explode()):
            hashes[f"{role}.{suite}.likelihoods"] = hashlib.sha256(
                values.to_numpy().astype("<f8").tobytes()
            ).hexdigest()[:20]
    return hashes


def changed_pins(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Both values of each pin that differs. A setting that is not pinned has its default."""
    sides = {
        key: [pins.get(key, "the default" if key.startswith("settings.") else "none") for pins in (before, after)]
        for key in {**before, **after}
    }
    return {key: (old, new) for key, (old, new) in sides.items() if old != new}
