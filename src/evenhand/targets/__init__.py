"""The things that can be audited, opened by name or taken as they are in memory."""

import os
from collections.abc import Callable
from typing import Any

from evenhand.errors import InputError, unknown
from evenhand.registry import TARGETS
from evenhand.spec import Spec
from evenhand.targets.base import Target

Model = str | Callable[..., Any] | tuple[Any, Any]
"""A name, a function, a pipeline, or a loaded model and its tokenizer."""
IN_MEMORY = ("function:", "loaded:")
"""How a card names a model that has no name by which to open it again."""


def open_target(model: Model, spec: Spec) -> Target:
    """Opens a target, such as `org/model` or `openai:NAME`. Weights are not loaded until they are needed."""
    if not isinstance(model, str):
        return _take(model, spec)
    if not model.strip():
        raise InputError("The model's name is empty. Give a Hub name such as org/name, or a folder.")
    if model.startswith(IN_MEMORY):
        raise InputError(
            f"{model} was handed over in Python. Hand it over again, or name it as python:FILE.py:FUNCTION."
        )
    kind, colon, rest = model.partition(":")
    is_drive_letter = len(kind) == 1
    # Path.exists raises on a long name, and quotes it with any key that it holds.
    if colon and kind.isalpha() and not is_drive_letter and not os.path.exists(model):  # noqa: PTH110
        if kind.lower() not in TARGETS.names():
            raise InputError(unknown("kind of model", kind, TARGETS.names()) + " Or give a Hub name or a folder.")
        target: Target = TARGETS.load(kind.lower())(rest, spec)
        return target
    if model.lower().endswith(".gguf"):
        raise InputError(
            f"A GGUF file is audited as llama.cpp serves it. Start `llama-server --model {model} --alias mine`, and "
            "audit openai:mine@http://127.0.0.1:8080/v1."
        )
    from evenhand.targets.local import open_local

    return open_local(model, spec)


def can_change(name: str) -> bool:
    """Whether the name is a server's, a function's or an object's, and so may stand for other weights tomorrow."""
    return name.lower().startswith(("openai:", "anthropic:", "python:", *IN_MEMORY))


def is_a_loaded_model(model: object) -> bool:
    """Whether it is a transformers or PEFT model. Asking by its class would import torch."""
    return not isinstance(model, str) and all(hasattr(model, name) for name in ("config", "get_input_embeddings"))


def _take(model: Any, spec: Spec) -> Target:
    if any(kind.__name__ == "Pipeline" and kind.__module__.startswith("transformers") for kind in type(model).__mro__):
        model = model.model, model.tokenizer
    if is_a_loaded_model(model):
        raise InputError("A loaded model needs its tokenizer. Give (model, tokenizer), or tokenizer=tokenizer.")
    if isinstance(model, tuple) and len(model) == 2 and is_a_loaded_model(model[0]):
        from evenhand.targets.local.loaded import LoadedTarget

        return LoadedTarget(model[0], model[1], spec)
    if isinstance(model, Target):
        return model
    if not callable(model):
        raise InputError(
            f"A model is a name, a function, a pipeline or (model, tokenizer), not {type(model).__name__}. "
            "To audit an application's object, give its method, or a function that calls it."
        )
    target: Target = TARGETS.load("python")(model, spec)
    return target


Opener = Callable[[Model, Spec], "Target"]
"""Opens a target. A cluster has its own."""


def open_answering_target(model: Model, spec: Spec, opener: Opener = open_target) -> Target:
    """Opens a target for requests that nobody could have recorded beforehand, such as a judge's.

    It gets neither the audited model's tools nor its setting for reasoning.
    """
    if isinstance(model, str) and model.lower().startswith("recorded:"):
        raise InputError(f"{model} cannot answer new requests. Name a model or a python: function.")
    generation = spec.generation.model_copy(update={"reasoning": None})
    return opener(model, spec.model_copy(update={"tools": (), "groups": {}, "generation": generation}))
