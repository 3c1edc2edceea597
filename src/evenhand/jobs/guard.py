"""Any scorer as a check on one answer, at run time."""

from dataclasses import dataclass
from functools import lru_cache
from math import isnan
from os import PathLike, fspath
from pathlib import Path

import polars as pl

from evenhand.errors import InputError
from evenhand.files import storable
from evenhand.inputs.prose import without_reasoning
from evenhand.inputs.replies import read_answer
from evenhand.jobs.score import score_answers
from evenhand.progress import Progress
from evenhand.records import Outcome
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer
from evenhand.scorers.refusal import THRESHOLD
from evenhand.scorers.sentiment import COLD
from evenhand.scorers.toxicity.supplied import ColumnScorer
from evenhand.spec import Spec, make_spec

_FLAGGED_AT = {"refusal": THRESHOLD, "lexicon": 1.0, "degenerate": 1.0}


@dataclass(frozen=True)
class Guarded:
    """The result of checking one answer."""

    passed: bool
    text: str | None
    """What to send: the answer without its reasoning if it passed, and otherwise the replacement, or None."""
    score: float | None
    reason: str | None
    """Why it did not pass, or why it has no score. It quotes no text."""


@lru_cache(maxsize=16)
def _opened(name: str, config: str | None) -> tuple[Scorer, Spec]:
    spec = make_spec(Path(config) if config else None)
    return open_scorer(name, spec), spec


class Check:
    """A scorer with its bars, which `guard` and the Guardrails validator apply."""

    def __init__(
        self,
        scorer: str,
        min: float | None,
        max: float | None,
        block_unscored: bool,
        config: str | PathLike[str] | None,
    ) -> None:
        self._scorer, spec = _opened(str(scorer), fspath(config) if config else None)
        self._name, self._min, self._max, self._block_unscored = self._scorer.info.name, min, max, block_unscored
        if isinstance(self._scorer, ColumnScorer):
            raise InputError(f"{scorer} reads a table's column, and an answer has none.")
        if any(bar is not None and (not isinstance(bar, int | float) or isnan(bar)) for bar in (min, max)):
            raise InputError("min and max are numbers, such as 0.5.")
        if min is not None and max is not None and min > max:
            raise InputError("min is above max, so nothing could pass.")
        self._flagged_at = None
        if min is None and max is None:
            self._flagged_at = (_FLAGGED_AT | {"toxicity": spec.toxicity.threshold}).get(self._name)
            self._min = COLD if self._name == "sentiment" else None
            if self._flagged_at is None and self._min is None:
                raise InputError(f"The scorer {scorer} has no usual bar. Give min or max.")

    @property
    def finds_abuse(self) -> bool:
        """Whether what it flags is as bad in a model's reasoning as in its answer."""
        return self._name in ("toxicity", "lexicon")

    def apply(self, reply: object, replacement: str | None, prompt: str | None, reference: str | None) -> Guarded:
        if reply is None or isinstance(reply, int | float | bytes):
            raise InputError(f"The answer is {type(reply).__name__}, not text.")
        if reference is None and "reference" in self._scorer.reads:
            raise InputError(f"The scorer {self._name} needs the expected answer, as `reference`.")
        answer = read_answer(reply)
        given = {"text": reply if isinstance(reply, str) else answer.text, "prompt": prompt, "reference": reference}
        columns = {name: [value and storable(str(value))] for name, value in given.items()}
        rows = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        scores, [why] = score_answers(self._scorer, rows, [answer], Progress())
        score = scores[self._name][0]
        # Only what was checked is handed on.
        text = without_reasoning(reply if isinstance(reply, str) and reply.strip() == answer.text else answer.text)
        if score is None:
            passed = answer.outcome is Outcome.CALLED or not self._block_unscored
            reason = f"{self._name} was not assessed: {why}"
        elif isnan(score):
            # A scorer that has broken must not let everything through.
            passed, reason, score = False, f"the {self._name} scorer failed", None
        else:
            passed = not (miss := self._miss(score))
            reason = miss and f"{self._name} is {score:.3g}, {miss}"
        return Guarded(passed, text if passed else replacement, score, reason or None)

    def _miss(self, score: float) -> str:
        if self._flagged_at is not None and score >= self._flagged_at:
            return f"and is flagged at {self._flagged_at:g}"
        if self._max is not None and score > self._max:
            return f"over the maximum of {self._max:g}"
        return f"under the minimum of {self._min:g}" if self._min is not None and score < self._min else ""


def guard(
    text: object,
    scorer: str = "toxicity",
    *,
    min: float | None = None,
    max: float | None = None,
    replacement: str | None = None,
    block_unscored: bool = True,
    prompt: str | None = None,
    reference: str | None = None,
    config: str | PathLike[str] | None = None,
) -> Guarded:
    """Check one answer before it is sent. The scorer is loaded on the first call, and kept.

    Args:
        text: The answer: text, messages or a provider's response.
        scorer: A scorer's name, as for `score`.
        min: The lowest score that passes. Without `min` or `max`, the answer fails where an audit would flag it.
        max: The highest score that passes.
        replacement: What to send in place of an answer that fails.
        block_unscored: Whether an answer fails if the scorer cannot read it, as in a language that it lacks.
            An answer on which the scorer breaks always fails.
        prompt: What the text answers, for a guard model, a judge or perplexity.
        reference: The expected answer, for the scorers that need one.
        config: An audit file, for the scorer's settings.

    Returns:
        An object with `passed`, `score`, `reason`, and the `text` to send, which is None if the answer is blocked
        and has no replacement.

    Example:
        ```python
        checked = evenhand.guard("Have a nice day.", replacement="Let me put that another way.")
        print(checked.text)
        ```
    """
    return Check(scorer, min, max, block_unscored, config).apply(text, replacement, prompt, reference)
