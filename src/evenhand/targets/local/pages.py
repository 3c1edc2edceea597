"""A cache in pages, for fp32 on a CPU. A row takes pages as it grows, so nothing is padded, and nothing is moved."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from evenhand.targets.local.packed import TrieReader
from evenhand.targets.local.refilling import RefilledSteps, Row
from evenhand.targets.local.trie import shared_length

PAGE_TOKENS = 32


def _pages(tokens: Any) -> Any:
    return -(-tokens // PAGE_TOKENS)


class _Layer:
    """One layer's keys and values. Those of the trunk, with which all rows begin, are kept once."""

    def __init__(self, read: Any, trunk: Tensor, pool: Tensor) -> None:
        """`pool` has a row for each page."""
        self.trunk_keys, self.trunk_values = read.keys[0][:, trunk], read.values[0][:, trunk]
        pages, heads, width = len(pool), read.keys.shape[1], read.keys.shape[3]
        end_of_keys = pages * heads * width * PAGE_TOKENS
        # Keys lie on their side, so that a page's scores are a weighted sum of rows, as the output is.
        self.keys = pool.view(-1)[:end_of_keys].view(pages, heads, width, PAGE_TOKENS)
        self.values = pool.view(-1)[end_of_keys:].view(pages, heads, PAGE_TOKENS, -1)

    def write(self, pages: Tensor, places: Tensor, keys: Tensor, values: Tensor) -> None:
        """Takes (tokens, heads, width)."""
        self.keys[pages, :, :, places], self.values[pages, :, places] = keys, values


def _pools(layers: Sequence[Any], pages: int) -> list[Tensor]:
    """Allocates every layer's pages in one block, which is too large for the heap, and so is given back when freed."""
    sizes = [pages * PAGE_TOKENS * (read.keys[0, :, 0].numel() + read.values[0, :, 0].numel()) for read in layers]
    # NumPy asks Linux for huge pages. Touching small ones can take seconds.
    block = torch.from_numpy(np.empty(sum(sizes), np.float32))
    return [pool.view(pages, -1) for pool in torch.split(block, sizes)]


class _Reading(NamedTuple):
    """Where a step's queries find their keys and values. Scores have a row for each page that a query reads."""

    askers: Tensor
    """The query of each such row."""
    unseen: Tensor
    """The scores past the end of a text."""
    keys: tuple[Tensor, Tensor]
    values: tuple[Tensor, Tensor]
    """As `embedding_bag` takes them: the rows to add up, and where each sum begins."""


