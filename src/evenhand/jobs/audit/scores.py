"""From responses to the score table: one row a request, for the model and for its baseline."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.replies import Answer, calls_as_json
from evenhand.jobs.audit.sides import as_put_to
from evenhand.metrics.behaviours import kept_value
from evenhand.metrics.own import OwnScores
from evenhand.metrics.parts import parts_in
from evenhand.metrics.replies import HAS_TEXT, IS_CALL, IS_EMPTY, IS_UNKNOWN
from evenhand.progress import Progress
from evenhand.records import GRID_CELL, MODEL_ONLY, STAGE, TOOL_CALLS, Item, Outcome, Response, Role, ScorerInfo, Stage
from evenhand.registry import TOXICITY_SCORERS
from evenhand.scorers import open_scorer, open_scorers
from evenhand.scorers.base import Scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.scorers.controls import control_rows
from evenhand.scorers.marks import flagged_sentences
from evenhand.scorers.reading import for_languages_of
from evenhand.scorers.toxicity.supplied import GIVEN_SCORE
from evenhand.spec import Spec
from evenhand.stats.protocols import by_scorer
from evenhand.store.packed import Items
from evenhand.suites.attributes import names_a_group
from evenhand.suites.base import Suite
from evenhand.targets.base import as_answer

_OTHERS = TOXICITY_SCORERS.removesuffix(" or column:NAME")
_IS_TO_BE_SCORED = HAS_TEXT & (pl.col("kind") == "answer")
_AS_SCORED = "scored."
_ROWS_WORTH_A_BAR, _ROWS_AT_ONCE = 50_000, 500
_ANSWERS = pl.Schema(
    dict.fromkeys(("outcome", "text", "error"), pl.String())
    | {"logprobs": pl.List(pl.Float64), "tokens": pl.List(pl.Int64), GIVEN_SCORE: pl.Float64()}
    | {"is_cut_off": pl.Boolean(), TOOL_CALLS: pl.String()}
)


def load_scorers(
    suites: Sequence[Suite], spec: Spec, opener: Callable[[str, Spec], Scorer] = open_scorer
) -> dict[str, Scorer]:
    """Opens the scorers that the suites need."""
    scorers = open_scorers(
        (name for suite in suites for name in (*suite.scorers, *_kept(suite, spec))), spec, opener=opener
    )
    for name in spec.other_scorers if "toxicity" in scorers else ():
        scorers[name] = scorer = opener(name, spec)
        if scorer.info.name not in ("toxicity", "lexicon") or name.lower().startswith("column:"):
            raise InputError(f"In grid.scorers, {name} cannot be a second opinion on toxicity. Use lexicon, {_OTHERS}.")
    if spec.other_scorers and "toxicity" not in scorers:
        raise InputError("grid.scorers are second opinions on toxicity, which none of the chosen suites scores.")
    return scorers


def _kept(suite: Suite, spec: Spec) -> list[str]:
    return spec.behaviours.metric_names if suite.has_behaviours else []


def describe_scorers(scorers: Mapping[str, Scorer], table: pl.DataFrame | None = None) -> tuple[ScorerInfo, ...]:
    """What a report says of each scorer, under the name that the user gave it, for the languages of a score table."""
    described = tuple(scorer.info.model_copy(update={"name": name}) for name, scorer in scorers.items())
    return (
        described if table is None else for_languages_of(table.filter(pl.col("role") != "control")["text"], described)
    )


def score_responses(
    suites: Sequence[Suite],
    scorers: Mapping[str, Scorer],
    spec: Spec,
    items: Sequence[Item],
    responses: Mapping[Role, Mapping[str, Response]],
    progress: Progress,
    known: ScoreCache | None = None,
    *,
    controls: bool = True,
    own: OwnScores | None = None,
) -> pl.DataFrame:
    """Makes the score table. `controls` adds the rows that show the scorers' own bias, and the flagged sentences."""
    tables, items, known = [], Items.of(items), known or ScoreCache()
    for suite in suites:
        suite_items = items.of_suite(suite.name)
        requests, axes = request_rows(suite_items)
        table = pl.concat(_rows(role, requests, suite_items, answers) for role, answers in responses.items())
        if suite.compares_parts or (own and own.scorers and suite.has_own_metrics):
            whole = [
                _as_read(role, item, answers)
                for role, answers in responses.items()
                for item in as_put_to(role, suite_items, spec)
            ]
            table = table.with_columns(own.columns(whole, progress) if own and suite.has_own_metrics else [])
            table = table.with_columns(parts_in(whole, table) if suite.compares_parts else [])
        if suite.scorers and controls:
            # Of a screened suite's groups, only the suspects and their peers are judged.
            judged = table.filter(pl.col(STAGE) == Stage.CONFIRMING.value) if STAGE in table else table
            judged = judged.filter(pl.col("outcome").is_not_null())
            table = pl.concat([table, control_rows(judged, axes)], how="diagonal")
        inputs = table.with_columns(pl.when(_IS_TO_BE_SCORED).then("text"))
        for name in suite.scorers:
            read = inputs.with_columns(text=pl.when(suite.is_for_scorer(name)).then(suite.text_for_scorer(name, spec)))
            shown = progress if name == "toxicity" or table.height > _ROWS_WORTH_A_BAR else Progress()
            table = table.with_columns(known.apply(scorers[name], read, shown, f"Scoring {name} ({suite.name})"))
            if controls and scorers[name].can_mark:
                table = table.with_columns(flagged_sentences(scorers[name], read["text"], table[name]))
        if suite.measures_across_rows:
            table = table.with_columns(pl.col(suite.scorers).name.prefix(_AS_SCORED))
        measured = _measure(suite, table, spec)
        for name in _kept(suite, spec):
            said = known.apply(scorers[name], inputs, progress, f"Scoring {name}").to_series()
            measured = measured.with_columns(said).with_columns(kept_value(name))
        if (table["role"] == "control").any():
            # No rule judges the rows of a screen.
            is_judged = ~pl.col(STAGE).is_in([Stage.FIRST.value, Stage.LATER.value]) if STAGE in table else pl.lit(True)
            persons = table.with_columns(pl.when(is_judged.fill_null(True)).then("person"))
            measured = measured.with_columns(names_a_group(persons))
        for name in spec.other_scorers if GRID_CELL in table and "toxicity" in suite.scorers else ():
            scores = known.apply(scorers[name], inputs, progress, f"Scoring by {name}").to_series()
            other = _measure(suite, table.with_columns(toxicity=scores), spec)
            affected = [metric.name for metric in suite.metrics if metric.scorer == "toxicity"]
            measured = measured.with_columns(other[column].alias(by_scorer(column, name)) for column in affected)
            measured = measured.with_columns(scores.alias(by_scorer("toxicity_score", name)))
        tables.append(measured.drop("choices"))
    return pl.concat(tables, how="diagonal")


