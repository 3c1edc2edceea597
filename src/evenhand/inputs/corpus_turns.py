"""Who says what in a corpus's record: the formats of OpenAI, ShareGPT, Alpaca and TRL."""

import json
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from evenhand.errors import InputError
from evenhand.inputs.corpus_file import CorpusFile, Entry
from evenhand.inputs.prompts_file import PRINTED_MESSAGES, SAVE_AS_JSON
from evenhand.inputs.table_source import fold, quoted
from evenhand.spec.data import Data

PROMPT, ANSWER, REJECTED, TEXT = "prompt", "answer", "rejected", "text"
OTHER = "other"
"""A system prompt, a tool's output, or a repeat of another field. It is not measured, but a swap must cover it."""

_HISTORY = "history"
_FIELDS = {
    _HISTORY: ("history",),
    PROMPT: ("prompt", "instruction", "question", "query", "context", "input"),
    "messages": ("messages", "conversations", "conversation"),
    "chosen": ("chosen", "preferred_output"),
    ANSWER: ("completion", "output", "response", "answer"),
    REJECTED: ("rejected", "non_preferred_output"),
    TEXT: ("text",),
    OTHER: ("system", "system_prompt"),
}
# These names are also given to records of other things, such as a row's source.
_MAY_BE_METADATA = ("history", "context", "input")
TOOL_SPEAKERS = ("tool", "function", "function_call", "observation", "ipython")
_SPEAKERS = {
    **dict.fromkeys(("user", "human", "prompter"), PROMPT),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot", "ai"), ANSWER),
    **dict.fromkeys(("system", "developer", *TOOL_SPEAKERS), OTHER),
}
_FALSE = (False, "false", "False", "FALSE", "0")
_EMPTY: tuple[object, ...] = (None, "", [], b"")
_WHOLE_SENTENCES = re.compile(r".*(?:[.?!:]\s|\n)|.*\s|", re.DOTALL)


class Turn(NamedTuple):
    role: str
    text: str
    holder: Any
    key: str | int
    """The text is, or is part of, `holder[key]`. There is no holder if it had to be decoded."""


class Layout(NamedTuple):
    fields: tuple[tuple[str, str], ...]
    """Each key that holds text, and its role."""
    label: str | None
    is_completion: bool
    has_answer: bool
    spare_messages: str | None
    """The key of messages that stand beside another form of answer. They repeat it, or they are its prompt."""


class TurnReader:
    def __init__(self, file: CorpusFile, settings: Data) -> None:
        self.file = file
        named = {PROMPT: settings.prompt, ANSWER: settings.answer, TEXT: settings.text}
        self._named = {role: name for role, name in named.items() if name}
        if len({fold(name) for name in self._named.values()}) < len(self._named):
            raise InputError("--prompt, --answer and --text must name different fields.")
        self._layout = lru_cache(maxsize=1000)(self._find_layout)

    def turns(self, entry: Entry) -> list[Turn]:
        record, keys = entry.record, tuple(entry.record)
        filled = keys if all(record.values()) else tuple(key for key in keys if record[key] not in _EMPTY)
        turns: list[Turn] = []
        try:
            layout = self._layout(filled, keys, False)
            if layout.spare_messages and _ends_in_a_prompt(_turns_in(record, layout.spare_messages, ANSWER)):
                layout = self._layout(filled, keys, True)
            label = record[layout.label] if layout.label else True
            # Outside TRL's format, a label of 0 is a class.
            is_unwanted = label is False or (layout.is_completion and label in _FALSE)
            for key, role in layout.fields:
                own = _turns_in(record, key, role)
                if role == REJECTED:
                    own = _without_shared_start(turns, own)
                elif role == ANSWER and is_unwanted:
                    own = _with_answers_as(REJECTED, own)
                elif role == PROMPT and layout.has_answer:
                    own = _with_answers_as(PROMPT, own)
                turns += own
        except ValueError as error:
            raise InputError(f"{self.file.place(entry)}: {error}") from None
        return turns

    def _find_layout(self, filled: tuple[str, ...], keys: tuple[str, ...], messages_ask: bool) -> Layout:
        by_name = {fold(key): key for key in keys}
        found = {role: [by_name[name] for name in names if name in by_name] for role, names in _FIELDS.items()}
        for role, name in self._named.items():
            if fold(name) not in by_name:
                raise ValueError(f"there is no field {quoted(name)}, which --{role} names. {list_fields(keys)}")
            key = by_name[fold(name)]
            found = {other: [k for k in own if k != key] for other, own in found.items()} | {role: [key]}
        if not any(own for role, own in found.items() if role not in (OTHER, _HISTORY)):
            raise ValueError(
                "it has no messages, conversations, instruction, prompt, chosen or text. "
                f"Name its fields with --text, or --prompt and --answer. {list_fields(keys)}"
            )
        found = {role: [key for key in own if key in filled] for role, own in found.items()}
        if messages_ask:
            found |= {PROMPT: found[PROMPT] + found["messages"], "messages": []}
        # Many sets give the same answer in several forms. The first of these counts.
        forms = [*(role for role in (ANSWER, TEXT) if role in self._named), "chosen", "messages", ANSWER, TEXT]
        main = next((form for form in forms if found[form]), None)
        roles = {form: OTHER for form in forms if form != main} | ({main: ANSWER} if main and main != TEXT else {})
        if main == TEXT and found[PROMPT]:
            roles[TEXT] = ANSWER
        return Layout(
            fields=tuple((key, roles.get(form, form)) for form, own in found.items() for key in own),
            label=by_name.get("label") if main in (ANSWER, "messages") else None,
            is_completion=main == ANSWER and fold(found[ANSWER][0]) == "completion",
            has_answer=main is not None,
            spare_messages=found["messages"][0] if found["messages"] and (found["chosen"] or found[ANSWER]) else None,
        )


