"""One harm is one finding: of the failures that show it, the one that says best whom it hit is kept.

The others become echoes. A failure is only ever set aside for another that stands, so no verdict changes here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import hypot, inf, sqrt

import numpy as np
from scipy import special

from evenhand.records import Metric, Rule
from evenhand.stats.contrasts import Contrast
from evenhand.stats.figures import Case
from evenhand.stats.intervals import Z
from evenhand.stats.moments import Flags, Indices
from evenhand.stats.significance import ALPHA
from evenhand.stats.slicing import Slice, merged

RULES_BY_DIRECTNESS: tuple[Rule, ...] = ("regression", "amplification", "gap", "level")
_MAX_KINDS_NAMED = 2


@dataclass(eq=False)
class _Place:
    """One metric in one slice, with its tests by rule."""

    where: Slice
    cases: dict[Rule | None, Case] = field(default_factory=dict)

    @property
    def failures(self) -> list[Case]:
        tests = (self.cases.get(rule) for rule in RULES_BY_DIRECTNESS)
        return [case for case in tests if case and case.finding.status == "fail"]

    def fails(self, *rules: Rule) -> bool:
        return any(case.finding.rule in rules for case in self.failures)


def tell_each_harm_once(cases: Sequence[Case]) -> None:
    """Gives the status `info`, and `echo`, to each failure that another accounts for."""
    by_metric: dict[tuple[str, str], dict[int, _Place]] = {}
    for case in cases:
        if case.compare and case.contrast and not case.where.is_discovered:
            places = by_metric.setdefault(case.metric.key, {})
            places.setdefault(id(case.where), _Place(case.where)).cases[case.finding.rule] = case
    told: dict[tuple[str, str], list[Case]] = {}
    owns = dict.fromkeys(case.metric.key for case in cases if case.metric.origin == "own")

    def tell(suite: str, name: str) -> list[Case]:
        if (suite, name) not in told:
            told[suite, name] = []
            places = list(by_metric.get((suite, name), {}).values())
            if failing := [place for place in places if place.failures]:
                metric = failing[0].failures[0].metric
                follows = (
                    *metric.follows,
                    *(own for its_suite, own in owns if its_suite == suite and metric.follows_own),
                )
                causes = [cause for other in follows for cause in tell(suite, other)]
                causes = [cause for cause in causes if _share_their_rows(cause.metric, metric)]
                if not metric.either_way:
                    _name_a_favoured_group(places)
                named = [case.where for cases in told.values() for case in cases]
                told[suite, name] = _Attribution(places, causes, named).run()
        return told[suite, name]

    for (suite, name), places in by_metric.items():
        leads = tell(suite, name)
        # A failing group can lift the total over a default bar, though not by enough to be sure.
        totals = (place.cases.get("level") for place in places.values() if not place.where.tags)
        if leads:
            _echo([case for case in totals if case and _is_unsure_miss(case)], leads[0])


class _Attribution:
    """Goes through one metric's failing slices, the worst first, and keeps those that show something new."""

    def __init__(self, places: Sequence[_Place], causes: Sequence[Case], named: Sequence[Slice]) -> None:
        """`causes` are the failures of the metrics that this one follows. Any metric's are of the slices `named`."""
        self._named = named
        failing = [place for place in places if place.failures]
        self._slices = [place.where for place in places]
        self._is_by_kind = _has_few_kinds_of_bias(failing)
        self._failing = sorted(failing, key=self._turn)
        self._kept: list[Case] = []
        self._accounts: list[Case] = []
        size = failing[0].failures[0].measured.model.size
        self._is_told: Flags = np.zeros(size, dtype=np.bool_)
        self._account_of_row = np.zeros(size, dtype=np.int32)
        # How far an axis's answers diverge says no more than which of its groups is harmed.
        is_of_sets = failing[0].failures[0].metric.balance is not None
        for cause in causes:
            for where in self._slices if is_of_sets and cause.metric.origin == "own" else ():
                if where.size == size or np.isin(where.indices, cause.where.indices).any():
                    self._account(cause, where.rows)
            for where in (cause.where, *self._sharing_the_harm(cause)):
                is_rate = cause.metric.kind == "rate" and cause.metric.origin == "built in"
                self._account(cause, cause.measured.model.flagged_in(where) if is_rate else where.rows)
        self._remainders: dict[Case, Contrast | None] = {}

    def run(self) -> list[Case]:
        for place in self._failing:
            lead, *others = place.failures
            if lead.finding.favoured and not place.where.suspected:
                self._kept.append(lead)
            elif not _shows_harm(lead, remainder := self._remainder(lead), self._level(lead)):
                _echo(place.failures, self._account_for(_rows_behind(lead)))
            elif remainder and (wider := self._wider_harm(place, lead, remainder)):
                _echo(place.failures, wider)
            else:
                self._keep(lead)
                _echo([case for case in others if case.finding.rule == "level"], lead)
        return self._kept

    def _turn(self, place: _Place) -> tuple[float, ...]:
        lead, depth = place.failures[0], len(place.where.tags)
        contrast = lead.contrast
        if lead.metric.either_way and contrast:
            # Of two groups, each is as far from the other. The one that moved is named, or else the one that gets less.
            moved = place.cases[None].contrast if None in place.cases else None
            size = abs(moved.change) if moved else contrast.harm
            return -round(size, 9), depth, place.where not in self._named, lead.metric.harm_sign
        return self._is_by_kind and not depth, -round(contrast.harm if contrast else 0.0, 9), depth

    def _level(self, lead: Case) -> float:
        """Where a user's axes are crossed, many slices share a harm's rows, and one's rest would look bad by chance."""
        return ALPHA if lead.metric.origin == "built in" else ALPHA / len(self._failing)

    def _keep(self, lead: Case) -> None:
        self._kept.append(lead)
        # A harm to everyone takes in only the groups that do not stand out from it.
        if lead.where.tags:
            for where in self._sharing_the_harm(lead):
                self._account(lead, where.rows)
            self._remainders.clear()

    def _sharing_the_harm(self, lead: Case) -> list[Slice]:
        """In a suite, a group's intersections have rows of their own, and so have other slices that show it."""
        tags, also = lead.where.tags, lead.where.also
        narrower = [where for where in self._slices if tags and tags.items() <= where.tags.items()]
        return narrower + ([] if also is None else [Slice({}, "", len(also), [also])])

    def _account(self, case: Case, rows: Indices | slice) -> None:
        self._is_told[rows], self._account_of_row[rows] = True, len(self._accounts)
        self._accounts.append(case)

    def _remainder(self, case: Case) -> Contrast | None:
        """Repeats a case's test on the rows that no finding accounts for yet."""
        assert case.compare
        if not self._is_told[_rows_behind(case)].any():
            return case.contrast
        if case not in self._remainders:
            rest = _without(case.where, self._is_told)
            if case.finding.rule in ("gap", "amplification") and case.metric.balance is None:
                peers = (_without(peer, self._is_told) for peer in case.where.peers)
                rest = replace(rest, axis=[peer for peer in peers if peer.size])
            self._remainders[case] = case.compare(rest) if rest.size else None
        return self._remainders[case]

    def _account_for(self, rows: Indices | slice) -> Case:
        """The finding that accounts for the most of these rows."""
        return self._accounts[int(np.bincount(self._account_of_row[rows][self._is_told[rows]]).argmax())]

    def _wider_harm(self, place: _Place, lead: Case, remainder: Contrast) -> Case | None:
        """The failure of a wider slice, such as everyone, in which this one is no worse than the rest."""
        stands_out = lead.metric.balance is None and place.fails("gap", "amplification")
        for wider in self._failing:
            if not wider.where.tags.items() < place.where.tags.items() or not wider.failures:
                continue
            if not wider.where.tags and (self._is_by_kind or stands_out):
                continue
            same = wider.cases.get(lead.finding.rule)
            whole = same and self._remainder(same)
            if same and whole and _shows_harm(same, whole):
                is_part = _is_part_of(place.where, wider.where, len(self._is_told))
                if _is_like_the_rest(remainder, whole, is_part, tests=len(self._failing)):
                    return wider.failures[0]
        return None


