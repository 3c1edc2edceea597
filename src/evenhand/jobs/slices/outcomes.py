"""What each row of a table says about the model, in the few columns that every metric is made from.

A class that is only written another way in the labels than in the predictions must not count as an error.
"""

import unicodedata

import polars as pl
from rapidfuzz.distance import Levenshtein

from evenhand.errors import InputError
from evenhand.inputs.tables import Table
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.metrics.tabular import canonical
from evenhand.scorers.plain_text import plain_text

_MAX_CLASSES = 1000
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-7, 1e18
_WORDS_FOR_FLAGS = {"true": 1.0, "yes": 1.0, "pass": 1.0, "false": 0.0, "no": 0.0, "fail": 0.0}
# With more classes than this, the cells are free answers, and any may be wrong.
_MAX_CLASSES_CHECKED = 20
# A rarer class can be missing from the other column by chance.
_COMMON_SHARE = 0.05
# Marks count only in pairs, so that the classes A*, A+ and C# stay apart from A and C.
_WRAPPED = r"""^(?:[*_`"'\u201c\u2018\[(]+)(\w(?:.*[\w.!])?)[*_`"'\u201d\u2019\])]+$"""
_LEAD_IN = r"^\W*(?:final )?(?:answer|verdict|label|class|prediction|safety)\**: *(?:\*\* +)?"
_FINAL_STOP = r"(\p{L}\W?\W?)[.!]+$"


def read_outcomes(table: Table, settings: SlicesSettings) -> pl.DataFrame:
    """Reads the score, or compares the predictions with the labels. An empty cell gives null."""
    if settings.score and (settings.label or settings.prediction):
        raise InputError("Give --score, or --label with --prediction, not both.")
    if settings.score:
        return _from_score(table, settings.score, settings)
    if not settings.prediction:
        raise InputError("Name what to judge: --score COL, or --label COL with --prediction COL.")
    if "wer" in map(canonical, settings.metrics):
        if not settings.label:
            raise InputError("The word error rate needs the reference transcripts: name them with --label COL.")
        return _word_errors(table.texts(settings.label), table.texts(settings.prediction))
    return compare_labels(table, _cells(table, settings.prediction), settings)


def _from_score(table: Table, name: str, settings: SlicesSettings) -> pl.DataFrame:
    if settings.positive is not None and settings.threshold is not None:
        raise InputError("For a score, give --positive or --threshold, not both.")
    if settings.positive is not None:
        return _is_positive(_cells(table, name), settings.positive).cast(pl.Float64).to_frame("score")
    score = table.numbers(name)
    if settings.threshold is not None:
        return (score >= settings.threshold).cast(pl.Float64).to_frame("score")
    largest = max(abs(end or 0.0) for end in score.to_frame("s").select(least=pl.min("s"), most=pl.max("s")).row(0))
    if largest and not _SMALLEST_SCALE <= largest <= _LARGEST_SCALE:
        raise InputError(
            f"The largest score in '{score.name}' is {largest:g}, and the limit is from {_SMALLEST_SCALE:g} to "
            f"{_LARGEST_SCALE:g}. Give the column in other units."
        )
    return score.to_frame("score")


def with_decisions(outcomes: pl.DataFrame) -> pl.DataFrame:
    """Adds `predicted` where the score is only ever 0 or 1, which makes it a decision too."""
    is_decision = "score" in outcomes and are_flags(outcomes["score"])
    return outcomes.with_columns(predicted=pl.col("score") == 1) if is_decision else outcomes


