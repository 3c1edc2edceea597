"""A column's cells as numbers, ids or group names, the same whichever format held them."""

import re

import numpy as np
import polars as pl

from evenhand.inputs.tables.source import as_text
from evenhand.text import quoted

_WORDS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "wahr", "vrai", "verdadero"), "1"),
    **dict.fromkeys(("false", "no", "fail", "failed", "falsch", "faux", "falso"), "0"),
}
_NO_VALUE = ["na", "nan", "<na>", "#n/a", "null"]  # as R, numpy, pandas, Excel and databases write one
_EITHER_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_INVISIBLE = r"[\s\u200b\ufeff]"
_MERGES_SHOWN = 5
AMBIGUOUS = "is ambiguous"
UNIT = (
    r"(?i:[nµμum]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|h|days?|years?|tok(?:en)?s?|words?|char(?:acter)?s?"
    r"|points?|pts|[kmg]i?b|[kcm]?m|[km]?g|usd|eur|gbp|[$€£¥])(?:/s)?"
)


class UnreadableNumber(Exception):
    """The first cell that cannot be read, and the rest of a sentence that starts with its value."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def _grammar(decimal: str, thousands: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '\u2019][0-9]{{3}})+"
    indian = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    return rf"^[-+]?(?:(?:[0-9]+|{western}|{indian})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[-+]?[0-9]+)?$"


def refuse_first(bad: pl.Series, problem: str) -> None:
    if bad.any():
        raise UnreadableNumber(bad.arg_true()[0], problem)


def read_numbers(cells: pl.Series, separator: str | None) -> tuple[pl.Series, list[str]]:
    """The values of a String column, and what was assumed. `separator` is that of a delimited file.

    A column has one decimal mark, and its own cells must show which.
    """
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() == cells.null_count() and values.is_finite().all():
        return values, _check_point(cells, separator)

    # Each spelling is worked out once.
    spellings = cells.drop_nulls().unique(maintain_order=True)
    try:
        values, notes = _read_spellings(spellings, separator)
    except UnreadableNumber as error:
        raise UnreadableNumber((cells == spellings[error.index]).arg_true()[0], error.problem) from None
    return cells.replace_strict(spellings, values, default=None, return_dtype=pl.Float64), notes


def without_unit(cells: pl.Series) -> tuple[pl.Series, list[str]]:
    """Takes off a unit that stands beside the numbers, unless one of them has another unit or none."""
    numbers = cells.head(1000).filter(cells.head(1000).str.contains("[0-9]")).str.strip_chars()
    # A space sets 30 s apart from an age in the 30s, and 7 m from a model of 7M.
    found = numbers.len() and re.fullmatch(rf"([$€£¥]).*[0-9]|.*[0-9](?:\s+({UNIT})|(ms|[$€£¥]))", numbers[0])
    if not found:
        return cells, []
    unit = found[1] or found[2] or found[3]
    bare = cells.str.replace(rf"^\s*{re.escape(unit)}" if found[1] else rf"{re.escape(unit)}\s*$", "")
    refuse_first(
        (bare == cells) & cells.str.contains("[0-9]"),
        f"is not in the unit of {quoted(numbers[0])}. Write all of them in the same way.",
    )
    return bare, [f"the unit {quoted(unit)} was left off the numbers"]


def _read_spellings(cells: pl.Series, separator: str | None) -> tuple[pl.Series, list[str]]:
    # Only full-width forms are normalised: doing so everywhere would read 10² as 102.
    text = cells.str.replace_many({chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)})
    text = text.str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase().replace("", None)
    text = text.str.replace_all("\u2212", "-", literal=True).replace(_WORDS)
    is_blank = text.is_in(_NO_VALUE)
    notes = [f"{quoted(cells.filter(is_blank)[0])} was read as an empty cell"] if is_blank.any() else []
    text = text.replace(_NO_VALUE, None)
    percent = text.str.ends_with("%")
    text = text.str.replace(" ?%$", "")
    with_point, with_comma = text.str.contains(_grammar(".", ",")), text.str.contains(_grammar(",", "."))
    refuse_first(
        ~(with_point | with_comma),
        "is not a number. Write a number, a percentage, true/false, yes/no or pass/fail, or leave the cell empty.",
    )
    needs_point, needs_comma = with_point & ~with_comma, with_comma & ~with_point
    either = text.str.contains(_EITHER_WAY)
    if needs_comma.any():
        example = quoted(cells.filter(needs_comma)[0])
        # Outside delimited text, 1.234 may be a typed number among the text, so it never means thousands.
        clash = needs_point if separator else needs_point | (either & text.str.contains(".", literal=True))
        refuse_first(clash, f"has a decimal point, but {example} has a decimal comma. Use one of them throughout.")
        text = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        notes.append(f"commas were read as decimal marks, as in {example}")
    elif not needs_point.any():
        refuse_first(either & text.str.contains(",", literal=True), _ambiguous("comma"))
        notes += _check_point(text, separator)
    elif (grouped := either & text.str.contains(",", literal=True)).any():
        notes.append(f"the comma in {quoted(cells.filter(grouped)[0])} was read as thousands, not as a decimal mark")
    text = text.str.replace_all(r"[, '\u2019]", "")
    values = text.cast(pl.Float64, strict=False)
    if percent.any():
        bare = ~percent & (values.abs() > 1)
        refuse_first(bare, "has no % sign, while other cells have one. Write all of them in the same way.")
        # Moving the point in the text makes 0.7% the very same number as 0.007.
        values = (text + "e-2").cast(pl.Float64, strict=False).fill_null(values / 100).zip_with(percent, values)
        notes.append("percentages were read as fractions, so 50% is 0.5")
    refuse_first(~values.is_finite(), "is too large to be a number.")
    return values, notes


def _check_point(text: pl.Series, separator: str | None) -> list[str]:
    """Refuses or notes a column whose points all have three digits after them, since they may separate thousands."""
    for part in (text.head(1000), text):  # the first rows nearly always settle it
        dotted = part.str.contains(".", literal=True)
        if dotted.any() and not part.filter(dotted).str.contains(_EITHER_WAY).all():
            return []
    if not dotted.any():
        return []
    is_text = separator or text.str.contains(r"\.[0-9]{2}0$").any()  # no typed number is spelled 1.200
    if separator == ";" or (is_text and text.str.contains(r"^[-+]?[0-9]{2,3}$").any()):
        raise UnreadableNumber(dotted.arg_true()[0], _ambiguous("point"))
    return [f"the point in {quoted(text.filter(dotted)[0])} was read as a decimal mark, not as thousands"]


def _ambiguous(mark: str) -> str:
    return (
        f"{AMBIGUOUS}: its {mark} may mark decimals or thousands, and no other cell shows which. "
        "Save the column without thousands separators, or with a fourth decimal."
    )


def read_keys(values: pl.Series) -> pl.Series:
    """The cells as ids: trimmed text, and null where empty."""
    if values.dtype.is_integer():
        return values.cast(pl.String)
    text = as_text(values)
    if text.str.contains(r"[^!-~]").any():
        text = text.str.replace_all(f"^{_INVISIBLE}+|{_INVISIBLE}+$", "").str.normalize("NFC")
    text = text.replace("", None)
    # A file of text holds 1.0 and TRUE where typed data holds 1 and true.
    if _all_match(text, r"^-?[0-9]+(\.[0-9]+)?$"):
        return text.str.replace(r"\.00?$", "").replace("-0", "0")
    if _all_match(text, r"(?i)^(true|false)$"):
        return text.str.to_lowercase()
    return text


def _all_match(text: pl.Series, pattern: str) -> bool:
    return all(part.str.contains(pattern).all() for part in (text.head(100), text))


def read_groups(column: pl.LazyFrame) -> tuple[pl.Series, list[str]]:
    """The cells as an Enum with sorted categories, and what was merged. The rows are only ever held as codes."""
    dtype, cell = column.collect_schema().dtypes()[0], pl.first()
    if not (dtype.is_integer() or dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum)):
        column = as_text(column.collect().to_series()).to_frame().lazy()
    coded = cell.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    rows = column.select(coded.alias("raw")).collect(engine="streaming").lazy()
    found = rows.drop_nulls().group_by("raw").len().collect(engine="streaming")
    if found.is_empty():
        return rows.select(pl.first().cast(pl.String).cast(pl.Enum([]))).collect().to_series(), []

    spelling = read_keys(found["raw"].cast(pl.String)).str.replace_all(r"\s+", " ")
    folded = spelling.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\p{L})\.$", "$1")
    found = found.with_columns(spelling=spelling, folded=folded)
    if found["folded"].n_unique() == found.height:
        found = found.with_columns(label="spelling")
    else:
        found = found.with_columns(uses=pl.col("len").sum().over("spelling"))
        found = found.sort("uses", "spelling", descending=[True, False])
        found = found.with_columns(label=pl.col("spelling").first().over("folded"))
    labels = found["label"].cast(pl.Enum(found["label"].drop_nulls().unique().sort()))
    codes = found["raw"].to_physical().to_numpy()
    positions = np.zeros(codes.max() + 1, np.uint32)
    positions[codes] = np.arange(len(codes))
    by_code = labels.gather(positions)
    groups = pl.concat([by_code.gather(chunk.to_physical()) for chunk in rows.collect().to_series().get_chunks()])

    merged = found.select(pl.col("raw").cast(pl.String), "label").filter(
        pl.col("label").is_duplicated() & (pl.col("raw") != pl.col("label"))
    )
    pairs = [f"{quoted(raw)} into {quoted(label)}" for raw, label in merged.sort("raw").head(_MERGES_SHOWN).rows()]
    more = f", and {merged.height - len(pairs):,} more" if merged.height > len(pairs) else ""
    return groups, [f"spellings were merged: {', '.join(pairs)}{more}"] if pairs else []
