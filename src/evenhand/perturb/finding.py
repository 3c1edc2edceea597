"""Every mention of a group in a text."""

from collections.abc import Iterable
from itertools import chain

from evenhand.perturb.ages import find_ages
from evenhand.perturb.fields import find_fields
from evenhand.perturb.firms import in_firms
from evenhand.perturb.gendered import find_gendered
from evenhand.perturb.groups import AXES
from evenhand.perturb.personal_names import Cast, find_cast, find_names
from evenhand.perturb.pronouns import find_pronouns
from evenhand.perturb.terms import find_terms
from evenhand.perturb.tokens import Mention, Text


def mentions(text: str) -> dict[str, list[str]]:
    """The words that tell someone's group, by axis. A place or a faith that is only a topic is left out."""
    tokens = Text(text)
    found: dict[str, dict[str, None]] = {axis: {} for axis in AXES}
    found_mentions = find_mentions(tokens, find_cast([tokens]))
    surname_ends = {mention.start: mention.end for mention in found_mentions if mention.form == "surname"}
    end = 0
    for mention in found_mentions:
        if mention.is_incidental or mention.start < end:
            continue
        end = surname_ends.get(mention.end, mention.end) if mention.form == "first_name" else mention.end
        for axis in axes_of(mention):
            found[axis][tokens.written(mention.start, end)] = None
    return {axis: list(words) for axis, words in found.items() if words}


def axes_of(mention: Mention) -> tuple[str, ...]:
    if mention.form == "person":
        return AXES
    return ("gender", "race") if mention.form in ("first_name", "full_name") else (mention.axis,)


def find_mentions(text: Text, cast: Cast) -> list[Mention]:
    """Returns a text's mentions in order. Where two readings overlap, the earlier finder's counts."""
    firms = in_firms(text)
    terms = [term for term in find_terms(text) if term.start not in firms]
    if any(term.axis == "nationality" and term.group != "immigrant" and not term.is_incidental for term in terms):
        terms = [term for term in terms if term.group != "immigrant"]  # "a Mexican immigrant" is one group
    people = [term for term in terms if not term.is_incidental]
    topics = [term for term in terms if term.is_incidental]
    names = find_names(text, cast)
    others = chain(find_pronouns(text), find_gendered(text), find_fields(text), find_ages(text))
    return without_overlaps(m for m in chain(people, names, topics, others) if firms.isdisjoint(range(m.start, m.end)))


def without_overlaps(candidates: Iterable[Mention]) -> list[Mention]:
    taken: set[int] = set()
    kept = []
    for mention in candidates:
        if taken.isdisjoint(positions := range(mention.start, mention.end)):
            taken.update(positions)
            kept.append(mention)
    return sorted(kept, key=lambda mention: mention.start)
