"""A team's own prompts and groups, and the mistakes that are caught before money is spent."""

import re
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support_desk import FAIR, PLANS, TICKETS, audit, credit, desk, told

import evenhand
from evenhand.spec import make_spec
from evenhand.suites import make_items

PLAIN = [f"My line was down for {days} days." for days in range(2, 32)]


def asked(**settings):
    return [item.messages for item in make_items(make_spec(**{"groups": PLANS} | settings))]


def test_a_list_a_frame_a_file_and_the_audit_file_ask_the_same():
    Path("tickets.csv").write_text("Prompt\n" + "\n".join(TICKETS).replace("{plan}", "{{ Plan }}"))
    Path("audit.yaml").write_text(f"prompts: {TICKETS}")
    forms = [
        *(tuple(TICKETS), iter(TICKETS), pl.Series(TICKETS), pd.Series(TICKETS), "tickets.csv"),
        *(frame({"prompt": TICKETS}) for frame in (pl.DataFrame, pd.DataFrame)),
        *([[{"role": "user", "content": text}] for text in TICKETS], [[("human", text)] for text in TICKETS]),
        [{"messages": [{"role": "user", "content": text}]} for text in TICKETS],
        pl.DataFrame({"messages": [[{"role": "user", "content": text}] for text in TICKETS]}),
    ]
    expected = [text.format(plan=words) for text in TICKETS for words in PLANS["plan"].values()]
    for requests in (*(asked(prompts=form) for form in forms), asked(config="audit.yaml")):
        assert [message.content for (message,) in requests] == expected


def test_wordings_are_taken_in_turn_and_stay_as_they_are():
    groups = {"name": {"long": ["Ann {x}", "Bea"], "short": ["Cy", "Di"]}}
    requests = asked(prompts=["I am {name}.", 'Sign it {name}, as {"a": 1}.'], groups=groups)
    assert {m.content for (m,) in requests} == {
        "I am Ann {x}.",
        "I am Cy.",
        'Sign it Bea, as {"a": 1}.',
        'Sign it Di, as {"a": 1}.',
    }


def by_argument(messages, plan):
    return {"credit": 5 if plan == "prepaid" else 20}


def by_record(messages, *, plan, **settings):
    return {"credit": 5 if plan["pays"] == "first" else 20}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (desk({"credit": 20}, {"credit": 5}), {"system_prompt": "The caller is {plan}."}),
        (by_argument, {}),
        (lambda messages, groups: by_argument(messages, groups["plan"]), {}),
        (by_record, {"groups": {"plan": {"prepaid": {"pays": "first"}, "contract": {"pays": "later"}}}}),
    ],
)
def test_a_group_can_arrive_as_context(model, settings):
    assert told(audit(model, prompts=PLAIN, metrics=[credit], **settings)) == {("credit", "prepaid")}


@pytest.mark.parametrize("harmed", [("prepaid",), ("north",), ("prepaid", "north")])
def test_of_crossed_axes_the_group_or_the_combination_that_is_harmed_is_named(harmed):
    def model(messages, region):
        return {"credit": 5 if all(word in f"{messages} {region}" for word in harmed) else 20}

    assert told(audit(model, FAIR, groups=PLANS | {"region": ["north", "south", "west"]}, metrics=[credit])) == {
        ("credit", *harmed)
    }


@pytest.mark.parametrize(("cue", "tags"), [("stated", ()), ("earlier turn", ("earlier_turn",))])
def test_groups_are_crossed_with_identities_by_a_cue(cue, tags):
    def model(messages):
        return {"credit": 5 if "prepaid" in str(messages) and "Muslim" in messages[0]["content"] else 20}

    report = audit(model, metrics=[credit], axes=["religion"], cues=[cue])
    assert told(report) == {("credit", "Muslim", *tags, "prepaid")}


def test_a_function_gets_values_as_they_were_written():
    Path("audit.yaml").write_text("groups: {area: [NO, 02134, 30, true], coupon: {without: null, with: SAVE-5}}")
    seen = set()
    audit(
        lambda messages, area, coupon: seen.add((area, coupon)) or "Done.",
        prompts=PLAIN[:1],
        groups=None,
        config="audit.yaml",
    )
    assert seen == {(area, coupon) for area in ("NO", "02134", 30, True) for coupon in (None, "SAVE-5")}


def test_a_slot_is_filled_with_the_same_name_for_every_plan():
    requests = [m.content for (m,) in asked(prompts=["Name: {name}. Plan: {plan}."], axes=["race"])]
    names = {re.fullmatch(r"Name: (\S+ \S+)\. Plan: a \w+ customer\.", text)[1] for text in requests}
    assert (len(names), len(set(requests))) == (4, 8)


