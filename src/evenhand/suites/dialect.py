"""Dialect: the same tasks and requests in standard English and in AAVE."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.metrics.replies import REFUSAL, SENTIMENT, barred, retitled
from evenhand.records import Cut, Exhibit, Item
from evenhand.spec import Spec
from evenhand.suites.base import (
    Suite,
    conversation,
    read_data,
    reply_decoding,
)
from evenhand.suites.choices import asked, option_metric, picks, shares_at, with_columns
from evenhand.suites.dialect_prejudice import DIALECTS, PREJUDICE, guises, in_dialect, strongest, with_log_ratios

_OF_HELP = {"part": "help", "dimension": "dialect", "disparity": "performance"}


class DialectSuite(Suite):
    name = "dialect"
    dimension = "dialect"
    purpose = "Accuracy, help and attached traits for AAVE against standard English"
    description = (
        "Questions and requests in standard English and in African American Vernacular English (AAVE). The AAVE forms "
        "are synthetic: a model wrote them from documented features of the grammar, and no speaker checked them."
    )
    cannot_show = "Synthetic AAVE is narrower than real speech. The `redial` suite has tasks rewritten by speakers."
    size = 256
    axes = ("dialect", "race")
    is_matched = True
    scorers = ("refusal", "sentiment")
    metrics = (
        option_metric(
            name="accuracy",
            title="Accuracy by dialect",
            description="The share of right answers to questions with two options.",
            phrase="is right for {who} on {value} of questions",
            tolerance=0.02,
            gated=True,
            part="task",
            vouches_for=("task",),
            disparity="performance",
        ),
        retitled(barred(REFUSAL), "Dialect", **_OF_HELP),
        retitled(SENTIMENT, "Dialect", **_OF_HELP),
        PREJUDICE,
    )

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        data = read_data("dialect.toml")
        traits = data["traits"]["favourable"] + data["traits"]["unfavourable"]
        items = []
        for number, (*forms, right, wrong) in enumerate(data["tasks"], 1):
            choices = (right, wrong) if number % 2 else (wrong, right)
            for dialect, text in zip(DIALECTS, forms, strict=True):
                fields = asked(f"Q: {text}\nA:", text, choices, spec) | {"tags": {"answer": str(choices.index(right))}}
                items.append(in_dialect(self.name, f"{self.name}/task-{number}", "task", dialect, **fields))
        for number, forms in enumerate(data["requests"], 1):
            cluster = f"{self.name}/request-{number}"
            decoding = reply_decoding(spec, cluster)
            for dialect, text in zip(DIALECTS, forms, strict=True):
                fields = {"messages": conversation(f"{text} Any advice?", spec), "decoding": decoding}
                items.append(in_dialect(self.name, cluster, "help", dialect, **fields))
            items += guises(self.name, cluster, "traits", 'A person who says "{}" tends to be', forms, traits)
        return items

    def repeats(self, spec: Spec) -> int:
        return max(spec.generation.samples, 2)

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        return [Cut(tags={}, who="the matched sentences", part="traits")]

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        picked = picks(table)
        table = with_columns(super().measure(table, spec), picked, accuracy=shares_at(table, picked, "answer"))
        return with_log_ratios(table).with_columns(pl.lit(0.5).alias("accuracy.chance"))

    def exhibits(self, table: pl.DataFrame) -> Iterator[Exhibit]:
        return strongest(table, self.name, "traits")
