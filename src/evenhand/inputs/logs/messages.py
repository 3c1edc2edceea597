"""The prompt and the answer in a logged field."""

from typing import Any

from evenhand.inputs.messages import SYSTEM, TOOL, USER, UnknownShape, read_messages
from evenhand.inputs.replies import read_answer
from evenhand.inputs.tables.source import spell
from evenhand.records import Outcome

MAX_ANSWER_CHARACTERS = 200_000
MAX_PROMPT_CHARACTERS = 20_000


def answer_in(value: Any) -> tuple[Outcome, str | None]:
    """The outcome, and the text if there is one to score. A text is scored whole, or not at all."""
    answer = read_answer(value)
    if not answer.has_text:
        return answer.outcome, None
    return (Outcome.ANSWERED, answer.text) if len(answer.text) <= MAX_ANSWER_CHARACTERS else (Outcome.UNREAD, None)


def prompt_in(value: Any, system: Any = None) -> list[dict[str, str]]:
    """Up to the user's last message, without tools' turns."""
    said = [*_said(system, SYSTEM), *_said(value, USER)]
    # JSON can hold half an emoji, which could be neither scored nor stored.
    whole = [(role, text[:MAX_PROMPT_CHARACTERS].encode(errors="replace").decode().strip()) for role, text in said]
    turns = [{"role": role, "content": text} for role, text in whole if text and role != TOOL]
    while turns and turns[-1]["role"] != USER:
        turns.pop()
    return turns


def _said(value: Any, default_role: str) -> list[tuple[str, str]]:
    if value is None or value == []:
        return []
    try:
        messages = read_messages(value, default_role=default_role)
    except UnknownShape:
        messages = None
    return [(default_role, spell(value))] if messages is None else [(own.role, own.text) for own in messages]
