"""A training corpus as a stream of records, and a copy of it in the same format."""

import gzip
import io
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl

from evenhand.errors import InputError
from evenhand.files import is_gzipped, stream_text, suffix_of, writing
from evenhand.inputs import tables
from evenhand.inputs.json_lines import read_objects, starts_an_array, stream_objects, too_long
from evenhand.inputs.messages import CONVERSATION_FIELDS, parsed
from evenhand.inputs.tables.output import write_delimited, write_excel
from evenhand.inputs.tables.source import spell
from evenhand.inputs.tables.structured import rows_within, scan_parquet
from evenhand.text import fold

MAX_ROW_CHARACTERS = 16 * 2**20
_BATCH_ROWS = 10_000
_NUMBER = "evenhand row number"
Row = dict[str, Any]


class Entry(NamedTuple):
    number: int
    """Its line or, in a JSON array or a table, its place from 1."""
    line: int | None
    record: Row
    written: str = ""
    """As it stands in a text file."""


def open_corpus(path: Path, expected: Sequence[str] = ()) -> "CorpusFile":
    """The reader for the file's format. `expected` names the fields that may hold text, to find a table's header."""
    path, suffix = path.expanduser(), suffix_of(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file, which a corpus must be' if path.exists() else 'does not exist'}.")
    if suffix in (*tables.DELIMITED, *tables.EXCEL):
        return _Sheet(path, expected)
    if suffix in tables.PARQUET:
        return _Parquet(path, "Parquet")
    if suffix in tables.JSON:
        return _Json(path)
    if suffix == ".txt":
        return _PlainText(path, "plain text")
    raise tables.unknown_format(path)


class CorpusFile(ABC):
    """A corpus that can be read any number of times. `notes` say what was skipped or assumed."""

    keeps_blank_lines = False

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind, self.notes = path, kind, list[str]()
        self.suffix = suffix_of(path).replace(".xlsm", ".xlsx") + (".gz" if is_gzipped(path) else "")

    @abstractmethod
    def __iter__(self) -> Iterator[Entry]: ...

    def only(self, numbers: Collection[int]) -> Iterator[Entry]:
        return islice((entry for entry in self if entry.number in numbers), len(numbers))

    def place(self, entry: Entry) -> str:
        return f"{self.path}, line {entry.line}" if entry.line else f"{self.path}, row {entry.number}"

    def write_copy(self, path: Path, without: Collection[int], added: Iterable[Row]) -> None:
        """Writes the rows that stay, unchanged, and then the added ones. The copy appears whole or not at all."""
        with writing(path), TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
            draft = Path(folder).absolute() / path.name.removesuffix(".gz")
            self._write(draft, without, iter(added))
            if is_gzipped(path):
                with draft.open("rb") as plain, gzip.open(draft.with_name(path.name), "wb") as packed:
                    shutil.copyfileobj(plain, packed)
            draft.with_name(path.name).replace(path)

    @abstractmethod
    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None: ...


class _PlainText(CorpusFile):
    keeps_blank_lines = True  # they may part the documents

    def __iter__(self) -> Iterator[Entry]:
        number, rest = 0, ""
        for block in chain(stream_text(self.path), ["\n"]):
            # A carriage return at the end may be the first half of a line's end.
            *lines, rest = re.split(r"\r\n|\n|\r(?!\Z)", rest + block)
            for line in lines:
                number += 1
                if line.strip():
                    yield Entry(number, number, {"text": line}, line)
            if len(rest) > MAX_ROW_CHARACTERS:
                raise too_long(self.path, number + 1, MAX_ROW_CHARACTERS)

    def _kept(self, without: Collection[int]) -> Iterator[str]:
        last = 0
        for entry in self:
            yield from repeat("", entry.number - last - 1)
            last = entry.number
            if entry.number not in without:
                yield entry.written

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        _write_text(path, chain(self._kept(without), (record["text"] for record in added)))


class _Json(CorpusFile):
    """JSON Lines, an array of objects, or one object that holds the rows."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "JSON")
        self._is_array = starts_an_array(next(stream_text(path), ""))
        self._rows = self._rows_of_one_object() if suffix_of(path) == ".json" and not self._is_array else None

    def _objects(self) -> Iterator[tuple[int, Row, str]]:
        return stream_objects(stream_text(self.path), self.path, MAX_ROW_CHARACTERS)

    def _rows_of_one_object(self) -> list[Row] | None:
        with suppress(InputError):  # an object that holds all the rows may be longer than a row
            if len(list(islice(self._objects(), 2))) != 1:
                return None
        (_, document), *others = islice(read_objects(self.path), 2)
        is_a_row = others or not document.keys().isdisjoint(CONVERSATION_FIELDS)
        return None if is_a_row else rows_within(self.path, document, self.notes)

    def __iter__(self) -> Iterator[Entry]:
        if self._rows is not None:
            yield from (Entry(number, None, record) for number, record in enumerate(self._rows, 1))
            return
        number = 0
        for line, record, written in self._objects():
            number = number + 1 if self._is_array else max(line, number + 1)
            yield Entry(number, line, record, written)

    def place(self, entry: Entry) -> str:
        return super().place(entry) + (f", row {entry.number}" if self._is_array else "")

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        kept = (entry.written or spell(entry.record) for entry in self if entry.number not in without)
        marks = ("[\n", ",\n", "\n]\n") if self._is_array or self._rows is not None else ()
        _write_text(path, chain(kept, map(spell, added)), *marks)


def _write_text(path: Path, rows: Iterable[str], start: str = "", between: str = "\n", end: str = "\n") -> None:
    # Half of a surrogate pair becomes the JSON escape that it was.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(start)
        file.writelines(between + row if at else row for at, row in enumerate(rows))
        file.write(end)


class _Parquet(CorpusFile):
    def __iter__(self) -> Iterator[Entry]:
        with tables.refusing_damage(f"{self.path} as Parquet"):
            rows = scan_parquet(self.path)
            # Polars's own stream of batches reads far ahead of a slow consumer.
            for start in range(0, rows.select(pl.len()).collect().item(), _BATCH_ROWS):
                batch = rows.slice(start, _BATCH_ROWS).collect().iter_rows(named=True)
                yield from (Entry(number, None, record) for number, record in enumerate(batch, start + 1))

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        parts = [_without(scan_parquet(self.path), without)]
        while records := list(islice(added, _BATCH_ROWS)):
            part = path.with_name(f"{len(parts)}.part")
            pl.DataFrame(records, schema=parts[0].collect_schema()).write_parquet(part)
            parts.append(scan_parquet(part))
        pl.concat(parts).sink_parquet(path)


class _Sheet(CorpusFile):
    """CSV, TSV or Excel, held in memory. A cell's JSON list is a list, and an empty cell is an empty text."""

    def __init__(self, path: Path, expected: Sequence[str]) -> None:
        super().__init__(path, "Excel" if suffix_of(path) in tables.EXCEL else "CSV")
        self._table = tables.open_table(path, expected=expected)
        for column in self._table.columns:
            if fold(column) in map(fold, expected):
                self._table.find(column)  # refuses two columns of this name, one of which would go unread
        self._frame, self.notes = self._table.frame(), self._table.notes

    def __iter__(self) -> Iterator[Entry]:
        for number, row in enumerate(self._frame.iter_rows(named=True), 1):
            yield Entry(number, None, {name: _cell_value(name, cell) for name, cell in row.items()})

    def place(self, entry: Entry) -> str:
        return f"{self.path}, {self._table.place(entry.number - 1)}"

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        types = self._frame.dtypes
        new = [[_as_cell(*cell) for cell in zip(record.values(), types, strict=True)] for record in added]
        kept, content = _without(self._frame.lazy(), without).collect(), io.BytesIO()
        frame = pl.concat([kept, pl.DataFrame(new, kept.schema, orient="row")])
        if self._table.separator:
            write_delimited(pl.Series(frame.columns), frame, content, self._table.separator)
        else:
            write_excel(frame, content, Path(path.name))
        path.write_bytes(content.getbuffer())


def _cell_value(column: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return "" if cell is None else cell
    if cell.lower() == "false" and fold(column) == "label":
        return False
    return (cell.startswith("[") and parsed(cell)) or cell


def _as_cell(value: Any, dtype: pl.DataType) -> Any:
    return None if value == "" else spell(value) if dtype == pl.String else value


def _without(rows: pl.LazyFrame, numbers: Collection[int]) -> pl.LazyFrame:
    return rows.with_row_index(_NUMBER, 1).filter(~pl.col(_NUMBER).is_in(list(numbers))).drop(_NUMBER)
