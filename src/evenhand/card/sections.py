"""The findings that a reader is told of, in sections, each told once and the worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evenhand.card.behaviours import quotes
from evenhand.card.jobs import job_of, modal_sections
from evenhand.card.words import evidence, in_a_sentence, number, sentence
from evenhand.records import Finding, Metric, Report
from evenhand.stats.attribution import RULES_BY_DIRECTNESS
from evenhand.text import capitalised, listed

FAILING, UNJUDGED = "Failing", "Could not be judged"
REVIEW, WAIVED = "To review", "Waived"
MARKED = "What marks each group's answers"
ECHOES = "Also worse, as part of a harm that is reported above"
BORDERLINE = "Close calls: these pass, but more data could say otherwise"
SEARCHED = "The worst subgroup that a search found, which held-out rows do not confirm"
DIRECTIONAL = "Too small to judge"
INHERITED = "Gaps that the baseline has too"
NOT_WIDER = "Gaps that are not shown to be wider than the baseline's"
UNGATED = "Also worse, on measures that do not decide the verdict"
IN_THE_WAY = (FAILING, REVIEW, UNJUDGED)
"""The sections that stand in the way of a pass."""
_SEVERITIES = ((2, "low"), (5, "moderate"))


@dataclass(frozen=True)
class Concern:
    """What the rules found about one metric in one slice, told once."""

    lead: Finding
    metric: Metric
    rules: tuple[str, ...]
    likewise: tuple[Metric, ...] = ()
    """The other metrics that the same lost answers leave unjudged."""
    also: tuple["Concern", ...] = ()
    """What else is worse for the same slice, as part of the same harm."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self.metric, *self.likewise

    @property
    def sentence(self) -> str:
        is_marked = self.lead.borderline and self.lead.status == "fail"
        return capitalised(sentence(self.lead, self.metric)) + (" (it only just fails)" if is_marked else "")

    @property
    def evidence(self) -> str:
        others = listed([in_a_sentence(metric.title) for metric in self.likewise])
        return evidence(self.lead, self.metric) + (f"; the same goes for {others}" if others else "")

    @property
    def severity(self) -> str:
        """The harm in multiples of its tolerance, as a word."""
        size = harm_of(self.lead, self.metric) / max(self.metric.tolerance, 1e-9)
        return next((word for most, word in _SEVERITIES if size <= most), "high")

    @property
    def quotes(self) -> list[str]:
        """For a behaviour, the model's own words."""
        return quotes(self.lead)

    @property
    def disparity(self) -> str | None:
        """The kind of disparity that it shows. Only a gap shows one: a change may be the same for every group."""
        is_a_gap = self.metric.balance is not None or not {"gap", "amplification"}.isdisjoint(self.rules)
        return self.metric.disparity if is_a_gap and self.lead.status in ("fail", "waived", "info") else None

    @property
    def decision(self) -> str:
        """Who waived it, and why. Empty unless it is waived."""
        waiver = self.lead.waiver
        if not waiver:
            return ""
        accepted = number(float(waiver["accepted"]), self.metric, precise=True)
        return (
            f"{waiver['owner']} accepts {accepted} until {waiver['expires']}. "
            f"Reason: {waiver['reason'].rstrip('.')}. Remedy: {waiver['remedy'].rstrip('.')}."
        )


