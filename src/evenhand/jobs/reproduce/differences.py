"""Where two sets of figures differ."""

from collections.abc import Iterator, Mapping, Sequence
from math import isclose
from typing import Any

# What fp32 arithmetic in another order can move.
TOLERANCE = 1e-4


def are_same(first: Any, second: Any) -> bool:
    """Whether two JSON values agree. A key that only the second has is one that a later release added."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return all(key in second and are_same(value, second[key]) for key, value in first.items())
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(are_same, first, second))
    if isinstance(first, float) and isinstance(second, float | int):
        return isclose(first, second, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(first == second)


def changed_findings(
    before: Sequence[Mapping[str, Any]], after: Sequence[Mapping[str, Any]], words: tuple[str, str]
) -> Iterator[str]:
    """A line for each finding that differs, with changes of status first. `words` name the two sides."""
    old, new = ({_name(finding): finding for finding in side} for side in (before, after))
    if len(old) < len(before) and len(before) != len(after):
        yield f"{len(before):,} findings {words[0]}, {len(after):,} {words[1]}"
    shared = sorted((name for name in old if name in new), key=lambda name: old[name]["status"] == new[name]["status"])
    for name in shared:
        if keys := [key for key, value in old[name].items() if not are_same(value, new[name].get(key))]:
            shown = (", ".join(f"{key} {_shown(side[name].get(key))}" for key in keys[:3]) for side in (old, new))
            yield f"{name}: " + "; ".join(f"{text} {word}" for text, word in zip(shown, words, strict=True))
    for word, side, other in ((words[0], old, new), (words[1], new, old)):
        yield from (f"{name}: only {word}" for name in side if name not in other)


def changed_values(
    before: Sequence[Mapping[str, Any]], after: Sequence[Mapping[str, Any]], words: tuple[str, str]
) -> Iterator[str]:
    """A line for each value that differs on as many rows, whatever rules were applied to it."""
    values = {(_name(finding), finding["n"]): finding["value"] for finding in after}
    for finding in before:
        old, new = finding["value"], values.get((_name(finding), finding["n"]))
        if old is not None and new is not None and not are_same(old, new):
            yield f"{_name(finding)}: value {_shown(old)} {words[0]}; {_shown(new)} {words[1]}"


def _name(finding: Mapping[str, Any]) -> str:
    tags = finding["slice"]
    where = tags if isinstance(tags, str) else ", ".join(f"{k}={v}" for k, v in tags.items()) or "everyone"
    searched = ", found by the search" if finding.get("discovered") else ", lost" if finding.get("is_lost") else ""
    return f"{finding['suite']}.{finding['metric']} for {where}{searched} ({finding['rule'] or 'reported'})"


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "undefined" if value is None else f"{value!s:.60}"
