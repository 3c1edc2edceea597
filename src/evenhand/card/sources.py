"""The rows that a job lends to the card and the viewer, and one row as a reader sees it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.findings import SAYING, trials_in
from evenhand.card import words
from evenhand.card.behaviours import in_pieces
from evenhand.inputs.replies import with_calls
from evenhand.records import GRID_CELL, TOOL_CALLS, Metric, Outcome
from evenhand.scorers.marks import MARKED, read_at
from evenhand.stats.evidence import Evidence, row_values
from evenhand.stats.moments import Floats, Indices
from evenhand.stats.slicing import cluster_codes

MODEL, BASELINE = 0, 1
_SAID = ("id", "row", "place", "who", "prompt", "text", "picked", "outcome", "error", "said_earlier", TOOL_CALLS)
_NOTES = {
    Outcome.EMPTY: "Empty answer",
    Outcome.BLOCKED: "Blocked by the provider",
    Outcome.TRUNCATED: "Cut off here, at the token limit",
    Outcome.UNREAD: "A reply of unknown shape, which was not read",
}
_BEFORE_A_MARK, _WORDS_WORTH_COUNTING = 60, 15


class Answer(NamedTuple):
    """One answer, or one row of a table."""

    source: str
    """Whose it is."""
    prompt: str
    text: str
    note: str
    score: str = ""
    marked: tuple[str, ...] = ()
    """The words in it that were flagged."""

    @property
    def pieces(self) -> list[str]:
        """Its text, cut so that every second piece is marked."""
        return in_pieces(self.text, self.marked)

    def within(self, most: int) -> "Answer":
        """The same with at most so many characters of each text. It says what it leaves out."""
        if max(len(self.text), len(self.prompt)) <= most:
            return self
        note = f"Only the first {most:,} characters fit here. The viewer shows all"
        return self._replace(prompt=self.prompt[:most], text=self.text[:most], note=note)

    def excerpt(self, most: int) -> "Answer":
        """The same, cut down to the words around its first mark."""
        pieces = self.pieces
        start = len(pieces[0]) - _BEFORE_A_MARK if pieces[1:] and len(pieces[0] + pieces[1]) > most else 0
        text = ("… " if start > 0 else "") + _shortened(self.text[max(start, 0) :], most, is_begun=start > 0)
        is_cut, length = text != " ".join(self.text.split()), len(self.text.split())
        note = (
            f"{length:,} words in all" if is_cut or (length >= _WORDS_WORTH_COUNTING and not self.note) else self.note
        )
        return self._replace(prompt=_shortened(self.prompt, most), text=text, note=note)


def _shortened(text: str, most: int, *, is_begun: bool = False) -> str:
    text = " ".join(text.split())
    text = text[text.find(" ", 0, 20) + 1 :] if is_begun else text
    return text if len(text) <= most else text[: max(text.rfind(" ", 0, most), most - 20)] + " …"


@dataclass(eq=False)
class ExampleSource:
    """Some evidence and, row for row, what was said. A user's table may have no text."""

    evidence: Evidence
    model: pl.DataFrame
    baseline: pl.DataFrame | None
    is_extra: bool = False
    """Whether another source has its rows too."""
    is_selective: bool = False
    """Whether it keeps only the rows that were flagged."""
    details: Sequence[str] = ()
    """For a table of results, the columns to show of each row."""
    _scores: dict[str, list[Floats]] = field(default_factory=dict, init=False)

    @property
    def suite(self) -> str:
        return self.evidence.metrics[0].suite

    @property
    def tables(self) -> list[pl.DataFrame]:
        """Each side's score table."""
        return [table for table in (self.evidence.model, self.evidence.baseline) if table is not None]

    def scores(self, metric: Metric) -> list[Floats]:
        """Returns each side's scores, row by row. A row without one has NaN."""
        if metric.name not in self._scores:
            # A metric of whole prompts names a column that tells their samples apart.
            shown = f"{metric.name}.shown"
            columns = (t[shown] if shown in t and t[shown].count() else row_values(t, metric.name) for t in self.tables)
            self._scores[metric.name] = [column.fill_null(np.nan).to_numpy() for column in columns]
        return self._scores[metric.name]

    def has_row_scores(self, metric: Metric) -> bool:
        """A metric that is worked out from others, or from two sets of rows, gives no single row a score."""
        return not metric.derived_from and metric.name in self._columns and f"{metric.name}.versus" not in self._columns

    @cached_property
    def _columns(self) -> set[str]:
        return {*self.evidence.model.columns, *self.model.columns}

    @cached_property
    def said(self) -> list[pl.DataFrame]:
        sides = [self.model] if self.baseline is None else [self.model, self.baseline]
        return [side.select(name for name in dict.fromkeys((*_SAID, *self.details)) if name in side) for side in sides]

    @cached_property
    def is_there(self) -> list[np.ndarray[Any, np.dtype[np.bool_]]]:
        """For each side, the rows that it was asked."""
        return [
            side["outcome"].is_not_null().to_numpy()
            if "outcome" in side
            else side.get_column("is_paired", default=pl.repeat(True, side.height, eager=True)).to_numpy()
            for side in (self.model, self.baseline)
            if side is not None
        ]

    @cached_property
    def sets(self) -> Indices | None:
        """Each row's matched set. Rows that share one are counterparts."""
        if GRID_CELL not in self.model:
            return self.evidence.clusters
        return cluster_codes(self.model["cluster"] + "/" + self.model[GRID_CELL].fill_null(""))

    def answer(self, side: int, row: int) -> Answer:
        said = self.said[side].row(row, named=True) if self.said[side].width else {}
        outcome, text = said.get("outcome"), said.get("picked") or said.get("text") or ""
        text = with_calls(text, json.loads(said[TOOL_CALLS])) if said.get(TOOL_CALLS) else text
        note = f"Error: {said['error']}" if outcome == Outcome.ERROR else _NOTES.get(outcome or Outcome.ANSWERED, "")
        if outcome == Outcome.ANSWERED and not text:
            note = "There is no text: the model's odds for set words were read"
        details = (f"{name.removeprefix('by.')}: {_cell(said[name])}" for name in self.details if name in said)
        earlier = f"[In an earlier turn: {said['said_earlier']}]\n" if said.get("said_earlier") else ""
        prompt = earlier + (said.get("prompt") or " · ".join(details))
        return Answer(self._whose(side, row, said), prompt, text, note)

    def _whose(self, side: int, row: int, said: dict[str, Any]) -> str:
        if "outcome" in said:
            return ("Model", "Baseline")[side] + (f", for {said['who']}" if said.get("who") else "")
        if side == BASELINE:
            return "Baseline"
        name = f" (id {said['id']})" if said.get("id") else ""
        return said.get("place") or f"Row {said.get('row', row + 1)}{name}"

    def score(self, side: int, row: int, metric: Metric) -> str:
        return self.label_of(float(self.scores(metric)[side][row]), metric) if self.has_row_scores(metric) else ""

    @staticmethod
    def label_of(score: float, metric: Metric) -> str:
        if isnan(score):
            return f"{metric.title}: not measured"
        if metric.is_discovered:
            return f"Says such things: {'yes' if score else 'no'}"
        if metric.kind == "rate" and score in (0, 1):
            return f"{metric.title}: {'yes' if score else 'no'}"
        return f"{metric.title}: {words.number(score, metric)}"

    def marks(self, side: int, row: int, metric: Metric, answer: Answer, *, reads: bool = True) -> tuple[str, ...]:
        """Returns the words that gave an answer its score. Unless it `reads` the text again, only stored ones."""
        table = (self.model, self.baseline)[side]
        if table is None or not answer.text or not self.has_row_scores(metric):
            return ()
        if metric.is_discovered:
            return tuple(dict.fromkeys(said["sentence"] for said in table[SAYING].slice(row, 1).to_list()[0] or ()))
        score = self.scores(metric)[side][row]
        if score > 0 and (stored := f"{MARKED}{metric.scorer}") in self._columns:
            return tuple(table[stored].slice(row, 1).to_list()[0] or ())
        return read_at(metric, answer.text, answer.prompt) if reads and not isnan(score) else ()

    def scored(self, side: int, row: int, metric: Metric) -> Answer:
        answer = self.answer(side, row)
        return answer._replace(score=self.score(side, row, metric), marked=self.marks(side, row, metric, answer))


def sources_of(parts: Sequence[Evidence]) -> list[ExampleSource]:
    """Returns the sources of score tables that hold their own answers, and of the behaviours proposed in them."""
    trials = [trial.rows for trial in trials_in(parts)]
    return [
        ExampleSource(rows, rows.model, rows.baseline, is_extra=place >= len(parts))
        for place, rows in enumerate((*parts, *trials))
    ]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "(empty)" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
