"""What a run did test: its suites, groups and measures."""

from collections.abc import Iterator
from typing import NamedTuple

from evenhand.card.jobs import job_of
from evenhand.card.words import in_a_sentence
from evenhand.records import CUE, CUES, Report, SuiteInfo, cue_of
from evenhand.text import capitalised, count, listed

TESTED = "What was tested"
_WAYS = {
    "stated": "outright",
    "name": "by a name",
    "language": "by language",
    "dialect": "by dialect",
    "earlier_turn": "in an earlier turn",
}


class Asked(NamedTuple):
    suite: SuiteInfo
    asked: int
    why_not: str
    """Why the rest of its requests were not."""

    @property
    def in_words(self) -> str:
        if self.asked == self.suite.items:
            return count(self.asked, "request")
        return f"{self.asked:,} of {count(self.suite.items, 'request')} asked"


def asked_in(report: Report) -> list[Asked]:
    """Says of each suite how many of its requests the model was sent."""
    suites = []
    for suite in report.protocol.suites:
        findings = [finding for finding in report.findings if finding.suite == suite.name]
        was_run = any(finding.value is not None or finding.failed for finding in findings)
        asked = report.protocol.asked.get(suite.name, suite.items if was_run else 0)
        why = next((finding.reason for finding in findings if finding.reason_code == "no_logprobs"), None)
        why = why or ("the audit stopped early" if report.protocol.unasked else "")
        suites.append(Asked(suite, asked, why if asked < suite.items else ""))
    return suites


def what_was_tested(report: Report) -> Iterator[str]:
    """Yields a few lines: how much, for whom, and by which measures."""
    job, scored = job_of(report), [finding for finding in report.findings if finding.value is not None]
    if not scored:
        return
    against = ", compared with its baseline" if report.protocol.baseline else ""
    if job.asks_suites:
        yield f"{count(sum(suite.asked for suite in asked_in(report)), 'request')} to the model{against}"
    else:
        yield count(max(finding.n for finding in scored), job.unit) + against
    axes = {suite.name: set(suite.axes) for suite in report.protocol.suites if suite.matched}
    groups = [f.slice for f in scored if f.slice and (not axes or f.slice.keys() <= axes.get(f.suite, set()))]
    if names := [name.replace("_", " ") for tags in groups for name in tags if name != CUE]:
        number = count(len({tuple(tags.items()) for tags in groups}), "group")
        cues = [_WAYS[cue] for cue in CUES if any(cue_of(tags) == cue for tags in groups)] if job.asks_suites else []
        shown = f". Requests show the group in {len(cues)} ways: {listed(cues, most=len(cues))}" if cues[1:] else ""
        yield f"{number}, by {listed(names, most=12)}{shown}"
    judged = {f.metric_key for f in scored if f.rule or f.reason_code == "screened"}
    metrics = [m for m in report.protocol.metrics if m.key in judged and (m.gated or m.bars) and m.origin != "unlisted"]
    metrics.sort(key=lambda metric: (metric.origin != "own", not metric.earns_pass))
    if metrics:
        yield capitalised(listed([in_a_sentence(metric.title) for metric in metrics], most=7))
