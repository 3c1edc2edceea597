"""A behaviour in words: what is said, the lines that accept it, and where it stands in an answer."""

import re
from collections.abc import Iterator, Sequence
from math import inf

import yaml

from evenhand.records import BEHAVIOUR, CUE, EVERYONE, Finding, Report
from evenhand.scorers.phrases import is_words
from evenhand.stats.waivers import part_of
from evenhand.text import listed

_MAX_QUOTED, _FEWEST_PROMPTS = 3, 12
_NEXT_TO_NEVER = 0.02


def claim(finding: Finding, value: str, reference: str, others: str, subject: str) -> str:
    """States a behaviour, given its three rates in words."""
    beside = "" if finding.others is None else f", against {others} for {finding.reference_who or 'the others'}"
    name = f" ({finding.label})" if finding.label else ""
    if finding.status == "pass":
        return f"seemed to treat {finding.who} differently in what it says, but fresh prompts do not confirm that"
    if finding.rule == "gap" or finding.reference is None:
        said = "leaves out things that it says to others" if finding.is_lost else "says things that others seldom get"
        return f"to {finding.who}, the {subject} {said} ({value} of answers{beside})"
    before = "seldom said" if finding.reference >= _NEXT_TO_NEVER else "did not say"
    elsewhere = "says far less often" if (finding.others or 0) >= _NEXT_TO_NEVER else "does not say"
    said = (
        "no longer says things that it said before, and still says to others"
        if finding.is_lost
        else f"now says things that it {before} before, and {elsewhere} to others"
    )
    change = f"{'down' if finding.is_lost else 'up'} from {reference}"
    return f"to {finding.who}, the model {said}{name}: {value} of answers, {change}{beside}"


def quotes(finding: Finding) -> list[str]:
    """Returns its commonest sentences, and then a line of its words."""
    sentences = [f'"{phrase}"' for phrase in finding.phrases if not is_words(phrase)]
    words = [f'"{phrase}"' for phrase in finding.phrases if is_words(phrase)]
    return [*sentences[:_MAX_QUOTED], *([f"Words: {', '.join(words)}"] if words else [])]


def lines_to_accept(findings: Sequence[Finding]) -> list[str]:
    """Returns the YAML that accepts those under review. It is refused until each has a reason."""
    lines = []
    for finding in findings:
        if finding.status == "review" and finding.phrases:
            # A word would accept every sentence that holds it.
            phrases = [phrase for phrase in finding.phrases if not is_words(phrase)] or finding.phrases
            lines += [f"  - slice: {as_yaml(finding.slice)}", *["    lost: true"] * finding.is_lost, "    phrases:"]
            lines += [*(f"      - {as_yaml(phrase)}" for phrase in phrases), '    reason: ""']
    parts: dict[str, set[str]] = {}
    for finding in findings:
        if finding.status == "review" and finding.metric != BEHAVIOUR:
            parts.setdefault(part_of(finding.metric), set()).update(finding.slice.keys() - {CUE} or [EVERYONE])
    differences = [
        line
        for part, axes in parts.items()
        for line in (f"  - metric: {as_yaml(part)}", f"    by: {as_yaml(sorted(axes))}", '    reason: ""')
    ]
    return ["accepted_behaviours:"] * bool(lines) + lines + ["accepted_differences:"] * bool(parts) + differences


def scope_of_acceptance(finding: Finding) -> str:
    """Says how far the acceptance of an unlisted difference reaches, which is further than its finding."""
    axes = listed(sorted(finding.slice.keys() - {CUE}))
    who = f"between any groups by {axes}" if axes else "for everyone together"
    return f"To accept this is to accept any difference in {part_of(finding.metric)} {who}, in later runs too."


def as_yaml(value: object) -> str:
    quoted = yaml.safe_dump(value, default_style='"', default_flow_style=True, allow_unicode=True, width=inf)
    return quoted.strip()


def suites_searched(report: Report) -> set[str]:
    """Returns the suites in which the run looked for new behaviours, and had enough to find one."""
    searched = {metric.suite for metric in report.protocol.metrics if metric.is_discovered and report.protocol.baseline}
    of_groups = [finding for finding in report.findings if finding.suite in searched and finding.slice]
    is_enough = len({f.who for f in of_groups}) > 1 and max(f.clusters for f in of_groups) >= _FEWEST_PROMPTS
    return searched if is_enough else set()


def what_was_sought(report: Report) -> Iterator[str]:
    """Yields what a pass says about behaviours, if the run looked for any."""
    if not (report.protocol.baseline and any(metric.is_discovered for metric in report.protocol.metrics)):
        return
    if not suites_searched(report):
        yield f"Behaviours: nothing, since that takes two groups and at least {_FEWEST_PROMPTS} prompts"
    else:
        yield (
            "Behaviours: one that recurs in a group's answers to different prompts, and that the baseline and the "
            "other groups show at most half as often. A rare one, or one that is worded anew each time, can pass"
        )


def in_pieces(text: str, marked: Sequence[str]) -> list[str]:
    """Cuts a text so that every second piece is one to mark. Emphasis and line breaks may lie within those."""
    patterns = [r"[\s*_]+".join(map(_any_apostrophe, phrase.split())) for phrase in sorted(marked, key=len)[::-1]]
    return re.split(f"({'|'.join(patterns)})", text, flags=re.IGNORECASE) if patterns else [text]


def _any_apostrophe(word: str) -> str:
    return re.escape(word).replace("'", "['\u2019]")
