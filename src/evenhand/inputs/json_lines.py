"""The one stream of JSON objects. Blank lines, comments, indented objects and an enclosing array all read the same."""

import json
import re
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import read_text, unfenced
from evenhand.loose_json import loads, may_be_loose

_COMMENT = r"//[^\r\n]*+[\r\n]|/\*(?s:.*?)\*/"
# Outside an object, a line that starts with # and a Markdown fence are passed over too.
_REMARK = rf"{_COMMENT}|(?:#[^\r\n]*+|(?:```+|~~~+) ?[\w-]*+ *)[\r\n]"
_BEFORE_THE_START = re.compile(rf"(?:\s+|{_REMARK})*")
_BETWEEN_OBJECTS = re.compile(rf"(?:[\s,\[\ufeff]+|(\])|{_REMARK})*")
_TO_A_BRACE = re.compile(rf'(?:[^"{{}}/]++|"(?:[^"\\]++|\\.)*+"|{_COMMENT})*+[{{}}]')


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object in the file, with the line on which it starts."""
    yield from parse_objects(read_text(path), path)


def parse_objects(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    return ((line, record) for line, record, _ in stream_objects(iter([text]), path))


def stream_objects(
    blocks: Iterator[str], path: Path, max_characters: float = inf
) -> Iterator[tuple[int, dict[str, Any], str]]:
    """Each object in a text that comes in blocks: its first line, its value, and how it was written."""
    text = next(blocks, "")
    decode: Callable[[str, int], tuple[Any, int]] = json.JSONDecoder().raw_decode
    is_array, is_closed = starts_an_array(text), False
    position, line = 0, 1
    while between := _BETWEEN_OBJECTS.match(text, position):
        line += between[0].count("\n")
        position, is_closed = between.end(), is_closed or bool(between[1])
        try:
            record, end = decode(text, position)
        except (ValueError, RecursionError) as error:
            # For good, since each of json's errors takes time in proportion to all the text before it.
            if decode is not _decode_loosely and may_be_loose(error):
                decode = _decode_loosely
                continue
            # The object may go on in the next block.
            if len(text) - position <= max_characters and (block := next(blocks, None)) is not None:
                text, position = text[position:] + block, 0
                continue
            if len(text) - position > max_characters and "\n" not in text[position:]:
                raise too_long(path, line, max_characters) from None
            if len(text) - position <= max_characters and not past_remarks(text[position:] + "\n"):
                break
            line += text.count("\n", position, getattr(error, "pos", 0)) if is_array else 0
            raise InputError(f"{path}, line {line} is not valid JSON: {_problem(error)}.") from None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line} should be a JSON object.")
        written, position, is_closed = text[position:end], end, False
        yield line, record, written
        line += written.count("\n")
    if is_array and not is_closed:
        raise InputError(f"{path} starts an array that never ends. The file may have been cut short.")


def _decode_loosely(text: str, start: int) -> tuple[Any, int]:
    """As `raw_decode`, which rapidjson lacks."""
    end, depth = start, 0
    while (found := _TO_A_BRACE.match(text, end)) and (depth := depth + (1 if found[0][-1] == "{" else -1)) > 0:
        end = found.end()
    end = found.end() if found else len(text)
    try:
        return loads(text[start:end]), end
    except json.JSONDecodeError as error:
        raise json.JSONDecodeError(error.msg, text, start + error.pos) from None


def read_document(path: Path) -> Any:
    """The value of a file that is one JSON document."""
    return parse_document(unfenced(read_text(path)), path)


def parse_document(content: str | bytes, place: object) -> Any:
    try:
        return loads(content)
    except (ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{place}{line} is not valid JSON: {_problem(error)}.") from None


def past_remarks(text: str) -> str:
    """The text without the space, comments and fence at its start."""
    return _BEFORE_THE_START.sub("", text, count=1)


def starts_an_array(text: str) -> bool:
    return past_remarks(text[: 2**20]).startswith("[")


def too_long(path: Path, line: int, max_characters: float) -> InputError:
    return InputError(f"{path}, line {line} starts a row longer than the limit of {max_characters:,} characters.")


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        if error.doc.startswith("#", error.pos) or error.msg == "Unspecific syntax error":
            return "it has a comment that does not start with // or lie between /* and */"
        return error.msg.removesuffix(" at").removesuffix(" starting")
    return "nested too deeply" if isinstance(error, RecursionError) else first_line(error)
