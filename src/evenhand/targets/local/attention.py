"""Faster fp32 attention on a CPU, which skips what a trie's mask hides."""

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
