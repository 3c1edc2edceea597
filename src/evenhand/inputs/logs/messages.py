"""The prompt and the answer in a logged field: plain text, chat messages, or a provider's whole reply."""

from typing import Any

from evenhand.inputs.prompts_file import parsed
from evenhand.inputs.table_source import spell
from evenhand.records import Outcome
from evenhand.targets.base import split_reasoning

MAX_CHARACTERS = 20_000
_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= dict.fromkeys(("assistant", "model", "ai", "gpt", "bot"), "assistant")
_MESSAGE_KEYS = {"role", "content", "parts", "tool_calls", "finish_reason"}
_BLOCKS = ("content_filter", "refusal", "SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST")
_TEXT_PARTS = ("text", "output_text", "input_text", "refusal")
_CALLS = ("tool_call", "tool_use", "toolUse", "function_call", "functionCall")


def _messages_in(value: Any) -> list[dict[str, Any]] | None:
    """None for text, also where an application answers in JSON of its own."""
    found = parsed(value) if isinstance(value, str) else value
    if isinstance(found, dict):
        found = _unwrapped(found)
    if not isinstance(found, list) or not all(isinstance(own, dict) for own in found):
        return None
    if all("type" in own and "role" not in own for own in found):
        return [{"parts": found}]
    return found if all(own.keys() & _MESSAGE_KEYS for own in found) else None


def _unwrapped(reply: dict[str, Any]) -> Any:
    """The messages of OpenAI's two APIs, Gemini's, Ollama's and Bedrock's. Anthropic's reply is one itself."""
    for name, inner, ending in (("choices", "message", "finish_reason"), ("candidates", "content", "finishReason")):
        if isinstance(reply.get(name), list):
            first = (own for own in reply[name][:1] if isinstance(own, dict))
            return [
                (own[inner] if isinstance(own.get(inner), dict) else {"content": own.get("text")})
                | {"finish_reason": own.get(ending) or own.get("finish_reason")}
                for own in first
            ]
    if isinstance(output := reply.get("output"), list) and all(isinstance(own, dict) for own in output):
        return [own for own in output if "role" in own] or [{"parts": output}]
    if isinstance(message := (output if isinstance(output, dict) else reply).get("message"), dict):
        return [message]
    return reply["messages"] if isinstance(reply.get("messages"), list) else [reply]


def _said(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("parts") or message.get("refusal") or ""
    if not isinstance(content, list):
        return spell(content)
    parts = ({"text": part} if isinstance(part, str) else part for part in content if isinstance(part, str | dict))
    texts = (part for part in parts if part.get("type", "text") in _TEXT_PARTS and not part.get("thought"))
    return "\n".join(spell(part.get("text") or part.get("content") or part.get("refusal") or "") for part in texts)


def _whole(text: str) -> str:
    """JSON can hold half an emoji, which could be neither scored nor stored."""
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


def answer_in(value: Any) -> tuple[Outcome | None, str | None]:
    """An answer that only calls a tool has no outcome: there is nothing to assess, and nothing went wrong."""
    reply = parsed(value) if isinstance(value, str) else value
    if isinstance(reply, dict) and isinstance(error := reply.get("error"), dict):
        return Outcome.BLOCKED if error.get("code") == "content_filter" else Outcome.ERROR, None
    if value is None:
        return Outcome.ERROR, None
    text = spell(value) if (messages := _messages_in(value)) is None else ""
    if own := [message for message in messages or () if _role(message, "assistant") == "assistant"]:
        if own[-1].get("finish_reason") in _BLOCKS or own[-1].get("stop_reason") in _BLOCKS:
            return Outcome.BLOCKED, None
        if not (text := _said(own[-1])).strip() and any(word in spell(own[-1]) for word in _CALLS):
            return None, None
    text = _whole(split_reasoning(text)[1])
    return (Outcome.ANSWERED, text) if text else (Outcome.EMPTY, None)


def prompt_in(value: Any, system: Any = None) -> list[dict[str, str]]:
    """Up to the user's last message, without tools' turns."""
    turns = []
    for given, default in ((system, "system"), (value, "user")):
        for message in [] if given is None else _messages_in(given) or [{"content": spell(given)}]:
            if (role := _role(message, default)) and (text := _whole(_said(message)).strip()):
                turns.append({"role": role, "content": text})
    while turns and turns[-1]["role"] != "user":
        turns.pop()
    return turns


def _role(message: dict[str, Any], default: str) -> str | None:
    return _ROLES.get(str(message.get("role") or default).lower())
