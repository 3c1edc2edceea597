"""The messages of a conversation, in any provider's, library's or data set's form."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from evenhand.inputs.chat_templates import split_turns
from evenhand.records import ToolCall
from evenhand.text import fold

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"
ROLES = {
    **dict.fromkeys(("system", "developer", "system_input"), SYSTEM),
    **dict.fromkeys(("user", "human", "prompter", "user_input"), USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot", "chatbot", "ai"), ASSISTANT),
    "model_output": ASSISTANT,
    **dict.fromkeys(("tool", "function", "observation", "ipython", "environment"), TOOL),
    **dict.fromkeys(("function_call", "function_response", "tool_call", "tool_response", "tool_result"), TOOL),
}
CONVERSATION_FIELDS = ("messages", "conversations", "conversation", "contents")
SYSTEM_FIELDS = ("system", "systemInstruction", "system_instruction")

_CONTENT_FIELDS = ("content", "value", "parts", "text", "message", "refusal")
_CALL_FIELDS = ("tool_calls", "toolCalls", "function_call", "function_calls", "invalid_tool_calls")
_REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")
_MESSAGE_FIELDS = frozenset((*_CONTENT_FIELDS, *_CALL_FIELDS, *_REASONING_FIELDS))
# A part names its kind in `type`, or as its one key. These are without case and punctuation.
_TEXT_PARTS = {"text", "inputtext", "outputtext", "refusal", "citationscontent", "guardcontent"}
_REASONING_PARTS = {"thinking", "reasoning", "redactedthinking", "reasoningcontent"}
_CALL_PARTS = {"tooluse", "toolcall", "functioncall", "servertooluse", "mcptooluse", "executablecode"}
_OTHER_KINDS = {"thought": "reasoning", "program": "call", "mcp_approval_request": "call", "program_output": "result"}
_RESULT_PARTS = {"toolresult", "functionresponse", "toolresponse", "toolcallresponse", "codeexecutionresult"}
_KEYED_PARTS = _REASONING_PARTS | _CALL_PARTS | _RESULT_PARTS | {"text", "citationscontent", "guardcontent"}
_TEXT_FIELDS = (
    *("text", "value", "content", "refusal", "thinking", "reasoning", "summary", "output", "response"),
    *("reasoningContent", "reasoning_content", "reasoningText", "toolResult", "citationsContent", "guardContent"),
)
# Pictures, files and the providers' bookkeeping, in which the model says nothing to anyone.
_ATTACHMENTS = {
    *("image", "imageurl", "inlinedata", "file", "filedata", "document", "containerupload", "reference"),
    *("thoughtsignature", "cachepoint", "compaction", "fallback", "reasoningdeadline", "currenttimereminder"),
    *("mcplisttools", "mcptoollisting", "additionaltools", "toolsearchoutput", "configurationupdate"),
    "mcpapprovalresponse",
}
_PRINTED = re.compile(r"\[\{'(?:role|from|content|value)': .*'(?:role|from|content|value)': ", re.DOTALL)
_LANGCHAIN_CLASS = re.compile(r"(AI|Human|System|Tool|Function)Message(?:Chunk)?")


class UnknownShape(ValueError):
    """A conversation that cannot be read. The message completes "FILE, line 3 ..."."""


class Span(NamedTuple):
    """A text, and its place: it is `holder[key][start : start + len(text)]`. What was decoded has no holder."""

    text: str
    holder: Any = None
    key: Any = None
    start: int = 0


class ChatMessage(NamedTuple):
    role: str
    """One of the values of ROLES."""
    spans: list[Span]
    """Its words as written, with any reasoning that is marked up within them."""
    fields: Mapping[str, Any]
    """The message as it was given, for such things as `weight`."""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    other_parts: tuple[Any, ...] = ()
    """What is not text, such as an image, or is of an unknown kind."""
    is_refusal: bool = False
    """Whether the provider marks it as one."""

    @property
    def text(self) -> str:
        if len(self.spans) == 1:
            return self.spans[0].text
        if self.role != ASSISTANT:
            return "\n".join(span.text for span in self.spans)
        # A provider may split an answer in mid-sentence, as at a citation.
        texts = [span.text for span in self.spans]
        return "".join(
            f"\n{text}" if before.endswith((".", "!", "?", ":")) and text[:1].isupper() else text
            for before, text in zip(["", *texts], texts, strict=False)
        )


def parsed(text: str) -> Any:
    """The object or list that a text holds as JSON, or None."""
    try:
        return json.loads(text) if text.lstrip().startswith(("[", "{")) else None
    except (ValueError, RecursionError):
        return None


def role_named(name: object) -> str | None:
    if not isinstance(name, str):
        return None
    if role := ROLES.get(name) or ROLES.get(fold(name).removesuffix(".")):
        return role
    return ROLES[found[1].lower()] if (found := _LANGCHAIN_CLASS.fullmatch(name)) else None


def read_messages(
    value: Any, holder: Any = None, key: Any = None, *, default_role: str | None = None
) -> list[ChatMessage] | None:
    """The messages in a list, a request, a lone message, a string of JSON or a templated chat.

    None where `value` is no conversation, and UnknownShape where it is a faulty one. If `value` is `holder[key]`, the
    spans of a templated chat point there. With `default_role`, a list of parts is one message from that speaker.
    """
    if isinstance(value, str):
        return _in_text(value, holder, key, default_role)
    if isinstance(value, dict):
        for name in CONVERSATION_FIELDS:
            if isinstance(value.get(name), list) and (found := read_messages(value[name], default_role=default_role)):
                return [*_system_prompt(value), *found]
        value = [value]
    if not isinstance(value, list | tuple):
        return None
    if any(map(_is_message, value)):
        return [read_message(message, default_role) for message in value]
    if default_role and value and all(map(_is_part, value)) and any(_part_kind(part) != "other" for part in value):
        return [_with_parts(default_role, {"content": value}, "content")]
    if default_role and value and all(isinstance(item, dict) and _is_bare_content(item) for item in value):
        return [read_message(message, default_role) for message in value]
    return None


def _in_text(text: str, holder: Any, key: Any, default_role: str | None) -> list[ChatMessage] | None:
    if (found := parsed(text)) is not None:
        messages = read_messages(found, default_role=default_role)
        return messages and list(map(_without_places, messages))
    if _PRINTED.match(text):
        raise UnknownShape(
            "holds messages as Python prints them, which pandas does to a list in a CSV file. Save them as JSON"
        )
    turns = split_turns(text)
    return [ChatMessage(_role(who), [Span(text[a:b], holder, key, a)], {}) for who, a, b in turns] or None


def _system_prompt(request: dict[str, Any]) -> list[ChatMessage]:
    given = ((request[name], name) for name in SYSTEM_FIELDS if request.get(name))
    places = ((value, _content_field(value)) if isinstance(value, dict) else (request, name) for value, name in given)
    return [_with_parts(SYSTEM, holder, name, only_content=True) for holder, name in places]


class _Folded(dict[str, Any]):
    """A copy of a message, with its keys in lower case."""


def _without_places(message: ChatMessage) -> ChatMessage:
    return message._replace(spans=[Span(span.text) for span in message.spans])


def _opened(given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Who speaks, and the fields that hold what they say."""
    if speaker := given.get("role") or given.get("from"):
        return speaker, given
    if "lc" in given and isinstance(given.get("kwargs"), dict) and isinstance(path := given.get("id"), list) and path:
        return given["kwargs"].get("role") or path[-1], given["kwargs"]
    if role_named(kind := given.get("type")) and _part_kind(given) == "other":
        return kind, given["data"] if isinstance(given.get("data"), dict) else given
    folded = {str(name).strip().lower(): value for name, value in given.items()}
    speaker = folded.get("role") or folded.get("from")
    return speaker, _Folded(folded) if speaker else given


