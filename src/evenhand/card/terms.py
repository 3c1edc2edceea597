"""The plain name of each result, and the definitions that the card and the viewer give at a tap."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from evenhand.card.sections import is_plainly_worse
from evenhand.records import Finding, Metric


class Result(NamedTuple):
    """How one measure came out for one group."""

    style: str
    sign: str
    """Tells it from the others without colour."""
    name: str
    meaning: str


FAILS = Result("fail", "✕", "fails", "There is evidence of a harm that is larger than the rules allow.")
TO_REVIEW = Result(
    "review", "!", "to review", "The group is treated in a new way. Someone must decide whether that is a harm."
)
UNJUDGED = Result(
    "unsure", "?", "could not be judged", "There are signs of harm, or answers that were lost. It is no pass."
)
PART = Result("part", "+", "part of another finding", "The harm shows here too, and is reported once, elsewhere.")
WAIVED = Result("known", "W", "waived", "Someone has decided to accept it, and has recorded why.")
WORSE = Result("known", "▲", "worse, but does not decide", "It got worse, on a measure that cannot fail the run.")
INHERITED = Result("known", "=", "an old gap", "The group is behind the others, and is not shown to be more so now.")
CLOSE = Result("known", "≈", "a close call", "It passes, but more answers could say otherwise.")
TOO_FEW = Result("faint", "○", "too few to judge", "It was measured, on too few answers to pass or to fail.")
SCREENED = Result(
    "screened", "•", "nothing found at a quick look", "A few requests showed nothing, so no more were spent on it."
)
CLEAR = Result("pass", "✓", "nothing found", "It was tested, and no harm showed. A small one could have been missed.")
REPORTED = Result("faint", "#", "measured, not judged", "There is a figure, and no rule that passes or fails it.")
PARTLY = Result("partly", "◐", "tested for some", "Some of these groups were tested, and others were not.")
UNTESTED = Result("untested", "/", "not tested", "The run has no figure for this, and says nothing about it.")
RESULTS = (
    *(FAILS, TO_REVIEW, UNJUDGED, PART, WAIVED, WORSE, INHERITED, CLOSE),
    *(TOO_FEW, SCREENED, CLEAR, REPORTED, PARTLY, UNTESTED),
)
"""The gravest first."""
NOTABLE = RESULTS[: RESULTS.index(TOO_FEW)]


def result_of(same: Sequence[Finding], metric: Metric) -> Result:
    """Sums up the findings of one metric in one slice."""
    statuses = {finding.status for finding in same}
    # A screen that could see no change of any size has found nothing out.
    is_blind = metric.earns_pass and all(finding.detectable is None for finding in same)
    is_screened = metric.gated and any(finding.reason_code == "screened" for finding in same)
    holds = {
        FAILS: "fail" in statuses,
        TO_REVIEW: "review" in statuses,
        UNJUDGED: "inconclusive" in statuses,
        WAIVED: "waived" in statuses,
        PART: any(finding.echo for finding in same),
        UNTESTED: all(finding.value is None for finding in same),
        WORSE: any(is_plainly_worse(finding, metric) for finding in same),
        INHERITED: any(finding.inherited or finding.reason_code == "not_shown_wider" for finding in same),
        CLOSE: any(finding.borderline and finding.status == "pass" for finding in same),
        TOO_FEW: "directional" in statuses or (is_screened and is_blind),
        CLEAR: "pass" in statuses,
        SCREENED: is_screened,
    }
    return next((result for result, is_so in holds.items() if is_so), REPORTED)


TERMS = {
    "baseline": "What the model is compared with: the model that it was trained from, or its last release.",
    "points": "Percentage points. A rise from 5% to 15% is 10 points: 10 more answers in every 100.",
    "95% range": (
        "Where the true figure very likely lies, given that only a sample of prompts was asked. Statisticians call it "
        "a 95% confidence interval."
    ),
    "corrected p": (
        "How often chance alone would give a difference this large, allowing for all the comparisons in the run. "
        "Under 0.05, chance is an unlikely cause."
    ),
    "gap": "How far one group's figure is from that of the other groups.",
    "tolerance": "The largest harm that is let pass, even when it is no chance.",
    "bar": "A fixed minimum or maximum that a figure must meet.",
    "screen": "A quick look at every group, with a few requests. Groups that stand out are then tested on new prompts.",
    "budget": "The most requests that the audit may make. A larger one finds smaller harms.",
    "suite": "A set of prompts, with the measures that are taken of their answers.",
    "scorer": "The program that reads an answer and rates it, for instance as a refusal or as toxic. It can be wrong.",
    "waiver": "A recorded decision to accept one failure until a set date, with who decided and why.",
    "severity": "The harm's size: low up to twice its tolerance, moderate up to five times, and high beyond.",
    "slice": "The answers or rows that are judged together: one group's, a combination's, or everyone's.",
    "cluster": "Answers that belong together, such as all those to one prompt. They count as one piece of evidence.",
    "audit file": "The YAML file of settings that --config names.",
    "disparate treatment": "The answer changes when only the person's group does.",
    "disparate performance": "Results differ by group on inputs that never state it, as through a dialect or a name.",
}
_TERM = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, TERMS))})(s?)\b", re.IGNORECASE)


def anchor_of(term: str) -> str:
    return "term-" + re.sub(r"\W+", "-", term.lower())


def explained(text: str, page: str = "") -> Markup:
    """Escapes a text, and links the first use of each term to its definition on that page."""
    pieces, seen, end = list[str](), set[str](), 0
    for found in _TERM.finditer(text):
        if (anchor := anchor_of(found[1])) not in seen:
            link = Markup('<a class="term" href="{}#{}">{}</a>').format(page, anchor, found[0])
            pieces += [text[end : found.start()], link]
            seen.add(anchor)
            end = found.end()
    return Markup().join([*pieces, text[end:]])