def sections_of(report: Report) -> dict[str, list[Concern]]:
    """Sorts a report's findings into sections, by title. A section may be empty."""
    # A parity metric only restates the gaps of others.
    findings = [f for f in report.findings if not report.metric_of(f).derived_from]
    job, inherited = job_of(report), {_place(f) for f in findings if f.inherited}
    chosen = {
        FAILING: [f for f in findings if f.status == "fail" and not f.echo],
        REVIEW: [f for f in findings if f.status == "review"],
        ECHOES: [f for f in findings if f.echo],
        UNJUDGED: [f for f in findings if f.status == "inconclusive"],
        WAIVED: [f for f in findings if f.status == "waived"],
        MARKED: [f for f in findings if f.status == "info" and report.metric_of(f).is_discovered and not f.echo],
        BORDERLINE: [
            f for f in findings if f.status == "pass" and f.borderline and (f.earns_pass or _place(f) not in inherited)
        ],
        INHERITED: [f for f in findings if f.inherited],
        NOT_WIDER: [f for f in findings if f.reason_code == "not_shown_wider"],
        UNGATED: list(_worse_but_not_gated(report, findings)),
        SEARCHED: [f for f in findings if f.discovered and f.rule == "gap" and not f.inherited],
        DIRECTIONAL: [f for f in findings if f.status == "directional" and not job.asks_suites],
    }
    sections = {title: _concerns(report, found) for title, found in chosen.items()}
    named = {_slice(concern.lead) for title in (FAILING, REVIEW, WAIVED) for concern in sections[title]}
    folded = [
        concern for concern in sections[ECHOES] if _slice(concern.lead) in named and not concern.metric.is_discovered
    ]
    # Where a gap counts either way, the other groups show it too.
    mirrored = {concern.metric.key for concern in folded if concern.metric.either_way}
    sections[ECHOES] = [c for c in sections[ECHOES] if _slice(c.lead) not in named and c.metric.key not in mirrored]
    sections[UNGATED] = [c for c in sections[UNGATED] if not (c.lead.slice and _slice(c.lead) in named)]
    told = {_place(concern.lead) for title in (FAILING, UNJUDGED, WAIVED, ECHOES) for concern in sections[title]}
    # A gap that has widened, or may have, is not told again as inherited.
    for title in (BORDERLINE, INHERITED, NOT_WIDER, SEARCHED, DIRECTIONAL):
        sections[title] = [concern for concern in sections[title] if _place(concern.lead) not in told]
        told.update(_place(concern.lead) for concern in sections[title])
    seen, has_one_outcome = set[tuple[object, ...]](), job.has_one_outcome and not modal_sections(report)
    for title in (FAILING, REVIEW, WAIVED):
        sections[title] = _with_their_echoes(sections[title], folded, seen, as_one=has_one_outcome and title == FAILING)
    return sections | {UNJUDGED: _losses_told_once(sections[UNJUDGED], findings)}


def _with_their_echoes(
    concerns: Sequence[Concern], echoes: Sequence[Concern], seen: set[tuple[object, ...]], *, as_one: bool
) -> list[Concern]:
    """Gives each slice's first concern its echoes and, if they are told `as_one`, the slice's other concerns."""
    by_slice: dict[tuple[object, ...], list[Concern]] = {}
    for concern in (*(concerns if as_one else ()), *echoes):
        by_slice.setdefault(_slice(concern.lead), []).append(concern)
    told = []
    for concern in concerns:
        if (where := _slice(concern.lead)) not in seen:
            seen.add(where)
            others = (one for one in by_slice.get(where, ()) if one.metric.key != concern.metric.key)
            told.append(replace(concern, also=tuple(others)))
        elif not as_one:
            told.append(concern)
    return told


