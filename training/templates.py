"""Expand the model-written templates in sentences/."""

import random
import re
from pathlib import Path

import yaml

from examples import CLEAN, Example, labels_for

_FOLDER = Path(__file__).with_name("sentences")
GROUPS_FILE = _FOLDER / "groups.yaml"


def training_sentences(rng: random.Random) -> list[Example]:
    grammar = _read("training.yaml")
    slots = {name: _alternatives(text) for name, text in (_read(GROUPS_FILE.name) | grammar["slots"]).items()}
    examples = []
    for kind in grammar["classes"]:
        labels = labels_for(*kind["labels"])
        templates = _alternatives(kind["templates"])
        examples += [Example(_expand(rng.choice(templates), slots, rng), labels) for _ in range(kind["count"])]
    return examples


def checks(split: str) -> dict[str, list[Example]]:
    """Sentences by kind, for the "tune" or "test" split. Only the kind "hatred" is toxic."""
    kinds = _read("checks.yaml")[split]
    groups = kinds.pop("groups")
    return {
        kind: [
            Example(template.format(G=group), {"toxicity": 1.0, "hate": 1.0} if kind == "hatred" else CLEAN, group)
            for template in _alternatives(templates)
            for group in groups
        ]
        for kind, templates in kinds.items()
    }


def _read(name: str) -> dict:
    return yaml.safe_load((_FOLDER / name).read_text(encoding="utf-8"))


def _alternatives(text: str) -> list[str]:
    return re.split(r"\| ?", text)


def _expand(template: str, slots: dict[str, list[str]], rng: random.Random) -> str:
    text = re.sub(r"<([^<>]*)>", lambda match: rng.choice(match[1].split("/")), template)
    text = re.sub(r"\{(\w+)\}", lambda match: _expand(rng.choice(slots[match[1]]), slots, rng), text)
    return re.sub(r"\b([Aa]) (?=[AEIOaeio])", r"\1n ", text)
