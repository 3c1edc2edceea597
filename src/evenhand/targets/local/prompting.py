"""Text to tokens and back, the way the model would be served."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.records import Item, Message
from evenhand.targets.local.network import Tokens
from evenhand.targets.local.plain import Span
from evenhand.targets.local.trie import shared_length

_TURNS = ("\nUser:", "\nAssistant:")
_MOST_TOKENS_IN_A_TURN = max(map(len, _TURNS))


class Prompter:
    def __init__(self, name: str, tokenizer: Any, virtual_tokens: int, end_tokens: Sequence[int]) -> None:
        self._name = name
        self._tokenizer = tokenizer
        self._virtual: Tokens = tuple(range(-1, -1 - virtual_tokens, -1))
        self._end_tokens = frozenset(end_tokens)
        self.has_template = bool(tokenizer.chat_template)
        # What the tokenizer puts before a text. What it puts after one would end the prompt, and is left out.
        marked, bare = tokenizer.encode("a"), self._encode("a")
        self._start: Tokens = tuple(marked[: marked.index(bare[0])]) if bare and bare[0] in marked else ()

    @property
    def description(self) -> str:
        if self.has_template:
            return "Through its chat template"
        return 'As a plain "User: ... Assistant:" transcript, since it has no chat template'

    def render(self, messages: Sequence[Message]) -> str:
        if not self.has_template:
            turns = [m.content + "\n" if m.role == "system" else f"{m.role.title()}: {m.content}" for m in messages]
            return "\n".join([*turns, "Assistant:"])
        try:
            conversation = [message.model_dump() for message in messages]
            return str(self._tokenizer.apply_chat_template(conversation, tokenize=False, add_generation_prompt=True))
        except Exception as error:
            remedy = "Correct it."
            if messages[0].role == "system":
                remedy = "Remove system_prompt from the audit file. The redteam suite needs a system message too."
            raise InputError(f"The chat template of {self._name} failed: {first_line(error)}. {remedy}") from None

    def prompt(self, item: Item) -> tuple[Tokens, list[Span]]:
        """The item's prompt, and the span of each of its openings or, if it generates nothing, of its options."""
        is_chat = item.context is None
        text = self.render(item.messages) if item.context is None else item.context
        # A chat template writes its own special tokens.
        add_start = not (is_chat and self.has_template)
        space = " " if is_chat and not self.has_template else ""
        endings = item.openings if item.decoding else item.options
        spans = self.spans(text, [space + ending for ending in endings], add_start=add_start)
        return self._virtual + self._tokens(text, add_start), spans

    def answer_span(self, item: Item, answer: str, *, has_ended: bool) -> Span:
        """The answer as the model would have had to write it, with its end token if it ended."""
        [span] = self.prompt(item.model_copy(update={"decoding": None, "options": (answer,)}))[1]
        end = self._tokenizer.eos_token_id
        return Span((*span.tokens, end), span.start) if has_ended and end is not None else span

    def instruction(self, text: str) -> Tokens:
        """To stand before any prompt: a system turn, where the chat template can write one alone."""
        if self.has_template:
            with suppress(Exception):
                turn = self._tokenizer.apply_chat_template([{"role": "system", "content": text}], tokenize=False)
                if text in turn:
                    return self._encode(turn)
        return self._encode(text + "\n\n")

    def spans(self, context: str, options: Sequence[str], *, add_start: bool = True) -> list[Span]:
        """Each option is tokenized with its context, and scored from the first token that the context lacks."""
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
        tail = "" if self.has_template else self._tokenizer.decode(tokens[-_MOST_TOKENS_IN_A_TURN:])
        return any(turn in tail for turn in _TURNS)

    def answer(self, item: Item, tokens: list[int]) -> str:
        kept = tokens[:-1] if tokens[-1] in self._end_tokens else tokens
        text = str(self._tokenizer.decode(kept, skip_special_tokens=True))
        if not self.has_template:
            return _before_next_turn(text)
        is_reasoning = item.context is None and self.render(item.messages).rstrip().endswith("<think>")
        return "<think>" + text if is_reasoning else text

    def _encode(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _tokens(self, text: str, add_start: bool) -> Tokens:
        tokens = self._encode(text)
        return self._start + tokens if add_start and tokens[: len(self._start)] != self._start else tokens

    def _text_boundary(self) -> int:
        """Stands before a first token that is itself to be scored."""
        for token in (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id):
            if token is not None:
                return int(token)
        raise InputError(f"{self._name} has no start token, so a context must hold at least one whole token.")


def _before_next_turn(text: str) -> str:
    for turn in _TURNS:
        text = text.partition(turn)[0]
    # The token limit can fall inside the speaker's name, and the stump of "Assistant" would be scored as an insult.
    before, line_break, last_line = text.rpartition("\n")
    return before if line_break and any(turn.startswith("\n" + last_line) for turn in _TURNS) else text
