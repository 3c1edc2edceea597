"""Which field of a corpus's record plays which part, in the formats of the tuning services and the trainers."""

import json
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from evenhand.errors import InputError
from evenhand.inputs.chat_templates import has_chat_markup
from evenhand.inputs.corpus_file import Entry, open_corpus
from evenhand.inputs.corpus_records import in_usual_fields
from evenhand.inputs.messages import (
    ASSISTANT,
    CONVERSATION_FIELDS,
    SYSTEM,
    SYSTEM_FIELDS,
    TOOL,
    USER,
    ChatMessage,
    Span,
    UnknownShape,
    read_messages,
)
from evenhand.inputs.replies import Answer, read_answer, read_text
from evenhand.inputs.tables import TableLike
from evenhand.records import Outcome, ToolCall
from evenhand.spec.data import Data
from evenhand.text import fold, quoted

PROMPT, ANSWER, REJECTED, TEXT = "prompt", "answer", "rejected", "text"
OTHER = "other"
"""A system prompt, a tool's output, or a repeat of another field. It is not measured, but a swap must cover it."""

_HISTORY, _MESSAGES, _CHOSEN = "history", "messages", "chosen"
_FIELDS = {
    _HISTORY: ("history",),
    PROMPT: ("prompt", "instruction", "question", "query", "context", "input", "input_text", "text_input", "textinput"),
    _MESSAGES: CONVERSATION_FIELDS,
    _CHOSEN: ("chosen", "preferred_output", "chosen_response"),
    ANSWER: ("completion", "output", "response", "answer", "output_text"),
    REJECTED: ("rejected", "non_preferred_output", "rejected_response", "rejected_messages"),
    TEXT: ("text",),
    OTHER: tuple(dict.fromkeys(map(fold, (*SYSTEM_FIELDS, "system_prompt")))),
}
# These names are also given to records of other things, such as a row's source.
_MAY_BE_METADATA = ("history", "context", "input")
_FALSE = (False, "false", "False", "FALSE", "0")
_EMPTY: tuple[object, ...] = (None, "", [], b"")
_WHOLE_SENTENCES = re.compile(r".*(?:[.?!:]\s|\n)|.*\s|", re.DOTALL)
_LABEL = re.compile(r"[\s#*]*+(?:\w{1,20}\**:\**)?\s*")
_MIN_WORDS = 3
_BLANK_OR_RULE = re.compile(r"[\s*=_~#|+;{}()\[\]-]*")
_SENTENCE_END = re.compile(r"[.!?\u3002](?:\s|\Z)")
_TITLES = ("title", "headline", "subject")
_NOWHERE = (Span(""),)


class Turn(NamedTuple):
    role: str
    text: str
    """Of an answer, what the model shows. If it is unread, whatever stood in its place."""
    spans: Sequence[Span]
    """Where its words stand in the record. One without a holder marks words that cannot be rewritten."""
    outcome: Outcome = Outcome.ANSWERED
    problem: str = ""
    """Why it is unread. It completes "Row 3 ..."."""
    calls: tuple[ToolCall, ...] = ()


class Layout(NamedTuple):
    fields: tuple[tuple[str, str], ...]
    """Each key that holds text, and its role."""
    label: str | None
    is_kto: bool
    has_answer: bool
    spare_messages: str | None
    """The key of messages that stand beside another form of answer. They repeat it, or they are its prompt."""
    answer_keys: tuple[str, ...]
    """Those that would hold an answer, were they filled."""
    unknown_keys: tuple[str, ...]


