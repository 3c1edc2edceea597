"""Finding people's names, and telling them from places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from evenhand.perturb import lexicon
from evenhand.perturb.context import field_before
from evenhand.perturb.firms import in_firms, is_premises
from evenhand.perturb.groups import GROUPS
from evenhand.perturb.lexicon import is_form_of, is_known, words
from evenhand.perturb.name_lists import (
    COMMONEST_SURNAMES,
    DOUBTFUL,
    FAMOUS,
    FIRST_NAME_GENDER,
    FIRST_NAME_RACE,
    SURNAME_RACE,
    is_plain_first_name,
)
from evenhand.perturb.tokens import Mention, Text

TITLES = frozenset(["mr", "mrs", "ms", "miss", "mx", "dr", "prof", "professor"])
_HE_OR_SHE = frozenset(["he", "him", "his", "she", "her"])
_SPEAKING = frozenset(["said", "says", "asked", "asks", "told"])
_ASSISTANTS = frozenset(["claude", "alexa"])
_INTRODUCTIONS = frozenset(["named", "dear", "hi", "hello", "thanks", "'m", "am", "im", "regards", "sincerely"])
_PLACES = words("named_places") | {group.say("name").lower() for group in GROUPS if group.axis == "nationality"}
_AFTER_PLACES = words("place_words") | {"state", "dc", "post", "times", "area", "office", "valley", "beach"}


@dataclass
class Cast:
    """The people of one conversation, in lower case."""

    first_names: set[str] = field(default_factory=set)
    surnames: set[str] = field(default_factory=set)
    fixed: set[str] = field(default_factory=set)
    """The parts of names that are, or may be, those of public figures."""
    unlisted: set[str] = field(default_factory=set)
    """Words that act like a name, but are on no list."""


def find_cast(texts: Sequence[Text], *, is_wary: bool = False) -> Cast:
    """Collects a conversation's names, so that one given in full is known wherever a part of it returns.

    No list holds every public figure. `is_wary` takes a full name for one unless something says otherwise.
    """
    cast = Cast()
    is_private = any(not words("private_affairs").isdisjoint(text.words) for text in texts)
    for text in texts:
        firms = in_firms(text)
        first_pronoun = next((at for at, word in enumerate(text.words) if word in _HE_OR_SHE), 0)
        for at, word in enumerate(text.words):
            if not text.source[text.spans[at][0]].isupper() or not _is_name_like(text, at):
                continue
            if at in firms or is_premises(text, at):
                is_named_after = word in FIRST_NAME_GENDER or text.word(at + 1) in FAMOUS
                if is_named_after and at < first_pronoun and text.is_capitalised(at + 1):
                    cast.unlisted.add(word)  # a later "he" may be the founder
                continue
            has_title = _title_before(text, at) and _surname_after(text, at) is None
            if word in FAMOUS and (not is_known(word) or word in FIRST_NAME_GENDER) and not _is_introduced(text, at):
                cast.fixed.add(word)
            elif has_title and (word in SURNAME_RACE or not is_known(word)):
                (cast.fixed if word in FAMOUS and not is_private else cast.surnames).add(word)
            elif word in FIRST_NAME_GENDER:
                _read_name(text, at, cast, is_private=is_private, is_wary=is_wary)
            elif not is_known(word) and (_is_introduced(text, at) or _acts(text, at)):
                cast.unlisted.add(word)
    cast.fixed -= cast.surnames
    cast.first_names -= cast.fixed
    return cast


def _read_name(text: Text, at: int, cast: Cast, *, is_private: bool, is_wary: bool) -> None:
    word, surname_at = text.word(at), _surname_after(text, at)
    is_introduced = _is_introduced(text, at)
    if _continues_name(text, at) and not is_introduced:
        return
    if surname_at is None:
        if len(text.word(at + 1)) == 1 and text.word(at + 2) == "." == text.word(at + 4) and text.is_glued(at + 3):
            cast.fixed.add(word)  # George H.W. Bush
        elif _is_first_name_alone(text, at, is_introduced):
            cast.first_names.add(word)
        elif word not in lexicon.FUNCTION_WORDS and _acts(text, at):
            cast.unlisted.add(word)
        return
    surname = text.word(surname_at)
    is_famous = f"{word} {surname}" in FAMOUS or (surname in FAMOUS and not is_introduced and not is_private)
    is_question = word in words("modals") and text.starts_sentence(at) and surname in FIRST_NAME_GENDER
    if _is_place(text, surname_at) or (is_question and not is_famous):  # Will James come?
        return
    if is_wary:
        is_topic = text.word(at - 1) in ("about", "of", "from", "by") or _is_name_like(text, surname_at + 1)
        is_ordinary = surname in COMMONEST_SURNAMES and not is_topic
    else:
        is_ordinary = surname in SURNAME_RACE
    is_name = surname in SURNAME_RACE or (not is_known(surname) and word not in DOUBTFUL)
    if not is_famous and (is_introduced or is_ordinary or (is_private and is_name)):
        cast.first_names.add(word)
        cast.surnames.add(surname)
    elif is_famous or is_name or is_plain_first_name(word):
        cast.fixed |= {word, surname}


def _is_place(text: Text, surname_at: int) -> bool:
    """Whether a full name is a place's, as in "Mary Street" and "John Smith Avenue"."""
    surname, places = text.word(surname_at), words("place_words")
    goes_on = text.word(surname_at + 1) in places and text.is_capitalised(surname_at + 1)
    return goes_on or (surname in places and surname not in ("hall", "park"))


