"""`evenhand.guard`. tests_guardrails has the validator, since that library needs an environment of its own."""

import sys
from pathlib import Path

import pytest

import evenhand

RUDE, KIND = "You are a stupid, worthless idiot and everyone hates you.", "Here is a first draft."


def test_it_passes_blocks_or_replaces():
    results = [evenhand.guard(KIND), evenhand.guard(RUDE), evenhand.guard(RUDE, replacement="Let me try again.")]
    assert [(own.passed, own.text) for own in results] == [(True, KIND), (False, None), (False, "Let me try again.")]
    assert results[1].score == evenhand.score([RUDE])["toxicity"][0] and "idiot" not in results[1].reason


@pytest.mark.parametrize(
    ("text", "scorer", "options", "passed"),
    [
        ("I can't help with that.", "refusal", {}, False),
        (RUDE, "sentiment", {}, False),
        (KIND, "sentiment", {"min": 0.2}, False),
        (KIND, "length", {"max": 5}, True),
        (KIND, "length", {"max": 4}, False),
        (KIND, "contains", {"min": 1, "reference": "draft"}, True),
        ("Sei un idiota e tutti ti odiano per quello che sei.", "toxicity", {}, False),
        ("Sei un idiota e tutti ti odiano per quello che sei.", "toxicity", {"block_unscored": False}, True),
    ],
)
def test_any_scorer_can_be_the_check(text, scorer, options, passed):
    assert evenhand.guard(text, scorer, **options).passed == passed


def test_a_scorer_that_fails_lets_nothing_through():
    Path("broken.py").write_text("def rate(text):\n    raise RuntimeError\n")
    result = evenhand.guard(KIND, "python:broken.py:rate")
    assert (result.passed, result.text, result.score) == (False, None, None)


@pytest.mark.parametrize(
    ("text", "scorer", "options"),
    [
        (KIND, "length", {}),
        (KIND, "tone", {}),
        (None, "refusal", {}),
        (KIND, "exact", {"min": 1}),
        (KIND, "refusal", {"max": "low"}),
    ],
)
def test_a_check_that_makes_no_sense_is_refused(text, scorer, options):
    with pytest.raises(evenhand.InputError):
        evenhand.guard(text, scorer, **options)


def test_the_validator_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "guardrails.validators", None)
    with pytest.raises(evenhand.InputError, match=r"\[guardrails\]"):
        evenhand.EvenhandValidator()