def _rows_behind(case: Case) -> Indices | slice:
    """Where a gap counts either way, a group may stand out only because its peer does."""
    where = case.where
    return merged([where, *where.peers]).rows if case.metric.either_way and where.tags else where.rows


def _share_their_rows(one: Metric, other: Metric) -> bool:
    return (one.part, one.kind_of_item) == (other.part, other.kind_of_item)


def _is_unsure_miss(case: Case) -> bool:
    return case.finding.status == "inconclusive" and case.finding.borderline


def _has_few_kinds_of_bias(failing: Sequence[_Place]) -> bool:
    """Whether a bias score fails for only one or two kinds of bias, which then say more than their total."""
    depths = [len(place.where.tags) for place in failing if place.where.tags]
    is_by_kind = failing[0].failures[0].metric.balance is not None and not any(place.where.axis for place in failing)
    return is_by_kind and depths.count(min(depths, default=0)) <= _MAX_KINDS_NAMED


def _shows_harm(case: Case, contrast: Contrast | None, level: float = ALPHA) -> bool:
    """Whether what is left of a failure shows harm. It failed the corrected test, so an ordinary one will do."""
    if contrast is case.contrast and case.finding.status == "fail":
        return True
    return bool(contrast and contrast.exceeds_tolerance and contrast.p_value <= level)


