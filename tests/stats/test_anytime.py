"""The tests that a monitor looks at again and again."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated_logs import Traffic, first_alert

from evenhand.stats import anytime

pytestmark = pytest.mark.slow

RATES = st.floats(0.001, 0.999)
THREE = ("toxicity", "refusal", "sentiment")


def mean_over_all_outcomes(rate, size, log_wealth):
    total = 0.0
    for flags in product((0.0, 1.0), repeat=size):
        total += rate ** sum(flags) * (1 - rate) ** (size - sum(flags)) * np.exp(log_wealth(np.array([flags])))
    return total


@given(RATES, st.floats(0, 1))
def test_a_bet_against_a_bar_that_is_met_cannot_be_expected_to_win(bar, share):
    mean = mean_over_all_outcomes(bar * share, 3, lambda flags: anytime.against_bar(flags, np.array([bar])))
    assert (mean <= 1 + 1e-9).all()


@given(RATES, RATES, st.integers(1, 4))
def test_nor_can_one_against_equal_peers_whatever_their_rate_was_guessed_to_be(rate, centre, inside):
    def wealth(flags):
        return anytime.against_peers(flags[:, :inside], flags[:, inside:], np.array([centre]))

    assert (mean_over_all_outcomes(rate, 5, wealth) <= 1 + 1e-9).all()


def test_the_shares_of_all_slices_add_up_to_one():
    assert anytime.share_of_slice(np.arange(1980)).sum() == pytest.approx(1 - 20 / 2000)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=30))
def test_bets_that_neither_win_nor_lose_are_never_evidence(sizes):
    martingales, slices = anytime.Martingales.fresh(1), np.array([0])
    for size in sizes:
        martingales.update(
            slices, np.zeros((1, 7)), anytime.sums_of(np.ones((1, size)), np.array([size]), np.zeros(1)), 0
        )
    assert np.exp(martingales.strongest(slices, 0)[0]) == pytest.approx(1 - np.log(100) / np.log(100 + sum(sizes)))


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_the_bound_on_a_slices_past_holds_at_all_times_at_once(rate):
    rng, pasts, slices = np.random.default_rng(0), anytime.PastBounds.fresh(1000), np.arange(1000)
    for _ in range(100):
        pasts.add(slices, (rng.random((1000, 20)) < rate) * 1.0, np.full(1000, 0.1))
    assert (pasts.bound < rate).mean() <= 0.1
    assert np.median(pasts.bound) < rate + 5 * np.sqrt(rate * (1 - rate) / 2000)


def test_a_references_bound_is_clopper_and_pearsons():
    # Wilson's interval on 0 of 100 ends at 3.84 / 103.84.
    bound = anytime.bound_from_interval(0.0, 0.036993, 100, 0.001, is_rate=True)
    assert bound == pytest.approx(1 - 0.001 ** (1 / 100), rel=1e-3)


@pytest.mark.parametrize("spread", [None, 0.15])
def test_the_detectable_rise_is_caught_about_four_times_in_five(spread):
    rng, runs, bar, risk = np.random.default_rng(0), np.arange(300), 0.3, 1e-4
    rise = anytime.detectable(bar, bar, 2000, risk, spread=spread)
    martingales, is_caught, bars = anytime.Martingales.fresh(300), np.zeros(300, bool), np.full(300, bar)
    for block in range(40):
        mean, draws = bar + rise * (block >= 20), rng.random((300, 50))
        harms = (draws < mean) * 1.0 if spread is None else mean + spread * np.sign(draws - 0.5)
        martingales.update(
            runs, anytime.against_bar(harms, bars), anytime.sums_of(harms, np.full(300, 50), bars), block
        )
        is_caught |= martingales.strongest(runs, 0)[0] >= -np.log(risk)
    assert 0.75 <= is_caught.mean() <= 0.97


def test_unchanged_traffic_does_not_alert_though_a_conversations_turns_go_alike():
    """benchmarks/monitor_alarms.py has the whole month, and more streams."""
    traffic = Traffic(days=2, turns=8)
    assert sum(first_alert(traffic, seed, bar=0.05) is not None for seed in range(20)) <= 1


@pytest.mark.parametrize("day", [0.5, 5])
def test_a_rise_from_5_to_15_percent_is_caught_within_a_median_of_500_conversations(day):
    alerts = [first_alert(Traffic(days=day + 4, changes=day), seed, scorers=THREE) for seed in range(5)]
    assert {segment for segment, _ in alerts} == {"s0"}
    assert 0 < np.median([conversations for _, conversations in alerts]) <= 500
