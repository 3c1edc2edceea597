"""The one way in for users' tables, whatever their format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from evenhand.errors import InputError, first_line
from evenhand.files import suffix_of
from evenhand.inputs.tables.cells import (
    AMBIGUOUS,
    UnreadableNumber,
    read_groups,
    read_keys,
    read_numbers,
    refuse_first,
    without_unit,
)
from evenhand.inputs.tables.delimited import read_delimited, read_lines
from evenhand.inputs.tables.source import MAX_COLUMNS, Source, as_text, distinct_names, in_words
from evenhand.inputs.tables.structured import read_json, read_pandas, read_polars, row_from_zero, scan_parquet
from evenhand.inputs.tools import read_tool_results
from evenhand.text import fold, quoted

DELIMITED, EXCEL, PARQUET = (".csv", ".tsv", ".tab"), (".xlsx", ".xlsm"), (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
_COLUMNS_SHOWN = 30
_MAX_EMPTY_CELLS, _MAX_EMPTY_FOR_EACH_FILLED = 20_000_000, 20


class PandasFrame(Protocol):
    """Stands for pandas.DataFrame, which is never imported."""

    @property
    def iloc(self) -> Any: ...


TableLike = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame


class NoRows(InputError):
    """The table has only a header, or nothing at all."""


class AmbiguousNumber(InputError):
    """A column holds numbers, but they could be read in two ways."""


class Table:
    """A user's table, whose columns are read when asked for. Every Series has `height` values, in order."""

    def __init__(self, name: str, source: Source) -> None:
        if len(source.headers) > MAX_COLUMNS:
            raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
        if not source.height or not source.headers:
            raise NoRows(f"{name} has no rows of data.")
        self.name = name
        self.height = source.height
        self.notes = list(source.notes)
        self.separator = source.separator
        self.repeats = source.repeats
        self._source = source
        self._names = distinct_names(source.headers)
        self._positions: dict[str, int] = {}
        firsts: dict[str, int] = {}
        for at, (name, header) in enumerate(zip(self._names, source.headers, strict=True)):
            first = firsts.setdefault(header.strip() or name, at)
            if first == at or self._first_difference(first, at) is not None:
                self._positions[name] = at
        self.columns = list(self._positions)
        """A column that repeats an earlier one, in its name and in every cell, is left out."""

    def _first_difference(self, one: int, other: int) -> int | None:
        left, right = (as_text(self._source.column(at).collect().to_series()).alias("cell") for at in (one, other))
        rows = left.ne_missing(right).arg_true()
        return int(rows[0]) if len(rows) else None

    def find(self, column: str) -> str:
        """The column's name in `columns`, ignoring letter case, stray spaces, and `_` for a space."""
        for same in (str.strip, fold, in_words):
            wanted, headers = same(column), self._source.headers
            found = {at: name for name, at in self._positions.items() if wanted in (same(name), same(headers[at]))}
            if found:
                first, *others = found
                if rows := [row for at in others if (row := self._first_difference(first, at)) is not None]:
                    raise InputError(
                        f"{self.name} has {len(found)} columns named {quoted(column)}, and they differ, first at "
                        f"{self.place(min(rows))}. Rename all but one."
                    )
                return found[first]
        folded = {fold(name): name for name in self.columns}
        nested = [key for key in folded if fold(column) in key.split(".")]
        nearest = list(dict.fromkeys(nested + get_close_matches(fold(column), folded, cutoff=0.5)))[:3]
        hint = f" Did you mean {' or '.join(quoted(folded[key]) for key in nearest)}?" if nearest else ""
        shown = ", ".join(map(quoted, self.columns[:_COLUMNS_SHOWN]))
        more = f" and {len(self.columns) - _COLUMNS_SHOWN:,} more" if len(self.columns) > _COLUMNS_SHOWN else ""
        raise InputError(f"{self.name} has no column {quoted(column)}.{hint} Its columns are {shown}{more}.")

    def place(self, index: int) -> str:
        """Where the user finds the row, such as "line 14"."""
        return self._source.place(int(index))

    def texts(self, column: str) -> pl.Series:
        with self._reading(column) as (name, cells):
            return as_text(cells.collect().to_series()).alias(_literal(name))

    def list_rows(self, column: str) -> set[int]:
        """The rows that hold a list, which `texts` gives as JSON. Text that only looks like a list is none."""
        with self._reading(column) as (name, cells):
            if isinstance(cells.collect_schema().dtypes()[0], pl.List | pl.Array):
                return set(cells.select(pl.first().is_not_null().arg_true()).collect().to_series())
            return self._source.list_rows(self._positions[name])

    def numbers(self, column: str) -> pl.Series:
        """The column as finite Float64 values, and null for an empty cell. Any other cell is refused."""
        values, notes = self._numbers(column)
        self._note(self.find(column), notes)
        return values

    def is_numeric(self, column: str) -> bool:
        name = self.find(column)
        try:
            self._numbers(name)
        except InputError:
            return False
        return True

    def groups(self, column: str) -> pl.Series:
        """The column as an Enum with sorted categories, and null for an empty cell."""
        with self._reading(column) as (name, cells):
            groups, notes = read_groups(cells)
        self._note(name, notes)
        return groups.alias(_literal(name))

    def keys(self, column: str) -> pl.Series:
        """The column as ids: trimmed, with letter case kept, and null for an empty cell."""
        with self._reading(column) as (name, cells):
            return read_keys(cells.collect().to_series()).alias(_literal(name))

    def frame(self) -> pl.DataFrame:
        """Every column as the file holds it, under the names in `columns`, and their repeats too."""
        cells, filled = self.height * len(self._names), self._source.filled
        if filled and cells - filled > max(_MAX_EMPTY_CELLS, _MAX_EMPTY_FOR_EACH_FILLED * filled):
            raise InputError(
                f"The rows of {self.name} have {len(self._names):,} different keys, so as one table they would be "
                f"{cells:,} cells, nearly all empty. Keep only the keys that the rows share."
            )
        with refusing_damage(self.name):
            parts = pl.collect_all([self._source.column(i) for i in range(len(self._names))])
        return pl.DataFrame({name: part.to_series() for name, part in zip(self._names, parts, strict=True)})

    def _numbers(self, column: str) -> tuple[pl.Series, list[str]]:
        with self._reading(column) as (name, cells):
            dtype = cells.collect_schema().dtypes()[0]
            try:
                if dtype.is_numeric() or dtype == pl.Boolean:
                    typed = cells.select(pl.first().cast(pl.Float64).fill_nan(None).alias(_literal(name)))
                    values = typed.collect(engine="streaming").to_series()
                    refuse_first(values.is_infinite(), "is not a finite number. Correct it, or leave the cell empty.")
                    return values, []
                bare, unit_notes = without_unit(as_text(cells.collect().to_series()))
                values, notes = read_numbers(bare, self.separator)
                return values.alias(_literal(name)), unit_notes + notes
            except UnreadableNumber as error:
                cell = as_text(cells.slice(error.index, 1).collect().to_series())[0]
                where = f"{self.name}, {self.place(error.index)}, column {quoted(name)}"
                kind = AmbiguousNumber if error.problem.startswith(AMBIGUOUS) else InputError
                raise kind(f"{where}: {quoted(cell)} {error.problem}") from None

    @contextmanager
    def _reading(self, column: str) -> Iterator[tuple[str, pl.LazyFrame]]:
        name = self.find(column)
        with refusing_damage(self.name):
            yield name, self._source.column(self._positions[name])

    def _note(self, column: str, remarks: list[str]) -> None:
        sentences = [f"In column {quoted(column)}, {remark}." for remark in remarks]
        self.notes += [sentence for sentence in sentences if sentence not in self.notes]


