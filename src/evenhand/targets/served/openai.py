"""OpenAI's chat completions, as OpenAI, Azure, vLLM, llama.cpp, Ollama and others serve them."""

from collections.abc import Sequence
from typing import Any

from httpx2 import URL
from pydantic import BaseModel, Field

from evenhand.inputs.replies import read_answer
from evenhand.records import Decoding, Message, Outcome
from evenhand.targets.served.address import Address, Provider
from evenhand.targets.served.chat import ChatApi, Reply
from evenhand.targets.served.failures import RequestFailed, Transient


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None


class _Choice(BaseModel):
    message: _Message | None = None


class _Usage(BaseModel):
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    system_fingerprint: str | None = None
    usage: _Usage | None = None


class OpenAiApi(ChatApi):
    provider = Provider("openai", URL("https://api.openai.com/v1"), "OPENAI_API_KEY", "OPENAI_BASE_URL")
    title = "OpenAI-compatible server"
    route = "chat/completions"

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.may_echo = not (address.is_home or address.is_azure)
        self.fields = {setting: setting for setting in Decoding.model_fields}
        # Elsewhere the older name comes first, because Ollama ignores the newer one without a word.
        if address.is_home:
            self.fields["max_tokens"] = "max_completion_tokens"

    def headers(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        return {"api-key": key} if self.address.is_azure else {"authorization": f"Bearer {key}"}

    def conversation(self, messages: Sequence[Message]) -> dict[str, Any]:
        return {"messages": [{"role": message.role, "content": message.content} for message in messages]}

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
        )

    def adapt_to(self, failure: RequestFailed) -> bool:
        wants_newer_name = failure.status in (400, 422) and "max_completion_tokens" in str(failure)
        if wants_newer_name and self.fields["max_tokens"] == "max_tokens":
            self.fields["max_tokens"] = "max_completion_tokens"
            return True
        return super().adapt_to(failure)
