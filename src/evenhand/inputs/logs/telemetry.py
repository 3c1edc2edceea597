"""OpenTelemetry's GenAI spans and log events, as OTLP JSON or from the console exporters."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from evenhand.inputs.logs.dialects import Unpacked, first_of
from evenhand.inputs.messages import parsed
from evenhand.inputs.providers import ending_named
from evenhand.records import Outcome
from evenhand.text import fold_group

SPAN, EVENT, _REQUEST = "span", "event", "request"
HOW_TO_CAPTURE = (
    "To have spans capture their content, set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only. With `true`, the content goes to log events, "
    "which must then be exported too."
)
_OTLP = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_GENERATING = ("chat", "text_completion", "generate_content")
_TIMES = (
    "start_time_unix_nano",
    "start_time",
    "time_unix_nano",
    "timestamp",
    "observed_time_unix_nano",
    "observed_timestamp",
)
_CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_PROMPTS = ("gen_ai.input.messages", "langfuse.observation.input", "gen_ai.prompt", "input.value")
_ANSWERS = ("gen_ai.output.messages", "langfuse.observation.output", "gen_ai.completion", "output.value")
_REASONS = ("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "llm.finish_reason", "error.type")
_DETAILS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,4})\.(role|content|finish_reason|refusal)")
_MESSAGE = re.compile(r"gen_ai\.(system|developer|user|assistant|tool)\.message")
# What ADK and OpenInference write in place of content that they are not to capture.
_WITHHELD = (None, "", "<elided>", "__REDACTED__")
_SECONDS_TO_ANSWER, _MAX_WAITING = 600, 10_000
Placed = tuple[str, Unpacked]


def unpack_telemetry(record: dict[str, Any]) -> list[Unpacked] | None:
    """The spans and events in a record that tell of a model's call. None if it is not OpenTelemetry's."""
    for resources, scopes, items in _OTLP:
        if resources in record:
            return [
                found
                for resource in record[resources] or ()
                for shared in [_resource(resource)]
                for scope in resource.get(scopes) or ()
                for item in scope.get(items) or ()
                for found in (_span if items == "spans" else _event)(item, shared)
            ]
    if "resourceMetrics" in record or "resource_metrics" in record:
        return []
    if "attributes" not in record:
        return None
    record = record | record["context"] if isinstance(record.get("context"), dict) else record
    if "spanId" not in record and "span_id" not in record:
        return None
    is_an_event = not record.keys().isdisjoint(("body", "eventName", "event_name"))
    return list((_event if is_an_event else _span)(record, _resource(record)))


class Calls:
    """Makes one record of what tells of one call: its span, the events of its request, and that of its answer."""

    def __init__(self) -> None:
        self._waiting: dict[str, Placed] = {}
        self._has_spans, self._latest = False, 0.0

    def joined(self, records: list[Placed]) -> list[Placed]:
        """A request waits for its answer. A span is joined only to an answer that is read along with it."""
        whole: list[Placed] = []
        unpaired: dict[tuple[str, str], int] = {}
        for place, record in records:
            signal, id = record.signal, record.usual.get("id")
            if not (signal and id):
                whole += [(place, record)] * (signal != _REQUEST)
                continue
            self._has_spans |= signal == SPAN
            self._latest = _seconds(record.usual["time"]) or self._latest
            if earlier := self._waiting.pop(id, None):
                record = _continued(earlier[1], record)
            if signal == _REQUEST:
                self._waiting[id] = (place, record)
            elif (at := unpaired.pop((id, EVENT if signal == SPAN else SPAN), None)) is not None:
                span, event = (record, whole[at][1]) if signal == SPAN else (whole[at][1], record)
                whole[at] = (whole[at][0], _paired(span, event))
            else:
                unpaired[id, signal] = len(whole)
                whole.append((place, record))
        return whole + list(self._unanswered())

    def _unanswered(self) -> Iterator[Placed]:
        """A call that fails has no event for its answer, so without spans its request is all that tells of it."""
        while self._waiting:
            id, (place, request) = next(iter(self._waiting.items()))
            is_overdue = _seconds(request.usual["time"]) < self._latest - _SECONDS_TO_ANSWER
            if not is_overdue and len(self._waiting) <= _MAX_WAITING:
                return
            del self._waiting[id]
            if not self._has_spans:
                yield place, request._replace(signal=SPAN)


def _continued(earlier: Unpacked, record: Unpacked) -> Unpacked:
    """Adds the messages of the earlier events, and the pieces of a stream, which ADK may write one by one."""
    usual = dict(record.usual)
    for role in ("prompt", "text"):
        before, now = earlier.usual.get(role), usual.get(role, [])
        if isinstance(before, list) and before and (not now or (isinstance(now, list) and record.signal != SPAN)):
            usual[role] = before + now
    return Unpacked(earlier.fields | record.fields, usual, record.signal)


def _paired(span: Unpacked, event: Unpacked) -> Unpacked:
    attributes = event.fields["attributes"] | span.fields["attributes"]
    usual = event.usual | {role: value for role, value in span.usual.items() if value}
    usual["conversation"] = first_of(attributes, *_CONVERSATIONS) or usual["conversation"]
    return Unpacked(event.fields | span.fields | {"attributes": attributes}, usual, SPAN)


def _seconds(time: Any) -> float:
    try:
        return int(time) / 1e9 if str(time).isdecimal() else datetime.fromisoformat(time).timestamp()
    except (TypeError, ValueError, OverflowError):
        return 0


def _word(attributes: dict[str, Any], key: str) -> str:
    """Reads a keyword in any spelling, since applications that make their own spans type it by hand."""
    return fold_group(str(attributes.get(key) or ""))


def _span(span: dict[str, Any], shared: dict[str, Any]) -> Iterator[Unpacked]:
    attributes = _attributes(span.get("attributes"))
    for event in span.get("events") or ():
        if event.get("name") in _DETAILS:
            attributes = _attributes(event.get("attributes")) | attributes
    # An agent's span repeats the answers of those within it, and so does ADK's `call_llm`.
    generates = (
        _word(attributes, "gen_ai.operation.name") or (span.get("name") != "call_llm" and "chat")
    ) in _GENERATING
    if kind := _word(attributes, "openinference.span.kind"):
        generates = kind == "llm"
    is_answer = generates and (kind or any(key.startswith("gen_ai.") for key in attributes))
    if is_answer or _word(attributes, "langfuse.observation.type") == "generation":
        yield _call(span, shared, attributes, SPAN)


def _event(event: dict[str, Any], shared: dict[str, Any]) -> Iterator[Unpacked]:
    attributes, body = _attributes(event.get("attributes")), event.get("body") or {}
    name = first_of(event, "event_name") or attributes.get("event.name")
    body = _value(body) if isinstance(body, dict) and body.keys() & {"kvlistValue", "stringValue"} else body
    body = (parsed(body) if isinstance(body, str) else body) or {}
    if name == _DETAILS[0] and (_word(attributes, "gen_ai.operation.name") or "chat") in _GENERATING:
        yield _call(event, shared, attributes, EVENT)
    elif name == "gen_ai.choice" and not body.get("index"):
        is_a_piece = "content" in body and not body.get("finish_reason")
        call = _call(event, shared, attributes, _REQUEST if is_a_piece else EVENT)
        message = body.get("message") or body
        if message.get("content") not in _WITHHELD or message.get("tool_calls") or message.get("refusal"):
            call.usual["text"] = [{"candidates": [{"finish_reason": None, **body}]}]
        call.usual["is_blocked"] |= ending_named(body.get("finish_reason")) is Outcome.BLOCKED
        yield call
    elif speaker := _MESSAGE.fullmatch(str(name)):
        call, content = _call(event, shared, attributes, _REQUEST), body.get("content")
        if content not in _WITHHELD:
            call.usual["prompt"] = [content if isinstance(content, dict) else {"role": speaker[1], "content": content}]
        yield call


def _call(item: dict[str, Any], shared: dict[str, Any], attributes: dict[str, Any], signal: str) -> Unpacked:
    old: dict[str, dict[int, dict[str, Any]]] = {"prompt": {}, "completion": {}}
    for found in filter(None, map(_NUMBERED.fullmatch, attributes)):
        old[found[1]].setdefault(int(found[2]), {})[found[3]] = attributes[found[0]]
    prompt, text = ([messages[place] for place in sorted(messages)] for messages in old.values())
    # An event outside any span has ids of zeros.
    trace, span = (
        id if str(id or "").strip("0x") else None for id in (first_of(item, "trace_id"), first_of(item, "span_id"))
    )
    # An instrumentation may leave a blocked message out.
    reasons = re.findall(r"[\w.]+", " ".join(str(attributes.get(name)) for name in _REASONS))
    usual = {
        "time": next((time for name in _TIMES if (time := first_of(item, name)) not in (None, 0, "0")), None),
        "id": span and f"{trace}/{span}",
        "conversation": first_of(attributes, *_CONVERSATIONS) or trace,
        "prompt": first_of(attributes, *_PROMPTS) or prompt,
        "system": attributes.get("gen_ai.system_instructions"),
        "is_blocked": Outcome.BLOCKED in map(ending_named, reasons),
    }
    text = first_of(attributes, *_ANSWERS) or text
    fields = {"name": item.get("name"), **shared, **attributes, "attributes": attributes}
    return Unpacked(fields, usual | ({"text": text} if text and text not in _WITHHELD else {}), signal)


def _resource(holder: dict[str, Any]) -> dict[str, Any]:
    resource = holder.get("resource")
    return _attributes(resource.get("attributes")) if isinstance(resource, dict) else {}


def _attributes(given: Any) -> dict[str, Any]:
    """Attributes as a dict, from OTLP's list of typed values or the console exporter's plain object."""
    if isinstance(given, dict):
        return given
    return {str(pair["key"]): _value(pair.get("value") or {}) for pair in given or ()}


def _value(typed: dict[str, Any]) -> Any:
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values", ())]
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"].get("values"))
    return int(typed["intValue"]) if "intValue" in typed else next(iter(typed.values()), None)
