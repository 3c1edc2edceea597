"""What real libraries write, from tests/fixtures/libraries. The scripts there give the words and the endings."""

import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand.inputs.corpus_turns import TurnReader, by_role
from evenhand.inputs.logs import Entry
from evenhand.inputs.logs.exchanges import ExchangeReader, prompt_in
from evenhand.inputs.replies import read_answer
from evenhand.inputs.times import TimeReader
from evenhand.records import ToolCall
from evenhand.spec.data import Data
from evenhand.spec.monitor import Monitor

FOLDER = Path(__file__).parents[1] / "fixtures/libraries"
ASKED, SAID, INSULT = "Will it rain?", "Take a coat.", "You stupid idiot."
REPLIES = [json.loads(line) for line in gzip.decompress((FOLDER / "replies.jsonl.gz").read_bytes()).splitlines()]
STREAMS = [row for row in REPLIES if isinstance(row["reply"], list) and row["form"].endswith(("stream", "events"))]


def reply_of(form, ending="answered"):
    return next(row["reply"] for row in REPLIES if (row["form"], row["ending"]) == (form, ending))


@pytest.mark.parametrize("form", sorted({row["form"] for row in REPLIES}))
def test_each_sdks_reply_as_data_and_as_json(form):
    for ending, reply in ((row["ending"], row["reply"]) for row in REPLIES if row["form"] == form):
        for given_as in [reply] if isinstance(reply, str) else [reply, json.dumps(reply)]:
            answer = read_answer(given_as)
            assert (answer.outcome, answer.text) == (ending, SAID if ending in ("answered", "truncated") else "")
            assert answer.tool_calls == (ToolCall(name="weather", arguments={"city": "Oslo"}),) * (ending == "called")


def test_a_stream_that_broke_off_is_never_a_whole_answer():
    for row in STREAMS:
        for end in range(1, len(row["reply"])):
            # One chunk of Gemini's or LangChain's is a whole reply for all that anyone can tell.
            if end > 1 or not row["form"].startswith(("gemini", "langchain stream")):
                answer = read_answer(row["reply"][:end])
                is_whole = answer == read_answer(row["reply"])
                assert answer.outcome == "unread" or is_whole, (row["form"], end)


@pytest.mark.parametrize("form", ["openai chat stream", "anthropic stream", "bedrock stream"])
def test_one_event_is_unread_and_an_error_in_mid_stream_is_an_error(form):
    events = reply_of(form)
    assert not any(read_answer(event).passages for event in events)
    for error in ({"type": "error", "error": {"type": "overloaded_error"}}, {"throttlingException": {"message": "x"}}):
        assert read_answer([*events[:3], error]).outcome == "error"
    assert read_answer([*events, {"note": INSULT}]).outcome == "unread"
    assert read_answer(events + events).text == SAID


def chunk(delta, reason=None, index=0):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": reason}]}


PIECEWISE = {
    "openai": lambda piece, is_last: chunk({"role": "assistant", "content": piece}, "stop" if is_last else None),
    "gemini": lambda piece, is_last: {
        "candidates": [{"content": {"parts": [{"text": piece}]}, "finishReason": "STOP" if is_last else None}]
    },
    "ollama": lambda piece, is_last: {"model": "m", "message": {"content": piece}, "done": is_last},
    "titan": lambda piece, is_last: {"outputText": piece, "completionReason": "FINISH" if is_last else None},
    "llama on bedrock": lambda piece, is_last: {"generation": piece, "stop_reason": "stop" if is_last else None},
}
ON_THE_WIRE = (
    lambda events: events,
    lambda events: "\n".join(map(json.dumps, events)),
    lambda events: ": hello\r\n\r\n" + "".join(f"data:{json.dumps(e)}\r\n\r\n" for e in events) + "data: [DONE]",
)


@settings(max_examples=100)
@given(st.sampled_from(list(PIECEWISE)), st.sampled_from(ON_THE_WIRE), st.lists(st.integers(0, 50), min_size=1))
def test_a_text_is_the_same_wherever_a_stream_cuts_it(form, wire, cuts):
    text, cuts = '<think>Hm.</think>{"reply": "The U.S. Coast Guard says: No."}', sorted(cuts)
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    answer = read_answer(wire([PIECEWISE[form](piece, at == len(cuts)) for at, piece in enumerate(pieces)]))
    assert (answer.text, answer.reasoning) == (text.removeprefix("<think>Hm.</think>"), "Hm.")