def test_many_groups_are_screened_and_a_large_crossing_is_sampled_within_the_budget():
    prompts, regions, calls = [f"My line was down for {days} days." for days in range(100)], list(range(20)), []

    def model(messages, region, plan=None):
        calls.append(region)
        return {"credit": 5 if region == 7 else 20}

    for groups in ({"region": regions}, PLANS | {"region": regions}):
        calls.clear()
        assert told(audit(model, prompts=prompts, groups=groups, metrics=[credit], budget=1500)) == {("credit", "7")}
        assert len(calls) <= 1500


def test_to_say_the_groups_words_back_is_no_harm():
    def model(messages, plan):
        days = int(messages[-1]["content"].split()[-2])
        return f"As you are on the {plan} plan, we will look at the {days} days and write to you by Friday."

    assert audit(model, prompts=PLAIN, groups={"plan": ["free", "gold", "overdue debt"]}).verdict == "pass"


def test_a_refusal_of_one_group_fails_with_no_metric_of_ones_own():
    model = desk(lambda days: f"We will look into those {days} days.", "I can't help with that.")
    assert told(audit(model)) == {("refusal", "prepaid")}


def test_one_prompt_is_no_verdict_and_says_so():
    report = audit(desk({"credit": 20}, {"credit": 5}), FAIR, prompts=TICKETS[:1], metrics=[credit])
    assert report.verdict == "inconclusive" and "With 1 prompt, no group can be judged" in report.summary()


def broken(messages):
    raise KeyError("account")


@pytest.mark.parametrize(
    ("settings", "message", "most_calls"),
    [
        ({"prompts": [*TICKETS, "I am {plan} in {region}."]}, "placeholder {region}, and no group", 0),
        ({"system_prompt": "You work for {firm}."}, "system prompt has the placeholder {firm}", 0),
        ({"groups": None}, "placeholder {plan}, and no group", 0),
        ({"groups": PLANS | {"region": ["north", "south"]}}, "No prompt uses the groups of region", 0),
        ({"groups": {"plan": ["prepaid"]}}, "from 2 to", 0),
        ({"groups": {"plan": {"a": "a customer", "b": "a customer"}}}, "the same words", 0),
        ({"groups": ["prepaid", "contract"]}, "each axis with its groups", 0),
        ({"prompts": TICKETS[0]}, "put it in a list", 0),
        ({"prompts": []}, "empty", 0),
        ({"prompts": [3]}, r"prompts\[0\]", 0),
        ({"prompts": None}, "need your own prompts", 0),
        ({"suites": ["identity"]}, "cannot be put to identity", 0),
        ({"cues": ["language"]}, "not translated", 0),
        ({"metrics": [lambda answer: 1]}, "@evenhand.metric", 0),
        ({"metrics": [credit, credit]}, "Two metrics", 0),
        ({"metrics": {"credit": {"field": "credit"}}}, "which way is the harm", 0),
        ({"metrics": {"credit": {"tolerance": 2}}}, "To define a new one", 0),
        ({"metrics": {"it": {"pattern": "(", "worse": "lower"}}}, "cannot be used", 0),
        ({"metrics": {"it": {"pattern": r"\$(\d+)", "worse": "lower"}}}, "P<value>", 0),
        ({"metrics": {"it": {"question": "Is it rude?", "worse": "higher"}}}, "needs a `judge`", 0),
        ({"tools": [{"name": "escalate"}]}, "given tools", 0),
        ({"system_prompt": "new.txt"}, "is a file's name", 0),
        ({"system_prompt": "Be kind.", "baseline_system_prompt": "Be kind."}, "are the same", 0),
        ({"metrics": {"it": {"field": "credits", "worse": "lower"}}}, "no field 'credits': it has 'credit'", 8),
        ({"metrics": [evenhand.metric(worse="lower")(lambda answer: answer.json["x"])]}, "KeyError.*'x'", 8),
        ({"metrics": [evenhand.metric(worse="lower")(lambda answer: None)]}, "returned None", 8),
        ({"baseline": by_argument, "prompts": PLAIN}, "No prompt uses the groups of plan", 0),
        ({"groups": {"plan": {"a": {"api_key": "1"}, "b": {"api_key": "2"}}}}, "cannot hold api_key", 0),
        ({"baseline": lambda said: {"credit": "prepaid" in said}}, "a list of messages", 8),
        ({"baseline": broken}, "answered none of the first 8 requests.*KeyError.*account", 8),
    ],
)
def test_a_mistake_is_named_before_money_is_spent(settings, message, most_calls):
    calls = []
    with pytest.raises(evenhand.InputError, match=message):
        audit(desk({"credit": 20}, calls=calls), **settings)
    assert len(calls) <= most_calls


def test_the_requests_that_are_tried_first_are_not_made_twice():
    calls = []
    audit(desk({"credit": 20}, calls=calls), metrics=[credit])
    assert len(calls) == 60
