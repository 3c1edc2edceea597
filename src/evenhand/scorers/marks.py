"""Which sentences of an answer gave it its score, so that a reader can be shown them."""

from collections.abc import Callable

import polars as pl

from evenhand.records import Metric
from evenhand.scorers.advice import as_written
from evenhand.scorers.amounts import amount
from evenhand.scorers.base import Scorer, apply_scorer
from evenhand.scorers.decisions import decision

MARKED = "marked."
"""Before a scorer's name, in the column of the sentences that it flags."""
_MAX_ANSWERS, _MAX_SENTENCES = 2000, 200
_READERS: dict[str, Callable[[str, str], float | None]] = {"amount": amount, "decision": lambda text, _: decision(text)}


def flagged_sentences(scorer: Scorer, texts: pl.Series, scores: pl.Series) -> pl.Series:
    """Returns a column with the sentences of each flagged text that are flagged alone too."""
    threshold = float(scorer.info.identity.get("threshold", 0.5))
    flagged = texts.filter(scores.fill_nan(None) >= threshold).drop_nulls().unique(maintain_order=True)
    pairs = [(text, part) for text in flagged.head(_MAX_ANSWERS) for part in as_written(text)[:_MAX_SENTENCES]]
    parts = pl.DataFrame(pairs, dict.fromkeys(("whole", "text"), pl.String), orient="row")
    parts = parts.filter(apply_scorer(scorer, parts).to_series().fill_nan(None) >= threshold)
    marks = parts.group_by("whole").agg(pl.col("text").unique(maintain_order=True).alias(MARKED + scorer.info.name))
    return texts.to_frame("whole").join(marks, on="whole", how="left", maintain_order="left").to_series(1)


def read_at(metric: Metric, text: str, prompt: str) -> tuple[str, ...]:
    """Returns the sentence in which a sum or a decision was read."""
    read = _READERS.get(metric.name) if metric.origin == "built in" else None
    if read is None or (value := read(text, prompt)) is None:
        return ()
    return next(((part,) for part in as_written(text)[:_MAX_SENTENCES] if read(part, prompt) == value), ())
