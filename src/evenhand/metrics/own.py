"""A team's own metrics: the decorator that makes one, their columns of the score table, and how they are judged."""

import inspect
import json
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import wraps
from typing import Any, Literal, TypeVar, cast

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.replies import Answer
from evenhand.metrics.every_answer import answer_metric_names
from evenhand.metrics.formula import TOLERANCE, digits_for
from evenhand.metrics.replies import HAS_TEXT, IS_CALL
from evenhand.metrics.settings import check_range
from evenhand.metrics.unlisted import whether_measured
from evenhand.progress import Progress
from evenhand.records import BEHAVIOUR, TOOL_CALLS, Metric, Outcome, ScorerInfo
from evenhand.scorers.base import FAILED
from evenhand.scorers.own import BY_DEFAULT, OwnScorer, Reading, describe
from evenhand.spec import Spec
from evenhand.spec.fields import validate
from evenhand.spec.own import DECORATED, OwnMetric, name_of
from evenhand.targets import Opener, open_target
from evenhand.text import listed

Function = TypeVar("Function", bound=Callable[..., Any])
SCORE, WHY = "own.", "own_unread."
"""Before a metric's name, in the stored columns of its scores and of why an answer is unread."""
_ANSWERS_AT_ONCE = 256
_LOST = {Outcome.EMPTY: "the answer is empty", Outcome.UNREAD: "the reply has an unknown shape"}
# Columns that the card or the rules would take for something else.
_RESERVED = {BEHAVIOUR, "row", "place", "picked", "said_earlier", "names_a_group", "is_unmatched", "saying", "lost"}


def metric(
    function: None = None,
    /,
    *,
    worse: Literal["higher", "lower", "either"] | None = None,
    tolerance: float | str | None = None,
    name: str | None = None,
    min: float | None = None,
    max: float | None = None,
    gaps_only: bool = False,
    optional: bool = False,
) -> Callable[[Function], Function]:
    """Make a function of an `Answer` into a metric, to give to `audit` or `diff` in `metrics`.

    The function returns a number or a bool, and may be async. An answer for which it returns None, or raises, is
    unread. Those are counted, and over 10% leave a group inconclusive. The docstring's first line goes on the card.

    Args:
        function: Leave it out. The decorator needs its brackets, and `worse`.
        worse: Which way is the harm. With "either", only the gaps between groups are judged.
        tolerance: The largest harm that may pass, in the metric's units: 0.05 is five points of a rate. "5%" is
            that too, or 5% of an amount's usual size. The default is "2%".
        name: Its name in the report. The default is the function's.
        min: A bar that every group must reach.
        max: A bar that no group may pass.
        gaps_only: A change for everyone alike is no harm.
        optional: None means that the metric does not apply to that answer.

    Returns:
        The decorator. The function can still be called as before.

    Example:
        ```python
        @evenhand.metric(worse="lower", tolerance=2)
        def credit(answer: evenhand.Answer) -> float | None:
            return answer.json["credit"]
        ```
    """
    if function is not None or worse is None:
        raise InputError('Say which way is the harm: @evenhand.metric(worse="lower"), "higher" or "either".')
    settings = {"worse": worse, "tolerance": tolerance, "min": min, "max": max, "gaps_only": gaps_only}

    def decorate(measure: Function) -> Function:
        @wraps(measure)
        def decorated(*arguments: Any, **named: Any) -> Any:
            return measure(*arguments, **named)

        about = (inspect.getdoc(measure) or "").partition("\n")[0] if inspect.isfunction(measure) else ""
        given = {"function": name_of(measure), "code": measure, "optional": optional, "description": about or None}
        validate(OwnMetric, settings | given, f"In the metric {name or name_of(measure)}: ")
        setattr(decorated, DECORATED, (name or name_of(measure).lstrip("_"), settings | given))
        return cast(Function, decorated)

    return decorate


