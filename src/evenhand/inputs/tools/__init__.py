"""Per-item results of other evaluation tools, as one table."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class ToolResults:
    frame: pl.DataFrame
    notes: list[str]


def read_tool_results(path: Path) -> ToolResults | None:
    """The results at `path`, or None if no tool that we know wrote it."""
    return None