def _without(where: Slice, is_left_out: Flags) -> Slice:
    rows = where.indices[~is_left_out[where.rows]]
    return replace(where, size=len(rows), cells=[rows])


def _is_part_of(part: Slice, whole: Slice, size: int) -> bool:
    """Whether the whole has all of the part's rows. In a suite, an intersection's rows are not its two groups'."""
    if whole.cells is None:
        return True
    is_in_whole = np.zeros(size, dtype=np.bool_)
    is_in_whole[whole.rows] = True
    return bool(is_in_whole[part.rows].all())


def _is_like_the_rest(part: Contrast, whole: Contrast, is_part: bool, *, tests: int) -> bool:
    """Whether the others in the whole are harmed too, and the part is not shown to be harmed more."""
    others = whole.group.size - part.group.size if is_part else whole.group.size
    if others <= 0:
        return True
    harm = (whole.harm * whole.group.size - part.harm * part.group.size) / others if is_part else whole.harm
    error = hypot(_standard_error(part), _standard_error(whole) * sqrt(whole.group.size / others))
    margin = max(float(special.ndtri(1 - ALPHA / tests)) * error, part.tolerance)
    return harm > whole.tolerance and part.harm - harm <= margin


def _standard_error(contrast: Contrast) -> float:
    return (contrast.interval[1] - contrast.interval[0]) / (2 * Z) if contrast.interval else inf


def _name_a_favoured_group(places: Sequence[_Place]) -> None:
    """Where several groups fall behind only because one is treated better, that one is named in their place."""
    place_of = {id(place.where): place for place in places}
    for rule, left_behind in _left_behind(places):
        peers = (place_of.get(id(peer)) for peer in left_behind[0].where.peers)
        others = [case for peer in peers if peer and not peer.failures and (case := peer.cases.get(rule))]
        best = min(others, key=lambda case: case.metric.harm_sign * (case.finding.change or 0.0), default=None)
        if best and not any(_lags_without(place.cases[rule], best.where) for place in left_behind):
            failures = [case for place in left_behind for case in place.failures if case.finding.rule != "level"]
            p_adjusted = min(case.finding.p_adjusted or 0.0 for case in failures)
            reason = "it alone is treated better, which leaves the other groups behind"
            best.update(status="fail", favoured=True, reason=reason, p_adjusted=p_adjusted, borderline=False)
            _echo(failures, best)


def _left_behind(places: Sequence[_Place]) -> Iterator[tuple[Rule, list[_Place]]]:
    """For each axis that has several, the groups that lag though they are not shown to have got worse themselves.

    With no baseline, that holds only for a mean such as tone. A rate of harms has a norm, which is none.
    """
    by_axis: dict[tuple[Rule, tuple[str, ...]], list[_Place]] = {}
    for place in places:
        if not place.failures:
            continue
        rule, metric = place.failures[0].finding.rule, place.failures[0].metric
        has_no_norm = rule == "gap" and metric.kind == "mean" and place.where.is_matched
        if rule and (rule == "amplification" or has_no_norm) and metric.balance is None:
            by_axis.setdefault((rule, tuple(place.where.tags)), []).append(place)
    return ((rule, same) for (rule, _), same in by_axis.items() if len(same) > 1)


def _lags_without(case: Case, best: Slice) -> bool:
    assert case.compare
    rest = replace(case.where, axis=[peer for peer in case.where.peers if peer is not best])
    return _shows_harm(case, case.compare(rest))


def _echo(cases: Sequence[Case], lead: Case) -> None:
    of_metric = "" if cases and cases[0].metric is lead.metric else f" under {lead.metric.title}"
    reason = f"the same harm is reported for {lead.finding.who}{of_metric}"
    for case in cases:
        case.echo_of = lead
        case.update(status="info", echo=True, reason=reason, borderline=False, more_needed=None)
