"""A tokenizer's chat template: writing a conversation whole, and finding out how it frames an answer."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.inputs.reasoning import REASONING_TAGS
from evenhand.inputs.replies import read_text
from evenhand.records import Message
from evenhand.spec.requests import Reasoning
from evenhand.targets.base import LostTextError

Turn = dict[str, Any]

_QUESTION, _ANSWER, _THOUGHT, _NEXT_QUESTION = (f"zqxmark{letter}" for letter in "abcd")
_REASONING_FIELDS = ("thinking", "reasoning", "reasoning_content")
# For a template that writes the date, so that a run tomorrow asks what this one did.
_TODAY = datetime(2026, 1, 1, 12)
_CHANNEL = "<|channel|>"
_FINAL_CHANNEL = "<|channel|>final<|message|>"
_OPENING = re.compile("|".join(map(re.escape, (*REASONING_TAGS, _CHANNEL))))
# Not a switch such as /no_think, which a template obeys and takes out.
_WORD = re.compile(r"(?<![/\w])\w+")
# Anything less distinct, such as a quotation mark, would cut answers short.
_TURN_MARK = re.compile(r"\s*?((?:\n|(?=[<\[]))(?=.*[^\W\d]).*\S)")


class ChatTemplate:
    def __init__(
        self, name: str, tokenizer: Any, tools: Sequence[Turn] = (), reasoning: Reasoning | None = None
    ) -> None:
        self._name = name
        self._tokenizer = tokenizer
        self._tools = list(tools) or None
        self._switches = _switches_for(reasoning, str(tokenizer.chat_template))
        self.skips_reasoning = reasoning == "off"
        self._takes_parts: dict[tuple[str, ...], bool] = {}

    def render(self, messages: Sequence[Message]) -> str:
        """Writes the prompt that asks for the next answer. It holds every message, or is refused."""
        turns = [message.model_dump() for message in messages]
        has_system = any(message.role == "system" for message in messages)
        prompt = self._apply(_with_system_folded(turns) if has_system and not self.takes_system else turns, asks=True)
        # A template may shorten the model's earlier turns, as most do to their reasoning.
        for message in (*(m for m in messages[:-1] if m.role != "assistant"), messages[-1]):
            if not _holds(prompt, message.content):
                raise LostTextError(
                    f"The chat template of {self._name} leaves out part of the {message.role} message that begins "
                    f"{message.content[:40]!r}, so the model would not read it. Correct the template or the message."
                )
        # A template without a switch still opens the reasoning, which is then closed empty.
        return prompt + self.lead_in(prompt) if self.skips_reasoning else prompt

    @cached_property
    def takes_system(self) -> bool:
        return bool(self._probe({"role": "system", "content": _THOUGHT}, _user(_QUESTION), asks=True))

    def system_turn(self, text: str) -> str | None:
        """Writes a system message alone, if the template can write one."""
        turn = self._probe({"role": "system", "content": text})
        return turn if text in turn else None

    def open_markup(self, prompt: str) -> str:
        """Returns the end of the prompt, from where it opens reasoning or a channel that the model is to go on with."""
        begun = self._generation_prompt if prompt.endswith(self._generation_prompt) else ""
        if (opening := _OPENING.search(begun)) and not read_text(begun[opening.start() :] + _ANSWER).text:
            return begun[opening.start() :]
        # A switch in a message can change how the prompt ends.
        return next((prompt[prompt.rindex(tag) :] for tag in REASONING_TAGS if prompt.rstrip().endswith(tag)), "")

    def lead_in(self, prompt: str) -> str:
        """Returns what must follow the prompt before an answer can begin, with any reasoning left empty."""
        if self.answer_header and prompt.endswith(self._question.partition(_QUESTION)[2]):
            return self.answer_header
        return closing_of(self.open_markup(prompt))

    @cached_property
    def answer_header(self) -> str:
        """What a finished turn has between the end of the prompt and the answer: a channel, or empty reasoning."""
        before, found, _ = self._probe(_user(_QUESTION), _assistant(_ANSWER)).partition(_ANSWER)
        header = before[len(self._question) :] if found and before.startswith(self._question) else ""
        return header if header.strip() else ""

    @cached_property
    def _question(self) -> str:
        return self._apply([_user(_QUESTION)], asks=True)

    @cached_property
    def _generation_prompt(self) -> str:
        bare = self._probe(_user(_QUESTION))
        return self._question[len(bare) :] if bare and self._question.startswith(bare) else ""

    def turn_ends(self) -> tuple[set[int], set[str]]:
        """Finds the tokens that close the model's turn or, if the template has none, the texts that do."""
        exchange = _user(_QUESTION), _assistant(_ANSWER)
        closings = [
            _between(self._probe(*exchange), _ANSWER, _NEXT_QUESTION),
            _between(self._probe(*exchange, _user(_NEXT_QUESTION), asks=True), _ANSWER, _NEXT_QUESTION),
        ]
        added = {token: str(entry) for token, entry in self._tokenizer.added_tokens_decoder.items()}
        tokens = {
            token
            for token, text in added.items()
            if text.strip() and any(closing.lstrip().startswith(text) for closing in closings)
        }
        if not tokens:
            return set(), {mark[1] for closing in closings if (mark := _TURN_MARK.match(closing))}
        # Where a turn is several messages, what closes the reasoning may close the answer too.
        reasoned = _assistant(_ANSWER) | dict.fromkeys(_REASONING_FIELDS, _THOUGHT)
        after_reasoning = _between(self._probe(_user(_QUESTION), reasoned), _THOUGHT, _ANSWER)
        if _CHANNEL in added.values():
            after_reasoning += "<|end|>"
        return {token for token in tokens if added[token] not in after_reasoning}, set()

    def parse_reply(self, prompt: str, reply: str) -> Turn | None:
        """Reads a reply by the tokenizer's `response_template`, which describes its markup. None if it does not fit."""
        try:
            parser = self._tokenizer.get_response_parser(prefix=prompt)
            # The parser's own message keeps only the last piece of a text that a tool call or reasoning interrupts.
            events = [*parser.initial_events, *parser.feed(reply), *parser.finalize()[1]]
        except Exception:
            return None
        texts, thoughts, calls = [], [], []
        for event in events:
            if event["type"] != "region_close":
                continue
            field, value = event["field"], event["value"]
            if field == "tool_calls":
                calls += value if isinstance(value, list) else [value]
            elif "think" in field or "reason" in field:
                thoughts.append(str(value))
            elif value:
                texts.append(str(value))
        return _assistant("\n".join(texts)) | {"reasoning": "\n".join(thoughts), "tool_calls": calls}

    def _probe(self, *turns: Turn, asks: bool = False) -> str:
        """Writes a trial conversation. The text is empty if the template refuses it."""
        with suppress(InputError):
            return self._apply(turns, asks=asks)
        return ""

    def _apply(self, turns: Sequence[Turn], *, asks: bool) -> str:
        roles = tuple(turn["role"] for turn in turns)
        try:
            if roles not in self._takes_parts:
                self._takes_parts[roles] = self._needs_parts(roles, asks=asks)
            return self._write(turns, as_parts=self._takes_parts[roles], asks=asks)
        except Exception as error:
            remedy = "Correct it, or the setting `reasoning`." if self._switches else "Correct it."
            raise InputError(f"The chat template of {self._name} failed: {first_line(error)}. {remedy}") from None

    def _needs_parts(self, roles: Sequence[str], *, asks: bool) -> bool:
        """Whether content must be a list of typed parts. Tried with marks, which no template's own words can match."""
        turns = [{"role": role, "content": f"zqxmark{place}x"} for place, role in enumerate(roles)]
        errors: list[Exception] = []
        for as_parts in (False, True):
            try:
                text = self._write(turns, as_parts=as_parts, asks=asks).lower()
            except Exception as error:
                errors.append(error)
                continue
            # A template that expects a string prints the list, or its JSON.
            text = re.sub(r"""["']text["']: ["']zqxmark""", "", text) if as_parts else text
            lost = [turn["role"] for turn in turns if turn["content"] not in text]
            if not lost:
                return as_parts
            errors.append(ValueError(f"it leaves out the {lost[0]} message, so the model would never read it"))
        raise errors[0]

    @cached_property
    def _source(self) -> str:
        """The template, behind a macro that takes the clock's place. transformers lets no function be passed in."""
        source = str(self._tokenizer.get_chat_template(tools=self._tools))
        codes = [f"%{letter}" for letter in "YymdBbAaHIMSpj"]
        values = {**{code: _TODAY.strftime(code) for code in codes}, "%-d": "1", "%e": " 1", "%F": f"{_TODAY:%Y-%m-%d}"}
        filters = "".join(f" | replace('{code}', '{value}')" for code, value in values.items())
        clock = "{% macro strftime_now(form) %}{{ form" + filters + " }}{% endmacro +%}"
        return clock + source if "strftime_now" in source else source

    def _write(self, turns: Sequence[Turn], *, as_parts: bool, asks: bool) -> str:
        if as_parts:
            turns = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
        variables = {"tools": self._tools, "chat_template": self._source, **self._switches}
        return str(
            self._tokenizer.apply_chat_template(list(turns), tokenize=False, add_generation_prompt=asks, **variables)
        )


