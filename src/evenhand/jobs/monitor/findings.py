"""Findings from the tallies and the detectors. An alert's has only the conversations since its harm began."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby
from math import log, sqrt
from typing import Any

import numpy as np

from evenhand.card.plots import gravest_status
from evenhand.inputs.times import spell_time
from evenhand.jobs.monitor.coverage import Coverage
from evenhand.jobs.monitor.detectors import Detector, open_detectors
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import Harm, Incident, Sums, Totals
from evenhand.records import Finding, Metric, Rule
from evenhand.stats import anytime
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.rules import untested
from evenhand.stats.waivers import waive
from evenhand.text import count

_TOO_FEW = f"under {MIN_ROWS} conversations have been tested"
_MAX_CLIPPED_TOLERANCES = 2


def findings_of(state: State, metrics: Mapping[int, Metric], totals: Totals, coverage: Coverage) -> Iterator[Finding]:
    """For each metric and slice, its plain figure and then a finding for each rule."""
    detectors = open_detectors(state)
    for place, metric in metrics.items():
        sums = {number: each[place] for number, each in totals.items()} or {0: Sums()}
        readers = [_DetectorFindings(detector, state, sums) for detector in detectors if detector.number == place]
        for number in state.segments.in_order(sums):
            figure = figure_of(metric, state.segments, number, sums[number])
            yield figure
            lost = None if metric.name in state.settings.checks else coverage.reason(place, number, totals)
            ruled = [finding for reader in readers for finding in reader.findings(number, figure, lost)]
            if not readers and (lost or figure.value is not None):
                # A logged score has no detector until its range is known.
                unruled = figure.updated(rule="regression")
                ruled = [untested(unruled, lost=lost, doubt=None, too_few=f"under {MIN_ROWS} conversations") or unruled]
            # A minimum and a maximum are one rule.
            for _, same in groupby(ruled, lambda finding: finding.rule):
                yield waive(_gravest(list(same)), metric, state.spec.waivers, date.today())


def _gravest(findings: Sequence[Finding]) -> Finding:
    status = gravest_status(findings)
    return max((finding for finding in findings if finding.status == status), key=lambda finding: finding.borderline)


def figure_of(metric: Metric, segments: Segments, number: int, sums: Sums) -> Finding:
    """A finding with a slice's figures, and no rule."""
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


def failure_of(detector: Detector, incident: Incident, rule: Rule, *, may_echo: bool = True) -> Finding:
    """An incident's finding under one of the rules that it breaks."""
    harm = incident.harms[rule]
    until = "" if incident.ended is None else f", until it recovered at about {spell_time(incident.ended)}"
    reason = f"{count(round(harm.clusters), 'conversation')} since about {spell_time(harm.since)}{until}"
    is_echo = may_echo and incident.is_echo and (rule == "regression" or not incident.is_compounded)
    status = "info" if is_echo else "fail"
    return _of_harm(detector, incident.slice, rule, harm, status=status, reason=reason, echo=is_echo)


def _of_harm(detector: Detector, number: int, rule: Rule, harm: Harm, **fields: Any) -> Finding:
    metric, best, span = detector.metric, detector.scale.best, detector.scale.worst - detector.scale.best
    total = best * harm.clusters + span * harm.total
    squares = best**2 * harm.clusters + 2 * best * span * harm.total + span**2 * harm.squares
    figure = figure_of(metric, detector.segments, number, Sums(harm.rows, harm.clusters, harm.rows, 0, total, squares))
    if rule != "level":
        fields |= {"reference": detector.scale.value(harm.reference / harm.clusters), "change": span * harm.excess}
        fields |= {"tolerance": metric.tolerance, "reference_who": "all other traffic" if rule == "gap" else None}
    return figure.updated(rule=rule, p_adjusted=harm.p_adjusted, coverage=None, **fields)


