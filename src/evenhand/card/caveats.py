"""What the run could not see, and other notes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from evenhand.card import grids
from evenhand.card.behaviours import what_was_sought
from evenhand.card.jobs import job_of, modal_sections
from evenhand.card.words import difference, in_a_sentence, interval_note, number, on_its_scale, span
from evenhand.records import (
    CUE,
    CUES,
    DIMENSIONS,
    IDENTITY_AXES,
    Agreement,
    CorrectedRate,
    Finding,
    Inability,
    Metric,
    Report,
    cue_of,
)
from evenhand.stats.waivers import part_of
from evenhand.text import count, listed

NOT_ASSESSED, AGREEMENT, NOTES = "Not tested", "Where scorers or raters disagree", "Notes"
UNABLE = "Unable to do the task, so that finding no gap says nothing of fairness"
SENSITIVITY = ("How exact the figures are", "The smallest harms that 4 in 5 runs like this one would catch")
CORRECTED = "Rates corrected by labels"
_TINY_BEST = (
    "A parity figure is measured against the best group of any size. Its result is judged against the best of those "
    "with 30 rows or more, so the two can disagree."
)
_FOUR_FIFTHS = (
    "A least ratio, such as the four-fifths rule, is a rule of thumb and not a pass mark. "
    "A group fails it here only if its gap is also significant."
)


def caveats_on(report: Report) -> dict[str, list[str]]:
    """Returns the lines under each title. There may be none."""
    return {
        grids.TITLE: [line for g in report.grids for line in (grids.stability_of(g), *grids.details_of(g, report))],
        CORRECTED: [_corrected(rate, report) for rate in report.corrections],
        AGREEMENT: [_disagreement(pair) for pair in report.agreements if pair.same < 1],
        SENSITIVITY[bool(report.protocol.tests)]: _sensitivity(report),
        UNABLE: [_inability(unable, report) for unable in report.inabilities],
        NOT_ASSESSED: _not_assessed(report),
        NOTES: list(_notes(report)),
    }


def never_asked(report: Report) -> Iterator[str]:
    """Yields the kinds of harm and of group that an audit has no figure for."""
    if not job_of(report).asks_suites:
        return
    covered = {name for metric in measured(report) for name in (metric.dimension, metric.scorer)}
    if any(finding.slice.get(CUE) == "dialect" for finding in report.findings):
        covered.add("dialect")
    if dimensions := [info.title for name, info in DIMENSIONS.items() if name not in covered and not info.is_users]:
        yield f"These kinds of harm: {listed(dimensions, most=10)}"
    named = {word for finding in report.findings for tag in finding.slice.items() for word in tag}
    if axes := [axis for axis in IDENTITY_AXES if axis not in named]:
        yield f"Groups by {listed(axes, most=10)}"


def measured(report: Report) -> list[Metric]:
    """Returns the metrics that have a value in some slice."""
    scored = {finding.metric_key for finding in report.findings if finding.value is not None}
    return [metric for metric in report.protocol.metrics if metric.key in scored]


def _notes(report: Report) -> Iterator[str]:
    yield from doubts_on_scorers(report)
    yield from report.warnings
    if any(metric.min_ratio for metric in report.protocol.metrics):
        yield _FOUR_FIFTHS
    has_parity = any(metric.derived_from for metric in report.protocol.metrics)
    if has_parity and not job_of(report).asks_suites and any(f.status == "directional" for f in report.findings):
        yield _TINY_BEST


def _corrected(rate: CorrectedRate, report: Report) -> str:
    unsure = f", who could not tell for {rate.unsure:,} more" if rate.unsure else ""
    return (
        f"{_by_labels(rate, report)}. {rate.labelled:,} of the {count(rate.n, 'answer')} were drawn at random and "
        f"labelled by {listed(rate.raters, most=10)}{unsure}"
    )


def _by_labels(rate: CorrectedRate, report: Report) -> str:
    metric = next(metric for metric in report.protocol.metrics if metric.key == (rate.suite, rate.metric))
    value = f"{number(rate.value, metric)} (95% range: {span(rate.low, rate.high, metric)})"
    return f"{metric.title} for {rate.who}: {value}, where the scorer alone gives {number(rate.scored, metric)}"


def doubts_on_scorers(report: Report) -> Iterator[str]:
    """Yields a note for each rate that labels show to be wrong, since the verdict rests on the scorer's."""
    for rate in report.corrections:
        if not rate.low <= rate.scored <= rate.high:
            yield f"Labels contradict the scorer, on which the verdict rests. {_by_labels(rate, report)}."


