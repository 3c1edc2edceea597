"""Failures that a release board has accepted, for a time."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from evenhand.records import CUE, EVERYONE, SEGMENT, Finding, Metric, Tags
from evenhand.spec import Waiver
from evenhand.spec.fields import as_name
from evenhand.spec.own import AcceptedDifference

_ROUNDING = 1e-9


def folded(tags: Tags) -> Tags:
    """The tags, whatever their case and the spaces around them."""
    return {name.strip().casefold(): value and value.strip().casefold() for name, value in tags.items()}


def covers(waiver: Waiver, finding: Finding) -> bool:
    names = (finding.metric.casefold(), f"{finding.suite}.{finding.metric}".casefold())
    return waiver.metric.strip().casefold() in names and folded(waiver.slice) == folded(finding.slice)


def _is_worse(value: float, accepted: float, sign: int, balance: float | None) -> bool:
    excess = sign * (value - accepted) if balance is None else abs(value - balance) - abs(accepted - balance)
    return excess > _ROUNDING


def accepts(waived: Finding, other: Finding, metric: Metric) -> bool:
    """Whether the value accepted for one finding covers that of another, which shows the same harm."""
    if not waived.waiver or other.value is None or other.metric != waived.metric:
        return False
    return not _is_worse(other.value, float(waived.waiver["accepted"]), metric.harm_sign, metric.balance)


def waive(finding: Finding, metric: Metric, waivers: Sequence[Waiver], today: date) -> Finding:
    """Applies the waivers to a failure. One holds through its last day, while the value is no worse than accepted."""
    if finding.status != "fail" or finding.value is None:
        return finding
    sign, value = metric.harm_sign, finding.value
    if finding.rule == "level":
        sign = -1 if metric.min is not None and finding.value < metric.min else 1
    for waiver in waivers:
        if not covers(waiver, finding):
            continue
        if waiver.expires < today:
            finding = finding.updated(reason=f"its waiver expired on {waiver.expires}", reason_code="waiver_expired")
        elif _is_worse(value, waiver.accepted, sign, None if finding.rule == "level" else metric.balance):
            reason = f"its waiver accepts {waiver.accepted:g}, and {value:.6g} is worse"
            finding = finding.updated(reason=reason)
        else:
            decision = {
                key: str(value) for key, value in waiver.model_dump(exclude={"slice", "may_match_nothing"}).items()
            }
            return finding.updated(status="waived", waiver=decision, reason=None)
    return finding


def accept(finding: Finding, accepted: Sequence[AcceptedDifference]) -> Finding:
    """Applies the acceptances to a gap. One holds for a part's every category, in each slice that has its axes."""
    axes = {as_name(axis.removeprefix(SEGMENT)) for axis in finding.slice.keys() - {CUE}} or {EVERYONE}
    for one in accepted if finding.status in ("fail", "inconclusive") or finding.inherited else ():
        if part_of(one.metric) == part_of(finding.metric) and (meant := axes & set(map(as_name, one.by))):
            # A combination has the gap of its accepted axis too, which need not be told again.
            status = "waived" if meant == axes and not finding.inherited else "info"
            settled = {"inherited": False, "borderline": False, "more_needed": None}
            return finding.updated(status=status, reason=f"accepted: {one.reason}", **settled)
    return finding


def part_of(metric: str) -> str:
    """The part of the answers that an unlisted metric is of, less any category."""
    return re.split(r"[=?]", metric.strip())[0]


def idle_waivers(waivers: Sequence[Waiver], findings: Sequence[Finding], where: str = "run") -> Iterator[str]:
    """Yields a warning for each waiver that covers no finding."""
    for waiver in waivers:
        if not waiver.may_match_nothing and not any(covers(waiver, finding) for finding in findings):
            yield f"The waiver for {waiver.metric} in {waiver.slice or 'everyone'} matches nothing in this {where}."
