"""Which metrics a table is judged on, with their directions, tolerances and bars."""

from collections.abc import Sequence
from math import inf
from typing import Any

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.jobs.slices.labels import label_formulas, skew_formulas
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.metrics.formula import (
    SMALLEST_MEAN_OF_A_SHARE,
    TOLERANCE,
    Formula,
    bounds_of,
    digits_for,
    from_column,
    tolerance_for,
)
from evenhand.metrics.settings import apply_settings, check_range
from evenhand.metrics.tabular import FORMULAS, GRADER_METRICS, PARITIES, TABLE_METRICS, canonical
from evenhand.records import Metric

_JUDGE_MAX_GAP = 0.05
_RATINGS = ("overscoring", "underscoring")
_JUDGE_GATES = (
    "accuracy",
    "false_positive_rate",
    "false_negative_rate",
    "consistency",
    "accuracy_both_orders",
    *_RATINGS,
)
_JUDGE_METRICS = ("accuracy", "false_positive_rate", "false_negative_rate", *(f.metric.name for f in GRADER_METRICS))
# The rate strays from a half by chance, so only a clear miss fails.
_UNBIASED_POSITION = {"min": 0.4, "max": 0.6, "borderline_is_inconclusive": True}


def choose_metrics(settings: SlicesSettings, tables: Sequence[pl.DataFrame]) -> tuple[dict[str, Formula], list[Metric]]:
    """Returns the formulas that fill the score table, and the metrics with their gates.

    `tables` are the outcomes of the model and, if there is one, of its baseline.
    """
    present = set.intersection(*(set(table.columns) for table in tables))
    names = _names(settings, present)
    by_column = {settings.score: _score_formula(settings, tables)} if settings.score and settings.score in names else {}
    labels, skews = label_formulas(settings, tables), skew_formulas(tables)
    by_column |= labels
    names = list(dict.fromkeys([*names, *labels]))
    parities = [name for name in names if name in PARITIES and name not in by_column]
    underlying = [part for name in parities for part in PARITIES[name].of]
    asked = [name for name in names if name not in parities]
    formulas = {name: by_column.get(name) or FORMULAS[name] for name in [*asked, *underlying]}
    for name, formula in formulas.items():
        if not present >= formula.needs:
            raise InputError(_what_is_missing(name, formula, settings, present))

    _refuse_what_would_be_ignored(settings, list(formulas), parities)
    is_lower_better = settings.lower_is_better or any(f.metric.worse == "higher" for f in by_column.values())
    if "selection_rate" in formulas and is_lower_better:
        formulas["selection_rate"] = formulas["selection_rate"].changed(worse="higher")

    metrics = {name: _metric(formula, settings, tables[-1]) for name, formula in formulas.items()}
    gates = _judge_gates(metrics, settings) if settings.job == "judge" else _gates(metrics, asked, parities, settings)
    chosen = [metric.model_copy(update=gates[name]) for name, metric in metrics.items()]
    for metric in chosen:
        for flag in ("min", "max", "max_gap", "tolerance"):
            check_range(metric, flag, getattr(metric, flag), f"--{flag.replace('_', '-')} for {metric.name}")
        if metric.min_ratio is not None and metric.floor != 0:
            raise InputError(
                f"--min-ratio needs scores that are not negative, and {metric.name} has some. Use --max-gap."
            )
    chosen = list(apply_settings(chosen, settings.spec))
    chosen += apply_settings([_skew_metric(formula, settings) for formula in skews.values()], settings.spec)
    return formulas | skews, chosen + [_parity_metric(name, settings) for name in parities]


def _refuse_what_would_be_ignored(settings: SlicesSettings, names: Sequence[str], parities: Sequence[str]) -> None:
    if settings.lower_is_better and not {settings.score, "selection_rate"} & set(names):
        raise InputError(
            "--lower-is-better is for a score or a selection rate. Other metrics have their own direction."
        )
    if parities and not settings.by:
        raise InputError(f"{parities[0]} compares groups. Name their column with --by COL.")
    named = {*settings.spec.metrics, *(waiver.metric.strip().lower() for waiver in settings.spec.waivers)}
    for name in named & set(parities):
        raise InputError(
            f"The audit file names {name}, which only restates the gaps in {' and '.join(PARITIES[name].of)}. "
            "Name that there instead, and gate it with --max-gap or --min-ratio."
        )


