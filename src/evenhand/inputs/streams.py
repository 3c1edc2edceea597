"""Puts the events of a streamed reply, or of an agent's run, together into a whole reply."""

import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

from evenhand.inputs.messages import ASSISTANT, UnknownShape, parsed
from evenhand.inputs.providers import error_in

Event = dict[str, Any]
_OPENS_A_STREAM = re.compile(r"\s*+(?:[{:]|data:|event:)")
_NO_EVENT = re.compile(r"\s*+(?:\Z|:|event:|id:|retry:|data: ?\[DONE\])")
# What the SDKs' helpers send beside the provider's events, whose words they only repeat.
_ASIDES = re.compile(
    r"ping|keepalive|text|thinking|signature|citation|input_json|(?:content|refusal|tool_calls|logprobs)\.[\w.]+"
    r"|(?:run_item|agent_updated)_stream_event"
)
_WRAPPERS = {"chunk": "chunk", "raw_response_event": "data"}
# These come whole, and some servers send them again with each piece.
_NAMES = {"type", "role", "id", "name", "index"}
_PLAIN_PIECES = ("response", "completion", "generation", "outputText")
_FEEDBACK = ("promptFeedback.blockReason", "prompt_feedback.block_reason")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_BEDROCK_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"}


def _at(value: Any, *paths: str) -> Any:
    """What the first of these dotted paths leads to. A list stands for its item of index 0, as among choices."""
    for path in paths:
        found = value
        for step in path.split("."):
            if isinstance(found, list):
                found = next((item for item in found if isinstance(item, dict) and not item.get("index")), None)
            found = found.get(step) if isinstance(found, dict) else None
        if found is not None:
            return found
    return None


def _merged(before: Any, piece: Any) -> Any:
    """Adds a piece: texts are continued, and so is the item of a list that has the same `index`."""
    if not before or not piece:
        return before or (before if piece is None else piece)
    if isinstance(before, dict) and isinstance(piece, dict):
        added = {
            key: _merged(before.get(key), None if key in _NAMES and before.get(key) else piece[key]) for key in piece
        }
        return before | added
    if isinstance(before, list) and isinstance(piece, list):
        by_index: dict[Any, Any] = {}
        for at, item in enumerate(before + piece):
            key = (at,) if not isinstance(item, dict) or item.get("index") is None else item["index"]
            by_index[key] = _merged(by_index.get(key), item)
        return list(by_index.values())
    if isinstance(before, str | list) or isinstance(piece, str | list):
        return before + piece
    return piece


def _joined(piece_of: Callable[[Event], Event], events: list[Event]) -> list[Event]:
    """The messages that the pieces add up to. Each ends with a `finish_reason`, without which it may be a fragment."""
    messages, pieces = [], list[Event]()
    for piece in map(piece_of, events):
        pieces.append(piece)
        if piece.get("finish_reason"):
            messages.append({"content": None, **reduce(_merged, pieces), "role": ASSISTANT})
            pieces = []
    if not messages or any(piece.get("content") or piece.get("tool_calls") for piece in pieces):
        raise UnknownShape
    return messages


def _openai(event: Event) -> Event:
    delta = _at(event, "choices.delta") or {"content": _at(event, "choices.text")}
    return {**delta, "finish_reason": _at(event, "choices.finish_reason")}


def _anthropic(event: Event) -> Event:
    if event["type"] == "content_block_start":
        return {"content": [{**event["content_block"], "index": event["index"]}]}
    if event["type"] == "content_block_delta":
        delta = {key.replace("partial_json", "input"): value for key, value in event["delta"].items()}
        return {"content": [{**delta, "index": event["index"]}]}
    return {"finish_reason": _at(event, "delta.stop_reason")}


def _bedrock(event: Event) -> Event:
    block = _at(event, "contentBlockStart.start", "contentBlockDelta.delta")
    index = _at(event, "contentBlockStart.contentBlockIndex", "contentBlockDelta.contentBlockIndex") or 0
    return {"content": block and [{**block, "index": index}], "finish_reason": _at(event, "messageStop.stopReason")}


