"""Segments as they appear. A cell is one combination of labels, and lies in a slice for each choice of its fields."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from unicodedata import normalize

import numpy as np

from evenhand.errors import InputError
from evenhand.jobs.monitor.state_models import Summary
from evenhand.records import EVERYONE, Tags
from evenhand.stats.moments import Indices
from evenhand.stats.slicing import MAX_SLICES, describe_tags
from evenhand.text import fold, fold_group, quoted

OTHERS = "(others)"
MAX_LABELS = 200
NO_SLICE = -1
_MAX_CELLS = 10_000
_LONGEST_LABEL = 100
_LONE_SHARE_OF_AN_ID = 0.9


class Segments:
    """The log's cells and slices, each numbered as it first appears. Slice 0 is everyone."""

    def __init__(self, fields: Sequence[str], summary: Summary) -> None:
        self._fields, self._summary = fields, summary
        summary.labels = summary.labels or [{} for _ in fields]
        ends = [name.rpartition(".")[2] for name in fields]
        self._short = {
            name: end if ends.count(end) == 1 and end.isidentifier() and end not in ("id", "name", "type") else name
            for name, end in zip(fields, ends, strict=True)
        }
        self._choices = [some for size in range(len(fields) + 1) for some in combinations(range(len(fields)), size)]
        self._room_for_intersections = MAX_SLICES - 1 - len(fields) * (MAX_LABELS + 2)
        self.tags: list[Tags] = [{}]
        self.cells_in: list[set[int]] = [set()]
        self.lacks_intersections = False
        self._numbers: dict[tuple[tuple[str, str | None], ...], int] = {(): 0}
        self._slices_of_cell = np.full((_MAX_CELLS, len(self._choices)), NO_SLICE)
        self._cells: dict[tuple[str | None, ...], int] = {}
        for labels in summary.cells:
            self._add(labels)

    def who(self, number: int) -> str:
        return describe_tags({self._short[name]: label for name, label in self.tags[number].items()}) or EVERYONE

    def slices_of(self, cells: Indices) -> Indices:
        """The slices in which the cells lie: a row for each cell, filled up with NO_SLICE."""
        return self._slices_of_cell[cells]

    def rows_in(self, cells: set[int]) -> int:
        return sum(self._summary.rows_in_cell[cell] for cell in cells)

    def are_nested(self, one: int, other: int) -> bool:
        return self.cells_in[one] <= self.cells_in[other] or self.cells_in[one] >= self.cells_in[other]

    def in_order(self, numbers: Iterable[int]) -> list[int]:
        """Sorts slices: everyone, each field's segments by name, and then the intersections."""
        kinds = list(dict.fromkeys(tuple(tags) for tags in self.tags))

        def place(number: int) -> tuple[object, ...]:
            labels = [(label is None, (label or "").casefold()) for label in self.tags[number].values()]
            return len(labels), kinds.index(tuple(self.tags[number])), labels

        return sorted(numbers, key=place)

    def cells_of(self, records: Sequence[tuple[str | None, ...]]) -> list[int]:
        found: dict[tuple[str | None, ...], int] = {}
        for place, labels in enumerate(records):
            if labels not in found:
                rows = self._summary.counts["records"] + place + 1
                found[labels] = self._cell(tuple(self._label(*given, rows) for given in enumerate(labels)))
        return [found[labels] for labels in records]

    def _label(self, field: int, given: str | None, rows: int) -> str | None:
        if given is None:
            return None
        known, key = self._summary.labels[field], fold(given[:_LONGEST_LABEL])
        if key not in known:
            bare = fold_group(key)
            key = next((other for other in (bare, f"{bare}.") if other in known and fold_group(other) == bare), key)
        if key in known or len(known) < MAX_LABELS:
            return known.setdefault(key, normalize("NFKC", given[:_LONGEST_LABEL]))
        if len(known) > _LONE_SHARE_OF_AN_ID * rows:
            raise InputError(
                f"{quoted(self._fields[field])} looks like an id: nearly every record has a value of its own. "
                "Name it with --conversation or --id, and not with --by."
            )
        self._summary.counts["among others"] = 1
        return OTHERS

    def _cell(self, labels: tuple[str | None, ...]) -> int:
        if labels not in self._cells:
            if len(self._cells) == _MAX_CELLS:
                raise InputError(
                    f"The fields of --by have more than the limit of {_MAX_CELLS:,} combinations of values. "
                    "Name fewer fields, with another --out."
                )
            self._add(labels)
            self._summary.cells.append(labels)
            self._summary.rows_in_cell.append(0)
            self._summary.last_in_cell.append(0.0)
        return self._cells[labels]

    def _add(self, labels: tuple[str | None, ...]) -> None:
        cell = self._cells[labels] = len(self._cells)
        for place, chosen in enumerate(self._choices):
            key = tuple((self._fields[field], labels[field]) for field in chosen)
            if key not in self._numbers:
                if len(chosen) > 1 and not self._room_for_intersections:
                    self.lacks_intersections = True
                    continue
                self._room_for_intersections -= len(chosen) > 1
                self._numbers[key] = len(self.tags)
                self.tags.append(dict(key))
                self.cells_in.append(set())
            self._slices_of_cell[cell, place] = self._numbers[key]
            self.cells_in[self._numbers[key]].add(cell)
