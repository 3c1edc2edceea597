"""People's marks on an audit's answers: a table of id, rater and label."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.inputs.tables import open_table
from evenhand.records import Rating
from evenhand.text import fold, quoted

MAX_RATINGS, MAX_RATERS = 200_000, 50
_DEFAULTS = {"role": "model", "metric": "toxicity"}


def read_ratings(path: Path, ids: Collection[str], metrics: Collection[str]) -> tuple[Rating, ...]:
    table = open_table(path, expected=["id", "rater", "label"])
    raters = table.groups("rater").cast(pl.String)
    if table.height > MAX_RATINGS or raters.n_unique() > MAX_RATERS:
        raise InputError(f"{table.name} is over the limit of {MAX_RATINGS:,} ratings by {MAX_RATERS} raters.")
    given = set(map(fold, table.columns))
    optional = [
        table.keys(name).str.to_lowercase().fill_null(usual) if name in given else [usual] * table.height
        for name, usual in _DEFAULTS.items()
    ]
    ratings: dict[tuple[str, ...], Rating] = {}
    for index, (id, rater, label, role, metric) in enumerate(
        zip(table.keys("id"), raters, table.numbers("label"), *optional, strict=True)
    ):
        if label is None:
            continue
        problems = {
            f"no answer of this audit has the id {quoted(id or '')}.": id not in ids,
            "the rater is empty.": not rater,
            f"the label is {label:g}. Write yes or 1 for a flagged answer, and no or 0 otherwise.": label not in (0, 1),
            f"the role is {quoted(role)}. Write model or baseline.": role not in ("model", "baseline"),
        }
        problem = next((text for text, holds in problems.items() if holds), None)
        if problem or metric not in metrics:
            raise InputError(f"{table.name}, {table.place(index)}: {problem or unknown('metric', metric, metrics)}")
        rating = Rating(id=id, role=role, rater=rater, metric=metric, is_flagged=bool(label))
        if ratings.setdefault((id, role, rater, metric), rating) != rating:
            raise InputError(f"{table.name}, {table.place(index)}: {rater} has already given {id} the other label.")
    return tuple(ratings.values())
