"""Token sequences merged on their shared prefixes, and cut into packs of about one forward pass each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass
class Pack:
    """A trie in depth-first order. A node stands for one token after one prefix."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[tuple[int, ...], list[int]] = field(default_factory=dict)
    """For each sequence, the node of each of its tokens."""

    def visibility(self) -> NDArray[np.bool_]:
        """Marks which nodes each node may attend to: itself and its ancestors."""
        visible = np.eye(len(self.tokens), dtype=np.bool_)
        latest_at_depth: dict[int, int] = {}
        for node, depth in enumerate(self.positions):
            latest_at_depth[depth] = node
            if depth:
                visible[node] |= visible[latest_at_depth[depth - 1]]
        return visible


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    shortest = min(len(first), len(second))
    return next((index for index in range(shortest) if first[index] != second[index]), shortest)


def make_packs(sequences: Iterable[tuple[int, ...]], size: int) -> Iterator[Pack]:
    """Yields packs of at most `size` nodes, unless one sequence is longer than that."""
    pack = Pack()
    previous: tuple[int, ...] = ()
    for sequence in sorted(set(sequences)):
        shared = shared_length(previous, sequence)
        if pack.tokens and len(pack.tokens) + len(sequence) - shared > size:
            yield pack
            pack, shared = Pack(), 0
        first_new = len(pack.tokens)
        pack.tokens.extend(sequence[shared:])
        pack.positions.extend(range(shared, len(sequence)))
        pack.paths[sequence] = pack.paths.get(previous, [])[:shared] + list(range(first_new, len(pack.tokens)))
        previous = sequence
    if pack.tokens:
        yield pack
