"""Transformers models and PEFT adapters, run on this machine."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.errors import InputError
from evenhand.spec import Spec

if TYPE_CHECKING:
    from evenhand.targets.local.target import LocalTarget


def require_local_extra(name: str) -> None:
    if not all(find_spec(package) for package in ("torch", "transformers", "peft", "psutil")):
        raise InputError(
            f"Running {name} on this machine needs torch, transformers and peft. "
            "Install evenhand with its `local` extra: in a clone, pip install '.[local]'."
        )


def open_local(name: str, spec: Spec) -> "LocalTarget":
    require_local_extra(name)
    from evenhand.targets.local.checkpoint import find_checkpoint

    # A mistyped name is refused before the seconds that importing torch takes.
    checkpoint = find_checkpoint(name)
    _tune_torch()
    with _no_garbage_collection():
        from evenhand.targets.local.target import LocalTarget

        return LocalTarget(checkpoint, spec)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """The imports make a million objects that all stay. To search them for garbage is a tenth of the start-up."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _tune_torch() -> None:
    """Sets what torch takes only from the environment, and reads once. A user's own values stay."""
    # oneDNN and torch each keep 1,024 kernels, one for each number of rows and of half a megabyte.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    # Each step's logits are new memory, which is slow to touch in small pages.
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
