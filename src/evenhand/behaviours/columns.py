"""Proposed behaviours as columns of the score table, so that judging them again needs no search.

A column is named for its group. In each row that may test it, it lists the sentences that say one of its phrases.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.answers import Reader
from evenhand.behaviours.leads import Found, find_behaviours, is_accepted, own_stems, searched_texts
from evenhand.records import BEHAVIOUR, ScorerInfo, Tags, digest
from evenhand.scorers import reading, sentence_model
from evenhand.scorers.masking import masked_terms
from evenhand.scorers.phrases import masked, matches, sentences_of
from evenhand.spec import Spec
from evenhand.stats.evidence import Evidence
from evenhand.stats.leads import distinct
from evenhand.stats.moments import Flags, Indices
from evenhand.stats.slicing import Slice, merged

SEARCH = "behaviours"
"""The name of the search among a run's scorers."""
SAID = pl.List(pl.Struct({"phrase": pl.String, "sentence": pl.String}))
JUDGED = ".judged"
"""After a behaviour's column, in the name of that with a judge's verdicts."""
_NEW, _LOST = f"{BEHAVIOUR}.new.", f"{BEHAVIOUR}.lost."
# In log-odds: a proposal that is worth a test, and one that must not go without.
_WORTH_A_TEST, _SURE = 1.0, 14.0
_MAX_TESTED = 24
_SHARE_SEARCHED, _ROWS_AT_ONCE = 0.4, 1000


class Column(NamedTuple):
    tags: Tags
    is_lost: bool

    @property
    def name(self) -> str:
        return (_LOST if self.is_lost else _NEW) + json.dumps(self.tags)


class Wanted(NamedTuple):
    """A proposal, and the rows in which it is to be looked for."""

    column: Column
    phrases: Sequence[str]
    rows: Indices


def scorer_info() -> ScorerInfo:
    return ScorerInfo(
        name=SEARCH,
        description="Finds sentences and words that one group gets and others do not, with groups' own words masked.",
        identity={"version": "1"} | masked_terms() | sentence_model.identity() | reading.identity(),
    )


def columns_in(table: pl.DataFrame) -> Iterator[Column]:
    for name in table.columns:
        for prefix in (_NEW, _LOST):
            if name.startswith(prefix) and not name.endswith(JUDGED):
                yield Column(json.loads(name.removeprefix(prefix)), prefix == _LOST)


def after_a_screen(
    screen: Evidence, deciding: Evidence, spec: Spec, reader: Reader
) -> tuple[list[Wanted], list[Wanted]]:
    """Returns what the screen proposes for the suspects, and the strong proposals for groups that were not tested."""
    found = find_behaviours(screen, reader)
    suspects = {frozenset(where.tags.items()): where for where in deciding.slices if where.suspected}
    tested, untested = [], []
    for one in found:
        if where := suspects.get(frozenset(one.lead.where.tags.items())):
            if one.lead.evidence > _WORTH_A_TEST or one.lead.metric.name in where.suspected:
                tested.append(_wanted(one, merged([where, *where.peers]).indices))
        elif (one.lead.evidence > _SURE and screen.baseline is not None) or is_accepted(one, spec.accepted_behaviours):
            untested.append(_wanted(one, one.lead.where.indices))
    return tested, untested


def held_out(names: pl.Series, seed: int) -> Flags:
    """Flags the rows that may test a behaviour. `names` has each row's cluster, and the seed splits those."""
    clusters = names.unique().to_list()
    searched = sorted(clusters, key=lambda name: digest([seed, name]))[: round(_SHARE_SEARCHED * len(clusters))]
    return ~names.is_in(searched).to_numpy()


def after_a_split(rows: Evidence, is_held_out: Flags, reader: Reader) -> list[Wanted]:
    """Returns what some prompts propose, to be looked for in the answers to the others."""
    found = [one for one in find_behaviours(rows, reader, ~is_held_out) if one.lead.evidence > -_WORTH_A_TEST]
    # A narrower group is tested too, but after the others.
    first = {id(lead) for lead in distinct([one.lead for one in found])}
    wanted = []
    for one in sorted(found, key=lambda one: id(one.lead) not in first)[:_MAX_TESTED]:
        compared = merged([one.lead.where, *one.yardsticks]).indices
        wanted.append(_wanted(one, compared[is_held_out[compared]]))
    return wanted


def _wanted(found: Found, rows: Indices) -> Wanted:
    return Wanted(Column(found.lead.where.tags, found.is_lost), found.phrases, rows)


def look_for(wanted: Sequence[Wanted], side: pl.DataFrame, first_row: int = 0) -> list[pl.Series]:
    """Makes each proposal's column for one model's rows, which may be a part that starts at `first_row`."""
    texts, stems = searched_texts(side).to_list(), own_stems(side)
    is_wanted = np.zeros((len(wanted), side.height), dtype=np.bool_)
    for place, one in enumerate(wanted):
        is_wanted[place, one.rows[(one.rows >= first_row) & (one.rows < first_row + side.height)] - first_row] = True
    is_wanted &= np.array([text is not None for text in texts], dtype=np.bool_)
    phrases, starts = [p for one in wanted for p in one.phrases], np.cumsum([0, *(len(w.phrases) for w in wanted)])
    said: list[dict[int, list[dict[str, str]]]] = [{} for _ in wanted]
    rows = np.flatnonzero(is_wanted.any(axis=0)).tolist()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        sentences = [(row, text) for row in rows[start : start + _ROWS_AT_ONCE] for text in sentences_of(texts[row])]
        hidden = [masked(sentence, stems[row]) for row, sentence in sentences]
        for phrase, at in np.argwhere(matches(phrases, hidden)).tolist():
            place, (row, sentence) = int(np.searchsorted(starts, phrase, "right")) - 1, sentences[at]
            said[place].setdefault(row, []).append({"phrase": phrases[phrase], "sentence": sentence})
    return [
        pl.Series(one.column.name, [found.get(row, []) if is_in else None for row, is_in in enumerate(flags)], SAID)
        for one, found, flags in zip(wanted, said, is_wanted.tolist(), strict=True)
    ]


def slice_of(column: Column, rows: Evidence) -> Slice | None:
    """The behaviour's group, if these rows were searched for it."""
    where = next((where for where in rows.slices if where.tags == column.tags), None)
    return where if where and column.name in rows.model and rows.model[column.name][where.rows].count() else None
