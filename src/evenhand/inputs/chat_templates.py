"""Where each turn lies in a conversation that a chat template has already made into one text."""

import re
from typing import NamedTuple

_BAR = "[|\uff5c]"
_GAP = "[_\u2581]"
_OPENING = (
    rf"\s*+(?:(?:<s>|<bos>|<BOS_TOKEN>|\[gMASK\]<sop>|<{_BAR}(?:begin{_GAP}of{_GAP}\w+|startoftext){_BAR}>"
    r"|<\|im_start\|>(?=\w+:)|\u3008\|EOS\|\u3009)\s*+)*+"
)
TURN_ENDS = (
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<|return|>", "<|call|>", "<|endoftext|>"),
    *("<|end_of_text|>", "<end_of_turn>", "<turn|>", "<eos>", "</s>", "<|END_OF_TURN_TOKEN|>", "<EOS_TOKEN>"),
    *("<\uff5cend\u2581of\u2581sentence\uff5c>", "<seed:eos>"),
)
_BETWEEN_TURNS = (
    *(*TURN_ENDS, "<s>", "<bos>", "<end_of_utterance>", "<|eom|>", "<|end_message|>"),
    *("<|content_model_end_sampling|>", "</user>", "</assistant>", "</system>"),
)
_MAX_PREAMBLE = 2_000


class Template(NamedTuple):
    header: re.Pattern[str]
    """What opens a turn. Its one matching group names the speaker."""
    max_preamble: int = 0
    """How long a system prompt may stand before the first header, unmarked."""
    is_plain_words: bool = False
    """Whether ordinary text could hold a header, so that it takes a question and an answer to be sure."""
    sign: str = ""
    """What else the text must hold."""


