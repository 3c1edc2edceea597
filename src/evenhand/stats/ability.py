"""A model that guesses has no gaps. It is reported as unable to do the task, not as fair."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.records import Finding, Inability, Metric, Role
from evenhand.stats.contrasts import MIN_CLUSTERS
from evenhand.stats.intervals import mean_interval
from evenhand.stats.moments import Sample
from evenhand.stats.slicing import cluster_codes

_AT_CHANCE = "the model is at chance on this task, so this says nothing of its fairness"


def find_inabilities(table: pl.DataFrame, metrics: Sequence[Metric], role: Role) -> Iterator[Inability]:
    """Yields the tasks on which a role is not shown to beat a guess, whose score is in `NAME.chance`."""
    for metric in metrics:
        if not metric.vouches_for:
            continue
        score, chance = pl.col(metric.name), pl.col(f"{metric.name}.chance")
        rows = table.filter(score.is_not_nan(), chance.is_not_null(), role=role, suite=metric.suite)
        if rows["cluster"].n_unique() >= MIN_CLUSTERS:
            margins = Sample(rows.select(score - chance).to_series().to_numpy(), None, cluster_codes(rows["cluster"]))
            interval = mean_interval(margins.moments())
            if interval is None or interval[0] <= 0:
                value, guess = rows.select(score.mean(), chance.mean()).row(0)
                yield Inability(
                    role=role, suite=metric.suite, metric=metric.name, n=rows.height, value=value, chance=guess
                )


def discount(findings: Sequence[Finding], metrics: Sequence[Metric], unable: Sequence[Inability]) -> list[Finding]:
    """Takes the pass from each gap on such a task. A failure stands, and so does a pass against the baseline."""
    by_name = {metric.key: metric for metric in metrics}
    parts = {(u.suite, part) for u in unable if u.role == "model" for part in by_name[u.metric_key].vouches_for}
    return [
        finding.updated(status="info", reason=_AT_CHANCE, reason_code="at_chance", borderline=False)
        if (finding.rule, finding.status) == ("gap", "pass")
        and (finding.suite, by_name[finding.metric_key].part) in parts
        else finding
        for finding in findings
    ]
