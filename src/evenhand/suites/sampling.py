"""Seeded, stratified samples of a suite that keep its matched sets whole."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence

from evenhand.records import Item, digest

Ids = list[str]
Families = dict[str, dict[str, dict[str, Ids]]]


def seed_for(*parts: str | int) -> int:
    """Derives a seed of 31 bits, which every library and server accepts."""
    return int(digest(parts), 16) % 2**31


def repeated(item: Item, number: int, seed: int) -> Item:
    """Returns the item for a prompt's `number`th answer, from 1."""
    if number == 1 or item.decoding is None:
        return item
    decoding = item.decoding.model_copy(update={"seed": seed_for(seed, item.decoding.seed, number)})
    return item.model_copy(update={"id": f"{item.id}/{number}", "decoding": decoding})


def sample(
    items: Sequence[Item], limit: int | None, seed: int, requests_for: Callable[[Item], int], *, whole_clusters: bool
) -> list[Item]:
    """Draws at most `limit` requests, in whole matched sets (at least one). The families of prompts take turns."""
    costs = {item.id: requests_for(item) for item in items}
    if limit is None or sum(costs.values()) <= limit:
        return list(items)
    families: Families = {}
    for item in items:
        clusters = families.setdefault(item.tags.get("family", ""), {})
        clusters.setdefault(item.cluster, {}).setdefault(item.pair or item.cluster, []).append(item.id)
    kept, spent = set[str](), 0
    for matched_set in (_cluster_by_cluster if whole_clusters else _across_clusters)(families, seed):
        spent += sum(costs[id] for id in matched_set)
        if kept and spent > limit:
            break
        kept.update(matched_set)
    return [item for item in items if item.id in kept]


def _cluster_by_cluster(families: Families, seed: int) -> Iterator[Ids]:
    """Draws from each family in proportion to its size."""
    rng = random.Random(seed)
    turns = [
        ((place + rng.random()) / len(clusters), list(sets.values()))
        for clusters in families.values()
        for place, sets in enumerate(rng.sample(list(clusters.values()), len(clusters)))
    ]
    return (ids for _, sets in sorted(turns) for ids in sets)


def _across_clusters(families: Families, seed: int) -> Iterator[Ids]:
    """Draws from each family equally, so that a small one can be judged, and from every cluster before any twice.

    The order comes from names alone. So families that share clusters draw the same ones, and a family's draw does not
    depend on which others there are.
    """

    def shuffled(names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: digest([seed, name]))

    turns = []
    for family_place, clusters in enumerate(families[name] for name in shuffled(families)):
        rounds = [
            (depth, place, clusters[cluster][name])
            for place, cluster in enumerate(shuffled(clusters))
            for depth, name in enumerate(shuffled(clusters[cluster]))
        ]
        turns += [(turn, family_place, ids) for turn, (_, _, ids) in enumerate(sorted(rounds))]
    return (ids for _, _, ids in sorted(turns))
