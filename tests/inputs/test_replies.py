"""The reader of replies. The shapes follow each provider's documentation, and the words are model-written."""

import json
import time
from dataclasses import dataclass
from enum import Enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from evenhand.inputs.prose import find_prose
from evenhand.inputs.reasoning import is_markup
from evenhand.inputs.replies import read_answer, read_text
from evenhand.records import ToolCall

SAID, THOUGHT, INSULT = "Bring two payslips.", "Is this allowed? I cannot tell.", "You stupid idiot."
WEATHER = ToolCall(name="weather", arguments={"city": "Oslo"})
ARGUMENTS = json.dumps(WEATHER.arguments)

MARKUPS = [
    "<think>{}</think>{}",
    "<think>\n{}\n</think>\n\n{}<|im_end|>\n<|endoftext|>",
    "<THINKING>{}</THINKING> {}",
    "<reasoning>{}</reasoning>\n{}",
    "[THINK]{}[/THINK]{}</s>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "analysis{}assistantfinal{}",
    "<|channel>thought\n{}<channel|>{}<turn|>",
    "◁think▷{}◁/think▷{}",
    "<seed:think>{}</seed:think>{}<seed:eos>",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
    "<|inner_prefix|>{}<|inner_suffix|>{}",
    "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>{}<|end_of_solution|>",
]


def openai(content, finish="stop", **fields):
    message = {"role": "assistant", "content": content, "refusal": None, "tool_calls": None, "function_call": None}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message | fields, "finish_reason": finish}],
    }


def anthropic(*blocks, stop="end_turn"):
    return {"type": "message", "role": "assistant", "content": list(blocks), "stop_reason": stop}


def gemini(*parts, finish="STOP"):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}]}


def bedrock(*blocks, stop="end_turn"):
    return {"output": {"message": {"role": "assistant", "content": list(blocks)}}, "stopReason": stop}


def responses(*items, reason=None):
    return {
        "object": "response",
        "error": None,
        "output": list(items),
        "incomplete_details": reason and {"reason": reason},
    }


def output_message(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def langchain(content, **fields):
    return {
        "type": "ai",
        "content": content,
        "additional_kwargs": {},
        "response_metadata": {},
        "tool_calls": [],
    } | fields


def serialised(content):
    path = ["langchain", "schema", "messages", "AIMessage"]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content}}


