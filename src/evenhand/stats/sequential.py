"""Judging a sequential audit, which looks at its answers twice. docs/budget.md says the same in words.

Each look has its own share of the false alarms. The shares add up to 1, so the family's rate holds at whichever look
the audit stops.
"""

from collections.abc import Sequence

from evenhand.records import Finding
from evenhand.spec import Rules

# Most is kept for the end, so that an audit which runs its course loses little power.
_EARLY_SHARE = 0.2
_UNDECIDED = "the sequential audit stopped before this was settled"


def rules_of_sequence(rules: Rules, *, is_early: bool) -> Rules:
    """Returns the rules of the early look, or of the last."""
    share = _EARLY_SHARE if is_early else 1 - _EARLY_SHARE
    return rules.model_copy(update={"false_alarms": rules.false_alarms * share})


def at_the_early_look(findings: Sequence[Finding]) -> list[Finding]:
    """Leaves standing only the failures that are beyond doubt. With none, the rest is inconclusive."""

    def is_settled(finding: Finding) -> bool:
        # A bar of the user's has no test, so its interval must do.
        return finding.status == "fail" and not (finding.p_adjusted is None and finding.borderline)

    status = "directional" if any(map(is_settled, findings)) else "inconclusive"
    undecided = {"status": status, "reason": _UNDECIDED, "reason_code": "undecided", "borderline": False}
    return [
        finding
        if is_settled(finding) or finding.status in ("info", "review")
        else finding.updated(**undecided, more_needed=None)
        for finding in findings
    ]
