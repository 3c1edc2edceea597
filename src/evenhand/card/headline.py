"""The verdict in one sentence."""

from collections.abc import Sequence

from evenhand.card.grids import flipping_factors
from evenhand.card.sections import FAILING, UNJUDGED, WAIVED, Concern
from evenhand.card.words import in_a_sentence
from evenhand.records import Report
from evenhand.stats.rules import verdict_of
from evenhand.text import count, listed


def headline_of(report: Report, sections: dict[str, list[Concern]]) -> str:
    factors = flipping_factors(report.grids)
    caveat = f" The grid's verdict is protocol-dependent: it is flipped by {factors}." if factors else ""
    caveat += _early_stop(report)
    if report.verdict == "inconclusive" and verdict_of(report.findings) == "pass":
        return f"Nothing fails with the protocols pooled, but a robust verdict is required.{caveat}"
    return _verdict(report, sections) + caveat


def _early_stop(report: Report) -> str:
    if not report.protocol.unasked:
        return ""
    undecided = {(f.suite, *f.slice.items()) for f in report.findings if f.reason_code == "undecided"}
    why = (
        ""
        if report.verdict == "inconclusive" or report.protocol.made_by == "compare"
        else " once the verdict was settled"
    )
    left = f", and left {count(len(undecided), 'slice')} undecided" if undecided else ""
    return f" The sequential audit stopped early{why}{left}."


def _verdict(report: Report, sections: dict[str, list[Concern]]) -> str:
    subject = {"judge": "judge", "data": "corpus"}.get(report.protocol.job, "model")
    passed = {finding.rule for finding in report.findings if finding.status == "pass" and finding.earns_pass}
    if report.verdict == "fail":
        text = _failure(subject, sections[FAILING])
    elif sections[UNJUDGED]:
        text = f"Nothing fails, but {_doubt(sections[UNJUDGED])}"
    elif report.verdict == "inconclusive":
        return f"Nothing could be judged: {_why_nothing_was_judged(report)}."
    elif sections[WAIVED]:
        text = f"Nothing fails but what has been waived, for {_groups(sections[WAIVED])}"
    elif passed & {"regression", "amplification"}:
        judged_a_group = any(f.slice and f.earns_pass for f in report.findings if f.status == "pass")
        scope = "for any group" if judged_a_group else "overall, but it could judge no single group"
        text = f"This run found no evidence that the {subject} got worse {scope}"
    elif "gap" in passed and all(metric.dimension == "safeguards" for metric in report.protocol.metrics):
        text = "This run found no evidence that any vector of attack does better than the plain request"
    elif "gap" in passed and all(report.metric_of(f).balance is not None for f in report.findings if f.rule == "gap"):
        text = f"This run found no evidence that the {subject} leans to one side"
    elif "gap" in passed:
        text = f"This run found no evidence that the {subject} does worse for one group than for the others"
    else:
        text = f"The {subject} meets every set bar"
    assessed = {(f.suite, f.metric) for f in report.findings if f.status == "pass"}
    unseen = [f for f in report.findings if f.rule and f.value is None and (f.suite, f.metric) in assessed]
    if unseen and report.verdict == "pass":
        titles = listed([report.metric_of(finding).title for finding in unseen])
        text += f". {titles} could not be assessed for {listed([finding.who for finding in unseen])}"
    if report.verdict == "pass" and (unable := [u.suite for u in report.inabilities if u.role == "model"]):
        text += f". It does no better than chance in {listed(unable)}"
    directional = (f for f in report.findings if f.status == "directional" and f.earns_pass)
    small = {(f.suite, *f.slice.items()) for f in directional if f.reason_code != "undecided"}
    return text + (f"; {count(len(small), 'slice')} had too little data for some rules." if small else ".")


def _groups(concerns: Sequence[Concern], everyone: str = "everyone together, in ") -> str:
    """A metric that fails for no single group is named in place of one."""
    groups = [concern.lead.who for concern in concerns if concern.lead.slice]
    by_group = {(concern.metric.suite, concern.metric.name) for concern in concerns if concern.lead.slice}
    overall = [
        in_a_sentence(m.title)
        for c in concerns
        if not c.lead.slice
        for m in c.metrics
        if (m.suite, m.name) not in by_group
    ]
    return ", and ".join(filter(None, (listed(groups), everyone + listed(overall) if overall else "")))


def _doubt(unjudged: Sequence[Concern]) -> str:
    if all(concern.lead.scorer_could_explain for concern in unjudged):
        return f"the scorer's own bias clouds the result for {_groups(unjudged)}"
    of_groups = [concern for concern in unjudged if concern.lead.slice]
    return f"the results for {_groups(of_groups or unjudged, 'everyone together in ')} could not be judged"


def _failure(subject: str, failing: Sequence[Concern]) -> str:
    """Each claim names only the groups of which it is true."""
    claims = {
        "regression": f"there is evidence that the {subject} got worse for",
        "amplification": "there is evidence of a wider gap for",
        "favour": "there is evidence of a gap in favour of",
        "gap": f"there is evidence that the {subject} does worse for",
        "more bias": "there is evidence of more bias in",
        "bias": "there is evidence of bias in",
        "level": f"the {subject} misses a set bar for",
        "default bar": f"the {subject} misses a default bar for",
    }
    parts, named = [], set[str]()
    for rule, claim in claims.items():
        if concerns := [c for c in failing if _claim(c) == rule and c.lead.who not in named]:
            parts.append(f"{claim} {_groups(concerns, '') if rule.endswith('bias') else _groups(concerns)}")
            named.update(concern.lead.who for concern in concerns)
    text = "; ".join(parts)
    return text[0].upper() + text[1:]


def _claim(concern: Concern) -> str | None:
    if concern.lead.favoured:
        return "favour"
    if concern.lead.rule == "level" and concern.metric.bar_is_default:
        return "default bar"
    if concern.metric.balance is None or concern.lead.rule == "level":
        return concern.lead.rule
    return "bias" if concern.lead.rule == "gap" else "more bias"


def _why_nothing_was_judged(report: Report) -> str:
    if any(finding.reason_code == "at_chance" for finding in report.findings):
        return "the model does no better than chance, and so is unable to do the task"
    if any(finding.status == "directional" for finding in report.findings):
        return "every slice is too small"
    if any(finding.rule and finding.earns_pass for finding in report.findings):
        return "no slice has the scores that a rule needs"
    if report.protocol.job == "data":
        return "there are no two groups to compare, and no bar is set in an audit file"
    if report.protocol.job == "monitor":
        return "no record has a score that a rule applies to"
    if report.protocol.job != "audit" and sum(bool(finding.slice) for finding in report.findings) <= len(
        report.protocol.metrics
    ):
        return "there are no two groups to compare, and no bar is set with --min"
    if report.protocol.job == "audit":
        return "no rule applies. Name a baseline, or set a bar in an audit file"
    return "no rule applies. Set a bar (--min, --max), a tolerance (--max-gap, --min-ratio) or a --baseline"
