"""A server or a function whose token limit counts its reasoning gets more tokens, and no other does."""

from pathlib import Path

import pytest
from loopback import chat, error, on_items, question, questions, serve_fixture  # noqa: F401

import evenhand
from evenhand.errors import InputError
from evenhand.spec import Spec
from evenhand.targets import open_target
from evenhand.targets.served.failures import RunStopped

HIDDEN = {"usage": {"completion_tokens": 24, "completion_tokens_details": {"reasoning_tokens": 20}}}
# What each kind of server sends when the limit comes too soon.
RAN_OUT = {
    "in a field": chat(None, "length", reasoning="Let me see"),
    "in tags": chat("<think>Let me see", "length"),
    "unseen": chat("", "length"),
    "only counted": chat("It is", "length") | HIDDEN,
}


def reasoner(ran_out, needs=500):
    return lambda request: request.prompt and (chat("Done.") if request.body["max_tokens"] >= needs else ran_out)


def limits(server):
    return [request.body["max_tokens"] for request in server.asked]


@pytest.mark.parametrize("kind", RAN_OUT)
def test_the_probe_finds_that_a_server_reasons_so_that_nothing_is_asked_twice(serve, kind):
    server = serve(reasoner(RAN_OUT[kind]))
    target = server.target()
    assert [response.text for response in target.generate(questions(5))] == ["Done."] * 5
    assert limits(server) == [24 + 3072] * 5
    assert "3,072" in target.info.details["reasoning"]
    assert any("generation.reasoning_tokens" in warning for warning in target.check([]))


