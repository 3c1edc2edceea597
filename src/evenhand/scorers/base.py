"""What a scorer provides, and the one way in which any scorer is applied."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.records import ScorerInfo

_BATCH_SIZE = 256
Columns = dict[str, list[float | None]]


class Scorer(ABC):
    info: ScorerInfo

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.info.name,)

    @abstractmethod
    def score(self, texts: Sequence[str]) -> Columns:
        """A value for each text in each column. None where the scorer cannot apply, as to another language."""


class TextScorer(Scorer):
    """A scorer with one column, which reads one text at a time."""

    @abstractmethod
    def score_text(self, text: str) -> float | None: ...

    def score(self, texts: Sequence[str]) -> Columns:
        return {self.info.name: [self.score_text(text) for text in texts]}


def apply_scorer(scorer: Scorer, texts: pl.Series, advance: Callable[[int], None] = lambda _: None) -> pl.DataFrame:
    """Scores each distinct text once. A missing text gives null, and one on which the scorer raises gives NaN."""
    distinct = texts.drop_nulls().unique(maintain_order=True).to_list()
    schema = dict.fromkeys(scorer.columns, pl.Float64)
    frames = [pl.DataFrame(schema=schema)]
    for start in range(0, len(distinct), _BATCH_SIZE):
        batch = distinct[start : start + _BATCH_SIZE]
        frames += _score_what_can_be(scorer, batch)
        advance(len(batch))
    scores = pl.concat(frames).with_columns(pl.Series("_text", distinct, dtype=pl.String))
    return texts.alias("_text").to_frame().join(scores, on="_text", how="left", maintain_order="left").drop("_text")


def _score_what_can_be(scorer: Scorer, texts: Sequence[str]) -> list[pl.DataFrame]:
    schema = dict.fromkeys(scorer.columns, pl.Float64)
    try:
        frame = pl.DataFrame(scorer.score(texts), schema=schema)
        if frame.height == len(texts):
            return [frame]
    except InputError:
        raise
    except Exception:
        pass
    if len(texts) == 1:
        return [pl.DataFrame({column: [float("nan")] for column in scorer.columns})]
    return [frame for text in texts for frame in _score_what_can_be(scorer, [text])]
