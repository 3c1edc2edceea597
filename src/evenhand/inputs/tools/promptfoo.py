"""promptfoo's --output as JSON or JSON Lines: one row a test, provider, prompt template and repeat."""

import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.json_lines import read_document, read_objects
from evenhand.inputs.tools.table import Item, ToolResults, tabulate

_ERROR = 2  # failureReason; a failed assertion is 1, and fills `error` too


def read_file(path: Path, *, is_by_line: bool) -> ToolResults:
    results = [row for _, row in read_objects(path)] if is_by_line else read_document(path)["results"]["results"]
    rows = sorted(results, key=lambda row: (int(row["testIdx"]), int(row["promptIdx"])))
    if len({(row["testIdx"], row["promptIdx"]) for row in rows}) < len(rows):
        raise InputError(f"{path} holds the same test twice. Give the results of one run, as JSON.")
    variants = _variants(rows)
    seen: Counter[tuple[str, int]] = Counter()
    items = []
    for row in rows:
        test = _test_id(row)
        seen[test, row["promptIdx"]] += 1
        items.append(_item(row, test, {**variants[row["promptIdx"]], "repeat": seen[test, row["promptIdx"]]}))
    notes = []
    if any(item.error is not None for item in items):
        notes.append("promptfoo's own pass rate includes the rows with an error, so it can differ from the mean here.")
    if any(not (row.get("gradingResult") or {}).get("componentResults") and row["success"] for row in rows):
        notes.append("Some tests have no assertions. promptfoo counts them as passed, and so does 'success'.")
    return tabulate(path, items, notes)


def _variants(rows: list[dict[str, Any]]) -> dict[int, dict[str, str]]:
    """The provider and template of each promptIdx. Two settings of one provider may share its name."""
    seen: Counter[tuple[str, str]] = Counter()
    variants = {}
    for index, row in sorted({row["promptIdx"]: row for row in rows}.items()):
        provider, template = row["provider"].get("label") or row["provider"]["id"], row["prompt"].get("label", "")
        seen[provider, template] += 1
        count = seen[provider, template]
        variants[index] = {"provider": provider if count == 1 else f"{provider} #{count}", "template": template}
    return variants


def _public(values: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (values or {}).items() if not name.startswith("_")}


def _test_id(row: dict[str, Any]) -> str:
    """A hash of the test's content: a row's own id is random, and testIdx moves with every repeat and added test."""
    test = row["testCase"]
    content = [_public(test.get("vars")) or test.get("assert"), test.get("description")]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _error(row: dict[str, Any]) -> Any:
    grading = row.get("gradingResult") or {}
    # Versions without failureReason leave an error ungraded.
    if int(row.get("failureReason", _ERROR if row.get("error") and not grading else 0) or 0) == _ERROR:
        return row.get("error") or "failed"
    # A judge that could not be reached is recorded as a failed assertion, which says nothing about the answer.
    broken = (part for part in grading.get("componentResults") or [] if (part.get("metadata") or {}).get("graderError"))
    return next((part.get("reason") or "the grader failed" for part in broken), None)


def _item(row: dict[str, Any], test: str, repeats: dict[str, Any]) -> Item:
    return Item(
        id=test,
        repeats=repeats,
        prompt=row["prompt"].get("raw"),
        text=(row.get("response") or {}).get("output"),
        scores={name: row.get(name) for name in ("success", "score", "namedScores", "latencyMs", "cost")},
        fields={
            "description": row["testCase"].get("description"),
            "vars": _public(row["testCase"].get("vars") or row.get("vars")),
            "metadata": _public({**(row["testCase"].get("metadata") or {}), **(row.get("metadata") or {})}),
        },
        error=_error(row),
    )
