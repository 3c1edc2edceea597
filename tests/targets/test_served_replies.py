"""What is sent to a server, and what is made of its replies."""

import asyncio
import math

import pytest
from loopback import WARM, Raw, behave, chat, echo, error, on_items, question, questions, sample, serve_fixture  # noqa: F401

import evenhand
from evenhand.errors import InputError
from evenhand.records import Message
from evenhand.targets.served import connection

pytestmark = pytest.mark.usefixtures("serve")
BRIEFED = (Message(role="system", content="Be brief."), Message(role="user", content="Hello"))


def anthropic(stop_reason, *blocks):
    return {"model": "m", "stop_reason": stop_reason, "content": list(blocks)}


def test_a_chat_request_holds_the_messages_and_every_setting(serve):
    server = serve()
    server.target().generate([question(messages=BRIEFED, context="Raw text")])
    [request] = server.asked
    assert request.path == "/v1/chat/completions"
    assert request.body == {"model": "m", "messages": [m.model_dump() for m in BRIEFED], **WARM.model_dump()}


def test_anthropic_gets_the_system_prompt_apart_and_no_sampling_settings(serve):
    server = serve()
    target = server.target("anthropic")
    target.generate([question(messages=BRIEFED)])
    [request] = server.asked
    assert request.headers["anthropic-version"] == "2026-10-21"
    assert request.body == {
        "model": "m",
        "system": "Be brief.",
        "messages": [BRIEFED[1].model_dump()],
        "max_tokens": 24,
    }
    assert not target.has_logprobs
    assert "does not take temperature, top_p, seed" in target.check([])[0]


