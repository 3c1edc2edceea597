"""Tables whose columns have names and types: JSON, JSON Lines, Parquet, and polars and pandas frames."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.files import is_gzipped, read_bytes, read_text
from evenhand.inputs.json_lines import starts_an_array, stream_objects
from evenhand.inputs.tables.source import Source, flatten, series_of
from evenhand.text import fold, quoted


def read_json(path: Path, *, one_row_a_line: bool) -> Source:
    text = read_text(path)
    lines, records = [], []
    for line, record, _ in stream_objects(iter([text]), path):
        lines.append(line)
        records.append(record)
    if len(records) == 1 and not one_row_a_line and not starts_an_array(text):
        notes: list[str] = []
        return _source(path, rows_within(path, records[0], notes), row_from_one, notes)
    if len(set(lines)) < len(lines):
        return _source(path, records, row_from_one, [])
    return _source(path, records, lambda index: f"line {lines[index]}", [])


def rows_within(path: Path, document: dict[str, Any], notes: list[str]) -> list[dict[str, Any]]:
    """The rows of a document that is one object. What was assumed is added to `notes`."""
    names, parts = list(document), list(document.values())
    if {"columns", "data"} <= set(names) <= {"columns", "data", "index"}:  # pandas, orient="split"
        header, rows = document["columns"], document["data"]
        lists = isinstance(rows, list) and all(isinstance(row, list) for row in [header, *rows])
        if lists and all(len(row) == len(set(map(str, header))) == len(header) for row in rows):
            return [dict(zip(map(str, header), row, strict=True)) for row in rows]
    arrays = {name: part for name, part in document.items() if isinstance(part, list)}
    if len(arrays) == len(parts) > 1 and len(set(map(len, parts))) == 1:
        return [dict(zip(names, row, strict=True)) for row in zip(*parts, strict=True)]
    tables = [name for name, part in arrays.items() if part and all(isinstance(row, dict) for row in part)]
    if len(tables) == 1:
        if len(parts) > 1:
            notes.append(f"Read the rows under {quoted(tables[0])}, and nothing else in the file.")
        return arrays[tables[0]]
    if len(arrays) == len(parts) == 1:
        return [{names[0]: value} for value in parts[0]]
    if arrays and len(arrays) == len(parts):
        lengths = ", ".join(f"{quoted(name)} has {len(part)}" for name, part in list(arrays.items())[:10])
        raise InputError(f"The columns of {path} differ in length: {lengths}.")
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(name.isdigit() for name in names):  # pandas, orient="index"
            return parts
        notes.append("Read the file's outer keys as columns, and its inner keys as rows.")  # pandas, by default
        return [{name: part[key] for name, part in document.items()} for key in parts[0]]
    notes.append("The file holds one object, which was read as one row.")
    return [document]


def _source(path: Path, records: Sequence[dict[str, Any]], place: Callable[[int], str], notes: list[str]) -> Source:
    cells: dict[str, tuple[list[int], list[Any]]] = {}  # sparse, since every row may bring keys of its own
    for index, record in enumerate(records):
        for key, value in flatten(record):
            rows, values = cells.get(key) or cells.setdefault(key, ([], []))
            if rows and rows[-1] == index:
                raise InputError(f"{path}, {place(index)} gives {quoted(key)} twice, once nested and once dotted.")
            rows.append(index)
            values.append(value)

    # A key that some rows spell differently would otherwise look like a missing value in those rows.
    first_spelling: dict[str, str] = {}
    for key in list(cells):
        first = first_spelling.setdefault(fold(key), key)
        if first != key and set(cells[key][0]).isdisjoint(cells[first][0]):
            rows, values = cells.pop(key)
            cells[first][0].extend(rows)
            cells[first][1].extend(values)
            notes.append(f"Read the key {quoted(key)} as {quoted(first)}.")
    headers = list(cells)

    def column(position: int) -> pl.LazyFrame:
        dense = [None] * len(records)
        for index, value in zip(*cells[headers[position]], strict=True):
            dense[index] = value
        return series_of(dense).to_frame().lazy()

    def list_rows(position: int) -> set[int]:
        return {index for index, value in zip(*cells[headers[position]], strict=True) if isinstance(value, list)}

    filled = sum(len(rows) for rows, _ in cells.values())
    return Source(headers, len(records), column, place, notes, list_rows=list_rows, filled=filled)


def scan_parquet(path: Path) -> pl.LazyFrame:
    source = read_bytes(path) if is_gzipped(path) else path.absolute()
    return pl.scan_parquet(source, glob=False, hive_partitioning=False)


def row_from_one(index: int) -> str:
    return f"row {index + 1}"


def row_from_zero(index: int) -> str:
    return f"row {index} (counting from 0)"


def read_polars(frame: pl.LazyFrame, place: Callable[[int], str] = row_from_one) -> Source:
    schema = frame.collect_schema()
    # By position, because polars takes some names (`*`, `^a$`) for patterns.
    leaves = [leaf for i, (name, dtype) in enumerate(schema.items()) for leaf in _leaves(name, dtype, pl.nth(i))]
    height = frame.select(pl.len()).collect().item()
    return Source([name for name, _ in leaves], height, lambda i: frame.select(leaves[i][1].alias("cell")), place)


def _leaves(name: str, dtype: object, column: pl.Expr) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(dtype, pl.Struct):
        for i, member in enumerate(dtype.fields):
            yield from _leaves(f"{name}.{member.name}", member.dtype, column.struct[i])
    else:
        yield name, column


def read_pandas(frame: Any) -> Source:
    """Reads the frame through numpy and lists only, so that pyarrow is not needed."""
    columns = [(name, frame.index.get_level_values(i)) for i, name in enumerate(frame.index.names) if name is not None]
    columns = [(name, values) for name, values in columns if name not in frame.columns] + list(frame.items())
    loaders: list[tuple[str, Callable[[], pl.Series]]] = []
    for label, values in columns:
        name = ".".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)
        if values.dtype == object and any(isinstance(value, dict) for value in values):
            rows = [{} if value is None else dict(flatten({name: value})) for value in _objects(values)]
            keys = dict.fromkeys(key for row in rows for key in row)
            loaders += [(key, partial(series_of, [row.get(key) for row in rows])) for key in keys]
        else:
            loaders.append((name, partial(_from_pandas, values)))
    headers = [name for name, _ in loaders]
    return Source(headers, len(frame), lambda i: loaders[i][1]().to_frame().lazy(), row_from_zero)


def _from_pandas(values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return pl.Series(values.to_numpy(), nan_to_null=True)
    return series_of(_objects(values))


def _objects(values: Any) -> list[Any]:
    return [None if missing else value for value, missing in zip(values.tolist(), values.isna().tolist(), strict=True)]
