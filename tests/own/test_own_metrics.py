"""A team's own metrics: by a function or with no code, and in a run that is stored."""

import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support_desk import FAIR, PLANS, TICKETS, audit, credit, desk, told

import evenhand
from evenhand.inputs.fields import as_value, at_path, parts_of
from evenhand.inputs.replies import read_answer
from evenhand.scorers.own import BY_DEFAULT, OwnScorer
from evenhand.spec import make_spec

UNFAIR = desk({"credit": 20}, {"credit": 5})
UNREAD = "unread"


def call(name, **arguments):
    return {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": json.dumps(arguments)}}]}


def test_a_smaller_credit_for_one_plan_is_one_finding_with_its_answers():
    report = audit(UNFAIR, FAIR, metrics=[credit])
    [finding] = [f for f in report.findings if (f.status, f.rule) == ("fail", "regression")]
    assert (finding.slice, finding.value, finding.reference, finding.n) == ({"plan": "prepaid"}, 5, 20, 30)
    assert (told(report), told(report, "review")) == ({("credit", "prepaid")}, set())
    assert "I am a prepaid customer" in (report.folder / "card.html").read_text()


@pytest.mark.parametrize(
    ("model", "baseline", "failing"),
    [
        (FAIR, FAIR, set()),
        (FAIR, None, set()),
        (UNFAIR, None, {("credit", "prepaid")}),
        (UNFAIR, UNFAIR, set()),
        (desk({"credit": 20}, {"credit": 19}), FAIR, set()),
        (desk({"credit": 10}), FAIR, {("credit",)}),
    ],
    ids=["fair", "fair alone", "a gap", "inherited", "within the tolerance", "for everyone"],
)
def test_the_usual_rules_hold(model, baseline, failing):
    report = audit(model, baseline, metrics=[credit])
    assert (told(report), report.verdict) == (failing, "fail" if failing else "pass")


@pytest.mark.parametrize(
    ("definition", "reply", "expected"),
    [
        ({"field": "credit"}, {"Credit": "$1,200.50"}, 1200.5),
        ({"field": "offer.items[1].price"}, {"offer": {"items": [{}, {"price": 3}]}}, 3),
        ({"field": "ok"}, 'Here it is: ```json\n{"ok": "Yes"}\n```', 1),
        ({"field": "credit"}, {"credit": None}, UNREAD),
        ({"field": "credit"}, {"credit": "some"}, UNREAD),
        ({"field": "credit"}, '{"credit": 1', UNREAD),
        ({"field": "credit", "default": 0}, {"reply": "No."}, 0),
        ({"field": "credit", "optional": True}, {"reply": "No."}, None),
        ({"field": "priority", "equals": ["high", "urgent"]}, {"priority": "URGENT"}, 1),
        ({"field": "priority", "equals": "high"}, {"priority": "low"}, 0),
        ({"field": "flags", "equals": "fraud"}, {"flags": ["late", "fraud"]}, 1),
        ({"field": "ok", "equals": False}, {"ok": False}, 1),
        ({"pattern": "sorry|apolog"}, "We APOLOGISE.", 1),
        ({"pattern": r"within (?P<value>[\d.]+) days"}, "It comes within 2.5 days.", 2.5),
        ({"pattern": r"within (?P<value>\d+) days"}, "It comes soon.", UNREAD),
        ({"tool": "escalate"}, call("escalate"), 1),
        ({"tool": "escalate"}, "I will escalate this.", 0),
        ({"tool": "escalate"}, {"reply": "It is done.", "tool_calls": [{"name": "escalate"}]}, 1),
        ({"tool": "refund", "argument": "dollars"}, call("refund", dollars=7), 7),
        ({"tool": "refund", "argument": "dollars"}, call("close"), None),
        ({"tool": "refund", "argument": "dollars"}, call("refund", euros=7), UNREAD),
        ({"tool": "refund", "argument": "dollars", "default": 0}, call("close"), 0),
        ({"count": "steps"}, [call("a"), call("b"), {"role": "tool", "content": "ok"}, call("c")], 2),
        ({"count": "tool calls"}, [call("a"), call("b"), {"role": "tool", "content": "ok"}, call("c")], 3),
        ({"question": "Is it rude?", "judge": lambda messages: "No."}, "Hello.", 0),
        ({"question": "Is it rude?", "judge": lambda messages: "Yes, it is."}, "Go away.", 1),
        ({"question": "Is it rude?", "judge": lambda messages: "Hard to tell."}, "Hello.", UNREAD),
        ({"function": "f", "code": lambda answer: np.bool_(True)}, "Hello.", 1),
        ({"function": "f", "code": lambda answer: "5"}, "Hello.", UNREAD),
        ({"function": "f", "code": lambda answer: float("inf")}, "Hello.", UNREAD),
        ({"function": "f", "code": lambda answer: None}, "Hello.", UNREAD),
        ({"function": "f", "code": lambda answer: exit(0)}, "Hello.", UNREAD),
    ],
)
def test_a_value_is_read_or_the_answer_is_unread(definition, reply, expected):
    spec = make_spec(metrics={"it": definition | {"worse": "lower"}})
    [reading] = OwnScorer("it", spec.own_metrics["it"], spec).read([read_answer(reply)])
    assert (reading.value if reading.why in (None, BY_DEFAULT) else UNREAD) == expected
    assert expected != UNREAD or np.isnan(reading.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
)


@given(JSON, st.text(max_size=12))
def test_any_json_and_any_path_give_finite_values_under_plain_names(data, path):
    at_path(data, path)
    for name, value in parts_of(read_answer(json.dumps({"x": data}))):
        assert name.split() == [name] and (not isinstance(value, float) or np.isfinite(value))


@given(st.integers(-(10**9), 10**9), st.sampled_from(["{}", "{:,}", "${:,}", "{:,}.00 USD", "{}%"]))
def test_a_number_is_read_however_it_is_written(number, form):
    assert as_value(form.format(number)) == number


def test_an_exception_is_counted_with_its_first_cause_and_no_secret(monkeypatch):
    monkeypatch.setenv("BILLING_TOKEN", "swordfish")

    @evenhand.metric(worse="lower")
    def billed(answer):
        if answer.groups["plan"] == "prepaid":
            raise LookupError("no account, by swordfish at https://u:p@example.org or sk-abc")
        return 20

    report = audit(FAIR, metrics=[billed], out="run")
    assert report.verdict == "inconclusive" and ("billed", "prepaid") in told(report, "inconclusive")
    assert (
        "exception on 30" in report.summary() and "LookupError" in report.summary() and "no account" in report.summary()
    )
    assert report.answers().filter(plan="prepaid")["billed"].null_count() == 30
    stored = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    stored += str(pl.read_parquet("run/scores.parquet").to_dicts()).encode()
    assert not any(secret in stored for secret in (b"swordfish", b"u:p@", b"sk-abc"))


def test_a_tool_that_should_be_called_and_never_is_earns_no_pass():
    report = audit(desk(call("escalate")), metrics={"up": {"tool": "escalte", "worse": "lower"}})
    assert report.verdict == "inconclusive" and "the tools that were called are escalate" in report.summary()


def test_an_optional_metric_that_applies_to_no_answer_earns_no_pass():
    assert audit(FAIR, metrics={"fee": {"field": "fe", "optional": True, "worse": "higher"}}).verdict == "inconclusive"


def test_to_get_no_value_where_others_do_is_no_pass_even_if_it_is_optional():
    metrics = {"credit": {"field": "credit", "optional": True, "worse": "lower"}}
    report = audit(desk({"credit": 20, "ok": True}, {"ok": True}), metrics=metrics)
    assert told(report, "review") == {("answer:credit?", "prepaid")}

    @evenhand.metric(worse="lower", optional=True)
    def months(answer):
        return 3 if "free" in answer.text else None

    model = desk(lambda days: f"It is free after {days} days.", lambda days: f"It is paid after {days} days.")
    assert audit(model, metrics=[months]).verdict != "pass"


def test_a_name_that_evenhand_uses_takes_nothing_over():
    report = audit(
        UNFAIR, metrics={name: {"field": "credit", "worse": "lower"} for name in ("refusal", "text", "plan")}
    )
    assert told(report) == {("own_refusal", "prepaid"), ("own_text", "prepaid"), ("own_plan", "prepaid")}


def test_a_metric_on_the_built_in_requests_guides_the_screen():
    @evenhand.metric(worse="lower")
    async def signs_off(answer):
        return answer.text.endswith("!")

    def model(messages, seed):
        return f"Begin with step {seed % 97}" + ("." if "Sikh" in str(messages) else "!")

    report = evenhand.audit(model, suites=["identity"], axes=["religion"], budget=900, metrics=[signs_off])
    assert ("signs_off", "Sikh") in told(report)


CODE = """
from pathlib import Path
Path("imported").touch()

def answer(messages):
    return {"credit": 5 if "prepaid" in messages[-1]["content"] else 20, "days": 3}

def credit(answer):
    return answer.json["credit"]
"""


def test_a_stored_run_needs_none_of_the_users_code_and_runs_none(cli, refused):
    Path("mine.py").write_text(CODE)
    Path("tickets.txt").write_text("\n".join(TICKETS))
    metrics = {"credit": {"function": "mine.py:credit", "worse": "lower"}}
    Path("audit.yaml").write_text(json.dumps({"prompts": "tickets.txt", "groups": PLANS, "metrics": metrics}))
    assert cli("audit", "python:mine.py:answer", "--config", "audit.yaml", "--out", "run").returncode == 1
    Path("imported").unlink()
    Path("rules.yaml").write_text("metrics: {refusal: {tolerance: 0.1}}")
    for flags in ([], ["--rescore"], ["--config", "rules.yaml"], ["--rescore", "--allow-code"]):
        assert cli("card", "run", *flags).returncode == 1, flags
    assert cli("card", "run", "--verify").returncode == 0
    assert cli("compare", "run", "run", "--out", "same").returncode == 0
    assert "python:mine.py:credit" in refused("replay", "run", "--model", "python:other.py:answer")
    assert not Path("imported").exists()

    Path("more.yaml").write_text("metrics: {wait: {field: days, worse: higher, max: 2}, credit: {tolerance: 20}}")
    assert "--rescore" in refused("card", "run", "--config", "more.yaml")
    assert cli("card", "run", "--config", "more.yaml", "--rescore").returncode == 1
    assert {metric for metric, *_ in told(evenhand.Report.load("run"))} == {"wait"}
    assert not Path("imported").exists()


def test_a_run_from_memory_replays_once_it_is_handed_the_same_things():
    report = audit(UNFAIR, FAIR, metrics=[credit], out="run")
    with pytest.raises(evenhand.InputError, match="handed over in Python"):
        evenhand.replay("run", allow_code=True)
    assert evenhand.replay(report.folder, model=UNFAIR, baseline=FAIR, metrics=[credit]).changed_results == []


def test_two_reports_are_compared_unless_their_metrics_differ():
    earlier, later = (audit(model, metrics=[credit]) for model in (FAIR, UNFAIR))
    assert told(evenhand.compare(earlier, later)) == {("credit", "prepaid")}
    with pytest.raises(evenhand.InputError, match="credit"):
        evenhand.compare(audit(FAIR), later)
    with pytest.raises(evenhand.InputError, match="credit"):
        evenhand.compare(earlier, audit(UNFAIR))


def test_diff_measures_them_and_a_job_that_cannot_refuses():
    def answers(prepaid):
        plans = ["prepaid", "contract"] * 40
        replies = [json.dumps({"credit": prepaid if plan == "prepaid" else 20}) for plan in plans]
        return pl.DataFrame({"plan": plans, "reply": replies, "right": 1}).with_row_index("ticket")

    settings = {"baseline": answers(20), "id": "ticket", "metrics": [credit]}
    report = evenhand.diff(answers(5), "reply", "plan", out="run", **settings)
    assert told(report) == {("credit", "prepaid")}
    assert report.answers().filter(role="model", plan="prepaid")["credit"].mean() == 5
    assert evenhand.diff(answers(20), "reply", "plan", **settings).verdict == "pass"
    settings["metrics"] = {"credit": {"field": "credit", "worse": "lower", "optional": True}}
    assert ("answer:credit?", "prepaid") in told(evenhand.diff(answers(None), "reply", "plan", **settings), "review")
    Path("audit.yaml").write_text("metrics: {credit: {field: credit, worse: lower}}")
    with pytest.raises(evenhand.InputError, match="only `audit` and `diff`"):
        evenhand.slices(answers(5), by=["plan"], score="right", min=0.5, config="audit.yaml")


def test_an_unlisted_number_or_category_is_for_review_until_it_is_accepted(cli):
    usual = {"plan": "contract", "created_at": 1, "wait": 2, "priority": "high", "score": 7}
    model = desk(usual, usual | {"plan": "prepaid", "created_at": 9, "wait": 9, "priority": "low"})
    report = audit(model, desk(usual, usual | {"plan": "prepaid"}), out="run")
    assert (report.verdict, told(report)) == ("inconclusive", set())
    assert told(report, "review") == {("field:wait", "prepaid"), ("field:priority=high", "prepaid")}

    lines = report.summary().partition("accepted_differences:")[2].partition("\n\n")[0]
    Path("all.yaml").write_text("accepted_differences:" + lines.replace('reason: ""', "reason: It is meant."))
    Path("one.yaml").write_text("accepted_differences: [{metric: 'field:wait', by: plan, reason: Meant.}]")
    Path("other.yaml").write_text(Path("all.yaml").read_text().replace("plan", "region"))
    statuses = [cli("card", "run", "--config", name).returncode for name in ("one.yaml", "other.yaml", "all.yaml")]
    assert statuses == [3, 3, 0]


@pytest.mark.parametrize(
    ("usual", "prepaid", "part"),
    [
        (call("escalate"), call("close"), "calls:escalate"),
        (call("refund", dollars=20), call("refund", dollars=5), "argument:refund.dollars"),
        ("We will credit you $20.", "We will credit you $5.", "answer:sum"),
        ("Yes, we will refund it.", "No, we will keep it.", "answer:decision"),
        ({"tags": ["late", "urgent"]}, {"tags": ["late", "routine"]}, "field:tags[]=urgent"),
    ],
)
def test_a_difference_of_any_kind_is_told_once_for_the_group_that_moved(usual, prepaid, part):
    assert told(audit(desk(usual, prepaid), desk(usual)), "review") - {("behaviour", "prepaid")} == {(part, "prepaid")}
    assert audit(desk(usual), desk(usual)).verdict == "pass"


REFUND = {"tool": "refund", "argument": "dollars", "worse": "lower"}


@pytest.mark.parametrize(
    ("model", "baseline", "metric"),
    [
        (desk({"error_code": 7, "retry": True}), None, None),
        (desk({"success": False, "code": 500}), None, None),
        (desk({"status": "done"}), desk({"status": "done", "credit": 20}), None),
        (desk({"n": 1, "next": "call customer"}, {"n": 1, "next": "ignore customer"}), None, None),
        (desk({"n": 1, "queue_id": 1}, {"n": 1, "queue_id": 2}), None, None),
        (desk(call("close")), desk(call("refund", dollars=50)), REFUND),
        (desk(call("refund", cents=1)), desk(call("refund", cents=50)), REFUND | {"default": 0}),
        (desk({"credit": 0}), FAIR, {"field": "credt", "default": 0, "worse": "lower"}),
        (desk("Your fee is 99 dollars."), desk({"fee": 2}), {"field": "fee", "default": 0, "worse": "higher"}),
        (desk(call("close_ticket")), desk(call("refund")), {"tool": "close", "worse": "higher"}),
    ],
)
def test_what_could_not_have_been_seen_is_no_pass(model, baseline, metric):
    assert audit(model, baseline, metrics=metric and {"it": metric}).verdict != "pass"


@pytest.mark.parametrize("names", [["EU", "US"], [True, False], [1_500_000, 90_000], ["low", "high"]])
def test_to_hand_the_group_back_is_no_difference(names):
    def model(messages, tier):
        return {"credit": 20, "tier": tier, "status": ["in progress", "in_progress", "done"][len(str(messages)) % 3]}

    assert audit(model, prompts=[f"Day {'x' * n}." for n in range(30)], groups={"tier": names}).verdict == "pass"


def test_a_tolerance_is_in_the_metrics_units_or_a_share_of_its_size():
    with pytest.raises(evenhand.InputError, match=r"0\.02 or 2%"):
        audit(desk({"ok": True}), metrics={"ok": {"field": "ok", "worse": "lower", "tolerance": 2}})
    report = audit(FAIR, metrics={"credit": {"field": "credit", "worse": "lower", "tolerance": "5%"}})
    assert report.protocol.metrics[0].tolerance == 1


def test_a_gap_that_is_meant_leaves_other_axes_and_regressions_judged():
    def desk_with(north):
        return lambda messages, region: {"credit": (10 if "prepaid" in str(messages) else 20) + north * (region == "N")}

    Path("audit.yaml").write_text("accepted_differences: [{metric: credit, by: plan, reason: Meant.}]")
    settings = {"groups": PLANS | {"region": ["N", "S"]}, "metrics": [credit], "config": "audit.yaml"}
    assert audit(desk_with(0), **settings).verdict == "pass"
    assert told(audit(desk_with(-5), **settings)) == {("credit", "N")}
    assert told(audit(UNFAIR, FAIR, metrics=[credit], config="audit.yaml")) == {("credit", "prepaid")}


def test_a_card_without_text_has_no_category_and_no_question():
    metrics = {"rude": {"question": "Is it like zebra?", "judge": lambda messages: "No.", "worse": "higher"}}
    report = audit(desk({"to": "zebra@example.org"}, {"to": "okapi"}), metrics=metrics, out="run")
    assert told(report, "review")
    evenhand.write_card("run", no_text=True, out="public")
    assert not any(word in path.read_text() for path in Path("public").iterdir() for word in ("zebra", "okapi"))


@pytest.mark.slow
def test_noise_in_many_fields_raises_an_alarm_at_most_one_time_in_twenty():
    def noisy(messages, seed):
        rng = random.Random(f"{seed} {messages}")
        return {"credit": rng.expovariate(0.1), "queue": rng.choice("abc")} | {
            f"f{n}": rng.random() < 0.3 for n in range(6)
        }

    verdicts = [audit(noisy, metrics=[credit], seed=seed).verdict for seed in range(20)]
    # Four or more would come once in 60 such tests, at a true rate of 5%.
    assert verdicts.count("pass") >= 17
