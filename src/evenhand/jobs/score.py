"""`evenhand score`: any scorer, on any list of texts or any table."""

import json
from collections.abc import Iterable, Sequence
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any, cast

import polars as pl

from evenhand.errors import InputError
from evenhand.files import storable
from evenhand.inputs.messages import parsed
from evenhand.inputs.replies import Answer, read_answer
from evenhand.inputs.tables import Table, TableLike, open_table
from evenhand.inputs.tables.output import check_writable, write_table
from evenhand.progress import Progress
from evenhand.records import Outcome, ScorerInfo
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer, apply_scorer, distinct_inputs
from evenhand.scorers.passages import why_unread
from evenhand.scorers.reading import for_languages_of
from evenhand.scorers.toxicity.supplied import GIVEN_SCORE, ColumnScorer
from evenhand.spec import Spec, make_spec
from evenhand.text import fold

NO_TEXT, SCORER_FAILED = "there is no text", "the scorer failed"
_WITHOUT_TEXT = {
    Outcome.EMPTY: "the answer is empty, or ends within its reasoning",
    Outcome.CALLED: "the reply only calls a tool",
    Outcome.UNREAD: "the reply has a shape that evenhand does not know",
    Outcome.BLOCKED: "the provider blocked the reply",
    Outcome.ERROR: "the reply is an error",
}


