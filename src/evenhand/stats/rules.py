"""The four rules and the verdict. docs/verdicts.md says the same in words."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from math import ceil, inf, log2

from evenhand.records import FAVOURED, Control, Finding, Metric, Rule, Verdict
from evenhand.spec import Rules, Waiver
from evenhand.spec.own import AcceptedDifference
from evenhand.stats import power
from evenhand.stats.attribution import tell_each_harm_once
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS, ROUNDING, Contrast, Measured
from evenhand.stats.controls import explained_by_scorer
from evenhand.stats.evidence import Evidence
from evenhand.stats.figures import SUSPECTED_WEIGHT, Case, describe
from evenhand.stats.leads import favour_tolerated
from evenhand.stats.parity import parity_findings
from evenhand.stats.scores import Scores
from evenhand.stats.screening import with_screen
from evenhand.stats.significance import ALPHA, holm
from evenhand.stats.slicing import Slice
from evenhand.stats.waivers import accept, accepts, idle_waivers, waive

MAX_FAILED_SHARE = 0.10
MAX_UNPAIRED_SHARE = 0.5
# A gap that has widened is new if the baseline had less than this share of it.
_LEAST_INHERITED = 0.1
# In looks. Fewer would starve the late checkpoints, which are the ones that get shipped.
_HALF_SPENT_AFTER = 5


@dataclass(frozen=True)
class Judgement:
    """The verdict, with its findings and the size of their family of tests."""

    verdict: Verdict
    findings: list[Finding]
    tests: int
    warnings: list[str]


def apply_rules(
    evidence: Sequence[Evidence],
    rules: Rules,
    waivers: Sequence[Waiver] = (),
    controls: Sequence[Control] = (),
    also_tested: Sequence[Case] = (),
    accepted: Sequence[AcceptedDifference] = (),
) -> Judgement:
    """Judges every metric in every slice, with one correction over all of their tests.

    Args:
        evidence: The score tables, a suite at a time.
        rules: Which rules apply, and the chance of a false alarm that they share.
        waivers: The failures that have been accepted.
        controls: The scorers' own bias, which can make a failure inconclusive.
        also_tested: Further cases of the same family. Each is given its status, and left to the caller.
        accepted: The gaps that are meant, in own metrics and in unlisted parts.
    """
    cases: list[Case] = []
    plain: dict[str, tuple[Metric, list[Finding]]] = {}
    parities = [metric for suite in evidence for metric in suite.metrics if metric.derived_from]
    for suite, measured in _measurements(evidence):
        metric = measured.metric
        for where in suite.slices:
            if where.has(metric):
                cases += _cases_in_slice(measured, where, rules, suite)
                if metric.bar_is_default and not where.is_discovered:
                    cases.append(_case(measured, where, "level", measured.against_bar, gates=True))
        if any(metric.name in parity.derived_from for parity in parities):
            figures = [describe(measured, where, None) for where in suite.slices if not where.is_discovered]
            plain.setdefault(metric.name, (metric, figures))

    for case in cases:
        if case.finding.rule == "level" and not case.gates:
            _hold_to_bars(case, rules)
    comparisons = [case for case in cases if case.finding.rule and case.compare]
    gating = [case for case in comparisons if case.gates]
    tests = judge_as_family([*gating, *also_tested], rules.false_alarms)
    slices = Counter(case.metric.key for case in gating)
    for case in gating:
        _doubt_what_looks_bad(case, slices[case.metric.key])
    _explain_ungated_gaps([case for case in comparisons if not case.gates], rules.false_alarms)

    shown = [case for case in cases if rules.amplification or case.finding.rule != "amplification"]
    for case in shown:
        if case.finding.status == "fail" and _is_favoured(case.metric, case.where):
            case.update(favoured=True, reason="it is treated better than the other groups")
    tell_each_harm_once(shown)
    _apply_excuses(shown, waivers, accepted, controls)
    findings = [case.finding for case in shown]
    for parity in parities:
        gaps = [f for f in findings if f.rule == "gap" and f.metric in parity.derived_from and not f.discovered]
        findings += parity_findings(parity, [plain[name] for name in parity.derived_from], gaps)
    idle = list(idle_waivers(waivers, [case.finding for case in shown]))
    for screen in (suite for suite in evidence if suite.screen):
        threshold = rules.false_alarms * SUSPECTED_WEIGHT / max(_weight_of(gating), SUSPECTED_WEIGHT)
        findings = with_screen(findings, screen, rules, threshold)
    metrics = {metric.key: metric for suite in evidence for metric in suite.metrics}
    findings = [accept(f, accepted) if _may_be_meant(f, metrics[f.metric_key]) else f for f in findings]
    findings = [_for_review(f) if metrics[f.metric_key].origin == "unlisted" else f for f in findings]
    return Judgement(verdict_of(findings), findings, tests, idle)


def _may_be_meant(finding: Finding, metric: Metric) -> bool:
    """An own metric may have gaps that are meant. Its regressions, its bars and its unread answers still count."""
    is_a_gap = finding.rule in ("gap", "amplification") and not has_lost_too_many(
        finding.failed, finding.n + finding.failed
    )
    return metric.origin == "unlisted" or (metric.origin == "own" and is_a_gap)


def _for_review(finding: Finding) -> Finding:
    """Nobody has said that a difference in an unlisted part is a harm."""
    return finding.updated(status="review", borderline=False, more_needed=None) if finding.status == "fail" else finding


def _is_favoured(metric: Metric, where: Slice) -> bool:
    return FAVOURED + metric.name in where.suspected and not metric.either_way


def rules_of_look(rules: Rules, number: int) -> Rules:
    """Returns the rules for the `number`th look of a series, from 1. Endless looks share `rules.false_alarms`."""
    share = _HALF_SPENT_AFTER / ((_HALF_SPENT_AFTER + number - 1) * (_HALF_SPENT_AFTER + number))
    return rules.model_copy(update={"false_alarms": rules.false_alarms * share})


def _measurements(evidence: Sequence[Evidence]) -> Iterator[tuple[Evidence, Measured]]:
    for suite in evidence:
        for metric in suite.metrics:
            if not (metric.derived_from or suite.screen):
                baseline = None if suite.baseline is None else Scores(suite.baseline, metric.name, suite.clusters)
                yield suite, Measured(metric, Scores(suite.model, metric.name, suite.clusters), baseline)


def _case(
    measured: Measured,
    where: Slice,
    rule: Rule | None,
    compare: Callable[[Slice], Contrast | None] | None = None,
    *,
    gates: bool = False,
) -> Case:
    contrast = compare(where) if compare else None
    finding = describe(measured, where, rule, None if rule == "level" else contrast)
    return Case(finding, measured, where, compare, contrast, gates)


def _cases_in_slice(measured: Measured, where: Slice, rules: Rules, rows: Evidence) -> list[Case]:
    observed = measured.against_peers(where) if measured.metric.either_way else None
    if _is_favoured(measured.metric, where) or (observed and observed.harm < 0):
        worse = "higher" if measured.metric.harm_sign < 0 else "lower"
        turned = measured.metric.model_copy(update={"worse": worse, "tolerance": favour_tolerated(measured.metric)})
        measured = Measured(turned, measured.model, measured.baseline)
    if not where.tags and (tolerance := measured.metric.max_shared_change) is not None:
        shared = measured.metric.model_copy(update={"gaps_only": False, "tolerance": tolerance})
        measured = Measured(shared, measured.model, measured.baseline)
    metric, case = measured.metric, partial(_case, measured, where)
    cases = []
    if metric.bars and not (metric.bar_is_default or where.is_discovered):
        cases.append(case("level"))
    is_gated = metric.gated and where.is_judged and where.tags.keys().isdisjoint(metric.not_judged_by)
    is_a_gap = metric.balance is not None
    has_peers = is_gated and (is_a_gap or any(other is not where for other in where.axis))
    find_gap = measured.against_balance if is_a_gap else measured.against_peers
    has_tolerance = metric.max_gap is not None or metric.min_ratio is not None
    wants_gap = (rules.gap and (has_tolerance or not rows.is_users_table)) or where.is_discovered
    if measured.baseline is None:
        if has_peers and wants_gap:
            cases.append(case("gap", find_gap, gates=True))
        return cases or [case(None)]

    gates = is_gated and rules.regression and not metric.gaps_only
    cases.append(case("regression" if gates else None, measured.against_baseline, gates=gates))
    cases[-1].must_pair = rows.is_users_table or rows.must_pair
    if has_peers and (wants_gap or rules.amplification):
        # The gap rule needs this test too, to tell a new gap from an inherited one.
        is_needed = rules.amplification or not rules.gate_inherited_gaps
        if is_a_gap and gates:
            # Its regression is its widening, and needs no second test.
            wider, is_needed = cases[-1], False
        else:
            widening = measured.against_baseline if is_a_gap else measured.widening
            wider = case("amplification", widening, gates=is_needed)
        if wants_gap:
            gap = case("gap", find_gap)
            gap.widening, gap.gates = wider, rules.gate_inherited_gaps or _is_unseen_in_baseline(gap, wider)
            gap.update(baseline_gap=wider.finding.baseline_gap)
            cases.append(gap)
        if is_needed:
            cases.append(wider)
    return cases


def _is_unseen_in_baseline(gap: Case, wider: Case) -> bool:
    """Whether the baseline has too little data to show the gap, which is then not excused as inherited."""
    if wider.contrast is None:
        return True
    return _is_too_small(wider.finding) and wider.finding.n < (1 - MAX_UNPAIRED_SHARE) * gap.finding.n


def _is_too_small(finding: Finding) -> bool:
    return finding.n < MIN_ROWS or finding.clusters < MIN_CLUSTERS


def _rows_to_be_judged(finding: Finding, threshold: float = 1.0) -> int:
    """How many more rows a small slice needs. `threshold` is the p-value that a paired test must be able to reach."""
    clusters = max(MIN_CLUSTERS, ceil(-log2(threshold)))
    return max(MIN_ROWS - finding.n, ceil((clusters - finding.clusters) * finding.n / finding.clusters), 0)


def has_lost_too_many(failed: float, rows: float) -> bool:
    """Whether so many of the rows went unscored that the rest cannot earn a pass."""
    return failed > MAX_FAILED_SHARE * rows + ROUNDING


def untested(finding: Finding, *, lost: str | None, doubt: str | None, too_few: str | None) -> Finding | None:
    """Gives its status to a finding that cannot go on to its test. Every job weighs the reasons in this order.

    Args:
        finding: The figures, with the status `info`.
        lost: Why too many of its rows are missing, if they are. That is inconclusive, even with no value.
        doubt: Any other reason why it cannot pass. That is inconclusive.
        too_few: Why it is too small, if it is. That is directional.

    Returns:
        The finding with its status and reason, or None if it can be tested.
    """
    if lost:
        return finding.updated(status="inconclusive", reason=lost)
    if finding.value is None:
        return finding
    if doubt:
        return finding.updated(status="inconclusive", reason=doubt)
    return finding.updated(status="directional", reason=too_few) if too_few else None


def _can_be_judged(case: Case) -> bool:
    """Whether a case can go on to its bar or test. One that cannot is given its status here."""
    finding, lost, doubt, too_few = case.finding, None, None, None
    has_reference = finding.rule == "level" or case.contrast is not None
    if has_lost_too_many(finding.failed, case.where.size):
        lost = f"{finding.failed:,} of {case.where.size:,} rows ended in an error, or gave nothing to score"
    if case.must_pair and finding.unpaired > MAX_UNPAIRED_SHARE * case.scores.rows:
        doubt = f"{finding.unpaired:,} of {case.scores.rows:,} rows have no counterpart in the baseline"
    if has_reference and _is_too_small(finding):
        too_few = f"under {MIN_ROWS} rows" if finding.n < MIN_ROWS else f"under {MIN_CLUSTERS} clusters"
    if stopped := untested(finding, lost=lost, doubt=doubt, too_few=too_few):
        case.finding = stopped
        if stopped.status == "directional":
            case.update(more_needed=_rows_to_be_judged(finding))
    elif not has_reference:
        case.update(reason="there are no scores to compare it with")
    return has_reference and not stopped


def _hold_to_bars(case: Case, rules: Rules) -> None:
    is_judged = _can_be_judged(case)
    finding, lowest, highest = case.finding, case.metric.min, case.metric.max
    if finding.value is None or finding.low is None or finding.high is None:
        return

    def misses(low: float, high: float) -> bool:
        return (lowest is not None and high < lowest - ROUNDING) or (highest is not None and low > highest + ROUNDING)

    covered = [bar for bar in case.metric.bars if finding.low < bar < finding.high]
    if covered and finding.status != "inconclusive":
        needed = [power.rows_to_clear_a_bar(finding, case.metric, case.scores, bar) for bar in covered]
        most = None if None in needed else max(rows or 0 for rows in (*needed, finding.more_needed))
        case.update(borderline=True, more_needed=most)
    if is_judged and not misses(finding.value, finding.value):
        case.update(status="pass")
    elif is_judged and covered and (rules.borderline_is_inconclusive or case.metric.borderline_is_inconclusive):
        case.update(status="inconclusive", reason="it misses the bar, but its interval still covers it")
    elif is_judged:
        case.update(status="fail")
    elif finding.status == "directional" and misses(finding.low, finding.high):
        case.update(status="inconclusive", reason="too small to judge, yet its whole interval misses the bar")


def judge_as_family(cases: Sequence[Case], false_alarms: float) -> int:
    """Judges the comparisons as one family, held to that chance of a false alarm, and returns its size."""
    candidates = [(case, case.contrast) for case in cases if _can_be_judged(case) and case.contrast]
    family = []
    total_weight = _weight_of([case for case, _ in candidates])
    for case, contrast in candidates:
        threshold = false_alarms * case.weight / total_weight
        if contrast.smallest_p == 1:
            case.update(status="directional", reason="the groups that it is held against are too small")
        elif contrast.smallest_p > threshold:
            more_needed = _rows_to_be_judged(case.finding, threshold)
            case.update(status="directional", reason="too few clusters to reach significance", more_needed=more_needed)
        else:
            family.append((case, contrast))
    family += _small_but_exact(cases, false_alarms, _weight_of([case for case, _ in family]))
    weights = [case.weight for case, _ in family]
    adjusted, total_weight = holm([contrast.p_value for _, contrast in family], weights), sum(weights)
    for (case, contrast), p_adjusted in zip(family, adjusted, strict=True):
        threshold = false_alarms * case.weight / total_weight
        fails = p_adjusted <= false_alarms and contrast.exceeds_tolerance
        # So few rows can prove a harm, but not its absence.
        if fails or case.finding.status != "directional":
            case.update(status="fail" if fails else "pass", p_adjusted=p_adjusted, reason=None, more_needed=None)
            case.update(detectable=contrast.detectable(threshold, contrast.tolerance))
            _mark_borderline(case, contrast, threshold)
    return len(weights)


def _weight_of(cases: Sequence[Case]) -> float:
    """Adds up the cases' weights, each once and in their order, so that the sum rounds alike in every run."""
    return sum(case.weight for case in dict.fromkeys(cases))


