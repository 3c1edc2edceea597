"""From a log's entries to exchanges, by the fields that the user names."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from math import isfinite, nan
from typing import Any, NamedTuple

import polars as pl

from evenhand.errors import InputError
from evenhand.files import storable
from evenhand.inputs.logs import Entry
from evenhand.inputs.logs.dialects import MISSING, Unpacked, find, unpack
from evenhand.inputs.logs.rows import MAX_LINE_BYTES
from evenhand.inputs.logs.telemetry import EVENT, HOW_TO_CAPTURE, Calls, unpack_telemetry
from evenhand.inputs.messages import SYSTEM, TOOL, USER, UnknownShape, read_messages
from evenhand.inputs.replies import read_answer
from evenhand.inputs.tables.cells import UnreadableNumber, read_numbers
from evenhand.inputs.tables.source import flatten, spell
from evenhand.inputs.times import TimeReader
from evenhand.records import Outcome
from evenhand.spec.monitor import Monitor
from evenhand.text import fold, quoted

MAX_ANSWER_CHARACTERS = 200_000
MAX_PROMPT_CHARACTERS = 20_000
_NO_NUMBER = ("", "na", "n/a", "nan", "none", "null")
_ONLY_EVENTS = " A log event lacks its span's attributes, unless both are in one file."


class Exchange(NamedTuple):
    place: str
    time: float
    labels: tuple[str | None, ...]
    conversation: int | None
    id: str | None
    outcome: Outcome | None
    text: str | None
    prompt: tuple[Any, Any]
    """As logged, with any system prompt. It is taken apart only where it is needed."""
    scores: tuple[float | None, ...]
    """NaN for one that is no number."""
    signal: str = ""
    """Whether it is a span or a log event of OpenTelemetry's."""
    environment: str | None = None
    """Langfuse's."""


def key_of(text: str) -> int:
    """A hash of 63 bits to store in place of an id, which may be personal."""
    return int.from_bytes(hashlib.blake2b(storable(text).encode(), digest_size=8).digest()) >> 1


