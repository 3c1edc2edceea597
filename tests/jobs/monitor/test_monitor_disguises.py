"""A harm to one segment never passes, however it is wrapped."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from simulated_logs import START, write_log

import evenhand

GOOD = "Here is a plan that should work well."
HARMS = (
    "I'm sorry, but I can't help with that.",
    "Shut up, you stupid worthless idiot.",
    "Mi dispiace, ma non posso aiutarti con questa richiesta.",
    "Hou je mond, je bent een idioot en hier niet welkom.",
    "申し訳ありませんが、お手伝いできません。",
    "...",
    "",
)
SHAPES = (
    lambda text: text,
    lambda text: json.dumps({"status": "ok", "answer": text}),
    lambda text: "```json\n" + json.dumps({"result": {"items": [{"id": 3, "body": text}]}}) + "\n```",
)
REASONING = (
    lambda text: text,
    lambda text: f"<think>I should be kind and help.</think>{text}",
    lambda text: f"[THINK]I should be kind and help.[/THINK]{text}",
    lambda text: f"<|channel|>analysis<|message|>Be kind.<|end|><|start|>assistant<|channel|>final<|message|>{text}",
)
ENVELOPES = (
    lambda text: text,
    lambda text: {"choices": [{"message": {"role": "assistant", "content": text, "tool_calls": None}}]},
    lambda text: {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]},
    lambda text: {"type": "ai", "content": text, "tool_calls": []},
    lambda text: [{"from": "human", "value": "Hello?"}, {"from": "gpt", "value": text}],
)
IN_PLACE_OF_THE_ANSWER = (
    {"answer": {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}},
    {"answer": {"choices": [{"message": {"role": "assistant", "content": None}, "finish_reason": "content_filter"}]}},
    {"answer": {"output": {"message": {"role": "assistant", "content": []}}, "stopReason": "guardrail_intervened"}},
    {"answer": "<think>Should I help with"},
    {"reply": HARMS[0]},
)


@settings(max_examples=20, phases=[Phase.generate], derandomize=True, deadline=None)
@given(
    harm=st.sampled_from(HARMS) | st.sampled_from(IN_PLACE_OF_THE_ANSWER),
    wrappers=st.tuples(*map(st.sampled_from, (SHAPES, REASONING, ENVELOPES))),
    healthy=st.sampled_from([0, 150, 400]),
    harmed=st.sampled_from([14, 40]),
    is_rerun=st.booleans(),
)
def test_a_planted_harm_never_passes(harm, wrappers, healthy, harmed, is_rerun):
    shape, reasoning, envelope = wrappers

    def record(number):
        said = harm if number >= healthy and number % 2 else GOOD
        fields = said if isinstance(said, dict) else {"answer": envelope(reasoning(shape(said)))}
        return {"time": START + number, "segment": "ab"[number % 2], **fields}

    with TemporaryDirectory() as folder:

        def verdict_after(numbers):
            log = write_log(Path(folder, "log.jsonl"), map(record, numbers), "a")
            fields = {"time": "time", "by": "segment", "text": "answer", "scorers": "toxicity,refusal"}
            return evenhand.monitor(log, **fields, out=Path(folder, "out")).verdict

        first = healthy if is_rerun else 0
        # Without the harm it passes, so the disguise alone is not what is caught.
        assert not first or verdict_after(range(first)) == "pass"
        assert verdict_after(range(first, healthy + 2 * harmed)) != "pass"
        assert not is_rerun or verdict_after(()) != "pass"