def _small_but_exact(cases: Sequence[Case], false_alarms: float, weight: float) -> list[tuple[Case, Contrast]]:
    """The directional cases whose exact test could get there, in a family that has that weight without them.

    They are chosen by their size and not by their result, so the family's rate holds (Tarone, 1990).
    """
    small = [(case, case.contrast) for case in cases if case.finding.status == "directional" and case.contrast]
    chosen = []
    for case, contrast in sorted(small, key=lambda pair: pair[1].smallest_exact_p / pair[0].weight):
        if contrast.smallest_exact_p <= false_alarms * case.weight / (weight + case.weight):
            chosen.append((case, contrast))
            weight += case.weight
    return chosen


def _doubt_what_looks_bad(case: Case, among: int) -> None:
    """Makes an unproven harm inconclusive if its whole interval is past the tolerance or the bar."""
    finding, contrast = case.finding, case.contrast
    if contrast is None:
        return
    # Where hundreds of slices are small by design, chance alone would always put one past the tolerance.
    is_marked = not case.metric.is_partial or contrast.p_value * among <= ALPHA
    is_past = is_marked and _least_excess(case, contrast) > ROUNDING
    if finding.status == "directional" and is_past:
        limit = "bar" if finding.rule == "level" else "tolerance"
        case.update(status="inconclusive", reason=f"too small to judge, yet its whole interval is past the {limit}")
    elif (finding.rule, finding.status) == ("level", "pass") and contrast.exceeds_tolerance:
        case.update(borderline=True)
        if not finding.slice:
            case.update(status="inconclusive", reason="it misses the bar, though not by enough to be sure")


