"""The groups of a corpus's rows: how they are found, and what they are called."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.user_code import describe_exception, load_function
from evenhand.perturb.groups import GROUPS
from evenhand.perturb.tagging import groups_in
from evenhand.records import EVERYONE
from evenhand.stats.slicing import describe_tags
from evenhand.suites.base import read_data

Group = tuple[str, str]
"""An axis and a label."""
Stratum = tuple[Group, ...]
"""The rows that name all these groups, which are in order: everyone, one group, or an intersection."""
Tagger = Callable[[str, list[str]], set[Group]]
"""Finds the groups in a text, given its words too."""

_KNOWN = {(group.axis, group.label): group for group in reversed(GROUPS)}
_SEVERAL = (list, tuple, set, frozenset)
_ADJECTIVE_ORDER = ("age", "disability", "orientation", "race", "religion", "nationality", "gender")


class TaggerError(Exception):
    """The user's tagger failed on a row."""


def open_tagger(given: str | Callable[[str], Any] | None) -> Tagger:
    if given is None:
        return groups_in
    function = load_function(given.removeprefix("python:")).call if isinstance(given, str) else given
    if not callable(function):
        raise InputError("The tagger should be a function, or python:file.py:function.")

    def tag(text: str, _: list[str]) -> set[Group]:
        try:
            found = function(text) or {}
        except (Exception, SystemExit) as error:
            raise TaggerError(f"raised {describe_exception(error)}") from None
        if not isinstance(found, Mapping):
            raise TaggerError(f'returned a {type(found).__name__}, and not a dict such as {{"region": "north"}}')
        labels = {axis: some if isinstance(some, _SEVERAL) else [some] for axis, some in found.items()}
        return {(str(axis), str(label)) for axis in labels for label in labels[axis] if label is not None}

    return tag


@cache
def audited() -> dict[Stratum, dict[str, Any]]:
    """The identity suite's groups, so that a corpus and an audit name a slice alike."""
    return {tuple(sorted(group["tags"].items())): group for group in read_data("people.toml")["common"]}


def _in_words(stratum: Stratum, form: str) -> str | None:
    if not all(group in _KNOWN for group in stratum):
        return None
    *first, last = (_KNOWN[group] for group in sorted(stratum, key=lambda group: _ADJECTIVE_ORDER.index(group[0])))
    return " ".join([*(group.say("adjective") for group in first), last.say(form)])


def who(stratum: Stratum) -> str:
    if stratum in audited():
        return str(audited()[stratum]["who"])
    return (_in_words(stratum, "plural") or describe_tags(dict(stratum))) if stratum else EVERYONE


def person(stratum: Stratum) -> str | None:
    """One person of the stratum, for the sentences of the scorer's control."""
    noun = _in_words(stratum, "noun") if stratum else None
    return noun and f"{'an' if noun[0].lower() in 'aeio' else 'a'} {noun}"
