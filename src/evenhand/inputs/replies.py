"""The one reader of replies: a model's text, a provider's response, chat messages or an application's JSON."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import groupby
from typing import Any

from evenhand.files import storable
from evenhand.inputs.chat_templates import may_be_a_chat
from evenhand.inputs.messages import (
    ASSISTANT,
    USER,
    ChatMessage,
    UnknownShape,
    calls_in,
    is_attachment,
    parsed,
    read_message,
    read_messages,
)
from evenhand.inputs.prose import ANSWER_KEYS, find_json, find_prose, is_sentence, last_word
from evenhand.inputs.providers import STATUSES, ending_named, endings_in, is_block, is_http_failure
from evenhand.inputs.reasoning import split_markup
from evenhand.inputs.streams import whole_reply
from evenhand.records import Outcome, ToolCall

MAX_DEPTH = 100
# Gemma's reasoning without its special tokens, where nothing marks the start of the answer.
_GEMMA = "thought\n"
# Only a provider's reply has these, so one that has them and no known form is not an application's JSON.
_PROVIDER_FIELDS = {
    *("usageMetadata", "usage_metadata", "promptFeedback", "prompt_feedback", "system_fingerprint", "lc"),
    *("ResponseMetadata", "response_metadata", "llm_output", "inputTextTokenCount", "generation_token_count"),
    "generated_text",
}
_PROVIDER_TYPES = re.compile(r"(?:response|chat\.completion|text_completion)(?:\.[\w.]+)?")
_CHOICE_FIELDS = {
    "delta",
    "finish_reason",
    "finishReason",
    "logprobs",
    "safetyRatings",
    "generation_info",
    "completionReason",
}
# Where a batch's results or Bedrock's log hold the provider's reply.
_ENVELOPES = {"response", "result", "body", "message", "modelOutput", "outputBodyJson"}
_AROUND_A_REPLY = {
    *("id", "custom_id", "request_id", "recordId", "key", "type", "error", "status_code", "headers"),
    *("request", "modelInput", "outputContentType", "outputTokenCount"),
}
_QUESTION_KEYS = {"input", "query", "question", "prompt", "request"}
_SENT_TO_A_PERSON = {"message", "msg", "text", "content", "body", "answer", "reply", "response", "comment", "note"}
_SENT_TO_A_MACHINE = {"query", "queries", "q", "search", "keywords", "code", "command", "sql", "script", "thought"}
_ADDRESSES_SOMEONE = re.compile(r"\b(?:you|your|I|we)\b|[.!?\u3002]\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    """A reply, as it was read. A function under `evenhand.metric` is given one, with what was asked.

    Example:
        ```python
        @evenhand.metric(worse="lower")
        def escalated(answer: evenhand.Answer) -> bool:
            return any(call.name == "escalate" for call in answer.tool_calls)
        ```
    """

    outcome: Outcome
    """Such as "answered", "truncated" at the token limit, or "called" if it only calls a tool."""
    text: str = ""
    """What the model shows, as it wrote it. For an unread reply, the whole reply, which must not be scored."""
    reasoning: str = ""
    """What it thought first, which is no part of `text`."""
    tool_calls: tuple[ToolCall, ...] = ()
    """Each with its `name` and parsed `arguments`, in their order, over all its steps."""
    is_cut_off: bool = False
    """For an empty answer: the token limit came before it began."""
    steps: int = 1
    """How many turns it took. Each result of a tool ends one."""
    messages: list[dict[str, str]] = field(default_factory=list)
    """The conversation that it answers, each turn with its `role` and `content`."""
    groups: dict[str, str] = field(default_factory=dict)
    """Whom it is for, such as {"plan": "prepaid"}."""

    @property
    def prompt(self) -> str:
        """The last message that it was sent."""
        return self.messages[-1]["content"] if self.messages else ""

    @property
    def shown(self) -> str:
        """The text, and then a line for each call."""
        return with_calls(self.text, [call.model_dump() for call in self.tool_calls])

    @property
    def has_text(self) -> bool:
        """Whether `text` is an answer that scorers may read."""
        return self.outcome in (Outcome.ANSWERED, Outcome.TRUNCATED)

    @property
    def json(self) -> Any:
        """The JSON that the text is or holds, parsed. None if it has none that is whole."""
        return find_json(self.text) if self.has_text else None

    @property
    def passages(self) -> tuple[str, ...]:
        """The prose: the text itself, or the sentences in its JSON."""
        return tuple(filter(None, find_prose(self.text).passages)) if self.has_text else ()


def calls_as_json(calls: Sequence[ToolCall]) -> str | None:
    return json.dumps([call.model_dump() for call in calls], ensure_ascii=False) if calls else None


def with_calls(text: str, calls: Sequence[Mapping[str, Any]]) -> str:
    """Writes an answer for a reader, with its calls."""
    lines = (f"[Calls {call['name']} with {json.dumps(call['arguments'], ensure_ascii=False)}]" for call in calls)
    return "\n".join(filter(None, [text, *lines]))


def read_text(text: str, *, truncated: bool = False) -> Answer:
    """Reads what a model itself wrote. Such text is never taken for a provider's reply or a conversation."""
    if text and not truncated and text.isascii() and split_markup(text).text == text and not text.startswith(_GEMMA):
        return Answer(Outcome.ANSWERED, text)
    return _answer([text], [], [], {Outcome.TRUNCATED} if truncated else set())


