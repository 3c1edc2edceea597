"""What every format's reader hands to `Table`: headers, and columns that are loaded when asked for."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.text import fold

MAX_COLUMNS = 20_000
MAX_NESTING = 64


@dataclass
class Source:
    headers: list[str]
    height: int
    column: Callable[[int], pl.LazyFrame]  # by position, since headers may repeat
    place: Callable[[int], str]
    notes: list[str] = field(default_factory=list)
    separator: str | None = None  # of a delimited file: a hint at its decimal mark
    list_rows: Callable[[int], set[int]] = lambda _: set()  # where a column spelled out as text held a list
    filled: int | None = None  # how many cells hold a value, where the others take no memory
    repeats: tuple[str, ...] = ()  # the columns that tell apart the rows of one `id`, in another tool's results


def spell(value: object) -> str:
    """A typed value as a person would write it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def list_in(cell: str) -> list[object]:
    """The values in a cell: a JSON list, or values between bars."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(cell), list):
            return parsed
    return [*cell.split("|")]


def as_text(values: pl.Series) -> pl.Series:
    """Any column as String; nested values become JSON."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration, pl.Datetime):
        return pl.Series(values.name, [None if v is None else spell(v) for v in values.to_list()], pl.String)
    return values.cast(pl.String)


def series_of(values: Sequence[Any]) -> pl.Series:
    """Python values as one column: typed where they agree and fit exactly, otherwise spelled out."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, np.generic | np.ndarray) for kind in kinds):
        values = [v.tolist() if isinstance(v, np.generic | np.ndarray) else v for v in values]
        kinds = set(map(type, values)) - {type(None)}
    if kinds == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if kinds and kinds <= {int, float}:
        largest = max((abs(v) for v in values if type(v) is int), default=0)
        if kinds == {int} and largest < 2**63:
            return pl.Series(values, dtype=pl.Int64)
        if largest <= 2**53:
            return pl.Series([None if v is None else float(v) for v in values], dtype=pl.Float64)
    if kinds != {str}:
        values = [None if v is None or (isinstance(v, float) and v != v) else spell(v) for v in values]
    try:
        return pl.Series(values, dtype=pl.String)
    except (UnicodeEncodeError, TypeError):  # half an emoji, as in a model's answer that was cut short
        return pl.Series([v and v.encode(errors="backslashreplace").decode() for v in values], dtype=pl.String)


def flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Nested objects as dotted names."""
    if depth > MAX_NESTING:
        raise InputError(f"The table's objects are nested deeper than the limit of {MAX_NESTING} levels.")
    for key, value in record.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", value


def in_words(name: str) -> str:
    """The same for `reply_text` and `Reply Text`."""
    return fold(name.replace("_", " "))


def distinct_names(headers: Iterable[str]) -> list[str]:
    """A name for every column: `column 3` for one without, `score (2)` for a repeat."""
    wanted = [header.strip() or f"column {number}" for number, header in enumerate(headers, 1)]
    taken, seen, names = set(wanted), dict[str, int](), []
    for name in wanted:
        seen[name] = seen.get(name, 0) + 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
