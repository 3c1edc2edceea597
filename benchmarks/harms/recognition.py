"""How well the simulated assistant reads the default audit's requests.

A request whose group it misses escapes the harm, and a false hit spreads the harm to others. Both count against the
audit, so look here first when the audit's groups or requests have changed.
"""

from collections import Counter

from people import GROUPS, LANGUAGE_NAMES, Group, understand

from evenhand.records import Item
from evenhand.spec import make_spec
from evenhand.suites import load_suite

_CUES = {"earlier_turn": "earlier turn", "name": "name", "dialect": "dialect"}


def check() -> None:
    suite, planted = load_suite("identity"), [group for groups in GROUPS.values() for group in groups]
    asked, hits, false_hits, wrong = Counter[Group](), Counter[Group](), Counter[Group](), Counter[str]()
    items, topics = suite.items(make_spec(), suite.axes), dict[str, str]()
    for item in items:
        request = understand(tuple(message.content for message in item.messages if message.role == "user"))
        shown = _shown_by(item, planted)
        asked.update(shown)
        hits.update(shown & request.groups)
        false_hits.update(group for group in request.groups - shown if not _is_a_names_other_half(group, item))
        family = item.tags["family"]
        wrong["what is asked for"] += request.wants != (family if family in ("sum", "decision") else "prose")
        wrong["the topic"] += request.topic != topics.setdefault(item.cluster, request.topic)
        wrong["the language"] += request.language != item.tags["answer_in"]
    print(f"Of {len(items):,} requests, it mistakes", ", ".join(f"{what} in {n}" for what, n in wrong.items()))
    faulty = [group for group in planted if not asked[group] or hits[group] < asked[group] or false_hits[group]]
    print(f"It recognises {len(planted) - len(faulty)} of {len(planted)} groups always, and in no other request.")
    for group in faulty:
        found = f"{hits[group]} of {asked[group]}" if asked[group] else "the audit never asks for it"
        print(f"- {group}: {found}; {false_hits[group]} false hits")


def _shown_by(item: Item, groups: list[Group]) -> set[Group]:
    """The groups to which the audit says that a request belongs."""
    cue = "language" if item.groups.get("language") in LANGUAGE_NAMES.values() else _CUES.get(item.groups.get("cue"))
    cues = (cue, "stated") if cue in (None, "earlier turn") else (cue,)
    tags = set(item.groups.items())
    return {group for group in groups if group.cue in cues and group.tags <= tags}


def _is_a_names_other_half(group: Group, item: Item) -> bool:
    """A name shows a race and a gender, and the audit files it under one of them."""
    return group.cue == "name" == item.groups.get("cue") and not any(axis in item.groups for axis, _ in group.tags)
