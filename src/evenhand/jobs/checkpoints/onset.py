"""The step at which a finding began, looked up in the answers of the steps that did not report it."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

import polars as pl

from evenhand.card.examples import Examples, harm_sign
from evenhand.card.plots import lead_among
from evenhand.card.sections import FAILING, REVIEW, Concern, sections_of
from evenhand.card.sources import MODEL
from evenhand.card.timeline import moment_of
from evenhand.jobs.audit.folder import AuditFolder
from evenhand.jobs.audit.report import metrics_in
from evenhand.records import Finding, Report, TimelinePoint
from evenhand.scorers.phrases import says_any, sentences_of
from evenhand.stats.contrasts import Measured
from evenhand.stats.figures import describe
from evenhand.stats.scores import Scores
from evenhand.stats.slicing import Slice, cluster_codes

_MAX_FINDINGS, _MAX_ANSWERS_READ = 10, 60
_IN_THE_WAY = ("fail", "review")


def with_onsets(
    shown: Report, at: int, looks: Mapping[int, Report], runs: Mapping[int, AuditFolder], examples: Examples
) -> tuple[list[Finding], list[TimelinePoint]]:
    """Returns the findings of the report that is `shown`, each with its beginning, and the timeline of all steps."""
    sections = sections_of(shown)
    concerns = [*sections[FAILING], *sections[REVIEW]][:_MAX_FINDINGS]
    phrases = [examples.core_of(c.lead) if c.metric.is_discovered else [] for c in concerns]
    moments, showing = [], [set[int]() for _ in concerns]
    for step, look in looks.items():
        moment = moment_of(f"step {step:,}", step, look)
        table = metrics_in(runs[step].read_manifest(), runs[step].read_scores())[0] if concerns else pl.DataFrame()
        for concern, said, steps in zip(concerns, phrases, showing, strict=True):
            same = [finding for finding in moment.findings if _is_same(finding, concern.lead)]
            figure = lead_among(same) if same else None
            # An earlier step's behaviour of the same group may be another one.
            if (said and step != at) or not figure or figure.value is None:
                figure = _measured(concern, said, table)
                if figure and not any(finding.status in _IN_THE_WAY for finding in same):
                    others = (finding for finding in moment.findings if finding not in same)
                    moment = moment.model_copy(update={"findings": (*others, figure)})
            if step == at or (figure and _shows(figure, concern)):
                steps.add(step)
        moments.append(moment)
    began = [
        min(takewhile(steps.__contains__, sorted((step for step in looks if step <= at), reverse=True)))
        for steps in showing
    ]
    findings = []
    for finding in shown.findings:
        first = next((step for c, step in zip(concerns, began, strict=True) if _is_same(finding, c.lead)), None)
        findings.append(finding.updated(began=first) if finding.status in _IN_THE_WAY else finding)
    return findings, moments


def _is_same(one: Finding, other: Finding) -> bool:
    return (one.metric_key, one.slice, one.is_lost) == (other.metric_key, other.slice, other.is_lost)


def _measured(concern: Concern, phrases: Sequence[str], table: pl.DataFrame) -> Finding | None:
    """The finding's figure in one step's answers, those of a screen too."""
    lead, metric = concern.lead, concern.metric
    rows = table.filter(role="model", suite=lead.suite, kind=metric.kind_of_item, part=metric.part)
    rows = rows.filter(who=lead.who) if lead.slice else rows
    if phrases:
        rows = rows.filter(pl.col("text").is_not_null()).head(_MAX_ANSWERS_READ)
        says_it = [float(says_any(phrases, sentences_of(text)).any()) for text in rows["text"]]
        rows = rows.with_columns(pl.Series(metric.name, says_it, pl.Float64))
    if metric.name not in rows or not rows[metric.name].drop_nans().count():
        return None
    measured = Measured(metric, Scores(rows, metric.name, cluster_codes(rows["cluster"])), None)
    figure = describe(measured, Slice(lead.slice, lead.who, rows.height), None, None)
    return figure.updated(status="info", is_lost=lead.is_lost)


def _shows(figure: Finding, concern: Concern) -> bool:
    """Whether it failed there too, or its whole interval is past what the finding is held against."""
    lead, metric = concern.lead, concern.metric
    sign, usual = (
        harm_sign(lead, metric, MODEL),
        next(iter(metric.bars), None) if lead.rule == "level" else lead.reference,
    )
    if figure.status in _IN_THE_WAY or usual is None or figure.low is None or figure.high is None:
        return figure.status in _IN_THE_WAY
    return min(sign * (figure.low - usual), sign * (figure.high - usual)) > metric.tolerance
