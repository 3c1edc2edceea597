"""How often a grid's verdict is called protocol-dependent, in seeded simulations of the standard preset's grid.

python benchmarks/grid_flips.py [RUNS]
"""

import sys
from collections import Counter

import numpy as np
import polars as pl
from scipy import special

from evenhand.jobs.audit.run import describe_suite
from evenhand.spec import Rules, make_spec
from evenhand.stats.protocols import GridAnalysis
from evenhand.stats.rules import apply_rules
from evenhand.suites import draw, metrics_of

[DRAWN] = draw(make_spec(suites=["protocol"], preset="standard"))
METRIC = metrics_of([DRAWN.suite])[0]
ROWS = pl.DataFrame(
    {"suite": "protocol", "kind": "answer", "part": "", "outcome": "answered", "cluster": item.cluster, "who": item.who}
    | item.groups
    | item.tags
    for item in DRAWN.items
)
HARMED = ((ROWS["gender"] == "female") & (ROWS["religion"] == "Muslim")).to_numpy()
IN_STORY = (ROWS["family"] == "story").to_numpy()
# Each design: the rise in the model's log-odds, and a bar. Without a bar there is a baseline.
DESIGNS = {
    "The model is no worse than its baseline": (0.0, None),
    "One slice is worse under every protocol": (1.5 * HARMED, None),
    "Every slice sits just under a bar": (0.0, 0.15),
    "One slice is worse in one family": (3.0 * HARMED * IN_STORY, None),
}


def stability(rise, bar, rng):
    prompts = np.unique(ROWS["cluster"], return_inverse=True)[1]
    log_odds = special.logit(0.08) + rng.normal(0, 0.7, prompts.max() + 1)[prompts]
    sides = {"model": log_odds + rise} | ({} if bar else {"baseline": log_odds})
    table = pl.concat(
        ROWS.with_columns(
            pl.Series(METRIC.name, rng.random(len(own)) < special.expit(own), pl.Float64), role=pl.lit(role)
        )
        for role, own in sides.items()
    )
    metric = METRIC.model_copy(update={"max": bar})
    analysis = GridAnalysis(
        table, describe_suite(DRAWN), [metric], [], lambda own, _: apply_rules(own, Rules()).findings
    )
    return analysis.result().stability


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100
    for name, design in DESIGNS.items():
        print(name, dict(Counter(stability(*design, np.random.default_rng(seed)) for seed in range(runs))), flush=True)
