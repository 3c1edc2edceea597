"""A training corpus as a stream of records, and a copy of it in the same format."""

import gzip
import hashlib
import json
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl

from evenhand.errors import InputError
from evenhand.files import hash_of_file, is_gzipped, open_bytes, stream_text, suffix_of, writing
from evenhand.inputs import tables
from evenhand.inputs.corpus_copy import Row, copy_delimited, copy_lines, copy_workbook, style_of, with_rows
from evenhand.inputs.json_lines import past_remarks, read_objects, starts_an_array, stream_objects, too_long
from evenhand.inputs.messages import CONVERSATION_FIELDS, parsed
from evenhand.inputs.tables.source import spell
from evenhand.inputs.tables.structured import rows_within, scan_parquet
from evenhand.inputs.tools import read_tool_results
from evenhand.text import fold

MAX_ROW_CHARACTERS = 16 * 2**20
_BATCH_ROWS = 10_000
_NUMBER = "evenhand row number"


class Entry(NamedTuple):
    number: int
    """Its line or, in a JSON array or a table, its place from 1."""
    line: int | None
    record: Row
    written: str = ""
    """As it stands in a text file."""


def open_corpus(source: tables.TableLike, usual: Sequence[str] = (), named: Sequence[str] = ()) -> "CorpusFile":
    """The reader for a file's format, or a data frame. The fields that may hold text help to find a table's header."""
    if not isinstance(source, str | os.PathLike):
        return _Frame(source, [*named, *usual])
    path = Path(source).expanduser()
    suffix = suffix_of(path)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} {'is not a file, which a corpus must be' if path.exists() else 'does not exist'}.")
    if path.is_dir() or suffix == ".eval" or (suffix in tables.JSON and read_tool_results(path) is not None):
        return _Results(path, named)
    if suffix in (*tables.DELIMITED, *tables.EXCEL):
        return _Sheet(path, [*named, *usual])
    if suffix in tables.PARQUET:
        return _Parquet(path, "Parquet")
    if suffix in tables.JSON:
        return _Json(path)
    if suffix == ".txt":
        return _PlainText(path, "plain text")
    raise tables.unknown_format(path)


class CorpusFile(ABC):
    """A corpus that can be read any number of times. `notes` say what was skipped or assumed."""

    keeps_blank_lines, can_be_copied = False, True

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind, self.notes = path, kind, list[str]()
        self.suffix = suffix_of(path) + (".gz" if is_gzipped(path) else "")

    @abstractmethod
    def __iter__(self) -> Iterator[Entry]: ...

    def only(self, numbers: Collection[int]) -> Iterator[Entry]:
        return islice((entry for entry in self if entry.number in numbers), len(numbers))

    def place(self, entry: Entry) -> str:
        return f"{self.path}, line {entry.line}" if entry.line else f"{self.path}, row {entry.number}"

    def checksum(self) -> str:
        return hash_of_file(self.path)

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

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        last = max((entry.number for entry in self), default=1)
        copy_lines(self.path, path, without, (record["text"] for record in added), last)


