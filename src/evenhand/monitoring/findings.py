"""Findings from the tallies and the watches. An alert's has only the conversations since its harm began."""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import Any

import numpy as np

from evenhand.card.words import count
from evenhand.inputs.times import spell_time
from evenhand.monitoring.ledger import Harm, Incident
from evenhand.monitoring.segments import Segments
from evenhand.monitoring.tallies import Sums
from evenhand.monitoring.watches import Watch
from evenhand.records import Finding, Metric, Rule
from evenhand.stats import anytime
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.rules import MAX_FAILED_SHARE

_TOO_FEW = f"under {MIN_ROWS} conversations have been tested"
_MOST_CLIPPED_TOLERANCES = 2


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


def finding_of(watch: Watch, segments: Segments, incident: Incident, rule: Rule) -> Finding:
    harm = incident.harms[rule]
    until = "" if incident.ended is None else f", until it recovered at about {spell_time(incident.ended)}"
    reason = f"{count(round(harm.clusters), 'conversation')} since about {spell_time(harm.since)}{until}"
    is_echo = incident.is_echo and (rule == "regression" or not incident.is_compounded)
    return _of_harm(watch, segments, incident.slice, rule, harm, status="fail", reason=reason, echo=is_echo)


def _of_harm(watch: Watch, segments: Segments, number: int, rule: Rule, harm: Harm, **fields: Any) -> Finding:
    best, span = watch.scale.best, watch.scale.worst - watch.scale.best
    total = best * harm.clusters + span * harm.total
    squares = best**2 * harm.clusters + 2 * best * span * harm.total + span**2 * harm.squares
    figure = figure_of(watch.metric, segments, number, Sums(harm.rows, harm.clusters, harm.rows, 0.0, total, squares))
    if rule != "level":
        fields |= {"reference": watch.scale.value(harm.reference / harm.clusters), "change": span * harm.excess}
        fields |= {"tolerance": watch.metric.tolerance, "reference_who": "all other traffic" if rule == "gap" else None}
    return figure.model_copy(update=fields | {"rule": rule, "p_adjusted": harm.p_adjusted, "coverage": None})


def trouble_in(sums: Sums, when: str = "") -> str | None:
    if sums.failed <= MAX_FAILED_SHARE * sums.rows:
        return None
    return f"{sums.failed:,.0f} of {sums.rows:,.0f} records{when} have no answer, or nothing that can be scored"


class Standings:
    """Where each slice stands under each rule of one watch."""

    def __init__(
        self, watch: Watch, segments: Segments, incidents: Sequence[Incident], sums: Mapping[int, Sums], alarms: float
    ) -> None:
        self._watch, self._segments, self._sums, self._false_alarms = watch, segments, sums, alarms
        # A slice that has alerted twice keeps the later.
        self._incidents = {own.slice: own for own in incidents if own.watch == watch.name and own.counts}
        self._has_missed_bar = {own.slice for own in incidents if own.watch == watch.name and "level" in own.harms}
        self._standings = {rule: watch.standing(rule, np.arange(len(segments.tags))) for rule in watch.terms}

    def findings(self, number: int, figure: Finding, trouble: str | None) -> Iterator[Finding]:
        watch, incident = self._watch, self._incidents.get(number)
        if watch.clipped(number) > _MOST_CLIPPED_TOLERANCES * watch.tolerance:
            trouble = trouble or "scores lie far beyond the range that is tested. State a wider one in monitor.scores"
        for rule in watch.terms:
            if incident and rule in incident.harms:
                failure = finding_of(watch, self._segments, incident, rule)
                yield failure.model_copy(update={"detectable": self._detectable(number, rule)})
            elif rule != "gap" or self._sums[number].clusters < self._sums[0].clusters or watch.tested(rule, number):
                yield self._unalerted(number, rule, figure.model_copy(update={"rule": rule}), trouble)

    def _unalerted(self, number: int, rule: Rule, figure: Finding, trouble: str | None) -> Finding:
        watch, (p_values, best) = self._watch, self._standings[rule]
        if trouble:
            return figure.model_copy(update={"status": "inconclusive", "reason": trouble})
        if figure.value is None:
            return figure
        ends = [watch.scale.harm(end) for end in (figure.low, figure.high) if end is not None]
        misses = [rule == "level" and end > watch.terms[rule] for end in ends]
        # A miss that has been told, and has recovered, stays in the figure.
        if misses and all(misses) and number not in self._has_missed_bar:
            reason = "its whole interval misses the bar, though that is not yet enough for an alert"
            return figure.model_copy(update={"status": "inconclusive", "reason": reason})
        if watch.tested(rule, number) < MIN_ROWS:
            reason = _TOO_FEW + " beside other traffic" * (rule == "gap")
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