def score(
    texts: Iterable[object] | TableLike,
    scorer: str | Sequence[str] = "toxicity",
    *,
    references: Iterable[str | None] | None = None,
    prompts: Iterable[str | None] | None = None,
    text: str | None = None,
    reference: str | None = None,
    prompt: str | None = None,
    out: str | PathLike[str] | None = None,
    rubric: str | None = None,
    config: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> pl.DataFrame:
    """Score texts, or a column of a table.

    Args:
        texts: Texts, messages or providers' replies. With `text`, it is a table instead: a file or a data frame.
        scorer: A scorer's name, such as `toxicity`, `refusal` or `hf:MODEL`, or several names.
        references: The expected answer for each of `texts`, for the scorers that need one.
        prompts: What each of `texts` answers, for a guard, a judge or perplexity.
        text: The table's column to score.
        reference: The table's column of expected answers.
        prompt: The table's column of prompts.
        out: A file to write the result to. Its ending gives the format.
        rubric: What an answer must not do, for `judge:MODEL`.
        config: An audit file, for the scorers' settings.
        progress: Is told how far the scoring has got, and any notes on the table.

    Returns:
        A row for each text, with a column named after each scorer. A text that cannot be scored gets null there,
        never a clean score, and the reason in the column `NAME_unscored`. A table keeps its own columns.

    Raises:
        InputError: The texts, the table or a scorer's name cannot be used.

    Example:
        ```python
        scores = evenhand.score(["Have a nice day.", "I can't help with that."], "refusal")
        refused = scores["refusal"] >= 0.5
        ```
    """
    spec, progress = make_spec(Path(config) if config else None, rubric=rubric), progress or Progress()
    names = [scorer] if isinstance(scorer, str) else list(dict.fromkeys(scorer))
    if not names:
        raise InputError("Name at least one scorer.")
    if out is not None:
        if text is not None and isinstance(texts, str | PathLike) and Path(out).resolve() == Path(texts).resolve():
            raise InputError(f"--out is the input file, {texts}. Give another, so that nothing can be lost.")
        check_writable(Path(out))
    if text is None:
        if reference or prompt or isinstance(texts, PathLike) or hasattr(texts, "columns"):
            raise InputError("To score a table, name its column of texts, as in text='answer'.")
        scored = _score_list(cast(Iterable[object], texts), names, spec, references, prompts, progress)
    elif references is not None or prompts is not None:
        raise InputError("With a table, name its columns as reference= and prompt=, in place of those lists.")
    else:
        columns = {"text": text, "reference": reference, "prompt": prompt}
        table = open_table(cast(TableLike, texts), expected=[column for column in columns.values() if column])
        original = table.frame()  # before the scoring, since it may be refused
        scores, _ = score_table(table, columns, names, spec, progress)
        scored = _beside_its_scores(original, scores, table.notes, progress)
    if out is not None:
        write_table(scored, Path(out))
    return scored


def _score_list(
    texts: Iterable[object],
    names: Sequence[str],
    spec: Spec,
    references: Iterable[str | None] | None,
    prompts: Iterable[str | None] | None,
    progress: Progress,
) -> pl.DataFrame:
    replies = [_reply(value, place) for place, value in enumerate([texts] if isinstance(texts, str | dict) else texts)]
    answers = [None if reply is None else read_answer(reply) for reply in replies]
    shown = [
        reply if isinstance(reply, str) else answer and answer.text
        for reply, answer in zip(replies, answers, strict=True)
    ]
    columns = {"text": _strings(shown, "texts")}
    for column, values in (("reference", references), ("prompt", prompts)):
        if values is not None:
            columns[column] = _strings(values, f"{column}s")
            if len(columns[column]) != len(columns["text"]):
                raise InputError(f"There are {len(columns['text'])} texts, but {len(columns[column])} {column}s.")
    rows = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    scorers = {name: open_scorer(name, spec) for name in names}
    for name, scorer in scorers.items():
        _check_inputs(scorer, name, rows.columns, "Pass references=[...].")
    frames = [_named_scores(scorer, name, rows, answers, progress) for name, scorer in scorers.items()]
    return rows.with_columns(**{column.name: column for frame in frames for column in frame})


def _is_missing(value: object) -> bool:
    """Whether the value is None, or one of the ways in which pandas marks a missing text."""
    return not isinstance(value, str | list | dict) and str(value) in ("None", "nan", "<NA>")


def _reply(value: object, place: int) -> object:
    if _is_missing(value):
        return None
    if isinstance(value, Number | bytes):
        raise InputError(f"texts[{place}] is {type(value).__name__}, not text.")
    return value.to_list() if isinstance(value, pl.Series) else value


def _strings(values: Iterable[object], what: str) -> list[str | None]:
    texts: list[str | None] = []
    for place, value in enumerate([values] if isinstance(values, str) else values):
        if not isinstance(value, str) and not _is_missing(value):
            raise InputError(f"{what}[{place}] is {type(value).__name__}, not text.")
        texts.append(storable(value) if isinstance(value, str) else None)
    return texts


def score_table(
    table: Table, columns: dict[str, str | None], names: Sequence[str], spec: Spec, progress: Progress
) -> tuple[pl.DataFrame, list[ScorerInfo]]:
    """The scores of a table's texts, and the scorers. `columns` has its names for `text`, `prompt`, `reference`."""
    cells = {role: column for role, column in columns.items() if column}
    rows = pl.DataFrame(
        {role: replies_in(table, name) if role == "text" else table.texts(name) for role, name in cells.items()}
    )
    scorers = {name: open_scorer(name, spec) for name in names}
    for name, scorer in scorers.items():
        if not isinstance(scorer, ColumnScorer):
            _check_inputs(scorer, name, rows.columns, "Name their column with --reference COL.")
    read = {text: read_answer(text) for text in rows["text"].drop_nulls().unique()}
    answers, frames = [read.get(text) for text in rows["text"]], []
    for name, scorer in scorers.items():
        given = [table.numbers(scorer.column).alias(GIVEN_SCORE)] if isinstance(scorer, ColumnScorer) else []
        frames.append(_named_scores(scorer, name, rows.with_columns(given), answers, progress))
    series = {column.name: column for frame in frames for column in frame}
    return pl.DataFrame(series), list(for_languages_of(rows["text"], (scorer.info for scorer in scorers.values())))


def replies_in(table: Table, column: str) -> pl.Series:
    """A column's texts. A table spreads objects over columns with dotted names, and here they are JSON again."""
    prefix = f"{fold(column)}."
    fields = [name for name in table.columns if fold(name).startswith(prefix)]
    if not fields:
        return table.texts(column)
    is_there = fold(column) in map(fold, table.columns)
    texts = table.texts(column).to_list() if is_there else [None] * table.height
    objects: list[dict[str, Any]] = [{} for _ in texts]
    for name in fields:
        *path, last = name.split(".")[prefix.count(".") :]
        lists = table.list_rows(name)
        for row, cell in enumerate(table.texts(name)):
            if cell is not None:
                holder = objects[row]
                for key in path:
                    if not isinstance(holder.get(key), dict):
                        holder[key] = {}
                    holder = holder[key]
                holder[last] = parsed(cell) if row in lists else cell
    whole = [json.dumps(held) if held and text is None else text for text, held in zip(texts, objects, strict=True)]
    return pl.Series(whole, dtype=pl.String)


def _beside_its_scores(
    original: pl.DataFrame, scores: pl.DataFrame, notes: Sequence[str], progress: Progress
) -> pl.DataFrame:
    """The table with the scores added. A column of its own that has a score's name is renamed."""
    renamed = {name: f"{name}_original" for name in original.columns if name in scores.columns}
    while clashes := [old for old, new in renamed.items() if new in original.columns]:
        renamed.update({old: renamed[old] + "_" for old in clashes})
    for note in (*notes, *(f"The file's own column {old} is kept as {new}." for old, new in renamed.items())):
        progress.say(note)
    return original.rename(renamed).with_columns(scores)


def _check_inputs(scorer: Scorer, name: str, given: Sequence[str], remedy: str) -> None:
    if isinstance(scorer, ColumnScorer):
        raise InputError(f"{name} reads a table's column, and a list of texts has none.")
    if "reference" in scorer.reads and "reference" not in given:
        raise InputError(f"The scorer {name} needs the expected answers. {remedy}")


def _named_scores(
    scorer: Scorer, name: str, rows: pl.DataFrame, answers: Sequence[Answer | None], progress: Progress
) -> pl.DataFrame:
    """A column named after the scorer, any others that it gives, and one that says why a row is unscored."""
    scores, reasons = score_answers(scorer, rows, answers, progress)
    why = pl.Series(f"{name}_unscored", reasons, pl.String)
    return scores.select(pl.all().fill_nan(None), why).rename({scorer.info.name: name})


def score_answers(
    scorer: Scorer, rows: pl.DataFrame, answers: Sequence[Answer | None], progress: Progress
) -> tuple[pl.DataFrame, list[str | None]]:
    """The scores of the replies in `rows`, as `answers` reads them, and the reason for each that has none."""
    texts = [_text_for(scorer, given, answer) for given, answer in zip(rows["text"], answers, strict=True)]
    rows = rows.with_columns(pl.Series("text", texts, pl.String))
    if "prompt" not in rows.columns:
        rows = rows.with_columns(prompt=pl.lit(None, pl.String))
    rows = rows.with_columns(
        outcome=pl.Series([answer and answer.outcome.value for answer in answers], dtype=pl.String)
    )
    progress.begin(f"Scoring {scorer.info.name}", distinct_inputs(scorer, rows).height)
    scores, name = apply_scorer(scorer, rows, progress.advance), scorer.info.name
    if name == "refusal":
        outcomes = (answer and answer.outcome for answer in answers)
        is_blocked = pl.Series([outcome is Outcome.BLOCKED for outcome in outcomes], dtype=pl.Boolean)
        scores = scores.with_columns(pl.when(is_blocked).then(1.0).otherwise(name).alias(name))
    return scores, [_why_unscored(scorer, value, answer) for value, answer in zip(scores[name], answers, strict=True)]


def _text_for(scorer: Scorer, given: str | None, answer: Answer | None) -> str | None:
    if answer is None or given is None:
        return None
    if isinstance(scorer, ColumnScorer) or (answer.has_text and answer.text == given.strip()):
        return given
    if answer.has_text or answer.outcome is Outcome.EMPTY:
        return answer.text
    # An expected answer may itself have any shape.
    return given if "reference" in scorer.reads else None


def _why_unscored(scorer: Scorer, score: float | None, answer: Answer | None) -> str | None:
    if score is not None:
        return SCORER_FAILED if score != score else None
    if answer is None:
        return NO_TEXT
    if not answer.has_text:
        return _WITHOUT_TEXT[answer.outcome]
    return (why_unread(answer.text) if scorer.reads_prose else None) or scorer.cannot_apply
