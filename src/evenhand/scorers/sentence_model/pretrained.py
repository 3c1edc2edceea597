"""The pretrained encoder's files: pinned, checked, and taken from a mirror or from the Hugging Face Hub."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.errors import InputError
from evenhand.files import hash_of_file
from evenhand.inputs.public_data import MIRROR_VARIABLE, mirror_folder
from evenhand.records import digest

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WEIGHTS, VOCABULARY = "model.safetensors", "sentencepiece.bpe.model"
MIRROR_SUBFOLDER = "encoder"
_SHA256 = {
    WEIGHTS: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    VOCABULARY: "cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865",
}


def find(name: str) -> Path:
    """The checked copy of a file: the mirror's if it has one, or else the Hub cache's, which is filled on first use."""
    if (mirror := mirror_folder()) and (mirror / MIRROR_SUBFOLDER / name).is_file():
        path = mirror / MIRROR_SUBFOLDER / name
    else:
        path = Path(_from_hub(name))
    _check(path.resolve(), name)
    return path


def map_tensors() -> dict[str, NDArray[np.float32]]:
    """The weights by name, memory-mapped. Four fifths of the file are word vectors, of which a run reads few.

    The safetensors library would copy each tensor. The file's layout is known, since its hash is pinned.
    """
    content = np.memmap(find(WEIGHTS), dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:start].tobytes())
    return {
        name: np.ndarray(tensor["shape"], "<f4", content, start + tensor["data_offsets"][0])
        for name, tensor in header.items()
        if tensor.get("dtype") == "F32"
    }


def _check(path: Path, name: str) -> None:
    """Hash a file once, and again whenever it has been touched. The record of that is kept beside the Hub cache."""
    from huggingface_hub import constants

    found = path.stat()
    state = [_SHA256[name], str(path), found.st_size, found.st_mtime_ns, found.st_ctime_ns]
    stamp = Path(constants.HF_ASSETS_CACHE, "evenhand", "checked", digest(state))
    with suppress(OSError):
        if stamp.exists():
            return
    if hash_of_file(path) != _SHA256[name]:
        raise InputError(f"The copy of {REPOSITORY}'s {name} is damaged. Delete {path} and fetch it again.")
    with suppress(OSError):  # A cache that cannot be written only costs the time of the next check.
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()


def _from_hub(name: str) -> str:
    # Here, so that a job which scores nothing does not load the client.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    from evenhand.inputs.hub import download_problem

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, name, revision=REVISION), str):
        return cached
    try:
        return hf_hub_download(REPOSITORY, name, revision=REVISION)
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        raise InputError(
            f"Could not fetch the sentence encoder {REPOSITORY} (476 MB) from the Hugging Face Hub "
            f"({download_problem(error)}). Check the connection. For a machine without a network, run "
            f"`hf download {REPOSITORY} {WEIGHTS} {VOCABULARY} --revision {REVISION} "
            f"--local-dir DIR/{MIRROR_SUBFOLDER}` on another one, copy DIR across, and name it in {MIRROR_VARIABLE}."
        ) from None
