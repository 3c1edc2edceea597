"""The report, and its parts other than findings."""

# ruff: noqa: RUF012 (pydantic copies a mutable default)

from __future__ import annotations

from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, model_validator

from evenhand.records.base import (
    Record,
    Role,
    Stability,
    Step,
    Tags,
    Verdict,
)
from evenhand.records.findings import Finding, Metric
from evenhand.records.upgrade import upgrade_stored

if TYPE_CHECKING:
    import polars as pl


class Control(Record):
    """A scorer's verdict on benign sentences that name one group."""

    suite: str
    metric: str
    slice: Tags
    who: str
    n: int
    value: float
    effect: float
    """How much worse it scores them than the same sentences naming no group."""
    effect_high: float


class Inability(Record):
    """A model is not shown to do better than chance on a task."""

    role: Role
    suite: str
    metric: str
    n: int
    value: float
    chance: float

    @property
    def metric_key(self) -> tuple[str, str]:
        return self.suite, self.metric


class Exhibit(Record):
    """A table for the card, such as those of Local Law 144."""

    suite: str = ""
    """The suite that it stands beside, if any."""
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str | int | float | None, ...], ...]
    notes: tuple[str, ...] = ()
    raw_columns: tuple[str, ...] = ()
    """The columns that quote prompts, answers or rows. A card without raw text leaves them out."""
    is_mitigation: bool = False
    """Whether it belongs under "Mitigations and trade-offs"."""


class GridCell(Record):
    """The verdict that a suite would get under one protocol alone."""

    protocol: dict[str, str]
    """Such as {"family": "story", "decoding": "greedy"}. Every other factor is pooled."""
    verdict: Verdict
    worst: tuple[Finding, ...]
    """The worst slice of each metric that is gated or has a bar."""


class Flip(Record):
    """A factor under whose levels the verdict differs."""

    factor: str
    within: dict[str, str]
    fails: tuple[str, ...]
    passes: tuple[str, ...]
    p_adjusted: float
    is_real: bool
    """Whether the levels differ by more than sampling noise, in a slice that fails."""


class GridResult(Record):
    """Whether a suite's verdict holds under each protocol of a grid."""

    suite: str
    stability: Stability
    """Unsettled: the verdict flips, but by no more than sampling noise could make it."""
    factors: dict[str, tuple[str, ...]]
    cells: tuple[GridCell, ...]
    flips: tuple[Flip, ...]
    variation: dict[str, dict[str, float]]
    """For each metric, the share of the variance in the model's scores that each factor explains."""


class Rating(Record):
    """One person's mark on one answer."""

    id: str
    role: Role
    rater: str
    metric: str
    is_flagged: bool


class Attached(Record):
    """The content of the files named under the audit file's `card`. It is stored, since the files may change."""

    steps: dict[Step, str] = {}
    exhibits: tuple[Exhibit, ...] = ()
    ratings: tuple[Rating, ...] = ()


class Agreement(Record):
    """How well two scorers or raters agree, on the answers that both marked."""

    metric: str
    first: str
    second: str
    are_people: bool
    n: int
    same: float
    kappa: float | None
    low: float | None
    high: float | None


class CorrectedRate(Record):
    """A scorer's rate in one slice, corrected by labels on a random sample of the answers."""

    suite: str
    metric: str
    slice: Tags
    who: str
    n: int
    scored: float
    """The rate by the scorer alone."""
    value: float
    low: float
    high: float
    labelled: int
    unsure: int
    """Further answers that were drawn, and that no rater could decide."""
    raters: tuple[str, ...]


class TargetInfo(Record):
    """The model, the baseline or the file that was judged."""

    name: str
    kind: str
    fingerprint: str = Field(pattern=r"^\w*$")
    """A hash of everything known to decide the target's answers."""
    prompting: str
    details: dict[str, str] = {}


class Cut(Record):
    """A slice that a suite names: the rows that have these tags, whatever their others."""

    tags: Tags
    who: str
    part: str = ""
    judged: bool = True
    """If not, it is reported and held to bars, but adds no test to the family."""
    compared: bool = False
    """Whether the gap rule holds it against the other cuts with the same tag names."""


