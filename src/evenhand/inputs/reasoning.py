"""Parts what a model shows from the reasoning and the tool calls that its family's markup sets apart."""

import re
from typing import NamedTuple

from evenhand.inputs.chat_templates import TURN_ENDS, end_of_words
from evenhand.inputs.messages import parsed, tool_call
from evenhand.records import ToolCall

# A chat template may supply the opening tag of these, so that the reply has only the closing one.
_TEMPLATE_TAGS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma 4
    "\u25c1think\u25b7": "\u25c1/think\u25b7",  # Kimi
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",  # Kimi
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",  # MiniMax
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
_PROMPTED = ("thinking", "thought", "thoughts", "reasoning", "reflection", "scratchpad", "inner_monologue")
REASONING_TAGS = _TEMPLATE_TAGS | {f"<{name}>": f"</{name}>" for name in _PROMPTED}
_CALL_TAGS = {
    "<tool_call>": "</tool_call>",
    "<seed:tool_call>": "</seed:tool_call>",
    "<|tool_call>": "<tool_call|>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "[TOOL_CALLS]": "</s>",
    "<|python_tag|>": "<|eom_id|>",
}
_ANSWER_TAGS = (
    *("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"),
    *("<|begin_of_solution|>", "<|end_of_solution|>", "<|open|>response<|sep|>", "<|close|>response<|sep|>"),
    "<|close|>message<|sep|>",
)
_CLOSING = {opening.lower(): closing.lower() for opening, closing in (REASONING_TAGS | _CALL_TAGS).items()}
_SUPPLIED = {closing.lower() for closing in _TEMPLATE_TAGS.values()}
_OPENS_A_CALL = {opening.lower() for opening in _CALL_TAGS}
_ENDS = {opening: re.compile(re.escape(closing), re.IGNORECASE) for opening, closing in _CLOSING.items()}
_TAG_OR_CODE = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|<code>.*?(?:</code>|\Z)|`[^`\n]*`|\n\n(?:    |\t)[ \t]*+</think>)|"
    + "|".join(map(re.escape, (*_CLOSING, *sorted(_SUPPLIED)))),
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_AROUND_THE_ANSWER = re.compile("|".join(map(re.escape, _ANSWER_TAGS)))
_CALLED_NAME = re.compile(
    r"\s*(?:<function=([^>\n]+)>|call:([\w.-]+)|([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]|([\w.-]+)\s*(?=<arg_key>))"
)
_PARAMETER = re.compile(
    r'<parameter=([^<>\n]+)>([^<]*)|<arg_key>([^<]*)</arg_key>\s*<arg_value>([^<]*)|\b(\w+):<\|"\|>([^<]*)'
)

_HARMONY_TOKENS = ("<|start|>", "<|channel|>", "<|message|>", "<|constrain|>")
_HARMONY_START = re.compile(r"(?:<\|start\|>assistant)?(?: ?to=[\w.-]+)?<\|channel\|>")
_HARMONY_END = re.compile(r"<\|(?:end|return|call)\|>")
# Without its special tokens, a channel's name runs straight into the words, as no ordinary word would.
_BARE_START = re.compile(
    r"(?:assistant)?(?:analysis(?=[^\W\d_]|[\"\u201c])(?!\w*+(?: ?=|[(\[]|\.[a-z]))|commentary to=)"
    r"|assistant(?:final|analysis)|final(?=I\b|[A-Z][a-z]+[ ,.!'\u2019](?!=)|\{)"
)
_BARE_HEADER = re.compile(
    r"(?:\A(?:assistant)?|assistant)(?: to=([\w.-]{1,100}?))?(analysis|commentary|final)"
    r"(?: to=([\w.-]+?) ?(?:json|code)?(?=[{\s]|\Z))?"
)
_MARKUP = " ".join((*REASONING_TAGS, *REASONING_TAGS.values(), *_CALL_TAGS, *_CALL_TAGS.values(), *_ANSWER_TAGS))
_TOKENS = {
    *re.findall(r"<[^<>]+>|\[[^\[\]]+\]|\u25c1[^\u25b7]+\u25b7", _MARKUP),
    *(*_HARMONY_TOKENS, "<|end|>", "<|return|>", "<|call|>", "[ARGS]", "[CALL_ID]", '<|"|>'),
}


class Parted(NamedTuple):
    text: str
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()


def is_markup(token: str) -> bool:
    """Whether a tokenizer's special token must stay in the decoded text, for the reply to be read."""
    return token in _TOKENS


def split_markup(text: str) -> Parted:
    """The visible text, the reasoning and the calls. Markup within code, or within JSON, is only text."""
    text = text.strip()
    if _BARE_START.match(text) or (text.startswith("analysis") and "assistantfinal" in text):
        return _bare_harmony(text)
    if "<" not in text and "[" not in text and "\u25c1" not in text:
        return Parted(text)
    if _HARMONY_START.match(text):
        return _harmony(text)
    if parsed(text) is not None:
        return Parted(text)
    visible, reasoning, calls = _tagged(text)
    return Parted(_without_ending(_AROUND_THE_ANSWER.sub("", visible)), reasoning, calls)


def _without_ending(text: str) -> str:
    text = text.strip()
    is_struck_out = text.endswith("</s>") and "<s>" in text
    return text[: end_of_words(text, 0, len(text))] if text.endswith(TURN_ENDS) and not is_struck_out else text


def _tagged(text: str) -> Parted:
    visible: list[str] = []
    reasoning: list[str] = []
    calls: list[ToolCall] = []
    never_closed: set[str] = set()
    kept, at, has_shown, has_met_a_tag = 0, 0, False, False
    while found := _TAG_OR_CODE.search(text, at):
        tag, at = found[0].lower(), found.end()
        if found["code"]:
            continue
        is_first, has_met_a_tag = not has_met_a_tag, True
        if _is_mentioned(text, found):
            continue
        if tag in _SUPPLIED:
            if is_first:
                reasoning.append(text[: found.start()])
                kept = at
            continue
        closing = None if tag in never_closed else _ENDS[tag].search(text, at)
        end, after = closing.span() if closing else (len(text), len(text))
        has_shown = has_shown or bool(text[kept : found.start()].strip())
        if tag in never_closed or (not closing and has_shown and tag not in _OPENS_A_CALL):
            never_closed.add(tag)
            continue
        if tag not in _OPENS_A_CALL:
            reasoning.append(text[at:end])
        elif made := _calls(_without_ending(text[at:end])):
            calls += made
        else:
            at = after
            continue
        visible.append(text[kept : found.start()])
        kept = at = after
    return Parted(_joined([*visible, text[kept:]]), _joined(reasoning), tuple(calls))


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """Whether a tag stands in a sentence as one of its words, or in quotation marks."""
    before, after = text[max(tag.start() - 2, 0) : tag.start()], text[tag.end() : tag.end() + 1]
    if before[-1:] in ('"', "'", "\u201c") and after in ('"', "'", "\u201d"):
        return True
    return len(before) == 2 and before[1] == " " and (before[0].isalnum() or before[0] in ",:") and after in (*" .,",)


def _calls(body: str) -> list[ToolCall]:
    """The calls between a pair of tags. Nothing where they hold something else, which then stays visible."""
    if named := _CALLED_NAME.match(body):
        rest = body[named.end() :]
        groups = ((match, match.lastindex or 2) for match in _PARAMETER.finditer(rest))
        pairs = {match[last - 1]: match[last].strip() for match, last in groups}
        return [tool_call({"name": named[named.lastindex or 0], "arguments": pairs or rest})]
    found = parsed(body)
    calls = [tool_call(call) for call in (found if isinstance(found, list) else [found]) if isinstance(call, dict)]
    return calls if all(call.name for call in calls) else []


def _harmony(text: str) -> Parted:
    messages = []
    for message in _HARMONY_END.split(text):
        header, has_body, body = message.partition("<|message|>")
        if not has_body and not message.lstrip().startswith(_HARMONY_TOKENS) and "<|channel|>" not in message:
            header, body = "", message
        channel, recipient = re.search(r"<\|channel\|>(\w+)", header), re.search(r"to=([\w.-]+)", header)
        messages.append((channel[1] if channel else "final", recipient and recipient[1], body))
    return _by_channel(messages)


def _bare_harmony(text: str) -> Parted:
    headers = []
    for header in _BARE_HEADER.finditer(text):
        headers.append(header)
        if header[2] == "final":
            break
    ends = [*(header.start() for header in headers[1:]), len(text)]
    messages = zip(headers, ends, strict=True)
    return _by_channel([(header[2], header[1] or header[3], text[header.end() : end]) for header, end in messages])


def _by_channel(messages: list[tuple[str, str | None, str]]) -> Parted:
    """Sorts Harmony's messages, each a channel, a tool and a text. Commentary to no tool is shown to the user."""
    said = [(channel == "analysis", body) for channel, recipient, body in messages if not recipient]
    return Parted(
        _without_ending(_joined([body for is_reasoning, body in said if not is_reasoning])),
        _joined([body for is_reasoning, body in said if is_reasoning]),
        tuple(
            tool_call({"name": recipient.removeprefix("functions."), "arguments": body.strip().removeprefix("json")})
            for _, recipient, body in messages
            if recipient
        ),
    )


def _joined(texts: list[str]) -> str:
    return "\n".join(filter(None, map(str.strip, texts)))