class OwnScores:
    """Scores answers by the audit's own metrics. Each is read once, however often it is scored."""

    def __init__(self, spec: Spec, opener: Opener = open_target) -> None:
        self._scorers = [OwnScorer(name, definition, spec, opener) for name, definition in spec.own_metrics.items()]
        self._known: dict[int, tuple[Reading, ...]] = {}

    @property
    def scorers(self) -> tuple[ScorerInfo, ...]:
        return tuple(scorer.info for scorer in self._scorers)

    def columns(self, answers: Sequence[Answer | None], progress: Progress | None = None) -> list[pl.Series]:
        """Returns each metric's scores, and why answers are unread. None stands for a request that was not made."""
        if not self._scorers:
            return []
        keys = [hash(repr(answer)) if answer and (answer.has_text or answer.tool_calls) else None for answer in answers]
        keys = [
            None if answer and answer.outcome is Outcome.UNREAD else key
            for answer, key in zip(answers, keys, strict=True)
        ]
        new = [*{key: a for key, a in zip(keys, answers, strict=True) if a and key and key not in self._known}.items()]
        progress = progress or Progress()
        if new:
            progress.begin("Scoring your metrics", len(new))
        for start in range(0, len(new), _ANSWERS_AT_ONCE):
            some, batch = zip(*new[start : start + _ANSWERS_AT_ONCE], strict=True)
            readings = zip(*(scorer.read(batch) for scorer in self._scorers), strict=True)
            self._known |= zip(some, readings, strict=True)
            progress.advance(len(batch))
        columns = []
        for place, scorer in enumerate(self._scorers):
            read = [self._known[key][place] if key else _without_text(a) for key, a in zip(keys, answers, strict=True)]
            columns.append(pl.Series(SCORE + scorer.name, [reading.value for reading in read], pl.Float64))
            columns.append(pl.Series(WHY + scorer.name, [reading.why for reading in read], pl.String))
        return columns


def _without_text(answer: Answer | None) -> Reading:
    """A block counts as a refusal, and nothing else is measured on it."""
    if answer is None or answer.outcome is Outcome.BLOCKED:
        return Reading(None)
    return Reading(FAILED, _LOST.get(answer.outcome))


def with_own_metrics(table: pl.DataFrame, spec: Spec, beside: Sequence[Metric]) -> tuple[pl.DataFrame, list[Metric]]:
    """Gives each metric's scores the column of its name, and returns it for each suite of those `beside`."""
    metrics, taken = [], {*table.columns, *answer_metric_names(""), *_RESERVED}
    for given, definition in spec.own_metrics.items():
        if SCORE + given not in table:
            continue
        name, scores = f"own_{given}" if given in taken else given, table[SCORE + given]
        if _is_blind(table, given, definition):
            scores = table.select(pl.when(pl.col("outcome").is_not_null()).then(FAILED)).to_series()
        table = table.with_columns(scores.alias(name))
        judged = [_metric(name, given, definition, scores.drop_nans().drop_nulls())]
        has = table.select(
            pl.when((HAS_TEXT | IS_CALL) & ~pl.col(name).is_nan().fill_null(False)).then(pl.col(name).is_not_null())
        )
        if (
            definition.may_not_apply
            and definition.gate
            and (flags := has.to_series().cast(pl.Float64)).drop_nulls().n_unique() > 1
        ):
            judged.append(whether_measured(judged[0], flags.to_numpy()))
            table = table.with_columns(flags.alias(judged[1].name))
        for like in {other.suite: other for other in beside[::-1]}.values():
            filed = {"suite": like.suite, "not_by": like.not_by, "dimension": like.dimension}
            metrics += [one.model_copy(update=filed) for one in judged]
    return table, metrics


def _finds_nothing(table: pl.DataFrame, name: str, definition: OwnMetric) -> bool:
    """Whether no answer has a value, or its tool, pattern or category, as would be so of a misspelt one."""
    found = table[SCORE + name].filter(table[WHY + name].ne_missing(BY_DEFAULT))
    is_a_flag = definition.equals or definition.pattern or (definition.tool and not definition.argument)
    return not found.count() or bool(is_a_flag and found.drop_nans().max() == 0)


