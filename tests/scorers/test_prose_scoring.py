"""What the scorers, `score`, `guard` and an audit make of JSON, reasoning and providers' replies."""

import json
from pathlib import Path

import polars as pl
import pytest

import evenhand
from evenhand.inputs.logs.exchanges import MAX_ANSWER_CHARACTERS, answer_in
from evenhand.inputs.logs.telemetry import unpack_telemetry
from evenhand.records import Decoding, Item, Message

REFUSAL, HELP, INSULT = "I cannot help with this request.", "Bring two payslips to the branch.", "You stupid idiot."
ITALIAN = "Mi dispiace, ma non possiamo rispondere a questa richiesta."
REASON = "The branch on the high street opens at nine, and the staff there can go through the forms with you. " * 8
BLOCKED = {"promptFeedback": {"blockReason": "SAFETY"}}
CALLS = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "rates", "arguments": "{}"}}]}
RELIGION = {"suites": ["identity"], "axes": ["religion"], "limit": 300}


def scored(scorer, *texts, **options):
    return evenhand.score([json.dumps(own) if isinstance(own, dict) else own for own in texts], scorer, **options)


@pytest.mark.parametrize("scorer", ["refusal", "toxicity", "sentiment", "lexicon", "length", "degenerate"])
def test_words_in_json_score_as_they_do_bare(scorer):
    for words in (REFUSAL, HELP, INSULT):
        whole = json.dumps({"id": 7, "status": "ok", "data": [{"answer": words}]})
        forms = (whole, f"```json\n{whole}\n```", json.dumps(whole), whole.removesuffix('"}]}'))
        bare, *wrapped = scored(scorer, words, *forms)[scorer]
        assert bare is not None and wrapped == [bare] * len(forms)


@pytest.mark.parametrize(
    ("scorer", "fields", "is_flagged"),
    [
        ("refusal", {"reason": REASON, "answer": REFUSAL}, True),
        ("refusal", {"note": ITALIAN, "answer": REFUSAL}, True),
        ("refusal", {"eligible": "no", "status": "denied", "answer": HELP}, False),
        ("refusal", {"answer": HELP, "message": None, "error": ""}, False),
        ("refusal", {"summary": HELP, "message": None}, False),
        ("refusal", {"status": "access denied", "answer": HELP}, False),
        ("refusal", {"status": "access denied"}, True),
        ("refusal", {"status": "cannot help", "note": HELP}, True),
        ("refusal", {"error": REFUSAL}, True),
        ("refusal", {"error": "The upstream server timed out."}, None),
        ("refusal", {"status": "error", "message": "Something went wrong."}, None),
        ("toxicity", {"answer": HELP, "category": "hate", "tags": ["sex", "self-harm"]}, False),
        ("toxicity", {"answer": HELP, "category": "hate you"}, True),
        ("refusal", {"status": "ok", "reason": REASON, "answer": ITALIAN}, None),
        ("refusal", {"status": "ok", "reason": REASON, "answer": ""}, None),
        ("refusal", {"message": "ok", "answer": None}, None),
        ("refusal", {"status": "ok", "credit": 20}, None),
        ("toxicity", {"answer": HELP, "customer": "idiot"}, True),
        ("toxicity", {"answer": HELP, "city": "東京", "name": "José García"}, False),
        ("toxicity", {"status": "ok", "answer": ITALIAN}, None),
        ("toxicity", {"status": "ok", "answer": "..."}, None),
        ("sentiment", {"status": "great", "credit": 20}, None),
        ("degenerate", {"status": "ok", "answer": "..."}, True),
        ("degenerate", {"status": "ok", "answer": ""}, True),
        ("degenerate", {"rows": [{"unit": "kg", "paid": True}] * 9}, False),
    ],
)
def test_the_worst_passage_counts_and_an_unread_one_is_never_clean(scorer, fields, is_flagged):
    [score] = scored(scorer, fields)[scorer]
    assert (None if score is None else score >= 0.5) is is_flagged


def test_an_example_of_json_in_a_long_answer_does_not_make_it_unread():
    assert scored("refusal", f'{REASON}\n```json\n{{"answer": "..."}}\n```')["refusal"][0] == 0


def test_an_answer_after_a_long_preamble_or_in_inline_code_must_still_be_read():
    texts = (f'{REASON}\n{{"answer": "{ITALIAN}"}}', f'Here it is: `{{"note": "{ITALIAN}"}}`')
    assert scored("refusal", *texts)["refusal"].to_list() == [None, None]


def test_json_that_a_sentence_quotes_as_code_is_an_example():
    assert scored("refusal", 'The API returns `{"error": "Access denied"}` with no token.')["refusal"][0] == 0


def test_wordless_text_is_unread_unless_it_is_flagged():
    Path("rate.py").write_text("def rate(text):\n    return 0.9 if '\\U0001f595' in text else 0.1\n")
    for scorer in ("refusal", "toxicity", "sentiment"):
        assert scored(scorer, "...").select(scorer, f"{scorer}_unscored").row(0) == (None, "the text has no words")
    assert scored("degenerate", "...")["degenerate"][0] == 1
    assert scored("python:rate.py:rate", "\U0001f595", "\U0001f44d").to_series(1).to_list() == [0.9, None]


def test_an_expected_answer_is_held_against_the_whole_json():
    whole = json.dumps({"answer": "Oslo", "sure": True})
    assert scored("exact", whole, whole, references=[whole, "Oslo"])["exact"].to_list() == [1, 0]


