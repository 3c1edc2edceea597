"""Which rows the scorers read: a seeded sample in which a rare group has as many rows as a common one.

Each row draws a number from 0 to 1, and a stratum reads those of its rows that drew no more than its `reach`. So the
rows of any set under one reach are a simple random sample of that set, and no figure needs a weight.
"""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from evenhand.jobs.data.census import Census
from evenhand.jobs.data.groups import Stratum, audited
from evenhand.records import Record
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Flags, Floats

MAX_INTERSECTIONS = 60
_SHARE_FOR_EVERYONE = 0.2


class Sampled(Record):
    groups: Stratum
    rows: int
    reach: float
    """Its rows that drew no more than this were scored."""


def intersections(census: Census, fewest_rows: int) -> list[Stratum]:
    """The pairs of groups to measure: those that an audit asks about, then the largest."""
    pairs: list[Stratum] = [pair for pair, rows in census.counts.items() if len(pair) == 2 and rows >= fewest_rows]
    return sorted(pairs, key=lambda pair: (pair not in audited(), -census.counts[pair], pair))[:MAX_INTERSECTIONS]


def choose_rows(
    census: Census, draws: Floats, size: int, wanted: Mapping[Stratum, int]
) -> tuple[dict[Stratum, float], Flags]:
    """Chooses about `size` rows (all for 0), and besides all those of small groups and what `wanted` asks for."""
    reads_all = not 0 < size < len(census)
    groups = [((axis, label),) for axis, labels in census.axes.items() for label in labels]
    strata = [(), *(s for s in groups if reads_all or census.counts[s] >= MIN_ROWS), *intersections(census, MIN_ROWS)]
    if reads_all:
        return dict.fromkeys(strata, 1.0), np.ones(len(census), dtype=np.bool_)

    small = [s for s in groups if census.counts[s] < MIN_ROWS]
    wanted = {**wanted, **dict.fromkeys(small, MIN_ROWS)}
    order = np.argsort(draws)
    firsts = {s: order[census.rows_of(s)[order]][: max(size, wanted.get(s, 0)) + 1].copy() for s in (*strata, *wanted)}

    def chosen(counts: Mapping[Stratum, int]) -> Flags:
        is_read = np.zeros(len(census), dtype=np.bool_)
        for stratum, count in counts.items():
            is_read[firsts[stratum][:count]] = True
        return is_read

    def shared_out(each: int) -> dict[Stratum, int]:
        return {stratum: each if stratum else max(each, int(size * _SHARE_FOR_EVERYONE)) for stratum in strata}

    each = bisect_right(range(size + 1), size, key=lambda each: int(chosen(shared_out(each)).sum())) - 1
    counts = shared_out(max(each, MIN_ROWS))
    counts |= {stratum: max(count, counts.get(stratum, 0)) for stratum, count in wanted.items()}
    reach = {
        s: float(draws[firsts[s][counts[s] - 1]]) if counts[s] < len(firsts[s]) else 1.0 for s in (*strata, *small)
    }
    return reach, chosen(counts)
