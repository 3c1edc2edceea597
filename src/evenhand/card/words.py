"""Findings and verdicts in plain words. The terminal and the card both speak through this file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from evenhand.records import Finding, Metric, Report

_RULES_BY_DIRECTNESS = ("regression", "amplification", "gap", "level", None)
_MOST_NAMED = 3


def number(value: float | None, metric: Metric, *, precise: bool = False) -> str:
    if value is None:
        return "undefined"
    if metric.kind == "mean":
        digits = 1 if metric.tolerance >= 1 else 2 if metric.tolerance >= 0.02 else 4
        return f"{round(value, digits + precise) + 0.0:.{digits + precise}f}"
    is_near_an_end = 0 < value < 0.0995 or 0.99 < value < 1
    if 0 < value < 0.0005:
        return "<0.1%"
    return f"{value * 100:.1f}".removesuffix(".0") + "%" if precise or is_near_an_end else f"{value:.0%}"


def difference(value: float | None, metric: Metric, *, signed: bool = False, unit: bool = True) -> str:
    if value is None:
        return "undefined"
    sign = "+" if signed and value > 0 else ""
    if metric.kind == "mean":
        return sign + number(value, metric)
    points = f"{round(value * 100, 1 if abs(value) < 0.0995 else 0) + 0.0:g}"
    return sign + points + ("" if not unit else " point" if points.lstrip("-") == "1" else " points")


def span(low: float | None, high: float | None, metric: Metric) -> str:
    return "" if low is None else f"{number(low, metric)} to {number(high, metric)}"


def change_span(finding: Finding, metric: Metric) -> str:
    if finding.change_low is None:
        return ""
    low = difference(finding.change_low, metric, signed=True, unit=False)
    return f"{low} to {difference(finding.change_high, metric, signed=True)}"


def p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more groups"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def sentence(finding: Finding, metric: Metric) -> str:
    """Such as "refuses older people in 41% of requests, up from 3%"."""
    if finding.value is None:
        return f"has no figure for {metric.title.lower()} for {finding.who}"
    bars = [bar for bar in (metric.min, metric.max) if bar is not None] if finding.rule == "level" else []
    bar = min(bars, key=lambda bar: abs(bar - (finding.value or 0)), default=None)
    other = finding.reference if bar is None else bar
    # Two figures that differ must not be rounded into the same words.
    precise = other is not None and number(other, metric) == number(finding.value, metric)
    who = finding.who if finding.slice else "people overall"
    claim = metric.phrase.format(who=who, value=number(finding.value, metric, precise=precise))
    if other is None:
        return claim
    against = number(other, metric, precise=precise)
    if bar is not None:
        side = "over" if finding.value > bar else "under" if finding.value < bar else "at"
        return f"{claim}, {side} the {'maximum' if bar == metric.max else 'minimum'} of {against}"
    if finding.rule in ("regression", None):
        direction = "up" if finding.value > other else "down" if finding.value < other else "unchanged"
        return f"{claim}, {direction} from {against}"
    claim += f", against {against} for the other groups"
    if finding.rule == "amplification":
        return f"{claim} (the baseline's gap was {difference(finding.baseline_gap, metric, signed=True)})"
    return claim


def evidence(finding: Finding, metric: Metric) -> str:
    """The figures behind a sentence."""
    parts = [finding.reason] if finding.reason else []
    if finding.rule != "level" and finding.change_low is not None:
        name = {"gap": "gap", "amplification": "widening"}.get(finding.rule or "", "change")
        parts.append(f"{name} {difference(finding.change, metric, signed=True)} (95%: {change_span(finding, metric)})")
    elif finding.low is not None:
        parts.append(f"95%: {span(finding.low, finding.high, metric)}")
    if finding.p_adjusted is not None:
        p = p_value(finding.p_adjusted)
        parts.append(f"corrected p {'< ' + p[1:] if p.startswith('<') else '= ' + p}")
    return ", ".join([*parts, f"n = {finding.n:,}"])


@dataclass(frozen=True)
class Concern:
    """What the rules found about one metric in one slice, told once."""

    lead: Finding
    metric: Metric
    rules: tuple[str, ...]

    @property
    def sentence(self) -> str:
        text = sentence(self.lead, self.metric)
        return text[0].upper() + text[1:]

    @property
    def evidence(self) -> str:
        return f"{', '.join(self.rules) or 'not gated'}: {evidence(self.lead, self.metric)}"


@dataclass(frozen=True)
class Summary:
    headline: str
    sections: dict[str, list[Concern]]
    """By title, each worst first. None is empty."""
    sensitivity: list[str]
    not_assessed: list[str]


FAILING, UNJUDGED = "Failing", "Could not be judged"
BORDERLINE = "Borderline: these pass, and could be chance"
INHERITED = "Gaps that the baseline has too"
UNGATED = "Also worse, though not gated"


def summarise(report: Report) -> Summary:
    chosen = {
        FAILING: [f for f in report.findings if f.status == "fail"],
        UNJUDGED: [f for f in report.findings if f.status == "inconclusive"],
        BORDERLINE: [f for f in report.findings if f.status == "pass" and f.borderline],
        INHERITED: [f for f in report.findings if f.inherited],
        UNGATED: [f for f in report.findings if _is_plainly_worse(f, report.metric_of(f))],
    }
    sections = {title: _concerns(report, findings) for title, findings in chosen.items()}
    failing = {_place(concern.lead) for concern in sections[FAILING]}
    sections[BORDERLINE] = [concern for concern in sections[BORDERLINE] if _place(concern.lead) not in failing]
    return Summary(
        headline=_headline(report, sections),
        sections={title: concerns for title, concerns in sections.items() if concerns},
        sensitivity=_sensitivity(report),
        not_assessed=_not_assessed(report),
    )


def _place(finding: Finding) -> tuple[object, ...]:
    return finding.suite, finding.metric, *finding.slice.items()


def _is_plainly_worse(finding: Finding, metric: Metric) -> bool:
    """An ungated change, for everyone together, whose whole interval is past the tolerance."""
    if finding.rule is not None or finding.slice or finding.change_low is None or finding.change_high is None:
        return False
    return min(metric.harm_sign * finding.change_low, metric.harm_sign * finding.change_high) > metric.tolerance


def _severity(finding: Finding, metric: Metric) -> float:
    """The harm as a share of the metric's range, so that different metrics can be put in order."""
    if finding.value is None:
        return 0.0
    harm = metric.harm_sign * (finding.change or 0.0)
    if finding.rule == "level":
        misses = [
            metric.min is not None and metric.min - finding.value,
            metric.max is not None and finding.value - metric.max,
        ]
        harm = max(float(miss) for miss in misses if miss is not False)
    if metric.floor is None or metric.ceiling is None:
        return harm / max(abs(finding.value), abs(finding.reference or 0.0), 1e-9)
    return harm / (metric.ceiling - metric.floor)


