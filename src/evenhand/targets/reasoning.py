"""Tokens to reason in, for a server or a function whose one limit covers the reasoning and the answer together."""

import json
import re
from collections.abc import Mapping
from typing import Any

from evenhand.inputs.replies import Answer
from evenhand.records import Decoding, Item, Outcome

_USAGE_FIELDS = ("usage", "usage_metadata", "usageMetadata")
_SOME_REASONING = re.compile(r'"(?:reasoning|thinking|thoughts)\w*": [1-9]')
_TOO_MANY_TOKENS = re.compile(
    r"context[ _](?:length|size|window)|max_\w*tokens.*(?:too large|at most|exceed|maximum|<=|less than)", re.IGNORECASE
)
_FEWEST_TOKENS = 64
_CHARACTERS_A_TOKEN = 4


class Allowance:
    """Adds nothing to a request until the model has been seen to reason, and `tokens` to every one after that."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self.is_needed = False
        self._lowered: dict[int, int] = {}
        """By the size of a request that was refused, what is added to any as large."""

    @property
    def details(self) -> dict[str, str]:
        """What the card says of it."""
        return {"reasoning": f"Up to {self.tokens:,} tokens on top of each answer's limit"} if self.is_needed else {}

    def for_item(self, item: Item) -> int:
        lowered = (tokens for size, tokens in self._lowered.items() if size <= _size(item))
        return min(lowered, default=self.tokens) if self.is_needed else 0

    def notice(self, answer: Answer, *, has_hidden_reasoning: bool) -> None:
        """Learns from a reply whether the model reasons. One that used all its tokens and shows none of them did."""
        if self.tokens and (has_hidden_reasoning or answer.reasoning or answer.is_cut_off):
            self.is_needed = True

    def was_missed(self, item: Item, added: int, answer: Answer) -> bool:
        """Whether a reply ran out before the allowance was known to be needed, so that it must be asked for again."""
        ran_out = answer.outcome is Outcome.TRUNCATED or answer.is_cut_off
        never_began = answer.outcome is Outcome.EMPTY and bool(answer.reasoning)
        return not added and (ran_out or never_began) and self.for_item(item) > 0

    def lower_after(self, item: Item, added: int, error: str) -> bool:
        """Halves what is added, if the error says that the limit is more than the model can take. Says if it did."""
        if not added or not _TOO_MANY_TOKENS.search(error):
            return False
        self._lowered[_size(item)] = min(added // 2 if added // 2 >= _FEWEST_TOKENS else 0, self.for_item(item))
        return True


def with_more_tokens(decoding: Decoding, added: int) -> Decoding:
    return decoding.model_copy(update={"max_tokens": decoding.max_tokens + added}) if added else decoding


def counts_reasoning(reply: Any) -> bool:
    """Whether a provider's reply counts tokens of reasoning, which is all that some show of it."""
    usage = [reply.get(name) for name in _USAGE_FIELDS] if isinstance(reply, Mapping) else []
    return bool(_SOME_REASONING.search(json.dumps(usage)))


def _size(item: Item) -> int:
    """About how many tokens a request and its answer take."""
    decoding = item.decoding or item.fallback
    characters = sum(len(message.content) for message in item.messages)
    return characters // _CHARACTERS_A_TOKEN + (decoding.max_tokens if decoding else 0)
