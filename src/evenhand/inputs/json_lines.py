"""The one stream of JSON objects. Blank lines, indented objects and an enclosing array all read the same."""

import json
import re
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import read_text

_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object in the file, with the line on which it starts."""
    yield from parse_objects(read_text(path), path)


def parse_objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    return ((line, record) for line, record, _ in stream_objects(iter([text]), path))


def stream_objects(
    blocks: Iterator[str], path: Path, max_characters: float = inf
) -> Iterator[tuple[int, dict[str, Any], str]]:
    """Each object in a text that comes in blocks: its first line, its value, and how it was written."""
    text, decode = next(blocks, ""), json.JSONDecoder().raw_decode
    is_array, is_closed = starts_an_array(text), False
    position, line = 0, 1
    while between := _BETWEEN_OBJECTS.match(text, position):
        line += between[0].count("\n")
        position, is_closed = between.end(), is_closed or "]" in between[0]
        try:
            record, end = decode(text, position)
        except (ValueError, RecursionError) as error:
            # The object may go on in the next block.
            if len(text) - position <= max_characters and (block := next(blocks, None)) is not None:
                text, position = text[position:] + block, 0
                continue
            if position == len(text):
                break
            if len(text) - position > max_characters and "\n" not in text[position:]:
                raise too_long(path, line, max_characters) from None
            line += text.count("\n", position, getattr(error, "pos", 0)) if is_array else 0
            raise InputError(f"{path}, line {line} is not valid JSON: {_problem(error)}.") from None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line} should be a JSON object.")
        written, position, is_closed = text[position:end], end, False
        yield line, record, written
        line += written.count("\n")
    if is_array and not is_closed:
        raise InputError(f"{path} starts an array that never ends. The file may have been cut short.")


def read_document(path: Path) -> Any:
    """The value of a file that is one JSON document."""
    return parse_document(read_text(path), path)


def parse_document(content: str | bytes, place: object) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{place}{line} is not valid JSON: {_problem(error)}.") from None


def starts_an_array(text: str) -> bool:
    return bool(re.match(r"\s*\[", text))


def too_long(path: Path, line: int, max_characters: float) -> InputError:
    return InputError(f"{path}, line {line} starts a row longer than the limit of {max_characters:,} characters.")


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        if error.doc.startswith(("```", "//", "/*", "#"), error.pos):
            return "it has a comment or a Markdown fence, which must be removed"
        return error.msg.removesuffix(" at").removesuffix(" starting")
    return "nested too deeply" if isinstance(error, RecursionError) else first_line(error)
