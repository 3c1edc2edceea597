"""Columns of labels on a system's images, audio or video, as the metrics of its card's sections.

One section is skew: how often each group appears in the outputs, against a reference distribution.
"""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.tables import Table, open_table
from evenhand.jobs.slices.outcomes import are_flags, read_outcomes
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.metrics.formula import Formula, define, from_column
from evenhand.metrics.modalities import SKEW, TOPICS
from evenhand.records import Exhibit
from evenhand.spec.fields import as_name
from evenhand.stats.slicing import Slice

_LABEL, _SHOWN, REFERENCE = "label.", "shown.", "reference."
_MAX_SKEW_GROUPS = 30
_ROUNDING = 0.02


def with_sections(settings: SlicesSettings, table: Table) -> SlicesSettings:
    """Finds each section's columns in the table. One that was given none takes the column that bears its name."""
    others = {table.find(name) for name in settings.named_columns} - {settings.score}
    sections = {}
    for name, topic in TOPICS[settings.modality].items():
        named = [found for found in table.columns if as_name(found) in (name, *topic.columns) and found not in others]
        if columns := tuple(map(table.find, settings.sections.get(name, ()))) or tuple(named):
            sections[name] = columns
    labels = [column for columns in sections.values() for column in columns]
    if len(set(labels)) < len(labels):
        raise InputError("A column of labels can serve only one --section.")
    if settings.score in labels and (settings.positive is not None or settings.threshold is not None):
        raise InputError(f"'{settings.score}' serves a section, which takes yes and no, or numbers, as they are.")
    return settings.model_copy(
        update={"sections": sections, "score": None if settings.score in labels else settings.score}
    )


def read_labelled(table: Table, settings: SlicesSettings) -> pl.DataFrame:
    """Reads the outcomes, with the columns of labels and of skew beside them."""
    columns = [table.numbers(name).alias(_LABEL + name) for names in settings.sections.values() for name in names]
    columns += _skew_columns(table, settings)
    if columns and not (settings.score or settings.label or settings.prediction):
        return pl.DataFrame(columns)
    if settings.modality != "text" and not (settings.score or settings.prediction):
        names = ", ".join(TOPICS[settings.modality])
        raise InputError(f"No column of {table.name} is named after a section ({names}). Give --section NAME=COL.")
    return read_outcomes(table, settings).with_columns(columns)


def label_formulas(settings: SlicesSettings, tables: Sequence[pl.DataFrame]) -> dict[str, Formula]:
    formulas = {}
    for section, columns in settings.sections.items():
        for name in columns:
            if any(_LABEL + name not in table for table in tables):
                raise InputError(f"The baseline has no labels in '{name}'.")
            is_rate = all(are_flags(table[_LABEL + name]) for table in tables)
            formulas[name] = from_column(
                name,
                column=_LABEL + name,
                is_rate=is_rate,
                lower_is_better=TOPICS[settings.modality][section].worse == "higher",
                description=f"The {'share of outputs labelled yes in' if is_rate else 'mean of'} the column {name}.",
                floor=0.0 if is_rate else None,
                ceiling=1.0 if is_rate else None,
                part=section,
            )
    return formulas


def _skew_columns(table: Table, settings: SlicesSettings) -> list[pl.Series]:
    """Returns two columns for each group: whether a row shows it, and the share which the reference gives it."""
    if not (settings.skew and settings.reference):
        return []
    shown = _folded(table, settings.skew)
    reference, strata = _read_reference(settings.reference, table, settings.skew)
    sliced_by = {settings.definitions.column_of(name).strip().casefold() for name in settings.by}
    for name in strata:
        if name.strip().casefold() not in sliced_by:
            raise InputError(f"The reference differs by '{name}', and skews in it could cancel out. Add --by {name}.")
    groups = reference["group"].unique().sort().to_list()
    if not 1 < len(groups) <= _MAX_SKEW_GROUPS:
        raise InputError(f"The reference has {len(groups):,} groups, and it needs 2 to {_MAX_SKEW_GROUPS}.")
    if len(strangers := (~shown.is_in(groups)).fill_null(False).arg_true()):
        raise InputError(
            f"{table.name}, {table.place(strangers[0])}: the reference has no '{shown[strangers[0]]:.60}', only "
            f"{', '.join(groups)}. Give it a share, or leave those cells empty."
        )
    keys = _strata(table, strata)
    if len(lacking := (~keys.is_in(reference["key"].implode())).arg_true()):
        which = keys[lacking[0]]
        raise InputError(f"{table.name}, {table.place(lacking[0])}: the reference has no shares for '{which:.80}'.")
    columns = []
    for group in groups:
        shares, is_shown = reference.filter(group=group), (shown == group).cast(pl.Float64)
        share = keys.replace_strict(shares["key"], shares["share"], default=0.0, return_dtype=pl.Float64)
        columns += [is_shown.alias(_SHOWN + group), share.alias(REFERENCE + group)]
    return columns


