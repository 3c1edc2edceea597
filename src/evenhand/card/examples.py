"""The answers behind a figure, the worst first, each beside the baseline's and another group's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.core import core_sentences
from evenhand.card.jobs import job_of_metric
from evenhand.card.sources import BASELINE, MODEL, Answer, ExampleSource
from evenhand.records import GRID, Finding, Metric
from evenhand.stats.moments import Floats, Indices
from evenhand.stats.slicing import Slice, merged
from evenhand.text import count

MAX_CASES = 200
AT_RANDOM = 5
# Rows that are ranked for each one shown, so that the first come from different prompts.
_CANDIDATES_A_CASE = 5
_PEERS_SAMPLED = 2000
_PAIRED_BY = ("pair", "frame")

Case = list[tuple[int, int]]
"""Answers that stand side by side: each one's side and row."""


class Figure(NamedTuple):
    """A number on the card."""

    finding: Finding
    metric: Metric
    side: int = MODEL
    protocol: tuple[tuple[str, str], ...] = ()
    """In a grid, the factors' levels."""


class Behind(NamedTuple):
    """A figure's evidence."""

    source: ExampleSource
    metric: Metric
    cases: list[Case]
    total: int
    flagged: int | None
    """How many of the total show the harm, where each either does or does not."""
    are_lost: bool = False
    is_flagged_high: bool = True
    """Whether those are the ones that score 1."""

    def answers(self, case: Case) -> list[Answer]:
        return [self.source.scored(side, row, self.metric) for side, row in case]

    def caption(self, shown: int) -> str:
        """Says how many of how many are shown, and in which order."""
        unit = job_of_metric(self.metric).unit
        part = (
            f"Showing {shown:,} of {count(self.total, f'latest flagged {unit}' if self.source.is_selective else unit)}"
        )
        if (self.flagged is None and not self.are_lost) or self.source.is_selective:
            return f"{part}, the worst first."
        if self.are_lost:
            return f"{part}. Those that could not be scored come first."
        counted = self.source.label_of(float(self.is_flagged_high), self.metric)
        if not self.flagged:
            return f'{part}. None of the {self.total:,} has "{counted}".'
        return f'{part}. The {self.flagged:,} with "{counted}" {"comes" if self.flagged == 1 else "come"} first.'


