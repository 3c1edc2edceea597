"""A user's table as the rows that are tested and stored, and their pairing with a baseline's by id."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.files import hash_of_file
from evenhand.inputs.tables import Table, TableLike
from evenhand.jobs.slices.outcomes import with_decisions
from evenhand.jobs.slices.segments import banded, read_segment
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.records import TargetInfo

GROUP, SEARCHED = "by.", "searched."
_ID_SEPARATOR = " / "
_USUAL_TEXT_COLUMNS = ("prompt", "input", "question", "text")
_MAX_COLUMNS_SEARCHED = 30
_MAX_VALUES_SEARCHED = 50
_MAX_NUMBERS_KEPT_APART = 10


@dataclass(frozen=True)
class Rows:
    """A table's groups and outcomes, and perhaps its ids, clusters and text."""

    frame: pl.DataFrame
    source: TargetInfo
    notes: tuple[str, ...] = ()

    def groups(self, prefix: str = GROUP) -> pl.DataFrame:
        names = {name: name.removeprefix(prefix) for name in self.frame.columns if name.startswith(prefix)}
        return pl.DataFrame([self.frame[name].alias(plain) for name, plain in names.items()])


def as_in_table(settings: SlicesSettings, table: Table) -> SlicesSettings:
    """Spells the score and skew columns as the table does, and fills in the defaults that the table suggests."""
    changes = {"score": settings.score and table.find(settings.score)}
    changes["skew"] = settings.skew and table.find(settings.skew)
    if settings.cluster is None and (len(settings.id) > 1 or table.repeats):
        changes["cluster"] = item = settings.id[0] if len(settings.id) > 1 else "id"
        table.notes.append(f"Rows that share their '{item}' count as one cluster. Name another with --cluster.")
    if settings.text is None:
        columns = {name.strip().lower(): name for name in table.columns}
        changes["text"] = next((columns[name] for name in _USUAL_TEXT_COLUMNS if name in columns), None)
    return settings.model_copy(update=changes)


def read_rows(data: TableLike, table: Table, outcomes: pl.DataFrame, settings: SlicesSettings) -> Rows:
    """Adds to the outcomes every other column that the settings name."""
    groups = [read_segment(table, name, settings.definitions) for name in settings.by]
    columns = {GROUP + column.name: column for column in groups}
    if settings.discover or settings.discover_in:
        columns |= {SEARCHED + column.name: column for column in _columns_to_search(table, settings)}
    if settings.cluster:
        columns["cluster"] = _keys(table, settings.cluster)
    if settings.text:
        columns["text"] = table.texts(settings.text)
    return with_ids(data, table, outcomes.with_columns(**columns), settings)


def with_ids(data: TableLike, table: Table, frame: pl.DataFrame, settings: SlicesSettings) -> Rows:
    """Adds the ids, and keeps the rows that --where asks for."""
    kept = _rows_kept(table, settings)
    if settings.id:
        # Escaped, so that the parts of one id cannot run together into another.
        parts = [_keys(table, name) for name in settings.id]
        parts = [part.str.replace_all(_ID_SEPARATOR, " // ", literal=True) for part in parts] if parts[1:] else parts
        frame = frame.with_columns(id=pl.concat_str(parts, separator=_ID_SEPARATOR))
        ids = frame.select("id").with_row_index()
        _refuse_repeated_ids(table, ids if kept is None else ids.filter(kept), settings.id[0])
    # Where rows are left out, the others no longer stand at their own numbers.
    frame = with_decisions(frame if kept is None else frame.with_row_index("row", 1).filter(kept))
    return Rows(frame, _describe(data, table), tuple(table.notes))


def _rows_kept(table: Table, settings: SlicesSettings) -> pl.Series | None:
    kept = None
    for name, value in settings.where.items():
        groups = table.groups(name).cast(pl.String)
        matches = (groups.str.to_lowercase() == value.strip().lower()).fill_null(False)
        kept = matches if kept is None else kept & matches
        if not kept.any():
            values = ", ".join(groups.drop_nulls().unique().sort().head(8))
            raise InputError(f"--where leaves no row of {table.name}. Its column '{groups.name}' holds: {values:.300}.")
    return kept


