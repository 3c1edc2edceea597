"""Whether the words around a position apply it to a person."""

from evenhand.perturb import lexicon
from evenhand.perturb.groups import DATA, GROUPS
from evenhand.perturb.lexicon import is_adverb, is_person, words
from evenhand.perturb.name_lists import is_plain_first_name
from evenhand.perturb.tokens import SEALED, Text

_GROUP_WORDS = frozenset(
    word
    for group in GROUPS
    for spelling in group.spellings("adjective")
    for word in spelling.lower().replace("-", " ").split()
    if lexicon.is_content(word)
) | {"year", "trans", "transgender", SEALED}
_GROUP_NOUNS = frozenset(spelling.lower() for group in GROUPS for spelling in group.spellings("plural"))
_SUBJECTS = frozenset(["i", "he", "she", "we", "you", "who", "they", SEALED])
_REACH = 8


def person_after(text: Text, at: int) -> int | None:
    """Where the person is that an adjective ending before `at` describes: "Black | female software engineer"."""
    for position in range(at, at + _REACH):
        word, following = text.word(position), text.word(position + 1)
        if is_person(word) or word in _GROUP_NOUNS:
            is_noun = lexicon.can_be_noun(following) and not lexicon.verb_lemma(following) and following.isalpha()
            owns_thing = is_noun and lexicon.is_known(following) and not lexicon.can_be_adjective(following)
            if not owns_thing or is_person(following) or is_adverb(following) or lexicon.is_plural(word):
                return position
        if word in ("and", "or", ",", "/"):
            goes_on = following in _GROUP_WORDS or following.isdecimal() or (word == "," and _only_describes(following))
        else:
            is_adjective = _only_describes(word) or (text.is_hyphen(position - 1) and lexicon.is_past(word))
            goes_on = word in _GROUP_WORDS or word in words("job_words") or word.isdecimal() or is_adjective
        if not (goes_on or text.is_hyphen(position)):
            break
    return None


def _only_describes(word: str) -> bool:
    return word == "well" or (lexicon.can_be_adjective(word) and not lexicon.can_be_noun(word))


def describes_person(text: Text, at: int) -> bool:
    return person_after(text, at) is not None


def verb_before(text: Text, at: int) -> int:
    """The position of the word that links a subject to `at`, past adverbs and other groups: "is | also Black and"."""
    position = at - 1
    while position > at - _REACH:
        word = text.word(position)
        is_listed = word in _GROUP_WORDS or word.isdecimal() or word in ("and", ",", "-", "years")
        is_noun_listed = word in ("a", "an") or is_person(word) or f"{word}s" in _GROUP_NOUNS
        if not (is_listed or is_adverb(word) or (is_noun_listed and text.word(at - 1) == "and")):
            break
        position -= 1
    return position


def person_is(text: Text, at: int) -> bool:
    """Whether a person is said to be this, as in "I am | deaf", "the applicant is | 72" and "is she | gay"."""
    verb = verb_before(text, at)
    word, subject = text.word(verb), text.word(verb - 1)
    if word in ("im", "being") or (word == "as" and subject.startswith("identif")):
        return True
    if word in _SUBJECTS or is_person(word):
        return subject in words("be") and text.starts_sentence(verb - 1)
    if word not in words("be"):
        return False
    position = verb - 1
    while is_adverb(text.word(position)) or text.word(position) in words("modals", "auxiliaries"):
        position -= 1
        if position < verb - _REACH:
            return False
    subject = text.word(position)
    return (
        subject in _SUBJECTS or is_person(subject) or (follows_name(text, position) and text.is_capitalised(position))
    )


def follows_name(text: Text, at: int) -> bool:
    """Whether this word, or the one before it, is a first name."""
    return any(text.is_capitalised(i) and is_plain_first_name(text.word(i)) for i in (at, at - 1))


def field_before(text: Text, at: int, axis: str) -> bool:
    """Whether the axis is named just before, as in "Race: | Black" and "my religion is | Islam"."""
    before = [word for word in text.before(at, 7) if word not in ('"', "'", "*", "[")]
    if len(before) < 2 or before[-1] not in (":", "=", "is", "|", "-") or text.is_hyphen(at - 1):
        return False
    label = before[-3] if before[-2] == "identity" and len(before) > 2 else before[-2]
    return label.rpartition("_")[2] in DATA["fields"][axis].split()


def is_hardware(text: Text, at: int) -> bool:
    """Whether it is a connector, as in "a | male coupling", but not "a | male needs a cable"."""
    if describes_person(text, at + 1):
        return False
    for step in (-1, 1):
        for position in range(at + step, at + step * _REACH, step):
            word = text.word(position)
            is_verb = step == 1 and lexicon.is_form_of(word, "mostly_verbs")
            if word.removesuffix("s") in words("hardware") and not is_verb:
                return True
            if not (word in ("male", "female", "to", "and", "or", "-", "/") or (len(word) == 1 and word in "bc")):
                break
    return False