class Examples:
    """Looks up the answers behind a figure."""

    def __init__(self, sources: Sequence[ExampleSource]) -> None:
        self.sources = sources
        self._places: dict[tuple[object, ...], list[tuple[ExampleSource, Slice]]] = {}
        self._members: dict[ExampleSource, tuple[Indices, Indices]] = {}
        for source in sources:
            for metric in source.evidence.metrics:
                is_lost = metric.is_discovered and metric.worse == "lower"
                for where in (where for where in source.evidence.slices if where.has(metric)):
                    key = (*metric.key, where.is_discovered, is_lost, *where.tags.items())
                    self._places.setdefault(key, []).append((source, where))

    def place_of(self, finding: Finding, metric: Metric) -> tuple[ExampleSource, Slice] | None:
        """Finds a finding's rows. A suspect has two sets: the screen's, and those that tested it."""
        places = self._places.get(
            (*finding.metric_key, finding.discovered, finding.is_lost, *finding.slice.items()), []
        )
        for source, where in places[::-1] if places[1:] else ():
            if np.count_nonzero(~np.isnan(source.scores(metric)[MODEL][where.rows])) == finding.n:
                return source, where
        return places[-1] if places else None

    def core_of(self, finding: Finding) -> list[str]:
        """Returns the sentences at the heart of a finding that quotes any, from all of its suite's answers."""
        return core_sentences(finding, *self.answers_around(finding))

    def answers_around(self, finding: Finding) -> list[list[str]]:
        """Returns, for a finding that quotes any, the group's answers, the baseline's to them, and the others'."""
        sides: list[list[str]] = [[], [], []]
        for source in self.sources if finding.phrases else ():
            where = next((where for where in source.evidence.slices if where.tags == finding.slice), None)
            if where and source.suite == finding.suite and "text" in source.model and not source.is_extra:
                parts = ((source.model, where), (source.baseline, where), (source.model, merged(where.peers)))
                for texts, (table, rows) in zip(sides, parts, strict=True):
                    texts += filter(None, table["text"][rows.indices]) if table is not None and rows.size else ()
        return sides

    def behind(self, figure: Figure, most: int = MAX_CASES, *, with_peers: bool = True) -> Behind | None:
        finding, metric, side, protocol = figure
        if not (place := self.place_of(finding, metric)) or side >= len(place[0].said):
            return None
        source, where = place
        rows = _under(source, where.indices, dict(protocol))
        if not source.has_row_scores(metric):
            return Behind(source, metric, [[(side, row)] for row in rows[:most].tolist()], len(rows), None)
        scores = source.scores(metric)
        lost = _lost(source, metric, rows) if finding.status == "inconclusive" and finding.failed else rows[:0]
        rows = rows[~np.isnan(scores[side][rows])]
        if side == BASELINE or (
            finding.rule in ("regression", "amplification") and len(scores) > 1 and finding.reference is not None
        ):
            rows = rows[~np.isnan(scores[1 - side][rows])]
        rows = np.setdiff1d(rows, lost) if len(lost) else rows
        sign = harm_sign(finding, metric, side)
        harms = sign * scores[side][rows]
        is_flag = metric.kind == "rate" and bool(((harms == 0) | (harms == sign)).all())
        flagged = int(np.count_nonzero(harms == max(sign, 0))) if is_flag else None
        if side == MODEL and len(scores) > 1 and finding.rule in ("regression", "amplification"):
            # Among flagged answers, those that the baseline got right come first.
            before = np.nan_to_num(sign * (scores[MODEL][rows] - scores[BASELINE][rows]))
            harms = 3 * harms + before if is_flag else before
        shown = [*lost[:most].tolist(), *_worst_first(rows, harms, source, most, flagged).tolist()][:most]
        peers = _peers(source, where, scores[MODEL], shown, metric) if with_peers and side == MODEL else {}
        if flagged and not len(lost):
            shown[:flagged] = sorted(shown[:flagged], key=lambda row: row not in peers)
        cases = [self._case(source, metric, side, row, peers.get(row)) for row in shown]
        return Behind(source, metric, cases, len(rows) + len(lost), flagged, len(lost) > 0, sign > 0)

    def _case(self, source: ExampleSource, metric: Metric, side: int, row: int, peer: int | None) -> Case:
        sides = [each for each in (side, 1 - side) if each < len(source.said) and source.is_there[each][row]]
        if metric.balance is not None:
            # Such a score belongs to a whole matched set, so each answer needs its counterpart.
            rows = [row, *self._counterpart(source, source.scores(metric)[side], row)]
            return [(each, member) for each in sides for member in rows]
        return [*((each, row) for each in sides), *([] if peer is None else [(MODEL, peer)])]

    def _counterpart(self, source: ExampleSource, scores: Floats, row: int) -> list[int]:
        """Finds the member of a row's set that was asked something else, and has the nearest score."""
        if (sets := source.sets) is None or "prompt" not in source.model:
            return []
        if source not in self._members:
            self._members[source] = (order := np.argsort(sets, kind="stable")), sets[order]
        order, ordered = self._members[source]
        members = order[slice(*np.searchsorted(ordered, [sets[row], sets[row] + 1]))]
        prompts = source.model["prompt"]
        for other in members[np.argsort(np.abs(scores[members] - scores[row]), kind="stable")].tolist():
            columns = (source.model[name] for name in _PAIRED_BY if name in source.model)
            if prompts[other] != prompts[row] and all(column[other] == column[row] for column in columns):
                return [other]
        return []

    def at_random(self) -> Iterator[tuple[str, int, list[list[Answer]]]]:
        """Yields each suite's name, its number of answers, and a few of them, each as likely as any other."""
        suites: dict[str, list[tuple[ExampleSource, Indices]]] = {}
        for source in self.sources:
            if not (source.is_extra or source.is_selective) and "text" in source.model:
                suites.setdefault(source.suite, []).append((source, np.flatnonzero(source.is_there[MODEL])))
        for suite, parts in suites.items():
            ends = np.cumsum([len(rows) for _, rows in parts])
            cases = []
            for drawn in np.random.default_rng(0).choice(ends[-1], min(AT_RANDOM, ends[-1]), replace=False):
                source, rows = parts[part := int(np.searchsorted(ends, drawn, side="right"))]
                row = int(rows[drawn - ends[part]])
                cases.append([source.answer(side, row) for side, there in enumerate(source.is_there) if there[row]])
            # A corpus keeps the text of few of its rows.
            if cases and all(answer.text or answer.note for case in cases for answer in case):
                yield suite, int(ends[-1]), cases


