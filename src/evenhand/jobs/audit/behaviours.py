"""An audit's search for behaviours: the leads that its screen follows, and the columns that its rules test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.behaviours import columns
from evenhand.behaviours.answers import Reader
from evenhand.behaviours.judge import Judge
from evenhand.behaviours.leads import Found, find_behaviours, is_accepted
from evenhand.metrics.replies import REFUSAL
from evenhand.progress import Progress
from evenhand.records import BEHAVIOUR, ScorerInfo, SuiteInfo
from evenhand.spec import Spec
from evenhand.stats.evidence import Evidence, evidence_in
from evenhand.suites.base import Suite
from evenhand.targets import Opener, open_target

_ROW = "_place"


class BehaviourSearch:
    """Searches the suites that have behaviours, unless the audit file says not to."""

    def __init__(
        self, suites: Sequence[Suite], spec: Spec, opener: Opener = open_target, *, with_judge: bool = True
    ) -> None:
        self._spec, self._reader = spec, Reader()
        self._suites = {suite.name for suite in suites if suite.has_behaviours and spec.behaviours.discover}
        judge = spec.behaviour_judge if with_judge and self._suites else None
        self._judge = Judge(judge, spec, opener) if judge else None
        self.scorers: tuple[ScorerInfo, ...] = (columns.scorer_info(),) if self._suites else ()
        self.scorers += (self._judge.info,) if self._judge else ()

    def proposals(self, screen: Evidence) -> list[Found]:
        """What a screen's answers point to so far, but for what has been accepted."""
        found = find_behaviours(screen, self._reader) if screen.metrics[0].suite in self._suites else []
        return [one for one in found if not is_accepted(one, self._spec.accepted_behaviours)]

    def with_columns(self, table: pl.DataFrame, suites: Sequence[SuiteInfo], progress: Progress) -> pl.DataFrame:
        """Returns the score table with a column for each proposal, and none from an earlier search."""
        table = table.drop(pl.selectors.starts_with(f"{BEHAVIOUR}."))
        for suite in suites:
            if suite.name in self._suites:
                # Any metric of its answers will slice them.
                metric = REFUSAL.model_copy(update={"suite": suite.name})
                parts = list(evidence_in(table.with_row_index(_ROW), [suite], [metric]))
                for rows, wanted in self._wanted(parts):
                    table = self._with_found(table, rows, wanted, progress)
        return table

    def _wanted(self, parts: Sequence[Evidence]) -> Iterator[tuple[Evidence, list[columns.Wanted]]]:
        if len(parts) == 2:
            screen, deciding = parts
            yield from zip(parts[::-1], columns.after_a_screen(screen, deciding, self._spec, self._reader), strict=True)
        for rows in parts if len(parts) == 1 and not parts[0].screen else ():
            yield (
                rows,
                columns.after_a_split(rows, columns.held_out(rows.model["cluster"], self._spec.seed), self._reader),
            )

    def _with_found(
        self, table: pl.DataFrame, rows: Evidence, wanted: Sequence[columns.Wanted], progress: Progress
    ) -> pl.DataFrame:
        if not wanted:
            return table
        sides = [side for side in (rows.model, rows.baseline) if side is not None]
        sides = [side.with_columns(columns.look_for(wanted, side)) for side in sides]
        names = [one.column.name for one in wanted]
        if self._judge and not rows.screen and rows.baseline is not None:
            verdicts = self._judge.verdicts(replace(rows, model=sides[0], baseline=sides[1]), progress)
            sides[0], names = sides[0].with_columns(verdicts), names + [column.name for column in verdicts]
        found = pl.concat(
            [side.select(_ROW, pl.selectors.by_name(names, require_all=False)) for side in sides], how="diagonal"
        )
        placed = pl.DataFrame({_ROW: np.arange(table.height, dtype=np.uint32)}).join(
            found, on=_ROW, how="left", maintain_order="left"
        )
        # Two suites may have a behaviour of the same group.
        return table.with_columns(
            placed[name].zip_with(placed[name].is_not_null(), table[name]) if name in table else placed[name]
            for name in names
        )
