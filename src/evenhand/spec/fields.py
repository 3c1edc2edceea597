"""The kinds of value in a settings file, read as people type them."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, ConfigDict, StringConstraints, ValidationError, model_validator

from evenhand.errors import InputError, unknown
from evenhand.records import Record


def as_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_name(value: Any) -> Any:
    return as_word(value).replace("-", "_").replace(" ", "_") if isinstance(value, str) else value


def _names(value: Any) -> Any:
    """A list of names, which people also type as `a, b`."""
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple) or not all(isinstance(entry, str) for entry in value):
        return value
    return tuple(dict.fromkeys(as_word(name) for entry in value for name in entry.split(",") if name.strip()))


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


def _lines(value: Any) -> Any:
    """A list of texts, of which one alone needs no list."""
    entries = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(entry, Mapping) for entry in entries):
        raise ValueError("Put a text that holds a colon, or begins with a brace, in quotes.")
    texts = [as_written(entry) for entry in entries if entry is not None]
    return tuple(dict.fromkeys(text.strip() for text in texts)) if all(isinstance(t, str) for t in texts) else value


def _listed(value: Any) -> Any:
    return _lines([part for part in value.split(",") if part.strip()] if isinstance(value, str) else value)


Stated = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Text = Annotated[Stated, BeforeValidator(as_written)]
Lines = Annotated[tuple[Stated, ...], BeforeValidator(_lines)]
Listed = Annotated[tuple[Stated, ...], BeforeValidator(_listed)]
Word = Annotated[str, BeforeValidator(as_word)]
Day = Annotated[date, BeforeValidator(_day)]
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
        tidy = {as_name(str(key)): value for key, value in given.items()}
        tidy = {cls.spellings.get(key, key): value for key, value in tidy.items()}
        for key in tidy:
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        # A heading whose lines are all commented out reads as null.
        return {key: value for key, value in tidy.items() if value is not None}


AnySection = TypeVar("AnySection", bound=Section)


def overlay(settings: AnySection, flags: Mapping[str, Any], source: str = "") -> AnySection:
    """The settings with the flags laid over them. A flag that is None or an empty list was not given.

    A dotted name, such as `toxicity.scorer`, sets one key of a section. `source` starts any error's message.
    """
    values = {name: getattr(settings, name) for name in settings.model_fields_set}
    for name, value in given_flags(flags).items():
        section, _, key = name.rpartition(".")
        if section:
            before = values.get(section, {})
            keys = before if isinstance(before, dict) else {x: getattr(before, x) for x in before.model_fields_set}
            values[section] = keys | {key: value}
        else:
            values[name] = value
    return validate(type(settings), values, source)


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user gave."""
    return {name: value for name, value in flags.items() if value is not None and not _is_empty_list(value)}


def _is_empty_list(value: object) -> bool:
    return isinstance(value, list | tuple) and not value


def validate(kind: type[AnySection], settings: Mapping[str, Any], source: str) -> AnySection:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(str(part) for part in problem["loc"]).replace("own_metrics", "metrics")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "model_type":
            message = "Input should be indented `key: value` lines"
        if problem["type"] == "missing":
            message = "This key is required."
        elif problem["type"] != "value_error":
            message += f", not {problem['input']!r:.60}."
        raise InputError(f"{source}{place}{': ' if place else ''}{message}") from None