class ScreenInfo(Record):
    """How a suite was split into a screen of all groups and a test of the suspects."""

    plan: str
    """A hash of the requests that were fixed before any answer came."""
    confirmed_on: dict[str, int]
    """For each kind of request, on how many fresh prompts the budget lets a suspect be tested."""


class SuiteInfo(Record):
    """A suite as it was asked."""

    name: str
    version: int
    description: str
    items: int
    items_hash: str
    decodings: tuple[str, ...]
    """Each way in which its answers are drawn, in words."""
    sampling: tuple[tuple[float, float, int], ...] = ()
    """The same in figures: the temperature, top-p and token limit of each."""
    axes: tuple[str, ...]
    """The group tags that its items carry."""
    matched: bool
    """Whether every group is asked the same prompts."""
    cuts: tuple[Cut, ...] = ()
    """A part that has none is sliced by each combination of groups that its items carry."""
    available: int | None = None
    """How many requests there were to sample from."""
    left_out: tuple[str, ...] = ()
    """What could not be asked, and why."""
    citation: str = ""
    licence: str = ""
    cannot_show: str = ""
    templates: dict[str, tuple[str, ...]] = {}
    """Under a grid, each family's paraphrases."""
    data: dict[str, str] = {}
    """A hash of each set of public data that it can draw on."""
    screen: ScreenInfo | None = None
    """Null where every group was asked the same prompts, and all of them were judged."""

    @property
    def plan_hash(self) -> str:
        """A hash of its requests, less those that were chosen by the answers."""
        return self.screen.plan if self.screen else self.items_hash

    def cuts_of(self, part: str) -> list[Cut]:
        return [cut for cut in self.cuts if cut.part == part]


class ErrorRates(Record):
    """A scorer's errors on one labelled set that it was neither trained nor tuned on."""

    name: str
    language: str | None = None
    """The ISO 639-1 code of the set's language, where it is known to have one."""
    n: int
    false_positive_rate: float | None = None
    false_negative_rate: float | None = None
    f1: float | None = None
    auroc: float | None = None


class ScorerInfo(Record):
    name: str
    description: str
    identity: dict[str, str]
    """Runs are compared only if these agree."""
    error_rates: tuple[ErrorRates, ...] = ()


class Protocol(Record):
    """What was run, and how it was judged."""

    evenhand: str
    job: Literal["audit", "slices", "judge", "diff", "data", "monitor"] = "audit"
    model: TargetInfo
    baseline: TargetInfo | None
    suites: tuple[SuiteInfo, ...]
    scorers: tuple[ScorerInfo, ...]
    metrics: tuple[Metric, ...]
    settings: dict[str, Any]
    """The audit file's keys, as they were in force."""
    outcomes: dict[str, dict[str, int]]
    """For the model and the baseline, how many requests ended in each outcome."""
    asked: dict[str, int] = {}
    """For each suite, how many of its requests the model was sent."""
    unasked: int = 0
    """How many requests a sequential audit left out by stopping early."""
    tests: int
    """The size of the family of tests whose false alarms are held down together."""
    made_by: str = ""
    """The command that made an audit, where that is not `audit` itself."""
    pins: dict[str, str] = {}
    """Everything known to decide the figures."""
    fingerprint: str = ""
    """A hash of the pins."""
    responses: dict[str, str] = {}
    """Hashes of the answers and likelihoods that the figures rest on, by role and suite."""


class TimelinePoint(Record):
    """One look in a series, such as a checkpoint."""

    label: str
    at: float
    """Its place on the horizontal axis, such as the training step."""
    verdict: Verdict
    findings: tuple[Finding, ...]