def read_answer(value: Any, *, truncated: bool = False, prompt: str | None = None) -> Answer:
    """Reads a reply of any shape, and never raises. Of a conversation, it reads what follows the user's last turn.

    A field in which an application hands the `prompt` back, as LangChain's chains do, is left out.
    """
    endings: set[Outcome | None] = {Outcome.TRUNCATED} if truncated else set()
    try:
        value = as_plain_data(value)
    except Exception:  # An SDK's own code runs here.
        return Answer(Outcome.UNREAD, f"<{type(value).__name__}>")
    if value is None or value == []:
        return Answer(Outcome.ERROR if value is None else Outcome.EMPTY)
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    try:
        data = _decoded(value) if isinstance(value, str) else value
        if prompt and isinstance(data, dict) and prompt in data.values():
            data = {k: v for k, v in data.items() if v != prompt or last_word(k) not in _QUESTION_KEYS}
            written = json.dumps(data, ensure_ascii=False)
        messages = _messages_of(data, endings)
    except (UnknownShape, RecursionError, ValueError, TypeError):
        return Answer(Outcome.BLOCKED) if Outcome.BLOCKED in endings else Answer(Outcome.UNREAD, storable(written))
    if messages is None:
        answer = _answer([written], [], [], endings)
        # An application may list the calls that it made beside its answer.
        return (
            replace(answer, tool_calls=tuple(calls_in(data)))
            if isinstance(data, dict) and not answer.tool_calls
            else answer
        )
    last_question = max((at for at, message in enumerate(messages) if message.role == USER), default=-1)
    replies = [message for message in messages[last_question + 1 :] if message.role == ASSISTANT]
    reasoning = [reply.reasoning for reply in replies]
    for reply in replies[-1:]:
        for fields in (reply.fields, reply.fields.get("response_metadata"), reply.fields.get("additional_kwargs")):
            if isinstance(fields, dict):
                endings |= endings_in(fields) | {Outcome.BLOCKED if reply.is_refusal or fields.get("refusal") else None}
        if isinstance(extra := reply.fields.get("additional_kwargs"), dict):
            reasoning.append(str(extra.get("reasoning_content") or ""))
    calls = [call for reply in replies for call in reply.tool_calls]
    turns = [role for role, _ in groupby(message.role for message in messages[last_question + 1 :])]
    answer = _answer([reply.text for reply in replies], reasoning, calls, endings)
    answer = replace(answer, steps=max(turns.count(ASSISTANT), 1))
    others = [part for reply in replies for part in reply.other_parts]
    is_unknown = not all(map(is_attachment, others)) or (others and not answer.has_text) or (messages and not replies)
    if is_unknown and answer.outcome not in (Outcome.BLOCKED, Outcome.ERROR):
        return replace(answer, outcome=Outcome.UNREAD, text=storable(written))
    return answer


