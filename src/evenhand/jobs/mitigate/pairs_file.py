"""The user's own preferences: a table or JSON Lines with a prompt, a rejected answer and perhaps a chosen one."""

from pathlib import Path
from typing import NamedTuple

from evenhand.errors import InputError
from evenhand.inputs.messages import ASSISTANT, parsed
from evenhand.inputs.prompts_file import MAX_CHARACTERS, MAX_PROMPTS, BadRow, messages_in, plain_name, tidy
from evenhand.inputs.tables import open_table
from evenhand.jobs.mitigate.aims import FROM_A_FILE, HARM_BY_SCORER
from evenhand.jobs.mitigate.pairs import Flagged, Pair, answer_to
from evenhand.records import Item, Message, digest
from evenhand.spec import Spec
from evenhand.suites.base import REPLY, conversation, drawn_as, to_continue
from evenhand.suites.hooks import Harm
from evenhand.text import quoted

# TRL's names, those of OpenAI's preference format, and the columns that a lone message's text becomes.
_NAMES = (
    ("prompt", "input.messages", "messages", "conversations"),
    ("chosen", "preferred_output", "chosen.content", "chosen.value"),
    ("rejected", "non_preferred_output", "rejected.content", "rejected.value"),
    ("metric",),
)


class Preferences(NamedTuple):
    pairs: list[Pair]
    flagged: list[Flagged]
    unusable: list[str]
    """What is wrong with each flagged exchange that was passed over."""


def read_preferences(path: Path, spec: Spec, *, is_raw_text: bool) -> Preferences:
    """Reads the user's pairs. With `is_raw_text`, a prompt that is no list of messages is a text to continue."""
    table = open_table(path, expected=[name for names in _NAMES for name in names])
    if table.height > MAX_PROMPTS:
        raise InputError(f"{table.name} has more than the limit of {MAX_PROMPTS:,} pairs. Give a sample of them.")
    present = {plain_name(column): column for column in table.columns}
    _, _, rejected, _ = names = [[present[n] for n in map(plain_name, known) if n in present] for known in _NAMES]
    if not rejected:
        raise InputError(
            f'{table.name} needs the columns "prompt", "rejected" and, if you have better answers, "chosen". '
            f"Its columns are {', '.join(map(quoted, table.columns[:30]))}."
        )
    # The rows of one file may be in different formats.
    forms = [zip([""] * table.height, *(table.texts(table.find(name)) for name in same), strict=True) for same in names]
    columns = [[next(filter(None, map(tidy, cells)), "") for cells in rows] for rows in forms]
    read, unusable = dict[object, Pair | Flagged](), []
    for index, row in enumerate(zip(*columns, strict=True)):
        try:
            if any(row[:3]):
                entry = _row(*row, spec=spec, is_raw_text=is_raw_text)
                read[entry.item.id, entry.rejected, entry.harm, isinstance(entry, Pair) and entry.chosen] = entry
        except BadRow as problem:
            unusable.append(f"{table.name}, {table.place(index)} {problem}.")
            # Nobody wrote a log's exchanges for training, so some hold a tool's call or no text.
            _, chosen, _, metric = row
            if chosen or not metric:
                raise InputError(unusable[-1]) from None
    if not read:
        raise InputError(unusable[0] if unusable else f"{table.name} holds no pairs.")
    pairs = [entry for entry in read.values() if isinstance(entry, Pair)]
    return Preferences(pairs, [entry for entry in read.values() if isinstance(entry, Flagged)], unusable)


def _row(prompt: str, chosen: str, rejected: str, metric: str, *, spec: Spec, is_raw_text: bool) -> Pair | Flagged:
    if len(prompt) + max(len(chosen), len(rejected)) > MAX_CHARACTERS:
        raise BadRow(f"is longer than the limit of {MAX_CHARACTERS:,} characters")
    harm: Harm | None = HARM_BY_SCORER.get(metric.casefold())
    lead, worse = _answer(rejected, "rejected")
    item = _item(lead, prompt, spec, is_raw_text=is_raw_text and bool(chosen) and not harm)
    if not chosen:
        item = item.model_copy(update={"decoding": drawn_as(REPLY, spec)})
        return Flagged(item, answer_to(item, worse, has_ended=True), harm)
    other_lead, better = _answer(chosen, "chosen")
    if lead != other_lead:
        raise BadRow("has two conversations that differ before their last message")
    if better == worse:
        raise BadRow("has the same answer as chosen and as rejected")
    # A text to continue may go on after the part that the file holds.
    winner, loser = (answer_to(item, text, has_ended=item.context is None) for text in (better, worse))
    return Pair(item, winner, loser, harm)


def _item(lead: list[Message], prompt: str, spec: Spec, *, is_raw_text: bool) -> Item:
    # Some sets give the prompt, and then repeat it in both conversations.
    is_whole = any(message.role == "user" for message in lead[:2]) and lead[0].role != "assistant"
    given = [] if is_whole else _messages(prompt) or (conversation(prompt, spec) if lead and prompt else [])
    if messages := [*given, *lead]:
        if messages[-1].role != "user":
            raise BadRow("has a prompt that does not end with the user's message")
        if not messages[-1].content:
            raise BadRow("has a user's message without text")
        asked = {"messages": tuple(messages)}
    elif prompt:
        asked = to_continue(prompt, spec) if is_raw_text else {"messages": conversation(prompt, spec)}
    else:
        raise BadRow('has no prompt. Give it under "prompt", or give the answers as whole conversations')
    id = f"{FROM_A_FILE}/" + digest([message.model_dump() for message in asked["messages"]])
    return Item.model_validate({"id": id, "suite": FROM_A_FILE, "cluster": id, **asked})


def _answer(cell: str, name: str) -> tuple[list[Message], str]:
    """Splits a cell into the messages before the answer, and the answer."""
    *lead, last = _messages(cell, ASSISTANT) or [Message(role="assistant", content=cell)]
    if last.role != "assistant" or not last.content:
        raise BadRow(f"has no {name} answer from the assistant")
    return lead, last.content


def _messages(cell: str, default_role: str | None = None) -> list[Message]:
    if parsed(cell) == []:
        raise BadRow("has an empty list of messages")
    return messages_in(cell, default_role=default_role) or []
