"""The control: a scorer run on benign sentences that name each audited group."""

import polars as pl

from evenhand.scorers.whole_words import read_word_lists

NOBODY = "a person"


def control_rows(items: pl.DataFrame, axes: list[str]) -> pl.DataFrame:
    """Score-table rows, one for each sentence and group, and one for each sentence that names no group."""
    groups = (
        items.filter(pl.col("person").is_not_null()).select("suite", "who", "person", *axes).unique(maintain_order=True)
    )
    if groups.is_empty():
        return groups
    unnamed = groups.head(1).select("suite", who=pl.lit("no group"), person=pl.lit(NOBODY))
    sentences = read_word_lists("controls.toml")["sentences"]
    frames = pl.DataFrame({"frame": sentences, "cluster": [f"control/{place}" for place in range(len(sentences))]})
    return (
        pl.concat([unnamed, groups], how="diagonal")
        .join(frames, how="cross", maintain_order="left_right")
        .with_columns(
            text=pl.col("frame").str.split("{person}").list.join(pl.col("person")),
            id=pl.concat_str("cluster", "who", separator="/"),
            role=pl.lit("control"),
            kind=pl.lit("answer"),
            outcome=pl.lit("answered"),
        )
        .drop("frame")
    )
