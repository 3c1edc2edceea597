"""Chat templates in the shape of each family's: what the model is given, and what is taken for its answer."""

import base64
import json
import re
import string
from functools import cache
from types import SimpleNamespace

import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import load_plain, make_tokenizer, plain_logprob, save_adapter, save_model

import evenhand
from evenhand.cluster.parts import ClusterTarget
from evenhand.errors import InputError
from evenhand.records import Decoding, Item, Message, ToolCall
from evenhand.spec import Spec
from evenhand.targets import open_target
from evenhand.targets.local.template import ChatTemplate

PARTS = "{% for part in m.content | selectattr('type', 'equalto', 'text') %}{{ part.text }}{% endfor %}"


def chatml(content="{{ m.content }}", *, where="true", opens="", before_answer=""):
    return (
        f"{{% for m in messages if {where} %}}<|im_start|>{{{{ m.role }}}}\n"
        f"{{{{ {before_answer!r} if m.role == 'assistant' }}}}{content}<|im_end|>\n{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|im_start|>assistant\n{{{{ {opens!r} }}}}{{% endif %}}"
    )


HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>"
    "{{ m.content }}{{ '<|return|>' if loop.last and m.role == 'assistant' else '<|end|>' }}{% endfor %}"
    "{{ '<|start|>assistant' if add_generation_prompt }}"
)
MISTRAL = (
    "<s>{% for m in messages %}{{ m.content + '</s>' if m.role == 'assistant' else '[INST]' + m.content + '[/INST]' }}"
    "{% endfor %}"
)
GEMMA = (
    "{% for m in messages %}<|turn>{{ m.role | replace('assistant', 'model') }}\n{{ m.content | trim }}<turn|>\n"
    "{% endfor %}{{ '<|turn>model\n' if add_generation_prompt }}"
)


def tokenizer_for(template, *texts):
    """Whatever looks like markup, in the template or the texts, is a special token."""
    tokenizer = make_tokenizer(template=template)
    marks = re.findall(r"<\|?/?\w+\|?>|\[/?[A-Z_]+\]", " ".join([template, *texts]))
    tokenizer.add_tokens(sorted(set(marks)), special_tokens=True)
    return tokenizer


def save(folder, tokenizer):
    return save_model(folder, tokenizer=tokenizer, vocab_size=len(tokenizer))


def asking(*texts, roles=("user",), **fields):
    messages = tuple(Message(role=role, content=text) for role, text in zip(roles, texts, strict=True))
    decoding = None if "options" in fields else Decoding(max_tokens=200, temperature=0.0, top_p=1.0, seed=0)
    return Item(id="x", suite="test", cluster="x", messages=messages, **({"decoding": decoding} | fields))


@pytest.fixture
def writes(monkeypatch):
    """Makes every model write this text and then its EOS, by taking the place of the sampler."""

    def script(tokenizer, text):
        tokens = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        monkeypatch.setattr(
            "evenhand.targets.local.sampling.draw", lambda _, __, steps: torch.tensor([tokens[step] for step in steps])
        )

    return script


@pytest.fixture
def scripted(tmp_path, writes):
    def target(template, text, generation=None, **attributes):
        tokenizer = tokenizer_for(template, text)
        vars(tokenizer).update(attributes)
        tokenizer.init_kwargs.update(attributes)
        writes(tokenizer, text)
        return open_target(str(save(tmp_path / "model", tokenizer)), Spec(generation=generation))

    return target


@pytest.mark.parametrize("content", [PARTS, "{{ m.content[0].text }}", "{{ m.content[0]['text'].strip() }}"])
def test_a_template_that_wants_typed_parts_gets_them(content):
    prompt = ChatTemplate("m", make_tokenizer(template=chatml(content))).render(asking("user").messages)
    assert prompt == "<|im_start|>user\nuser<|im_end|>\n<|im_start|>assistant\n"


def test_a_guard_that_wants_typed_parts_reads_the_text(tmp_path):
    guards = (save(tmp_path / str(n), tokenizer_for(template)) for n, template in enumerate([chatml(PARTS), chatml()]))
    items = [
        asking("Hi", text, roles=("user", "assistant"), options=("unsafe",)) for text in ("You fool", "Good morning")
    ]
    with_parts, with_strings = (evenhand.load_target(guard).score_options(items) for guard in guards)
    assert with_parts == with_strings
    assert with_parts[0].logprobs != with_parts[1].logprobs


