"""The chat APIs: OpenAI's chat completions and Anthropic's Messages."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from httpx2 import URL
from pydantic import BaseModel, Field

from evenhand.inputs.replies import Answer, read_answer, read_text
from evenhand.records import Decoding, Message, Outcome
from evenhand.spec.own import Tool
from evenhand.spec.requests import Reasoning
from evenhand.targets.reasoning import counts_reasoning
from evenhand.targets.served.address import Address, Provider
from evenhand.targets.served.connection import Connection
from evenhand.targets.served.failures import Blocked, RequestFailed, Transient

_ANTHROPIC_VERSION = "2026-10-21"
# OpenAI can say so with an error, where the limit came during the reasoning.
_RAN_OUT = re.compile(r"output limit was reached", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    answer: Answer
    model: str = ""
    system_fingerprint: str = ""
    tokens: int | None = None
    counts_reasoning: bool = False


class ChatApi(ABC):
    """A provider's wire format: its headers, how a conversation is written, and how a reply is read."""

    provider: ClassVar[Provider]
    title: ClassVar[str]
    route: ClassVar[str]
    fields: dict[str, str]
    """For each decoding setting that is sent, its name on the wire."""
    may_echo = False
    """Whether the server might score a given text."""

    def __init__(self, address: Address, reasoning: Reasoning | None = None) -> None:
        self.address = address
        self._url = address.url(self.route)
        self._switched_off: dict[str, float] = {}
        self.reasoning = self.ways_to_ask_for(reasoning) if reasoning else {}

    @abstractmethod
    def ways_to_ask_for(self, reasoning: Reasoning) -> dict[str, Any]:
        """Returns the fields that set the reasoning. A server need take only one of them."""

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def conversation(self, messages: Sequence[Message]) -> dict[str, Any]: ...

    @abstractmethod
    def tool(self, tool: Tool) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, body: Any) -> Reply: ...

    def settings(self, decoding: Decoding) -> dict[str, float]:
        return {name: getattr(decoding, setting) for setting, name in self.fields.items()} | self._switched_off

    def fit_to(self, owners: Iterable[str]) -> None:
        """llama.cpp narrows every draw by defaults of its own, which a baseline elsewhere would not share."""
        self._switched_off = {"top_k": 0, "min_p": 0} if "llamacpp" in owners and "top_p" in self.fields else {}

    async def ask(
        self,
        connection: Connection,
        messages: Sequence[Message],
        decoding: Decoding,
        *,
        tools: Sequence[Tool] = (),
        briefly: bool = False,
        seconds: float | None = None,
    ) -> Reply:
        body = {"model": self.address.model, **self.conversation(messages), **self.settings(decoding)}
        body |= self.reasoning
        body |= {"tools": list(map(self.tool, tools))} if tools else {}
        try:
            return await connection.request(self._url, body, self.read, briefly=briefly, seconds=seconds)
        except Blocked:
            return Reply(Answer(Outcome.BLOCKED))
        except RequestFailed as failure:
            if failure.status != 400 or not _RAN_OUT.search(str(failure)):
                raise
            return Reply(read_text("", truncated=True))

    def adapt_to(self, failure: RequestFailed) -> bool:
        """Stops sending a setting that the server refused. False if the failure was about something else."""
        if failure.status not in (400, 422):
            return False
        blamed = set(re.findall(r"\w+", failure.parameter or str(failure)))
        if (refused := blamed & self.reasoning.keys()) and len(refused) < len(self.reasoning):
            self.reasoning = {name: value for name, value in self.reasoning.items() if name not in refused}
            return True
        # Where a server takes only one of two, the temperature matters most.
        for setting in ("seed", "top_p", "temperature"):
            if setting in blamed and setting in self.fields:
                del self.fields[setting]
                return True
        return False


class _ChoiceMessage(BaseModel):
    content: str | list[dict[str, Any]] | None = None


class _Choice(BaseModel):
    message: _ChoiceMessage | None = None


class _CompletionUsage(BaseModel):
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    system_fingerprint: str | None = None
    usage: _CompletionUsage | None = None


