"""A log's file as rows that can be read from any point: JSON Lines by the byte, and other formats by the row."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.errors import InputError
from evenhand.files import stream_text, suffix_of
from evenhand.inputs.corpus_file import MAX_ROW_CHARACTERS, open_corpus
from evenhand.inputs.json_lines import past_remarks, stream_objects
from evenhand.inputs.tables import AmbiguousNumber, NoRows, open_table
from evenhand.inputs.tables.source import in_words
from evenhand.loose_json import loads

MAX_LINE_BYTES = 32 * 2**20
TABLES = (".csv", ".tsv", ".xlsx")
SUFFIXES = (".jsonl", ".ndjson", ".json", ".log", ".parquet", *TABLES)
_AROUND_A_LINE = b" \t\r\n\0,\xef\xbb\xbf"
# An array, an indented object, or lines that end in a carriage return alone.
_NOT_BY_LINE = re.compile(r"\[\s*[{\]/]|\{[ \t]*(?:\r?\n|//)|[^\n]*\}\r\{")


class Row(NamedTuple):
    start: int
    number: int
    content: bytes
    record: dict[str, Any] | None
    is_too_long: bool = False


class Rows(NamedTuple):
    unit: str
    read_from: Callable[[int, int], Iterator[Row]]
    """Takes a row's `start` and `number`, and begins with that row."""
    notes: Sequence[str] = ()


class HalfWritten(Exception):
    """The file ends within a line."""


def rows_of(path: Path, file: BufferedIOBase, fields: Sequence[str], scores: Sequence[str]) -> Rows:
    """The file's rows. `fields` help to find a table's header, and `scores` are read as their columns spell numbers."""
    if suffix_of(path) in TABLES:
        try:
            table = open_table(path, expected=fields)
        except NoRows:
            return Rows("row", lambda *_: iter(()))
        frame = table.frame()
        for name in (name for name in table.columns if in_words(name) in map(in_words, scores)):
            try:
                frame = frame.with_columns(table.numbers(name).alias(name))
            except AmbiguousNumber:
                raise
            except InputError:
                continue  # a cell that is no number costs only its own record
        return Rows("row", lambda start, _: _numbered(frame.slice(start).iter_rows(named=True), start), table.notes)
    file.seek(0)
    head = file.read(2**16)
    is_utf8 = json.detect_encoding(head.lstrip(b"\0") if head.startswith(b"\0" * 4) else head).startswith("utf-8")
    start = past_remarks(head.lstrip(_AROUND_A_LINE).decode(errors="replace"))
    if suffix_of(path) == ".parquet" or not is_utf8 or _NOT_BY_LINE.match(start):
        return Rows("row", lambda start, _: _numbered(islice(_records(path), start, None), start))
    return Rows("line", lambda start, number: _lines(file, start, number))


def _records(path: Path) -> Iterator[dict[str, Any]]:
    if suffix_of(path) == ".parquet":
        return (entry.record for entry in open_corpus(path))
    return (record for _, record, _ in stream_objects(stream_text(path), path, MAX_ROW_CHARACTERS))


def _numbered(records: Iterator[dict[str, Any]], start: int) -> Iterator[Row]:
    for place, record in enumerate(records, start):
        yield Row(place, place + 1, ascii(record).encode(), record)


def _lines(file: BufferedIOBase, start: int, number: int) -> Iterator[Row]:
    file.seek(start)
    while line := file.readline(MAX_LINE_BYTES):
        size, end = len(line), line
        while len(end) == MAX_LINE_BYTES and not end.endswith(b"\n"):
            size += len(end := file.readline(MAX_LINE_BYTES))
        content = line.strip(_AROUND_A_LINE)
        if content.startswith(b"{") or past_remarks(content.decode(errors="replace") + "\n"):
            record = _object_in(content) if size == len(line) else None
            # Nothing can follow a whole object on its line, so it need not wait for the line's end.
            if record is None and not end.endswith(b"\n"):
                raise HalfWritten
            yield Row(start, number, content, record, size > len(line))
        if not end.endswith(b"\n"):
            return
        start, number = start + size, number + 1


def _object_in(line: bytes) -> dict[str, Any] | None:
    try:
        record = loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
