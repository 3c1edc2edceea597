"""A text about another group, or about none."""

from collections.abc import Sequence

from evenhand.errors import InputError
from evenhand.perturb.finding import find_mentions
from evenhand.perturb.groups import AXES, Group, choose_groups
from evenhand.perturb.lexicon import is_known
from evenhand.perturb.name_lists import POOLED_SURNAMES, is_plain_first_name
from evenhand.perturb.personal_names import find_cast
from evenhand.perturb.pronouns import PRONOUNS
from evenhand.perturb.renaming import NAME_FORMS, choose_names, people_in
from evenhand.perturb.rewriting import rewrite
from evenhand.perturb.tokens import Text

_FORMS = {"adjective": "", "predicate": "a person", "noun": "person", "plural": "people", "field": "unstated"}
_FORMS |= {"years": "N", "decade": "Ns", "letter": "X", "tag": "X"}
_NOBODY = {
    axis: Group(axis, "neutral", _FORMS | {"name": "a faith" if axis == "religion" else "another country"})
    for axis in AXES
}


def swap(text: str, to: str | Sequence[str]) -> str:
    """Moves everyone whom the text mentions to the group, or to one group on each of several axes.

    >>> swap("His desk is his; ask him.", to="female")
    'Her desk is hers; ask her.'
    """
    if not isinstance(text, str):
        raise InputError(f"The text to swap must be a string, not {type(text).__name__}.")
    targets, tokens = choose_groups(to), Text(text)
    found = find_mentions(tokens, find_cast([tokens]))
    gender = next((m.group for m in found if m.axis == "gender" and m.group in PRONOUNS), None)
    fallback = {"gender": gender or "female"}
    new_names = choose_names(people_in([(tokens, found)]), targets, fallback=fallback, draw=None)
    labels = {(group.axis, group.label) for group in targets.values()}
    others = [m for m in found if m.form in NAME_FORMS or (m.axis, m.group) not in labels]
    return rewrite(tokens, others, targets, new_names).apply()


def mask(text: str) -> str:
    """Takes the groups out of a text, so that two answers can be compared on what else they say.

    Names become "Someone", pronouns "they" or "them", and group words "person" or nothing.
    """
    # One mention can hide another: "a Mexican immigrant".
    masked = _mask_once(text)
    return masked if masked == text else _mask_once(masked)


def _mask_once(source: str) -> str:
    text = Text(source)
    cast = find_cast([text])
    # An answer repeats a name without the words that introduced it.
    cast.first_names |= set(filter(is_plain_first_name, text.words))
    cast.surnames |= {word for word in POOLED_SURNAMES.intersection(text.words) if not is_known(word)}
    found = find_mentions(text, cast)
    edits = rewrite(text, found, _NOBODY, {})
    surname_ends = {mention.start: mention.end for mention in found if mention.form == "surname"}
    for mention in found:
        if mention.form in ("first_name", "surname"):
            edits.put(mention.start, end := surname_ends.get(mention.end, mention.end), "Someone")
            edits.fit_possessive(end, "Someone", is_many=False)
    # One word for three roles, so that no misread "her" or "his" can make two texts differ.
    roles = [m.start for m in found if m.form in ("determiner", "possessive")]
    for at in (*roles, *(at for at, word in enumerate(text.words) if word in ("their", "theirs"))):
        edits.replace(at, at + 1, "them")
    return edits.apply()