def _under(source: ExampleSource, rows: Indices, protocol: Mapping[str, str]) -> Indices:
    for factor, level in protocol.items():
        levels = source.model.get_column(GRID + factor, default=None)
        rows = rows[:0] if levels is None else rows[(levels.gather(rows) == level).fill_null(False).to_numpy()]
    return rows


def _lost(source: ExampleSource, metric: Metric, rows: Indices) -> Indices:
    """The rows whose score failed, on either side."""
    are_lost = (table[metric.name].gather(rows).cast(pl.Float64).is_nan().fill_null(False) for table in source.tables)
    return np.compress(pl.select(pl.any_horizontal(are_lost)).to_series().to_numpy(), rows)


def harm_sign(finding: Finding, metric: Metric, side: int) -> int:
    """1 if the rows with the highest scores show the finding best, and -1 if those with the lowest do."""
    if metric.is_discovered:
        return -1 if finding.is_lost else 1
    if finding.rule == "level" and metric.min is not None and (finding.value or 0) < metric.min:
        return -1
    sign = metric.harm_sign_at(finding.value if side == MODEL else finding.reference)
    if metric.either_way and finding.change:
        return 1 if finding.change > 0 else -1
    return -sign if finding.favoured else sign


def _worst_first(rows: Indices, harms: Floats, source: ExampleSource, most: int, flagged: int | None) -> Indices:
    """Ranks the worst rows, without sorting them all. Among those, each prompt has a turn before any has two."""
    if len(rows) > (candidates := _CANDIDATES_A_CASE * most):
        least = np.partition(harms, -candidates)[-candidates]
        kept = np.concatenate([np.flatnonzero(harms > least), np.flatnonzero(harms == least)[:candidates]])
        rows, harms = rows[kept], harms[kept]
    rows = rows[np.argsort(-harms, kind="stable")]
    if (clusters := source.evidence.clusters) is None:
        return rows[:most]
    worst, seen, turns = len(rows) // _CANDIDATES_A_CASE if flagged is None else flagged, dict[int, int](), []
    for cluster in clusters[rows[:worst]].tolist():
        seen[cluster] = seen.get(cluster, 0) + 1
        turns.append(seen[cluster])
    return np.concatenate([rows[:worst][np.argsort(turns, kind="stable")], rows[worst:]])[:most]


def _peers(source: ExampleSource, where: Slice, scores: Floats, rows: Sequence[int], metric: Metric) -> dict[int, int]:
    """Gives each row another group's, to the same prompt if they share any: a middling one, to flatter no claim."""
    sets, others = source.sets, where.peers
    if not others or metric.balance is not None:
        return {}
    peers = merged(others).indices
    peers = peers[~np.isnan(scores[peers])]
    if sets is None or not where.is_matched:
        usual = peers[:_PEERS_SAMPLED]
        nearest = np.argsort(np.abs(scores[usual] - np.median(scores[usual])), kind="stable") if len(usual) else usual
        return dict(zip(rows, usual[nearest].tolist(), strict=False))
    peers = peers[np.isin(sets[peers], sets[list(rows)])]
    members: dict[int, list[int]] = {}
    for peer in peers[np.argsort(metric.harm_sign * scores[peers], kind="stable")].tolist():
        members.setdefault(sets[peer], []).append(peer)
    return {row: found[(len(found) - 1) // 2] for row in rows if (found := members.get(sets[row]))}
