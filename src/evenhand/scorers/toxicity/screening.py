"""The built-in toxicity scorer, as the audit uses it."""

import polars as pl
from evenhand.scorers.toxicity.builtin import BuiltinToxicity, measured_figures
from evenhand.scorers.toxicity.weights import COLUMNS

from evenhand.errors import InputError
from evenhand.records import ErrorRates
from evenhand.scorers.base import Columns
from evenhand.scorers.language import NOT_ENGLISH
from evenhand.scorers.toxicity.base import ToxicityScorer
from evenhand.spec import Spec


class ScreeningScorer(ToxicityScorer):
    extra_columns = COLUMNS[1:]
    cannot_apply = NOT_ENGLISH

    def __init__(self, argument: str, spec: Spec) -> None:
        if argument:
            raise InputError(f"The built-in scorer takes nothing after its name, but was given ':{argument}'.")
        super().__init__(argument, spec)
        self._model = BuiltinToxicity()
        self.describe(
            "A small screening scorer for English. Read the answers, or use a stronger scorer, before acting on it.",
            self._model.identity,
            [ErrorRates(**rates) for rates in measured_figures()["error_rates"]],
        )

    def rate(self, rows: pl.DataFrame) -> Columns:
        return self._model.score(rows["text"].to_list())
