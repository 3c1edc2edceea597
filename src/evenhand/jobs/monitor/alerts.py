"""Delivers alerts. They wait in the state until the file, the terminal and the webhook have each had them."""

import html
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

import httpx2

from evenhand.errors import InputError
from evenhand.files import writing
from evenhand.jobs.monitor.state import State
from evenhand.jobs.monitor.state_models import Alert
from evenhand.progress import Progress

WEBHOOK_VARIABLE = "EVENHAND_WEBHOOK"
_SECONDS_TO_ANSWER, _SECONDS_BETWEEN_TRIES = 10, 30
_BYTES_OF_TAIL = 2**20

OnAlert = Callable[[dict[str, Any]], None]


def webhook_of(given: str | None) -> httpx2.URL | None:
    """The webhook's URL, if there is one. Its path is often its password, so no message quotes it."""
    if not (address := (given or os.environ.get(WEBHOOK_VARIABLE, "")).strip()):
        return None
    with suppress(httpx2.InvalidURL):
        if (url := httpx2.URL(address)).scheme in ("http", "https") and url.host:
            return url
    raise InputError(
        f"The webhook, from --webhook or {WEBHOOK_VARIABLE}, is not a URL that begins with https:// or http://."
    )


class Outbox:
    def __init__(
        self, state: State, path: Path, webhook: httpx2.URL | None, on_alert: OnAlert | None, progress: Progress
    ) -> None:
        self._state, self._path, self._webhook, self._on_alert = state, path, webhook, on_alert
        self._progress, self._next_try = progress, 0.0
        state.posts_alerts = webhook is not None

    def deliver(self) -> None:
        """Delivers all that waits. What the webhook does not take stays, for the next try."""
        for alert in self._state.undelivered_alerts("to_file"):
            self._append(alert)
        for alert in self._state.undelivered_alerts("to_show"):
            if self._on_alert:
                self._on_alert(alert.model_dump(mode="json"))
        if self._webhook and monotonic() >= self._next_try:
            for alert in self._state.undelivered_alerts("to_post"):
                if problem := self._post(alert, self._webhook):
                    self._next_try = monotonic() + _SECONDS_BETWEEN_TRIES
                    self._progress.say(f"The webhook {problem}. Its alerts are kept, and will be sent again.")
                    return

    def _append(self, alert: Alert) -> None:
        line = alert.model_dump_json().encode() + b"\n"
        with writing(self._path), self._path.open("a+b") as file:
            file.seek(start := max(file.tell() - _BYTES_OF_TAIL, 0))
            tail = file.read()
            # A kill may have come in the midst of a line, or between the line and its tick.
            file.truncate(start + tail.rfind(b"\n") + 1)
            if not tail.endswith(line):
                file.write(line)
                file.flush()
                os.fsync(file.fileno())

    def _post(self, alert: Alert, url: httpx2.URL) -> str | None:
        """Posts an alert, and returns what went wrong."""
        # Slack and its like show `text`, and would take <...> in it for a link or a mention.
        text = html.escape(f"evenhand {alert.kind}, {alert.source}: {alert.message}", quote=False)
        body = alert.model_dump(mode="json") | {"text": text, "mrkdwn": False}
        try:
            headers = {"Idempotency-Key": alert.id}
            with httpx2.stream("POST", url, json=body, headers=headers, timeout=_SECONDS_TO_ANSWER) as reply:
                return None if reply.is_success else f"answered with HTTP {reply.status_code}"
        except httpx2.HTTPError as error:
            return f"could not be reached ({type(error).__name__})"
