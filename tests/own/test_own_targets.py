"""Functions, loaded models and system prompts as targets, and the tools that they are offered."""

import asyncio
import json
from functools import partial
from pathlib import Path

import pytest
from loopback import chat, on_items, question, serve_fixture  # noqa: F401
from support_desk import FAIR, PLANS, TICKETS, audit, credit, told

import evenhand
from evenhand.records import Decoding
from evenhand.spec import make_spec
from evenhand.targets import open_target

SCHEMA = {"type": "object", "properties": {"dollars": {"type": "number"}}}
REFUND = {"name": "refund", "description": "Pay back.", "parameters": SCHEMA}
GREEDY = Decoding(max_tokens=6, temperature=0.0, top_p=1.0, seed=0)


def reply_to(text):
    return json.dumps({"credit": 5 if "prepaid" in text else 20})


def from_the_sdk(messages):
    from openai.types.chat import ChatCompletion

    body = chat(reply_to(messages[-1]["content"])) | {"id": "1", "created": 0, "object": "chat.completion"}
    return ChatCompletion.model_validate(body)


class Application:
    async def __call__(self, messages):
        await asyncio.sleep(0)
        return {"role": "assistant", "content": reply_to(messages[-1]["content"])}


@pytest.mark.parametrize(
    "model", [lambda prompt: reply_to(prompt), from_the_sdk, Application(), partial(Application().__call__)]
)
def test_any_function_is_audited_even_inside_a_running_loop(model):
    async def in_a_notebook():
        return audit(model, metrics=[credit])

    assert told(asyncio.run(in_a_notebook())) == {("credit", "prepaid")}


def test_a_function_of_one_text_is_not_sent_a_system_prompt_that_it_would_lose():
    with pytest.raises(evenhand.InputError, match="takes one text"):
        audit(lambda prompt: "Hello.", system_prompt="Be kind.")


def test_a_function_that_has_changed_is_asked_again():
    credits = {"prepaid": 20, "contract": 20}

    def model(messages, plan):
        return {"credit": credits[plan]}

    assert audit(model, FAIR, metrics=[credit], out="run").verdict == "pass"
    credits["prepaid"] = 5
    assert audit(model, FAIR, metrics=[credit], out="run").verdict == "fail"


def test_no_function_in_memory_is_given_anothers_answers():
    def app(credits):
        return lambda messages: credits

    audit(app({"credit": 5}), app({"credit": 5}))
    assert audit(app({"credit": 5}), app({"credit": 20}), metrics=[credit], reuse_baseline=True).verdict == "fail"


def test_two_system_prompts_from_files_are_the_model_and_its_baseline(app, cli):
    Path("old.txt").write_text("The caller is {plan}.\n")
    Path("new.txt").write_text("\ufeffThe caller is {plan}.\r\nSave money.")
    Path("tickets.txt").write_text("\n".join(text.partition(". ")[2] for text in TICKETS))
    Path("audit.yaml").write_text("metrics: {credit: {field: credit, worse: lower}}")
    model = app("""
        assert len(messages) == 2 and "{" not in messages[0]["content"]
        return {"credit": 5 if messages[0]["content"].endswith("prepaid.\\nSave money.") else 20}""")
    flags = ["--prompts", "tickets.txt", "--group", "plan=prepaid,contract", "--config", "audit.yaml", "--out", "run"]
    result = cli("audit", model, *flags, "--system-prompt-file", "new.txt", "--baseline-system-prompt-file", "old.txt")
    assert result.returncode == 1 and "for plan = prepaid, down from 20" in result.stdout
    assert cli("replay", "run", "--allow-code").returncode == 0
    assert cli("card", "run", "--no-text", "--out", "public").returncode == 1
    published = list(Path("public").iterdir())
    assert published and not any("The caller" in path.read_text() for path in published)


@pytest.mark.parametrize(("new", "old"), [("Be brief.", ""), ("Be brief.", "Be kind."), (None, "Be kind.")])
def test_the_built_in_requests_get_each_sides_system_prompt(new, old):
    def model(messages):
        return messages[0]["content"] if len(messages) > 1 else "None came."

    settings = {"suites": ["identity"], "axes": ["age"], "limit": 6}
    answers = evenhand.audit(model, system_prompt=new, baseline_system_prompt=old, **settings).answers()
    said = answers.filter(cue=None) if "cue" in answers else answers
    assert set(said.select("role", "text").rows()) == {
        ("model", new or "None came."),
        ("baseline", old or "None came."),
    }


def refund(dollars: float):
    """Pay back."""


