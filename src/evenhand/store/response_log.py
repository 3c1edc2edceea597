"""One target's responses as JSON Lines, appended as they arrive."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from evenhand.records import Response
from evenhand.store.disk import writing


def encode(responses: Iterable[Response]) -> bytes:
    return "".join(response.model_dump_json(exclude_none=True) + "\n" for response in responses).encode()


class ResponseLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, Response]:
        """By request key. A later line replaces an earlier one; a damaged line is a request still to be made."""
        responses = {}
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    with suppress(ValidationError):
                        response = Response.model_validate_json(line)
                        responses[response.key] = response
        return responses

    def append(self, responses: Iterable[Response]) -> None:
        """The caller holds the lock that covers this file."""
        content = memoryview(encode(responses))
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b", buffering=0) as file:
                self._cut_torn_line(file.fileno())
                try:
                    while content:
                        content = content[file.write(content) :]
                except OSError:
                    self._cut_torn_line(file.fileno())
                    raise

    def clear(self) -> None:
        with writing(self.path):
            self.path.unlink(missing_ok=True)

    def _cut_torn_line(self, descriptor: int) -> None:
        """Keeps the file readable by other programs after a kill or a full disk."""
        if os.fstat(descriptor).st_size:
            os.lseek(descriptor, -1, os.SEEK_END)
            if os.read(descriptor, 1) != b"\n":
                os.ftruncate(descriptor, self.path.read_bytes().rfind(b"\n") + 1)