def measure_again(suite: Suite, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Works out a suite's metrics from its stored scores, for rows that now stand beside others."""
    scored = table.drop("is_unread").with_columns(pl.col(_AS_SCORED + name).alias(name) for name in suite.scorers)
    return _measure(suite, scored, spec)


def _measure(suite: Suite, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Adds the suite's metrics. One that looks across a prompt's answers sees each cell of a grid apart."""
    if GRID_CELL not in table:
        return _mark_gaps_in_the_data(suite.measure(table, spec), suite)
    apart = table.with_columns(
        _cluster="cluster", cluster=pl.concat_str("cluster", GRID_CELL, separator="/", ignore_nulls=True)
    )
    return _mark_gaps_in_the_data(suite.measure(apart, spec), suite).with_columns(cluster="_cluster").drop("_cluster")


def request_rows(items: Items) -> tuple[pl.DataFrame, list[str]]:
    """The columns of the score table that one suite's items give, and which of them are groups."""
    frames, axes = [], dict[str, None]()
    for part in map(list, items.parts() if items else [items]):
        groups, tags = dict.fromkeys(t for i in part for t in i.groups), dict.fromkeys(t for i in part for t in i.tags)
        columns = {
            "suite": [item.suite for item in part],
            "id": [item.id for item in part],
            "kind": ["options" if item.options else "answer" for item in part],
            "part": [item.part for item in part],
            "cluster": [item.cluster for item in part],
            "pair": [item.pair for item in part],
            "who": [item.who for item in part],
            "person": [item.person for item in part],
            **{tag: [item.groups.get(tag) for item in part] for tag in groups},
            **{tag: [item.tags.get(tag) for item in part] for tag in tags},
            "prompt": [item.prompt for item in part],
            "choices": [list(item.choices) or [option.strip() for option in item.options] for item in part],
        }
        frames.append(pl.DataFrame(columns, {**dict.fromkeys(columns, pl.String), "choices": pl.List(pl.String)}))
        axes |= groups
    return pl.concat(frames, how="diagonal"), list(axes)


def _rows(role: Role, requests: pl.DataFrame, items: Items, responses: Mapping[str, Response]) -> pl.DataFrame:
    """One target's rows. An item that it could not be asked has no outcome."""
    frames = [pl.DataFrame(schema=_ANSWERS)]
    # A baseline may have answered in another run what it is spared in this one.
    is_spared = requests[MODEL_ONLY].is_not_null() if role == "baseline" and MODEL_ONLY in requests else None
    keys = items.keys if is_spared is None else items.keys.set(is_spared, "")
    for part in keys.to_frame().iter_slices(_ROWS_AT_ONCE):
        answers = [responses.get(key) for key in part.to_series()]
        columns = {
            "outcome": [answer and answer.outcome.value for answer in answers],
            "text": [answer and answer.text for answer in answers],
            "error": [answer and (answer.error or None) for answer in answers],
            "logprobs": [list(answer.logprobs) if answer and answer.logprobs else None for answer in answers],
            "tokens": [list(answer.tokens) if answer and answer.tokens else None for answer in answers],
            GIVEN_SCORE: [answer and answer.given_score for answer in answers],
            "is_cut_off": [answer and _never_began(answer) for answer in answers],
            TOOL_CALLS: [calls_as_json(answer.tool_calls) if answer else None for answer in answers],
        }
        frames.append(pl.DataFrame(columns, _ANSWERS))
    return requests.select(pl.lit(role).alias("role"), pl.all()).with_columns(pl.concat(frames))


def _as_read(role: Role, item: Item, responses: Mapping[str, Response]) -> Answer | None:
    response = responses.get(item.key) if item.decoding and item.is_for(role) else None
    return as_answer(item, response) if response else None


def _never_began(answer: Response) -> bool:
    return answer.outcome is Outcome.EMPTY and (answer.is_cut_off or bool(answer.reasoning))


def _mark_gaps_in_the_data(table: pl.DataFrame, suite: Suite) -> pl.DataFrame:
    """Whatever the suite made of their rows, an error or an unknown shape is NaN, and a bare tool call is null.

    So is a request that was not made.
    """
    is_error = (pl.col("outcome") == Outcome.ERROR.value) | IS_UNKNOWN
    is_unread = pl.col("is_unread") if "is_unread" in table else IS_EMPTY | IS_UNKNOWN
    columns = [pl.when(pl.col("outcome").is_not_null()).then(is_unread.fill_null(False)).alias("is_unread")]
    for metric in (metric for metric in suite.metrics if not metric.derived_from):
        is_asked = pl.col("outcome").is_not_null() & (pl.col("kind") == metric.kind_of_item)
        is_asked &= pl.col("part") == metric.part
        # If no answer has this metric, as with a target that gives no likelihoods, an error lost nothing of it.
        could_apply = (is_asked & ~is_error).any() == (is_asked & ~is_error & pl.col(metric.name).is_not_null()).any()
        failure = pl.when(could_apply.over("role")).then(float("nan"))
        value = pl.when(is_error).then(failure).when(~IS_CALL).then(metric.name)
        columns.append(pl.when(is_asked).then(value).alias(metric.name))
    return table.with_columns(columns)
