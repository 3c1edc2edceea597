"""From a checkpoint to a model in memory, with a clear refusal at each point where that can fail."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers.models.auto import modeling_auto

from evenhand.errors import InputError, first_line
from evenhand.targets.local.checkpoint import Checkpoint
from evenhand.targets.local.placement import DeviceMap, is_out_of_memory, out_of_memory, place

Shapes = dict[str, tuple[int, ...]]

_EMBEDDED_PROMPTS = ("PROMPT_TUNING", "P_TUNING")
_CAUSAL, _WITH_IMAGES = (
    modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
)


@contextmanager
def quietly() -> Iterator[None]:
    """Silences the libraries' notices. Those that matter are checked for here and raised as errors."""
    verbosity, had_bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity(logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bars:
            transformers.logging.enable_progress_bar()


@contextmanager
def refusing(name: str, part: str, remedy: str) -> Iterator[None]:
    """Turns any error in loading a part into an InputError. A damaged file can raise nearly any type."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise out_of_memory(name) from None
        if "trust_remote_code" in str(error):
            remedy = "evenhand does not run a model's own code: wrap it in a python: function."
        elif isinstance(error, ImportError):
            remedy = "Install that package, or give a model that is not quantised."
        raise InputError(f"Cannot load the {part} of {name}: {first_line(error).rstrip('.')}. {remedy}") from None


def load_config(checkpoint: Checkpoint) -> Any:
    with refusing(checkpoint.name, "config.json", "Check the file, or upgrade transformers."):
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    writes_text = config.model_type in _CAUSAL or config.model_type in _WITH_IMAGES
    saved_as = (config.architectures or [config.model_type])[0]
    # Transformers will put a generating head on BERT, or on a classifier, and only warn.
    is_encoder = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    is_encoder = is_encoder and not getattr(config, "is_decoder", False)
    if not writes_text or config.is_encoder_decoder or is_encoder or "Classification" in saved_as:
        raise InputError(
            f"{checkpoint.name} is not a causal language model (it is a {saved_as}). "
            "Give a decoder-only model that generates text, or wrap this one in a python: function."
        )
    return config


def load_generation_config(checkpoint: Checkpoint) -> Any:
    if not (checkpoint.folder / "generation_config.json").exists():
        return None
    with refusing(checkpoint.name, "generation_config.json", "Correct or remove the file."):
        return transformers.GenerationConfig.from_pretrained(checkpoint.folder)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """Loads the tokenizer. An adapter's own comes first, since it may bring a new chat template."""
    owner = checkpoint.base if checkpoint.base and not checkpoint.has_tokenizer else checkpoint
    remedy = "Save it beside the model with tokenizer.save_pretrained."
    with refusing(owner.name, "tokenizer", remedy):
        tokenizer = _read_tokenizer(owner)
        # Without its files, transformers builds an empty tokenizer.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"{owner.name} has no tokenizer. {remedy}")
        if owner is not checkpoint and (template := checkpoint.folder / "chat_template.jinja").is_file():
            tokenizer.chat_template = template.read_text(encoding="utf-8")
        # A model that also takes images may keep its template where only its processor looks.
        if not tokenizer.chat_template and (template := owner.folder / "chat_template.json").is_file():
            tokenizer.chat_template = json.loads(template.read_bytes())["chat_template"]
    return tokenizer


def _read_tokenizer(owner: Checkpoint) -> Any:
    """Reads it as transformers' own. mistral-common's has no chat template, and reads special tokens as plain text."""
    tekken = owner.folder / "tekken.json"
    if not tekken.is_file():
        return transformers.AutoTokenizer.from_pretrained(owner.folder, trust_remote_code=False)
    if (owner.folder / "tokenizer.json").is_file():
        return transformers.AutoTokenizer.from_pretrained(
            owner.folder, trust_remote_code=False, mistral_format=False, fix_mistral_regex=True
        )
    if not find_spec("mistral_common"):
        raise InputError(f"The tokenizer of {owner.name} is in Mistral's own format: pip install mistral-common.")
    from transformers.integrations.mistral import convert_tekken_tokenizer

    settings = owner.folder / "tokenizer_config.json"
    template = json.loads(settings.read_bytes()).get("chat_template") if settings.is_file() else None
    tokenizer = convert_tekken_tokenizer(str(tekken), template)
    tokenizer.add_bos_token = True
    return tokenizer


def count_virtual_tokens(checkpoint: Checkpoint) -> int:
    """Counts the learned tokens that the adapter puts before every prompt. Refuses kinds that cannot be run exactly."""
    config = checkpoint.adapter_config or {}
    kind, task = config.get("peft_type"), config.get("task_type")
    if task not in (None, "CAUSAL_LM"):
        raise InputError(f"{checkpoint.name} is an adapter for {task}, not for a causal language model.")
    if kind in _EMBEDDED_PROMPTS:
        return int(config.get("num_virtual_tokens") or 0)
    if config.get("num_virtual_tokens") or config.get("alora_invocation_tokens") or kind in ("XLORA", "POLY"):
        raise InputError(
            f"{checkpoint.name} is a kind of adapter ({kind}) that evenhand cannot run. "
            "LoRA and prompt tuning work; wrap any other in a python: function."
        )
    return 0


def shapes_in(adapter: Checkpoint) -> Shapes:
    """Returns the name and shape of each of an adapter's weights."""
    adapter.fetch_weights()
    with refusing(adapter.name, "weights", "Download or save the adapter again."):
        if not (path := adapter.folder / "adapter_model.safetensors").exists():
            weights = torch.load(adapter.folder / "adapter_model.bin", map_location="meta", weights_only=True)
            return {name: tuple(weight.shape) for name, weight in weights.items()}
        with safe_open(path, "pt") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118


def class_for(config: Any, adapter: Checkpoint | None = None) -> Any:
    """Chooses the class to load a base by. Trainers load one that takes images whole, which names its layers anew."""
    takes_images = config.model_type in _WITH_IMAGES
    if adapter and takes_images and any("language_model." in name for name in shapes_in(adapter)):
        is_the_same = _CAUSAL.get(config.model_type) == _WITH_IMAGES[config.model_type]
        return transformers.AutoModelForCausalLM if is_the_same else transformers.AutoModelForImageTextToText
    return (
        transformers.AutoModelForCausalLM if config.model_type in _CAUSAL else transformers.AutoModelForImageTextToText
    )


def find_room(checkpoint: Checkpoint, kind: Any, config: Any, dtype: torch.dtype, device: torch.device) -> DeviceMap:
    """Chooses the devices for a model before its weights are fetched, or refuses one that does not fit."""
    if getattr(config, "quantization_config", None):
        return {"": device}
    with refusing(checkpoint.name, "architecture", "Check its config.json."):
        with torch.device("meta"):
            skeleton = kind.from_config(deepcopy(config), dtype=dtype, trust_remote_code=False)
        return place(checkpoint.name, skeleton, dtype, device)


def load_model(base: Checkpoint, kind: Any, dtype: torch.dtype, device_map: DeviceMap) -> Any:
    with refusing(base.name, "weights", "Download or save the model again."):
        # By default, transformers fetches kernels from the Hub and runs them. That is remote code.
        model, loading = kind.from_pretrained(
            base.folder,
            dtype=dtype,
            device_map=device_map,
            trust_remote_code=False,
            use_kernels=False,
            output_loading_info=True,
        )
    if missing := sorted(loading["missing_keys"]):
        raise InputError(
            f"{base.name} lacks {len(missing)} of a causal language model's weights, such as {missing[0]}. "
            "They would be random. Save the whole model, with its output layer."
        )
    return model.eval()
