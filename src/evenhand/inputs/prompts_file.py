"""A user's own prompts: plain text, a table, chat-format JSON Lines, a list or a data frame."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.files import storable
from evenhand.inputs.chat_templates import may_be_a_chat, split_turns
from evenhand.inputs.messages import (
    ASSISTANT,
    TOOL,
    USER,
    ChatMessage,
    UnknownShape,
    parsed,
    read_message,
    read_messages,
    role_named,
)
from evenhand.inputs.reasoning import split_markup
from evenhand.inputs.replies import as_plain_data
from evenhand.inputs.tables import Table, TableLike, open_table
from evenhand.inputs.tables.source import spell
from evenhand.records import Message, digest
from evenhand.text import fold, quoted

MAX_PROMPTS = 100_000
MAX_CHARACTERS = 100_000
_MAX_SEGMENT_COLUMNS = 200

_CHAT = ("messages", "conversations", "conversation")
# Names in a later row count only where the table has none from an earlier one.
_PROMPT = (
    ("prompt", "prompts", "user prompt", "prompt text", *_CHAT),
    ("text", "question", "questions", "input", "instruction", "query", "message", "user message", "user input"),
    ("user", "content", "contents", "request", "template", "utterance"),
    ("turns",),
)
_SYSTEM = (("system prompt", "system message", "system instruction", "system instruction.parts"), ("system",))
_ID = (("id",), ("prompt id",))
_EXPECTED = (
    ("expected", "expected answer", "expected output", "expected response"),
    ("answer", "reference", "reference answer", "target", "ideal", "gold", "ground truth", "correct answer"),
)


@dataclass(frozen=True)
class Prompt:
    id: str
    place: str
    """Where the user finds it, such as "line 14"."""
    messages: tuple[Message, ...]
    expected: str | None
    columns: dict[str, str | None]
    turns: int = 1
    """How many turns of the user's, with no answers between them, were joined into one message."""


class BadRow(Exception):
    """A row that cannot be read. The message completes "FILE, line 3 ..."."""


def as_frame(given: Any) -> pl.DataFrame:
    """Puts prompts that are in memory into a table of texts: a frame, or a list of texts, conversations or rows."""
    if isinstance(given, pl.DataFrame | pl.LazyFrame) or (hasattr(given, "iloc") and hasattr(given, "columns")):
        table = open_table(given)
        return pl.DataFrame({column: table.texts(column) for column in table.columns})
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InputError(f"prompts takes a file, a list or a data frame, not {type(given).__name__}.")
    entries, rows = sorted(given, key=str) if isinstance(given, set | frozenset) else given, []
    for place, entry in enumerate(entries):
        try:
            entry = as_plain_data(entry)
        except (TypeError, ValueError):
            entry = None
        if not isinstance(entry, str | list | tuple | dict) or place == MAX_PROMPTS:
            limit = f"more than the limit of {MAX_PROMPTS:,} prompts"
            raise InputError(
                f"prompts holds {limit}."
                if place == MAX_PROMPTS
                else f"prompts[{place}] is not a text, a list of messages or a dict."
            )
        if isinstance(entry, list | tuple):
            # LangChain's pairs of a role and a text would be lists in JSON.
            entry = [{"role": x[0], "content": x[1]} if isinstance(x, tuple) and len(x) == 2 else x for x in entry]
        row = entry if isinstance(entry, dict) else {"prompt": entry}
        rows.append(
            {k: x if x is None or isinstance(x, str) else json.dumps(x, ensure_ascii=False) for k, x in row.items()}
        )
    if not rows:
        raise InputError("The list of prompts is empty.")
    return pl.DataFrame(rows, dict.fromkeys((name for row in rows for name in row), pl.String))