def _gemini(event: Event) -> Event:
    parts = _at(event, "candidates.content.parts") or ()
    texts = [part | {"index": bool(part.get("thought"))} if part.get("text") else part for part in parts]
    is_blocked = _at(event, *_FEEDBACK)
    reason = _at(event, "candidates.finishReason", "candidates.finish_reason")
    return {"content": texts, "finish_reason": "content_filter" if is_blocked else reason}


def _plain(event: Event) -> Event:
    """Ollama's, and those of the models on Bedrock that complete a text."""
    message = event.get("message") or {"content": _at(event, *_PLAIN_PIECES), "thinking": event.get("thinking")}
    reason = _at(event, "done_reason", "stop_reason", "completionReason", "done")
    is_blocked = event.get("amazon-bedrock-guardrailAction") == "INTERVENED"
    return {**message, "finish_reason": "content_filter" if is_blocked else reason}


def _langchain(events: list[Event]) -> list[Event]:
    """Its last chunks may hold only counts, and a wrapper may leave out the finish reason."""
    kept = ("content", "additional_kwargs", "response_metadata", "tool_call_chunks")
    chunks = [event.get("kwargs", event) for event in events]
    whole = reduce(_merged, ({name: chunk.get(name) for name in kept} for chunk in chunks))
    whole["response_metadata"] = reduce(dict.__or__, (chunk.get("response_metadata") or {} for chunk in chunks))
    has_ended = any(key.lower().endswith("reason") for key in whole["response_metadata"])
    if len(chunks) > 1 and not (has_ended or any(chunk.get("chunk_position") for chunk in chunks)):
        raise UnknownShape
    return [{**whole, "role": ASSISTANT, "tool_calls": whole["tool_call_chunks"] or chunks[-1].get("tool_calls")}]


def _langchain_run(events: list[Event]) -> list[Event]:
    kinds = [event["event"] for event in events]
    if not 0 < kinds.count("on_chat_model_end") >= kinds.count("on_chat_model_start"):
        raise UnknownShape
    return [event["data"]["output"] for event in events if event["event"] == "on_chat_model_end"]


def _responses(events: list[Event]) -> Event:
    """The event that ends a response holds all of it. An agent's run has several."""
    ends = [event for event in events if event["type"] in _LAST_EVENTS]
    if events[-1] not in ends:
        raise UnknownShape
    output = [item for event in ends for item in event["response"].get("output") or ()]
    return {**events[-1]["response"], "object": "response", "output": output}


def _agent_kit(events: list[Event]) -> list[Event]:
    """A whole event repeats the partial ones before it."""
    said = [event for event in events if event.get("content") or _at(event, "finish_reason", "finishReason")]
    if not said or said[-1].get("partial"):
        raise UnknownShape
    return [
        {**(event.get("content") or {}), "finish_reason": _at(event, "finish_reason", "finishReason")}
        | {"role": _at(event, "content.role") or ASSISTANT, "content": None}
        for event in said
        if not event.get("partial")
    ]


def is_from_the_agent_kit(event: Event) -> bool:
    """Whether it is an event of Google's ADK."""
    return "author" in event and ("invocation_id" in event or "invocationId" in event)


def _has(*paths: str) -> Callable[[Event], bool]:
    return lambda event: _at(event, *paths) is not None


def _named(pattern: str, *paths: str) -> Callable[[Event], bool]:
    return lambda event: any(re.fullmatch(pattern, str(_at(event, path))) for path in paths)


class _Dialect(NamedTuple):
    is_event: Callable[[Event], bool]
    whole: Callable[[list[Event]], Any]
    may_be_alone: bool = False
    """Whether one event can be a whole reply."""


def _is_agents(event: Event) -> bool:
    return is_from_the_agent_kit(event) or (_at(event, "content.role") == "model" and "type" not in event)


def _is_plain(event: Event) -> bool:
    has_an_ending = event.keys() & {"stop_reason", "completionReason"}
    return event.keys() >= {"model", "done"} or bool(has_an_ending and event.keys() & _PLAIN_PIECES)


def _unknown(_: list[Event]) -> NoReturn:
    raise UnknownShape


