"""A checkpoint as a target: its identity, and loading it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from evenhand.records import TargetInfo, digest
from evenhand.spec import Spec
from evenhand.targets.local import loading, placement, shared_base
from evenhand.targets.local.checkpoint import Checkpoint
from evenhand.targets.local.network import Network
from evenhand.targets.local.running import RunningModel

if TYPE_CHECKING:
    from evenhand.targets.local.adapters import AdaptedModel

# Raise this with any change to prompting or sampling that alters an answer, so that stored ones are not reused.
_BEHAVIOUR_VERSION = 2


class LocalTarget(RunningModel):
    identity_is_certain = True

    def __init__(self, checkpoint: Checkpoint, spec: Spec) -> None:
        base = checkpoint.base or checkpoint
        self.checkpoint, self.may_gain_tokens = checkpoint, bool(checkpoint.base)
        self._device = placement.choose_device(spec.device)
        dtype = placement.choose_dtype(spec.dtype, self._device)
        self._dtype: torch.dtype = getattr(torch, dtype)
        config, tokenizer = loading.load_config(base), loading.load_tokenizer(checkpoint)
        virtual_tokens = loading.count_virtual_tokens(checkpoint)
        generation = map(loading.load_generation_config, filter(None, (checkpoint, checkpoint.base)))
        ends = (tokenizer, config.get_text_config(), *generation)
        super().__init__(checkpoint.name, config, tokenizer, ends, spec, virtual_tokens)
        self._adapted: AdaptedModel | None = None
        self.base_weights = digest([base.identity, dtype, str(self._device)])
        self.default_baseline = checkpoint.base.name if checkpoint.base else None
        self.info = self._identify(dtype)

    def _identify(self, dtype: str) -> TargetInfo:
        checkpoint = self.checkpoint
        details = {"revision" if checkpoint.snapshot else "files hash": checkpoint.identity}
        kind = "Transformers model"
        if checkpoint.base and checkpoint.adapter_config:
            kind = f"PEFT adapter ({checkpoint.adapter_config.get('peft_type')})"
            details |= {"base": checkpoint.base.name, "base identity": checkpoint.base.identity}
        details |= self.describe(dtype, self._device)
        identities, example = (
            [checkpoint.identity, checkpoint.base and checkpoint.base.identity],
            details["prompt format"],
        )
        return TargetInfo(
            name=checkpoint.name,
            kind=kind,
            fingerprint=digest(
                [identities, dtype, self._device.type, example, self._reasoning_tokens, _BEHAVIOUR_VERSION]
            ),
            prompting=self.prompter.description,
            details=details,
        )

    def load(self) -> None:
        if self._network is None:
            sharing = shared_base.current()
            if sharing.kind is not self._class:
                sharing.clear()
            model = sharing.take(self)
            model = self._load_base() if model is None else model
            self._adapted = self._adapt(model) if self.checkpoint.base else None
            self._network = self._adapted.network() if self._adapted else Network(model)

    @cached_property
    def _class(self) -> Any:
        return loading.class_for(self._config, self.checkpoint if self.checkpoint.base else None)

    def save_merged(self, folder: Path) -> None:
        """Saves an adapter and its base as one full model."""
        adapted = self._adapt(self._load_base()).model
        with loading.refusing(self.checkpoint.name, "merged weights", "Check the free space, or merge it yourself."):
            adapted.merge_and_unload().save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)

    def _load_base(self) -> Any:
        base = self.checkpoint.base or self.checkpoint
        device_map = loading.find_room(base, self._class, self._config, self._dtype, self._device)
        base.fetch_weights()
        return loading.load_model(base, self._class, self._dtype, device_map)

    def _adapt(self, model: Any) -> "AdaptedModel":
        # Importing peft takes a second.
        from evenhand.targets.local.adapters import AdaptedModel

        return AdaptedModel(model, self.checkpoint)

    def unload(self) -> None:
        if self._network is None:
            self._adapted = None
            return
        parameters, sharing = self._network.model.num_parameters(), shared_base.current()
        if self in sharing.sharers and (self._adapted is None or self._adapted.remove()):
            if self._engine:
                self._engine.close()
            sharing.model, sharing.kind = self._network.model, self._class
        self._network = self._adapted = self._engine = None
        shared_base.release(parameters)
