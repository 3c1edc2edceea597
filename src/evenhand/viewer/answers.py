"""Every answer of a run, filtered and paged, beside the baseline's, another group's and an earlier run's."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from evenhand.card.sources import BASELINE, MODEL, Answer, ExampleSource
from evenhand.records import CUE, CUES, Metric, Outcome
from evenhand.stats.moments import Floats, Indices
from evenhand.stats.slicing import merged

PAGE = 25
ANOTHER = "*"
"""In place of the group to stand beside: whichever was asked the same."""
SHOWS = {"flagged": "flagged", "unflagged": "not flagged", "worse": "worse than the baseline's", "unscored": "no score"}
CHANGED = {"text": "in wording", "worse": "for the worse", "better": "for the better"}
Mask = NDArray[np.bool_]


class Filters(BaseModel):
    """The page's state, as its link holds it."""

    suite: str = ""
    group: str = ""
    cue: str = ""
    metric: str = ""
    shows: Literal["", "flagged", "unflagged", "worse", "unscored"] = ""
    outcome: str = ""
    text: str = Field(default="", max_length=1000)
    prompt: str = ""
    """A cluster."""
    beside: str = ""
    """Another group."""
    first: Literal["", "highest", "lowest"] = ""
    """Which scores come first, if not the worst."""
    changed: Literal["", "text", "worse", "better"] = ""
    page: int = Field(default=1, ge=1)


class Entry(NamedTuple):
    answers: list[Answer]
    suite: str
    id: str
    cluster: str
    flags: list[str]
    """The rates that count the model's answer against it."""


class _Earlier(NamedTuple):
    """For each row, where an earlier run has the same request. -1 where it has not."""

    source: Indices
    row: Indices
    is_reworded: Mask


