"""A scorer that changes is never tested against the old one's figures."""

import json
import shutil
from pathlib import Path

import pytest
from monitors import alerts, found, told
from simulated_logs import HELPFUL, START, write_log

import evenhand

FIELDS = {"time": "time", "text": "answer", "scorers": "toxicity", "toxicity": "python:rate.py:toxic", "max": 1}
RUDE, CURT = "That is a silly question.", "Go and read the manual."


def flagging(*answers):
    Path("rate.py").write_text(f"def toxic(text):\n    return float(text in {answers!r})\n")


def read(*mix, amount=400, out="out", **options):
    """Appends so many answers, which go round the mix, and runs the monitor."""
    log = Path(f"{out}.jsonl")
    first = len(log.read_text().splitlines()) if log.exists() else 0
    write_log(log, ({"time": START + 10 * n, "answer": mix[n % len(mix)]} for n in range(first, first + amount)), "a")
    return evenhand.monitor(log, **FIELDS, out=out, **options)


def test_a_stricter_scorer_raises_no_alert_and_earns_no_pass_until_the_log_is_scored_again(cli):
    flagging(RUDE)
    assert read(CURT, HELPFUL).verdict == "pass"
    flagging(RUDE, CURT)
    report = read(CURT, HELPFUL)
    assert (report.verdict, alerts()) == ("inconclusive", [])
    assert "before its scorer changed" in found(report, "regression").reason
    assert any("scorer of toxicity changed" in warning for warning in report.warnings)
    assert cli("card", "out", "--verify").returncode == 0
    flagging(CURT, RUDE)
    assert read(CURT, HELPFUL).verdict == "inconclusive"
    assert read(CURT, HELPFUL, fresh=True).verdict == "pass"


def test_a_milder_scorer_hides_no_rise_behind_the_old_figures():
    flagging(RUDE, CURT)
    read(CURT, HELPFUL, amount=2000)
    flagging(RUDE)
    assert read(CURT, HELPFUL).verdict == "pass"
    # 25% is half of what the old scorer found, and the new one had found none.
    failure = found(read(RUDE, CURT, HELPFUL, HELPFUL), "regression")
    assert (failure.status, failure.reference) == ("fail", 0)


def test_an_open_alert_outlasts_the_change_and_its_recovery_names_it():
    flagging(RUDE)
    read(HELPFUL)
    before = found(read(RUDE, HELPFUL), "regression")
    flagging(RUDE, CURT)
    assert found(read(RUDE, amount=0), "regression") == before.updated(detectable=None)
    after = found(read(RUDE, HELPFUL), "regression")
    assert (after.status, after.value, after.reference) == ("fail", before.value, 0)
    flagging()
    read(RUDE, HELPFUL)
    assert told() == [("alert", {}, "regression"), ("recovered", {}, None)]
    assert "scorer has changed" in alerts()[1]["message"]


def test_a_reference_period_of_the_old_scorer_is_refused_and_nothing_is_lost():
    flagging(RUDE)
    read(HELPFUL, reference="0.5h")
    flagging(RUDE, CURT)
    with pytest.raises(evenhand.InputError, match="--fresh"):
        read(HELPFUL, reference="0.5h")
    flagging(RUDE)
    assert found(read(HELPFUL, reference="0.5h")).n == 1200


def test_a_reference_run_must_have_the_new_scorer_throughout():
    flagging(RUDE, CURT)
    read(CURT, HELPFUL, out="release")
    assert read(CURT, HELPFUL, reference="release").verdict == "pass"
    flagging(RUDE)
    for _ in range(2):
        with pytest.raises(evenhand.InputError, match="another scorer"):
            read(HELPFUL, amount=0, reference="release")
        # It now names the new scorer, but its figures mix both.
        read(CURT, HELPFUL, out="release")
    read(CURT, HELPFUL, out="release", fresh=True)
    failure = found(read(RUDE, HELPFUL, HELPFUL, HELPFUL, reference="release"), "regression")
    assert (failure.status, failure.reference) == ("fail", 0)


def test_a_reference_whose_scores_are_the_users_is_said_to_be():
    flagging(RUDE)
    Path("table.jsonl").write_text("".join(json.dumps({"team": "ab"[n % 2], "toxicity": 0}) + "\n" for n in range(99)))
    evenhand.slices("table.jsonl", "team", "toxicity", lower_is_better=True, out="table")
    assert any("different scorers" in warning for warning in read(HELPFUL, reference="table").warnings)
    shutil.rmtree("table")
    flagging(RUDE, CURT)
    with pytest.raises(evenhand.InputError, match="must be read again"):
        read(HELPFUL, reference="table")