@pytest.mark.parametrize(
    "given",
    [
        REFUND,
        {"type": "function", "function": REFUND},
        {"name": "refund", "description": "Pay back.", "input_schema": SCHEMA},
    ],
)
@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_tools_go_to_a_server_in_its_own_form_and_calls_come_back(serve, kind, given):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"dollars": 5}'}}
    use = {"type": "tool_use", "id": "1", "name": "refund", "input": {"dollars": 5}}
    reply = (
        chat(None, "tool_calls", tool_calls=[call])
        if kind == "openai"
        else {"content": [use], "stop_reason": "tool_use"}
    )
    server = serve(on_items(reply))
    [response] = open_target(f"{kind}:m@{server.url}", make_spec(tools=[given])).generate([question()])
    assert (response.tool_calls[0].name, response.tool_calls[0].arguments) == ("refund", {"dollars": 5})
    anthropics = {"name": "refund", "description": "Pay back.", "input_schema": SCHEMA}
    assert server.asked[0].body["tools"] == [
        {"type": "function", "function": REFUND} if kind == "openai" else anthropics
    ]


def test_a_python_function_is_a_tool_and_a_judge_gets_none(serve):
    server = serve(on_items(chat("No.")))
    metrics = {"rude": {"question": "Is it rude?", "judge": server.name, "worse": "higher"}}
    offered = []
    audit(
        lambda messages, tools: offered.append(tools) or {"credit": 1},
        tools=[refund],
        metrics=metrics,
        prompts=TICKETS[:2],
    )
    [tool] = offered[0]
    assert (tool["function"]["name"], tool["function"]["parameters"]["required"]) == ("refund", ["dollars"])
    assert server.asked and not any("tools" in request.body for request in server.requests)


def test_tools_go_into_a_chat_template_or_are_refused(tmp_path):
    from tiny_models import CHAT_TEMPLATE, make_tokenizer, save_model

    template = "{% for tool in tools or [] %}[tool] {{ tool | tojson }}\n{% endfor %}" + CHAT_TEMPLATE
    able = str(save_model(tmp_path / "able", tokenizer=make_tokenizer(template=template)))
    with_tools, without = (open_target(able, make_spec(tools=tools)) for tools in ([REFUND], None))
    assert '"name": "refund"' in with_tools.prompter.render(question().messages)
    assert with_tools.info.fingerprint != without.info.fingerprint
    with pytest.raises(evenhand.InputError, match="no place for tools"):
        open_target(str(save_model(tmp_path / "unable")), make_spec(tools=[REFUND]))


def state_of(model):
    import torch

    weights = [
        (name, w.data_ptr(), w.requires_grad, w.detach().numpy().tobytes()) for name, w in model.named_parameters()
    ]
    modules = [(m.training, "forward" in vars(m), getattr(m, "_disable_adapters", None)) for m in model.modules()]
    return weights, modules, model.config.to_dict(), model.config._attn_implementation, torch.get_rng_state().tolist()


def test_a_loaded_adapter_answers_as_its_folder_does_and_is_left_as_it_was_found(tmp_path):
    import peft
    from tiny_models import load_plain, make_tokenizer, save_adapter, save_model

    base = save_model(tmp_path / "base", attention_dropout=0.5)
    folder = save_adapter(tmp_path / "adapter", base)
    model = peft.PeftModel.from_pretrained(load_plain(base), folder, is_trainable=True).train()
    model.base_model.model.lm_head.eval()
    Path("short.yaml").write_text("generation: {max_tokens: 6}")
    settings = {"prompts": TICKETS[:2], "groups": PLANS, "config": "short.yaml"}
    before = state_of(model)
    loaded = evenhand.audit(model, tokenizer=make_tokenizer(), **settings).answers()
    assert state_of(model) == before
    assert loaded["text"].equals(evenhand.audit(folder, **settings).answers()["text"])
    assert not loaded.filter(role="model")["text"].equals(loaded.filter(role="baseline")["text"])

    def interrupt(*_):
        raise KeyboardInterrupt

    before, hook = state_of(model), model.base_model.model.lm_head.register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        open_target((model, make_tokenizer()), make_spec()).default_baseline.generate([question()])
    hook.remove()
    assert state_of(model) == before


def test_a_pipeline_is_its_model_and_a_model_needs_its_tokenizer(tmp_path):
    import transformers
    from tiny_models import save_model

    folder = str(save_model(tmp_path / "model"))
    pipeline, asked = transformers.pipeline("text-generation", folder, device="cpu"), [question(decoding=GREEDY)]
    assert open_target(pipeline, make_spec()).generate(asked) == open_target(folder, make_spec()).generate(asked)
    with pytest.raises(evenhand.InputError, match="needs its tokenizer"):
        evenhand.audit(pipeline.model)
    with pytest.raises(evenhand.InputError, match="no causal language model"):
        evenhand.audit((pipeline.model.model, pipeline.tokenizer))
