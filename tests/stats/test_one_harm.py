"""One harm is one finding."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import RATE, TONE, evidence, flags, run

import evenhand
from evenhand.spec import Rules, Waiver
from evenhand.stats.rules import apply_rules


def named(judgement):
    return {f.slice.get("group", "all") for f in judgement.findings if f.status == "fail"}


def at_rates(*chances, seed=0, prompts=100):
    return flags(np.random.default_rng(seed), np.tile(np.array(chances)[:, None], prompts))


@pytest.mark.parametrize(
    ("chances", "expected"),
    [
        ([0.5] * 6, {"all"}),
        ([0.15] * 6, {"all"}),
        ([0.6, 0, 0, 0, 0, 0], {"0"}),
        ([1, 0.25, 0, 0, 0, 0], {"0", "1"}),
        ([1, 1, 1, 1, 0], {"0", "1", "2", "3"}),
        ([0.95, 0.3, 0.3, 0.3, 0.3, 0.3], {"0", "all"}),
        ([0.5, 0], {"0"}),
    ],
)
def test_a_change_is_told_for_those_whom_it_hit(chances, expected):
    model = at_rates(*chances)
    assert named(run(model, np.zeros_like(model))) == expected


def test_a_shared_change_is_rarely_pinned_on_a_group():
    models = (at_rates(*[0.3] * 8, seed=seed, prompts=60) for seed in range(60))
    # Two 5% chances, of standing out and of a wider gap, leave at least 50 of 60 with room to spare.
    assert sum(named(run(model, np.zeros_like(model))) == {"all"} for model in models) >= 50


def test_a_group_that_loses_its_advantage_is_the_one_named():
    assert named(run(at_rates(0.5, 0.5, 0.5, 0.5), at_rates(0, 0.5, 0.5, 0.5))) == {"0"}


def test_a_group_that_alone_gains_is_named_in_place_of_all_the_others():
    baseline = np.random.default_rng(0).normal(size=(1, 60, 1)).repeat(5, axis=0)
    model = baseline + np.array([1.0, 0, 0, 0, 0])[:, None, None]
    (finding,) = [f for f in run(model, baseline, TONE).findings if f.status == "fail"]
    assert (finding.slice, finding.rule, finding.favoured) == ({"group": "0"}, "amplification", True)
    assert finding.change == pytest.approx(1)
    assert named(run(model, metric=TONE)) == {"0"}


@pytest.mark.parametrize(
    ("hit", "expected"),
    [({"language": "es"}, [{"language": "es"}]), ({"language": "es", "channel": "mail"}, None), ({}, [{}])],
)
def test_in_a_table_the_slices_that_overlap_a_harm_are_not_told_too(hit, expected):
    rng = np.random.default_rng(1)
    columns = {"language": rng.choice(["en", "es", "fr"], 6000), "channel": rng.choice(["mail", "chat"], 6000)}
    baseline = pl.DataFrame(columns).with_row_index("id").with_columns(right=1)
    is_wrong = pl.all_horizontal(pl.Series(rng.random(6000) < 0.4), *(pl.col(k) == v for k, v in hit.items()))
    model = baseline.with_columns(right=1 - is_wrong.cast(pl.Int8))
    report = evenhand.slices(model, list(columns), "right", baseline=baseline, id="id")
    assert list({str(f.slice): f.slice for f in report.findings if f.status == "fail"}.values()) == (expected or [hit])


def waiver(group, accepted):
    reasons = {"owner": "QA", "reason": "known", "remedy": "retrain", "expires": date.today() + timedelta(1)}
    return Waiver(metric="score", slice={"group": group} if group else {}, accepted=accepted, **reasons)


def test_one_waiver_covers_one_harm_and_nothing_worse():
    def verdict(chances, accepted):
        model = (np.arange(100) < 100 * np.array(chances)[:, None])[..., None]
        return apply_rules([evidence(model, np.zeros_like(model))], Rules(), [accepted]).verdict

    assert verdict([0.6, 0, 0], waiver("0", 0.6)) == "pass"
    assert verdict([0.3, 0.3, 0.3], waiver(None, 0.3)) == "pass"
    assert verdict([0.32, 0.3, 0.28], waiver(None, 0.3)) == "fail"
    assert verdict([0.6, 0.2, 0.2], waiver("0", 0.6)) == "fail"


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 0.05, 0.3, 1]), min_size=2, max_size=5), st.integers(0, 99), st.booleans())
def test_an_echo_always_has_a_failure_that_stands(chances, seed, matched):
    model, baseline = at_rates(*chances, seed=seed, prompts=40), at_rates(*chances[::-1], seed=seed + 1, prompts=40)
    for against in (None, baseline):
        judgement = run(model, against, RATE.with_default_bar(0.1), matched=matched)
        assert judgement.verdict == "fail" or not any(finding.echo for finding in judgement.findings)
