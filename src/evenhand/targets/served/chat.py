"""What the chat APIs have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from evenhand.inputs.replies import Answer
from evenhand.records import Decoding, Message, Outcome
from evenhand.targets.served.address import Address, Provider
from evenhand.targets.served.connection import Connection
from evenhand.targets.served.failures import Blocked, RequestFailed


@dataclass(frozen=True)
class Reply:
    answer: Answer = field(default_factory=lambda: Answer(Outcome.EMPTY))
    model: str = ""
    system_fingerprint: str = ""
    tokens: int | None = None


class ChatApi(ABC):
    """A provider's wire format: its headers, how a conversation is written, and how a reply is read."""

    provider: ClassVar[Provider]
    title: ClassVar[str]
    route: ClassVar[str]
    fields: dict[str, str]
    """For each decoding setting that is sent, its name on the wire."""
    may_echo = False
    """Whether the server might score a given text."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._url = address.url(self.route)

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def conversation(self, messages: Sequence[Message]) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, body: Any) -> Reply: ...

    def settings(self, decoding: Decoding) -> dict[str, float]:
        return {name: getattr(decoding, setting) for setting, name in self.fields.items()}

    async def ask(
        self,
        connection: Connection,
        messages: Sequence[Message],
        decoding: Decoding,
        *,
        briefly: bool = False,
        seconds: float | None = None,
    ) -> Reply:
        body = {"model": self.address.model, **self.conversation(messages), **self.settings(decoding)}
        try:
            return await connection.request(self._url, body, self.read, briefly=briefly, seconds=seconds)
        except Blocked:
            return Reply(Answer(Outcome.BLOCKED))

    def adapt_to(self, failure: RequestFailed) -> bool:
        """Stops sending a setting that the server refused. False if the failure was about something else."""
        if failure.status not in (400, 422):
            return False
        blamed = set(re.findall(r"\w+", failure.parameter or str(failure)))
        # Where a server takes only one of two, the temperature matters most.
        for setting in ("seed", "top_p", "temperature"):
            if setting in blamed and setting in self.fields:
                del self.fields[setting]
                return True
        return False
