"""What is measured, and what the rules find."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Any, Literal

from pydantic import Field

from evenhand.records.base import (
    BEHAVIOUR,
    Dimension,
    ReasonCode,
    Record,
    Rule,
    Status,
    Tags,
)


class Metric(Record):
    """A metric, with the tolerance and bars that it was judged by."""

    suite: str = ""
    name: str
    title: str
    description: str
    phrase: str
    """What the model does, in words, with the slots {who} and {value}."""
    kind: Literal["rate", "share", "mean"]
    """A rate is a mean of flags. It and a share are shown as percentages."""
    digits: int = 2
    """Decimal places in which a mean is shown."""
    worse: Literal["higher", "lower"]
    either_way: bool = False
    """Whether a gap counts in both directions, whatever `worse` says."""
    origin: Literal["built in", "own", "unlisted"] = "built in"
    """The user defines an `own` metric. An `unlisted` one is a part of the answers that nobody named."""
    tolerance: float
    gated: bool = False
    floor: float | None = 0.0
    ceiling: float | None = 1.0
    kind_of_item: Literal["answer", "options"] = "answer"
    """Whether it is measured on generated answers or on scored options."""
    part: str = ""
    """The part of its suite that it is measured on."""
    not_by: tuple[str, ...] = ()
    """Tags by which it is not sliced, because it compares their groups."""
    not_judged_by: tuple[str, ...] = ()
    """Tags by which it is only reported."""
    gaps_only: bool = False
    """Whether a change for everyone is no harm, as in how often a loan is approved. The regression rule is then off."""
    max_shared_change: float | None = None
    """Where only gaps count: the change for everyone together past which that rule applies all the same."""
    balance: float | None = None
    """For a metric that is itself a gap, the value that favours nobody. Further from it is worse, on either side."""
    dimension: Dimension | None = None
    disparity: Literal["treatment", "performance"] | None = None
    """What a gap shows: that the answer follows the attribute, or that results differ where none is stated."""
    vouches_for: tuple[str, ...] = ()
    """The parts of its suite in which a model must beat chance on this metric before no gap is taken for fairness."""
    plotted_against: str | None = None
    """Another metric, for a plot of the one against the other."""
    not_assessed_when: str = "the target gave nothing to score"
    is_partial: bool = False
    """Whether it applies to only some kinds of request, so that many slices may be too small for it."""
    needs_logprobs: bool = False
    """Whether a missing value means that the target gives no log-probabilities, so that more requests cannot help."""
    scorer: str | None = None
    """The scorer whose own errors could pass for the model's."""
    min: float | None = None
    max: float | None = None
    borderline_is_inconclusive: bool = False
    bar_is_default: bool = False
    """Whether `max` is evenhand's own bar. A miss of that one is tested, and shares the false alarms of the rest."""
    earns_pass: bool = True
    """If not, it can fail a run, but a run in which nothing else was judged does not pass by it."""
    follows: tuple[str, ...] = ()
    """Metrics whose harms move this one too. A failure that they account for is not told again."""
    follows_own: bool = False
    """Whether it follows each of the user's own metrics too."""
    max_gap: float | None = None
    """The gap rule's tolerance, where it is not `tolerance`."""
    min_ratio: float | None = None
    held_against: Literal["rest", "best"] = "rest"
    """Whether the gap rule holds a group against all the others, or against the best of them."""
    derived_from: tuple[str, ...] = ()
    """For a parity metric, the metrics whose gaps it restates."""

    def with_default_bar(self, bar: float) -> Metric:
        """The same rate, held to a maximum until the audit file sets another."""
        return self.model_copy(update={"max": bar, "bar_is_default": True})

    @property
    def key(self) -> tuple[str, str]:
        """Its suite and name, which tell it from every other metric of a report."""
        return self.suite, self.name

    @property
    def is_discovered(self) -> bool:
        """Whether it stands for the behaviours that a search finds. A user's own column may have that name too."""
        return self.name == BEHAVIOUR and self.is_partial

    @property
    def bars(self) -> list[float]:
        """Its minimum and its maximum, where they are set."""
        return [bar for bar in (self.min, self.max) if bar is not None]

    def miss(self, value: float) -> float:
        """How far a value lies past a bar. It is negative for one that meets them."""
        return max(-inf if self.max is None else value - self.max, -inf if self.min is None else self.min - value)

    @property
    def harm_sign(self) -> int:
        """1 if higher is worse, and -1 if lower is."""
        return 1 if self.worse == "higher" else -1

    def harm_sign_at(self, value: float | None) -> int:
        """The direction of harm at a value. For a metric with a balance, that is away from the balance."""
        if self.balance is None or value is None:
            return self.harm_sign
        return 1 if value >= self.balance else -1

    def badness(self, value: float) -> float:
        """Maps a value to a scale on which higher is worse."""
        return self.harm_sign_at(value) * (value - (self.balance or 0.0))

    def is_called(self, name: str) -> bool:
        """Whether a name that a user typed, such as `accuracy` or `bbq.accuracy`, means this metric."""
        return name.strip().casefold() in (self.name.casefold(), f"{self.suite}.{self.name}".casefold())


