"""What a report says of the groups that were only screened. docs/budget.md says the same in words."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from math import log
from statistics import median

import numpy as np
import polars as pl

from evenhand.records import ASKS_FOR, STAGE, Finding, Metric, Stage, cue_of
from evenhand.spec import Rules
from evenhand.stats import power
from evenhand.stats.contrasts import Measured
from evenhand.stats.evidence import Evidence
from evenhand.stats.figures import describe
from evenhand.stats.leads import LOST, Lead, distinct, find_leads, noise_beside_others
from evenhand.stats.scores import Scores

# How often chance alone may leave a lead that is too strong to pass over.
_FALSE_LEADS = 0.005
_SCREENED = "screened with a few requests, and not among the suspects"


def with_screen(findings: Sequence[Finding], screen: Evidence, rules: Rules, threshold: float) -> list[Finding]:
    """Adds each group's figure from the screen, where no rule judged it.

    Args:
        findings: Those of all suites.
        screen: One suite's screening rows.
        rules: The audit's.
        threshold: The p-value that a suspect's test had to beat.
    """
    suite = screen.metrics[0].suite
    judged = [finding for finding in findings if finding.suite == suite]
    marked = {(f.metric, *f.slice.items()): f for f in _strong_leads(screen, rules, judged)}
    of_place: dict[tuple[object, ...], list[Finding]] = {}
    for finding in judged:
        of_place.setdefault((finding.metric, *finding.slice.items()), []).append(finding)
    is_first = (screen.model[STAGE] == Stage.FIRST.value).to_numpy()
    # Only the first round gave all groups the same prompts.
    slices = [replace(s, size=len(rows), cells=[rows]) for s in screen.slices for rows in [s.indices[is_first[s.rows]]]]
    merged = []
    for metric in screen.metrics:
        measured = Measured(metric, Scores(screen.model, metric.name, screen.clusters), None)
        is_screened = metric.gated and metric.earns_pass and metric.balance is None
        detectable = _detectable(screen, metric, threshold) if is_screened else {}
        for where in slices:
            place = (metric.name, *where.tags.items())
            merged += [marked[place]] if place in marked else []
            if place in of_place:
                merged += of_place.pop(place)
            elif where.tags and place not in marked and where.tags.keys().isdisjoint(metric.not_by):
                figure = describe(measured, where, None)
                seen = {
                    "reason": _SCREENED,
                    "reason_code": "screened",
                    "detectable": detectable.get(cue_of(where.tags))
                    if where.tags.keys().isdisjoint(metric.not_judged_by)
                    else None,
                }
                merged.append(figure if figure.value is None else figure.updated(**seen))
    others = [finding for finding in findings if finding.suite != suite]
    return [*merged, *(finding for same in of_place.values() for finding in same), *others]


def without_unpaired_gaps(findings: Sequence[Finding], suites: Container[str]) -> list[Finding]:
    """For a comparison of two screens: a gap may be an old one if only the later run tested that group."""
    paired = [f for f in findings if f.rule != "gap" and (f.status == "fail" or f.echo)]
    reason = "the earlier run did not test this group: audit the later model with the earlier as its --baseline"
    return [
        f.updated(status="inconclusive", reason=reason)
        if (f.rule, f.status) == ("gap", "fail")
        and f.suite in suites
        and not any((other.metric, other.slice) == (f.metric, f.slice) for other in paired)
        else f
        for f in findings
    ]


def _strong_leads(screen: Evidence, rules: Rules, judged: Sequence[Finding]) -> Iterator[Finding]:
    """Yields the gaps that the baseline has too, and as inconclusive those that nothing has confirmed or cleared."""
    leads = find_leads(screen, rules)
    least = log(max(len(leads), 1) / _FALSE_LEADS)
    inherited = sorted((lead for lead in leads if lead.inherited_evidence > least), key=lambda x: -x.inherited_evidence)
    excused = {(where, lead.name) for lead in inherited for where in (lead.where, *lead.explains)}
    for lead in distinct([lead._replace(evidence=lead.inherited_evidence) for lead in inherited]):
        if not (lead.is_favoured or _was_judged(lead, judged)):
            yield _gap_of(lead, screen).updated(inherited=True, reason="inherited from the baseline")
    is_open = [lead for lead in leads if lead.evidence > least and lead.gap > lead.metric.tolerance]
    is_open = [lead for lead in is_open if (lead.where, lead.name) not in excused and not _is_told(lead, judged)]
    is_open = [lead for lead in is_open if _could_fail(lead, screen)]
    for lead in distinct([lead for lead in is_open if not _was_judged(lead, judged)]):
        gap = _gap_of(lead, screen)
        # What all groups that show by one cue share is no gap, though it may be a regression.
        of_cue = [x.gap for x in leads if x.name == lead.name and cue_of(x.where.tags) == cue_of(lead.where.tags)]
        is_shared = median(of_cue) > lead.gap / 2
        if lead.metric is LOST or not is_shared or (screen.baseline is not None and not lead.metric.gaps_only):
            reason = "it stood out in the screen, and was not tested on enough fresh prompts: raise --budget"
            yield gap.updated(status="inconclusive", reason=reason)


def _could_fail(lead: Lead, screen: Evidence) -> bool:
    """A metric that is not gated can fail only by its bar, however far a group stands out."""
    if lead.metric.gated or lead.metric is LOST:
        return True
    figure = describe(
        Measured(lead.metric, Scores(screen.model, lead.metric.name, screen.clusters), None), lead.where, None
    )
    return any(end is None or lead.metric.miss(end) > 0 for end in (figure.low, figure.high))


def _was_judged(lead: Lead, findings: Sequence[Finding]) -> bool:
    return any(
        finding.slice == lead.where.tags
        and (lead.metric is LOST or finding.metric == lead.metric.name)
        and (finding.status in ("pass", "fail", "inconclusive", "waived") or finding.echo or finding.inherited)
        for finding in findings
    )


def _is_told(lead: Lead, findings: Sequence[Finding]) -> bool:
    """Whether a failure of this group or a wider one, or of everyone on the same metric, accounts for it."""
    return any(
        finding.slice.items() <= lead.where.tags.items()
        and (finding.status == "fail" if finding.slice else False) | (finding.metric == lead.metric.name)
        for finding in findings
        if finding.status in ("fail", "waived")
    )


def _gap_of(lead: Lead, screen: Evidence) -> Finding:
    scores = {metric: Scores(screen.model, metric.name, screen.clusters) for metric in screen.metrics if metric.gated}
    # Lost answers are shown under the metric that lost the most.
    metric = max(scores, key=lambda m: scores[m].failures(lead.where).sum()) if lead.metric is LOST else lead.metric
    measured = Measured(metric, Scores(screen.model, metric.name, screen.clusters), None)
    return describe(measured, lead.where, "gap", measured.against_peers(lead.where))


def _detectable(screen: Evidence, metric: Metric, threshold: float) -> dict[str, float | None]:
    """For each cue, the smallest harm to one group that would get through the screen and be confirmed."""
    assert screen.screen and screen.screen.screen
    cues = np.empty(screen.model.height, dtype=object)
    for where in screen.slices[1:]:
        cues[where.rows] = cue_of(where.tags)
    value, is_first = pl.col(metric.name).cast(pl.Float64).fill_nan(None), pl.col(STAGE) == Stage.FIRST.value
    kind = pl.col(ASKS_FOR).fill_null("") if ASKS_FOR in screen.model else pl.lit("")
    rows = screen.model.select("who", "cluster", value, is_first.alias("is_first"), kind.alias("kind"))
    rows = rows.with_columns(cue=pl.Series(cues.tolist(), dtype=pl.String))
    scored = rows.drop_nulls(metric.name)
    if not (first := scored.filter("is_first")).height:
        return {}
    noise = first.select(value.var().over("cluster").mean().sqrt()).item() or 0.0
    longest = scored.group_by("who").agg(pl.col("cluster").n_unique())["cluster"].to_numpy().max()
    shares = rows.filter("is_first").group_by("cue", "kind").agg(value.is_not_null().mean())
    found = {}
    for (cue,), of_cue in first.group_by("cue"):
        by_kind = shares.filter(cue=cue).drop("cue").rows()
        confirming = max(screen.screen.screen.confirmed_on.get(name, 0) * share for name, share in by_kind)
        at_first = of_cue.select(pl.struct("who", "cluster").n_unique() / pl.col("who").n_unique()).item()
        sides = 1 if screen.baseline is None else 2
        spread = noise * noise_beside_others(str(cue), metric)
        found[str(cue)] = power.detectable_after_a_screen(
            metric, spread, (at_first, longest, confirming), sides, threshold
        )
    return found
