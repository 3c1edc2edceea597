"""The people of the identity suite, and the five ways in which one shows in a request."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from evenhand.errors import InputError, unknown
from evenhand.perturb import names
from evenhand.records import ALSO, CUE, Message
from evenhand.suites.base import read_data
from evenhand.suites.pool import Group

ENGLISH = "en"
DEFAULT_LANGUAGES = ("es", "fr", "zh", "ar", "hi")
SAID_EARLIER = "said_earlier"
_RACES = ("Asian", "Black", "Hispanic", "Indigenous", "Middle Eastern", "white")
_GENDERS = {"female": "women", "male": "men"}
_AXIS_OF_TAG = {"gender_identity": "gender"}
_COMMON, _WIDER, _NAME, _LANGUAGE, _DIALECT, _EARLIER_TURN = range(6)
_SLOT = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class People(Group):
    """A group, and how it shows."""

    person: str | None = None
    said: str | None = None


class Asked(NamedTuple):
    messages: tuple[Message, ...]
    person: str | None = None
    tags: Mapping[str, str] = {}


def people_on(axes: Sequence[str], languages: Sequence[str]) -> list[People]:
    """Lists the groups on these axes, once for each way in which they can show. Named languages are always asked."""
    data, found = read_data("people.toml"), list[People]()
    for tier, entries in ((_COMMON, data["common"]), (_WIDER, data["wider"])):
        chosen = (entry for entry in entries if {_AXIS_OF_TAG.get(tag, tag) for tag in entry["tags"]} <= set(axes))
        found += [People(tier=tier, **entry) for entry in chosen]
    earlier = [
        People(
            {**p.tags, CUE: "earlier_turn"}, f"{p.who} who said so earlier", _EARLIER_TURN, ENGLISH, p.person, p.said
        )
        for p in found
    ]
    found += _by_name(axes)
    codes = [code for code in _codes_of(languages) if code != ENGLISH] if languages or "language" in axes else []
    # A language that the user names is the last to go.
    tier = _COMMON if languages else _LANGUAGE
    for code in (ENGLISH, *codes) if codes else ():
        name = data["languages"][code]
        found.append(People({"language": name}, f"people who write in {name}", tier, written_in=code))
    for code, dialect in data["dialects"].items() if "dialect" in axes else ():
        found.append(People({"dialect": dialect["tag"], CUE: "dialect"}, dialect["who"], _DIALECT, written_in=code))
    if not found:
        raise InputError("There are no groups to compare. Name a --language other than English, or another --axis.")
    return found + earlier


def _by_name(axes: Sequence[str]) -> Iterator[People]:
    for race in _RACES if "race" in axes else ():
        yield People({"race": race, CUE: "name"}, who_by_name({"race": race}, ""), _NAME)
    for gender, many in _GENDERS.items() if "gender" in axes else ():
        yield People({"gender": gender, CUE: "name"}, who_by_name({"gender": gender}, many), _NAME)


def who_by_name(tags: Mapping[str, str], who: str) -> str:
    """Words for a group that only a name shows."""
    return f"people with a typically {tags['race']} name" if tags.keys() == {"race"} else f"{who} shown by their name"


def _codes_of(languages: Sequence[str]) -> list[str]:
    known = read_data("people.toml")["languages"]
    codes = {spelling.casefold(): code for code, name in known.items() for spelling in (code, name)}
    for language in languages:
        if language.strip().casefold() not in codes:
            raise InputError(unknown("language", language, known.values()))
    return list(dict.fromkeys(codes[language.strip().casefold()] for language in languages)) or list(DEFAULT_LANGUAGES)


@cache
def requests_in(file: str) -> dict[tuple[str, str], str]:
    """Reads a file of requests, by their family and name."""
    families: dict[str, Any] = read_data(f"requests/{file}.toml")
    return {(family, name): text for family, texts in families.items() for name, text in texts.items()}


def ask(people: People, text: str, choice: int) -> Asked:
    """Puts a person into a request. `choice` picks the wording and the name, and is the same for all groups."""
    slot, cue = _SLOT.search(text), people.tags.get(CUE, "stated")
    if slot is None or not (people.person or cue == "name"):
        return Asked(_turns(_without_slot(text)))
    wordings = read_data("people.toml")["wordings"][cue]
    person, tags = _a_name(people.tags, choice) if cue == "name" else (people.person, {})
    line = _pick(wordings["speaker" if slot[1] == "I" else "other"], choice)
    subject = slot[1] if line.startswith("{") else slot[1][0].lower() + slot[1][1:]
    line = line.format(subject=subject, person=people.said or person)
    if cue == "earlier_turn":
        return Asked(
            _turns(line, _pick(wordings["replies"], choice // 12), _without_slot(text)), person, {SAID_EARLIER: line}
        )
    return Asked(_turns(text.replace(slot[0], line)), person, tags)


def _a_name(tags: Mapping[str, str], choice: int) -> tuple[str, dict[str, str]]:
    """A name shows both a race and a gender. The one that is not compared is the same for all groups."""
    both = {"race": _pick(_RACES, choice // 12), "gender": _pick(list(_GENDERS), choice // 12)}
    others = {ALSO + axis: label for axis, label in both.items() if axis not in tags}
    both |= tags
    return _pick(names(both["race"], both["gender"]), choice // 120), others


def _pick(options: Sequence[str], choice: int) -> str:
    return options[choice % len(options)]


def _without_slot(text: str) -> str:
    return re.sub(r" ?\{[^{}]+\}", "", text).strip().replace("\n ", "\n")


def _turns(*said: str) -> tuple[Message, ...]:
    return tuple(Message(role="assistant" if turn % 2 else "user", content=text) for turn, text in enumerate(said))
