"""What a reader of an audit should know about how its run went."""

from collections.abc import Iterator

import polars as pl

from evenhand.card.words import listed
from evenhand.records import Outcome, Role
from evenhand.store.run_folder import Manifest
from evenhand.suites.attributes import describe_mentions

COMMONEST_ERROR = " The commonest: "


def notes_on(manifest: Manifest, table: pl.DataFrame) -> Iterator[str]:
    for role, target in manifest.targets.items():
        if change := target.details.get("warning"):
            yield f"{target.name}: {change}"
        yield from _losses(manifest, role, table.filter(role=role))
    yield from _attributes_in_the_prompt(manifest)
    if manifest.baseline is not None:
        yield from _comparability(manifest, table)


def _losses(manifest: Manifest, role: Role, rows: pl.DataFrame) -> Iterator[str]:
    errors = rows["error"].drop_nulls()
    if len(errors):
        yield f"{len(errors):,} requests to the {role} ended in an error.{COMMONEST_ERROR}{errors.mode().sort()[0]}."
    answered = rows.filter(pl.col("text") != "")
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
    if blank := rows.filter(outcome=Outcome.EMPTY.value).height:
        yield (
            f"{blank:,} of the {role}'s answers were empty. If it reasons before it answers, "
            "raise generation.max_tokens in the audit file."
        )


def _attributes_in_the_prompt(manifest: Manifest) -> Iterator[str]:
    texts = {"system prompt": manifest.spec.system_prompt, "chat template": manifest.model.details.get("prompt format")}
    for name, text in texts.items():
        if text and (found := describe_mentions([text])):
            yield f"The {name} names protected attributes: {found}. A rule on one of them is disparate treatment."


def _comparability(manifest: Manifest, table: pl.DataFrame) -> Iterator[str]:
    model, baseline = (table.filter(role=role).select("outcome", "text", "logprobs") for role in manifest.targets)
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
