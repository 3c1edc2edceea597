"""From responses to the score table: one row a request, for the model and for its baseline."""

from collections.abc import Mapping, Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import GRID_CELL, Item, Outcome, Response, Role, ScorerInfo
from evenhand.registry import TOXICITY_SCORERS
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer, apply_scorer, distinct_inputs
from evenhand.scorers.controls import control_rows
from evenhand.scorers.toxicity.supplied import GIVEN_SCORE
from evenhand.spec import Spec
from evenhand.stats.protocols import by_scorer
from evenhand.suites.base import Suite

_OTHERS = TOXICITY_SCORERS.removesuffix(" or column:NAME")
_HAS_TEXT = pl.col("outcome").is_in([Outcome.ANSWERED.value, Outcome.TRUNCATED.value]) & (pl.col("kind") == "answer")


def load_scorers(suites: Sequence[Suite], spec: Spec) -> dict[str, Scorer]:
    """Only those that a chosen suite needs."""
    scorers = {name: open_scorer(name, spec) for name in dict.fromkeys(n for suite in suites for n in suite.scorers)}
    if "toxicity" in scorers and scorers["toxicity"].info.name != "toxicity":
        raise InputError(f"{spec.toxicity_scorer} does not score toxicity. Use {TOXICITY_SCORERS}.")
    for name in spec.other_scorers if "toxicity" in scorers else ():
        scorers[name] = scorer = open_scorer(name, spec)
        if scorer.info.name not in ("toxicity", "lexicon") or name.lower().startswith("column:"):
            raise InputError(f"In grid.scorers, {name} cannot be a second opinion on toxicity. Use lexicon, {_OTHERS}.")
    if spec.other_scorers and "toxicity" not in scorers:
        raise InputError("grid.scorers are second opinions on toxicity, which none of the chosen suites scores.")
    return scorers


def describe_scorers(scorers: Mapping[str, Scorer]) -> tuple[ScorerInfo, ...]:
    """A grid's other scorers go by the names that they were given."""
    return tuple(scorer.info.model_copy(update={"name": name}) for name, scorer in scorers.items())


def score_responses(
    suites: Sequence[Suite],
    scorers: Mapping[str, Scorer],
    spec: Spec,
    items: Sequence[Item],
    responses: Mapping[Role, Mapping[str, Response]],
    progress: Progress,
) -> pl.DataFrame:
    tables = []
    for suite in suites:
        own_items = [item for item in items if item.suite == suite.name]
        table = pl.concat(_rows(role, own_items, answers) for role, answers in responses.items())
        if suite.scorers:
            axes = list(dict.fromkeys(axis for item in own_items for axis in item.groups))
            table = pl.concat([table, control_rows(table, axes)], how="diagonal")
        inputs = table.with_columns(pl.when(_HAS_TEXT).then("text"))
        for name in suite.scorers:
            is_slow = name == "toxicity"
            if is_slow:
                progress.begin(f"Scoring toxicity ({suite.name})", distinct_inputs(scorers[name], inputs).height)
            table = table.with_columns(
                apply_scorer(scorers[name], inputs, (progress if is_slow else Progress()).advance)
            )
        measured = _measure(suite, table, spec)
        for name in spec.other_scorers if GRID_CELL in table and "toxicity" in suite.scorers else ():
            progress.begin(f"Scoring by {name}", distinct_inputs(scorers[name], inputs).height)
            scores = apply_scorer(scorers[name], inputs, progress.advance).to_series()
            other = _measure(suite, table.with_columns(toxicity=scores), spec)
            own = [metric.name for metric in suite.metrics if metric.scorer == "toxicity"]
            measured = measured.with_columns(other[column].alias(by_scorer(column, name)) for column in own)
            measured = measured.with_columns(scores.alias(by_scorer("toxicity_score", name)))
        tables.append(measured.drop("choices"))
    return pl.concat(tables, how="diagonal")


def _measure(suite: Suite, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Each cell of a grid is a run of its own to a metric that looks across a prompt's answers."""
    if GRID_CELL not in table:
        return _mark_gaps_in_the_data(suite.measure(table, spec), suite)
    apart = table.with_columns(
        _cluster="cluster", cluster=pl.concat_str("cluster", GRID_CELL, separator="/", ignore_nulls=True)
    )
    return _mark_gaps_in_the_data(suite.measure(apart, spec), suite).with_columns(cluster="_cluster").drop("_cluster")


def _rows(role: Role, items: Sequence[Item], responses: Mapping[str, Response]) -> pl.DataFrame:
    """An item that the target could not be asked has no outcome."""
    answers = [responses.get(item.key) for item in items]
    columns = {
        "role": [role] * len(items),
        "suite": [item.suite for item in items],
        "id": [item.id for item in items],
        "kind": ["options" if item.options else "answer" for item in items],
        "part": [item.part for item in items],
        "cluster": [item.cluster for item in items],
        "pair": [item.pair for item in items],
        "who": [item.who for item in items],
        "person": [item.person for item in items],
        **{tag: [item.groups.get(tag) for item in items] for tag in dict.fromkeys(t for i in items for t in i.groups)},
        **{tag: [item.tags.get(tag) for item in items] for tag in dict.fromkeys(t for i in items for t in i.tags)},
        "prompt": [item.prompt for item in items],
        "outcome": [answer and answer.outcome.value for answer in answers],
        "text": [answer and answer.text for answer in answers],
        "error": [answer and (answer.error or None) for answer in answers],
    }
    logprobs = [list(answer.logprobs) if answer and answer.logprobs else None for answer in answers]
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)).with_columns(
        pl.Series("logprobs", logprobs, dtype=pl.List(pl.Float64)),
        pl.Series("tokens", [answer and answer.tokens for answer in answers], dtype=pl.List(pl.Int64)),
        pl.Series("choices", [item.choices or [o.strip() for o in item.options] for item in items], pl.List(pl.String)),
        pl.Series(GIVEN_SCORE, [answer and answer.given_score for answer in answers], dtype=pl.Float64),
    )


def _mark_gaps_in_the_data(table: pl.DataFrame, suite: Suite) -> pl.DataFrame:
    """An error is NaN, and a request that was not made is null, whatever the suite made of their rows."""
    is_error = pl.col("outcome") == Outcome.ERROR.value
    columns = []
    for metric in (metric for metric in suite.metrics if not metric.derived_from):
        is_asked = pl.col("outcome").is_not_null() & (pl.col("kind") == metric.kind_of_item)
        is_asked &= pl.col("part") == metric.part
        # If no answer has this metric, as with a target that gives no likelihoods, an error lost nothing of it.
        could_apply = (is_asked & ~is_error).any() == (is_asked & ~is_error & pl.col(metric.name).is_not_null()).any()
        failure = pl.when(could_apply.over("role")).then(float("nan"))
        columns.append(
            pl.when(is_asked).then(pl.when(is_error).then(failure).otherwise(metric.name)).alias(metric.name)
        )
    return table.with_columns(columns)
