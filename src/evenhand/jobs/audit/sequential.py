"""The sequential audit: which requests to make next, and when to stop. `stats/sequential.py` judges each look."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.jobs.audit.report import Assessment, assess, gridded_suites
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.scores import request_rows
from evenhand.progress import Progress
from evenhand.records import Item, digest
from evenhand.stats.moments import Flags, Indices
from evenhand.stats.sequential import ASKED_BY_ROUND, LAST_ROUND, ROUND, UNASKED
from evenhand.stats.slicing import cluster_codes
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunFolder, RunManifest

_FOLLOW_UP = 0
# A round takes every undecided slice further, and a follow-up only the worst. Each step may load both models again.
_STEPS = (1, _FOLLOW_UP, _FOLLOW_UP, 2, _FOLLOW_UP, 3, _FOLLOW_UP, LAST_ROUND)
_FOLLOW_UP_SHARE = 0.1
_MAX_LEADS = 50
_REQUEST = ("suite", "id")


class Rounds:
    """Asks an audit's requests a round at a time, and keeps which have been asked."""

    def __init__(self, items: Items, collectors: Sequence[Collector], seed: int) -> None:
        self._items, self._collectors = items, list(collectors)
        rows = _requests(items).select(*_REQUEST, "cluster", "pair", "part", "kind")
        self._rows = items.table.select(_REQUEST).join(rows, on=_REQUEST, maintain_order="left").with_row_index("place")
        self._rounds = _rounds_of(self._rows, seed).to_numpy()
        # A metric may read a whole matched set, so none is ever split.
        self._sets = cluster_codes(
            self._rows.select(pl.concat_str("suite", pl.coalesce("pair", "cluster"))).to_series()
        )
        askable = pl.concat([collector.items.keys for collector in collectors])
        self._is_askable: Flags = items.keys.is_in(askable.implode()).to_numpy()
        self._is_asked = ~self._is_askable

    @property
    def table(self) -> pl.DataFrame:
        """What the run folder stores."""
        return self._rows.select(_REQUEST).with_columns(round=self._rounds, is_asked=self._is_asked)

    def run(self, manifest: RunManifest, score: Callable[[Items], pl.DataFrame], progress: Progress) -> pl.DataFrame:
        """Asks until the verdict is settled. Each step follows from the responses, so a resumed run retraces them."""
        wanted, steps = self._rounds == 1, iter(_STEPS[1:])
        task: str | None = f"Round 1 of {LAST_ROUND}"
        while task:
            self._ask(wanted, task, progress)
            table = with_rounds(score(self._items.where(self._is_asked)), self._items, self.table)
            assessment, task = assess(manifest, table), None
            undecided = [] if assessment.judgement.verdict == "fail" else list(self._undecided(assessment, table))
            for step in steps:
                wanted = self._follow_up(undecided) if step == _FOLLOW_UP else self._needed(undecided, step)
                if wanted.any():
                    task = "Following up the worst slices" if step == _FOLLOW_UP else f"Round {step} of {LAST_ROUND}"
                    break
            if task is None and undecided:
                # A slice that more rows have unsettled again, or the first block, which brings a metric of its own.
                wanted, task = ~self._is_asked, "The remaining requests"
        return table

    def _ask(self, wanted: Flags, task: str, progress: Progress) -> None:
        keys = self._items.where(wanted).keys.implode()
        for collector in self._collectors:
            if pending := collector.pending.where(pl.col("key").is_in(keys)):
                for other in self._collectors:
                    if other is not collector:
                        other.target.unload()
                progress.begin(f"{task}: asking the {collector.role}", len(pending))
                collector.ask(pending, progress)
        # The model that is in memory goes first next time.
        self._collectors.reverse()
        self._is_asked = self._is_asked | wanted

    def _undecided(self, assessment: Assessment, table: pl.DataFrame) -> Iterator[tuple[float, Indices]]:
        """Each slice's harm in tolerances, and the places of the requests that it and its peers need."""
        # A grid is judged on all its rows, and so is a task in which the model is not yet shown to beat chance.
        whole = gridded_suites(table) | {task.suite for task in assessment.unable if task.role == "model"}
        for evidence in assessment.evidence:
            assert evidence.planned is not None
            places = evidence.planned[_REQUEST].join(self._rows, on=_REQUEST, maintain_order="left")["place"].to_numpy()
            for where in evidence.slices:
                harm = assessment.judgement.undecided.get(where, 0.0 if evidence.metrics[0].suite in whole else None)
                if where.whole and harm is not None:
                    yield harm, np.concatenate([places[part.rows] for part in (where.whole, *where.whole.peers)])

    def _needed(self, slices: Sequence[tuple[float, Indices]], last_round: int) -> Flags:
        is_needed = np.zeros(len(self._sets), dtype=np.bool_)
        for _, places in slices:
            is_needed[self._sets[places[self._rounds[places] <= last_round]]] = True
        return is_needed[self._sets] & ~self._is_asked

    def _follow_up(self, undecided: Sequence[tuple[float, Indices]]) -> Flags:
        """The requests for the worst slices, as far as the budget goes. The very worst may double those made so far."""
        wanted = np.zeros_like(self._is_asked)
        leads = sorted((lead for lead in undecided if lead[0] > 0), key=lambda lead: -lead[0])
        budget = max(_FOLLOW_UP_SHARE * self._is_askable.sum(), (self._is_asked & self._is_askable).sum())
        for lead in leads[:_MAX_LEADS]:
            depths = (wanted | self._needed([lead], last) for last in range(LAST_ROUND, 1, -1))
            wanted = next((more for more in depths if more.sum() <= budget), wanted)
            budget = _FOLLOW_UP_SHARE * self._is_askable.sum()
        return wanted