def _literal(name: str) -> str:
    """A name for a Series. polars takes `*` and `^a$` for patterns, and then fails in the Series' own methods."""
    return f" {name}" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def open_table(source: TableLike, *, expected: Sequence[str] = ()) -> Table:
    """Opens a file in any of the formats of docs/files.md, or a data frame.

    Args:
        source: A path, or a polars or pandas frame.
        expected: The columns that the user asked for. They help to find the header, the separator and the sheet.
    """
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        with refusing_damage(name):
            return Table(name, _read_file(Path(source).expanduser(), expected))
    name = "The data frame"
    with refusing_damage(name):
        if isinstance(source, pl.LazyFrame):
            # Run once: a query may order its rows differently each time, which would misalign the columns.
            source = source.collect()
        if isinstance(source, pl.DataFrame):
            return Table(name, read_polars(source.lazy(), row_from_zero))
        if hasattr(source, "iloc") and hasattr(source, "columns"):
            return Table(name, read_pandas(source))
    raise InputError(f"A table is a file's path, or a polars or pandas data frame, not {type(source).__name__}.")


def _read_file(path: Path, expected: Sequence[str]) -> Source:
    path.stat()  # a missing file is reported as missing, whatever its ending
    suffix = suffix_of(path)
    if path.is_dir() or suffix in (".eval", *JSON):
        if (results := read_tool_results(path)) is not None:
            return replace(read_polars(results.frame.lazy()), notes=results.notes, repeats=results.repeats)
        if path.is_dir() or suffix == ".eval":
            raise InputError(f"{path} holds no results of lm-eval, Inspect, HELM or promptfoo. Name a table's file.")
        return read_json(path, one_row_a_line=suffix != ".json")
    if suffix in DELIMITED:
        return read_delimited(path, expected, "," if suffix == ".csv" else "\t")
    if suffix in PARQUET:
        return read_polars(scan_parquet(path))
    if suffix in EXCEL:
        from evenhand.inputs.tables.excel import read_excel  # openpyxl is slow to import

        return read_excel(path, expected)
    if suffix == ".txt":
        return read_lines(path)
    raise unknown_format(path)


def unknown_format(path: Path) -> InputError:
    return InputError(
        f"Cannot read {path}: a table's name ends in .csv, .tsv, .xlsx, .parquet, .json, .jsonl or .txt, "
        "with or without .gz. Save it in one of those formats."
    )


@contextmanager
def refusing_damage(name: object) -> Iterator[None]:
    """Turns a failure to read a table into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or first_line(error)}.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError, RecursionError) as error:
        raise InputError(f"Cannot read {name}: {first_line(error)}") from None
