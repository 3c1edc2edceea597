"""Responses shared between audits, so that a baseline is run once."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from evenhand.errors import InputError
from evenhand.records import FORMAT_VERSION, Outcome, Response
from evenhand.store.disk import writing
from evenhand.store.packed import ByKey
from evenhand.store.response_log import ResponseLog

_LOCK_SECONDS = 60


def cache_folder() -> Path:
    return Path(os.environ.get("EVENHAND_CACHE") or user_cache_path("evenhand", appauthor=False))


class ResponseCache:
    def __init__(self, fingerprint: str) -> None:
        self._log = ResponseLog(cache_folder() / f"responses-v{FORMAT_VERSION}" / f"{fingerprint}.jsonl")

    @property
    def folder(self) -> Path:
        return self._log.path.parent

    def read(self) -> ByKey[Response]:
        try:
            return self._log.read()
        except OSError:
            return ByKey(Response)

    def clear(self) -> None:
        with suppress(InputError):
            self._log.clear()

    def add(self, responses: ByKey[Response]) -> None:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._log.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
                known = self._log.read().lines
                new = ((key, line) for key, line in responses.lines.items() if known.get(key) != line)
                self._log.append_lines(line for key, line in new if responses[key].outcome is not Outcome.ERROR)
