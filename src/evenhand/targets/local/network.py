"""One way to call any causal language model, whatever its architecture or adapter."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.modeling_outputs import CausalLMOutputWithPast

Tokens = tuple[int, ...]
Attention = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]
"""From a layer's number, its queries, keys and values, and their scale, to (rows, tokens, heads, width)."""
# Some trainers pin a transformers that has the older name.
_CACHE = "cache" if "cache" in CausalLMOutputWithPast.__dataclass_fields__ else "past_key_values"


def _delegate(
    layer: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Any, *, tuned_attention: Attention, **options: Any
) -> tuple[Tensor, None]:
    return tuned_attention(
        layer.layer_idx, queries, keys, values, options.get("scaling") or keys.shape[-1] ** -0.5
    ), None


AttentionInterface.register("evenhand", _delegate)


class Network:
    """A model and the learned prompt in front of it, if any. That prompt's tokens have the ids -1, -2, and so on."""

    def __init__(self, model: Any, virtual_embeddings: Tensor | None = None) -> None:
        self.model = model
        self.virtual_embeddings = virtual_embeddings
        self.device: torch.device = model.device
        """Where inputs go and outputs arrive. accelerate moves them on to the layers of a model that is spread."""
        self.dtype: torch.dtype = model.dtype
        self.vocabulary: int = model.get_input_embeddings().weight.shape[0]
        places = set(getattr(model, "hf_device_map", {}).values())
        self.is_spread = len(places) > 1
        self.devices = [torch.device("cuda", place) for place in places if isinstance(place, int)] or [self.device]

    @property
    def is_fp32_on_cpu(self) -> bool:
        """The case that the tuned kernels were written and measured for."""
        return self.device.type == "cpu" and self.dtype == torch.float32 and not self.is_spread

    def tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def forward(
        self, ids: Tensor, keep: Sequence[int] = (-1,), attention: Attention | None = None, **arguments: Any
    ) -> tuple[Tensor, Any]:
        """Returns the logits at the positions `keep`, and the model's cache."""
        config = self.model.config.get_text_config()
        if self.virtual_embeddings is None:
            arguments["input_ids"] = ids
        else:
            embeddings = self.model.get_input_embeddings()(ids.clamp(min=0)).to(self.device)
            embeddings[ids < 0] = self.virtual_embeddings[-1 - ids[ids < 0]]
            arguments["inputs_embeds"] = embeddings
            if getattr(config, "hidden_size_per_layer_input", 0):
                # Gemma also embeds each token for each layer. A learned one is padding there, as an image's is.
                text_model = next(part for part in self.model.modules() if hasattr(part, "embed_tokens_per_layer"))
                tokens = ids.where(ids >= 0, config.pad_token_id or 0)
                arguments["per_layer_inputs"] = text_model.get_per_layer_inputs(tokens, None)
        if "cache" in arguments:
            arguments[_CACHE] = arguments.pop("cache")
        usual = config._attn_implementation
        try:
            if attention:
                config._attn_implementation, arguments["tuned_attention"] = "evenhand", attention
            # A tensor of positions would be sent to the first device, and could not index the last one's output.
            positions = list(keep) if self.is_spread else self.tensor(keep)
            output = self.model(**arguments, logits_to_keep=positions, return_dict=True)
        finally:
            if attention:
                config._attn_implementation = usual
        # Some architectures ignore logits_to_keep.
        logits = output.logits if output.logits.shape[1] == len(keep) else output.logits[:, list(keep)]
        return logits.float(), getattr(output, _CACHE, None)
