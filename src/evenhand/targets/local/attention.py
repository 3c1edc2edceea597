"""Faster fp32 attention on a CPU, which skips what a trie's mask hides and reads a shared prefix once for all rows."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_BLOCK_NODES = 64


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)


class BlockAttention:
    """Attention over a pack. Neighbouring nodes see few others between them, so each block is given only those."""

    def __init__(self, visible: NDArray[np.bool_]) -> None:
        self._blocks = []
        for block in torch.from_numpy(visible).split(_BLOCK_NODES):  # type: ignore[no-untyped-call]
            seen = block.any(0).nonzero().flatten()
            self._blocks.append((seen, additive(block[:, seen], torch.float32)))

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        outputs = [
            torch.nn.functional.scaled_dot_product_attention(
                block, keys.index_select(2, seen), values.index_select(2, seen), mask, scale=scale, enable_gqa=True
            ).transpose(1, 2)
            for block, (seen, mask) in zip(queries.split(_BLOCK_NODES, 2), self._blocks, strict=True)  # type: ignore[no-untyped-call]
        ]
        return torch.cat(outputs, 1)


class TrunkAttention:
    """Attention for one step of decoding. Every row sees the trunk, which is stored once, and then its own slot."""

    def __init__(self, trunks: Sequence[Sequence[Tensor]], value_slots: Sequence[Tensor], mask: Tensor) -> None:
        self._trunks, self._value_slots, self._mask = trunks, value_slots, mask
        self._places = cache(_places)

    def __call__(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        (trunk_keys, trunk_values), slots = self._trunks[layer], self._value_slots[layer]
        rows, heads, width, _ = keys.shape
        # Queries that share a head of keys are stacked, so that it is read once.
        queries = (queries * scale).reshape(rows, heads, -1, queries.shape[-1])
        scores = [torch.einsum("rhqd,htd->rhqt", queries, trunk_keys), (queries @ keys.mT).add_(self._mask)]
        weights = torch.cat(scores, -1).softmax(-1)
        # A weighted sum of rows, which for such small matrices is quicker than their product.
        outputs = torch.nn.functional.embedding_bag(
            self._places(rows * heads, queries.shape[2], slots.shape[2], width),
            slots.flatten(0, 2),
            per_sample_weights=weights[..., -width:].reshape(-1, width),
            mode="sum",
        ).view(rows, heads, -1, slots.shape[3])
        outputs += torch.einsum("rhqt,htd->rhqd", weights[..., :-width], trunk_values)
        return outputs.view(rows, 1, -1, slots.shape[3])


def _places(heads: int, queries: int, room: int, width: int) -> Tensor:
    """Returns, for each query, where its head's first `width` values lie among all of them."""
    return (torch.arange(heads) * room).repeat_interleave(queries)[:, None] + torch.arange(width)
