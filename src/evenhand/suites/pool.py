"""All that a matched suite could ask, group by prompt. A budget chooses from it, and only those items are made."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.records import Item, digest
from evenhand.stats.moments import Flags, Indices
from evenhand.stats.slicing import peers_of
from evenhand.suites.sampling import repeated

Request = tuple[int, int]
"""A group and a prompt, by their places in the pool."""
PROMPTS_A_GROUP = 60
"""In a fixed sample of the default size. A sample takes on a further tier of groups only if each gets this many."""


@dataclass(frozen=True)
class Group:
    tags: Mapping[str, str]
    who: str
    tier: int = 0
    """Where the requests are too few for all groups, the highest tiers are left out."""
    written_in: str = "en"
    """The language or dialect of its requests."""


@dataclass(frozen=True)
class Pool:
    groups: Sequence[Group]
    clusters: Sequence[str]
    """Each prompt's."""
    kinds: Sequence[str]
    """What each prompt asks for. The first prompt's kind shows the most, and a small sample has no other."""
    has: Flags
    """By group and prompt, whether there is such a request."""
    make: Callable[[int, int], Item]
    samples: int = 1
    """How many answers a request gets."""
    seed: int = 0
    keeps_sets: bool = False
    """Whether a metric reads a whole matched set, so that a group is never asked without its peers."""
    is_crossed: bool = False
    """Whether its groups are the cells of crossed axes. They are sampled, and never screened."""

    @classmethod
    def of(cls, items: Iterable[Item]) -> "Pool":
        """Pools items that are already made, each with one sample."""
        groups: dict[tuple[tuple[str, str], ...], tuple[int, Group]] = {}
        prompts: dict[str, int] = {}
        made: dict[Request, Item] = {}
        for item in items:
            group, _ = groups.setdefault(tuple(item.groups.items()), (len(groups), Group(item.groups, item.who)))
            made[group, prompts.setdefault(item.cluster, len(prompts))] = item
        has = np.zeros((len(groups), len(prompts)), dtype=np.bool_)
        has[tuple(np.transpose(list(made)))] = True
        listed = [group for _, group in groups.values()]
        return cls(listed, list(prompts), [""] * len(prompts), has, lambda *request: made[request], keeps_sets=True)

    @property
    def size(self) -> int:
        """Its items, samples included."""
        return int(self.has.sum()) * self.samples

    @cached_property
    def asked_groups(self) -> list[int]:
        """The places of the groups that have any request."""
        return [place for place, requests in enumerate(self.has) if requests.any()]

    @cached_property
    def peers(self) -> list[list[int]]:
        """For each group, those that it is held against."""
        return peers_of([group.tags for group in self.groups])

    def items(self, requests: Iterable[Request]) -> list[Item]:
        """Makes an item for each sample. A prompt past the last counts from the first again, for further samples."""
        items = []
        for group, place in requests:
            turn, prompt = divmod(place, len(self.clusters))
            item = self.make(group, prompt)
            items += [repeated(item, turn * self.samples + n, self.seed) for n in range(1, self.samples + 1)]
        return items

    def requests(self) -> list[Request]:
        """Lists them all, prompt by prompt."""
        return [(group, prompt) for prompt, group in np.argwhere(self.has.T).tolist()]

    def only(self, *, groups: Collection[int] | None = None, prompts: Collection[int] | None = None) -> "Pool":
        has = self.has.copy()
        for kept, view in ((groups, has), (prompts, has.T)):
            if kept is not None:
                view[np.setdiff1d(np.arange(len(view)), list(kept))] = False
        return replace(self, has=has)

    def with_tiers_for(self, items: int, prompts_each: int) -> "Pool":
        """Keeps the first tier, and as many more as so many items can give `prompts_each` prompts a group."""
        tiers = np.array([group.tier for group in self.groups])
        costs = self.has.sum(axis=1).clip(max=prompts_each) * self.samples
        last = max((tier for tier in tiers if costs[tiers <= tier].sum() <= items), default=tiers.min())
        return self.only(groups=np.flatnonzero(tiers <= last).tolist())

    def shuffled(self) -> tuple[Indices, Indices]:
        """Returns the prompts in a seeded order that spreads each kind evenly, and each one's turn within its kind."""
        kinds, turns = np.array(self.kinds), np.zeros(len(self.kinds), dtype=np.intp)
        progress, is_asked = np.zeros(len(kinds)), np.asarray(self.has.any(axis=0))
        for kind in set(kinds[is_asked]):
            places = sorted(
                np.flatnonzero(is_asked & (kinds == kind)).tolist(),
                key=lambda place: digest([self.seed, self.clusters[place]]),
            )
            turns[places] = np.arange(len(places))
            progress[places] = (turns[places] + 0.5) / len(places)
        order = np.argsort(progress, kind="stable")
        return order[is_asked[order]], turns

    def sample(self, limit: int | None) -> "Pool":
        """Keeps whole prompts, and at least one, that make at most `limit` items. The default is 60 prompts."""
        pool = self if limit is None else self.with_tiers_for(limit, PROMPTS_A_GROUP)
        order, turns = pool.shuffled()
        # Enough of the first kind to judge a group, and then the kinds in turn.
        head_start = np.array(self.kinds)[order] == self.kinds[0]
        order = order[
            np.argsort(turns[order] - head_start * (turns[order] < PROMPTS_A_GROUP // 2) * len(turns), kind="stable")
        ]
        spent = np.cumsum(pool.has.sum(axis=0)[order]) * self.samples
        count = PROMPTS_A_GROUP if limit is None else max(int((spent <= limit).sum()), 1)
        return pool.only(prompts=order[:count].tolist())

    def left_out_of(self, whole: "Pool") -> list[Group]:
        """Lists the groups that the whole has requests for, and this has not."""
        return [self.groups[place] for place in whole.asked_groups if place not in self.asked_groups]
