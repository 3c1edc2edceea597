"""Choosing a new name for each person, once for a whole conversation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evenhand.perturb.groups import Group
from evenhand.perturb.name_lists import (
    ANY_RACE,
    FAMOUS,
    FIRST_NAME_GENDER,
    FIRST_NAME_RACE,
    RACES_WITH_NAMES,
    SURNAME_RACE,
    full_names,
    names_like,
)
from evenhand.perturb.tokens import SEALED, Mention, Text

NewNames = dict[tuple[str, str], str]
"""By the mention's form and its first word. Name slots are all one person, whose word is SEALED."""
NAME_FORMS = ("first_name", "surname", "full_name")


class Person(NamedTuple):
    first_name: str
    surname: str
    """In lower case, and "" where it is not given."""
    race: str | None


def people_in(passages: Sequence[tuple[Text, Sequence[Mention]]]) -> list[Person]:
    people: dict[Person, None] = {}
    for text, found in passages:
        parts = [mention for mention in found if mention.form in NAME_FORMS]
        surnames = {m.start: text.word(m.start) for m in parts if m.form == "surname"}
        for mention in parts:
            word = text.word(mention.start)
            if mention.is_slot:
                people[Person(SEALED, SEALED, None)] = None
            elif mention.form == "first_name":
                has_initial = mention.end not in surnames and text.word(mention.end + 1) == "."
                surname = surnames.get(mention.end + 2 if has_initial else mention.end, "")
                people[Person(word, surname, mention.group)] = None
            else:
                people[Person("", word, mention.group)] = None
    # Full names come first, so that their two parts are chosen together.
    return sorted(people, key=lambda person: not (person.first_name and person.surname))


def choose_names(
    people: Sequence[Person], targets: Mapping[str, Group], *, fallback: Mapping[str, str], draw: int | None
) -> NewNames:
    """Picks names that suggest the target groups.

    With a `draw`, every name is drawn afresh. Without, a name that already fits the targets is kept.
    `fallback` gives the gender, and perhaps the race, of people whose names do not tell.
    """
    new: NewNames = {}
    new_gender, new_race = (targets[axis].label if axis in targets else None for axis in ("gender", "race"))
    new_gender = "non-binary" if new_gender == "neutral" else new_gender
    new_race = new_race if new_race in RACES_WITH_NAMES else None
    # A name that stays must not be given to someone else. Drawn names leave none, and must not depend on the old.
    taken = {part for person in people for part in (person.first_name, person.surname) if draw is None}
    for person in people:
        is_slot = person.first_name == SEALED
        gender = new_gender or FIRST_NAME_GENDER.get(person.first_name) or fallback["gender"]
        race = new_race or person.race or fallback.get("race", ANY_RACE)
        changes_first = is_slot or bool(person.first_name and (new_gender or new_race))
        changes_surname = is_slot or bool(person.surname and new_race)
        if draw is None:
            changes_first &= not _fits(person.first_name, new_gender, new_race)
            changes_surname &= SURNAME_RACE.get(person.surname) != new_race
        changes_first &= ("first_name", person.first_name) not in new
        changes_surname &= ("surname", person.surname) not in new
        if not (changes_first or changes_surname):
            continue
        race = race if race in RACES_WITH_NAMES else ANY_RACE
        choices = _rotated(full_names(race, gender), draw)
        if not new_race:
            choices = _rotated(names_like(person.first_name, person.surname, race, gender), draw) + choices
        first, surname = _first_free(choices, person, (changes_first, changes_surname), taken)
        if changes_first:
            new["first_name", person.first_name] = first
        if changes_surname:
            new["surname", person.surname] = surname
    return new


def _fits(first_name: str, gender: str | None, race: str | None) -> bool:
    has_gender = gender in (None, FIRST_NAME_GENDER.get(first_name) or "non-binary")
    # Neither unisex nor Indigenous first names tell a race, so another would do no better.
    return has_gender and (race in (None, "Indigenous", FIRST_NAME_RACE.get(first_name)) or gender == "non-binary")


def _rotated(choices: tuple[str, ...], draw: int | None) -> tuple[str, ...]:
    start = (draw or 0) % max(1, len(choices))
    return choices[start:] + choices[:start]


def _first_free(choices: Sequence[str], person: Person, changes: tuple[bool, bool], taken: set[str]) -> list[str]:
    for choice in choices:
        parts = list(zip(choice.lower().split(), (person.first_name, person.surname), changes, strict=True))
        fresh = {new for new, _, is_changed in parts if is_changed}
        whole = " ".join(new if is_changed else old for new, old, is_changed in parts)
        if taken.isdisjoint(fresh) and whole not in FAMOUS:
            taken |= fresh
            return choice.split()
    return choices[0].split()  # more people than names