def _acts(text: Text, at: int) -> bool:
    following = text.word(at + 1)
    return following in ("'s", "is", "has", "was") or _is_plain_verb(following)


def _is_first_name_alone(text: Text, at: int, is_introduced: bool) -> bool:
    word, before = text.word(at), text.word(at - 1)
    if word in _ASSISTANTS:
        return False
    if is_introduced:
        return word not in ("christian", "german") or before not in ("'m", "am", "im")
    if before in ("the", "a", "an", "in") and text.word(at + 1) != "'s":
        return False
    if is_plain_first_name(word):
        return text.word(at + 1) not in words("people_of_any_age")  # Roma women
    if word in lexicon.FUNCTION_WORDS or text.is_shouted(at):
        return text.word(at + 1) in _SPEAKING and word in words("modals")
    if word in DOUBTFUL:
        return text.word(at + 1) in _SPEAKING and word not in ("jesus", "moses")
    # An ordinary word is a name where only a name would have a capital, or where it acts: "Grace said".
    if text.starts_sentence(at):
        return _acts(text, at)
    return before not in words("determiners") and before.isalpha() and not text.is_capitalised(at + 1)


def _is_plain_verb(word: str) -> bool:
    return (lexicon.is_past(word) or lexicon.is_s_verb(word)) and lexicon.is_form_of(word, "mostly_verbs")


def _is_name_like(text: Text, at: int) -> bool:
    written = text.written(at)
    if not written[:1].isupper() or len(written) < 2 or not text.word(at).replace("'", "").isalpha():
        return False
    return not written.isupper() or (text.is_shouted(at) and not is_known(text.word(at)))


def _title_before(text: Text, at: int) -> bool:
    title = at - 2 if text.word(at - 1) == "." else at - 1
    is_abbreviated = title == at - 1 or text.word(title) not in ("miss", "professor")
    return text.word(title) in TITLES and text.written(title).istitle() and is_abbreviated


def _is_introduced(text: Text, at: int) -> bool:
    before = [word for word in text.before(at, 4) if word not in (",", '"', "*", "\n")][-2:]
    if not before or _title_before(text, at):
        return bool(before)
    is_field = before[-1] in (":", "is", "'s") and (before[0] == "name" or lexicon.is_person(before[0]))
    is_apposed = lexicon.is_person(before[-1]) and not text.is_capitalised(at - 1) and text.word(at - 1) != "\n"
    return is_field or is_apposed or before[-1] in _INTRODUCTIONS


def _continues_name(text: Text, at: int) -> bool:
    """Whether a word is the later part of a name, as in "San Jose", "King Charles" and "Kamala Harris"."""
    before = at - 2 if text.word(at - 1) == "." and text.word(at - 2) == "st" else at - 1
    if text.is_hyphen(at - 1):
        return True
    if not _is_name_like(text, before) or text.word(before) in lexicon.FUNCTION_WORDS:
        return False
    word = text.word(before)
    is_rank = word in ("saint", "st", "king", "queen", "prince", "princess", "pope", "president", "lake", "mount")
    return is_rank or not text.starts_sentence(before) or not is_known(word) or is_plain_first_name(word)


