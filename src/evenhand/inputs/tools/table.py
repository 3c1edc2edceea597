"""What the readers have in common: items in, one typed table and its notes out."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.files import storable

MAX_COLUMNS = 500  # for scores, and again for fields: a map with new keys in every item would fill the memory
_MAX_DEPTH = 4

Key = tuple[str, ...]
Columns = dict[Key, dict[int, Any]]  # the values that are present, by row


@dataclass(frozen=True)
class ToolResults:
    frame: pl.DataFrame
    notes: list[str]
    repeats: tuple[str, ...]  # the columns that differ among the rows of one id


@dataclass(frozen=True)
class Item:
    id: str
    repeats: dict[str, Any]  # what tells apart the rows of one id
    prompt: Any
    text: Any
    scores: dict[str, Any]
    fields: dict[str, Any]  # by source, such as {"doc": {...}}; the source is the prefix on a collision
    error: Any = None


def tabulate(source: object, rows: list[Item], notes: list[str]) -> ToolResults:
    if not rows:
        raise InputError(f"{source} holds no items. Run the evaluation again, with per-item logging on.")
    fixed = [{"id": r.id, **r.repeats, "prompt": r.prompt, "text": r.text, "error": r.error} for r in rows]
    columns = {name: _typed([row[name] for row in fixed]) for name in fixed[0]}
    notes = list(notes)
    if repeats := _repeats(source, pl.DataFrame(columns).select("id", *rows[0].repeats)):
        notes.append(
            f"The {len(rows)} rows are {columns['id'].n_unique()} items, repeated by "
            f"{' and '.join(map(repr, repeats))}. A mean blends those rows unless it is sliced by that too."
        )
    failed = {index for index, row in enumerate(rows) if row.error is not None}
    if failed:
        notes.append(f"{len(failed)} of {len(rows)} rows ended in an error (see 'error') and have no scores.")

    scores = _gather(row.scores for row in rows)
    if len(scores) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(scores)} metrics; the limit is {MAX_COLUMNS}. Export the ones to check.")
    for key, name in _names(scores, columns, prefix=("score",)).items():
        given = {index: value for index, value in scores[key].items() if index not in failed}
        numbers = {index: _number(value) for index, value in given.items()}
        if given and not any(isinstance(value, int | float) for value in given.values()):
            notes.append(f"'{name}' is left out: its values are not single numbers, so they have no mean.")
            continue
        columns[name] = pl.Series([numbers.get(index) for index in range(len(rows))], dtype=pl.Float64)
        if unscored := columns[name].null_count() - len(failed):
            notes.append(f"'{name}' has no number in {unscored} of {len(rows)} rows, errors aside.")

    fields = _gather(row.fields for row in rows)
    if len(fields) > MAX_COLUMNS:
        notes.append(f"Only the {MAX_COLUMNS} fullest of the items' {len(fields)} fields are kept.")
        fields = dict(sorted(fields.items(), key=lambda pair: -len(pair[1]))[:MAX_COLUMNS])
    for key, name in _names(_without_copies(fields), columns).items():
        columns[name] = _typed([fields[key].get(index) for index in range(len(rows))])
    absent = [name for name in ("prompt", "text", "error") if columns[name].null_count() == len(rows)]
    return ToolResults(pl.DataFrame(columns).drop(absent), notes, repeats)


def _repeats(source: object, keys: pl.DataFrame) -> tuple[str, ...]:
    if (copies := keys.filter(keys.is_duplicated())).height:
        which = ", ".join(f"{name} {value}" for name, value in copies.row(0, named=True).items())
        raise InputError(f"{source} holds the same item twice ({which}). Give the results of one run.")
    return tuple(name for name in keys.columns[1:] if keys.select("id", name).n_unique() > keys["id"].n_unique())


def _leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict) and len(key) < _MAX_DEPTH:
        for name, inner in value.items():
            yield from _leaves(inner, (*key, _text(name)))
    elif value is not None:
        yield key, value


def _gather(rows: Iterable[dict[str, Any]]) -> Columns:
    columns: Columns = defaultdict(dict)
    for index, row in enumerate(rows):
        for key, value in _leaves(row):
            columns[key][index] = value
    return columns


def _without_copies(fields: Columns) -> Columns:
    """Keeps one of the fields that two sources give alike, as promptfoo's vars and metadata may."""
    kept: Columns = {}
    for key, values in fields.items():
        if not any(key[-1] == other[-1] and values == kept[other] for other in kept):
            kept[key] = values
    return kept


def _names(keys: Iterable[Key], taken: Iterable[str], prefix: Key = ()) -> dict[Key, str]:
    """The last part of each key, or the whole key where that is taken or ambiguous."""
    used, names = set(taken), dict.fromkeys(keys, "")
    uses = Counter(key[-1] for key in names)
    for key in sorted(names, key=len):
        name = key[-1] if uses[key[-1]] == 1 and key[-1] not in used else ".".join(key)
        if name in used:
            name = ".".join((*prefix, *key))
        while name in used:
            name += "_"
        used.add(name)
        names[key] = name
    return names


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _typed(values: list[Any]) -> pl.Series:
    """The values as a column. Text stays text, so that a postcode keeps its zero."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if kinds == {int} and all(abs(value) < 2**63 for value in present):
        return pl.Series(values, dtype=pl.Int64)
    if kinds in ({float}, {int, float}):
        return pl.Series([_number(value) for value in values], dtype=pl.Float64)
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = ", ".join(value)
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
