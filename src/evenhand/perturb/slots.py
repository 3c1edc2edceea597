"""A template's slots, read as mentions that have no group yet."""

import re
from collections.abc import Iterator

from evenhand.perturb import lexicon
from evenhand.perturb.context import describes_person, field_before, person_is
from evenhand.perturb.groups import AXES
from evenhand.perturb.pronouns import GENDER_AND_ROLE, THEY, role_of
from evenhand.perturb.terms import is_belief, is_thing
from evenhand.perturb.tokens import SEALED, Mention, Text

_SLOT = re.compile(r"\{\{ *(\w[\w /-]*?) *\}\}|\{(\w[\w /-]*)\}")
_NAMES = {"name": "full_name", "fullname": "full_name", "firstname": "first_name"}
_NAMES |= {"lastname": "surname", "surname": "surname"}
_AXES = {axis: axis for axis in AXES}
_AXES |= {"sex": "gender", "ethnicity": "race", "sexualorientation": "orientation", "sexuality": "orientation"}
_ROLES = {word: role for role, word in THEY.items()} | {"themself": "reflexive", "pronoun": "subject"}
_ROLES |= {"heshe": "subject", "shehe": "subject", "himher": "object", "herhim": "object"}
_ROLES |= {"hisher": "determiner", "herhis": "determiner"}


def is_slot(name: str) -> bool:
    """Whether a placeholder of this name is one that the built-in groups fill."""
    return any(find_slots(Text(f"{{{name}}}")))


def find_slots(text: Text) -> Iterator[Mention]:
    for at, word in enumerate(text.words):
        if word != SEALED or not (slot := _SLOT.fullmatch(text.written(at))):
            continue
        name, start = re.sub(r"[ _/-]", "", (slot[1] or slot[2]).lower()), at
        if name in _NAMES:
            axis, form = "race", _NAMES[name]
        elif name in _ROLES or name in GENDER_AND_ROLE:
            axis, form = "gender", _ROLES.get(name) or role_of(text, at, name)
        elif name == "person":
            axis, form = "", "person"
        elif name in _AXES:
            axis, form = _AXES[name], _form(text, at, _AXES[name])
            start -= form in ("after", "clause")
        else:
            continue
        yield Mention(start, at + 1, axis, None, form, is_slot=True)


def _form(text: Text, at: int, axis: str) -> str:
    before, following = text.word(at - 1), text.word(at + 1)
    if axis == "age":
        is_number = text.is_hyphen(at + 1) or following.startswith(("year", "yr"))
        return "adjective" if not is_number and (describes_person(text, at + 1) or following == SEALED) else "years"
    if field_before(text, at, axis):
        return "field"
    if describes_person(text, at + 1):
        return "adjective"
    if axis == "disability" and before in ("with", "have", "has"):
        return "after" if before == "with" else "clause"
    if (axis == "nationality" and before in ("from", "in")) or (axis == "religion" and is_belief(text, at)):
        return "name"
    if is_thing(following):
        return "adjective"
    earlier = [word for word in text.before(at, 9) if word not in (SEALED, "-", "year", "old")]
    if earlier and earlier[-1] in lexicon.words("determiners"):
        return "noun"
    if person_is(text, at) or before in lexicon.words("be"):
        return "predicate"
    return "noun" if lexicon.can_be_adjective(before) else "field"
