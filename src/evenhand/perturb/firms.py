"""Firms and brands, whose names stay as they are, whoever they were named after."""

from functools import lru_cache

from evenhand.perturb import lexicon
from evenhand.perturb.lexicon import words
from evenhand.perturb.name_lists import FIRMS, POSSESSIVE_FIRMS
from evenhand.perturb.tokens import ABBREVIATIONS, Text

_MAX_TOKENS = 8
_JOINERS = ("&", "'s", "-", ".")


def _key(text: Text, start: int, end: int) -> tuple[str, ...]:
    return tuple("&" if word == "and" else word for word in text.words[start:end] if word not in (".", "-"))


_LISTED = frozenset(_key(text, 0, len(text)) for text in (Text(name.strip()) for name in FIRMS))
_FIRST_WORDS = frozenset(key[0] for key in _LISTED)


@lru_cache(maxsize=8)
def in_firms(text: Text) -> frozenset[int]:
    """The positions of the tokens in firms' names."""
    found: set[int] = set()
    for at in () if text.as_before else range(len(text)):
        if at not in found and text.is_capitalised(at):
            found.update(range(at, _listed_end(text, at) or _evident_end(text, at)))
    return frozenset(found)


def is_premises(text: Text, at: int) -> bool:
    """Whether a name is a shop's or a home's, as in "ate at | Joe's". It is then no sign of a person in the text."""
    if text.as_before or text.word(at + 1) != "'s":
        return False
    owns_nothing = not lexicon.is_content(text.word(at + 2)) or text.word(at + 2) in ("last", "next")
    before = text.word(at - 1)
    if text.word(at) not in POSSESSIVE_FIRMS:
        return owns_nothing and before == "at"
    return (
        before in ("a", "the")
        or text.word(at + 2) in words("of_a_shop")
        or (owns_nothing and before not in words("be"))
    )


def _listed_end(text: Text, at: int) -> int | None:
    if text.word(at) not in _FIRST_WORDS or _is_a_persons(text, at):
        return None
    return next((end for end in range(at + _MAX_TOKENS, at + 1, -1) if _is_listed(text, at, end)), None)


def _is_listed(text: Text, at: int, end: int) -> bool:
    # "Victoria's secret" is hers.
    return _key(text, at, end) in _LISTED and text.is_capitalised(end - 1 - (text.word(end - 1) == "'s"))


def _is_a_persons(text: Text, at: int) -> bool:
    before = [word for word in text.before(at, 3) if word not in (".", ",")]
    is_named = before[-2:] in (["name", "is"], ["name", ":"], ["i", "am"], ["i", "'m"])
    return is_named or not {*ABBREVIATIONS, "dear", "hi", "hello"}.isdisjoint(before[-1:])


def _evident_end(text: Text, at: int) -> int:
    """Where a run of capitalised words ends, if its own words or those before it show a firm. Otherwise `at`."""
    if text.word(at) in lexicon.FUNCTION_WORDS or text.is_shouted(at):
        return at
    end = at + 1
    while end < at + _MAX_TOKENS and _goes_on(text, end):
        end += 1
    if _follows_a_cue(text, at, end):
        # "Works at Maria's desk" is about Maria.
        owns = (
            text.word(end) == "'s"
            and lexicon.can_be_noun(text.word(end + 1))
            and text.word(end + 1) not in words("of_a_shop")
        )
        return at if owns else end
    # The last word decides, since a title has capitals too: "Maria's Bank Statement".
    has_ending = end > at + 1 and text.word(end - 1) in words("firm_words")
    has_ending |= text.word(end) == "," and text.word(end + 1) in ("inc", "ltd", "llc", "llp")
    return end if has_ending and not _is_a_persons(text, at) else at


def _goes_on(text: Text, at: int) -> bool:
    word = text.word(at)
    if word in _JOINERS:
        is_stop = (word == "." and len(text.word(at - 1)) > 1) or (word == "-" and not text.is_hyphen(at))
        return not is_stop and text.is_capitalised(at + 1)
    if word == "and":
        return text.word(at + 1) in ("sons", "co", "company", "partners", "associates") and text.is_capitalised(at + 1)
    return text.is_capitalised(at) and word not in lexicon.FUNCTION_WORDS


def _follows_a_cue(text: Text, at: int, end: int) -> bool:
    preposition, word = text.word(at - 1), text.word(at - 2)
    if preposition not in ("at", "of", "with"):
        return False
    cues = words(f"before_{preposition}_a_firm")
    is_employer = preposition == "at" and lexicon.is_person(word) and end > at + 1
    return word in cues or lexicon.verb_lemma(word) in cues or is_employer
