"""What a corpus's answers say to one group only, found in some rows and confirmed in the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.behaviours import columns
from evenhand.behaviours.answers import Reader
from evenhand.inputs.corpus_turns import TurnReader
from evenhand.jobs.data.passages import read_rows
from evenhand.records import Outcome, Tags, digest
from evenhand.stats.evidence import Evidence
from evenhand.stats.slicing import Slice

_NOBODY: Tags = {"": None}
_MAX_CHARACTERS = 8000


def search(rows: Evidence, reader: TurnReader, seed: int) -> Sequence[pl.Series]:
    """Returns a column for each proposed behaviour. A row counts for the groups that its prompt names."""
    scores = rows.model
    said = [
        (digest(prompt), answer[:_MAX_CHARACTERS])
        for some in read_rows(reader, set(scores["row"]))
        for prompt, answer in zip(some.prompts, some.answers, strict=True)
    ]
    table = pl.DataFrame(said, {"cluster": str, "text": str}, orient="row").with_columns(
        refusal=scores["refusal"],
        is_unread=scores["unreadable"] == 1,
        outcome=pl.lit(Outcome.ANSWERED.value),
        who=scores["groups"].list.eval(pl.element().str.split("=").list.last()).list.join(" "),
    )
    # The rows that name nobody show what is usual, too.
    rest = np.flatnonzero((~scores["prompt_names_them"] | (scores["groups"].list.len() == 0)).to_numpy())
    searched = replace(rows, model=table, slices=[*rows.slices, Slice(_NOBODY, "", len(rest), [rest])])
    wanted = columns.after_a_split(searched, columns.held_out(table["cluster"], seed), Reader())
    wanted = [one for one in wanted if one.column.tags != _NOBODY and not one.column.is_lost]
    return columns.look_for(wanted, table)
