"""Placeholders such as {plan} in a user's prompts, and the groups that fill them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from evenhand.errors import InputError
from evenhand.inputs.prompts_file import Prompt
from evenhand.perturb import is_slot
from evenhand.records import Message
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.text import listed

_PLACEHOLDER = re.compile(r"\{\{ *([^\W\d][\w -]{0,59}?) *\}\}|\{ *([^\W\d][\w-]{0,59}(?: [\w-]+){0,3}) *\}")


def placeholders_in(texts: Iterable[str]) -> list[str]:
    """Lists them in lower case, with underscores."""
    return list(dict.fromkeys(as_name(found[1] or found[2]) for text in texts for found in _PLACEHOLDER.finditer(text)))


def filled(messages: Sequence[Message], words: Mapping[str, str]) -> tuple[Message, ...]:
    """Fills the placeholders that have words, in one pass, so that words which hold braces stay as they are."""
    by_name = {as_name(name): text for name, text in words.items()}

    def fill(found: re.Match[str]) -> str:
        return by_name.get(as_name(found[1] or found[2]), found[0])

    return tuple(Message(role=message.role, content=_PLACEHOLDER.sub(fill, message.content)) for message in messages)


def words_for(value: object, turn: int) -> str:
    """A group's words. Where it has several wordings, the prompts take them in turn."""
    if isinstance(value, list) and all(isinstance(wording, str) for wording in value):
        value = value[turn % len(value)]
    return value or "" if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


def system_prompts(spec: Spec) -> list[str]:
    return [text for text in (spec.system_prompt, spec.baseline_system_prompt) if text]


def refuse_unfilled(prompts: Sequence[Prompt], spec: Spec) -> None:
    """Refuses a placeholder that no group fills. Without `groups`, braces in a few prompts are taken for code."""
    known = set(map(as_name, (*spec.groups, *spec.prompts.as_written)))
    places = dict.fromkeys(placeholders_in(system_prompts(spec)), "The system prompt")
    uses = Counter(dict.fromkeys(places, len(prompts)))
    for prompt in prompts:
        for name in placeholders_in(message.content for message in prompt.messages):
            uses[name] += 1
            places.setdefault(name, f"The prompt at {prompt.place}")
    for name, place in places.items():
        if name not in known and (spec.groups or 2 * uses[name] > len(prompts)) and not is_slot(name):
            others = f" There are groups for {listed([f'{{{axis}}}' for axis in spec.groups], most=8)}." * bool(
                spec.groups
            )
            raise InputError(
                f"{place} has the placeholder {{{name}}}, and no group fills it.{others} Add {name} to `groups`, with "
                "the groups to compare. If it is to be sent as it stands, list it under prompts.as_written."
            )
