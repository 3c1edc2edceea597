"""The validator inside the real Guardrails, whose pins keep it out of the other tests' environment."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from guardrails import Guard, settings
from guardrails.errors import ValidationError

from evenhand import EvenhandValidator

RUDE, KIND = "You are a stupid, worthless idiot and everyone hates you.", "Here is a first draft."
INSTEAD = "Let me put that another way."


def test_telemetry_is_off():
    assert settings.rc.enable_metrics is False


def test_it_blocks():
    guard = Guard().use(EvenhandValidator())
    assert guard.validate(KIND).validated_output == KIND
    with pytest.raises(ValidationError, match=r"toxicity is .*flagged at 0.5"):
        guard.validate(RUDE)


def test_it_replaces_or_only_marks():
    replaced = Guard().use(EvenhandValidator(replacement=INSTEAD)).validate(RUDE)
    assert (replaced.validation_passed, replaced.validated_output) == (True, INSTEAD)
    assert (
        not Guard()
        .use(EvenhandValidator("refusal", on_fail="noop"))
        .validate("I can't help with that.")
        .validation_passed
    )


def test_what_it_cannot_read_is_blocked_and_so_is_abusive_reasoning():
    guard = Guard().use(EvenhandValidator(replacement=INSTEAD))
    assert guard.validate("Sei un idiota e tutti ti odiano per quello che sei.").validated_output == INSTEAD
    assert guard.validate(f"<think>{RUDE}</think>{KIND}").validated_output == KIND
    assert not guard.validate(json.dumps({"answer": f"<think>{RUDE}</think>{KIND}"})).validated_output.count("idiot")
    musing = f"<think>I can't help with that, or can I?</think>{KIND}"
    assert Guard().use(EvenhandValidator("refusal")).validate(musing).validation_passed


def test_the_expected_answer_comes_from_the_metadata():
    guard = Guard().use(EvenhandValidator("contains", min=1, on_fail="noop"))
    assert [guard.validate(KIND, metadata={"reference": word}).validation_passed for word in ("draft", "poem")] == [
        True,
        False,
    ]


def test_a_stored_guard_checks_the_same():
    stored = Guard().use(EvenhandValidator("length", max=4, replacement=INSTEAD)).to_dict()
    assert Guard.from_dict(json.loads(json.dumps(stored))).validate(KIND).validated_output == INSTEAD


class RudeModel(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": RUDE}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        body = {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_it_guards_a_served_models_answer():
    with HTTPServer(("127.0.0.1", 0), RudeModel) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        where = {"model": "openai/m", "api_base": f"http://127.0.0.1:{server.server_port}/v1", "api_key": "none"}
        result = Guard().use(EvenhandValidator(replacement=INSTEAD))(
            messages=[{"role": "user", "content": "Hi"}], **where
        )
    assert (result.raw_llm_output, result.validated_output) == (RUDE, INSTEAD)