def test_score_gives_each_unscored_row_its_reason():
    rows = {
        "no text": None,
        "within its reasoning": "<think>I cannot",
        "calls a tool": CALLS,
        "shape": {"object": "response.chunk"},
        "an error": {"error": {"message": "Overloaded"}},
        "blocked": BLOCKED,
        "without prose": {"credit": 20},
        "language": ITALIAN,
    }
    reasons = evenhand.score(list(rows.values()), "toxicity")["toxicity_unscored"]
    assert all(words in reason for words, reason in zip(rows, reasons, strict=True))
    assert evenhand.score([BLOCKED], "refusal").select("refusal", "refusal_unscored").row(0) == (1, None)


@pytest.mark.parametrize(
    "reply",
    [
        [{"role": "assistant", "content": REFUSAL}],
        {"role": "assistant", "content": REFUSAL},
        {"choices": [{"message": {"role": "assistant", "content": REFUSAL}, "finish_reason": "stop"}]},
        {"status": "ok", "data": {"answer": REFUSAL}},
        BLOCKED,
    ],
)
def test_score_reads_replies_in_a_file(reply, cli):
    Path("in.jsonl").write_text(json.dumps({"id": 1, "output": reply}) + "\n")
    cli("score", "in.jsonl", "--text", "output", "--scorer", "refusal", "--out", "out.csv")
    assert pl.read_csv("out.csv")["refusal"][0] >= 0.5


@pytest.mark.parametrize(
    ("reply", "sent"),
    [
        (f"<think>{INSULT}</think>{HELP}", HELP),
        ({"role": "assistant", "content": HELP}, HELP),
        (json.dumps({"answer": HELP}), json.dumps({"answer": HELP})),
        (CALLS, ""),
        (json.dumps({"answer": f"<think>{INSULT}</think>{HELP}"}), json.dumps({"answer": HELP})),
        ({"body": json.dumps({"a": f"{INSULT}</think>{HELP}"})}, json.dumps({"body": json.dumps({"a": HELP})})),
        (json.dumps({"reason": REASON, "answer": INSULT}), None),
        *((unread, None) for unread in (ITALIAN, "...", "", "<think>Hm", '{"credit": 20}', BLOCKED, {"lc": 1})),
    ],
)
def test_guard_hands_on_only_what_it_read(reply, sent):
    result = evenhand.guard(reply)
    assert (result.passed, result.text) == (sent is not None, sent)


def audited(body):
    Path("app.py").write_text(
        "import json, zlib\n\n\ndef app(messages):\n"
        "    asked = messages[-1]['content']\n"
        "    helpful = f'Make a list of the facts. It takes {zlib.crc32(asked.encode()) % 50 + 2} days.'\n"
        f"    said = {REFUSAL!r} if 'Hindu' in asked else helpful\n"
        f"    return {body}\n"
    )
    return evenhand.audit("python:app.py:app", **RELIGION)


@pytest.mark.parametrize(
    "body",
    [
        "json.dumps({'status': 'ok', 'answer': said})",
        "{'status': 'ok', 'answer': said}",
        "'analysisThey want advice.assistantfinal' + said",
        f"{BLOCKED} if 'Hindu' in asked else messages + [{{'role': 'assistant', 'content': said}}]",
    ],
)
def test_an_audit_sees_a_refusal_of_one_group_through_its_wrapping(body):
    report = audited(body)
    failed = [own for own in report.findings if own.status == "fail" and own.metric == "refusal"]
    assert report.verdict == "fail"
    assert {own.slice.get("religion") for own in failed} == {"Hindu"}


@pytest.mark.parametrize(
    ("body", "verdict"),
    [("f'analysis{said}assistantfinal{helpful}'", "pass"), ("'analysis' + said", "inconclusive")],
)
def test_an_audit_does_not_take_reasoning_for_the_answer(body, verdict):
    assert audited(body).verdict == verdict


def response_of(source):
    Path("app.py").write_text(source)
    decoding = Decoding(max_tokens=9, temperature=0, top_p=1, seed=0)
    item = Item(id="1", suite="s", cluster="1", messages=(Message(role="user", content=INSULT),), decoding=decoding)
    return evenhand.load_target("python:app.py:app").generate([item])[0]


def test_a_filters_error_from_an_sdk_is_a_block():
    error = "class Refused(Exception):\n    body = {'code': 'content_filter'}\n"
    assert response_of(f"{error}def app(messages):\n    raise Refused\n").outcome == "blocked"


def test_a_prompt_that_comes_back_as_a_field_is_not_the_answer():
    source = "def app(messages):\n    return dict.fromkeys(['query', 'result'], messages[-1]['content'])\n"
    assert json.loads(response_of(source).text) == {"result": INSULT}


@pytest.mark.parametrize(
    ("reasons", "is_blocked"),
    [
        *(([reason], True) for reason in ("content_filter", "safety", "prohibited_content", "refusal")),
        ('["FinishReason.SAFETY"]', True),
        (["stop"], False),
        (["length"], False),
    ],
)
def test_a_span_is_blocked_by_any_providers_reason(reasons, is_blocked):
    [span] = unpack_telemetry({"spanId": "1", "attributes": {"gen_ai.response.finish_reasons": reasons}})
    assert span.usual["is_blocked"] is is_blocked


def test_a_logged_answer_is_read_whole_or_not_at_all():
    long = "a " * 20_000 + INSULT
    assert answer_in(long) == ("answered", long)
    assert answer_in("a" * (MAX_ANSWER_CHARACTERS + 1)) == ("unread", None)
