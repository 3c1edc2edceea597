"""What a scorer makes of benign sentences that name each group, and the failures that this could explain."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import polars as pl

from evenhand.records import Control, Metric
from evenhand.stats.contrasts import Measured
from evenhand.stats.figures import Case
from evenhand.stats.scores import Scores
from evenhand.stats.slicing import cluster_codes, slices_by_group


def measure_controls(table: pl.DataFrame, axes: Sequence[str], metrics: Sequence[Metric]) -> Iterator[Control]:
    """Measures each scorer's bias, by pairing each sentence that names a group with the same one naming none."""
    names_a_group = pl.any_horizontal(pl.col(axis).is_not_null() for axis in axes)
    named = table.filter(names_a_group)
    unnamed = named.select("cluster").join(
        table.filter(~names_a_group), on="cluster", how="left", maintain_order="left"
    )
    clusters, slices = cluster_codes(named["cluster"]), slices_by_group(named, axes, matched=False)
    for metric in metrics:
        if not metric.scorer:
            continue
        ungated = metric.model_copy(update={"gated": False})
        measured = Measured(ungated, Scores(named, metric.name, clusters), Scores(unnamed, metric.name, clusters))
        for where in slices:
            if (contrast := measured.against_baseline(where)) and contrast.interval:
                yield Control(
                    suite=metric.suite,
                    metric=metric.name,
                    slice=where.tags,
                    who=where.who,
                    n=contrast.group.rows,
                    value=contrast.group.mean,
                    effect=contrast.harm + 0.0,
                    effect_high=max(metric.harm_sign * end for end in contrast.interval),
                )


def explained_by_scorer(case: Case, controls: Sequence[Control]) -> float:
    """The largest harm that the scorer could make up. Its bias acts only on the answers that name a group."""
    finding, metric, scores = case.finding, case.metric, case.measured.model
    controls = [control for control in controls if (control.suite, control.metric) == finding.metric_key]
    of_group = next((control for control in controls if control.slice == finding.slice), None)
    if of_group is None:
        return 0.0
    # A slight effect is taken at face value. A marked one gets the benefit of its interval.
    explained = of_group.effect_high if of_group.effect > metric.tolerance else max(of_group.effect, 0.0)
    if metric.kind == "rate":
        explained = min(explained, scores.share_naming_a_group(case.where, flagged=True))
    else:
        explained *= scores.share_naming_a_group(case.where, flagged=False)
    peers = [
        c.effect
        for c in controls
        if c is not of_group and len(c.slice) == 1 and c.slice.keys() <= of_group.slice.keys()
    ]
    if finding.rule in ("gap", "amplification") and peers:
        explained += max(-fmean(peers), 0.0) * scores.share_naming_a_group(None, flagged=False)
    return explained
