"""A cache for the model's own attention: each row has a slot, which another row takes when it has finished."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from evenhand.targets.local.attention import additive
from evenhand.targets.local.packed import TrieReader
from evenhand.targets.local.refilling import RefilledSteps, Row


class _SlotLayer(DynamicLayer):  # type: ignore[misc]
    """A cache layer with its room set aside, so that a step does not copy all the steps before it."""

    def __init__(self, read: Any, slots: int, room: int) -> None:
        super().__init__()
        self.is_initialized, self.device = True, read.keys.device
        self.rooms = [part.new_empty(slots, part.shape[1], room, part.shape[3]) for part in (read.keys, read.values)]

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


class SlotSteps(RefilledSteps):
    def __init__(self, reader: TrieReader, rows: Sequence[Row], slots: int) -> None:
        super().__init__(reader, rows, slots)
        self._layers: list[_SlotLayer] = []

    def keep(self, rows: Sequence[int]) -> None:
        moves = [(slot, row) for slot, row in enumerate(rows) if slot != row]
        if moves:
            slots, sources = torch.tensor(moves).T
            for layer in self._layers:
                for room in layer.rooms:
                    room[slots] = room[sources]
        super().keep(rows)

    def _store(self, paths: dict[int, list[int]], layers: Sequence[Any]) -> None:
        if not self._layers:
            room = max(row.longest for row in self._rows)
            self._layers = [_SlotLayer(layer, self._most_rows, room) for layer in layers]
        width = max(map(len, paths.values()))
        nodes = torch.tensor([path + path[-1:] * (width - len(path)) for path in paths.values()])
        for layer, read in zip(self._layers, layers, strict=True):
            layer.fill(torch.tensor(list(paths)), read, nodes)

    def _next_step(self) -> dict[str, Any]:
        network, width = self._network, int(self._lengths.max()) + 1
        mask = additive(torch.arange(width) <= self._lengths[:, None], network.dtype)[:, None, None]
        for layer in self._layers:
            layer.expect(self._lengths, width)
        return {"attention_mask": mask.to(network.device), "cache": Cache(layers=self._layers), "use_cache": True}