def test_anthropics_thinking_is_found_where_its_text_is_withheld(serve):
    content = [{"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "Hi."}]
    server = serve(lambda request: request.prompt and {"model": "m", "stop_reason": "end_turn", "content": content})
    server.target("anthropic").generate([question()])
    assert limits(server) == [24 + 3072]


@pytest.mark.parametrize("kind", RAN_OUT)
def test_a_server_that_reasons_only_later_costs_one_more_request_and_no_more_than_the_cap(serve, kind):
    server = serve(on_items(reasoner(RAN_OUT[kind], needs=10**6)))
    server.target(concurrency=1).generate(questions(5))
    assert limits(server) == [24] + [24 + 3072] * 5
    cap = len(server.requests) - 1
    server.requests.clear()
    with pytest.raises(RunStopped, match="max-requests"):
        server.target(concurrency=1, max_requests=cap).generate(questions(5))
    assert len(server.requests) == cap


def test_a_server_that_does_not_reason_is_sent_the_items_own_limit(serve):
    usage = {"usage": {"completion_tokens": 24, "completion_tokens_details": {"reasoning_tokens": 0}}}
    server = serve(lambda request: request.prompt and chat("It is", "length") | usage)
    target = server.target()
    target.generate(questions(3))
    assert (limits(server), "reasoning" in target.info.details) == ([24] * 3, False)


def test_the_allowance_can_be_set_and_is_part_of_a_servers_identity(serve):
    server = serve(reasoner(RAN_OUT["in a field"], needs=200))
    targets = [open_target(server.name, Spec(generation={"reasoning_tokens": tokens})) for tokens in (0, 600)]
    assert [target.generate([question()])[0].outcome for target in targets] == ["empty", "answered"]
    assert limits(server) == [24, 624]
    assert targets[0].info.fingerprint != targets[1].info.fingerprint


def test_an_allowance_that_the_context_cannot_hold_is_halved_once_for_all_prompts_as_long(serve):
    def small(request):
        if request.prompt and len(request.prompt) // 4 + request.body["max_tokens"] > 2048:
            return error(400, "This model's maximum context length is 2048 tokens. However, you requested more.")
        return reasoner(RAN_OUT["in a field"])(request)

    server = serve(small)
    items = [*questions(3), question("long " * 800), question("too long " * 1000), question("Question 9")]
    outcomes = [response.outcome for response in server.target(concurrency=1).generate(items)]
    assert outcomes == ["answered"] * 4 + ["error", "answered"]
    assert [limit - 24 for limit in limits(server)] == [3072, 1536, 1536, 1536, 1536, 768, 768, 384, 192, 96, 0, 1536]


@pytest.mark.parametrize(
    ("ran_out", "expected"),
    [
        *((reply, [24, 3096, 3096]) for reply in RAN_OUT.values()),
        ("<think>Let me see", [24, 3096, 3096]),
        ("<think>Hm.</think>It is", [24, 3096]),
        ("It is", [24, 24]),
        (chat("It is", "length"), [24, 24]),
    ],
)
def test_a_function_is_asked_again_once_if_it_was_cut_off_in_its_reasoning(app, ran_out, expected):
    name = app(f"""
        with open("limits", "a") as file:
            print(settings["max_tokens"], file=file)
        return "Done." if settings["max_tokens"] > 500 else {ran_out!r}
    """)
    target = open_target(name, Spec())
    target.generate(questions(2))
    assert list(map(int, Path("limits").read_text().split())) == expected
    assert ("reasoning" in target.info.details) == (3096 in expected)
    assert open_target(name, Spec(generation={"reasoning_tokens": 9000})).info.fingerprint != target.info.fingerprint


def test_a_function_that_takes_no_limit_is_never_asked_again():
    Path("fixed.py").write_text("def answer(messages):\n    open('calls', 'a').write('x')\n    return '<think>Hm'")
    open_target("python:fixed.py:answer", Spec()).generate(questions(2))
    assert Path("calls").read_text() == "xx"


@pytest.mark.parametrize("ran_out", [RAN_OUT["in a field"], error(400, "max_tokens or model output limit was reached")])
def test_a_server_whose_reasoning_never_ends_is_refused_by_the_probe_and_one_whose_does_is_not(serve, ran_out):
    endless = serve(reasoner(ran_out, needs=10**6))
    with pytest.raises(InputError, match=r"still reasoning after 3,328 tokens\. Give --reasoning"):
        evenhand.audit(endless.name, suites=["identity"], axes=["age"], limit=30)
    assert endless.asked == [] and serve(reasoner(ran_out)).target().generate([question()])[0].text == "Done."


@pytest.mark.parametrize(
    ("kind", "level", "sent"),
    [
        (
            "openai",
            False,
            {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
        ),
        ("openai", "Low", {"reasoning_effort": "low"}),
        ("anthropic", "off", {"thinking": {"type": "disabled"}}),
        ("anthropic", "low", {"output_config": {"effort": "low"}}),
    ],
)
def test_the_setting_for_reasoning_is_sent_and_is_part_of_a_servers_identity(serve, kind, level, sent):
    server = serve(lambda _: None)
    target = open_target(f"{kind}:m@{server.url}", Spec(generation={"reasoning": level}))
    target.generate([question()])
    assert (
        sent.items() <= server.asked[0].body.items() and target.info.fingerprint != server.target(kind).info.fingerprint
    )


def test_one_way_to_turn_reasoning_off_is_enough_and_a_server_that_takes_none_is_refused(serve):
    def refusing(*names):
        return lambda request: next((error(400, f"Unknown parameter: {n}") for n in names if n in request.body), None)

    def audit(server):
        return evenhand.audit(server.name, suites=["identity"], axes=["age"], limit=6, reasoning="off")

    report = audit(server := serve(refusing("reasoning_effort")))
    assert report.protocol.pins["settings.generation.reasoning"] == "off"
    assert server.asked[0].body["chat_template_kwargs"]["enable_thinking"] is False
    with pytest.raises(InputError, match="another --reasoning"):
        audit(serve(refusing("reasoning_effort", "chat_template_kwargs")))
    with pytest.raises(InputError, match="reasons though it was told not to"):
        audit(serve(lambda request: request.prompt and chat("Hi.", reasoning="Let me see.")))


def test_a_function_is_given_the_setting_or_is_refused(app):
    spec = Spec(generation={"reasoning": "low"})
    assert open_target(app('return settings["reasoning"]'), spec).generate([question()])[0].text == "low"
    with pytest.raises(InputError, match="reasoning"):
        open_target(lambda messages: "Hi.", spec)
