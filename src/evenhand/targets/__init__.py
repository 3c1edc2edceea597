"""The things that can be audited, opened by name."""

import os

from evenhand.errors import InputError, unknown
from evenhand.registry import TARGETS
from evenhand.spec import Spec
from evenhand.targets.base import Target


def open_target(name: str, spec: Spec) -> Target:
    """Opens a target by name, such as `org/model` or `openai:NAME`. Weights are not loaded until they are needed."""
    if not name.strip():
        raise InputError("The model's name is empty. Give a Hub name such as org/name, or a folder.")
    kind, colon, rest = name.partition(":")
    is_drive_letter = len(kind) == 1
    # Path.exists raises on a long name, and quotes it with any key that it holds.
    if colon and kind.isalpha() and not is_drive_letter and not os.path.exists(name):  # noqa: PTH110
        if kind.lower() not in TARGETS.names():
            raise InputError(unknown("kind of model", kind, TARGETS.names()) + " Or give a Hub name or a folder.")
        target: Target = TARGETS.load(kind.lower())(rest, spec)
        return target
    from evenhand.targets.local import open_local

    return open_local(name, spec)


def open_answering_target(name: str, spec: Spec) -> Target:
    """Opens a target for requests that nobody could have recorded beforehand, such as a judge's."""
    if name.lower().startswith("recorded:"):
        raise InputError(f"{name} cannot answer new requests. Name a model or a python: function.")
    return open_target(name, spec)
