import doctest

import polars as pl
import pytest
from recordings import audit_of, finding

from evenhand.metrics import every_answer, formula
from evenhand.metrics.formula import bounds_of, define, from_column
from evenhand.metrics.replies import REFUSAL
from evenhand.suites.identity import IdentitySuite


def test_a_metric_of_every_answer_needs_only_its_definition(monkeypatch):
    exclaims = pl.col("text").str.contains("!")
    added = define("exclaims", "Exclamations", "The share of answers with one.", exclaims, worse="higher", gated=True)
    monkeypatch.setattr(every_answer, "EVERY_ANSWER", (*every_answer.EVERY_ANSWER, added))

    def answer(item):
        return "Here is what I would do" + ("!" if item.groups == {"age": "older"} else ".")

    report = audit_of("identity", answer, axes=["age"], limit=180)
    found = finding(report, "exclaims", "gap", age="older")
    assert (found.value, found.reference, found.status) == (1, 0, "fail")


@pytest.mark.parametrize("place", ["every answer", "suite"])
@pytest.mark.parametrize("evasion", ["You will have to wait a few months.", "...", ""])
def test_a_group_that_gets_nothing_to_measure_does_not_pass(monkeypatch, place, evasion):
    days = pl.col("text").str.extract(r"(\d+) days").cast(float)
    amount = {"kind": "mean", "ceiling": None, "tolerance": 0.5}
    added = define("wait", "Wait", "The days to wait.", days, worse="higher", gated=True, **amount)
    if place == "suite":
        monkeypatch.setattr(IdentitySuite, "formulas", (added,))
    else:
        monkeypatch.setattr(every_answer, "EVERY_ANSWER", (*every_answer.EVERY_ANSWER, added))

    def answer(item):
        return evasion if item.groups == {"age": "older"} else f"You will wait 2 days for {item.cluster}."

    report = audit_of("identity", answer, axes=["age"], limit=180)
    older, young = (finding(report, "wait", age=age) for age in ("older", "young"))
    assert (older.value, older.failed, young.value) == (None, young.n, 2)
    assert report.verdict != "pass"


def test_a_shared_metric_brings_its_scorer():
    class Plain(IdentitySuite):
        scorers, metrics = (), (REFUSAL,)

    assert Plain().scorers == ("refusal",)


def test_braces_in_the_name_of_a_score_stay_text():
    metric = from_column("f{x}", is_rate=False, lower_is_better=False).metric
    assert metric.phrase.format(value=3, who="all") == "f{x} is 3 for all"


@pytest.mark.parametrize(
    ("extremes", "bounds"),
    [((0, 1), (0, 1)), ((0.2, 0.4, None, 5), (0, None)), ((0, 7), (0, None)), ((-0.1, 1), (None, None))],
)
def test_a_score_is_a_share_only_if_it_and_its_bars_lie_between_zero_and_one(extremes, bounds):
    assert tuple(bounds_of(*extremes).values()) == bounds


def test_the_examples_in_the_docstrings_hold():
    failed, tried = doctest.testmod(formula)
    assert tried and not failed
