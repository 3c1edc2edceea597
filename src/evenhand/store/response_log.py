"""One target's responses, and their sources, as JSON Lines, appended as they arrive."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from evenhand.files import writing
from evenhand.records import Record, Response
from evenhand.store.packed import ByKey, line_of

_LINES_A_WRITE = 10_000


class Source(Record):
    """Who gave a served model's response, and what was sent for it."""

    key: str
    model: str
    system_fingerprint: str
    sent: str


Entry = TypeVar("Entry", Response, Source)


class RequestLog(Generic[Entry]):
    entry_type: type[Entry]

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, is_wanted: Callable[[Entry], bool] = lambda _: True) -> ByKey[Entry]:
        """The entries by request key. A later line replaces an earlier one; a damaged one is a request to be made."""
        entries = ByKey(self.entry_type)
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    try:
                        entry = self.entry_type.model_validate_json(line)
                    except ValidationError:
                        continue
                    entries.lines.pop(entry.key, None)
                    if is_wanted(entry):
                        entries.lines[entry.key] = line if line.endswith(b"\n") else line + b"\n"
        return entries

    def append(self, entries: Iterable[Entry]) -> None:
        self.append_lines(map(line_of, entries))

    def append_lines(self, lines: Iterable[bytes]) -> None:
        """Appends whole lines, or none of a line. The caller holds the lock that covers this file."""
        lines = iter(lines)
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                self._cut_torn_line(file.fileno())
                try:
                    while content := memoryview(b"".join(islice(lines, _LINES_A_WRITE))):
                        while content:
                            content = content[file.write(content) :]
                except OSError:
                    self._cut_torn_line(file.fileno())
                    raise

    def clear(self) -> None:
        with writing(self.path):
            self.path.unlink(missing_ok=True)

    def _cut_torn_line(self, descriptor: int) -> None:
        """Drops a last line that has no end, which keeps the file readable after a kill or a full disk."""
        if os.fstat(descriptor).st_size:
            os.lseek(descriptor, -1, os.SEEK_END)
            if os.read(descriptor, 1) != b"\n":
                os.ftruncate(descriptor, self.path.read_bytes().rfind(b"\n") + 1)


class ResponseLog(RequestLog[Response]):
    entry_type = Response


class SourceLog(RequestLog[Source]):
    entry_type = Source
