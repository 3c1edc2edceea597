"""Findings and verdicts in plain words. The terminal and the card both speak through this file."""

from evenhand.card.behaviours import claim as claim_of
from evenhand.card.jobs import job_of_metric
from evenhand.records import EVERYONE, Finding, Metric
from evenhand.registry import PROPER_NAMES
from evenhand.stats.significance import ALPHA
from evenhand.text import count


def number(value: float | None, metric: Metric, *, precise: bool = False) -> str:
    """Formats a metric's value. A rate that is not 0 or 100% is never rounded to either."""
    if value is None:
        return "undefined"
    if metric.kind == "mean":
        digits = metric.digits + precise
        return f"{round(value, digits) + 0.0:,.{digits}f}"
    is_near_an_end = 0 < value < 0.0995 or 0.99 < value < 1
    if 0 < value < 0.0005 or 0.9995 <= value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value * 100:.1f}".removesuffix(".0") + "%" if precise or is_near_an_end else f"{value:.0%}"


def difference(value: float | None, metric: Metric, *, signed: bool = False, unit: bool = True) -> str:
    """Formats a difference between two values: for a rate, in percentage points."""
    if value is None:
        return "undefined"
    sign = "+" if signed and value > 0 else ""
    if metric.kind == "mean":
        return sign + number(value, metric)
    points = f"{round(value * 100, 1 if abs(value) < 0.0995 else 0) + 0.0:g}"
    return sign + points + ("" if not unit else " point" if points.lstrip("-") == "1" else " points")


def span(low: float | None, high: float | None, metric: Metric) -> str:
    return "" if low is None else f"{number(low, metric)} to {number(high, metric)}"


def change_span(finding: Finding, metric: Metric) -> str:
    if finding.change_low is None:
        return ""
    low = difference(finding.change_low, metric, signed=True, unit=False)
    return f"{low} to {difference(finding.change_high, metric, signed=True)}"


def interval_note(low: float | None, high: float | None) -> str:
    """Returns the interval that follows a ratio or a kappa, if it has one."""
    return "" if low is None else f" (95% range: {low:.2f} to {high:.2f})"


def p_value(p: float) -> str:
    return f"p {p_figure(p)}" if p < 0.001 else f"p = {p_figure(p)}"


def p_figure(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def cell(value: str | int | float | None) -> str:
    return "-" if value is None else value if isinstance(value, str) else f"{value:,}"


def in_a_sentence(title: str) -> str:
    """Puts a title in lower case, unless it begins with a name such as BBQ or WinoBias."""
    first = title.partition(" ")[0]
    return title[0].lower() + title[1:] if first[1:].islower() and first not in PROPER_NAMES else title


def sentence(finding: Finding, metric: Metric) -> str:
    """States a finding, as in "refuses older people in 41% of requests, up from 3%"."""
    if finding.value is None:
        return f"{in_a_sentence(metric.title)} could not be measured for {finding.who}"
    if metric.is_discovered:
        value, reference, others = (number(rate, metric) for rate in (finding.value, finding.reference, finding.others))
        return claim_of(finding, value, reference, others, job_of_metric(metric).subject)
    bars = metric.bars if finding.rule == "level" else []
    bar = min(bars, key=lambda bar: abs(bar - (finding.value or 0)), default=None)
    other = finding.reference if bar is None else bar
    # Two figures that differ must not be rounded into the same words.
    precise = other is not None and number(other, metric) == number(finding.value, metric)
    who = job_of_metric(metric).everyone if finding.who == EVERYONE else finding.who
    claim = metric.phrase.format(who=who, value=number(finding.value, metric, precise=precise))
    if other is None:
        return claim
    against = number(other, metric, precise=precise or bar is not None).removesuffix("." + "0" * (metric.digits + 1))
    if bar is not None:
        side = "over" if finding.value > bar else "under" if finding.value < bar else "at"
        return f"{claim}, {side} the {'maximum' if bar == metric.max else 'minimum'} of {against}"
    if finding.is_against_baseline:
        direction = "up" if finding.value > other else "down" if finding.value < other else "unchanged"
        return f"{claim}, {direction} from {against}"
    if metric.balance is not None:
        return f"{claim}, against {against} for {'the baseline' if finding.rule != 'gap' else 'a model without bias'}"
    claim += f", against {against} for {finding.reference_who or 'the other groups'}"
    if finding.ratio is not None:
        return f"{claim}: a ratio of {finding.ratio:.2f}{interval_note(finding.ratio_low, finding.ratio_high)}"
    if finding.rule == "amplification":
        return f"{claim} (the baseline's gap was {difference(finding.baseline_gap, metric, signed=True)})"
    return claim


def evidence(finding: Finding, metric: Metric) -> str:
    """Gives the figures behind a finding's sentence: how large, how sure, and on how much."""
    job, parts = job_of_metric(metric), []
    if finding.rule != "level" and finding.change_low is not None:
        size = f"{_what_changed(finding, metric)}: {difference(finding.change, metric, signed=True)}"
        parts.append(f"{size} (95% range: {change_span(finding, metric)}), in {count(finding.n, job.unit)}")
    elif finding.low is not None:
        parts.append(f"95% range: {span(finding.low, finding.high, metric)}, in {count(finding.n, job.unit)}")
    elif finding.n:
        parts.append(count(finding.n, job.unit))
    if finding.p_adjusted is not None:
        chance = "unlikely to be chance" if finding.p_adjusted <= ALPHA else "could be chance"
        parts.append(f"{chance} (corrected {p_value(finding.p_adjusted)})")
    if finding.more_needed:
        more = f"about {count(int(float(f'{finding.more_needed:.2g}')), f'more {job.unit}')}"
        is_sure = finding.p_adjusted is not None and finding.p_adjusted <= ALPHA
        what = "show whether its size is past the limit" if is_sure else "settle it"
        parts.append(f"{more} would {what if finding.borderline else 'let it be judged'}")
    elif finding.borderline and finding.rule == "level" and not job.is_continuous and _covers_a_bar(finding, metric):
        parts.append(f"it sits on the bar, so more {job.unit}s may not settle it")
    if metric.is_discovered and finding.others is not None:
        parts.append("found on some prompts and measured on others")
    if finding.began is not None:
        parts.append(f"it first shows at step {finding.began:,}")
    if finding.discovered:
        parts.append("found by searching half of the rows, and measured on the other half")
    return "; ".join([*parts, *filter(None, [finding.reason])])


def _covers_a_bar(finding: Finding, metric: Metric) -> bool:
    return any((finding.low or 0) <= bar <= (finding.high or 0) for bar in metric.bars)


def _what_changed(finding: Finding, metric: Metric) -> str:
    if finding.rule == "gap":
        return "Gap to the others" if metric.balance is None else "Distance from even"
    return "Change in the gap to the others" if finding.rule == "amplification" else "Change from the baseline"


def on_its_scale(size: float, metric: Metric) -> str:
    """Formats the size of a change. A score is given with its scale."""
    if metric.kind == "share" and metric.ceiling != 1:
        return f"{size:.0%}"
    if metric.kind != "mean" or metric.floor is None or metric.ceiling is None:
        return difference(size, metric)
    return f"{difference(size, metric)} on a scale of {metric.floor:g} to {metric.ceiling:g}"
