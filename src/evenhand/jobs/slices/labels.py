"""Columns of labels on a system's images, audio or video, as the metrics of its card's sections."""

from collections.abc import Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.tables import Table
from evenhand.jobs.slices.outcomes import are_flags, read_outcomes
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.jobs.slices.skew import skew_columns
from evenhand.metrics.formula import Formula, from_column
from evenhand.metrics.modalities import TOPICS
from evenhand.spec.fields import as_name

_LABEL = "label."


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
    columns += skew_columns(table, settings)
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