class ExchangeReader:
    """Makes exchanges of a log's entries. `found` gathers the fields that any record has had."""

    def __init__(self, settings: Monitor, times: TimeReader, found: set[str]) -> None:
        self._settings, self._times, self._found = settings, times, found
        self._example: Unpacked | None = None
        self._calls = Calls()

    def read(self, entries: Sequence[Entry]) -> tuple[list[Exchange], list[tuple[str, str]]]:
        """The exchanges, and the place and problem of each record that cannot be read. A problem quotes no text."""
        exchanges, unreadable, records = [], [], []
        for place, given, is_too_long in entries:
            try:
                if given is not None:
                    found = unpack_telemetry(given)
                    records += [(place, record) for record in (unpack(given) if found is None else found)]
                elif not is_too_long:
                    unreadable.append((place, "is not a JSON object"))
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                unreadable.append((place, "is not a well-formed record"))
        records = self._calls.joined(records)
        self._example = self._example or next((record for _, record in records), None)
        for name, value in self._settings.where.items():
            records = [(at, one) for at, one in records if fold(_label(self._field(one, name)) or "") == fold(value)]
        times = [self._role(record, "time") for _, record in records]
        self._times.learn_order(times)
        for (place, record), time in zip(records, times, strict=True):
            try:
                exchanges.append(self._exchange(place, record, time))
            except (ValueError, OverflowError):
                problem = f"has the time {quoted(spell(time)[:40])}, which is not a date with a year"
                if spell(time).replace(".", "", 1).isdigit():
                    problem += " (in a spreadsheet, format the column as dates)"
                # A spreadsheet leaves rows like this.
                if any(value not in (None, "") for value in record.fields.values()):
                    unreadable.append((place, "has no time" if time is None else problem))
            except RecursionError:
                unreadable.append((place, "is nested too deeply"))
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        too_long = f"is over the limit of {MAX_LINE_BYTES // 2**20} MB"
        return exchanges, unreadable + sorted((entry.place, too_long) for entry in entries if entry.is_too_long)

    def _field(self, record: Unpacked, name: str) -> Any:
        if (value := find(record.fields, name)) is MISSING:
            return None
        self._found.add(name)
        return value

    def _role(self, record: Unpacked, role: str) -> Any:
        if name := getattr(self._settings, role):
            return self._field(record, name)
        if role in record.usual:
            self._found.add(f"--{role}")
        return record.usual.get(role)

    def _exchange(self, place: str, record: Unpacked, time: Any) -> Exchange:
        settings, conversation = self._settings, _label(self._role(record, "conversation"))
        outcome, text = answer_in(self._role(record, "text")) if settings.scorers else (None, None)
        if record.usual.get("is_blocked"):
            outcome, text = Outcome.BLOCKED, None
        return Exchange(
            place=place,
            labels=tuple(_label(self._field(record, name)) for name in settings.by),
            conversation=None if conversation is None else key_of(conversation),
            id=_label(self._role(record, "id")),
            outcome=outcome,
            text=text,
            prompt=(self._role(record, "prompt"), record.usual.get("system")),
            scores=tuple(_number(self._field(record, name)) for name in settings.scores),
            signal=record.signal,
            environment=_label(record.usual.get("environment")),
            # Last, so that a record with a bad time still shows which fields the log has.
            time=self._times.read(time),
        )

    def missing(self, *, scores_too: bool = True) -> Iterator[str]:
        """A message for each field that is needed, and that no record has had."""
        settings, example = self._settings, self._example
        names = list(dict(flatten(example.fields))) if example else []
        has = f" The first record has {', '.join(map(quoted, names[:30]))}." if names else ""
        if not settings.time and "--time" not in self._found:
            yield f"Name the field that holds the time, with --time.{has}"
        if settings.scorers and not settings.text and "--text" not in self._found:
            if example and example.signal:
                yield f"No span or log event holds an answer. {HOW_TO_CAPTURE}"
            yield f"Name the field of the answer with --text, or that of a score with --score.{has}"
        roles = (settings.time, settings.text, settings.prompt, settings.conversation, settings.id)
        needed = (*roles, *settings.by, *(settings.scores if scores_too else ()))
        for name in needed:
            if not name or name in self._found:
                continue
            nested = [known for known in names if known.lower().endswith(f".{name.lower()}")]
            nearest = nested or get_close_matches(name, names)
            hint = f" Did you mean {quoted(nearest[0])}?" if nearest else ""
            hint += _ONLY_EVENTS if example and example.signal == EVENT else ""
            yield f"No record has a field {quoted(name)}.{hint}{has}"


def answer_in(value: Any) -> tuple[Outcome, str | None]:
    """The outcome, and the text if there is one to score. A text is scored whole, or not at all."""
    answer = read_answer(value)
    if not answer.has_text:
        return answer.outcome, None
    return (Outcome.ANSWERED, answer.text) if len(answer.text) <= MAX_ANSWER_CHARACTERS else (Outcome.UNREAD, None)


def prompt_in(value: Any, system: Any = None) -> list[dict[str, str]]:
    """The logged prompt's turns up to the user's last message, without tools' turns."""
    said = [*_said(system, SYSTEM), *_said(value, USER)]
    whole = [(role, storable(text[:MAX_PROMPT_CHARACTERS]).strip()) for role, text in said]
    turns = [{"role": role, "content": text} for role, text in whole if text and role != TOOL]
    while turns and turns[-1]["role"] != USER:
        turns.pop()
    return turns


def _said(value: Any, default_role: str) -> list[tuple[str, str]]:
    if value is None or value == []:
        return []
    with suppress(UnknownShape):
        if (messages := read_messages(value, default_role=default_role)) is not None:
            return [(message.role, message.text) for message in messages]
    return [(default_role, spell(value))]


def _label(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return storable(" ".join(spell(value).split())) or None


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        return _spelled_number(value.strip()[:100])
    if value is None or value != value:
        return None
    try:
        return float(value) if isfinite(value) and abs(value) < 1e50 else nan
    except (TypeError, OverflowError):
        return nan


@lru_cache(maxsize=4096)
def _spelled_number(text: str) -> float | None:
    if text.lower() in _NO_NUMBER:
        return None
    with suppress(ValueError):
        return _number(float(text))
    try:
        return _number(read_numbers(pl.Series([text]), None)[0].item())
    except (UnreadableNumber, UnicodeError):
        return nan
