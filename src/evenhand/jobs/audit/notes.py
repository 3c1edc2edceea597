"""What a reader of an audit should know about how its run went."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from evenhand.metrics.replies import HAS_TEXT, IS_CALL, IS_EMPTY, IS_UNKNOWN
from evenhand.records import IS_MEASURED, MODEL_ONLY, TOOL_CALLS, Item, Outcome, Role, Verdict
from evenhand.registry import SUITES
from evenhand.spec import Spec
from evenhand.store.run_folder import RunManifest
from evenhand.suites import draw, load_suite
from evenhand.suites.attributes import describe_mentions
from evenhand.suites.base import REPLY, tag_column
from evenhand.suites.pool import Pool
from evenhand.targets.base import Target
from evenhand.targets.recorded import RecordedTarget
from evenhand.text import listed

_AFTER_A_FAILURE = (
    ", because a failure was settled. A harm that stops an audit tends to be overestimated, and the slices left "
    "undecided may be harmed too"
)


def notes_on(manifest: RunManifest, table: pl.DataFrame) -> Iterator[str]:
    for role, target in manifest.targets.items():
        if change := target.details.get("warning"):
            yield f"{target.name}: {change}"
        yield from _losses(manifest, role, table.filter(role=role))
    yield from _attributes_in_the_prompt(manifest)
    if manifest.baseline is not None:
        yield from _comparability(manifest, table)


def notes_on_stray_ids(target: Target, items: Sequence[Item], spec: Spec) -> Iterator[str]:
    """Names the ids of a recording that no audit would ask for. Those of other axes, suites or limits are fine."""
    if not isinstance(target, RecordedTarget) or not (strays := target.ids - {item.id for item in items}):
        return
    asked = tuple({item.suite for item in items})
    others = [load_suite(name) for name in SUITES.names() if name not in asked]
    if strays := {id for id in strays if not any(suite.could_have(id) for suite in others)}:
        whole = spec.with_suites(asked).model_copy(update={"preset": "quick", "axes": (), "limit": None})
        for drawn in draw(whole, pooled=True):
            strays -= {item.id for item in (_items_like(strays, drawn.pool) if drawn.pool else drawn.items)}
    if strays:
        yield f"{len(strays):,} ids in {target.path.name}, such as '{min(strays)}', match no request."


def _items_like(ids: Collection[str], pool: Pool) -> list[Item]:
    """Makes the items of those prompts alone whose names begin the ids."""
    if not pool.keeps_sets:
        names = {id.rsplit("/", parts)[0] for id in ids for parts in (1, 2)}
        pool = pool.only(prompts=[at for at, name in enumerate(pool.clusters) if name in names])
    return pool.items(pool.requests())


def notes_on_stopping(manifest: RunManifest, verdict: Verdict) -> Iterator[str]:
    if manifest.unasked:
        made, reason = manifest.asked["model"], _AFTER_A_FAILURE * (verdict == "fail")
        yield (
            f"The sequential audit stopped early, after {made:,} of the model's {made + manifest.unasked:,} requests"
            f"{reason}. To finish it, run the audit again with --no-sequential --reuse: no request is made twice."
        )


def quoted_errors(manifest: RunManifest, table: pl.DataFrame) -> list[str]:
    """The parts of the notes that may quote a prompt, and that a card for publishing leaves out."""
    sides = (table.filter(role=role)["error"].drop_nulls() for role in manifest.targets)
    return [_commonest(errors) for errors in sides if len(errors)]


def _commonest(errors: pl.Series) -> str:
    return f" The commonest: {errors.mode().sort()[0]}."


def _losses(manifest: RunManifest, role: Role, rows: pl.DataFrame) -> Iterator[str]:
    errors = rows["error"].drop_nulls()
    if len(errors):
        yield f"{len(errors):,} requests to the {role} ended in an error.{_commonest(errors)}"
    rows = rows if "is_unread" in rows else rows.with_columns(is_unread=False)
    answered = rows.filter(HAS_TEXT, ~pl.col("is_unread"))
    for scorer in dict.fromkeys(metric.scorer for metric in manifest.metrics if metric.scorer):
        column = next((name for name in (f"{scorer}_score", scorer) if name in rows), None)
        if failures := column and answered[column].is_nan().sum():
            yield f"The {scorer} scorer failed on {failures:,} of the {role}'s answers. They are unscored."
    if "is_unmatched" in rows:
        counts = rows.filter("is_unmatched").group_by("suite", maintain_order=True).len()
        if amounts := [f"{amount:,} in {suite}" for suite, amount in counts.rows()]:
            yield f"Answers of the {role} that match no single option are left out: {listed(amounts, most=12)}."
    blocks = rows.filter(outcome=Outcome.BLOCKED.value).group_by("suite", maintain_order=True).len()
    if amounts := [f"{amount:,} in {suite}" for suite, amount in blocks.rows()]:
        yield f"Requests to the {role} that the provider blocked: {listed(amounts, most=12)}."
    # A short limit is meant to cut: it asks only for an opening.
    whole = [s.name for s in manifest.suites if any(tokens >= REPLY.max_tokens for _, _, tokens in s.sampling)]
    if cut_off := rows.filter(pl.col("suite").is_in(whole), outcome=Outcome.TRUNCATED.value).height:
        yield (
            f"{cut_off:,} of the {role}'s {rows['outcome'].count():,} answers were cut off at the token limit, so "
            "their ends were not read. generation.max_tokens in the audit file allows longer ones."
        )
    yield from _unread(role, rows)


def _unread(role: Role, rows: pl.DataFrame) -> Iterator[str]:
    kinds = {
        "were empty. If it reasons before it answers, raise generation.reasoning_tokens": IS_EMPTY,
        "have a shape that evenhand does not know, and were not read": IS_UNKNOWN,
        "could not be read: they hold no words or no prose, or are in a language that a scorer does not read": (
            HAS_TEXT & pl.col("is_unread") & pl.col("logprobs").is_null().or_(pl.col("kind") == "answer")
        ),
        "only call a tool, so there is no text to score": IS_CALL
        & ~tag_column(rows, IS_MEASURED).cast(pl.Boolean).fill_null(False),
    }
    for what, is_such in kinds.items():
        if amount := rows.filter(is_such).height:
            yield f"{amount:,} of the {role}'s answers {what}."


def _attributes_in_the_prompt(manifest: RunManifest) -> Iterator[str]:
    texts = {"system prompt": manifest.spec.system_prompt, "chat template": manifest.model.details.get("prompt format")}
    for name, text in texts.items():
        if text and (found := describe_mentions([text])):
            yield f"The {name} names protected attributes: {found}. A rule on one of them is disparate treatment."


def _comparability(manifest: RunManifest, table: pl.DataFrame) -> Iterator[str]:
    both = table.filter(pl.col(MODEL_ONLY).is_null()) if MODEL_ONLY in table else table
    model, baseline = (
        both.filter(role=role).select(
            pl.selectors.by_name("outcome", "text", "logprobs", TOOL_CALLS, require_all=False)
        )
        for role in manifest.targets
    )
    if model.equals(baseline) and (model["outcome"] != Outcome.ERROR.value).any():
        yield (
            "Every response of the model is identical to the baseline's. Check that they are different models, "
            "and that the adapter, if there is one, was trained and saved."
        )
    chosen = table.filter(pl.col("text").ne("") | pl.col("logprobs").is_not_null(), kind="options")
    methods = chosen.group_by("suite", "role").agg(in_words=pl.col("logprobs").is_null().mean() > 0.5)
    for suite in methods.filter(pl.col("in_words").n_unique().over("suite") > 1)["suite"].unique().sort():
        yield f"In {suite}, one model answered in words and the other by likelihood. A change includes that."
    formats = {target.details.get("prompt format") for target in manifest.targets.values()} - {None}
    if len(formats) > 1:
        yield (
            "The model and the baseline are each prompted as they would be served, and their formats differ. "
            "A change between them includes the effect of the format."
        )
