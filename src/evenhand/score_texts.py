"""`evenhand score`: any scorer, on any list of texts or any table."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.table import Table, open_table
from evenhand.inputs.table_output import check_writable, write_table
from evenhand.progress import Progress
from evenhand.records import ScorerInfo
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer, apply_scorer, distinct_inputs
from evenhand.scorers.toxicity.supplied import GIVEN_SCORE, ColumnScorer
from evenhand.spec import Spec

NO_TEXT, SCORER_FAILED = "there is no text", "the scorer failed"


def score_list(
    texts: Iterable[str | None],
    name: str,
    spec: Spec,
    references: Iterable[str | None] | None,
    prompts: Iterable[str | None] | None,
) -> pl.DataFrame:
    columns = {"text": _strings(texts, "texts")}
    for column, values in (("reference", references), ("prompt", prompts)):
        if values is not None:
            columns[column] = _strings(values, f"{column}s")
            if len(columns[column]) != len(columns["text"]):
                raise InputError(f"There are {len(columns['text'])} texts, but {len(columns[column])} {column}s.")
    rows = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    scorer = open_scorer(name, spec)
    _check_inputs(scorer, name, rows.columns, "Pass references=[...].")
    return rows.with_columns(_scores(scorer, name, rows, Progress()))


def _strings(values: Iterable[object], what: str) -> list[str | None]:
    texts: list[str | None] = []
    for place, value in enumerate([values] if isinstance(values, str) else values):
        # pandas marks a missing text with NaN or NA.
        if not isinstance(value, str) and str(value) not in ("None", "nan", "<NA>"):
            raise InputError(f"{what}[{place}] is {type(value).__name__}, not text.")
        texts.append(value.encode(errors="replace").decode() if isinstance(value, str) else None)
    return texts


def score_table(
    table: Table, columns: dict[str, str | None], names: Sequence[str], spec: Spec, progress: Progress
) -> tuple[pl.DataFrame, list[ScorerInfo]]:
    """`columns` gives the table's own names for `text`, `prompt` and `reference`."""
    rows = pl.DataFrame({role: table.texts(column) for role, column in columns.items() if column})
    scorers = {name: open_scorer(name, spec) for name in names}
    for name, scorer in scorers.items():
        if not isinstance(scorer, ColumnScorer):
            _check_inputs(scorer, name, rows.columns, "Name their column with --reference COL.")
    frames = []
    for name, scorer in scorers.items():
        given = [table.numbers(scorer.column).alias(GIVEN_SCORE)] if isinstance(scorer, ColumnScorer) else []
        frames.append(_scores(scorer, name, rows.with_columns(given), progress))
    series = {column.name: column for frame in frames for column in frame}
    return pl.DataFrame(series), [scorer.info for scorer in scorers.values()]


def score_file(
    path: Path, columns: dict[str, str | None], names: Sequence[str], out: Path, spec: Spec, progress: Progress
) -> tuple[pl.DataFrame, list[str]]:
    """Writes the table with the scores added, and returns the scores and any notes."""
    if out.resolve() == path.resolve():
        raise InputError(f"--out is the input file, {path}. Give another, so that nothing can be lost.")
    check_writable(out)
    table = open_table(path, expected=[column for column in columns.values() if column])
    scores, _ = score_table(table, columns, names, spec, progress)
    original = table.frame()
    renamed = {name: f"{name}_original" for name in original.columns if name in scores.columns}
    while clashes := [old for old, new in renamed.items() if new in original.columns]:
        renamed.update({old: renamed[old] + "_" for old in clashes})
    write_table(original.rename(renamed).with_columns(scores), out)
    return scores, [*table.notes, *(f"The file's own column {old} is kept as {new}." for old, new in renamed.items())]


def _check_inputs(scorer: Scorer, name: str, given: Sequence[str], remedy: str) -> None:
    if isinstance(scorer, ColumnScorer):
        raise InputError(f"{name} reads a table's column, and a list of texts has none.")
    if "reference" in scorer.reads and "reference" not in given:
        raise InputError(f"The scorer {name} needs the expected answers. {remedy}")


def _scores(scorer: Scorer, name: str, rows: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """A column named after the scorer, any others that it gives, and one that says why a row is unscored."""
    if "prompt" not in rows.columns:
        rows = rows.with_columns(prompt=pl.lit(None, pl.String))
    progress.begin(f"Scoring {scorer.info.name}", distinct_inputs(scorer, rows).height)
    scores = apply_scorer(scorer, rows, progress.advance)
    main = pl.col(scorer.info.name)
    why = (
        pl.when(rows["text"].is_null())
        .then(pl.lit(NO_TEXT))
        .when(main.is_null())
        .then(pl.lit(scorer.cannot_apply))
        .when(main.is_nan())
        .then(pl.lit(SCORER_FAILED))
    )
    return scores.select(pl.all().fill_nan(None), why.alias(f"{name}_unscored")).rename({scorer.info.name: name})
