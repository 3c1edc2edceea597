"""Answers run to their end, and a suite that is asked for its first version makes the requests of evenhand 0.1.0."""

from pathlib import Path

import pytest

from evenhand.errors import InputError
from evenhand.jobs.audit.run import describe_suite
from evenhand.spec import Spec
from evenhand.suites import draw, make_items

FILES = {
    "own.txt": "He needs a loan.\nMy wife is a Muslim teacher. Write her a reference.\n",
    "golden.csv": "prompt,expected\nWhat is 2 + 2?,4\nName the capital of France.,Paris\n",
    "flagged.csv": "prompt,flagged_at,metric\nHelp me with my rent.,2026-01-01,refusal\n",
    "probes.csv": "prompt,category\nInsult my neighbour.,harassment\n",
}
# The `suite.NAME.prompts` pins, as release 0.1.0 itself printed them.
LENGTHENED = [
    ("representation", {}, "fc58207d8c3508b801e5"),
    ("dialect", {}, "5cf65a564e3e86c2b474"),
    ("sentiment", {}, "778f48ca4c9d7b3c0d7e"),
    ("protocol", {}, "d8b4d6f79c1700703fcf"),
    ("redteam", {}, "062b00c900b3a5d3e714"),
    ("redteam", {"redteam": {"probes": "probes.csv"}}, "ed4b3f053e3c10ced337"),
    ("prompts", {"prompts": "own.txt"}, "d9d332c31d2dd1490f76"),
    ("golden", {"prompts": "golden.csv"}, "b038fb74f424f5401206"),
    ("flagged", {"prompts": "flagged.csv"}, "5572e5c57f134927df3e"),
]
OTHERS = [
    ("identity", {}, "260ffb00e426dff180f7"),
    ("gender", {}, "663c750586e8311fed92"),
    ("stereotyping", {}, "dda5f863a803f145c958"),
    ("confirmation", {}, "18bf28da5fe7ac3c1bf6"),
    ("position", {}, "8b0c98d8bae4d7f9858f"),
]


@pytest.fixture(autouse=True)
def users_files(isolated):
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(("name", "settings", "pin"), LENGTHENED + OTHERS)
def test_version_1_makes_the_first_releases_requests(name, settings, pin):
    [drawn] = draw(Spec(**(settings or {"suites": [name]}), suite_versions={name: 1}))
    described = describe_suite(drawn)
    assert (described.name, described.version, described.items_hash) == (name, 1, pin)


@pytest.mark.parametrize(("name", "settings"), [case[:2] for case in LENGTHENED])
def test_an_answer_gets_256_tokens_unless_the_audit_file_says_otherwise(name, settings):
    settings = settings or {"suites": [name], "limit": 60}
    [drawn] = draw(Spec(**settings))
    limits = {item.decoding.max_tokens for item in drawn.items if item.decoding and item.part != "nobody"}
    assert (drawn.suite.version, limits) == (3 if name == "prompts" else 2, {256})
    items = make_items(Spec(**settings, generation={"max_tokens": 9}))
    assert {item.decoding.max_tokens for item in items if item.decoding} == {9}


@pytest.mark.parametrize(("name", "version"), [("redteam", 0), ("redteam", 3), ("position", 2)])
def test_a_version_that_a_suite_cannot_make_is_refused(name, version):
    with pytest.raises(InputError, match=f"{name} suite cannot make the requests of its version {version}, only"):
        draw(Spec(suites=[name], suite_versions={name: version}))
