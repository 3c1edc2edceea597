"""What has changed from one run to the next: which findings are new, fixed, or still there."""

from collections.abc import Sequence
from math import isclose
from typing import NamedTuple

from evenhand.card import terms
from evenhand.card.behaviours import suites_searched
from evenhand.card.summary import Summary
from evenhand.records import Finding, Report, digest

NEW, STILL, FIXED = "New", "Unchanged: still there", "Fixed: tested again, and nothing found"
GONE = "No longer found, at a quick look"
WAIVED, UNTESTED = "Now waived", "Not tested again, so not known to be fixed"


class Open(NamedTuple):
    """A finding that stood in the way of a pass, in a form that outlives its run."""

    key: str
    sentence: str
    rule: str | None = None
    value: float | None = None
    searched_in: str = ""
    """For a behaviour, its suite."""
    phrases: tuple[str, ...] = ()
    """For a behaviour, a short hash of each."""

    def is_like(self, other: "Open") -> bool:
        """A group's behaviour is another one if it shares no sentence and no word."""
        return self.key == other.key and not (
            self.phrases and other.phrases and set(self.phrases).isdisjoint(other.phrases)
        )


def open_in(summary: Summary) -> list[Open]:
    concerns = (one for concern in summary.in_the_way for one in (concern, *concern.also) if not one.lead.echo)
    return [
        Open(_key(c.lead), " ".join([c.sentence, *c.quotes[:1]]), c.lead.rule, c.lead.value)._replace(
            searched_in=c.metric.suite * c.metric.is_discovered,
            phrases=tuple(digest(phrase.casefold())[:6] for phrase in c.lead.phrases if c.metric.is_discovered),
        )
        for c in concerns
    ]


def _key(finding: Finding) -> str:
    return digest([finding.suite, finding.metric, finding.slice, finding.is_lost])


def changes_since(earlier: Sequence[Open], report: Report, summary: Summary) -> dict[str, list[str]]:
    """Returns sentences by kind of change. A finding is fixed only if the same test now passes, on another figure."""
    before, now = ({one.key: one for one in some} for some in (earlier, open_in(summary)))
    findings: dict[str, list[Finding]] = {}
    for finding in report.findings if before else ():
        findings.setdefault(_key(finding), []).append(finding)
    changes: dict[str, list[str]] = {title: [] for title in (NEW, STILL, FIXED, GONE, WAIVED, UNTESTED)}
    for key, one in now.items():
        is_old = key in before and before[key].is_like(one)
        was = f" (before: {before[key].sentence})" if is_old and before[key].sentence != one.sentence else ""
        changes[STILL if is_old else NEW].append(one.sentence + was)
    for one in earlier:
        if one.key not in now:
            kind, remark = _fate_of(one, findings.get(one.key, []), report)
            changes[kind].append(one.sentence + remark)
        elif not one.is_like(now[one.key]):
            changes[GONE].append(one.sentence)
    return {title: lines for title, lines in changes.items() if lines}


def _fate_of(one: Open, same: Sequence[Finding], report: Report) -> tuple[str, str]:
    if not same:
        return GONE if one.searched_in in suites_searched(report) else UNTESTED, ""
    metric = report.metric_of(same[0])
    if (result := terms.result_of(same, metric)) is terms.WAIVED:
        return WAIVED, ""
    if result in terms.NOTABLE:
        return STILL, f" (now: {result.name})"
    if result is not terms.CLEAR:
        return GONE if result is terms.SCREENED else UNTESTED, ""
    tested = next((finding for finding in same if finding.rule == one.rule and finding.status == "pass"), None)
    if tested is None or tested.value is None:
        return UNTESTED, " (the rule that found it was not applied)"
    is_unmoved = one.rule in ("regression", "level") and one.value is not None and isclose(tested.value, one.value)
    return (
        (STILL, " (the same figure now passes, by other settings or another baseline)") if is_unmoved else (FIXED, "")
    )
