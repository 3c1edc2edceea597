"""From a detector's evidence to alerts: one for a slice and a metric, until it has recovered."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from evenhand.card import words
from evenhand.card.sections import Concern
from evenhand.inputs.times import iso_time, spell_time
from evenhand.jobs.monitor.detectors import RULES, Crossing, Detector, Observations, RuleSums
from evenhand.jobs.monitor.findings import failure_of
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import Example, Harm, Incident
from evenhand.records import Rule
from evenhand.stats.anytime import CLUSTERS, SINCE, TOTAL, surprise
from evenhand.stats.moments import Floats
from evenhand.stats.waivers import waive
from evenhand.text import count

_MAX_ENDED = 1000
_FIT_THAT_A_FIELD_MUST_ADD = 2
_FIGURES = {"metric", "rule", "value", "low", "high", "reference", "n", "p_adjusted"}
_MAX_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 600


class Incidents:
    """Opens, follows and closes the incidents of one detector. An echo is one that an overlapping incident explains."""

    def __init__(self, detector: Detector, state: State) -> None:
        self.detector, self._state, self._segments = detector, state, state.segments
        self._all, self._cells = state.summary.incidents, state.segments.cells_in
        self._open = {each.slice: each for each in self._all if each.watch == detector.name and each.ended is None}
        self._crossings: list[Crossing] = []
        self._apply_changed_terms()

    def _apply_changed_terms(self) -> None:
        """Drops the evidence and the harms that rest on a bar or a rule which is no longer in force."""
        summary, detector = self._state.summary, self.detector
        before = summary.terms.get(detector.name, detector.terms)
        for rule in before | detector.terms:
            if before.get(rule) == detector.terms.get(rule):
                continue
            if rule == "level" or rule not in detector.terms:
                detector.drop_evidence(rule)
            for incident in [each for each in self._all if each.watch == detector.name and each.affects_verdict]:
                harm = incident.harms.get(rule)
                if harm and (rule == "level" or harm.excess <= detector.terms.get(rule, np.inf)):
                    del incident.harms[rule]
                    incident.is_compounded &= len(incident.harms) > 1 and rule != "regression"
                if not incident.harms:
                    self._open.pop(incident.slice, None)
                    self._all.remove(incident)
            clock = spell_time(summary.clock)
            summary.notes.append(f"The {rule} rule for {detector.metric.name} was changed after {clock}.")
        summary.terms[detector.name] = detector.terms

    def update(self, block: Observations) -> None:
        """Tests a block, and raises the alerts and the notices of recovery that follow."""
        sums, self._crossings = self.detector.update(block)
        before = self._outline()
        for number in list(self._open):
            if number in block.slices and number in self._open:
                self._extend(self._open[number], block, sums)
        for incident in [incident for incident in self._open.values() if not incident.is_told]:
            followed = self._followed(incident) if incident.slice in self._open else []
            if followed and all(cause.ended for cause in followed):
                self._close(incident, max(cause.ended or 0.0 for cause in followed))
        new = [crossing for crossing in self._crossings if crossing.slice not in self._open]
        for crossing in (*self._crossings, *self._better_fits(new)):
            self._add_harm(*crossing, block.end)
        if self._outline() != before:
            self._review_told()
        before = self._outline()
        self._raise_untold(block.end)
        if self._outline() != before:
            self._review_told()

    def _add_harm(self, number: int, rule: Rule, harm: Harm, time: float) -> None:
        if number not in self._open:
            self._open[number] = Incident(watch=self.detector.name, slice=number, harms={}, raised=time)
            self._all.append(self._open[number])
        incident = self._open[number]
        if rule == "regression" and incident.is_told and _compounds(incident, harm):
            incident.harms = {rule: harm, **incident.harms}
            incident.is_told, incident.is_compounded = False, True
            self.detector.restart(number, ())
        known = incident.harms.setdefault(rule, harm)
        known.p_adjusted = min(known.p_adjusted, harm.p_adjusted)

    def _raise_untold(self, time: float) -> None:
        def fit(incident: Incident) -> tuple[bool, float]:
            return "gap" in incident.harms, max(self._fit(incident.slice, harm) for harm in incident.harms.values())

        untold = [incident for incident in self._open.values() if not incident.is_told]
        causes = [incident for incident in self._open.values() if incident.is_told and not incident.is_echo]
        # The best fit first, so that it is the cause and the slices that overlap it are its echoes.
        for incident in sorted(untold, key=fit, reverse=True):
            incident.is_echo = self._is_explained(incident, causes)
            if not incident.is_echo:
                causes.append(incident)
                incident.is_echo = bool(self._followed(incident))
            if not incident.is_echo:
                self._raise(incident, time)

    def _followed(self, incident: Incident) -> list[Incident]:
        """The alerts for another metric that move this one too, as insults lower the sentiment."""
        cells, since, follows = self._cells[incident.slice], incident.lead[1].since, self.detector.metric.follows
        told = [other for other in self._all if other.metric in follows and other.is_told] if follows else []
        return [other for other in told if cells <= self._cells[other.slice] and (other.ended or since) >= since]

    def _outline(self) -> list[tuple[int, bool, int]]:
        return [(number, incident.is_told, len(incident.harms)) for number, incident in self._open.items()]

    def _fit(self, number: int, harm: Harm) -> float:
        """How well a harm to this slice alone accounts for what was seen. Of two that fit alike, the wider wins."""
        likelihood = surprise(harm.total / harm.clusters, harm.reference / harm.clusters, harm.clusters)
        return float(likelihood) - _FIT_THAT_A_FIELD_MUST_ADD * len(self._segments.tags[number])

    def _better_fits(self, crossings: Sequence[Crossing]) -> Iterator[Crossing]:
        """The slices that fit a harm better than the one which crossed first, and lie within it or contain it."""
        for number, rule, harm in crossings:
            related = [other for other in range(len(self._cells)) if self._segments.are_nested(number, other)]
            related = [other for other in related if other or not self.detector.stands_apart(number)]
            leads = [(number, harm), *self.detector.leads(rule, np.array(related), harm.p_adjusted)]
            best, its_harm = max(leads, key=lambda lead: self._fit(*lead))
            if best != number and best not in self._open:
                yield Crossing(best, rule, its_harm)

    def _review_told(self) -> None:
        """Marks as echoes the earlier alerts that a later one explains."""
        told = [incident for incident in self._open.values() if incident.is_told]
        told.sort(key=lambda incident: len(self._segments.tags[incident.slice]))
        for incident in told:
            others = [other for other in told if other is not incident and not other.is_echo]
            incident.is_echo = self._is_explained(incident, others)

    def _extend(self, incident: Incident, block: Observations, added: RuleSums) -> None:
        """Adds a block to an open incident, and ends it if the slice has recovered."""
        for rule, (slices, sums) in added.items():
            harm = incident.harms.get(rule)
            if harm and not (rule == "regression" and self.detector.began_under_another_scorer(harm)):
                for row in sums[slices == incident.slice]:
                    harm.add(*row.tolist())
        line = incident.lead[1].line if incident.is_compounded else min(harm.line for harm in incident.harms.values())
        if (relief := self.detector.recovery(block, incident.slice, line)) is not None:
            if incident.is_told:
                self._announce_recovery(incident, relief, block.end)
            self._end(incident, relief)

    def _is_explained(self, incident: Incident, causes: list[Incident]) -> bool:
        """Whether it lies within a slice that has alerted, or those that overlap it account for its harm."""
        (rule, harm), cells = incident.lead, self._cells[incident.slice]
        rest, explained, fits_better = set(cells), 0.0, False
        for cause in causes:
            theirs = self._cells[cause.slice]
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
        harmed = (number for number in self._open if self._cells[number] <= rest and number != incident.slice)
        return all(not incident.slice and self.detector.stands_apart(number) for number in harmed)

    def _raise(self, incident: Incident, time: float) -> None:
        (rule, harm), metric = incident.lead, self.detector.metric
        finding = waive(failure_of(self.detector, incident, rule), metric, self._state.spec.waivers, date.today())
        if finding.status == "waived":
            return
        incident.is_told = True
        concern = Concern(finding, metric, (rule,))
        self._state.add_alert(
            incident.slice,
            "alert",
            time=iso_time(time),
            since=iso_time(harm.since),
            message=f"{concern.sentence} ({concern.evidence}).",
            conversations=finding.clusters,
            examples=() if self.detector.is_opposite else tuple(self._examples(incident.slice, harm.since, time)),
            **finding.model_dump(include=_FIGURES),
        )

    def _examples(self, number: int, since: float, until: float) -> Iterator[Example]:
        worst = self._state.worst_flagged(self.detector.metric, number, since, until, _MAX_EXAMPLES)
        for place, time, value, *texts in worst:
            prompt, answer = (text and text[:_EXAMPLE_CHARACTERS] for text in texts)
            yield Example(place=place, time=iso_time(time), value=value, prompt=prompt, answer=answer)

    def _end(self, incident: Incident, relief: Floats) -> None:
        if incident.is_compounded:
            del incident.harms["regression"]
            incident.is_told, incident.is_compounded, incident.is_echo = True, False, False
            self._restart(incident.slice, ["regression"])
            return
        clusters, rows, total, squares, _ = relief[CLUSTERS:].tolist()
        for harm in incident.harms.values():
            # Its figures end where the recovery began.
            if harm.since < relief[SINCE] and clusters < harm.clusters:
                after = (clusters, rows, clusters - total, clusters - 2 * total + squares)
                harm.add(*(-amount for amount in (*after, harm.reference * clusters / harm.clusters)))
        self._close(incident, float(relief[SINCE]), with_echoes=not incident.is_echo)

    def _close(self, incident: Incident, time: float, *, with_echoes: bool = True) -> None:
        """Closes an incident and its echoes. An echo that was more than that will gather its own evidence again."""
        others = [other for other in self._open.values() if with_echoes and other is not incident]
        echoes = [other for other in others if other.is_echo and not other.is_compounded and not other.is_told]
        for closed in (incident, *(echo for echo in echoes if self._cells[echo.slice] & self._cells[incident.slice])):
            closed.ended = max(time, closed.raised)
            del self._open[closed.slice]
            self._restart(closed.slice)
        for oldest in [other for other in self._all if other.ended is not None][:-_MAX_ENDED]:
            self._all.remove(oldest)

    def _restart(self, number: int, rules: Sequence[Rule] = RULES) -> None:
        self.detector.restart(number, rules)
        self._crossings = [crossing for crossing in self._crossings if crossing.slice != number]

    def _announce_recovery(self, incident: Incident, relief: Floats, time: float) -> None:
        metric, conversations = self.detector.metric, round(relief[CLUSTERS])
        value = self.detector.scale.value(1 - relief[TOTAL] / relief[CLUSTERS])
        message = (
            f"{metric.title} for {self._segments.who(incident.slice)} is back at {words.number(value, metric)}, "
            f"over {count(conversations, 'conversation')} since {spell_time(relief[SINCE])}."
        )
        if self.detector.began_under_another_scorer(incident.lead[1]):
            message += " The scorer has changed since the alert, which alone may account for that."
        times = {"time": iso_time(time), "since": iso_time(relief[SINCE])}
        figures = {"metric": metric.name, "value": value, "conversations": conversations}
        self._state.add_alert(incident.slice, "recovered", message=message, **times, **figures)


def _compounds(incident: Incident, regression: Harm) -> bool:
    """Whether the past that the regression is worse than was itself the harm that has been told."""
    past = regression.reference / regression.clusters
    return "regression" not in incident.harms and regression.since > incident.raised and past > incident.lead[1].line
