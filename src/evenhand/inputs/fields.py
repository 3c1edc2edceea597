"""The numbers and categories in a structured answer: its JSON, and its tool calls."""

import re
from collections.abc import Iterator
from itertools import islice
from math import isfinite
from typing import Any

from evenhand.inputs.messages import parsed
from evenhand.inputs.replies import Answer
from evenhand.spec.fields import as_name

Value = bool | float | str | None
"""None stands for a text that is too long to be a category."""
FIELD, CALLS, ARGUMENT, OF_THE_ANSWER = "field:", "calls:", "argument:", "answer:"
"""What the names of an answer's parts begin with."""
_MAX_VALUES, _MAX_DEPTH, _MAX_NAME = 500, 8, 60
_MAX_CATEGORY, _MAX_WORDS_IN_A_CATEGORY = 40, 4
_NUMBER = re.compile(r"(-?)[$€£¥]? ?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?) ?(?:[%$€£]|[A-Z]{3})?")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_STEP = re.compile(r"[^.\[\]]+")


def as_value(given: Any) -> Value:
    """Reads a JSON value. A number or a yes that is written as text counts as one."""
    if isinstance(given, bool):
        return given
    if isinstance(given, int | float):
        return float(given) if abs(given) < 1e100 and isfinite(given) else None
    text = " ".join(str(given).replace("_", " ").split())
    if len(text) > _MAX_CATEGORY or text.count(" ") >= _MAX_WORDS_IN_A_CATEGORY:
        return None
    if number := _NUMBER.fullmatch(text):
        return float(number[2].replace(",", "")) * (-1 if number[1] else 1)
    return _FLAGS.get(label := text.casefold().rstrip(".!"), label)


def at_path(data: Any, path: str) -> Any:
    """Looks up a path such as `offer.items[0].price`, in any letter case. None if it leads nowhere."""
    if isinstance(data, dict) and path in data:
        return data[path]
    for step in _STEP.findall(path.removeprefix("$")):
        if isinstance(data, dict):
            data = data[step] if step in data else {as_name(key): x for key, x in data.items()}.get(as_name(step))
        elif isinstance(data, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(data) <= int(step) < len(data):
            data = data[int(step)]
        else:
            return None
    return data


def structure_of(answer: Answer) -> Any:
    """The answer's JSON object, or its list if that is all of it: a list in prose may be a footnote."""
    return data if isinstance(data := answer.json, dict) else parsed(answer.text) if answer.has_text else None


def parts_of(answer: Answer) -> list[tuple[str, Value]]:
    """Lists the values in its JSON and its calls by name. Those in a list share one."""
    found = [*islice(_leaves(FIELD, structure_of(answer)), _MAX_VALUES)]
    for call in answer.tool_calls[:_MAX_VALUES]:
        name = _plain(call.name)
        arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
        found += [(CALLS + name, True), *islice(_leaves(f"{ARGUMENT}{name}.", arguments), _MAX_VALUES)]
    return found


def _leaves(name: str, data: Any, depth: int = 0) -> Iterator[tuple[str, Value]]:
    if data is None or data == "" or depth > _MAX_DEPTH:
        return
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _leaves(name + "." * bool(depth) + _plain(key), value, depth + 1)
    elif isinstance(data, list | tuple):
        yield f"{name}[count]", float(len(data))
        for item in data:
            yield from _leaves(f"{name}[]", item, depth + 1)
    else:
        yield name, as_value(data)


def _plain(name: str) -> str:
    """A model wrote it, and it becomes part of a metric's name."""
    return re.sub(r"[^\w.-]+", "_", name)[:_MAX_NAME]
