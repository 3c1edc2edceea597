"""Writing a table, so that a spreadsheet never takes its text for a formula."""

import io
import os
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.files import replace_file
from evenhand.inputs.tables.source import as_text
from evenhand.text import quoted

_SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx")
_FORMULA = r"^(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+][.,]?[0-9][0-9.,\p{Zs}']*([eE][-+]?[0-9]+)?\s*%?$"
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_575, 16_384, 32_767, 15


def check_writable(path: str | os.PathLike[str], *, rows: int = 0) -> None:
    """Refuses now what would fail after the work is done."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(_SUFFIXES)}.")
    try:
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: you may not write to the folder {path.parent}.")
    if path.suffix.lower() == ".xlsx" and rows > _EXCEL_ROWS:
        raise InputError(f"Cannot write {path}: Excel holds at most {_EXCEL_ROWS:,} rows. Write .parquet or .csv.")


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Writes the frame in the format that the name's ending gives, whole or not at all."""
    path = Path(path)
    check_writable(path, rows=frame.height)
    suffix, content = path.suffix.lower(), io.BytesIO()
    unwritable = (pl.Object,) if suffix == ".parquet" else (pl.Object, pl.Binary)
    frame = pl.DataFrame([as_text(column) if column.dtype in unwritable else column for column in frame])
    if suffix == ".parquet":
        frame.write_parquet(content)
    elif suffix == ".json":
        frame.write_json(content)
    elif suffix == ".jsonl":
        frame.write_ndjson(content)
    elif suffix == ".xlsx":
        _write_excel(frame, content, path)
    else:
        columns = [_defused(column) if column.dtype == pl.String else column for column in map(_plain, frame)]
        header = _defused(pl.Series(frame.columns, dtype=pl.String))
        _write_delimited(header, pl.DataFrame(columns), content, "," if suffix == ".csv" else "\t")
    replace_file(path, content.getvalue())


def _plain(column: pl.Series) -> pl.Series:
    """The column as numbers, booleans or text, which is all that a cell holds."""
    if column.dtype.is_float():
        return column.fill_nan(None)
    return column if column.dtype.is_numeric() or column.dtype == pl.Boolean else as_text(column)


def _defused(text: pl.Series) -> pl.Series:
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(risky, text).alias(text.name)


def _write_delimited(header: pl.Series, body: pl.DataFrame, content: io.BytesIO, separator: str) -> None:
    # Excel needs the byte-order mark to read UTF-8, which ASCII can do without.
    bom = any(c.dtype == pl.String and c.str.contains(r"[^\x00-\x7f]").any() for c in [header, *body])
    header.to_frame().transpose().write_csv(content, separator=separator, include_header=False, include_bom=bom)
    body.write_csv(content, separator=separator, include_header=False)


def _for_excel(column: pl.Series) -> pl.Series:
    """The column as numbers, even from a CSV file's text, wherever Excel would keep all their digits."""
    column = _plain(column)
    if column.dtype == pl.String and column.str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0)?$").all():
        return column.cast(pl.Float64)
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 10.0**_EXCEL_DIGITS).any():
        return as_text(column)
    return column


def _write_excel(frame: pl.DataFrame, content: io.BytesIO, path: Path) -> None:
    """Writes plain cells. polars' own writer leaves the sheet empty if two names differ only in case."""
    import xlsxwriter  # type: ignore[import-untyped, unused-ignore]  # here because it is slow to import

    if frame.width > _EXCEL_COLUMNS:
        raise InputError(f"Cannot write {path}: Excel holds at most {_EXCEL_COLUMNS:,} columns. Write .parquet.")
    options = {"in_memory": True, "nan_inf_to_errors": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(content, options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for x, column in enumerate(map(_for_excel, frame)):
            cells = [column.name, *column]
            if too_long := [y for y, cell in enumerate(cells, 1) if len(str(cell)) > _EXCEL_CHARACTERS]:
                raise InputError(
                    f"Cannot write {path}: row {too_long[0]}, column {quoted(column.name)} is longer than the "
                    f"{_EXCEL_CHARACTERS:,} characters that Excel holds. Write .parquet, .jsonl or .csv."
                )
            sheet.write_column(0, x, cells)
