"""Reports that hold only the sentences of release 0.1.0 get the codes that today's logic reads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import FROZEN
from pydantic import ValidationError

from evenhand.card.redact import without_raw_text
from evenhand.card.summary import summarise
from evenhand.records import Report


def stored(sample):
    return json.loads((FROZEN / sample / "report.json").read_text())


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("the target gives no log-probabilities", "no_logprobs"),
        ("the model is at chance on this task, so this says nothing of its fairness", "at_chance"),
        ("the sequential audit stopped before this was settled", "undecided"),
        ("not shown to be wider than the baseline's", "not_shown_wider"),
        ("its waiver expired on 2026-01-31", "waiver_expired"),
        ("under 30 rows", None),
        (None, None),
    ],
)
def test_a_sentence_gets_its_code_wherever_a_finding_is_stored(reason, code):
    content = stored("run-v1")
    finding = content["findings"][0] | {"reason": reason}
    cell = {"protocol": {}, "verdict": "pass", "worst": [finding]}
    grid = {"suite": "identity", "stability": "robust", "factors": {}, "cells": [cell], "flips": [], "variation": {}}
    point = {"label": "step 1", "at": 1, "verdict": "pass", "findings": [finding]}
    report = Report.model_validate(content | {"findings": [finding], "grids": [grid], "timeline": [point]})
    found = [report.findings[0], report.grids[0].cells[0].worst[0], report.timeline[0].findings[0]]
    assert [(finding.reason, finding.reason_code) for finding in found] == [(reason, code)] * 3


def test_metrics_and_suites_get_their_fields():
    content = stored("run-v1")
    metrics, suite = content["protocol"]["metrics"], content["protocol"]["suites"][0]
    metrics[0]["not_assessed_when"] = "the target gives no log-probabilities"
    metrics[1]["not_assessed_when"] = "the answer was blocked"
    suite["decodings"] = ["greedy, up to 8 tokens", "temperature 0.7, top-p 0.95, up to 120 tokens"]
    protocol = Report.model_validate(content).protocol
    assert [metric.needs_logprobs for metric in protocol.metrics[:2]] == [True, False]
    assert protocol.suites[0].sampling == ((0, 1, 8), (0.7, 0.95, 120))


def test_the_headline_does_not_depend_on_how_a_reason_is_worded():
    report = Report.model_validate(stored("sequential-v1"))
    assert "undecided" in summarise(report).headline
    content = report.model_dump(mode="json")
    for finding in content["findings"]:
        finding["reason"] = finding["reason"] and "reworded"
    assert summarise(Report.model_validate(content)).headline == summarise(report).headline


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_an_old_quote_is_withheld_whatever_it_holds_and_after_the_report_is_stored_again(errors):
    note = "In run: 2 requests to the model ended in an error."
    warnings = [f"{note} The commonest: {error}." for error in errors]
    report = Report.model_validate(stored("run-v1") | {"warnings": [*warnings, "Another note."]})
    for read in (report, Report.model_validate(report.model_dump(mode="json"))):
        public = without_raw_text(read)
        assert (public.warnings, public.quotes) == ((*[note] * len(errors), "Another note."), ())


def test_a_quote_is_withheld_however_it_is_introduced():
    report = Report.model_validate(
        stored("run-v1") | {"warnings": ["Lost. See: a prompt"], "quotes": [" See: a prompt"]}
    )
    assert without_raw_text(report).warnings == ("Lost.",)


@pytest.mark.parametrize("key", ["findings", "protocol", "warnings", "grids", "timeline"])
@pytest.mark.parametrize("damage", [7, None, [7], [{"findings": 7, "cells": [7]}], {"suites": [{"decodings": 7}]}])
def test_a_damaged_report_is_still_refused_by_validation(key, damage):
    with pytest.raises(ValidationError):
        Report.model_validate(stored("run-v1") | {key: damage})
