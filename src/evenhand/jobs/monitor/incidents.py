"""From evidence to alerts: one for a slice and a metric, until it has recovered."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np

from evenhand.card import words
from evenhand.card.sections import Concern
from evenhand.inputs.times import iso_time, spell_time
from evenhand.jobs.monitor.detectors import Look, Looked, Watch
from evenhand.jobs.monitor.findings import finding_of
from evenhand.jobs.monitor.flagged import examples_of
from evenhand.jobs.monitor.ledger import Harm, Incident
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state import State
from evenhand.records import Rule, Tags
from evenhand.spec import Spec
from evenhand.stats.anytime import CLUSTERS, SINCE, TOTAL, surprise
from evenhand.stats.moments import Floats
from evenhand.stats.waivers import waive
from evenhand.text import count

Tell = Callable[..., None]
"""Takes a slice's number, and the fields of an `Alert` that are particular to it."""

_SUMS = ("clusters", "rows", "total", "squares", "reference")
_MAX_ENDED = 1000
_FIT_THAT_A_FIELD_MUST_ADD = 2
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
        before = self._outline()
        for number in (number for number in list(self._open) if number in look.slices and number in self._open):
            self._go_on(self._open[number], look, looked)
        for incident in [own for own in self._open.values() if not own.is_told]:
            followed = self._followed(incident) if incident.slice in self._open else []
            if followed and all(own.ended for own in followed):
                self._close(incident, max(own.ended or 0.0 for own in followed), looked)
        new = [crossing for crossing in looked.crossings if crossing[0] not in self._open]
        for number, rule, harm in (*looked.crossings, *self._better_fits(new)):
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
        if self._outline() != before:
            self._review_told()
        # The best fit first, so that it is the cause and the slices that overlap it are its echoes.
        untold = (own for own in self._open.values() if not own.is_told)
        causes, before = [own for own in self._open.values() if own.is_told and not own.is_echo], self._outline()
        for incident in sorted(untold, key=lambda own: ("gap" not in own.harms, -self._best_fit(own))):
            incident.is_echo = self._is_explained(incident, causes)
            if not incident.is_echo:
                causes.append(incident)
                incident.is_echo = bool(self._followed(incident))
            if not incident.is_echo:
                self._raise(incident, look.end)
        if self._outline() != before:
            self._review_told()

    def _followed(self, incident: Incident) -> list[Incident]:
        """The alerts for another metric that move this one too, as insults lower the sentiment."""
        cells, since = self._segments.cells_in, incident.lead[1].since
        incidents = self._state.ledger.incidents if self.watch.metric.follows else []
        told = (own for own in incidents if own.metric in self.watch.metric.follows and own.is_told)
        return [own for own in told if cells[incident.slice] <= cells[own.slice] and (own.ended or since) >= since]

    def _outline(self) -> list[tuple[int, bool, int]]:
        return [(own.slice, own.is_told, len(own.harms)) for own in self._open.values()]

    def _fit(self, number: int, harm: Harm) -> float:
        """How well a harm to this slice alone accounts for what was seen. Of two that fit alike, the wider wins."""
        likelihood = surprise(harm.total / harm.clusters, harm.reference / harm.clusters, harm.clusters)
        return float(likelihood) - _FIT_THAT_A_FIELD_MUST_ADD * len(self._segments.tags[number])

    def _best_fit(self, incident: Incident) -> float:
        return max(self._fit(incident.slice, harm) for harm in incident.harms.values())

    def _better_fits(self, crossings: Sequence[tuple[int, Rule, Harm]]) -> Iterator[tuple[int, Rule, Harm]]:
        """The slice whose evidence crosses first may be only a part of the harmed one, or merely contain it."""
        cells = self._segments.cells_in
        for number, rule, harm in crossings:
            related = [own for own, theirs in enumerate(cells) if theirs <= cells[number] or theirs > cells[number]]
            related = [own for own in related if own or not self.watch.stands_apart(number)]
            leads = [(number, harm), *self.watch.leads(rule, np.array(related), harm.p_adjusted)]
            best, its_harm = max(leads, key=lambda lead: self._fit(*lead))
            if best != number and best not in self._open:
                yield best, rule, its_harm

    def _review_told(self) -> None:
        """A later alert may show an earlier one to have been its echo."""
        told = sorted((own for own in self._open.values() if own.is_told), key=lambda own: len(self._tags(own)))
        for incident in told:
            others = [own for own in told if own is not incident and not own.is_echo]
            incident.is_echo = self._is_explained(incident, others)

    def _tags(self, incident: Incident) -> Tags:
        return self._segments.tags[incident.slice]

    def _go_on(self, incident: Incident, look: Look, looked: Looked) -> None:
        for rule, (slices, sums) in looked.sums.items():
            if rule in incident.harms and incident.slice in slices:
                _add(incident.harms[rule], sums[slices == incident.slice][0])
        line = incident.lead[1].line if incident.is_compounded else min(own.line for own in incident.harms.values())
        if (relief := self.watch.recovery(look, incident.slice, line)) is not None:
            if incident.is_told:
                self._tell_of_recovery(incident, relief, look.end)
            self._end(incident, relief, looked)

    def _is_explained(self, incident: Incident, causes: list[Incident]) -> bool:
        """It lies within a slice that has alerted, or those that overlap it account for its harm."""
        cells_in, (rule, harm) = self._segments.cells_in, incident.lead
        cells, explained, fits_better = cells_in[incident.slice], 0.0, False
        rest = set(cells)
        for cause in causes:
            theirs = cells_in[cause.slice]
            if cells <= theirs and (cause.slice or "gap" not in incident.harms):
                return True
            if not cells <= theirs:
                rest -= theirs
                explained += cause.lead[1].excess * self._segments.rows_in(cells & theirs)
            if theirs < cells and rule in cause.harms:
                fits_better |= self._fit(cause.slice, cause.harms[rule]) >= self._fit(incident.slice, harm)
        if not fits_better and not 0 < harm.excess * self._segments.rows_in(cells) <= 2 * explained:
            return False
        # Unless the rest of it is harmed too.
        harmed = (number for number in self._open if cells_in[number] <= rest and number != incident.slice)
        return all(not incident.slice and self.watch.stands_apart(number) for number in harmed)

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

    def _end(self, incident: Incident, relief: Floats, looked: Looked) -> None:
        if incident.is_compounded:
            del incident.harms["regression"]
            incident.is_told, incident.is_compounded, incident.is_echo = True, False, False
            self.watch.restart(incident.slice, ["regression"])
            looked.drop(incident.slice)
            return
        clusters, rows, total, squares, _ = relief[CLUSTERS:].tolist()
        for harm in incident.harms.values():
            # Its figures end where the recovery began.
            after = (clusters, rows, clusters - total, clusters - 2 * total + squares)
            if harm.since < relief[SINCE] and clusters < harm.clusters:
                _add(harm, -np.array([*after, harm.reference * clusters / harm.clusters]))
        self._close(incident, float(relief[SINCE]), looked, with_echoes=not incident.is_echo)

    def _close(self, incident: Incident, time: float, looked: Looked, *, with_echoes: bool = True) -> None:
        """An echo that was more than that will gather its own evidence again."""
        ledger, cells_in = self._state.ledger, self._segments.cells_in
        others = [own for own in self._open.values() if with_echoes and own is not incident]
        echoes = [own for own in others if own.is_echo and cells_in[own.slice] & cells_in[incident.slice]]
        echoes = [own for own in echoes if not own.is_compounded and not own.is_told]
        for own in (incident, *echoes):
            own.ended = max(time, own.raised)
            del self._open[own.slice]
            self.watch.restart(own.slice)
            looked.drop(own.slice)
        ended = [own for own in ledger.incidents if own.ended is not None]
        for own in ended[:-_MAX_ENDED]:
            ledger.incidents.remove(own)

    def _tell_of_recovery(self, incident: Incident, relief: Floats, time: float) -> None:
        metric, conversations = self.watch.metric, round(relief[CLUSTERS])
        value = self.watch.scale.value(1 - relief[TOTAL] / relief[CLUSTERS])
        figures: dict[str, Any] = {"metric": metric.name, "value": value, "conversations": conversations}
        message = (
            f"{metric.title} for {self._segments.who(incident.slice)} is back at {words.number(value, metric)}, "
            f"over {count(conversations, 'conversation')} since {spell_time(relief[SINCE])}."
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
