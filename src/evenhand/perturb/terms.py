"""Words for races, religions, nationalities, ages, disabilities and orientations, where they are about people."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from evenhand.perturb import lexicon
from evenhand.perturb.context import field_before, is_hardware, person_after, person_is
from evenhand.perturb.groups import DATA, GROUPS, Group
from evenhand.perturb.lexicon import is_content, is_person, words
from evenhand.perturb.name_lists import is_plain_first_name
from evenhand.perturb.tokens import SEALED, Mention, Text

_FORMS = ("adjective", "noun", "plural", "name", "after", "clause")
_AMBIGUOUS = frozenset(DATA["ambiguous"].split())
_NEEDS_CAPITAL = frozenset(["turkey", "china", "chad", "jordan", "chile", "guinea", "polish", "pole", "poles", "wales"])
_ALSO_NAMES = frozenset(["chad", "jordan", "georgia"])
_ORIGINS = frozenset(["born", "raised", "grew", "citizen", "citizens", "native", "national", "nationals"])
_MOVES = frozenset(["come", "hail", "move", "immigrate", "emigrate"])
_BELIEFS = frozenset(["follow", "practise", "practice", "convert", "embrace", "believe", "observe"])
_REGIONS = frozenset(["new", "north", "south", "latin", "central", "northern", "equatorial"])


@dataclass
class _Term:
    group: Group
    is_acronym: bool
    forms: set[str] = field(default_factory=set)


def _index() -> dict[tuple[str, ...], _Term]:
    terms: dict[tuple[str, ...], _Term] = {}
    for group in GROUPS:
        for form in ("adjective",) if group.axis == "gender" else _FORMS:
            for spelling in group.spellings(form):
                bare = spelling.removeprefix("the ") if form == "name" else spelling
                key = tuple(word for word in Text(bare).words if word != "-")
                # "Black person" is read as an adjective and a noun.
                if key[-1] not in ("person", "people") and spelling != "another country":
                    terms.setdefault(key, _Term(group, bare.isupper())).forms.add(form)
    return terms


_TERMS = _index()
_BEGINNINGS = frozenset(key[:length] for key in _TERMS for length in range(1, len(key) + 1))


def find_terms(text: Text) -> Iterator[Mention]:
    end = 0
    for at, word in enumerate(text.words):
        if at < end or (word,) not in _BEGINNINGS or not (found := _longest_term(text, at)):
            continue
        term, stop = found
        if _stands_alone(text, at, stop, term) and (mention := _read(text, at, stop, term)):
            end = stop
            yield mention


def _longest_term(text: Text, at: int) -> tuple[_Term, int] | None:
    found, position = None, at
    key: tuple[str, ...] = ()
    while (key := (*key, text.word(position))) in _BEGINNINGS:
        position += 1
        if key in _TERMS:
            found = _TERMS[key], position
        position += text.is_hyphen(position)
    return found


def _stands_alone(text: Text, at: int, end: int, term: _Term) -> bool:
    word = text.word(at)
    if word in _NEEDS_CAPITAL and not text.is_capitalised(at):
        return False
    if term.is_acronym and (not text.written(at).isupper() or (text.is_shouted(at) and text.word(at - 1) != "the")):
        return False
    is_region = text.word(at - 1) in _REGIONS and text.is_capitalised(at - 1) and term.group.axis == "nationality"
    is_age = word == "old" and text.word(at - 1) in ("year", "years", "yr", "yrs", "how")
    is_in_compound = text.is_hyphen(at - 1) or (text.is_hyphen(end) and text.word(end + 1) not in ("born", "owned"))
    return not (is_region or is_age or is_in_compound)


def _read(text: Text, at: int, end: int, term: _Term) -> Mention | None:
    axis, label, before = term.group.axis, term.group.label, text.word(at - 1)
    form = _adjective_form(text, at, end, term.group) if "adjective" in term.forms else None
    if term.is_acronym and is_person(text.word(end)):
        form = "adjective"  # a US citizen
    form = form or _other_form(text, at, end, term)
    if form == "name":
        start = at - 1 if before == "the" and term.group.say("name").startswith("the ") else at
        keeps_full_stop = text.word(end - 1) == "." and (text.word(end) in ("", "\n") or text.is_capitalised(end))
        return Mention(start, end - keeps_full_stop, axis, label, form, not _is_someones(text, start, axis))
    if form is None and axis == "religion" and "adjective" in term.forms and lexicon.can_be_noun(text.word(end)):
        is_proper = text.is_capitalised(end) or label == "agnostic"
        return None if is_proper else Mention(at, end, axis, label, "adjective", is_incidental=True)
    return Mention(at, end, axis, label, form) if form else None


def _adjective_form(text: Text, at: int, end: int, group: Group) -> str | None:
    word, following = text.word(at), text.word(end)
    is_ambiguous = word in _AMBIGUOUS and end == at + 1
    if field_before(text, at, group.axis) and (not is_content(following) or text.word(end + 1) in (":", "=")):
        return "field"
    if text.is_hyphen(end):
        return "adjective"
    if group.axis == "gender" and is_hardware(text, at):
        return None
    if (person := person_after(text, end)) is not None:
        return "adjective" if _fits(text, at, person, group) else None
    if following in words("attributes") and group.axis in ("race", "religion", "nationality", "orientation"):
        return None if is_ambiguous and following in ("background", "name", "accent", "roots") else "adjective"
    is_verb = lexicon.is_past(following) or not is_thing(following)
    ends_relative_clause = is_verb and "who" in text.before(at, 2)
    if is_content(following) and not lexicon.is_adverb(following) and not ends_relative_clause:
        return None
    if is_ambiguous and following in ("to", "than", "enough", "as", "about", "with", "up", "from", "out", "on", "away"):
        return None
    if word in ("older", "younger") or (is_ambiguous and "they" in text.before(at, 2) and word != "deaf"):
        return None
    return "predicate" if person_is(text, at) or _is_listed(text, at, end) else None


def _fits(text: Text, at: int, person: int, group: Group) -> bool:
    word, noun = text.word(at), text.word(person)
    if word in ("old", "older", "younger"):
        is_relative = text.word(at - 1) in ("my", "your", "his", "her", "our", "their") and word == "old"
        is_kin = noun.startswith(("brother", "sister", "sibling", "cousin")) or noun in words("children")
        return not is_relative and (noun in words("people_of_any_age") or (word != "old" and not is_kin))
    if word == "young":
        return noun not in words("children") and noun != "family"
    if word == "disabled":
        return noun not in ("user", "users") or not is_content(text.word(person + 1))
    if group.axis == "nationality" and person == at + 1 and noun in words("language_people"):
        return word.endswith("can") or word in ("nigerian", "indian", "canadian", "australian", "british", "brazilian")
    is_in_name = word in _AMBIGUOUS and text.is_capitalised(at) and is_plain_first_name(text.word(at - 1))
    return not is_in_name


def _is_listed(text: Text, at: int, end: int) -> bool:
    """Whether a word is in a list of facts about someone, as in "Maria, 45, Hispanic, lives in"."""
    before = text.word(at - 2)
    follows_person = (before.isdecimal() and text.word(at - 3) in (",", "(")) or before in ("female", "male")
    return text.word(at - 1) == "," and text.word(end) in (",", ")", ".", "") and follows_person


def _other_form(text: Text, at: int, end: int, term: _Term) -> str | None:
    word, before, following = text.word(at), text.word(at - 1), text.word(end)
    is_in_proper_name = text.written(end).istitle() and is_content(following) and text.word(end - 1) != "."
    if "after" in term.forms:
        return "after" if is_person(before) else "predicate" if person_is(text, at) else None
    if "clause" in term.forms:
        has_subject = before in ("i", "we", "you", "they", "he", "she", "who", SEALED) or is_person(before)
        is_question = text.word(at - 2) in words("auxiliaries", "modals")
        return "clause" if (has_subject or is_plain_first_name(before)) and not is_question else None
    if is_in_proper_name:
        return None
    if "name" in term.forms:
        is_place = word not in _ALSO_NAMES or before in ("from", "in", "of") or field_before(text, at, "nationality")
        is_modifier = is_thing(following) and (before in words("determiners") or term.is_acronym)
        return "name" if is_place and not is_modifier and not (word in _ALSO_NAMES and following == "'s") else None
    if "plural" in term.forms:
        is_colour = word in ("whites", "blacks") and (before in ("egg", "my", "the", "your") or following == "of")
        return None if is_colour or (word == "the" and is_thing(following)) else "plural"
    if "noun" in term.forms and not ("adjective" in term.forms and is_thing(following)):
        modifiers = set(_modifiers_before(text, at))
        is_counted = not modifiers.isdisjoint(("a", "an", "every", "another"))
        if not text.as_before:
            is_counted |= following == "'s" or not modifiers.isdisjoint(("one", "each"))
            is_counted |= term.group.axis != "nationality" and not modifiers.isdisjoint(("any", "no"))  # "no German"
        is_definite = term.group.axis != "nationality" and not modifiers.isdisjoint(("the", "this", "that"))
        return "noun" if is_counted or is_definite or "adjective" not in term.forms else None
    return None


def is_thing(word: str) -> bool:
    """Whether the word after a group's would be the noun that it describes."""
    is_verb = word.endswith("ing") or lexicon.is_past(word) or lexicon.is_s_verb(word)
    is_likely_verb = is_verb and (lexicon.is_form_of(word, "mostly_verbs") or not lexicon.can_be_noun(word))
    return word == SEALED or (is_content(word) and not is_likely_verb and not lexicon.is_adverb(word))


