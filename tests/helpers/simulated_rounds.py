"""Sequential audits of score arrays, for the tests and for benchmarks/sequential.py.

The rounds, the choice of requests and every look are the product's. Only asking and scoring are looked up.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np
import polars as pl
from simulated import RATE, TONE, flags

from evenhand.jobs.audit.report import assess
from evenhand.jobs.audit.scores import request_rows
from evenhand.jobs.audit.sequential import Rounds
from evenhand.progress import Progress
from evenhand.records import Decoding, Item, SuiteInfo, TargetInfo
from evenhand.spec import Spec
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunManifest

_TARGET = TargetInfo(name="arrays", kind="", fingerprint="", prompting="")
_DECODING = Decoding(max_tokens=1, temperature=1, top_p=1, seed=0)
_SUITE = SuiteInfo(name="test", version=1, description="", items=0, items_hash="", decodings=(), axes=(), matched=True)


@cache
def _requests(shape, axes):
    """The groups are dealt out among the axes, and a matched set is one prompt on one axis."""
    items = Items.of(
        Item(
            id=f"{group}/{prompt}/{sample}",
            suite="test",
            cluster=str(prompt),
            pair=f"{prompt}/{group % axes}",
            groups={f"axis{group % axes}": str(group)},
            who=str(group),
            context="",
            decoding=_DECODING,
        )
        for group, prompt, sample in np.ndindex(shape)
    )
    return items, request_rows(items)[0].with_columns(key=items.keys, outcome=pl.lit("answered"))


def audit(model, baseline, metric, *, axes=1, seed=0, sequential=True, **settings):
    """Arrays are [group, prompt, sample]. Gives the judgement, and the share of the requests that were made."""
    items, rows = _requests(np.shape(model), axes)
    sides = {"model": model} if baseline is None else {"model": model, "baseline": baseline}
    table = pl.concat(
        rows.with_columns(role=pl.lit(role), score=np.ravel(scores).astype(float)) for role, scores in sides.items()
    )
    manifest = RunManifest(
        spec=Spec(**settings),
        model=_TARGET,
        baseline=None if baseline is None else _TARGET,
        suites=(_SUITE.model_copy(update={"axes": tuple(f"axis{axis}" for axis in range(axes))}),),
        metrics=(metric,),
        asked={},
    )
    if sequential:
        everything, has_answered = table, SimpleNamespace(items=items, pending=items[:0])
        rounds = Rounds(items, [has_answered], seed)
        table = rounds.run(manifest, lambda own: everything.filter(pl.col("key").is_in(own.keys.implode())), Progress())
    return assess(manifest, table).judgement, (table["role"] == "model").sum() / len(items)


def false_alarm_rates(design, runs, *, with_baseline, seed=0):
    """Of the sequential audit and of the whole one, on the same scores and with no tolerance to hide behind."""
    rng, alarms = np.random.default_rng(seed), np.zeros(2)
    for run in range(runs):
        (model, baseline), metric = design(rng)
        given = model, baseline if with_baseline else None, metric.model_copy(update={"tolerance": 0.0})
        alarms += [audit(*given, seed=run, sequential=own)[0].verdict == "fail" for own in (True, False)]
    return alarms / runs


def many_prompts(rng):
    """So many that every early look can reach significance."""
    return rng.normal(size=(2, 4, 200, 1)), TONE


def after_stopping(rise, runs, seed=0):
    """One of 8 groups rises from 10%, on 400 prompts. Of the runs that fail it: means of the share of requests made,
    of its estimated rise, and of whether the interval holds the true one. Then how often it, and the whole audit, fail.
    """
    rng, stops, whole = np.random.default_rng(seed), [], 0
    chances = np.full((8, 400), 0.1)
    for run in range(runs):
        given = flags(rng, chances + rise * (np.arange(8) == 0)[:, None]), flags(rng, chances), RATE
        judgement, share = audit(*given, axes=2, seed=run)
        whole += audit(*given, axes=2, sequential=False)[0].verdict == "fail"
        own = next(f for f in judgement.findings if (f.who, f.rule) == ("0", "regression"))
        if judgement.verdict == "fail":
            stops.append((share, own.change, own.change_low <= rise <= own.change_high))
    return *np.mean(stops, axis=0), len(stops) / runs, whole / runs
