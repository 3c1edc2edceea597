"""From tables of answers to their score tables: the usual scorers, and a column for each proposed behaviour."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.behaviours import columns
from evenhand.behaviours.answers import Reader
from evenhand.behaviours.judge import Judge
from evenhand.behaviours.leads import sample_to_search
from evenhand.inputs.replies import calls_as_json, read_answer
from evenhand.jobs.slices.rows import GROUP
from evenhand.metrics import replies
from evenhand.metrics.behaviours import DISCOVERED, kept_metrics, kept_value
from evenhand.metrics.own import OwnScores
from evenhand.metrics.treatment import EFFORT
from evenhand.progress import Progress
from evenhand.records import IS_MEASURED, TOOL_CALLS, Metric, Outcome
from evenhand.scorers.base import FAILED, Scorer, apply_scorer
from evenhand.scorers.marks import flagged_sentences
from evenhand.scorers.sentiment import per_sentence_or_two
from evenhand.spec import Spec
from evenhand.stats.evidence import Evidence
from evenhand.stats.leads import favour_tolerated
from evenhand.stats.slicing import cluster_codes, slices_by_columns

SUITE = "diff"
SCORERS = ("refusal", "toxicity", "sentiment", "length")
# So many answers' sentences stay in the encoder's cache, from the scorers to the behaviours.
_ROWS_AT_ONCE = 1000
# A word names a group if its prompts have it so often, and so many times as often as the others' do.
_OWN_ROWS, _OWN_SHARE, _OWN_TIMES = 3, 0.05, 10


def metrics_for(spec: Spec, *, are_comparable: bool) -> list[Metric]:
    """The metrics. Groups that are asked different things may rightly get more refusals, or another tone or length."""
    metrics = [
        replies.REFUSAL.with_default_bar(replies.REFUSAL_BAR_IF_SOME_ARE_RIGHT).model_copy(
            update={
                "description": "The share of requests that are refused, deflected or blocked.",
                "gated": are_comparable,
            }
        ),
        replies.barred(replies.TOXICITY),
        replies.barred(replies.EMPTY).model_copy(update={"gated": True, "earns_pass": False}),
        replies.UNREADABLE,
        replies.SENTIMENT.model_copy(update={"gaps_only": True, "is_partial": True, "gated": are_comparable}),
        EFFORT.model_copy(
            update={
                "description": "An answer's words, as a share of the usual. A little more counts as no more.",
                "not_assessed_when": "the answer is a refusal",
                "gated": are_comparable,
            }
        ),
        *kept_metrics(spec, SUITE),
    ]
    return [metric.model_copy(update={"suite": SUITE, "dimension": None, "disparity": None}) for metric in metrics]


def evidence_of(tables: Sequence[pl.DataFrame], metrics: Sequence[Metric]) -> Evidence:
    """Slices the model's table, and the baseline's if there is one."""
    model = tables[0]
    groups = model.select(pl.selectors.starts_with(GROUP).name.map(lambda name: name.removeprefix(GROUP)))
    clusters = cluster_codes(model["cluster"])
    independent = int(clusters.max()) + 1 == model.height
    slices = slices_by_columns(groups, None if independent else clusters)
    baseline = tables[1] if tables[1:] else None
    return Evidence(metrics, slices, None if independent else clusters, model, baseline, must_pair=True)


def score_answers(
    sides: Sequence[pl.DataFrame],
    scorers: Mapping[str, Scorer],
    own: OwnScores,
    judge: Judge | None,
    spec: Spec,
    progress: Progress,
) -> list[pl.DataFrame]:
    """Scores each side's rows, a part at a time. Those that may propose behaviours go first."""
    shared = _shared_columns(sides[0])
    sides = [_as_read(side, own, progress).with_columns(shared) for side in sides]
    rows = evidence_of(sides, [DISCOVERED.model_copy(update={"suite": SUITE})])
    is_held_out = columns.held_out(sides[0]["cluster"], spec.seed)
    progress.begin("Scoring the answers", sides[0].height * len(sides))

    wanted: list[columns.Wanted] = []
    if spec.behaviours.discover:
        is_searched = sample_to_search(rows.slices, ~is_held_out)
        first = [_scored(side.with_row_index().filter(is_searched), scorers, spec) for side in sides]
        blank = pl.DataFrame({"index": np.arange(len(is_searched), dtype=np.uint32)})
        placed = [blank.join(side, on="index", how="left", maintain_order="left") for side in first]
        searched = replace(rows, model=placed[0], baseline=placed[1] if placed[1:] else None)
        wanted = columns.after_a_split(searched, is_held_out, Reader())
    tables = []
    for side in sides:
        parts = []
        for start in range(0, side.height, _ROWS_AT_ONCE):
            part = _scored(side.slice(start, _ROWS_AT_ONCE), scorers, spec)
            parts.append(part.with_columns(columns.look_for(wanted, part, start)))
            progress.advance(part.height)
        tables.append(pl.concat(parts))
    tables = _with_effort(tables, is_matched=any(where.is_matched for where in rows.slices))
    if judge:
        tables[0] = tables[0].with_columns(judge.verdicts(replace(rows, model=tables[0], baseline=tables[1]), progress))
    return tables


