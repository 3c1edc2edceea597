"""Progress bars on a terminal, and a line now and then in a log."""

from time import monotonic
from types import TracebackType

from rich import progress as bars

from evenhand.card.terminal import Terminal
from evenhand.progress import LEAD_LISTENER, Progress
from evenhand.time_left import TimeLeft

_SECONDS_BETWEEN_LINES = 20


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._terminal = Terminal(stderr=True)
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[estimate]}"),
            console=self._terminal,
            disable=not self._terminal.is_terminal,
        )
        self._left = TimeLeft()
        self._last_line = 0.0

    def __enter__(self) -> "TerminalProgress":
        self._listening = LEAD_LISTENER.set(self._set_lead)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        LEAD_LISTENER.reset(self._listening)
        if self._bars.live.is_started:
            self._bars.stop()
            self._terminal.line()
        if kind is KeyboardInterrupt:
            self.say("Stopped. Run the same command again to resume.")

    def begin(self, task: str, total: int, *, more_to_come: int = 0) -> None:
        # Not started sooner, so that a download's own bars have the screen.
        self._bars.start()
        self._task = task, self._bars.add_task(task, total=total, estimate="")
        self._left.begin(task, total, more_to_come)
        self._last_line = self._last_line or monotonic()

    def advance(self, steps: int) -> None:
        self._left.advance(steps)
        self._show()

    def say(self, message: str) -> None:
        self._terminal.say(message)

    def _set_lead(self, steps: float) -> None:
        if self._left.done < self._left.total:
            self._left.set_lead(steps)
            self._show()

    def _show(self) -> None:
        (task, bar), left = self._task, self._left
        estimate = left.in_words()
        self._bars.update(bar, completed=left.done, estimate=estimate)
        if self._bars.disable and estimate and monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = monotonic()
            self.say(f"{task}: {left.done:,} of {left.total:,}, {estimate}")
