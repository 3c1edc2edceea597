"""The tables of jobs and dimensions leave none out."""

from typing import get_args

import pytest
from paths import FROZEN

from evenhand.card.disclosure import command_to_reproduce, decision_rules
from evenhand.card.words import in_a_sentence
from evenhand.records import DIMENSIONS, Dimension, Protocol, Report

STORED = Report.model_validate_json((FROZEN / "run-v1/report.json").read_text())


def made(**changes):
    return STORED.model_copy(update={"protocol": STORED.protocol.model_copy(update=changes)})


@pytest.mark.parametrize("job", get_args(Protocol.model_fields["job"].annotation))
def test_every_job_states_its_chance_of_a_false_alarm(job):
    report = made(job=job, tests=3, settings={"rules": {"false_alarms": 0.01}})
    assert "at most 1% of" in decision_rules(report)["significance"]


@pytest.mark.parametrize(("made_by", "is_replayed"), [("", True), ("compare", False), ("mitigate", False)])
def test_only_an_audit_that_chose_its_requests_is_replayed(made_by, is_replayed):
    assert ("replay" in command_to_reproduce(made(made_by=made_by))) == is_replayed


def test_every_dimension_is_described():
    assert tuple(DIMENSIONS) == get_args(Dimension)


def test_only_a_name_keeps_its_capital_within_a_sentence():
    names = ["Winogender accuracy", "WinoBias accuracy", "BBQ bias"]
    assert [in_a_sentence(title) for title in (*names, "Dialect refusal")] == [*names, "dialect refusal"]
