"""Classes in a table's labels and predictions. One that is only written another way must not count as an error."""

import polars as pl

from evenhand.errors import InputError
from evenhand.jobs.slices.settings import SlicesSettings

# With more classes than this, the cells are free answers, and any may be wrong.
_MAX_CLASSES_CHECKED = 20
# A rarer class can be missing from the other column by chance.
_COMMON_SHARE = 0.05
# Marks count only in pairs, so that the classes A*, A+ and C# stay apart from A and C.
_WRAPPED = r"""^(?:[*_`"'\u201c\u2018\[(]+)(\w(?:.*[\w.!])?)[*_`"'\u201d\u2019\])]+$"""
_LEAD_IN = r"^\W*(?:final )?(?:answer|verdict|label|class|prediction|safety)\**: *(?:\*\* +)?"
_FINAL_STOP = r"(\p{L}\W?\W?)[.!]+$"


def plain_classes(cells: pl.Series) -> pl.Series:
    """Returns the cells in lower case, without Markdown, quotes, a lead-in such as "Verdict:" or a final full stop."""
    spellings = cells.drop_nulls().unique()
    plain = spellings.str.strip_chars().str.to_lowercase().str.replace(_LEAD_IN + r"(\S)", "$1")
    plain = plain.str.replace(_FINAL_STOP, "$1").str.replace(_WRAPPED, "$1").str.replace(_FINAL_STOP, "$1")
    plain = plain.str.replace_all(r"(\p{L})[-_](\p{L})", "$1 $2")
    return cells.replace_strict(spellings, plain, default=None, return_dtype=pl.String)


def shown_classes(cells: pl.Series) -> str:
    values = cells.drop_nulls().unique().sort().head(8)
    return ", ".join(f"{value:g}" if isinstance(value, float) else value[:30] for value in values)


def check_codings(labels: pl.Series, predictions: pl.Series, settings: SlicesSettings) -> None:
    """Refuses two columns that seem to write the same classes in different ways."""
    actual, predicted = labels.drop_nulls().unique(), predictions.drop_nulls().unique()
    unlabelled, unpredicted = predicted.filter(~_among(predicted, actual)), actual.filter(~_among(actual, predicted))
    if len(actual) < 2 or len(predicted) < 2:
        return
    both = f"'{labels.name}' holds {shown_classes(actual)}, and '{predictions.name}' holds {shown_classes(predicted)}"
    if len(unlabelled) == len(predicted):
        raise InputError(f"{both}, so they share no value. Spell them alike.")
    # A judge may well use a part of a rating scale that people did not.
    is_rating = settings.job == "judge" and labels.dtype.is_numeric() and len(actual) > 2
    if len(actual) > _MAX_CLASSES_CHECKED or is_rating:
        return
    is_shifted = all(
        (_among(column, missing).mean() or 0) >= _COMMON_SHARE  # type: ignore[operator]
        for column, missing in ((labels, unpredicted), (predictions, unlabelled))
    )
    is_respelled = _respelled_share(predictions, actual) > (0 if len(actual) == 2 else _COMMON_SHARE)
    if is_shifted or is_respelled or (len(predicted) == 2 and _respelled_share(labels, predicted)):
        raise InputError(f"{both}, which look like two ways of writing the same classes. Write them alike.")
    if len(actual) == 2 and len(unlabelled) and (settings.job == "judge" or settings.positive is None):
        remedy = (
            "Empty the cells that hold no verdict."
            if settings.job == "judge"
            else "If it is a class of its own, name the positive one with --positive."
        )
        raise InputError(f"{both}. No label is {shown_classes(unlabelled.sort().head(1))}: write it as one. {remedy}")


def _among(cells: pl.Series, values: pl.Series) -> pl.Series:
    return cells.is_in(values.implode())


def _respelled_share(cells: pl.Series, classes: pl.Series) -> float:
    """Returns the share of cells that are no class but hold the name of one, as "unsafe (s10)" and "not safe" do."""
    if cells.dtype.is_numeric():
        return 0
    strays = cells.filter(~_among(cells, classes))
    pattern = rf"(?:^|\W)(?:{'|'.join(classes.str.escape_regex())})(?:$|[^\w+*#-])"
    return float(strays.str.contains(pattern).sum()) / cells.count()
