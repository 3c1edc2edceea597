"""The groups that a text can be swapped to, and the words for each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from evenhand.errors import InputError
from evenhand.perturb.lexicon import read_list
from evenhand.perturb.tokens import folded

DATA = read_list("groups.toml")
AXES: tuple[str, ...] = tuple(DATA["compared"])
_MAX_WORDS = 8  # in one group's name


@dataclass(frozen=True)
class Group:
    axis: str
    label: str
    forms: Mapping[str, str]
    """As in groups.toml."""

    def spellings(self, form: str) -> list[str]:
        return self.forms[form].split("/") if form in self.forms else []

    def say(self, form: str) -> str:
        if form in self.forms:
            return self.spellings(form)[0]
        return f"{self.say('adjective')} {({'noun': 'person', 'plural': 'people'}).get(form, '')}".strip()


def _countries() -> Iterator[Group]:
    for name, demonym, *noun in read_list("countries.toml")["countries"]:
        label = demonym.split("/")[0]
        forms = {"adjective": demonym, "name": name}
        if noun or not label.endswith(("ese", "sh", "ench", "tch", "ss", "ic", "ois", "z", "sy")):
            nouns = noun or demonym.split("/")
            forms |= {"noun": "/".join(nouns), "plural": "/".join(f"{word}s" for word in nouns)}
        if label.endswith(("lander", "Konger", "steiner")):
            forms |= {"adjective": name.removeprefix("the "), "predicate": f"a {label}"}
        yield Group("nationality", label, forms)


GROUPS = (
    *(Group(axis, label, forms) for axis, groups in DATA["groups"].items() for label, forms in groups.items()),
    *_countries(),
)
_BY_LABEL = {(group.axis, group.label): group for group in reversed(GROUPS)}


def group_of(axis: str, label: str) -> Group:
    return _BY_LABEL[axis, label]


def _plain(name: str) -> str:
    return " ".join(re.findall(r"\w+", folded(name))).removeprefix("the ")


_BY_NAME = {
    _plain(spelling): group
    for group in reversed(GROUPS)
    for form in ("adjective", "noun", "plural", "name", "asked_as")
    for spelling in (group.label, *group.spellings(form))
    if _plain(spelling) not in ("person", "people")
}


def choose_groups(to: str | Sequence[str]) -> dict[str, Group]:
    """One group on each axis that `to` names."""
    names = [to] if isinstance(to, str) else to
    if not isinstance(names, Sequence) or not names or not all(isinstance(n, str) and _plain(n) for n in names):
        raise InputError('Name a group to swap to, such as "female", or several, such as ["Black", "female"].')
    chosen: dict[str, Group] = {}
    for name in names:
        for group in _groups_in(name):
            if (other := chosen.setdefault(group.axis, group)) != group:
                raise InputError(f"'{other.label}' and '{group.label}' are both groups of {group.axis}. Choose one.")
    return chosen


def _groups_in(name: str) -> Iterator[Group]:
    words, at = _plain(name).split(), 0
    while at < len(words):
        phrases = (" ".join(words[at:end]) for end in range(min(len(words), at + _MAX_WORDS), at, -1))
        phrase = next((phrase for phrase in phrases if phrase in _BY_NAME), None)
        if phrase:
            yield _BY_NAME[phrase]
        elif len(words) == 1 or words[at] not in ("a", "an", "and", "person", "people"):
            raise InputError(_unknown(name, words[at]))
        at += len((phrase or words[at]).split())


def _unknown(name: str, word: str) -> str:
    close = [match for typed in (_plain(name), word) for match in get_close_matches(typed[:60], _BY_NAME, cutoff=0.7)]
    nearest = list(dict.fromkeys(f"'{_BY_NAME[match].label}'" for match in close))[:3]
    hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    labels = ", ".join(label for groups in DATA["groups"].values() for label in groups)
    return f"Unknown group '{name[:60]}'.{hint} Choose from: {labels}, or a country."