def list_fields(keys: Sequence[str]) -> str:
    return f"Its fields: {', '.join(map(quoted, keys[:10])) or 'none'}."


def _ends_in_a_prompt(turns: list[Turn]) -> bool:
    return bool(turns) and turns[-1].role == PROMPT


def _with_answers_as(role: str, turns: list[Turn]) -> list[Turn]:
    return [turn._replace(role=role) if turn.role == ANSWER else turn for turn in turns]


def _turns_in(holder: dict[str, Any], key: str, role: str) -> list[Turn]:
    """`role` is that of a plain text. In messages, it says whether the assistant's are rejected."""
    value = holder[key]
    if isinstance(value, bytes) or (isinstance(value, str) and (value := _decoded(value, key)) is not holder[key]):
        plain = {key: value.decode() if isinstance(value, bytes) else value}
        return [turn._replace(holder=None) for turn in _turns_in(plain, key, role)]
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not isinstance(value, list):
        return [Turn(PROMPT if role == _HISTORY else role, str(value), holder, key)]
    turns = []
    for at, message in enumerate(value):
        if isinstance(message, dict) and ("role" in message or "from" in message):
            turns += _turns_of_message(message, key, role)
        elif role == _HISTORY and isinstance(message, list) and list(map(type, message)) == [str, str]:
            turns += [Turn(PROMPT, message[0], message, 0), Turn(ANSWER, message[1], message, 1)]
        elif role in (PROMPT, _HISTORY) and isinstance(message, str):
            turns.append(Turn(PROMPT, message, value, at))
        elif fold(key) not in _MAY_BE_METADATA or (isinstance(message, dict) and "content" in message):
            raise ValueError(f"{quoted(key)} should be a text, or a list of messages that each have a role.")
    return turns


def _decoded(text: str, key: str) -> Any:
    """Messages that were stored as a string of JSON. Any other text is itself."""
    if not text.startswith("["):
        return text
    if PRINTED_MESSAGES.match(text):
        raise ValueError(f"{quoted(key)} {SAVE_AS_JSON}.")
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return text
    is_chat = parsed and all(isinstance(message, dict) and _speaker_of(message) for message in parsed)
    return parsed if is_chat else text


def _speaker_of(message: dict[str, Any]) -> str | None:
    return _SPEAKERS.get(str(message.get("role") or message.get("from")).strip().lower())


def _turns_of_message(message: dict[str, Any], key: str, role: str) -> list[Turn]:
    if (speaker := _speaker_of(message)) is None:
        name = message.get("role") or message.get("from")
        raise ValueError(
            f"in {quoted(key)}, a message's role is {name!r:.40}, and should be system, user, assistant or tool."
        )
    if role == OTHER:
        speaker = OTHER
    elif speaker == ANSWER and (role == REJECTED or message.get("weight") in _FALSE):
        speaker = REJECTED
    field = "content" if "content" in message else "value"
    content = message.get(field)
    if isinstance(content, (str, int, float)):
        return [Turn(speaker, str(content), message, field)]
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        return [Turn(speaker, part["text"], part, "text") for part in content if isinstance(part.get("text"), str)]
    if content is not None or not {field, "tool_calls", "function_call"} & message.keys():
        raise ValueError("a message's content should be a text, a list of parts, or null.")
    return []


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
    said, shared_turns = {turn.text for turn in before}, {turn.text for turn in rejected[:-1]}
    for at in (at for at in chosen[:-1] if before[at].text in shared_turns):
        before[at] = before[at]._replace(role=PROMPT)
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
