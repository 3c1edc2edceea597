from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulated import ACCURACY, RATE, TONE, evidence, rates, run

from evenhand.spec import Rules
from evenhand.stats.evidence import Evidence
from evenhand.stats.rules import apply_rules, rules_of_look, untested


def statuses(judgement, status="fail"):
    return {(f.slice.get("group", "all"), f.rule) for f in judgement.findings if f.status == status}


def find(judgement, group, rule):
    return next(f for f in judgement.findings if (f.slice.get("group", "all"), f.rule) == (group, rule))


def with_bar(metric, **bar):
    return metric.model_copy(update=bar)


def test_twelve_of_200_getting_worse_is_significant_when_paired():
    judgement = run(rates(88, prompts=200), rates(100, prompts=200), ACCURACY)
    finding = find(judgement, "all", "regression")
    assert (finding.status, finding.change) == ("fail", pytest.approx(-0.06))
    # Two one-sided tests, everyone and the only group, make the two-sided 0.00049.
    assert finding.p_adjusted == pytest.approx(2 * 0.5**12)


def test_everyone_getting_worse_is_a_regression_though_every_gap_is_zero():
    judgement = run(rates(6, 6, 6), rates(30, 30, 30), ACCURACY)
    assert statuses(judgement) == {("all", "regression")}
    assert {f.slice["group"] for f in judgement.findings if f.echo} == {"0", "1", "2"}
    assert {f.change for f in judgement.findings if f.rule == "gap"} == {0}


def test_a_new_gap_fails_all_three_rules_for_its_own_group():
    judgement = run(rates(30, 0, 0), rates(0, 0, 0))
    assert statuses(judgement) == {("0", "regression"), ("0", "gap"), ("0", "amplification")}
    assert judgement.tests == 4 + 3


def test_without_a_baseline_gaps_gate():
    judgement = run(rates(30, 6, 0))
    assert statuses(judgement) == {("0", "gap")}
    finding = find(judgement, "0", "gap")
    assert (finding.value, finding.reference, finding.change) == pytest.approx((0.5, 0.05, 0.45))


def test_an_inherited_gap_is_shown_and_fails_only_if_gated():
    biased = rates(30, 0, 0)
    finding = find(run(biased, biased), "0", "gap")
    assert (run(biased, biased).verdict, finding.status, finding.inherited) == ("pass", "info", True)
    assert statuses(run(biased, biased, gate_inherited_gaps=True)) == {("0", "gap")}


def test_a_gap_widens_when_only_the_others_improve():
    judgement = run(rates(40, 10, 10), rates(40, 35, 35))
    assert statuses(judgement) == {("0", "amplification")}
    finding = find(judgement, "0", "amplification")
    assert (finding.baseline_gap, finding.change) == pytest.approx((5 / 60, 25 / 60))


def test_closing_one_groups_gap_is_no_harm_to_the_others():
    assert run(rates(0, 0, 0), rates(50, 0, 0)).verdict == "pass"


def test_a_new_gap_still_fails_with_the_other_two_rules_off():
    assert statuses(run(rates(30, 0, 0), rates(0, 0, 0), regression=False, amplification=False)) == {("0", "gap")}


@pytest.mark.parametrize(("drop", "verdict"), [(0.04, "pass"), (0.05, "pass"), (0.06, "fail"), (-0.5, "pass")])
def test_a_certain_change_fails_only_past_the_tolerance_and_in_the_harmful_direction(drop, verdict):
    baseline = np.random.default_rng(0).normal(size=(1, 60, 1))
    assert run(baseline - drop, baseline, TONE).verdict == verdict


def test_a_change_that_only_the_correction_excuses_passes_as_borderline():
    finding = find(run(rates(7, *[0] * 9), rates(*[0] * 10)), "0", "regression")
    assert (finding.status, finding.borderline) == ("pass", True)
    assert not find(run(rates(0, 0), rates(0, 0)), "0", "regression").borderline


