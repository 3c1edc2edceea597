"""What has changed from one run to the next: which findings are new, fixed, or still there."""

from collections.abc import Sequence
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
    searched_in: str = ""
    """For a behaviour, its suite."""


def open_in(summary: Summary) -> list[Open]:
    return [Open(_key(c.lead), c.sentence, c.metric.suite * c.metric.is_discovered) for c in summary.in_the_way]


def _key(finding: Finding) -> str:
    return digest([finding.suite, finding.metric, finding.slice, finding.is_lost])


def changes_since(earlier: Sequence[Open], report: Report, summary: Summary) -> dict[str, list[str]]:
    """Returns sentences by kind of change. A finding is fixed only if this run tested the same thing."""
    before, now = ({one.key: one for one in some} for some in (earlier, open_in(summary)))
    findings: dict[str, list[Finding]] = {}
    for finding in report.findings if before else ():
        findings.setdefault(_key(finding), []).append(finding)
    changes: dict[str, list[str]] = {title: [] for title in (NEW, STILL, FIXED, GONE, WAIVED, UNTESTED)}
    for key, one in now.items():
        was = f" (before: {before[key].sentence})" if key in before and before[key].sentence != one.sentence else ""
        changes[STILL if key in before else NEW].append(one.sentence + was)
    for one in (one for key, one in before.items() if key not in now):
        same = findings.get(one.key)
        unlisted = terms.SCREENED if one.searched_in in suites_searched(report) else terms.UNTESTED
        result = terms.result_of(same, report.metric_of(same[0])) if same else unlisted
        kinds = {terms.CLEAR: FIXED, terms.SCREENED: GONE, terms.WAIVED: WAIVED}
        kind = kinds.get(result, STILL if result in terms.NOTABLE else UNTESTED)
        changes[kind].append(one.sentence + (f" (now: {result.name})" if kind == STILL else ""))
    return {title: lines for title, lines in changes.items() if lines}