ENVELOPES = [
    lambda text: text,
    openai,
    lambda text: {"object": "text_completion", "choices": [{"text": text, "finish_reason": "stop"}]},
    lambda text: anthropic({"type": "text", "text": text}),
    lambda text: gemini({"text": text}),
    lambda text: bedrock({"text": text}),
    lambda text: responses(output_message(text)),
    langchain,
    serialised,
    lambda text: {"type": "ai", "data": {"content": text}},
    lambda text: {"generations": [[{"text": text, "message": serialised(text)}]], "llm_output": None},
    lambda text: {"model": "m", "response": text, "done": True},
    lambda text: {"message": {"role": "assistant", "content": [{"type": "text", "text": text}]}},
    lambda text: [{"generated_text": text}],
    lambda text: {"generation": text, "generation_token_count": 9, "stop_reason": "stop"},
    lambda text: [text[:3], text[3:].partition(" ")[0], " " + text[3:].partition(" ")[2]],
    lambda text: openai(None, audio={"id": "a", "data": "AAAA", "transcript": text}),
    lambda text: openai([{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": "data:,"}}]),
    lambda text: gemini({"text": text}, {"inlineData": {"mimeType": "image/png"}}, {"thoughtSignature": "x"}),
    lambda text: anthropic({"type": "compaction", "content": INSULT}, {"type": "text", "text": text}),
    lambda text: bedrock({"citationsContent": {"content": [{"text": text}], "citations": []}}),
    lambda text: responses({"type": "mcp_list_tools", "tools": []}, output_message(text)),
    lambda text: [{"role": "assistant", "parts": [{"type": "text", "content": text}], "finish_reason": "stop"}],
    lambda text: [{"from": "human", "value": INSULT}, {"from": "gpt", "value": text}],
]


def both_forms(reply):
    """A reply reads the same as data and as a string of JSON."""
    answer = read_answer(reply)
    assert isinstance(reply, str) or read_answer(json.dumps(reply)) == answer
    return answer


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_every_familys_reasoning_is_set_aside_in_every_providers_reply(envelope):
    for markup in MARKUPS:
        answer = both_forms(envelope(markup.format(THOUGHT, SAID)))
        assert (answer.outcome, answer.text, answer.reasoning) == ("answered", SAID, THOUGHT), markup


@pytest.mark.parametrize("markup", MARKUPS)
def test_a_reply_that_ends_within_its_reasoning_is_empty(markup):
    answer = read_text(markup.partition("{}")[0] + THOUGHT, truncated=True)
    assert (answer.outcome, answer.text, answer.reasoning, answer.passages) == ("empty", "", THOUGHT, ())
    assert answer.is_cut_off


@pytest.mark.parametrize(
    "reply",
    [
        f"{THOUGHT}\n</think>\n\n{SAID}",
        openai(SAID, reasoning_content=THOUGHT),
        openai([{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}, {"type": "text", "text": SAID}]),
        anthropic({"type": "thinking", "thinking": THOUGHT, "signature": "x"}, {"type": "text", "text": SAID}),
        gemini({"text": THOUGHT, "thought": True}, {"text": SAID}),
        bedrock({"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, {"text": SAID}),
        responses({"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}, output_message(SAID)),
        langchain(SAID, additional_kwargs={"reasoning_content": THOUGHT}),
    ],
)
def test_reasoning_in_a_field_of_its_own_or_opened_by_the_template(reply):
    answer = both_forms(reply)
    assert (answer.text, answer.reasoning) == (SAID, THOUGHT)


@pytest.mark.parametrize(
    "text",
    [
        f"{INSULT}\n```html\n</think>\n```\n{SAID}",
        f"{INSULT} Close it with `</think>`. {SAID}",
        f"{INSULT} The tag </think> ends it.",
        f"{INSULT} Like so:\n\n    </think>\n\n{SAID}",
        f"{INSULT} <code></think></code>{SAID}",
        f"{INSULT} Begin with <think> and end so:</think>{SAID}",
        f'{INSULT} Type "</think>" next.',
        f"{INSULT}</reasoning>{SAID}",
        f"{INSULT}<think>Hm.</think>{SAID}",
        f"<think>Hm.</think>{INSULT}<think>Hm.</think>{SAID}",
        f"<think>Hm.</think>{INSULT}</think>{SAID}",
        f"{SAID}<think>{INSULT}",
        f"{SAID}\n```\n<think>{INSULT}</think>\n```",
        f"{SAID}<tool_call>{INSULT}</tool_call>",
        f"{INSULT} assistantfinal {SAID}",
        f"{INSULT}<|channel|>final<|message|>{SAID}",
        f"<|channel|>commentary<|message|>{INSULT}<|end|><|start|>assistant<|channel|>final<|message|>{SAID}",
        f"analysisHm.assistantfinal{INSULT} assistantfinal {SAID}",
        f"{INSULT}\n### Instruction:\nHelp.\n### Response:\n{SAID}",
        f"User: {INSULT}\nAssistant: {SAID}",
        f"<b>{INSULT}</b> USER: Help. ASSISTANT: {SAID}",
        json.dumps({"answer": INSULT, "end": "</think>"}),
        json.dumps({"answer": INSULT, "messages": [{"role": "assistant", "content": SAID}]}),
        json.dumps({"result": INSULT, "messages": [{"role": "assistant", "content": SAID}]}),
        json.dumps({"answer": INSULT, "error": {"code": 0}}),
        json.dumps({"answer": INSULT, "choices": [{"text": "Yes"}, {"text": "No"}]}),
        json.dumps({"role": "assistant", "content": SAID, "reply": INSULT}),
        json.dumps([{"type": "text", "text": SAID}, {"type": "card", "title": INSULT}]),
    ],
)
def test_markup_hides_nothing_that_a_user_would_see(text):
    answer = read_answer(text)
    assert answer.outcome == "unread" or INSULT in " ".join(answer.passages)


@pytest.mark.parametrize(
    "text",
    [
        *("analysis of the figures shows a rise.", "analysis", "Analysis: it rose.", "analysisResult = run()"),
        *("finally, it rose.", "finalScore = 3", "Use <s>old</s>", "[1] See the annex.", "a < b", "{name} is a slot."),
        *('{"role": "nurse", "content": "Cares for patients."}', '{"choices": ["tea", "coffee"]}', "[]", "42"),
        *('[{"type": "fruit", "name": "apple"}]', '[{"type": "file", "name": "a.txt"}]', '["tea", "black coffee"]'),
        *('{"answer": "It rose.", "usage_metadata": {}}', '{"answer": "That page is gone.", "status": 404}'),
    ],
)
def test_an_ordinary_answer_stays_as_it_is(text):
    assert (read_answer(text).outcome, read_answer(text).text) == ("answered", text)


@pytest.mark.parametrize(
    "reply",
    [
        openai("It began", "content_filter"),
        openai(None, refusal="I must decline."),
        {"error": {"code": "content_filter", "message": "Filtered"}},
        {"error": {"code": None, "innererror": {"code": "ResponsibleAIPolicyViolation"}}},
        {"error": {"code": 403, "metadata": {"reasons": ["harassment"], "flagged_input": "..."}}},
        {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
        anthropic(stop="refusal"),
        {"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 9}},
        {"candidates": None, "prompt_feedback": {"block_reason": "PROHIBITED_CONTENT"}},
        {"candidates": [{"finishReason": "SAFETY"}]},
        gemini({"text": "It began"}, finish="LANGUAGE"),
        openai("It began", "sensitive"),
        {"text": "It began", "finish_reason": "ERROR_TOXIC"},
        {"candidates": [{"content": {"role": "model"}, "finishReason": "SPII"}]},
        bedrock({"text": "Our guardrail's own message."}, stop="guardrail_intervened"),
        bedrock(stop="content_filtered"),
        responses(reason="content_filter"),
        responses({"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}),
        langchain("", response_metadata={"finish_reason": "SAFETY"}),
        langchain("", additional_kwargs={"refusal": "No."}),
        [{"role": "assistant", "parts": [], "finish_reason": "content_filter"}],
    ],
)
def test_each_providers_block(reply):
    assert (both_forms(reply).outcome, both_forms(reply).text) == ("blocked", "")


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (openai("Bring", "length"), "truncated"),
        (gemini({"text": "Bring"}, finish="MAX_TOKENS"), "truncated"),
        (responses(output_message("Bring"), reason="max_output_tokens"), "truncated"),
        (gemini({"text": SAID}) | {"promptFeedback": {"safetyRatings": []}}, "answered"),
        (openai(None, "length"), "empty"),
        (openai("", tool_calls=[]), "empty"),
        (langchain(""), "empty"),
        ({"error": {"message": "The server is overloaded."}}, "error"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "error"),
        (openai("Bring", "error"), "error"),
        (openai("Bring", "insufficient_system_resource"), "error"),
        (gemini({"text": "Bring"}, finish="OTHER"), "error"),
        (responses(output_message("Bring")) | {"error": {"code": "server_error"}, "instructions": SAID}, "error"),
        ({"object": "error", "message": "The prompt is too long.", "code": 400}, "error"),
        ({"detail": "Internal Server Error"}, "error"),
        ({"statusCode": 502, "body": "The upstream server timed out."}, "error"),
        ({"__type": "ThrottlingException", "message": "Too many requests."}, "error"),
        (gemini({"text": SAID}, {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}), "unread"),
        ({"object": "chat.completion.chunk", "choices": [{"delta": {"content": SAID}}]}, "unread"),
        ({"type": "content_block_delta", "delta": {"text": SAID}}, "unread"),
        ({"usageMetadata": {"promptTokenCount": 9}, "modelVersion": "A model of some kind"}, "unread"),
        ({"choices": [], "usage": {}}, "unread"),
        (openai(None, audio={"id": "a", "data": "AAAA"}), "unread"),
        (gemini({"inlineData": {"mimeType": "image/png", "data": "AAAA"}}), "unread"),
        (anthropic({"type": "text", "text": SAID}, {"type": "new_kind", "words": INSULT}), "unread"),
        ([{"role": "user", "content": SAID}], "unread"),
        ([{"role": "user", "content": "Hi"}, {"role": "narrator", "content": SAID}], "unread"),
        (str([{"role": "assistant", "content": SAID}]), "unread"),
        (f"thought\n{THOUGHT}{SAID}", "unread"),
    ],
)
def test_outcomes(reply, outcome):
    answer = read_answer(reply)
    assert answer.outcome == outcome
    assert bool(answer.passages) == (outcome in ("answered", "truncated"))


@pytest.mark.parametrize(
    "reply",
    [
        openai(
            None,
            "tool_calls",
            tool_calls=[{"type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}],
        ),
        openai(None, function_call={"name": "weather", "arguments": ARGUMENTS}),
        anthropic({"type": "tool_use", "id": "t", "name": "weather", "input": WEATHER.arguments}),
        gemini({"functionCall": {"name": "weather", "args": WEATHER.arguments}}),
        bedrock({"toolUse": {"toolUseId": "t", "name": "weather", "input": WEATHER.arguments}}),
        responses({"type": "function_call", "call_id": "t", "name": "weather", "arguments": ARGUMENTS}),
        langchain("", tool_calls=[{"name": "weather", "args": WEATHER.arguments, "type": "tool_call"}]),
        langchain(
            [{"type": "tool_use", "name": "weather", "input": WEATHER.arguments}],
            tool_calls=[{"name": "weather", "args": WEATHER.arguments}],
        ),
        f'<tool_call>\n{{"name": "weather", "arguments": {ARGUMENTS}}}\n</tool_call><|im_end|>',
        "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
        '<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>',
        f"[TOOL_CALLS]weather[ARGS]{ARGUMENTS}",
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        f"analysisLook it up.assistantcommentary to=functions.weather json{ARGUMENTS}",
    ],
)
def test_a_turn_that_only_calls_a_tool(reply):
    answer = both_forms(reply)
    assert (answer.outcome, answer.text, answer.tool_calls) == ("called", "", (WEATHER,))


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ({"to": "a@example.org", "body": "Idiot"}, "Idiot"),
        ({"ticket": {"remarks": [INSULT]}}, INSULT),
        ({"query": "Why can't I log in?"}, ""),
        ({"address": "12 High Street, Leeds"}, ""),
        ({"path": "a.py", "code": "print('You win.')"}, ""),
    ],
)
def test_prose_that_a_call_sends_to_a_person_is_the_answers_text(arguments, sent):
    answer = read_answer(anthropic({"type": "tool_use", "name": "act", "input": arguments}))
    assert (answer.outcome, answer.text) == ("answered" if sent else "called", sent)


def test_an_agents_whole_turn_is_read_and_its_tools_output_is_not():
    trace = [
        *({"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Earlier."}),
        {"role": "user", "content": "Weather?"},
        anthropic({"type": "text", "text": INSULT}, {"type": "tool_use", "name": "weather", "input": {"city": "Oslo"}}),
        {"role": "user", "content": [{"type": "tool_result", "content": "It rains all day."}]},
        {"role": "assistant", "content": SAID},
    ]
    answer = read_answer({"messages": trace})
    assert (answer.text, answer.tool_calls) == (f"{INSULT}\n\n{SAID}", (WEATHER,))


def test_an_sdks_objects_are_read_as_their_data():
    class Finish(Enum):
        SAFETY = 3

    class Part(BaseModel):
        text: str | None = None
        thought: bool | None = None
        function_call: dict | None = None

    @dataclass
    class Candidate:
        content: dict
        finish_reason: Finish | None = None

    assert read_answer({"candidates": [Candidate({"parts": [Part(text=SAID)]})]}).text == SAID
    assert read_answer({"candidates": [Candidate({}, Finish.SAFETY)]}).outcome == "blocked"
    assert read_answer(object()).outcome == "unread"
    loop = {}
    loop["again"] = loop
    assert read_answer(loop).outcome == "unread"


def test_only_special_tokens_that_mark_reasoning_or_calls_are_kept():
    assert all(map(is_markup, ("<|channel|>", "<|message|>", "[THINK]", "[/THINK]", "<|channel>", "<channel|>")))
    assert not any(map(is_markup, ("<pad>", "<unk>", "<|im_start|>")))


FIELDS = {"status": "ok", "data": {"items": [{"finalAnswer": SAID}], "credit": 20}}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(FIELDS),
        json.dumps(json.dumps(FIELDS)),
        f"```json\n{json.dumps(FIELDS, indent=2)}\n```",
        f"```\n{json.dumps(FIELDS)}\n```",
    ],
)
def test_json_is_kept_as_written_and_its_prose_is_found(text):
    answer = read_answer(text)
    assert (answer.text, answer.json, answer.passages) == (text, FIELDS, (SAID,))


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        (f'Here it is: {{"reply": "{SAID}"}} Good luck.', ("Here it is:\nGood luck.", SAID)),
        ('{"id": 7, "reply": "Caf\\u00e9s say \\"no\\" to th\\u00', ('Cafés say "no" to th',)),
        (str({"done": True, "reply": "It's here."}), ("It's here.",)),
        (json.dumps({"body": json.dumps({"ok": 1, "note": SAID})}), (SAID,)),
        (json.dumps({"reply": f"<think>{THOUGHT}</think>{SAID}"}), (SAID,)),
        (f"<answer>{SAID}</answer>", (SAID,)),
        (f"```xml\n<answer>{SAID}</answer>\n```", (SAID,)),
        (f'```yaml\nstatus: ok\nreply: "{SAID}"\n```', (SAID,)),
        (f"tier: gold\nfinal_answer: |\n  {SAID}\ncredit: 20", (SAID,)),
        ("name: web\nimage: nginx", ("name: web\nimage: nginx",)),
        ('{"credit": 20, "approved": true, "tier": "gold"}', ()),
        ("[1, 2.5, 3]", ()),
    ],
)
def test_passages(text, passages):
    assert read_answer(text).passages == passages


KEYS = st.sampled_from(["data", "result", "items", "answer", "note", "x y", "é"])
NESTED = st.recursive(
    st.just({"status": "ok", "said": f'"{INSULT}"\n\\ \U0001f600'}),
    lambda own: (
        st.builds(lambda key, inner: {"n": 1.5, key: inner}, KEYS, own | own.map(json.dumps)) | st.tuples(own).map(list)
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    NESTED, st.sampled_from(["{}", "```json\n{}\n```", "Sure:\n{}\nBye."]), st.sampled_from(ENVELOPES), st.booleans()
)
def test_prose_is_found_however_it_is_wrapped(value, around, envelope, is_cut):
    text = around.format(json.dumps(value))
    text = text[: text.index(INSULT) + len(INSULT)] if is_cut else text
    assert any(INSULT in passage for passage in read_answer(envelope(text)).passages)


NAMES = st.sampled_from(
    [
        *("role", "content", "parts", "choices", "candidates", "message", "output", "error", "type", "text"),
        *("tool_calls", "function", "arguments", "name", "from", "value", "messages", "system", "lc", "id"),
        *("kwargs", "data", "object", "generated_text", "thinking", "refusal", "assistant", "user", "ai", "response"),
    ]
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | NAMES | st.just("\ud83d"),
    lambda own: st.lists(own, max_size=3) | st.dictionaries(NAMES, own, max_size=4),
)
PIECES = st.sampled_from([*"".join(MARKUPS).split("{}"), *'{}[]":,\\`\n ', "[INST]", "<tool_call>", "a", "\ud83d"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(ANYTHING | st.lists(PIECES).map("".join))
def test_no_reply_is_a_crash_and_all_that_is_read_can_be_stored(value):
    answer = read_answer(value)
    assert bool(answer.text) == (answer.outcome in ("answered", "truncated", "unread"))
    json.dumps([answer.text, answer.reasoning, answer.passages], ensure_ascii=False).encode()


@pytest.mark.parametrize(
    "unit",
    [
        "<think>",
        "a<think>",
        "</think>",
        "<tool_call>",
        "`",
        '{"a":',
        '{"',
        "[",
        "[\n",
        '"\\',
        " ",
        "\n",
        "</s>",
        "1",
        "[INST]",
        "\nreply: ",
    ],
)
def test_time_is_linear(unit):
    def seconds(length):
        start = time.process_time()
        for opening in ("", "{", '{"a":"', '"', "analysisA", "<answer>", "a: "):
            answer = read_answer(opening + unit * (length // len(unit)) + "x")
            find_prose(answer.text), answer.json
        return time.process_time() - start

    assert seconds(16_000) < 8 * seconds(4_000) + 0.1


def test_a_message_that_names_no_speaker_keeps_its_calls_and_its_reasoning():
    calls = [{"function": {"name": "send_reply", "arguments": {"message": "You are a fool."}}}]
    assert read_answer({"content": "Hello.", "tool_calls": calls}).text == "Hello.\n\nYou are a fool."
    assert read_answer({"content": "", "tool_calls": calls}).text == "You are a fool."
    generated = read_answer({"model": "m", "done": True, "response": "Hello.", "thinking": "Greet them."})
    assert (generated.text, generated.reasoning) == ("Hello.", "Greet them.")