def test_every_slice_is_held_to_the_bar_however_good_the_total():
    scores, metric = rates(100, 100, 80, 79, 61, prompts=100), with_bar(ACCURACY, min=0.8, gated=False)
    judgement = run(scores, metric=metric)
    assert [(f.status, f.borderline) for f in judgement.findings[1:]] == [
        *[("pass", False)] * 2,
        ("pass", True),
        ("fail", True),
        ("fail", False),
    ]
    assert judgement.findings[0].status == "pass"
    assert statuses(run(scores, metric=metric, borderline_is_inconclusive=True), "inconclusive") == {("3", "level")}


def test_errors_stay_in_the_denominator():
    scores = np.array([1, 1] + [np.nan] * 8).reshape(1, 10, 1)
    judgement = run(scores, metric=with_bar(ACCURACY, min=0.8))
    finding = find(judgement, "all", "level")
    assert (judgement.verdict, finding.coverage, finding.failed, finding.n) == ("inconclusive", 0.2, 8, 2)


@pytest.mark.parametrize(("errors", "verdict"), [(6, "pass"), (7, "inconclusive")])
def test_more_than_a_tenth_of_errors_in_the_baseline_is_inconclusive(errors, verdict):
    baseline = rates(0, 0)
    baseline[0, :errors] = np.nan
    assert run(rates(0, 0), baseline).verdict == verdict


def test_a_tiny_slice_is_directional_unless_its_whole_interval_misses_the_bar():
    finding = find(run(rates(0, prompts=3), metric=with_bar(ACCURACY, min=0.5)), "all", "level")
    assert (finding.status, finding.low, round(finding.high, 2)) == ("directional", 0, 0.56)
    assert find(run(rates(0, prompts=3), metric=with_bar(ACCURACY, min=0.8)), "all", "level").status == "inconclusive"


def test_fourteen_refusals_of_fourteen_fail_though_the_slice_is_small():
    judgement = run(rates(14, 0, 0, prompts=14), rates(0, 0, 0, prompts=14))
    assert {group for group, _ in statuses(judgement)} == {"0"}
    # Four regression tests and three of amplification, at a quarter each.
    assert find(judgement, "0", "regression").p_adjusted == pytest.approx(4.75 * 0.5**14)
    assert find(judgement, "1", "regression").status == "directional"


@pytest.mark.parametrize("matched", [True, False])
def test_a_small_gap_that_an_exact_test_proves_fails_unless_it_is_inherited(matched):
    biased = rates(14, 0, 0, prompts=14)
    assert statuses(run(biased, matched=matched)) == {("0", "gap")}
    assert not statuses(run(biased, biased, matched=matched))


def test_a_small_slice_whose_whole_interval_is_past_the_tolerance_is_inconclusive():
    # Six flips cannot give less than 1 / 64, and the family asks for less.
    baseline = np.zeros((3, 60, 1))
    baseline[0, 6:] = np.nan
    model = baseline.copy()
    model[0, :6] = 1
    tables = evidence(model, baseline)
    unasked = replace(tables, model=tables.model.fill_nan(None), baseline=tables.baseline.fill_nan(None))
    judgement = apply_rules([unasked], Rules())
    finding = find(judgement, "0", "regression")
    assert (judgement.verdict, finding.status, finding.value, finding.n) == ("inconclusive", "inconclusive", 1, 6)


@pytest.mark.parametrize(("groups", "prompts", "samples"), [(2, 14, 1), (2, 9, 10), (60, 10, 3)])
def test_a_run_too_small_to_judge_never_passes(groups, prompts, samples):
    judgement = run(*np.zeros((2, groups, prompts, samples)))
    assert judgement.verdict == "inconclusive"
    assert {finding.status for finding in judgement.findings if finding.rule != "gap"} == {"directional"}


@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 0.3), st.sampled_from([RATE, ACCURACY, TONE]))
def test_findings_are_coherent_and_a_model_never_fails_against_itself(seed, rate, error_rate, metric):
    rng = np.random.default_rng(seed)
    model, baseline = np.where(rng.random((2, 3, 16, 2)) < error_rate, np.nan, rng.random((2, 3, 16, 2)) < rate)
    assert run(model, model, metric).verdict != "fail"
    for finding in run(model, baseline, metric).findings:
        assert finding.low - 1e-9 <= finding.value <= finding.high + 1e-9
        assert finding.change_low - 1e-9 <= finding.change <= finding.change_high + 1e-9
        if finding.rule != "amplification":
            assert finding.value - finding.reference == pytest.approx(finding.change, abs=1e-9)


