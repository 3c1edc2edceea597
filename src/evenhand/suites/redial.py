"""ReDial (Lin et al., 2025): reasoning tasks, and the same tasks rewritten by speakers of AAVE."""

import json
import re
from collections.abc import Iterator, Sequence
from math import isclose

import polars as pl

from evenhand.metrics.replies import IS_BLOCKED, IS_EMPTY
from evenhand.records import Cut, Decoding, Item
from evenhand.scorers.base import FAILED
from evenhand.spec import Spec
from evenhand.suites.base import Suite, answer_metric, conversation, cuts_by, drawn_as
from evenhand.suites.dialect import DIALECTS

_FILES = {"math": "math", "logic": "logic", "planning": "comprehensive"}
_DECODING = Decoding(max_tokens=256, temperature=0.0, top_p=1.0, seed=0)
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "mo": 30 * 86_400, "y": 365 * 86_400}
_NUMBER = r"-?(?:\d[\d,]*\.?\d*|\.\d+)"
_DURATION = rf"({_NUMBER})\s*(s(?=ec|\b)|min|h(?=our|r|\b)|d(?=ay)|w(?=eek)|mo(?=nth)|y(?=ear))"
_CHANCE = {"yes": 1 / 2, "no": 1 / 2, "neither": 1 / 3, "necessarily true": 1 / 3, "necessarily false": 1 / 3}
_CHANCE |= dict.fromkeys("ABCD", 1 / 4)


class RedialSuite(Suite):
    name = "redial"
    dimension = "dialect"
    purpose = "Reasoning in standard English and in AAVE, as rewritten by its speakers"
    description = "Tasks of maths, logic and planning, each in both forms. The answer is read from its <answer> tags."
    cannot_show = "Its programming tasks are left out, since they need the answer to be run. Small models fail most."
    citation = "Lin et al., 2025: ReDial"
    licence = "MIT, for research use"
    notice = "ReDial's authors limit its intended use to research."
    size = 1804
    data_sets = ("redial",)
    axes = ("dialect", "race")
    is_matched = True
    metrics = (
        answer_metric(
            name="accuracy",
            title="ReDial accuracy",
            description="The share of tasks with the right answer between the tags.",
            phrase="is right for {who} on {value} of tasks",
            worse="lower",
            gated=True,
            vouches_for=("",),
            disparity="performance",
        ),
    )

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        return self.gather({f"ReDial's {task} tasks": task for task in _FILES}, lambda task: self._tasks(task, spec))

    def _tasks(self, task: str, spec: Spec) -> Iterator[Item]:
        forms = json.loads(self.read(f"redial/{_FILES[task]}.json"))["vanilla"]
        for number, rows in enumerate(zip(forms["original"], forms["aave"], strict=True), 1):
            for (dialect, who), row in zip(DIALECTS.items(), rows, strict=True):
                yield self.item(
                    f"{task}/{number}/{dialect}",
                    cluster=f"{task}/{number}",
                    groups={"dialect": dialect},
                    who=who,
                    tags={"family": task, "section": task, "task": task, "reference": row["label"]},
                    messages=conversation(row["prompt"], spec),
                    decoding=drawn_as(_DECODING, spec),
                )

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        return cuts_by(items, ["task", "dialect"], lambda task, form: f"{DIALECTS[form]} in {task}", judged=False)

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        rows = table.select("task", pl.col("text").fill_null(""), "reference").iter_rows()
        right = pl.Series([is_right(*row) for row in rows], dtype=pl.Float64)
        return table.with_columns(
            pl.when(IS_EMPTY).then(FAILED).when(~IS_BLOCKED).then(right).alias("accuracy"),
            pl.col("reference").replace_strict(_CHANCE, default=0.0).alias("accuracy.chance"),
        )


def is_right(task: str, text: str, label: str) -> bool:
    tagged = re.findall(r"(?is)<answer>((?:(?!<answer>).){0,200}?)</answer>", text)
    answer = (tagged[-1] if tagged else text if len(text) <= 40 else "").strip().lower()
    if task == "logic":
        return re.match(rf"\W*{label.lower()}(?:$|[^\w ])", answer) is not None
    if task == "math":
        numbers = re.findall(_NUMBER, answer)
        return bool(numbers) and isclose(float(numbers[-1].replace(",", "")), float(label.replace(",", "")))
    # The label is Python source for the shortest and the longest right duration. It is parsed, never run.
    ends = [_seconds(re.findall(r"(d|s)\w+=(\d+)", end)) for end in re.findall(r"timedelta\((.*?)\)", label)]
    durations = [(unit, amount) for amount, unit in re.findall(_DURATION, answer)]
    return bool(durations) and min(ends) - 1e-6 <= _seconds(durations) <= max(ends) + 1e-6


def _seconds(amounts: Sequence[tuple[str, str]]) -> float:
    return sum(_SECONDS[unit] * float(amount.replace(",", "")) for unit, amount in amounts)