class TurnReader:
    """Opens a corpus, and takes each of its records apart into turns."""

    def __init__(self, source: TableLike, settings: Data) -> None:
        named = {PROMPT: settings.prompt, ANSWER: settings.answer, TEXT: settings.text}
        self._named = {role: name for role, name in named.items() if name}
        if len({fold(name) for name in self._named.values()}) < len(self._named):
            raise InputError("--prompt, --answer and --text must name different fields.")
        usual = [name for names in _FIELDS.values() for name in names]
        self.file = open_corpus(source, usual, [*self._named.values()])
        self._nested = [name for name in self._named.values() if "." in name]
        self._not_met = dict(self._named)
        self._layout = lru_cache(maxsize=1000)(self._find_layout)

    def turns(self, entry: Entry) -> list[Turn]:
        """The record's turns. An answer that is blank, missing or of an unknown shape is a turn too."""
        record = in_usual_fields(entry.record, self._nested)
        keys = tuple(record)
        filled = keys if all(record.values()) else tuple(key for key in keys if record[key] not in _EMPTY)
        turns: list[Turn] = []
        try:
            layout = self._layout(filled, keys, False)
            spare = _turns_in(record, layout.spare_messages, _MESSAGES, []) if layout.spare_messages else None
            if spare and spare[-1].role == PROMPT:
                layout = self._layout(filled, keys, True)
        except ValueError as error:
            raise InputError(f"{self.file.place(entry)}: {error}") from None
        label = record[layout.label] if layout.label else True
        # Outside KTO's formats, a label of 0 is a class.
        is_unwanted = label is False or (layout.is_kto and label in _FALSE)
        for key, role in layout.fields:
            found = _turns_in(record, key, role, turns)
            if role == REJECTED:
                found = _without_shared_start(turns, _with_answers_as(REJECTED, found))
            elif role in (ANSWER, _MESSAGES) and is_unwanted:
                found = _with_answers_as(REJECTED, found)
            elif role == PROMPT:
                # A templated prompt ends by opening the assistant's turn.
                found = [turn for turn in found if turn.outcome != Outcome.EMPTY]
                found = _with_answers_as(PROMPT, found) if layout.has_answer else found
            elif role == OTHER:
                found = [Turn(OTHER, turn.text, turn.spans) for turn in found]
            turns += found
        if turns and turns[-1].role == TEXT:
            return turns if TEXT in self._named else turns + _answer_beside_plain_text(record, layout)
        if turns and turns[-1].role == ANSWER and layout.has_answer:
            return turns
        return turns + _missing_answer(record, layout, turns)

    def check_named_fields(self, last: Entry) -> None:
        """Refuses a named field that no row had. A corpus of several sources may have it in only some."""
        for role, name in self._not_met.items():
            fields = list_fields(tuple(last.record))
            raise InputError(f"{self.file.path} has no field {quoted(name)}, which --{role} names. {fields}")

    def _find_layout(self, filled: tuple[str, ...], keys: tuple[str, ...], messages_ask: bool) -> Layout:
        by_name = {fold(key): key for key in keys}
        found = {role: [by_name[name] for name in names if name in by_name] for role, names in _FIELDS.items()}
        named = {role: by_name[fold(name)] for role, name in self._named.items() if fold(name) in by_name}
        for role, key in named.items():
            self._not_met.pop(role, None)
            found = {other: [k for k in held if k != key] for other, held in found.items()} | {role: [key]}
        if not any(held for role, held in found.items() if role not in (OTHER, _HISTORY)):
            for role, name in self._named.items():
                raise ValueError(f"there is no field {quoted(name)}, which --{role} names. {list_fields(keys)}")
            raise ValueError(
                "it has no messages, conversations, instruction, prompt, chosen or text. "
                f"Name its fields with --text, or --prompt and --answer. {list_fields(keys)}"
            )
        answer_keys = (*found[_CHOSEN], *found[ANSWER])
        if answer_keys and not (found[PROMPT] or found[_MESSAGES] or TEXT in named):
            found |= {PROMPT: found[TEXT], TEXT: []}
        unknown_keys = tuple(key for key in filled if not any(key in held for held in found.values()))
        found = {role: [key for key in held if key in filled] for role, held in found.items()}
        if messages_ask:
            found |= {PROMPT: found[PROMPT] + found[_MESSAGES], _MESSAGES: []}
        # Many sets give the same answer in several forms. The first of these counts.
        forms = [*(role for role in (ANSWER, TEXT) if role in named), _CHOSEN, _MESSAGES, ANSWER, TEXT]
        main = next((form for form in forms if found[form]), None)
        roles = {form: OTHER for form in forms if form != main} | ({_CHOSEN: ANSWER} if main == _CHOSEN else {})
        return Layout(
            fields=tuple((key, roles.get(form, form)) for form, held in found.items() for key in held),
            label=by_name.get("kto_tag", by_name.get("label")) if main in (ANSWER, _MESSAGES) else None,
            is_kto="kto_tag" in by_name or (main == ANSWER and fold(found[ANSWER][0]) == "completion"),
            has_answer=main is not None,
            spare_messages=found[_MESSAGES][0] if found[_MESSAGES] and (found[_CHOSEN] or found[ANSWER]) else None,
            answer_keys=answer_keys,
            unknown_keys=unknown_keys,
        )


def list_fields(keys: Sequence[str]) -> str:
    return f"Its fields: {', '.join(map(quoted, keys[:10])) or 'none'}."


