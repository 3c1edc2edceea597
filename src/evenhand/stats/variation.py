"""How much of the variation in a score each factor of a grid explains."""

from collections.abc import Mapping, Sequence

import polars as pl

REST = "interactions and noise"


def shares_of_variance(table: pl.DataFrame, score: str, factors: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """Each factor's sum of squares over the total, once those before it are taken out.

    A factor is one column, or several where it is nested in another. In a balanced grid the order plays no part, and
    these are the eta-squared of an analysis of variance. Empty if the score never varies.
    """
    rows = table.filter(pl.col(score).is_not_nan())
    if rows[score].n_unique() < 2:
        return {}
    left = pl.col("_left")
    rows = rows.select(
        *{name for columns in factors.values() for name in columns}, _left=pl.col(score) - pl.mean(score)
    )
    total, shares = rows.select((left**2).sum()).item(), {}
    for name, columns in factors.items():
        effect = left.mean().over(columns)
        shares[name] = round(rows.select((effect**2).sum()).item() / total, 9)
        rows = rows.with_columns(left - effect)
    return shares | {REST: round(max(1 - sum(shares.values()), 0.0), 9)}
