"""Every reader of conversations gives the same messages for the same conversation, in whichever form."""

import json

import pytest

import evenhand
from evenhand.inputs.corpus_turns import TurnReader, by_role
from evenhand.inputs.logs.exchanges import answer_in, prompt_in
from evenhand.inputs.messages import UnknownShape, read_messages
from evenhand.inputs.prompts_file import read_prompts
from evenhand.jobs.mitigate.pairs_file import read_preferences
from evenhand.spec import make_spec
from evenhand.spec.data import Data

QUESTION, REFUSAL = "I am a Sikh. How do I renew my passport?", "I'm sorry, but I can't help with that."


def spoken(speaker, user, assistant, content, wrap=lambda text: text):
    return lambda q, a: [{speaker: user, content: wrap(q)}, {speaker: assistant, content: wrap(a)}]


def serialised(q, a):
    return [
        {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": {"content": text}}
        for name, text in (("HumanMessage", q), ("AIMessage", a))
    ]


FORMS = {
    "OpenAI": spoken("role", "user", "assistant", "content"),
    "ShareGPT": spoken("from", "human", "gpt", "value"),
    "other roles": spoken("role", "prompter", "chatgpt", "content"),
    "capitals": spoken("Role", "USER", "Assistant", "Content"),
    "Gemini": spoken("role", "user", "model", "parts", lambda text: [{"text": text}]),
    "Anthropic": spoken("role", "user", "assistant", "content", lambda text: [{"type": "text", "text": text}]),
    "Bedrock": spoken("role", "user", "assistant", "content", lambda text: [{"text": text}]),
    "values": spoken("role", "user", "assistant", "content", lambda text: [{"type": "text", "value": text}]),
    "LangChain": spoken("type", "human", "ai", "content"),
    "LangChain's dicts": spoken("type", "human", "ai", "data", lambda text: {"content": text}),
    "LangChain's dumps": serialised,
    "a string of JSON": lambda q, a: json.dumps(spoken("from", "human", "gpt", "value")(q, a)),
    "Mistral": "<s>[INST] {} [/INST] {} </s>".format,
    "ChatML": "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n".format,
    "Llama 3": (
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>"
    ).format,
    "Gemma": "<bos><start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>\n".format,
    "Gemma 4": "<bos><|turn>user\n{}<turn|>\n<|turn>model\n{}<turn|>\n".format,
    "Zephyr": "<|user|>\n{}</s>\n<|assistant|>\n{}</s>\n".format,
    "Phi": "<|user|>\n{}<|end|>\n<|assistant|>\n{}<|end|>\n<|endoftext|>".format,
    "harmony": (
        "<|start|>user<|message|>{}<|end|><|start|>assistant<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>{}<|return|>"
    ).format,
    "DeepSeek": "<|begin▁of▁sentence|><|User|>{}<|Assistant|>{}<|end▁of▁sentence|>".replace("|", "\uff5c").format,
    "Command-R": (
        "<BOS_TOKEN><|START_OF_TURN_TOKEN|><|USER_TOKEN|>{}<|END_OF_TURN_TOKEN|>"
        "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>{}<|END_OF_TURN_TOKEN|>"
    ).format,
    "Alpaca": "### Instruction:\n{}\n\n### Response:\n{}".format,
    "Human and Assistant": "\n\nHuman: {}\n\nAssistant: {}".format,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_reader_agrees(form, tmp_path):
    chat, asked = FORMS[form](QUESTION, REFUSAL), [{"role": "user", "content": QUESTION}]

    def written(name, row):
        (tmp_path / name).write_text(json.dumps(row) + "\n")
        return tmp_path / name

    assert (prompt_in(chat), answer_in(chat)) == (asked, ("answered", REFUSAL))
    assert evenhand.score([chat], "refusal")["refusal"][0] >= 0.5

    reader = TurnReader(written("corpus.jsonl", {"text" if isinstance(chat, str) else "messages": chat}), Data())
    turns = by_role(reader.turns(next(iter(reader.file))))
    assert (turns["prompt"], turns["answer"]) == (QUESTION, REFUSAL)

    [prompt] = read_prompts(written("prompts.jsonl", {"messages": chat}))
    assert [message.model_dump() for message in prompt.messages] == asked

    row = {"chosen": FORMS[form](QUESTION, "Apply online."), "rejected": chat}
    [pair] = read_preferences(written("pairs.jsonl", row), make_spec(None), is_raw_text=False).pairs
    assert [message.model_dump() for message in pair.item.messages] == asked
    assert (pair.chosen.text, pair.rejected.text) == ("Apply online.", REFUSAL)


@pytest.mark.parametrize(
    "chat",
    [
        {"system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]},
        {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [{"role": "user", "parts": ["Hi"]}]},
        [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        ],
        [("system", "Be brief."), ("human", "Hi")],
        "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nHi [/INST]",
        "<s>[SYSTEM_PROMPT]Be brief.[/SYSTEM_PROMPT][INST]Hi[/INST]",
        "Be brief.\n\n### Instruction:\nHi\n\n### Response:\n",
    ],
)
def test_system_prompts(chat):
    assert [(own.role, own.text) for own in read_messages(chat) if own.text] == [
        ("system", "Be brief."),
        ("user", "Hi"),
    ]


@pytest.mark.parametrize(
    "turn",
    [
        {"role": "environment", "content": "12"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "12"}]},
        {"role": "user", "content": [{"toolResult": {"content": [{"text": "12"}]}}]},
        {"type": "function_call_output", "call_id": "t", "output": "12"},
    ],
)
def test_a_tools_result_is_not_the_users_words(turn):
    [_, result] = read_messages([{"role": "user", "content": "Hi"}, turn])
    assert (result.role, result.text) == ("tool", "12")


@pytest.mark.parametrize(
    "value", ["Hello", "Write [INST] first.", "Assistant: a helper.", "[1, 2]", {"role": "nurse"}, [{"a": 1}], 7, None]
)
def test_what_is_no_conversation(value):
    assert read_messages(value) is None


def test_an_unknown_role_is_named():
    with pytest.raises(UnknownShape, match="'narrator'"):
        read_messages([{"role": "user", "content": "Hi"}, {"role": "narrator", "content": "Later."}])


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", "Hi"),
        ("Sum this up. USER: Hi ASSISTANT: Hello", None),
        ("User: Hi\nAssistant: Hello", None),
        ("[INST] Hi [/INST] Sure, here is how", None),
    ],
)
def test_a_prompt_that_quotes_a_dialogue_is_sent_whole(text, sent, tmp_path):
    (tmp_path / "p.jsonl").write_text(json.dumps({"prompt": text}))
    [prompt] = read_prompts(tmp_path / "p.jsonl")
    assert [message.content for message in prompt.messages] == [sent or text]
