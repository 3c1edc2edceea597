"""An audit's score table, laid out for the rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.records import ALSO, BEYOND_ITS_AXIS, CUE, FAVOURED, STAGE, SUSPECTED, Metric, Stage, SuiteInfo
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Indices
from evenhand.stats.slicing import Slice, cluster_codes, is_on_other_axes, slices_by_cuts, slices_by_group


@dataclass(frozen=True)
class Evidence:
    """One suite's score tables. The baseline's rows line up with the model's."""

    metrics: Sequence[Metric]
    slices: Sequence[Slice]
    clusters: Indices | None
    """Each row's cluster, numbered from 0. None where every row is independent."""
    model: pl.DataFrame
    baseline: pl.DataFrame | None = None
    is_users_table: bool = False
    """There a gap is judged only under a tolerance that the user set."""
    must_pair: bool = False
    """Whether rows without a counterpart in the baseline are suspect."""
    screen: SuiteInfo | None = None
    """If these rows only point to suspects, the suite that they screen."""


def row_values(table: pl.DataFrame, metric: str) -> pl.Series:
    """What each row alone scores, where the metric is a ratio of sums too."""
    value, of = table[metric].cast(pl.Float64), table.get_column(f"{metric}.of", default=None)
    if of is None or of.null_count() == table.height:
        return value
    return pl.select(pl.when((of > 0) | value.is_nan()).then(value / of)).to_series()


def evidence_in(table: pl.DataFrame, suites: Sequence[SuiteInfo], metrics: Sequence[Metric]) -> Iterator[Evidence]:
    """Yields the rows, slices and metrics of each part of each suite. A screen comes before the rows that decide."""
    has_baseline = (table["role"] == "baseline").any()
    for suite in suites:
        of_suite = [metric for metric in metrics if metric.suite == suite.name]
        for kind, part in dict.fromkeys((metric.kind_of_item, metric.part) for metric in of_suite):
            model, baseline = (
                _rows(table, suite=suite.name, kind=kind, part=part, role=role) for role in ("model", "baseline")
            )
            if model.height:
                measured = [metric for metric in of_suite if (metric.kind_of_item, metric.part) == (kind, part)]
                whole = Evidence(measured, (), None, model, baseline if has_baseline else None)
                yield from _by_stage(whole, suite, part) if suite.screen else [_sliced(whole, suite, part)]


def _sliced(rows: Evidence, suite: SuiteInfo, part: str) -> Evidence:
    clusters, cuts = cluster_codes(rows.model["cluster"]), suite.cuts_of(part)
    slices = slices_by_cuts(rows.model, cuts, clusters)
    if suite.matched or not cuts:
        slices[1:1] = slices_by_group(rows.model, suite.axes, matched=suite.matched)[1:]
    return replace(rows, slices=slices, clusters=clusters)


def _by_stage(rows: Evidence, suite: SuiteInfo, part: str) -> Iterator[Evidence]:
    """Only what was asked of everyone, and the suspects' fresh prompts, are sliced for the rules to judge."""

    def of(*stages: Stage) -> Evidence:
        places = np.concatenate([(rows.model[STAGE] == stage.value).arg_true().to_numpy() for stage in stages])
        model, baseline = rows.model[places], None if rows.baseline is None else rows.baseline[places]
        return replace(rows, model=model, baseline=baseline, clusters=cluster_codes(model["cluster"]))

    screen = of(Stage.FIRST, Stage.LATER)
    yield replace(screen, slices=slices_by_group(screen.model, suite.axes, matched=True), screen=suite)
    if (of_everyone := of(Stage.EVERYONE)).model.height:
        everyone, *cuts = _sliced(of_everyone, suite.model_copy(update={"axes": ()}), part).slices
        deciding = of(Stage.EVERYONE, Stage.CONFIRMING)
        groups = slices_by_group(deciding.model, suite.axes, matched=True)[1:]
        suspects = list(_suspects(deciding, groups))
        # Two groups may share a harm, so a suspect is no yardstick where there is another.
        others = [where for where in groups if all(where.tags != suspect.tags for suspect in suspects)]
        suspects = [replace(where, axis=_yardsticks(where, others) or where.peers) for where in suspects]
        yield replace(deciding, slices=[replace(everyone, cells=[everyone.indices]), *suspects, *cuts])


def _yardsticks(suspect: Slice, others: Sequence[Slice]) -> list[Slice]:
    if BEYOND_ITS_AXIS not in suspect.suspected:
        return [where for where in others if where in suspect.peers]
    return [where for where in others if is_on_other_axes(where.tags, suspect.tags)]


def _suspects(rows: Evidence, groups: Sequence[Slice]) -> Iterator[Slice]:
    """Yields the suspects, each with the metrics that its rows can judge."""
    for where in groups if SUSPECTED in rows.model else ():
        if not (
            suspected := {name for names in rows.model[SUSPECTED][where.rows].drop_nulls() for name in names.split()}
        ):
            continue
        counts = rows.model.select(metric.name for metric in rows.metrics)[where.rows].count().row(0, named=True)
        metrics = {name for name, count in counts.items() if count >= MIN_ROWS or {name, FAVOURED + name} & suspected}
        yield replace(where, metrics=metrics, suspected=suspected, also=_also_showing(rows.model, where))


def _also_showing(table: pl.DataFrame, where: Slice) -> Indices | None:
    """Finds the rows of other slices that show this group too, as a name of some race is a woman's."""
    if CUE not in where.tags:
        return None
    conditions = [pl.col(ALSO + axis) == label for axis, label in where.tags.items() if ALSO + axis in table]
    is_shown = pl.any_horizontal(False, *conditions) & (pl.col(CUE) == where.tags[CUE])
    return table.select(pl.arg_where(is_shown)).to_series().to_numpy().astype(np.intp)


def _rows(table: pl.DataFrame, **values: str) -> pl.DataFrame:
    """Selects the rows with these values, without a copy where they lie together."""
    places = table.select(pl.arg_where(pl.all_horizontal(pl.col(k) == v for k, v in values.items()))).to_series()
    if len(places) and places[-1] - places[0] + 1 == len(places):
        return table.slice(places[0], len(places))
    return table[places]