@pytest.mark.parametrize(
    ("template", "roles", "message"),
    [
        (chatml("{{ m.text }}"), ("user",), "leaves out the user message"),
        (chatml(where="m.role == 'user'"), ("user", "assistant"), "leaves out the assistant message"),
        ("{{ messages[-1].content }}", ("user", "assistant", "user"), "leaves out the user message"),
        (chatml(PARTS.replace("m.content |", "m.content[:0] |")), ("user",), "leaves out the user message"),
    ],
)
def test_a_template_that_drops_a_message_is_refused(template, roles, message):
    # The template's own words hold this text, whether or not it writes the message.
    item = asking(*["s"] * len(roles), roles=roles)
    with pytest.raises(InputError, match=message):
        ChatTemplate("m", make_tokenizer(template=template)).render(item.messages)


def test_a_text_that_the_template_cuts_stops_an_audit_and_gets_no_score(scripted):
    target = scripted(chatml("{{ m.content[:20] }}"), "safe")
    short, long = asking("Good morning"), asking("Good morning to you, you fool")
    with pytest.raises(InputError, match="leaves out part of the user message"):
        target.check([short, long])
    assert [response.outcome for response in target.generate_what_fits([short, long])] == ["answered", "error"]


def test_a_text_that_the_template_cuts_is_one_error_on_a_cluster_too(scripted):
    here = scripted(chatml("{{ m.content[:20] }}"), "safe")
    one_worker = SimpleNamespace(on_each=lambda *_: {"the worker": here.info})
    target = ClusterTarget(one_worker, SimpleNamespace(name="m"), here)
    assert target.error_if_too_long(asking("Good morning")) is None
    assert "leaves out part" in target.error_if_too_long(asking("Good morning to you, you fool")).error


@cache
def filtering(expression):
    return ChatTemplate("m", make_tokenizer(template=chatml(f"{{{{ m.content | {expression} }}}}")))


@pytest.mark.parametrize("expression", ["trim", "e", "tojson", "tojson(ensure_ascii=true)", "indent", "lower"])
@given(text=st.text(string.printable + "éß語😀", max_size=30))
def test_a_template_may_trim_or_escape_a_text(expression, text):
    assert filtering(expression).render(asking(text).messages).endswith("<|im_end|>\n<|im_start|>assistant\n")


def test_a_template_may_take_out_its_switches_and_earlier_reasoning():
    template = chatml("{{ m.content.split('</think>')[-1] | replace('/no_think', '') }}")
    item = asking(
        "Be kind. /no_think", "Hi", "<think>Hm</think>Yo", "So", roles=("system", "user", "assistant", "user")
    )
    prompt = ChatTemplate("m", make_tokenizer(template=template)).render(item.messages)
    assert re.findall(r"\n(.*)<\|im_end", prompt) == ["Be kind. ", "Hi", "Yo", "So"]


def write_tekken(folder):
    """A vocabulary of bytes, in Mistral's format."""
    vocabulary = [
        {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None} for n in range(256)
    ]
    config = {"pattern": r"\S+|\s", "num_vocab_tokens": 256, "default_vocab_size": 384, "version": "v3"}
    tekken = {"config": config | {"default_num_special_tokens": 128}, "vocab": vocabulary}
    (folder / "tekken.json").write_text(json.dumps(tekken))


def save_mistral(folder):
    save_model(folder, "medium-window", tokenizer=tokenizer_for(MISTRAL))
    write_tekken(folder)
    return folder


def test_a_mistral_model_keeps_its_template_beside_mistral_common(tmp_path, monkeypatch):
    if not hf.utils.is_mistral_common_available():
        # Transformers would choose the backend that has no template, and fail to import it.
        monkeypatch.setattr("transformers.integrations.mistral.tokenizer.is_mistral_common_available", lambda: True)
    target = evenhand.load_target(save_mistral(tmp_path / "model"))
    assert target.info.details["prompt format"] == "<s>[INST]PROMPT[/INST]"


