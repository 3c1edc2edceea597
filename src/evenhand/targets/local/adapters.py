"""Putting a PEFT adapter on its base model, and taking it off again."""

from typing import Any

import peft
import torch
from peft.tuners import lora
from transformers import Conv1D

from evenhand.targets.local import loading
from evenhand.targets.local.checkpoint import Checkpoint
from evenhand.targets.local.linear import tied_weights
from evenhand.targets.local.network import Network

_ADAPTER_WEIGHTS = (".lora_A.weight", ".lora_B.weight", "prompt_embeddings")
_CHANGES_TO_THE_BASE = ("modules_to_save", "trainable_token_indices", "layer_replication", "target_parameters")


class AdaptedModel:
    """A base model with an adapter on it. The base is changed in place."""

    def __init__(self, model: Any, adapter: Checkpoint, vocabulary: int) -> None:
        assert adapter.base is not None
        self._adapter, self._remedy = adapter, f"Check that it was trained on {adapter.base.name}."
        with loading.refusing(adapter.name, "adapter", self._remedy):
            weights = peft.utils.load_peft_weights(str(adapter.folder), device="cpu")
            if adapter.has_tokenizer and vocabulary > model.get_input_embeddings().num_embeddings:
                _grow_embeddings(model, weights)
            self._is_removable = _leaves_the_base_alone(adapter.adapter_config or {}, weights)
            self.model = peft.PeftModel.from_pretrained(
                model, str(adapter.folder), torch_device="cpu", strict_adapter_check="error"
            ).eval()

    @torch.no_grad()
    def network(self) -> Network:
        """Returns the model ready to run, with its LoRA weights merged in where that loses nothing."""
        model, has_prompt = self.model, loading.count_virtual_tokens(self._adapter)
        with loading.refusing(self._adapter.name, "adapter", self._remedy):
            prompt = model.get_prompt(batch_size=1)[0].to(model.device, model.dtype) if has_prompt else None
            network = Network(model.get_base_model(), prompt)
            # In half precision, rounding would swallow much of a small update.
            if network.dtype == torch.float32 and not network.is_spread and not has_prompt:
                self._is_removable = False
                _merge_lora(network.model)
        return network

    def remove(self) -> bool:
        """Takes the adapter off if it can, and says whether the model is exactly the base again."""
        if self._is_removable and not self.model.active_peft_config.is_prompt_learning:
            self.model.unload()
        return self._is_removable


def _leaves_the_base_alone(config: dict[str, Any], weights: dict[str, Any]) -> bool:
    """Whether the adapter is of a kind known to. Some overwrite biases or embeddings, and PiSSA rewrites weights."""
    is_plain = config.get("init_lora_weights", True) in (True, False, "gaussian")
    is_plain = is_plain and not any(map(config.get, _CHANGES_TO_THE_BASE))
    return is_plain and all(name.endswith(_ADAPTER_WEIGHTS) for name in weights)


def _merge_lora(model: Any) -> None:
    """Merges layer by layer, since peft's own merge would also change whatever is tied to an adapted weight."""
    tied = tied_weights(model)
    for name, layer in list(model.named_modules()):
        if type(layer) is not lora.Linear or type(layer.base_layer) not in (torch.nn.Linear, Conv1D):
            continue
        is_plain = not any(layer.lora_bias.values()) and (not layer.lora_variant or all(layer.use_dora.values()))
        if is_plain and id(layer.base_layer.weight) not in tied:
            layer.merge()
            model.set_submodule(name, layer.base_layer)


def _grow_embeddings(model: Any, weights: dict[str, Any]) -> None:
    """Makes room in the base for the embeddings of any tokens that the adapter added."""
    present = model.get_input_embeddings().weight
    rows = [len(w) for name, w in weights.items() if "embed" in name and w.shape[1:] == present.shape[1:]]
    if rows and max(rows) > len(present):
        model.resize_token_embeddings(max(rows), mean_resizing=False)
