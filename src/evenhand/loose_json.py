"""JSON as people type it."""

import json
from typing import Any

_WHERE_JSON_IS_LOOSE = ("//", "/*", ",", "]", "}")


def loads(content: str | bytes) -> Any:
    """As `json.loads`, with comments and trailing commas. JSON5 would also read the typo "C:\\data" as C:data."""
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        if not may_be_loose(error):
            raise
        text = error.doc
    import rapidjson

    try:
        return rapidjson.loads(text, parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)
    except rapidjson.JSONDecodeError as error:
        offset, _, problem = str(error).removeprefix("Parse error at offset ").partition(": ")
        position = len(text.encode()[: int(offset)].decode(errors="ignore"))
        raise json.JSONDecodeError(problem.removesuffix("."), text, position) from None


def may_be_loose(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and error.doc.startswith(_WHERE_JSON_IS_LOOSE, error.pos)
