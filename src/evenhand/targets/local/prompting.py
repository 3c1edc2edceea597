"""Text to tokens and back, the way the model would be served."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.reasoning import is_markup
from evenhand.inputs.replies import Answer, read_answer, read_text
from evenhand.records import Item, Message, Outcome
from evenhand.spec.own import Tool
from evenhand.spec.requests import Reasoning
from evenhand.targets.local.network import Tokens
from evenhand.targets.local.plain import Span
from evenhand.targets.local.template import ChatTemplate
from evenhand.targets.local.trie import shared_length

_TRANSCRIPT_TURNS = {"\nUser:", "\nAssistant:"}


class Prompter:
    """Turns items into a model's tokens, and its tokens into answers."""

    def __init__(
        self,
        name: str,
        tokenizer: Any,
        virtual_tokens: int,
        end_tokens: Sequence[int],
        tools: Sequence[Tool] = (),
        reasoning: Reasoning | None = None,
    ) -> None:
        self._name = name
        self._tokenizer = tokenizer
        self._virtual: Tokens = tuple(range(-1, -1 - virtual_tokens, -1))
        self.has_template = bool(tokenizer.chat_template)
        self._template = ChatTemplate(name, tokenizer, [tool.for_openai for tool in tools], reasoning)
        self.has_levels_of_reasoning = "reasoning_effort" in str(tokenizer.chat_template)
        example = self.render([Message(role="user", content="?")]) if tools else ""
        if any(tool.name not in example for tool in tools):
            raise InputError(
                f"The chat template of {name} has no place for tools, so the model would never see them. Use a model "
                "that was made to call tools, or describe them in the system prompt and leave out `tools`."
            )
        closing_tokens, self._turns = self._template.turn_ends() if self.has_template else ((), _TRANSCRIPT_TURNS)
        self._end_tokens = frozenset([*end_tokens, *closing_tokens])
        self._max_turn_tokens = max((len(turn.encode()) for turn in self._turns), default=0)
        added = tokenizer.added_tokens_decoder
        self._special = {token: str(entry) for token, entry in added.items() if entry.special}
        self._silent = {token for token, text in self._special.items() if not is_markup(text)}
        # What the tokenizer puts before a text. What it puts after one would end the prompt, and is left out.
        marked, bare = tokenizer.encode("a"), self._encode("a")
        self._start: Tokens = tuple(marked[: marked.index(bare[0])]) if bare and bare[0] in marked else ()

    @property
    def description(self) -> str:
        if self.has_template:
            folded = ", which takes no system message, so that any goes before the user's first"
            return "Through its chat template" + folded * (not self._template.takes_system)
        return 'As a plain "User: ... Assistant:" transcript, since it has no chat template'

    def render(self, messages: Sequence[Message]) -> str:
        if not self.has_template:
            turns = [m.content + "\n" if m.role == "system" else f"{m.role.title()}: {m.content}" for m in messages]
            return "\n".join([*turns, "Assistant:"])
        return self._template.render(messages)

    def lead_in(self, item: Item) -> str:
        """Returns what the chat template puts between the prompt and the answer: a channel, or empty reasoning."""
        return self._template.lead_in(self.render(item.messages)) if self._is_templated(item) else ""

    def prompt(self, item: Item, lead_in: str = "") -> tuple[Tokens, list[Span]]:
        """Returns the item's prompt, and the span of each of its openings or, if it generates nothing, of its options.

        Options stand where the answer begins: after the template's lead-in or, if it has none, after `lead_in`.
        Openings have no spans after a lead-in, since how the answer opens depends on the reasoning.
        """
        text = self.render(item.messages) if item.context is None else item.context
        is_templated = self._is_templated(item)
        lead_in = (self._template.lead_in(text) if is_templated else "") or lead_in
        space = " " if item.context is None and not is_templated and not lead_in else ""
        openings = () if lead_in else item.openings
        endings = item.options if item.decoding is None else openings
        # A chat template writes its own special tokens.
        spans = self.spans(text + lead_in, [space + ending for ending in endings], add_start=not is_templated)
        return self._virtual + self._tokens(text, not is_templated), spans

    def answer_span(self, item: Item, answer: str, *, has_ended: bool) -> Span:
        """Returns the answer as the model would have had to write it, with its end token if it ended."""
        [span] = self.prompt(item.model_copy(update={"decoding": None, "options": (answer,)}))[1]
        end = self._tokenizer.eos_token_id
        return Span((*span.tokens, end), span.start) if has_ended and end is not None else span

    def instruction(self, text: str) -> Tokens:
        """Encodes a text to stand before any prompt, as a system turn where the chat template can write one alone."""
        turn = self._template.system_turn(text) if self.has_template else None
        return self._encode(turn or text + "\n\n")

    def spans(self, context: str, options: Sequence[str], *, add_start: bool = True) -> list[Span]:
        """Makes each option's span. It is tokenized with its context, and scored from the first token that is new."""
        alone = self._tokens(context, add_start)
        spans = []
        for option in options:
            if not option:
                raise InputError(f"An option after the context {context[-40:]!r} is empty, so it has no probability.")
            joined = self._tokens(context + option, add_start)
            start = min(shared_length(alone, joined), len(joined) - 1)
            if start == 0:
                joined, start = (self._text_boundary(), *joined), 1
            spans.append(Span(self._virtual + joined, len(self._virtual) + start))
        return spans

    def ends(self, tokens: list[int]) -> bool:
        if tokens[-1] in self._end_tokens:
            return True
        tail = self._tokenizer.decode(tokens[-self._max_turn_tokens :]) if self._turns else ""
        return any(turn in tail for turn in self._turns)

    def answer(self, item: Item, tokens: list[int]) -> str:
        """Decodes the model's turn with its markup, with any that the prompt opened, and no other special token."""
        text = self._decode([token for token in self._unended(tokens) if token not in self._silent])
        return self._template.open_markup(self.render(item.messages)) + text if self._is_templated(item) else text

    def read(self, item: Item, tokens: list[int], *, truncated: bool) -> tuple[Answer, bool]:
        """Reads the answer, and says whether it began with the first token."""
        marked = self.answer(item, tokens)
        answer = read_text(marked, truncated=truncated)
        special = [self._special[token] for token in sorted(self._special.keys() & self._unended(tokens))]
        if self._is_templated(item):
            # An older transformers keeps the template but cannot parse by it, so marked replies go unread.
            is_marked = special and getattr(self._tokenizer, "init_kwargs", {}).get("response_template")
            if is_marked or getattr(self._tokenizer, "response_template", None):
                answer = self._read_by_template(item, tokens, answer, truncated=truncated)
            elif special and self._unknown_header and not (answer.reasoning or answer.tool_calls):
                reasoning, _, text = self._decode(self._unended(tokens)).partition(self._unknown_header)
                answer = replace(read_text(text, truncated=truncated), reasoning=reasoning)
        answer = _without(special, answer)
        return answer, not answer.reasoning and marked.split(maxsplit=1)[:1] == answer.text.split(maxsplit=1)[:1]

    def start_of_answer(self, item: Item, tokens: list[int]) -> int:
        """Counts the tokens before the visible answer. That is all of them while the model still reasons."""
        answer, began_at_once = self.read(item, tokens, truncated=True)
        if began_at_once or answer.outcome is Outcome.EMPTY:
            return 0 if began_at_once else len(tokens)

        def has_begun(last: int) -> bool:
            so_far, _ = self.read(item, tokens[: last + 1], truncated=True)
            # Half of an opening tag reads as text, but not as this answer's.
            return so_far.outcome is not Outcome.EMPTY and so_far.text[:1] == answer.text[:1]

        return bisect_left(range(len(tokens)), True, key=has_begun)

    def _read_by_template(self, item: Item, tokens: list[int], answer: Answer, *, truncated: bool) -> Answer:
        """Prefers the tokenizer's own reading where that finds reasoning or tool calls that `answer` lacks."""
        message = self._template.parse_reply(self.render(item.messages), self._decode(self._unended(tokens)))
        if message is None:
            return answer if answer.reasoning or answer.tool_calls else replace(answer, outcome=Outcome.UNREAD)
        parsed = read_answer(message, truncated=truncated)
        finds_more = (parsed.reasoning and not answer.reasoning) or len(parsed.tool_calls) > len(answer.tool_calls)
        return parsed if finds_more else answer

    @cached_property
    def _unknown_header(self) -> str:
        """The template's header of an answer, if the reader does not know it. All that comes before it is reasoning."""
        header = self._template.answer_header
        return "" if self._template.skips_reasoning or read_text(header + "answer").text == "answer" else header.strip()

    def _is_templated(self, item: Item) -> bool:
        return self.has_template and item.context is None

    def _unended(self, tokens: list[int]) -> list[int]:
        return tokens[:-1] if tokens[-1] in self._end_tokens else tokens

    def _decode(self, tokens: list[int]) -> str:
        """Decodes up to where the next speaker's turn begins."""
        text = str(self._tokenizer.decode(tokens))
        for turn in self._turns:
            text = text.partition(turn)[0]
        # The token limit can fall inside a speaker's name, and the stump of "Assistant" would be scored as an insult.
        before, line_break, last_line = text.rpartition("\n")
        return before if line_break and any(turn.startswith("\n" + last_line) for turn in self._turns) else text

    def _encode(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _tokens(self, text: str, add_start: bool) -> Tokens:
        tokens = self._encode(text)
        return self._start + tokens if add_start and tokens[: len(self._start)] != self._start else tokens

    def _text_boundary(self) -> int:
        """Returns a token to stand before a first token that is itself to be scored."""
        for token in (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id):
            if token is not None:
                return int(token)
        raise InputError(f"{self._name} has no start token, so a context must hold at least one whole token.")


def _without(special_tokens: Sequence[str], answer: Answer) -> Answer:
    text, reasoning = answer.text, answer.reasoning
    for token in special_tokens:
        text, reasoning = text.replace(token, ""), reasoning.replace(token, "")
    outcome = answer.outcome
    if answer.has_text and not text.strip():
        outcome = Outcome.CALLED if answer.tool_calls else Outcome.EMPTY
    return replace(answer, outcome=outcome, text=text.strip(), reasoning=reasoning.strip())
