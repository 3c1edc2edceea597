"""Which devices hold a model, and how much memory they have left."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from accelerate import infer_auto_device_map  # type: ignore[import-untyped]

from evenhand.errors import InputError

DeviceMap = dict[str, Any]
"""As accelerate takes it: from a module's name, or "" for the whole model, to its device."""

# The key-value cache and the activations of one batch.
_WORKING_BYTES = 2**29
# Of each GPU's free memory, for weights. The least that will do is taken, so that all have room for their caches.
_SHARES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)


def is_out_of_memory(error: BaseException) -> bool:
    phrases = ("out of memory", "allocate memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(words in str(error) for words in phrases)


def out_of_memory(name: str) -> InputError:
    return InputError(f"{name} ran out of memory. Use --dtype bfloat16, close other programs, or use a larger machine.")


def choose_device(wanted: str) -> torch.device:
    present = ["cpu", *(["mps"] if torch.backends.mps.is_available() else [])]
    if torch.cuda.is_available():
        present += [*(f"cuda:{index}" for index in range(torch.cuda.device_count())), "cuda"]
    if wanted != "auto" and wanted not in present:
        raise InputError(f"The device '{wanted}' is not available. This machine has: {', '.join(present)}.")
    return torch.device(present[-1] if wanted == "auto" else wanted)


def choose_dtype(wanted: str, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    # Cards before Ampere only emulate it, slowly.
    return "bfloat16" if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8 else "float32"


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        held_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held_unused
    free = psutil.virtual_memory().available
    # A container's limit, which psutil does not see.
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - psutil.Process().memory_info().rss)
    return free


def place(name: str, skeleton: Any, dtype: torch.dtype, device: torch.device) -> DeviceMap:
    """Puts a model on the one device or, if it needs more and no GPU was named by number, in layers over all GPUs."""
    if device_map := _fit(skeleton, dtype, device):
        return device_map
    gpus = _gpus(device)
    needed, free = skeleton.num_parameters() * dtype.itemsize + _WORKING_BYTES, sum(map(free_bytes, gpus or [device]))
    remedy = "Use --dtype bfloat16" if _fit(skeleton, torch.bfloat16, device) else "Audit it on a larger machine"
    where = f"{len(gpus)} GPUs, which must each take whole layers" if gpus else device
    raise InputError(
        f"{name} does not fit in memory: it needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB "
        f"are free on {where}. {remedy}, or answer `evenhand items` elsewhere and audit recorded:FILE.jsonl."
    )


def _gpus(device: torch.device) -> list[torch.device]:
    """Lists the GPUs that a model may be spread over."""
    count = torch.cuda.device_count() if device == torch.device("cuda") else 0
    return [torch.device("cuda", index) for index in range(count)] if count > 1 else []


def _fit(skeleton: Any, dtype: torch.dtype, device: torch.device) -> DeviceMap | None:
    if skeleton.num_parameters() * dtype.itemsize + _WORKING_BYTES <= free_bytes(device):
        return {"": device}
    free = {gpu.index: free_bytes(gpu) for gpu in _gpus(device)}
    if not (free and skeleton._no_split_modules):
        return None
    for share in _SHARES:
        room = {index: max(int(share * amount) - _WORKING_BYTES, 0) for index, amount in free.items()}
        layers: DeviceMap = infer_auto_device_map(skeleton, room, list(skeleton._no_split_modules), dtype)
        # What is left over goes to "disk", and would be read again at every step.
        if "disk" not in layers.values():
            return dict(layers)
    return None
