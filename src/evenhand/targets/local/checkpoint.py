"""A model's files, in a folder or on the Hub, and the identity that they give it."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import hash_of_file
from evenhand.inputs.hub import Snapshot
from evenhand.records import digest

_SETTINGS = (
    *("*config.json", "*.index.json", "*token*.json", "vocab.*", "merges.txt", "chat_template.*", "*.model"),
    "tekken.json",
)
_SMALL_FILES = (*_SETTINGS, "*.jinja", "*.tiktoken")
# In order of preference. Transformers reads the second kind with torch's weights-only loader.
_WEIGHTS = (
    ("model*.safetensors", "adapter_model.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*.bin", "adapter_model.bin"),
)
_DECIDING_FILES = (*_SETTINGS, *(pattern for patterns in _WEIGHTS for pattern in patterns))


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    snapshot: Snapshot | None
    identity: str
    """The Hub's commit, or a hash of the folder's weights, settings and tokenizer."""
    adapter_config: dict[str, Any] | None = None
    base: "Checkpoint | None" = None

    @property
    def has_tokenizer(self) -> bool:
        names = ("tokenizer.json", "tokenizer.model", "vocab.json", "tekken.json")
        return any((self.folder / name).exists() for name in names)

    def fetch_weights(self) -> None:
        for patterns in _WEIGHTS:
            if self.snapshot:
                self.snapshot.fetch(patterns)
            if any(any(self.folder.glob(pattern)) for pattern in patterns):
                return
        _refuse_if_sharded(self)
        raise InputError(f"{self.name} has no weights in safetensors or PyTorch format. Save it with save_pretrained.")


def find_checkpoint(name: str) -> Checkpoint:
    """Finds a model or an adapter, and fetches all but its weights, so that a refusal needs no long download."""
    found = _locate(name)
    adapter = found.folder / "adapter_config.json"
    if adapter.exists() and not any(
        any(found.folder.glob(full_weights)) for *kinds, _ in _WEIGHTS for full_weights in kinds
    ):
        config = _read_json(adapter)
        return replace(found, adapter_config=config, base=_find_base(found, config))
    if not (found.folder / "config.json").exists():
        _refuse_if_sharded(found)
        inside = sorted(path.parent.name for path in found.folder.glob("*/*config.json"))
        hint = f"Name one of the folders in it, such as {inside[-1]}." if inside else "Save it with save_pretrained."
        raise InputError(f"{name} is not a transformers model: it has no config.json or adapter_config.json. {hint}")
    if adapter.exists():
        raise InputError(f"{name} holds both a full model and an adapter. Move one of them to a folder of its own.")
    return found


def _refuse_if_sharded(found: Checkpoint) -> None:
    if any(found.folder.glob("pytorch_model_fsdp*")) or (found.folder / "zero_to_fp32.py").exists():
        raise InputError(
            f"{found.name} holds a model only as FSDP or DeepSpeed resumes it. Save it whole with trainer.save_model, "
            "or join it with `accelerate merge-weights` or the folder's zero_to_fp32.py."
        )


def _locate(name: str) -> Checkpoint:
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            return Checkpoint(name, path, None, _hash_folder(path))
        is_file = path.is_file()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or name}: {error.strerror}.") from None
    if is_file:
        raise InputError(
            f"{name} is a file. Give a model's folder, or recorded:FILE.jsonl, or python:FILE.py:function."
        )
    repository, _, revision = name.partition("@")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", repository):
        raise InputError(f"There is no folder {name}, and it is not a Hub name of the form org/name.")
    snapshot = Snapshot.find(name, repository, revision or None)
    snapshot.fetch(_SMALL_FILES, quietly=True)
    return Checkpoint(name, snapshot.folder, snapshot, snapshot.commit)


def _find_base(adapter: Checkpoint, config: dict[str, Any]) -> Checkpoint:
    name = config.get("base_model_name_or_path")
    remedy = "Set base_model_name_or_path in its adapter_config.json to the base model's folder or Hub name."
    if not name or not isinstance(name, str):
        raise InputError(f"The adapter {adapter.name} does not name its base model. {remedy}")
    if not Path(name).expanduser().is_dir():
        if (adapter.folder / name).is_dir():
            name = str(adapter.folder / name)
        elif config.get("revision"):
            name = f"{name}@{config['revision']}"
    try:
        base = _locate(name)
    except InputError as error:
        raise InputError(f"The adapter {adapter.name} needs its base model. {error} {remedy}") from None
    if not (base.folder / "config.json").exists() or (base.folder / "adapter_config.json").exists():
        raise InputError(f"The base of the adapter {adapter.name}, {name}, is not a full model. {remedy}")
    return base


def _hash_folder(folder: Path) -> str:
    paths = {path for pattern in _DECIDING_FILES for path in folder.glob(pattern) if path.is_file()}
    return digest({path.name: hash_of_file(path) for path in paths})


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {first_line(error)}. Save the adapter again.") from None