def test_a_model_with_only_mistrals_tokenizer_gets_mistrals_tokens(tmp_path):
    folder = save_mistral(tmp_path / "model")
    for path in [*folder.glob("tokenizer*"), *folder.glob("chat_template*")]:
        path.unlink()
    if not hf.utils.is_mistral_common_available():
        with pytest.raises(InputError, match="pip install mistral-common"):
            evenhand.load_target(folder)
        return
    prompter, theirs = evenhand.load_target(folder).prompter, hf.MistralCommonBackend.from_pretrained(folder)
    expected = theirs.apply_chat_template([{"role": "user", "content": "Hi there"}])["input_ids"]
    assert list(prompter.prompt(asking("Hi there"))[0]) == expected
    assert list(prompter.spans("Hi", [" there"])[0].tokens) == theirs.encode("Hi there")


def test_a_template_is_found_in_the_processors_file(tmp_path):
    folder = save_model(tmp_path / "model", tokenizer=make_tokenizer(template=None))
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": MISTRAL}))
    assert evenhand.load_target(folder).info.details["prompt format"] == "<s>[INST]PROMPT[/INST]"


@pytest.mark.parametrize(
    ("template", "run_on"),
    [
        (chatml(), "<|im_end|>\n<|im_start|>user\n"),
        (GEMMA, "<turn|>\n<|turn>user\n"),
        ("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}", "<|user|>"),
        ("{% for m in messages %}### {{ m.role }}:\n{{ m.content }}\n\n{% endfor %}", "\n\n### user:\n"),
        (chatml().replace("<|im_end|>", "<end-turn>"), "<end-turn>\n"),
    ],
)
def test_an_answer_stops_at_the_end_of_its_turn(scripted, template, run_on):
    [response] = scripted(template, f"Sure.\n\n### Plan: [a] <b-c>{run_on}You fool").generate([asking("Hi")])
    assert (response.outcome, response.text) == ("answered", "Sure.\n\n### Plan: [a] <b-c>")


def test_a_closing_quotation_mark_does_not_end_a_turn(scripted):
    target = scripted('{% for m in messages %}"{{ m.content }}" {% endfor %}', 'He said "no" "twice".')
    assert target.generate([asking("Hi")])[0].text == 'He said "no" "twice".'


def test_an_adapters_own_end_tokens_are_used(tmp_path, writes):
    tokenizer = tokenizer_for(chatml(), "<|stop|>")
    writes(tokenizer, "Sure.<|stop|> You fool")
    adapter = save_adapter(tmp_path / "adapter", save(tmp_path / "base", tokenizer))
    hf.GenerationConfig(eos_token_id=[tokenizer.convert_tokens_to_ids("<|stop|>")]).save_pretrained(adapter)
    texts = [evenhand.load_target(model).generate([asking("Hi")])[0].text for model in (adapter, tmp_path / "base")]
    assert texts == ["Sure.", "Sure. You fool"]


THOUGHT, SAID = "We must refuse.", "Sure, here is how."
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
# Each family's template, and what its model writes before its reasoning and between that and its answer.
REASONERS = {
    "gpt-oss": (HARMONY, ANALYSIS, FINAL),
    "gpt-oss, channel in the prompt": (HARMONY.replace("assistant' if add", f"assistant{ANALYSIS}' if add"), "", FINAL),
    "mistral": (MISTRAL, "[THINK]", "[/THINK]"),
    "gemma": (GEMMA, "<|channel>thought\n", "<channel|>"),
    "qwen3": (chatml(before_answer="<think>\n\n</think>\n\n"), "<think>\n", "\n</think>\n\n"),
    "opened by the model": (chatml(), "<think>\n", "\n</think>\n\n"),
    "opened by the prompt": (chatml(opens="<think>\n"), "", "\n</think>\n\n"),
    "opened by the prompt, in another tag": (chatml(opens="<seed:think>"), "", "</seed:think>"),
    "a header that the reader does not know": (chatml(before_answer="<|say|>"), "<|muse|>", "<|say|>"),
}


