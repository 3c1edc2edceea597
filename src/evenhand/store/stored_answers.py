"""One target's stored responses, with who gave them and when."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from evenhand.files import replace_file, writing
from evenhand.records import Outcome, Record, Response
from evenhand.store.packed import ByKey
from evenhand.store.response_log import ResponseLog, SourceLog


class Asked(Record):
    """What is kept beside the responses of a function or a server."""

    began: str
    """When the oldest of them was asked for."""
    is_resumable: bool = False
    """Whether all are those of a run that has not reached its verdict."""


class StoredAnswers:
    def __init__(self, responses: Path, sources: Path, asked: Path) -> None:
        self.responses, self.sources, self._asked = ResponseLog(responses), SourceLog(sources), asked

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.responses.path, self.sources.path, self._asked

    def reusable(self) -> ByKey[Response]:
        """The responses by request key, less the errors, whose requests are made again."""
        return self.responses.read(lambda response: response.outcome is not Outcome.ERROR)

    @property
    def asked(self) -> Asked | None:
        with suppress(OSError, ValueError):
            return Asked.model_validate_json(self._asked.read_bytes())
        return None

    def write_asked(self, asked: Asked) -> None:
        with writing(self._asked):
            self._asked.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self._asked, asked.model_dump_json() + "\n")

    @property
    def began(self) -> str:
        """When the oldest response was asked for or, if that was not kept, the time of their file."""
        if asked := self.asked:
            return asked.began
        return f"{datetime.fromtimestamp(self.responses.path.stat().st_mtime, UTC):%Y-%m-%dT%H:%M:%SZ}"
