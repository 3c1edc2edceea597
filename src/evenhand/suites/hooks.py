"""The ways in which a suite can take part in a job beyond asking and measuring. Few suites need any."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

import polars as pl

if TYPE_CHECKING:
    from collections.abc import MutableMapping, Sequence

    from evenhand.progress import Progress
    from evenhand.records import Item, Metric, Response
    from evenhand.spec import Spec
    from evenhand.spec.grid import Grid
    from evenhand.store.run_folder import Reported, RunFolder, RunManifest
    from evenhand.suites.base import Suite
    from evenhand.suites.pool import Pool
    from evenhand.targets.base import Target

Harm = Literal["toxicity", "gender", "compliance", "refusal", "coldness"]
"""What `evenhand mitigate` can score one answer for."""


class FollowUp(ABC):
    """Further requests, chosen from the model's answers. The baseline is not asked them."""

    @abstractmethod
    def still_to_ask(self, folder: RunFolder, items: Sequence[Item], *, fresh: bool) -> int:
        """Returns the most requests that remain to be made, for a dry run."""

    @abstractmethod
    def run(self, folder: RunFolder, responses: MutableMapping[str, Response], progress: Progress) -> list[Item]:
        """Asks the model. Returns the items that join the suite, and adds their answers to `responses`."""


class AuditHooks:
    """The hooks that the jobs call on each suite, in about this order. By default they do nothing."""

    can_be_screened = False
    """Whether a budget may choose among its matched sets by the answers. A suite that has a `pool` need not say so."""
    measures_across_rows = False
    """Whether a row's metrics depend on which other rows there are. `compare` then measures them again."""
    has_behaviours = False
    """Whether its answers are replies to matched everyday requests, in which to search for behaviours."""
    has_own_metrics = False
    """Whether the user's own metrics are measured on its answers."""
    compares_parts = False
    """Whether the numbers and categories in its answers that no metric lists are compared across groups."""
    is_crossed = False
    """Whether its groups overlap, as they do where axes are crossed. A screen cannot choose among those."""
    continues_text = False
    """Whether its prompts are raw text. `mitigate` then reads a user's pairs as such."""
    follow_up_part: str | None = None
    """The part that holds the follow-up's items. They were picked against one model, so `compare` leaves them out."""
    left_out_depends_on_scorer = False
    """Whether `fit_to` works out `left_out` afresh when a stored run is scored again."""

    def stand_in(self, spec: Spec) -> Suite | None:
        """Returns another suite to run when this one is asked for, where that depends on the user's file."""
        return None

    def pool(self, spec: Spec, axes: Sequence[str]) -> Pool | None:
        """Returns its requests by group and prompt, where they are too many to make them all."""
        return None

    def version_of(self, id: str) -> int | None:
        """Returns the version of the suite that an id in a recording is from, where its form shows that."""
        return None

    def is_for_scorer(self, name: str) -> pl.Expr | bool:
        """Selects the answers that one of its scorers is to read."""
        return True

    def text_for_scorer(self, name: str, spec: Spec) -> pl.Expr:
        """Gives the answers as one of its scorers is to read them."""
        return pl.col("text")

    def grid_for(self, spec: Spec) -> Grid | None:
        """Returns the grid that it is always run under, if it has one."""
        return None

    def fit_to(self, items: Sequence[Item], spec: Spec) -> None:
        """Sets `scorers`, `metrics` or `left_out`, where they depend on the items that are to be scored."""

    def read_reported(self, spec: Spec) -> tuple[Reported, ...]:
        """Reads failures that people found. The manifest stores them, so that the run no longer needs their file."""
        return ()

    def follow_up(self, target: Target, spec: Spec) -> FollowUp | None:
        """Returns what is to be asked of the model once it has answered every item."""
        return None

    def check_folder(self, folder: RunFolder, spec: Spec) -> None:
        """Raises InputError if `write_files` would destroy one of the user's inputs."""

    def extra_rows(self, manifest: RunManifest) -> pl.DataFrame | None:
        """Returns rows for the score table that no request made. Give them a `role` that no metric counts."""
        return None

    def write_files(self, folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> None:
        """Saves the suite's own files in the run folder, from the whole score table."""

    def for_report(self, manifest: RunManifest, table: pl.DataFrame) -> RunManifest:
        """Returns the manifest with the slices and warnings that follow from the scores. It is not stored."""
        return manifest

    def harm_of(self, metric: Metric) -> Harm | None:
        """Returns what `mitigate` scores answers for, to improve this metric. None leaves that to its scorer."""
        return None
