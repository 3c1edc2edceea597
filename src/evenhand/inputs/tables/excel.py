"""Excel workbooks. openpyxl is used because it keeps error cells, every digit, and formats such as 00000."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl

from evenhand.errors import InputError, first_line
from evenhand.files import read_bytes, unpacked_limit
from evenhand.inputs.tables.grid import SAMPLE_ROWS, extent, find_header, grid_source
from evenhand.inputs.tables.source import Source, series_of, spell
from evenhand.text import quoted

_MAX_CELLS = 50_000_000
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_excel(path: Path, expected: Sequence[str]) -> Source:
    content = read_bytes(path)
    try:
        limit = unpacked_limit(len(content))
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > limit:
            raise InputError(f"{path} unpacks to more than the limit of {limit // 2**20} MB. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that do not concern us
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            tops = {sheet: _top(sheet) for sheet in book.worksheets}
            sheets = [sheet for sheet, top in tops.items() if any(map(extent, top))]
            if not sheets:
                raise InputError(f"{path} is empty, or has no header in its first {SAMPLE_ROWS} rows.")
            sheet = max(sheets, key=lambda s: _fit(tops[s], expected, visible=s.sheet_state == "visible"))
            at, _ = find_header(tops[sheet], expected)
            rows = list(islice(_rows(sheet), at + 1, None))
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in any of zip, XML and openpyxl's own ways
        raise InputError(
            f"Cannot read {path} as an Excel workbook: {first_line(error)}. Save it as .xlsx without a password."
        ) from None
    top = tops[sheet][: at + 1]
    width = max(map(len, [top[-1], *rows]))
    if width * len(rows) > _MAX_CELLS:
        raise InputError(f"{path} spans more than the limit of {_MAX_CELLS:,} cells. Save it as CSV.")
    body = pl.DataFrame({str(i): series_of([row[i] if i < len(row) else None for row in rows]) for i in range(width)})
    source = grid_source(str(path), top, body, pl.int_range(at + 2, at + 2 + len(rows), eager=True), "row")
    if others := [quoted(other.title) for other in sheets if other is not sheet]:
        source.notes.insert(0, f"Read the sheet {quoted(sheet.title)}, and not {', '.join(others)}.")
    return source


def _top(sheet: Any) -> list[list[str]]:
    return [["" if value is None else spell(value) for value in row] for row in islice(_rows(sheet), SAMPLE_ROWS)]


def _fit(top: list[list[str]], expected: Sequence[str], *, visible: bool) -> tuple[int, bool, bool]:
    at, matches = find_header(top, expected)
    return matches, visible, extent(top[at]) > 1 and len(top) > at + 1


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
    cells = 0
    for row in sheet.iter_rows():
        cells += len(row) or 1
        if cells > _MAX_CELLS:
            raise InputError(f"The sheet {quoted(sheet.title)} spans more than the limit of {_MAX_CELLS:,} cells.")
        values = [_value(cell) for cell in row]
        while values and values[-1] is None:
            values.pop()
        yield values


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value) or None
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # a postcode, shown with its zeros
        return f"{value:0{len(cell.number_format)}}"
    return value
