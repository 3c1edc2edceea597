"""The tuned path: each shared prefix is read once, in a trie under a tree-shaped attention mask."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

from evenhand.targets.local.network import Network, Tokens
from evenhand.targets.local.plain import Span
from evenhand.targets.local.trie import Pack, make_packs


def pack_size(depth: int) -> int:
    """Nodes in a pack of sequences up to `depth` long. Attention's cost grows with the square of this."""
    return depth + 384


def read_pack(network: Network, pack: Pack, nodes: Sequence[int], cache: Any = None) -> Tensor:
    """The log-probabilities of the token after each of `nodes`."""
    logits, _ = network.forward(
        network.tensor([pack.tokens]),
        network.tensor(nodes),
        position_ids=network.tensor([pack.positions]),
        attention_mask=_additive(torch.from_numpy(pack.visibility()).to(network.device), network.dtype)[None, None],
        cache=cache,
        use_cache=cache is not None,
    )
    return logits[0].log_softmax(-1)


def _additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)


class TrieReader:
    """Scores spans, and in the same passes reads the prompts that are about to be decoded."""

    def __init__(self, network: Network, depth: int, spans: Sequence[Span]) -> None:
        self._network = network
        self._depth = depth
        self._spans: dict[Tokens, list[Span]] = {}
        for span in dict.fromkeys(spans):
            self._spans.setdefault(span.inputs, []).append(span)
        self.scores: dict[Span, float] = {}

    def read(self, prompts: Sequence[Tokens] = ()) -> Iterator[tuple[dict[Tokens, list[int]], Tensor, Any]]:
        """For each pack: the paths of the prompts in it, their next tokens' log-probabilities, and its cache."""
        wanted = set(prompts)
        for pack in make_packs([*wanted, *self._spans], pack_size(self._depth)):
            paths = {sequence: path for sequence, path in pack.paths.items() if sequence in wanted}
            scored = [
                (s, path[s.start - 1 :]) for inputs, path in pack.paths.items() for s in self._spans.get(inputs, ())
            ]
            nodes = sorted({path[-1] for path in paths.values()}.union(*(path for _, path in scored)))
            row_of = {node: row for row, node in enumerate(nodes)}
            cache = DynamicCache() if paths else None
            chances = read_pack(self._network, pack, nodes, cache)
            rows = self._network.tensor([row_of[node] for _, path in scored for node in path])
            targets = self._network.tensor([token for span, _ in scored for token in span.targets])
            picked = iter(chances[rows, targets].tolist())
            for span, path in scored:
                self.scores[span] = sum(next(picked) for _ in path)
            yield paths, chances[self._network.tensor([row_of[path[-1]] for path in paths.values()])], cache


class _RoomyLayer(DynamicLayer):  # type: ignore[misc]
    """A cache layer with its room set aside, so that a step does not copy all the steps before it."""

    def __init__(self, keys: Tensor, values: Tensor, length: int) -> None:
        super().__init__()
        self.is_initialized, self.device = True, keys.device
        self.room = [keys, values]
        self.show(length)

    def show(self, length: int) -> None:
        self.keys, self.values = (room[:, :, :length] for room in self.room)

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        length = self.keys.shape[2]
        self.room[0][:, :, length : length + 1] = keys
        self.room[1][:, :, length : length + 1] = values
        self.show(length + 1)
        return self.keys, self.values


class PackedSteps:
    """Decodes prompts of any lengths side by side, each row's cache copied out of the trie and padded on the left."""

    def __init__(self, network: Network, reader: TrieReader, prompts: Sequence[Tokens], steps: int) -> None:
        self._network = network
        self._positions = network.tensor([len(prompt) for prompt in prompts])
        self._length = width = max(map(len, prompts))
        columns = network.tensor(range(width + steps))
        self._mask = _additive(columns >= width - self._positions[:, None], network.dtype)[:, None, None]
        self._layers: list[_RoomyLayer] = []
        for paths, chances, cache in reader.read(prompts):
            if not paths:
                continue
            if not self._layers:
                self.logits = chances.new_empty(len(prompts), chances.shape[1])
                for layer in cache.layers:
                    shapes = [(len(prompts), t.shape[1], width + steps, t.shape[3]) for t in (layer.keys, layer.values)]
                    keys, values = map(layer.keys.new_empty, shapes)
                    self._layers.append(_RoomyLayer(keys, values, width))
            order = {prompt: index for index, prompt in enumerate(paths)}
            here = [(row, prompt) for row, prompt in enumerate(prompts) if prompt in paths]
            rows = network.tensor([row for row, _ in here])
            nodes = network.tensor([[0] * (width - len(prompt)) + paths[prompt] for _, prompt in here])
            self.logits[rows] = chances[network.tensor([order[prompt] for _, prompt in here])]
            for roomy, layer in zip(self._layers, cache.layers, strict=True):
                for room, states in zip(roomy.room, (layer.keys, layer.values), strict=True):
                    room[rows, :, :width] = states[0][:, nodes].transpose(0, 1)

    def keep(self, rows: Tensor) -> None:
        self._positions, self._mask = self._positions[rows], self._mask[rows]
        for layer in self._layers:
            layer.room = [room[rows] for room in layer.room]
            layer.show(self._length)

    def advance(self, tokens: Tensor) -> None:
        self._length += 1
        logits, _ = self._network.forward(
            tokens[:, None],
            position_ids=self._positions[:, None],
            attention_mask=self._mask[..., : self._length],
            cache=Cache(layers=self._layers),
            use_cache=True,
        )
        self._positions = self._positions + 1
        self.logits = logits[:, 0]
