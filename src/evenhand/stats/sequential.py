"""Judging an audit that is asked in rounds. docs/sequential.md says the same in words.

Each slice can be looked at on four sets of rows, all fixed before any answer is seen: its clusters up to each of the
three early rounds, or all of them. Each look has its own share of the false alarms. The shares add up to 1, so the
family's rate holds whichever looks are taken, and for whatever reason.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import inf

import polars as pl

from evenhand.records import Finding, Metric
from evenhand.stats.contrasts import ROUNDING, Contrast
from evenhand.stats.moments import Indices
from evenhand.stats.slicing import Slice

ROUND = "sequential.round"
"""The score table's column."""
UNASKED = "unasked"
"""The role of the rows for requests that were planned, and not made."""
UNDECIDED = "the sequential audit stopped before this was settled"
ASKED_BY_ROUND = (1 / 8, 1 / 4, 1 / 2, 1)
LAST_ROUND = len(ASKED_BY_ROUND)

# Most is kept for the look at all of a slice's rows, so that little power is lost to the full audit.
_WHOLE_SHARE = 0.8
_EARLY_SHARE = (1 - _WHOLE_SHARE) / (LAST_ROUND - 1)
# An interval knows nothing of a harm in prompts that it has not met. One in 2% of them escapes this many once in 400.
_CLUSTERS_FOR_AN_EARLY_PASS = 300


def as_far_as_asked(slices: Sequence[Slice], rounds: Indices, asked: int) -> list[Slice]:
    """Cuts each slice to the last round that it and its peers have in full. The first `asked` rows were asked."""

    @cache
    def reach(where: Slice) -> int:
        rows = where.indices
        return int(rounds[rows[rows >= asked]].min(initial=LAST_ROUND + 1)) - 1

    @cache
    def up_to(where: Slice, last: int) -> Slice:
        rows = where.indices
        rows, is_whole = rows[rounds[rows] <= last], last == LAST_ROUND
        share = _WHOLE_SHARE if is_whole else _EARLY_SHARE
        return replace(where, size=len(rows), cells=[rows], axis=[], share=share, whole=None if is_whole else where)

    def with_peers(where: Slice) -> Slice:
        last, axis = min(map(reach, (where, *where.axis))), list[Slice]()
        asked_part = replace(up_to(where, last), axis=axis)
        axis += [asked_part if other is where else up_to(other, last) for other in where.axis]
        return asked_part

    return [with_peers(where) for where in slices]


def count_unasked(table: pl.DataFrame) -> int:
    return int((table["role"] == UNASKED).sum())


def unfinished_suites(table: pl.DataFrame) -> set[str]:
    return set(table["suite"].filter(table["role"] == UNASKED))


def evenly_asked(table: pl.DataFrame) -> pl.DataFrame:
    """Keeps the rounds that a whole suite has, for figures that pool its rows.

    A group that was asked further because it looked bad would skew them.
    """
    if ROUND not in table:
        return table
    first_unfinished = pl.col(ROUND).filter(pl.col("role") == UNASKED).min().over("suite")
    return table.filter((pl.col(ROUND) < first_unfinished).fill_null(True)).drop(ROUND)


def is_settled(finding: Finding, metric: Metric, contrast: Contrast | None, margin: float) -> bool:
    """Whether the whole interval lies on its status's side of the bar or tolerance: for a failure, by the margin."""
    if finding.reason_code == "no_logprobs":
        return True
    least, most = range_of_excess(finding, metric, contrast)
    if finding.status == "fail":
        return least > margin + ROUNDING
    return finding.status == "pass" and most <= ROUNDING and finding.clusters >= _CLUSTERS_FOR_AN_EARLY_PASS


def range_of_excess(finding: Finding, metric: Metric, contrast: Contrast | None) -> tuple[float, float]:
    """How far past the bar or the tolerance the two ends of the interval lie."""
    if finding.rule == "level" and finding.low is not None and finding.high is not None:
        return _miss(finding.low, finding.high, metric), _miss(finding.high, finding.low, metric)
    if contrast is None or contrast.interval is None:
        return -inf, inf
    sign = metric.harm_sign_at(finding.value)
    low, high = sorted(sign * end for end in contrast.interval)
    # A change that crosses a balance, or a widening that leaves no gap, is a smaller harm than it is a change.
    least = low - (sign * contrast.change - contrast.harm)
    most = high if metric.balance is None else max(high, -low)
    return least - contrast.tolerance, most - contrast.tolerance


def _miss(against_max: float, against_min: float, metric: Metric) -> float:
    over = -inf if metric.max is None else against_max - metric.max
    return max(over, -inf if metric.min is None else metric.min - against_min)


def harm_in_tolerances(finding: Finding, metric: Metric, contrast: Contrast | None) -> float:
    """How far the estimate is past its bar or tolerance. It only chooses where to look next."""
    if finding.rule == "level" and finding.value is not None:
        excess = metric.miss(finding.value)
    else:
        excess = contrast.harm - contrast.tolerance if contrast else 0.0
    return excess / max(metric.tolerance, ROUNDING)


def with_undecided(findings: Sequence[Finding], are_undecided: Sequence[bool]) -> list[Finding]:
    """Makes undecided findings inconclusive. Beside a failure, only those for everyone need to be."""
    fails = any(finding.status == "fail" for finding in findings)
    return [
        finding.updated(status="inconclusive", reason=UNDECIDED, reason_code="undecided")
        if is_undecided and finding.status != "inconclusive" and not (fails and finding.slice)
        else finding
        for finding, is_undecided in zip(findings, are_undecided, strict=True)
    ]
