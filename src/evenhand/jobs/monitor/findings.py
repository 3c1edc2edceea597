"""Findings from the tallies and the watches. An alert's has only the conversations since its harm began."""

from collections.abc import Iterator, Mapping, Sequence
from math import log, sqrt
from typing import Any

import numpy as np

from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor.detectors import Watch
from evenhand.jobs.monitor.ledger import Harm, Incident
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.tallies import Sums
from evenhand.records import Finding, Metric, Rule
from evenhand.stats import anytime
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.text import count

_TOO_FEW = f"under {MIN_ROWS} conversations have been tested"
_MAX_CLIPPED_TOLERANCES = 2


def figure_of(metric: Metric, segments: Segments, number: int, sums: Sums) -> Finding:
    value, low, high = sums.estimate(metric)
    reason = "no record has a usable score" if sums.failed else metric.not_assessed_when
    return Finding(
        suite=metric.suite,
        metric=metric.name,
        slice=segments.tags[number],
        who=segments.who(number),
        rule=None,
        status="info",
        reason=reason if value is None else None,
        n=round(sums.scored),
        clusters=round(sums.clusters),
        value=value,
        low=low,
        high=high,
        coverage=sums.scored / sums.rows if sums.rows else None,
        failed=round(sums.failed),
        not_assessed=round(sums.rows - sums.scored - sums.failed),
    )


def finding_of(watch: Watch, segments: Segments, incident: Incident, rule: Rule, *, may_echo: bool = True) -> Finding:
    harm = incident.harms[rule]
    until = "" if incident.ended is None else f", until it recovered at about {spell_time(incident.ended)}"
    reason = f"{count(round(harm.clusters), 'conversation')} since about {spell_time(harm.since)}{until}"
    is_echo = may_echo and incident.is_echo and (rule == "regression" or not incident.is_compounded)
    status = "info" if is_echo else "fail"
    return _of_harm(watch, segments, incident.slice, rule, harm, status=status, reason=reason, echo=is_echo)


def _of_harm(watch: Watch, segments: Segments, number: int, rule: Rule, harm: Harm, **fields: Any) -> Finding:
    best, span = watch.scale.best, watch.scale.worst - watch.scale.best
    total = best * harm.clusters + span * harm.total
    squares = best**2 * harm.clusters + 2 * best * span * harm.total + span**2 * harm.squares
    figure = figure_of(watch.metric, segments, number, Sums(harm.rows, harm.clusters, harm.rows, 0.0, total, squares))
    if rule != "level":
        fields |= {"reference": watch.scale.value(harm.reference / harm.clusters), "change": span * harm.excess}
        fields |= {"tolerance": watch.metric.tolerance, "reference_who": "all other traffic" if rule == "gap" else None}
    return figure.model_copy(update=fields | {"rule": rule, "p_adjusted": harm.p_adjusted, "coverage": None})