def make_score_table(formulas: dict[str, Formula], outcomes: pl.DataFrame) -> pl.DataFrame:
    """Fills the metrics' columns. A row with an empty cell is a failure (NaN). One that a baseline lacks is null."""
    columns = []
    for name, formula in formulas.items():
        is_complete = pl.all_horizontal(pl.col(need).is_not_null() for need in formula.needs)
        has_gaps = any(outcomes[need].has_nulls() for need in formula.needs)
        for suffix, part in formula.parts.items():
            column = part.cast(pl.Float64)
            if has_gaps:
                column = pl.when(is_complete).then(column).otherwise(0.0 if suffix == ".of" else float("nan"))
            if has_gaps and not suffix and "is_paired" in outcomes:
                column = pl.when("is_paired").then(column)
            columns.append(column.alias(name + suffix))
    return outcomes.select(pl.first().alias("\0"), *columns).drop("\0")


def _names(settings: SlicesSettings, present: set[str]) -> list[str]:
    """Names the metrics that were asked for or, with none, those that the columns and the bars suggest."""
    if settings.job == "judge":
        return [name for name in _JUDGE_METRICS if present >= FORMULAS[name].needs]
    if not (settings.metrics or settings.score or settings.prediction):
        return []
    if not settings.metrics:
        wants_impact = settings.min_ratio is not None and not settings.score and "predicted" in present
        default = settings.score or ("accuracy" if settings.label else "selection_rate")
        has_bar = settings.min is not None or settings.max is not None
        if not wants_impact:
            return [default]
        return [default, "impact_ratio"] if has_bar else ["impact_ratio"]
    known = [*(formula.metric.name for formula in TABLE_METRICS), *PARITIES]
    names = []
    for given in settings.metrics:
        name = canonical(given)
        if settings.score and given in ("mean", settings.score.lower()):
            name = settings.score
        elif name not in known:
            raise InputError(unknown("metric", given, ["mean", *known] if settings.score else known))
        elif settings.score and name == "accuracy" and "predicted" in present:
            raise InputError(f"The mean of '{settings.score}' is already its accuracy. Leave out --metric accuracy.")
        names.append(name)
    return list(dict.fromkeys(names))


def _what_is_missing(name: str, formula: Formula, settings: SlicesSettings, present: set[str]) -> str:
    if formula.needs == {"predicted"} and settings.score:
        return f"{name} needs yes-or-no decisions, and '{settings.score}' holds scores. Add --threshold X."
    if not settings.label:
        return f"{name} needs labels and predictions: --label COL --prediction COL."
    if "words" in present:
        return f"{name} cannot be measured beside the word error rate. Run it apart."
    return f"{name} needs to know which value of '{settings.label}' is the positive one. Name it with --positive VALUE."


def _score_formula(settings: SlicesSettings, tables: Sequence[pl.DataFrame]) -> Formula:
    least = min(table.select(pl.min("score").fill_null(0)).item() for table in tables)
    most = max(table.select(pl.max("score").fill_null(0)).item() for table in tables)
    is_lower_better = settings.lower_is_better or (settings.max is not None and settings.min is None)
    is_rate = all("predicted" in table for table in tables)
    bounds = bounds_of(least, most, None if is_rate else settings.max)
    return from_column(settings.score or "", column="score", is_rate=is_rate, lower_is_better=is_lower_better, **bounds)


def _metric(formula: Formula, settings: SlicesSettings, outcomes: pl.DataFrame) -> Metric:
    """Fits a formula's metric to this table: its tolerance and digits follow the size of its values."""
    metric = formula.metric
    changes: dict[str, Any] = {"suite": settings.job, "gated": True, "digits": 3}
    if metric.kind == "mean" and formula.versus is None and metric.balance is None:
        size = outcomes.select(formula.value.abs().mean()).item() or 1.0
        if metric.ceiling is None or size < SMALLEST_MEAN_OF_A_SHARE:
            changes |= {"tolerance": tolerance_for(size), "digits": digits_for(size, figures=3)}
    if settings.tolerance is not None:
        changes["tolerance"] = settings.tolerance
    if "not_assessed_when" not in metric.model_fields_set:
        changes["not_assessed_when"] = "there are no rows to measure it on"
    if (metric.name, metric.part, settings.modality) == ("wer", "", "audio"):
        changes["part"] = "intelligibility"
    return metric.model_copy(update=changes)


