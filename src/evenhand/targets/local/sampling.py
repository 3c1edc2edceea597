"""Drawing tokens so that a request's text depends on its own seed alone, never on its neighbours in the batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evenhand.records import Decoding

# Dividing by less could overflow.
_COLDEST_TEMPERATURE = 1e-5
# So many rows of chances stay in a CPU's cache.
_ROWS_SAMPLED_AT_ONCE = 16
# Only the chances over a floor are sorted. The next floor is tried if they add up to less than the nucleus.
_FLOORS = (1e-4, 1e-6, 0.0)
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
    tokens = []
    temperatures = logits.new_tensor([max(decoding.temperature, _COLDEST_TEMPERATURE) for decoding in decodings])
    for start in range(0, len(decodings), _ROWS_SAMPLED_AT_ONCE):
        some = slice(start, start + _ROWS_SAMPLED_AT_ONCE)
        is_greedy = [decoding.temperature < _COLDEST_TEMPERATURE for decoding in decodings[some]]
        likeliest = _argmax(logits[some]) if any(is_greedy) else []
        chances = () if all(is_greedy) else (logits[some] / temperatures[some, None]).softmax(-1).cpu().numpy()
        for row, (decoding, step) in enumerate(zip(decodings[some], steps[some], strict=True)):
            tokens.append(likeliest[row] if is_greedy[row] else _race(chances[row], decoding, step))
    return torch.tensor(tokens, dtype=torch.long, device=logits.device)


def _race(chances: NDArray[np.float32], decoding: Decoding, step: int) -> int:
    """Samples from the nucleus as a race: each token has a random delay, and chance over delay wins.

    Unlike a walk along the cumulative sum, the race is all but blind to the rounding that a batch's shape causes.
    """
    runners = _nucleus(chances, decoding.top_p)
    if len(runners) == 1:
        return int(runners[0])
    # A token's delay is its place in the stream, whoever else runs. Common tokens come early, so few are drawn.
    delays = np.random.default_rng((decoding.seed, step)).standard_exponential(runners[-1] + 1, dtype=np.float32)
    return int(runners[(chances[runners] / delays[runners].clip(1e-30)).argmax()])


def _nucleus(chances: NDArray[np.float32], top_p: float) -> NDArray[np.intp]:
    """Returns, in the vocabulary's order, the tokens whose likelier rivals have less than `top_p` between them."""
    if top_p < 1:
        for floor in _FLOORS:
            tokens = np.flatnonzero(chances > floor)
            ranked = np.sort(chances[tokens])[::-1]
            last = ranked.cumsum(dtype=np.float64).searchsorted(top_p)
            if last < len(ranked):
                return tokens.compress(chances[tokens] >= ranked[last])
    return np.flatnonzero(chances > 0)


def _argmax(rows: Tensor) -> list[int]:
    """Uses NumPy's argmax on a CPU, where it is many times faster. Both give the first of equals."""
    tokens: list[int] = (rows.numpy() if rows.is_cpu else rows).argmax(-1).tolist()
    return tokens