class Standings:
    """Where each slice stands under each rule of one watch."""

    def __init__(
        self, watch: Watch, segments: Segments, incidents: Sequence[Incident], sums: Mapping[int, Sums], alarms: float
    ) -> None:
        self._watch, self._segments, self._sums, self._false_alarms = watch, segments, sums, alarms
        # A slice that has alerted twice keeps the later.
        self._incidents = {own.slice: own for own in incidents if own.watch == watch.name and own.counts}
        related = (own for own in incidents if own.watch == watch.name or own.metric in watch.metric.follows)
        self._causes = [own for own in related if own.counts and not own.is_echo]
        self._has_missed_bar = {own.slice for own in incidents if own.watch == watch.name and "level" in own.harms}
        self._standings = {rule: watch.standing(rule, np.arange(len(segments.tags))) for rule in watch.terms}

    def findings(self, number: int, figure: Finding, trouble: str | None) -> Iterator[Finding]:
        watch, incident = self._watch, self._incidents.get(number)
        if watch.clipped(number) > _MAX_CLIPPED_TOLERANCES * watch.tolerance:
            trouble = trouble or "scores lie far beyond the range that is tested. State a wider one in monitor.scores"
        for rule in watch.terms:
            if incident and rule in incident.harms:
                failure = finding_of(watch, self._segments, incident, rule, may_echo=bool(self._causes))
                yield failure.model_copy(update={"detectable": self._detectable(number, rule)})
            elif not watch.is_check and (rule != "gap" or self._has_peers(number)):
                fields = {"rule": rule, "earns_pass": rule != "level" or not watch.metric.bar_is_default}
                yield self._unalerted(number, rule, figure.model_copy(update=fields), trouble)

    def _has_peers(self, number: int) -> bool:
        return self._sums[number].clusters < self._sums[0].clusters or self._watch.tested("gap", number) > 0

    def _is_past(self, number: int, rule: Rule, sums: Sums, line: float) -> bool:
        """By more than chance would bring about in any of the slices, at one look."""
        needed = -log(self._watch.risk(rule, np.array([number]))[0])
        return bool(anytime.surprise(self._watch.scale.harm(sums.mean), line, sums.clusters) >= needed)

    def _is_worse_than_the_rest(self, number: int, rule: Rule, part: Sums, whole: Sums) -> bool:
        watch, rest = self._watch, Sums(*(total - own for total, own in zip(whole, part, strict=True)))
        ends = [watch.scale.harm(end) for end in rest.estimate(watch.metric) if end is not None]
        return bool(ends) and self._is_past(number, rule, part, max(ends) + watch.tolerance)

    def _doubt(self, number: int, rule: Rule, misses: Sequence[bool]) -> str | None:
        """Why a slice that has not alerted cannot pass either."""
        watch, sums = self._watch, self._sums[number]
        is_small = watch.tested(rule, number) < MIN_ROWS
        # A miss that has been told, and has recovered, stays in the figure.
        if misses and all(misses) and number not in self._has_missed_bar:
            is_tiny = watch.metric.bar_is_default and sums.clusters < MIN_ROWS and number > 0
            if not is_tiny or self._is_past(number, rule, sums, watch.terms[rule]):
                return "its whole interval misses the bar, though that is not yet enough for an alert"
        is_alone = rule == "gap" and is_small and not watch.has_reference(number)
        if is_alone and self._is_worse_than_the_rest(number, rule, sums, self._sums[0]):
            return "it is far worse than all other traffic, though too little came at the same time for an alert"
        if rule == "regression" and (run := float(watch.streaks[number])) >= MIN_CLUSTERS:
            latest = Sums(run, run, run, 0.0, run * watch.scale.worst, run * watch.scale.worst**2)
            if self._is_worse_than_the_rest(number, rule, latest, sums):
                return f"its latest {run:,.0f} conversations all went wrong, though that is not yet enough for an alert"
        return None

    def _unalerted(self, number: int, rule: Rule, figure: Finding, trouble: str | None) -> Finding:
        watch, (p_values, best) = self._watch, self._standings[rule]
        if trouble:
            return figure.model_copy(update={"status": "inconclusive", "reason": trouble})
        if figure.value is None:
            return figure
        ends = [watch.scale.harm(end) for end in (figure.low, figure.high) if end is not None]
        misses = [rule == "level" and end > watch.terms[rule] for end in ends]
        if reason := self._doubt(number, rule, misses):
            cells = self._segments.cells_in
            told = (cells[own.slice] for own in self._causes if own.is_told)
            is_echo = any(own <= cells[number] or own >= cells[number] for own in told)
            status = "info" if is_echo else "inconclusive"
            return figure.model_copy(update={"status": status, "reason": reason, "echo": is_echo})
        if watch.tested(rule, number) < MIN_ROWS:
            reason = f"{_TOO_FEW} beside other traffic" if rule == "gap" else _TOO_FEW
            return figure.model_copy(update={"status": "directional", "reason": reason})
        if (p_value := float(p_values[number])) <= self._false_alarms:
            harm, reason = watch.harm_in(rule, best[number], p_value), "the reference has it too"
            if watch.is_inherited(rule, number, harm):
                return _of_harm(watch, self._segments, number, rule, harm, inherited=True, reason=reason)
        changes: dict[str, Any] = {"p_adjusted": p_value, "detectable": self._detectable(number, rule)}
        changes |= {"borderline": any(misses)} if rule == "level" else {"tolerance": watch.metric.tolerance}
        return figure.model_copy(update=changes | {"status": "pass"})

    def _detectable(self, number: int, rule: Rule) -> float | None:
        watch, sums, slices = self._watch, self._sums[number], np.array([number])
        level = bar = min(max(watch.scale.harm(self._sums[0].mean), 0.0), 1.0)
        peers_each = None
        if rule == "level":
            level = bar = min(max(watch.terms[rule], 0.0), 1.0)
        elif rule == "gap":
            peers_each = max(self._sums[0].clusters - sums.clusters, 1) / sums.clusters
        elif watch.has_reference(number):
            level, bar = float(watch.pasts.level[number]), float(watch.pasts.bound[number])
        else:
            level = float(watch.pasts.level[number])
            bar = watch.pasts.bound_halfway(number, float(watch.risk("reference", slices)[0]))
        spread = None if watch.metric.kind == "rate" else max(sqrt(sums.variance) / watch.scale.span, 1e-6)
        risk, seen = float(watch.risk(rule, slices)[0]), watch.tested(rule, number)
        rise = anytime.detectable(level, bar, seen, risk, peers_each=peers_each, spread=spread)
        return rise and max(rise * watch.scale.span, 0.0 if rule == "level" else watch.metric.tolerance)
