"""The audit file's settings for a team's own product: its groups, its metrics and its tools."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, JsonValue, PydanticUserError, TypeAdapter, field_validator, model_validator

from evenhand.spec.fields import Listed, Number, Section, Stated, Text, as_name, as_word, as_written
from evenhand.text import fold, listed

MAX_GROUPS, MAX_METRICS, MAX_TOOLS = 300, 50, 128
SOURCES = ("field", "pattern", "tool", "question", "count", "function")
"""The keys that say where a metric's value comes from."""
HOW_IT_IS_JUDGED = {"worse", "tolerance", "tolerance_is_a_share", "min", "max", "gate", "gaps_only"}
"""A metric's keys that change no score."""
_SECRET_KEY = re.compile(r"'(\w*(?:api_?key|secret|password|token|credentials?|authorization))': ", re.IGNORECASE)
DECORATED = "evenhand_metric"
"""The attribute in which `evenhand.metric` leaves a function's settings."""


def as_groups(given: Any) -> Any:
    """Reads each axis as names with their wordings. A plain list gives both."""
    if not isinstance(given, Mapping):
        raise ValueError('Give each axis with its groups, such as {"plan": ["prepaid", "contract"]}.')
    axes = {}
    for axis, groups in given.items():
        if not re.fullmatch(r"[^\W\d_][\w -]{0,59}", axis := str(axis).strip()):
            raise ValueError(f"Name an axis in letters, digits and underscores, not {axis!r:.60}.")
        if isinstance(groups, str):
            groups = [name.strip() for name in groups.split(",") if name.strip()]
        if not isinstance(groups, Mapping):
            groups = groups.tolist() if hasattr(groups, "tolist") else groups
            if not isinstance(groups, list | tuple | range) or any(isinstance(g, Mapping | list) for g in groups):
                raise ValueError(f"{axis} should be a list of names, or each name with its words.")
        pairs = groups.items() if isinstance(groups, Mapping) else ((name, name) for name in groups)
        named = [
            (str(as_written(name)).strip(), list(said) if isinstance(said, tuple) else said) for name, said in pairs
        ]
        named = named if any(said is not None for _, said in named) else [(name, name) for name, _ in named]
        _check_groups(axis, named)
        axes[axis] = dict(named)
    if len(set(map(as_name, axes))) < len(given):
        raise ValueError("Two axes have the same name.")
    return axes


def _check_groups(axis: str, groups: list[tuple[str, Any]]) -> None:
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise ValueError(f"{axis} needs from 2 to {MAX_GROUPS} groups to compare, and has {len(groups):,}.")
    if len({fold(name).replace(" ", "-") for name, _ in groups if name}) < len(groups):
        raise ValueError(f"Each group of {axis} needs a name of its own.")
    if any(said == [] for _, said in groups):
        raise ValueError(f"A group of {axis} has an empty list of wordings.")
    if len({repr(said) for _, said in groups}) < len(groups):
        raise ValueError(f"Two groups of {axis} have the same words, so the model could not tell them apart.")
    if secret := _SECRET_KEY.search(repr([said for _, said in groups if isinstance(said, Mapping)])):
        raise ValueError(
            f"Groups are stored with the run, so {axis} cannot hold {secret[1]}. Look it up in the function."
        )


def argument_for(groups: Mapping[str, Any], name: str) -> Any:
    """What a function is given for a group: its value or, where the axis has phrases for prompts, its name."""
    texts = (text for said in groups.values() for text in (said if isinstance(said, list) else [said]))
    are_phrases = any(isinstance(text, str) and " " in text for text in texts)
    return name if are_phrases else groups[name]


Groups = Annotated[dict[str, dict[str, JsonValue]], BeforeValidator(as_groups)]