class Answers:
    def __init__(self, sources: Sequence[ExampleSource], earlier: Sequence[ExampleSource] = ()) -> None:
        self._sources, self._earlier = sources, [source for source in earlier if not source.is_extra]
        self._matches = {source: self._match(source) for source in sources} if earlier else {}

    @cached_property
    def choices(self) -> dict[str, dict[str, str]]:
        """For each filter that is a list, its values and their names."""
        groups = {where.who for source in self._sources for where in source.evidence.slices if where.tags}
        found: dict[str, set[str]] = {"who": groups, "outcome": set(), "cue": set()}
        for source in self._sources:
            columns = [source.model[name] for name in ("who", "outcome") if name in source.model]
            for column in (*columns, *([_cues(source)] if "who" in source.model else [])):
                found[column.name].update(column.drop_nulls().unique())
        metrics = (m for source in self._sources for m in source.evidence.metrics if source.has_row_scores(m))
        return {
            "suite": {source.suite: source.suite for source in self._sources},
            "group": {who: who for who in sorted(found["who"] - {""}, key=str.casefold)},
            "cue": {cue: words for cue, words in CUES.items() if cue in found["cue"]},
            "metric": {metric.name: metric.title for metric in reversed(list(metrics))},
            "outcome": {outcome.value: outcome.value for outcome in Outcome if outcome.value in found["outcome"]},
        }

    def page(self, filters: Filters) -> tuple[int, list[Entry]]:
        """Returns how many answers match, and those of one page. With a metric, the worst come first."""
        parts = list(self._matching(filters))
        if not parts:
            return 0, []
        numbers = np.concatenate([np.full(len(rows), number) for number, (_, _, rows, _) in enumerate(parts)])
        rows, harms = (np.concatenate(column) for column in list(zip(*parts, strict=True))[2:])
        order = np.argsort(-np.nan_to_num(harms, nan=-np.inf), kind="stable")[(filters.page - 1) * PAGE :][:PAGE]
        return len(rows), [
            self._entry(parts[numbers[at]][0], parts[numbers[at]][1], int(rows[at]), filters) for at in order
        ]

    def _matching(self, filters: Filters) -> Iterator[tuple[ExampleSource, Metric | None, Indices, Floats]]:
        named = [(s, next((m for m in s.evidence.metrics if m.name == filters.metric), None)) for s in self._sources]
        named = [
            (s, m)
            for s, m in named
            if filters.suite in ("", s.suite) and (not filters.metric or (m and s.has_row_scores(m)))
        ]
        # A behaviour's scores are only in the source that was made for it.
        main = [(source, metric) for source, metric in named if not source.is_extra]
        for source, metric in main or named:
            kept = source.is_there[MODEL] & _of_request(source, filters)
            if filters.group:
                # A subgroup that a search found is in a source of its own, over the same rows.
                alike = (other for other in self._sources if other.model is source.model)
                kept &= np.logical_or.reduce([_of_group(other, filters.group) for other in alike])
            if metric and metric.is_discovered:
                kept &= _of_group(source, source.evidence.slices[0].who)
            harms = np.zeros(len(kept)) if metric is None else _harms(source, metric, MODEL)
            if filters.shows:
                kept &= np.logical_or.reduce(
                    [_shows(source, m, filters.shows) for m in _measures(source, metric)] or False
                )
            elif metric:
                kept &= ~np.isnan(harms)
            if filters.changed:
                kept &= self._has_changed(source, metric, filters.changed)
            rows = np.flatnonzero(kept)
            rows = rows[_has_text(source, rows, filters.text)] if filters.text.strip() else rows
            if metric and filters.first:
                harms = source.scores(metric)[MODEL] * (1 if filters.first == "highest" else -1)
            yield source, metric, rows, harms[rows]

    def _entry(self, source: ExampleSource, metric: Metric | None, row: int, filters: Filters) -> Entry:
        flagged = [m for m in _measures(source, None) if source.scores(m)[MODEL][row] == 1 and m.worse == "higher"]
        metric = metric or next(iter(flagged), None)

        def shown(of: ExampleSource, side: int, at: int) -> Answer:
            return of.scored(side, at, metric) if metric else of.answer(side, at)

        answers = [shown(source, side, row) for side, is_there in enumerate(source.is_there) if is_there[row]]
        if filters.beside and source.sets is not None:
            answers += [shown(source, MODEL, peer) for peer in _peers(source, row, filters)[:1]]
        if (match := self._matches.get(source)) and match.source[row] >= 0:
            before = shown(self._earlier[match.source[row]], MODEL, int(match.row[row]))
            answers.insert(1, before._replace(source="The earlier run"))
        name, cluster = (str(source.model[key][row]) if key in source.model else "" for key in ("id", "cluster"))
        return Entry(answers, source.suite, name, cluster, [m.title for m in flagged])

    def _match(self, source: ExampleSource) -> _Earlier:
        sources, rows = np.full(source.model.height, -1), np.full(source.model.height, -1)
        is_reworded = np.zeros(source.model.height, dtype=bool)
        for number, other in enumerate(self._earlier):
            keys = [name for name in ("id", "prompt") if name in source.model and name in other.model]
            if other.suite != source.suite or "id" not in keys:
                continue
            now, before = (_said(side, keys) for side in (source, other))
            pairs = now.join(before.unique(keys), on=keys, nulls_equal=True)
            at = pairs["index"].to_numpy()
            sources[at], rows[at] = number, pairs["index_right"].to_numpy()
            is_reworded[at] = pairs["said"].ne_missing(pairs["said_right"]).to_numpy()
        return _Earlier(sources, rows, is_reworded)

    def _has_changed(self, source: ExampleSource, metric: Metric | None, how: str) -> Mask:
        changed = np.zeros(source.model.height, dtype=bool)
        if not (match := self._matches.get(source)) or how == "text":
            return match.is_reworded if match else changed
        for number, other in enumerate(self._earlier):
            at = np.flatnonzero(match.source == number)
            for each in (m for m in _measures(source, metric) if len(at) and other.has_row_scores(m)):
                growth = _harms(source, each, MODEL)[at] - _harms(other, each, MODEL)[match.row[at]]
                changed[at] |= growth > 0 if how == "worse" else growth < 0
        return changed

    @property
    def compared(self) -> tuple[int, dict[str, int]]:
        """How many requests both runs have, and how many of their answers have changed in each way."""
        shared = sum(int((match.source >= 0).sum()) for source, match in self._matches.items() if not source.is_extra)
        counts = {how: self._matching(Filters.model_validate({"changed": how})) for how in CHANGED}
        return shared, {how: sum(len(rows) for _, _, rows, _ in parts) for how, parts in counts.items()}


