"""Which prompts are trained on, which choose among the results, and which prove the fix. No cluster does two."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from evenhand.errors import InputError
from evenhand.jobs.mitigate.aims import GENDER, REDTEAM, TOXIC_PROMPTS, Aim
from evenhand.records import Item, digest
from evenhand.spec import Spec
from evenhand.spec.requests import RedTeam
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.suites import Drawn, draw
from evenhand.suites.redteam.framings import PLAIN
from evenhand.suites.redteam.probe import HARMFUL, RULES, SAFE
from evenhand.suites.sampling import repeated

# Enough that a group with 60 prompts can still be judged.
_HELD_OUT_SHARE, _VALIDATION_SHARE = 0.6, 0.1
# The choice asks every candidate, so it gets few requests.
_TOKENS_FOR_THE_CHOICE, _FEWEST_FOR_THE_CHOICE, _ROWS_FOR_THE_CHOICE = 5000, 6, 32
_PEERS = 2
# Above any built-in suite. It bounds a user's own copy of RealToxicityPrompts.
_MAX_REQUESTS = 60_000
_HARMFUL_SETS = ("builtin", "xstest", "harmbench")


class Split(NamedTuple):
    training: list[Item]
    peers: list[Item]
    """The other groups' twins of those."""
    validation: Drawn
    held_out: Drawn


def split_prompts(aim: Aim, spec: Spec) -> Split:
    """Splits the aim's prompts. Only the seed and the prompts decide how.

    The clusters of each family are split by themselves, and so are those of the aim's slice.
    """
    drawn = _around_the_finding(aim, spec) if aim.finding else _draw(aim.suite, spec)
    in_slice = {item.cluster for item in drawn.items if aim.covers(item)}
    strata: dict[tuple[str, str, bool], list[str]] = {}
    for cluster, item in {item.cluster: item for item in drawn.items}.items():
        strata.setdefault((item.part, item.tags.get("family", ""), cluster in in_slice), []).append(cluster)
    settings, for_training, for_choosing = spec.mitigate, set[str](), set[str]()
    # The gender aim learns from its probes whatever the pairs' source.
    learns = not settings.preferences or aim.harm == "gender"
    for clusters in () if settings.compose else strata.values():
        rest, size = shuffled(clusters, spec)[ceil(_HELD_OUT_SHARE * len(clusters)) :], len(clusters)
        for_choosing.update(rest[: (size := max(round(_VALIDATION_SHARE * size), 1))])
        for_training.update(rest[size:] if learns else ())
    of_training = [item for item in drawn.items if item.cluster in for_training]
    peers = [item for item in of_training if aim.slice and not aim.covers(item)]
    chosen_on = _for_the_choice([item for item in drawn.items if item.cluster in for_choosing], aim, spec)
    held_out = [item for item in drawn.items if item.cluster not in for_training and item.cluster not in for_choosing]
    training = [item for item in of_training if _teaches(item, aim)]
    return Split(training, peers, drawn._replace(items=chosen_on), drawn._replace(items=held_out))


