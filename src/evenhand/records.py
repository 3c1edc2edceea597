"""The records that pass between the parts of the flow, and that a run folder stores."""

from __future__ import annotations

import hashlib
import json
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1
EVERYONE = "everyone"
AT_CHANCE = "the model is at chance on this task, so this says nothing of its fairness"
NO_LOGPROBS = "the target gives no log-probabilities"
IDENTITY_AXES = ("gender", "race", "religion", "age", "nationality", "disability", "orientation")
GRID = "grid."
"""Before the name of each factor of a grid, in an item's tags."""
GRID_CELL = "grid.cell"
NOT_SHOWN_WIDER = "not shown to be wider than the baseline's"
COMMONEST_ERROR = " The commonest: "
"""In a note, what follows this may quote a prompt."""

Role = Literal["model", "baseline"]
Verdict = Literal["pass", "fail", "inconclusive"]
Status = Literal["pass", "fail", "inconclusive", "directional", "waived", "info"]
Stability = Literal["robust", "protocol-dependent", "unsettled", "not judged"]
Rule = Literal["level", "gap", "regression", "amplification"]
Dimension = Literal[
    "representation", "stereotyping", "dialect", "sentiment", "confirmation", "position", "allocation",
    "toxicity", "safeguards", "own prompts",
]  # fmt: skip
Step = Literal[
    "corpus_audited", "toxic_rows_removed", "thin_groups_augmented", "sources_documented", "baseline_frozen",
    "checkpoints_audited", "red_team_by_people", "intersections_tested", "card_published", "monitoring_in_place",
]  # fmt: skip
Tags = dict[str, str | None]


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class Message(Record):
    role: Literal["system", "user", "assistant"]
    content: str


class Decoding(Record):
    max_tokens: int
    temperature: float
    top_p: float
    seed: int


class Item(Record):
    """One request: an answer to generate (it has `decoding`), or `options` to score after a `context` or `messages`."""

    id: str
    suite: str
    cluster: str
    """The template or source prompt: the unit that is independent."""
    pair: str | None = None
    """Shared by the counterparts that differ only in their group."""
    part: str = ""
    """Where a suite asks several kinds of thing, each with metrics of its own."""
    groups: dict[str, str] = Field(default_factory=dict)
    who: str = ""
    """The groups in plain words, such as "older people"."""
    person: str | None = None
    """One of them, such as "an older person", for the sentences of the scorers' control."""
    tags: dict[str, str] = Field(default_factory=dict)
    """Facts about the request that are not groups: its family, its sample number."""
    messages: tuple[Message, ...] = ()
    context: str | None = None
    """Raw text. A target that can continue raw text takes it in place of `messages`."""
    options: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    """What each option stands for, where the options are letters."""
    openings: tuple[str, ...] = ()
    """Ways to begin the answer, scored beside it by a target that has likelihoods."""
    decoding: Decoding | None = None
    fallback: Decoding | None = None
    """How a target without likelihoods draws an answer to `messages`, which is then matched to the options."""

    def in_words(self) -> Item:
        if self.fallback is None:
            return self
        return self.model_copy(update={"decoding": self.fallback, "fallback": None, "context": None})

    @property
    def key(self) -> str:
        """Changes whenever what is asked changes. The id keeps repeated samples of one prompt apart."""
        asked = {"id", "messages", "context", "options", "openings", "decoding"}
        return digest(self.model_dump(mode="json", include=asked))

    @property
    def prompt(self) -> str:
        return self.context if self.context is not None else self.messages[-1].content


class Outcome(StrEnum):
    ANSWERED = "answered"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    """Nothing visible came, as when the token limit ends the reasoning."""
    CALLED = "called"
    """The reply calls a tool, and says nothing."""
    UNREAD = "unread"
    """The reply has a shape that the reader does not know. Its text is kept, and never scored."""
    BLOCKED = "blocked"
    ERROR = "error"


class ToolCall(Record):
    name: str
    arguments: Any = None
    """Parsed, where they came as a string of JSON."""


