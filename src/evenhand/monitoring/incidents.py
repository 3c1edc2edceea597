"""From evidence to alerts: one for a slice and a metric, until it has recovered."""

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np

from evenhand.card import words
from evenhand.card.concerns import Concern
from evenhand.inputs.times import iso_time, spell_time
from evenhand.monitoring.findings import finding_of
from evenhand.monitoring.flagged import examples_of
from evenhand.monitoring.ledger import Harm, Incident
from evenhand.monitoring.segments import Segments
from evenhand.monitoring.state import State
from evenhand.monitoring.watches import Look, Looked, Watch
from evenhand.spec import Spec
from evenhand.stats.anytime import CLUSTERS, SINCE, TOTAL
from evenhand.stats.moments import Floats
from evenhand.stats.waivers import waive

Tell = Callable[..., None]
"""Takes a slice's number, and the fields of an `Alert` that are particular to it."""

_SUMS = ("clusters", "rows", "total", "squares", "reference")
_MOST_ENDED = 1000
_FIGURES = {"metric", "rule", "value", "low", "high", "reference", "n", "p_adjusted"}


class Incidents:
    def __init__(self, watch: Watch, state: State, segments: Segments, spec: Spec, tell: Tell) -> None:
        self.watch, self._state, self._segments, self._spec, self._tell = watch, state, segments, spec, tell
        self._open = {own.slice: own for own in state.ledger.incidents if own.watch == watch.name and own.ended is None}
        self._apply_changed_terms()

    def _apply_changed_terms(self) -> None:
        ledger, watch = self._state.ledger, self.watch
        before = ledger.terms.get(watch.name, watch.terms)
        for rule in (rule for rule in {*before, *watch.terms} if before.get(rule) != watch.terms.get(rule)):
            if rule == "level" or rule not in watch.terms:
                watch.drop_evidence(rule)
            for incident in [own for own in ledger.incidents if own.watch == watch.name and own.counts]:
                harm = incident.harms.get(rule)
                if harm and (rule == "level" or harm.excess <= watch.terms.get(rule, np.inf)):
                    del incident.harms[rule]
                    incident.is_compounded &= len(incident.harms) > 1 and rule != "regression"
                if not incident.harms:
                    self._open.pop(incident.slice, None)
                    ledger.incidents.remove(incident)
            ledger.notes.append(
                f"The {rule} rule for {watch.metric.name} was changed after {spell_time(ledger.clock)}."
            )
        ledger.terms[watch.name] = watch.terms

    def follow(self, look: Look, looked: Looked) -> None:
        for number in (number for number in list(self._open) if number in look.slices and number in self._open):
            self._go_on(self._open[number], look, looked)
        for number, rule, harm in looked.crossings:
            if number not in self._open:
                self._open[number] = Incident(watch=self.watch.name, slice=number, harms={}, raised=look.end)
                self._state.ledger.incidents.append(self._open[number])
            incident = self._open[number]
            if rule == "regression" and incident.is_told and _compounds(incident, harm):
                incident.harms = {rule: harm, **incident.harms}
                incident.is_told, incident.is_compounded = False, True
                self.watch.restart(number, ())
            known = incident.harms.setdefault(rule, harm)
            known.p_adjusted = min(known.p_adjusted, harm.p_adjusted)
        # The sharpest first, so that it is the cause and the wider slices are its echoes.
        untold = (own for own in self._open.values() if not own.is_told)
        settled = [own for own in self._open.values() if own.is_told]
        for incident in sorted(untold, key=lambda own: own.lead[1].p_adjusted):
            incident.is_echo = self._is_explained(incident, settled)
            if not incident.is_echo:
                settled.append(incident)
                self._raise(incident, look.end)

    def _go_on(self, incident: Incident, look: Look, looked: Looked) -> None:
        for rule, (slices, sums) in looked.sums.items():
            if rule in incident.harms and incident.slice in slices:
                _add(incident.harms[rule], sums[slices == incident.slice][0])
        line = incident.lead[1].line if incident.is_compounded else min(own.line for own in incident.harms.values())
        if (relief := self.watch.recovery(look, incident.slice, line)) is not None:
            if incident.is_told:
                self._tell_of_recovery(incident, relief, look.end)
            ended = self._end(incident, relief)
            looked.crossings = [own for own in looked.crossings if own[0] not in ended]

    def _is_explained(self, incident: Incident, causes: list[Incident]) -> bool:
        """It lies within a slice that has alerted, or those that overlap it account for half of its harm."""
        cells, explained = self._segments.cells_in[incident.slice], 0.0
        for cause in causes:
            theirs = self._segments.cells_in[cause.slice]
            if cells <= theirs and (cause.slice or "gap" not in incident.harms):
                return True
            if not cells <= theirs:
                explained += cause.lead[1].excess * self._segments.rows_in(cells & theirs)
        return 0 < incident.lead[1].excess * self._segments.rows_in(cells) <= 2 * explained

    def _raise(self, incident: Incident, time: float) -> None:
        (rule, harm), metric = incident.lead, self.watch.metric
        finding = finding_of(self.watch, self._segments, incident, rule)
        finding = waive(finding, metric, self._spec.waivers, date.today())
        if finding.status == "waived":
            return
        incident.is_told = True
        concern = Concern(finding, metric, (rule,))
        cells = set() if self.watch.is_opposite else self._segments.cells_in[incident.slice]
        self._tell(
            incident.slice,
            kind="alert",
            time=iso_time(time),
            since=iso_time(harm.since),
            message=f"{concern.sentence} ({concern.evidence}).",
            conversations=finding.clusters,
            examples=examples_of(self._state, metric, cells, harm.since, time),
            **finding.model_dump(include=_FIGURES),
        )

    def _end(self, incident: Incident, relief: Floats) -> set[int]:
        """Returns the slices that start afresh."""
        ledger, watch, cells_in = self._state.ledger, self.watch, self._segments.cells_in
        if incident.is_compounded:
            del incident.harms["regression"]
            incident.is_told, incident.is_compounded, incident.is_echo = True, False, False
            watch.restart(incident.slice, ["regression"])
            return {incident.slice}
        clusters, rows, total, squares, _ = relief[CLUSTERS:].tolist()
        for harm in incident.harms.values():
            # Its figures end where the recovery began.
            after = (clusters, rows, clusters - total, clusters - 2 * total + squares)
            if harm.since < relief[SINCE] and clusters < harm.clusters:
                _add(harm, -np.array([*after, harm.reference * clusters / harm.clusters]))
        # An echo that was more than that will gather its own evidence again.
        others = () if incident.is_echo else self._open.values()
        echoes = [own for own in others if own.is_echo and cells_in[own.slice] & cells_in[incident.slice]]
        echoes = [own for own in echoes if not own.is_compounded]
        for own in (incident, *echoes):
            own.ended = max(float(relief[SINCE]), own.raised)
            del self._open[own.slice]
            watch.restart(own.slice)
        ended = [own for own in ledger.incidents if own.ended is not None]
        for own in ended[:-_MOST_ENDED]:
            ledger.incidents.remove(own)
        return {own.slice for own in (incident, *echoes)}

    def _tell_of_recovery(self, incident: Incident, relief: Floats, time: float) -> None:
        metric, conversations = self.watch.metric, round(relief[CLUSTERS])
        value = self.watch.scale.value(1 - relief[TOTAL] / relief[CLUSTERS])
        figures: dict[str, Any] = {"metric": metric.name, "value": value, "conversations": conversations}
        message = (
            f"{metric.title} for {self._segments.who(incident.slice)} is back at {words.number(value, metric)}, "
            f"over {words.count(conversations, 'conversation')} since {spell_time(relief[SINCE])}."
        )
        times = {"time": iso_time(time), "since": iso_time(relief[SINCE])}
        self._tell(incident.slice, kind="recovered", message=message, **times, **figures)


def _compounds(incident: Incident, regression: Harm) -> bool:
    """The past that it is worse than was itself the harm that has been told."""
    past = regression.reference / regression.clusters
    return "regression" not in incident.harms and regression.since > incident.raised and past > incident.lead[1].line


def _add(harm: Harm, sums: Floats) -> None:
    for name, amount in zip(_SUMS, sums.tolist(), strict=True):
        setattr(harm, name, getattr(harm, name) + amount)