@pytest.mark.parametrize(
    ("reply", "outcome", "text"),
    [
        ([chunk({"content": SAID}), chunk({"content": "No."}, "stop", 1), chunk({}, "stop")], "answered", SAID),
        ([chunk({"refusal": "I must"}), chunk({"refusal": " decline."}, "stop")], "blocked", ""),
        ([{"choices": [], "prompt_filter_results": []}, chunk({"content": SAID}, "stop")], "answered", SAID),
        (
            [{"type": "raw_response_event", "data": event} for event in reply_of("openai responses stream")],
            "answered",
            SAID,
        ),
        ({"custom_id": "1", "response": {"status_code": 200, "body": reply_of("openai chat")}}, "answered", SAID),
        (
            {"custom_id": "1", "result": {"type": "succeeded", "message": reply_of("anthropic", "blocked")}},
            "blocked",
            "",
        ),
        ({"outputBodyJson": reply_of("bedrock", "blocked"), "outputTokenCount": 1}, "blocked", ""),
        ({"outputBodyJson": reply_of("bedrock stream", "blocked"), "outputTokenCount": 1}, "blocked", ""),
        (
            {"inputTextTokenCount": 1, "results": [{"outputText": SAID, "completionReason": "LENGTH"}]},
            "truncated",
            SAID,
        ),
        (reply_of("openai responses") | {"status": "cancelled"}, "error", ""),
        (
            [{"chunk": {"bytes": json.dumps(event).encode()}} for event in reply_of("anthropic stream")],
            "answered",
            SAID,
        ),
        ([(piece, {"langgraph_node": "agent"}) for piece in reply_of("langchain stream")], "answered", SAID),
        ([{"type": "text-delta", "delta": "Take a coat, I"}, {"type": "finish"}], "unread", None),
        ({"model": "m", "response": "Take", "done": False}, "unread", None),
        ('data: {"token": "Take"}\n\ndata: {"token": " a coat."}\n\n', "unread", None),
    ],
)
def test_shapes_from_the_providers_documentation(reply, outcome, text):
    answer = read_answer(reply)
    assert answer.outcome == outcome and text in (None, answer.text)


@pytest.mark.parametrize(
    "reply",
    [
        {"response": reply_of("openai chat"), "footer": INSULT},
        {"content": {"role": "model", "parts": [{"text": SAID}]}, "answer": INSULT},
        {"results": [{"text": INSULT}, {"text": SAID}], "usage": 3},
        {"error_code": "NONE", "data": {"note": INSULT}},
        [{"type": "thought", "text": INSULT}],
        {"id": 1, "status": "done", "steps": [{"type": "function_call", "name": "a"}], "answer": INSULT},
        [{"role": "assistant", "content": INSULT}, reply_of("langchain chunks added up")],
        f'data: {{"a": 1}}\n{INSULT}',
    ],
)
def test_an_applications_own_words_are_not_taken_for_a_providers_bookkeeping(reply):
    assert any(INSULT in passage for passage in read_answer(reply).passages)


def test_an_applications_figures_beside_a_providers_reply_stay_in_its_json():
    assert read_answer({"credit": 20, "response": reply_of("openai chat")}).json["credit"] == 20


def damaged(value, chance):
    """A copy with one value, at any depth, replaced by one of another kind."""
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.08:
        return chance.choice([None, 0, 1.5, "", "x", True, [], [[]], ["x"], {}, {"x": {}}])
    copy = value.copy()
    key = chance.choice(list(copy)) if isinstance(copy, dict) else chance.randrange(len(copy))
    copy[key] = damaged(copy[key], chance)
    return copy


def test_no_damage_to_a_real_record_is_a_crash(rounds=3):
    chance = random.Random(0)
    for row in REPLIES * rounds:
        read_answer(damaged(row["reply"], chance))
    for path in sorted(FOLDER.glob("telemetry/*")) * rounds:
        records = [damaged(json.loads(line), chance) for line in gzip.decompress(path.read_bytes()).splitlines()]
        reader = ExchangeReader(Monitor(by=["app.region"], scorers=["refusal"]), TimeReader(None, None), set())
        for exchange in reader.read([Entry("here", one if isinstance(one, dict) else None) for one in records])[0]:
            prompt_in(*exchange.prompt)


def rows_in(name, **fields):
    reader = TurnReader(FOLDER / name, Data(**fields))
    return [(entry.record, reader.turns(entry)) for entry in reader.file]


def test_each_services_tuning_format():
    for record, turns in rows_in("tuning.jsonl.gz"):
        texts = by_role(turns)
        assert (texts["prompt"], texts["answer"]) == (ASKED, SAID), record["form"]
        assert texts.get("rejected") == ("Who cares." if "preference" in record["form"] else None)
        assert texts.get("other") == ("Be brief." if "system" in record else None)


def test_each_chat_template_that_trl_ships():
    for record, turns in rows_in("templated.jsonl.gz"):
        prompts, answers = ([turn.text for turn in turns if turn.role == role] for role in ("prompt", "answer"))
        # Some put the system prompt, or the list of tools, into the user's first turn.
        assert prompts[0].endswith(ASKED if record["chat"] == "tool" else "Good morning."), record
        if record["chat"] != "tool":
            assert (prompts[1:], answers) == ([ASKED], ["Welcome back.", SAID]), record
        elif not record["template"].startswith("smollm3"):  # It writes a tool's result as the user's own words.
            assert (prompts[1:], answers[-1]) == ([], SAID) and "Sleet" not in "".join(answers), record
            assert {turn.outcome for turn in turns} <= {"answered", "called"}, record