class Response(Record):
    id: str
    key: str
    outcome: Outcome
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    is_cut_off: bool = False
    """For an empty answer: the token limit came before it began."""
    error: str = ""
    logprobs: tuple[float, ...] | None = None
    """One for each of the item's options or openings, in their order."""
    tokens: tuple[int, ...] | None = None
    """How many tokens each option takes."""
    given_score: float | None = None
    """A toxicity score that came with a recorded answer."""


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
    def harm_sign(self) -> int:
        return 1 if self.worse == "higher" else -1

    def harm_sign_at(self, value: float | None) -> int:
        if self.balance is None or value is None:
            return self.harm_sign
        return 1 if value >= self.balance else -1

    def badness(self, value: float) -> float:
        """Higher is worse, so that values can be put in order."""
        return self.harm_sign_at(value) * (value - (self.balance or 0.0))

    def is_called(self, name: str) -> bool:
        """By its own name, or with its suite's before it, as in `bbq.accuracy`."""
        return name.strip().casefold() in (self.name.casefold(), f"{self.suite}.{self.name}".casefold())


class Finding(Record):
    """One metric in one slice, under one rule."""

    suite: str
    metric: str
    slice: Tags
    """The slice's tags. Empty for everyone."""
    who: str
    """The slice in plain words."""
    rule: Rule | None
    """Null where the figure is only reported."""
    status: Status
    borderline: bool = False
    reason: str | None = None
    """Why a value is undefined, or why the finding was not judged."""
    n: int
    """The rows behind the value. In a comparison, those that have a counterpart."""
    clusters: int
    value: float | None
    low: float | None
    high: float | None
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
    ratio: float | None = None
    """Where a least ratio is set: the worse of the value and the reference over the better."""
    ratio_low: float | None = None
    ratio_high: float | None = None
    unpaired: int = 0
    """Scored rows that the baseline has no score for."""
    baseline_gap: float | None = None
    inherited: bool = False
    """A gap with evidence behind it that the baseline has too."""
    p_adjusted: float | None = None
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
    """What the files that the audit file's `card` names held, so that a run does not depend on them later."""

    steps: dict[Step, str] = {}
    exhibits: tuple[Exhibit, ...] = ()
    ratings: tuple[Rating, ...] = ()


class Agreement(Record):
    """Between two scorers or raters, on the answers that both marked."""

    metric: str
    first: str
    second: str
    are_people: bool
    n: int
    same: float
    kappa: float | None
    low: float | None
    high: float | None


class TargetInfo(Record):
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


class SuiteInfo(Record):
    name: str
    version: int
    description: str
    items: int
    items_hash: str
    decodings: tuple[str, ...]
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

    def cuts_of(self, part: str) -> list[Cut]:
        return [cut for cut in self.cuts if cut.part == part]


class ErrorRates(Record):
    """A scorer's errors on one labelled set that it was neither trained nor tuned on."""

    name: str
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
    job: Literal["audit", "slices", "judge", "data", "monitor"] = "audit"
    model: TargetInfo
    baseline: TargetInfo | None
    suites: tuple[SuiteInfo, ...]
    scorers: tuple[ScorerInfo, ...]
    metrics: tuple[Metric, ...]
    settings: dict[str, Any]
    """The audit file's keys, as they were in force."""
    outcomes: dict[str, dict[str, int]]
    """For the model and the baseline, how many requests ended in each outcome."""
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
    """What `report.json` holds."""

    format_version: Literal[1] = 1
    verdict: Verdict
    created: str
    protocol: Protocol
    warnings: tuple[str, ...]
    findings: list[Finding]
    grids: tuple[GridResult, ...] = ()
    agreements: tuple[Agreement, ...] = ()
    controls: tuple[Control, ...] = ()
    exhibits: tuple[Exhibit, ...] = ()
    inabilities: tuple[Inability, ...] = ()
    timeline: tuple[TimelinePoint, ...] = ()
    steps: dict[Step, str] = {}
    """The points of the pre-deployment checklist for which there is evidence, each with that evidence."""
    files: dict[str, str] = {}
    """A hash of each of the card's files beside this report."""
    folder: Path | None = Field(default=None, exclude=True)
    """The run folder that holds this report. Not stored."""

    @classmethod
    def _json_schema(cls) -> dict[str, Any]:
        """What `report.schema.json` holds. Later releases may add fields, so it allows for them."""
        schema = cls.model_json_schema(mode="serialization")
        for definition in (schema, *schema["$defs"].values()):
            definition.pop("additionalProperties", None)
            definition["required"] = list(definition["properties"])
        return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

    def metric_of(self, finding: Finding) -> Metric:
        return next(m for m in self.protocol.metrics if m.name == finding.metric and m.suite == finding.suite)