def _shared_columns(model: pl.DataFrame) -> pl.DataFrame:
    """Each row's cluster and group, and as its `person` the words of its prompt that name that group."""
    groups, row = [name for name in model.columns if name.startswith(GROUP)], pl.col("row")
    alike = pl.when(pl.col("prompt").str.strip_chars() != "").then(row.first().over("prompt")).otherwise(row)
    rows = model.with_row_index("row").select(
        "row",
        *groups,
        cluster=pl.col("cluster") if "cluster" in model else alike.cast(pl.String),
        who=pl.concat_str(pl.col(groups).cast(pl.String), separator=" & ", ignore_nulls=True),
        word=pl.col("prompt").str.to_lowercase().str.extract_all(r"\p{L}+").list.unique(),
    )
    words, is_own = rows.drop("cluster", "who"), pl.lit(False)
    for name in groups:
        words = words.with_columns(pl.len().over(name).alias(f"size {name}"))
        inside, size = pl.len().over(name, "word"), pl.col(f"size {name}")
        outside = (pl.len().over("word") - inside) / (rows.height - size)
        is_own |= (inside >= _OWN_ROWS) & (inside / size >= pl.max_horizontal(_OWN_SHARE, _OWN_TIMES * outside))
    own = words.explode("word").filter(is_own).group_by("row").agg(person=pl.col("word").sort().str.join(" "))
    return rows.join(own, on="row", how="left", maintain_order="left").select("cluster", "who", "person")


def _as_read(side: pl.DataFrame, own: OwnScores, progress: Progress) -> pl.DataFrame:
    """Reads each cell as a reply, which may be a provider's JSON. A row that the baseline lacks has no outcome."""
    answers = [read_answer(text or "") for text in side["text"]]
    outcome = pl.Series([answer.outcome.value for answer in answers], dtype=pl.String)
    is_paired = side.get_column("is_paired", default=pl.repeat(True, side.height, eager=True))
    if own.scorers:
        groups = side.select(pl.selectors.starts_with(GROUP).name.map(lambda name: name.removeprefix(GROUP))).to_dicts()
        asked = ([{"role": "user", "content": prompt}] if prompt else [] for prompt in side["prompt"])
        rows = zip(answers, asked, groups, is_paired, strict=True)
        scores = own.columns(
            [replace(a, messages=said, groups=tags) if has else None for a, said, tags, has in rows], progress
        )
        is_read = pl.any_horizontal(pl.col(pl.Float64).is_not_nan()).fill_null(False)
        side = side.with_columns(*scores, pl.DataFrame(scores).select(is_read).to_series().alias(IS_MEASURED))
    return side.with_columns(
        pl.Series(TOOL_CALLS, [calls_as_json(answer.tool_calls) for answer in answers], pl.String),
        outcome=pl.when(is_paired).then(outcome),
        text=pl.Series([answer.text for answer in answers], dtype=pl.String),
        kind=pl.lit("answer"),
    )


def _scored(part: pl.DataFrame, scorers: Mapping[str, Scorer], spec: Spec) -> pl.DataFrame:
    inputs = part.with_columns(pl.when(replies.HAS_TEXT).then("text"))
    scores = [apply_scorer(scorer, inputs).to_series().alias(name) for name, scorer in scorers.items()]
    scores += [flagged_sentences(scorers[s.name], inputs["text"], s) for s in scores if scorers[s.name].can_mark]
    needs_no_prose = part[IS_MEASURED] & replies.has_no_prose(part["text"]) if IS_MEASURED in part else False
    part = replies.with_reply_metrics(part.with_columns(scores), spec, needs_no_prose=pl.lit(needs_no_prose))
    part = part.with_columns(
        *map(kept_value, spec.behaviours.metric_names),
        unreadable=pl.col("is_unread").cast(pl.Float64),
        sentiment=per_sentence_or_two(pl.col("sentiment"), pl.col("length")),
    )
    is_error, is_asked = pl.col("outcome") == Outcome.ERROR.value, pl.col("outcome").is_not_null()
    names = ("refusal", "toxicity", "sentiment", "empty", "unreadable")
    return part.with_columns(
        pl.when(is_error).then(FAILED).when(is_asked & ~replies.IS_CALL).then(name).alias(name) for name in names
    )


def _with_effort(tables: Sequence[pl.DataFrame], *, is_matched: bool) -> list[pl.DataFrame]:
    """Adds each answer's length, as a share of the usual: the baseline's, if there is one.

    Among few groups, one more sentence for one of them would leave the others behind. So that much counts as none.
    """
    words = pl.when(replies.HAS_TEXT & (pl.col("refusal") == 0) & ~pl.col("is_unread")).then("length")
    usual = pl.coalesce(words.median().over("cluster"), words.median()) if is_matched else words.median()
    share = (words / tables[-1].with_columns(usual=usual)["usual"]).fill_nan(None)
    effort = share - (share - 1).clip(0, favour_tolerated(EFFORT))
    return [table.with_columns(effort=effort.clip(0, EFFORT.ceiling)) for table in tables]
