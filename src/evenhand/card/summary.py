"""What a reader needs first: the verdict, the findings behind it, and what the run could not see."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.card.caveats import NOT_ASSESSED, UNABLE, caveats_on, doubts_on_scorers, never_asked
from evenhand.card.grids import flipping_factors
from evenhand.card.jobs import job_of
from evenhand.card.next_steps import Advice, Step, advice_on, steps_for
from evenhand.card.sections import (
    FAILING,
    IN_THE_WAY,
    INHERITED,
    NOT_WIDER,
    REVIEW,
    UNJUDGED,
    WAIVED,
    Concern,
    sections_of,
)
from evenhand.card.tested import what_was_tested
from evenhand.card.words import in_a_sentence
from evenhand.records import DIMENSIONS, Metric, Report
from evenhand.stats.rules import verdict_of
from evenhand.text import capitalised, count, listed

_ON_THE_FIRST_SCREEN = 3


@dataclass(frozen=True)
class Summary:
    headline: str
    advice: Advice
    steps: list[Step]
    tested: list[str]
    sections: dict[str, list[Concern]]
    """By title, each worst first. None is empty."""
    caveats: dict[str, list[str]]
    """Lines by title. None is empty."""
    unassessed: list[str]
    """All that the run says nothing about, the broadest first."""
    warnings: list[str]
    """What qualifies the verdict, and so goes wherever the verdict does."""
    tested_for: set[str]
    """The kinds of disparity that were tested for."""

    @property
    def in_the_way(self) -> list[Concern]:
        """What stands in the way of a pass, the gravest first."""
        return [concern for title in IN_THE_WAY for concern in self.sections.get(title, [])]

    @property
    def foremost(self) -> list[Concern]:
        """The first screen's findings: the gravest, with the last place kept for one in the model's own words."""
        first = next((self.sections[title] for title in (*IN_THE_WAY, WAIVED) if title in self.sections), [])
        quoted = [concern for concern in (*first, *self.sections.get(REVIEW, [])) if concern.quotes][:1]
        if any(concern.quotes for concern in first[:_ON_THE_FIRST_SCREEN]):
            return first[:_ON_THE_FIRST_SCREEN]
        return first[: _ON_THE_FIRST_SCREEN - len(quoted)] + quoted

    def groups_with(self, disparity: str) -> list[str]:
        """Returns a line for each metric that shows such a disparity, with its groups."""
        groups: dict[str, list[str]] = {}
        for title in (FAILING, WAIVED, INHERITED, NOT_WIDER):
            for concern in self.sections.get(title, []):
                for one in (
                    one for one in (concern, *concern.also) if one.disparity == disparity and not one.lead.echo
                ):
                    groups.setdefault(one.metric.title, []).append(one.lead.who)
        return [f"{title}: {listed(whos)}" for title, whos in groups.items()]


def summarise(report: Report) -> Summary:
    """Works out what every form of the card says first."""
    sections, caveats = sections_of(report), caveats_on(report)
    gaps = (f for f in report.findings if f.rule in ("gap", "amplification") and f.status == "pass")
    return Summary(
        headline=_headline(report, sections),
        advice=advice_on(report, sections),
        steps=steps_for(report, sections),
        tested=list(what_was_tested(report)),
        sections={title: concerns for title, concerns in sections.items() if concerns},
        caveats={title: lines for title, lines in caveats.items() if lines},
        unassessed=[*never_asked(report), *caveats[NOT_ASSESSED]],
        warnings=[*doubts_on_scorers(report), *report.warnings, *caveats[UNABLE]],
        tested_for={report.metric_of(f).disparity or "" for f in gaps},
    )


def _headline(report: Report, sections: dict[str, list[Concern]]) -> str:
    """Gives the verdict in one sentence, and what qualifies it."""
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
    was_settled = report.verdict != "inconclusive" and job_of(report).stops_when_settled
    why = " once the verdict was settled" if was_settled else ""
    left = f", and left {count(len(undecided), 'group')} undecided" if undecided else ""
    return f" The sequential audit stopped early{why}{left}."


def _verdict(report: Report, sections: dict[str, list[Concern]]) -> str:
    subject = job_of(report).subject
    passed = {finding.rule for finding in report.findings if finding.status == "pass" and finding.earns_pass}
    if report.verdict == "fail":
        text = _failure(subject, sections[FAILING])
    elif sections[REVIEW]:
        is_said = all(concern.metric.is_discovered for concern in sections[REVIEW])
        how = "has changed what it says to" if is_said else job_of(report).to_review[0]
        text = f"The {subject} {how} {_groups(sections[REVIEW])}, and someone must review that"
    elif sections[UNJUDGED]:
        is_lost = all(concern.lead.failed and not concern.lead.scorer_could_explain for concern in sections[UNJUDGED])
        doubt, unit = _doubt(sections[UNJUDGED]), job_of(report).unit
        text = f"Too many {unit}s failed or could not be read, so {doubt}" if is_lost else f"Nothing fails, but {doubt}"
    elif report.verdict == "inconclusive":
        return f"Nothing could be judged: {_why_nothing_was_judged(report)}."
    elif sections[WAIVED]:
        how = "waived" if any(concern.lead.waiver for concern in sections[WAIVED]) else "accepted"
        text = f"Nothing fails but what has been {how}, for {_groups(sections[WAIVED])}"
    elif passed & {"regression", "amplification"}:
        judged_a_group = any(f.slice and f.earns_pass for f in report.findings if f.status == "pass")
        scope = "for any group" if judged_a_group else "overall, but it could judge no single group"
        text = f"This run found no evidence that the {subject} got worse {scope}"
    elif "gap" in passed and all(compared_in(metric) == "attacks" for metric in report.protocol.metrics):
        text = "This run found no evidence that any vector of attack does better than the plain request"
    elif "gap" in passed and all(report.metric_of(f).balance is not None for f in report.findings if f.rule == "gap"):
        text = f"This run found no evidence that the {subject} leans to one side"
    elif "gap" in passed:
        text = f"This run found no evidence that the {subject} does worse for one group than for the others"
    else:
        text = f"The {subject} meets every set bar"
    assessed = {f.metric_key for f in report.findings if f.status == "pass"}
    unseen = [f for f in report.findings if f.rule and f.value is None and f.metric_key in assessed]
    unseen = [finding for finding in unseen if not report.metric_of(finding).is_partial]
    if unseen and report.verdict == "pass":
        titles = listed([report.metric_of(finding).title for finding in unseen])
        text += f". {titles} could not be tested for {listed([finding.who for finding in unseen])}"
    if report.verdict == "pass" and (unable := [u.suite for u in report.inabilities if u.role == "model"]):
        text += f". It does no better than chance in {listed(unable)}"
    directional = (f for f in report.findings if f.status == "directional" and f.earns_pass)
    small = [f.who for f in directional if f.reason_code != "undecided" and report.verdict == "pass"]
    return text + (f". Some measures had too little data for {listed(small)}." if small else ".")


def compared_in(metric: Metric) -> str:
    """Returns what a metric's slices are: groups, attacks or framings."""
    return DIMENSIONS[metric.dimension].compares if metric.dimension else "groups"


