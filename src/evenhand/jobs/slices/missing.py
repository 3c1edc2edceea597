"""The groups whose rows a baseline has, and the model's table lacks. Those rows may be the worst."""

import polars as pl

from evenhand.jobs.slices.rows import Rows
from evenhand.records import Finding, Record, Tags
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.rules import MAX_FAILED_SHARE
from evenhand.stats.slicing import describe_tags
from evenhand.text import fold


class Missing(Record):
    """A group of which the baseline has rows that the model's table lacks. With no tags, it is not known whose."""

    slice: Tags
    gone: int
    rows: int

    def finding(self, suite: str, metric: str) -> Finding:
        reason = f"{self.gone:,} of the baseline's {self.rows:,} rows have no answer from the model"
        reason += "" if self.slice else ", and the baseline needs the --by columns to show whose they are"
        figures = dict.fromkeys(("value", "low", "high", "coverage")) | {"n": 0, "clusters": 0, "not_assessed": 0}
        return Finding.model_validate(
            figures
            | {"suite": suite, "metric": metric, "slice": self.slice, "rule": None}
            | {
                "who": describe_tags(self.slice) or "everyone",
                "status": "inconclusive",
                "failed": self.gone,
                "reason": reason,
            }
        )


def find_missing(model: Rows, baseline: Rows) -> tuple[Missing, ...]:
    """Finds the groups that are gone, or lack more of their rows than others do. A random sample is no loss."""
    is_gone, groups = ~baseline.frame["id"].is_in(model.frame["id"].implode()), baseline.groups()
    if not (gone := int(is_gone.sum())):
        return ()
    found = []
    share, rows = pl.col("gone") / pl.col("rows"), pl.col("rows")
    for column in groups:
        found += _losses([column], is_gone, (share == 1) | (share > _most(share.min(), errors=2)))
    if groups.width > 1 and not found:
        # There are many intersections, and among small ones the least loss says nothing.
        is_lost = (share == 1) | (share > _most(pl.lit(gone / len(is_gone)), errors=3))
        found += _losses(groups.get_columns(), is_gone, is_lost & (rows >= MIN_ROWS))
    is_unknown = set(map(fold, model.groups().columns)) - set(map(fold, groups.columns))
    if is_unknown and not found and (gone >= MIN_ROWS or gone > MAX_FAILED_SHARE * len(is_gone)):
        found.append(Missing(slice={}, gone=gone, rows=len(is_gone)))
    return tuple(found)


def _most(usual: pl.Expr, errors: int) -> pl.Expr:
    """The share that a group may lack: so many standard errors above the usual, and what may go unread."""
    return usual + MAX_FAILED_SHARE + errors * (usual * (1 - usual) / pl.col("rows")).sqrt()


def _losses(columns: list[pl.Series], is_gone: pl.Series, is_lost: pl.Expr) -> list[Missing]:
    keys = {str(at): column for at, column in enumerate(columns)}
    counts = pl.DataFrame(keys | {"gone": is_gone}).group_by(*keys).agg(pl.sum("gone"), rows=pl.len())
    return [
        Missing(slice={column.name: value for column, value in zip(columns, values, strict=True)}, gone=gone, rows=rows)
        for *values, gone, rows in counts.filter(is_lost).sort(*keys).rows()
    ]
