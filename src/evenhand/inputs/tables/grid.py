"""Finding the table in a sheet of cells, between a title above and totals below. For CSV and Excel."""

import re
from collections.abc import Sequence
from statistics import mode

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.tables.cells import UNIT, UnreadableNumber, read_numbers
from evenhand.inputs.tables.source import Source, as_text, in_words
from evenhand.text import count, quoted

SAMPLE_ROWS = 100  # the header is looked for among these
_MAX_FOOTER_ROWS = 5
_NUMBER = re.compile(r"[-+\u2212]?[\d.,\s]*\d\s*%?")
_DASH = r"[-\u2013\u2014]"
_UNIT = re.compile(rf"[(\[]?(?:in )?(?:{UNIT}|%|{_DASH})[)\]]?")
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|average|avg|mean|overall|gesamt|summe|totale|totaal|moyenne)\s*:?\s*$"


def extent(row: Sequence[str]) -> int:
    """The row's length without the empty cells at its end."""
    return next((i + 1 for i in reversed(range(len(row))) if row[i].strip()), 0)


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int]:
    """The header's index among the first rows, and how many of the expected names it has."""
    filled = [i for i, row in enumerate(rows) if extent(row)]
    if not filled:
        return 0, 0
    wanted = set(map(in_words, expected))
    matches = {i: len(wanted.intersection(in_words(cell) for cell in rows[i] if len(cell) < 1000)) for i in filled}
    width = max(mode(extent(rows[i]) for i in reversed(filled)), min(2, mode(len(rows[i]) for i in filled)))
    wide = next((i for i in filled if extent(rows[i]) >= width), filled[0])
    above = [i for i in filled if i < wide]
    # Narrow rows are a title if they are single cells or stand apart. A row with numbers is data.
    titled = all(extent(rows[i]) == 1 for i in above) or wide - 1 not in above
    guess = wide if titled and not any(_NUMBER.fullmatch(cell) for cell in rows[wide]) else filled[0]
    # Below a full row, one with numbers is data even if a cell happens to equal an expected name.
    candidates = [i for i in filled if i <= wide or not any(_NUMBER.fullmatch(cell) for cell in rows[i])]
    best = max(candidates, key=lambda i: (matches[i], i == guess))
    return best, matches[best]


def grid_source(
    name: str,
    top: Sequence[Sequence[str]],
    body: pl.DataFrame,
    positions: pl.Series,
    unit: str,
    separator: str | None = None,
) -> Source:
    """The table without its title, units, empty rows and footer, each of which gets a note.

    `top` is the rows down to the header, `body` those below it, and `positions` their line or row numbers.
    """
    notes = []
    if title := [" ".join(row).strip() for row in top[:-1] if extent(row)]:
        notes.append(f"Skipped {count(len(title), 'row')} above the header, starting with {quoted(title[0])}.")
    headers = [*top[-1], *[""] * body.width][: body.width]
    blank = body.select(
        pl.col(column).str.strip_chars().eq("").fill_null(True) if dtype == pl.String else pl.col(column).is_null()
        for column, dtype in body.schema.items()
    )
    used = [i for i, header in enumerate(headers) if header.strip() or not blank.to_series(i).all()]
    if not used:
        raise InputError(f"{name} is empty.")
    headers, body = [headers[i] for i in used], body[:, used]

    empty = blank.select(pl.all_horizontal(pl.all())).to_series()
    repeated = body.select(
        pl.all_horizontal(pl.nth(i).cast(pl.String).fill_null("") == header for i, header in enumerate(headers))
    ).to_series() & (body.width > 1)
    last = (~empty).arg_true().last()
    between = empty.head(last if isinstance(last, int) else 0)
    for skipped, what in ((between, "without any value"), (repeated, "repeating the header")):
        if skipped.any():
            first = positions[skipped.arg_true()[0]]
            notes.append(f"Skipped {count(int(skipped.sum()), 'row')} {what}, starting at {unit} {first}.")
    keep = ~(empty | repeated)
    body, positions, follows_gap = body.filter(keep), positions.filter(keep), empty.shift(1).filter(keep)

    if _starts_with_units(body):
        shown = " ".join(filter(None, _cells(body, 0)))
        notes.append(f"Skipped {unit} {positions[0]}, which holds only units: {quoted(shown)}.")
        body, positions, follows_gap = body.slice(1), positions.slice(1), follows_gap.slice(1)
    if footer := _footer_height(body, follows_gap, separator):
        shown = " ".join(cell for cell in _cells(body, body.height - footer) if cell)
        notes.append(
            f"Skipped {count(footer, 'row')} of totals or remarks from {unit} {positions[-footer]}: {quoted(shown)}."
        )
        body = body.head(-footer)
    if (doubt := _doubtful_row(body)) is not None:
        shown = " ".join(cell for cell in _cells(body, doubt) if cell)
        notes.append(f"Read {unit} {positions[doubt]} as data: {quoted(shown)}. Delete it if it is a total or remark.")
    return Source(
        headers, body.height, lambda i: body[:, [i]].lazy(), lambda i: f"{unit} {positions[i]}", notes, separator
    )


