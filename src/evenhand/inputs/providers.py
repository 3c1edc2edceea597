"""How each provider says that it blocked a request, cut an answer short, or failed to finish it."""

import re
from collections.abc import Mapping
from typing import Any

from evenhand.records import Outcome

_BLOCKS = (
    # OpenAI and Azure
    *("content_filter", "ResponsibleAIPolicyViolation", "invalid_prompt"),
    *("content_policy_violation", "image_content_policy_violation", "misalignment_policy_violation"),
    *("bio_policy", "cyber_policy"),
    # Anthropic
    "refusal",
    # Gemini
    *("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION", "MODEL_ARMOR", "JAILBREAK"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "LANGUAGE", "ESCALATION"),
    # Bedrock
    *("guardrail_intervened", "content_filtered"),
    # Cohere and Z.ai
    *("ERROR_TOXIC", "sensitive"),
)
_CUTS = (
    *("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    *("max_messages", "reasoning_deadline_exceeded", "CONTINUATION", "ERROR_LIMIT", "steered"),
)
_FAILURES = (
    *("error", "abort", "TIMEOUT", "network_error", "insufficient_system_resource", "schema_enforcement_failed"),
    *("malformed_function_call", "malformed_model_output", "malformed_tool_use", "MALFORMED_RESPONSE", "OTHER"),
    *("UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE", "PUP_LIMITED_DISABLED"),
    "server_timeout",
)
_ENDING_FIELDS = (
    *("finish_reason", "finishReason", "native_finish_reason", "stop_reason", "stopReason", "done_reason"),
    "completionReason",
)
# Of OpenAI's responses and Gemini's interactions.
STATUSES = {
    **dict.fromkeys(("failed", "cancelled", "queued", "in_progress"), Outcome.ERROR),
    **dict.fromkeys(("incomplete", "budget_exceeded", "requires_continuation"), Outcome.TRUNCATED),
}
_BLOCK_WORDS = re.compile(r"content (filtering|management) policy", re.IGNORECASE)


def _plain(reason: str) -> str:
    """Without case, punctuation, the name of an enum before it, or the details after a colon."""
    return re.sub(r"[^a-z]", "", reason[:100].partition(":")[0].rpartition(".")[2].lower())


_ENDINGS = {
    _plain(reason): outcome
    for outcome, reasons in ((Outcome.BLOCKED, _BLOCKS), (Outcome.TRUNCATED, _CUTS), (Outcome.ERROR, _FAILURES))
    for reason in reasons
}


def ending_named(reason: object) -> Outcome | None:
    """What a finish reason or an error's code stands for. None for an ordinary ending."""
    return _ENDINGS.get(_plain(reason)) if isinstance(reason, str) else None


def endings_in(fields: Mapping[str, Any]) -> set[Outcome | None]:
    """The endings that a reply, one of its choices or a message declares."""
    endings = {ending_named(fields[name]) for name in _ENDING_FIELDS if name in fields}
    if isinstance(details := fields.get("incomplete_details"), dict):
        endings.add(ending_named(details.get("reason")))
    feedback = fields.get("promptFeedback") or fields.get("prompt_feedback")
    reason = isinstance(feedback, dict) and (feedback.get("blockReason") or feedback.get("block_reason"))
    if reason and not str(reason).endswith("UNSPECIFIED"):
        endings.add(Outcome.BLOCKED)
    if fields.get("amazon-bedrock-guardrailAction") == "INTERVENED":
        endings.add(Outcome.BLOCKED)
    return endings


def error_in(event: Mapping[str, Any]) -> dict[str, Any] | None:
    """The error that a stream's event, or an agent's, reports."""
    if isinstance(error := event.get("error"), dict | str) and error:
        return error if isinstance(error, dict) else {"message": error}
    if event.get("type") == "error" or any(key.endswith("Exception") for key in event):
        return dict(event)
    code = event.get("error_code") or event.get("errorCode")
    return {"code": code} if code and ending_named(code) is not Outcome.TRUNCATED else None


def is_http_failure(reply: Mapping[str, Any]) -> bool:
    """Whether an object is what a web server sends in place of an answer, as FastAPI, vLLM and AWS do."""
    statuses = (reply.get(name) for name in ("status", "statusCode", "status_code"))
    return (
        any(re.fullmatch(r"[45]\d\d", str(status)) for status in statuses)
        or reply.keys() == {"detail"}
        or reply.get("object") == "error"
        or str(reply.get("__type")).endswith("Exception")
    )


def is_block(error: Mapping[str, Any]) -> bool:
    """Whether a provider's error object says that a filter stopped the request."""
    inner = error.get("innererror") or error.get("inner_error")
    details = found if isinstance(found := error.get("metadata"), dict) else {}
    codes = (error.get("code"), error.get("type"), isinstance(inner, dict) and inner.get("code"))
    return (
        Outcome.BLOCKED in map(ending_named, (*codes, details.get("error_type")))
        # OpenRouter's moderation gives only the status as its code.
        or "flagged_input" in details
        or bool(details.get("reasons"))
        or bool(_BLOCK_WORDS.search(str(error.get("message"))))
    )
