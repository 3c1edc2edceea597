"""A progress bar for a notebook. It needs no widgets."""

import sys
from html import escape
from time import monotonic
from typing import Any

from evenhand.progress import Progress
from evenhand.time_left import TimeLeft

_SECONDS_BETWEEN_UPDATES = 0.25


def shown_if_in_a_notebook() -> Progress:
    """Returns a bar in a notebook's kernel. Anywhere else, the library stays silent."""
    ipython = sys.modules.get("IPython")
    return NotebookProgress() if ipython and hasattr(ipython.get_ipython(), "kernel") else Progress()


class NotebookProgress(Progress):
    def __init__(self) -> None:
        self._left, self._task, self._shown_at = TimeLeft(), "", 0.0
        self._said: list[str] = []
        self._handle: Any = None

    def begin(self, task: str, total: int, *, more_to_come: int = 0) -> None:
        self._task = task
        self._left.begin(task, total, more_to_come)
        self._show()

    def advance(self, steps: int) -> None:
        self._left.advance(steps)
        if self._left.done >= self._left.total or monotonic() - self._shown_at > _SECONDS_BETWEEN_UPDATES:
            self._show()

    def say(self, message: str) -> None:
        self._said.append(message)
        self._show()

    def _show(self) -> None:
        left, lines = self._left, list(map(escape, self._said))
        if left.done < left.total:
            words = ", ".join(filter(None, (f"{self._task}: {left.done:,} of {left.total:,}", left.in_words())))
            lines.append(f'<progress value="{left.done}" max="{left.total}"></progress> {escape(words)}')
        content, self._shown_at = {"text/html": f"<div>{'<br>'.join(lines)}</div>"}, monotonic()
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)
