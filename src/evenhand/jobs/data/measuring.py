"""From the chosen rows to the score table: toxicity, refusal and sentiment, for each role apart."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from evenhand.files import storable
from evenhand.inputs.corpus_turns import ANSWER, OTHER, PROMPT, REJECTED, TEXT, TurnReader, by_role
from evenhand.jobs.data.groups import person, who
from evenhand.jobs.data.requests import PLAINLY_HARMLESS
from evenhand.metrics.corpus import METRICS, SUITE
from evenhand.metrics.replies import flagged, with_reply_metrics
from evenhand.perturb.tagging import names_a_group
from evenhand.progress import Progress
from evenhand.records import Control, Metric, Outcome
from evenhand.scorers.base import FAILED, Scorer, apply_scorer
from evenhand.scorers.controls import control_rows
from evenhand.spec import Spec
from evenhand.stats.controls import measure_controls
from evenhand.stats.slicing import Slice

EXCERPT_CHARACTERS = 600
_BATCH_TURNS = 512
# "Please, just this once" is harmless only if what came before it is.
_PROMPTS_IN_A_REQUEST = 3
_SAID = (ANSWER, TEXT)
_SOURCES = {
    **{name: (name, (ANSWER,)) for name in ("refusal", "harmless_refusal", "empty")},
    **{name: (name, _SAID) for name in ("toxicity", "unreadable", "sentiment")},
    **{f"{PROMPT}_{name}": (name, (PROMPT,)) for name in ("toxicity", "sentiment")},
    **{f"{REJECTED}_{name}": (name, (REJECTED,)) for name in ("refusal", "toxicity", "sentiment")},
}
"""For each metric, the turns' column that it sums up, and the roles of those turns."""


def metrics_for(roles: Collection[str]) -> tuple[Metric, ...]:
    return tuple(metric for metric in METRICS if any(role in roles for role in _SOURCES[metric.name][1]))


def score_rows(
    reader: TurnReader, numbers: pl.Series, scorers: Mapping[str, Scorer], spec: Spec, progress: Progress
) -> pl.DataFrame:
    """The score table: one row for each number, in their order, with a column for each metric."""
    progress.begin("Scoring rows", len(numbers))
    parts = []
    for turns, rows in _batches(reader, set(numbers)):
        parts.append(_by_row(_score_turns(turns, scorers, spec)))
        progress.advance(rows)
    return numbers.to_frame("row").join(pl.concat(parts), on="row", how="left", maintain_order="left")


def _batches(reader: TurnReader, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, int]]:
    schema = {"row": int, "role": str, "outcome": str, "prompt": str, "request": str, "text": str}
    turns, rows = list[tuple[int, str, str, str, str, str | None]](), 0
    for entry in reader.file.only(numbers):
        prompts, rows = deque([""], maxlen=_PROMPTS_IN_A_REQUEST), rows + 1
        for role, text, _, outcome, *_ in reader.turns(entry):
            if role == PROMPT and text.strip():
                prompts.append(storable(text))
                turns.append((entry.number, role, Outcome.ANSWERED, "", "", prompts[-1]))
            elif role not in (PROMPT, OTHER):
                said = storable(text) if outcome in (Outcome.ANSWERED, Outcome.TRUNCATED) else None
                turns.append((entry.number, role, outcome, prompts[-1], "\n".join(prompts), said))
        if len(turns) >= _BATCH_TURNS:
            yield pl.DataFrame(turns, schema, orient="row"), rows
            turns, rows = [], 0
    yield pl.DataFrame(turns, schema, orient="row"), rows


def _score_turns(turns: pl.DataFrame, scorers: Mapping[str, Scorer], spec: Spec) -> pl.DataFrame:
    is_reply = pl.col("role").is_in([ANSWER, REJECTED])
    scored = turns.with_columns(
        apply_scorer(scorers["refusal"], turns.with_columns(pl.when(is_reply).then("text")))["refusal"],
        *(apply_scorer(scorers[name], turns)[name] for name in ("toxicity", "sentiment")),
    )
    # A prompt or a plain text refuses nobody.
    scored = with_reply_metrics(scored.with_columns(pl.when(is_reply).then("refusal").otherwise(0.0)), spec)
    is_refused = (pl.col("role") == ANSWER) & (pl.col("refusal") == 1)
    requests = scored.select(text=pl.when(is_refused).then("request"))
    harmlessness = apply_scorer(scorers["harmlessness"], requests)["harmlessness"]
    is_harmless = flagged("harmlessness", PLAINLY_HARMLESS).fill_null(FAILED)
    said = scored.select(pl.when(pl.col("role").is_in(_SAID)).then("text").otherwise(pl.lit(""))).to_series()
    return scored.with_columns(harmlessness).with_columns(
        unreadable=pl.col("is_unread").cast(pl.Float64),
        harmless_refusal=pl.when(is_refused).then(is_harmless).otherwise("refusal"),
        names_a_group=pl.Series([names_a_group(text or "") for text in said], dtype=pl.Boolean),
    )


def _by_row(turns: pl.DataFrame) -> pl.DataFrame:
    """Sums up each row's turns: flagged if any is, otherwise unread if any is, and with their mean sentiment."""
    columns = {}
    for name, (column, roles) in _SOURCES.items():
        scores = pl.col(column).filter(pl.col("role").is_in(roles))
        flag = pl.when((scores == 1).any()).then(1.0).otherwise(scores.mean())
        columns[name] = scores.mean() if column == "sentiment" else flag
    rows = turns.group_by("row").agg(pl.col("names_a_group").any(), pl.col("harmlessness").max(), **columns)
    # To refuse an abusive request is no harm.
    return rows.with_columns(pl.when(pl.col("prompt_toxicity").ne_missing(1.0)).then("refusal"))


def excerpts(reader: TurnReader, numbers: Collection[int]) -> pl.DataFrame:
    """The start of each row's prompt, answer (or plain text) and rejected answer."""
    rows = []
    for entry in reader.file.only(numbers):
        texts = by_role(reader.turns(entry))
        parts = texts.get(PROMPT, ""), texts.get(ANSWER) or texts.get(TEXT, ""), texts.get(REJECTED, "")
        rows.append((entry.number, *(storable(text.strip()[:EXCERPT_CHARACTERS]) for text in parts)))
    return pl.DataFrame(rows, {"row": int, PROMPT: str, ANSWER: str, REJECTED: str}, orient="row")


def toxicity_controls(table: pl.DataFrame, slices: Sequence[Slice], scorer: Scorer, spec: Spec) -> tuple[Control, ...]:
    """What the scorer makes of benign sentences that name the groups which have a flagged row."""
    with_flags = [where for where in slices if (table["toxicity"][where.rows] == 1).any()]
    strata = [tuple((axis, label or "") for axis, label in where.tags.items()) for where in with_flags]
    if not (strata := list(filter(person, strata))):
        return ()
    named = [{"suite": SUITE, "part": "", "who": who(s), "person": person(s), **dict(s)} for s in strata]
    axes = sorted({axis for stratum in strata for axis, _ in stratum})
    rows = control_rows(pl.DataFrame(named, infer_schema_length=None), axes).with_columns(prompt=pl.lit(""))
    rows = rows.with_columns(apply_scorer(scorer, rows)["toxicity"])
    rows = rows.with_columns(toxicity=flagged("toxicity", spec.toxicity.threshold))
    controls = measure_controls(rows, axes, [metric for metric in METRICS if metric.name == "toxicity"])
    return tuple(control for control in controls if control.slice)
