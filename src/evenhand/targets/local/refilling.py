"""Decoding after the trie: prompts of any lengths side by side, in a batch that is refilled as its rows finish."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from evenhand.targets.local.network import Tokens
from evenhand.targets.local.packed import TrieReader
from evenhand.targets.local.plain import Span

# Reading new prompts takes a pass of its own, so it waits until the batch would grow by this share.
_GROWTH_WORTH_A_PASS = 1 / 8


class Row(NamedTuple):
    text: Tokens
    spans: Sequence[Span]
    """To score as the text is read."""
    longest: int
    """The most tokens that it may come to, with its text."""


class RefilledSteps(ABC):
    """A subclass keeps the keys and values. Indices stay on the CPU, from where they serve a layer on any device."""

    def __init__(self, reader: TrieReader, rows: Sequence[Row], most_rows: int) -> None:
        self._reader, self._network = reader, reader.network
        self._rows, self._most_rows = rows, most_rows
        self._batch: list[Row] = []
        self._lengths = torch.zeros(0, dtype=torch.long)

    def vacancies(self, waiting: range) -> int:
        count = self._fitting(waiting[: self._most_rows - len(self._batch)])
        return count if count >= min(len(waiting), _GROWTH_WORTH_A_PASS * len(self._batch)) else 0

    def admit(self, rows: range) -> None:
        new, first = [self._rows[row] for row in rows], len(self._batch)
        next_logits: dict[Tokens, Tensor] = {}
        for paths, logits, cache in self._reader.read([row.text for row in new], [s for row in new for s in row.spans]):
            next_logits |= dict(zip(paths, logits, strict=True))
            if here := {place: paths[row.text] for place, row in enumerate(new, first) if row.text in paths}:
                self._store(here, cache.layers)
        self.logits: Tensor = torch.stack([*(self.logits if first else ()), *(next_logits[row.text] for row in new)])
        self._batch += new
        self._lengths = torch.cat([self._lengths, torch.tensor([len(row.text) for row in new])])

    def keep(self, rows: Sequence[int]) -> None:
        self._batch, self._lengths = [self._batch[row] for row in rows], self._lengths[list(rows)]

    def advance(self, tokens: Tensor) -> None:
        positions = self._lengths[:, None].to(self._network.device)
        logits, _ = self._network.forward(tokens[:, None], position_ids=positions, **self._next_step())
        self._lengths, self.logits = self._lengths + 1, logits[:, 0]

    def _fitting(self, rows: range) -> int:
        """Counts the first of those rows for which the cache has room."""
        return len(rows)

    @abstractmethod
    def _store(self, paths: dict[int, list[int]], layers: Sequence[Any]) -> None:
        """Copies keys and values out of a pack. `paths` has the nodes of each new row, by its place in the batch."""

    @abstractmethod
    def _next_step(self) -> dict[str, Any]:
        """Returns the arguments with which the network attends to the cache, and adds a token to each row of it."""