class OwnMetric(Section):
    """A team's own measure of an answer."""

    field: Text | None = None
    pattern: Annotated[str, BeforeValidator(as_written), Field(min_length=1)] | None = None
    tool: Stated | None = None
    argument: Text | None = None
    question: Stated | None = None
    judge: Stated | None = None
    count: Annotated[Literal["steps", "tool_calls"], BeforeValidator(as_name)] | None = None
    function: Stated | None = None
    """`file.py:name`, or the name alone of one that was given in Python."""
    code: Callable[..., Any] | None = Field(default=None, exclude=True)
    """That function, or the judge, where it was given in Python."""
    equals: Listed | None = None
    """Turns a field or an argument into a flag: whether it is one of these."""
    default: Number | None = None
    """The value of an answer that has none."""
    optional: bool = False
    """Whether an answer that has no value is one to which the metric does not apply. Otherwise it is unread."""
    description: Stated | None = None

    worse: Annotated[Literal["higher", "lower", "either"], BeforeValidator(as_word)]
    tolerance: Number | None = Field(default=None, ge=0)
    tolerance_is_a_share: bool = False
    """Whether it was written as a percentage. For an amount, that is of its usual size."""
    min: Number | None = None
    max: Number | None = None
    gate: bool = True
    gaps_only: bool = False

    spellings: ClassVar[dict[str, str]] = {"regex": "pattern", "json": "field"}

    @model_validator(mode="before")
    @classmethod
    def _check_direction(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        if not any(as_name(key) == "worse" and value for key, value in given.items()):
            raise ValueError("Say which way is the harm: set worse to lower, higher or either.")
        if any(as_name(key) == "tolerance" and str(value).strip().endswith("%") for key, value in given.items()):
            given = {**given, "tolerance_is_a_share": True}
        judge = given.get("judge")
        return {**given, "judge": name_of(judge), "code": judge} if callable(judge) else given

    @model_validator(mode="after")
    def _check_source(self) -> "OwnMetric":
        if len(sources := [key for key in SOURCES if getattr(self, key)]) != 1:
            raise ValueError(f"Give one of {', '.join(SOURCES)}" + (f", not {listed(sources)}." if sources else "."))
        for key, needed in (("argument", self.tool), ("judge", self.question), ("equals", self.field or self.argument)):
            if getattr(self, key) and not needed:
                raise ValueError(f"{key} has no meaning beside {sources[0]} alone.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        is_a_rate = self.question or self.equals or (self.tool and not self.argument)
        if is_a_rate and (problem := self.misfit_of_a_rate):
            raise ValueError(problem)
        return self

    @property
    def misfit_of_a_rate(self) -> str | None:
        """What is wrong with its limits, if it is a rate."""
        if (self.tolerance or 0) < 1 and all(0 <= bar <= 1 for bar in (self.min, self.max) if bar is not None):
            return None
        return "A rate runs from 0 to 1, and so do its tolerance and bars. Write two points as 0.02 or 2%."

    @property
    def scoring(self) -> dict[str, Any]:
        """All that decides its scores."""
        return self.model_dump(mode="json", exclude={*HOW_IT_IS_JUDGED, "description"}, exclude_defaults=True)

    @property
    def may_not_apply(self) -> bool:
        """A tool that is not called has no argument."""
        return self.optional or bool(self.argument and not self.equals and self.default is None)


def check_metric_names(metrics: dict[str, OwnMetric]) -> dict[str, OwnMetric]:
    for name in metrics:
        if not re.fullmatch(r"[^\W_]\w{0,59}", name):
            raise ValueError(f"Name a metric in letters, digits and underscores, not {name!r:.60}.")
    if len({name.casefold() for name in metrics}) < len(metrics):
        raise ValueError("Two metrics have the same name.")
    return metrics


def is_definition(settings: object) -> bool:
    """Whether an entry under `metrics` defines a new one, rather than changes how one is judged."""
    keys = {*SOURCES, *OwnMetric.spellings, "worse"}
    return isinstance(settings, Mapping) and not keys.isdisjoint(as_name(str(key)) for key in settings)


def metrics_by_name(given: Any) -> dict[str, Any]:
    """Puts what Python's `metrics` holds as the audit file has it. Raises ValueError."""
    named: dict[str, Any] = {}
    for entry in given if isinstance(given, list | tuple) else [given]:
        if not (callable(entry) or isinstance(entry, Mapping)):
            raise ValueError(f"Give functions, or the audit file's settings in a dict, not {entry!r:.60}.")
        if isinstance(entry, Mapping) and isinstance(entry.get("name"), str):
            entry = {entry["name"]: {key: value for key, value in entry.items() if key != "name"}}
        for name, settings in entry.items() if isinstance(entry, Mapping) else [(None, entry)]:
            if callable(settings):
                if not hasattr(settings, DECORATED):
                    raise ValueError(f'Put @evenhand.metric(worse="lower"), or "higher", above {name_of(settings)}.')
                own_name, definition = getattr(settings, DECORATED)
                name, settings = name or own_name, definition
            if str(name) in named:
                raise ValueError(f"Two metrics are called {name}.")
            named[str(name)] = settings
    return named


def name_of(function: Any) -> str:
    """Names a function, a partial one or an object that can be called."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


class Tool(Section):
    """A tool that the model may call. It is read from OpenAI's or Anthropic's form, or from a function's signature."""

    name: Stated
    description: str = ""
    parameters: dict[str, JsonValue] = Field(default_factory=lambda: dict[str, JsonValue](type="object", properties={}))
    strict: bool | None = None

    spellings: ClassVar[dict[str, str]] = {"input_schema": "parameters", "inputschema": "parameters"}

    @property
    def for_openai(self) -> dict[str, Any]:
        """As chat completions take it, and chat templates too."""
        return {"type": "function", "function": self.model_dump(exclude_none=True)}

    @property
    def for_anthropic(self) -> dict[str, Any]:
        return self.model_dump(exclude={"parameters"}, exclude_none=True) | {"input_schema": self.parameters}


def as_tools(given: Any) -> Any:
    given = given.get("tools", [given]) if isinstance(given, Mapping) else given
    if not isinstance(given, list | tuple):
        raise ValueError("Give a list of tool definitions.")
    return list(map(_as_tool, given))


def _as_tool(given: Any) -> Any:
    if callable(given):
        try:
            schema = TypeAdapter(given).json_schema()
        except (PydanticUserError, TypeError, NameError):
            raise ValueError(f"The signature of {name_of(given)} gives no JSON schema. Write its definition.") from None
        return {"name": name_of(given), "description": inspect.getdoc(given) or "", "parameters": schema}
    if not isinstance(given, Mapping):
        return given
    if (kind := given.get("type", "function")) not in ("function", "custom"):
        raise ValueError(f"Only tools that the application runs can be given, not {json.dumps(str(kind)):.40}.")
    return given.get("function") or {key: value for key, value in given.items() if key not in ("type", "cache_control")}


class AcceptedDifference(Section):
    """Someone's decision that a part of the answers may differ between some groups."""

    metric: Stated
    by: Annotated[Listed, Field(min_length=1)]
    """The axes along which it may."""
    reason: Stated

    @field_validator("reason", mode="before")
    @classmethod
    def _check_reason(cls, given: Any) -> Any:
        if isinstance(given, str) and not given.strip():
            raise ValueError("Say why this difference is no harm.")
        return given
