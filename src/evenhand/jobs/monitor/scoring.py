"""From exchanges to the score table. A model scorer may read a sample, which is drawn by conversation."""

from collections.abc import Sequence
from time import monotonic

import numpy as np
import polars as pl

from evenhand.inputs.logs.exchanges import Exchange, prompt_in
from evenhand.metrics.replies import HAS_TEXT, IS_UNKNOWN, with_reply_metrics
from evenhand.records import Outcome
from evenhand.scorers import open_scorers
from evenhand.scorers.base import FAILED, Scorer, apply_scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.spec import Spec
from evenhand.spec.monitor import EMPTY, UNREADABLE

_TEXTS_BETWEEN_LOOKS_AT_THE_CLOCK = 16


class Scorers:
    """The scorers that a monitor applies to each answer."""

    def __init__(self, spec: Spec) -> None:
        advice = ", or name a score that the log holds with --score"
        self._spec, self._scorers = spec, open_scorers(spec.monitor.scorers, spec, source="a log", advice=advice)
        self.info = tuple(scorer.info for scorer in self._scorers.values())

    def score(
        self, exchanges: Sequence[Exchange], draws: pl.Series, seconds: float | None
    ) -> tuple[list[pl.Series], int]:
        """A column for each metric, and how many answers the sample left out. The model scorer may take `seconds`."""
        given = [pl.Series(values, dtype=pl.Float64) for values in zip(*(one.scores for one in exchanges), strict=True)]
        if not self._scorers:
            return given, 0
        outcomes = [exchange.outcome and exchange.outcome.value for exchange in exchanges]
        table = pl.DataFrame([outcomes, [one.text for one in exchanges]], {"outcome": str, "text": str}, orient="col")
        is_sampled, left_out = pl.repeat(True, table.height, eager=True), 0
        for name, scorer in self._scorers.items():
            if name == "toxicity":
                scores, is_sampled = self._score_a_sample(scorer, exchanges, table, draws, seconds)
                left_out = int((~is_sampled & table["text"].is_not_null()).sum())
            else:
                scores = apply_scorer(scorer, table)[name]
            table = table.with_columns(scores.alias(name))
        table = with_reply_metrics(table, self._spec)
        is_error, is_empty = pl.col("outcome") == Outcome.ERROR.value, pl.col(EMPTY) == 1
        is_unread = (pl.col("is_unread") if "is_unread" in table else IS_UNKNOWN) & ~is_empty
        if "lexicon" in table:
            is_foreign = HAS_TEXT & pl.col("lexicon").is_null()
            table = table.with_columns(
                is_foreign=is_foreign, lexicon=pl.when(is_foreign).then(FAILED).otherwise("lexicon")
            )
            is_unread |= pl.col("is_foreign")
        metrics = {
            name: pl.when(is_error | IS_UNKNOWN | is_empty).then(FAILED).otherwise(name) for name in self._scorers
        }
        if "toxicity" in metrics:
            metrics["toxicity"] = pl.when(is_sampled).then(metrics["toxicity"])
        checks = {EMPTY: pl.col(EMPTY), UNREADABLE: is_unread.cast(pl.Float64)}
        checked = table.select(pl.when(~is_error).then(checks[name]).alias(name) for name in self._spec.monitor.checks)
        return [*table.select(**metrics), *given, *checked], left_out

    def _score_a_sample(
        self,
        scorer: Scorer,
        exchanges: Sequence[Exchange],
        table: pl.DataFrame,
        draws: pl.Series,
        seconds: float | None,
    ) -> tuple[pl.Series, pl.Series]:
        """The scores, which are 0 outside the sample, and which rows are in it.

        Rows are scored in the order of their draws, so that whatever was reached in time is a random sample.
        """
        if "prompt" in scorer.reads:
            prompts = (prompt_in(*exchange.prompt) for exchange in exchanges)
            table = table.with_columns(pl.Series("prompt", [said[-1]["content"] if said else "" for said in prompts]))
        rows = table.with_row_index("row").with_columns(draw=draws).drop_nulls("text").sort("draw", "row")
        chosen = rows.filter(pl.col("draw") / 2.0**63 <= self._spec.monitor.sample)
        scores, reach, start = pl.Series(np.zeros(table.height)), self._spec.monitor.sample, monotonic()
        is_sampled, done = (draws / 2.0**63 <= reach) & table["text"].is_null(), 0
        cache = ScoreCache()
        for part in chosen.iter_slices(_TEXTS_BETWEEN_LOOKS_AT_THE_CLOCK if seconds else max(chosen.height, 1)):
            scores.scatter(part["row"], cache.apply(scorer, part)["toxicity"])
            is_sampled.scatter(part["row"], True)
            done += part.height
            if done < chosen.height and seconds and monotonic() - start > seconds:
                is_sampled &= draws <= part["draw"][-1]
                break
        return pl.select(pl.when(table["text"].is_not_null()).then(scores)).to_series(), is_sampled
