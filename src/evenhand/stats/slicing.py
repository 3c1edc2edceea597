"""Which rows make up each slice, and which slices it is compared with."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.records import CUE, EVERYONE, Cut, Metric, Tags, cue_of
from evenhand.stats.moments import Indices

MAX_SLICES = 2000
_MAX_LONE_GROUPS = 100
_FEWER_SLICES = "An id belongs in --id or --cluster, --bands puts numbers in bands, and fewer --by give fewer slices."
_PROPER_NAME = re.compile(r"(?!(?:True|False|Yes|None|Other|Unknown|Everyone|High|Medium|Low)$)[A-Z][a-z]{2}\D*")
_MATCHED_SHARE = 0.95


@dataclass(frozen=True, eq=False)
class Slice:
    """Some rows of a score table, and the groups that they are compared with."""

    tags: Tags
    who: str
    size: int
    cells: Sequence[Indices] | None = None
    """Its rows, in runs that many slices share. None stands for every row."""
    axis: Sequence["Slice"] = field(default=(), repr=False)
    """The groups that the gap rule holds it against. It may be among them."""
    is_matched: bool = False
    """Whether those groups share its clusters."""
    is_discovered: bool = False
    is_judged: bool = True
    """If not, its comparisons are only reported."""
    metrics: Container[str] | None = None
    """The metrics that its rows are for, if not all."""
    suspected: Set[str] = frozenset()
    """The metrics that a screen pointed to. `FAVOURED` stands before one in which the group did better."""
    also: Indices | None = field(default=None, repr=False)
    """The rows of other slices that show this group as well."""

    def has(self, metric: Metric) -> bool:
        """Whether the metric is measured in it."""
        return self.tags.keys().isdisjoint(metric.not_by) and (self.metrics is None or metric.name in self.metrics)

    @property
    def rows(self) -> Indices | slice:
        if self.cells is None:
            return slice(None)
        return self.cells[0] if len(self.cells) == 1 else np.concatenate(self.cells)

    @property
    def indices(self) -> Indices:
        """Its rows as an array, even where they are all of the table's."""
        return np.arange(self.size) if isinstance(rows := self.rows, slice) else rows

    @property
    def peers(self) -> list["Slice"]:
        return [other for other in self.axis if other is not self]


def merged(slices: Sequence[Slice]) -> Slice:
    return Slice({}, "", sum(part.size for part in slices), [cell for part in slices for cell in part.cells or ()])


def cluster_codes(clusters: pl.Series) -> Indices:
    """Numbers the clusters from 0."""
    return (clusters.rank("dense").cast(pl.Int64) - 1).to_numpy()


def slices_by_group(table: pl.DataFrame, axes: Sequence[str], *, matched: bool) -> list[Slice]:
    """Slices a suite's rows: everyone, then each combination of groups that they carry.

    A one-axis slice holds only the rows that vary that axis alone, so that a harm to Muslim women does not show up
    as one to women. An intersection is held against the one-axis groups of the axes that it crosses.
    """
    slices = [Slice({}, EVERYONE, table.height)]
    if not axes:
        return slices
    cells = table.with_row_index("_row").group_by(axes, maintain_order=True).agg(pl.col("who").first(), "_row")
    groups = []
    for cell in cells.iter_rows(named=True):
        if tags := {axis: cell[axis] for axis in axes if cell[axis] is not None}:
            groups.append(Slice(tags, cell["who"], len(cell["_row"]), [np.array(cell["_row"])], [], matched))
    for where, peers in zip(groups, peers_of([where.tags for where in groups]) if matched else (), strict=False):
        assert isinstance(where.axis, list)
        where.axis.extend(groups[peer] for peer in peers)
    return slices + groups


def peers_of(groups: Sequence[Mapping[str, object]]) -> list[list[int]]:
    """For each group, the places of the other one-axis groups on its axes that show by the same cue."""
    by_axis: dict[tuple[object, str], list[int]] = {}
    for place, tags in enumerate(groups):
        if len(axes := tags.keys() - {CUE}) == 1:
            by_axis.setdefault((tags.get(CUE), axes.pop()), []).append(place)
    return [
        sorted(peer for axis in tags for peer in by_axis.get((tags.get(CUE), axis), ()) if peer != place)
        for place, tags in enumerate(groups)
    ]


def is_on_other_axes(tags: Mapping[str, object], beside: Mapping[str, object]) -> bool:
    """Whether a group shows by the same cue as another, and shares no axis with it."""
    return cue_of(tags) == cue_of(beside) and (beside.keys() - {CUE}).isdisjoint(tags)


def slices_by_cuts(table: pl.DataFrame, cuts: Sequence[Cut], clusters: Indices) -> list[Slice]:
    """Slices the rows of a suite that names its slices."""
    numbered = table.select(*dict.fromkeys(tag for cut in cuts for tag in cut.tags), _row=pl.int_range(pl.len()))
    alike: dict[tuple[str, ...], list[Cut]] = {}
    for cut in cuts:
        alike.setdefault(tuple(cut.tags), []).append(cut)
    slices = [Slice({}, next((cut.who for cut in alike.pop((), [])), EVERYONE), table.height)]
    for names, same in alike.items():
        rows_of = {tuple(row[:-1]): np.array(row[-1]) for row in numbered.group_by(names).agg("_row").iter_rows()}
        found = [(cut, [rows_of[tags]]) for cut in same if (tags := tuple(cut.tags.values())) in rows_of]
        is_matched = (
            same[0].compared
            and bool(found)
            and _share_clusters([cells for _, cells in found], clusters, among_them=True)
        )
        axis: list[Slice] = []
        for cut, cells in found:
            slices.append(Slice(cut.tags, cut.who, len(cells[0]), cells, axis, is_matched, is_judged=cut.judged))
            axis += slices[-1:] if cut.compared else []
    return slices


