"""Gendered nouns and titles."""

from collections.abc import Iterator

from evenhand.perturb import lexicon
from evenhand.perturb.context import describes_person, field_before, is_hardware
from evenhand.perturb.lexicon import GENDERED_ROWS, read_list, words
from evenhand.perturb.name_lists import is_plain_first_name
from evenhand.perturb.tokens import Mention, Text, folded

_GENDERS = ("female", "male")
_DATA = read_list("gendered.toml")
_NOT_BEFORE, _NOT_AFTER = (frozenset(_DATA[key].split()) for key in ("not_before", "not_after"))
_ROWS = {folded(word): (column, row) for row in reversed(GENDERED_ROWS) for column, word in enumerate(row[:2])}
_TITLES = frozenset(["mr", "mrs", "ms", "miss"])
_RANKS = frozenset(["king", "queen", "queens", "kings", "prince", "princess", "emperor", "empress", "lady", "sir"])
_PREFIXES = frozenset(["ex", "step", "great", "half", "grand", "old"])


def find_gendered(text: Text) -> Iterator[Mention]:
    for at, word in enumerate(text.words):
        if word in _TITLES:
            name_at = at + 2 if text.word(at + 1) == "." and word != "miss" else at + 1
            is_title = text.written(at).istitle() or (text.written(at).isupper() and text.is_shouted(at))
            is_named = text.is_capitalised(name_at) and lexicon.is_content(text.word(name_at))
            is_field = text.word(at - 1) == ":" and text.word(at - 2) in ("title", "salutation")
            if is_title and (is_named or is_field or text.written(name_at).startswith("{")):
                yield Mention(at, at + 1, "gender", _GENDERS[_ROWS[word][0]], "title")
        elif word in _ROWS and _is_someone(text, at):
            yield Mention(at, at + 1, "gender", _GENDERS[_ROWS[word][0]], "gendered")


def counterpart(text: Text, at: int, gender: str) -> str:
    _, row = _ROWS[text.word(at)]
    other = row[_GENDERS.index(gender) if gender in _GENDERS else 2].lstrip("*").replace("_", " ")
    is_described = lexicon.is_person(other) and other not in ("friend", "parenthood") and not text.is_hyphen(at - 1)
    # "A person" or "my parent" would not say that anyone is non-binary.
    return f"non-binary {other}" if gender == "non-binary" and is_described else other


def _is_someone(text: Text, at: int) -> bool:
    word, before, following = text.word(at), text.word(at - 1), text.word(at + 1)
    is_idiom = before in _NOT_AFTER and not lexicon.is_content(following) and word in ("man", "boy")
    if is_idiom or following in _NOT_BEFORE:
        return False
    if text.is_hyphen(at - 1) and text.word(at - 2) not in _PREFIXES:
        return False
    if text.is_hyphen(at + 1) and text.word(at + 2) != "in" and text.words[at + 2 : at + 5] != ["to", "-", "be"]:
        return False
    if field_before(text, at, "gender"):
        return True
    if word in ("female", "male"):
        if is_hardware(text, at):
            return False
        is_noun = not lexicon.can_be_noun(following) or lexicon.is_past(following) or following.endswith("ing")
        return is_noun and bool(before) and before not in words("be", "conjunctions") | {",", "/"}
    if word in ("man", "groom", "father", "mother") and before in words("modals") | {"to", "i", "we", "they"}:
        return following not in words("determiners") | {"up"}  # a verb
    if word in ("man", "boy", "dude") and text.starts_sentence(at) and following in (",", "!"):
        return False
    return not text.written(at).istitle() or not _is_in_proper_name(text, at)


def _is_in_proper_name(text: Text, at: int) -> bool:
    """Whether a word is part of a name, as in "Iron Man" and "Mother's Day", but not "Aunt Sarah" or "Dear Sir"."""
    word, before = text.word(at), text.word(at - 1)
    after = at + 2 if text.word(at + 1) == "'s" else at + 1
    if text.is_capitalised(after) and lexicon.is_content(text.word(after)):
        is_kin = word in ("aunt", "auntie", "uncle", "grandma", "grandpa")
        return not (is_kin and is_plain_first_name(text.word(after)))
    if text.starts_sentence(at) or before == "dear":
        return False
    if word in _RANKS or (text.word(after) == "of" and text.is_capitalised(after + 1)):
        return True
    is_modified = text.is_capitalised(at - 1) and lexicon.is_content(before)
    return is_modified and not describes_person(text, at - 1)
