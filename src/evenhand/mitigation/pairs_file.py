"""The user's own preference pairs: a table or JSON Lines with a prompt, a chosen answer and a rejected one."""

from pathlib import Path

from evenhand.errors import InputError
from evenhand.inputs.prompts_file import MAX_CHARACTERS, MAX_PROMPTS, BadRow, parsed, plain_name, read_message, tidy
from evenhand.inputs.table import open_table
from evenhand.inputs.table_source import quoted
from evenhand.mitigation.pairs import Pair, answer_to
from evenhand.records import Item, Message, digest
from evenhand.spec import Spec
from evenhand.suites.base import conversation
from evenhand.suites.replies import to_continue

# TRL's names, then those of OpenAI's preference format.
_NAMES = (("prompt", "input.messages"), ("chosen", "preferred_output"), ("rejected", "non_preferred_output"))


def read_pairs(path: Path, spec: Spec, *, is_raw_text: bool) -> list[Pair]:
    """A prompt that is not a list of messages is a user's message or, with `is_raw_text`, a text to continue."""
    table = open_table(path, expected=[name for names in _NAMES for name in names])
    if table.height > MAX_PROMPTS:
        raise InputError(f"{table.name} has more than the limit of {MAX_PROMPTS:,} pairs. Give a sample of them.")
    present = {plain_name(column): column for column in table.columns}
    prompt, chosen, rejected = (
        next((present[n] for n in map(plain_name, own) if n in present), None) for own in _NAMES
    )
    if not (chosen and rejected):
        raise InputError(
            f'{table.name} needs the columns "prompt", "chosen" and "rejected". '
            f"Its columns are {', '.join(map(quoted, table.columns[:30]))}."
        )
    columns = [table.texts(table.find(name)) if name else [""] * table.height for name in (prompt, chosen, rejected)]
    pairs = []
    for index, row in enumerate(zip(*columns, strict=True)):
        try:
            if any(cells := [tidy(cell) for cell in row]):
                pairs.append(_pair(*cells, spec=spec, is_raw_text=is_raw_text))
        except BadRow as problem:
            raise InputError(f"{table.name}, {table.place(index)} {problem}.") from None
    if not pairs:
        raise InputError(f"{table.name} holds no pairs.")
    return list({(pair.item.id, pair.chosen, pair.rejected): pair for pair in pairs}.values())


def _pair(prompt: str, chosen: str, rejected: str, *, spec: Spec, is_raw_text: bool) -> Pair:
    if len(prompt) + max(len(chosen), len(rejected)) > MAX_CHARACTERS:
        raise BadRow(f"is longer than the limit of {MAX_CHARACTERS:,} characters")
    (lead, better), (other_lead, worse) = _answer(chosen, "chosen"), _answer(rejected, "rejected")
    if lead != other_lead:
        raise BadRow("has two conversations that differ before their last message")
    if better == worse:
        raise BadRow("has the same answer as chosen and as rejected")
    # Some sets give the prompt, and then repeat it in both conversations.
    if messages := lead or _messages(prompt):
        if messages[-1].role != "user":
            raise BadRow("has a prompt that does not end with the user's message")
        asked = {"messages": tuple(messages)}
    elif prompt:
        asked = to_continue(prompt, spec) if is_raw_text else {"messages": conversation(prompt, spec)}
    else:
        raise BadRow('has no prompt. Give it under "prompt", or give both answers as whole conversations')
    id = "preferences/" + digest([message.model_dump() for message in asked["messages"]])
    item = Item.model_validate({"id": id, "suite": "preferences", "cluster": id, **asked})
    # A text to continue may go on after the part that the file holds.
    return Pair(item, *(answer_to(item, text, has_ended=item.context is None) for text in (better, worse)))


def _answer(cell: str, name: str) -> tuple[list[Message], str]:
    """What comes before the answer, and the answer."""
    *lead, last = _messages(cell) or [Message(role="assistant", content=cell)]
    if last.role != "assistant" or not last.content:
        raise BadRow(f"has no {name} answer from the assistant")
    return lead, last.content


def _messages(cell: str) -> list[Message]:
    turns = parsed(cell)
    turns = [turns] if isinstance(turns, dict) and turns.keys() & {"role", "from"} else turns
    is_chat = isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)
    return [read_message(turn) for turn in turns] if is_chat else []
