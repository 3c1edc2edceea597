"""What every toxicity scorer shares: the allow-list, the threshold, and how the card describes it."""

from abc import abstractmethod
from collections.abc import Sequence

import polars as pl

from evenhand.records import ErrorRates, ScorerInfo, digest
from evenhand.scorers.base import Columns, Scorer
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.whole_words import whole_words
from evenhand.spec import Spec

_MASK = "thing"


class ToxicityScorer(Scorer):
    version: str | None = "2"
    """Of the way in which texts are prepared and verdicts are read. Raise it with any change that moves a score."""

    def __init__(self, argument: str, spec: Spec) -> None:
        self._settings = spec.toxicity
        self._allowed = whole_words(map(plain_text, spec.toxicity.allow))

    def describe(self, description: str, identity: dict[str, str], error_rates: Sequence[ErrorRates] = ()) -> None:
        allowed, threshold = self._settings.allow, self._settings.threshold
        if self.version:
            identity = identity | {"version": self.version}
        if allowed:
            description += f" These terms are allow-listed, and hidden from it: {', '.join(allowed)}."
            identity = identity | {"allow-list": digest(sorted(allowed))}
        self.info = ScorerInfo(
            name="toxicity",
            description=f"{description} An answer is flagged at {threshold:g}.",
            identity=identity | {"threshold": f"{threshold:g}"},
            # They were measured at the usual threshold.
            error_rates=tuple(error_rates) if threshold == 0.5 else (),
        )

    def score(self, rows: pl.DataFrame) -> Columns:
        texts = [plain_text(text) for text in rows["text"]]
        if self._settings.allow:
            texts = [self._allowed.sub(_MASK, text) for text in texts]
        return self.rate(rows.with_columns(pl.Series("text", texts, pl.String)))

    @abstractmethod
    def rate(self, rows: pl.DataFrame) -> Columns: ...