class _Json(CorpusFile):
    """JSON Lines, an array of objects, or one object that holds the rows."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "JSON")
        self._is_array = starts_an_array(next(stream_text(path), ""))
        self._document: Row = {}
        self._rows = self._rows_of_one_object() if suffix_of(path) == ".json" and not self._is_array else None

    def _objects(self) -> Iterator[tuple[int, Row, str]]:
        return stream_objects(stream_text(self.path), self.path, MAX_ROW_CHARACTERS)

    def _rows_of_one_object(self) -> list[Row] | None:
        with suppress(InputError):  # an object that holds all the rows may be longer than a row
            if len(list(islice(self._objects(), 2))) != 1:
                return None
        (_, self._document), *others = islice(read_objects(self.path), 2)
        chat = next((self._document[name] for name in CONVERSATION_FIELDS if name in self._document), None)
        # A column of conversations is a list of lists, or an object of them.
        is_a_row = others or isinstance(chat, str) or (isinstance(chat, list) and list not in map(type, chat))
        return None if is_a_row else rows_within(self.path, self._document, self.notes)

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
        encoding, mark, ending = style_of(self.path)
        head = past_remarks(next(stream_text(self.path), ""))
        start, between, end = "", ending, ending
        rows = chain((entry.written for entry in self if entry.number not in without), map(spell, added))
        if self._rows is not None:
            indent = re.match(r"\{[\r\n]+([ \t]*)", head)
            document = with_rows(self._document, self._rows, without, list(added))
            text = json.dumps(document, ensure_ascii=head.isascii(), indent=indent[1] if indent else None)
            rows = chain([text.replace("\n", ending)])
        elif opening := re.match(r"\[(\s*)", head):
            start, between, end = opening[0], "," + opening[1], ending * ("\n" in opening[1]) + "]" + ending
        # Half of a surrogate pair becomes the JSON escape that it was.
        with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            file.write(mark + start)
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
        # The rest says, for one, which columns are class labels or images to Hugging Face's datasets.
        with open_bytes(self.path) as file:
            metadata = pl.read_parquet_metadata(file.read() if is_gzipped(self.path) else file)  # type: ignore[arg-type]
        metadata.pop("ARROW:schema", None)
        pl.concat(parts).sink_parquet(path, metadata=metadata)


class _Table(CorpusFile):
    """A table that is held in memory. A cell's JSON list is a list, and an empty cell is an empty text."""

    def __init__(self, path: Path, kind: str, table: tables.Table, expected: Sequence[str]) -> None:
        super().__init__(path, kind)
        for column in table.columns:
            if fold(column) in map(fold, expected):
                table.find(column)  # refuses two columns of this name, one of which would go unread
        frame = table.frame()
        self._table, self.notes = table, table.notes
        self._frame = frame[:, [frame.columns.index(name) for name in table.columns]]

    def __iter__(self) -> Iterator[Entry]:
        for number, row in enumerate(self._frame.iter_rows(named=True), 1):
            yield Entry(number, None, {name: _cell_value(name, cell) for name, cell in row.items()})

    def place(self, entry: Entry) -> str:
        return f"{self.path}, {self._table.place(entry.number - 1)}"

    def checksum(self) -> str:
        if self.path.is_file():
            return super().checksum()
        return hashlib.sha256(ascii([entry.record for entry in self]).encode()).hexdigest()

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        schema = self._frame.schema
        new = [[_as_cell(value, schema[name]) for name, value in record.items()] for record in added]
        kept = _without(self._frame.lazy(), without).collect()
        pl.concat([kept, pl.DataFrame(new, schema, orient="row")]).write_parquet(path)


class _Frame(_Table):
    """A polars or pandas frame, whose copy is Parquet."""

    def __init__(self, frame: Any, expected: Sequence[str]) -> None:
        frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        super().__init__(Path("The data frame"), "a data frame", tables.open_table(frame), expected)
        self.suffix = ".parquet"
        # A table would take a column of messages apart into their fields.
        self._frame = frame if isinstance(frame, pl.DataFrame) else self._frame


class _Results(_Table):
    """An evaluation tool's prompts and answers. Its other columns may hold the right answer, under any name."""

    can_be_copied = False

    def __init__(self, path: Path, named: Sequence[str]) -> None:
        super().__init__(path, "an evaluation's results", table := tables.open_table(path), named)
        if not (named or "text" in table.columns):
            raise InputError(f"{path} holds an evaluation's scores, and no answers to read.")
        wanted = {"prompt": "prompt", "response": "text"} | {name: table.find(name) for name in named}
        self._frame = pl.DataFrame({name: self._frame[at] for name, at in wanted.items() if at in table.columns})


class _Sheet(_Table):
    """CSV, TSV or Excel."""

    def __init__(self, path: Path, expected: Sequence[str]) -> None:
        table = tables.open_table(path, expected=expected)
        super().__init__(path, "CSV" if table.separator else "Excel", table, expected)

    def _write(self, path: Path, without: Collection[int], added: Iterator[Row]) -> None:
        starts = [int(self._table.place(index).split()[-1]) for index in range(self._table.height)]
        if separator := self._table.separator:
            are_broken = self._frame.select(pl.any_horizontal(pl.all().str.contains("[\r\n]"))).to_series()
            copy_delimited(self.path, path, separator, list(zip(starts, are_broken, strict=True)), without, added)
        else:
            known = {starts[index]: self._frame.row(index) for index in (0, len(starts) // 2, -1)}
            copy_workbook(self.path, path, starts, known, without, added)


def _cell_value(column: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return "" if cell is None else cell
    if cell.lower() == "false" and fold(column) in ("label", "kto_tag"):
        return False
    return (cell.startswith("[") and parsed(cell)) or cell


def _as_cell(value: Any, dtype: pl.DataType) -> Any:
    return None if value == "" else spell(value) if dtype == pl.String else value


def _without(rows: pl.LazyFrame, numbers: Collection[int]) -> pl.LazyFrame:
    return rows.with_row_index(_NUMBER, 1).filter(~pl.col(_NUMBER).is_in(list(numbers))).drop(_NUMBER)