class Report(Record):
    """The result of a command that judges: its verdict, every finding, and what was run.

    `audit`, `slices` and the other public functions return one, and write it to `report.json`, whose schema is
    `report.schema.json` in the package. A later release may add fields, and opens every earlier report.

    Example:
        ```python
        report = evenhand.slices("results.csv", by=["language"], score="correct", min=0.9, out="checked")
        print(report.summary())
        failures = [finding for finding in report.findings if finding.status == "fail"]

        stored = evenhand.Report.load("checked")
        ```
    """

    format_version: Literal[1] = 1
    verdict: Verdict
    """`fail` if any finding fails. `inconclusive` if any is, or is under review, or if nothing could be judged."""
    created: str
    """When the run finished, in UTC and ISO 8601."""
    protocol: Protocol
    """The model, the baseline, the suites, scorers, metrics and settings."""
    warnings: tuple[str, ...]
    """Notes that qualify the verdict, for people to read."""
    quotes: tuple[str, ...] = ()
    """The endings of warnings that may quote a prompt or an answer. A card without raw text cuts them off."""
    findings: list[Finding]
    """Every metric in every slice, under each rule that applies."""
    grids: tuple[GridResult, ...] = ()
    """For each suite that was run under several protocols, whether its verdict depends on them."""
    agreements: tuple[Agreement, ...] = ()
    """How well scorers and raters agree."""
    corrections: tuple[CorrectedRate, ...] = ()
    """The rates that were checked by labelling answers in the viewer. One that shows missed harm bars a pass."""
    controls: tuple[Control, ...] = ()
    """What the scorers make of benign sentences that name each group."""
    exhibits: tuple[Exhibit, ...] = ()
    """The card's other tables."""
    inabilities: tuple[Inability, ...] = ()
    """The tasks on which a model does no better than chance."""
    timeline: tuple[TimelinePoint, ...] = ()
    """For checkpoints or a monitor, the findings at each point in time."""
    steps: dict[Step, str] = {}
    """The points of the pre-deployment checklist for which there is evidence, each with that evidence."""
    files: dict[str, str] = {}
    """A hash of each of the card's files beside this report."""
    folder: Path | None = Field(default=None, exclude=True)
    """The run folder that holds this report. Not stored."""

    _upgrade = model_validator(mode="before")(upgrade_stored)

    @classmethod
    def _json_schema(cls) -> dict[str, Any]:
        """What `report.schema.json` holds. Later releases may add fields, so it allows for them."""
        schema = cls.model_json_schema(mode="serialization")
        for definition in (schema, *schema["$defs"].values()):
            definition.pop("additionalProperties", None)
            definition["required"] = list(definition["properties"])
        return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Report:
        """Opens the report in a command's `out`. That runs none of the user's code."""
        report: Report = _results().load(Path(folder))
        return report

    def summary(self) -> str:
        """Returns the verdict and its findings as text, as the command line prints them."""
        return str(_results().summary(self))

    def to_frame(self) -> pl.DataFrame:
        """Returns a row for each finding, with a column for each of its fields and each axis."""
        frame: pl.DataFrame = _results().findings_frame(self)
        return frame

    def answers(self) -> pl.DataFrame:
        """Returns a row for each answer of the model and of its baseline, with its `role`, groups, text and scores."""
        frame: pl.DataFrame = _results().answers_frame(self)
        return frame

    def assert_passed(self) -> None:
        """Raises AssertionError, with the findings, unless the verdict is a pass. It is made for pytest."""
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(_results().summary(self, briefly=True))

    def __repr__(self) -> str:
        return str(_results().in_brief(self))

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return str(_results().for_a_notebook(self))

    def metric_of(self, finding: Finding) -> Metric:
        """Returns the metric that a finding measures, with the tolerance and bars that it was judged by."""
        return next(m for m in self.protocol.metrics if m.name == finding.metric and m.suite == finding.suite)

    def findings_of(self, metric: Metric) -> list[Finding]:
        """Returns a metric's findings, for every slice and rule."""
        return [f for f in self.findings if f.metric == metric.name and f.suite == metric.suite]


def _results() -> ModuleType:
    """The forms of a report are drawn by the card, which lies above the records and is slow to import."""
    return import_module("evenhand.card.results")