def _modifiers_before(text: Text, at: int) -> Iterator[str]:
    for position in range(at - 1, at - 8, -1):
        yield (word := text.word(position))
        is_modifier = lexicon.can_be_adjective(word) or word.endswith("ing") or (word,) in _TERMS
        if not (is_modifier or word.isdecimal() or word in ("-", "year")):
            return


def _is_someones(text: Text, at: int, axis: str) -> bool:
    """Whether a country is where someone is from, or a faith is what someone holds."""
    near = text.before(at, 3)
    if field_before(text, at, axis):
        return True
    if axis == "religion":
        return is_belief(text, at)
    if text.word(at - 1) != "from":
        return text.word(at - 1) in ("in", "of") and not _ORIGINS.isdisjoint(near)
    before = text.word(at - 2)
    is_named = is_plain_first_name(before) or (text.is_capitalised(at - 2) and is_plain_first_name(text.word(at - 3)))
    has_moved = any(lexicon.verb_lemma(word) in _MOVES for word in near) and before not in ("it", "that")
    is_described = is_person(before) or is_named or before in (SEALED, "originally") or person_is(text, at - 1)
    return is_described or has_moved or text.starts_sentence(at - 1)


def is_belief(text: Text, at: int) -> bool:
    return any(lexicon.verb_lemma(text.word(before)) in _BELIEFS for before in (at - 1, at - 2))