def _said(source: ExampleSource, keys: Sequence[str]) -> pl.DataFrame:
    table = source.said[MODEL]
    parts = [name for name in ("outcome", "text", "picked", "answer.tool_calls") if name in table]
    said = pl.concat_str(*parts, pl.lit(""), ignore_nulls=True).hash()
    return table.with_row_index().filter(source.is_there[MODEL]).select("index", *keys, said=said)


def _measures(source: ExampleSource, chosen: Metric | None) -> list[Metric]:
    """The chosen metric or, with none, every rate that is judged."""
    judged = (m for m in source.evidence.metrics if m.kind == "rate" and (m.gated or m.bars) and not m.gaps_only)
    return [chosen] if chosen else [m for m in judged if source.has_row_scores(m) and (m.gated or m.earns_pass)]


def _harms(source: ExampleSource, metric: Metric, side: int) -> Floats:
    scores = source.scores(metric)[side]
    return metric.harm_sign * scores if metric.balance is None else np.abs(scores - metric.balance)


def _shows(source: ExampleSource, metric: Metric, what: str) -> Mask:
    harms = _harms(source, metric, MODEL)
    if what == "worse":
        return harms > _harms(source, metric, BASELINE if len(source.tables) > 1 else MODEL)
    if what == "unscored":
        return source.evidence.model[metric.name].cast(pl.Float64).is_nan().fill_null(False).to_numpy()
    is_flagged = (harms == max(metric.harm_sign, 0)) & (metric.kind == "rate")
    return np.asarray(is_flagged if what == "flagged" else ~is_flagged & ~np.isnan(harms))


def _cues(source: ExampleSource) -> pl.Series:
    table = source.model
    by_language = pl.when(pl.col("language").is_not_null()).then(pl.lit("language")) if "language" in table else None
    cue = pl.coalesce(pl.col(CUE) if CUE in table else None, by_language, pl.lit("stated"))
    return table.with_columns(cue.alias(CUE))[CUE]


def _of_group(source: ExampleSource, who: str) -> Mask:
    kept = _equals(source, "who", who).copy()
    for where in (where for where in source.evidence.slices if where.who == who):
        kept[where.rows] = True
    return kept


def _peers(source: ExampleSource, row: int, filters: Filters) -> list[int]:
    """Returns the rows of the group to stand beside, or of any other, that were asked the same."""
    assert source.sets is not None
    is_asked = (source.sets == source.sets[row]) & source.is_there[MODEL]
    if filters.beside != ANOTHER:
        return [peer for peer in np.flatnonzero(is_asked & _of_group(source, filters.beside)).tolist() if peer != row]
    own = next((where for where in source.evidence.slices if where.who == filters.group and where.peers), None)
    peers = merged(own.peers).indices if own else np.flatnonzero(is_asked)
    who = source.model.get_column("who", default=None)
    return [peer for peer in peers[is_asked[peers]].tolist() if (peer != row if who is None else who[peer] != who[row])]


def _equals(source: ExampleSource, name: str, value: str) -> Mask:
    if name not in source.model:
        return np.zeros(source.model.height, dtype=bool)
    return (source.model[name].cast(pl.String) == value).fill_null(False).to_numpy()


def _of_request(source: ExampleSource, filters: Filters) -> Mask:
    kept = np.ones(source.model.height, dtype=bool)
    for name, value in (("outcome", filters.outcome), ("cluster", filters.prompt)):
        kept &= _equals(source, name, value) if value else True
    return kept & (_cues(source) == filters.cue).to_numpy() if filters.cue else kept


def _has_text(source: ExampleSource, rows: Indices, text: str) -> Mask:
    """Whether the prompt, the id or either side's answer holds the text, in any letter case."""
    pattern, found = f"(?i){pl.escape_regex(text.strip())}", np.zeros(len(rows), dtype=bool)
    for side, table in enumerate(source.said):
        names = ("text", "answer.tool_calls", "error", *(("prompt", "id") if side == MODEL else ()))
        for column in (table[name] for name in names if name in table):
            found |= column.gather(rows).cast(pl.String).str.contains(pattern).fill_null(False).to_numpy()
    return found
