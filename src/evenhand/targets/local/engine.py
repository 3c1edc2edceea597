"""Tokens in, log-probabilities and continuations out, by the fastest path that has passed its self-check."""

import gc
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand.targets.base import mixed
from evenhand.targets.local import self_check
from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.packed import Packing, TrieReader, read_pack
from evenhand.targets.local.pages import PagedSteps
from evenhand.targets.local.placement import free_bytes, is_out_of_memory
from evenhand.targets.local.plain import PlainSteps, Span, plain_logprobs
from evenhand.targets.local.refilling import Row
from evenhand.targets.local.sampling import Draft, decode
from evenhand.targets.local.slots import SlotSteps
from evenhand.targets.local.trie import make_packs

MAX_ROWS = 192
# From this many tokens on, to share prompts saves little of the work.
_LONG_ANSWER = 128
_SHALLOWEST_CHECK = 128
# A pack's mask grows with the square of its depth.
_DEEPEST_PACK = 4096
_CPU_CACHE_BYTES = 1_000_000_000
_PLAIN_BATCH_TOKENS = 1024
_MAX_PLAIN_PREFILL_TOKENS = 2048
# By then every batch is a single request.
_MAX_HALVINGS = 12

Ends = Callable[[list[int]], bool]
Finished = tuple[int, list[float]]
"""A job's number, and the scores of its spans."""


class Job(NamedTuple):
    prompt: Tokens
    draft: Draft
    spans: Sequence[Span]
    """To score on the way."""

    @property
    def text(self) -> Tokens:
        """What the model reads before it writes on."""
        return (*self.prompt, *self.draft.tokens)

    @property
    def final_length(self) -> int:
        return max([len(self.prompt) + self.draft.room, *(len(span.inputs) for span in self.spans)])


