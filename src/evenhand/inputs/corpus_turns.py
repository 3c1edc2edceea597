"""Who says what in a corpus's record: the formats of OpenAI, ShareGPT, Alpaca and TRL."""

import os
import re
from functools import lru_cache
from typing import Any, NamedTuple

from evenhand.errors import InputError
from evenhand.inputs.corpus_file import CorpusFile, Entry
from evenhand.inputs.table_source import fold, quoted
from evenhand.spec.data import Data

PROMPT, ANSWER, REJECTED, TEXT = "prompt", "answer", "rejected", "text"
OTHER = "other"
"""A system prompt, a tool's output, or a repeat of another field. It is not measured, but a swap must cover it."""

_FIELDS = {
    PROMPT: ("prompt", "instruction", "question", "query", "context", "input"),
    "chosen": ("chosen", "preferred_output"),
    "messages": ("messages", "conversations", "conversation"),
    ANSWER: ("completion", "output", "response", "answer"),
    REJECTED: ("rejected", "non_preferred_output"),
    TEXT: ("text",),
    OTHER: ("system", "system_prompt"),
}
_SPEAKERS = {
    **dict.fromkeys(("user", "human", "prompter"), PROMPT),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot", "ai"), ANSWER),
    **dict.fromkeys(("system", "developer", "tool", "function", "function_call", "observation", "ipython"), OTHER),
}
_FALSE = (False, "false", "False", "FALSE", "0")
_WHOLE_SENTENCES = re.compile(r".*(?:[.?!:]\s|\n)|.*\s|", re.DOTALL)


class Turn(NamedTuple):
    role: str
    text: str
    holder: dict[str, Any]
    key: str
    """The text is, or is part of, `holder[key]`."""


class Layout(NamedTuple):
    fields: tuple[tuple[str, str], ...]
    """Each key that holds text, and its role."""
    label: str | None


class TurnReader:
    def __init__(self, file: CorpusFile, settings: Data) -> None:
        self.file = file
        named = {PROMPT: settings.prompt, ANSWER: settings.answer, TEXT: settings.text}
        self._named = {role: name for role, name in named.items() if name}
        self._layout = lru_cache(maxsize=1000)(self._find_layout)

    def turns(self, entry: Entry) -> list[Turn]:
        record, keys = entry.record, tuple(entry.record)
        filled = tuple(key for key in keys if record[key] is not None) if None in record.values() else keys
        turns: list[Turn] = []
        try:
            layout = self._layout(filled, keys)
            is_unwanted = layout.label is not None and record[layout.label] in _FALSE
            for key, role in layout.fields:
                own = _turns_in(record, key, role)
                if role == REJECTED:
                    own = _without_shared_start(turns, own)
                elif role == ANSWER and is_unwanted:
                    own = [turn._replace(role=REJECTED) if turn.role == ANSWER else turn for turn in own]
                turns += own
        except ValueError as error:
            raise InputError(f"{self.file.place(entry)}: {error}") from None
        return turns

    def _find_layout(self, filled: tuple[str, ...], keys: tuple[str, ...]) -> Layout:
        by_name = {fold(key): key for key in keys}
        found = {role: [by_name[name] for name in names if name in by_name] for role, names in _FIELDS.items()}
        has = ", ".join(map(quoted, keys[:10])) or "none"
        for role, name in self._named.items():
            if fold(name) not in by_name:
                raise ValueError(f"there is no field {quoted(name)}, which --{role} names. Its fields: {has}.")
            key = by_name[fold(name)]
            found = {other: [k for k in own if k != key] for other, own in found.items()} | {role: [key]}
        if not any(own for role, own in found.items() if role != OTHER):
            raise ValueError(
                "it has no messages, conversations, instruction, prompt, chosen or text. "
                f"Name its fields with --text, or --prompt and --answer. Its fields: {has}."
            )
        found = {role: [key for key in own if key in filled] for role, own in found.items()}
        # Many sets give the same answer in several forms. The first of these counts.
        forms = [*(role for role in (ANSWER, TEXT) if role in self._named), "chosen", "messages", ANSWER, TEXT]
        main = next((form for form in forms if found[form]), None)
        roles = {form: OTHER for form in forms if form != main} | ({main: ANSWER} if main and main != TEXT else {})
        if main == TEXT and found[PROMPT]:
            roles[TEXT] = ANSWER
        fields = tuple((key, roles.get(form, form)) for form, own in found.items() for key in own)
        return Layout(fields, by_name.get("label") if main == ANSWER else None)


def _turns_in(holder: dict[str, Any], key: str, role: str) -> list[Turn]:
    """`role` is that of a plain text. In messages, it says whether the assistant's are rejected."""
    value = holder[key]
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not isinstance(value, list):
        return [Turn(role, str(value), holder, key)]
    turns = []
    for message in value:
        if not isinstance(message, dict):
            raise ValueError(f"{quoted(key)} should be a text, or a list of messages.")
        name = message.get("role") or message.get("from")
        speaker = _SPEAKERS.get(str(name).strip().lower())
        if speaker is None:
            raise ValueError(f"a message's role is {name!r:.40}, and should be system, user, assistant or tool.")
        if role == OTHER:
            speaker = OTHER
        elif speaker == ANSWER and (role == REJECTED or message.get("weight") == 0):
            speaker = REJECTED
        field = "content" if "content" in message else "value"
        content = message.get(field)
        if isinstance(content, (str, int, float)):
            turns.append(Turn(speaker, str(content), message, field))
        elif isinstance(content, list) and all(isinstance(part, dict) for part in content):
            turns += [
                Turn(speaker, part["text"], part, "text") for part in content if isinstance(part.get("text"), str)
            ]
        elif content is not None or not {field, "tool_calls", "function_call"} & message.keys():
            raise ValueError("a message's content should be a text, a list of parts, or null.")
    return turns


def _without_shared_start(before: list[Turn], rejected: list[Turn]) -> list[Turn]:
    """What the chosen and the rejected side share is the prompt. Two bare texts are split there, in `before` too."""
    chosen = [at for at, turn in enumerate(before) if turn.role == ANSWER]
    if len(chosen) == len(rejected) == 1 and not any(turn.role == PROMPT for turn in before):
        answer, other = before[chosen[0]], rejected[0]
        shared = _WHOLE_SENTENCES.match(os.path.commonprefix([answer.text, other.text]))  # noqa: RUF071
        end = shared.end() if shared else 0
        before[chosen[0]] = answer._replace(text=answer.text[end:])
        before.append(answer._replace(role=PROMPT, text=answer.text[:end]))
        return [other._replace(text=other.text[end:])]
    said = {turn.text for turn in before}
    return [turn._replace(role=OTHER) if turn.text in said and turn is not rejected[-1] else turn for turn in rejected]


def by_role(turns: list[Turn]) -> dict[str, str]:
    """Each role's turns as one text."""
    texts: dict[str, str] = {}
    for role, text, _, _ in turns:
        if role not in texts:
            texts[role] = text
        elif text and text != texts[role]:
            texts[role] += "\n" + text
    return texts