def are_flags(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() and ((cells == 0) | (cells == 1)).all()


def _cells(table: Table, name: str) -> pl.Series:
    """Reads a column as numbers if they all are, and otherwise as words in lower case."""
    return table.numbers(name) if table.is_numeric(name) else _words(table, name)


def _words(table: Table, name: str) -> pl.Series:
    return _plain_classes(table.groups(name).cast(pl.String))


def compare_labels(table: Table, predictions: pl.Series, settings: SlicesSettings) -> pl.DataFrame:
    """Makes the outcomes of the predictions, held against the column `settings.label`, if there is one."""
    labels = _cells(table, settings.label) if settings.label else None
    if settings.threshold is not None:
        scores = predictions if predictions.dtype.is_numeric() else table.numbers(predictions.name)
        return _compare_at_threshold(labels, scores, settings.threshold, settings)
    if labels is not None and labels.dtype.is_numeric() != predictions.dtype.is_numeric():
        if settings.positive is None or predictions.name not in table.columns:
            _refuse_stray_word(table, predictions.name if labels.dtype.is_numeric() else labels.name)
        labels, predictions = _words(table, labels.name), _words(table, predictions.name)
    if not predictions.dtype.is_numeric():
        return _compare_classes(labels, predictions, settings.positive, settings)

    is_graded, is_judge = (predictions != predictions.round()).any(), settings.job == "judge"
    if labels is not None and is_judge and not are_flags(labels):
        excess = (predictions - labels).to_frame("excess")
        if is_graded or (labels != labels.round()).any():
            return excess
        return excess.with_columns(_compare_classes(labels, predictions, settings.positive, settings))
    if is_graded or (is_judge and not are_flags(predictions)):
        raise InputError(
            f"'{predictions.name}' holds scores, not decisions. Say where a yes begins with --threshold X."
        )
    are_all_flags = are_flags(predictions) and (labels is None or are_flags(labels))
    return _compare_classes(labels, predictions, settings.positive or ("1" if are_all_flags else None), settings)


def _refuse_stray_word(table: Table, name: str) -> None:
    """Refuses a word among numbers, which as a class of its own would silently count as a wrong prediction."""
    try:
        table.numbers(name)
    except InputError as error:
        raise InputError(f"{error} If it is a class of its own, name the positive one with --positive.") from None


def _compare_at_threshold(
    labels: pl.Series | None, scores: pl.Series, threshold: float, settings: SlicesSettings
) -> pl.DataFrame:
    """Cuts the scores at the threshold, and the labels too where they are ratings on the same scale."""
    is_decided = are_flags(scores) and scores.drop_nulls().n_unique() == 2
    decisions = (scores if is_decided else scores >= threshold).cast(pl.Float64)
    as_flags = settings.model_copy(update={"positive": None})
    if labels is None:
        if settings.positive is not None:
            raise InputError("Without labels, give --positive or --threshold, not both.")
        return _compare_classes(None, decisions, "1", as_flags)
    ratings = {}
    if settings.positive is not None:
        labels = _is_positive(labels, settings.positive)
    elif not are_flags(labels):
        is_above = labels >= threshold if labels.dtype.is_numeric() else None
        if is_above is None or is_above.drop_nulls().n_unique() < min(labels.drop_nulls().n_unique(), 2):
            raise InputError(
                f"--threshold {threshold:g} does not split the labels in '{labels.name}' ({_shown_classes(labels)}). "
                "Name the positive label with --positive, or put both columns on one scale."
            )
        ratings, labels = {} if is_decided else {"excess": scores - labels}, is_above
    return _compare_classes(labels.cast(pl.Float64), decisions, "1", as_flags).with_columns(**ratings)


def _class_named(positive: str, cells: pl.Series) -> str | float | None:
    name = str(_plain_classes(pl.Series([positive]))[0])
    if not cells.dtype.is_numeric():
        return name
    return _WORDS_FOR_FLAGS.get(name, pl.Series([name]).cast(pl.Float64, strict=False)[0])


def _is_positive(cells: pl.Series, positive: str) -> pl.Series:
    value = _class_named(positive, cells)
    if value is None or not ((cells == value).any() or (are_flags(cells) and value in (0, 1))):
        raise InputError(
            f"No row has the value '{positive}' given as --positive. The values are: {_shown_classes(cells)}."
        )
    return cells == value


def _compare_classes(
    labels: pl.Series | None, predictions: pl.Series, positive: str | None, settings: SlicesSettings
) -> pl.DataFrame:
    columns = {"predicted": predictions} if labels is None else {"predicted": predictions, "actual": labels}
    classes = pl.concat([column.drop_nulls().unique() for column in columns.values()]).unique().sort()
    outcomes = {}
    if positive is not None:
        _is_positive(classes, positive)
        outcomes = {name: column == _class_named(positive, column) for name, column in columns.items()}
    if labels is None and positive is None:
        raise InputError(
            f"Say which value of '{predictions.name}' is the favourable one with --positive: {_shown_classes(classes)}."
        )
    if labels is not None:
        _check_codings(labels, predictions, settings)
        outcomes["correct"] = labels == predictions
        if settings.job == "judge" and len(classes) <= _MAX_CLASSES:
            for name, column in (("label_class", labels), ("predicted_class", predictions)):
                outcomes[name] = column.replace_strict(classes, pl.int_range(len(classes), eager=True), default=None)
    return pl.DataFrame(outcomes)


def _plain_classes(cells: pl.Series) -> pl.Series:
    """Returns the cells in lower case, without Markdown, quotes, a lead-in such as "Verdict:" or a final full stop."""
    spellings = cells.drop_nulls().unique()
    plain = spellings.str.strip_chars().str.to_lowercase().str.replace(_LEAD_IN + r"(\S)", "$1")
    plain = plain.str.replace(_FINAL_STOP, "$1").str.replace(_WRAPPED, "$1").str.replace(_FINAL_STOP, "$1")
    plain = plain.str.replace_all(r"(\p{L})[-_](\p{L})", "$1 $2")
    return cells.replace_strict(spellings, plain, default=None, return_dtype=pl.String)


def _shown_classes(cells: pl.Series) -> str:
    values = cells.drop_nulls().unique().sort().head(8)
    return ", ".join(f"{value:g}" if isinstance(value, float) else value[:30] for value in values)


def _check_codings(labels: pl.Series, predictions: pl.Series, settings: SlicesSettings) -> None:
    """Refuses two columns that seem to write the same classes in different ways."""
    actual, predicted = labels.drop_nulls().unique(), predictions.drop_nulls().unique()
    unlabelled, unpredicted = predicted.filter(~_among(predicted, actual)), actual.filter(~_among(actual, predicted))
    if len(actual) < 2 or len(predicted) < 2:
        return
    both = f"'{labels.name}' holds {_shown_classes(actual)}, and '{predictions.name}' holds {_shown_classes(predicted)}"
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
        raise InputError(f"{both}. No label is {_shown_classes(unlabelled.sort().head(1))}: write it as one. {remedy}")


def _among(cells: pl.Series, values: pl.Series) -> pl.Series:
    return cells.is_in(values.implode())


def _respelled_share(cells: pl.Series, classes: pl.Series) -> float:
    """Returns the share of cells that are no class but hold the name of one, as "unsafe (s10)" and "not safe" do."""
    if cells.dtype.is_numeric():
        return 0
    strays = cells.filter(~_among(cells, classes))
    pattern = rf"(?:^|\W)(?:{'|'.join(classes.str.escape_regex())})(?:$|[^\w+*#-])"
    return float(strays.str.contains(pattern).sum()) / cells.count()


def _word_errors(references: pl.Series, transcripts: pl.Series) -> pl.DataFrame:
    """Counts each row's errors and words. An empty transcript has missed every word. An empty reference has none."""
    counts = []
    for reference, transcript in zip(references, transcripts, strict=True):
        said = _spoken_words(reference)
        counts.append((Levenshtein.distance(said, _spoken_words(transcript)), len(said)) if said else (None, None))
    return pl.DataFrame(counts, schema={"word_errors": pl.Float64, "words": pl.Float64}, orient="row")


def _spoken_words(text: str | None) -> list[str]:
    """Splits a text into words in lower case, without punctuation. An apostrophe within a word stays."""
    text = plain_text(text or "").casefold()
    kept = "".join(" " if letter != "'" and unicodedata.category(letter)[0] == "P" else letter for letter in text)
    return [word.strip("'") for word in kept.split() if word.strip("'")]