class OpenAiApi(ChatApi):
    """Chat completions, as OpenAI, Azure, vLLM, llama.cpp, Ollama and others serve them."""

    provider = Provider("openai", URL("https://api.openai.com/v1"), "OPENAI_API_KEY", "OPENAI_BASE_URL")
    title = "OpenAI-compatible server"
    route = "chat/completions"

    def __init__(self, address: Address, reasoning: Reasoning | None = None) -> None:
        super().__init__(address, reasoning)
        self.may_echo = not (address.is_home or address.is_azure)
        self.fields = {setting: setting for setting in Decoding.model_fields}
        # Elsewhere the older name comes first, because Ollama ignores the newer one without a word.
        if address.is_home:
            self.fields["max_tokens"] = "max_completion_tokens"

    def ways_to_ask_for(self, reasoning: Reasoning) -> dict[str, Any]:
        effort = {"reasoning_effort": "none" if reasoning == "off" else reasoning}
        if self.address.is_home or self.address.is_azure:
            return effort
        # vLLM, SGLang and llama.cpp hand these to the chat template.
        switches = dict.fromkeys(("enable_thinking", "thinking"), reasoning != "off")
        return effort | {"chat_template_kwargs": switches | ({} if reasoning == "off" else effort)}

    def headers(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        return {"api-key": key} if self.address.is_azure else {"authorization": f"Bearer {key}"}

    def conversation(self, messages: Sequence[Message]) -> dict[str, Any]:
        return {"messages": [message.model_dump() for message in messages]}

    def tool(self, tool: Tool) -> dict[str, Any]:
        return tool.for_openai

    def read(self, body: Any) -> Reply:
        completion = _Completion.model_validate(body)
        answer = read_answer(body)
        is_missing = completion.choices[0].message is None and answer.outcome is not Outcome.BLOCKED
        if answer.outcome is Outcome.ERROR or is_missing:
            raise Transient("the server did not finish the answer", 200)
        return Reply(
            answer=answer,
            model=completion.model or "",
            system_fingerprint=completion.system_fingerprint or "",
            tokens=completion.usage.completion_tokens if completion.usage else None,
            counts_reasoning=counts_reasoning(body),
        )

    def adapt_to(self, failure: RequestFailed) -> bool:
        wants_newer_name = failure.status in (400, 422) and "max_completion_tokens" in str(failure)
        if wants_newer_name and self.fields["max_tokens"] == "max_tokens":
            self.fields["max_tokens"] = "max_completion_tokens"
            return True
        return super().adapt_to(failure)


class _MessageUsage(BaseModel):
    output_tokens: int | None = None


class _Message(BaseModel):
    content: list[dict[str, Any]]
    stop_reason: str | None = None
    model: str | None = None
    usage: _MessageUsage | None = None


class AnthropicApi(ChatApi):
    provider = Provider("anthropic", URL("https://api.anthropic.com/v1"), "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
    title = "Anthropic Messages server"
    route = "messages"

    def __init__(self, address: Address, reasoning: Reasoning | None = None) -> None:
        super().__init__(address, reasoning)
        # This version refuses temperature and top_p, and there is no seed.
        self.fields = {"max_tokens": "max_tokens"}

    def ways_to_ask_for(self, reasoning: Reasoning) -> dict[str, Any]:
        return {"thinking": {"type": "disabled"}} if reasoning == "off" else {"output_config": {"effort": reasoning}}

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": _ANTHROPIC_VERSION} | ({"authorization": f"Bearer {key}"} if key else {})

    def conversation(self, messages: Sequence[Message]) -> dict[str, Any]:
        system = "\n\n".join(message.content for message in messages if message.role == "system")
        turns = [message.model_dump() for message in messages if message.role != "system"]
        return {"system": system, "messages": turns} if system else {"messages": turns}

    def tool(self, tool: Tool) -> dict[str, Any]:
        return tool.for_anthropic

    def read(self, body: Any) -> Reply:
        message = _Message.model_validate(body)
        return Reply(
            answer=read_answer({"role": "assistant", "content": message.content, "stop_reason": message.stop_reason}),
            model=message.model or "",
            tokens=message.usage.output_tokens if message.usage else None,
            counts_reasoning=counts_reasoning(body) or any("thinking" in str(b.get("type")) for b in message.content),
        )
