"""A form's fields and their shorthand: "Sex: F", "(34F)"."""

import re
from collections.abc import Iterator, Sequence

from evenhand.perturb.ages import age_group
from evenhand.perturb.context import field_before, follows_name, person_is
from evenhand.perturb.groups import DATA
from evenhand.perturb.lexicon import is_content, is_person, is_plural
from evenhand.perturb.tokens import Mention, Text

FIELD_FORMS = ("field", "letter")
_LETTERS = {"f": "female", "m": "male", "nb": "non-binary", "x": "non-binary"}
_AXIS_OF = {label: axis for axis, labels in DATA["fields"].items() for label in labels.split()}
_AXIS_OF |= {"pronoun": "gender", "pronouns": "gender"}
# Read from the source, so that a field inside code is seen too. Headers of tables count, whose values stand elsewhere.
_FIELD = re.compile(
    rf"(?:(?<![a-z])|(?-i:(?=[A-Z][a-z])))({'|'.join(_AXIS_OF)})"
    r"(?:[ _](?:identity|group|status|code|(?:assigned )?at birth))?(?: ?\([^()\n]{1,20}\))?[\"'*]{0,3}"
    r"(?:(?: {0,20}[:=]| [-\u2013]|\t)[ \t\"'*\[]{0,40}+(?=[\w{])| {0,20}\|[ \"'*]{0,40}+|(?<=\w),(?=[a-z]))"
    r"(?!unknown|unspecified|unstated|undisclosed|n/a|null|prefer not|not (?:stated|given)|_|m ?/ ?f\b|f ?/ ?m\b)",
    re.IGNORECASE,
)
_OTHER_PRONOUNS = re.compile(r"\b(?:they/(?:them|s?he)|s?he/they|[xz]e/\w+)\b", re.IGNORECASE)


def find_fields(text: Text) -> Iterator[Mention]:
    for at, word in enumerate(text.words):
        if word not in _LETTERS:
            continue
        if field_before(text, at, "gender"):
            is_choice = text.word(at + 1) in ("/", "or") and text.word(at + 2) in _LETTERS
            if not (is_choice or text.is_hyphen(at + 1)):
                yield Mention(at, at + 1, "gender", _LETTERS[word], "letter")
        elif word != "x" and (age := _age_beside(text, at)) is not None:
            yield Mention(at, at + 1, "gender", _LETTERS[word], "tag")
            yield Mention(age, age + 1, "age", age_group(int(text.word(age))), "years")


def _age_beside(text: Text, at: int) -> int | None:
    """Where the age is in "I (34F)", "Jane, F/34" and "a 34 y/o F", but not in "revenue (34M)"."""
    for unit in (["yo"], ["y", "/", "o"], ["-", "year", "-", "old"], ["year", "old"]):
        age = at - len(unit) - 1
        if text.word(age).isdecimal() and len(text.word(age)) <= 2 and text.words[age + 1 : at] == unit:
            return age if text.is_capitalised(at) and not text.is_hyphen(at + 1) else None
    for age in (at - 1, at + 1, at - 2, at + 2):
        start, end = min(age, at), max(age, at) + 1
        is_joined = end - start == 2 or text.word(start + 1) in ("/", ",")
        if is_joined and len(text.word(age)) == 2 and text.word(age).isdecimal() and _tags_someone(text, start, end):
            return age
    return None


def _tags_someone(text: Text, start: int, end: int) -> bool:
    before, following, owner = text.word(start - 1), text.word(end), text.word(start - 2)
    if before in ("(", "[", ",", ":") and following in (")", "]", ",", ".", "\n", ""):
        is_someone = owner in ("i", "me", "my", "'m", "am", "he", "she", "bf", "gf") or follows_name(text, start - 2)
        return is_someone or (is_person(owner) and not is_plural(owner)) or (not owner and before in "([")
    if text.starts_sentence(start):
        return following in ("here", "presents", "presenting") or (following == "," and not before)
    return not is_content(following) and following not in ("away", "from", "in", "behind") and person_is(text, start)


def axes_of_unread_fields(text: Text, found: Sequence[Mention]) -> set[str]:
    """The axes on which a field holds a value that no swap would change, such as "Sex: 2"."""
    read = {(text.spans[m.start][0], m.axis) for m in found}
    slots = {text.spans[m.start][0] for m in found if m.is_slot}
    axes = {"gender"} if "/" in text.source and _OTHER_PRONOUNS.search(text.source) else set()
    for field in _FIELD.finditer(text.source):
        axis = _AXIS_OF.get(field[1].lower())
        is_slot = field.end() in slots or text.source.startswith("{", field.end())
        if axis and not is_slot and (field.end(), axis) not in read:
            axes.add(axis)
    return axes