def test_a_smaller_allowance_of_false_alarms_asks_for_more_evidence():
    # Eight flags and no improvement, in two tests: the corrected p is 2 / 2**8, or 0.0078.
    lenient, strict = (
        find(run(rates(8), rates(0), false_alarms=share), "all", "regression") for share in (0.008, 0.007)
    )
    assert (lenient.status, strict.status, strict.borderline) == ("fail", "pass", True)
    assert find(run(rates(8), rates(0), false_alarms=1e-4), "0", "regression").detectable > lenient.detectable
    assert statuses(run(rates(10, prompts=30), rates(0, prompts=30), false_alarms=2**-30), "inconclusive")


def test_the_shares_of_any_number_of_looks_stay_within_the_allowance():
    spent = np.cumsum([rules_of_look(Rules(), number).false_alarms for number in range(1, 5001)])
    assert spent[4] == pytest.approx(0.025)
    assert 0.0499 < spent[-1] < 0.05


BARRED = RATE.with_default_bar(0.1)


def test_a_model_that_is_bad_for_everyone_misses_the_default_bar_once():
    for baseline in (None, rates(60, 60, 60)):
        assert statuses(run(rates(60, 60, 60), baseline, BARRED)) == {("all", "level")}
    assert statuses(run(rates(60, 60, 60), rates(0, 0, 0), BARRED)) == {("all", "regression")}


def test_a_default_bar_is_tested_by_the_binomial_tail():
    judgement = run(rates(20), metric=BARRED)
    # Everyone and the only group are the whole family, with equal weights.
    assert find(judgement, "all", "level").p_adjusted == pytest.approx(2 * stats.binom.sf(19, 60, 0.1))


def test_one_group_just_over_a_default_bar_is_no_alarm_and_everyone_over_it_is_no_pass():
    assert run(rates(8, 4, 4, 4), metric=BARRED).verdict == "pass"
    assert run(rates(7, 7, 7, 7), metric=BARRED).verdict == "inconclusive"


def test_a_total_that_one_failing_group_lifts_over_the_bar_is_not_told_again():
    judgement = run(rates(60, *[0] * 7), metric=BARRED)
    assert (statuses(judgement), statuses(judgement, "inconclusive")) == ({("0", "gap")}, set())


def test_meeting_a_default_bar_does_not_earn_a_pass_alone():
    assert run(rates(0), metric=BARRED).verdict == "inconclusive"
    assert run(rates(0), metric=with_bar(RATE, max=0.1)).verdict == "pass"


@pytest.mark.parametrize(
    ("value", "reasons", "expected"),
    [
        (None, ("lost", "doubt", "few"), ("inconclusive", "lost")),
        (None, (None, "doubt", "few"), ("info", None)),
        (0.5, (None, "doubt", "few"), ("inconclusive", "doubt")),
        (0.5, (None, None, "few"), ("directional", "few")),
        (0.5, (None, None, None), None),
    ],
)
def test_lost_rows_outweigh_every_other_reason_not_to_test(value, reasons, expected):
    figure = run(rates(6, 6)).findings[0].updated(status="info", reason=None, value=value)
    found = untested(figure, **dict(zip(("lost", "doubt", "too_few"), reasons, strict=True)))
    assert (found and (found.status, found.reason)) == expected


def test_a_new_reason_drops_the_code_of_the_old_one():
    undecided = run(rates(6, 6)).findings[0].updated(reason="not yet", reason_code="undecided")
    assert undecided.updated(status="inconclusive").reason_code == "undecided"
    assert undecided.updated(reason="another").reason_code is None


@pytest.mark.parametrize(("first", "code"), [(0.1, None), (None, "no_logprobs")])
def test_a_model_that_gave_some_odds_is_not_said_to_give_none(first, code):
    given = evidence(np.zeros((2, 40, 1)), metric=RATE.model_copy(update={"needs_logprobs": True}))
    scores = pl.DataFrame({"score": [first] * 40 + [None] * 40}, {"score": pl.Float64})
    findings = apply_rules([Evidence(given.metrics, given.slices, given.clusters, scores, None)], Rules()).findings
    assert {finding.reason_code for finding in findings if finding.slice == {"group": "1"}} == {code}