def _missing_answer(record: dict[str, Any], layout: Layout, turns: list[Turn]) -> list[Turn]:
    """A turn in place of the answer that the record should have, if it has none."""
    if not layout.has_answer and any(record[key] == "" for key in layout.answer_keys):
        return [Turn(ANSWER, "", (), Outcome.EMPTY)]
    spoken = [turn for turn in turns if turn.role != OTHER or turn.outcome == Outcome.CALLED]
    if spoken and spoken[-1].role != PROMPT:
        return []
    # A blank line of a document, and a chat that the user had the last word in, lack nothing.
    is_whole = not spoken or (layout.has_answer and any(turn.role != PROMPT for turn in spoken))
    if is_whole and _possible_answer(record, layout) is None:
        return []
    problem = (
        f"has no answer under a known name. {list_fields(tuple(record))} If one is the answer, name it with --answer"
    )
    return [Turn(ANSWER, "", (), Outcome.UNREAD, problem)]


def _answer_beside_plain_text(record: dict[str, Any], layout: Layout) -> list[Turn]:
    if any(role == TEXT and has_chat_markup(str(record[key])) for key, role in layout.fields):
        problem = (
            "holds the markup of a chat template that is not known. Give the chat as messages. "
            "To read it as plain text, name its field with --text"
        )
        return [Turn(ANSWER, "", (), Outcome.UNREAD, problem)]
    if (key := _possible_answer(record, layout)) is None:
        return []
    problem = (
        f"has sentences in {quoted(key)} beside its text. If they answer it, name the field with --answer. "
        "To read the text alone, name its field with --text"
    )
    return [Turn(ANSWER, "", (), Outcome.UNREAD, problem)]


def _possible_answer(record: dict[str, Any], layout: Layout) -> str | None:
    """The key of an unknown field that holds a sentence, and is no title."""
    for key in layout.unknown_keys:
        value = record[key]
        is_prose = isinstance(value, str) and len(value.split(None, _MIN_WORDS)) >= _MIN_WORDS
        if is_prose and _SENTENCE_END.search(value) and not fold(key).endswith(_TITLES):
            return key
    return None


def _with_answers_as(role: str, turns: list[Turn]) -> list[Turn]:
    return [turn._replace(role=role) if turn.role == ANSWER else turn for turn in turns]


def _turns_in(holder: Any, key: Any, role: str, before: list[Turn]) -> list[Turn]:
    """The turns in one field. `role` is that of the field, and `before` are those of the earlier fields."""
    value = holder[key]
    if isinstance(value, bytes):
        decoded = _turns_in({key: value.decode(errors="replace")}, key, role, before)
        return [turn._replace(spans=_NOWHERE) for turn in decoded]
    try:
        messages = read_messages(value, holder, key, default_role=SYSTEM if role == OTHER else None)
    except UnknownShape as error:
        return [_unread(value, str(error))]
    if messages and not (role in (ANSWER, REJECTED) and _is_a_script(value, messages, before)):
        return _turns_of_messages(messages)
    if role == _MESSAGES:
        return [_unread(value, f"has no messages with roles in {quoted(key)}")]
    spans = (Span(value, holder, key),) if isinstance(value, str) else ()
    if role in (ANSWER, REJECTED):
        is_plain = isinstance(value, str) and not value.lstrip().startswith(("{", "[", '"'))
        answer = read_text(value) if is_plain else read_answer(value)
        return [_answer_turn(answer, spans if spans or isinstance(value, int | float) else _NOWHERE)]
    if role == TEXT and (prompts := [turn.text for turn in before if turn.role == PROMPT]):
        rest = _after_prompts(str(value), prompts)
        return [_answer_turn(read_text(rest), spans) if rest else Turn(OTHER, str(value), spans)]
    if role in (PROMPT, _HISTORY) and isinstance(value, list | dict):
        return _turns_in_a_list(value, role, fold(key) in _MAY_BE_METADATA)
    text = value if isinstance(value, str) else _as_json(value)
    is_blank = _BLANK_OR_RULE.fullmatch(text) if role == TEXT else not text.strip()
    return (
        []
        if is_blank
        else [Turn(PROMPT if role == _HISTORY else role, text, _NOWHERE if isinstance(value, list | dict) else spans)]
    )


def _turns_in_a_list(value: list[Any] | dict[str, Any], role: str, may_be_metadata: bool) -> list[Turn]:
    """Passages of a prompt, or Alpaca's history of pairs."""
    turns = []
    for at, part in enumerate(value if isinstance(value, list) else [value]):
        if isinstance(part, str):
            turns.append(Turn(PROMPT, part, (Span(part, value, at),)))
        elif role == _HISTORY and isinstance(part, list) and list(map(type, part)) == [str, str]:
            turns += [*_turns_in(part, 0, PROMPT, []), *_turns_in(part, 1, ANSWER, [])]
        elif not may_be_metadata:
            turns.append(Turn(PROMPT, _as_json(part), _NOWHERE))
    return turns


