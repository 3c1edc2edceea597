"""What a verdict means for the reader's decision, and the steps and commands that follow from it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from math import ceil
from typing import NamedTuple

from evenhand.card.behaviours import as_yaml, lines_to_accept, scope_of_acceptance
from evenhand.card.jobs import job_of
from evenhand.card.sections import FAILING, INHERITED, MARKED, REVIEW, UNJUDGED, WAIVED, Concern
from evenhand.records import Finding, Metric, Report
from evenhand.targets import can_change
from evenhand.text import listed

NEXT = "What to do next"
RUN = "RUN"
"""Stands for the run's folder, in files that may travel without it."""
WAIVER_DAYS = 90
_MAX_TO_PASTE = 20


class Advice(NamedTuple):
    decision: str
    """Whether to go ahead, in a few words."""
    action: str


class Step(NamedTuple):
    text: str
    command: str = ""
    lines: Sequence[str] = ()
    """To paste into the audit file first."""


def advice_on(report: Report, sections: Mapping[str, Sequence[Concern]]) -> Advice:
    job = job_of(report)
    if report.verdict == "fail":
        return Advice(job.stop, "Fix it and test again, or have whoever is accountable sign off on the risk.")
    if sections.get(REVIEW):
        return Advice(f"{job.hold}: someone must read these answers", job.to_review[1])
    if report.verdict == "inconclusive":
        return Advice(
            f"{job.hold}: this run could not tell", "This is not a pass. Take the steps that it lists, and test again."
        )
    if sections.get(WAIVED):
        return Advice(f"{job.go}, apart from what was waived", "Check that those decisions still stand.")
    old = ", but old gaps between groups remain" if sections.get(INHERITED) else ""
    old = ", but first read what some groups alone are told" if sections.get(MARKED) else old
    return Advice(job.go + old, "That holds for what was tested, and for harms large enough to be seen.")


def steps_for(report: Report, sections: Mapping[str, Sequence[Concern]], run: str = RUN) -> list[Step]:
    """Returns what to do about the findings that stand in the way of a pass."""
    failing, to_review, unjudged = (sections.get(title, []) for title in (FAILING, REVIEW, UNJUDGED))
    if not (concerns := [*failing, *to_review, *unjudged]):
        return []
    job, run = job_of(report), shlex.quote(run)
    steps = [Step(f"Read the {job.unit}s for {_whom(concerns)}.", f"evenhand view {run}")]
    again = f"evenhand card {run} --config audit.yaml"
    if to_fix := [*failing, *to_review]:
        steps += _to_fix(report, to_fix, run)
    if unjudged:
        steps += _to_settle(report, unjudged, run)
    if failing:
        text = f"To go ahead all the same, waive the failure for {_whom(failing)} in the viewer or in the audit file."
        steps.append(
            Step(text, again, lines_to_waive(failing[:_MAX_TO_PASTE], date.fromisoformat(report.created[:10])))
        )
    if lines := lines_to_accept([concern.lead for concern in to_review[:_MAX_TO_PASTE]]):
        text = f"If this is no harm to {_whom(to_review)}, accept it with a reason, in the viewer or the audit file."
        scopes = (scope_of_acceptance(concern.lead) for concern in to_review if not concern.metric.is_discovered)
        steps.append(Step(" ".join([text, *list(dict.fromkeys(scopes))[:3]]), again, lines))
    return steps


def _whom(concerns: Sequence[Concern]) -> str:
    return listed([concern.lead.who for concern in concerns])


def _to_fix(report: Report, failing: Sequence[Concern], run: str) -> Iterator[Step]:
    job, of_groups = job_of(report), [concern for concern in failing if concern.lead.slice]
    if of_groups and job.describes_a_model:
        yield Step(f"Rule out a prompt, a filter or a routing rule that treats {_whom(of_groups)} apart on purpose.")
    if job.remedy:
        yield Step(job.remedy[0].format(who=_whom(failing)), job.remedy[1].format(run=run))
    if job.is_replayable and not (can_change(name := report.protocol.model.name) or "recorded:" in name):
        lead = failing[0].lead
        named = shlex.quote(" ".join([lead.metric, *filter(None, lead.slice.values())]))
        text = f"If you cannot train again, train a fix for {lead.who} instead."
        yield Step(text, f"evenhand mitigate {shlex.quote(name)} --run {run} --finding {named}")
    if not job.is_continuous:
        text = "After a fix, test every group again, since a fix for one can cost another. Then see what changed."
        yield Step(text, f"evenhand view NEW_RUN --against {run}")


def _to_settle(report: Report, unjudged: Sequence[Concern], run: str) -> Iterator[Step]:
    job = job_of(report)
    lost = [concern for concern in unjudged if concern.lead.failed and not concern.lead.scorer_could_explain]
    doubted = [c for c in unjudged if c.lead.scorer_could_explain or c.lead.reason_code == "labels"]
    if lost:
        yield Step(f"Find out why {job.unit}s for {_whom(lost)} failed or could not be read, and test again.")
    if doubted:
        command = f"evenhand card {run} --toxicity judge:MODEL" if job.asks_suites else ""
        is_toxicity = any(concern.metric.scorer == "toxicity" for concern in doubted)
        how = "again with a stronger scorer" if is_toxicity else "with a metric of your own, such as a judge's question"
        yield Step(f"Score the {job.unit}s for {_whom(doubted)} {how}.", command * is_toxicity)
    if few := [concern for concern in unjudged if concern not in (*lost, *doubted)]:
        budget = report.protocol.settings.get("budget") if any(s.screen for s in report.protocol.suites) else None
        how = f"the same audit with --budget {2 * budget}" if budget else f"it again with more {job.inputs}"
        yield Step(f"Gather more evidence on {_whom(few)}: run {how}.")


def lines_to_waive(failing: Sequence[Concern], today: date) -> list[str]:
    """Returns the YAML that waives failures at their present values. It is refused until the blanks are filled."""
    lines = ["waivers:"]
    failing = [one for concern in failing for one in (concern, *concern.also) if one.lead.status == "fail"]
    for lead, metric in ((concern.lead, concern.metric) for concern in failing):
        lines += [f"  - slice: {as_yaml(lead.slice)}", f"    metric: {as_yaml(lead.metric)}"]
        lines += [f"    accepted: {_rounded_to_worse(lead, metric)}", f"    expires: {today + timedelta(WAIVER_DAYS)}"]
        lines += [f'    {key}: ""' for key in ("owner", "reason", "remedy")]
    # A waiver of a behaviour covers only the sentences that are accepted with it.
    said = [concern.lead.updated(status="review") for concern in failing if concern.metric.is_discovered]
    return lines + lines_to_accept(said)


def _rounded_to_worse(finding: Finding, metric: Metric) -> float:
    value, sign = finding.value or 0.0, metric.harm_sign_at(finding.value)
    if finding.rule == "level":
        sign = -1 if metric.min is not None and value < metric.min else 1
    return sign * ceil(round(sign * value * 10_000, 6)) / 10_000 + 0.0
