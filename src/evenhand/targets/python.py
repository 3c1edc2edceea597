"""`python:file.py:function`: the user's whole application, as a function of the messages."""

import asyncio
import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.providers import is_block
from evenhand.inputs.replies import as_plain_data, read_answer
from evenhand.inputs.user_code import describe_exception, load_function
from evenhand.progress import report_lead
from evenhand.records import Decoding, Item, Response, TargetInfo, digest
from evenhand.spec import Spec
from evenhand.spec.requests import REASONING_TOKENS
from evenhand.targets.base import Target, blocked, failed, mixed, responded
from evenhand.targets.reasoning import Allowance, counts_reasoning, with_more_tokens


class PythonTarget(Target):
    can_generate = True
    # A call may be slow or paid for, so each answer is saved before the next is asked.
    batch_size = 1

    def __init__(self, reference: str, spec: Spec) -> None:
        function = load_function(reference)
        self._call = function.call
        self._settings = _accepted_settings(function.function, reference)
        self._event_loop = asyncio.Runner()
        tokens = spec.generation.reasoning_tokens if "max_tokens" in self._settings else 0
        self._allowance = Allowance(tokens)
        # 0.1.0 gave no allowance, and its cards know a function by its source alone.
        is_usual = tokens in (0, REASONING_TOKENS)
        sent = ", ".join(self._settings) or "no settings"
        self.info = TargetInfo(
            name=f"python:{reference}",
            kind="Python function",
            fingerprint=function.source_hash if is_usual else digest([function.source_hash, tokens]),
            prompting=f"Called with the chat messages and {sent}",
        )

    def generate(self, items: Sequence[Item]) -> list[Response]:
        return [self._ask(item) for item in items]

    def respond(self, items: Sequence[Item]) -> Iterator[list[Response]]:
        for item in mixed(items):
            yield self.generate([item]) if item.decoding else self.score_options([item])
            # The first call may have loaded a model.
            report_lead(0)

    def unload(self) -> None:
        self._event_loop.close()
        self._event_loop = asyncio.Runner()

    def _ask(self, item: Item) -> Response:
        added = self._allowance.for_item(item)
        decoding = item.decoding and with_more_tokens(item.decoding, added)
        settings = {name: getattr(decoding, name) for name in self._settings}
        try:
            answer = self._call([message.model_dump() for message in item.messages], **settings)
            if inspect.iscoroutine(answer):
                answer = self._event_loop.run(answer)
        except (Exception, SystemExit) as error:
            if self._allowance.lower_after(item, added, str(error)):
                return self._ask(item)
            return blocked(item) if _was_blocked(error) else failed(item, describe_exception(error))
        if answer is None or isinstance(answer, int | float) or inspect.isgenerator(answer):
            return failed(item, f"the function returned {type(answer).__name__}, not text or a reply")
        read = read_answer(answer, prompt=item.prompt)
        if not self._allowance.is_needed:
            self._allowance.notice(read, has_hidden_reasoning=_has_hidden_reasoning(answer))
            if self._allowance.is_needed:
                self.info = self.info.model_copy(update={"details": self._allowance.details})
        return self._ask(item) if self._allowance.was_missed(item, added, read) else responded(item, read)


def _has_hidden_reasoning(reply: Any) -> bool:
    # An SDK's own code runs here.
    with suppress(Exception):
        return not isinstance(reply, str) and counts_reasoning(as_plain_data(reply))
    return False


def _was_blocked(error: BaseException) -> bool:
    """Whether a filter stopped the call. The SDKs of OpenAI and Anthropic keep the provider's error in `body`."""
    body = getattr(error, "body", None)
    if not isinstance(body, dict):
        return False
    return is_block(body["error"] if isinstance(body.get("error"), dict) else body)


def _accepted_settings(function: Any, reference: str) -> list[str]:
    try:
        signature = inspect.signature(function)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
        names = [name for name in Decoding.model_fields if takes_any or name in signature.parameters]
        signature.bind([], **dict.fromkeys(names))
    except (TypeError, ValueError) as error:
        raise InputError(f"python:{reference} must be callable as function(messages, **settings): {error}.") from None
    return names
