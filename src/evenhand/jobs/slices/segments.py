"""Segments that are defined, not read: numbers in bands, and values gathered into groups."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, model_validator

from evenhand.errors import InputError
from evenhand.inputs.tables import Table
from evenhand.spec.fields import Number, Section, validate
from evenhand.spec.settings_file import read_settings


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


class Segment(Section):
    column: str | None = None
    bands: Annotated[tuple[Number, ...], BeforeValidator(_listed)] = ()
    """Each edge is the least value of the band above it."""
    groups: dict[str, Annotated[tuple[str, ...], BeforeValidator(_listed)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> "Segment":
        if bool(self.bands) == bool(self.groups):
            raise ValueError("A segment has either bands or groups.")
        if any(low >= high for low, high in pairwise(self.bands)):
            raise ValueError("The edges of the bands must rise, as in 18,30,50.")
        values = [value.strip().casefold() for members in self.groups.values() for value in set(members)]
        if repeated := sorted({value for value in values if values.count(value) > 1}):
            raise ValueError(f"The value '{repeated[0]}' is in two groups.")
        return self


class Definitions(Section):
    version: str | None = None
    segments: dict[str, Segment] = Field(default_factory=dict)

    def find(self, name: str) -> tuple[str, Segment] | None:
        return next((entry for entry in self.segments.items() if entry[0].casefold() == name.strip().casefold()), None)

    def column_of(self, name: str) -> str:
        found = self.find(name)
        return (found[1].column or found[0]) if found else name


def read_definitions(path: Path | None, bands: Mapping[str, str | Sequence[float]]) -> Definitions:
    """Reads the file of segments, and adds one for each column that has edges in `bands`."""
    # Read as written, or YAML would turn Norway's NO into false.
    definitions = validate(Definitions, read_settings(path, as_text=True), f"{path}: ") if path else Definitions()
    if path and not definitions.version:
        raise InputError(f"{path} needs a line such as `version: 1`. Raise it whenever a definition changes.")
    segments = dict(definitions.segments)
    for name, given in bands.items():
        edges = given if isinstance(given, str) else ",".join(map(str, given))
        if not name.strip() or definitions.find(name):
            flag = f"{name}={edges}" if name else edges
            raise InputError(
                f"--bands takes COLUMN=EDGES, as in age=18,30,50, for a column not yet defined: not '{flag}'."
            )
        segments[name.strip()] = validate(Segment, {"bands": edges}, f"--bands {name}: ")
    return definitions.model_copy(update={"segments": segments})


def read_segment(table: Table, name: str, definitions: Definitions) -> pl.Series:
    """Returns each row's group as an Enum, named after the segment or the column."""
    found = definitions.find(name)
    if found is None:
        return table.groups(name)
    name, segment = found
    if segment.bands:
        return banded(table.numbers(segment.column or name), segment.bands).alias(name)
    values = table.groups(segment.column or name)
    group_of = {value.strip().casefold(): group for group, members in segment.groups.items() for value in members}
    present = values.drop_nulls().unique().sort().to_list()
    if unlisted := [value for value in present if value.casefold() not in group_of]:
        table.notes.append(
            f"In the segment {name}, {len(unlisted):,} values that no group lists, such as '{unlisted[0]}', "
            "each form a group of their own."
        )
    mapping = {value: group_of.get(value.casefold(), value) for value in present}
    names = pl.Enum(list(dict.fromkeys([*segment.groups, *mapping.values()])))
    return values.replace_strict(mapping, default=None, return_dtype=names).alias(name)


def banded(numbers: pl.Series, edges: Sequence[float]) -> pl.Series:
    """Returns the name of each number's band, such as "18 to under 30"."""
    shown = [f"{edge:.12g}" for edge in edges]
    names = [f"under {shown[0]}", *(f"{low} to under {high}" for low, high in pairwise(shown)), f"{shown[-1]} and over"]
    band = np.searchsorted(np.array(edges), numbers.fill_null(0).to_numpy(), side="right")
    bands = pl.Series(names, dtype=pl.Enum(names)).gather(band)
    return pl.select(pl.when(numbers.is_not_null()).then(bands)).to_series().alias(numbers.name)


def difference_in(new: Definitions, old: Definitions, names: Sequence[str]) -> str | None:
    """Says why results under these two definitions cannot be compared, if they cannot."""
    for name in names:
        now, before = (found and found[1] for found in (new.find(name), old.find(name)))
        if now != before:
            return f"the segment {name} was {_spelled(before)}, and is now {_spelled(now)}"
    if new.version != old.version:
        return f"the segment definitions were version {old.version or 'none'}, and are now {new.version or 'none'}"
    return None


def _spelled(segment: Segment | None) -> str:
    return "the file's own column" if segment is None else f"{segment.model_dump_json(exclude_defaults=True):.300}"