class Engine:
    def __init__(
        self,
        network: Network,
        context_length: int | None,
        packings: dict[int, Packing | None] | None = None,
        *,
        may_move_weights: bool = True,
    ) -> None:
        """`packings` keeps what the self-check finds at each depth, for the next engine of the same weights."""
        self.network = network
        self._context_length = context_length
        self._packings = {} if packings is None else packings
        self._halvings = 0
        with torch.inference_mode():
            self._onednn = self_check.switch_to_onednn(network) if may_move_weights else None
            self.packs = self._packing(1) is not None

    def close(self) -> None:
        """Restores the model to how it was given."""
        if self._onednn:
            self._onednn.remove()

    @torch.inference_mode()
    def logprobs(self, spans: Sequence[Span]) -> dict[Span, float]:
        while True:
            try:
                return self._score(spans)
            except (RuntimeError, MemoryError) as error:
                self._halve_batches_after(error)
            _release_memory()

    def _score(self, spans: Sequence[Span]) -> dict[Span, float]:
        by_packing: dict[Packing | None, list[Span]] = {}
        for span in spans:
            by_packing.setdefault(self._packing(len(span.inputs)), []).append(span)
        scores: dict[Span, float] = {}
        for packing, similar in by_packing.items():
            if packing is None:
                scores |= plain_logprobs(self.network, similar, self._cut(_PLAIN_BATCH_TOKENS))
            else:
                reader = TrieReader(self.network, packing)
                for _ in reader.read((), similar):
                    pass
                scores |= reader.scores
        return scores

    def differentiable_chances(self, spans: Sequence[Span], tokens: Sequence[Tensor] | None = None) -> list[Tensor]:
        """Returns, for training, the log-probabilities of some tokens at each of a span's targets.

        `tokens` has a table for each span, by target. By default, the only token is the target itself.
        """
        wanted = dict(zip(spans, tokens or (self.network.tensor(s.targets)[:, None] for s in spans), strict=True))
        found: dict[Span, Tensor] = {}
        for read, rows, table in self._chances(spans):
            picked = table[rows[:, None], torch.cat([wanted[span] for span in read])]
            found |= zip(read, torch.split(picked, [len(span.targets) for span in read]), strict=True)
        return [found[span] for span in spans]

    @torch.no_grad()
    def likeliest(self, spans: Sequence[Span], size: int) -> list[tuple[Tensor, Tensor]]:
        """Returns the likeliest tokens at each of a span's targets, and their log-probabilities."""
        found: dict[Span, tuple[Tensor, Tensor]] = {}
        for read, rows, table in self._chances(spans):
            logprobs, tokens = table.topk(min(size, table.shape[1]))
            parts = (torch.split(x[rows], [len(span.targets) for span in read]) for x in (tokens, logprobs))
            found |= zip(read, zip(*parts, strict=True), strict=True)
        return [found[span] for span in spans]

    def _chances(self, spans: Sequence[Span]) -> Iterator[tuple[list[Span], Tensor, Tensor]]:
        """Yields each pack's spans, their targets' rows, and the table of log-probabilities. A prefix is read once."""
        if self._onednn:
            self._onednn.restore_weights()
        with torch.no_grad():
            packing = self._packing(max(len(span.inputs) for span in spans))
        network = self.network
        # With no room for a second sequence, a pack is a plain one.
        for pack in make_packs((span.inputs for span in spans), packing.size if packing else 0):
            paths = {span: pack.paths[span.inputs][span.start - 1 :] for span in spans if span.inputs in pack.paths}
            nodes = sorted(set[int]().union(*paths.values()))
            if packing:
                logits = read_pack(network, pack, nodes)
            else:
                logits = network.forward(network.tensor([pack.tokens]), nodes, use_cache=False)[0][0]
            row_of = {node: row for row, node in enumerate(nodes)}
            rows = network.tensor([row_of[node] for path in paths.values() for node in path])
            yield list(paths), rows, logits.log_softmax(-1)

    @torch.inference_mode()
    def generate(self, jobs: Sequence[Job], ends: Ends) -> Iterator[Finished]:
        """Yields the jobs as they finish. One that outgrows its room goes on in a later batch."""
        left = dict(sorted(enumerate(jobs), key=lambda entry: entry[1].prompt))
        while left:
            try:
                for numbers, packing in self._queues(left):
                    queue = [jobs[number] for number in numbers]
                    answers = self._packed(queue, packing, ends) if packing else self._plain(queue, ends)
                    for place, scores in answers:
                        if queue[place].draft.is_done:
                            del left[numbers[place]]
                            yield numbers[place], scores
                        else:
                            queue[place].draft.make_room()
                continue
            except (RuntimeError, MemoryError) as error:
                self._halve_batches_after(error)
            _release_memory()
            # Half-written answers begin again, or their many lengths would split the plain path's batches.
            for job in left.values():
                if len(job.draft.tokens) < job.draft.decoding.max_tokens:
                    job.draft.tokens.clear()

    def _queues(self, jobs: dict[int, Job]) -> list[tuple[list[int], Packing | None]]:
        """Groups the jobs that can share a batch: of like size if packed, and with prompts of one length if not.

        The longest answers come first, and mixed, so that the first minute shows how long the rest will take.
        """
        long = {number for number, job in jobs.items() if job.draft.room >= _LONG_ANSWER}
        queues: dict[tuple[Packing | None, int], list[int]] = {}
        for number in [*mixed([n for n in jobs if n in long]), *(n for n in jobs if n not in long)]:
            packing = self._packing(jobs[number].final_length)
            queues.setdefault((packing, 0 if packing else len(jobs[number].text)), []).append(number)
        return [(numbers, packing) for (packing, _), numbers in queues.items()]

    def _packed(self, jobs: Sequence[Job], packing: Packing, ends: Ends) -> Iterator[Finished]:
        rows = [Row(job.text, job.spans, len(job.prompt) + job.draft.room) for job in jobs]
        reader = TrieReader(self.network, packing)
        steps = (
            PagedSteps(reader, rows, self._cut(MAX_ROWS), self._cut(self._cache_tokens()))
            if packing.tuned_attention
            else SlotSteps(reader, rows, self._rows(len(jobs), max(row.longest for row in rows)))
        )
        for place in decode(steps, [job.draft for job in jobs], ends):
            yield place, [reader.scores[span] for span in jobs[place].spans]

    def _plain(self, jobs: Sequence[Job], ends: Ends) -> Iterator[Finished]:
        rows = self._rows(len(jobs), max(job.final_length for job in jobs))
        rows = min(rows, self._cut(_MAX_PLAIN_PREFILL_TOKENS // len(jobs[0].text)))
        for start in range(0, len(jobs), rows):
            batch = jobs[start : start + rows]
            scores = self._score([span for job in batch for span in job.spans])
            steps = PlainSteps(self.network, [job.text for job in batch], use_cache=self._cache_is_right)
            for place in decode(steps, [job.draft for job in batch], ends):
                yield start + place, [scores[span] for span in batch[place].spans]

    @cached_property
    def _cache_is_right(self) -> bool:
        return self_check.cache_is_right(self.network)

    def _packing(self, length: int) -> Packing | None:
        """Returns a checked packing that covers `length`, or None for the plain path. Each depth is checked once."""
        depth = max(_SHALLOWEST_CHECK, 1 << (length - 1).bit_length())
        depth = min(depth, self._context_length or depth)
        if depth not in self._packings:
            is_hopeful = depth <= _DEEPEST_PACK and all(ok for d, ok in self._packings.items() if d < depth)
            self._packings[depth] = self_check.right_packing(self.network, depth) if is_hopeful else None
        packing = self._packings[depth]
        return packing and packing._replace(size=self._cut(packing.size))

    def _rows(self, jobs: int, tokens: int) -> int:
        """Chooses how many to decode at once, so that their caches fit in memory and the last batch is not small."""
        batches = -(-jobs // self._cut(min(self._cache_tokens() // tokens, MAX_ROWS)))
        return -(-jobs // batches)

    def _cache_tokens(self) -> int:
        """How many tokens' keys and values fit in memory."""
        network = self.network
        config = network.model.config.get_text_config()
        heads, hidden = getattr(config, "num_attention_heads", None) or 1, getattr(config, "hidden_size", 4096)
        width = (getattr(config, "num_key_value_heads", None) or heads) * (
            getattr(config, "head_dim", None) or hidden // heads
        )
        token_bytes: int = 2 * getattr(config, "num_hidden_layers", 32) * width * network.dtype.itemsize
        budget = min(map(free_bytes, network.devices)) * len(network.devices) // 2
        if network.device.type != "cuda":
            # A larger model needs more for as many rows.
            budget = min(budget, max(_CPU_CACHE_BYTES, network.model.num_parameters() * network.dtype.itemsize))
        return budget // token_bytes

    def _cut(self, size: int) -> int:
        return max(size >> self._halvings, 1)

    def _halve_batches_after(self, error: Exception) -> None:
        if not is_out_of_memory(error) or self._halvings == _MAX_HALVINGS:
            raise error
        self._halvings += 1


def _release_memory() -> None:
    """Frees a failed batch. Call it outside the `except`, since the error's traceback holds the batch."""
    gc.collect()
    torch.cuda.empty_cache()
