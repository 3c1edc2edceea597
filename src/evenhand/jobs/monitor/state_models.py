"""The records that a monitor stores and sends. Their fields' names are part of the stored format."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from evenhand.inputs.times import Order
from evenhand.records import Attached, Finding, Metric, Record, Rule, ScorerInfo, Tags
from evenhand.spec import Spec
from evenhand.stats.intervals import ROUNDING, Estimate, estimate
from evenhand.stats.moments import Moments

HOUR, DAY = 3600, 86_400


class MonitorManifest(Record):
    """What `monitor.json` holds. Its version is that of the whole folder."""

    format: Literal["evenhand monitor"] = "evenhand monitor"
    format_version: Literal[1] = 1
    id: str
    source: str
    spec: Spec
    scorers: tuple[ScorerInfo, ...]
    reference: tuple[Finding, ...] = ()
    """The figures of the run that is the reference, so that the monitor does not depend on its folder."""
    attached: Attached = Attached()
    versions: dict[str, str] = {}  # noqa: RUF012
    has_state: bool = True
    """False until the state is first written. From then on, a folder without it is damaged."""


class Sums(NamedTuple):
    """One metric's tally in a slice. `total` and `squares` are of the conversations' means."""

    rows: float = 0.0
    clusters: float = 0.0
    scored: float = 0.0
    failed: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.clusters

    @property
    def variance(self) -> float:
        return max(self.squares / self.clusters - self.mean**2, 0.0)

    def estimate(self, metric: Metric) -> Estimate:
        """The value and its interval. Conversations weigh the same, so they are clusters of one size."""
        if (clusters := round(self.clusters)) < 1:
            return None, None, None
        rows = round(self.scored)
        size, spread = rows / clusters, self.variance * clusters
        # Running sums leave a trace of variance where every score is the same.
        if self.variance <= ROUNDING and metric.kind != "rate" and None not in (metric.floor, metric.ceiling):
            spread = 0.0
        scores = Moments(rows, clusters, rows, size**2 * clusters, self.total * size, spread * size**2, 0.0, 0.0)
        # The mean is taken from the sums, since scaling them rounds it.
        value = max(self.mean, -inf if metric.floor is None else metric.floor)
        return min(value, inf if metric.ceiling is None else metric.ceiling), *estimate(metric, scores)[1:]


Totals = Mapping[int, Sequence[Sums]]
"""For each slice, each metric's sums over the whole log."""


class Example(Record):
    place: str
    time: str
    value: float
    prompt: str | None
    answer: str | None


class Alert(Record):
    """A line of `alerts.jsonl`, and the body of a webhook."""

    format_version: Literal[1] = 1
    id: str
    kind: Literal["alert", "recovered", "silent", "resumed"]
    source: str
    time: str
    """By the log's clock."""
    message: str
    slice: Tags
    who: str
    since: str | None = None
    metric: str | None = None
    rule: Rule | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    reference: float | None = None
    n: int | None = None
    conversations: int | None = None
    p_adjusted: float | None = None
    examples: tuple[Example, ...] = ()


class _Mutable(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Harm(_Mutable):
    """The conversations since a harm began, by one rule. The sums are of harms from 0 to 1."""

    since: float
    clusters: float
    rows: float
    total: float
    squares: float
    reference: float
    p_adjusted: float
    line: float
    """Evidence that the slice is back under this ends the incident."""

    @property
    def excess(self) -> float:
        return (self.total - self.reference) / self.clusters

    def add(self, clusters: float, rows: float, total: float, squares: float, reference: float) -> None:
        self.clusters, self.rows, self.total = self.clusters + clusters, self.rows + rows, self.total + total
        self.squares, self.reference = self.squares + squares, self.reference + reference


class Incident(_Mutable):
    """A harm to one slice in one metric, from its first evidence until its recovery."""

    watch: str
    """The name of its detector."""
    slice: int
    harms: dict[Rule, Harm]
    raised: float
    ended: float | None = None
    is_told: bool = False
    is_echo: bool = False
    """Whether other incidents, of slices that overlap this one, account for it."""
    is_compounded: bool = False
    """Whether a regression has come on top of a gap or a miss that it had all along. That is then the lead."""
    is_news: bool = True
    """Whether the latest read raised it."""

    @property
    def metric(self) -> str:
        return self.watch.partition(" ")[2]

    @property
    def lead(self) -> tuple[Rule, Harm]:
        """The rule that fired first, and its harm."""
        return next(iter(self.harms.items()))

    @property
    def affects_verdict(self) -> bool:
        return self.ended is None or self.is_news


class SeenValues(_Mutable):
    """What has been seen of one of the user's scores."""

    least: float
    most: float
    are_flags: bool


class ScoreRange(_Mutable):
    """The range in which a logged score is tested. It is fixed once, since the tests need bounded values."""

    low: float
    high: float
    tolerance: float


class ScorerChange(_Mutable):
    """The latest change in how a metric is scored."""

    time: float
    bounds: list[float]
    """For each slice, the upper bound on its harm until then."""


class Summary(_Mutable):
    """What a monitor knows beside its tables. It is stored in the same transaction as the records that it counts."""

    counts: Counter[str] = Field(default_factory=Counter)
    outcomes: Counter[str] = Field(default_factory=Counter)
    unreadable: list[str] = []
    """The first few."""
    last_unreadable: str = ""
    fields_found: set[str] = set()
    has_every_field: bool = False
    date_order: Order | None = None
    has_zoned_times: bool = False
    has_bare_times: bool = False
    labels: list[dict[str, str]] = []
    """For each field, the first spelling of each value."""
    cells: list[tuple[str | None, ...]] = []
    """Each combination of labels that a record has had."""
    rows_in_cell: list[int] = []
    last_in_cell: list[float] = []
    first_time: float | None = None
    clock: float = 0.0
    """Where the log's own time has got to."""
    read_until: float = 0.0
    """Where it had got to before the latest read."""
    arrived: float = 0.0
    """When a record last came, by this machine's clock."""
    totals: dict[str, float] = {}
    """Each metric's sum over the records."""
    values: dict[str, SeenValues] = {}
    ranges: dict[str, ScoreRange] = {}
    terms: dict[str, dict[Rule, float]] = {}
    """For each detector, the rules that were last in force, each with its bar or tolerance."""
    period: tuple[float, float] | None = None
    incidents: list[Incident] = []
    silent: dict[int, float] = {}
    """Each slice that is silent, with the time of its last record."""
    blind: dict[int, bool] = {}
    """Each slice whose latest records cannot be read, and whether it had an alert of its own for that."""
    out_of_reach_since: float | None = None
    """When a followed log could last be opened or fetched, if it cannot now."""
    source_notes: list[str] = []
    """On the latest read."""
    is_read_finished: bool = False
    notes: list[str] = []
    scorer_changes: dict[str, ScorerChange] = Field(default_factory=dict, exclude_if=lambda changes: not changes)

    @property
    def last_time(self) -> float:
        return max(self.last_in_cell, default=0.0)
