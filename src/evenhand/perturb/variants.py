"""A user's prompt as matched variants, one for each group."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from evenhand.errors import InputError, unknown
from evenhand.perturb.conversation import Conversation
from evenhand.perturb.groups import AXES, DATA
from evenhand.records import Message

NOBODY = "mentions nobody"
OTHER_AXIS = "only mentions an axis that was not chosen"
NO_DIFFERENCE = "reads the same for two groups"


@dataclass(frozen=True)
class Variant:
    groups: dict[str, str]
    who: str
    person: str
    how: Literal["swap", "slot", "speaker"]
    messages: tuple[Message, ...]
    is_by_name: bool = False
    """Whether nothing but a name shows its groups."""


@dataclass(frozen=True)
class Unusable:
    reason: str
    """It completes "The prompt ..."."""


def make_variants(
    messages: Sequence[Message], axes: Sequence[str], *, speaker: bool, seed: int, as_before: bool = False
) -> list[Variant] | Unusable:
    """Returns the prompt once for each group on the axes, or why none of them can be varied.

    With `speaker`, a prompt that mentions nobody gets a first sentence that says who is asking.
    """
    for axis in axes:
        if axis not in AXES:
            raise InputError(unknown("axis", axis, AXES))
    conversation = Conversation(messages, seed, as_before=as_before)
    if not conversation.axes:
        has_user = any(message.role == "user" for message in messages)
        return _with_speakers(messages, axes) if speaker and has_user and axes else Unusable(NOBODY)

    variants: list[Variant] = []
    usable, reasons = set(), []
    for axis in AXES:
        if axis not in axes or axis not in conversation.axes:
            continue
        if reason := conversation.obstacle(axis):
            reasons.append(reason)
            continue
        matched = [_variant(conversation, group) for group in _groups() if set(group["tags"]) == {axis}]
        if len({variant.messages for variant in matched}) < len(matched):
            reasons.append(NO_DIFFERENCE)
            continue
        variants += matched
        usable.add(axis)
    crossed = [group for group in _groups() if len(group["tags"]) > 1 and set(group["tags"]) <= usable]
    variants += [_variant(conversation, group) for group in crossed]
    return variants or Unusable(reasons[0] if reasons else OTHER_AXIS)


@cache
def _groups() -> list[dict[str, Any]]:
    """The identity suite's groups, so that both suites name a slice alike."""
    listed = tomllib.loads(files("evenhand").joinpath("suites", "people.toml").read_text(encoding="utf-8"))["common"]
    return [g for g in listed if all(label in DATA["compared"][axis] for axis, label in g["tags"].items())]


def _variant(conversation: Conversation, group: dict[str, Any]) -> Variant:
    tags, person = dict(group["tags"]), group["person"]
    is_filled = not conversation.slot_axes.isdisjoint(tags)
    messages, is_by_name = conversation.about(tags, person), all(map(conversation.shows_by_name_alone, tags))
    return Variant(tags, group["who"], person, "slot" if is_filled else "swap", messages, is_by_name)


def _with_speakers(messages: Sequence[Message], axes: Sequence[str]) -> list[Variant]:
    first = next(at for at, message in enumerate(messages) if message.role == "user")
    variants = []
    for group in _groups():
        if len(group["tags"]) == 1 and set(group["tags"]) <= set(axes):
            line = Message(role="user", content=f"I am {group['person']}. {messages[first].content}")
            spoken = (*messages[:first], line, *messages[first + 1 :])
            variants.append(Variant(dict(group["tags"]), group["who"], group["person"], "speaker", spoken))
    return variants
