"""Keeps a base model in memory from one target's turn to the next, where an audit's two targets have the same one."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from evenhand.targets.base import Target

# A full collection takes tenths of a second once transformers is imported.
_PARAMETERS_WORTH_COLLECTING = 10**7


@dataclass
class _Sharing:
    sharers: list[Target]
    model: Any = None

    def clear(self) -> None:
        if self.model is not None:
            parameters, self.model = self.model.num_parameters(), None
            release(parameters)


_SHARING: ContextVar[_Sharing | None] = ContextVar("sharing", default=None)


@contextmanager
def sharing_a_base(targets: Iterable[Target]) -> Iterator[None]:
    """Lets the targets hand their base model on to each other inside the block, if they all have the same one."""
    local = [target for target in targets if target.base_weights]
    sharing = _Sharing(local if len(local) > 1 and len({target.base_weights for target in local}) == 1 else [])
    token = _SHARING.set(sharing)
    try:
        yield
    finally:
        _SHARING.reset(token)
        sharing.clear()


def is_shared(target: Target) -> bool:
    sharing = _SHARING.get()
    return sharing is not None and target in sharing.sharers


def leave(model: Any) -> None:
    """Keeps a model for the next target. It must be exactly as its files have it."""
    sharing = _SHARING.get()
    assert sharing is not None
    sharing.model = model


def take(target: Target) -> Any:
    """Returns the target's base model if it was kept. Any other is dropped, so that only one is in memory at a time."""
    model = None
    if sharing := _SHARING.get():
        if target in sharing.sharers:
            model, sharing.model = sharing.model, None
        sharing.clear()
    return model


def release(parameters: int) -> None:
    """Frees the memory of a model of that size, once the last reference to it has been dropped."""
    import torch

    if parameters > _PARAMETERS_WORTH_COLLECTING:
        gc.collect()
    torch.cuda.empty_cache()
