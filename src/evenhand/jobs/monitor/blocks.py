"""Feeds the conversations that are over to the detectors: each once, in blocks, in the order in which they began."""

from collections.abc import Iterator, Sequence
from math import inf
from time import time

import numpy as np
import polars as pl

from evenhand.jobs.monitor.coverage import Coverage
from evenhand.jobs.monitor.detectors import Observations, open_detectors, save_detectors
from evenhand.jobs.monitor.incidents import Incidents
from evenhand.jobs.monitor.metrics import metrics_of, range_of
from evenhand.jobs.monitor.references import period_of
from evenhand.jobs.monitor.segments import NO_SLICE
from evenhand.jobs.monitor.state import PART_SUMS, State
from evenhand.jobs.monitor.state_models import HOUR
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Floats, Indices

_BLOCK, _SMALLEST_BLOCK = 100, 10
_PARTS_AT_ONCE = 20_000
_SUMS = ("rows", *PART_SUMS)
_SECONDS_TO_FILL_A_BLOCK = 60


def run_detectors(state: State, *, is_final: bool) -> bool:
    """Tests one transaction's worth, and returns whether there may be more. If `is_final`, nothing is waited for."""
    summary, quiet = state.summary, state.settings.quiet_minutes * 60
    parts = state.due_parts(inf if is_final else summary.clock - quiet, time() - quiet, _PARTS_AT_ONCE)
    has_more = parts.height == _PARTS_AT_ONCE
    with state.transaction():
        summary.period = summary.period or period_of(state.settings, summary.first_time or 0.0)
        _fix_ranges(state)
        detectors, coverage = open_detectors(state), Coverage(state)
        trackers = [Incidents(detector, state) for detector in detectors]
        if parts.height:
            has_waited = parts.select(pl.col("touched").min() < time() - _SECONDS_TO_FILL_A_BLOCK).item()
            smallest_last = _BLOCK + 1 if has_more else 1 if is_final else _SMALLEST_BLOCK if has_waited else _BLOCK
            done = parts[: feed_blocks(parts, state, trackers, smallest_last, coverage)]
            has_more = has_more and not done.is_empty()
            state.mark_tested(done["conversation"].unique())
        coverage.save()
        if not has_more:
            coverage.announce()
        save_detectors(state, detectors)
    return has_more


def _fix_ranges(state: State) -> None:
    """Gives its range to each logged score of which enough has been seen."""
    values, ranges = state.summary.values, state.summary.ranges
    if new := values.keys() - ranges.keys():
        for metric, sums in zip(metrics_of(state.spec, state.summary), state.tallies()[0, 0], strict=True):
            if metric.name in new and sums.clusters >= MIN_ROWS:
                stated = state.settings.scores[metric.name].range
                ranges[metric.name] = range_of(metric, stated, values[metric.name], sums)


def feed_blocks(
    parts: pl.DataFrame, state: State, trackers: Sequence[Incidents], smallest: int, coverage: Coverage | None = None
) -> int:
    """Tests the parts, and returns how many. The last block is left unless it has `smallest` conversations."""
    columns, period = {name: parts[name].to_numpy() for name in parts.columns}, state.summary.period
    starts = np.flatnonzero(np.diff(columns["conversation"], prepend=columns["conversation"][0] - 1))
    bounds, done = np.append(starts, parts.height), 0
    for first, end in _block_bounds(columns["first"][starts], period):
        if end == len(starts) and end - first < smallest:
            break
        done, openings = int(bounds[end]), starts[first:end] - bounds[first]
        rows = {name: column[bounds[first] : done] for name, column in columns.items()}
        block = _Block(state.segments.slices_of(rows["cell"]), openings)
        times = float(rows["first"][0]), float(min(rows["last"].max(), rows["first"][-1] + HOUR))
        sums = {name: block.spread(column) for name, column in rows.items() if name.startswith(_SUMS)}
        if coverage:
            coverage.update(block.slices, sums, rows["cell"][openings], rows["first"][openings])
        for tracker in trackers:
            number = tracker.detector.number
            if tracker.detector.terms and sums[f"scored{number}"].any():
                tracker.update(block.observations(sums[f"total{number}"], sums[f"scored{number}"], *times))
    return done


def _block_bounds(times: Floats, period: tuple[float, float] | None) -> Iterator[tuple[int, int]]:
    """Splits the conversations so that light traffic is tested each hour, and no block crosses an end of `period`."""
    first = 0
    while first < len(times):
        next_hour = int(np.searchsorted(times, (times[first] // HOUR + 1) * HOUR))
        ends = [int(np.searchsorted(times, bound)) for bound in period or () if bound > times[first]]
        end = min(first + _BLOCK, max(next_hour, first + _SMALLEST_BLOCK), len(times), *ends)
        yield first, end
        first = end


class _Block:
    """Lays some conversations' parts out with a row for each slice and a column for each conversation."""

    def __init__(self, slices_of_part: Indices, starts: Indices) -> None:
        parts, _ = np.nonzero(is_real := slices_of_part != NO_SLICE)
        self.slices, rows = np.unique(slices_of_part[is_real], return_inverse=True)
        self._parts, self._shape = parts, (len(self.slices), len(starts))
        self._places = rows * len(starts) + np.searchsorted(starts, parts, side="right") - 1
        self._slices_of_conversation = slices_of_part[starts]
        self._is_outside = self.spread(np.ones(len(slices_of_part))) == 0

    def spread(self, amounts: Floats) -> Floats:
        size = self._shape[0] * self._shape[1]
        return np.bincount(self._places, amounts[self._parts], size).astype(np.float64).reshape(self._shape)

    def observations(self, totals: Floats, scored: Floats, start: float, end: float) -> Observations:
        values = np.divide(totals, scored, out=np.full(self._shape, np.nan), where=scored > 0)
        kept = scored.any(axis=1)
        peers, rows = np.where(self._is_outside[kept], values[0], np.nan), scored[kept].sum(axis=1)
        return Observations(self.slices[kept], values[kept], peers, rows, self._slices_of_conversation, start, end)