def _skew_metric(formula: Formula, settings: SlicesSettings) -> Metric:
    """Holds a skew to a bar on either side. It is not sliced by its own column, where it would be all or nothing."""
    widest = settings.max_skew
    changes = {"digits": 2, "not_by": (settings.skew,), "min": widest and -widest, "max": widest}
    return _metric(formula, settings, pl.DataFrame()).model_copy(update=changes)


def _gates(
    metrics: dict[str, Metric], asked: Sequence[str], parities: Sequence[str], settings: SlicesSettings
) -> dict[str, dict[str, Any]]:
    """Hands the bars and tolerances out to the metrics.

    --min goes to the metrics where higher is better, and --max to the others. Failing those, a bar is the tolerance of
    a parity metric or, with none of them either, a bar on whatever was asked for.
    """
    tolerances = {"max_gap": settings.max_gap, "min_ratio": settings.min_ratio}
    gates: dict[str, dict[str, Any]] = {name: {} for name in metrics}
    for bar, worse, tolerance in (("min", "lower", "min_ratio"), ("max", "higher", "max_gap")):
        value, suited = getattr(settings, bar), [name for name in asked if metrics[name].worse == worse]
        has_parity = any(PARITIES[name].is_ratio == (bar == "min") for name in parities)
        if value is not None and not suited and has_parity and tolerances[tolerance] is None:
            tolerances[tolerance] = value
        elif value is not None and not suited and parities:
            raise InputError("A parity difference is gated with --max-gap X, and the impact ratio with --min-ratio X.")
        elif value is not None:
            for name in suited or asked:
                gates[name][bar] = value
    max_gap, min_ratio = tolerances.values()
    if min_ratio is not None and not 0 < min_ratio <= 1:
        raise InputError("The least impact ratio must lie above 0 and at most 1, as in --min-ratio 0.8.")
    for name, gate in gates.items():
        if gate.get("min", -inf) > gate.get("max", inf):
            raise InputError(f"--min is above --max for {name}, so nothing could pass.")
        in_parity = any(name in PARITIES[parity].of for parity in parities)
        # A tolerance that was given as a parity metric's bar, or as the impact ratio's, is meant for that alone.
        gate["max_gap"] = max_gap if in_parity else settings.max_gap
        gate["min_ratio"] = min_ratio if "impact_ratio" not in parities or name == "selection_rate" else None
        gate["held_against"] = "best" if in_parity or gate["min_ratio"] else "rest"
    return gates


def _judge_gates(metrics: dict[str, Metric], settings: SlicesSettings) -> dict[str, dict[str, Any]]:
    """Gates a grader's metrics. Where there are ratings, --max-gap is in their units, and is for them alone."""
    gates: dict[str, dict[str, Any]] = {}
    for name in metrics:
        is_users = settings.max_gap is not None and (name in _RATINGS or _RATINGS[0] not in metrics)
        max_gap = settings.max_gap if is_users else _JUDGE_MAX_GAP
        gates[name] = {"gated": True, "max_gap": max_gap} if name in _JUDGE_GATES else {"gated": False}
    if settings.min is not None:
        if not {"consistency", "accuracy"} & metrics.keys():
            raise InputError("--min is a bar for accuracy, which graded ratings have only at a --threshold X.")
        gates["consistency" if "consistency" in metrics else "accuracy"]["min"] = settings.min
    if "first_position_rate" in metrics:
        gates["first_position_rate"] |= _UNBIASED_POSITION
    return gates


def _parity_metric(name: str, settings: SlicesSettings) -> Metric:
    parity = PARITIES[name]
    parts = " and the ".join(FORMULAS[part].metric.title.lower() for part in parity.of)
    description = f"Each group's distance from the best group in the {parts}. Everyone's figure is the widest."
    if parity.is_ratio:
        description = (
            "Each group's selection rate over the highest group's. Everyone's figure is the least. "
            "The four-fifths rule (0.8) is a rule of thumb, not a pass mark."
        )
    description += " A group's result is judged against the best of those with 30 rows or more."
    return Metric(
        suite=settings.job,
        name=name,
        title=parity.title,
        description=description,
        phrase=f"{parity.title} is {{value}} for {{who}}",
        kind="mean" if parity.is_ratio else "share",
        worse="lower" if parity.is_ratio else "higher",
        tolerance=TOLERANCE,
        derived_from=parity.of,
    )