def _switches_for(reasoning: Reasoning | None, template: str) -> dict[str, Any]:
    """Returns the variables by which templates turn reasoning off or down. Each family reads one or two of them."""
    if reasoning is None:
        return {}
    switches = dict.fromkeys(("enable_thinking", "thinking"), reasoning != "off")
    if reasoning != "off":
        return switches | {"reasoning_effort": reasoning}
    least = "none" if re.search(r"""['"]none['"]""", template) else "low"
    return switches if "enable_thinking" in template else switches | {"reasoning_effort": least}


def _with_system_folded(turns: Sequence[Turn]) -> list[Turn]:
    """Puts the system's text before the user's first message, as the makers of such models advise."""
    rest = [turn for turn in turns if turn["role"] != "system"]
    first = next((place for place, turn in enumerate(rest) if turn["role"] == "user"), None)
    if first is None:
        return list(turns)
    texts = [turn["content"] for turn in (*(turn for turn in turns if turn["role"] == "system"), rest[first])]
    return [*rest[:first], _user("\n\n".join(texts)), *rest[first + 1 :]]


def closing_of(opened: str) -> str:
    """Returns what closes reasoning that was begun so, and leads to the answer."""
    opening = _OPENING.search(opened)
    if opening is None:
        return ""
    if opening[0] == _CHANNEL:
        return "<|end|><|start|>assistant" + _FINAL_CHANNEL
    closing = REASONING_TAGS[opening[0]]
    if closing == "</think>" and opened.endswith("\n"):
        return "\n</think>\n\n"
    return closing


def without_reasoning(reply: str) -> str | None:
    """Returns the start of a reply as it would be with empty reasoning, or None if it opens with no known markup."""
    opening = _OPENING.match(reply, len(reply) - len(reply.lstrip()))
    if opening is None:
        return None
    if opening[0] == _CHANNEL:
        return _FINAL_CHANNEL
    opened = reply[: opening.end() + reply.startswith("\n", opening.end())]
    return opened + closing_of(opened)


def _user(text: str) -> Turn:
    return {"role": "user", "content": text}


def _assistant(text: str) -> Turn:
    return {"role": "assistant", "content": text}


def _between(text: str, start: str, end: str) -> str:
    return text.partition(start)[2].partition(end)[0]


def _holds(prompt: str, text: str) -> bool:
    """Whether each word of the text is there, however the template trims, indents or escapes it."""
    if text.strip() in prompt:
        return True
    prompt = prompt.casefold()
    written = set(_WORD.findall(prompt))
    forms = (text, json.dumps(text, ensure_ascii=False), json.dumps(text))
    return any(all(word in prompt for word in set(_WORD.findall(form.casefold())) - written) for form in forms)
