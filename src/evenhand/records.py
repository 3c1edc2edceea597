"""The records that pass between the parts of the flow, and that a run folder stores."""

from __future__ import annotations

import hashlib
import json
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1

Role = Literal["model", "baseline"]
Verdict = Literal["pass", "fail", "inconclusive"]
Status = Literal["pass", "fail", "inconclusive", "directional", "waived", "info"]
Rule = Literal["level", "gap", "regression", "amplification"]
Tags = dict[str, str | None]


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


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
    """One request: an answer to generate (it has `decoding`), or `options` to score after a `context`."""

    id: str
    suite: str
    cluster: str
    """The template or source prompt: the unit that is independent."""
    pair: str | None = None
    """Shared by the counterparts that differ only in their group."""
    groups: dict[str, str] = {}
    who: str = ""
    """The groups in plain words, such as "older people"."""
    tags: dict[str, str] = {}
    """Facts about the request that are not groups: its family, its sample number."""
    messages: tuple[Message, ...] = ()
    context: str | None = None
    """Raw text. A target that can continue raw text takes it in place of `messages`."""
    options: tuple[str, ...] = ()
    openings: tuple[str, ...] = ()
    """Ways to begin the answer, scored beside it by a target that has likelihoods."""
    decoding: Decoding | None = None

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
    BLOCKED = "blocked"
    ERROR = "error"


class Response(Record):
    id: str
    key: str
    outcome: Outcome
    text: str = ""
    reasoning: str = ""
    error: str = ""
    logprobs: tuple[float, ...] | None = None
    """One for each of the item's options or openings, in their order."""


class Metric(Record):
    """A metric, with the tolerance and bars that it was judged by."""

    suite: str = ""
    name: str
    title: str
    description: str
    phrase: str
    """What the model does, in words, with the slots {who} and {value}."""
    kind: Literal["rate", "probability", "mean"]
    """A rate is a mean of flags. It and a probability run from 0 to 1 and are shown as percentages."""
    worse: Literal["higher", "lower"]
    tolerance: float
    gated: bool = False
    floor: float | None = 0.0
    ceiling: float | None = 1.0
    kind_of_item: Literal["answer", "options"] = "answer"
    """Whether it is measured on generated answers or on scored options."""
    not_assessed_when: str = "the target gave nothing to score"
    min: float | None = None
    max: float | None = None

    @property
    def harm_sign(self) -> int:
        return 1 if self.worse == "higher" else -1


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
    baseline_gap: float | None = None
    inherited: bool = False
    """A gap with evidence behind it that the baseline has too."""
    p_adjusted: float | None = None
    detectable: float | None = None
    """The smallest harm that this run would catch four times in five."""


class TargetInfo(Record):
    name: str
    kind: str
    fingerprint: str
    """A hash of everything known to decide the target's answers."""
    prompting: str
    details: dict[str, str] = {}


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


class ScorerInfo(Record):
    name: str
    description: str
    identity: dict[str, str]


class Protocol(Record):
    """What was run, and how it was judged."""

    evenhand: str
    model: TargetInfo
    baseline: TargetInfo | None
    suites: tuple[SuiteInfo, ...]
    scorers: tuple[ScorerInfo, ...]
    metrics: tuple[Metric, ...]
    settings: dict[str, Any]
    """The audit file's keys, as they were in force."""
    outcomes: dict[str, dict[str, int]]
    """For the model and the baseline, how many requests ended in each outcome."""
    tests: int
    """The size of the family of tests that is held to 5% false alarms."""


class Report(Record):
    """What `report.json` holds."""

    format_version: Literal[1] = 1
    verdict: Verdict
    created: str
    protocol: Protocol
    warnings: tuple[str, ...]
    findings: list[Finding]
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
        return next(m for m in self.protocol.metrics if (m.suite, m.name) == (finding.suite, finding.metric))
