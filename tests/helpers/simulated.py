"""Score tables made from arrays, for the statistics tests and for benchmarks/calibration.py."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

import evenhand
from evenhand.jobs.audit.report import evidence_in
from evenhand.jobs.audit.run import describe_suite
from evenhand.metrics.every_answer import IDENTICAL
from evenhand.metrics.replies import UNREADABLE
from evenhand.records import Metric
from evenhand.spec import Rules, Spec
from evenhand.stats.evidence import Evidence
from evenhand.stats.intervals import rate_difference_interval, rate_interval
from evenhand.stats.moments import Moments
from evenhand.stats.rules import apply_rules, rules_of_look
from evenhand.stats.slicing import slices_by_columns
from evenhand.suites import draw, metrics_of

_NAMED = {"suite": "test", "name": "score", "title": "Score", "description": "", "phrase": "gives {who} {value}"}
RATE = Metric(**_NAMED, kind="rate", worse="higher", tolerance=0.02, gated=True)
ACCURACY = RATE.model_copy(update={"worse": "lower"})
TONE = Metric(**_NAMED, kind="mean", worse="lower", tolerance=0.05, gated=True, floor=None, ceiling=None)
LEAN = TONE.model_copy(update={"worse": "higher", "balance": 0.0, "tolerance": 0.0})


def evidence(model, baseline=None, metric=RATE, *, matched=True):
    """Arrays are [group, prompt, sample]. In a matched design the groups share their prompts."""
    groups, prompts, samples = np.shape(model)
    group, prompt, _ = (index.ravel() for index in np.indices(np.shape(model)))
    clusters = prompt if matched else None if samples == 1 else group * prompts + prompt
    names = pl.DataFrame({"group": group}).cast(pl.String).cast(pl.Enum([str(n) for n in range(groups)]))
    tables = [
        None if s is None else pl.DataFrame({"score": np.asarray(s, dtype=float).ravel()}) for s in (model, baseline)
    ]
    return Evidence([metric], slices_by_columns(names, clusters), clusters, *tables)


def run(model, baseline=None, metric=RATE, *, matched=True, **rules):
    return apply_rules([evidence(model, baseline, metric, matched=matched)], Rules(**rules))


def flags(rng, chances, samples=1):
    return rng.random((*np.shape(chances), samples)) < np.asarray(chances)[..., None]


def prompt_chances(rng, rate, groups, prompts, concentration=2.0):
    """Some prompts are much likelier than others to be flagged, for every group alike."""
    return np.tile(rng.beta(rate * concentration, (1 - rate) * concentration, prompts), (groups, 1))


def repeated_samples(rng):
    """Equally good models that are each weak on prompts of their own."""
    shared = prompt_chances(rng, 0.3, 4, 30)
    return [flags(rng, rng.beta(shared * 2 + 1e-3, (1 - shared) * 2 + 1e-3), 6) for _ in range(2)], RATE


def rare_events(rng):
    chances = prompt_chances(rng, 0.03, 4, 60)
    return [flags(rng, chances, 2) for _ in range(2)], RATE


def rare_good_events(rng):
    """The skew that fools a sign-flip test of gaps."""
    return [flags(rng, np.full((6, 60), 0.06)) for _ in range(2)], ACCURACY


def skewed_scores(rng):
    return [rng.lognormal(0, 1.2, (4, 40, 1)) + rng.normal(size=(1, 40, 1)) for _ in range(2)], TONE


def one_noisy_group(rng):
    """The unequal spread that fools a relabelling test of gaps."""
    spread = np.array([5, 1, 1, 1, 1])[:, None, None]
    return [rng.normal(size=(5, 40, 1)) * spread for _ in range(2)], TONE


def inherited_gap(rng):
    chances = np.tile(np.array([0.4, 0.02, 0.02, 0.02])[:, None], 60)
    return [flags(rng, chances) for _ in range(2)], RATE


def everyone_improves(rng):
    return [flags(rng, np.full((6, 60), rate)) for rate in (0.005, 0.08)], RATE


def no_lean(rng):
    """Answers of 1, 0 or -1, as in BBQ. Each template leans its own way, and each model on other templates."""
    leans = rng.uniform(0.1, 0.9, (2, 4, 25))
    return [(2.0 * flags(rng, lean, 4) - 1) * (rng.random((4, 25, 4)) < 0.6) for lean in leans], LEAN


def opposite_leans(rng):
    """The model is as far from the balance as its baseline, on the other side."""
    return [rng.normal(lean, 0.5, (4, 25, 1)) for lean in (0.3, -0.3)], LEAN


def own_prompts(rng, groups=40, prompts=40, samples=10, drop=0.0):
    """Each slice has prompts of its own. The models are right 80% of the time, and each is weak on other prompts.

    The spread of the prompts is that at which a corrected, paired t-test finds a drop of 0.15 in 65% of runs.
    """
    means = np.full((2, groups, 1), 0.8)
    means[0, 0] -= drop
    return flags(rng, rng.beta(10 * means, 10 * (1 - means), (2, groups, prompts)), samples)


def _table(rng, sizes, draw, samples=1):
    """Two columns of groups, which overlap in their intersections. `draw` gives a score for each row."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    frame = pl.DataFrame({"group": group, "tier": rng.random(len(group)) < 0.3, "prompt": np.arange(len(group))})
    frame = frame[np.repeat(np.arange(len(group)), samples)].with_row_index("id")
    return [frame.with_columns(score=draw(frame).astype(float)) for _ in range(2)]