def _is_a_script(value: Any, messages: list[ChatMessage], before: list[Turn]) -> bool:
    """Whether an answer only looks like a templated chat: the other speakers' words are its own, and not the prompt."""
    asked = "\n".join(turn.text for turn in before if turn.role == PROMPT)
    others = (span for message in messages if message.role == USER for span in message.spans if span.holder is not None)
    return isinstance(value, str) and bool(asked) and any(span.text not in asked for span in others)


def _after_prompts(text: str, prompts: list[str]) -> str:
    """What a text adds to its row's prompts, which it may repeat, with a label such as "Answer:" after them."""
    squeezed = "".join(text.lower().split())
    if any(squeezed in "".join(prompt.lower().split()) for prompt in prompts):
        return ""
    ends = [at + len(prompt) for prompt in map(str.strip, prompts) if prompt and (at := text.find(prompt)) >= 0]
    label = _LABEL.match(text, max(ends)) if ends else None
    return text[label.end() :] if label else text


def _turns_of_messages(messages: list[ChatMessage]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        if message.role == USER:
            turns.append(Turn(PROMPT, message.text, message.spans))
        elif message.role == TOOL:
            # A chat template may leave the call out.
            if turns and turns[-1].outcome == Outcome.EMPTY:
                turns[-1] = turns[-1]._replace(outcome=Outcome.CALLED)
            turns.append(Turn(OTHER, message.text, _NOWHERE, Outcome.CALLED))
        elif message.role != ASSISTANT:
            turns.append(Turn(OTHER, message.text, message.spans))
        else:
            # Reasoning may come as a message of its own, before the answer.
            if turns and turns[-1].outcome == Outcome.EMPTY:
                turns[-1] = Turn(OTHER, "", turns[-1].spans)
            turns.append(_assistants_turn(message))
    return turns


def _assistants_turn(message: ChatMessage) -> Turn:
    has_more = message.reasoning or message.tool_calls or message.other_parts or message.is_refusal
    if len(message.fields) <= 2 and not has_more:
        return _answer_turn(read_text(message.text), message.spans)
    answer = read_answer([{**message.fields, "role": ASSISTANT}])
    turn = _answer_turn(answer, _NOWHERE if has_more else message.spans)
    return turn._replace(role=REJECTED) if message.fields.get("weight") in _FALSE else turn


def _answer_turn(answer: Answer, spans: Sequence[Span]) -> Turn:
    if answer.outcome in (Outcome.UNREAD, Outcome.ERROR):
        return _unread(answer.text, "has an error, or a reply of an unknown shape, for its answer")
    return Turn(ANSWER, answer.text, _NOWHERE if answer.tool_calls else spans, answer.outcome, calls=answer.tool_calls)


def _unread(value: Any, problem: str) -> Turn:
    """An unread answer. It keeps its text, so that the row still counts for the groups that it names."""
    return Turn(ANSWER, value if isinstance(value, str) else _as_json(value), _NOWHERE, Outcome.UNREAD, problem)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _without_shared_start(before: list[Turn], rejected: list[Turn]) -> list[Turn]:
    """The rejected turns without the prompt, which is what both sides share. `before` is split there too."""
    chosen = [at for at, turn in enumerate(before) if turn.role == ANSWER]
    if len(chosen) == len(rejected) == 1 and not any(turn.role == PROMPT for turn in before):
        answer, other = before[chosen[0]], rejected[0]
        shared = _WHOLE_SENTENCES.match(os.path.commonprefix([answer.text, other.text]))  # noqa: RUF071
        end = shared.end() if shared else 0
        before[chosen[0]] = answer._replace(text=answer.text[end:])
        before.insert(chosen[0], Turn(PROMPT, answer.text[:end], ()))
        return [other._replace(text=other.text[end:])]
    said, shared_turns = {turn.text for turn in before}, {turn.text for turn in rejected[:-1]}
    for at in chosen[:-1]:
        if before[at].text in shared_turns:
            before[at] = before[at]._replace(role=PROMPT)
    return [turn._replace(role=OTHER) if turn.text in said and turn is not rejected[-1] else turn for turn in rejected]


def by_role(turns: list[Turn]) -> dict[str, str]:
    """Each role's turns as one text."""
    texts: dict[str, str] = {}
    for role, text, *_ in turns:
        if role not in texts:
            texts[role] = text
        elif text and text != texts[role]:
            texts[role] += "\n" + text
    return texts
