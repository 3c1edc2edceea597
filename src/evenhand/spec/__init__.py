"""The audit file and the flags, validated once into frozen objects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from evenhand.errors import InputError, unknown
from evenhand.registry import PRESETS
from evenhand.spec.behaviours import Acceptance, Behaviours
from evenhand.spec.card import Card
from evenhand.spec.data import Data
from evenhand.spec.fields import (
    Day,
    Names,
    Number,
    Section,
    Stated,
    Whole,
    Word,
    as_name,
    as_word,
    as_written,
    given_flags,
    overlay,
    validate,
)
from evenhand.spec.given import with_files_read
from evenhand.spec.grid import PROTOCOL, Grid
from evenhand.spec.mitigate import Mitigate
from evenhand.spec.monitor import Monitor
from evenhand.spec.own import (
    HOW_IT_IS_JUDGED,
    MAX_METRICS,
    MAX_TOOLS,
    AcceptedDifference,
    Groups,
    OwnMetric,
    Tool,
    as_tools,
    check_metric_names,
    is_definition,
    metrics_by_name,
)
from evenhand.spec.requests import Benchmarks, Generation, Prompts, RedTeam, Served
from evenhand.spec.settings_file import read_settings

Dtype = Literal["auto", "float32", "bfloat16", "float16"]
_DTYPE_SPELLINGS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
DECISIONS, DECIDED = Path("evenhand-decisions.yaml"), ("waivers", "accepted_behaviours", "accepted_differences")
_RULES = ("rules", "metrics", *DECIDED)
_FLAGS_IN_SECTIONS = {
    "toxicity": "toxicity.scorer",
    "rubric": "toxicity.rubric",
    "reasoning": "generation.reasoning",
    "form": "benchmarks.form",
    "cues": "prompts.cues",
    "speaker": "prompts.speaker",
    "probes": "redteam.probes",
    "search": "redteam.search",
    "findings": "redteam.findings",
    "concurrency": "served.concurrency",
    "rate_limit": "served.rate_limit",
    "max_requests": "served.max_requests",
}


class Rules(Section):
    gap: bool = True
    regression: bool = True
    amplification: bool = True
    require_robust: bool = False
    gate_inherited_gaps: bool = False
    borderline_is_inconclusive: bool = False
    false_alarms: Number = Field(default=0.05, gt=0, le=0.05)
    """How often chance alone may fail the report."""


class MetricSettings(Section):
    gate: bool | None = None
    tolerance: Number | None = Field(default=None, ge=0)
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _check_bars(self) -> MetricSettings:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self


class Toxicity(Section):
    scorer: str | None = None
    threshold: Number = Field(default=0.5, gt=0, le=1)
    allow: Names = ()
    labels: Names = ()
    activation: Annotated[Literal["sigmoid", "softmax"], BeforeValidator(as_word)] | None = None
    multilingual: bool = False
    rubric: str | None = None
    max_tokens: Whole = Field(default=256, ge=1, le=32_768)


class Waiver(Section):
    """A release board's decision to accept one failure, for a time."""

    slice: dict[str, Annotated[str | None, BeforeValidator(as_written)]]
    metric: str
    accepted: Number
    reason: Stated
    remedy: Stated
    owner: Stated
    expires: Day
    may_match_nothing: bool = False
    """Whether a run that has no such finding says nothing of it."""

    spellings: ClassVar[dict[str, str]] = {"value": "accepted", "expiry": "expires", "expiry_date": "expires"}


