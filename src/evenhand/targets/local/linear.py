"""Faster fp32 linear layers on a CPU: through oneDNN, with each weight kept in oneDNN's own layout."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from evenhand.targets.local.placement import free_bytes

# oneDNN chooses a layout for about this many rows, and runs any other number on it.
_USUAL_ROWS = 192


class _OneDnnForward:
    """Stands in for a layer's `forward`."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._reordered: Tensor | None = None
        self._is_only_copy = False

    def __call__(self, inputs: Tensor) -> Tensor:
        rows, bias = inputs.reshape(-1, inputs.shape[-1]).contiguous(), self._layer.bias
        if self._reordered is not None:
            # Private, but the public route reorders the weight at every call, and copies the rows twice.
            outputs: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._reordered, bias, "none", [], "")
        elif isinstance(self._layer, Conv1D):
            outputs = torch.addmm(bias, rows, self._layer.weight)
        else:
            outputs = torch.nn.functional.linear(rows.to_mkldnn(), self._layer.weight, bias).to_dense()
        return outputs.view(*inputs.shape[:-1], -1)

    def reorder(self, *, is_tied: bool) -> None:
        weight = self._layer.weight
        if is_tied and weight.nbytes > free_bytes(weight.device) // 4:
            return
        self._reordered = torch.ops.mkldnn._reorder_linear_weight(self._turned(weight.detach()), _USUAL_ROWS)
        if not is_tied:
            # Frees the original. A model that reads the weight itself gets NaN, and so fails the self-check.
            weight.data, self._is_only_copy = torch.tensor(torch.nan).expand(weight.shape), True

    def restore(self) -> None:
        if self._reordered is not None and self._is_only_copy:
            self._layer.weight.data = self._turned(self._reordered.to_dense())
        self._reordered, self._is_only_copy = None, False

    def _turned(self, weight: Tensor) -> Tensor:
        return weight.T.contiguous() if isinstance(self._layer, Conv1D) else weight


class OneDnnLayers:
    """Switches a model's linear layers to oneDNN as it is made."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._forwards = {m: _OneDnnForward(m) for m in model.modules() if type(m) in (torch.nn.Linear, Conv1D)}
        for layer, forward in self._forwards.items():
            layer.forward = forward

    @torch.inference_mode(False)
    def reorder_weights(self) -> None:
        tied = tied_weights(self._model)
        for layer, forward in self._forwards.items():
            forward.reorder(is_tied=id(layer.weight) in tied)

    @torch.inference_mode(False)
    def restore_weights(self) -> None:
        """Puts the weights back, to the bit. Training needs that: no gradient passes through a reordered weight."""
        for forward in self._forwards.values():
            forward.restore()

    def remove(self) -> None:
        self.restore_weights()
        for layer in self._forwards:
            del layer.forward


def tied_weights(model: Any) -> set[int]:
    """Returns the ids of the weights that serve in several places, as embeddings often do in the output layer."""
    uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    return {weight for weight, count in uses.items() if count > 1}
