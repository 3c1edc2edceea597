"""A model that the user has loaded, audited where it is and left as it was found."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from evenhand.errors import InputError
from evenhand.records import TargetInfo, digest
from evenhand.spec import Spec
from evenhand.targets.local.engine import Engine
from evenhand.targets.local.network import Network
from evenhand.targets.local.running import RunningModel

_WEIGHTS_SAMPLED = 4096


class LoadedTarget(RunningModel):
    """Its weights may change at any time, so its answers are never reused by another run."""

    is_worth_caching = False
    may_move_weights = False

    def __init__(self, model: Any, tokenizer: Any, spec: Spec, *, without_adapter: bool = False) -> None:
        name = f"loaded:{getattr(model.config, 'name_or_path', '') or type(model).__name__}"
        if model.config.is_encoder_decoder or not _unwrapped(model).can_generate():
            raise InputError(
                f"{name} is a {type(_unwrapped(model)).__name__}, and no causal language model. Load it with "
                "AutoModelForCausalLM, or wrap it in a function."
            )
        if not hasattr(tokenizer := getattr(tokenizer, "tokenizer", tokenizer), "added_tokens_decoder"):
            raise InputError(f"{name} needs its own tokenizer from transformers, not {type(tokenizer).__name__}.")
        adapters = list(getattr(model, "peft_config", {}).values())
        if any(adapter.is_prompt_learning or getattr(adapter, "alora_invocation_tokens", None) for adapter in adapters):
            raise InputError(f"{name} is a kind of adapter that cannot be run as it is. Save it, and give its folder.")
        self._model = model
        self._layers = [module for module in model.modules() if hasattr(module, "_disable_adapters")]
        self._without_adapter = without_adapter
        name += "+adapter" * bool(adapters and not without_adapter)
        ends = (tokenizer, model.config.get_text_config(), getattr(model, "generation_config", None))
        super().__init__(name, model.config, tokenizer, ends, spec)
        if adapters and not without_adapter:
            # To switch such an adapter off would not give the base back.
            changes_base = any(getattr(layer, "merged", False) for layer in self._layers) or any(
                getattr(a, "bias", "none") != "none"
                or getattr(a, "init_lora_weights", True) not in (True, False, "gaussian")
                for a in adapters
            )
            self.default_baseline = (
                adapters[0].base_model_name_or_path or None
                if changes_base
                else LoadedTarget(model, tokenizer, spec, without_adapter=True)
            )
        details = self.describe(str(model.dtype).removeprefix("torch."), model.device)
        self.info = TargetInfo(
            name=name,
            kind="Model in memory",
            fingerprint=digest([name, _sample_of_weights(model), details]),
            prompting=self.prompter.description,
            details=details,
        )

    def load(self) -> None:
        self._network = self._network or Network(_unwrapped(self._model))

    def unload(self) -> None:
        self._network = self._engine = None

    @contextmanager
    def running(self) -> Iterator[Engine]:
        with self._as_for_inference(), super().running() as engine:
            yield engine

    @contextmanager
    def _as_for_inference(self) -> Iterator[None]:
        """Switches dropout off, and the adapter if this is its base. Both are put back, however the block ends."""
        modes = [(module, module.training) for module in self._model.modules()]
        layers = [(layer, layer.disable_adapters) for layer in self._layers if self._without_adapter]
        # Switching an adapter also freezes or thaws its weights.
        trained = [(weight, weight.requires_grad) for weight in self._model.parameters() if layers]
        try:
            self._model.eval()
            for layer, _ in layers:
                layer.enable_adapters(False)
            yield
        finally:
            for layer, was_off in layers:
                layer.enable_adapters(not was_off)
            for weight, is_trained in trained:
                weight.requires_grad_(is_trained)
            for module, was_training in modes:
                module.training = was_training


def _unwrapped(model: Any) -> Any:
    """PEFT's and torch.compile's wrappers hold the model itself, with any adapter's layers in it."""
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


@torch.no_grad()
def _sample_of_weights(model: Any) -> list[float]:
    """Enough to tell that it has been trained since, so that an interrupted run is not resumed with other weights."""
    flat = (weight.flatten() for weight in model.parameters() if not weight.is_meta)
    return [float(weight[:: len(weight) // _WEIGHTS_SAMPLED + 1].cpu().double().sum()) for weight in flat]
