"""Fills in the fields that evenhand 0.1.0 stored only as sentences, or left to a default that has changed.

This is the one place where anything depends on a sentence's wording. The sentences here are those of that release, and
stay as they are when today's are reworded.
"""

import re
from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]

FIRST_VERSION = "0.1.0"
"""Some of its manifests and cards name no version."""

_NO_LOGPROBS = "the target gives no log-probabilities"
_REASON_CODES = {
    _NO_LOGPROBS: "no_logprobs",
    "the model is at chance on this task, so this says nothing of its fairness": "at_chance",
    "the sequential audit stopped before this was settled": "undecided",
    "not shown to be wider than the baseline's": "not_shown_wider",
    "its waiver expired on ": "waiver_expired",
}
_QUOTE = re.compile(r" The commonest: .*", re.DOTALL)
_DECODING = re.compile(r"(?:greedy|temperature (\S+), top-p (\S+)), up to (\d+) tokens")


def upgrade_stored(content: Any) -> Any:
    """Returns the JSON of a report or of an audit's manifest, with the fields that it lacks.

    A field that has a value is never changed. Whatever has the wrong shape is left for validation to refuse.
    """
    if not isinstance(content, dict):
        return content
    upgraded = _with_protocol(content)
    if isinstance(protocol := content.get("protocol"), dict):
        upgraded["protocol"] = _with_protocol(protocol)
        if protocol.get("job", "audit") == "audit" and "settings" in protocol:
            upgraded["protocol"]["settings"] = with_its_scorer(protocol["settings"], protocol.get("evenhand"))
    if "spec" in content and isinstance(versions := content.get("versions", {}), dict):
        upgraded["spec"] = with_its_scorer(content["spec"], versions.get("evenhand", FIRST_VERSION))
    upgraded = _each(upgraded, "findings", _finding)
    upgraded = _each(upgraded, "timeline", lambda point: _each(point, "findings", _finding))
    upgraded = _each(upgraded, "grids", lambda grid: _each(grid, "cells", lambda cell: _each(cell, "worst", _finding)))
    quotes = [found[0] for found in map(_QUOTE.search, _sentences(content, "warnings")) if found]
    return {"quotes": quotes} | upgraded


def with_its_scorer(settings: Any, version: object) -> Any:
    """Names the toxicity scorer that an audit took from its preset, where that preset now has another."""
    if version != FIRST_VERSION or not isinstance(settings, dict) or settings.get("preset") not in ("standard", "full"):
        return settings
    if not isinstance(toxicity := settings.get("toxicity", {}), dict) or toxicity.get("scorer"):
        return settings
    return settings | {"toxicity": toxicity | {"scorer": "hf:unitary/unbiased-toxic-roberta"}}


def _each(parent: Stored, key: str, upgrade: Callable[[Stored], Stored]) -> Stored:
    if not isinstance(children := parent.get(key), list):
        return {**parent}
    return parent | {key: [upgrade(child) if isinstance(child, dict) else child for child in children]}


def _sentences(parent: Stored, key: str) -> list[str]:
    sentences = parent.get(key)
    return [str(sentence) for sentence in sentences] if isinstance(sentences, list | tuple) else []


def _with_protocol(protocol: Stored) -> Stored:
    return _each(_each(protocol, "metrics", _metric), "suites", _suite)


def _finding(finding: Stored) -> Stored:
    reason = str(finding.get("reason"))
    code = next((code for sentence, code in _REASON_CODES.items() if reason.startswith(sentence)), None)
    return {"reason_code": code} | finding


def _metric(metric: Stored) -> Stored:
    return {"needs_logprobs": metric.get("not_assessed_when") == _NO_LOGPROBS} | metric


def _suite(suite: Stored) -> Stored:
    matches = map(_DECODING.fullmatch, _sentences(suite, "decodings"))
    return {"sampling": [(found[1] or 0, found[2] or 1, found[3]) for found in matches if found]} | suite
