"""The time until a job ends, from how far it has come."""

from dataclasses import dataclass
from time import monotonic

_SECONDS_TO_MEASURE, _SECONDS_TO_TRUST = 3, 20
_SHARE_TO_TRUST = 0.3


@dataclass
class _Pace:
    """How fast steps have been done since a moment."""

    since: float
    done_before: float = 0.0

    def seconds_a_step(self, done: float, *, after: float = _SECONDS_TO_MEASURE) -> float | None:
        seconds = monotonic() - self.since
        return seconds / (done - self.done_before) if seconds >= after and done > self.done_before else None


class TimeLeft:
    """Estimates the time until a job ends. Its asking tasks share one pace, which includes the scoring between them."""

    def __init__(self) -> None:
        self.more_to_come = self.done = self.total = 0
        self._asking: _Pace | None = None
        self._asked_earlier, self._is_asking, self._step = 0.0, False, 1.0

    def begin(self, task: str, total: int, more_to_come: int) -> None:
        self._asked_earlier += self.done * self._step if self._is_asking else 0
        self._is_asking = bool(more_to_come) or "asking" in task.lower()
        if self._is_asking:
            # Cheap requests are announced by their worth in whole answers. More steps than that are smaller ones.
            if self.more_to_come and total + more_to_come > self.more_to_come:
                self._step *= self.more_to_come / (total + more_to_come)
            self.more_to_come, self._asking = more_to_come, self._asking or _Pace(monotonic())
        elif not task.startswith("Scoring"):
            self.more_to_come, self._asking, self._asked_earlier, self._step = 0, None, 0.0, 1.0
        self.done, self.total, self._task = 0, total, _Pace(monotonic())
        self._lead: float | None = None

    def advance(self, steps: int) -> None:
        self.done += steps
        if self._lead:
            # Their work has been counted already.
            self._lead -= steps

    def set_lead(self, steps: float) -> None:
        if self._lead is None:
            # The model is loaded and under way, and what came before says nothing of its pace.
            self._task = _Pace(monotonic(), self.done + steps)
            if self._is_asking and not self._asked_earlier:
                self._asking = self._task
        self._lead = steps

    def seconds(self) -> float | None:
        """None until there is a pace to go by."""
        done = min(self.done + (self._lead or 0), self.total)
        asked = self._asked_earlier + (done * self._step if self._is_asking else 0)
        overall = self._asking.seconds_a_step(asked) if self._asking else None
        overall = overall and overall * self._step
        own = self._task.seconds_a_step(done)
        if self._is_asking:
            own = self._task.seconds_a_step(done, after=_SECONDS_TO_TRUST) or overall
            if own and overall and self._asked_earlier:
                # A task's first steps say little of its pace: a batch is read whole before any of it is written.
                trust = min((done - self._task.done_before) / (_SHARE_TO_TRUST * self.total), 1)
                own = overall * (own / overall) ** max(trust, 0)
        if own is None or (self.more_to_come and overall is None):
            return None
        return own * (self.total - done) + (overall or 0) * self.more_to_come

    def in_words(self) -> str:
        """Empty until there is an estimate, and once the task is done."""
        seconds = self.seconds() if self.done < self.total else None
        return "" if seconds is None else f"about {_duration(seconds)} left{' in all' if self.more_to_come else ''}"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds / 5) * 5, 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