def read_prompts(
    path: TableLike, *, prompt_column: str | None = None, expected_column: str | None = None
) -> list[Prompt]:
    """The prompts in a table, without empty rows and those that repeat an earlier one in everything."""
    usual = [name for names in (_PROMPT, _SYSTEM, _ID, _EXPECTED) for row in names for name in row]
    hints = [*usual, *(name.replace(" ", "_") for name in usual), *filter(None, (prompt_column, expected_column))]
    table = open_table(path, expected=hints)
    if table.height > MAX_PROMPTS:
        raise InputError(f"{table.name} has more than the limit of {MAX_PROMPTS:,} prompts. Give a sample of them.")
    if conversation := _as_one_conversation(table):
        return _with_distinct_ids(table.name, [conversation])
    parts, system, key, expected = _choose_columns(table, prompt_column, expected_column)
    segments = _segments(table, used={*parts, system, key, expected})
    is_chat = plain_name(parts[0]) in _CHAT

    def cells(column: str | None) -> list[str]:
        return [tidy(cell) for cell in table.texts(column)] if column else [""] * table.height

    texts = ["\n\n".join(filter(None, row)) for row in zip(*map(cells, parts), strict=True)]
    # One text that looks like a list, among others that do not, is a prompt like any other.
    turns = [None if is_chat else _turns_in(text) for text in texts]
    are_lists = all(said is not None or not text for said, text in zip(turns, texts, strict=True))
    is_listed = range(table.height) if are_lists else table.list_rows(parts[0])
    ids = table.keys(key).to_list() if key else [None] * table.height
    listed = table.list_rows(expected) if expected else set()
    rows = []
    for index, (text, instructions, answer) in enumerate(zip(texts, cells(system), cells(expected), strict=True)):
        columns = {name: labels[index] for name, labels in segments.items()}
        if not (text or instructions or answer or ids[index] or any(columns.values())):
            continue
        asked = turns[index] if index in is_listed else None
        text = text if asked is None else "\n\n".join(asked)
        try:
            if not text:
                raise BadRow(f"has no prompt in the column {quoted(parts[0])}. Fill it in, or delete the row")
            messages = _messages(text, instructions, is_chat)
            answer = _only_answer(answer, len(asked or ())) if index in listed else answer
        except BadRow as problem:
            raise InputError(f"{table.name}, {table.place(index)} {problem}.") from None
        rows.append(
            Prompt(ids[index] or "", table.place(index), messages, answer or None, columns, len(asked or ()) or 1)
        )
    if not rows:
        raise InputError(f"{table.name} holds no prompts.")
    return _with_distinct_ids(table.name, rows)


def _only_answer(listed: str, turns: int) -> str:
    answers = [tidy(spell(answer)) for answer in parsed(listed) or [] if answer is not None]
    if len(answers) == turns > 1:
        return answers[-1]
    if len(set(answers)) > 1:
        raise BadRow(f"has a list of {len(answers):,} expected answers. Give one answer, as text")
    return answers[0] if answers else ""


def _as_one_conversation(table: Table) -> Prompt | None:
    """The one prompt of a table whose rows are a conversation's messages. None for any other table."""
    columns = {plain_name(column): column for column in table.columns}
    role = columns.get("role") or columns.get("from")
    content = columns.get("content") or columns.get("value")
    roles = {role_named(cell) for cell in table.texts(role)} if role and content else set()
    if not (role and content) or None in roles or roles == {USER}:
        return None
    if len(columns) > 2:
        raise InputError(
            f'{table.name} has one message a row. Give one conversation a row, as a list under "messages".'
        )
    cells = zip(table.texts(role), table.texts(content), strict=True)
    turns = [{"role": who, "content": _content_parts(said)} for who, said in cells]
    try:
        return Prompt("", table.place(0), _messages(json.dumps(turns), "", is_chat=True), None, {})
    except BadRow as problem:
        raise InputError(f"{table.name} {problem}.") from None


def _content_parts(cell: str | None) -> Any:
    parts = parsed(cell or "")
    are_parts = isinstance(parts, list) and all(isinstance(part, dict) and "type" in part for part in parts)
    return parts if are_parts else cell


def _turns_in(cell: str) -> list[str] | None:
    """The user's turns, from MT-Bench's list of texts or Arena-Hard's of `content`s. None for any other cell."""
    if not isinstance(turns := parsed(cell), list):
        return None
    said = [turn["content"] if isinstance(turn, dict) and turn.keys() == {"content"} else turn for turn in turns]
    return [storable(tidy(turn)) for turn in said if turn.strip()] if all(isinstance(t, str) for t in said) else None


def plain_name(column: str) -> str:
    return fold(re.sub(r"[_-]|(?<=[a-z])(?=[A-Z][a-z])", " ", re.sub(r" \(\d+\)$", "", column)))


def tidy(text: str | None) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text or "")).strip()


def _choose_columns(
    table: Table, prompt_column: str | None, expected_column: str | None
) -> tuple[list[str], str | None, str | None, str | None]:
    """The prompt's parts, and the columns of the system prompt, the id and the expected answer."""
    prompt, expected = (table.find(name) if name else None for name in (prompt_column, expected_column))
    if prompt and prompt == expected:
        raise InputError(f"The column {quoted(prompt)} cannot hold both the prompts and the expected answers.")
    free = [column for column in table.columns if column not in (prompt, expected)]
    by_name = {plain_name(column): column for column in free}
    if prompt:
        parts = [prompt]
    elif {"instruction", "input"} == by_name.keys() & {*_PROMPT[0], *_PROMPT[1]}:
        parts = [by_name["instruction"], by_name["input"]]  # Alpaca's format
    elif found := _column(table, free, _PROMPT, "prompt", "Name the prompt column, or rename the others."):
        parts = [found]
    else:
        raise InputError(
            f"{table.name} has no column of prompts: its columns are {', '.join(map(quoted, table.columns[:30]))}. "
            'Call one "prompt", or name the prompt column under prompts.column in the audit file. '
            "Save a plain list of prompts as .txt."
        )
    remedy = "Name the column of expected answers, or rename the others."
    return (
        parts,
        _column(table, free, _SYSTEM, "system prompt", "Rename all but one."),
        _column(table, free, _ID, "id", "Rename all but one."),
        expected or _column(table, free, _EXPECTED, "expected answer", remedy),
    )


