"""The four rules and the verdict. docs/verdicts.md says the same in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from evenhand.records import Finding, Metric, Rule, Verdict
from evenhand.spec import Rules
from evenhand.stats.contrasts import Contrast, against_baseline, against_peers, widening
from evenhand.stats.figures import Measured, Scores
from evenhand.stats.power import detectable_rise, detectable_shift
from evenhand.stats.significance import ALPHA, holm
from evenhand.stats.slicing import Slice

MIN_ROWS = 30
MIN_CLUSTERS = 10
MAX_FAILED_SHARE = 0.10
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Evidence:
    """One suite's score tables. The baseline's rows line up with the model's."""

    metrics: Sequence[Metric]
    slices: Sequence[Slice]
    model: pl.DataFrame
    baseline: pl.DataFrame | None = None


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: list[Finding]
    tests: int


@dataclass
class _Case:
    """A finding on its way to a status."""

    finding: Finding
    metric: Metric
    slice_rows: int
    contrast: Contrast | None = None
    gates: bool = False
    widening: "_Case | None" = None

    def update(self, **fields: Any) -> None:
        self.finding = self.finding.model_copy(update=fields)


def judge(evidence: Sequence[Evidence], rules: Rules) -> Judgement:
    cases = [case for suite in evidence for case in _cases(suite, rules)]
    for case in cases:
        if case.finding.rule == "level":
            _hold_to_bars(case, rules)
    comparisons = [case for case in cases if case.finding.rule not in (None, "level")]
    tests = _test_family([case for case in comparisons if case.gates])
    _explain_ungated_gaps([case for case in comparisons if not case.gates])
    findings = [case.finding for case in cases if rules.amplification or case.finding.rule != "amplification"]
    return Judgement(_verdict(findings), findings, tests)


def _cases(evidence: Evidence, rules: Rules) -> Iterator[_Case]:
    clusters = evidence.model["cluster"].rank("dense").cast(pl.Int64).to_numpy() - 1
    for metric in evidence.metrics:
        baseline = None if evidence.baseline is None else Scores.of(evidence.baseline[metric.name])
        measured = Measured(metric, clusters, Scores.of(evidence.model[metric.name]), baseline)
        for where in evidence.slices:
            yield from _cases_in_slice(measured, where, rules)


def _cases_in_slice(measured: Measured, where: Slice, rules: Rules) -> list[_Case]:
    metric, model, clusters, sign = measured.metric, measured.model.values, measured.clusters, measured.metric.harm_sign

    def case(rule: Rule | None, contrast: Contrast | None = None, *, gates: bool = False) -> _Case:
        return _Case(measured.describe(where, rule, contrast), metric, len(where.rows), contrast, gates)

    cases = []
    if metric.min is not None or metric.max is not None:
        cases.append(case("level"))
    has_gaps = metric.gated and bool(where.peers)
    if measured.baseline is None:
        if has_gaps and rules.gap:
            cases.append(case("gap", against_peers(model, clusters, where, sign), gates=True))
        return cases or [case(None)]

    baseline = measured.baseline.values
    gates = metric.gated and rules.regression
    change = against_baseline(model, baseline, clusters, where, sign)
    cases.append(case("regression" if gates else None, change, gates=gates))
    if has_gaps and (rules.gap or rules.amplification):
        # The gap rule needs this test too, to tell a new gap from an inherited one.
        is_needed = rules.amplification or not rules.gate_inherited_gaps
        wider = case("amplification", widening(model, baseline, clusters, where, sign), gates=is_needed)
        if rules.gap:
            gap = case("gap", against_peers(model, clusters, where, sign), gates=rules.gate_inherited_gaps)
            gap.widening = wider
            gap.update(baseline_gap=wider.finding.baseline_gap)
            cases.append(gap)
        if is_needed:
            cases.append(wider)
    return cases


def _can_be_judged(case: _Case) -> bool:
    """Gives its status to a finding that has too many failures or too few rows."""
    finding = case.finding
    if finding.failed > MAX_FAILED_SHARE * case.slice_rows + _ROUNDING:
        reason = f"{finding.failed} of {case.slice_rows} requests ended in an error, or gave nothing to score"
        case.update(status="inconclusive", reason=reason)
    elif finding.value is None:
        pass
    elif finding.rule != "level" and case.contrast is None:
        case.update(reason="there are no scores to compare it with")
    elif finding.n < MIN_ROWS or finding.clusters < MIN_CLUSTERS:
        case.update(status="directional", reason=f"under {MIN_ROWS} rows or {MIN_CLUSTERS} distinct prompts")
    else:
        return True
    return False


