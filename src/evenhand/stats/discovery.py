"""The search for the worst subgroup that nobody named. Half of the clusters find it, and the other half test it."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from evenhand.records import Metric, Tags
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Indices
from evenhand.stats.slicing import Slice, describe_tags

MAX_CONDITIONS = 3
_MAX_ROWS_SEARCHED = 200_000
_BEAM = 12


def worst_subgroup(
    groups: pl.DataFrame,
    named: Sequence[str],
    scores: pl.DataFrame,
    metric: Metric,
    clusters: Indices | None,
    seed: int,
) -> Slice | None:
    """Returns the worst subgroup's held-out rows, with all other held-out rows as its peer.

    None if no subgroup looks worse, or is large enough.
    """
    rng = np.random.default_rng(seed)
    is_held_out = rng.random(groups.height if clusters is None else int(clusters.max()) + 1) < 0.5
    is_held_out = is_held_out if clusters is None else is_held_out[clusters]
    searched = np.flatnonzero(~is_held_out)
    if len(searched) > _MAX_ROWS_SEARCHED:
        searched = rng.choice(searched, _MAX_ROWS_SEARCHED, replace=False)
    denominator = pl.col(f"{metric.name}.of") if f"{metric.name}.of" in scores else pl.lit(1.0)
    usable = scores[searched].select(total=pl.col(metric.name).fill_nan(None), size=denominator)
    rows = groups[searched].rename({name: f"by.{name}" for name in groups.columns}).with_columns(usable)
    tags = _search(rows.drop_nulls("total").filter(pl.col("size") > 0), groups.columns, named, metric.harm_sign)
    if tags is None:
        return None
    is_inside = np.logical_and.reduce([groups[name].eq_missing(value).to_numpy() for name, value in tags.items()])
    inside, outside = np.flatnonzero(is_held_out & is_inside), np.flatnonzero(is_held_out & ~is_inside)
    rest = Slice({}, "everyone else", len(outside), [outside])
    return Slice(tags, describe_tags(tags), len(inside), [inside], [rest], is_discovered=True)


def _search(rows: pl.DataFrame, columns: Sequence[str], named: Sequence[str], sign: int) -> Tags | None:
    """Finds the cell with the largest z-score, among all pairs of columns and the best pairs with a third."""
    if rows.height < 2 * MIN_ROWS:
        return None
    mean = rows.select(pl.sum("total") / pl.sum("size")).item()
    rows = rows.with_columns(residual=sign * (pl.col("total") - mean * pl.col("size")))

    def worst_in(chosen: tuple[str, ...]) -> tuple[float, Tags]:
        cells = (
            rows.group_by(f"by.{name}" for name in chosen)
            .agg(z=pl.sum("residual") / (pl.len() * (1 - pl.len() / rows.height)).sqrt(), rows=pl.len())
            .filter(pl.col("rows").is_between(MIN_ROWS, rows.height - MIN_ROWS))
            .sort(pl.col("z").round(9), *(f"by.{name}" for name in chosen), descending=True)
        )
        return (round(cells["z"][0], 9), dict(zip(chosen, cells.row(0), strict=False))) if cells.height else (0.0, {})

    found = {chosen: worst_in(chosen) for depth in (1, 2) for chosen in combinations(columns, depth)}
    pairs = sorted((chosen for chosen in found if len(chosen) == 2), key=lambda chosen: -found[chosen][0])[:_BEAM]
    triples = dict.fromkeys(tuple(c for c in columns if c in (*pair, third)) for pair in pairs for third in columns)
    found |= {chosen: worst_in(chosen) for chosen in triples if len(chosen) == MAX_CONDITIONS}
    unnamed = [result for chosen, result in found.items() if not set(chosen) <= set(named) and result[0] > 0]
    return max(unnamed, key=lambda result: result[0])[1] if unnamed else None
