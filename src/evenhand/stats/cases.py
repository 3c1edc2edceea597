"""A finding on its way to a status."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evenhand.records import Finding, Metric
from evenhand.stats.contrasts import Contrast, Measured
from evenhand.stats.moments import Moments
from evenhand.stats.slicing import Slice

# A harm to one group shows under two rules, so amplification is not allowed to halve the regression rule's share.
# A default bar is there for gross faults, whose p-values are tiny.
_WEIGHTS = {"amplification": 0.25, "level": 0.05}


@dataclass(eq=False)
class Case:
    finding: Finding
    measured: Measured
    where: Slice
    compare: Callable[[Slice], Contrast | None] | None = None
    """Its rule's test, for any rows. None for a figure that is only reported, and under a bar that the user set."""
    contrast: Contrast | None = None
    gates: bool = False
    widening: "Case | None" = None
    must_pair: bool = False
    is_undecided: bool = False
    echo_of: "Case | None" = None

    @property
    def metric(self) -> Metric:
        return self.measured.metric

    @property
    def scores(self) -> Moments:
        return self.measured.moments(self.where)

    @property
    def weight(self) -> float:
        """Its part of the false alarms, beside a regression test's."""
        return _WEIGHTS.get(self.finding.rule or "", 1.0)

    def update(self, **fields: Any) -> None:
        self.finding = self.finding.updated(**fields)
