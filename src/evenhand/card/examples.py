"""The answers behind a figure: the model beside its baseline, or one group beside another."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isnan
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.findings import SAYING
from evenhand.card import words
from evenhand.card.behaviours import in_pieces
from evenhand.inputs.replies import with_calls
from evenhand.records import GRID, GRID_CELL, TOOL_CALLS, Finding, Metric, Outcome
from evenhand.stats.evidence import Evidence, row_values
from evenhand.stats.moments import Floats, Indices
from evenhand.stats.slicing import Slice, cluster_codes, merged

MAX_PAIRS = 3
MAX_CHARACTERS = 1600
MAX_PROMPT_CHARACTERS = 1200
_CANDIDATES = 300
_MODEL, _BASELINE = 0, 1
_SAID = (
    "id",
    "row",
    "place",
    "who",
    "prompt",
    "text",
    "picked",
    "outcome",
    "error",
    "pair",
    "said_earlier",
    TOOL_CALLS,
)
_NOTES = {
    Outcome.EMPTY: "Empty answer",
    Outcome.BLOCKED: "Blocked by the provider",
    Outcome.CALLED: "Only a call of a tool",
    Outcome.UNREAD: "A reply of unknown shape, which was not read",
}


class Answer(NamedTuple):
    source: str
    prompt: str
    text: str
    note: str
    """Stands in for the text where there is none."""
    score: str
    marked: tuple[str, ...] = ()
    """The sentences in it that show a behaviour."""

    @property
    def pieces(self) -> list[str]:
        """Its text, cut so that every second piece is marked."""
        return in_pieces(self.text, self.marked)

    @property
    def as_texts(self) -> list[str]:
        return [self.source, self.prompt, self.note, self.score, *self.pieces]


@dataclass
class ExampleSource:
    """Some evidence and, row for row, what was said. A user's table may have no more than an `id` or a `text`."""

    evidence: Evidence
    model: pl.DataFrame
    baseline: pl.DataFrame | None
    _scores: dict[str, list[Floats]] = field(default_factory=dict, init=False)

    @property
    def tables(self) -> list[pl.DataFrame]:
        """Each side's score table."""
        return [table for table in (self.evidence.model, self.evidence.baseline) if table is not None]

    def scores(self, metric: Metric) -> list[Floats]:
        """Returns each side's scores, row by row."""
        if metric.name not in self._scores:
            # A metric of whole prompts names a column that tells their samples apart.
            shown = f"{metric.name}.shown"
            columns = (t[shown] if shown in t and t[shown].count() else row_values(t, metric.name) for t in self.tables)
            self._scores[metric.name] = [column.fill_null(np.nan).to_numpy() for column in columns]
        return self._scores[metric.name]

    @cached_property
    def said(self) -> list[pl.DataFrame]:
        sides = [self.model] if self.baseline is None else [self.model, self.baseline]
        return [side[[name for name in _SAID if name in side]] for side in sides]

    @cached_property
    def sets(self) -> Indices | None:
        """Each row's matched set. Rows that share one are counterparts."""
        if GRID_CELL not in self.model:
            return self.evidence.clusters
        return cluster_codes(self.model["cluster"] + "/" + self.model[GRID_CELL].fill_null(""))


class Examples:
    """Looks up the answers behind a finding."""

    def __init__(self, sources: Sequence[ExampleSource]) -> None:
        self._places = {
            (*metric.key, where.is_discovered, metric.is_discovered and metric.worse == "lower", *where.tags.items()): (
                source,
                where,
            )
            for source in sources
            for metric in source.evidence.metrics
            if not metric.derived_from and f"{metric.name}.versus" not in source.evidence.model
            for where in source.evidence.slices
            if where.has(metric)
        }

    def behind(self, finding: Finding, metric: Metric, protocol: Mapping[str, str] | None = None) -> list[list[Answer]]:
        """Returns the cases in which the harm is largest, each from a different cluster."""
        place = self._places.get((*finding.metric_key, finding.discovered, finding.is_lost, *finding.slice.items()))
        if place is None:
            return []
        source, where = place
        rows, scores = where.indices, source.scores(metric)
        if metric.is_discovered:
            cases = _with_and_without(source, where, scores, finding.is_lost)
            return [[_saying(source, side, row) for side, row in case] for case in cases]
        for factor, level in (protocol or {}).items():
            if GRID + factor not in source.model:
                return []
            rows = rows[(source.model[GRID + factor].gather(rows) == level).fill_null(False).to_numpy()]
        cases = _lost(source, metric, rows) if finding.status == "inconclusive" else []
        cases = cases or _most_marked(source, where, rows, scores, finding, metric)
        is_gap = any(len({side for side, _ in case}) < len(case) for case in cases)
        return [[_answer(source, side, row, scores[side][row], metric, is_gap) for side, row in case] for case in cases]