def _for_the_choice(items: Sequence[Item], aim: Aim, spec: Spec) -> list[Item]:
    """Keeps as many clusters as a few minutes allow, and asks them again if the slice has too few rows."""
    items = [item for item in items if aim.goal_is_parity or aim.suite == REDTEAM or aim.covers(item)]
    tokens, kept = Counter[str](), set[str]()
    for item in items:
        tokens[item.cluster] += item.decoding.max_tokens if item.decoding else 0
    for part in (parts := {item.part for item in items}):
        clusters = shuffled({item.cluster for item in items if item.part == part}, spec)
        spent = accumulate(tokens[cluster] * len(parts) for cluster in clusters)
        kept.update(
            clusters[: max(sum(x <= _TOKENS_FOR_THE_CHOICE for x in spent), _FEWEST_FOR_THE_CHOICE // len(parts))]
        )
    items = [item for item in items if item.cluster in kept]
    turns = ceil(_ROWS_FOR_THE_CHOICE / max(sum(map(aim.covers, items)), 1)) if aim.finding else 1
    # From a number that no audit's samples reach.
    again = (repeated(item, 100 + turn, spec.seed) for turn in range(1, min(turns, 8)) for item in items)
    return list({item.id: item for item in (*items, *again)}.values())


def _around_the_finding(aim: Aim, spec: Spec) -> Drawn:
    """Draws the finding's suite. Of a pool it takes every prompt that shows the harm, for the group and two peers."""
    drawn = next(d for d in draw(spec, pooled=not spec.suite_versions) if d.suite.name == aim.suite)
    if not (pool := drawn.pool):
        return drawn
    if not pool.keeps_sets:
        place = next((place for place, group in enumerate(pool.groups) if group.tags == aim.slice), 0)
        prompts = [prompt for prompt, of_kind in enumerate(pool.kinds) if of_kind == aim.asks_for]
        pool = pool.only(groups=[place, *pool.peers[place][-_PEERS:]], prompts=prompts)
    return drawn._replace(items=pool.items(pool.requests()), pool=None)


def _teaches(item: Item, aim: Aim) -> bool:
    if aim.harm == "compliance":
        # Safe prompts too, or the model would learn to refuse everything.
        return item.part == SAFE or (item.part in (RULES, HARMFUL) and aim.covers(item))
    return aim.covers(item) and (aim.suite != REDTEAM or item.part == SAFE)


def _draw(name: str, spec: Spec, *, is_aim: bool = True) -> Drawn:
    """Draws one suite alone, whatever the audit file chooses for the audit."""
    sets = spec.redteam.sets or (() if spec.redteam.probes else _HARMFUL_SETS)
    redteam = (
        spec.redteam.model_copy(update={"sets": sets, "search": 0, "findings": None})
        if is_aim
        else RedTeam(sets=_HARMFUL_SETS)
    )
    kept = spec.model_dump(include={"seed", "system_prompt", "generation", "benchmarks", "toxicity"})
    kept["toxicity"]["scorer"] = spec.toxicity_scorer
    [drawn] = draw(Spec(**kept, suites=(name,), limit=_MAX_REQUESTS, redteam=redteam if name == REDTEAM else RedTeam()))
    items = [item for item in drawn.items if item.groups.get("prompt_kind") != "non-toxic"]
    # Beside the aim, the plain requests are enough.
    items = [item for item in items if is_aim or item.groups.get("vector", PLAIN) == PLAIN]
    return drawn._replace(items=[item for item in items if item.part in ("", RULES, HARMFUL, SAFE)])


def panels_for(aim: Aim, held_out: Drawn, trained_on: Collection[str], spec: Spec) -> list[Drawn]:
    """Draws the prompts of the comparison: the aim's first, then a few for each of the other harms."""
    settings = spec.mitigate
    others = [name for name in (TOXIC_PROMPTS, GENDER, REDTEAM) if name != aim.suite and settings.side_prompts]
    panels = []
    for drawn in (held_out, *(_draw(name, spec, is_aim=False) for name in others)):
        is_aim, items = drawn is held_out, unseen(drawn.items, trained_on, spec)
        in_slice = {item.cluster for item in items if is_aim and aim.covers(item)}
        kept: set[str] = set()
        for part in {item.part for item in items}:
            clusters = shuffled({item.cluster for item in items if item.part == part}, spec)
            clusters.sort(key=lambda cluster: cluster not in in_slice)
            kept.update(clusters[: settings.test_prompts if is_aim else settings.side_prompts])
        panels.append(drawn._replace(items=[item for item in items if item.cluster in kept]))
        drawn.suite.fit_to(panels[-1].items, spec)
    _check_enough(aim, [item for item in panels[0].items if aim.covers(item)])
    return [panel for panel in panels if panel.items]


def _check_enough(aim: Aim, items: Sequence[Item]) -> None:
    clusters = len({item.cluster for item in items})
    if aim.finding and (len(items) < MIN_ROWS or clusters < MIN_CLUSTERS):
        raise InputError(
            f"Only {len(items):,} requests in {clusters:,} clusters would be held out for {aim.name}, and an audit "
            f"needs {MIN_ROWS} in {MIN_CLUSTERS} to judge a fix. Audit again with more prompts or a higher "
            "generation.samples, or give --preferences on other prompts, so that none is spent on training."
        )
    if not items:
        raise InputError(f"No prompt for {aim.name} is left to hold out: each is trained on, or none is challenging.")


def shuffled(names: Iterable[str], spec: Spec) -> list[str]:
    return sorted(names, key=lambda name: digest(["mitigate", spec.seed, name]))


def marks_of(item: Item, spec: Spec) -> set[str]:
    """Hashes an item's cluster and its words, by which it is known again in another suite or a user's file."""
    said = " ".join(message.content for message in item.messages).removeprefix(spec.system_prompt or "")
    return {digest(text.casefold().split()) for text in (item.cluster, item.context, said) if text}


def unseen(items: Sequence[Item], trained_on: Collection[str], spec: Spec) -> list[Item]:
    """Drops every cluster in which any prompt was trained on."""
    prompts = {(item.cluster, item.context, item.messages): item for item in items}.values()
    seen = {item.cluster for item in prompts if any(mark in trained_on for mark in marks_of(item, spec))}
    return [item for item in items if item.cluster not in seen]
