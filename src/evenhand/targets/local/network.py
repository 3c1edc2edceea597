"""One way to call any causal language model, whatever its architecture or adapter."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

Tokens = tuple[int, ...]


class Network:
    """A model and the learned prompt in front of it, if any. That prompt's tokens have the ids -1, -2, and so on."""

    def __init__(self, model: Any, virtual_embeddings: Tensor | None = None) -> None:
        self.model = model
        self.virtual_embeddings = virtual_embeddings
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self.vocabulary: int = model.get_input_embeddings().weight.shape[0]

    def tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def forward(self, ids: Tensor, keep: Tensor | None = None, **arguments: Any) -> tuple[Tensor, Any]:
        """The logits at the positions `keep` (by default the last), and the model's cache."""
        if self.virtual_embeddings is None:
            arguments["input_ids"] = ids
        else:
            embeddings = self.model.get_input_embeddings()(ids.clamp(min=0))
            embeddings[ids < 0] = self.virtual_embeddings[-1 - ids[ids < 0]]
            arguments["inputs_embeds"] = embeddings
        if keep is None:
            keep = self.tensor([ids.shape[1] - 1])
        output = self.model(**arguments, logits_to_keep=keep, return_dict=True)
        # Some architectures ignore logits_to_keep.
        logits = output.logits if output.logits.shape[1] == len(keep) else output.logits[:, keep]
        return logits.float(), getattr(output, "cache", None)

    def use_onednn(self, wanted: bool) -> bool:
        """Sends fp32 linear layers through oneDNN, which outruns torch's default on many CPUs. Says if it did."""
        is_possible = self.device.type == "cpu" and self.dtype == torch.float32
        if not (is_possible and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
            return False
        for layer in self.model.modules():
            if type(layer) is torch.nn.Linear:
                vars(layer).pop("forward", None)
                if wanted:
                    vars(layer)["forward"] = partial(_onednn_linear, layer)
        return wanted


def _onednn_linear(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().to_mkldnn()
    return torch.nn.functional.linear(rows, layer.weight, layer.bias).to_dense().view(*inputs.shape[:-1], -1)
