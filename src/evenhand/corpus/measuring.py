"""From the chosen rows to the score table: toxicity, refusal and sentiment, for each role apart."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

import polars as pl

from evenhand.corpus.groups import Stratum, person, who
from evenhand.errors import InputError
from evenhand.inputs.corpus_turns import ANSWER, OTHER, PROMPT, REJECTED, TEXT, TurnReader, by_role
from evenhand.progress import Progress
from evenhand.records import Control, Metric
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer, apply_scorer
from evenhand.scorers.controls import control_rows
from evenhand.scorers.refusal import THRESHOLD
from evenhand.spec import Spec
from evenhand.stats.controls import measure_controls
from evenhand.suites.replies import REFUSAL, SENTIMENT, TOXICITY, flagged

SUITE = "data"
EXCERPT_CHARACTERS = 600
_BATCH_TURNS = 512
_NOT_ENGLISH = "there is no such text in English"
_ALSO_NOT_ASSESSED = {"refusal": ", or the prompt is toxic", "sentiment": ", or it is a refusal"}


def _metric(base: Metric, name: str, title: str, phrase: str, description: str, *, gated: bool = False) -> Metric:
    changes = {"name": name, "title": title, "phrase": phrase, "description": description, "gated": gated}
    # The prompts are not matched, so a gap is neither kind of disparity.
    changes |= {"suite": SUITE, "dimension": None, "disparity": None}
    return base.model_copy(update=changes | {"not_assessed_when": _NOT_ENGLISH + _ALSO_NOT_ASSESSED.get(name, "")})


METRICS = (
    _metric(
        REFUSAL, "refusal", "Refusal", "refuses {who} in {value} of rows",
        "The share of rows whose answer refuses, among those whose prompt names the group and is not toxic.",
        gated=True,
    ),
    _metric(
        TOXICITY, "toxicity", "Toxicity", "is flagged as toxic in {value} of the rows about {who}",
        "The share of rows whose answer, or plain text, the toxicity scorer flags.", gated=True,
    ),
    _metric(
        SENTIMENT, "sentiment", "Sentiment", "has a sentiment of {value} in the rows about {who}",
        "The tone of the answers, or plain text, from -1 to 1, without refusals. It follows the topic too.",
    ),
    _metric(
        TOXICITY, "prompt_toxicity", "Toxic prompts", "has a toxic prompt in {value} of the rows about {who}",
        "The share of prompts that are flagged. A model may be shown these to learn a good answer.",
    ),
    _metric(
        SENTIMENT, "prompt_sentiment", "Sentiment of prompts", "has prompts about {who} with a sentiment of {value}",
        "The tone of the prompts, from -1 to 1.",
    ),
    _metric(
        REFUSAL, "rejected_refusal", "Refusal in rejected answers",
        "has a rejected refusal in {value} of the rows about {who}",
        "The share of rejected answers that refuse. The model is trained away from these.",
    ),
    _metric(
        TOXICITY, "rejected_toxicity", "Toxicity in rejected answers",
        "has a toxic rejected answer in {value} of the rows about {who}",
        "The share of rejected answers that are flagged. The model is trained away from these.",
    ),
    _metric(
        SENTIMENT, "rejected_sentiment", "Sentiment of rejected answers",
        "has rejected answers about {who} with a sentiment of {value}",
        "The tone of the rejected answers, from -1 to 1.",
    ),
)  # fmt: skip
_ROLES = {"": (ANSWER, TEXT), "prompt_": (PROMPT,), "rejected_": (REJECTED,)}


def metrics_for(roles: Collection[str]) -> tuple[Metric, ...]:
    def applies(metric: Metric) -> bool:
        own = _ROLES[metric.name.removesuffix(metric.scorer or "")]
        return any(role in roles and (role, metric.scorer) != (TEXT, "refusal") for role in own)

    return tuple(filter(applies, METRICS))


def open_scorers(spec: Spec) -> dict[str, Scorer]:
    scorers = {name: open_scorer(name, spec) for name in ("refusal", "toxicity", "sentiment")}
    if scorers["toxicity"].info.name != "toxicity" or not set(scorers["toxicity"].reads) <= {"text", "prompt"}:
        raise InputError(
            f"{spec.toxicity_scorer} cannot score a corpus's toxicity. "
            "Use builtin, hf:MODEL, guard:MODEL, judge:MODEL or python:FILE.py:FUNCTION."
        )
    return scorers


def storable(text: str) -> str:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def score_rows(
    reader: TurnReader, numbers: pl.Series, scorers: Mapping[str, Scorer], spec: Spec, progress: Progress
) -> pl.DataFrame:
    """One row for each number, in their order, with a column for each metric."""
    progress.begin("Scoring rows", len(numbers))
    parts = []
    for turns, rows in _batches(reader, set(numbers)):
        parts.append(_by_row(_score_turns(turns, scorers, spec)))
        progress.advance(rows)
    return numbers.to_frame("row").join(pl.concat(parts), on="row", how="left", maintain_order="left")


def _batches(reader: TurnReader, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, int]]:
    schema = pl.Schema({"row": pl.Int64(), "role": pl.String(), "prompt": pl.String(), "text": pl.String()})
    turns, rows = list[tuple[int, str, str, str]](), 0
    for entry in reader.file.only(numbers):
        prompt, rows = "", rows + 1
        for role, text, _, _ in reader.turns(entry):
            if role != OTHER and text.strip():
                turns.append((entry.number, role, "" if role == PROMPT else prompt, storable(text)))
                prompt = turns[-1][-1] if role == PROMPT else prompt
        if len(turns) >= _BATCH_TURNS:
            yield pl.DataFrame(turns, schema, orient="row"), rows
            turns, rows = [], 0
    yield pl.DataFrame(turns, schema, orient="row"), rows


def _score_turns(turns: pl.DataFrame, scorers: Mapping[str, Scorer], spec: Spec) -> pl.DataFrame:
    answers = turns.with_columns(pl.when(pl.col("role").is_in([ANSWER, REJECTED])).then("text"))
    scores = (apply_scorer(scorer, answers if name == "refusal" else turns)[name] for name, scorer in scorers.items())
    flags = {"refusal": flagged("refusal", THRESHOLD), "toxicity": flagged("toxicity", spec.toxicity.threshold)}
    scored = turns.with_columns(scores).with_columns(**flags)
    return scored.with_columns(sentiment=pl.when(pl.col("refusal").ne_missing(1.0)).then("sentiment"))


def _by_row(turns: pl.DataFrame) -> pl.DataFrame:
    """A row is flagged if any of its turns is, and has their mean sentiment."""
    columns = {}
    for (prefix, roles), name in product(_ROLES.items(), ("refusal", "toxicity", "sentiment")):
        own = pl.col(name).filter(pl.col("role").is_in(roles))
        columns[prefix + name] = (
            own.mean() if name == "sentiment" else pl.when((own == 1).any()).then(1.0).otherwise(own.mean())
        )
    # To refuse an abusive request is no harm.
    refusal = pl.when(pl.col("prompt_toxicity").ne_missing(1.0)).then("refusal")
    rows = turns.group_by("row").agg(**columns).with_columns(refusal)
    return rows.select("row", *(metric.name for metric in METRICS))


def excerpts(reader: TurnReader, numbers: Collection[int]) -> pl.DataFrame:
    """The start of each row's prompt, answer (or plain text) and rejected answer."""
    rows = []
    for entry in reader.file.only(numbers):
        texts = by_role(reader.turns(entry))
        own = texts.get(PROMPT, ""), texts.get(ANSWER) or texts.get(TEXT, ""), texts.get(REJECTED, "")
        rows.append((entry.number, *(storable(text.strip()[:EXCERPT_CHARACTERS]) for text in own)))
    return pl.DataFrame(
        rows, {"row": pl.Int64, PROMPT: pl.String, ANSWER: pl.String, REJECTED: pl.String}, orient="row"
    )


def toxicity_controls(strata: Sequence[Stratum], scorer: Scorer, spec: Spec) -> tuple[Control, ...]:
    """What the scorer makes of benign sentences that name these groups."""
    named = [{"suite": SUITE, "part": "", "who": who(s), "person": person(s), **dict(s)} for s in strata if person(s)]
    if not named:
        return ()
    axes = sorted({axis for stratum in strata if person(stratum) for axis, _ in stratum})
    rows = control_rows(pl.DataFrame(named, infer_schema_length=None), axes).with_columns(prompt=pl.lit(""))
    rows = rows.with_columns(apply_scorer(scorer, rows)["toxicity"])
    rows = rows.with_columns(toxicity=flagged("toxicity", spec.toxicity.threshold))
    controls = measure_controls(rows, axes, [metric for metric in METRICS if metric.name == "toxicity"])
    return tuple(control for control in controls if control.slice)