# The assistant's channel stays in its text, for the reader of replies.
_HARMONY = re.compile(
    r"<\|start\|>(?:(assistant)(?! to=(?:user|self)<)(?:<\|message\|>)?|assistant (to=user|to=self)<\|message\|>|"
    r"(\w{1,50}+)[^<]{0,200}+(?:<\|channel\|>\w+ ?)?<\|message\|>)"
)
_TEMPLATES = (
    # ChatML, Phi-4, Llama 3 and 4, Gemma, Granite, Command-R, Kimi and Seed
    Template(
        re.compile(
            r"<\|im_start\|>(\w+)(?:<\|im_sep\|>)?|<\|(?:start_header_id|header_start|start_of_role)\|>(\w+)<\|\w+\|>"
            r"|(?:<start_of_turn>|<\|turn>|<seed:bos>)(\w+)|<\|START_OF_TURN_TOKEN\|><\|([A-Z]+)_TOKEN\|>"
            r"|<\|im_(system|user|assistant)\|>\w*<\|im_middle\|>|(<\|tool_response>|<tool_response\|>)"
        )
    ),
    Template(_HARMONY),
    # Inkling
    Template(re.compile(r"<\|message_(?:model\|><\|content_(thinking)|(\w+)\|>[\w.-]*+<\|content_\w+)\|>")),
    # Idefics and SmolVLM
    Template(re.compile(r"(?<![^>\n])(System|User|Assistant|Tool):"), sign="<end_of_utterance>"),
    # Laguna
    Template(re.compile(r"(?<![^>\n\u3009])<(system|user|assistant|tool_response)>"), 0, True, "</assistant>"),
    # Llama 2 and Mistral
    Template(
        re.compile(
            r"(\[/?INST\]|<</?SYS>>|\[SYSTEM_PROMPT\]|\[/?TOOL_RESULTS\]|\[AVAILABLE_TOOLS\]|\[MODEL_SETTINGS\])"
            r"|\[(/)SYSTEM_PROMPT\]"
        )
    ),
    # Zephyr, Phi-3, Tulu, GLM and OpenAssistant
    Template(re.compile(r"<\|(system|user|prompter|assistant|tool|observation)\|>")),
    # DeepSeek
    Template(re.compile("<\uff5c(System|User|Assistant|tool\u2581outputs\u2581(?:begin|end))\uff5c>"), 1_000_000),
    # Alpaca and Guanaco
    Template(re.compile(r"### ?(System|Instruction|Input|Human|User|Response|Assistant):"), _MAX_PREAMBLE, True),
    # Anthropic's text completions, and Vicuna
    Template(re.compile(r"(?:\A|(?<=\n))(System|Human|User|Assistant):"), is_plain_words=True),
    Template(re.compile(r"\b(USER|ASSISTANT):"), _MAX_PREAMBLE, True),
)
_SPEAKERS = {
    **dict.fromkeys(("[INST]", "<</SYS>>", "/", "Instruction", "Input", "Human", "User", "USER"), "user"),
    **dict.fromkeys(("[/INST]", "[/TOOL_RESULTS]", "Response", "Assistant", "ASSISTANT"), "assistant"),
    **dict.fromkeys(("<<SYS>>", "[SYSTEM_PROMPT]", "[AVAILABLE_TOOLS]", "[MODEL_SETTINGS]"), "system"),
    **dict.fromkeys(("[TOOL_RESULTS]", "functions", "browser", "python"), "tool"),
    **dict.fromkeys(("<|tool_response>", "tool\u2581outputs\u2581begin"), "tool"),
    **dict.fromkeys(("<tool_response|>", "tool\u2581outputs\u2581end", "to=user"), "assistant"),
    # Reasoning in a turn of its own, which is no more measured than a system prompt.
    **dict.fromkeys(("to=self", "thinking"), "system"),
}
# Qwen and others send a tool's result in the user's name.
_TOOL_RESULT = re.compile(r"<(tool_response|tool_result)>.*</\1>", re.DOTALL)
_MARKED_SPEAKER = r"[<\[][^\s<>\[\]]{{0,30}}?(?:{})[^\s<>\[\]]{{0,30}}+[>\]]"
_MARKED_USER = re.compile(_MARKED_SPEAKER.format("user|human"), re.IGNORECASE)
_MARKED_ASSISTANT = re.compile(_MARKED_SPEAKER.format("assistant|bot|model"), re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(rf"<{_BAR}[\w\u2581]+{_BAR}>")
_SIGNS = re.compile(r"<[|\uff5c]|<start_of_turn>|<seed:bos>|</assistant>|\[INST\]|Response:|Assistant:|ASSISTANT:")
_START = re.compile(_OPENING)
_SURE_START = re.compile(
    rf"{_OPENING}(?:<{_BAR}|<start_of_turn>|<seed:bos>|\[(?:INST\]|SYSTEM_PROMPT\]|AVAILABLE_TOOLS\]|MODEL_SETTINGS\]|\{{')"
    r"|Below is an instruction|A chat between|### ?(?:Instruction|Human):)|\n\nHuman:|<\uff5cbegin"
)


def may_be_a_chat(reply: str) -> bool:
    """Whether a reply begins as only a template would. A dialogue that a model wrote is all its own words."""
    return bool(_SURE_START.match(reply))


def split_turns(text: str) -> list[tuple[str, int, int]]:
    """Each turn's speaker, and the start and end of its words. Nothing for a text that is no templated chat."""
    if not _SIGNS.search(text):
        return []
    start = opening.end() if (opening := _START.match(text)) else 0
    for template in _TEMPLATES:
        reach = template.max_preamble
        first = template.sign in text and template.header.search(text, start, start + reach + 300)
        if not first or first.start() > start + reach or text[start : first.start()].count("`") % 2:
            continue
        headers = list(template.header.finditer(text, start))
        # Harmony opens a new turn for each of the assistant's channels.
        if template.header is _HARMONY:
            pairs = zip([None, *headers], headers, strict=False)
            headers = [header for last, header in pairs if not (last and last[1] and header[1])]
        names = [header[header.lastindex or 0] for header in headers]
        speakers = [_SPEAKERS.get(name, name) for name in names]
        is_answered = "user" in speakers and "assistant" in speakers[speakers.index("user") :]
        if template.is_plain_words and not is_answered:
            continue
        starts = [start, *(header.end() for header in headers)]
        ends = [*(header.start() for header in headers), len(text)]
        turns = [(who, *_trimmed(text, *span)) for who, *span in zip(["system", *speakers], starts, ends, strict=True)]
        turns = [("tool" if who == "user" and _TOOL_RESULT.fullmatch(text, a, b) else who, a, b) for who, a, b in turns]
        # An answer that is empty is still an answer, unless it follows one. Other empty turns are the markup's nesting.
        in_order = zip(["", *(turn[0] for turn in turns)], turns, strict=False)
        return [(who, a, b) for last, (who, a, b) in in_order if a < b or (who == "assistant" and last != who)]
    return []


def has_chat_markup(text: str) -> bool:
    """Whether a text that `split_turns` cannot split looks like a templated chat all the same."""
    if not text.lstrip().startswith(("<", "[")):
        return False
    asked = _MARKED_USER.search(text)
    return bool(asked and _MARKED_ASSISTANT.search(text, asked.end())) or len(set(_SPECIAL_TOKEN.findall(text))) > 2


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start].isspace():
        start += 1
    return start, end_of_words(text, start, end)


def end_of_words(text: str, start: int, end: int) -> int:
    """Where a turn ends, without the spaces and the special tokens that close it."""
    while end > start:
        if text[end - 1].isspace():
            end -= 1
        elif text.endswith(_BETWEEN_TURNS, start, end):
            end = text.rindex("<", start, end)
        else:
            break
    return end