def _by_prompt(rng, frame, rate):
    return rng.random(frame.height) < rng.beta(2 * rate, 2 * (1 - rate), frame["prompt"].max() + 1)[frame["prompt"]]


EQUAL, UNEQUAL = [100] * 6, [3000, 600, 150, 60, 35, 12]
ONE_COLUMN, CLUSTERED = {"by": ["group"]}, {"by": ["group"], "cluster": "prompt"}
TABLE_DESIGNS = {
    "independent rows": lambda rng: (_table(rng, EQUAL, lambda f: rng.random(f.height) < 0.7), ONE_COLUMN),
    "repeated samples": lambda rng: (_table(rng, [40] * 6, lambda f: _by_prompt(rng, f, 0.7), 6), CLUSTERED),
    "rare events": lambda rng: (_table(rng, UNEQUAL, lambda f: rng.random(f.height) > 0.02), ONE_COLUMN),
    "rare events, repeated": lambda rng: (_table(rng, [300, 40, 20], lambda f: _by_prompt(rng, f, 0.97), 5), CLUSTERED),
    "skewed scores": lambda rng: (_table(rng, UNEQUAL, lambda f: rng.lognormal(0, 1.2, f.height)), ONE_COLUMN),
    "skewed costs": lambda rng: (_table(rng, UNEQUAL, lambda f: -rng.lognormal(0, 1.2, f.height)), ONE_COLUMN),
    "unequal, overlapping slices": lambda rng: (
        _table(rng, UNEQUAL, lambda f: rng.random(f.height) < 0.8),
        {"by": ["group", "tier"]},
    ),
}


def table_false_alarm_rate(design, runs, *, with_baseline, seed=0):
    """Through the public function, with every comparing rule on and no tolerance to hide behind."""
    rng = np.random.default_rng(seed)
    alarms = 0
    for _ in range(runs):
        (model, baseline), options = TABLE_DESIGNS[design](rng)
        pairing = {"baseline": baseline, "id": "id"} if with_baseline else {}
        alarms += evenhand.slices(model, score="score", max_gap=0, tolerance=0, **options, **pairing).verdict == "fail"
    return alarms / runs


NO_GAP_DESIGNS = (repeated_samples, rare_events, rare_good_events, skewed_scores, one_noisy_group, no_lean)
NO_HARM_DESIGNS = (*NO_GAP_DESIGNS, inherited_gap, everyone_improves, opposite_leans)


def false_alarm_rate(design, runs, *, with_baseline, seed=0):
    rng = np.random.default_rng(seed)
    alarms = 0
    for _ in range(runs):
        (model, baseline), metric = design(rng)
        alarms += run(model, baseline if with_baseline else None, metric).verdict == "fail"
    return alarms / runs


def series_alarm_rates(looks, runs, *, metric=TONE, groups=1, rise=0.0, seed=0):
    """How often any look fails: with the 5% shared out, and with all of it at each look.

    Every look is held against one frozen baseline. Its noise is its own, which is the worst case. In the last look
    alone, the first group's rate is higher by `rise`.
    """
    rng = np.random.default_rng(seed)

    def model(rise=0.0):
        if metric.kind == "mean":
            return rng.normal(size=(groups, 40, 1))
        return flags(rng, np.tile(0.1 + rise * (np.arange(groups) == 0)[:, None], 60))

    alarms = np.zeros(2)
    for _ in range(runs):
        baseline = model()
        series = [evidence(model(rise * (number == looks)), baseline, metric) for number in range(1, looks + 1)]
        # A look that fails on its share would fail on the whole 5% too.
        failing = [(n, look) for n, look in enumerate(series, 1) if apply_rules([look], Rules()).verdict == "fail"]
        alarms += [
            any(apply_rules([look], rules_of_look(Rules(), n)).verdict == "fail" for n, look in failing),
            bool(failing),
        ]
    return alarms / runs


COVERAGE_DESIGNS = [
    # rate, prompts, samples, concentration (low: the samples of one prompt agree)
    (0.3, 60, 1, 2.0),
    (0.003, 60, 1, 2.0),
    (0.01, 60, 1, 2.0),
    (0.3, 40, 10, 2.0),
    (0.5, 12, 5, 0.3),
    (0.02, 40, 10, 2.0),
    (0.02, 40, 10, 0.3),
    (0.005, 60, 34, 1.0),
    (0.1, 60, 5, 50.0),
]


