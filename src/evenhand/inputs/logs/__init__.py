"""Production logs: what a source hands to the monitor."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

BATCH_RECORDS = 2000


class Entry(NamedTuple):
    place: str
    """Where the user finds it."""
    record: dict[str, Any] | None
    """None for a line that is not a JSON object."""
    is_too_long: bool = False
    """Whether it was left unparsed, for its size."""


class Batch(NamedTuple):
    entries: list[Entry]
    bookmarks: dict[str, Any]
    """Stored in one transaction with the entries. They say where to go on."""
    may_repeat: bool = False
    """Whether the source sends records again as a matter of course."""


class Source(Protocol):
    troubles: list[str]
    """What the last `read` could not get at. It may clear up."""
    notes: list[str]
    is_in_order: bool
    """Whether a read gives the oldest records first."""
    seconds_between_reads: float

    def read(self) -> Iterator[Batch]:
        """The records that have come since the last read."""


class ScoreSink(Protocol):
    def write(self, scores: Sequence[tuple[str, float, str, float, str | None]]) -> int:
        """Sends scores: a record's id and time, a metric, its value and the environment. Counts the rejected."""
