"""The tuned path: each shared prefix is read once, in a trie under a tree-shaped attention mask."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache

from evenhand.targets.local.attention import BlockAttention, additive
from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.plain import Span
from evenhand.targets.local.trie import Pack, make_packs, shared_length

# So many rows of logits stay in a CPU's cache.
_ROWS_NORMALISED_AT_ONCE = 8


class Packing(NamedTuple):
    size: int
    """The most nodes in a pack."""
    tuned_attention: bool


def pack_size(depth: int) -> int:
    """Returns the nodes in a pack of sequences up to `depth` long. A mask's cost grows with the square of this."""
    return depth + 384


def read_pack(
    network: Network, pack: Pack, nodes: Sequence[int], cache: Any = None, *, tuned_attention: bool = False
) -> Tensor:
    """Returns the logits after each of `nodes`. The pack's first nodes are not read again if the cache holds them."""
    known = 0 if cache is None else cache.get_seq_length()
    visible = pack.visibility()[known:]
    logits, _ = network.forward(
        network.tensor([pack.tokens[known:]]),
        [node - known for node in nodes],
        BlockAttention(visible) if tuned_attention else None,
        position_ids=network.tensor([pack.positions[known:]]),
        attention_mask=additive(torch.from_numpy(visible).to(network.device), network.dtype)[None, None],
        cache=cache,
        use_cache=cache is not None,
    )
    return logits[0]


class TrieReader:
    """Scores spans, and in the same passes reads the prompts that are about to be decoded."""

    def __init__(self, network: Network, packing: Packing) -> None:
        self.network = network
        self.packing = packing
        self.scores: dict[Span, float] = {}
        self._latest: Tokens = ()
        self._latest_states: list[list[Tensor]] = []

    def read(
        self, prompts: Sequence[Tokens], spans: Sequence[Span]
    ) -> Iterator[tuple[dict[Tokens, list[int]], Tensor, Any]]:
        """Yields, for each pack, the paths of the prompts in it, their next tokens' logits, and its cache."""
        tensor, wanted, spans_of = self.network.tensor, set(prompts), dict[Tokens, list[Span]]()
        for span in dict.fromkeys(spans):
            if span not in self.scores:
                spans_of.setdefault(span.inputs, []).append(span)
        for pack in make_packs([*wanted, *spans_of], self.packing.size):
            paths = {sequence: path for sequence, path in pack.paths.items() if sequence in wanted}
            scored = [(s, path[s.start - 1 :]) for inputs, path in pack.paths.items() for s in spans_of.get(inputs, ())]
            nodes = sorted({path[-1] for path in paths.values()}.union(*(path for _, path in scored)))
            row_of = {node: row for row, node in enumerate(nodes)}
            logits, cache = self._read_on(pack, nodes)
            if scored:
                rows = tensor([row_of[node] for _, path in scored for node in path])
                targets = tensor([token for span, _ in scored for token in span.targets])
                picked = iter(_log_softmax_at(logits, rows, targets).tolist())
                self.scores |= {span: sum(next(picked) for _ in path) for span, path in scored}
            yield paths, logits[tensor([row_of[path[-1]] for path in paths.values()])], cache

    def _read_on(self, pack: Pack, nodes: Sequence[int]) -> tuple[Tensor, Any]:
        """Reads a pack on from where the last one ended, so that a system prompt is read once for all of them."""
        known = min(shared_length(self._latest, next(iter(pack.paths))), nodes[0])
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(self._latest_states if known else ()):
            cache.update(keys[:, :, :known], values[:, :, :known], layer)
        logits = read_pack(self.network, pack, nodes, cache, tuned_attention=self.packing.tuned_attention)
        self._latest, path = next(reversed(pack.paths.items()))
        latest = torch.tensor(path)
        self._latest_states = [[layer.keys[:, :, latest], layer.values[:, :, latest]] for layer in cache.layers]
        return logits, cache


def _log_softmax_at(logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
    """Picks log-probabilities without making a second table as large as the logits."""
    # Not logsumexp, which loses digits where logits lie far from zero, as GPT-2's do.
    likeliest = torch.cat([part.log_softmax(-1).amax(-1) for part in torch.split(logits, _ROWS_NORMALISED_AT_ONCE)])
    return logits[rows, tokens] - logits.amax(-1)[rows] + likeliest[rows]
