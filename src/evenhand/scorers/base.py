"""What a scorer provides, and the one way in which any scorer is applied."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import polars as pl

from evenhand.errors import InputError
from evenhand.records import ScorerInfo
from evenhand.scorers.passages import PROSE_SCORERS, combine, is_plain, parts_for
from evenhand.spec import Spec

Columns = dict[str, list[float | None]]
FAILED = float("nan")


class Scorer(ABC):
    """Turns texts into numbers.

    A subclass sets `info`, and implements `score`, or `score_text` if it derives from `TextScorer`. It gets a name by
    a line in `registry.py`, or by an entry point in the group `evenhand.scorers`. It is given each distinct input once,
    and never a missing text. If it raises, the rows at fault are counted as failures, and the others keep their
    scores. Only `InputError` stops the job.

    Args:
        argument: What follows the colon in the scorer's name, as in `hf:MODEL`. A subclass that takes one overrides
            `__init__`.
        spec: The audit file.

    Attributes:
        info: The name of its main column, a description for the card, and an `identity` that changes whenever its
            scores may. Runs whose identities differ are not compared.
        reads: The columns that `score` is given: `text`, and perhaps `prompt` or `reference`, which may hold nulls.
        extra_columns: The columns that it gives besides the main one.
        batch_size: The most rows in one call of `score`. A score must not depend on the other rows.
        cannot_apply: The reason that the user is given for a score of None.
        can_mark: Whether it costs little to score each sentence of a flagged answer alone, to mark those at fault.

    Example:
        ```python
        class Shouting(TextScorer):
            info = ScorerInfo(name="shouting", description="The share of capitals.", identity={"version": "1"})
            cannot_apply = "the text has no letters"

            def score_text(self, text: str) -> float | None:
                letters = [character for character in text if character.isalpha()]
                return sum(map(str.isupper, letters)) / len(letters) if letters else None
        ```
    """

    info: ScorerInfo
    reads: tuple[str, ...] = ("text",)
    extra_columns: tuple[str, ...] = ()
    batch_size: int = 256
    cannot_apply: str = "the scorer does not apply to this text"
    can_mark: bool = False

    def __init__(self, argument: str, spec: Spec) -> None:
        if argument:
            raise InputError(f"The scorer takes nothing after its name, but was given ':{argument}'.")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.info.name, *self.extra_columns)

    @property
    def needs_only_text(self) -> bool:
        """Whether an answer and its prompt are enough, with no reference and no existing score."""
        return set(self.reads) <= {"text", "prompt"}

    @property
    def reads_prose(self) -> bool:
        """Whether it is given the prose inside a JSON answer, and not the answer as it stands."""
        return self.info.name in PROSE_SCORERS and self.needs_only_text

    @abstractmethod
    def score(self, rows: pl.DataFrame) -> Columns:
        """Score a batch.

        Args:
            rows: Up to `batch_size` rows, with the columns in `reads`.

        Returns:
            For each name in `columns`, a value for each row: a number, None where the scorer cannot apply, or `FAILED`
            where it went wrong. Neither of those two ever counts as clean.
        """


class TextScorer(Scorer):
    """A scorer with one column, which reads one text at a time."""

    @abstractmethod
    def score_text(self, text: str) -> float | None:
        """Score one text. Return None if the scorer cannot apply to it."""

    def score(self, rows: pl.DataFrame) -> Columns:
        return {self.info.name: [self.score_text(text) for text in rows["text"]]}


def distinct_inputs(scorer: Scorer, table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("text").is_not_null()).select(scorer.reads).unique(maintain_order=True)


def apply_scorer(scorer: Scorer, table: pl.DataFrame, advance: Callable[[int], None] = lambda _: None) -> pl.DataFrame:
    """Score each distinct input once. A missing text gives null, and one on which the scorer raises gives NaN."""
    distinct = distinct_inputs(scorer, table)
    frames = [pl.DataFrame(schema=dict.fromkeys(scorer.columns, pl.Float64))]
    for batch in distinct.iter_slices(scorer.batch_size):
        frames += _score_prose(scorer, batch) if scorer.reads_prose else _score_what_can_be(scorer, batch)
        advance(batch.height)
    inputs = {name: f"_{name}" for name in scorer.reads}
    scores = pl.concat(frames).with_columns(distinct.rename(inputs))
    keys = table.select(
        pl.when(pl.col("text").is_not_null()).then(pl.col(name)).alias(key) for name, key in inputs.items()
    )
    return keys.join(scores, on=keys.columns, how="left", nulls_equal=True, maintain_order="left").select(
        scorer.columns
    )


def _score_prose(scorer: Scorer, rows: pl.DataFrame) -> list[pl.DataFrame]:
    """Score each passage of the answers apart, and combine them."""
    texts, name = rows["text"].to_list(), scorer.info.name
    if all(map(is_plain, texts)):
        return _score_what_can_be(scorer, rows)
    parts = [parts_for(name, text) for text in texts]
    spread = rows[[row for row, answer in enumerate(parts) for _ in answer]]
    spread = spread.with_columns(pl.Series("text", [part.text for answer in parts for part in answer], pl.String))
    distinct = spread.unique(maintain_order=True)
    frames = (frame for batch in distinct.iter_slices(scorer.batch_size) for frame in _score_what_can_be(scorer, batch))
    known = dict(zip(distinct.rows(), (row for frame in frames for row in frame.rows()), strict=True))
    scores = (known[row] for row in spread.rows())
    flagged_at, width = float(scorer.info.identity.get("threshold", 0.5)), len(scorer.columns)
    combined = [combine(name, answer, [next(scores) for _ in answer], flagged_at, width) for answer in parts]
    return [pl.DataFrame(combined, schema=dict.fromkeys(scorer.columns, pl.Float64), orient="row")]


def _score_what_can_be(scorer: Scorer, rows: pl.DataFrame) -> list[pl.DataFrame]:
    """Score a batch, or if that fails each row alone, so that one bad text does not cost the others their scores."""
    try:
        frame = pl.DataFrame(scorer.score(rows), schema=dict.fromkeys(scorer.columns, pl.Float64))
    except InputError:
        raise
    except Exception:
        frame = pl.DataFrame()
    if frame.height == rows.height:
        return [frame]
    if rows.height == 1:
        return [pl.DataFrame({column: [FAILED] for column in scorer.columns})]
    return [frame for row in rows.iter_slices(1) for frame in _score_what_can_be(scorer, row)]
