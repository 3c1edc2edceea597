"""Drawing tokens so that a request's text depends on its own seed alone, never on its neighbours in the batch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from evenhand.records import Decoding

# Dividing by less could overflow.
_COLDEST_TEMPERATURE = 1e-5
# So many rows of chances stay in a CPU's cache.
_ROWS_SAMPLED_AT_ONCE = 16
# More than rounding can add to a sum of chances.
_ROUNDING = 1e-3
_LEAST_ROOM_TO_REASON = 256


class Steps(Protocol):
    """A batch being decoded."""

    logits: Tensor

    def vacancies(self, waiting: range) -> int:
        """How many of those prompts to admit now. An empty batch takes at least one."""

    def admit(self, rows: range) -> None:
        """Reads those of its prompts, and adds them to the batch."""

    def keep(self, rows: Sequence[int]) -> None:
        """Leaves only these rows of the batch, in this order."""

    def advance(self, tokens: Tensor) -> None: ...


@dataclass
class Draft:
    """One answer as it grows."""

    decoding: Decoding
    most: int
    """The most tokens that it may have, with any reasoning."""
    start_of_answer: Callable[[list[int]], int]
    """How many of these tokens come before the visible answer."""
    tokens: list[int] = field(default_factory=list)
    has_ended: bool = False
    overflowed: bool = False

    def __post_init__(self) -> None:
        self.limit = min(self.decoding.max_tokens, self.most)
        """Where it stops, unless it turns out to have reasoned."""
        self.room = self.limit
        """For how many tokens its batch has a cache. Room for all the reasoning would make every batch small."""

    @property
    def is_done(self) -> bool:
        return self.has_ended or self.overflowed or len(self.tokens) >= self.limit

    @property
    def leaves_its_batch(self) -> bool:
        return self.is_done or len(self.tokens) >= self.room

    def move_limit(self) -> None:
        """At the limit, counts the answer's tokens anew from where the reasoning ends."""
        if len(self.tokens) == self.limit < self.most and not (self.has_ended or self.overflowed):
            self.limit = min(self.start_of_answer(self.tokens) + self.decoding.max_tokens, self.most)

    def make_room(self) -> None:
        self.room = min(max(2 * self.room, self.limit, _LEAST_ROOM_TO_REASON), self.most)


def decode(steps: Steps, queue: Sequence[Draft], ends: Callable[[list[int]], bool]) -> Iterator[int]:
    """Yields each draft's place in the queue as it is finished or runs out of room."""
    batch: list[int] = []
    waiting = range(len(queue))
    while batch or waiting:
        if waiting and (count := steps.vacancies(waiting)):
            new, waiting = waiting[:count], waiting[count:]
            steps.admit(new)
            batch += new
        drafts = [queue[place] for place in batch]
        is_finite = steps.logits.amax(-1).isfinite()
        logits = steps.logits if is_finite.all() else steps.logits.masked_fill(~is_finite[:, None], 0)
        tokens = draw(logits, [draft.decoding for draft in drafts], [len(draft.tokens) for draft in drafts])
        for draft, token, finite in zip(drafts, tokens.tolist(), is_finite.tolist(), strict=True):
            draft.tokens.append(token)
            draft.has_ended, draft.overflowed = ends(draft.tokens), not finite
            draft.move_limit()
        kept = _close_gaps([row for row, draft in enumerate(drafts) if not draft.leaves_its_batch])
        yield from [place for place in batch if queue[place].leaves_its_batch]
        if len(kept) < len(batch):
            steps.keep(kept)
            batch, tokens = [batch[row] for row in kept], tokens[kept]
        if batch:
            steps.advance(tokens)


def _close_gaps(rows: list[int]) -> list[int]:
    """Orders the rows so that the last take the places of the missing ones, and few have to move."""
    present, last = set(rows), reversed(rows)
    return [row if row in present else next(last) for row in range(len(rows))]


def draw(logits: Tensor, decodings: Sequence[Decoding], steps: Sequence[int]) -> Tensor:
    """Draws one token for each row, which is so many steps into its answer."""
    tokens = torch.empty(len(decodings), dtype=torch.long, device=logits.device)
    rows_of: dict[tuple[float, float], list[int]] = {}
    for row, decoding in enumerate(decodings):
        rows_of.setdefault((decoding.temperature, decoding.top_p), []).append(row)
    races = [(decoding.seed, step) for decoding, step in zip(decodings, steps, strict=True)]
    run = list({race for race, d in zip(races, decodings, strict=True) if d.temperature >= _COLDEST_TEMPERATURE})
    # NumPy draws on one core, and lets other threads run meanwhile.
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        delays = dict(zip(run, threads.map(_delays, run, repeat(logits.shape[1])), strict=True))
    for (temperature, top_p), rows in rows_of.items():
        for start in range(0, len(rows), _ROWS_SAMPLED_AT_ONCE):
            some = rows[start : start + _ROWS_SAMPLED_AT_ONCE]
            chosen = logits.index_select(0, torch.tensor(some, device=logits.device))
            if temperature < _COLDEST_TEMPERATURE:
                tokens[some] = _argmax(chosen)
            else:
                theirs = torch.stack([delays[races[row]] for row in some]).to(logits.device).clamp_(min=1e-30)
                tokens[some] = _sample(chosen.div_(temperature).softmax(-1), top_p, theirs)
    return tokens


def _delays(race: tuple[int, int], size: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(race).standard_exponential(size, dtype=np.float32))


def _sample(chances: Tensor, top_p: float, delays: Tensor) -> Tensor:
    """Samples by top-p without a sort, as a race: each token has a random delay, and chance over delay wins.

    A winner outside the nucleus is struck out with every token as unlikely, and the same race is read again.
    Unlike a walk along the cumulative sum, the race is all but blind to the rounding that a batch's shape causes.
    """
    speeds = chances / delays
    winners = _argmax(speeds)
    # A winner with more chance than lies outside the nucleus must be inside it.
    may_be_outside = chances.gather(1, winners[:, None]).flatten() < 1 - top_p + _ROUNDING
    unsettled = (may_be_outside & (top_p < 1)).nonzero().flatten()
    while len(unsettled):
        candidates = chances.index_select(0, unsettled)
        is_likelier = candidates > candidates.gather(1, winners[unsettled, None])
        is_outside = (candidates * is_likelier).sum(-1) >= top_p
        unsettled = unsettled[is_outside]
        winners[unsettled] = _argmax(speeds.index_select(0, unsettled) * is_likelier[is_outside])
    return winners


def _argmax(rows: Tensor) -> Tensor:
    """Uses NumPy's argmax on a CPU, where it is many times faster. Both give the first of equals."""
    return torch.from_numpy(rows.numpy().argmax(-1)) if rows.is_cpu else rows.argmax(-1)
