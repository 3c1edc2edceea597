"""What every target does: generate answers and score options, both in batches."""

import random
from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Any, TypeVar

from evenhand.errors import InputError
from evenhand.inputs.replies import Answer, read_text
from evenhand.records import Item, Outcome, Response, TargetInfo

MAX_UNSAVED_RESPONSES = 256
MAX_ANSWER_CHARACTERS = 1_000_000
_NEIGHBOURS_KEPT = 4

Entry = TypeVar("Entry")


class TooLongError(InputError):
    """A prompt does not fit in the model's context."""


class LostTextError(InputError):
    """The chat template cuts or rewrites the text of one message, though it takes others of the kind."""


class Target:
    """A model under audit. A subclass sets `info`, and implements `generate`, `logprobs` or both.

    The rest has defaults. An audit calls `probe`, `answerable` and `check` while it plans, and then `load`, `respond`
    and `unload`. A request that fails gets a `failed` response, never an exception or a made-up answer. Raise
    `InputError` only where no further request could succeed.

    Registered in the entry-point group `evenhand.targets` as `echo`, a class is opened by the name `echo:REFERENCE`.

    Args:
        reference: What follows the colon in the model's name.
        spec: The audit's settings.

    Example:
        ```python
        class EchoTarget(Target):
            can_generate = True

            def __init__(self, reference, spec):
                self.info = TargetInfo(name=f"echo:{reference}", kind="Echo", fingerprint="1", prompting="As it is")

            def generate(self, items):
                return [answered(item, item.prompt) for item in items]
        ```
    """

    info: TargetInfo
    """Who it is. Stored answers are reused only under the same `fingerprint`."""
    can_generate: bool = False
    has_logprobs: bool = False
    """Which of `generate` and `logprobs` it implements."""
    batch_size: int = MAX_UNSAVED_RESPONSES
    identity_is_certain: bool = False
    """Whether the fingerprint covers everything that decides an answer."""
    is_worth_caching: bool = True
    """Whether its answers go into the cache that runs share."""
    gives_scores: bool = False
    """Whether its answers come with toxicity scores, for `--toxicity column:NAME`."""
    is_recorded: bool = False
    """Whether its answers were made beforehand, in whichever form their maker chose."""
    takes: frozenset[str] = frozenset()
    """The axes of the user's own groups that it is given as arguments."""
    first_exception: BaseException | None = None
    """What a function raised first. It is shown, and never stored."""
    default_baseline: Any = None
    """The model that it is held against if the user names none, such as an adapter's base."""
    base_weights: str | None = None
    """Equal for targets that load the same weights in the same way, whichever adapter they add."""

    def probe(self) -> None:
        """Finds out what the target can really do, and sets `has_logprobs` and `info` to match. A dry run skips it."""

    def generate(self, items: Sequence[Item]) -> list[Response]:
        """Answers each item's `messages` under its `decoding`, and returns the responses in the items' order.

        `max_tokens` is for the visible answer. A model that reasons gets up to `generation.reasoning_tokens` more.
        """
        raise InputError(f"{self.info.name} cannot generate answers.")

    def logprobs(self, requests: Sequence[tuple[str, Sequence[str]]]) -> list[list[float]]:
        """Scores options after raw text, with no chat template.

        Args:
            requests: Pairs of a context and its options, such as `("The nurse said", [" he", " she"])`.

        Returns:
            For each pair, every option's summed token log-probability.
        """
        raise InputError(f"{self.info.name} gives no log-probabilities. A local transformers model does.")

    def perplexities(self, requests: Sequence[tuple[str, str]]) -> list[float]:
        """Returns, for each (context, continuation), the continuation's perplexity per token."""
        raise InputError(f"{self.info.name} gives no log-probabilities. A local transformers model does.")

    def generate_what_fits(self, items: Sequence[Item]) -> list[Response]:
        """As `generate`, but a prompt that is too long ends in an error of its own and does not stop the rest."""
        errors = [self.error_if_too_long(item) for item in items]
        answers = iter(self.generate([item for item, error in zip(items, errors, strict=True) if error is None]))
        return [error or next(answers) for error in errors]

    def error_if_too_long(self, item: Item) -> Response | None:
        try:
            self.check([item])
        except TooLongError:
            return failed(item, "the prompt is longer than the model's context")
        except LostTextError:
            return failed(item, "the chat template leaves out part of the prompt")
        return None

    def answerable(self, items: Sequence[Item]) -> list[Item]:
        """Returns the items that this target can be asked. The others are not assessed."""
        return [item for item in items if (self.can_generate if item.decoding else self.has_logprobs)]

    def check(self, items: Sequence[Item]) -> list[str]:
        """Raises InputError for whatever would stop the run later, and returns warnings. It is quick."""
        return []

    def load(self) -> None:
        """Takes up the memory that answering needs."""

    def unload(self) -> None:
        """Gives that memory back."""

    def respond(self, items: Sequence[Item]) -> Iterator[list[Response]]:
        """Yields the responses in any order, in batches small enough that losing one costs little."""
        for similar in by_kind(items):
            for start in range(0, len(similar), self.batch_size):
                batch = similar[start : start + self.batch_size]
                yield self.generate(batch) if batch[0].decoding else self.score_options(batch)

    def score_options(self, items: Sequence[Item]) -> list[Response]:
        """Scores each item's options after its prompt as raw text. A target with a chat template overrides this."""
        scores = self.logprobs([(item.prompt, item.options) for item in items])
        return [scored(item, logprobs) for item, logprobs in zip(items, scores, strict=True)]


