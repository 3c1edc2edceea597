"""An audit's score table, laid out for the rules."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.records import Metric, SuiteInfo
from evenhand.stats.rules import Evidence
from evenhand.stats.sequential import ROUND, UNASKED, as_far_as_asked
from evenhand.stats.slicing import cluster_codes, slices_by_cuts, slices_by_group


def row_values(table: pl.DataFrame, metric: str) -> pl.Series:
    """What each row alone scores, where the metric is a ratio of sums too."""
    value, of = table[metric].cast(pl.Float64), table.get_column(f"{metric}.of", default=None)
    if of is None or of.null_count() == table.height:
        return value
    return pl.select(pl.when((of > 0) | value.is_nan()).then(value / of)).to_series()


def evidence_in(table: pl.DataFrame, suites: Sequence[SuiteInfo], metrics: Sequence[Metric]) -> Iterator[Evidence]:
    """Yields the rows, slices and metrics of each part of each suite."""
    has_baseline = (table["role"] == "baseline").any()
    for suite in suites:
        of_suite = [metric for metric in metrics if metric.suite == suite.name]
        for kind, part in dict.fromkeys((metric.kind_of_item, metric.part) for metric in of_suite):
            model, baseline, unasked = (
                _rows(table, suite=suite.name, kind=kind, part=part, role=role)
                for role in ("model", "baseline", UNASKED)
            )
            planned = pl.concat([model, unasked])
            if planned.height:
                clusters, cuts = cluster_codes(planned["cluster"]), suite.cuts_of(part)
                slices = slices_by_cuts(planned, cuts, clusters)
                if suite.matched or not cuts:
                    slices[1:1] = slices_by_group(planned, suite.axes, matched=suite.matched)[1:]
                if ROUND in table:
                    slices = as_far_as_asked(slices, planned[ROUND].to_numpy(), model.height)
                yield Evidence(
                    metrics=[metric for metric in of_suite if (metric.kind_of_item, metric.part) == (kind, part)],
                    slices=slices,
                    clusters=clusters[: model.height],
                    model=model,
                    baseline=baseline if has_baseline else None,
                    planned=planned if ROUND in table else None,
                )


def _rows(table: pl.DataFrame, **values: str) -> pl.DataFrame:
    """Selects the rows with these values, without a copy where they lie together."""
    places = table.select(pl.arg_where(pl.all_horizontal(pl.col(k) == v for k, v in values.items()))).to_series()
    if len(places) and places[-1] - places[0] + 1 == len(places):
        return table.slice(places[0], len(places))
    return table[places]
