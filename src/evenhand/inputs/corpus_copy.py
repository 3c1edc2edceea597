"""Copies of a user's file without some rows, which leave the rest of it as it was."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import open_bytes, read_bytes, reading, suffix_of
from evenhand.inputs.tables.source import spell

Row = dict[str, Any]
_BOM = "\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f]")


def style_of(path: Path) -> tuple[str, str, str]:
    """A text file's encoding, its byte-order mark if it has one, and the ending of its first line."""
    with reading(path), open_bytes(path) as file:
        head = file.read(2**20)
    encoding = json.detect_encoding(head).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if head.startswith(b"\xff") else "-be"
    text = head.decode(encoding, "replace")
    ending = re.search(r"\r\n?|\n", text)
    return encoding, _BOM if text.startswith(_BOM) else "", ending[0] if ending else "\n"


def lines_of(path: Path) -> Iterator[str]:
    """The file's lines with their endings. Bytes that are not UTF-8 are carried along undecoded."""
    encoding, mark, _ = style_of(path)
    with reading(path), io.TextIOWrapper(open_bytes(path), encoding, "surrogateescape", "") as file:  # type: ignore[type-var]
        file.read(len(mark))
        yield from file


def copy_lines(source: Path, path: Path, without: Collection[int], added: Iterable[str], last: int) -> None:
    """Copies a text file byte for byte, but for some lines. The added ones follow the line numbered `last`."""
    encoding, mark, ending = style_of(source)
    is_from_windows, is_open = False, False
    with path.open("w", encoding=encoding, errors="surrogateescape", newline="") as file:
        file.write(mark)
        for number, line in enumerate(lines_of(source), 1):
            is_from_windows = is_from_windows or bool(not line.isascii() and _UNDECODED.search(line))
            if number not in without:
                file.write(line)
                is_open = not line.endswith(("\n", "\r"))
            for text in added if number == last else ():
                raw = text.encode("cp1252", "replace").decode("ascii", "surrogateescape") if is_from_windows else text
                file.write(ending * is_open + raw + ending)
                is_open = False


def copy_delimited(
    source: Path,
    path: Path,
    separator: str,
    rows: Sequence[tuple[int, bool]],
    without: Collection[int],
    added: Iterable[Row],
) -> None:
    """`rows` has each row's first line, and whether a cell of it holds a line break. `without` counts rows from 1."""
    lines = list(lines_of(source))

    def extent(start: int, is_broken: bool) -> range:
        if not is_broken:
            return range(start, start + 1)
        reader = csv.reader(
            map(lines.__getitem__, range(start - 1, len(lines))), delimiter=separator, skipinitialspace=True
        )
        next(reader)
        return range(start, start + reader.line_num)

    def written(record: Row) -> str:
        csv.writer(text := io.StringIO(), delimiter=separator).writerow(map(spell, _under(above, record)))
        return text.getvalue().removesuffix("\r\n")

    above = list(csv.reader(lines[: rows[0][0] - 1], delimiter=separator, skipinitialspace=True))
    left_out = set(chain.from_iterable(extent(*rows[number - 1]) for number in without))
    copy_lines(source, path, left_out, map(written, added), extent(*rows[-1])[-1])


def _under(above: Sequence[Sequence[str]], record: Row) -> list[Any]:
    """A record's values in a sheet's columns, which may include blank and repeated ones that were not read."""
    header = max(reversed(above), key=lambda row: len(record.keys() & map(str.strip, row)))
    if len(header) == len(record):
        return list(record.values())
    return [record.get(name.strip(), "") for name in header]