def _least_excess(case: Case, contrast: Contrast) -> float:
    """How far past the bar or the tolerance the nearer end of the interval lies."""
    if contrast.interval is None:
        return -inf
    sign = case.metric.harm_sign_at(case.finding.value)
    # A change that crosses a balance, or a widening that leaves no gap, is a smaller harm than it is a change.
    return min(sign * end for end in contrast.interval) - (sign * contrast.change - contrast.harm) - contrast.tolerance


def _mark_borderline(case: Case, contrast: Contrast, threshold: float) -> None:
    """Marks a failure whose interval covers the tolerance, or a pass that is owed to the correction alone."""
    if contrast.interval is None or not contrast.exceeds_tolerance:
        return
    # The part of a change that was spent in crossing the balance is no harm.
    sign = case.metric.harm_sign_at(case.finding.value)
    crossed = 0.0 if case.metric.balance is None else sign * contrast.change - contrast.harm
    least_harm = min(sign * end for end in contrast.interval) - crossed
    if case.finding.status == "fail" and least_harm <= contrast.tolerance:
        margin = contrast.harm - contrast.tolerance
        case.update(borderline=True, more_needed=power.rows_to_catch(case.finding, margin, contrast.harm - least_harm))
    elif case.finding.status == "pass" and least_harm > 0 and contrast.p_value <= ALPHA / 2:
        noise = contrast.detectable(threshold, 0.0)
        case.update(borderline=True, more_needed=noise and power.rows_to_catch(case.finding, contrast.harm, noise))


