from dataclasses import astuple
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evenhand.stats.intervals import mean_interval, rate_difference_interval, rate_interval
from evenhand.stats.moments import Moments, Sample, Whole
from evenhand.stats.significance import holm, relabelling_p, sign_flip_p


def independent(values):
    return Moments.of(np.array(values, dtype=float), np.ones(len(values)))


@pytest.mark.parametrize(("events", "rows"), [(0, 3), (61, 100), (10, 30), (50, 50)])
def test_independent_rows_get_wilsons_interval(events, rows):
    expected = stats.binomtest(events, rows).proportion_ci(method="wilson")
    assert rate_interval(independent([1] * events + [0] * (rows - events))) == pytest.approx(tuple(expected))


def test_one_event_gets_poissons_lower_bound():
    assert rate_interval(independent([1] + [0] * 99))[0] == pytest.approx(-np.log(0.95) / 100)


def test_identical_samples_of_a_prompt_do_not_narrow_the_interval():
    low, high = rate_interval(Moments.of(np.array([5.0, 5, 0, 0, 0, 0]), np.full(6, 5.0)))
    two_of_six = stats.binomtest(2, 6).proportion_ci(method="wilson")
    assert low <= two_of_six.low
    assert high >= two_of_six.high


def test_symmetric_scores_get_students_interval():
    values = [1.0, 2, 4, 6, 7]
    assert mean_interval(independent(values)) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


def test_no_events_still_leave_doubt_about_a_change():
    low, high = rate_difference_interval(independent([0] * 60))
    assert low < -0.03
    assert high > 0.03


clusters_of_flags = st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=30)


@given(clusters_of_flags)
def test_a_rates_interval_holds_it_and_mirrors_that_of_its_complement(clusters):
    totals, sizes = (np.array([measure(flags) for flags in clusters], dtype=float) for measure in (sum, len))
    low, high = rate_interval(Moments.of(totals, sizes))
    assert 0 <= low <= totals.sum() / sizes.sum() <= high <= 1
    assert low < high
    assert rate_interval(Moments.of(sizes - totals, sizes)) == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize(("worse", "better"), [(12, 0), (30, 18), (3, 9), (400, 330)])
def test_paired_flags_get_mcnemars_exact_p(worse, better):
    differences = np.array([1.0] * worse + [-1.0] * better + [0.0] * 50)
    expected = stats.binomtest(worse, worse + better, alternative="greater").pvalue
    assert sign_flip_p(differences) == pytest.approx(expected, rel=1e-9 if worse + better < 500 else 0.02)


def test_many_rare_events_get_nearly_the_binomial_tail():
    choices = np.zeros((900, 10))
    choices[:125, 0] = choices[125:, 1] = 1
    assert relabelling_p(choices) == pytest.approx(stats.binom.sf(124, 900, 0.1), rel=0.1)


@given(st.lists(st.lists(st.integers(0, 1), min_size=2, max_size=3), min_size=1, max_size=6))
def test_relabelling_agrees_with_counting_every_case(rows):
    totals = [sum(picks) for picks in product(*rows)]
    choices = np.array([row + [np.nan] * (3 - len(row)) for row in rows], dtype=float)
    assert relabelling_p(choices) == pytest.approx(np.mean(np.array(totals) >= totals[0]))


@pytest.mark.parametrize("seed", range(5))
def test_sign_flips_of_continuous_scores_agree_with_scipy(seed):
    differences = np.random.default_rng(seed).normal(0.5, 1, 13)
    expected = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", alternative="greater", n_resamples=np.inf
    ).pvalue
    assert sign_flip_p(differences) == pytest.approx(expected, rel=0.05, abs=2**-12)


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9], [1] * 5) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.01, 0.01, 0.2], [1, 0.25, 1]) == pytest.approx([0.0225, 0.05, 0.2])


@given(st.lists(st.lists(st.integers(-1000, 1000), max_size=8), min_size=1, max_size=5).filter(any))
def test_pooled_moments_are_those_of_all_the_rows_together(parts):
    pooled = Moments.pooled([Moments.of(np.array(part, dtype=float)) for part in parts])
    rows = np.concatenate(parts)
    expected = [rows.mean(), *(((rows - rows.mean()) ** power).sum() for power in (2, 3, 4))]
    assert [pooled.mean, pooled.squares, pooled.cubes, pooled.fourths] == pytest.approx(expected, rel=1e-9, abs=1e-4)


@given(st.lists(st.integers(-3, 3), max_size=8).map(lambda values: [1, *values]))
def test_sign_flips_of_counts_agree_with_counting_every_case(differences):
    def rank(values):
        return sum(values), sum(value > 0 for value in values)

    cases = [rank(flipped) >= rank(differences) for flipped in product(*((d, -d) for d in differences))]
    assert sign_flip_p(np.array(differences, dtype=float)) == pytest.approx(np.mean(cases))


@given(seed=st.integers(0, 999), rows=st.integers(1, 200), kind=st.sampled_from(["flags", "large", "constant"]))
def test_the_moments_of_the_rest_are_those_of_its_own_rows(seed, rows, kind):
    rng = np.random.default_rng(seed)
    is_own, clusters = rng.random(rows) < 0.2, rng.integers(0, 30, rows)
    values = {"flags": rng.integers(0, 2, rows), "large": rng.normal(1e6, 5, rows), "constant": is_own}[kind]
    sample = Sample(np.where(rng.random(rows) < 0.1, np.nan, values), None, clusters)
    fast, plain = Whole(sample).without(sample.only(is_own)), sample.only(~is_own).moments()
    assert astuple(fast) == pytest.approx(astuple(plain), rel=1e-6, abs=1e-4)
    assert (fast.squares == 0) == (plain.squares < 1e-12)
