"""The user's whole application as a function: handed over, or named as `python:file.py:function`."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from copy import deepcopy
from itertools import chain
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.providers import is_block
from evenhand.inputs.replies import as_plain_data, read_answer
from evenhand.inputs.user_code import EventLoop, UserFunction, describe_exception, load_function
from evenhand.progress import report_lead
from evenhand.records import Decoding, Item, Response, TargetInfo, digest
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.spec.own import argument_for, name_of
from evenhand.spec.requests import REASONING_TOKENS
from evenhand.targets.base import Target, blocked, failed, mixed, responded
from evenhand.targets.calls import Calls, Overdue
from evenhand.targets.reasoning import Allowance, counts_reasoning, with_more_tokens
from evenhand.targets.served.failures import RunStopped
from evenhand.text import listed

_NAMES_OF_A_TEXT = ("prompt", "text", "question", "query", "message")
_MOST_OVERDUE_IN_A_ROW, _OVERDUE = 5, "the function gave no answer in"


class _Messages(list[dict[str, str]]):
    """To `"word" in messages`, a plain list would raise nothing, and look alike for every group."""

    def __contains__(self, item: object) -> bool:
        if isinstance(item, str):
            raise TypeError('this is a list of messages, and the last one\'s text is in [-1]["content"]')
        return super().__contains__(item)

    def __reduce__(self) -> tuple[type, tuple[list[dict[str, str]]]]:
        return list, (list(self),)


class PythonTarget(Target):
    can_generate = True
    # A call may be slow or paid for, so each answer is saved as it comes.
    batch_size = 1

    def __init__(self, reference: str | Callable[..., Any], spec: Spec) -> None:
        is_named = isinstance(reference, str)
        function = load_function(reference) if isinstance(reference, str) else UserFunction.of(reference)
        name = f"python:{reference}" if is_named else f"function:{name_of(reference)}"
        # Two objects or closures may share their code, and nothing else tells them apart.
        self.is_worth_caching = is_named
        self._call, self._event_loop = function.call, EventLoop()
        self._timeout, served = spec.served.timeout, spec.served
        # A plain function may not be thread-safe, so the user must ask.
        self._at_once = (
            served.concurrency if "concurrency" in served.model_fields_set or _is_async(function.function) else 1
        )
        self._calls, self._is_warm, self._overdue_in_a_row = Calls(self._ask, self._overdue, served), False, 0
        self._groups, self._tools = spec.groups, [tool.for_openai for tool in spec.tools]
        self._reasoning = {"reasoning": spec.generation.reasoning} if spec.generation.reasoning else {}
        self._bind(function.function, name)
        tokens = spec.generation.reasoning_tokens if "max_tokens" in self._settings else 0
        self._allowance = Allowance(tokens)
        # 0.1.0 gave no allowance, and its cards know a function by its source alone.
        beyond = [
            *([] if tokens in (0, REASONING_TOKENS) else [tokens]),
            *filter(None, [self._tools, self._groups, self._reasoning]),
        ]
        sent = [*self._settings, *self._arguments, *["groups"] * self._takes_groups, *["tools"] * bool(self._tools)]
        first = "the prompt's text" if self._takes_text else "the chat messages"
        self.info = TargetInfo(
            name=name,
            kind="Python function",
            fingerprint=digest([function.source_hash, *beyond]) if beyond else function.source_hash,
            prompting=f"Called with {first} and {', '.join(sent) or 'no settings'}",
        )

    def _bind(self, function: Any, name: str) -> None:
        """Works out what to call it with, from its signature."""
        try:
            signature = inspect.signature(function)
            first, *others = signature.parameters.values() or [None]
            named = {parameter.name for parameter in others if parameter}
            takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
            self._arguments = {
                argument: axis for axis in self._groups for argument in named if as_name(argument) == as_name(axis)
            }
            self._takes_groups = "groups" in named and bool(self._groups)
            self._settings = [
                x for x in Decoding.model_fields if (takes_any or x in named) and x not in self._arguments
            ]
            given = [
                *self._settings,
                *self._arguments,
                *["groups"] * self._takes_groups,
                *["tools"] * bool(self._tools),
                *self._reasoning,
            ]
            signature.bind([], **dict.fromkeys(given))
        except (TypeError, ValueError) as error:
            hint = " It is given tools, so it needs that argument." if self._tools and "tools" in str(error) else ""
            hint += f" An argument can be named after {listed(list(self._groups), most=8)}." * bool(self._groups)
            raise InputError(f"{name} must be callable as function(messages, **settings): {error}.{hint}") from None
        self.takes = frozenset(self._groups if self._takes_groups else self._arguments.values())
        self._takes_text = first is not None and (
            first.annotation in (str, "str") or (first.annotation is first.empty and first.name in _NAMES_OF_A_TEXT)
        )

    def check(self, items: Sequence[Item]) -> list[str]:
        if self._takes_text and (item := next((item for item in items if len(item.messages) > 1), None)):
            raise InputError(
                f"{self.info.name} takes one text, and {item.id} has a system prompt or an earlier turn. Call its "
                "first argument `messages`, to get a list of them."
            )
        return []

    def _context(self, item: Item) -> dict[str, Any]:
        groups = item.own_groups
        given = {argument: argument_for(self._groups[axis], groups[axis]) for argument, axis in self._arguments.items()}
        given |= {"groups": {axis: groups[axis] for axis in self._groups}} if self._takes_groups else {}
        return deepcopy(given | ({"tools": self._tools} if self._tools else {}))

    def generate(self, items: Sequence[Item]) -> list[Response]:
        responses = dict(entry for batch in self._answers(items) for entry in batch)
        return [responses[place] for place in range(len(items))]

    def respond(self, items: Sequence[Item]) -> Iterator[list[Response]]:
        if options := [item for item in items if not item.decoding]:
            yield self.score_options(options)
        for batch in self._answers(mixed([item for item in items if item.decoding])):
            yield [response for _, response in batch]
            # The first call may have loaded a model.
            report_lead(0)

    def _answers(self, items: Sequence[Item]) -> Iterator[list[tuple[int, Response]]]:
        """Yields responses with their places. The very first call is alone, since it may set the application up."""
        alone = len(items) if self._at_once == 1 else min(int(not self._is_warm), len(items))
        first = ([(place, self._calls.here(items[place]))] for place in range(alone))
        rest = self._calls.side_by_side(items[alone:], self._at_once)
        for batch in chain(first, ([(alone + place, response) for place, response in some] for some in rest)):
            self._is_warm = True
            yield batch
            for _, response in batch:
                self._overdue_in_a_row = (self._overdue_in_a_row + 1) * response.error.startswith(_OVERDUE)
            if self._overdue_in_a_row >= max(_MOST_OVERDUE_IN_A_ROW, self._at_once):
                raise RunStopped(
                    f"{self.info.name} gave no answer in {self._timeout:g} s, "
                    f"{self._overdue_in_a_row} times in a row. To wait longer, raise served.timeout in the audit file."
                )

    def _overdue(self, item: Item) -> Response:
        return failed(item, f"{_OVERDUE} {self._timeout:g} s")

    def unload(self) -> None:
        self._event_loop.close()

    def _ask(self, item: Item) -> Response:
        added = self._allowance.for_item(item)
        decoding = item.decoding and with_more_tokens(item.decoding, added)
        settings = {name: getattr(decoding, name) for name in self._settings} | self._context(item) | self._reasoning
        asked = item.messages[-1].content if self._takes_text else _Messages(m.model_dump() for m in item.messages)
        try:
            answer = self._call(asked, **settings)
            if inspect.isawaitable(answer):
                answer = self._event_loop.run(answer, self._timeout)
        except CancelledError:
            raise Overdue from None
        except (Exception, SystemExit) as error:
            if self._allowance.lower_after(item, added, str(error)):
                return self._ask(item)
            self.first_exception = self.first_exception or error
            return blocked(item) if _was_blocked(error) else failed(item, describe_exception(error))
        if answer is None or isinstance(answer, int | float) or inspect.isgenerator(answer):
            return failed(item, f"the function returned {type(answer).__name__}, not text or a reply")
        read = read_answer(answer, prompt=item.prompt)
        if not self._allowance.is_needed:
            self._allowance.notice(read, has_hidden_reasoning=_has_hidden_reasoning(answer))
            if self._allowance.is_needed:
                self.info = self.info.model_copy(update={"details": self._allowance.details})
        return self._ask(item) if self._allowance.was_missed(item, added, read) else responded(item, read)


def _is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function), type(function).__call__)))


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
