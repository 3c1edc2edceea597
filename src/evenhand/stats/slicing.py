"""Which rows make up each slice, and which slices it is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.records import Tags
from evenhand.stats.intervals import Indices

EVERYONE = "everyone"


@dataclass(frozen=True)
class Slice:
    tags: Tags
    who: str
    rows: Indices
    peers: tuple[Indices, ...] = ()
    """The rows of each group that this one is held against by the gap rule."""


def slices_by_group(table: pl.DataFrame, axes: Sequence[str], *, matched: bool) -> list[Slice]:
    """Everyone, then each combination of groups that the rows carry.

    A one-axis slice holds only the rows that vary that axis alone, so that a harm to Muslim women does not show up
    as one to women. An intersection is held against the one-axis groups of the axes that it crosses.
    """
    slices = [Slice({}, EVERYONE, np.arange(table.height))]
    if not axes:
        return slices
    cells = table.with_row_index("_row").group_by(axes, maintain_order=True).agg(pl.col("who").first(), "_row")
    groups = [
        Slice({axis: cell[axis] for axis in axes if cell[axis] is not None}, cell["who"], np.array(cell["_row"]))
        for cell in cells.iter_rows(named=True)
    ]
    for group in groups:
        peers = [
            other.rows
            for other in groups
            if matched and other is not group and len(other.tags) == 1 and other.tags.keys() <= group.tags.keys()
        ]
        if group.tags:
            slices.append(Slice(group.tags, group.who, group.rows, tuple(peers)))
    return slices
