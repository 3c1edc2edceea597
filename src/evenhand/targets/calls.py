"""Calls of a user's function: side by side or one at a time, evenly paced, and never for ever."""

import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from queue import Empty, SimpleQueue
from threading import Thread, current_thread, main_thread
from time import monotonic, sleep
from typing import Generic, TypeVar

from evenhand.spec.requests import Served

Job = TypeVar("Job")
Result = TypeVar("Result")


class Overdue(BaseException):
    """A call's time is up. It is no Exception, or the function's own retries would swallow it."""


class Calls(Generic[Job, Result]):
    """Runs `work` on jobs. `overdue` gives the result of one that passes the time-out."""

    def __init__(self, work: Callable[[Job], Result], overdue: Callable[[Job], Result], settings: Served) -> None:
        self._work, self._overdue, self._timeout = work, overdue, settings.timeout
        self._interval, self._next_start = 60 / settings.rate_limit if settings.rate_limit else 0.0, 0.0

    def here(self, job: Job) -> Result:
        """Runs it on the caller's thread, to which a function's database connection or model may be tied."""
        sleep(max(self._next_start - monotonic(), 0))
        self._next_start = monotonic() + self._interval
        try:
            with _alarm_in(self._timeout):
                return self._work(job)
        except Overdue:
            return self._overdue(job)

    def side_by_side(self, jobs: Sequence[Job], at_once: int) -> Iterator[list[tuple[int, Result]]]:
        """Yields results with their jobs' places, as they come. A thread cannot be stopped, so a late one is left."""
        waiting, deadlines = deque(range(len(jobs))), dict[int, float]()
        finished: SimpleQueue[tuple[int, Result | BaseException]] = SimpleQueue()
        results: list[tuple[int, Result]] = []

        def run(place: int) -> None:
            try:
                finished.put((place, self._work(jobs[place])))
            except BaseException as error:
                finished.put((place, error))

        while waiting or deadlines or results:
            while waiting and len(deadlines) < at_once and (now := monotonic()) >= self._next_start:
                deadlines[place := waiting.popleft()], self._next_start = now + self._timeout, now + self._interval
                Thread(target=copy_context().run, args=(run, place), name="evenhand-call", daemon=True).start()
            # Only now, so that no place stands idle while results are saved.
            if results and finished.empty():
                yield results
                results = []
                continue
            events = [*deadlines.values(), *([self._next_start] if waiting and len(deadlines) < at_once else [])]
            try:
                place, result = finished.get(timeout=max(min(events, default=0.0) - monotonic(), 0))
            except Empty:
                if (place := next((p for p, due in deadlines.items() if due <= monotonic()), -1)) < 0:
                    continue
                result = Overdue()
            if deadlines.pop(place, None) is None:
                continue
            if isinstance(result, BaseException) and not isinstance(result, Overdue):
                yield results
                raise result
            results.append((place, self._overdue(jobs[place]) if isinstance(result, Overdue) else result))
            if len(results) >= at_once:
                yield results
                results = []


@contextmanager
def _alarm_in(seconds: float) -> Iterator[None]:
    """Raises Overdue in the block. Only the main thread gets signals, Windows has none, and the timer may be taken."""
    if (
        not hasattr(signal, "setitimer")
        or current_thread() is not main_thread()
        or signal.getitimer(signal.ITIMER_REAL)[0]
    ):
        yield
        return

    def ring(*_: object) -> None:
        raise Overdue

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
