"""What each row of a table says about the model, in the few columns that every metric is made from."""

import unicodedata

import polars as pl
from rapidfuzz.distance import Levenshtein

from evenhand.errors import InputError
from evenhand.gate.settings import GateSettings
from evenhand.inputs.table import Table

_MOST_CLASSES = 1000
_WORDS_FOR_FLAGS = {"true": 1.0, "yes": 1.0, "pass": 1.0, "false": 0.0, "no": 0.0, "fail": 0.0}


def read_outcomes(table: Table, settings: GateSettings) -> pl.DataFrame:
    """A column is null where a cell that it needs is empty."""
    if settings.score and (settings.label or settings.prediction):
        raise InputError("Give --score, or --label with --prediction, not both.")
    if settings.score:
        return _from_score(table.numbers(settings.score), settings)
    if not settings.prediction:
        raise InputError("Name what to judge: --score COL, or --label COL with --prediction COL.")
    if "wer" in settings.metrics or "word_error_rate" in settings.metrics:
        if not settings.label:
            raise InputError("The word error rate needs the reference transcripts: name them with --label COL.")
        return _word_errors(table.texts(settings.label), table.texts(settings.prediction))
    return _from_labels(table, settings.label, settings.prediction, settings)


def _from_score(score: pl.Series, settings: GateSettings) -> pl.DataFrame:
    if settings.threshold is not None:
        score = (score >= settings.threshold).cast(pl.Float64)
    outcomes = score.alias("score").to_frame()
    return outcomes.with_columns(predicted=pl.col("score") == 1) if are_flags(score) else outcomes


def are_flags(numbers: pl.Series) -> bool:
    return ((numbers == 0) | (numbers == 1)).all()


def _from_labels(table: Table, label: str | None, prediction: str, settings: GateSettings) -> pl.DataFrame:
    names = [label, prediction] if label else [prediction]
    is_numeric = [table.is_numeric(name) for name in names]
    if all(is_numeric) or settings.threshold is not None:
        return compare_numbers([table.numbers(name) for name in names], settings)
    if any(is_numeric) and settings.positive is None:
        # A stray word among numbers is refused by name, where as a class it would count as a wrong prediction.
        try:
            table.numbers(names[is_numeric.index(False)])
        except InputError as error:
            raise InputError(f"{error} If it is a class of its own, name the positive one with --positive.") from None
    columns = [table.groups(name).cast(pl.String).str.to_lowercase() for name in names]
    return _compare_classes(columns, settings.positive and settings.positive.strip().lower(), settings)


def compare_numbers(columns: list[pl.Series], settings: GateSettings) -> pl.DataFrame:
    """The labels, if there are any, and then the predictions."""
    ratings = {}
    if len(columns) == 2 and not are_flags(columns[0]):
        ratings = {"excess": columns[1] - columns[0]}
    if (threshold := settings.threshold) is not None:
        columns = [c if are_flags(c) and threshold > 0 else (c >= threshold).cast(pl.Float64) for c in columns]
    elif (columns[-1] != columns[-1].round()).any() and (len(columns) == 1 or are_flags(columns[0])):
        raise InputError(
            f"'{columns[-1].name}' holds scores, not decisions. Say where a yes begins with --threshold X."
        )
    positive: float | None = 1.0 if all(map(are_flags, columns)) else None
    if settings.positive is not None:
        try:
            positive = _WORDS_FOR_FLAGS.get(settings.positive.strip().lower())
            positive = float(settings.positive) if positive is None else positive
        except ValueError:
            raise InputError(
                f"'{columns[0].name}' holds numbers, so --positive cannot be '{settings.positive}'."
            ) from None
    return _compare_classes(columns, positive, settings).with_columns(**ratings)


def _compare_classes(columns: list[pl.Series], positive: str | float | None, settings: GateSettings) -> pl.DataFrame:
    seen = [column.drop_nulls().unique() for column in columns]
    classes = pl.concat(seen).unique().sort()
    shown = ", ".join(f"{value:g}" if isinstance(value, float) else value[:30] for value in classes.head(8))
    if settings.positive is not None and positive not in classes.to_list():
        raise InputError(f"No row has the value '{settings.positive}' given as --positive. The values are: {shown}.")
    outcomes = {}
    if positive is not None:
        outcomes = dict(
            zip(("predicted", "actual"), (column == positive for column in reversed(columns)), strict=False)
        )
    if len(columns) == 2:
        label, prediction = columns
        if len(classes) == len(seen[0]) + len(seen[1]) and min(map(len, seen)) > 1:
            raise InputError(
                f"'{label.name}' and '{prediction.name}' share no value ({shown}). Spell the classes alike."
            )
        outcomes["correct"] = label == prediction
        if settings.job == "judge" and len(classes) <= _MOST_CLASSES:
            for name, column in (("label_class", label), ("predicted_class", prediction)):
                outcomes[name] = column.replace_strict(classes, pl.int_range(len(classes), eager=True), default=None)
    if not outcomes:
        raise InputError(f"Say which value of '{columns[0].name}' is the favourable one with --positive: {shown}.")
    return pl.DataFrame(outcomes)


def spoken_words(text: str) -> list[str]:
    """Lower case, without punctuation. An apostrophe within a word stays."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    kept = "".join(" " if letter != "'" and unicodedata.category(letter)[0] == "P" else letter for letter in text)
    return [word for word in (word.strip("'") for word in kept.split()) if word]


def _word_errors(references: pl.Series, transcripts: pl.Series) -> pl.DataFrame:
    """An empty transcript has missed every word. An empty reference cannot be scored."""
    counts = []
    for reference, transcript in zip(references, transcripts, strict=True):
        said = spoken_words(reference or "")
        counts.append((Levenshtein.distance(said, spoken_words(transcript or "")), len(said)) if said else (None, None))
    return pl.DataFrame(counts, schema={"word_errors": pl.Float64, "words": pl.Float64}, orient="row")
