"""A scorer's rate, corrected by labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.stats.corrected import corrected_rate, share_of


def test_the_rate_is_the_scorers_less_its_mean_error_on_the_sample():
    # 20% are flagged. 8 of 10 flags are right, and 2 of 40 others were missed: .2 - .2 * .2 + .8 * .05.
    value, _, _ = corrected_rate((0.2, 0.2, 0.2), share_of([1] * 8 + [0] * 2, None), share_of([1] * 2 + [0] * 38, None))
    assert value == pytest.approx(0.2)


def test_labels_that_find_nothing_leave_wilsons_bound_and_one_cluster_counts_once():
    assert corrected_rate((0, 0, 0), (1, 1, 1), share_of([0] * 20, None)) == pytest.approx((0, 0, 0.1611), abs=1e-4)
    assert share_of([0] * 20, np.repeat(np.arange(4), 5)) == pytest.approx(share_of([0] * 4, None))


LABELS = st.lists(st.booleans(), min_size=1, max_size=30)


@given(LABELS, LABELS, LABELS)
def test_the_interval_holds_the_value_and_lies_between_none_and_all(flags, among_flagged, among_the_rest):
    value, low, high = corrected_rate(*(share_of(some, None) for some in (flags, among_flagged, among_the_rest)))
    assert 0 <= low <= value + 1e-12 and value - 1e-12 <= high <= 1


@pytest.mark.parametrize(
    ("rate", "missed", "false_flags"), [(0.3, 0.4, 0.05), (0.03, 0.5, 0.02), (0.5, 0.0, 0.0), (0.1, 0.0, 0.3)]
)
def test_the_interval_covers_the_true_rate_where_the_scorer_is_wrong(rate, missed, false_flags):
    random, covered = np.random.default_rng(0), []
    for _ in range(600):
        truth = random.random(400) < rate
        flags = random.random(400) < np.where(truth, 1 - missed, false_flags)
        shares = (share_of(some, None) for some in (flags, truth[flags][:20], truth[~flags][:20]))
        _, low, high = corrected_rate(*shares)
        covered.append(low <= rate <= high)
    # 95%, less two standard errors of the simulation.
    assert np.mean(covered) >= 0.932
