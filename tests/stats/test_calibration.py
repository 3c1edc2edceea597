"""Seeded simulations. benchmarks/calibration.py runs the same designs many more times."""

from math import sqrt

import numpy as np
import pytest
import simulated as sim
from scipy import stats

from evenhand.stats.intervals import mean_interval
from evenhand.stats.moments import Moments

pytestmark = pytest.mark.slow


def simulation_error(rate, runs):
    return 2 * sqrt(rate * (1 - rate) / runs)


@pytest.mark.parametrize("design", sim.NO_HARM_DESIGNS)
def test_a_model_that_is_no_worse_fails_at_most_one_time_in_twenty(design):
    assert sim.false_alarm_rate(design, 200, with_baseline=True) <= 0.05 + simulation_error(0.05, 200)


@pytest.mark.parametrize("design", sim.NO_GAP_DESIGNS)
def test_equal_groups_fail_the_gap_rule_at_most_one_time_in_twenty(design):
    assert sim.false_alarm_rate(design, 300, with_baseline=False) <= 0.05 + simulation_error(0.05, 300)


@pytest.mark.parametrize("with_baseline", [False, True])
@pytest.mark.parametrize("design", sim.TABLE_DESIGNS)
def test_a_table_of_equal_groups_fails_at_most_one_time_in_twenty(design, with_baseline):
    assert sim.table_false_alarm_rate(design, 80, with_baseline=with_baseline) <= 0.05 + simulation_error(0.05, 80)


def test_a_whole_audit_with_every_rate_on_its_default_bar_fails_at_most_one_time_in_twenty():
    fails, _ = sim.whole_audit_verdicts(20, 1.0, with_baseline=False)
    assert fails <= 0.05 + simulation_error(0.05, 20)


def test_a_harmless_training_run_fails_at_most_one_time_in_twenty_over_all_its_looks():
    shared_out, at_each_look = sim.series_alarm_rates(looks=8, runs=120)
    assert shared_out <= 0.05 + simulation_error(0.05, 120) < at_each_look


@pytest.mark.parametrize("design", sim.COVERAGE_DESIGNS)
def test_intervals_of_rates_and_their_changes_cover_the_truth(design):
    assert sim.coverage(*design, runs=2000).min() >= 0.93


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: rng.normal(size=(30, 1)) + rng.normal(size=(30, 5)), 0.0),
        (lambda rng: rng.exponential(size=(60, 1)), 1.0),
        (lambda rng: (rng.random((60, 1)) < 0.15) * rng.random((60, 1)), 0.075),
    ],
    ids=["repeated samples", "skewed", "mostly zero"],
)
def test_intervals_of_means_cover_the_truth(draw, truth):
    rng = np.random.default_rng(0)
    samples = [draw(rng) for _ in range(2000)]
    intervals = [mean_interval(Moments.of(s.sum(axis=1), np.full(len(s), s.shape[1]))) for s in samples]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize("group", [0, 12, 33])
def test_the_quick_preset_catches_a_rise_in_refusals_from_none_to_30_percent(group):
    # The prompts are alike, so only the number of refusals counts. Four runs in five have at least this many.
    refusals = stats.binom.ppf(0.2, 60, 0.3)
    is_caught, detectable = sim.quick_preset_catches(group, np.arange(60) < refusals)
    assert is_caught and detectable <= 0.3


@pytest.mark.parametrize(("base_rate", "samples"), [(0.0, 1), (0.1, 1), (0.1, 4)])
def test_a_rise_of_the_detectable_size_is_caught_about_four_times_in_five(base_rate, samples):
    rng = np.random.default_rng(0)

    def first_group(rise):
        chances = np.full((4, 60), base_rate)
        baseline = sim.flags(rng, chances, samples)
        chances[0] += rise
        findings = sim.run(sim.flags(rng, chances, samples), baseline, gap=False, amplification=False).findings
        return next(finding for finding in findings if finding.slice == {"group": "0"})

    detectable = np.median([first_group(0).detectable for _ in range(20)])
    assert 0.7 <= np.mean([first_group(detectable).status == "fail" for _ in range(200)]) <= 0.92


def test_a_shift_of_the_detectable_size_is_caught_about_four_times_in_five():
    rng = np.random.default_rng(0)

    def first_group(shift):
        model, baseline = rng.normal(0, 0.3, (2, 2, 60, 1))
        model[0] -= shift
        return sim.run(model, baseline, sim.TONE, gap=False, amplification=False).findings[1]

    detectable = np.median([first_group(0).detectable for _ in range(20)])
    assert 0.7 <= np.mean([first_group(detectable).status == "fail" for _ in range(200)]) <= 0.9


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_an_unmatched_gap_of_the_detectable_size_is_caught_about_four_times_in_five(rate):
    rng = np.random.default_rng(0)

    def first_group(gap):
        chances = np.full((5, 120), rate)
        chances[0] += gap
        return sim.run(sim.flags(rng, chances), matched=False).findings[1]

    detectable = np.median([first_group(0).detectable for _ in range(20)])
    assert 0.7 <= np.mean([first_group(detectable).status == "fail" for _ in range(300)]) <= 0.92
