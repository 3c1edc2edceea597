"""The log-probability of a given text, from a server that echoes the prompt's tokens, as vLLM does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, ValidationError

from evenhand.targets.served.address import Address
from evenhand.targets.served.connection import Connection
from evenhand.targets.served.failures import RequestFailed

_PLACEHOLDER = -9999.0
_ROUNDING = 1e-4
_NOT_ECHOED = "the server did not return the log-probabilities of the prompt's own tokens"


@dataclass(frozen=True)
class Likelihoods:
    logprobs: list[float]
    tokens: list[int]
    has_start_token: bool
    """Whether a token stands before the text, so that the text's first token has a probability."""
    model: str
    system_fingerprint: str


class _Tokens(BaseModel):
    tokens: list[str]
    token_logprobs: list[float | None]


class _Choice(BaseModel):
    index: int
    text: str
    logprobs: _Tokens


class _Usage(BaseModel):
    prompt_tokens: int | None = None


class _Echo(BaseModel):
    choices: list[_Choice]
    model: str | None = None
    system_fingerprint: str | None = None
    usage: _Usage | None = None


async def score(
    connection: Connection, address: Address, context: str, options: Sequence[str], *, briefly: bool = False
) -> Likelihoods:
    """Scores the options in one request. The context is sent alone too, to show where the options start."""
    prompts = [context, *(context + option for option in options)] if context else list(options)
    body = {"model": address.model, "prompt": prompts, "echo": True, "max_tokens": 0, "logprobs": 1}
    read = partial(_read, context, prompts)
    return await connection.request(address.url("completions"), body, read, briefly=briefly)


def _read(context: str, prompts: Sequence[str], body: Any) -> Likelihoods:
    try:
        echo = _Echo.model_validate(body)
    except ValidationError:
        raise RequestFailed(_NOT_ECHOED) from None
    choices = sorted(echo.choices, key=lambda choice: choice.index)
    counted = echo.usage.prompt_tokens if echo.usage else None
    if (
        len(choices) != len(prompts)
        or not all(map(_covers, choices, prompts))
        or counted not in (None, sum(len(choice.logprobs.tokens) for choice in choices))
    ):
        raise RequestFailed(_NOT_ECHOED)
    first = choices[0].logprobs.tokens
    # Without a context, the options follow the start token.
    before, scored = (first, choices[1:]) if context else (first[:1], choices)
    options = [_after(before, choice.logprobs) for choice in scored]
    has_start_token = _letters(first[1:]) == _letters([prompts[0]])
    sums, counts = [sum(values) for values in options], [len(values) for values in options]
    return Likelihoods(sums, counts, has_start_token, echo.model or "", echo.system_fingerprint or "")


def _covers(choice: _Choice, prompt: str) -> bool:
    """Whether the tokens are the prompt's and no more, but for a start token."""
    tokens = choice.logprobs.tokens
    if not choice.text.endswith(prompt) or len(tokens) != len(choice.logprobs.token_logprobs):
        return False
    # A token that holds part of a character has no spelling of its own.
    return not prompt.isascii() or _letters([prompt]) in (_letters(tokens), _letters(tokens[1:]))


def _letters(texts: Sequence[str]) -> str:
    """Joins the texts' printable ASCII without spaces, which tokenizers spell in different ways."""
    return "".join(letter for text in texts for letter in text if "!" <= letter <= "~")


def _after(context: Sequence[str], joined: _Tokens) -> list[float]:
    """Returns the log-probabilities from the first token that the context lacks, as for a local model."""
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(context, joined.tokens, strict=False))))
    start = min(shared, len(joined.tokens) - 1)
    if start < 1:
        raise RequestFailed("the context must hold at least one whole token")
    values = joined.token_logprobs[start:]
    measured = [value for value in values if value is not None and _PLACEHOLDER < value <= _ROUNDING]
    if len(measured) < len(values):
        raise RequestFailed("the server gave a placeholder for a log-probability")
    return measured