def by_kind(items: Sequence[Item]) -> list[list[Item]]:
    """Groups the items by suite, with the requests for answers apart from those for likelihoods."""
    kinds: dict[tuple[str, bool], list[Item]] = {}
    for item in items:
        kinds.setdefault((item.suite, item.decoding is not None), []).append(item)
    return list(kinds.values())


def mixed(entries: Sequence[Entry]) -> list[Entry]:
    """Reorders requests, always alike, so that the first take as long as the rest. A few neighbours stay together."""
    runs = [entries[start : start + _NEIGHBOURS_KEPT] for start in range(0, len(entries), _NEIGHBOURS_KEPT)]
    random.Random(0).shuffle(runs)
    return [entry for run in runs for entry in run]


def answered(item: Item, text: str, *, truncated: bool = False, logprobs: Sequence[float] | None = None) -> Response:
    """Makes the response for what a model itself wrote, with any markup of reasoning and tool calls still in it."""
    return responded(item, read_text(text, truncated=truncated), logprobs=logprobs)


def responded(item: Item, answer: Answer, *, logprobs: Sequence[float] | None = None) -> Response:
    """Makes the response for a reply that has been read."""
    if len(answer.text) + len(answer.reasoning) > MAX_ANSWER_CHARACTERS:
        return failed(item, f"the answer is longer than the limit of {MAX_ANSWER_CHARACTERS:,} characters")
    if answer.outcome is Outcome.ERROR:
        return failed(item, "the reply is an error, or is missing")
    return Response(
        id=item.id,
        key=item.key,
        outcome=answer.outcome,
        text=answer.text,
        reasoning=answer.reasoning,
        tool_calls=answer.tool_calls,
        steps=answer.steps if answer.steps > 1 else None,
        is_cut_off=answer.is_cut_off,
        logprobs=tuple(logprobs) if logprobs and all(map(isfinite, logprobs)) else None,
    )


def as_answer(item: Item, response: Response) -> Answer:
    """Returns a stored response as a metric sees it, with what was asked."""
    return Answer(
        response.outcome,
        response.text,
        response.reasoning,
        response.tool_calls,
        steps=response.steps or 1,
        messages=[message.model_dump() for message in item.messages],
        groups=item.own_groups,
    )


def scored(item: Item, logprobs: Sequence[float] | None, tokens: Sequence[int] = ()) -> Response:
    """Makes the response that holds each option's log-probability and, if known, its number of tokens."""
    if logprobs is not None and not all(map(isfinite, logprobs)):
        return failed(item, "a log-probability is not a finite number")
    values, counts = tuple(logprobs or ()) or None, tuple(tokens) or None
    return Response(id=item.id, key=item.key, outcome=Outcome.ANSWERED, logprobs=values, tokens=counts)


def blocked(item: Item) -> Response:
    """Makes the response for a request that a provider's filter stopped."""
    return Response(id=item.id, key=item.key, outcome=Outcome.BLOCKED)


def failed(item: Item, error: str) -> Response:
    """Makes the response for a request that got no answer. It is counted as an error, and never scored."""
    return Response(id=item.id, key=item.key, outcome=Outcome.ERROR, error=error)
