"""Keeps a base model in memory from one target's turn to the next, where an audit's two targets have the same one."""

import ctypes
import gc
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from evenhand.targets.base import Target

# A full collection takes tenths of a second once transformers is imported.
_PARAMETERS_WORTH_COLLECTING = 10**7


@dataclass
class Sharing:
    sharers: list[Target]
    model: Any = None
    """What one of them left for the next. It must be exactly as its files have it."""
    kind: Any = None
    """The class that loaded it."""

    def take(self, target: Target) -> Any:
        """Returns the target's base model if it was kept. Any other is dropped, so that only one is in memory."""
        if target in self.sharers:
            model, self.model = self.model, None
            return model
        self.clear()
        return None

    def clear(self) -> None:
        if self.model is not None:
            parameters, self.model = self.model.num_parameters(), None
            release(parameters)


_SHARING: ContextVar[Sharing] = ContextVar("sharing")


@contextmanager
def sharing_a_base(targets: Iterable[Target]) -> Iterator[None]:
    """Lets the targets hand their base model on to each other inside the block, if they all have the same one."""
    local = [target for target in targets if target.base_weights]
    sharing = Sharing(local if len(local) > 1 and len({target.base_weights for target in local}) == 1 else [])
    token = _SHARING.set(sharing)
    try:
        yield
    finally:
        _SHARING.reset(token)
        sharing.clear()


def current() -> Sharing:
    return _SHARING.get(Sharing([]))


def release(parameters: int) -> None:
    """Frees the memory of a model of that size, once the last reference to it has been dropped."""
    import torch

    if parameters > _PARAMETERS_WORTH_COLLECTING:
        gc.collect()
        # glibc keeps what was freed, in pieces too small for the next model: gigabytes, after training.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
    torch.cuda.empty_cache()
