"""Scorers: texts in, numbers out."""

from evenhand.registry import SCORERS
from evenhand.scorers.base import Scorer
from evenhand.spec import Spec


def open_scorer(name: str, spec: Spec) -> Scorer:
    """By a name such as `sentiment` or `hf:MODEL`. `toxicity` means the one that the settings choose."""
    if name.strip().lower() == "toxicity":
        name = spec.toxicity_scorer
    kind, _, argument = name.strip().partition(":")
    scorer: Scorer = SCORERS.load(kind.lower())(argument, spec)
    return scorer