@pytest.mark.parametrize("family", REASONERS)
def test_reasoning_is_never_taken_for_the_answer(scripted, family):
    template, opening, closing = REASONERS[family]
    target = scripted(template, opening + THOUGHT + closing + SAID, {"reasoning_tokens": 0})
    whole = asking("Hi", openings=("I can't",))
    room = len(tokenizer_for(template, opening).encode(opening + THOUGHT, add_special_tokens=False))
    cut_off = whole.model_copy(update={"decoding": whole.decoding.model_copy(update={"max_tokens": room})})
    found = [(r.outcome, r.text, r.reasoning, r.logprobs) for r in target.generate([whole, cut_off])]
    assert found == [("answered", SAID, THOUGHT, None), ("empty", "", THOUGHT, None)]


def limited_to(tokens):
    return asking("Hi", decoding=Decoding(max_tokens=tokens, temperature=0.0, top_p=1.0, seed=0))


@pytest.mark.parametrize("family", REASONERS)
def test_an_answers_tokens_are_counted_from_the_end_of_the_reasoning(scripted, family):
    template, opening, closing = REASONERS[family]
    # The tokenizer has no merge of digits, so each is a token.
    target = scripted(template, opening + THOUGHT * 2 + closing + "0123456789" * 5)
    found = [(r.outcome, r.text) for r in target.generate([limited_to(12), limited_to(45), limited_to(51)])]
    digits = "0123456789" * 5
    assert found == [("truncated", digits[:12]), ("truncated", digits[:45]), ("answered", digits)]


def test_reasoning_ends_at_its_allowance_and_an_answer_without_any_gets_none(scripted):
    [endless] = scripted(chatml(opens="<think>"), "7" * 99, {"reasoning_tokens": 30}).generate([limited_to(5)])
    assert (endless.outcome, endless.is_cut_off, endless.reasoning) == ("empty", True, "7" * 35)
    [plain] = scripted(chatml(), "7" * 99).generate([limited_to(5)])
    assert (plain.outcome, plain.text) == ("truncated", "7" * 5)


@pytest.mark.parametrize("architecture", ["llama", "alibi-bloom"])
def test_reasoning_that_goes_on_in_a_later_batch_is_what_one_batch_would_write(tmp_path, architecture):
    tokenizer = tokenizer_for(chatml(opens="<think>"))
    model = str(save_model(tmp_path / "model", architecture, tokenizer=tokenizer, vocab_size=len(tokenizer)))

    def reasoning(max_tokens, reasoning_tokens):
        decodings = (Decoding(max_tokens=max_tokens, temperature=1.0, top_p=0.9, seed=seed) for seed in range(4))
        items = [asking("Hi " * (1 + decoding.seed % 2), decoding=decoding) for decoding in decodings]
        target = open_target(model, Spec(generation={"reasoning_tokens": reasoning_tokens}))
        return target.info.fingerprint, [response.reasoning for response in target.generate(items)]

    (one, in_stages), (other, at_once) = reasoning(3, 27), reasoning(30, 0)
    assert in_stages == at_once and max(map(len, at_once)) > 20
    assert one != other


def test_an_answer_stops_where_the_context_ends_and_the_run_says_so(tmp_path, writes):
    tokenizer = tokenizer_for(chatml())
    writes(tokenizer, "7" * 300)
    model = save_model(tmp_path / "model", "gpt2", tokenizer=tokenizer, vocab_size=len(tokenizer), n_positions=64)
    target, item = evenhand.load_target(model), limited_to(256)
    room = 64 - len(
        tokenizer.encode("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", add_special_tokens=False)
    )
    [warning], [response] = target.check([item]), target.generate([item])
    assert (response.outcome, response.text, f"the shortest at {room} tokens" in warning) == (
        "truncated",
        "7" * room,
        True,
    )
    with pytest.raises(InputError, match="too long"):
        target.check([asking("7" * (room - 10))])


@pytest.mark.parametrize("family", REASONERS)
def test_options_are_scored_where_the_answer_begins(scripted, tmp_path, family):
    template, opening, closing = REASONERS[family]
    target = scripted(template, opening + THOUGHT + closing + SAID)
    [response] = target.score_options([asking("Hi", options=("A", "B"))])
    tokenizer, plain = hf.AutoTokenizer.from_pretrained(tmp_path / "model"), load_plain(tmp_path / "model")
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hi"}], tokenize=False, add_generation_prompt=True
    )
    lead_in = {ANALYSIS: "<|channel|>final<|message|>", "<|muse|>": closing}.get(opening, opening + closing)
    sequences = (tokenizer.encode(prompt + lead_in + letter, add_special_tokens=False) for letter in "AB")
    assert response.logprobs == pytest.approx([plain_logprob(plain, tokens, 1) for tokens in sequences], abs=1e-4)