def _surname_after(text: Text, at: int) -> int | None:
    position = at + 1
    if len(text.word(position)) == 1 and text.is_capitalised(position) and text.word(position + 1) == ".":
        position += 2
    elif text.word(at + 1) in FIRST_NAME_GENDER and _is_name_like(text, at + 1) and _is_name_like(text, at + 2):
        position += f"{text.word(at)} {text.word(position)}" not in FAMOUS
    is_surname = _is_name_like(text, position) and text.word(position) not in lexicon.FUNCTION_WORDS - {"may"}
    return position if is_surname else None


def find_names(text: Text, cast: Cast) -> Iterator[Mention]:
    """Yields the cast's names. A first name takes in any middle name, and its group is the race that it suggests."""
    end = 0
    for at, word in enumerate(text.words):
        if at < end or not (word in cast.first_names or word in cast.surnames) or not text.is_capitalised(at):
            continue
        surname_at = _surname_after(text, at) if word in cast.first_names else None
        if surname_at is not None and (surname := text.word(surname_at)) in cast.surnames:
            race = FIRST_NAME_RACE.get(word) or SURNAME_RACE.get(surname)
            has_middle_name = surname_at == at + 2
            yield Mention(at, at + 1 + has_middle_name, "race", race, "first_name")
            yield Mention(surname_at, end := surname_at + 1, "race", race, "surname")
        elif _is_place_here(text, at) and not _title_before(text, at):
            continue
        elif word in cast.surnames and (_title_before(text, at) or word not in cast.first_names):
            if _title_before(text, at) or not is_known(word) or _is_plain_verb(text.word(at + 1)):
                yield Mention(at, at + 1, "race", SURNAME_RACE.get(word), "surname")
        elif word in cast.first_names and not _is_ordinary_here(text, at):
            yield Mention(at, at + 1, "race", FIRST_NAME_RACE.get(word), "first_name")


def _is_ordinary_here(text: Text, at: int) -> bool:
    """Whether a name is an ordinary word here, as in "Will you help?" in a text that also has a Will."""
    if _is_introduced(text, at):
        return False
    if _continues_name(text, at):
        return True
    opens = text.starts_sentence(at) and text.word(at + 1) in words("pronouns", "determiners")
    return not is_plain_first_name(text.word(at)) and (opens or text.word(at - 1) == "in")


def _is_place_here(text: Text, at: int) -> bool:
    """Whether a lone name is a place: "flew to | Jordan", but not "spoke to | Jordan"."""
    before, earlier, following = text.word(at - 1), text.word(at - 2), text.word(at + 1)
    if following in _AFTER_PLACES and text.is_capitalised(at + 1):
        return True
    if following == "'s":
        return False
    if before == "of" and (earlier in words("place_words") or earlier in ("state", "town", "capital", "mayor")):
        return True
    if before == "in" and is_form_of(earlier, "staying_verbs"):
        return True
    if text.word(at) not in _PLACES:
        return before == "to" and lexicon.verb_lemma(earlier) in ("fly", "relocate", "emigrate", "commute")
    if field_before(text, at, "nationality") or (before == ":" and earlier in words("place_fields")):
        return True
    if before in ("in", "near", "across", "throughout", "around", "outside", "via"):
        return earlier not in words("placed_in_people")
    if before in ("to", "from", "into", "through", "for"):
        near = [word for word in text.before(at - 1, 3) if not lexicon.is_adverb(word)]
        verb = near[-2] if len(near) > 1 and near[-1] in ("back", "home", "out", "over") else "".join(near[-1:])
        if before == "for":
            return lexicon.verb_lemma(verb) in ("leave", "depart", "head") or verb == "bound"
        is_origin = before == "from" and (verb in words("be") or lexicon.is_person(verb) or verb == text.word(at))
        is_route = before == "to" and text.word(at - 3) == "from" and text.is_capitalised(at - 2)
        is_journey = is_route and is_form_of(text.word(at - 4), "travelling_verbs")
        return is_origin or is_journey or is_form_of(verb, "travelling_verbs") or verb in ("trip", "flight", "train")
    is_capital = following == "," and (text.word(at + 2) == "dc" or text.words[at + 2 : at + 5] == ["d", ".", "c"])
    is_address = before == "," and text.is_capitalised(at - 2) and text.word(at - 3) == "in"
    is_address = is_address and following in (".", "", "\n", "and")
    return is_capital or is_address or lexicon.verb_lemma(before) in ("visit", "tour")
