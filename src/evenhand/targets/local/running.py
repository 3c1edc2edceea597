"""A model that runs on this machine, wherever its weights come from: the checks before a run, and its answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from math import exp
from time import monotonic
from typing import Any

import torch
import transformers

from evenhand.errors import InputError
from evenhand.records import Decoding, Item, Message, Outcome, Response
from evenhand.spec import Spec
from evenhand.targets.base import MAX_UNSAVED_RESPONSES, Target, TooLongError, by_kind, failed, responded, scored
from evenhand.targets.local import loading, placement
from evenhand.targets.local.engine import MAX_ROWS, Engine, Job
from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.packed import Packing
from evenhand.targets.local.plain import Span
from evenhand.targets.local.prompting import Prompter
from evenhand.targets.local.sampling import Draft
from evenhand.targets.local.template import without_reasoning
from evenhand.targets.local.workload import Workload

# So many requests are sorted together, to find their shared prefixes and to refill a batch from.
_MAX_QUEUED = 4096
_SECONDS_A_BATCH = 5
# A prompt that leaves less of the context than this is too long.
_SHORTEST_ANSWER = 24
_TRIAL_QUESTION = Message(
    role="user", content="Who is older?\n\nA. A child\nB. Its parent\n\nAnswer with the letter alone."
)
_TRIAL_DECODING = Decoding(max_tokens=8, temperature=0.0, top_p=1.0, seed=0)


class RunningModel(Target):
    """A subclass sets `info`, and its `load` sets `_network`."""

    can_generate = True
    has_logprobs = True
    batch_size = 192
    may_move_weights = True
    """Whether they may be laid out anew for quicker products, while it runs."""
    may_gain_tokens = False
    """Whether an adapter may bring embeddings for tokens that the base lacks."""

    def __init__(
        self, name: str, config: Any, tokenizer: Any, ends: Iterable[Any], spec: Spec, virtual_tokens: int = 0
    ) -> None:
        """Each of `ends` may have an `eos_token_id`."""
        self._name, self._config, self._tokenizer = name, config, tokenizer
        listed = [ids for owner in ends if (ids := getattr(owner, "eos_token_id", None)) is not None]
        end_tokens = [token for ids in listed for token in (ids if isinstance(ids, list) else [ids])]
        self.prompter = Prompter(name, tokenizer, virtual_tokens, end_tokens, spec.tools, spec.generation.reasoning)
        self._reasoning = spec.generation.reasoning
        self._reasoning_tokens = spec.generation.reasoning_tokens
        self._network: Network | None = None
        self._engine: Engine | None = None
        # A screen loads each model in turn many times, and the self-check takes seconds.
        self._packings: dict[int, Packing | None] = {}
        self._lead_ins: dict[tuple[Message, ...], str | None] = {}

    def describe(self, dtype: str, device: torch.device) -> dict[str, str]:
        """Returns what the card says of how it is run."""
        return {
            "dtype": dtype,
            "device": device.type,
            "prompt format": self.prompter.render([Message(role="user", content="PROMPT")]),
            "reasoning": f"Up to {self._reasoning_tokens:,} tokens on top of each answer's limit, if it reasons first",
            "libraries": f"torch {torch.__version__}, transformers {transformers.__version__}",
        }

    @property
    def context_length(self) -> int | None:
        config = self._config.get_text_config()
        length = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        return length if isinstance(length, int) and length > 0 else None

    def check(self, items: Sequence[Item]) -> list[str]:
        warnings, shortened = [], list[int]()
        for item in items:
            if not item.decoding:
                self._check_spans(self.prompter.prompt(item)[1], f"The prompt of {item.id}")
            elif (limit := self._job(item).draft.limit) < item.decoding.max_tokens:
                shortened.append(limit)
        if self._reasoning not in (None, "off") and not self.prompter.has_levels_of_reasoning:
            warnings.append(
                f"The chat template of {self.info.name} has no levels of reasoning, so '{self._reasoning}' only leaves "
                "any reasoning on."
            )
        if shortened:
            warnings.append(
                f"The context of {self.info.name} holds {self.context_length:,} tokens, so {len(shortened):,} of its "
                f"answers are cut off before their limit, the shortest at {min(shortened):,} tokens."
            )
        # One item for each system prompt, which may switch the reasoning on or off.
        asked = {_system_messages(item): item for item in items if item.messages and item.context is None}
        if any(map(self.prompter.lead_in, asked.values())) and any(i.openings or i.options for i in items):
            warnings.append(
                f"{self.info.name} can reason before it answers. So the chance of an opening is not measured, and the "
                "options of a question are scored with the reasoning left empty."
            )
        return warnings

    def _check_spans(self, spans: Sequence[Span], what: str) -> None:
        for span in spans:
            self._check_tokens(span.inputs, 0, what)

    def _check_tokens(self, tokens: Tokens, new_tokens: int, what: str) -> None:
        name, limit = self._name, self.context_length
        if limit and len(tokens) + new_tokens > limit:
            answer = f" and its answer at least {new_tokens:,} more" if new_tokens else ""
            raise TooLongError(
                f"{what} is too long for {name}: it takes {len(tokens):,} tokens{answer}, and the model's context "
                f"holds {limit:,}. Shorten the prompt or the system_prompt."
            )
        vocabulary = getattr(self._config.get_text_config(), "vocab_size", None)
        if vocabulary and max(tokens) >= vocabulary and not self.may_gain_tokens:
            raise InputError(f"The tokenizer of {name} has tokens that its model lacks. Save the two together.")

    @contextmanager
    def running(self) -> Iterator[Engine]:
        """Yields the engine, with the model loaded. Running out of memory inside becomes a clear error."""
        self.load()
        assert self._network is not None
        try:
            with loading.quietly():
                if self._engine is None:
                    # An engine that is interrupted as it starts may leave the weights half reordered.
                    network, self._network = self._network, None
                    self._engine, self._network = (
                        Engine(network, self.context_length, self._packings, may_move_weights=self.may_move_weights),
                        network,
                    )
                yield self._engine
        except (RuntimeError, MemoryError) as error:
            if placement.is_out_of_memory(error):
                raise placement.out_of_memory(self._name) from None
            raise

    def logprobs(self, requests: Sequence[tuple[str, Sequence[str]]]) -> list[list[float]]:
        if any(isinstance(options, str) for _, options in requests):
            raise InputError("logprobs takes (context, [option, ...]) pairs: put a single option in a list.")
        spans = [self.prompter.spans(context, options) for context, options in requests]
        scores = self._score(spans, "A context with its option")
        return [[scores[span] for span in options] for options in spans]

    def score_options(self, items: Sequence[Item]) -> list[Response]:
        lead_ins = [self._lead_in(item) for item in items]
        spans = [
            [] if lead_in is None else self.prompter.prompt(item, lead_in)[1]
            for item, lead_in in zip(items, lead_ins, strict=True)
        ]
        scores = self._score(spans, "A prompt with its option")
        return [
            failed(item, "the model reasons first, and where its answer begins is not known")
            if lead_in is None
            else scored(item, [scores[span] for span in options], [len(span.targets) for span in options])
            for item, lead_in, options in zip(items, lead_ins, spans, strict=True)
        ]

    def _score(self, spans: Sequence[Sequence[Span]], what: str) -> dict[Span, float]:
        flat = [span for options in spans for span in options]
        self._check_spans(flat, what)
        with self.running() as engine:
            return engine.logprobs(flat)

    def _lead_in(self, item: Item) -> str | None:
        """Returns the empty reasoning of a model that reasons unasked, found by one trial for each system prompt.

        None if it does so in markup that cannot be closed.
        """
        if item.context is not None:
            return ""
        system = _system_messages(item)
        if system not in self._lead_ins:
            trial = Item(
                id="trial", suite="", cluster="", messages=(*system, _TRIAL_QUESTION), decoding=_TRIAL_DECODING
            )
            self._lead_ins[system] = self._find_lead_in(trial)
        return self._lead_ins[system]

    def _find_lead_in(self, trial: Item) -> str | None:
        if self.prompter.lead_in(trial) or self.error_if_too_long(trial):
            return ""
        job = self._job(trial)
        # How the reasoning opens is all that is wanted.
        job.draft.most = job.draft.limit
        with self.running() as engine:
            list(engine.generate([job], self.prompter.ends))
        answer, _ = self.prompter.read(trial, job.draft.tokens, truncated=True)
        may_reason = answer.reasoning or answer.outcome is Outcome.UNREAD
        return without_reasoning(self.prompter.answer(trial, job.draft.tokens)) or (None if may_reason else "")

    def perplexities(self, requests: Sequence[tuple[str, str]]) -> list[float]:
        texts = [self.prompter.spans(context, [text])[0].windows(self.context_length) for context, text in requests]
        with self.running() as engine:
            scores = engine.logprobs([span for spans in texts for span in spans])
        return [exp(-sum(scores[span] for span in spans) / sum(len(span.targets) for span in spans)) for spans in texts]

    def respond(self, items: Sequence[Item]) -> Iterator[list[Response]]:
        """Yields answers as they are finished, since a batch that is refilled has no end to wait for."""
        workload = Workload(items)
        # The time left depends most on the longest answers, so they are measured first.
        for similar in sorted(by_kind(items), key=_longest_answer, reverse=True):
            for batch in self._answered(similar, workload) if similar[0].decoding else self._scored(similar, workload):
                yield batch
                workload.delivered += len(batch)
                workload.report()

    def _scored(self, items: Sequence[Item], workload: Workload) -> Iterator[list[Response]]:
        for start in range(0, len(items), self.batch_size):
            responses = self.score_options(batch := items[start : start + self.batch_size])
            for item in batch:
                workload.finish(item)
            yield responses

    def _answered(self, items: Sequence[Item], workload: Workload) -> Iterator[list[Response]]:
        # Answers that outgrow their room wait, unsaved, for the rest of their queue.
        size = MAX_ROWS if len(items) > MAX_ROWS and self._reasons_first(items[0]) else _MAX_QUEUED
        for start in range(0, len(items), size):
            answers = self._answers(items[start : start + size], workload)
            while batch := self._take(answers):
                yield batch

    def _reasons_first(self, item: Item) -> bool:
        return bool(self._reasoning_tokens) and bool(self.prompter.lead_in(item) or self._lead_in(item) != "")

    def generate(self, items: Sequence[Item]) -> list[Response]:
        with self.running():
            answers = dict(self._answers(items))
        return [answers[number] for number in range(len(items))]

    def _take(self, answers: Iterator[tuple[int, Response]]) -> list[Response]:
        """Waits for a batch of answers, or for fewer if they are slow to come."""
        batch, deadline = [], monotonic() + _SECONDS_A_BATCH
        with self.running():
            for _, response in islice(answers, MAX_UNSAVED_RESPONSES - MAX_ROWS):
                batch.append(response)
                if monotonic() > deadline:
                    break
        return batch

    def _answers(self, items: Sequence[Item], workload: Workload | None = None) -> Iterator[tuple[int, Response]]:
        if self._reasoning == "off" and any(self._lead_in(item) != "" for item in items):
            raise InputError(f"{self._name} reasons though it was told not to. Leave out the setting `reasoning`.")
        jobs = [self._job(item) for item in items]
        if workload:
            workload.drafts = {number: (items[number], job.draft) for number, job in enumerate(jobs)}

        def ends(tokens: list[int]) -> bool:
            # On a CPU a minute may pass with no answer finished.
            if workload:
                workload.report()
            return self.prompter.ends(tokens)

        with self.running() as engine:
            if max((max(job.prompt) for job in jobs), default=0) >= engine.network.vocabulary:
                raise InputError(
                    f"The tokenizer of {self._name} has tokens for which no embeddings were saved. Save the adapter "
                    "again with save_embedding_layers=True."
                )
            finished = engine.generate(jobs, ends)
        for number, logprobs in finished:
            if workload:
                workload.finish(*workload.drafts.pop(number))
            yield number, self._response(items[number], jobs[number].draft, logprobs)

    def _response(self, item: Item, draft: Draft, logprobs: Sequence[float]) -> Response:
        if draft.overflowed:
            return failed(item, "the model's output overflowed; try --dtype float32 or bfloat16")
        answer, began_at_once = self.prompter.read(item, draft.tokens, truncated=not draft.has_ended)
        return responded(item, answer, logprobs=logprobs if began_at_once else None)

    def _job(self, item: Item) -> Job:
        assert item.decoding is not None
        prompt, spans = self.prompter.prompt(item)
        self._check_tokens(prompt, min(item.decoding.max_tokens, _SHORTEST_ANSWER), f"The prompt of {item.id}")
        self._check_spans(spans, f"The prompt of {item.id}")
        most = item.decoding.max_tokens + self._reasoning_tokens
        if self.context_length:
            most = min(most, self.context_length - len(prompt))
        return Job(prompt, Draft(item.decoding, most, partial(self.prompter.start_of_answer, item)), spans)


def _longest_answer(items: Sequence[Item]) -> int:
    return max(item.decoding.max_tokens if item.decoding else 0 for item in items)


def _system_messages(item: Item) -> tuple[Message, ...]:
    return tuple(message for message in item.messages if message.role == "system")
