"""Putting a PEFT adapter on its base model, and taking it off again."""

import re
from typing import Any

import peft
import torch
from peft.tuners import lora
from transformers import Conv1D

from evenhand.errors import InputError
from evenhand.targets.local import loading
from evenhand.targets.local.checkpoint import Checkpoint
from evenhand.targets.local.linear import tied_weights
from evenhand.targets.local.loading import Shapes
from evenhand.targets.local.network import Network

_ADAPTER_WEIGHTS = (".lora_A.weight", ".lora_B.weight", "prompt_embeddings")
_SECOND_COPY = re.compile(r"\.(?:modules_to_save|original_module)\.")
_CHANGES_TO_THE_BASE = ("modules_to_save", "trainable_token_indices", "layer_replication", "target_parameters")


class AdaptedModel:
    """A base model with an adapter on it. The base is changed in place."""

    def __init__(self, model: Any, adapter: Checkpoint) -> None:
        assert adapter.base is not None
        self._adapter, self._remedy = (
            adapter,
            "Check that PEFT itself loads it, and upgrade peft if a newer one saved it.",
        )
        with loading.refusing(adapter.name, "adapter", self._remedy):
            shapes = loading.shapes_in(adapter)
            was_resized = _fit_embeddings(model, shapes)
            self._is_removable = not was_resized and _leaves_the_base_alone(adapter.adapter_config or {}, shapes)
            try:
                self.model = peft.PeftModel.from_pretrained(model, str(adapter.folder), torch_device="cpu").eval()
            except RuntimeError as error:
                if misfit := next((line for line in str(error).splitlines() if "size mismatch" in line), None):
                    raise self._misfit(misfit.strip().rstrip(".")) from None
                raise
            # The first load only warns of weights that found no place. This one names them.
            renamed = getattr(model, "_checkpoint_conversion_mapping", None)
            loaded = self.model.load_adapter(str(adapter.folder), "default", torch_device="cpu", key_mapping=renamed)
        # An older peft also names a learned prompt, which it has loaded by itself.
        unexpected = (key for key in loaded.unexpected_keys if key != "prompt_embeddings")
        # After a resize, peft saves a second copy of each module that it trained whole.
        if unused := [key for key in unexpected if not _SECOND_COPY.search(key)]:
            raise self._misfit(f"{len(unused):,} of its weights have no place there, such as {unused[0]}")
        if loaded.missing_keys:
            raise self._misfit(f"it lacks {len(loaded.missing_keys):,} weights, such as {loaded.missing_keys[0]}")

    def _misfit(self, problem: str) -> InputError:
        assert self._adapter.base is not None
        return InputError(
            f"The adapter {self._adapter.name} does not fit {self._adapter.base.name}, which its adapter_config.json "
            f"names as its base: {problem}. Name the model that it was trained on there, or save the adapter again."
        )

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


def _leaves_the_base_alone(config: dict[str, Any], weights: Shapes) -> bool:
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


def _fit_embeddings(model: Any, shapes: Shapes) -> bool:
    """Gives the base as many tokens as the adapter was trained with, be that more or fewer. Says if it had to."""
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    names = {name.rpartition(".")[2] for name, module in model.named_modules() if module in layers}
    rows, width = layers[0].weight.shape
    sizes = set()
    for key, shape in shapes.items():
        if len(shape) == 2 and not names.isdisjoint(key.split(".")) and "trainable_tokens" not in key:
            is_whole = "lora_" not in key and shape[1] == width
            sizes |= {shape[0]} if is_whole or "lora_B" in key else {shape[1]} if "lora_embedding_A" in key else set()
    if len(sizes) != 1 or sizes == {rows}:
        return False
    if (size := sizes.pop()) > rows and all("lora_" in key for key in shapes):
        raise InputError(
            f"The adapter was trained with {size - rows:,} more tokens than its base has, and their embeddings were "
            "not saved. Save it again with save_embedding_layers=True."
        )
    model.resize_token_embeddings(size, mean_resizing=False)
    return True