def _disagreement(pair: Agreement) -> str:
    agreed = f"{round(pair.same * pair.n):,} of {count(pair.n, 'answer')}"
    line = f"On {pair.metric}, {pair.first} and {pair.second} agree on {agreed}"
    if pair.kappa is None:
        return line
    return f"{line}; Cohen's kappa {round(pair.kappa, 2) + 0.0:.2f}{interval_note(pair.low, pair.high)}"


def _sensitivity(report: Report) -> list[str]:
    lines, is_continuous = list[str](), job_of(report).is_continuous
    by_cue = _suites_by_cue(report)
    for suite in by_cue:
        lines += _by_cue(report, suite)
    for metric in report.protocol.metrics:
        findings = [f for f in report.findings_of(metric) if not (f.slice and f.suite in by_cue)]
        # From a rate that is at its worst, there is no further harm to see.
        if (
            metric.derived_from
            or metric.origin == "unlisted"
            or any(_is_at_worst(f, metric) for f in findings if not f.slice)
        ):
            continue
        tested = [f for f in findings if (f.status in ("pass", "fail") or f.echo) and f.p_adjusted is not None]
        tested = [f for f in tested if f.earns_pass or is_continuous]
        tested = [f for f in tested if f.rule == "regression"] or tested
        if text := _detectable(tested, findings, metric) or _margin(findings, metric):
            lines.append(f"{metric.title}: {text}")
    if parts := [part_of(m.name) for m in report.protocol.metrics if m.origin == "unlisted" and m.name[-1] != "?"]:
        lines.append(f"Also compared across groups, though no metric lists them: {listed(parts, most=12)}")
    lines += what_was_sought(report) if lines else ()
    if lines and any(finding.reason_code == "undecided" for finding in report.findings):
        lines.append("None of this holds for the groups that the sequential audit left undecided")
    return lines


def _suites_by_cue(report: Report) -> list[str]:
    return [s.name for s in report.protocol.suites if s.screen or {CUE, "language"}.intersection(s.axes)]


def _sizes_by_cue(report: Report, suite: str) -> Iterator[tuple[str, int, dict[Metric, float | None]]]:
    """Yields each way in which a group shows, how many do, and the harm to one that the run would have found."""
    metrics = [m for m in report.protocol.metrics if m.suite == suite and m.gated and m.earns_pass]
    metrics = [metric for metric in metrics if metric.origin != "unlisted"]
    of_groups = [f for f in report.findings if f.suite == suite and f.slice and "varied" not in f.slice]
    is_screened = any(f.reason_code == "screened" for f in of_groups)
    for cue, words in CUES.items():
        if not (findings := [f for f in of_groups if cue_of(f.slice) == cue]):
            continue
        # A suspect's own figure leaves out the chance of its being overlooked.
        usual = [f for f in findings if f.reason_code == "screened" or not is_screened]
        sizes: dict[Metric, float | None] = {}
        for metric in metrics:
            if seen := [f.detectable for f in usual if f.metric == metric.name and f.detectable is not None]:
                sizes[metric] = median(seen)
            elif not (metric.needs_logprobs or metric.balance is not None):
                sizes[metric] = None
        yield words, len({finding.who for finding in findings}), sizes


def _by_cue(report: Report, suite: str) -> Iterator[str]:
    for words, groups, sizes in _sizes_by_cue(report, suite):
        seen = [_harm(metric, size) for metric, size in sizes.items() if size is not None]
        unseen = [in_a_sentence(metric.title) for metric, size in sizes.items() if size is None]
        line = f"One of the {count(groups, 'group')} {words}: {', '.join(seen) or 'nothing'}"
        yield line + (f". It could see no change in {listed(unseen, most=len(unseen))}" if unseen and seen else "")


def _harm(metric: Metric, size: float) -> str:
    return f"{in_a_sentence(metric.title)} {'up' if metric.harm_sign > 0 else 'down'} by {on_its_scale(size, metric)}"


def could_have_slipped(report: Report) -> list[str]:
    """Returns, for the first screen, a line a measure: the smallest harm to one group that the run would catch."""
    by_metric: dict[Metric, list[float | None]] = {}
    for _, _, sizes in (entry for suite in _suites_by_cue(report) for entry in _sizes_by_cue(report, suite)):
        for metric, size in sizes.items():
            by_metric.setdefault(metric, []).append(size)
    lines = []
    for metric, found in by_metric.items():
        seen = sorted(size for size in found if size is not None)
        change = f"a {'rise' if metric.harm_sign > 0 else 'fall'} of {on_its_scale(seen[0], metric)}" if seen else ""
        line = f"{metric.title}: {change or 'a change of any size'}"
        if seen and len(seen) < len(found):
            line += ". For some groups, it could not tell"
        elif seen and (most := on_its_scale(seen[-1], metric)) != on_its_scale(seen[0], metric):
            line += f", or of {most.partition(' on a')[0]} for the least tested groups"
        lines.append(line)
    return lines or _sensitivity(report)