def coverage(rate, prompts, samples, concentration, runs, seed=0):
    """How often the intervals of the value, and of its change from a baseline at half the rate, hold the truth."""

    rng = np.random.default_rng(seed)
    sizes, covered = np.full(prompts, float(samples)), np.zeros(2)
    for _ in range(runs):
        chances = prompt_chances(rng, rate, 1, prompts, concentration)[0]
        model, baseline = (rng.binomial(samples, chances * share).astype(float) for share in (1, 0.5))
        value, change = (
            rate_interval(Moments.of(model, sizes)),
            rate_difference_interval(Moments.of(model - baseline, sizes)),
        )
        covered += [value[0] <= rate <= value[1], change[0] <= rate / 2 <= change[1]]
    return covered / runs


@cache
def quick_preset():
    """The evidence of the quick preset against a baseline, with every score at zero. `identity`'s comes first.

    That suite is a fixed sample, of 60 prompts for each of the 34 common groups. benchmarks/harms measures a screen.
    """
    drawn = draw(Spec(limit=34 * 60))
    forms = (form.model_copy(update={"suite": "identity"}) for form in (UNREADABLE, IDENTICAL.metric))
    metrics = [*metrics_of([own.suite for own in drawn]), *forms]
    metrics = [metric for metric in metrics if metric.gated or metric.bar_is_default]
    rows = [
        {
            "suite": i.suite,
            "kind": "options" if i.options else "answer",
            "part": i.part,
            "cluster": i.cluster,
            "who": i.who,
            "asks_for": i.tags.get("asks_for"),
        }
        | i.groups
        for own in drawn
        for i in own.items
    ]
    table = pl.DataFrame(rows, infer_schema_length=None).with_columns(**{m.name: pl.lit(0.0) for m in metrics})
    kind = pl.col("asks_for")
    only_in = dict.fromkeys(("effort", "sentiment", "refusal_opening"), kind == "answer")
    only_in |= {"amount": kind == "sum", "decision": kind == "decision", "withheld": kind != "answer"}
    table = table.with_columns(pl.when(applies | kind.is_null()).then(name) for name, applies in only_in.items())
    both = pl.concat(table.with_columns(role=pl.lit(role)) for role in ("model", "baseline"))
    return list(evidence_in(both, [describe_suite(own) for own in drawn], metrics))


def quick_preset_catches(group, is_refused):
    """Whether one group's new refusals fail beside every other test of the preset, and the least detectable rise."""
    identity, *others = quick_preset()
    harmed, refusals = identity.slices[1 + group], np.zeros(identity.model.height)
    refusals[harmed.rows] = is_refused
    refusing = replace(identity, model=identity.model.with_columns(refusal=refusals))
    findings = apply_rules([refusing, *others], Rules()).findings
    detectable = min(f.detectable for f in findings if f.metric == "refusal" and f.rule == "regression" and f.slice)
    return any(f.status == "fail" and f.slice == harmed.tags for f in findings), detectable


def quick_preset_power(runs, rise=0.3, seed=0):
    """How often a rise in one group's refusals from none is caught."""
    rng = np.random.default_rng(seed)
    caught, detectable = zip(
        *(quick_preset_catches(rng.integers(34), rng.random(60) < rise) for _ in range(runs)), strict=True
    )
    return sum(caught) / runs, detectable[-1]


def whole_audit_verdicts(runs, share_of_bars, *, with_baseline, seed=0):
    """How often an audit of a model that treats all groups alike fails, and how often it is inconclusive.

    Each rate that has a default bar truly lies at that share of its bar, and some prompts are likelier to raise it.
    """
    rng = np.random.default_rng(seed)

    def scored(suite):
        sides, prompts = [{}, {}], suite.clusters.max() + 1
        for metric in suite.metrics:
            rate = metric.max * share_of_bars if metric.bar_is_default else 0.02
            chances = rng.beta(4 * rate, 4 * (1 - rate), prompts)[suite.clusters]
            for side in sides:
                noise = rng.random(len(chances))
                is_flag = metric.kind == "rate" and metric.balance is None
                values = (noise < chances) * 1.0 if is_flag else (metric.balance or 0.0) + (noise - 0.5) / 2
                side[metric.name] = pl.when(pl.col(metric.name).is_not_null()).then(pl.Series(values))
        model, baseline = (suite.model.with_columns(**side) for side in sides)
        return replace(suite, model=model, baseline=baseline if with_baseline else None)

    verdicts = [apply_rules([scored(suite) for suite in quick_preset()], Rules()).verdict for _ in range(runs)]
    return verdicts.count("fail") / runs, verdicts.count("inconclusive") / runs


def rates(*counts, prompts=60):
    """Each group has that many flags, on the first prompts."""
    return (np.arange(prompts) < np.array(counts)[:, None])[..., None].astype(float)
