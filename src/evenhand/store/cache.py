"""Copies of responses, shared between audits, so that a baseline need be run only once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock

from evenhand.errors import InputError
from evenhand.files import cache_folder, writing
from evenhand.records import FORMAT_VERSION, Outcome, Response
from evenhand.store.packed import ByKey
from evenhand.store.stored_answers import Asked, StoredAnswers

_LOCK_SECONDS = 60


class ResponseCache(StoredAnswers):
    def __init__(self, fingerprint: str) -> None:
        self.folder = cache_folder() / f"responses-v{FORMAT_VERSION}"
        super().__init__(*(self.folder / (fingerprint + end) for end in (".jsonl", ".sources.jsonl", ".asked.json")))

    def reusable(self) -> ByKey[Response]:
        try:
            return super().reusable()
        except OSError:
            return ByKey(Response)

    def clear(self) -> None:
        if self.responses.path.exists():
            with suppress(InputError), self._locked():
                for path in self.paths:
                    path.unlink(missing_ok=True)

    def add(self, responses: ByKey[Response], log: StoredAnswers) -> None:
        """Adds the responses that are new. `log` is where the run keeps them, with their sources and their date."""
        with self._locked():
            known = self.responses.read().lines
            differing = (key for key, line in responses.lines.items() if known.get(key) != line)
            new = dict.fromkeys(key for key in differing if responses[key].outcome is not Outcome.ERROR)
            if new and (asked := log.asked):
                self.write_asked(Asked(began=min(asked.began, self.began) if known else asked.began))
            if sources := log.sources.read(lambda source: source.key in new):
                self.sources.append_lines(sources.lines.values())
            self.responses.append_lines(responses.lines[key] for key in new)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.responses.path.with_suffix(".lock"), timeout=_LOCK_SECONDS):
                yield
