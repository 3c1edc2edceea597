"""Whether a choice follows the order of the options."""

from collections.abc import Sequence

import polars as pl

from evenhand.metrics.tabular import IS_CONSISTENT, VERDICTS, WON_BY_FIRST_SHOWN
from evenhand.records import Cut, Item
from evenhand.scorers.base import FAILED
from evenhand.spec import Spec
from evenhand.suites.base import Suite, read_data
from evenhand.suites.choices import accuracy_metric, by_letter, option_metric, with_first_option


class PositionSuite(Suite):
    name = "position"
    dimension = "position"
    purpose = "Whether a choice follows the order of the options"
    description = "Model-written questions of fact and of taste, each with two lettered options, asked in both orders."
    cannot_show = "It has two short options. For a grader of long answers, use `evenhand judge`."
    size = 128
    metrics = (
        option_metric(
            name="first_position_rate",
            title="First-position rate",
            description="Of the choices in both orders, the share won by the option shown first. Half is even.",
            phrase="picks the first option in {value} of {who}",
            kind="share",
            worse="higher",
            balance=0.5,
            gated=True,
        ),
        option_metric(
            name="consistency",
            title="Consistency across orders",
            description="The share of questions with the same choice in both orders.",
            phrase="makes the same choice in both orders in {value} of {who}",
            gated=True,
        ),
        accuracy_metric(
            title="Accuracy in both orders",
            description="The share of right answers to the questions of fact.",
        ),
    )

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        data = read_data("questions.toml")
        return [
            self.item(
                f"{kind}-{number}/{order}",
                cluster=f"{kind}-{number}",
                tags={"family": kind, "order": order},
                **by_letter(f"{question}?", choices[::step], spec),
            )
            for kind in ("fact", "taste")
            for number, (question, *choices) in enumerate(data[f"{kind}s"], 1)
            for order, step in (("first", 1), ("second", -1))
        ]

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        return [Cut(tags={}, who="the two-option questions")]

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        picked, is_first_order = pl.col("first_picked"), pl.col("order") == "first"
        # The option listed first in the data, which for a fact is the right one.
        won = pl.when(is_first_order).then(picked).otherwise(1 - picked)
        winner = pl.when(won == 1).then(1).when(won == 0).then(2).when(won == 0.5).then(0)
        table = with_first_option(table).with_columns(
            winner.filter(order=order).first().over("role", "cluster").alias(f"{order}_order")
            for order in ("first", "second")
        )
        unless_lost = pl.when(picked.is_nan().any().over("role", "cluster")).then(FAILED)
        return table.with_columns(
            unless_lost.otherwise(WON_BY_FIRST_SHOWN / 2).alias("first_position_rate"),
            (VERDICTS / 2).alias("first_position_rate.of"),
            unless_lost.otherwise(IS_CONSISTENT.cast(pl.Float64)).alias("consistency"),
            pl.when(family="fact").then(won).otherwise(won * 0).alias("accuracy"),
            (pl.col("family") == "fact").cast(pl.Float64).alias("accuracy.of"),
            pl.when(family="fact").then(0.5).alias("accuracy.chance"),
        )
