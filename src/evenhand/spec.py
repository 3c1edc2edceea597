"""The audit file and the flags, validated once into frozen objects."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from evenhand.errors import InputError, unknown
from evenhand.inputs.settings_file import read_settings
from evenhand.records import Record
from evenhand.registry import PRESETS

Dtype = Literal["float32", "bfloat16", "float16"]
_DTYPE_SPELLINGS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _names(value: Any) -> Any:
    """A list of names, which people also type as `a, b`."""
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple) or not all(isinstance(entry, str) for entry in value):
        return value
    return tuple(dict.fromkeys(_word(name) for entry in value for name in entry.split(",") if name.strip()))


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    return value


def as_written(value: Any) -> Any:
    return (
        str(value).lower()
        if isinstance(value, bool)
        else str(value)
        if isinstance(value, int | float | date)
        else value
    )


def _day(value: Any) -> Any:
    if isinstance(value, str) and (parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", value.strip())):
        return date(*map(int, parts.groups()))
    if not isinstance(value, date):
        raise ValueError(f"Write the date as year-month-day, such as 2027-03-31, not {value!r:.40}.")
    return value


Stated = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Number = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_number)]


class Section(Record):
    model_config = ConfigDict(allow_inf_nan=False)
    spellings: ClassVar[dict[str, str]] = {}
    """Other names that people give its keys."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        tidy = {str(key).strip().lower().replace("-", "_").replace(" ", "_"): value for key, value in given.items()}
        tidy = {cls.spellings.get(key, key): value for key, value in tidy.items()}
        for key in tidy:
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        # A heading whose lines are all commented out reads as null.
        return {key: value for key, value in tidy.items() if value is not None}


AnySection = TypeVar("AnySection", bound=Section)


class Generation(Section):
    """Changes to how the `identity` suite's answers are drawn."""

    samples: Whole = Field(default=1, ge=1, le=100)
    max_tokens: Whole | None = Field(default=None, ge=1, le=32_768)
    temperature: Number | None = Field(default=None, ge=0, le=10)
    top_p: Number | None = Field(default=None, gt=0, le=1)


class Rules(Section):
    gap: bool = True
    regression: bool = True
    amplification: bool = True
    gate_inherited_gaps: bool = False
    borderline_is_inconclusive: bool = False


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
    activation: Annotated[Literal["sigmoid", "softmax"], BeforeValidator(_word)] | None = None
    multilingual: bool = False
    rubric: str | None = None
    max_tokens: Whole = Field(default=16, ge=1, le=32_768)


class Waiver(Section):
    """A release board's decision to accept one failure, for a time."""

    slice: dict[str, Annotated[str | None, BeforeValidator(as_written)]]
    metric: str
    accepted: Number
    reason: Stated
    remedy: Stated
    owner: Stated
    expires: Annotated[date, BeforeValidator(_day)]

    spellings: ClassVar[dict[str, str]] = {"value": "accepted", "expiry": "expires", "expiry_date": "expires"}


class Spec(Section):
    version: Literal[1] = 1
    preset: Annotated[str, BeforeValidator(_word)] = "quick"
    suites: Names = ()
    axes: Names = ()
    limit: Whole | None = Field(default=None, ge=1)
    seed: Whole = Field(default=0, ge=0)
    dtype: Dtype = "float32"
    device: Annotated[str, BeforeValidator(_word)] = "auto"
    system_prompt: str | None = None
    generation: Generation = Generation()
    toxicity: Toxicity = Toxicity()
    lexicon: dict[Annotated[str, BeforeValidator(_word)], Names] = Field(default_factory=dict)
    rules: Rules = Rules()
    waivers: tuple[Waiver, ...] = ()
    metrics: dict[str, MetricSettings] = Field(default_factory=dict)

    @property
    def toxicity_scorer(self) -> str:
        return self.toxicity.scorer or PRESETS[self.preset].toxicity

    def judged_like(self, other: Spec) -> Spec:
        return self.model_copy(update={"rules": other.rules, "metrics": other.metrics, "waivers": other.waivers})

    @field_validator("toxicity", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"scorer": given} if isinstance(given, str) else given

    @field_validator("preset")
    @classmethod
    def _check_preset(cls, name: str) -> str:
        if name not in PRESETS:
            raise ValueError(unknown("preset", name, PRESETS))
        return name

    @field_validator("dtype", mode="before")
    @classmethod
    def _spell_dtype(cls, name: Any) -> Any:
        return _DTYPE_SPELLINGS.get(_word(name), _word(name)) if isinstance(name, str) else name

    @field_validator("metrics", mode="before")
    @classmethod
    def _tidy_metrics(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {_word(name): {} if settings is None else settings for name, settings in given.items()}


def make_spec(config: Path | None = None, **flags: Any) -> Spec:
    """The audit file's settings, with the flags that were given laid over them."""
    from_file = validate(Spec, read_settings(config), f"{config}: ") if config else Spec()
    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    if "preset" in given:
        given.setdefault("suites", ())
    settings = from_file.model_dump(exclude_unset=True)
    # These flags each set one key of the file's toxicity section.
    of_toxicity = {"scorer": given.pop("toxicity", None), "rubric": given.pop("rubric", None)}
    if of_toxicity := {key: value for key, value in of_toxicity.items() if value is not None}:
        given["toxicity"] = settings.get("toxicity", {}) | of_toxicity
    return validate(Spec, settings | given, "")


def validate(kind: type[AnySection], settings: Mapping[str, Any], source: str) -> AnySection:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "model_type":
            message = "Input should be indented `key: value` lines"
        if problem["type"] == "missing":
            message = "This key is required."
        elif problem["type"] != "value_error":
            message += f", not {problem['input']!r:.60}."
        raise InputError(f"{source}{place}{': ' if place else ''}{message}") from None
