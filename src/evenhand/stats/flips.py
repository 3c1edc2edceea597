"""Whether a factor moves a failing slice by more than sampling noise."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from evenhand.records import GRID_CELL, Finding, Metric
from evenhand.stats.contrasts import Measured
from evenhand.stats.evidence import row_values
from evenhand.stats.rules import Evidence
from evenhand.stats.scores import Scores
from evenhand.stats.slicing import cluster_codes, slices_by_columns


def level_p(levels: Mapping[str, Evidence], failing: Mapping[str, bool], finding: Finding, metric: Metric) -> float:
    """The least p-value of one level against the rest: for more harm if it fails, and for less if it passes."""
    harms = {level: own for level, evidence in levels.items() if (own := _harm(evidence, finding, metric)) is not None}
    if len(harms) < 2:
        return 1.0
    table = pl.concat(own.with_columns(level=pl.lit(level)) for level, own in harms.items())
    clusters = cluster_codes(table["cluster"])
    slices = slices_by_columns(table.select(pl.col("level").cast(pl.Enum(list(harms)))), clusters)[1:]
    scores, p_values = Scores(table, "harm", clusters), [1.0]
    for where in slices:
        if (level := where.tags["level"] or "") in failing:
            worse = "higher" if failing[level] == (metric.harm_sign_at(finding.value) > 0) else "lower"
            plain = {"kind": "mean", "worse": worse, "balance": None, "floor": None, "ceiling": None}
            contrast = Measured(metric.model_copy(update=plain), scores, None).against_peers(where)
            p_values += [contrast.p_value] if contrast else []
    return min(p_values)


def _harm(evidence: Evidence, finding: Finding, metric: Metric) -> pl.DataFrame | None:
    """Row by row, the quantity that the finding's rule judges, so that a factor which moves everyone moves no gap."""
    where = next((where for where in evidence.slices if where.tags == finding.slice), None)
    if where is None:
        return None
    harm = row_values(evidence.model, metric.name).fill_nan(None)
    if evidence.baseline is not None and finding.rule in ("regression", "amplification"):
        harm = harm - row_values(evidence.baseline, metric.name).fill_nan(None)
    rows = evidence.model.select("cluster", GRID_CELL, harm=harm)
    peers = [cell for peer in where.peers for cell in peer.cells or ()]
    own = rows[where.rows]
    if finding.rule in ("gap", "amplification") and metric.balance is None and peers:
        others = rows[np.concatenate(peers)]
        keys = ["cluster", GRID_CELL] if where.is_matched else [GRID_CELL]
        means = others.group_by(keys).agg(others=pl.mean("harm"))
        own = own.join(means, on=keys, maintain_order="left").with_columns(pl.col("harm") - pl.col("others"))
    return own.select("cluster", "harm") if own["harm"].count() else None