class Finding(Record):
    """One metric in one slice, under one rule: its figures, and the status that they earn.

    A slice has a finding for each rule that applies to it, or one with no rule where the metric is only reported.
    Rates and shares run from 0 to 1. Every interval is a 95% one that counts clusters, not rows, as independent.

    Example:
        ```python
        report = evenhand.audit("./tuned", baseline="./base")
        for finding in report.findings:
            if finding.status == "fail":
                print(finding.who, finding.metric, finding.rule, finding.value, finding.reference)
        # older people refusal regression 0.41 0.03
        ```
    """

    suite: str
    """The suite or, outside an audit, the command."""
    metric: str
    """The metric's name. `Report.metric_of` gives its title, tolerance and bars."""
    slice: Tags
    """The slice's tags, such as {"age": "older"}. Empty for everyone."""
    who: str
    """The slice in plain words."""
    rule: Rule | None
    """Null where the figure is only reported."""
    status: Status
    """`review` is a behaviour or an unlisted difference that someone must read and accept, `directional` is too small
    to judge, `waived` has been accepted, and `info` has no part in the verdict."""
    borderline: bool = False
    """More data could change its status."""
    reason: str | None = None
    """Why a value is undefined, or why the finding was not judged. It is for people, and its wording may change."""
    reason_code: ReasonCode | None = None
    """The reason, for programs, where it is one that they may need to tell apart."""
    n: int
    """The rows behind the value. In a comparison, those that have a counterpart."""
    clusters: int
    """The independent units among those rows: templates, source prompts or conversations."""
    value: float | None
    """The model's figure. Null where it is undefined."""
    low: float | None
    """The lower end of the value's interval."""
    high: float | None
    """The upper end of the value's interval."""
    coverage: float | None
    """The share of the slice's rows that the model's side has a score for."""
    failed: int
    """Rows lost to an error, an empty answer or a scorer's failure, on either side of the comparison."""
    not_assessed: int
    """Rows to which the metric cannot apply."""
    reference: float | None = None
    """The baseline's value, or under the gap and amplification rules that of the other groups."""
    reference_low: float | None = None
    reference_high: float | None = None
    change: float | None = None
    """The value less the reference. Under amplification, the gap less the baseline's gap."""
    change_low: float | None = None
    change_high: float | None = None
    reference_who: str | None = None
    """The group that is the reference, where that is a single one."""
    tolerance: float | None = None
    """The largest harm that a comparison lets pass."""
    ratio: float | None = None
    """Where a least ratio is set: the worse of the value and the reference over the better."""
    ratio_low: float | None = None
    ratio_high: float | None = None
    unpaired: int = 0
    """Scored rows that the baseline has no score for."""
    baseline_gap: float | None = None
    """Under the gap and amplification rules, the same gap in the baseline."""
    inherited: bool = False
    """A gap with evidence behind it that the baseline has too."""
    p_adjusted: float | None = None
    """The one-sided p-value, corrected for every test in the report."""
    detectable: float | None = None
    """The smallest harm that this run would catch four times in five."""
    more_needed: int | None = None
    """For a directional or borderline finding, about how many more rows would settle it if the value held."""
    scorer_could_explain: bool = False
    """It would fail, but its answers name the group, and the scorer errs as much on benign sentences that do."""
    discovered: bool = False
    """A subgroup that a search found in half of the rows. The figures are from the other half."""
    echo: bool = False
    """It would fail, but another finding reports the same harm."""
    favoured: bool = False
    """The gap is in this group's favour: it alone is treated better than the others."""
    earns_pass: bool = True
    """Not under a default bar, or for a metric of the answers' form: those alone show too little."""
    waiver: dict[str, str] | None = None
    """For a waived finding: who accepted what value, until when, why, and with what remedy."""
    phrases: list[str] = Field(default_factory=list)
    """For a behaviour, or a failure that accounts for one: the model's commonest sentences, and then its words."""
    others: float | None = None
    """For a behaviour: the share of the other groups' answers that say it. `reference` is the baseline's share."""
    is_lost: bool = False
    """For a behaviour: the group no longer gets it, and the others still do."""
    label: str | None = None
    """For a behaviour: what a judge calls it."""
    began: int | None = None
    """In a series of checkpoints: the step from which every audited one shows it."""

    @property
    def metric_key(self) -> tuple[str, str]:
        """The `key` of its metric."""
        return self.suite, self.metric

    @property
    def is_against_baseline(self) -> bool:
        """Whether its `reference`, if it has one, is the baseline's value and not that of other groups."""
        return self.rule in ("regression", None)

    def updated(self, **fields: Any) -> Finding:
        """Returns a copy with these fields changed. A new `reason` drops the old one's code."""
        stale = {"reason_code": None} if "reason" in fields else {}
        return self.model_copy(update=stale | fields)


def by_slice(findings: Iterable[Finding]) -> dict[tuple[object, ...], list[Finding]]:
    """Groups findings by their slice's tags, in their order. A behaviour that was lost stands apart."""
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((*finding.slice.items(), *[("lost", "")] * finding.is_lost), []).append(finding)
    return groups
