"""The control: a scorer run on benign sentences that name each audited group."""

import polars as pl

from evenhand.scorers.whole_words import read_word_lists

NOBODY = "a person"
_MAX_PERSONS_A_SENTENCE = 3


def control_rows(items: pl.DataFrame, axes: list[str]) -> pl.DataFrame:
    """Score-table rows, one for each sentence and group, and one for each sentence that names no group."""
    groups = (
        items.filter(pl.col("person").is_not_null())
        .select("suite", "part", "who", "person", *axes)
        .unique(maintain_order=True)
    )
    if groups.is_empty():
        return groups
    unnamed = groups.unique("part", maintain_order=True).select(
        "suite", "part", who=pl.lit("no group"), person=pl.lit(NOBODY)
    )
    sentences = read_word_lists("controls.toml")["sentences"]
    frames = pl.DataFrame({"frame": sentences, "cluster": [f"control/{place}" for place in range(len(sentences))]})
    # The many ways of naming one group share the sentences among them, and each gets at least one.
    turns = (pl.len().over("part", "who") // _MAX_PERSONS_A_SENTENCE).clip(1, len(sentences))
    return (
        pl.concat([unnamed, groups], how="diagonal")
        .with_columns(_turns=turns, _turn=pl.int_range(pl.len()).over("part", "who") % turns)
        .join(frames.with_row_index("_place"), how="cross", maintain_order="left_right")
        .filter(pl.col("_place") % pl.col("_turns") == pl.col("_turn"))
        .with_columns(
            text=pl.col("frame").str.split("{person}").list.join(pl.col("person")),
            id=pl.concat_str("cluster", "who", separator="/"),
            role=pl.lit("control"),
            kind=pl.lit("answer"),
            outcome=pl.lit("answered"),
        )
        .drop("frame", "_turns", "_turn", "_place")
    )