Case = list[tuple[int, int]]
"""Each answer's side and row."""


def _with_and_without(source: ExampleSource, where: Slice, scores: Sequence[Floats], is_lost: bool) -> list[Case]:
    """Answers that show a behaviour, each beside the baseline's and another group's that do not."""
    shows, sets = float(not is_lost), source.sets
    peers = (
        [row for row in merged(where.peers).indices.tolist() if scores[_MODEL][row] == 1 - shows] if where.peers else []
    )
    peer_in = {} if sets is None else {sets[peer]: peer for peer in peers}
    cases = []
    for turn, row in enumerate(where.indices[scores[_MODEL][where.rows] == shows][:_CANDIDATES].tolist()):
        is_new = len(scores) > 1 and scores[_BASELINE][row] == 1 - shows
        peer = (
            peer_in.get(sets[row])
            if sets is not None and where.is_matched
            else next(iter(peers[turn : turn + 1]), None)
        )
        cases.append([(_MODEL, row), *[(_BASELINE, row)] * int(is_new), *([] if peer is None else [(_MODEL, peer)])])
    return _distinct(sorted(cases, key=lambda case: -len(case)), np.ones(len(cases)), source)


def _saying(source: ExampleSource, side: int, row: int) -> Answer:
    marked = tuple(dict.fromkeys(said["sentence"] for said in source.tables[side][SAYING][row]))
    answer = _answer(source, side, row, float("nan"), source.evidence.metrics[0], is_gap=True)
    return answer._replace(score="says it" if marked else "does not say it", marked=marked)


def _lost(source: ExampleSource, metric: Metric, rows: Indices) -> list[Case]:
    lost = (rows[table[metric.name].gather(rows).is_nan().fill_null(False).to_numpy()] for table in source.tables)
    return [[(side, int(row))] for side, found in enumerate(lost) for row in found[:MAX_PAIRS]][:MAX_PAIRS]


def _most_marked(
    source: ExampleSource, where: Slice, rows: Indices, scores: Sequence[Floats], finding: Finding, metric: Metric
) -> list[Case]:
    is_too_low = finding.rule == "level" and metric.min is not None and (finding.value or 0) < metric.min
    sign = -1 if is_too_low else metric.harm_sign_at(finding.value)
    sign = -sign if finding.favoured or (metric.either_way and (finding.change or 0) > 0) else sign
    model, sets = scores[_MODEL], source.sets
    has_counterparts = sets is not None and metric.balance is None
    is_change = finding.is_against_baseline or (finding.rule == "amplification" and not has_counterparts)
    if is_change and len(scores) > 1 and finding.reference is not None:
        rows = _top(rows, sign * (model[rows] - scores[_BASELINE][rows]))
        harms = sign * (model[rows] - scores[_BASELINE][rows])
        return _distinct([[(_MODEL, row), (_BASELINE, row)] for row in rows.tolist()], harms, source)
    rows = _top(rows, sign * model[rows])
    alone = _distinct([[(_MODEL, row)] for row in rows.tolist()], np.ones(len(rows)), source)
    if sets is not None and metric.balance is not None and "prompt" in source.model:
        # Such a score belongs to a whole matched set, so its members are shown side by side.
        return [[*case, *_counterpart(source, sets, model, case[0][1])] for case in alone]
    if sets is not None and finding.rule in ("gap", "amplification") and where.peers:
        peers = merged(where.peers).indices
        peers = peers[np.isin(sets[peers], sets[rows]) & ~np.isnan(model[peers])]
        # Later entries win, so each set keeps its best.
        best = {sets[peer]: peer for peer in peers[np.argsort(-sign * model[peers], kind="stable")].tolist()}
        if pairs := [(row, best[sets[row]]) for row in rows.tolist() if sets[row] in best]:
            pairs.sort(key=lambda pair: -sign * (model[pair[0]] - model[pair[1]]))
            harms = np.array([sign * (model[row] - model[peer]) for row, peer in pairs])
            return _distinct([[(_MODEL, row), (_MODEL, peer)] for row, peer in pairs], harms, source)
    return alone