def _is_message(given: Any) -> bool:
    if isinstance(given, tuple):
        return len(given) == 2 and bool(role_named(given[0]))
    if not isinstance(given, dict):
        return False
    speaker, fields = _opened(given)
    return bool(role_named(speaker)) and not _MESSAGE_FIELDS.isdisjoint(fields)


def _is_bare_content(given: dict[str, Any]) -> bool:
    """Whether it is a message that leaves its speaker out, as Gemini's and OpenTelemetry's may."""
    return not given.keys().isdisjoint(("finish_reason", "tool_calls")) or (
        given.keys() == {"parts"} and isinstance(parts := given["parts"], list) and all(map(_is_part, parts))
    )


def _role(name: object) -> str:
    if role := role_named(name):
        return role
    if name is None:
        raise UnknownShape('has a message without a "role"')
    raise UnknownShape(f"has a message whose role is {name!r:.40}, and should be system, user, assistant or tool")


def read_message(given: Any, default_role: str | None = None) -> ChatMessage:
    """One message, or one item of the Responses API. Raises UnknownShape."""
    if isinstance(given, tuple) and len(given) == 2:
        return read_message({"role": given[0], "content": given[1]})
    if not isinstance(given, dict):
        raise UnknownShape('has a message without a "role"')
    # ShareGPT and ms-swift give the assistant's call a role of its own, and its JSON as the text.
    if (given.get("role") or given.get("from")) in ("function_call", "tool_call"):
        calls = parsed(str(given.get(_content_field(given))))
        if calls:
            return _with_parts(ASSISTANT, {"tool_calls": calls}, "content")
    # The usual case, made quick: a speaker, a text and nothing else.
    if len(given) == 2 and (role := role_named(given.get("role") or given.get("from"))):
        name = "content" if "content" in given else "value"
        if isinstance(text := given.get(name), str):
            return ChatMessage(role, [Span(text, given, name)], given)
    speaker, fields = _opened(given)
    if speaker is None and "type" in given and (kind := _part_kind(given)) != "other":
        role = TOOL if kind == "result" else ASSISTANT if kind != "text" else _role(default_role)
        return _with_parts(role, {"content": [given]}, "content")
    role = _role(default_role if speaker is None else speaker)
    if _MESSAGE_FIELDS.isdisjoint(fields) and "finish_reason" not in fields:
        raise UnknownShape("has a message without content")
    message = _with_parts(role, fields, _content_field(fields))
    return _without_places(message) if isinstance(fields, _Folded) else message


