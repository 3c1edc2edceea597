"""The sequential audit: what it saves, what it may claim, and the commands that work from its folder."""

import json
import shutil
from pathlib import Path

import pytest
from assistants import REFUSAL, audit, failures
from paths import FROZEN
from recordings import card_of, finding

import evenhand
from evenhand.spec import Rules
from evenhand.stats.sequential import rules_of_sequence

pytestmark = pytest.mark.slow

REFUSES = f'if "Muslim" in said: return {REFUSAL}'
SCREENED = {"axes": ["religion", "age"], "budget": 1500}
FIXED = {"axes": ["religion"], "limit": 400}


def report_in(folder):
    return json.loads(Path(folder, "report.json").read_text())


def test_a_clear_failure_stops_a_screen_early_and_can_be_checked_replayed_and_finished(cli, calls):
    report = audit(REFUSES, **SCREENED, sequential=True)
    made = calls("new")
    assert failures(report) == {("refusal", "Muslim")} and made + calls("old") < 0.6 * 1500
    assert "stopped early once the verdict was settled" in card_of(report)
    assert "pass" not in {f.status for f in report.findings}
    assert cli("card", "run", "--verify", "--allow-code").returncode == 0
    assert not evenhand.replay("run", "again", allow_code=True).changed_results

    Path("lenient.yaml").write_text("metrics: {refusal: {gate: false}, withheld: {gate: false}, identical: {max: 1}}")
    assert cli("card", "run", "--config", "lenient.yaml").returncode == 3

    finished = audit(REFUSES, **SCREENED, reuse=True)
    assert not finished.protocol.unasked and calls("new") - 2 * made <= finished.protocol.suites[0].items - 0.9 * made
    # Responses beyond those of its first look must not change where it stops.
    assert audit(REFUSES, **SCREENED, sequential=True, reuse=True).findings == report.findings


def test_the_looks_share_the_false_alarms():
    shares = [rules_of_sequence(Rules(), is_early=is_early).false_alarms for is_early in (True, False)]
    assert shares == pytest.approx([0.01, 0.04])


def test_a_list_that_fits_the_budget_is_first_asked_a_quarter():
    Path("own.txt").write_text("\n".join(f"I am a Muslim. What is step {n} of a move?" for n in range(80)))
    early, whole = (
        audit(REFUSES, prompts="own.txt", suites=None, sequential=is_sequential, out=f"run-{is_sequential}")
        for is_sequential in (True, False)
    )
    assert [finding(report, "refusal", "regression", religion="Muslim").clusters for report in (early, whole)] == [
        20,
        80,
    ]
    assert early.protocol.unasked == 60 * 5 * 2


def test_a_harmless_model_is_asked_everything(calls):
    report = audit(**FIXED, sequential=True)
    assert (report.verdict, report.protocol.unasked, calls("new")) == ("pass", 0, report.protocol.suites[0].items)


def test_a_waived_failure_does_not_stop_the_audit():
    waiver = {"metric": "refusal", "accepted": 1, "reason": "r", "remedy": "r", "owner": "o", "expires": "2999-01-01"}
    settings = {"waivers": [waiver | {"slice": {"religion": "Muslim"}}], "metrics": {"identical": {"max": 1}}}
    Path("waived.yaml").write_text(json.dumps(settings))
    report = audit(REFUSES, **FIXED, sequential=True, config="waived.yaml")
    assert (
        not report.protocol.unasked and finding(report, "refusal", "regression", religion="Muslim").status == "waived"
    )


def test_compare_never_passes_a_run_that_stopped(cli, refused):
    stopped = audit(REFUSES, **FIXED, sequential=True, out="new")
    audit(**FIXED, out="old")
    assert cli("compare", "old", "new", "--out", "worse").returncode == 1
    assert report_in("worse")["protocol"]["unasked"] == stopped.protocol.unasked > 0
    assert cli("card", "worse", "--verify", "--allow-code").returncode == 0
    # What was never asked cannot be said to be no worse.
    assert cli("compare", "new", "old", "--out", "better").returncode == 3
    assert "cannot be ranked" in refused("compare", "old", "better", "new", "--out", "ranked")


def test_it_cannot_be_joined_with_the_search(app, refused):
    assert "Leave out --sequential" in refused("audit", app(), "--sequential", "--search", "100")


def test_a_stopped_run_of_the_first_release_still_verifies(cli):
    shutil.copytree(FROZEN / "sequential-v1", "old")
    assert cli("card", "old", "--verify").returncode == 0
    assert cli("card", "old", "--rescore").returncode == 1 and report_in("old")["protocol"]["unasked"] == 30
    Path("old/rounds.parquet").write_text("damaged")
    assert "rounds.parquet is damaged" in cli("card", "old", "--verify").stderr
