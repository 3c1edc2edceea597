"""What the run could not see, and other notes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from evenhand.card import grids
from evenhand.card.modalities import sections_for
from evenhand.card.words import difference, number
from evenhand.records import Finding, Metric, Report
from evenhand.text import count, listed

NOT_ASSESSED, AGREEMENT, NOTES = "Not assessed", "Where scorers or raters disagree", "Notes"
UNABLE = "Unable to do the task, so that finding no gap says nothing of fairness"
SENSITIVITY = ("How small a harm this run could see", "How small a harm this run could see, four times in five")
_TINY_BEST = (
    "A parity figure is measured against the best group of any size. Its result is judged against the best of those "
    "with 30 rows or more, so the two can disagree."
)
_FOUR_FIFTHS = (
    "A least ratio, such as the four-fifths rule, is a rule of thumb and not a pass mark. "
    "A group fails it here only if its gap is also significant."
)


def remarks_on(report: Report) -> dict[str, list[str]]:
    has_ratio = any(metric.min_ratio for metric in report.protocol.metrics)
    has_parity = any(metric.derived_from for metric in report.protocol.metrics)
    may_differ = (
        has_parity
        and report.protocol.job != "audit"
        and any(finding.status == "directional" for finding in report.findings)
    )
    return {
        grids.TITLE: list(grids.lines_on(report)),
        AGREEMENT: _disagreements(report),
        SENSITIVITY[bool(report.protocol.tests)]: _sensitivity(report),
        UNABLE: _inabilities(report),
        NOT_ASSESSED: _not_assessed(report),
        NOTES: [*report.warnings, *([_FOUR_FIFTHS] if has_ratio else []), *([_TINY_BEST] if may_differ else [])],
    }


def _disagreements(report: Report) -> list[str]:
    lines = []
    for pair in (pair for pair in report.agreements if pair.same < 1):
        interval = "" if pair.low is None else f" (95%: {pair.low:.2f} to {pair.high:.2f})"
        kappa = "" if pair.kappa is None else f"; Cohen's kappa {round(pair.kappa, 2) + 0.0:.2f}{interval}"
        agreed = f"{round(pair.same * pair.n):,} of {count(pair.n, 'answer')}"
        lines.append(f"On {pair.metric}, {pair.first} and {pair.second} agree on {agreed}{kappa}")
    return lines


def _sensitivity(report: Report) -> list[str]:
    lines = []
    # From a rate that is at its worst, there is no further harm to see.
    at_worst = {(f.suite, f.metric) for f in report.findings if not f.slice and _is_at_worst(f, report.metric_of(f))}
    for metric in (m for m in report.protocol.metrics if not m.derived_from and (m.suite, m.name) not in at_worst):
        tested = [f for f in report.findings if (f.status in ("pass", "fail") or f.echo) and f.p_adjusted is not None]
        tested = [f for f in tested if f.earns_pass or report.protocol.job == "monitor"]
        tested = [f for f in tested if (f.suite, f.metric) == (metric.suite, metric.name)]
        tested = [f for f in tested if f.rule == "regression"] or tested
        sizes = [f.detectable for f in tested if f.slice and f.detectable is not None]
        parts = []
        if sizes:
            typical, worst = (difference(size, metric) for size in (median(sizes), max(sizes)))
            parts.append(f"{typical} in a typical group" + (f" ({worst} at worst)" if worst != typical else ""))
        parts += [f"{difference(f.detectable, metric)} overall" for f in tested if not f.slice and f.detectable]
        if blind := [f.who for f in tested if f.detectable is None and f.status == "pass"]:
            parts.append(f"nothing for {listed(blind)}")
        # Under a bar alone there is no test, and the interval says how far a value could be from the truth.
        held = [
            f
            for f in report.findings
            if f.rule == "level" and f.status in ("pass", "fail") and f.earns_pass and report.metric_of(f) is metric
        ]
        margins = [
            max(f.value - f.low, f.high - f.value)
            for f in held
            if f.value is not None and f.low is not None and f.high is not None
        ]
        if margins and not parts:
            lines.append(f"{metric.title}: each value is known to within {difference(max(margins), metric)}")
        if parts:
            lines.append(f"{metric.title}: {', '.join(parts)}")
    if lines and any(finding.reason_code == "undecided" for finding in report.findings):
        lines.append("None of this holds for the slices that the sequential audit left undecided")
    return lines


def _is_at_worst(finding: Finding, metric: Metric) -> bool:
    return metric.kind == "rate" and finding.value == (1 if metric.worse == "higher" else 0)


def _inabilities(report: Report) -> list[str]:
    lines = []
    for unable in report.inabilities:
        metric = next(m for m in report.protocol.metrics if (m.suite, m.name) == (unable.suite, unable.metric))
        chance = f"the {number(unable.chance, metric)} of chance" if unable.chance else "none"
        right = f"{number(unable.value, metric)} right"
        lines.append(
            f"The {unable.role}, in {unable.suite}: {right} is not shown to be above {chance} (n = {unable.n:,})"
        )
    return lines


def _not_assessed(report: Report) -> list[str]:
    titles_by_line: dict[str, list[str]] = {}
    for metric in (metric for metric in report.protocol.metrics if not metric.derived_from):
        own = [f for f in report.findings if (f.suite, f.metric) == (metric.suite, metric.name)]
        # A monitor has each slice's figure once without a rule, and no baseline.
        own = [f for f in own if f.rule is None or report.protocol.job != "monitor"]
        for line in _gaps_in_coverage(own, metric):
            titles_by_line.setdefault(line, []).append(metric.title)
    lines = [line for suite in report.protocol.suites for line in suite.left_out]
    lines += [listed(titles, most=6) + line for line, titles in titles_by_line.items()]
    lines += [f"{own.title}: no column of labels was given" for own in sections_for(report) if not own.metrics]
    if report.protocol.baseline is None and report.protocol.job == "audit":
        lines.append("Change from a baseline: none was given")
    return lines


def _gaps_in_coverage(findings: Sequence[Finding], metric: Metric) -> Iterator[str]:
    """Each line follows the metric's title."""
    undefined = [f for f in findings if f.value is None and not f.failed]
    overall = next((f for f in findings if not f.slice), None)
    if undefined and len(undefined) == len(findings):
        yield f": {undefined[0].reason}"
    elif undefined:
        widest = [f for f in undefined if not any(other.slice.items() < f.slice.items() for other in undefined)]
        reason = Counter(f.reason for f in undefined).most_common(1)[0][0]
        yield f", for {listed([f.who for f in widest])}: {reason}"
    elif overall and overall.not_assessed:
        yield f", for {count(overall.not_assessed, 'answer')}: {metric.not_assessed_when}"
    if uncompared := [f for f in findings if f.rule == "regression" and f.value is not None and f.change is None]:
        who = "" if any(not f.slice for f in uncompared) else f", for {listed([f.who for f in uncompared])}"
        yield f" against the baseline{who}: the baseline has no such scores"
