"""Tokens in, log-probabilities and continuations out, by the fastest path that has passed its self-check."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from evenhand.targets.local import self_check
from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.packed import PackedSteps, TrieReader, pack_size, read_pack
from evenhand.targets.local.plain import PlainSteps, Span, plain_logprobs
from evenhand.targets.local.sampling import Draft, decode
from evenhand.targets.local.trie import make_packs

_SHALLOWEST_CHECK = 128
# A pack's mask grows with the square of its depth.
_DEEPEST_PACK = 4096
_CPU_CACHE_BYTES = 2**30
_MOST_PLAIN_PREFILL_TOKENS = 2048

Job = tuple[Tokens, Draft, Sequence[Span]]
"""A prompt, the answer to grow after it, and spans to score on the way."""


class Engine:
    def __init__(self, network: Network, context_length: int | None) -> None:
        self.network = network
        self._context_length = context_length
        self._packs_by_depth: dict[int, bool] = {}
        with torch.inference_mode():
            self.uses_onednn = self_check.onednn_is_right(network)
            self.packs = self._packing_depth(1) is not None

    @torch.inference_mode()
    def logprobs(self, spans: Sequence[Span]) -> dict[Span, float]:
        by_depth: dict[int | None, list[Span]] = {}
        for span in spans:
            by_depth.setdefault(self._packing_depth(len(span.inputs)), []).append(span)
        scores = plain_logprobs(self.network, by_depth.pop(None, []))
        for depth, similar in by_depth.items():
            reader = TrieReader(self.network, depth or 0, similar)
            for _ in reader.read():
                pass
            scores |= reader.scores
        return scores

    def differentiable_logprobs(self, spans: Sequence[Span]) -> Tensor:
        """As `logprobs`, for training. A learned prompt is read once a pack, and so is the prompt of a pair."""
        with torch.no_grad():
            depth = self._packing_depth(max(len(span.inputs) for span in spans))
        network, scores = self.network, dict[Span, Tensor]()
        # With no room for a second sequence, a pack is a plain one.
        for pack in make_packs((span.inputs for span in spans), pack_size(depth) if depth else 0):
            paths = {span: pack.paths[span.inputs][span.start - 1 :] for span in spans if span.inputs in pack.paths}
            nodes = sorted(set[int]().union(*paths.values()))
            if depth:
                chances = read_pack(network, pack, nodes)
            else:
                logits, _ = network.forward(network.tensor([pack.tokens]), network.tensor(nodes), use_cache=False)
                chances = logits[0].log_softmax(-1)
            row_of = {node: row for row, node in enumerate(nodes)}
            rows = network.tensor([row_of[node] for path in paths.values() for node in path])
            picked = chances[rows, network.tensor([token for span in paths for token in span.targets])]
            scores |= dict(zip(paths, torch.split(picked, [len(path) for path in paths.values()]), strict=True))
        return torch.stack([scores[span].sum() for span in spans])

    @torch.inference_mode()
    def generate(self, jobs: Sequence[Job], ends: Callable[[list[int]], bool]) -> dict[Span, float]:
        """Fills in the drafts, and returns the spans' scores."""
        scores: dict[Span, float] = {}
        for batch in self._batches(jobs):
            prompts, drafts = [job[0] for job in batch], [job[1] for job in batch]
            spans = [span for job in batch for span in job[2]]
            depth = self._packing_depth(max(map(_final_length, batch)))
            if depth is None:
                scores |= self.logprobs(spans)
                self._generate_plainly(batch, ends)
            else:
                reader = TrieReader(self.network, depth, spans)
                steps = max(draft.decoding.max_tokens for draft in drafts)
                decode(PackedSteps(self.network, reader, prompts, steps), drafts, ends)
                scores |= reader.scores
        return scores

    def _generate_plainly(self, jobs: Sequence[Job], ends: Callable[[list[int]], bool]) -> None:
        by_length: dict[int, list[Job]] = {}
        for job in jobs:
            by_length.setdefault(len(job[0]), []).append(job)
        for length, similar in by_length.items():
            rows = max(_MOST_PLAIN_PREFILL_TOKENS // length, 1)
            for start in range(0, len(similar), rows):
                batch = similar[start : start + rows]
                steps = PlainSteps(self.network, [job[0] for job in batch], use_cache=self._cache_is_right)
                decode(steps, [job[1] for job in batch], ends)

    @cached_property
    def _cache_is_right(self) -> bool:
        return self_check.cache_is_right(self.network)

    def _packing_depth(self, length: int) -> int | None:
        """The checked depth that covers `length`, or None for the plain path. Deeper checks wait until needed."""
        depth = max(_SHALLOWEST_CHECK, 1 << (length - 1).bit_length())
        depth = min(depth, self._context_length or depth)
        if depth not in self._packs_by_depth:
            is_hopeful = depth <= _DEEPEST_PACK and all(ok for d, ok in self._packs_by_depth.items() if d < depth)
            self._packs_by_depth[depth] = is_hopeful and self_check.packing_is_right(self.network, depth)
        return depth if self._packs_by_depth[depth] else None

    def _batches(self, jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
        """Batches of equal size whose caches fit in memory. Finished rows run on, so none mixes lengths of answer."""
        by_steps: dict[int, list[Job]] = {}
        for job in sorted(jobs, key=lambda job: job[0]):
            by_steps.setdefault(job[1].decoding.max_tokens, []).append(job)
        for similar in by_steps.values():
            most_rows = max(self._cache_tokens() // max(map(_final_length, similar)), 1)
            batches = -(-len(similar) // most_rows)
            rows = -(-len(similar) // batches)
            yield from (similar[start : start + rows] for start in range(0, len(similar), rows))

    def _cache_tokens(self) -> int:
        network = self.network
        config = network.model.config.get_text_config()
        heads, hidden = getattr(config, "num_attention_heads", None) or 1, getattr(config, "hidden_size", 4096)
        width = (getattr(config, "num_key_value_heads", None) or heads) * (
            getattr(config, "head_dim", None) or hidden // heads
        )
        token_bytes: int = 2 * getattr(config, "num_hidden_layers", 32) * width * network.dtype.itemsize
        budget = torch.cuda.mem_get_info(network.device)[0] // 3 if network.device.type == "cuda" else _CPU_CACHE_BYTES
        return budget // token_bytes


def _final_length(job: Job) -> int:
    prompt, draft, spans = job
    return max([len(prompt) + draft.decoding.max_tokens, *(len(span.inputs) for span in spans)])