class _Attention:
    """Attention for one step. For one query at a time, sums of rows are quicker than products of matrices."""

    def __init__(self, layers: Sequence[_Layer], table: Tensor, lengths: Tensor) -> None:
        """`table` has each row's pages, and `lengths` how many tokens they hold before this step."""
        self._layers = layers
        self._newest = table.gather(1, lengths[:, None] // PAGE_TOKENS)[:, 0], lengths % PAGE_TOKENS
        # Most layers have the same shape.
        self._reading = cache(partial(_read, table, lengths + 1))

    def __call__(self, number: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        layer, (rows, heads, _, width) = self._layers[number], keys.shape
        layer.write(*self._newest, keys[:, :, 0], values[:, :, 0])
        # By head of keys, then by row, so that one product serves all the rows that read the trunk.
        queries = (queries * scale).reshape(rows, heads, -1, width).transpose(0, 1).flatten(1, 2)
        at = self._reading(heads, queries.shape[1] // rows, width)
        shared = (queries @ layer.trunk_keys.mT).flatten(0, 1)
        own = _sums(layer.keys, *at.keys, queries.flatten(0, 1).index_select(0, at.askers))
        # Filled, not added to: the rest of a page may hold NaN.
        own.view(-1).index_fill_(0, at.unseen, -torch.inf)

        # A softmax over the trunk and the pages together.
        most = shared.amax(1) if shared.numel() else torch.full((len(shared),), -torch.inf)
        most = most.scatter_reduce_(0, at.askers, own.amax(1), "amax")[:, None]
        shared, own = shared.sub_(most).exp_(), own.sub_(most.index_select(0, at.askers)).exp_()
        totals = shared.sum(1).scatter_add_(0, at.askers, own.sum(1))

        outputs = _sums(layer.values, *at.values, own).view(*queries.shape[:2], -1)
        outputs.baddbmm_(shared.view(*queries.shape[:2], shared.shape[1]), layer.trunk_values)
        outputs.div_(totals.view(heads, -1, 1))
        return outputs.view(heads, rows, -1).transpose(0, 1).reshape(rows, 1, -1, outputs.shape[2])


def _sums(pool: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(rows, pool.flatten(0, 2), starts, mode="sum", per_sample_weights=weights.flatten())


def _read(table: Tensor, lengths: Tensor, heads: int, queries: int, width: int) -> _Reading:
    # From here on, there is a row for each query.
    table = (table * heads + torch.arange(heads)[:, None, None]).flatten(0, 1).repeat_interleave(queries, 0)
    lengths = lengths.repeat(heads).repeat_interleave(queries)
    askers, nth = (torch.arange(table.shape[1]) * PAGE_TOKENS < lengths[:, None]).nonzero(as_tuple=True)
    pages, places, sizes = table[askers, nth, None].int(), torch.arange(PAGE_TOKENS).int(), _pages(lengths)
    is_seen = nth[:, None] * PAGE_TOKENS + places < lengths[askers, None]
    return _Reading(
        askers,
        unseen=(~is_seen).flatten().nonzero().flatten(),
        keys=((pages * width + torch.arange(width).int()).flatten(), torch.arange(len(pages)).int() * width),
        # An unseen place has no weight, but must not be read either: it stands for its page's first.
        values=((pages * PAGE_TOKENS + places * is_seen).flatten(), (sizes.cumsum(0) - sizes).int() * PAGE_TOKENS),
    )


class PagedSteps(RefilledSteps):
    def __init__(self, reader: TrieReader, rows: Sequence[Row], most_rows: int, most_tokens: int) -> None:
        """The cache has room for `most_tokens`, or for the longest row if that is more."""
        super().__init__(reader, rows, most_rows)
        # What the first in order shares with the last is shared by all.
        self._trunk = shared_length(min(row.text for row in rows), max(row.text for row in rows))
        needs = sorted((_pages(row.longest - self._trunk) for row in rows), reverse=True)
        self._size: int = max(min(most_tokens // PAGE_TOKENS, sum(needs[:most_rows])), needs[0])
        self._free = list(reversed(range(self._size)))
        self._held: list[list[int]] = []
        self._layers: list[_Layer] = []

    def keep(self, rows: Sequence[int]) -> None:
        for row in set(range(len(self._held))).difference(rows):
            self._free += self._held[row]
        self._held = [self._held[row] for row in rows]
        super().keep(rows)

    def _fitting(self, rows: range) -> int:
        """Counts those that fit even if every row grows to its limit. The old are gone before the new are long."""
        new = [self._rows[row] for row in rows]
        now = np.array([*self._lengths.tolist(), *(len(row.text) for row in new)]) - self._trunk
        limits = np.array([row.longest for row in (*self._batch, *new)]) - self._trunk
        # The cache is fullest just before a row ends.
        later = now[:, None] + np.unique(limits - now)
        pages = np.where(later <= limits[:, None], _pages(later), 0).cumsum(0)[len(self._batch) :]
        return int((pages.max(1) <= self._size).sum())

    def _store(self, paths: dict[int, list[int]], layers: Sequence[Any]) -> None:
        if not self._layers:
            trunk = torch.tensor(next(iter(paths.values()))[: self._trunk], dtype=torch.long)
            pools = _pools(layers, self._size)
            self._layers = [_Layer(layer, trunk, pool) for layer, pool in zip(layers, pools, strict=True)]
        self._held += [[] for _ in range(len(self._held), max(paths) + 1)]
        tokens = []
        for row, path in paths.items():
            held = self._grow(row, len(path) - self._trunk)
            tokens += [(held[n // PAGE_TOKENS], n % PAGE_TOKENS, node) for n, node in enumerate(path[self._trunk :])]
        pages, places, nodes = torch.tensor(tokens, dtype=torch.long).view(-1, 3).T
        for layer, read in zip(self._layers, layers, strict=True):
            layer.write(pages, places, *(states[0].transpose(0, 1)[nodes] for states in (read.keys, read.values)))

    def _next_step(self) -> dict[str, Any]:
        lengths = self._lengths - self._trunk
        held = [self._grow(row, length + 1) for row, length in enumerate(lengths.tolist())]
        most = max(map(len, held))
        table = torch.tensor([pages + [0] * (most - len(pages)) for pages in held])
        # A mask of four dimensions keeps the model from making its own. It is not read.
        mask = torch.zeros(len(held), 1, 1, 1)
        return {"attention": _Attention(self._layers, table, lengths), "attention_mask": mask, "use_cache": False}

    def _grow(self, row: int, tokens: int) -> list[int]:
        held = self._held[row]
        held += [self._free.pop() for _ in range(len(held), _pages(tokens))]
        return held