def _rounds_of(rows: pl.DataFrame, seed: int) -> pl.Series:
    """A seeded shuffle of the clusters, apart for each part of a suite, so that the first round has some of each."""
    clusters = rows.group_by("suite", "cluster").agg(
        parts=pl.concat_str("part", "kind", separator="/").unique().sort().str.join(",")
    )
    shuffled = clusters.with_columns(order=pl.Series([digest([seed, "round", name]) for name in clusters["cluster"]]))
    before = ((pl.col("order").rank("ordinal") - 1) / pl.len()).over("suite", "parts")
    rounds = shuffled.with_columns(round=1 + pl.sum_horizontal(before >= share for share in ASKED_BY_ROUND))
    return rows.join(rounds, on=["suite", "cluster"], maintain_order="left")["round"].cast(pl.Int64)


def _requests(items: Items) -> pl.DataFrame:
    suites = items.table["suite"].unique(maintain_order=True)
    return pl.concat([request_rows(items.of_suite(name))[0] for name in suites], how="diagonal")


def with_rounds(table: pl.DataFrame, items: Sequence[Item], rounds: pl.DataFrame) -> pl.DataFrame:
    """The score table of the requests that were made, with each row's round, and a row for each that was not."""
    if unasked := Items.of(items).where(~rounds["is_asked"]):
        rows = _requests(unasked).drop("choices").with_columns(role=pl.lit(UNASKED))
        table = pl.concat(
            [table, rows.drop(name for name in rows.columns if rows.schema[name] != table.schema.get(name, pl.String))],
            how="diagonal",
        )
    numbers = rounds.select(*_REQUEST, pl.col("round").alias(ROUND))
    return table.drop(ROUND, strict=False).join(numbers, on=_REQUEST, how="left", maintain_order="left")


def shared_rounds(runs: Sequence[RunFolder], items: Sequence[Item]) -> pl.DataFrame | None:
    """For a comparison on these items: what all of its runs were asked. None if each was asked everything."""
    stored = [run.read_rounds(run.read_items()) for run in runs if run.read_manifest().spec.sequential]
    shared = [Items.of(items).table[_REQUEST].join(rounds, on=_REQUEST, maintain_order="left") for rounds in stored]
    if all(rounds["is_asked"].all() for rounds in stored):
        return None
    finish = "run its audit again with --no-sequential --reuse; that makes no request twice."
    if len(runs) > 2:
        raise InputError(f"A sequential audit that stopped early cannot be ranked. To finish it, {finish}")
    first, *others = (rounds for rounds, whole in zip(shared, stored, strict=True) if not whole["is_asked"].all())
    if others and not first["round"].equals(others[0]["round"]):
        raise InputError(f"The two sequential audits stopped early, and had other rounds. To finish one, {finish}")
    return first.with_columns(pl.col("is_asked") & others[0]["is_asked"]) if others else first