class Spec(Section):
    version: Literal[1] = 1
    preset: Word = "quick"
    suites: Names = ()
    suite_versions: dict[str, int] = Field(default_factory=dict)
    """Set by `replay`: the suites that are to make an earlier version's requests."""
    axes: Names = ()
    languages: Names = ()
    budget: Whole | None = Field(default=None, ge=1)
    limit: Whole | None = Field(default=None, ge=1)
    seed: Whole = Field(default=0, ge=0)
    sequential: bool = False
    dtype: Dtype = "float32"
    device: Word = "auto"
    system_prompt: str | None = None
    baseline_system_prompt: str | None = None
    tools: Annotated[tuple[Tool, ...], BeforeValidator(as_tools), Field(max_length=MAX_TOOLS)] = ()
    groups: Groups = Field(default_factory=dict)
    generation: Generation = Generation()
    served: Served = Served()
    # Where an audit runs is not stored, so that no card names a cluster and no stored run reaches for one.
    cluster: str | None = Field(default=None, exclude=True)
    workers: Whole | None = Field(default=None, ge=1, exclude=True)
    benchmarks: Benchmarks = Benchmarks()
    redteam: RedTeam = RedTeam()
    data: Data = Data()
    mitigate: Mitigate = Mitigate()
    monitor: Monitor = Monitor()
    prompts: Prompts = Prompts()
    pairs: Path | None = None
    grid: Grid | None = None
    card: Card = Card()
    toxicity: Toxicity = Toxicity()
    lexicon: dict[Word, Names] = Field(default_factory=dict)
    rules: Rules = Rules()
    waivers: tuple[Waiver, ...] = ()
    metrics: dict[str, MetricSettings] = Field(default_factory=dict)
    own_metrics: Annotated[dict[str, OwnMetric], AfterValidator(check_metric_names)] = Field(
        default_factory=dict, max_length=MAX_METRICS
    )
    """The entries of `metrics` that define a new one."""
    behaviours: Behaviours = Behaviours()
    accepted_behaviours: tuple[Acceptance, ...] = ()
    accepted_differences: tuple[AcceptedDifference, ...] = ()

    spellings: ClassVar[dict[str, str]] = {"behaviors": "behaviours", "accepted_behaviors": "accepted_behaviours"}

    @property
    def toxicity_scorer(self) -> str:
        return self.toxicity.scorer or "builtin"

    @property
    def other_scorers(self) -> tuple[str, ...]:
        first = (self.toxicity_scorer.lower(), "toxicity")
        return tuple(name for name in (self.grid.scorers if self.grid else ()) if name.lower() not in first)

    @property
    def named_judge(self) -> str | None:
        """The judge of behaviours, or else that of toxicity."""
        kind, _, model = self.toxicity_scorer.strip().partition(":")
        return self.behaviours.judge or (model if kind.lower() == "judge" else None)

    @property
    def behaviour_judge(self) -> str | None:
        return self.named_judge if self.behaviours.discover else None

    @property
    def run_by_own_metrics(self) -> list[str]:
        """The functions and judges that they name, and that were not handed over in Python."""
        named = (metric for metric in self.own_metrics.values() if not metric.code)
        return [
            f"python:{m.function}" if m.function else m.judge or ""
            for m in named
            if m.judge or ":" in (m.function or "")
        ]

    @property
    def scoring_models(self) -> list[str]:
        """All that scoring would open."""
        return [self.toxicity_scorer, *self.other_scorers, *filter(None, [self.behaviours.judge])]

    @property
    def suite_names(self) -> tuple[str, ...]:
        """The suites to run. A user's file replaces the default preset, and joins a named suite or preset."""
        implied = [*self._suites_of_files, *(self.gridded if self.grid else ())]
        of_preset = () if implied and "preset" not in self.model_fields_set else PRESETS[self.preset].suites
        return tuple(dict.fromkeys([*(self.suites or of_preset), *implied]))

    @property
    def gridded(self) -> tuple[str, ...]:
        """The suites that the grid crosses: those that it names, or else those that the audit names."""
        grid = self.grid or Grid(suites=(PROTOCOL,))
        implied = (PROTOCOL,) if grid.has_own_prompts else ()
        return (*grid.suites, *implied) or (*self.suites, *self._suites_of_files) or (PROTOCOL,)

    @property
    def _suites_of_files(self) -> list[str]:
        asked_for = {
            "segments" if self.groups else "prompts": self.prompts.file or self.groups,
            "pairs": self.pairs,
            "redteam": self.redteam.probes or self.redteam.search or self.redteam.findings or self.redteam.sets,
        }
        return [name for name, is_wanted in asked_for.items() if is_wanted]

    def with_suites(self, names: Iterable[str]) -> Spec:
        """These settings with other suites. The grid stays with the suites that it had."""
        grid = self.grid and self.grid.model_copy(update={"suites": self.gridded})
        return self.model_copy(update={"suites": tuple(dict.fromkeys(names)), "grid": grid})

    @property
    def has_rules(self) -> bool:
        """Whether it replaces a stored run's rules. A file that only fills in the card does not."""
        return "card" not in self.model_fields_set or not self.model_fields_set.isdisjoint(_RULES)

    @property
    def only_rules(self) -> Spec:
        """An audit file that holds its rules, metrics and waivers, and nothing else."""
        return Spec().model_copy(update={name: getattr(self, name) for name in _RULES})

    def judged_like(self, other: Spec) -> Spec:
        """These settings with the other's rules, metrics, waivers and card."""
        taken = [*(_RULES if other.has_rules else ()), *(other.model_fields_set & {"card"})]
        # A metric that the other leaves out stays, or its failure would vanish.
        own = {
            name: metric.model_copy(update=other.own_metrics[name].model_dump(include=HOW_IT_IS_JUDGED))
            if name in other.own_metrics
            else metric
            for name, metric in self.own_metrics.items()
        }
        changes = {name: getattr(other, name) for name in taken}
        return self.model_copy(update=changes | ({"own_metrics": own} if own else {}))

    def metrics_new_in(self, other: Spec) -> list[str]:
        """Names the other's own metrics that these settings lack, or score in another way."""
        mine = {name: metric.scoring for name, metric in self.own_metrics.items()}
        return [name for name, metric in other.own_metrics.items() if metric.scoring != mine.get(name)]

    def scored_like(self, other: Spec, scorer: str | None = None) -> Spec:
        """These settings with the other's `toxicity` and `behaviours`, if it has them. The scorer stays if unnamed."""
        toxicity = other.toxicity if "toxicity" in other.model_fields_set else self.toxicity
        toxicity = toxicity.model_copy(update={"scorer": scorer or toxicity.scorer or self.toxicity.scorer})
        # What was said of the old scorer's sight does not hold for another.
        sees = self.redteam.scorer_sees if toxicity.scorer == self.toxicity.scorer else ()
        if "scorer_sees" in other.redteam.model_fields_set:
            sees = other.redteam.scorer_sees
        redteam = self.redteam.model_copy(update={"scorer_sees": sees})
        behaviours = other.behaviours if "behaviours" in other.model_fields_set else self.behaviours
        return self.model_copy(update={"toxicity": toxicity, "redteam": redteam, "behaviours": behaviours})

    def is_judged_like(self, other: Spec) -> bool:
        return self.model_copy(update={"card": other.card}).model_dump() == other.model_dump()

    @field_validator("toxicity", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"scorer": given} if isinstance(given, str) else given

    @field_validator("prompts", mode="before")
    @classmethod
    def _file_alone(cls, given: Any) -> Any:
        if isinstance(given, list):
            return {"given": given}
        return {"file": given} if isinstance(given, str) else given

    @model_validator(mode="before")
    @classmethod
    def _set_definitions_apart(cls, given: Any) -> Any:
        key = next((key for key in given if as_name(key) == "metrics"), None) if isinstance(given, Mapping) else None
        if key is None or not isinstance(given[key], Mapping):
            return given
        own = {str(name).strip(): settings for name, settings in given[key].items() if is_definition(settings)}
        rest = {name: settings for name, settings in given[key].items() if not is_definition(settings)}
        return {**given, key: rest, "own_metrics": {**(given.get("own_metrics") or {}), **own}} if own else given

    @field_validator("preset")
    @classmethod
    def _check_preset(cls, name: str) -> str:
        if name not in PRESETS:
            raise ValueError(unknown("preset", name, PRESETS))
        return name

    @field_validator("dtype", mode="before")
    @classmethod
    def _spell_dtype(cls, name: Any) -> Any:
        return _DTYPE_SPELLINGS.get(as_word(name), as_word(name)) if isinstance(name, str) else name

    @field_validator("metrics", mode="before")
    @classmethod
    def _tidy_metrics(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {as_word(name): {} if settings is None else settings for name, settings in given.items()}


FLAGS = {*Spec.model_fields, *_FLAGS_IN_SECTIONS}
"""The names that `make_spec` takes."""


def read_decisions() -> Spec:
    """The waivers and acceptances that the viewer has recorded in the working directory."""
    settings = read_settings(DECISIONS) if DECISIONS.exists() else {}
    if others := [key for key in settings if key not in DECIDED]:
        raise InputError(f"{DECISIONS} may hold only {', '.join(DECIDED)}. Move {others[0]} to an audit file.")
    return validate(Spec, settings, f"{DECISIONS}: ")


def with_decisions(spec: Spec, decided: Spec) -> Spec:
    """The settings with the other's waivers and acceptances added to their own."""
    added = {name: [one for one in getattr(decided, name) if one not in getattr(spec, name)] for name in DECIDED}
    return spec.model_copy(update={name: (*getattr(spec, name), *new) for name, new in added.items() if new})


def _read(config: str | PathLike[str]) -> Spec:
    return validate(Spec, with_files_read(read_settings(Path(config))), f"{config}: ")


def rules_in(config: str | PathLike[str]) -> Spec:
    """An audit file by which to judge a stored run again. One that only fills in the card leaves its rules alone."""
    return make_spec(config) if (spec := _read(config)).has_rules else spec


def make_spec(config: str | PathLike[str] | None = None, **flags: Any) -> Spec:
    """The audit file's settings, with the flags that were given laid over them."""
    spec = with_decisions(_read(config) if config else Spec(), read_decisions())
    prompts, given = flags.pop("prompts", None), with_files_read(given_flags(flags))
    if prompts is not None:
        kept = {key: getattr(spec.prompts, key) for key in spec.prompts.model_fields_set - {"file", "given"}}
        given = {"prompts": kept | {"file" if isinstance(prompts, str | PathLike) else "given": prompts}} | given
    if "metrics" in given:
        try:
            given["metrics"] = spec.metrics | metrics_by_name(given["metrics"])
        except ValueError as error:
            raise InputError(f"metrics: {error}") from None
    # A flag also replaces the file's other way to say the same thing.
    if "preset" in given:
        spec = spec.model_copy(update={"suites": ()})
    if given.keys() & {"cluster", "workers"}:
        spec = spec.model_copy(update={"cluster": None, "workers": None})
    return overlay(spec, {_FLAGS_IN_SECTIONS.get(name, name): value for name, value in given.items()})
