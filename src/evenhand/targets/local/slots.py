"""Decoding after the trie: each row has a slot in the cache, which another row takes when it has finished."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from evenhand.targets.local.attention import TrunkAttention, additive
from evenhand.targets.local.network import Tokens
from evenhand.targets.local.packed import TrieReader
from evenhand.targets.local.plain import Span


def _empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """Allocates through NumPy, which unlike torch asks Linux for huge pages. Touching small ones can take seconds."""
    is_ordinary = like.is_cpu and like.dtype == torch.float32
    return torch.from_numpy(np.empty(shape, np.float32)) if is_ordinary else like.new_empty(shape)


class _SlotLayer(DynamicLayer):  # type: ignore[misc]
    """A cache layer with its room set aside, so that a step does not copy all the steps before it."""

    def __init__(self, read: Any, trunk: Tensor, slots: int, room: int) -> None:
        super().__init__()
        self.is_initialized, self.device = True, read.keys.device
        self.trunk = [states[0][:, trunk] for states in (read.keys, read.values)]
        self.rooms = [_empty((slots, states.shape[0], room, states.shape[2]), states) for states in self.trunk]

    def fill(self, slots: Tensor, read: Any, nodes: Tensor) -> None:
        for room, states in zip(self.rooms, (read.keys, read.values), strict=True):
            # A mask does not hide the NaN that fresh memory, or a row that overflowed, may have left.
            room[slots, :, nodes.shape[1] :] = 0
            room[slots, :, : nodes.shape[1]] = states[0][:, nodes].transpose(0, 1)

    def expect(self, lengths: Tensor, width: int) -> None:
        """Prepares for the next step, which writes each row at its own length."""
        self._places = torch.arange(len(lengths), device=self.device), slice(None), lengths.to(self.device)
        self._views = [room[: len(lengths), :, :width] for room in self.rooms]
        self.keys, self.values = (view[:, :, :-1] for view in self._views)

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        self.keys, self.values = self._views
        self.keys[self._places], self.values[self._places] = keys[:, :, 0], values[:, :, 0]
        return self.keys, self.values


class PackedSteps:
    """Decodes prompts of any lengths side by side. Their first `trunk` tokens are the same, and are stored once.

    Indices stay on the CPU, from where they serve a layer on any device.
    """

    def __init__(
        self, reader: TrieReader, rows: Sequence[tuple[Tokens, Sequence[Span]]], *, slots: int, trunk: int, room: int
    ) -> None:
        self._reader, self._network = reader, reader.network
        self._rows = rows
        self._slots, self._trunk, self._room = slots, trunk, room
        self._lengths = torch.zeros(0, dtype=torch.long)
        self._layers: list[_SlotLayer] = []

    def admit(self, rows: range) -> None:
        prompts = [self._rows[row][0] for row in rows]
        spans = [span for row in rows for span in self._rows[row][1]]
        first_slot, trunk = len(self._lengths), self._trunk
        next_logits: dict[Tokens, Tensor] = {}
        for paths, logits, cache in self._reader.read(prompts, spans):
            if not paths:
                continue
            next_logits |= dict(zip(paths, logits, strict=True))
            if not self._layers:
                shared = torch.tensor(next(iter(paths.values()))[:trunk], dtype=torch.long)
                self._layers = [_SlotLayer(layer, shared, self._slots, self._room) for layer in cache.layers]
            here = {slot: paths[prompt] for slot, prompt in enumerate(prompts, first_slot) if prompt in paths}
            width = max(map(len, here.values()))
            nodes = torch.tensor([path + path[-1:] * (width - len(path)) for path in here.values()])[:, trunk:]
            slots = torch.tensor(list(here))
            for layer, read in zip(self._layers, cache.layers, strict=True):
                layer.fill(slots, read, nodes)
        earlier = self.logits if first_slot else ()
        self.logits: Tensor = torch.stack([*earlier, *(next_logits[prompt] for prompt in prompts)])
        self._lengths = torch.cat([self._lengths, torch.tensor([len(prompt) - trunk for prompt in prompts])])

    def keep(self, rows: Sequence[int]) -> None:
        moves = [(slot, row) for slot, row in enumerate(rows) if slot != row]
        if moves:
            slots, sources = torch.tensor(moves).T
            for layer in self._layers:
                for room in layer.rooms:
                    room[slots] = room[sources]
        self._lengths = self._lengths[list(rows)]

    def advance(self, tokens: Tensor) -> None:
        network, layers, lengths = self._network, self._layers, self._lengths
        width = int(lengths.max()) + 1
        mask = additive(torch.arange(width) <= lengths[:, None], network.dtype)[:, None, None].to(network.device)
        for layer in layers:
            layer.expect(lengths, width)
        attention = TrunkAttention([layer.trunk for layer in layers], [layer.rooms[1] for layer in layers], mask)
        logits, _ = network.forward(
            tokens[:, None],
            attention=attention if self._reader.packing.tuned_attention else None,
            position_ids=(lengths[:, None] + self._trunk).to(network.device),
            attention_mask=mask,
            cache=Cache(layers=layers),
            use_cache=True,
        )
        self._lengths = lengths + 1
        self.logits = logits[:, 0]