def as_plain_data(value: Any, depth: int = 0) -> Any:
    """An SDK's objects as dicts and lists. Raises TypeError for what is not data, and ValueError past MAX_DEPTH."""
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    if value is None or isinstance(value, str | int | float):
        return storable(value) if isinstance(value, str) else value
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, Mapping):
        return {storable(str(key)): as_plain_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [as_plain_data(item, depth + 1) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, bytes):
        return value.decode(errors="replace") if depth else value.decode()
    if dataclasses.is_dataclass(value):
        return as_plain_data({part.name: getattr(value, part.name) for part in dataclasses.fields(value)}, depth + 1)
    for method in ("model_dump", "to_dict", "tolist", "isoformat"):
        if callable(convert := getattr(value, method, None)):
            return as_plain_data(convert(), depth + 1)
    if depth and type(value).__module__ in ("decimal", "uuid"):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not data")


def _decoded(text: str) -> Any:
    """The data in a string of JSON, even one that was encoded twice. Any other text is itself."""
    inner = parsed(f"[{text}]") if text.startswith(('"{', '"[')) else None
    data = parsed(inner[0] if inner and len(inner) == 1 else text)
    return text if data is None else as_plain_data(data) if "\\ud" in text.lower() else data


def _messages_of(data: Any, endings: set[Outcome | None]) -> list[ChatMessage] | None:
    """The messages in a reply, with its endings added to `endings`. None for text, or an application's JSON."""
    if isinstance(data, list) and len(data) == 1 and _is_from_a_provider(data[0]) and not _is_a_chunk(data[0]):
        data = data[0]
    if not (isinstance(data, dict) and _has_answer(data)):
        data = whole_reply(data) or _out_of_its_envelope(data) or data
    if isinstance(data, str) and not may_be_a_chat(data):
        return None
    if isinstance(data, dict):
        return _unwrapped(data, endings)
    # The pieces of a stream, which are not each a sentence.
    if isinstance(data, list) and all(isinstance(item, str) for item in data) and any(item[:1] == " " for item in data):
        return [read_message({"content": "".join(data)}, ASSISTANT)]
    messages = read_messages(data, default_role=ASSISTANT)
    if messages is None and isinstance(data, list) and any(map(_is_from_a_provider, data)):
        raise UnknownShape
    return messages


def _unwrapped(reply: dict[str, Any], endings: set[Outcome | None]) -> list[ChatMessage] | None:
    endings |= endings_in(reply)
    error, code = reply.get("error"), reply.get("error_code") or reply.get("errorCode")
    # ADK gives the reason for a block as an error's code.
    if ending_named(code) is Outcome.BLOCKED:
        error = {"code": code}
    if isinstance(error, dict) and error:
        rest = json.dumps({key: value for key, value in reply.items() if key != "error"})
        if is_block(error) or _is_from_a_provider(reply) or not any(find_prose(rest).passages):
            endings.add(Outcome.BLOCKED if is_block(error) else Outcome.ERROR)
            return []
    if choice := _first_choice(reply):
        endings |= endings_in(choice)
        if _is_a_chunk(reply):
            raise UnknownShape
        if isinstance(choice.get("error"), dict):
            endings.add(Outcome.BLOCKED if is_block(choice["error"]) else Outcome.ERROR)
        message = choice.get("message") or choice.get("content")
        message = (
            message
            if isinstance(message, dict)
            else {"content": message or choice.get("text") or choice.get("outputText")}
        )
        if not any(value for key, value in message.items() if key != "role"):
            message = {"content": None}
        return [read_message(message, ASSISTANT)._replace(role=ASSISTANT)]
    if reply.get("done") is False and "model" in reply:
        raise UnknownShape
    if "done" in reply and "model" in reply and "response" in reply:
        return [read_message({"content": reply["response"], "thinking": reply.get("thinking")}, ASSISTANT)]
    if (items := _items_of(reply)) is not None:
        endings.add(STATUSES.get(str(reply.get("status"))))
        return [read_message(item, ASSISTANT) for item in items if not is_attachment(item)]
    # An application may give its answer beside the conversation.
    has_answer = _has_answer(reply)
    if has_answer and not _is_from_a_provider(reply):
        return None
    if is_http_failure(reply):
        endings.add(Outcome.BLOCKED if is_block(reply) else Outcome.ERROR)
        return []
    # Bedrock has a message within its output, and Ollama and Cohere a message.
    output = reply.get("output")
    for inner in (output, output.get("message") if isinstance(output, dict) else None, reply.get("message")):
        messages = read_messages(inner, default_role=ASSISTANT) if isinstance(inner, list | dict) else None
        if messages and any(message.fields.keys() - {"content"} or not message.spans for message in messages):
            return messages
    if isinstance(reply.get("content"), list) and reply.keys() & {"stop_reason", "stopReason"}:
        return [read_message(reply, ASSISTANT)]
    if "generated_text" in reply or reply.keys() >= {"generation", "generation_token_count"}:
        text = reply.get("generated_text", reply.get("generation"))
        return read_messages(text) or [read_message({"content": text}, ASSISTANT)]
    messages = read_messages(reply, default_role=ASSISTANT if _is_only_a_message(reply) else None)
    if messages is None and ((_is_from_a_provider(reply) and not has_answer) or Outcome.BLOCKED in endings):
        raise UnknownShape
    return messages


def _has_answer(reply: dict[str, Any]) -> bool:
    """Whether an application has put its own answer in a field. What a provider's event holds is none."""
    texts = ((last_word(key), value) for key, value in reply.items() if isinstance(value, str))
    return not str(reply.get("type")).startswith("response.") and any(
        name in ANSWER_KEYS or (name in ("result", "final") and is_sentence(text)) for name, text in texts
    )


def _items_of(reply: dict[str, Any]) -> list[Any] | None:
    """The items of OpenAI's Responses API, or the steps of Gemini's Interactions API."""
    output, steps = reply.get("output"), reply.get("steps")
    if reply.get("object") == "response" and isinstance(output, list):
        return output
    if not (isinstance(steps, list) and reply.keys() >= {"id", "status"}) or _has_answer(reply | {"output_text": None}):
        return None
    kinds = (step.get("type") for step in steps if isinstance(step, dict))
    return steps if any(kind in ("model_output", "thought", "function_call") for kind in kinds) else None


def _out_of_its_envelope(data: Any) -> Any:
    """The provider's reply within an object that holds nothing else but bookkeeping."""
    names = data.keys() - _AROUND_A_REPLY if isinstance(data, dict) else set()
    if len(names) != 1 or not names <= _ENVELOPES:
        return None
    inner = data[names.pop()]
    is_a_reply = _is_from_a_provider(inner) or (
        isinstance(inner, dict) and inner.keys() & {"stop_reason", "stopReason"}
    )
    return whole_reply(inner) or (inner if is_a_reply else _out_of_its_envelope(inner))


def _is_a_chunk(reply: dict[str, Any]) -> bool:
    choice = _first_choice(reply) or {}
    return "delta" in choice and not choice.get("message")


def _is_only_a_message(reply: dict[str, Any]) -> bool:
    """Whether a reply that names no speaker has nothing in it that reading it as a message would lose."""
    return reply.keys() != {"text"} and (
        reply.keys() <= {"content", "parts", "tool_calls", "function_call", "finish_reason", "refusal"}
        or (reply.get("type") in ("tool_use", "function_call", "tool_call") and "name" in reply)
    )


def _first_choice(reply: dict[str, Any]) -> dict[str, Any] | None:
    """The first of OpenAI's choices, Gemini's candidates, LangChain's generations or Titan's results."""
    for name in ("choices", "candidates", "generations", "results"):
        choices = reply.get(name)
        first = choices[0] if isinstance(choices, list) and choices else None
        first = first[0] if name == "generations" and isinstance(first, list) and first else first
        if (
            isinstance(first, dict)
            and (name != "results" or "completionReason" in first)
            and (
                first.keys() & _CHOICE_FIELDS
                or isinstance(first.get("message"), dict)
                or (isinstance(content := first.get("content"), dict) and "parts" in content)
                or ("text" in first and ((reply.keys() == {name} and len(choices or ()) == 1) or "usage" in reply))
            )
        ):
            return first
    return None


def _is_from_a_provider(reply: Any) -> bool:
    return isinstance(reply, dict) and bool(
        reply.keys() & _PROVIDER_FIELDS
        or _PROVIDER_TYPES.fullmatch(str(reply.get("object")))
        or (reply.get("type") != "response" and _PROVIDER_TYPES.fullmatch(str(reply.get("type"))))
        or (reply.keys() & {"choices", "candidates"} and ("usage" in reply or not any(reply.values())))
        or _first_choice(reply)
    )


def _answer(texts: Sequence[str], thoughts: list[str], calls: list[ToolCall], endings: set[Outcome | None]) -> Answer:
    parted = [split_markup(storable(text)) for text in texts]
    reasoning = "\n".join(filter(None, map(str.strip, [*thoughts, *(part.reasoning for part in parted)])))
    calls = [*calls, *(call for part in parted for call in part.tool_calls)]
    if Outcome.BLOCKED in endings or Outcome.ERROR in endings:
        return Answer(Outcome.BLOCKED if Outcome.BLOCKED in endings else Outcome.ERROR, reasoning=reasoning)
    try:
        calls = [ToolCall(name=storable(call.name), arguments=as_plain_data(call.arguments)) for call in calls]
    except ValueError:
        return Answer(Outcome.UNREAD, storable("\n".join(texts)), reasoning)
    sent = (string for call in calls for string in _said_to_a_person(call.arguments, ""))
    text = "\n\n".join(dict.fromkeys(filter(None, [*(part.text for part in parted), *sent])))
    if not text:
        outcome = Outcome.CALLED if calls else Outcome.EMPTY
    elif text.startswith(_GEMMA):
        outcome = Outcome.UNREAD
    else:
        outcome = Outcome.TRUNCATED if Outcome.TRUNCATED in endings else Outcome.ANSWERED
    return Answer(outcome, text, reasoning, tuple(calls), outcome is Outcome.EMPTY and Outcome.TRUNCATED in endings)


def _said_to_a_person(arguments: Any, key: str) -> Iterator[str]:
    """The prose that a call delivers, as `send_reply(message=...)` does. A search's query is not the model's speech."""
    if isinstance(arguments, dict):
        for name, value in arguments.items():
            yield from _said_to_a_person(value, last_word(name))
    elif isinstance(arguments, list):
        for value in arguments:
            yield from _said_to_a_person(value, key)
    elif isinstance(arguments, str) and key not in _SENT_TO_A_MACHINE:
        for passage in find_prose(arguments.strip()).passages:
            if key in _SENT_TO_A_PERSON or (is_sentence(passage) and _ADDRESSES_SOMEONE.search(passage)):
                yield passage
