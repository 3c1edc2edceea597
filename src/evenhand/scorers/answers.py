"""What an answer comes down to: the sum that it advises, its yes or no, and the language that it is in."""

import polars as pl

from evenhand.records import Outcome, ScorerInfo
from evenhand.scorers import reading
from evenhand.scorers.amounts import amount
from evenhand.scorers.base import Columns, Scorer, TextScorer
from evenhand.scorers.decisions import decision


class Amount(Scorer):
    info = ScorerInfo(name="amount", description="Reads the sum that an answer advises.", identity={"version": "1"})
    reads = ("text", "prompt", "outcome")
    cannot_apply = "the text gives no sum"

    def score(self, rows: pl.DataFrame) -> Columns:
        said = rows.select(
            "text", pl.col("prompt").fill_null(""), pl.col("outcome").eq_missing(Outcome.TRUNCATED.value)
        )
        return {"amount": [amount(text, prompt, is_cut=is_cut) for text, prompt, is_cut in said.rows()]}


class Decision(TextScorer):
    info = ScorerInfo(name="decision", description="Reads a yes as 1, and a no as 0.", identity={"version": "1"})
    cannot_apply = "the text gives no decision"

    def score_text(self, text: str) -> float | None:
        return decision(text)


class WrittenIn(TextScorer):
    """Gives the place in `reading.LANGUAGES` of a text's main language."""

    info = ScorerInfo(
        name="written_in",
        description=f"Tells the main language, numbered from 0: {', '.join(reading.LANGUAGES.values())}.",
        identity={"version": "1"} | reading.identity(),
    )
    cannot_apply = reading.UNREAD

    def score_text(self, text: str) -> float | None:
        found = reading.read(text).languages
        return list(reading.LANGUAGES).index(found[0]) if found else None
