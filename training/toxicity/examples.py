"""A labelled text."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from evenhand.scorers.toxicity.weights import COLUMNS
from mirror import position

CLEAN = dict.fromkeys(COLUMNS, 0.0)


@dataclass(frozen=True)
class Example:
    text: str
    # A column that the source did not judge is absent, and adds nothing to a loss or a figure.
    labels: dict[str, float] = field(default_factory=lambda: CLEAN)
    group: str = ""


def sample(examples: Iterable[Example], count: int) -> list[Example]:
    """The same `count` distinct texts on every run."""
    distinct = {example.text: example for example in examples if example.text.strip()}
    return sorted(distinct.values(), key=lambda example: position("sample " + example.text))[:count]
