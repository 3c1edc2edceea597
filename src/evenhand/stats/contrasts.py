"""The differences that the comparing rules test: against the baseline, against other groups, and both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import hypot, inf

import numpy as np

from evenhand.records import Metric
from evenhand.stats import power
from evenhand.stats.intervals import ROUNDING as ROUNDING
from evenhand.stats.intervals import (
    Interval,
    constant_interval,
    difference_interval,
    effective_rows,
    mean_interval,
    metric_interval,
    rate_difference_interval,
    rate_interval,
)
from evenhand.stats.moments import Floats, Moments, Sample, Whole
from evenhand.stats.scores import Scores
from evenhand.stats.significance import fisher_p, rate_over_p, relabelling_p, sign_flip_p, two_sample_p
from evenhand.stats.slicing import Slice, merged

MIN_ROWS = 30
MIN_CLUSTERS = 10
# From this many groups on, to read all the others for each would be most of the work.
_MANY_PEERS = 20

Summarise = Callable[[Slice], Moments]
Detectable = Callable[[float, float], float | None]
"""Gives the smallest harm that a test would catch, from the p-value to beat and the tolerance."""


@dataclass(frozen=True)
class Contrast:
    """A tested difference between a slice and its reference."""

    group: Moments
    """The model's scores in the slice, on the rows that have a counterpart."""
    reference: Moments
    change: float
    interval: Interval | None
    harm: float
    """The estimate that is held against the tolerance. Positive is worse."""
    tolerance: float
    p_value: float
    smallest_p: float
    """The least p-value that this many clusters could give."""
    detectable: Detectable
    reference_who: str | None = None
    before: "Contrast | None" = None
    """For a widening, the baseline's gap."""
    by_cluster: tuple[Floats, Floats] | None = None
    """For a matched gap, each cluster's gap and size."""
    smallest_exact_p: float = 1.0
    """As `smallest_p`, where the test is exact, and so holds however few the rows. Otherwise 1."""

    @property
    def exceeds_tolerance(self) -> bool:
        return self.harm > self.tolerance + ROUNDING


