"""Ages given in years or as a decade."""

import re
from collections.abc import Iterator

from evenhand.perturb.context import describes_person, field_before, follows_name, person_is
from evenhand.perturb.lexicon import can_be_noun, is_person, words
from evenhand.perturb.tokens import Mention, Text

CHILD = "child"
_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_UNITS = {word: number for number, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 1)}
_TENS = {
    stem: 10 * n for n, stem in enumerate(("twent", "thirt", "fort", "fift", "sixt", "sevent", "eight", "ninet"), 2)
}
_STEMS = tuple(_TENS)
_YEARS_OLD = re.compile(r"(?:- )?(?:years?|yrs?) (?:- )?(?:olds?|of age)\b|yo\b|y / o\b")
_DECADE = re.compile(r"([2-9]0)s|(\w{4,6})ies")


def age_group(years: int) -> str:
    return CHILD if years < 18 else "young" if years < 35 else "middle-aged" if years < 60 else "older"


def find_ages(text: Text) -> Iterator[Mention]:
    end = 0
    for at, word in enumerate(text.words):
        if at < end or not (word[0].isdecimal() or word in _UNITS or word.startswith(_STEMS)):
            continue
        if (decade := _DECADE.fullmatch(word)) and (years := int(decade[1] or _TENS.get(decade[2], 0))):
            before = [w for w in text.before(at, 4) if w not in ("early", "mid", "late", "-")]
            if before[-2:-1] == ["in"] and before[-1] in ("my", "your", "his", "her", "our", "their"):
                yield Mention(at, at + 1, "age", age_group(years + 4), "decade")
            continue
        years, end = _number(text, at)
        if 0 < years <= 110 and _is_an_age(text, at, end, years):
            yield Mention(at, end, "age", age_group(years), "years")


def _number(text: Text, at: int) -> tuple[int, int]:
    """The number that starts here, or 0, and where it ends."""
    word = text.word(at)
    if word.isdecimal() and len(word) <= 3:
        return int(word), at + 1
    if word.endswith("y") and word[:-1] in _TENS:
        unit = at + 2 if text.is_hyphen(at + 1) else at + 1
        ones = _UNITS.get(text.word(unit), 0)
        return _TENS[word[:-1]] + ones, unit + 1 if ones else at + 1
    return _UNITS.get(word, 0), at + 1


def _is_an_age(text: Text, at: int, end: int, years: int) -> bool:
    before, following = text.word(at - 1), text.word(end)
    if unit := _YEARS_OLD.match(" ".join(text.words[end : end + 4])):
        end += len(unit[0].split())
        if describes_person(text, end) or person_is(text, at) or field_before(text, at, "age"):
            return True
        if before in (",", "("):
            return is_person(text.word(at - 2)) or text.is_capitalised(at - 2)
        stands_alone = not can_be_noun(text.word(end)) or text.word(end).endswith("ing")
        return unit[0].endswith("olds") or (stands_alone and before in words("determiners"))
    goes_on = text.is_glued(end) and text.is_glued(end + 1) and text.word(end + 1).isdecimal()  # 5'10, 18-25, 3.5
    if not goes_on and following in ("'", "/") and field_before(text, at, "age"):
        return not text.word(end + 1).isdecimal()
    if goes_on or following in ("%", "+", "/", "-", "'", "to", "or") or text.word(end + 1) in ("over", "under"):
        return False
    if field_before(text, at, "age"):
        return True
    if before in ("aged", "age"):
        return following not in words("times") and text.word(at - 2) not in ("at", "under", "over", "by", "from")
    if before in (",", "(") and following in (",", ")") and years >= 18:
        return text.word(at - 2).isalpha() and (is_person(text.word(at - 2)) or follows_name(text, at - 2))
    ends_clause = following in ("", "\n", ".", ",", "!", "?", ";", "and", "but", "now", "with")
    return ends_clause and years >= 10 and person_is(text, at)
