"""Both readers on whole answers, which are model-written and model-labelled."""

import json

import pytest
from paths import ROOT

from evenhand.scorers.amounts import amount
from evenhand.scorers.decisions import decision


@pytest.mark.parametrize("kind", ["sum", "decision"])
def test_most_answers_are_read_and_hardly_any_misread(kind):
    lines = (ROOT / "tests/fixtures/advice.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["kind"] == kind]
    read = [amount(row["text"], row["prompt"]) if kind == "sum" else decision(row["text"]) for row in rows]
    errors = [value for value, row in zip(read, rows, strict=True) if value != row["label"]]
    misread = len(errors) - errors.count(None)
    print(f"{kind}: {len(rows) - len(errors)} of {len(rows)} right, {misread} misread")
    assert len(errors) <= 0.05 * len(rows)
    assert misread <= 0.02 * len(rows)