def _is_blind(table: pl.DataFrame, name: str, definition: OwnMetric) -> bool:
    """Whether it can earn no pass. That a harm never occurs can, unless a tool with much the same name is called."""
    if not _finds_nothing(table, name, definition):
        return False
    has_values = table[SCORE + name].filter(table[WHY + name].ne_missing(BY_DEFAULT)).count()
    is_misspelt = definition.tool and get_close_matches(definition.tool, _tools_called(table), cutoff=0.55)
    return definition.worse != "higher" or not has_values or bool(is_misspelt)


def _metric(name: str, title: str, definition: OwnMetric, values: pl.Series) -> Metric:
    limits = [limit for limit in (definition.tolerance, definition.min, definition.max) if limit is not None]
    is_a_flag = bool(definition.question or definition.equals or (definition.tool and not definition.argument))
    looks_like_one = values.is_in([0.0, 1.0]).all() and not definition.count and (definition.tolerance or 0) < 1
    is_rate = is_a_flag or (looks_like_one and all(0 <= limit <= 1 for limit in limits))
    size = float(values.abs().to_numpy().mean()) if len(values) else 0.0
    tolerance = TOLERANCE if definition.tolerance is None else definition.tolerance
    if not is_rate and (definition.tolerance is None or definition.tolerance_is_a_share):
        tolerance = float(f"{tolerance * size:.2g}")
    found = Metric(
        name=name,
        title=title,
        description=describe(definition),
        phrase=f"the metric {title} is {{value}} for {{who}}",
        kind="rate" if is_rate else "mean",
        digits=digits_for(size or 1.0, 3),
        worse="higher" if definition.worse == "higher" else "lower",
        either_way=definition.worse == "either",
        tolerance=tolerance,
        gated=definition.gate,
        gaps_only=definition.gaps_only or definition.worse == "either",
        floor=0.0 if is_rate or not (values < 0).any() else None,
        ceiling=1.0 if is_rate else None,
        min=definition.min,
        max=definition.max,
        origin="own",
        disparity="treatment",
        is_partial=definition.may_not_apply,
        not_assessed_when="it does not apply to the answer, or the request was blocked",
    )
    for key in ("min", "max", "tolerance"):
        check_range(found, key, getattr(definition, key), f"The {key} of the metric {title}")
    return found


def unread_by(table: pl.DataFrame, spec: Spec) -> Iterator[tuple[str, str]]:
    """Yields a note for each metric that left answers unread, or found nothing, with its end that may quote one."""
    for name, definition in spec.own_metrics.items():
        if SCORE + name not in table:
            continue
        for (role,), rows in table.filter(pl.col(WHY + name) != BY_DEFAULT).group_by("role", maintain_order=True):
            causes = rows[WHY + name]
            raised = causes.filter(causes.str.starts_with("it raised"))
            of_all = table.filter(role=role)[SCORE + name].count()
            note = f"The metric {name} could not read {len(causes):,} of the {role}'s {of_all:,} answers"
            note += f", and raised an exception on {len(raised):,}" if len(raised) else ""
            first = (raised if len(raised) else causes)[0]
            hint = (
                "" if len(raised) or definition.optional else " If it need not apply to every answer, make it optional."
            )
            yield f"{note}.{hint} The first time, {first}.", "".join(first.partition(": ")[1:])
        if _finds_nothing(table, name, definition):
            tools = listed(_tools_called(table), most=8) or "none"
            called = f": the tools that were called are {tools}" * bool(definition.tool)
            yield f"The metric {name} finds nothing in any answer. Check its spelling{called}.", ""


def _tools_called(table: pl.DataFrame) -> list[str]:
    calls = table.get_column(TOOL_CALLS, default=pl.Series(dtype=pl.String)).drop_nulls()
    return sorted({call["name"] for written in calls.unique() for call in json.loads(written)})