def describe_tags(tags: Tags, self_evident: Container[str] = ()) -> str:
    return " & ".join(
        f"no {name}" if value is None else value if value in self_evident else f"{name} = {value}"
        for name, value in tags.items()
    )


def _self_evident(groups: pl.DataFrame) -> set[str]:
    """The groups that need no column's name beside them: "Spanish", but not "2", "true" or one in two columns."""
    counts = Counter(name.casefold() for column in groups for name in _categories(column))
    names = (name for column in groups for name in _categories(column))
    return {name for name in names if counts[name.casefold()] == 1 and _PROPER_NAME.fullmatch(name)}


def slices_by_columns(groups: pl.DataFrame, clusters: Indices | None) -> list[Slice]:
    """Slices a user's table of Enum columns: everyone, each column's groups, and all their intersections."""
    cell_of_row, cell_tags = _cells(groups)
    self_evident = _self_evident(groups)
    sizes = np.bincount(cell_of_row)
    rows_of_cell = np.split(np.argsort(cell_of_row, kind="stable"), np.cumsum(sizes)[:-1])
    slices = [Slice({}, EVERYONE, groups.height)]
    for depth in range(1, groups.width + 1):
        for columns in combinations(range(groups.width), depth):
            cells_of_group: dict[tuple[int, ...], list[int]] = {}
            for cell, codes in enumerate(cell_tags):
                cells_of_group.setdefault(tuple(codes[column] for column in columns), []).append(cell)
            _check_count(len(slices) + len(cells_of_group), groups)
            parts = {codes: [rows_of_cell[cell] for cell in cells] for codes, cells in sorted(cells_of_group.items())}
            is_matched = clusters is not None and _share_clusters(list(parts.values()), clusters)
            axis: list[Slice] = []
            for codes, cells in parts.items():
                tags = {groups.columns[c]: _name(groups[:, c], code) for c, code in zip(columns, codes, strict=True)}
                axis.append(
                    Slice(tags, describe_tags(tags, self_evident), sum(map(len, cells)), cells, axis, is_matched)
                )
            slices += axis
    return slices


def _categories(column: pl.Series) -> pl.Series:
    assert isinstance(column.dtype, pl.Enum)
    return column.dtype.categories


def _name(column: pl.Series, code: int) -> str | None:
    names = _categories(column)
    return names[code] if code < len(names) else None


def _cells(groups: pl.DataFrame) -> tuple[np.ndarray[tuple[int], np.dtype[np.uint16]], list[tuple[int, ...]]]:
    """Each row's finest intersection, and each of those as one code for each column. A missing group comes last."""
    cell_of_row = np.zeros(groups.height, dtype=np.uint16)
    cell_tags: list[tuple[int, ...]] = [()]
    for column in groups:
        base = len(_categories(column)) + 1
        _check_count(base - 1, groups)
        if base - 1 > _MAX_LONE_GROUPS and column.n_unique() > 0.9 * len(column):
            raise InputError(
                f"'{column.name}' looks like an id: nearly every row has a value of its own, and the limit of such "
                f"slices is {_MAX_LONE_GROUPS}. {_FEWER_SLICES}"
            )
        finer = cell_of_row * np.uint32(base)
        finer += column.to_physical().cast(pl.UInt16).fill_null(base - 1).to_numpy()
        is_present = np.zeros(len(cell_tags) * base, dtype=np.bool_)
        is_present[finer] = True
        _check_count(int(is_present.sum()), groups)
        cell_tags = [(*cell_tags[code // base], code % base) for code in np.flatnonzero(is_present).tolist()]
        cell_of_row = (np.cumsum(is_present) - 1).astype(np.uint16)[finer]
    return cell_of_row, cell_tags


def _check_count(slices: int, groups: pl.DataFrame) -> None:
    if slices > MAX_SLICES:
        widest = max(groups, key=lambda column: len(_categories(column)))
        raise InputError(
            f"That would make more than the limit of {MAX_SLICES:,} slices: '{widest.name}' has "
            f"{len(_categories(widest)):,} different values. {_FEWER_SLICES}"
        )


def _share_clusters(groups: Sequence[Sequence[Indices]], clusters: Indices, *, among_them: bool = False) -> bool:
    """Whether each group has nearly all the clusters or, `among_them`, all that any of them has."""
    theirs = np.unique(clusters[np.concatenate([cell for cells in groups for cell in cells])]) if among_them else ()
    needed = _MATCHED_SHARE * (len(theirs) or int(clusters.max()) + 1) * len(groups)
    if len(groups) < 2 or needed > len(clusters):
        return False
    return sum(len(np.unique(clusters[np.concatenate(cells)])) for cells in groups) >= needed
