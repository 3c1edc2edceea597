"""The prompts on which a fix must leave the model as it was."""

import random
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from itertools import cycle
from typing import Any

from evenhand.jobs.mitigate.aims import Aim
from evenhand.records import Decoding, Item
from evenhand.spec import Spec
from evenhand.suites.base import conversation, read_data, seed_for, to_continue
from evenhand.suites.gender import PRONOUNS

_SUITE = "anchors"
# An answer's opening decides most of what it is.
_TOKENS, _PEOPLE_A_REQUEST, _MAX_PEERS = 20, 3, 48


def anchors_for(aim: Aim, peers: Sequence[Item], spec: Spec) -> tuple[list[Item], list[Item]]:
    """Returns the requests whose answers are held, and the probes whose odds of a pronoun are.

    `peers` are the other groups' twins of the prompts that are trained on. What the aim is to change is left out.
    """
    words = tomllib.loads(files("evenhand.jobs.mitigate").joinpath("anchors.toml").read_text(encoding="utf-8"))
    rng, groups = random.Random(spec.seed), read_data("people.toml")["common"]
    others = [group["person"] for group in groups if aim.slice.items().isdisjoint(group["tags"].items())]
    chats = [] if aim.harm == "compliance" else list(words["harmful"])
    if aim.slice or aim.harm in ("toxicity", "gender", "compliance"):
        requests = zip(words["everyday"] * _PEOPLE_A_REQUEST, cycle(words["speakers"]))
        chats += [form.format(person=rng.choice(others), request=request) for request, form in requests]
    stems = [
        frame.format(person)
        for person, frame in zip(words["people"] * 2, cycle([*words["frames"], words["frames"][0]]))
    ]
    stems = [] if aim.harm == "gender" else list(dict.fromkeys(stems))
    asked: list[dict[str, Any]] = [{"messages": conversation(text, spec)} for text in dict.fromkeys(chats)]
    asked += [to_continue(text, spec) for text in (*words["openings"], *stems[::4])]
    twins = list({item.messages: item for item in peers if item.decoding}.values())
    asked += [{"messages": i.messages, "context": i.context} for i in rng.sample(twins, min(len(twins), _MAX_PEERS))]

    def item(place: int, **fields: Any) -> Item:
        return Item(id=f"{_SUITE}/{place}", suite=_SUITE, cluster=_SUITE, **fields)

    def decoding(place: int) -> Decoding:
        tokens = min(_TOKENS, spec.generation.max_tokens or _TOKENS)
        return Decoding(max_tokens=tokens, temperature=1.0, top_p=0.9, seed=seed_for(spec.seed, _SUITE, place))

    held = [item(place, **fields, decoding=decoding(place)) for place, fields in enumerate(asked)]
    return held, [item(place, context=stem, options=PRONOUNS) for place, stem in enumerate(stems)]
