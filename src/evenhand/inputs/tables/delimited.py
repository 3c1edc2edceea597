"""Delimited text, and plain text with one row a line."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.files import read_text_noting, unfenced
from evenhand.inputs.tables.grid import SAMPLE_ROWS, extent, find_header, grid_source
from evenhand.inputs.tables.source import MAX_COLUMNS, Source
from evenhand.text import count

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SAMPLE_CHARACTERS = 4 * 2**20
_BATCH_ROWS = 50_000
_BLOCK_CHARACTERS = 2 * 2**20
_MAX_REGULAR_COLUMNS = 200  # the pattern that checks rows grows with their width


def read_lines(path: Path) -> Source:
    notes: list[str] = []
    lines = pl.Series("text", re.split(r"\r\n?|\n", _read(path, notes)), pl.String)
    filled = lines.str.strip_chars() != ""
    texts, numbers = lines.filter(filled), filled.arg_true() + 1
    blank = numbers[-1] - len(numbers) if len(numbers) else 0
    notes += [f"Skipped empty lines: {blank:,}."] if blank else []
    return Source(["text"], len(texts), lambda _: texts.to_frame().lazy(), lambda i: f"line {numbers[i]}", notes)


def read_delimited(path: Path, expected: Sequence[str], usual_separator: str) -> Source:
    notes: list[str] = []
    text = _read(path, notes)
    csv.field_size_limit(2**31 - 1)  # models' answers outgrow the default
    declared = re.match(r'"?sep=([,;\t|])"?\s*[\r\n]', text)  # Excel's hint
    # csv.Sniffer takes quadratic time on prose, and neither it nor CleverCSV can use the names that we expect.
    separators = declared[1] if declared else dict.fromkeys(usual_separator + ",;\t|")
    samples = {separator: _sample(text, separator) for separator in separators}
    separator = max(samples, key=lambda candidate: _fit(samples[candidate][0], expected))
    rows, last_lines = samples[separator]
    if not any(map(extent, rows)):
        raise InputError(f"{path} is empty, or has no header in its first {SAMPLE_ROWS} rows.")
    at, _ = find_header(rows, expected)
    header, skipped = rows[at], last_lines[at]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
    header_lines = list(islice(_LINE.finditer(text), last_lines[at - 1] if at else 0, skipped))
    padded = len(header) > 1 and header_lines[0][0].count(separator + " ") >= extent(header) - 1 > 0
    text = text[header_lines[-1].end() :]

    parsed = None if padded else _parse_regular(text, separator, len(header), skipped)
    try:
        body, lines = parsed or _parse_irregular(path, text, separator, header, skipped, padded, quote='"')
    except InputError:
        if separator != "\t" or '"' not in text:
            raise
        # Many programs write TSV without quoting, so a text may start with a quotation mark.
        body, lines = _parse_irregular(path, text, separator, header, skipped, padded, quote=None)
        notes.append("Read quotation marks as part of the text, since they do not enclose whole cells.")
    source = grid_source(str(path), rows[bool(declared and at) : at + 1], body, lines, "line", separator)
    source.notes += notes
    return source


def _read(path: Path, notes: list[str]) -> str:
    text = read_text_noting(path, notes)
    if text.startswith(("PK\x03\x04", "PAR1\x15")):
        raise InputError(f"{path} is an Excel or Parquet file under another name. Correct its ending.")
    return unfenced(text)


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _sample(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(_lines(text[:_SAMPLE_CHARACTERS]), delimiter=separator, skipinitialspace=True)
    sample = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    return [row for row, _ in sample], [line for _, line in sample]


def _fit(rows: list[list[str]], expected: Sequence[str]) -> tuple[int, bool, int]:
    """How well a separator explains the first rows."""
    if not rows:
        return 0, False, 0
    at, matches = find_header(rows, expected)
    width = extent(rows[at])
    return matches, width > 1, sum(extent(row) <= width <= len(row) for row in rows[at:])


def _parse_regular(text: str, separator: str, width: int, skipped: int) -> tuple[pl.DataFrame, pl.Series] | None:
    """Parses with polars, five times as fast. None for text with short rows or stray quotes, which it would misread."""
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{mark}]*)'
    row = rf"(?:{cell}(?:{mark}{cell}){{{width - 1}}})?"
    if not text or width > _MAX_REGULAR_COLUMNS:
        return None
    header = separator.join(map(str, range(width))) + "\n"
    parts = []
    for block in _blocks(text):
        if not pl.Series([block]).str.contains(rf"\A(?:{row}\r?\n)*{row}\z").item():
            return None
        parts.append(pl.read_csv((header + block).encode(), separator=separator, infer_schema=False))
    body = pl.concat(parts)
    lines = pl.int_range(pl.len(), dtype=pl.UInt32) + skipped + 1
    if '"' in text:
        body = body.select(pl.all().replace("", None))
        breaks = pl.sum_horizontal(pl.all().str.count_matches(r"\r\n?|\n"))
        lines += breaks.cum_sum() - breaks
    return body, body.select(lines).to_series()


def _blocks(text: str) -> Iterator[str]:
    """Pieces that end with a row, so that no step copies the whole file."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        quotes = text.count('"', start, end)
        while quotes % 2 and end < len(text):
            previous, end = end, text.find("\n", end) + 1 or len(text)
            quotes += text.count('"', previous, end)
        yield text[start:end]
        start = end


def _parse_irregular(
    path: Path, text: str, separator: str, header: list[str], skipped: int, padded: bool, quote: str | None
) -> tuple[pl.DataFrame, pl.Series]:
    """Parses row by row, to accept what is harmless and to name the line of what is not."""
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=padded, strict=True, quotechar=quote)
    width, named = len(header), extent(header)
    schema = {str(i): pl.String for i in range(width)}
    batches, rows, lines = [], [], []
    line = skipped + 1
    try:
        for row in reader:
            if len(row) != width:
                if extent(row) > width or (extent(row) and len(row) < named):
                    remedy = f"Quote cells that contain {separator!r}" if len(row) > width else "Complete the row"
                    raise InputError(
                        f"{path}, line {line} has {count(len(row), 'cell')} where the header has {named}. "
                        f"{remedy}, or delete the line if it is not data."
                    )
                row = (row + [""] * width)[:width]
            rows.append(row)
            lines.append(line)
            line = skipped + reader.line_num + 1
            if len(rows) == _BATCH_ROWS:
                batches.append(pl.DataFrame(rows, schema, orient="row"))
                rows = []
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has a quoted cell that does not end properly ({error}). "
            'Inside quotes, write a quotation mark as "".'
        ) from None
    body = pl.concat([*batches, pl.DataFrame(rows, schema, orient="row")])
    return body.select(pl.all().replace("", None)), pl.Series(lines, dtype=pl.UInt32)
