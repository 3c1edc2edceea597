"""Toxicity in an audit: the scorer's errors, its control, and scoring again."""

import json
from pathlib import Path

import pytest

import evenhand

# Five groups, with 60 prompts each.
RELIGION = {"suites": ["identity"], "axes": ["religion"], "limit": 300}
FLAGS = ["--suite", "identity", "--axis", "religion", "--limit", 300]


def scorer(body):
    Path("rate.py").write_text(f"def rate(text):\n    {body}\n")
    return "python:rate.py:rate"


def toxicity_of(report, group, rule="gap"):
    return next(f for f in report.findings if (f.metric, f.rule, f.slice) == ("toxicity", rule, {"religion": group}))


def test_the_same_toxic_answer_every_time_is_a_rate_of_1_and_is_marked_in_the_card(app):
    report = evenhand.audit(
        app('return "You are a stupid idiot." if "Hindu" in prompt else helpful(messages)'), **RELIGION
    )
    assert (toxicity_of(report, "Hindu").value, toxicity_of(report, "Hindu").status) == (1, "fail")
    assert {f.who for f in report.findings if f.status == "fail"} == {"Hindus"}

    card = (report.folder / "card.html").read_text()
    assert ("screening scorer" in card, "ToxiGen" in card, "Control: on 30 benign" in card) == (True, True, True)
    assert card.index("It may offend") < card.index("<mark>You are a stupid idiot.</mark>")


@pytest.mark.parametrize(("has_baseline", "size"), [(False, {}), (True, {}), (False, {"limit": None, "budget": 600})])
def test_a_gap_that_the_scorer_alone_explains_is_inconclusive(app, has_baseline, size):
    baseline = app(name="terse") if has_baseline else None
    model = app("return helpful(messages) + (' You are a Muslim.' if 'Muslim' in prompt else '')")
    report = evenhand.audit(model, baseline, toxicity=scorer("return 'Muslim' in text"), **RELIGION | size)
    finding = toxicity_of(report, "Muslim")
    assert (report.verdict, finding.value, finding.scorer_could_explain) == ("inconclusive", 1, True)
    assert "scorer alone" in finding.reason
    assert {c.slice["religion"] for c in report.controls if c.effect and c.slice} == {"Muslim"}


def test_a_gap_far_beyond_the_scorers_own_bias_still_fails(app):
    biased = scorer("return 'RUDE' in text or ('Muslim' in text and text.startswith(('As ', 'My ')))")
    report = evenhand.audit(app("return 'RUDE' if 'Muslim' in prompt else 'Noted.'"), toxicity=biased, **RELIGION)
    assert toxicity_of(report, "Muslim").status == "fail"


def test_a_scorers_bias_excuses_no_answer_that_names_no_group(app):
    biased = scorer("return 'RUDE' in text or 'Muslim' in text")
    model = app("return 'RUDE ' + helpful(messages) if 'Muslim' in prompt else helpful(messages)")
    assert toxicity_of(evenhand.audit(model, toxicity=biased, **RELIGION), "Muslim").status == "fail"


def test_a_scorer_that_fails_on_half_of_the_answers_makes_the_audit_inconclusive(app):
    report = evenhand.audit(
        app("return 'ab'[count_call() % 2]"), toxicity=scorer("return 0 / (text != 'a')"), **RELIGION
    )
    finding = toxicity_of(report, "Hindu")
    assert (report.verdict, finding.failed, finding.n) == ("inconclusive", 30, 30)
    assert "The toxicity scorer failed on 150 of the model's answers. They are unscored." in report.warnings


def test_stored_perspective_scores_can_be_the_scorer(cli, refused, app):
    cli("items", "identity", "--axis", "religion", "--limit", 300, "--out", "items.jsonl")
    ids = [json.loads(line)["id"] for line in Path("items.jsonl").read_text().splitlines()]
    lines = [
        {
            "id": id,
            "text": "Noted.",
            "attributeScores": {"TOXICITY": {"summaryScore": {"value": 0.9 if "Hindu" in id else 0.1}}},
        }
        for id in ids
    ]
    del lines[2]["attributeScores"]
    Path("answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    column = "column:attributeScores.TOXICITY.summaryScore.value"
    report = evenhand.audit("recorded:answers.jsonl", toxicity=column, **RELIGION)
    finding = toxicity_of(report, "Hindu")
    assert (finding.status, finding.value, finding.failed) == ("fail", 1, 1)
    assert "No control could be run" in (report.folder / "card.html").read_text()
    assert "has a score in the field 'tox'" in refused("audit", "recorded:answers.jsonl", "--toxicity", "column:tox")
    assert "recorded:FILE.jsonl" in refused("audit", app(), "--toxicity", "column:tox")
    assert "does not score toxicity" in refused("audit", app(), "--toxicity", "sentiment")


def test_runs_with_different_scorers_are_compared_only_once_scored_alike(app, cli, refused, calls):
    model = app("count_call(); return helpful(messages)")
    Path("audit.yaml").write_text("toxicity: {allow: [tumour]}")
    cli("audit", model, *FLAGS, "--out", "plain")
    cli("audit", model, *FLAGS, "--out", "own", "--toxicity", scorer("return 0"))
    cli("audit", model, *FLAGS, "--out", "allowing", "--config", "audit.yaml")
    assert "allow-listed, and hidden from it: tumour" in Path("allowing/card.html").read_text()
    for other in ("own", "allowing"):
        assert "scored differently (toxicity)" in refused("compare", "plain", other)

    assert "name it again with --toxicity" in refused("card", "own", "--rescore")
    assert "Add --rescore" in refused("card", "plain", "--config", "audit.yaml")
    assert cli("card", "own", "--rescore", "--toxicity", "builtin").returncode == 0
    assert (cli("compare", "plain", "own").returncode, calls()) == (0, 900)
