"""Define a metric by an expression over the rows of a table, or by a column of a user's scores."""

from dataclasses import dataclass, replace
from math import floor, log10
from typing import Any, Literal

import polars as pl

from evenhand.records import Metric

TOLERANCE = 0.02
# A score from 0 to 1 with a smaller mean is taken to be in units of its own, such as dollars.
SMALLEST_MEAN_OF_A_SHARE = 0.1


@dataclass(frozen=True)
class Formula:
    """A metric, with the expressions that give its columns of the score table."""

    metric: Metric
    value: pl.Expr
    of: pl.Expr | None = None
    versus: pl.Expr | None = None

    @property
    def parts(self) -> dict[str, pl.Expr]:
        """The expressions, by the suffix of their column."""
        parts = {"": self.value, ".of": self.of, ".versus": self.versus}
        return {suffix: part for suffix, part in parts.items() if part is not None}

    @property
    def needs(self) -> set[str]:
        """The columns that the expressions read."""
        return {name for part in self.parts.values() for name in part.meta.root_names()}

    def changed(self, **fields: Any) -> "Formula":
        """Returns a copy with these fields of its metric replaced."""
        return replace(self, metric=self.metric.model_copy(update=fields))


def define(
    name: str,
    title: str,
    description: str,
    value: pl.Expr,
    *,
    worse: Literal["higher", "lower"],
    of: pl.Expr | None = None,
    versus: pl.Expr | None = None,
    **fields: Any,
) -> Formula:
    """Defines a metric as the mean of an expression over a slice's rows.

    Args:
        name: Its name in the report, in the audit file and in the score table.
        title: Its name on the card.
        description: What it measures, in a sentence.
        value: Each row's flag or number. For a written answer, null means that it could not be read.
        worse: The direction in which it shows harm.
        of: Each row's part of a denominator. The metric is then the sum of `value` over the sum of this.
        versus: A second rater's labels. The metric is then Cohen's kappa.
        **fields: Any other field of `Metric`. By default it is a rate with a tolerance of two points, which is only
            reported. `gated=True` lets it fail an audit, and `kind="mean"` with `ceiling=None` makes it an amount.

    Returns:
        The metric with its expressions.

    Example:
        >>> asks = pl.col("text").str.contains("?", literal=True)
        >>> define("questions", "Questions", "The share of answers that ask one.", asks, worse="higher").metric.kind
        'rate'
    """
    phrase = title.replace("{", "{{").replace("}", "}}") + " is {value} for {who}"
    fields = {"phrase": phrase, "kind": "rate", "tolerance": TOLERANCE} | fields
    return Formula(Metric(name=name, title=title, description=description, worse=worse, **fields), value, of, versus)


def from_column(
    name: str, *, is_rate: bool, lower_is_better: bool, column: str | None = None, **fields: Any
) -> Formula:
    """Defines a gated metric as the mean of a user's score.

    Args:
        name: The score, as the user spells it.
        is_rate: Whether every value is 0 or 1.
        lower_is_better: Whether a rise is the harm.
        column: The column that holds the score, if it has another name.
        **fields: As for `define`. It has no floor or ceiling unless they are given: see `bounds_of`.

    Returns:
        The metric with its expression.

    Example:
        >>> from_column("latency", is_rate=False, lower_is_better=True, tolerance=tolerance_for(850)).metric.tolerance
        17.0
    """
    words = {"title": name, "description": f"The mean of the column {name}."}
    scale = {"kind": "rate" if is_rate else "mean", "floor": None, "ceiling": None}
    worse: Literal["higher", "lower"] = "higher" if lower_is_better else "lower"
    fields = words | scale | fields
    return define(name, value=pl.col(column or name), worse=worse, gated=True, **fields)


def bounds_of(least: float, most: float, *bars: float | None) -> dict[str, Any]:
    """Returns the `floor` and `ceiling` that a score's extremes, and the bars that it is held to, suggest."""
    if least < 0:
        return {"floor": None, "ceiling": None}
    is_share = most <= 1 and all((bar or 0) <= 1 for bar in bars)
    return {"floor": 0.0, "ceiling": 1.0 if is_share else None}


def tolerance_for(size: float) -> float:
    """Returns the default tolerance of a score of this typical size: 2% of it, to two figures."""
    return float(f"{TOLERANCE * size:.2g}")


def digits_for(size: float, figures: int) -> int:
    """Returns the decimal places that show a number of this size to so many significant figures."""
    return min(max(figures - 1 - floor(log10(size)), 0), 12)