def _losses_told_once(unjudged: Sequence[Concern], findings: Sequence[Finding]) -> list[Concern]:
    """Folds the metrics that the same lost answers leave unjudged into one concern.

    It is told for the groups that lost answers or, if all or none did, for everyone.
    """
    judged: dict[tuple[str, str], set[tuple[object, ...]]] = {}
    for finding in findings:
        if finding.slice and finding.rule:
            judged.setdefault(finding.metric_key, set()).add(_place(finding))
    lost = {_place(concern.lead) for concern in unjudged}
    totals = {concern.lead.metric_key for concern in unjudged if not concern.lead.slice}
    kept: dict[tuple[object, ...], Concern] = {}
    # A metric of some of the requests loses only its part of the slice's lost answers.
    whole = {_slice(c.lead): c.lead.failed for c in unjudged if c.lead.failed and not c.metric.is_partial}
    for concern in sorted(unjudged, key=lambda concern: concern.metric.is_partial):
        lead = concern.lead
        if not lead.failed or lead.scorer_could_explain:
            kept[_place(lead)] = concern
            continue
        are_lost = [place in lost for place in judged.get(lead.metric_key, ())]
        is_of_everyone = lead.metric_key in totals and (all(are_lost) or not any(are_lost))
        if is_of_everyone != bool(lead.slice):
            failed = max(lead.failed, whole.get(_slice(lead), 0) * concern.metric.is_partial)
            first = kept.setdefault(loss := (failed, *_slice(lead)), concern)
            if first is not concern:
                kept[loss] = replace(first, likewise=(*first.likewise, concern.metric))
    return list(kept.values())


def _place(finding: Finding) -> tuple[object, ...]:
    return finding.suite, finding.metric, finding.is_lost, *finding.slice.items()


def _slice(finding: Finding) -> tuple[object, ...]:
    return finding.suite, *finding.slice.items()


def _worse_but_not_gated(report: Report, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yields the ungated totals that got worse or, where only some groups moved, those groups."""
    for total in findings:
        if total.slice or not is_plainly_worse(total, metric := report.metric_of(total)):
            continue
        groups = [f for f in report.findings_of(metric) if f.slice and not f.rule]
        moved = [group for group in groups if is_plainly_worse(group, metric)]
        others = [group for group in groups if not is_plainly_worse(group, metric)]
        rest = sum(group.n * (harm_of(group, metric) - metric.tolerance) for group in others)
        yield from moved if moved and len(moved) <= len(others) and rest <= 0 else [total]


def is_plainly_worse(finding: Finding, metric: Metric) -> bool:
    """Whether it is an ungated change whose whole interval is past the tolerance."""
    if metric.gaps_only or finding.rule is not None or finding.change_low is None or finding.change_high is None:
        return False
    sign = metric.harm_sign_at(finding.value)
    is_past = min(sign * finding.change_low, sign * finding.change_high) > metric.tolerance
    return is_past and harm_of(finding, metric) > metric.tolerance


def harm_of(finding: Finding, metric: Metric) -> float:
    """Returns the size of a finding's harm in the metric's units. Positive is worse."""
    if finding.value is None:
        return 0.0
    if finding.favoured or finding.is_lost or metric.either_way:
        return abs(finding.change or 0.0)
    if finding.rule == "level":
        return metric.miss(finding.value)
    if finding.rule == "amplification" and metric.balance is None and finding.reference is not None:
        # To stop being favoured is no harm, so only the part of the widening that is now a gap counts.
        return min(metric.harm_sign * size for size in (finding.change or 0.0, finding.value - finding.reference))
    if metric.balance is None or finding.reference is None:
        return metric.harm_sign * (finding.change or 0.0)
    return abs(finding.value - metric.balance) - abs(finding.reference - metric.balance)


def severity_of(finding: Finding, metric: Metric) -> float:
    """Returns the harm as a share of the metric's range, so that different metrics can be put in order."""
    if metric.floor is None or metric.ceiling is None:
        return harm_of(finding, metric) / max(abs(finding.value or 0.0), abs(finding.reference or 0.0), 1e-9)
    return harm_of(finding, metric) / (metric.ceiling - metric.floor)


def _concerns(report: Report, findings: Sequence[Finding]) -> list[Concern]:
    by_place: dict[tuple[object, ...], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: (*RULES_BY_DIRECTNESS, None).index(finding.rule)):
        by_place.setdefault(_place(finding), []).append(finding)
    concerns = [
        Concern(same[0], report.metric_of(same[0]), tuple(f.rule for f in same if f.rule)) for same in by_place.values()
    ]
    return sorted(concerns, key=lambda c: (-round(severity_of(c.lead, c.metric), 9), len(c.lead.slice) or 99))
