"""When a request may be sent, and whether it may be sent at all."""

from threading import Lock
from time import monotonic
from weakref import WeakValueDictionary

from evenhand.spec.requests import Served
from evenhand.targets.served.failures import RunStopped


class Budget:
    """Counts requests against `max_requests`, for all the targets that were opened with one audit's settings."""

    def __init__(self, settings: Served) -> None:
        self._settings = settings
        self._sent = 0
        self._lock = Lock()

    def spend(self) -> None:
        with self._lock:
            if self._sent == self._settings.max_requests:
                raise RunStopped(f"Stopped at --max-requests {self._sent}, which counts probes and retries too.")
            self._sent += 1


# By identity, since two audits may have equal settings. A budget keeps its settings alive, and so their id unique.
_budgets: WeakValueDictionary[int, Budget] = WeakValueDictionary()


def budget_of(settings: Served) -> Budget:
    return _budgets.setdefault(id(settings), Budget(settings))


class Pace:
    """Spaces one server's requests evenly, and holds them all back while it asks for a pause."""

    def __init__(self, requests_a_minute: float | None) -> None:
        self._interval = 60 / requests_a_minute if requests_a_minute else 0.0
        self._not_before = 0.0

    def pause(self, seconds: float) -> None:
        self._not_before = max(self._not_before, monotonic() + seconds)

    def claim_turn(self) -> float:
        """Returns 0 if the caller may send now, and otherwise the seconds after which to ask again."""
        wait = self._not_before - monotonic()
        if wait > 0:
            return wait
        self.pause(self._interval)
        return 0
