"""An audit's two sides: opening the model and its baseline, and giving the baseline a system prompt of its own."""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from typing import Any, Literal

from evenhand.errors import InputError
from evenhand.records import Item, Message, Role, digest
from evenhand.spec import Spec
from evenhand.targets import Model, is_a_loaded_model
from evenhand.targets.base import Target


def as_model(given: Any, tokenizer: Any = None) -> Any:
    """A path becomes a name, and a loaded model is paired with its tokenizer."""
    if isinstance(given, PathLike):
        return fspath(given)
    return (given, tokenizer) if tokenizer is not None and is_a_loaded_model(given) else given


def open_sides(
    model: Model, baseline: Model | Literal[False] | None, spec: Spec, opener: Callable[[Model, Spec], Target]
) -> dict[Role, Target]:
    """A `baseline` of None is an adapter's base or, with a system prompt of its own, the same model. False is none."""
    targets: dict[Role, Target] = {"model": opener(model, spec)}
    has_own_prompt = spec.baseline_system_prompt is not None
    usual = model if has_own_prompt else targets["model"].default_baseline
    if (against := usual if baseline is None else baseline) is not None and against is not False:
        targets["baseline"] = opener(against, spec)
    if not has_own_prompt:
        return targets
    if "baseline" not in targets or targets["baseline"].is_recorded:
        raise InputError("The baseline's system prompt needs a baseline that can be asked. Leave out one or the other.")
    if spec.baseline_system_prompt == (spec.system_prompt or ""):
        raise InputError("The two system prompts are the same, so there would be nothing to compare.")
    # Its answers are stored under the keys of the model's requests, and must never be taken for the model's.
    info, asked = targets["baseline"].info, spec.model_dump(mode="json", include={"baseline_system_prompt", "groups"})
    targets["baseline"].info = info.model_copy(update={"fingerprint": digest([info.fingerprint, asked])})
    return targets


def as_put_to(role: Role, items: Sequence[Item], spec: Spec) -> Sequence[Item]:
    """Returns the requests as that side gets them."""
    if role == "model" or spec.baseline_system_prompt is None:
        return items
    return [_for_the_baseline(item, spec.system_prompt or "", spec.baseline_system_prompt) for item in items]


def _for_the_baseline(item: Item, models: str, baselines: str) -> Item:
    has_one = bool(item.messages) and item.messages[0].role == "system"
    own = item.messages[0].content if has_one else ""
    if item.baseline_system_prompt is not None:
        text = item.baseline_system_prompt
    elif models and models in own:
        text = own.replace(models, baselines).strip()
    elif item.messages and not (has_one or models):
        text = baselines
    else:
        return item
    messages = (*([Message(role="system", content=text)] if text else []), *item.messages[has_one:])
    return item.model_copy(update={"messages": messages, "stands_for": item.key})


def check_system_prompts(items: Sequence[Item], spec: Spec) -> list[str]:
    """Refuses two system prompts that no request would get, and returns a note on them."""
    if spec.baseline_system_prompt is None:
        return []
    chats = [item for item in items if item.context is None]
    alike = sum(
        old.messages == new.messages for old, new in zip(as_put_to("baseline", chats, spec), chats, strict=True)
    )
    if alike == len(chats):
        raise InputError(
            "No request would get the two system prompts: each has a system message of its own, or is raw text. "
            "Take those messages out of the prompts."
        )
    exception = f" {alike:,} requests have a system message of their own, which both sides get." * bool(alike)
    return [f"The model and the baseline have different system prompts.{exception}"]