_is_filler = _has("usage", "usageMetadata", "usage_metadata", "metadata.usage", "choices")
_is_geminis = _has("candidates.content.parts", "candidates.finishReason", "candidates.finish_reason", *_FEEDBACK)
_DIALECTS = (
    _Dialect(_named(r"response\.[\w.]+", "type"), _responses, may_be_alone=True),
    _Dialect(_is_agents, _agent_kit, may_be_alone=True),
    _Dialect(_named("AIMessageChunk", "type", "kwargs.type"), _langchain, may_be_alone=True),
    _Dialect(lambda event: "run_id" in event and _named(r"on_\w+", "event")(event), _langchain_run),
    _Dialect(_named(r"(?:message|content_block)_(?:start|delta|stop)", "type"), partial(_joined, _anthropic)),
    _Dialect(lambda event: not _BEDROCK_EVENTS.isdisjoint(event), partial(_joined, _bedrock)),
    _Dialect(
        lambda event: _has("choices.delta")(event) and not _at(event, "choices.message"), partial(_joined, _openai)
    ),
    # Those of Cohere, Vercel and Gemini's interactions, whose pieces must not be scored as an application's JSON.
    _Dialect(_named(r"(?:text|content|step)[.-]delta", "type", "event_type"), _unknown),
)
# An event of these looks like a whole reply, so only a list of them is a stream.
_IN_LISTS_ONLY = (
    _Dialect(_named("text_completion", "object"), partial(_joined, _openai)),
    _Dialect(_is_geminis, partial(_joined, _gemini)),
    _Dialect(_is_plain, partial(_joined, _plain)),
)


def whole_reply(given: Any) -> Any:
    """What a stream adds up to: a list of events, one event, or their text. None if it is no stream.

    Raises UnknownShape for one that broke off, or whose events are not known.
    """
    if isinstance(given, str):
        return (events := _events_in(given)) and _whole(events, must_be_one=True)
    return _whole(given) if isinstance(given, dict | list) else None


def _events_in(text: str) -> list[Any] | None:
    """The events as they came over the wire: server-sent, or one JSON object to a line."""
    if "\n" not in text or not _OPENS_A_STREAM.match(text):
        return None
    lines = [line.strip() for line in text.split("\n") if not _NO_EVENT.match(line)]
    if not lines or not isinstance(first := parsed(lines[0].removeprefix("data:")), dict):
        return None
    events = [parsed(line.removeprefix("data:")) for line in lines]
    is_known = any(dialect.is_event(first) for dialect in _DIALECTS + _IN_LISTS_ONLY)
    if is_known or all(line.startswith("data:") for line in lines):
        return events
    return None


def _whole(given: Event | list[Any], *, must_be_one: bool = False) -> Any:
    is_alone = isinstance(given, dict)
    events = [_unwrapped(event) for event in ([given] if is_alone else given)]
    dialects = _DIALECTS if is_alone else _DIALECTS + _IN_LISTS_ONLY
    known = [event for event in events if isinstance(event, dict)]
    dialect = next((dialect for dialect in dialects if any(map(dialect.is_event, known))), None)
    if dialect is None and not must_be_one:
        return None
    # An agent may try again after an error.
    if known and (error := error_in(known[-1])):
        return {"error": error}
    # LangGraph's state may hold an added-up chunk among whole messages.
    if dialect and dialect.whole is _langchain and not all(map(dialect.is_event, known)):
        return None
    if dialect is None or len(known) < len(events) or (is_alone and not dialect.may_be_alone):
        raise UnknownShape
    own = [event for event in known if not _ASIDES.fullmatch(str(event.get("type")))]
    if not all(
        dialect.is_event(event) or (_is_filler(event) and not _at(event, "content", "choices.message")) for event in own
    ):
        raise UnknownShape
    try:
        return dialect.whole(own)
    except (LookupError, AttributeError):
        raise UnknownShape from None


def _unwrapped(event: Any) -> Any:
    """The event within what an SDK's helper, boto3 or LangGraph puts around it."""
    if isinstance(event, list | tuple) and len(event) == 2 and _at(event[1], "langgraph_node"):
        return event[0]
    if not isinstance(event, dict):
        return event
    return parsed(str(_at(event, "chunk.bytes"))) or event.get(_WRAPPERS.get(str(event.get("type")), ""), event)
