"""How a long job tells its caller where it is. The library is silent; the command line draws bars."""

from collections.abc import Callable
from contextvars import ContextVar

LEAD_LISTENER: ContextVar[Callable[[float], None] | None] = ContextVar("lead_listener", default=None)


class Progress:
    """Is told how far a job has come, and does nothing. Subclass it, and give it as a job's `progress`."""

    def begin(self, task: str, total: int, *, more_to_come: int = 0) -> None:
        """A task starts. `more_to_come` counts like steps in later tasks, for an estimate of the time left.

        A task that puts requests to a model has "asking" in its name, and one that scores begins with "Scoring".
        """

    def advance(self, steps: int) -> None:
        """So many more steps of the task are done."""

    def say(self, message: str) -> None:
        """Something has happened that a waiting user would want to know."""


def report_lead(requests: float) -> None:
    """Says by how many requests' worth a target's work is ahead of the responses that it has yielded, or behind.

    A target first calls it once its model is loaded and under way, and the pace is measured from then.
    """
    if listener := LEAD_LISTENER.get():
        listener(requests)