def _refuse_repeated_ids(table: Table, ids: pl.DataFrame, column: str) -> None:
    repeats = ids.filter(~pl.col("id").is_first_distinct())
    if repeats.height:
        name = repeats["id"][0]
        first, second = (table.place(row) for row in ids.filter(id=name)["index"].head(2))
        raise InputError(
            f"{table.name} has the id '{name:.60}' twice, at {first} and {second}. If such rows are repeats of one "
            f"item, name the column that tells them apart too: --id {column} --id SAMPLE_COLUMN --cluster {column}."
        )


def _keys(table: Table, column: str) -> pl.Series:
    keys = table.keys(column)
    if keys.has_nulls():
        place = table.place(keys.is_null().arg_true()[0])
        raise InputError(f"{table.name}, {place}, column '{keys.name}' is empty. Every row needs its id and cluster.")
    return keys


def _columns_to_search(table: Table, settings: SlicesSettings) -> list[pl.Series]:
    """Reads the columns named or, with none, every other that has few values. Numbers are cut at their quartiles."""
    used = {table.find(name) for name in settings.named_columns}
    names = settings.discover_in or [name for name in table.columns if name not in used]
    columns = []
    for name in names:
        if not settings.definitions.find(name) and table.is_numeric(name):
            numbers = table.numbers(name)
            if numbers.n_unique() > _MAX_NUMBERS_KEPT_APART:
                quartiles = (numbers.quantile(share, "nearest") for share in (0.25, 0.5, 0.75))
                columns.append(banded(numbers, sorted({float(f"{edge:.12g}") for edge in quartiles})))
                continue
        if settings.discover_in or 1 < table.keys(name).n_unique() <= _MAX_VALUES_SEARCHED:
            columns.append(read_segment(table, name, settings.definitions))
    if not 0 < len(columns) <= _MAX_COLUMNS_SEARCHED:
        raise InputError(
            f"The search needs from 1 to {_MAX_COLUMNS_SEARCHED} other columns with few values, and {table.name} has "
            f"{len(columns)}. Name them with --discover-in COL."
        )
    return columns


def _describe(data: TableLike, table: Table) -> TargetInfo:
    fingerprint = ""
    if isinstance(data, str | os.PathLike) and (path := Path(data).expanduser()).is_file():
        fingerprint = hash_of_file(path)[:20]
    details = {"rows": f"{table.height:,}"}
    return TargetInfo(name=table.name, kind="Table of results", fingerprint=fingerprint, prompting="", details=details)


def line_up(model: Rows, baseline: Rows) -> tuple[pl.DataFrame, list[str]]:
    """Returns the baseline's rows in the model's order, and warnings about those that do not pair."""
    marked = baseline.frame.with_columns(is_paired=True)
    paired = model.frame.select("id").join(marked, on="id", how="left", maintain_order="left")
    paired = paired.with_columns(pl.col("is_paired").fill_null(False))
    if not paired["is_paired"].any():
        raise InputError(
            f"{model.source.name} and {baseline.source.name} share no id: one has '{model.frame['id'][0]:.60}', "
            f"the other '{baseline.frame['id'][0]:.60}'. Name a column that is the same for an item in both."
        )
    return paired, list(_pairing_warnings(model, baseline, paired))


def _pairing_warnings(model: Rows, baseline: Rows, paired: pl.DataFrame) -> Iterator[str]:
    new = model.frame.filter(~paired["is_paired"])
    gone = baseline.frame.join(model.frame.select("id"), on="id", how="anti")
    for lone, rows, fate in ((new, model, "are not compared with the baseline"), (gone, baseline, "are left out")):
        if lone.height:
            yield f"{lone.height:,} rows are only in {rows.source.name}, and {fate}{_commonest_groups(lone)}."
    for name in model.frame.columns:
        if name in paired and (name.startswith(GROUP) or name == "actual"):
            now, before = (frame[name].cast(pl.String).str.to_lowercase() for frame in (model.frame, paired))
            if changed := (now.ne_missing(before) & paired["is_paired"]).sum():
                what = "label" if name == "actual" else name.removeprefix(GROUP)
                used = "Each file's own label is used." if name == "actual" else "The newer one is used for both."
                yield f"{changed:,} rows have another {what} in the baseline. {used}"


def _commonest_groups(frame: pl.DataFrame) -> str:
    column = next((name for name in frame.columns if name.startswith(GROUP)), None)
    if column is None:
        return ""
    counts = frame[column].value_counts().sort("count", column, descending=[True, False]).head(3).rows()
    return " (" + ", ".join(f"{group or 'no group'}: {count:,}" for group, count in counts) + ")"
