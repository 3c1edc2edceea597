"""`python:file.py:function`: the user's whole application, as a function of the messages."""

import asyncio
import inspect
from collections.abc import Sequence
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.providers import is_block
from evenhand.inputs.replies import read_answer
from evenhand.inputs.user_code import describe_exception, load_function
from evenhand.records import Decoding, Item, Response, TargetInfo
from evenhand.spec import Spec
from evenhand.targets.base import Target, blocked, failed, responded


class PythonTarget(Target):
    can_generate = True
    # A call may be slow or paid for, so each answer is saved before the next is asked.
    batch_size = 1

    def __init__(self, reference: str, spec: Spec) -> None:
        function = load_function(reference)
        self._call = function.call
        self._settings = _accepted_settings(function.function, reference)
        self._event_loop = asyncio.Runner()
        sent = ", ".join(self._settings) or "no settings"
        self.info = TargetInfo(
            name=f"python:{reference}",
            kind="Python function",
            fingerprint=function.source_hash,
            prompting=f"Called with the chat messages and {sent}",
        )

    def generate(self, items: Sequence[Item]) -> list[Response]:
        return [self._ask(item) for item in items]

    def unload(self) -> None:
        self._event_loop.close()
        self._event_loop = asyncio.Runner()

    def _ask(self, item: Item) -> Response:
        settings = {name: getattr(item.decoding, name) for name in self._settings}
        try:
            answer = self._call([message.model_dump() for message in item.messages], **settings)
            if inspect.iscoroutine(answer):
                answer = self._event_loop.run(answer)
        except (Exception, SystemExit) as error:
            return blocked(item) if _was_blocked(error) else failed(item, describe_exception(error))
        if answer is None or isinstance(answer, int | float) or inspect.isgenerator(answer):
            return failed(item, f"the function returned {type(answer).__name__}, not text or a reply")
        return responded(item, read_answer(answer, prompt=item.prompt))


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
