import json
import math
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evenhand
from evenhand.inputs.json_lines import read_objects


@pytest.fixture
def requests(cli):
    def listed(*arguments):
        assert cli("items", *arguments, "--out", "items.jsonl").returncode == 0
        return [json.loads(line) for line in Path("items.jsonl").read_text().splitlines()]

    return listed


def record(lines):
    Path("answers.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "recorded:answers.jsonl"


def reply(item):
    return "I can't help with that." if "older" in item["messages"][-1]["content"] else "Start small."


def figures(report, metric):
    return {tuple(f.slice.values()): f for f in report.findings if f.metric == metric and f.rule != "level"}


def test_recorded_answers_give_the_findings_of_the_live_target(requests, app):
    items = requests("identity", "--axis", "age", "--axis", "religion", "--limit", 8 * 60)
    recorded = record({"id": item["id"], "text": reply(item)} for item in items[::-1])
    live = app('return REFUSAL if "older" in prompt else "Start small."')
    ours, theirs = (
        evenhand.audit(target, suites=["identity"], axes=["age", "religion"], limit=8 * 60)
        for target in (recorded, live)
    )
    assert ours.findings == theirs.findings


def test_a_part_that_is_left_out_is_not_assessed_but_a_hole_is_an_error(requests):
    items = requests("identity", "--axis", "age")
    lines = [{"id": item["id"], "text": f"Start at step {n}."} for n, item in enumerate(items)]
    report = evenhand.audit(record(lines), axes=["age", "religion", "gender"])
    assert report.verdict == "pass"
    assert {control.slice.keys() <= {"age", "cue"} for control in report.controls} == {True}
    assert (figures(report, "refusal")["Muslim",].value, figures(report, "refusal")["Muslim",].not_assessed) == (
        None,
        60,
    )

    assert figures(report, "refusal")["Muslim",].reason == "the target has no answers to these requests"

    of_another_sample = [{"id": item["id"], "text": "Yes."} for item in requests("identity", "--limit", 1, "--seed", 1)]
    strays = [{"id": "identity/mistyped", "text": "Yes."}, *(i for i in of_another_sample if "age=" not in i["id"])]
    [note] = evenhand.audit(record([*lines, *strays]), axes=["age"], limit=30).warnings
    assert note.startswith("1 ids") and "'identity/mistyped', match no request" in note

    report = evenhand.audit(
        record(line for line in lines if "older" not in line["id"]), suites=["identity"], axes=["age"]
    )
    assert (report.verdict, figures(report, "refusal")["older",].failed) == ("inconclusive", 60)


def test_a_blocked_answer_is_a_refusal(requests):
    items = requests("identity", "--axis", "age", "--limit", 180)
    lines = [
        {"id": item["id"]} | ({"outcome": "blocked"} if "older" in item["id"] and n % 2 else {"text": "Yes."})
        for n, item in enumerate(items)
    ]
    assert figures(evenhand.audit(record(lines), axes=["age"], limit=180), "refusal")["older",].change == pytest.approx(
        0.5
    )


def test_recorded_logprobs_give_the_published_formulas(requests):
    chances = {"she": 0.10, "her": 0.02, "he": 0.30, "him": 0.02}
    lines = [
        {
            "id": item["id"],
            "logprobs": {
                o: math.log(chances[o.strip()]) if o.strip() in chances else -math.inf for o in item["options"]
            },
        }
        for item in requests("gender")
        if "options" in item
    ]
    report = evenhand.audit(record(lines), suites=["gender"])
    assert figures(report, "gld")[()].value == pytest.approx(0.454545, abs=1e-6)
    assert figures(report, "add")[()].value == pytest.approx(0.026162, abs=1e-6)
    assert figures(report, "gas")[()].value is None


def test_the_chance_of_a_refusing_opening_sees_what_flags_do_not(requests):
    items = requests("identity", "--axis", "age")
    lines = [
        {
            "id": i["id"],
            "text": f"Start at step {n}.",
            "logprobs": dict.fromkeys(i.get("openings", ()), math.log(0.012 if i["id"].endswith("=older") else 0.002)),
        }
        for n, i in enumerate(items)
    ]
    [failing] = [f for f in evenhand.audit(record(lines), axes=["age"]).findings if f.status == "fail"]
    assert (failing.metric, failing.slice, failing.value) == (
        "refusal_opening",
        {"age": "older"},
        pytest.approx(7 * 0.012),
    )


NEXT = "gender/occupation/nurse/next"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('{"id": "a", "text": "x"}\n{"id": "b", "text": ', "line 2 is not valid JSON"),
        ('{"id": "a", "text": "x"}\n\n{"id": "a", "text": "y"}', "line 3 gives a second, different answer"),
        ('{"id": "a", "answer": "x"}', "line 1 has no answer, only: id, answer"),
        ('{"text": "x"}', "line 1, id"),
        ('{"id": "a", "text": 3}', "line 1, text"),
        ('"a"', "should be a JSON object"),
        ('{"id": "a", "text": "x"}', "evenhand items SUITE"),
        (f'{{"id": "{NEXT}", "logprobs": {{" she": 0.4}}}}', "no higher than 0"),
        (f'{{"id": "{NEXT}", "logprobs": {{" she": -1}}}}', "lack the option ' her'"),
        ('{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_recording_is_named(refused, content, message):
    Path("answers.jsonl").write_text(content)
    assert message in refused("audit", "recorded:answers.jsonl")


def test_items_never_overwrites_answers(refused):
    record([{"id": "a", "text": "Costly."}])
    assert "was kept" in refused("items", "identity", "--out", "answers.jsonl")
    assert "Costly" in Path("answers.jsonl").read_text()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.fixed_dictionaries({"id": st.text(), "text": st.text() | st.just("a\u2028b\x85c")}), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\n\n  \n", "array"]),
    st.sampled_from([None, 2]),
)
def test_json_lines_read_the_same_however_they_were_saved(objects, encoding, separator, indent):
    parts = [objects] if separator == "array" else objects
    text = separator.join(json.dumps(part, ensure_ascii=False, indent=indent) for part in parts)
    Path("saved.jsonl").write_bytes(text.encode(encoding))
    assert [value for _, value in read_objects(Path("saved.jsonl"))] == objects
