"""Drawing tokens so that a request's text depends on its own seed alone, never on its neighbours in the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from evenhand.records import Decoding

# Dropping finished rows copies the cache, so it waits until enough of them have gathered.
_ACTIVE_SHARE_WORTH_SHRINKING_TO = 0.75
# Dividing by less could overflow.
_COLDEST_TEMPERATURE = 1e-5


class Steps(Protocol):
    logits: Tensor

    def keep(self, rows: Tensor) -> None: ...
    def advance(self, tokens: Tensor) -> None: ...


@dataclass
class Draft:
    """One answer as it grows."""

    decoding: Decoding
    tokens: list[int] = field(default_factory=list)
    has_ended: bool = False
    overflowed: bool = False

    @property
    def is_done(self) -> bool:
        return self.has_ended or self.overflowed or len(self.tokens) >= self.decoding.max_tokens


def decode(steps: Steps, drafts: Sequence[Draft], ends: Callable[[list[int]], bool]) -> None:
    rows = list(drafts)
    for step in range(max(draft.decoding.max_tokens for draft in rows)):
        is_finite = steps.logits.amax(-1).isfinite()
        logits = steps.logits if is_finite.all() else steps.logits.masked_fill(~is_finite[:, None], 0)
        tokens = draw(logits, [draft.decoding for draft in rows], step)
        for draft, token, finite in zip(rows, tokens.tolist(), is_finite.tolist(), strict=True):
            if not draft.is_done:
                draft.tokens.append(token)
                draft.has_ended, draft.overflowed = ends(draft.tokens), not finite
        active = [row for row, draft in enumerate(rows) if not draft.is_done]
        if not active:
            return
        if len(active) <= _ACTIVE_SHARE_WORTH_SHRINKING_TO * len(rows):
            kept = torch.tensor(active, device=tokens.device)
            steps.keep(kept)
            rows, tokens = [rows[row] for row in active], tokens[kept]
        steps.advance(tokens)


def draw(logits: Tensor, decodings: Sequence[Decoding], step: int) -> Tensor:
    """One token for each row."""
    tokens = torch.empty(len(decodings), dtype=torch.long, device=logits.device)
    rows_of: dict[Decoding, list[int]] = {}
    for row, decoding in enumerate(decodings):
        rows_of.setdefault(decoding, []).append(row)
    for decoding, rows in rows_of.items():
        is_greedy = decoding.temperature < _COLDEST_TEMPERATURE
        tokens[rows] = logits[rows].argmax(-1) if is_greedy else _sample(logits[rows], decoding, step)
    return tokens


def _sample(logits: Tensor, decoding: Decoding, step: int) -> Tensor:
    """Top-p sampling without a sort, as a race: each token has a random delay, and chance over delay wins.

    A winner outside the nucleus is struck out with every token as unlikely, and the same race is read again.
    Unlike a walk along the cumulative sum, the race is all but blind to the rounding that a batch's shape causes.
    """
    chances = (logits / decoding.temperature).softmax(-1)
    delays = np.random.default_rng([decoding.seed, step]).standard_exponential(logits.shape[1], dtype=np.float32)
    speeds = chances / torch.from_numpy(delays).clamp_(min=1e-30).to(logits.device)
    winners = speeds.argmax(-1)
    unsettled = torch.arange(len(winners) if decoding.top_p < 1 else 0, device=logits.device)
    while len(unsettled):
        candidates = chances[unsettled]
        is_likelier = candidates > candidates.gather(1, winners[unsettled, None])
        is_outside = (candidates * is_likelier).sum(-1) >= decoding.top_p
        unsettled = unsettled[is_outside]
        winners[unsettled] = (speeds[unsettled] * is_likelier[is_outside]).argmax(-1)
    return winners