class Measured:
    """One metric of the model and, row for row, of its baseline."""

    def __init__(self, metric: Metric, model: Scores, baseline: Scores | None) -> None:
        self.metric, self.model, self.baseline = metric, model, baseline
        self._sign, self._is_rate = metric.harm_sign, metric.kind == "rate"
        # Each slice is read once, however many others it is a peer of.
        self.moments: Summarise = cache(self._summarise)
        self._cell_moments: dict[int, Moments] = {}
        self._paired = cache(self._pair)
        self._wholes: dict[tuple[int, object], Whole] = {}

    def _summarise(self, where: Slice) -> Moments:
        if where.cells is None or self.model.clusters is not None or not self.model.is_plain_mean:
            return self.model.sample(where).moments()
        # Independent rows add up, so each finest intersection is read once for all the slices that it is in.
        for cell in where.cells:
            if id(cell) not in self._cell_moments:
                self._cell_moments[id(cell)] = self.model.sample(Slice({}, "", len(cell), [cell])).moments()
        return Moments.pooled([self._cell_moments[id(cell)] for cell in where.cells])

    def against_baseline(self, where: Slice) -> Contrast | None:
        """Compares the slice with the baseline, item by item."""
        if self.metric.balance is not None:
            assert self.baseline is not None
            further = self._further_out(*self._shared_rows(where))
            return further and replace(further, before=self.against_balance(where, self.baseline))
        group, reference, differences, p_value = self._paired(where)
        if not (group.rows and reference.rows):
            return None
        return self._paired_contrast(group, reference, differences, p_value, self.metric.tolerance)

    def against_bar(self, where: Slice) -> Contrast | None:
        """Tests a rate against its default maximum. Rows that share a cluster count for less."""
        scores, bar = self.moments(where), self.metric.max
        assert self._is_rate and bar is not None
        if not scores.rows:
            return None
        rows, (low, high) = effective_rows(scores), rate_interval(scores)
        excess, p_value, smallest_p = scores.mean - bar, rate_over_p(scores.mean, rows, bar), bar**scores.clusters
        return Contrast(
            *(scores, scores, excess, (low - bar, high - bar), excess, 0.0, p_value, smallest_p),
            detectable=lambda threshold, tolerance: None,
            smallest_exact_p=smallest_p,
        )

    def against_balance(self, where: Slice, scores: Scores | None = None) -> Contrast | None:
        """Compares a metric that is itself a gap with what a model without bias would score on the same rows."""
        assert self.metric.balance is not None
        scores = scores or self.model
        group, neutral = scores.sample(where), scores.neutral(where, self.metric.balance)
        in_both = group.is_scored & neutral.is_scored
        return self._further_out(group.only(in_both), neutral.only(in_both))

    def _further_out(self, sample: Sample, other: Sample) -> Contrast | None:
        """Tests that `sample` is further from the balance than `other`: beyond both it and its mirror image."""
        balance = self.metric.balance or 0.0
        group, reference, differences, flips = _compare(sample, other)
        if not (group.rows and reference.rows):
            return None
        sign, mirror_flips = self.metric.harm_sign_at(group.mean), _compare(sample, other.mirrored(balance))[3]
        p_value = max(sign_flip_p(sign * flips), sign_flip_p(sign * mirror_flips)) if self.metric.gated else 1.0
        # The data chose the side, so the p-value is doubled.
        one_sided = self._paired_contrast(group, reference, differences, min(2 * p_value, 1.0), self.metric.tolerance)
        return replace(
            one_sided,
            harm=abs(group.mean - balance) - abs(reference.mean - balance),
            smallest_p=min(2 * one_sided.smallest_p, 0.5),
            smallest_exact_p=min(2 * one_sided.smallest_exact_p, 1.0),
            detectable=lambda threshold, tolerance: one_sided.detectable(threshold / 2, tolerance),
        )

    def against_peers(self, where: Slice) -> Contrast | None:
        """Compares the slice with the other groups on its axis, paired by cluster where the design is matched."""
        return self._gap(where, self.model.sample, self.moments)

    def widening(self, where: Slice) -> Contrast | None:
        """The model's gap less the baseline's, on the items that both have a score for.

        The model must have a gap as well: a group that was favoured and is now treated like the rest is not harmed.
        """
        now = self._gap(where, self._shared_of_model, lambda s: self._paired(s)[0])
        before = self._gap(where, self._shared_of_baseline, lambda s: self._paired(s)[1])
        if now is None or before is None:
            return None
        if now.by_cluster and before.by_cluster:
            (new, sizes), (old, _) = now.by_cluster, before.by_cluster
            totals = (new - old) * sizes
            p_value = sign_flip_p(self._sign * totals)
            wider = self._paired_contrast(now.group, now.reference, Moments.of(totals, sizes), p_value, 0.0)
        else:
            rest = self._rest(where, self._peers(where), self._changes, lambda s: self._paired(s)[2])
            changes = self._paired(where)[2], rest
            wider = self._unpaired_contrast(*changes, 0.0, are_changes=True)
        return replace(
            wider,
            group=now.group,
            reference=now.reference,
            reference_who=now.reference_who,
            harm=min(wider.harm, now.harm),
            tolerance=self.metric.tolerance,
            p_value=max(wider.p_value * self._choices(where), now.p_value),
            before=before,
        )

    def _shared_rows(self, where: Slice) -> tuple[Sample, Sample]:
        assert self.baseline is not None
        model, baseline = self.model.sample(where), self.baseline.sample(where)
        in_both = model.is_scored & baseline.is_scored
        return model.only(in_both), baseline.only(in_both)

    def _shared_of_model(self, where: Slice) -> Sample:
        return self._shared_rows(where)[0]

    def _shared_of_baseline(self, where: Slice) -> Sample:
        return self._shared_rows(where)[1]

    def _changes(self, where: Slice) -> Sample:
        model, baseline = self._shared_rows(where)
        return replace(model, values=model.values - baseline.values)

    def _pair(self, where: Slice) -> tuple[Moments, Moments, Moments, float]:
        """The model, the baseline, their differences, and the p-value of a regression."""
        group, reference, differences, flipped = _compare(*self._shared_rows(where))
        return group, reference, differences, sign_flip_p(self._sign * flipped) if self.metric.gated else 1.0

    def _candidates(self, where: Slice) -> list[Slice]:
        """The groups that could be the best. A tiny one, or the rows with no group, would be a poor yardstick."""
        named = [peer for peer in where.peers if None not in peer.tags.values() and self.moments(peer).rows]
        return [peer for peer in named if self.moments(peer).rows >= MIN_ROWS] or named

    def _peers(self, where: Slice) -> list[Slice]:
        if self.metric.held_against == "rest":
            return where.peers
        return sorted(self._candidates(where), key=lambda peer: self._sign * self.moments(peer).mean)[:1]

    def _choices(self, where: Slice) -> int:
        """How many groups the reference was chosen from. The best of several is flattered by luck."""
        # So is the worse of two directions.
        return (1 if self.metric.held_against == "rest" else len(self._candidates(where))) * (
            1 + self.metric.either_way
        )

    def _gap(self, where: Slice, sample: Callable[[Slice], Sample], summarise: Summarise) -> Contrast | None:
        peers = self._peers(where)
        if not peers:
            return None
        if where.is_matched and self.model.is_plain_mean:
            totals, sizes, gaps = self._gaps_by_cluster(where, peers, sample)
            if not len(totals):
                return None
            # Relabelling is exact for rare or skewed scores, but not if one group merely varies more. Sign flips are
            # the other way round. A gap has to pass both.
            p_value = max(relabelling_p(self._sign * gaps), sign_flip_p(self._sign * gaps[:, 0]))
            # Weighted by the group's own rows, so that its value less the reference is the gap.
            group, reference = Moments.of(totals, sizes), Moments.of(totals - gaps[:, 0] * sizes, sizes)
            differences = Moments.of(gaps[:, 0] * sizes, sizes)
            gap = self._paired_contrast(group, reference, differences, p_value, self._gap_tolerance(reference))
            # Copies, so that the other groups' columns can be freed.
            gap = replace(gap, by_cluster=(gaps[:, 0].copy(), sizes.copy()))
        else:
            group, reference = summarise(where), self._rest(where, peers, sample, summarise)
            if not (group.rows and reference.rows):
                return None
            gap = self._unpaired_contrast(group, reference, self._gap_tolerance(reference))
        who = peers[0].who if len(peers) == 1 else None
        return replace(gap, p_value=gap.p_value * self._choices(where), reference_who=who)

    def _rest(
        self, where: Slice, peers: Sequence[Slice], sample: Callable[[Slice], Sample], summarise: Summarise
    ) -> Moments:
        if len(peers) == 1:
            return summarise(peers[0])
        if self.model.clusters is None and self.model.is_plain_mean:
            return Moments.pooled([summarise(peer) for peer in peers])
        if self.model.is_plain_mean and len(where.axis) - 1 == len(peers) >= _MANY_PEERS:
            if (key := (id(where.axis), sample)) not in self._wholes:
                self._wholes[key] = Whole(sample(merged(where.axis)))
            return self._wholes[key].without(sample(where))
        return summarise(merged(peers))

    def _gaps_by_cluster(
        self, where: Slice, peers: Sequence[Slice], sample: Callable[[Slice], Sample]
    ) -> tuple[Floats, Floats, Floats]:
        """The slice's totals and sizes, and each group's distance from the mean of the others, the slice's first."""
        assert self.model.clusters is not None
        totals, sizes = np.zeros((2, int(self.model.clusters.max()) + 1, 1 + len(peers)))
        for column, group in enumerate((where, *peers)):
            rows = sample(group)
            rows = rows.only(rows.is_scored)
            assert rows.clusters is not None
            totals[:, column] = np.bincount(rows.clusters, weights=rows.values, minlength=len(totals))
            sizes[:, column] = np.bincount(rows.clusters, minlength=len(totals))
        usable = (sizes[:, 0] > 0) & (sizes[:, 1:] > 0).any(axis=1)
        totals, sizes = totals[usable], sizes[usable]
        means = np.divide(totals, sizes, out=np.full_like(totals, np.nan), where=sizes > 0)
        groups = (sizes > 0).sum(axis=1, keepdims=True)
        gaps = (means - np.nansum(means, axis=1, keepdims=True) / groups) * groups / (groups - 1)
        return totals[:, 0], sizes[:, 0], gaps

    def _gap_tolerance(self, reference: Moments) -> float:
        metric = self.metric
        if metric.min_ratio is None:
            return metric.tolerance if metric.max_gap is None else metric.max_gap
        share = 1 - metric.min_ratio if self._sign < 0 else 1 / metric.min_ratio - 1
        return min(share * reference.mean, inf if metric.max_gap is None else metric.max_gap)

    def _paired_contrast(
        self, group: Moments, reference: Moments, differences: Moments, p_value: float, tolerance: float
    ) -> Contrast:
        if self._is_rate:
            interval = rate_difference_interval(differences)
            detectable: Detectable = partial(power.detectable_rise, differences, group.rows)
        else:
            interval, metric = mean_interval(differences), self.metric
            is_uniform = differences.standard_error <= ROUNDING < abs(differences.mean)
            if is_uniform and metric.floor is not None and metric.ceiling is not None:
                span = metric.ceiling - metric.floor
                interval = constant_interval(differences, -span, span)
            detectable = partial(power.detectable_shift, differences.standard_error, differences.clusters)
        change, smallest_p = differences.mean, 0.5**differences.clusters
        return Contrast(
            *(group, reference, change, interval, self._sign * change, tolerance, p_value, smallest_p, detectable),
            smallest_exact_p=1.0 if self.model.is_composite else smallest_p,
        )

    def _unpaired_contrast(
        self, group: Moments, rest: Moments, tolerance: float, *, are_changes: bool = False
    ) -> Contrast:
        around = rate_difference_interval if self._is_rate and are_changes else partial(metric_interval, self.metric)
        around_group, around_rest = around(group), around(rest)
        interval = (
            around_group and around_rest and difference_interval(group.mean, around_group, rest.mean, around_rest)
        )
        fewest, are_flags = min(group.clusters, rest.clusters), self._is_rate and not are_changes
        if are_flags:
            detectable: Detectable = partial(power.detectable_rate_gap, group, rest, self._sign)
        elif self._is_rate:
            detectable = partial(power.detectable_rise, group, group.rows)
        else:
            detectable = partial(power.detectable_shift, hypot(group.standard_error, rest.standard_error), fewest)
        change = group.mean - rest.mean
        p_value = two_sample_p(group, rest, self._sign, are_flags=are_flags)
        # Against too few others, no size of this group would settle anything.
        smallest_p = 1.0 if rest.clusters < MIN_CLUSTERS else 0.0
        is_exact = are_flags and group.is_independent and rest.is_independent
        return Contrast(
            *(group, rest, change, interval, self._sign * change, tolerance, p_value, smallest_p, detectable),
            smallest_exact_p=fisher_p(group, rest, self._sign, at_worst=True) if is_exact else 1.0,
        )


def _compare(model: Sample, baseline: Sample) -> tuple[Moments, Moments, Moments, Floats]:
    """Each side, their differences, and the term of each cluster that swapping its sides would flip."""
    (new, new_sizes), (old, old_sizes) = model.by_cluster(), baseline.by_cluster()
    group = replace(Moments.of(new, new_sizes, model.rows), least_half_width=model.least_half_width)
    reference = replace(Moments.of(old, old_sizes, baseline.rows), least_half_width=baseline.least_half_width)
    flipped = new - old
    is_empty = not group.size * reference.size
    if new_sizes is None or old_sizes is None or np.array_equal(new_sizes, old_sizes) or is_empty:
        differences = Moments.of(flipped, new_sizes)
    else:
        # A ratio whose denominator moves too, such as precision. Swapping a cluster's sides flips this term.
        flipped -= Moments.pooled([group, reference]).mean * (new_sizes - old_sizes)
        influence = (new - group.mean * new_sizes) / group.size - (old - reference.mean * old_sizes) / reference.size
        influence = influence[(new_sizes != 0) | (old_sizes != 0)]
        differences = Moments.of(group.mean - reference.mean + len(influence) * influence)
    return group, reference, differences, flipped