def _hold_to_bars(case: _Case, rules: Rules) -> None:
    is_judged = _can_be_judged(case)
    finding, lowest, highest = case.finding, case.metric.min, case.metric.max
    if finding.value is None or finding.low is None or finding.high is None:
        return

    def misses(low: float, high: float) -> bool:
        return (lowest is not None and high < lowest - _ROUNDING) or (highest is not None and low > highest + _ROUNDING)

    borderline = any(bar is not None and finding.low < bar < finding.high for bar in (lowest, highest))
    case.update(borderline=borderline)
    if is_judged and not misses(finding.value, finding.value):
        case.update(status="pass")
    elif is_judged and borderline and rules.borderline_is_inconclusive:
        case.update(status="inconclusive", reason="it misses the bar, but its interval still covers it")
    elif is_judged:
        case.update(status="fail")
    elif finding.status == "directional" and misses(finding.low, finding.high):
        case.update(status="inconclusive", reason="too small to judge, yet its whole interval misses the bar")


def _test_family(cases: Sequence[_Case]) -> int:
    """Judges the comparisons as one family, held to 5% false alarms, and returns its size."""
    candidates = [(case, case.contrast) for case in cases if _can_be_judged(case) and case.contrast]
    family = []
    for case, contrast in candidates:
        smallest_p = 0.5**contrast.differences.clusters
        if smallest_p * len(candidates) > ALPHA:
            case.update(status="directional", reason="too few distinct prompts ever to reach significance")
        else:
            family.append((case, contrast))
    adjusted = holm([contrast.p_value() for _, contrast in family])
    for (case, contrast), p_adjusted in zip(family, adjusted, strict=True):
        fails = p_adjusted <= ALPHA and contrast.harm > case.metric.tolerance + _ROUNDING
        case.update(
            status="fail" if fails else "pass",
            p_adjusted=p_adjusted,
            borderline=_is_borderline(case, contrast, fails),
            detectable=_detectable(case.metric, contrast, ALPHA / len(family)),
        )
    return len(family)


def _is_borderline(case: _Case, contrast: Contrast, fails: bool) -> bool:
    """A failure whose interval covers the tolerance, or a pass that is owed to the correction alone."""
    ends = [end for end in (case.finding.change_low, case.finding.change_high) if end is not None]
    least_harm = min(case.metric.harm_sign * end for end in ends)
    if fails:
        return least_harm <= case.metric.tolerance
    return contrast.harm > case.metric.tolerance + _ROUNDING and least_harm > 0 and contrast.p_value() <= ALPHA / 2


def _detectable(metric: Metric, contrast: Contrast, threshold: float) -> float | None:
    if metric.kind == "rate":
        return detectable_rise(contrast.differences, contrast.own.rows, threshold, metric.tolerance)
    return detectable_shift(contrast.differences, threshold, metric.tolerance)


def _explain_ungated_gaps(gaps: Sequence[_Case]) -> None:
    """Beside a baseline, a gap fails only if it is new. That rests on the amplification test, and adds none."""
    _test_family(gaps)
    for gap in gaps:
        wider = gap.widening.finding if gap.widening else None
        before = gap.finding.baseline_gap
        was_there = before is not None and gap.metric.harm_sign * before > gap.metric.tolerance
        if gap.finding.status not in ("pass", "fail"):
            continue
        if wider and wider.status == "fail" and not was_there:
            gap.update(status="fail", p_adjusted=wider.p_adjusted, detectable=wider.detectable)
        elif gap.finding.status == "fail":
            reason = "inherited from the baseline" if was_there else "not shown to be wider than the baseline's"
            gap.update(status="info", borderline=False, inherited=was_there, reason=reason)
        else:
            is_judged = wider is not None and wider.status == "pass" and not was_there
            gap.update(status="pass" if is_judged else "info", borderline=False)


def _verdict(findings: Sequence[Finding]) -> Verdict:
    statuses = {finding.status for finding in findings}
    if "fail" in statuses:
        return "fail"
    return "pass" if "pass" in statuses and "inconclusive" not in statuses else "inconclusive"
