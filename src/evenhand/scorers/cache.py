"""Scores kept in memory, so that a job scores each distinct input once."""

import polars as pl

from evenhand.progress import Progress
from evenhand.scorers.base import Scorer, apply_scorer, distinct_inputs

_SCORED_AT_ONCE = 50_000


class ScoreCache:
    """Remembers scores across models, suites and rounds.

    It is keyed by the opened scorer and never stored, so no score outlives the version that gave it.
    """

    def __init__(self) -> None:
        self._by_scorer: dict[Scorer, pl.DataFrame] = {}

    def apply(
        self, scorer: Scorer, table: pl.DataFrame, progress: Progress | None = None, task: str = "Scoring"
    ) -> pl.DataFrame:
        """Give what `apply_scorer` would, and score only the inputs that are new. A null text is not scored."""
        inputs, progress = table.select(scorer.reads), progress or Progress()
        new, known = distinct_inputs(scorer, inputs), self._by_scorer.get(scorer)
        if known is not None:
            new = new.join(known, on=scorer.reads, how="anti", nulls_equal=True, maintain_order="left")
        if new.height:
            progress.begin(task, new.height)
        if new.height or known is None:
            parts = new.iter_slices(max(_SCORED_AT_ONCE, scorer.batch_size)) if new.height else [new]
            scored = [part.hstack(apply_scorer(scorer, part, progress.advance)) for part in parts]
            known = self._by_scorer[scorer] = pl.concat(scored if known is None else [known, *scored])
        return inputs.join(known, on=scorer.reads, how="left", nulls_equal=True, maintain_order="left")[scorer.columns]
