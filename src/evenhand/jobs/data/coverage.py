"""Who is in the corpus, against who should be."""

from collections.abc import Collection, Iterator, Mapping
from math import ceil
from typing import NamedTuple

import numpy as np

from evenhand.errors import InputError
from evenhand.jobs.data.census import Census
from evenhand.jobs.data.groups import Group, Stratum, audited, who
from evenhand.jobs.data.sampling import intersections
from evenhand.perturb.groups import AXES, DATA, GROUPS, choose_groups
from evenhand.records import Exhibit
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.text import listed

THIN_UNDER = 0.5
_MAX_GROUPS_ON_AN_AXIS = 25
Reference = Mapping[str, Mapping[str, float]]


class Standing(NamedTuple):
    group: Group
    rows: int
    share: float
    """Of the mentions on its axis."""
    reference: float | None
    due: int
    """The rows that it would have at its reference share or, without one, those of its axis's largest group."""

    @property
    def is_thin(self) -> bool:
        return self.rows < THIN_UNDER * self.due


def in_built_in_labels(reference: Reference) -> dict[str, dict[str, float]]:
    """The reference in the built-in tagger's labels. Left as "women", "female" would be reported as absent."""
    shares: dict[str, dict[str, float]] = {axis: {} for axis in reference}
    for axis, given in reference.items():
        for name, share in given.items():
            label = _label_on(axis, name) if axis in AXES else name
            shares[axis][label] = shares[axis].get(label, 0.0) + share
    return shares


def _label_on(axis: str, name: str) -> str:
    on_axis = {group.label.casefold(): group for group in GROUPS if group.axis == axis}
    try:
        group = on_axis.get(name.casefold()) or choose_groups(name).get(axis)
    except InputError as error:
        raise InputError(f"data.reference.{axis}: {error}") from None
    if group is None:
        raise InputError(f"data.reference.{axis}: '{name}' is a group on another axis.")
    return group.label


def standings(census: Census, reference: Reference) -> Iterator[Standing]:
    """Each group that is named or expected, on each axis that is named. An audit's groups are expected by default."""
    for axis, named in census.axes.items():
        spelled = {label.casefold(): label for label in (*DATA["compared"].get(axis, ()), *named)}
        given = {spelled.get(label.casefold(), label): n for label, n in reference.get(axis.lower(), {}).items()}
        expected = given or dict.fromkeys(DATA["compared"].get(axis, named), 1.0)
        total = sum(named.values())
        for label, rows in (named | {label: 0 for label in expected if label not in named}).items():
            share = expected[label] / sum(expected.values()) if label in expected else None
            due = 0 if share is None else ceil(share * total) if given else max(named.values())
            yield Standing((axis, label), rows, rows / total, share, due)


def mentions(census: Census, reference: Reference) -> Iterator[Exhibit]:
    def distinct(stratum: Stratum) -> int:
        return len(np.unique(census.hashes[census.rows_of(stratum)]))

    rows, left_out = [], 0
    for standing in standings(census, reference):
        axis, label = standing.group
        if standing.reference is None and label not in list(census.axes[axis])[:_MAX_GROUPS_ON_AN_AXIS]:
            left_out += 1
            continue
        due = standing.reference
        skew = (None, None) if due is None else (f"{due:.1%}", round(standing.share / due, 2))
        coverage = "absent" if not standing.rows else "thin" if standing.is_thin else ""
        rows.append((axis, label, standing.rows, distinct((standing.group,)), f"{standing.share:.1%}", *skew, coverage))
    unnamed = sum(size for cell, size in zip(census.cells, census.cell_sizes, strict=True) if not cell)
    if rows:
        yield Exhibit(
            title="Mentions by group",
            columns=("Axis", "Group", "Rows", "Distinct", "Share of axis", "Reference", "Skew", "Coverage"),
            rows=tuple(rows),
            notes=(
                f"{unnamed:,} of {len(census):,} rows name no group."
                + (f" {left_out:,} smaller groups are not listed." if left_out else ""),
                "Skew is the share over the reference: equal shares of the groups that an audit compares, unless "
                "data.reference gives others. A group of the reference is thin if it has under half the rows of its "
                "axis's largest group, or under half its given share.",
            ),
        )
    if pairs := sorted(intersections(census, 1), key=lambda pair: -census.counts[pair]):
        yield Exhibit(
            title="Mentions by intersection",
            columns=("Intersection", "Rows", "Distinct"),
            rows=tuple((who(pair), int(census.rows_of(pair).sum()), distinct(pair)) for pair in pairs),
            notes=("Rows that name both groups, though perhaps of different people. The largest are listed.",),
        )


def gaps(census: Census, reference: Reference, axes: Collection[str]) -> Iterator[str]:
    """Notes on who is missing. `axes` are the built-in ones that were looked for."""
    if not census.axes:
        yield "No row names a group, so no groups could be compared. A --tagger can supply your own."
        return
    if silent := [axis for axis in axes if axis not in census.axes]:
        yield f"No row names a group on these axes: {', '.join(silent)}."
    asked = [s for s in audited() if all(axis in axes and axis in census.axes for axis, _ in s)]
    if few := [who(stratum) for stratum in asked if census.counts[stratum] < MIN_ROWS]:
        yield f"An audit asks about groups that have under {MIN_ROWS} rows here: {listed(few, most=12)}."
    named = {axis.lower() for axis in census.axes}
    if unused := [axis for axis in reference if axis not in named]:
        yield f"data.reference gives shares for axes that no row has: {', '.join(unused)}."