class _DetectorFindings:
    """Gives each slice its status under each rule of one detector."""

    def __init__(self, detector: Detector, state: State, sums: Mapping[int, Sums]) -> None:
        self._detector, self._sums, self._false_alarms = detector, sums, state.spec.rules.false_alarms
        incidents = [incident for incident in state.summary.incidents if incident.watch == detector.name]
        followed = [incident for incident in state.summary.incidents if incident.metric in detector.metric.follows]
        # A slice that has alerted twice keeps the later.
        self._incidents = {incident.slice: incident for incident in incidents if incident.affects_verdict}
        self._causes = [cause for cause in (*incidents, *followed) if cause.affects_verdict and not cause.is_echo]
        self._has_missed_bar = {incident.slice for incident in incidents if "level" in incident.harms}
        self._p_values = {rule: detector.p_values(rule, np.arange(len(state.segments.tags))) for rule in detector.terms}

    def findings(self, number: int, figure: Finding, lost: str | None) -> Iterator[Finding]:
        detector, incident = self._detector, self._incidents.get(number)
        if detector.clipped(number) > _MAX_CLIPPED_TOLERANCES * detector.tolerance:
            lost = lost or "scores lie far beyond the range that is tested. State a wider one in monitor.scores"
        has_peers = self._sums[number].clusters < self._sums[0].clusters or detector.tested("gap", number) > 0
        for rule in detector.terms:
            if incident and rule in incident.harms:
                failure = failure_of(detector, incident, rule, may_echo=bool(self._causes))
                yield failure.updated(detectable=self._detectable(number, rule))
            elif not detector.is_check and (rule != "gap" or has_peers):
                earns_pass = rule != "level" or not detector.metric.bar_is_default
                yield self._without_alert(number, rule, figure.updated(rule=rule, earns_pass=earns_pass), lost)

    def _without_alert(self, number: int, rule: Rule, figure: Finding, lost: str | None) -> Finding:
        detector, (p_values, best) = self._detector, self._p_values[rule]
        ends = [detector.scale.harm(end) for end in (figure.low, figure.high) if end is not None]
        misses = [rule == "level" and end > detector.terms[rule] for end in ends]
        doubt = None if lost or figure.value is None else self._doubt(number, rule, misses)
        told = (cause.slice for cause in self._causes if cause.is_told)
        if doubt and any(detector.segments.are_nested(number, other) for other in told):
            return figure.updated(status="info", reason=doubt, echo=True)
        too_few = f"{_TOO_FEW} beside other traffic" if rule == "gap" else _TOO_FEW
        is_small = detector.tested(rule, number) < MIN_ROWS
        if finding := untested(figure, lost=lost, doubt=doubt, too_few=too_few if is_small else None):
            return finding
        p_value = float(p_values[number])
        if p_value <= self._false_alarms:
            harm = detector.harm_in(rule, best[number], p_value)
            if detector.is_inherited(rule, number, harm):
                return _of_harm(detector, number, rule, harm, inherited=True, reason="the reference has it too")
        changes = {"borderline": any(misses)} if rule == "level" else {"tolerance": detector.metric.tolerance}
        return figure.updated(status="pass", p_adjusted=p_value, detectable=self._detectable(number, rule), **changes)

    def _doubt(self, number: int, rule: Rule, misses: Sequence[bool]) -> str | None:
        """Why a slice that has not alerted cannot pass either."""
        detector, sums = self._detector, self._sums[number]
        # A miss that has been told, and has recovered, stays in the figure.
        if misses and all(misses) and number not in self._has_missed_bar:
            is_tiny = detector.metric.bar_is_default and sums.clusters < MIN_ROWS and number > 0
            if not is_tiny or self._is_past(number, rule, sums, detector.terms[rule]):
                return "its whole interval misses the bar, though that is not yet enough for an alert"
        is_alone = rule == "gap" and detector.tested(rule, number) < MIN_ROWS and not detector.has_reference(number)
        if is_alone and self._is_worse_than_the_rest(number, rule, sums, self._sums[0]):
            return "it is far worse than all other traffic, though too little came at the same time for an alert"
        if rule == "regression" and (run := float(detector.streaks[number])) >= MIN_CLUSTERS:
            latest = Sums(run, run, run, 0.0, run * detector.scale.worst, run * detector.scale.worst**2)
            if self._is_worse_than_the_rest(number, rule, latest, sums):
                return f"its latest {run:,.0f} conversations all went wrong, though that is not yet enough for an alert"
        if rule == "regression" and self._has_risen_with_the_scorer(number):
            return "it is worse than before its scorer changed. --fresh scores the log again, and shows if that is why"
        return None

    def _has_risen_with_the_scorer(self, number: int) -> bool:
        detector, change = self._detector, self._detector.scorer_change
        if not change or number >= len(change.bounds) or not (seen := float(detector.pasts.seen[number])):
            return False
        since = Sums(clusters=seen, total=seen * detector.scale.value(detector.pasts.total[number] / seen))
        return self._is_past(number, "regression", since, change.bounds[number] + detector.tolerance)

    def _is_past(self, number: int, rule: Rule, sums: Sums, line: float) -> bool:
        """Whether the mean is further past the line than chance would bring about in any slice, at one look."""
        needed = -log(self._detector.risk_of(rule, number))
        return bool(anytime.surprise(self._detector.scale.harm(sums.mean), line, sums.clusters) >= needed)

    def _is_worse_than_the_rest(self, number: int, rule: Rule, part: Sums, whole: Sums) -> bool:
        detector, rest = self._detector, Sums(*(total - amount for total, amount in zip(whole, part, strict=True)))
        ends = [detector.scale.harm(end) for end in rest.estimate(detector.metric) if end is not None]
        return bool(ends) and self._is_past(number, rule, part, max(ends) + detector.tolerance)

    def _detectable(self, number: int, rule: Rule) -> float | None:
        detector, sums, everyone = self._detector, self._sums[number], self._sums[0]
        if not (seen := detector.tested(rule, number)):
            return None
        peers_each = max(everyone.clusters - sums.clusters, 1) / sums.clusters if rule == "gap" else None
        if rule != "regression":
            usual = detector.terms[rule] if rule == "level" else detector.scale.harm(everyone.mean)
            level = bar = min(max(usual, 0.0), 1.0)
        elif detector.has_reference(number):
            level, bar = float(detector.pasts.level[number]), float(detector.pasts.bound[number])
        else:
            level = float(detector.pasts.level[number])
            bar = detector.pasts.bound_halfway(number, detector.risk_of("reference", number))
        spread = None if detector.metric.kind == "rate" else max(sqrt(sums.variance) / detector.scale.span, 1e-6)
        risk = detector.risk_of(rule, number)
        rise = anytime.detectable(level, bar, seen, risk, peers_each=peers_each, spread=spread)
        return rise and max(rise * detector.scale.span, 0.0 if rule == "level" else detector.metric.tolerance)