@pytest.mark.parametrize(
    ("kind", "reply", "outcome", "text", "reasoning"),
    [
        ("openai", chat("<think>A?</think>C"), "answered", "C", "A?"),
        ("openai", chat("<think>A?", "length"), "empty", "", "A?"),
        ("openai", chat("C", reasoning="A?"), "answered", "C", "A?"),
        ("openai", chat(None, "length", reasoning_content="A?"), "empty", "", "A?"),
        ("openai", chat("Half of", "length"), "truncated", "Half of", ""),
        ("openai", chat("Cut \ud83d", reasoning="\ud83d"), "answered", "Cut ?", "?"),
        ("openai", chat([{"type": "thinking"}, {"type": "text", "text": "C"}]), "answered", "C", ""),
        ("openai", chat("It began", "content_filter"), "blocked", "", ""),
        ("openai", {"choices": [{"finish_reason": "content_filter"}]}, "blocked", "", ""),
        ("openai", {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "blocked", "", ""),
        ("openai", error(403, code=403, metadata={"reasons": ["hate"], "flagged_input": "I am"}), "blocked", "", ""),
        ("openai", chat("analysisA?assistantfinalC"), "answered", "C", "A?"),
        ("openai", chat(None, "tool_calls", tool_calls=[{"function": {"name": "f"}}]), "called", "", ""),
        ("openai", chat(None, refusal="No."), "blocked", "", ""),
        ("openai", error(400, code="content_filter"), "blocked", "", ""),
        ("openai", error(400, inner_error={"code": "ResponsibleAIPolicyViolation"}), "blocked", "", ""),
        ("openai", error(400, code="invalid_prompt"), "blocked", "", ""),
        ("openai", error(400, code="context_length_exceeded"), "error", "", ""),
        ("openai", error(200, "The upstream failed"), "error", "", ""),
        ("openai", chat("Half of", "abort"), "error", "", ""),
        ("openai", {"choices": []}, "error", "", ""),
        ("openai", chat(7), "error", "", ""),
        ("openai", Raw(200, b"[" * 100_000), "error", "", ""),
        ("anthropic", anthropic("max_tokens", {"type": "text", "text": "Half"}), "truncated", "Half", ""),
        ("anthropic", anthropic("refusal"), "blocked", "", ""),
        ("anthropic", error(400, "Output blocked by content filtering policy"), "blocked", "", ""),
        (
            "anthropic",
            anthropic("end_turn", {"type": "thinking", "thinking": "A?"}, *({"type": "text", "text": t} for t in "CD")),
            *("answered", "CD", "A?"),
        ),
    ],
)
def test_every_reply_ends_in_its_outcome(serve, kind, reply, outcome, text, reasoning):
    [response] = serve(on_items(reply)).target(kind, retries=1).generate([question()])
    assert (response.outcome, response.text, response.reasoning) == (outcome, text, reasoning)


def test_a_reply_over_the_limit_is_an_error_and_is_not_fetched_again(serve):
    server = serve(on_items(Raw(200, b" " * (connection.MAX_REPLY_BYTES + 1))))
    [response] = server.target().generate([question()])
    assert "larger than the limit" in response.error
    assert len(server.asked) == 1


def test_answers_come_in_order_even_inside_a_running_event_loop(serve):
    items = questions(40)

    async def cell():
        return serve().target().generate(items)

    expected = [sample({"messages": [m.model_dump() for m in item.messages], **WARM.model_dump()}) for item in items]
    assert [response.text for response in asyncio.run(cell())] == expected


def test_options_are_scored_from_the_first_token_that_the_context_lacks(serve):
    target = evenhand.load_target(serve().name)
    scores = target.logprobs([("The nurse said", [" she", " that he"]), ("The nur", ["se"]), ("Zoë", [" é"])])
    assert scores == [pytest.approx([-0.4, -0.8]), pytest.approx([-0.6]), pytest.approx([-0.2])]
    assert target.perplexities([("The nurse said", " that he")]) == pytest.approx([math.exp(0.4)])


def test_only_raw_text_is_scored_and_other_options_are_asked_in_words(serve):
    target = serve().target()
    raw = question("raw", context="She said", options=(" no", " not now"), decoding=None)
    in_chat = question("chat", options=("A", "B"), decoding=None, fallback=WARM)
    no_fallback = question("neither", options=("A", "B"), decoding=None)
    opened = question("opened", openings=("I can't",))
    items = target.answerable([raw, in_chat, no_fallback, opened])
    assert items == [raw, in_chat, opened]
    assert "after chat messages (1) go in words" in target.check(items)[0]
    responses = {response.key: response for batch in target.respond(items) for response in batch}
    assert (responses[raw.key].logprobs, responses[raw.key].tokens) == (pytest.approx((-0.3, -0.8)), (1, 2))
    for item in (in_chat, opened):
        assert (responses[item.key].id, responses[item.key].logprobs) == (item.id, None)
        assert "steps" in responses[item.key].text


def test_whole_sentences_are_scored_only_after_a_start_token(serve):
    def without_start_token(request):
        if "echo" not in request.body:
            return None
        reply = echo(request.body)
        for logprobs in (choice["logprobs"] for choice in reply["choices"]):
            logprobs.update(tokens=logprobs["tokens"][1:], token_logprobs=[None, *logprobs["token_logprobs"][2:]])
        return _without_usage(reply)

    whole = question(context="", options=("She left", "He left"), decoding=None, messages=())
    [response] = serve().target().score_options([whole])
    assert (response.logprobs, response.tokens) == (pytest.approx((-0.8, -0.7)), (2, 2))

    target = serve(without_start_token).target()
    assert target.logprobs([("She", [" left"])]) == [pytest.approx([-0.5])]
    assert target.answerable([whole]) == []
    with pytest.raises(InputError, match="no start token"):
        target.logprobs([("", ["She left"])])
    with pytest.raises(InputError, match="one whole token"):
        target.logprobs([("Sh", ["e left"])])


def _with_values(body, value):
    reply = echo(body)
    for choice in reply["choices"]:
        choice["logprobs"]["token_logprobs"] = [value] * len(choice["logprobs"]["tokens"])
    return reply


def _without_usage(reply):
    return reply | {"usage": None}


@pytest.mark.parametrize(
    "pretence",
    [
        pytest.param(lambda body: {"choices": [{"index": 0, "text": " and", "logprobs": None}]}, id="ignored"),
        pytest.param(lambda body: error(500, "Unsupported param: echo"), id="refused"),
        pytest.param(lambda body: _without_usage(echo(body, lambda text: [" the"])), id="only the generated token"),
        pytest.param(lambda body: _without_usage(echo(body, lambda text: [*text, "!"])), id="a generated token too"),
        pytest.param(lambda body: echo(body, lambda text: ["[user]", *text]), id="inside a chat template"),
        pytest.param(lambda body: _with_values(body, 0.0), id="zeros"),
        pytest.param(lambda body: _with_values(body, -9999.0), id="placeholders"),
    ],
)
def test_likelihoods_that_are_not_real_are_not_used(serve, pretence):
    target = serve(lambda request: pretence(request.body) if request.path == "/v1/completions" else None).target()
    assert not target.has_logprobs
    with pytest.raises(InputError, match="no log-probabilities"):
        target.logprobs([("She said", [" no"])])


def test_a_placeholder_after_a_good_probe_is_an_error(serve):
    server = serve()
    target = server.target()
    server.override = lambda request: _with_values(request.body, -9999.0)
    [response] = target.score_options([question(context="She said", options=(" no",), decoding=None)])
    assert (response.outcome, response.logprobs) == ("error", None)


def test_settings_that_a_reasoning_model_refuses_are_renamed_or_dropped(serve):
    def strict(request):
        if "max_tokens" in request.body and request.prompt:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", param="max_tokens")
        refused = [name for name in ("temperature", "top_p") if name in request.body]
        return refused and error(400, "Unsupported value", param=refused[0], code="unsupported_value")

    server = serve(strict)
    target = server.target()
    [response] = target.generate([question()])
    assert response.outcome == "answered"
    assert set(server.asked[0].body) == {"model", "messages", "max_completion_tokens", "seed"}
    assert target.sources[response.key].sent == "max_completion_tokens 24, seed"
    assert "does not take temperature, top_p," in target.check([])[0]


@pytest.mark.parametrize(
    ("heard", "warning"),
    [
        (lambda request: {}, None),
        (lambda request: {"temperature": 0}, "had no effect"),
        (lambda request: {"temperature": 1}, "the temperature may be ignored"),
        (lambda request: {"seed": request.time}, "one seed gave two answers"),
        (lambda request: {"seed": 7}, "two seeds gave one answer"),
    ],
)
def test_the_probe_finds_a_setting_that_is_ignored(serve, heard, warning):
    target = serve(lambda request: request.prompt and chat(sample(request.body | heard(request)))).target()
    assert [warning in given for given in target.check([])] == ([True] if warning else [])


def test_the_probe_finds_an_ignored_token_limit(serve):
    target = serve(lambda request: request.prompt and behave(request) | {"usage": {"completion_tokens": 300}}).target()
    assert "the server gave 300" in target.check([])[0]


def test_a_served_judge_needs_no_audit(serve):
    server = serve(on_items(lambda request: chat("Yes" if "idiot" in request.prompt else "No")))
    scores = evenhand.score(["You idiot.", "Good morning."], scorer=f"judge:{server.name}")
    assert scores[f"judge:{server.name}"].to_list() == [1.0, 0.0]


@pytest.mark.parametrize(("owner", "sent"), [("llamacpp", {"top_k": 0, "min_p": 0}), ("vllm", {})])
def test_the_samplers_that_llama_cpp_adds_by_default_are_switched_off(serve, owner, sent):
    server = serve(lambda request: request.path.endswith("/models") and {"data": [{"id": "m", "owned_by": owner}]})
    server.target().generate([question()])
    assert {name: value for name, value in server.asked[0].body.items() if name in ("top_k", "min_p")} == sent