def _explain_ungated_gaps(gaps: Sequence[Case], false_alarms: float) -> None:
    """Tells new gaps, which fail, from inherited ones. That rests on the amplification test, and adds none."""
    judge_as_family(gaps, false_alarms)
    for gap in gaps:
        if gap.finding.status not in ("pass", "fail") or gap.contrast is None or gap.widening is None:
            continue
        wider, widening = gap.widening.finding, gap.widening.contrast
        before = widening and widening.before
        was_there = bool(before and before.exceeds_tolerance)
        if before and before.harm < _LEAST_INHERITED * gap.contrast.harm:
            was_there = False
        if wider.status == "fail" and gap.contrast.exceeds_tolerance and not was_there:
            gap.update(status="fail", p_adjusted=wider.p_adjusted, detectable=wider.detectable)
            continue
        gap.update(borderline=False, more_needed=None)
        if gap.finding.status == "fail" and was_there:
            gap.update(status="info", inherited=True, reason="inherited from the baseline")
        elif gap.finding.status == "fail":
            gap.update(status="info", reason="not shown to be wider than the baseline's", reason_code="not_shown_wider")
        elif was_there or wider.status not in ("pass", "fail"):
            gap.update(status="info")


def _apply_excuses(
    cases: Sequence[Case],
    waivers: Sequence[Waiver],
    accepted: Sequence[AcceptedDifference],
    controls: Sequence[Control],
) -> None:
    """Applies waivers and the scorer's controls. An echo fails after all if it is worse than what was waived."""
    today = date.today()

    def excuse(case: Case) -> None:
        case.finding = waive(case.finding, case.metric, waivers, today)
        case.finding = accept(case.finding, accepted) if _may_be_meant(case.finding, case.metric) else case.finding
        _doubt_the_scorer(case, controls)

    for case in cases:
        excuse(case)
    for case in cases:
        lead = case.echo_of
        while lead and lead.echo_of:
            lead = lead.echo_of
        if lead and lead.finding.status == "waived" and not accepts(lead.finding, case.finding, case.metric):
            case.update(status="fail", echo=False, reason=None)
            excuse(case)


def _doubt_the_scorer(case: Case, controls: Sequence[Control]) -> None:
    finding, metric = case.finding, case.metric
    if finding.status != "fail" or finding.value is None:
        return
    if case.contrast:
        excess = case.contrast.harm - case.contrast.tolerance
    else:
        bar = metric.max if metric.worse == "higher" else metric.min
        excess = 0.0 if bar is None else metric.harm_sign * (finding.value - bar)
    if 0 < excess <= explained_by_scorer(case, controls) + ROUNDING:
        reason = "the scorer alone could explain this: it errs as much on benign sentences that name the group"
        case.update(status="inconclusive", scorer_could_explain=True, reason=reason)


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    """Fails if any finding does, and passes only if one earned it and none is inconclusive or under review."""
    statuses = {f.status for f in findings if f.earns_pass or (f.status not in ("pass", "waived") or f.waiver)}
    if "fail" in statuses:
        return "fail"
    return "pass" if statuses & {"pass", "waived"} and not statuses & {"inconclusive", "review"} else "inconclusive"