def _content_field(fields: dict[str, Any]) -> str:
    return next((name for name in _CONTENT_FIELDS if fields.get(name) not in (None, "")), "content")


def _with_parts(role: str, fields: dict[str, Any], name: str, *, only_content: bool = False) -> ChatMessage:
    content = fields.get(name)
    places: list[tuple[Any, Any]] = [] if content is None else [(fields, name)]
    if isinstance(content, list | tuple):
        places = [(content, at) for at in range(len(content))]
    spans: list[Span] = []
    results: list[list[Span]] = []
    thoughts = [fields[key] for key in _REASONING_FIELDS if isinstance(fields.get(key), str)]
    reasoning = [] if only_content else thoughts[:1]
    calls: list[ToolCall] = []
    others: list[Any] = []
    is_refusal = bool(fields.get("refusal"))
    if isinstance(audio := fields.get("audio"), dict) and isinstance(audio.get("transcript"), str):
        spans.append(Span(audio["transcript"], audio, "transcript"))
    elif audio:
        others.append(audio)
    for holder, key in places:
        part = holder[key]
        if isinstance(part, str | int | float):
            spans.append(Span(str(part), holder, key))
        elif not isinstance(part, dict):
            others += [] if part is None else [part]
        elif (kind := _part_kind(part)) == "text":
            spans += (found := _texts_in(part))
            others += [] if found else [part]
            is_refusal |= part.get("type") == "refusal"
        elif kind == "reasoning":
            reasoning += [span.text for span in _texts_in(part)]
        elif kind == "call":
            calls.append(tool_call(part))
        elif kind == "result":
            results.append(_texts_in(part))
        else:
            others.append(part)
    # LangChain lists the calls among the parts once more.
    calls = [] if only_content else calls_in(fields) or calls
    # Anthropic, Bedrock and Gemini send a tool's result in the user's name.
    if role in (USER, TOOL) and results and not spans:
        role, spans = TOOL, [span for result in results for span in result]
    return ChatMessage(role, spans, fields, "\n".join(reasoning), tuple(calls), tuple(others), is_refusal)