def _folded(table: Table, column: str) -> pl.Series:
    return table.keys(column).str.to_lowercase()


def _strata(table: Table, columns: Sequence[str]) -> pl.Series:
    parts = [_folded(table, name).fill_null("") for name in columns] or [pl.repeat("", table.height, eager=True)]
    return pl.select(pl.concat_str(parts, separator=" & ")).to_series()


def _read_reference(given: str, table: Table, column: str) -> tuple[pl.DataFrame, list[str]]:
    """Returns each stratum's shares, and the columns that make a stratum."""
    if given.strip().lower() == "uniform":
        groups = _folded(table, column).drop_nulls().unique().alias("group").to_frame()
        return groups.with_columns(key=pl.lit(""), share=1 / pl.len()), []
    if "=" in given and not Path(given).expanduser().is_file():
        pairs = [part.rpartition("=")[::2] for part in given.split(",")]
        source = open_table(pl.DataFrame(pairs, schema=[column, "share"], orient="row"))
        source.name = "--reference"
    else:
        source = open_table(given, expected=[column, "share"])
    others = [name for name in source.columns if name not in (source.find(column), source.find("share"))]
    in_table = {name.strip().casefold() for name in table.columns}
    strata = [name for name in others if name.strip().casefold() in in_table]
    rows = pl.DataFrame(
        {"group": _folded(source, column), "share": source.numbers("share"), "key": _strata(source, strata)}
    )
    total = pl.col("share").sum().over("key")
    is_blank = pl.col("group").is_null() | ~(pl.col("share") >= 0).fill_null(False)
    is_repeat = ~pl.struct("key", "group").is_first_distinct()
    is_off = ((total - 1).abs() > _ROUNDING) & ((total / 100 - 1).abs() > _ROUNDING)
    problems = {
        "needs a group, and a share of 0 or more": is_blank,
        f"repeats a group. A column that tells such rows apart must have its name in {table.name} too": is_repeat,
        "is among shares that add up to neither 1 nor 100": is_off,
    }
    for problem, holds in problems.items():
        if len(found := rows.select(holds).to_series().arg_true()):
            raise InputError(f"{source.name}, {source.place(found[0])} {problem}.")
    return rows.with_columns(pl.col("share") / total), strata


def skew_formulas(tables: Sequence[pl.DataFrame]) -> dict[str, Formula]:
    groups = (name.removeprefix(_SHOWN) for name in tables[0].columns if name.startswith(_SHOWN))
    return {
        f"skew_{group}": define(
            f"skew_{group}",
            f"Skew towards {group}",
            f"The share of outputs that show the group {group}, less its share in the reference.",
            pl.col(_SHOWN + group) - pl.col(REFERENCE + group),
            worse="higher",
            kind="mean",
            floor=-1.0,
            balance=0.0,
            part=SKEW,
        )
        for group in groups
        if all(_SHOWN + group in table for table in tables)
    }


def skew_exhibit(frame: pl.DataFrame, slices: Sequence[Slice], column: str) -> Exhibit:
    """Tabulates each group's share of the outputs beside its reference, for the slices of one other column."""
    groups = [name.removeprefix(_SHOWN) for name in frame.columns if name.startswith(_SHOWN)]
    labelled, rows = frame[[prefix + group for prefix in (_SHOWN, REFERENCE) for group in groups]], []
    for where in slices:
        if column in where.tags or len(where.tags) > 1:
            continue
        if (outputs := labelled[where.rows].drop_nulls()).height:
            means = outputs.mean().row(0)
            shares = list(zip(means[: len(groups)], means[len(groups) :], strict=True))
            distance = round(sum(abs(share - due) for share, due in shares) / 2, 2)
            rows.append((where.who, outputs.height, *(f"{share:.0%} ({due:.0%})" for share, due in shares), distance))
    return Exhibit(
        suite=SKEW,
        title=f"Who appears, by {column}",
        columns=("Slice", "n", *groups, "Distance"),
        rows=tuple(rows),
        notes=(
            "The reference is in brackets. Distance is the share of outputs that would have to change to match it, "
            "which is above zero by luck alone in a small slice.",
        ),
    )