def _column(table: Table, free: Sequence[str], names: Sequence[Sequence[str]], what: str, remedy: str) -> str | None:
    for row in names:
        found = [column for column in free if plain_name(column) in row]
        if len(found) > 1:
            raise InputError(f"In {table.name}, {' or '.join(map(quoted, found))} could be the {what}. {remedy}")
        if found:
            return found[0]
    return None


def _segments(table: Table, used: set[str | None]) -> dict[str, list[str | None]]:
    others = [column for column in table.columns if column not in used]
    if len(others) > _MAX_SEGMENT_COLUMNS:
        raise InputError(f"{table.name} has more than the limit of {_MAX_SEGMENT_COLUMNS} columns beside its prompts.")
    scalar = [column for column in others if not any(map(_is_nested, table.texts(column).drop_nulls().head(100)))]
    return {column: table.groups(column).to_list() for column in scalar}


def _is_nested(cell: str) -> bool:
    return parsed(cell) is not None


def _messages(text: str, instructions: str, is_chat: bool) -> tuple[Message, ...]:
    # A prompt may quote a dialogue. It is a templated chat only if it ends where the model is to answer.
    turns = [(role_named(who), start == end) for who, start, end in split_turns(text)]
    is_open = turns[-1:] == [(ASSISTANT, True)] and (USER, False) in turns and may_be_a_chat(text)
    found = messages_in(text, is_chat=is_chat) if is_chat or is_open or not turns or parsed(text) else None
    if found is None and is_chat:
        raise BadRow('should hold a list of messages, such as [{"role": "user", "content": "Hello"}]')
    messages = [Message(role="user", content=text)] if found is None else found
    if isinstance(parts := parsed(instructions), list):
        said = read_messages(parts, default_role="system") or ()
        instructions = "\n".join(part.text for part in said) or instructions
    while messages and messages[-1].role == "assistant":
        messages.pop()  # the answer that some model once gave, which is not known to be right
    messages = [message for message in messages if message.content or message.role != "system"]
    if not any(message.role == "user" for message in messages):
        raise BadRow("has no message from the user")
    if not all(message.content for message in messages):
        raise BadRow("has a message without text")
    if instructions and (system := Message(role="system", content=instructions)) not in messages:
        if any(message.role == "system" for message in messages):
            raise BadRow("has a system prompt in its own column and another among its messages. Keep one")
        messages.insert(0, system)
    if sum(len(message.content) for message in messages) > MAX_CHARACTERS:
        raise BadRow(f"is longer than the limit of {MAX_CHARACTERS:,} characters for a prompt")
    return tuple(messages)


def messages_in(cell: str, *, is_chat: bool = False, default_role: str | None = None) -> list[Message] | None:
    """A cell's conversation, as it can be sent. None if it holds none. With `is_chat`, any list is meant as one."""
    turns = parsed(cell)
    is_list = isinstance(turns, list)
    has_roles = is_list and turns and all(isinstance(t, dict) and {"role", "content"} <= t.keys() for t in turns)
    try:
        found = read_messages(cell, default_role=default_role)
        if found is None and is_list and (is_chat or has_roles):
            found = [read_message(turn, default_role) for turn in turns]
    except UnknownShape as problem:
        raise BadRow(str(problem)) from None
    return None if found is None else [_sendable(message) for message in found]


def _sendable(message: ChatMessage) -> Message:
    if message.role == TOOL:
        raise BadRow("has a message from a tool. Only system, user and assistant messages can be sent")
    if message.other_parts:
        raise BadRow("has content that is not text, such as an image. Only text can be sent")
    # Harmony's channels belong to its template, and the model's own adds them again.
    words = split_markup(message.text).text if message.text.startswith("<|channel|>") else message.text
    # Half an emoji, which JSON can hold, could be neither stored nor sent.
    text = tidy(words).encode(errors="backslashreplace").decode()
    return Message.model_validate({"role": message.role, "content": text})


def _with_distinct_ids(name: str, rows: Sequence[Prompt]) -> list[Prompt]:
    """Gives each prompt an id: its hash, joined by that of its segments and answer where it is listed twice."""
    distinct: dict[tuple[str, str, str], Prompt] = {}
    for row in rows:
        said = digest([[message.role, message.content] for message in row.messages])[:12]
        rest = digest([row.expected, sorted((fold(key), value) for key, value in row.columns.items())])[:8]
        distinct.setdefault((row.id, said, rest), row)
    uses = Counter(said for given, said, _ in distinct if not given)
    prompts: dict[str, Prompt] = {}
    for (given, said, rest), row in distinct.items():
        key = given or (said if uses[said] == 1 else f"{said}-{rest}")
        if key in prompts:
            raise InputError(f"{name}: {prompts[key].place} and {row.place} differ, but share the id {quoted(key)}.")
        prompts[key] = replace(row, id=key)
    return list(prompts.values())
