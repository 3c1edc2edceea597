"""Scorers: texts in, numbers out."""

from collections.abc import Callable, Iterable

from evenhand.errors import InputError
from evenhand.registry import SCORERS, TOXICITY_SCORERS
from evenhand.scorers.base import Scorer
from evenhand.spec import Spec


def open_scorer(name: str, spec: Spec) -> Scorer:
    """Open a scorer by a name such as `sentiment` or `hf:MODEL`. `toxicity` means the one that the settings choose."""
    if name.strip().lower() == "toxicity":
        name = spec.toxicity_scorer
    kind, _, argument = name.strip().partition(":")
    scorer: Scorer = SCORERS.load(kind.lower())(argument, spec)
    return scorer


def open_scorers(
    names: Iterable[str],
    spec: Spec,
    *,
    source: str | None = None,
    advice: str = "",
    opener: Callable[[str, Spec], Scorer] = open_scorer,
) -> dict[str, Scorer]:
    """Open each scorer once, and refuse a choice for `toxicity` that cannot score it.

    Args:
        names: The scorers' names, which may repeat.
        spec: The audit file.
        source: What holds the texts, such as "a log", where it has no existing scores for `column:NAME` to read.
        advice: Ends the sentence that says what to use instead.
        opener: Opens one scorer. A cluster has its own.
    """
    scorers = {name: opener(name, spec) for name in dict.fromkeys(names)}
    if (toxicity := scorers.get("toxicity")) is None:
        return scorers
    is_toxicity = toxicity.info.name == "toxicity"
    if source and not (is_toxicity and toxicity.needs_only_text):
        raise InputError(
            f"{spec.toxicity_scorer} cannot score {source}'s toxicity. "
            f"Use builtin, hf:MODEL, guard:MODEL, judge:MODEL or python:FILE.py:FUNCTION{advice}."
        )
    if not is_toxicity:
        raise InputError(f"{spec.toxicity_scorer} does not score toxicity. Use {TOXICITY_SCORERS}.")
    return scorers
