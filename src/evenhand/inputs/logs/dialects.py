"""Records of OpenTelemetry and Langfuse, whose usual fields need no naming. Any other record is left as it is."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from evenhand.inputs.messages import parsed
from evenhand.inputs.providers import ending_named
from evenhand.records import Outcome

MISSING: Any = object()
_GENERATING = ("chat", "text_completion", "generate_content")
_CONVERSATIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_PROMPTS = ("gen_ai.input.messages", "langfuse.observation.input", "gen_ai.prompt")
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,4})\.(role|content|finish_reason|refusal)")


class Unpacked(NamedTuple):
    fields: dict[str, Any]
    usual: dict[str, Any]
    """What the dialect gives for `time`, `text` and so on."""


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    """The name without case or separators, so that sessionId, session_id and "Session ID" are one."""
    return re.sub(r"[\s_\ufeff-]", "", name.casefold())


def find(holder: Any, name: str) -> Any:
    """The value of a field, whose name may lead through objects, lists and JSON text, as `metadata.language` does."""
    if isinstance(holder, str):
        holder = parsed(holder)
    if isinstance(holder, list):
        place, _, rest = name.partition(".")
        is_there = place.isdecimal() and int(place) < len(holder)
        return MISSING if not is_there else find(holder[int(place)], rest) if rest else holder[int(place)]
    if not isinstance(holder, dict):
        return MISSING
    if name in holder:
        return holder[name]
    wanted = _plain(name)
    for key, value in holder.items():
        if (plain := _plain(key)) == wanted:
            return value
        if wanted.startswith(plain + ".") and (found := find(value, wanted[len(plain) + 1 :])) is not MISSING:
            return found
    return MISSING


def _first(holder: Any, *names: str) -> Any:
    return next((found for name in names if (found := find(holder, name)) not in (MISSING, None, "")), None)


def unpack(record: dict[str, Any]) -> Iterator[Unpacked]:
    """The model's answers in a record. A line of OTLP holds many spans, of which some are none."""
    if "resourceSpans" in record:
        for resource in record["resourceSpans"] or ():
            shared = _attributes((resource.get("resource") or {}).get("attributes"))
            for scope in resource.get("scopeSpans") or ():
                for span in scope.get("spans") or ():
                    yield from _span(span, shared)
    elif isinstance(record.get("context"), dict) and "span_id" in record["context"] and "attributes" in record:
        yield from _span(record | record["context"], _attributes((record.get("resource") or {}).get("attributes")))
    elif "attributes" in record and ("spanId" in record or "span_id" in record):
        yield from _span(record, {})
    elif isinstance(record.get("data"), list) and "meta" in record:
        for observation in record["data"]:
            yield from _observation(observation)
    elif "type" in record and all(find(record, name) is not MISSING for name in ("id", "trace_id", "start_time")):
        yield from _observation(record)
    else:
        yield Unpacked(record, {})


def _observation(record: dict[str, Any]) -> Iterator[Unpacked]:
    if str(record.get("type")).upper() == "GENERATION":
        usual = {"time": _first(record, "start_time"), "conversation": _first(record, "session_id", "trace_id")}
        usual |= {"id": f"{_first(record, 'trace_id')}/{record['id']}", "prompt": record.get("input")}
        yield Unpacked(record, usual | ({"text": record["output"]} if "output" in record else {}))


def _span(span: dict[str, Any], shared: dict[str, Any]) -> Iterator[Unpacked]:
    attributes = _attributes(span.get("attributes"))
    # An agent's span repeats the answers of those within it.
    generates = attributes.get("gen_ai.operation.name", "chat") in _GENERATING
    is_answer = generates and any(key.startswith("gen_ai.") for key in attributes)
    if not (is_answer or attributes.get("langfuse.observation.type") == "generation"):
        return
    old: dict[str, dict[int, dict[str, Any]]] = {"prompt": {}, "completion": {}}
    for found in filter(None, map(_NUMBERED.fullmatch, attributes)):
        old[found[1]].setdefault(int(found[2]), {})[found[3]] = attributes[found[0]]
    prompt, text = ([messages[place] for place in sorted(messages)] for messages in old.values())
    trace = _first(span, "trace_id")
    usual = {
        "time": _first(span, "start_time_unix_nano", "start_time"),
        "id": f"{trace}/{_first(span, 'span_id')}",
        "conversation": _first(attributes, *_CONVERSATIONS) or trace,
        "prompt": _first(attributes, *_PROMPTS) or prompt,
        "system": attributes.get("gen_ai.system_instructions"),
        "is_blocked": _is_blocked(attributes),
    }
    text = _first(attributes, "gen_ai.output.messages", "langfuse.observation.output", "gen_ai.completion") or text
    fields = {"name": span.get("name"), **shared, **attributes, "attributes": attributes}
    yield Unpacked(fields, usual | ({"text": text} if text else {}))


def _is_blocked(attributes: dict[str, Any]) -> bool:
    """Whether the provider's reason is a block. An instrumentation may leave the blocked message out."""
    reasons = _first(attributes, "gen_ai.response.finish_reasons", "gen_ai.response.finish_reason")
    words = re.findall(r"[\w.]+", f"{reasons} {attributes.get('error.type')}")
    return Outcome.BLOCKED in map(ending_named, words)


def _attributes(given: Any) -> dict[str, Any]:
    """Attributes as a dict, from OTLP's list of typed values or the console exporter's plain object."""
    return given if isinstance(given, dict) else {pair["key"]: _value(pair.get("value") or {}) for pair in given or ()}


def _value(typed: dict[str, Any]) -> Any:
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values", ())]
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"].get("values"))
    return int(typed["intValue"]) if "intValue" in typed else next(iter(typed.values()), None)