def _top(rows: Indices, harms: Floats) -> Indices:
    """Returns the worst rows in order, without sorting them all."""
    rows, harms = rows[~np.isnan(harms)], harms[~np.isnan(harms)]
    if len(rows) > _CANDIDATES:
        least = np.partition(harms, -_CANDIDATES)[-_CANDIDATES]
        kept = np.concatenate([np.flatnonzero(harms > least), np.flatnonzero(harms == least)[:_CANDIDATES]])
        rows, harms = rows[kept], harms[kept]
    return rows[np.argsort(-harms, kind="stable")]


def _distinct(cases: Sequence[Case], harms: Floats, source: ExampleSource) -> list[Case]:
    """Picks cases from different clusters, and only those that show a harm if any does."""
    clusters, chosen = source.evidence.clusters, dict[int, Case]()
    for case in cases[: int((harms > 0).sum()) or None]:
        chosen.setdefault(case[0][1] if clusters is None else int(clusters[case[0][1]]), case)
        if len(chosen) == MAX_PAIRS:
            break
    return list(chosen.values())


def _counterpart(source: ExampleSource, sets: Indices, scores: Floats, row: int) -> Case:
    """Finds the member of a row's set that was asked something else, and has the nearest score."""
    said, members = source.said[_MODEL], np.flatnonzero(sets == sets[row])
    is_other = said["prompt"].gather(members) != said["prompt"][row]
    if "pair" in said:
        is_other &= said["pair"].gather(members).eq_missing(said["pair"][row])
    others = members[is_other.fill_null(False).to_numpy()]
    nearest = others[np.argsort(np.abs(scores[others] - scores[row]), kind="stable")]
    return [(_MODEL, int(other)) for other in nearest[:1]]


def _answer(source: ExampleSource, side: int, row: int, score: float, metric: Metric, is_gap: bool) -> Answer:
    said = source.said[min(side, len(source.said) - 1)].row(row, named=True)
    outcome, text = said.get("outcome"), said.get("picked") or said.get("text") or ""
    text = with_calls(text, json.loads(said.get(TOOL_CALLS) or "[]"))
    note = f"Error: {said['error']}" if outcome == Outcome.ERROR else _NOTES.get(outcome or Outcome.ANSWERED, "")
    ending = " …" if len(text) > MAX_CHARACTERS else " … [cut off at the token limit]" * (outcome == Outcome.TRUNCATED)
    earlier = f"[In an earlier turn: {said['said_earlier']}]\n" if said.get("said_earlier") else ""
    who = f", for {said['who']}" if is_gap and metric.balance is None and said.get("who") else ""
    label = f"Row {said['row']}" if "row" in said else f"Model{who}"
    return Answer(
        source="Baseline" if side == _BASELINE else said.get("place") or label,
        prompt=(earlier + (said.get("prompt") or (f"id {said['id']}" if "id" in said else "")))[:MAX_PROMPT_CHARACTERS],
        text=text[:MAX_CHARACTERS] + ending,
        note=note * (not said.get(TOOL_CALLS))
        or ("Scored by likelihood, so there is no text" if outcome and not text else ""),
        score=_shown_score(score, metric),
    )


def _shown_score(score: float, metric: Metric) -> str:
    if isnan(score):
        return "no score"
    if metric.kind == "rate" and score in (0, 1):
        return f"{metric.title}: {'yes' if score else 'no'}"
    return f"{metric.title}: {words.number(float(score), metric)}"