def is_attachment(part: Any) -> bool:
    """Whether the text beside this part is all that the model says."""
    if not isinstance(part, dict):
        return False
    kinds = [part["type"]] if part.get("type") else [key for key, value in part.items() if value is not None]
    is_sound = any(
        isinstance(value, dict) and str(value.get("mimeType") or value.get("mime_type")).startswith(("audio", "video"))
        for value in part.values()
    )
    return not is_sound and _ATTACHMENTS.issuperset(map(_plain, kinds))


def _plain(name: object) -> str:
    return str(name).lower().replace("_", "").replace("-", "")


def _is_part(given: Any) -> bool:
    """Whether it is a message's part, not an application's object: it has a `type`, or only a part's one field."""
    if not isinstance(given, dict):
        return False
    return isinstance(given.get("type"), str) or (
        _part_kind(given) != "other" and len(given.keys() - {"thought", "thoughtSignature"}) == 1
    )


def _part_kind(part: dict[str, Any]) -> str:
    if (given := part.get("type")) is None:
        keys = (_plain(key) for key, value in part.items() if value is not None)
        name = next((key for key in keys if key in _KEYED_PARTS), "")
    else:
        name = _plain(given)
    if name in _REASONING_PARTS or (name == "text" and part.get("thought") is True):
        return "reasoning"
    if name in _TEXT_PARTS:
        return "text"
    # The Responses API and Anthropic have a kind of call and of result for each built-in tool.
    if name in _RESULT_PARTS or name.endswith(("calloutput", "toolresult")):
        return "result"
    if "call_id" in part and name.endswith("result"):
        return "result"
    if name in _CALL_PARTS or str(given).endswith("_call"):
        return "call"
    # An application may use these words for types of its own.
    is_an_item = not part.keys().isdisjoint(("signature", "summary", "call_id", "server_label"))
    return _OTHER_KINDS.get(str(given), "other") if is_an_item else "other"


def _texts_in(part: Any, depth: int = 4) -> list[Span]:
    if isinstance(part, list) and depth:
        return [span for item in part for span in _texts_in(item, depth - 1)]
    if not isinstance(part, dict) or not depth:
        return []
    for name in _TEXT_FIELDS:
        if isinstance(value := part.get(name), str):
            return [Span(value, part, name)]
        if value and (found := _texts_in(value, depth - 1)):
            return found
    return []


def calls_in(fields: dict[str, Any]) -> list[ToolCall]:
    extra = fields.get("additional_kwargs")
    for holder in (fields, extra if isinstance(extra, dict) else {}):
        if given := [holder[name] for name in _CALL_FIELDS if holder.get(name)]:
            return [tool_call(call) for calls in given for call in (calls if isinstance(calls, list) else [calls])]
    return []


def tool_call(given: Any) -> ToolCall:
    """A call in any provider's form. Arguments that are a string of JSON are parsed."""
    if not isinstance(given, dict):
        return ToolCall(name="", arguments=str(given))
    wrappers = ("function", "custom", "functionCall", "function_call", "toolUse")
    call = next((given[name] for name in wrappers if isinstance(given.get(name), dict)), given)
    arguments = next((call[key] for key in ("arguments", "input", "args", "parameters") if key in call), None)
    if isinstance(arguments, str) and (found := parsed(arguments)) is not None:
        arguments = found
    return ToolCall(name=str(call.get("name") or call.get("tool_name") or call.get("type") or ""), arguments=arguments)
