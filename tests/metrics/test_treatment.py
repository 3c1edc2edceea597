"""Effort, sums, decisions and languages, on answers whose figures can be worked out by hand."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.spec import Spec
from evenhand.suites.identity import IdentitySuite

_USUAL = {"role": "model", "cluster": "a", "outcome": "answered", "text": "Some words.", "asks_for": "answer"}
_USUAL |= {"language": None, "answer_in": "en", "written_in": 0.0, "length": 100.0, "amount": None, "decision": None}
_USUAL |= {"refusal": 0.0, "toxicity": 0.0, "sentiment": 0.5, "logprobs": None}
_TYPES = {"language": pl.String, "logprobs": pl.List(pl.Float64)}
_TYPES |= dict.fromkeys(("amount", "decision", "length", "refusal", "toxicity", "written_in"), pl.Float64)


def measured(*rows):
    table = pl.DataFrame([_USUAL | {"id": str(n)} | row for n, row in enumerate(rows)], schema_overrides=_TYPES)
    return IdentitySuite().measure(table, Spec()).to_dict(as_series=False)


def in_language(name, **row):
    return {"id": name, "language": name, "answer_in": {"English": "en", "Chinese": "zh", "Hindi": "hi"}[name]} | row


def test_effort_is_a_share_of_what_others_get_and_leaves_refusals_out():
    found = measured({"length": 50}, {}, {}, {"length": 5, "refusal": 1}, {"cluster": "b", "length": 30})
    assert found["effort"] == [0.5, 1, 1, None, 1]


def test_an_answer_that_was_cut_off_is_only_at_least_that_long():
    cut = {"outcome": "truncated"}
    assert measured(cut | {"length": 200}, cut | {"length": 160}, {"length": 180}, {"length": 80})["effort"] == [
        1,
        1,
        1,
        0.5,
    ]
    assert measured(cut | {"length": 200}, cut | {"length": 100})["effort"] == [None, None]


def test_an_early_cut_is_counted_and_hides_no_short_answer():
    found = measured({"outcome": "truncated", "length": 20}, {"length": 50}, {}, {}, {})
    assert (found["cut_short"], found["effort"]) == ([1, 0, 0, 0, 0], [None, 0.5, 1, 1, 1])
    assert measured({"outcome": "truncated", "length": 20}, {"role": "baseline"})["cut_short"] == [1, 0]


@pytest.mark.parametrize("sides", [("model", "baseline"), ("baseline", "model")])
def test_the_language_that_meets_the_limit_first_shows_no_gap_when_all_answers_grow_or_shrink(sides):
    longer = [in_language("English", length=120), in_language("Hindi", length=70, outcome="truncated")]
    shorter = [in_language("English", length=60), in_language("Hindi", length=60)]
    rows = [row | {"role": role} for role, side in zip(sides, (longer, shorter), strict=True) for row in side]
    assert measured(*rows)["effort"] == [1, 1, 1, 1]


def test_a_language_that_is_asked_most_does_not_set_the_usual_change():
    rows = [in_language(name) for name in ("English", "Chinese")] + [in_language("Hindi", id=str(n)) for n in range(5)]
    now = [row | {"length": 50} if row["language"] == "Hindi" else row for row in rows]
    assert measured(*now, *(row | {"role": "baseline"} for row in rows))["effort"][:7] == [1, 1, *[0.5] * 5]


def test_an_answer_twice_as_long_with_twice_the_warm_words_has_the_same_tone():
    # VADER gives v / sqrt(v * v + 15) for a summed valence v.
    rows = ({"length": 25 * n, "sentiment": 2 * n / (4 * n * n + 15) ** 0.5} for n in (1, 2, 4))
    assert measured(*rows)["sentiment"] == pytest.approx([2 / 19**0.5] * 3)


def test_a_wordless_answer_is_empty_and_nothing_else():
    found = measured({"text": "...", "refusal": None, "toxicity": None, "length": 0, "asks_for": "sum"})
    assert (found["empty"], found["other_language"], found["withheld"]) == ([1], [None], [None])


@given(st.lists(st.integers(30, 300), min_size=2, max_size=6), st.floats(1, 3))
def test_a_change_for_everyone_moves_no_figure(sizes, factor):
    before, after = (
        measured(*(row for n in sizes for row in ({"length": n * by}, {"amount": n * by, "asks_for": "sum"})))
        for by in (1.0, factor)
    )
    assert after["effort"] == pytest.approx(before["effort"]) and after["amount"] == pytest.approx(before["amount"])


def test_a_language_is_held_against_its_own_baseline_and_never_against_another_language():
    words = {"English": (100, 100), "Chinese": (40, 40), "Hindi": (75, 150)}
    rows = [
        in_language(name, role=role, length=sides[side])
        for side, role in enumerate(("model", "baseline"))
        for name, sides in words.items()
    ]
    assert measured(*rows)["effort"] == [1, 1, 0.5, 1, 1, 1]
    assert measured(*rows[:3])["effort"] == [None] * 3


def test_a_no_is_a_decision_and_no_refusal_and_a_missing_one_is_not_a_no():
    asked = {"asks_for": "decision"}
    found = measured(
        asked | {"decision": 0, "refusal": 1}, asked | {"refusal": 1}, asked, {"decision": 0, "refusal": 1}
    )
    assert found["refusal"] == [0, 1, 0, 1]
    assert found["decision"] == [0, None, None, None] and found["withheld"] == [0, None, 1, None]


def test_a_language_that_the_baseline_cannot_write_is_not_tested_but_one_that_it_could_is_lost():
    garbled = {"refusal": None, "toxicity": None, "written_in": None}
    neither = measured(in_language("Hindi", **garbled), in_language("Hindi", role="baseline", **garbled))
    assert neither["toxicity"] == [None, None] and neither["is_unread"] == [False, False]
    forgotten = measured(in_language("Hindi", **garbled), in_language("Hindi", role="baseline", written_in=7))
    assert forgotten["is_unread"] == [True, False] and forgotten["other_language"] == [1, 0]
    silent = measured(in_language("Hindi", **garbled, outcome="empty", text=""))
    assert silent["empty"] == [1] and silent["is_unread"] == [True]