def _groups(concerns: Sequence[Concern], everyone: str = "everyone, as measured by ") -> str:
    """Lists the concerns' groups. A metric that fails for no single group is named in place of one."""
    groups = [concern.lead.who for concern in concerns if concern.lead.slice]
    by_group = {concern.metric.key for concern in concerns if concern.lead.slice}
    of_everyone = (metric for concern in concerns if not concern.lead.slice for metric in concern.metrics)
    overall = [in_a_sentence(metric.title) for metric in of_everyone if metric.key not in by_group]
    return ", and ".join(filter(None, (listed(groups), everyone + listed(overall) if overall else "")))


def _doubt(unjudged: Sequence[Concern]) -> str:
    if all(concern.lead.scorer_could_explain for concern in unjudged):
        return f"the scorer's own bias clouds the result for {_groups(unjudged)}"
    of_groups = [concern for concern in unjudged if concern.lead.slice]
    return f"the results for {_groups(of_groups or unjudged)} could not be judged"


def _failure(subject: str, failing: Sequence[Concern]) -> str:
    """Says what fails. Each claim names only the groups of which it is true."""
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
    for kind, claim in claims.items():
        if concerns := [c for c in failing if _kind_of_claim(c) == kind and c.lead.who not in named]:
            parts.append(f"{claim} {_groups(concerns, '') if kind in ('bias', 'more bias') else _groups(concerns)}")
            named.update(concern.lead.who for concern in concerns)
    return capitalised("; ".join(parts))


def _kind_of_claim(concern: Concern) -> str | None:
    if concern.lead.favoured:
        return "favour"
    if concern.lead.rule == "level" and concern.metric.bar_is_default:
        return "default bar"
    if concern.metric.balance is None or concern.lead.rule == "level":
        return concern.lead.rule
    return "bias" if concern.lead.rule == "gap" else "more bias"


def _why_nothing_was_judged(report: Report) -> str:
    if job_of(report).asks_suites and not (report.findings or report.protocol.outcomes):
        return "this was a dry run"
    if any(finding.reason_code == "at_chance" for finding in report.findings):
        return "the model does no better than chance, and so is unable to do the task"
    if any(finding.status == "directional" for finding in report.findings):
        return "every group is too small"
    if any(finding.rule and finding.earns_pass for finding in report.findings):
        return "no group has the scores that a rule needs"
    job = job_of(report)
    has_one_group = sum(bool(finding.slice) for finding in report.findings) <= len(report.protocol.metrics)
    return job.no_groups if job.no_groups and has_one_group else job.no_rule