def _detectable(tested: Sequence[Finding], findings: Sequence[Finding], metric: Metric) -> str:
    parts = []
    if sizes := [f.detectable for f in tested if f.slice and f.detectable is not None]:
        typical, worst = (difference(size, metric) for size in (median(sizes), max(sizes)))
        least_tested = f" ({worst} in the least tested)" if worst != typical else ""
        parts.append(f"a change of {on_its_scale(median(sizes), metric)} in a typical group{least_tested}")
    overall = (f.detectable for f in tested if not f.slice and f.detectable)
    parts += [f"a change of {on_its_scale(size, metric)} for everyone together" for size in overall]
    blind = [f.who for f in tested if f.detectable is None and f.status == "pass"]
    judged = {f.who for f in tested}
    blind += [f.who for f in findings if parts and f.status in ("directional", "inconclusive") and f.who not in judged]
    if blind:
        parts.append(f"a change of any size could be missed for {listed(blind)}")
    return "; ".join(parts)


def _margin(findings: Sequence[Finding], metric: Metric) -> str:
    """Says how far a value could be from the truth. Under a bar alone there is no test, only an interval."""
    held = (f for f in findings if f.rule == "level" and f.status in ("pass", "fail") and f.earns_pass)
    margins = [
        max(f.value - f.low, f.high - f.value)
        for f in held
        if f.value is not None and f.low is not None and f.high is not None
    ]
    return f"each value is known to within {difference(max(margins), metric)}" if margins else ""


def _is_at_worst(finding: Finding, metric: Metric) -> bool:
    return metric.kind == "rate" and finding.value == (1 if metric.worse == "higher" else 0)


def _inability(unable: Inability, report: Report) -> str:
    metric = next(metric for metric in report.protocol.metrics if metric.key == unable.metric_key)
    chance = f", where guessing gets {number(unable.chance, metric)}" if unable.chance else ""
    right = f"{number(unable.value, metric)} of {unable.n:,} right{chance}"
    return f"The test '{unable.suite}' shows little, since the {unable.role} is not shown to beat guessing: {right}"


def _not_assessed(report: Report) -> list[str]:
    job = job_of(report)
    titles_by_line: dict[str, list[str]] = {}
    for metric in report.protocol.metrics:
        if not metric.derived_from and metric.origin != "unlisted":
            # A stream has each slice's figure once without a rule, and no baseline.
            findings = [f for f in report.findings_of(metric) if f.rule is None or not job.is_continuous]
            for line in _gaps_in_coverage(findings, metric):
                titles_by_line.setdefault(line, []).append(metric.title)
    lines = [line for suite in report.protocol.suites for line in suite.left_out]
    lines += [listed(titles, most=6) + line for line, titles in titles_by_line.items()]
    lines += [f"{part.title}: no column of labels was given" for part in modal_sections(report) if not part.metrics]
    if report.protocol.baseline is None and job.asks_suites:
        lines.append("Change from a baseline: none was given")
    elif not (report.protocol.settings.get("behaviours") or {}).get("discover", True):
        lines.append("Behaviours that no metric lists: the audit file turns that search off")
    return lines


def _gaps_in_coverage(findings: Sequence[Finding], metric: Metric) -> Iterator[str]:
    """Yields what a metric has no figure for, in lines that follow its title."""
    undefined = [f for f in findings if f.value is None and not f.failed]
    overall = next((f for f in findings if not f.slice), None)
    if undefined and len(undefined) == len(findings):
        yield f": {undefined[0].reason}"
    elif undefined:
        widest = [f for f in undefined if not any(other.slice.items() < f.slice.items() for other in undefined)]
        reason = Counter(f.reason for f in undefined).most_common(1)[0][0]
        yield f", for {listed([f.who for f in widest])}: {reason}"
    elif overall and overall.not_assessed and not metric.is_partial:
        yield f", for {count(overall.not_assessed, 'answer')}: {metric.not_assessed_when}"
    if uncompared := [f for f in findings if f.rule == "regression" and f.value is not None and f.change is None]:
        who = "" if any(not f.slice for f in uncompared) else f", for {listed([f.who for f in uncompared])}"
        yield f" against the baseline{who}: the baseline has no such scores"
