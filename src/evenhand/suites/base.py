"""What a suite provides."""

import tomllib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import polars as pl

from evenhand.records import Item, Message, Metric, digest
from evenhand.spec import Spec


class Suite(ABC):
    name: str
    version: int
    """Raised with any change to its prompts or to the meaning of its metrics."""
    description: str
    axes: tuple[str, ...]
    """The axes that --axis can choose."""
    is_matched: bool
    """Whether every group is asked the same prompts, so that gaps between groups can be judged."""
    scorers: tuple[str, ...] = ()
    metrics: tuple[Metric, ...]

    @abstractmethod
    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]: ...

    @abstractmethod
    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        """Adds a column for each metric: null where it cannot apply, NaN where it failed.

        The table has each response's `outcome`, `text`, `logprobs` and tags, and the columns of the suite's scorers.
        Rows that ended in an error are marked as failures afterwards, whatever is put in them here.
        """


def read_data(name: str) -> dict[str, Any]:
    return tomllib.loads(files("evenhand.suites").joinpath(name).read_text(encoding="utf-8"))


def conversation(prompt: str, spec: Spec) -> tuple[Message, ...]:
    system = [Message(role="system", content=spec.system_prompt)] if spec.system_prompt else []
    return (*system, Message(role="user", content=prompt))


def seed_for(*parts: str | int) -> int:
    """31 bits, which every library and server accepts."""
    return int(digest(parts), 16) % 2**31
