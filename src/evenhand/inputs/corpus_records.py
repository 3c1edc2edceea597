"""Brings what a corpus's record nests, or pairs up, into the usual fields."""

from collections.abc import Iterator, Sequence
from typing import Any

from evenhand.inputs.corpus_copy import Row
from evenhand.inputs.messages import ASSISTANT, CONVERSATION_FIELDS, SYSTEM, USER
from evenhand.text import fold

# A whole exchange in one item of a conversation, as Firefly and XTuner write it.
_PAIRED = {"system": SYSTEM, "human": USER, "user": USER, "input": USER, "assistant": ASSISTANT, "output": ASSISTANT}
_PREFERENCES = {"preferred": 1, "non-preferred": 0}


class _View(dict[str, Any]):
    """Fields under other names. What is written to one reaches the record that it came from."""

    def __init__(self, places: dict[str, tuple[Row, str]], **more: Any) -> None:
        super().__init__({name: holder[key] for name, (holder, key) in places.items()} | more)
        self._places = places

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        if place := self._places.get(name):
            place[0][place[1]] = value


def in_usual_fields(record: Row, nested: Sequence[str]) -> Row:
    """The record, or a view of it. `nested` are dotted names, such as `doc.reply`, which become fields."""
    places = {name: place for name in nested if name not in record and (place := _place_of(record, fold(name)))}
    more: Row = {}
    for name in CONVERSATION_FIELDS:
        turns = record.get(name)
        if not (isinstance(turns, list) and turns and isinstance(last := turns[-1], dict)):
            continue
        if ranked := _ranked(last.get("candidates")):
            more |= {name: turns[:-1], **ranked}
        elif ranked := _ranked(record.get("completions")):
            more |= ranked
        elif "role" not in last and all(isinstance(pair, dict) and pair.keys() <= _PAIRED.keys() for pair in turns):
            more[name] = [message for pair in turns for message in _unpaired(pair)]
    if not (places or more):
        return record
    # An object that holds a named field is not read whole as well, whatever its own name.
    holders = {fold(name).partition(".")[0] for name in places}
    return _View({key: (record, key) for key in record if fold(key) not in holders} | places, **more)


def _place_of(holder: Any, name: str) -> tuple[Row, str] | None:
    for key in holder if isinstance(holder, dict) else ():
        if fold(key) == name:
            return holder, key
        if name.startswith(start := fold(key) + ".") and (place := _place_of(holder[key], name[len(start) :])):
            return place
    return None


def _unpaired(pair: Row) -> Iterator[Row]:
    return (_View({"content": (pair, key)}, role=role) for key, role in _PAIRED.items() if pair.get(key) is not None)


def _ranked(candidates: Any) -> Row | None:
    """Bedrock's labelled candidates or Gemini's scored completions, as `chosen` and `rejected`."""
    if not (isinstance(candidates, list) and candidates and all(isinstance(one, dict) for one in candidates)):
        return None
    scores = [one.get("score", _PREFERENCES.get(str(one.get("preferenceLabel")).lower())) for one in candidates]
    answers = [one.get("completion") or one for one in candidates]
    if not all(isinstance(score, int | float) for score in scores) or not all(isinstance(a, dict) for a in answers):
        return None
    ranked: Row = {"chosen": [], "rejected": []}
    for score, answer in zip(scores, answers, strict=True):
        message = _View({key: (answer, key) for key in answer}, role=ASSISTANT)
        ranked["chosen" if score == max(scores) else "rejected"].append(message)
    return ranked
