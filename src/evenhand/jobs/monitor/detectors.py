"""The rules on one metric, for every slice at once, a block of conversations at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import exp, log
from typing import NamedTuple

import numpy as np

from evenhand.jobs.monitor.losses import runs
from evenhand.jobs.monitor.metrics import Scale, metrics_of, scale_of
from evenhand.jobs.monitor.references import figure_for
from evenhand.jobs.monitor.segments import NO_SLICE
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import Harm, ScorerChange
from evenhand.records import Finding, Metric, Rule
from evenhand.spec.monitor import UNREADABLE
from evenhand.stats import anytime
from evenhand.stats.anytime import CLUSTERS, SINCE, Martingales, PastBounds
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Floats, Indices

# Of the chance of a false alarm. They are the same whichever rules are in force, since those may change.
_SHARES = {"level": 0.2, "gap": 0.35, "regression": 0.2, "reference": 0.2, "opposite": 0.05}
_SHARE_OF_A_CHECK = 0.05
RULES: tuple[Rule, ...] = ("regression", "gap", "level")
_RECOVERY_EVIDENCE, _SOME_EVIDENCE = log(100), log(20)
_CONVERSATIONS_IN_THE_CENTRE = 1000
_IN_REFERENCE, _CLIPPED, _SEEN, _BEFORE_THE_BAR = range(4)


class Observations(NamedTuple):
    """One metric in a block. `values` has a row for each of `slices`, and everyone is the first."""

    slices: Indices
    values: Floats
    peers: Floats
    """The conversations that have no turn in the slice."""
    rows: Floats
    slices_of_conversation: Indices
    """A row for each conversation, with the narrowest slice last."""
    start: float
    end: float


class Crossing(NamedTuple):
    """A slice whose evidence under a rule is enough for an alert."""

    slice: int
    rule: Rule
    harm: Harm


RuleSums = dict[Rule, tuple[Indices, Floats]]
"""For each rule, the slices that it tested in a block, and what the block adds to their harms."""


class Detector:
    """Tests one metric. A bar on its better side, as on a length that may be too great, has an opposite detector."""

    def __init__(self, number: int, metric: Metric, scale: Scale, state: State, *, is_opposite: bool = False) -> None:
        self.number, self.metric, self.scale, self.is_opposite = number, metric, scale, is_opposite
        self.name = f"{'opposite' if is_opposite else 'usual'} {metric.name}"
        self._rules, self._period, self.segments = state.spec.rules, state.summary.period, state.segments
        self.scorer_change = state.summary.scorer_changes.get(metric.name)
        self.is_check = metric.name in state.settings.checks
        share = (1 - _SHARE_OF_A_CHECK * len(state.settings.checks)) / len(state.settings.chosen)
        self._budget = self._rules.false_alarms * (_SHARE_OF_A_CHECK if self.is_check else share)
        self.tolerance, bar = metric.tolerance / scale.span, metric.max if scale.worst > scale.best else metric.min
        self.terms: dict[Rule, float] = {}
        """The rules in force, each with its tolerance or its bar."""
        if metric.gated and not is_opposite:
            self.terms = {rule: self.tolerance for rule in RULES if rule != "level" and getattr(self._rules, rule)}
        if bar is not None:
            self.terms["level"] = scale.harm(bar)
        slices = len(self.segments.tags)
        self._tests = {rule: Martingales.fresh(slices) for rule in RULES}
        self._recovery, self.pasts = Martingales.fresh(slices), PastBounds.fresh(slices)
        self._counts, self._centre = np.zeros((slices, _BEFORE_THE_BAR + 1)), np.array([0.5, 1.0])
        self.streaks = np.zeros(slices)
        """How many of each slice's latest conversations in a row were as bad as can be."""

    def arrays(self) -> dict[str, Floats]:
        """All that it has learnt, under the names by which it is stored."""
        arrays = {"pasts": self.pasts.sums, "counts": self._counts, "centre": self._centre, "streaks": self.streaks}
        for name, tests in (*self._tests.items(), ("recovery", self._recovery)):
            arrays |= {f"{name}.bets": tests.bets, f"{name}.seen": tests.seen}
        return {f"{self.number}.{int(self.is_opposite)}.{name}": array for name, array in arrays.items()}

    def restore(self, stored: Mapping[str, Floats], reference: Sequence[Finding]) -> None:
        """Takes up the stored arrays. Slices that have appeared since start afresh, from the reference's figures."""
        known = 0
        for name, array in self.arrays().items():
            if name in stored:
                array[: len(stored[name])] = stored[name]
                known = len(stored[name]) if array is self.pasts.sums else known
        figures = [figure for figure in reference if figure.metric == self.metric.name and not self.is_opposite]
        for number in range(known, len(self.streaks)):
            if figures and (figure := figure_for(self.segments.tags[number], figures)):
                self._fix_reference(number, figure)

    def _fix_reference(self, number: int, figure: Finding) -> None:
        ends = (self.scale.harm(end) for end in (figure.value, figure.low, figure.high) if end is not None)
        _, level, high = sorted(min(max(end, 0.0), 1.0) for end in ends)
        risk = self.risk_of("reference", number)
        bound = anytime.bound_from_interval(level, high, figure.clusters, risk, is_rate=self.metric.kind == "rate")
        self.pasts.fix(number, level, bound)
        self._counts[number, _IN_REFERENCE] = max(figure.n, MIN_ROWS)

    def risk_of(self, test: str, number: int) -> float:
        """The chance of a false alarm that one test of one slice is allowed."""
        return float(self._risks(test, np.array([number]))[0])

    def _risks(self, test: str, slices: Indices) -> Floats:
        return self._budget * _SHARES["opposite" if self.is_opposite else test] * anytime.share_of_slice(slices)

    def has_reference(self, number: int) -> bool:
        """Whether the slice is held against a reference, and not against its own past."""
        return bool(self._counts[number, _IN_REFERENCE] >= MIN_ROWS)

    def tested(self, rule: Rule, number: int) -> int:
        before = self._counts[number, _BEFORE_THE_BAR] if rule == "level" else 0
        return int(self._tests[rule].seen[number] - before)

    def clipped(self, number: int) -> float:
        """How much of the slice's mean harm lies beyond the scale, where the tests cannot see it."""
        return float(self._counts[number, _CLIPPED] / max(self._counts[number, _SEEN], 1))

    def restart(self, number: int, rules: Sequence[Rule]) -> None:
        """Drops a slice's evidence of recovery, and of harm under these rules."""
        for tests in (self._recovery, *(self._tests[rule] for rule in rules)):
            tests.restart(np.array([number]))
        self._recovery.seen[number] = 0

    def drop_evidence(self, rule: Rule) -> None:
        """Drops every slice's evidence under a bar that has changed, or a rule that was off."""
        self._tests[rule].restart(np.arange(len(self._counts)))
        if rule == "level":
            self._counts[:, _BEFORE_THE_BAR] = self._tests[rule].seen

    def forget_past(self, time: float) -> ScorerChange:
        """Starts the regression rule anew, for a scorer that has changed. Returns what is kept of the past."""
        bounds, earlier = self.pasts.bound.copy(), self.scorer_change.bounds if self.scorer_change else []
        bounds[: len(earlier)] = np.minimum(bounds[: len(earlier)], earlier)
        self._tests["regression"], self.pasts = Martingales.fresh(len(bounds)), PastBounds.fresh(len(bounds))
        self._counts[:, _IN_REFERENCE] = 0
        return ScorerChange(time=time, bounds=bounds.tolist())

    def began_under_another_scorer(self, harm: Harm) -> bool:
        return self.scorer_change is not None and harm.since <= self.scorer_change.time

    def update(self, block: Observations) -> tuple[RuleSums, list[Crossing]]:
        """Bets on a block under each rule, and then adds it to the slices' past or their reference."""
        slices, raw = block.slices, self.scale.harm(block.values)
        harms, period = np.clip(raw, 0.0, 1.0), self._period
        added, crossings = RuleSums(), list[Crossing]()
        totals = anytime.sums_of(raw, block.rows, np.ones(len(slices)))
        amounts = totals[:, 0]
        self._counts[slices, _CLIPPED] += np.fmax(raw - 1, 0).sum(axis=1)
        self._counts[slices, _SEEN] += amounts
        self.streaks[slices] = runs((harms == 1) * 1.0, harms < 1, self.streaks[slices])[:, -1]
        is_after = period is None or block.start >= period[1]
        for rule, kept, wealth, against in self._bets(block, harms, compares=is_after):
            sums = totals[kept]
            sums[:, -1] *= against
            self._tests[rule].update(slices[kept], wealth, sums, block.start)
            added[rule] = slices[kept], sums
            if self._tests[rule].may_exceed(_SOME_EVIDENCE):
                crossings += self._crossings(rule, slices[kept])
        if is_after and (free := self._counts[slices, _IN_REFERENCE] < MIN_ROWS).any():
            self.pasts.add(slices[free], harms[free], self._risks("reference", slices[free]))
        elif period and period[0] <= block.start < period[1]:
            self.pasts.add(slices, harms, self._risks("reference", slices), keeps_lowest=False)
            self._counts[slices, _IN_REFERENCE] += amounts
        self._centre *= exp(-amounts[0] / _CONVERSATIONS_IN_THE_CENTRE)
        self._centre += np.nansum(harms[0]), amounts[0]
        return added, crossings

    def _bets(
        self, block: Observations, harms: Floats, *, compares: bool
    ) -> Iterator[tuple[Rule, Indices, Floats, Floats]]:
        """Each rule, the rows that it bets on, the wealth, and what they are held against."""
        every = np.arange(len(harms))
        if compares and "regression" in self.terms:
            level = np.fmin(self.pasts.level[block.slices], 1.0)
            expected = self._expected_of_the_mix(block, level)
            bound = np.minimum(self.pasts.bound[block.slices] + np.maximum(expected - level, 0.0), 1.0)
            yield "regression", every, anytime.against_bar(harms, bound), expected
        if compares and "gap" in self.terms and len(kept := every[~np.isnan(block.peers).all(axis=1)]):
            peers = self.scale.harm(block.peers[kept])
            centre = np.full(len(kept), np.clip(self._centre[0] / self._centre[1], 0.002, 0.998))
            wealth = anytime.against_peers(harms[kept], np.clip(peers, 0.0, 1.0), centre)
            yield "gap", kept, wealth, np.nanmean(peers, axis=1)
        if "level" in self.terms:
            bar = np.full(len(harms), self.terms["level"])
            yield "level", every, anytime.against_bar(harms, np.clip(bar, 0.0, 1.0)), bar

    def _expected_of_the_mix(self, block: Observations, level: Floats) -> Floats:
        """Each slice's mean if its conversations' narrowest segments were as they were. The mix differs at night."""
        within = block.slices_of_conversation[:, :0:-1]
        if not within.size:
            return level
        seen = np.maximum(self.pasts.seen, self._counts[:, _IN_REFERENCE])
        is_known = (within != NO_SLICE) & (seen[within] >= MIN_ROWS)
        narrowest = within[np.arange(len(within)), is_known.argmax(axis=1)]
        each = np.where(is_known.any(axis=1), self.pasts.level[narrowest], level[:, None])
        return np.asarray(each.mean(axis=1, where=~np.isnan(block.values)))

    def p_values(self, rule: Rule, slices: Indices) -> tuple[Floats, Floats]:
        """The p-values, corrected for every test and every look, and the sums since each likeliest start."""
        evidence, best = self._tests[rule].strongest(slices, 0.0 if rule == "level" else self.tolerance)
        needed = np.log(self._rules.false_alarms / self._risks(rule, slices))
        return np.exp(np.minimum(needed - evidence, 0.0)), best

    def _crossings(self, rule: Rule, slices: Indices) -> Iterator[Crossing]:
        p_values, best = self.p_values(rule, slices)
        for place in np.flatnonzero(p_values <= self._rules.false_alarms):
            number = int(slices[place])
            harm = self.harm_in(rule, best[place], float(p_values[place]))
            if self._can_fail(rule, number, harm):
                yield Crossing(number, rule, harm)

    def _can_fail(self, rule: Rule, number: int, harm: Harm) -> bool:
        if self.is_check and self.metric.name == UNREADABLE and rule != "level":
            # A segment that always wrote another language, or a shape that changed for all, is no harm by the model.
            return rule == "regression" and self.p_values("gap", np.array([number]))[0][0] <= self._rules.false_alarms
        return not self.is_inherited(rule, number, harm)

    def leads(self, rule: Rule, slices: Indices, p_adjusted: float) -> Iterator[tuple[int, Harm]]:
        """The slices that have some evidence of a harm, if not enough to alert alone."""
        evidence, best = self._tests[rule].strongest(slices, 0.0 if rule == "level" else self.tolerance)
        for place in np.flatnonzero(evidence >= _SOME_EVIDENCE):
            number, harm = int(slices[place]), self.harm_in(rule, best[place], p_adjusted)
            if self._can_fail(rule, number, harm):
                yield number, harm

    def stands_apart(self, number: int) -> bool:
        """Whether there is some evidence that the slice is worse off than the other traffic."""
        return bool(self._tests["gap"].strongest(np.array([number]), self.tolerance)[0][0] >= _SOME_EVIDENCE)

    def harm_in(self, rule: Rule, sums: Floats, p_adjusted: float) -> Harm:
        clusters, rows, total, squares, reference = sums[CLUSTERS:].tolist()
        # Only a third of the excess, since an estimate that has just crossed a threshold is too high.
        margin = 0.0 if rule == "level" else max(self.tolerance, (total - reference) / clusters / 3)
        figures = {"clusters": clusters, "rows": rows, "total": total, "squares": squares, "reference": reference}
        return Harm(since=float(sums[SINCE]), p_adjusted=p_adjusted, line=reference / clusters + margin, **figures)

    def is_inherited(self, rule: Rule, number: int, harm: Harm) -> bool:
        """Whether it is a gap that the reference has too, and that has not doubled since."""
        if rule != "gap" or self._rules.gate_inherited_gaps or not self.has_reference(number):
            return False
        inside, everyone = self._counts[[number, 0], _IN_REFERENCE]
        before = (self.pasts.level[number] - self.pasts.level[0]) * everyone / max(everyone - inside, 1)
        return bool(self.tolerance < before and harm.excess <= 2 * before + self.tolerance)

    def recovery(self, block: Observations, number: int, line: float) -> Floats | None:
        """Tests whether the slice is back under the line. If so, returns the sums of 1 less each harm since it fell."""
        place, slices = block.slices == number, np.array([number])
        reliefs, bar = 1 - self.scale.harm(block.values[place]), np.array([1 - max(line, self.tolerance / 100)])
        wealth = anytime.against_bar(np.clip(reliefs, 0.0, 1.0), np.clip(bar, 0.0, 1.0))
        self._recovery.update(slices, wealth, anytime.sums_of(reliefs, block.rows[place], bar), block.start)
        evidence, best = self._recovery.strongest(slices, 0.0)
        return best[0] if evidence[0] >= _RECOVERY_EVIDENCE else None


def open_detectors(state: State) -> list[Detector]:
    """The usual and the opposite detector of each metric that has a scale, as they were last stored."""
    detectors, stored = [], state.read_arrays()
    for number, metric in enumerate(metrics_of(state.spec, state.summary)):
        if scale := scale_of(metric, state.spec, state.summary):
            detectors.append(Detector(number, metric, scale, state))
            detectors.append(Detector(number, metric, Scale(scale.worst, scale.best), state, is_opposite=True))
    for detector in detectors:
        detector.restore(stored, state.manifest.reference)
    return detectors


def save_detectors(state: State, detectors: Sequence[Detector]) -> None:
    state.write_arrays({name: array for detector in detectors for name, array in detector.arrays().items()})


def forget_pasts(state: State, metrics: Collection[str], reference: Sequence[Finding]) -> None:
    """Stops holding these metrics against an old scorer's figures. `reference` has the new scorer's, if any."""
    detectors = open_detectors(state)
    for detector in detectors:
        if detector.metric.name in metrics and not detector.is_opposite:
            state.summary.scorer_changes[detector.metric.name] = detector.forget_past(state.summary.last_time)
            detector.restore({}, reference)
    save_detectors(state, detectors)
