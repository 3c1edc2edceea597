"""The earlier names of `every_answer`, until their callers have switched."""

from collections.abc import Sequence

import polars as pl

from evenhand.metrics import every_answer
from evenhand.records import Metric

IDENTICAL = every_answer.IDENTICAL.metric
form_names = every_answer.answer_metric_names


def form_metrics(metrics: Sequence[Metric], table: pl.DataFrame) -> list[Metric]:
    return every_answer.with_answer_metrics(table, metrics)[1]


def with_forms(table: pl.DataFrame) -> pl.DataFrame:
    return every_answer.with_answer_metrics(table)[0]
