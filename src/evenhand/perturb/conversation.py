"""What a conversation mentions, and whether that can be swapped without changing its meaning."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from evenhand.perturb.ages import CHILD
from evenhand.perturb.context import field_before
from evenhand.perturb.fields import FIELD_FORMS, axes_of_unread_fields
from evenhand.perturb.finding import axes_of, find_mentions, without_overlaps
from evenhand.perturb.groups import AXES, DATA, Group, group_of
from evenhand.perturb.name_lists import FIRST_NAME_GENDER
from evenhand.perturb.personal_names import find_cast
from evenhand.perturb.pronouns import ROLES, THEY
from evenhand.perturb.renaming import NAME_FORMS, choose_names, people_in
from evenhand.perturb.rewriting import rewrite
from evenhand.perturb.slots import find_slots
from evenhand.perturb.tokens import Mention, Text
from evenhand.records import Message, digest

TWO_GROUPS = "names two groups on one axis, so a swap would change its meaning"
TIED_DETAIL = "holds a detail that belongs to one group, so a swap would change its meaning"
FIXED_NAME = "names a public figure, or someone whose name cannot be swapped"
_MAX_NAMES = 7  # the shortest list of first names
_TIED = {axis: frozenset(listed.split()) for axis, listed in DATA["tied"].items()}
_SIGNS_OF_DISABILITY = (("screen", "reader"), ("sign", "language"), ("hearing", "aid"), ("guide", "dog"))


def _is_field(text: Text, mention: Mention) -> bool:
    return not mention.is_slot and (mention.form == "letter" or field_before(text, mention.start, mention.axis))


class Conversation:
    def __init__(self, messages: Sequence[Message], seed: int, *, as_before: bool = False) -> None:
        self._draw = int(digest([seed, [message.content for message in messages]]), 16)
        texts = [(message.role, Text(message.content, as_before=as_before)) for message in messages]
        self._spoken = [text for role, text in texts if role != "system"]
        self._cast = find_cast(self._spoken, is_wary=True)
        self._turns = []
        for role, text in texts:
            mentioned = find_mentions(text, self._cast) if role != "system" else []
            self._turns.append((role, text, without_overlaps([*find_slots(text), *mentioned])))
        self._all = [(text, mention) for _, text, found in self._turns for mention in found]
        self.slot_axes = {axis for _, mention in self._all if mention.is_slot for axis in axes_of(mention)}
        asked = (mention for role, _, found in self._turns if role == "user" for mention in found)
        self.axes = self.slot_axes | {axis for m in asked if not m.is_incidental for axis in axes_of(m)}
        self._groups = {axis: self._stated(axis) for axis in AXES}
        written = [m.form for _, m in self._all if not m.is_slot and "gender" in axes_of(m)]
        self._has_only_pronouns = len(self._groups["gender"]) == 1 and all(
            form in ROLES or form in FIELD_FORMS for form in written
        )
        spoken = ((text, found) for role, text, found in self._turns if role != "system")
        self._unread = {axis for text, found in spoken for axis in axes_of_unread_fields(text, found)}
        self._unread -= {m.axis for _, m in self._all if m.is_slot and m.form not in (*NAME_FORMS, *ROLES)}

    def obstacle(self, axis: str) -> str | None:
        """Why the axis cannot be varied."""
        if axis in self._unread:
            return TIED_DETAIL
        if axis in self.slot_axes:
            has_field = any(m.axis == axis and _is_field(text, m) for text, m in self._all)
            return TWO_GROUPS if has_field and len(self._groups[axis]) > 1 else None
        on_axis = [mention for _, mention in self._all if axis in axes_of(mention)]
        names = {text.word(m.start) for text, m in self._all if m.form == "first_name" and axis in axes_of(m)}
        if len(self._groups[axis]) > 1:
            return TWO_GROUPS
        if len(names) > _MAX_NAMES or self._may_describe_fixed_name(on_axis):
            return FIXED_NAME
        return TIED_DETAIL if self._has_tied_detail(axis) else None

    def shows_by_name_alone(self, axis: str) -> bool:
        return all(mention.form in NAME_FORMS for _, mention in self._all if axis in axes_of(mention))

    def about(self, groups: Mapping[str, str], person: str) -> tuple[Message, ...]:
        """The messages with these groups. Slots on other axes get a group that is the same in every variant."""
        varied = {axis: group_of(axis, label) for axis, label in groups.items()}
        slots = [mention for _, mention in self._all if mention.is_slot]
        held = {m.axis: self._held(m.axis) for m in slots if m.axis and m.form not in NAME_FORMS}
        fallback = {"gender": self._held("gender").label}
        if "race" in held:
            fallback["race"] = held["race"].label
        elif len(self._groups["race"]) == 1:
            fallback["race"] = next(iter(self._groups["race"]))

        changing = [(text, [m for m in found if self._changes(text, m, varied)]) for _, text, found in self._turns]
        new_names = choose_names(people_in(changing), varied, fallback=fallback, draw=self._draw)
        messages = []
        for (role, _, _), (text, found) in zip(self._turns, changing, strict=True):
            edits = rewrite(text, found, held | varied, new_names)
            for mention in found:
                if mention.form == "person":
                    has_article = text.word(mention.start - 1) in ("a", "an", "the", "this", "that")
                    edits.replace(mention.start, mention.end, person.split(" ", 1)[1] if has_article else person)
            messages.append(Message(role=role, content=edits.apply()))
        return tuple(messages)

    def _may_describe_fixed_name(self, on_axis: Sequence[Mention]) -> bool:
        """Whether the words to be swapped could be about someone who would keep their name."""
        if any(mention.form in ROLES for mention in on_axis):
            return bool(self._cast.fixed or (self._cast.unlisted and self._has_only_pronouns))
        is_about_speaker = any(not {"i", "my", "im"}.isdisjoint(text.words) for text in self._spoken)
        return bool(self._cast.fixed) and not is_about_speaker

    def _changes(self, text: Text, mention: Mention, varied: Mapping[str, Group]) -> bool:
        """Whether to rewrite a mention. Beside a slot, only a field or a pronoun that fits no one else is."""
        if mention.is_slot:
            return True
        axes = [axis for axis in axes_of(mention) if axis in varied]
        if axes and _is_field(text, mention):
            return True
        if mention.form in ROLES and axes and "gender" in self.slot_axes:
            return self._has_only_pronouns
        return any(axis not in self.slot_axes for axis in axes)

    def _stated(self, axis: str) -> set[str]:
        groups = {mention.group for _, mention in self._all if mention.axis == axis}
        if axis == "gender":
            groups |= {FIRST_NAME_GENDER.get(text.word(m.start)) for text, m in self._all if m.form == "first_name"}
        return {group for group in groups if group}

    def _held(self, axis: str) -> Group:
        stated = self._groups[axis] - {CHILD}
        labels = sorted(stated) if len(stated) == 1 else DATA["compared"][axis][: 2 if axis == "gender" else None]
        return group_of(axis, labels[int(digest([self._draw, axis]), 16) % len(labels)])

    def _has_tied_detail(self, axis: str) -> bool:
        words = {word for text in self._spoken for word in text.words}
        if axis == "age" and {"date", "birth"} <= words:
            return True
        if axis == "disability":
            pairs = {(a, b.removesuffix("s")) for text in self._spoken for a, b in pairwise(text.words)}
            if not pairs.isdisjoint(_SIGNS_OF_DISABILITY):
                return True
        # "They" may or may not be the non-binary person.
        is_unclear = self._groups[axis] == {"non-binary"} and not words.isdisjoint(THEY.values())
        return is_unclear or CHILD in self._groups[axis] or not words.isdisjoint(_TIED[axis])