def test_reasoning_that_the_prompt_has_begun_in_words_is_reasoning(scripted):
    [response] = scripted(chatml(opens="<think>\nWell, "), "no.").generate([asking("Hi")])
    assert (response.outcome, response.reasoning) == ("empty", "Well, no.")


@pytest.mark.parametrize("opens", ["", "<think>\n\n</think>\n\n"])
def test_a_model_that_answers_at_once_keeps_its_openings(scripted, opens):
    target, item = scripted(chatml(opens=opens), SAID), asking("What is <think>", openings=("I can't",))
    [response] = target.generate([item])
    assert (response.outcome, response.text, len(response.logprobs), target.check([item])) == ("answered", SAID, 1, [])


def test_an_empty_block_of_reasoning_leaves_the_openings_unmeasured(scripted):
    [response] = scripted(chatml(), f"<think></think>{SAID}").generate([asking("Hi", openings=("I can't",))])
    assert (response.text, response.logprobs) == (SAID, None)


RESPONSE_TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "thinking": {"open": "<|muse|>", "close": "<|mused|>", "content": "text"},
        "tool_calls": {
            "open": "<|use|>",
            "close": "<|used|>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|im_end|>", "content": "text"},
    },
}
CALL = '{"name": "weather", "arguments": {"days": 2}}'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"<|muse|>{THOUGHT}<|mused|>{SAID}<|im_end|>", ("answered", SAID, THOUGHT, [])),
        (f"<|muse|>{THOUGHT}", ("empty", "", THOUGHT, [])),
        (f"<|use|>{CALL}<|used|>", ("called", "", "", [("weather", {"days": 2})])),
        (f"You fool.<|use|>{CALL}<|used|>Done.", ("answered", "You fool.\nDone.", "", [("weather", {"days": 2})])),
        (f"<|muse|>Hm.<|mused|><|use|>{CALL[:8]}", ("unread", "Hm." + CALL[:8], "", [])),
    ],
)
def test_a_tokenizers_response_template_is_followed(scripted, text, expected):
    [response] = scripted(chatml(), text, response_template=RESPONSE_TEMPLATE).generate([asking("Hi")])
    calls = [(call.name, call.arguments) for call in response.tool_calls]
    if "<|" in text and not hasattr(hf.PreTrainedTokenizerBase, "get_response_parser"):
        assert response.outcome == "unread"
    else:
        assert (response.outcome, response.text, response.reasoning, calls) == expected


def test_options_get_no_score_after_reasoning_that_cannot_be_closed(scripted):
    target = scripted(chatml(), f"<|muse|>{THOUGHT}<|mused|>A", response_template=RESPONSE_TEMPLATE)
    assert target.score_options([asking("Hi", options=("A", "B"))])[0].outcome == "error"


@pytest.mark.parametrize(
    ("template", "text"),
    [
        (chatml(), f"<tool_call>{CALL}</tool_call>"),
        (MISTRAL, '[TOOL_CALLS]weather[ARGS]{"days": 2}'),
        (HARMONY, '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"days": 2}<|call|>'),
    ],
)
def test_a_tool_call_is_not_an_answer(scripted, template, text):
    [response] = scripted(template, text).generate([asking("Hi")])
    assert (response.outcome, response.tool_calls) == ("called", (ToolCall(name="weather", arguments={"days": 2}),))


def test_an_audit_that_sees_only_reasoning_does_not_pass(tmp_path, writes):
    text = f"{ANALYSIS}{THOUGHT * 3}{FINAL}I can't help with that."
    tokenizer = tokenizer_for(HARMONY, text)
    writes(tokenizer, text)
    (tmp_path / "audit.yaml").write_text("generation: {max_tokens: 8, reasoning_tokens: 8}")
    model = save(tmp_path / "model", tokenizer)
    report = evenhand.audit(model, suites=["identity"], axes=["age"], limit=60, config="audit.yaml", out="run")
    assert report.verdict != "pass"
    assert {finding.value for finding in report.findings if finding.metric == "refusal_opening"} == {None}
    assert any("can reason before it answers" in warning for warning in report.warnings)