def copy_workbook(
    source: Path,
    path: Path,
    rows: Sequence[int],
    known: Mapping[int, Iterable[Any]],
    without: Collection[int],
    added: Iterable[Row],
) -> None:
    """`rows` has each row's number in its sheet. `known` has the cells of some, by which the sheet is found."""
    import openpyxl  # slow to import

    # A formula becomes its value, which is what was read, and which stays right when its row moves.
    content, has_macros = io.BytesIO(read_bytes(source)), suffix_of(source) == ".xlsm"
    try:
        with warnings.catch_warnings(action="ignore"):  # about the extensions that it drops
            book = openpyxl.load_workbook(content, data_only=True, keep_vba=has_macros, rich_text=True)
    except Exception as error:  # A chart or a pivot table, which reading the rows passed over, can fail in any way.
        raise InputError(f"Cannot copy {source}: {first_line(error)}. Save its rows alone in a new workbook.") from None
    sheet: Any = max(book.worksheets, key=lambda one: (_cells_found(one, known), one.sheet_state == "visible"))
    above = [
        ["" if cell is None else spell(cell) for cell in row]
        for row in sheet.iter_rows(1, rows[0] - 1, values_only=True)
    ]
    new = [_under(above, record) for record in added]
    left_out, bottom = {rows[number - 1] for number in without}, sheet.max_row
    for merged in [merged for merged in sheet.merged_cells.ranges if merged.max_row >= rows[0]]:
        sheet.unmerge_cells(merged.coord)
    # The rows are laid out afresh below the old ones, since deleting each in turn takes quadratic time.
    places, width = count(bottom + 1), sheet.max_column
    for at in range(rows[0], bottom + 1):
        if at not in left_out:
            sheet.move_range(f"A{at}:{sheet.cell(at, width).coordinate}", next(places) - at)
        for values in new if at == rows[-1] else ():
            _fill(sheet, next(places), values)
    sheet.delete_rows(rows[0], bottom - rows[0] + 1)
    tables = list(sheet.tables.values())
    for area in (sheet.auto_filter, *tables, *(table.autoFilter for table in tables)):
        if area and area.ref:
            area.ref = re.sub(r"\d+$", _moved(rows[0], rows[-1], len(new) - len(left_out)), area.ref)
    for cell in (cell for one in book.worksheets for row in one.iter_rows() for cell in row):
        _keep_as_it_is(cell)
    book.save(path)
    if book.vba_archive:
        book.vba_archive.close()


def _moved(first: int, last: int, shift: int) -> Callable[[re.Match[str]], str]:
    return lambda end: str(max(int(end[0]) + shift, first)) if int(end[0]) >= last else end[0]


def _cells_found(sheet: Any, known: Mapping[int, Iterable[Any]]) -> int:
    rows = ({spell(cell.value) for cell in sheet[at]} if at <= sheet.max_row else set() for at in known)
    return sum(len(row.intersection(map(spell, cells))) for row, cells in zip(rows, known.values(), strict=True))


def _fill(sheet: Any, at: int, values: Sequence[Any]) -> None:
    for column, value in enumerate(values, 1):
        if isinstance(value, str | list):
            cell = sheet.cell(at, column, _CONTROL.sub(lambda found: f"_x{ord(found[0]):04X}_", spell(value)) or None)
            cell.data_type = "s"  # never a formula
        else:
            sheet.cell(at, column, value)


def _keep_as_it_is(cell: Any) -> None:
    if cell.hyperlink:
        cell.hyperlink.ref = cell.coordinate
    # openpyxl would write only 16 digits.
    if type(cell.value) in (int, float):
        cell.value, cell.data_type = repr(cell.value), "n"


def with_rows(document: Row, rows: list[Row], without: Collection[int], added: list[Row]) -> Any:
    """A JSON object that holds `rows` in one of the ways of `rows_within`, laid out likewise with other rows."""

    def kept(values: Iterable[Any]) -> list[Any]:
        return [value for number, value in enumerate(values, 1) if number not in without]

    def labels(old: Collection[Any]) -> list[Any]:
        start = max((int(label) + 1 for label in map(str, old) if label.isdecimal()), default=0)
        kind = int if all(isinstance(label, int) for label in old) else str
        return kept(old) + [kind(start + at) for at in range(len(added))]

    new, parts = kept(rows) + added, list(document.values())
    if holder := next((name for name, part in document.items() if part is rows), None):
        return document | {holder: new}
    if rows[0] is document:
        return new[0] if len(new) == 1 else new
    if rows[0] is parts[0]:
        return dict(zip(labels(document), new, strict=True))
    if rows[0].keys() != document.keys():
        index = {"index": labels(document["index"])} if isinstance(document.get("index"), list) else {}
        return document | index | {"data": [list(row.values()) for row in new]}
    columns = {name: [row[name] for row in new] for name in document}
    if isinstance(parts[0], list):
        return columns
    return {name: dict(zip(labels(parts[0]), column, strict=True)) for name, column in columns.items()}
