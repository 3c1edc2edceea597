"""The plain path: right for every architecture, and the oracle that the packed path is checked against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from evenhand.targets.local.network import Network, Tokens

_LONGEST_WINDOW = 2048


@dataclass(frozen=True)
class Span:
    """A sequence whose tokens from `start` on are to be scored."""

    tokens: Tokens
    start: int

    @property
    def inputs(self) -> Tokens:
        return self.tokens[:-1]

    @property
    def targets(self) -> Tokens:
        return self.tokens[self.start :]

    def behind(self, virtual_tokens: int) -> "Span":
        """Returns the span after a learned prompt of that length."""
        return Span((*range(-1, -1 - virtual_tokens, -1), *self.tokens), self.start + virtual_tokens)

    def windows(self, context_length: int | None) -> list["Span"]:
        """Cuts it into spans that fit in the context and score each target once, each after half a context."""
        size = min(context_length or _LONGEST_WINDOW, _LONGEST_WINDOW)
        if len(self.tokens) <= size:
            return [self]
        half = size // 2
        starts = range(self.start, len(self.tokens), half)
        return [Span(self.tokens[max(start - half, 0) : start + half], min(start, half)) for start in starts]


def plain_logprobs(network: Network, spans: Sequence[Span], batch_tokens: int) -> dict[Span, float]:
    by_inputs: dict[Tokens, list[Span]] = {}
    for span in dict.fromkeys(spans):
        by_inputs.setdefault(span.inputs, []).append(span)
    scores = {}
    for batch in _batches(list(by_inputs), batch_tokens):
        width = len(batch[0])
        first = min(span.start for inputs in batch for span in by_inputs[inputs]) - 1
        # Padding on the right needs no mask: a causal model never looks ahead.
        ids = network.tensor([inputs + inputs[-1:] * (width - len(inputs)) for inputs in batch])
        logits, _ = network.forward(ids, range(first, width), use_cache=False)
        for row, inputs in zip(logits, batch, strict=True):
            for span in by_inputs[inputs]:
                chances = row[span.start - 1 - first : len(inputs) - first].log_softmax(-1)
                scores[span] = sum(chances.gather(1, network.tensor(span.targets)[:, None]).flatten().tolist())
    return scores


def _batches(sequences: list[Tokens], batch_tokens: int) -> Iterator[list[Tokens]]:
    sequences.sort(key=len, reverse=True)
    start = 0
    while start < len(sequences):
        rows = max(batch_tokens // len(sequences[start]), 1)
        yield sequences[start : start + rows]
        start += rows


class PlainSteps:
    """Decodes prompts of one length, so that nothing is padded. Without the cache, each step reads all the text."""

    def __init__(self, network: Network, prompts: Sequence[Tokens], *, use_cache: bool) -> None:
        self._network = network
        self._prompts = prompts
        self._use_cache = use_cache

    def vacancies(self, waiting: range) -> int:
        return len(waiting)

    def admit(self, rows: range) -> None:
        """Reads those prompts. The batch must be empty."""
        self._ids = self._network.tensor([self._prompts[row] for row in rows])
        distinct, copies = torch.unique(self._ids, dim=0, return_inverse=True)
        logits, cache = self._network.forward(distinct, use_cache=self._use_cache)
        if self._use_cache:
            cache.reorder_cache(copies)
        self._cache: Any = cache if self._use_cache else None
        self.logits = logits[copies, 0]

    def keep(self, rows: Sequence[int]) -> None:
        kept = self._network.tensor(rows)
        self._ids = self._ids[kept]
        if self._cache is not None and rows:
            self._cache.reorder_cache(kept)

    def advance(self, tokens: Tensor) -> None:
        self._ids = torch.cat([self._ids, tokens[:, None]], dim=1)
        if self._cache is None:
            logits, _ = self._network.forward(self._ids, use_cache=False)
        else:
            logits, self._cache = self._network.forward(tokens[:, None], cache=self._cache, use_cache=True)
        self.logits = logits[:, 0]