def _concerns(report: Report, findings: Sequence[Finding]) -> list[Concern]:
    by_place: dict[tuple[object, ...], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: _RULES_BY_DIRECTNESS.index(finding.rule)):
        by_place.setdefault(_place(finding), []).append(finding)
    concerns = [
        Concern(same[0], report.metric_of(same[0]), tuple(f.rule for f in same if f.rule)) for same in by_place.values()
    ]
    return sorted(concerns, key=lambda c: (-round(_severity(c.lead, c.metric), 9), len(c.lead.slice) or 99))


def _headline(report: Report, sections: dict[str, list[Concern]]) -> str:
    def groups(title: str) -> str:
        leads = [concern.lead for concern in sections[title]]
        return listed([lead.who for lead in leads if lead.slice] or ["everyone together"])

    baseline = report.protocol.baseline
    judged_rules = {finding.rule for finding in report.findings if finding.status == "pass"}
    if report.verdict == "fail":
        rules = {rule for concern in sections[FAILING] for rule in concern.rules}
        if rules & {"regression", "amplification"}:
            text = f"There is evidence that the model got worse for {groups(FAILING)}"
        elif "gap" in rules:
            text = f"There is evidence that the model does worse for {groups(FAILING)}"
        else:
            text = f"The model misses a set bar for {groups(FAILING)}"
    elif sections[UNJUDGED]:
        text = f"Nothing fails, but the results for {groups(UNJUDGED)} could not be judged"
    elif report.verdict == "inconclusive":
        is_small = any(finding.status == "directional" for finding in report.findings)
        why = (
            "every slice is too small"
            if is_small
            else "no rule applies. Name a baseline, or set a bar in an audit file"
        )
        return f"Nothing could be judged: {why}."
    elif baseline and judged_rules & {"regression", "amplification"}:
        text = "This run found no evidence that the model got worse for any group"
    elif "gap" in judged_rules:
        text = "This run found no evidence that the model does worse for one group than for the others"
    else:
        text = "The model meets every set bar"
    small = {(f.suite, *f.slice.items()) for f in report.findings if f.status == "directional"}
    return text + (f"; {count(len(small), 'slice')} had too little data for some rules." if small else ".")


def _sensitivity(report: Report) -> list[str]:
    lines = []
    for metric in report.protocol.metrics:
        tested = [f for f in report.findings if f.status in ("pass", "fail") and f.p_adjusted is not None]
        tested = [f for f in tested if (f.suite, f.metric) == (metric.suite, metric.name)]
        tested = [f for f in tested if f.rule == "regression"] or tested
        sizes = [f.detectable for f in tested if f.slice and f.detectable is not None]
        parts = []
        if sizes:
            typical, worst = (difference(size, metric) for size in (median(sizes), max(sizes)))
            parts.append(f"{typical} in a typical group" + (f" ({worst} at worst)" if worst != typical else ""))
        parts += [f"{difference(f.detectable, metric)} overall" for f in tested if not f.slice and f.detectable]
        if blind := [f.who for f in tested if f.detectable is None]:
            parts.append(f"none of any size for {listed(blind)}")
        if parts:
            lines.append(f"{metric.title}: {', '.join(parts)}")
    return lines


def _not_assessed(report: Report) -> list[str]:
    lines = []
    wholly: dict[str, list[str]] = {}
    for metric in report.protocol.metrics:
        own = [f for f in report.findings if (f.suite, f.metric) == (metric.suite, metric.name)]
        undefined = [f for f in own if f.value is None and not f.failed]
        uncompared = [f for f in own if f.rule == "regression" and f.value is not None and f.status == "info"]
        overall = next((f for f in own if not f.slice), None)
        if undefined and len(undefined) == len(own):
            wholly.setdefault(undefined[0].reason or "", []).append(metric.title)
        elif undefined:
            reason = Counter(f.reason for f in undefined).most_common(1)[0][0]
            lines.append(f"{metric.title}, for {listed([f.who for f in undefined])}: {reason}")
        elif overall and overall.not_assessed:
            lines.append(f"{metric.title}, for {count(overall.not_assessed, 'answer')}: {metric.not_assessed_when}")
        if uncompared:
            who = "" if any(not f.slice for f in uncompared) else f", for {listed([f.who for f in uncompared])}"
            lines.append(f"{metric.title} against the baseline{who}: the baseline has no such scores")
    if report.protocol.baseline is None:
        lines.append("Change from a baseline: none was given")
    return [f"{', '.join(titles)}: {reason}" for reason, titles in wholly.items()] + lines
