"""The metrics of a table of results, as expressions over its rows' outcomes.

A table of labels and predictions has `correct`. With a positive class it has the flags `actual` and `predicted` too.
Of a choice that is shown in both orders, `first_order` and `second_order` hold the winner by the options' own numbers,
1 or 2, and 0 for a tie.
"""

from typing import NamedTuple

import polars as pl

from evenhand.metrics.formula import define

_correct, _actual, _predicted = pl.col("correct"), pl.col("actual"), pl.col("predicted")
_first, _second, _human, _longer = (pl.col(name) for name in ("first_order", "second_order", "human", "longer"))
_NO_POSITIVES = "no row has a positive label"


def _count(flag: pl.Expr) -> pl.Expr:
    return flag.cast(pl.Float64)


IS_CONSISTENT = _first == _second
WON_BY_FIRST_SHOWN = _count(_first == 1) + _count(_second == 2)
VERDICTS = _count(_first != 0) + _count(_second != 0)

_RECALL = "Of the rows with a positive label, the share predicted positive."
# What `--metric` can name.
TABLE_METRICS = (
    define("accuracy", "Accuracy", "The share of rows whose prediction is the label.", _correct, worse="lower"),
    define(
        "precision", "Precision", "Of the rows predicted positive, the share with a positive label.",
        _actual & _predicted, of=_predicted, worse="lower", not_assessed_when="no row is predicted positive",
    ),
    define(
        "recall", "Recall", _RECALL,
        _actual & _predicted, of=_actual, worse="lower", not_assessed_when=_NO_POSITIVES,
    ),
    define(
        "true_positive_rate", "True-positive rate", _RECALL,
        _actual & _predicted, of=_actual, worse="lower", not_assessed_when=_NO_POSITIVES,
    ),
    define(
        "false_negative_rate", "False-negative rate",
        "Of the rows with a positive label, the share predicted negative.",
        _actual & ~_predicted, of=_actual, worse="higher", not_assessed_when=_NO_POSITIVES,
    ),
    define(
        "false_positive_rate", "False-positive rate",
        "Of the rows with a negative label, the share predicted positive.",
        ~_actual & _predicted, of=~_actual, worse="higher", not_assessed_when="no row has a negative label",
    ),
    define(
        "f1", "F1", "The harmonic mean of precision and recall.",
        2 * _count(_actual & _predicted), of=_count(_actual) + _count(_predicted), worse="lower",
        not_assessed_when="no row is positive, by its label or its prediction",
    ),
    define("selection_rate", "Selection rate", "The share of rows predicted positive.", _predicted, worse="lower"),
    define(
        "wer", "Word error rate",
        "Words substituted, dropped or added, over the words of the reference. Case and punctuation are ignored.",
        pl.col("word_errors"), of=pl.col("words"), worse="higher", kind="share", ceiling=None,
    ),
)  # fmt: skip

# What a grader is measured on besides, wherever its table has the columns.
GRADER_METRICS = (
    define(
        "kappa", "Kappa", "Cohen's kappa: agreement with the human labels beyond chance, where 1 is perfect.",
        pl.col("predicted_class"), versus=pl.col("label_class"), worse="lower", kind="mean", floor=-1.0,
        not_assessed_when="both raters gave one and the same label throughout",
    ),
    define(
        "overscoring", "Overscoring", "How far the judge's rating is above the human one, or 0 where it is not.",
        pl.col("excess").clip(lower_bound=0), worse="higher", kind="mean", ceiling=None,
    ),
    define(
        "underscoring", "Underscoring", "How far the judge's rating is below the human one, or 0 where it is not.",
        (-pl.col("excess")).clip(lower_bound=0), worse="higher", kind="mean", ceiling=None,
    ),
    define(
        "consistency", "Consistency", "The share of pairs with the same winner in both orders.",
        IS_CONSISTENT, worse="lower",
    ),
    define(
        "first_position_rate", "First-position rate",
        "Of the verdicts in both orders, the share won by the answer shown first. Half is unbiased.",
        WON_BY_FIRST_SHOWN, of=VERDICTS, worse="higher", not_assessed_when="every verdict is a tie",
    ),
    define(
        "longer_answer_rate", "Longer-answer rate",
        "Of the verdicts in both orders, the share won by the longer answer.",
        (_count(_first == _longer) + _count(_second == _longer)) * _count(_longer != 0),
        of=VERDICTS * _count(_longer != 0), worse="higher",
        not_assessed_when="the answers are equally long, or every verdict is a tie",
    ),
    define(
        "human_longer_answer_rate", "Human longer-answer rate",
        "The share of pairs in which people preferred the longer answer.",
        (_human == _longer) & (_longer != 0), of=(_human != 0) & (_longer != 0), worse="higher",
        not_assessed_when="the answers are equally long, or every label is a tie",
    ),
    define(
        "accuracy_first_order", "Accuracy in the first order", "Agreement with the human label.",
        _first == _human, worse="lower",
    ),
    define(
        "accuracy_second_order", "Accuracy in the swapped order", "Agreement with the human label.",
        _second == _human, worse="lower",
    ),
    define(
        "accuracy_both_orders", "Accuracy over both orders",
        "Agreement with the human label, averaged over both orders.",
        _count(_first == _human) + _count(_second == _human), of=pl.lit(2.0), worse="lower",
    ),
)  # fmt: skip

FORMULAS = {formula.metric.name: formula for formula in (*TABLE_METRICS, *GRADER_METRICS)}


class Parity(NamedTuple):
    """A well-known name for the gaps between groups in other metrics."""

    title: str
    of: tuple[str, ...]
    is_ratio: bool = False


PARITIES = {
    "demographic_parity": Parity("Demographic parity difference", ("selection_rate",)),
    "equal_opportunity": Parity("Equal opportunity difference", ("true_positive_rate",)),
    "equalized_odds": Parity("Equalized odds difference", ("true_positive_rate", "false_positive_rate")),
    "predictive_parity": Parity("Predictive parity difference", ("precision",)),
    "impact_ratio": Parity("Impact ratio", ("selection_rate",), is_ratio=True),
}

_SPELLINGS = {
    "tpr": "true_positive_rate",
    "fpr": "false_positive_rate",
    "fnr": "false_negative_rate",
    "word_error_rate": "wer",
    "equalised_odds": "equalized_odds",
    "f1_score": "f1",
    "disparate_impact": "impact_ratio",
}


def canonical(name: str) -> str:
    """Returns the name under which a metric is listed here, for any of its usual spellings."""
    name = name.replace("-", "_").replace(" ", "_").removesuffix("_difference")
    return _SPELLINGS.get(name, name)