def _cells(body: pl.DataFrame, index: int) -> list[str]:
    return [(as_text(column)[0] or "").strip() for column in body.slice(index, 1)]


def _starts_with_units(body: pl.DataFrame) -> bool:
    """Whether the first row has only units above columns of numbers, and so no number, name or text of its own."""
    if body.height < 2 or body.width < 2:
        return False
    filled = {i: cell for i, cell in enumerate(_cells(body, 0)) if cell}
    if not all(map(_UNIT.fullmatch, filled.values())):
        return False
    # Beside a unit, a dash stands for none. Otherwise it may be somebody's text.
    units = [i for i, cell in filled.items() if not re.search(_DASH, cell)] or filled
    below = (as_text(body.to_series(i).slice(1, SAMPLE_ROWS)).drop_nulls().str.strip_chars() for i in units)
    return all(sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2 for cells in below)


def _footer_height(body: pl.DataFrame, follows_gap: pl.Series, separator: str | None) -> int:
    """How many of the last rows are plainly not data."""
    footer, remarks_only = 0, True
    for height in range(1, min(_MAX_FOOTER_ROWS, body.height - 2) + 1):
        index = body.height - height
        cells = _cells(body, index)
        words = [i for i, cell in enumerate(cells) if cell and not _NUMBER.fullmatch(cell)]
        data = body.head(index)
        if words and re.match(_TOTAL, cells[words[0]]) and len(words) == 1:
            if (as_text(data.to_series(words[0])) == cells[words[0]]).any():
                break  # a value like any other, such as the rating "Average"
            if _has_rare_gap(data, cells) or _adds_up(body, index, cells, separator, or_mean=True):
                footer = height
        elif words == [0] and not any(cells[1:]) and _has_rare_gap(data, cells):
            if follows_gap[index] and remarks_only:
                footer = height
            continue
        elif not words and _has_rare_gap(data, cells) and _adds_up(body, index, cells, separator, or_mean=False):
            return height if footer == height - 1 else footer
        else:
            break
        remarks_only = False
    return footer


def _has_rare_gap(data: pl.DataFrame, cells: Sequence[str]) -> bool:
    """Whether the row leaves a column empty that the rows above it fill, footers aside."""
    data = data.head(max(2, data.height - _MAX_FOOTER_ROWS))
    return any(not cell and not column.has_nulls() for cell, column in zip(cells, data, strict=True))


def _adds_up(body: pl.DataFrame, index: int, cells: Sequence[str], separator: str | None, *, or_mean: bool) -> bool:
    for cell, column in zip(cells, body, strict=True):
        if not _NUMBER.fullmatch(cell):
            continue
        try:
            values, _ = read_numbers(as_text(column.head(index + 1)), separator)
        except UnreadableNumber:
            continue
        above, claimed = values.head(index).drop_nulls().to_numpy(), values[index]
        if len(above) < 2 or above.min() <= claimed <= above.max():  # a sum inside the range proves nothing
            close = len(above) > 1 and above.min() < claimed < above.max() and abs(above.mean() - claimed) <= 0.005
            if or_mean and close:
                return True
        elif abs(above.sum() - claimed) <= 0.005 + 1e-9 * abs(claimed):
            return True
    return False


def _doubtful_row(body: pl.DataFrame) -> int | None:
    """A row that may be a total or a remark, but may be data."""
    if body.height < 2 or body.width < 2:
        return None
    first = body.to_series(0)
    if first.dtype == pl.String and 0 < len(labelled := first.str.contains(_TOTAL).arg_true()) <= body.height / 3:
        return int(labelled[0])
    cells = _cells(body, body.height - 1)
    alone = sum(map(bool, cells)) == 1 and _has_rare_gap(body.head(-1), cells)
    label = next((i for i, cell in enumerate(cells) if re.match(_TOTAL, cell)), None)
    unique = label is not None and (as_text(body.to_series(label)) == cells[label]).sum() <= 1
    return body.height - 1 if alone or unique else None
