"""The ways in which a request can go wrong, and which of them an error reply means."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.providers import is_block

_QUOTA_CODES = {"insufficient_quota", "billing_error", "billing_hard_limit_reached", "billing_not_active"}
_QUOTA_WORDS = re.compile(r"credit balance is too low|reached your specified \w* ?API usage limits", re.IGNORECASE)
_MAX_READ, _MAX_QUOTED = 2_000, 240


class RunStopped(InputError):
    """No further request can succeed until the user acts."""


class RequestFailed(Exception):
    """One request got no answer. The message holds no key."""

    def __init__(self, message: str, status: int | None = None, *, parameter: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.parameter = parameter


class Blocked(RequestFailed):
    """A content filter stopped it. That is an outcome, not an error."""


class BadKey(RequestFailed):
    """The server does not accept the key."""


class NoQuota(RequestFailed):
    """The account's quota or credit is used up."""


class Transient(RequestFailed):
    """Asking again may help."""


class Unreachable(Transient):
    """No connection, or no reply in time."""


class Silence(Unreachable):
    """No reply in time."""


def read_failure(status: int, headers: Mapping[str, str], body: Any, hide_key: Callable[[str], str]) -> RequestFailed:
    """Tells which kind of failure an error reply is. `body` is its JSON, or else its text."""
    error = _error_in(body)
    codes = {str(error.get("code")), str(error.get("type"))}
    said = " ".join(hide_key(str(error.get("message") or "")[:_MAX_READ]).split())
    said = "".join(filter(str.isprintable, said))[:_MAX_QUOTED].rstrip(".")
    message = f"HTTP {status}: {said}" if said and not said.startswith("<") else f"HTTP {status}"
    if status == 401:
        # Providers quote the key's first and last letters.
        return BadKey("HTTP 401", status)
    if status == 402 or codes & _QUOTA_CODES or _QUOTA_WORDS.search(said):
        return NoQuota(message, status)
    if is_block(error):
        return Blocked(message, status)
    if 300 <= status < 400:
        return RequestFailed(f"HTTP {status}: a redirect, which is not followed", status)
    may_pass = status in (200, 408, 409, 429) or (status >= 500 and status != 501)
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), may_pass):
        return Transient(message, status)
    return RequestFailed(message, status, parameter=str(error.get("param") or ""))


def _error_in(body: Any) -> dict[str, Any]:
    """Finds the error. OpenAI and Anthropic nest it under `error`, FastAPI under `detail`, and others not at all."""
    error = (body.get("error") or body.get("detail") or body) if isinstance(body, dict) else body
    if isinstance(error, list) and error and isinstance(first := error[0], dict):
        place = first["loc"][-1] if isinstance(first.get("loc"), list) and first["loc"] else ""
        error = {"message": f"{place}: {first.get('msg')}", "param": place} if place else first.get("error", first)
    return error if isinstance(error, dict) else {"message": error}


def retry_after(headers: Mapping[str, str]) -> float:
    """Returns the seconds that the server asks us to wait, or 0 if it does not say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return max((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return 0
