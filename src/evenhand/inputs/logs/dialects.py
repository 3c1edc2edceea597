"""Records of Langfuse and of Google's ADK, whose usual fields need no naming. Any other record is left as it is."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from evenhand.inputs.messages import parsed
from evenhand.inputs.streams import is_from_the_agent_kit

MISSING: Any = object()
_TURNS_KEPT = 40


class Unpacked(NamedTuple):
    fields: dict[str, Any]
    usual: dict[str, Any]
    """What the dialect gives for `time`, `text` and so on."""
    signal: str = ""
    """Which kind of OpenTelemetry's records it is, if any."""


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


def first_of(holder: Any, *names: str) -> Any:
    return next((found for name in names if (found := find(holder, name)) not in (MISSING, None, "")), None)


def unpack(record: dict[str, Any]) -> Iterator[Unpacked]:
    """The model's answers in a record, which may hold many, or none."""
    if _is_an_agents_event(record):
        yield from _agents_event(record, {}, [])
    elif (
        isinstance(events := record.get("events"), list)
        and first_of(record, "app_name")
        and all(map(_is_an_agents_event, events))
    ):
        session = {key: value for key, value in record.items() if key != "events"}
        for at, event in enumerate(events):
            yield from _agents_event(event, session, events[max(at - _TURNS_KEPT, 0) : at])
    elif isinstance(record.get("data"), list) and "meta" in record:
        for observation in record["data"]:
            yield from _observation(observation)
    elif "type" in record and all(find(record, name) is not MISSING for name in ("id", "trace_id", "start_time")):
        yield from _observation(record)
    else:
        yield Unpacked(record, {})


def _observation(record: dict[str, Any]) -> Iterator[Unpacked]:
    if str(record.get("type")).upper() == "GENERATION":
        usual = {"time": first_of(record, "start_time"), "conversation": first_of(record, "session_id", "trace_id")}
        usual |= {"id": f"{first_of(record, 'trace_id')}/{record['id']}", "prompt": record.get("input")}
        usual["environment"] = record.get("environment")
        yield Unpacked(record, usual | ({"text": record["output"]} if "output" in record else {}))


def _is_an_agents_event(record: Any) -> bool:
    return isinstance(record, dict) and "actions" in record and is_from_the_agent_kit(record)


def _agents_event(event: dict[str, Any], session: dict[str, Any], before: list[Any]) -> Iterator[Unpacked]:
    """Leaves out the user's events, tools' results, changes of state, and the pieces that a whole event repeats."""
    is_an_answer = first_of(event, "content.role") == "model" or first_of(event, "error_code", "finish_reason")
    if is_an_answer and not event.get("partial"):
        usual = {"time": event.get("timestamp"), "id": event.get("id"), "text": event}
        usual["conversation"] = session.get("id") or first_of(event, "session_id", "invocation_id")
        usual["prompt"] = [earlier["content"] for earlier in before if earlier.get("content")]
        yield Unpacked(session | event, usual)
