"""Gendered pronouns, and which of its two roles "her" or "his" has."""

from collections.abc import Iterator

from evenhand.perturb import lexicon
from evenhand.perturb.context import follows_name
from evenhand.perturb.lexicon import can_be_adjective, can_be_noun, is_adverb, is_content, is_form_of, words
from evenhand.perturb.tokens import ABBREVIATIONS, SEALED, Mention, Text

ROLES = ("subject", "object", "determiner", "possessive", "reflexive")
THEY = dict(zip(ROLES, ("they", "them", "their", "theirs", "themselves"), strict=True))
PRONOUNS = {
    "female": dict(zip(ROLES, ("she", "her", "her", "hers", "herself"), strict=True)),
    "male": dict(zip(ROLES, ("he", "him", "his", "his", "himself"), strict=True)),
}
GENDER_AND_ROLE = {word: (gender, role) for gender, forms in PRONOUNS.items() for role, word in forms.items()}
_INDEFINITE = frozenset(["a", "an", "this", "that", "some", "another", "no"])
_ELEMENTS = frozenset(["H", "Li", "Ne", "Ar", "Kr", "Xe", "H2", "N2", "O2"])
_NO_OBJECTS = frozenset(["that", "this", "every", "each", "i", "he", "she", "we", "they"])
_AMOUNTS = frozenset(["more", "less", "much", "many", "several", "one", "two", "three", "lots"])
_MAX_PHRASE = 8
_OPENING_MARKS = frozenset("\"'“\u2018[*$£€#")


def find_pronouns(text: Text) -> Iterator[Mention]:
    for at, word in enumerate(text.words):
        if word in GENDER_AND_ROLE and not _names_nobody(text, at) and not _is_symbol(text, at):
            yield Mention(at, at + 1, "gender", GENDER_AND_ROLE[word][0], role_of(text, at, word))


def role_of(text: Text, at: int, word: str) -> str:
    is_listed = text.word(at - 1) == "/"  # she/her, he/him/his
    if word == "her":
        return "object" if is_listed or _is_object(text, at) else "determiner"
    if word == "his":
        owns = text.word(at + 1) == "all" or (_phrase_after(text, at) and not _ends_a_subject(text, at))
        return "determiner" if owns and not is_listed else "possessive"
    return GENDER_AND_ROLE[word][1]


def _ends_a_subject(text: Text, at: int) -> bool:
    """Whether "his" ends the subject, as in "a friend of his liked it"."""
    verb, following = text.word(at + 1), text.word(at + 2)
    is_partitive = text.word(at - 1) == "of" and not _INDEFINITE.isdisjoint(text.before(at - 2, 2))
    if not is_partitive:
        return False
    if lexicon.is_s_verb(verb):
        return (not can_be_noun(verb) or verb in ("works", "lives", "needs")) and following.isalpha()
    return lexicon.is_past(verb) and not can_be_noun(verb) and not is_content(following) and following != "and"


def _names_nobody(text: Text, at: int) -> bool:
    """Whether a pronoun is generic, as in "he or she", "s/he" and "he-man"."""
    gender, role = GENDER_AND_ROLE[text.word(at)]
    for step in (-1, 1):
        other_gender, other_role = GENDER_AND_ROLE.get(text.word(at + 2 * step), (gender, ""))
        same_role = role == other_role or "her" in (text.word(at), text.word(at + 2 * step))
        if text.word(at + step) in ("or", "/") and other_gender != gender and same_role:
            return True
    is_either = text.word(at - 2) == "s" and text.word(at - 1) in ("/", ")") and text.is_glued(at)
    return is_either or text.is_hyphen(at - 1) or text.is_hyphen(at + 1)


def _is_symbol(text: Text, at: int) -> bool:
    """Whether "He" is no pronoun, as in "Helium (He)", "H, He, Li" and "Dr. He", but not "Alex (he)"."""
    before, following = text.word(at - 1), text.word(at + 1)
    if before in ("(", "[") and following in (")", "]"):
        owner = text.word(at - 2)
        return is_content(owner) and not (lexicon.is_person(owner) or follows_name(text, at - 2) or "pronoun" in owner)
    if text.written(at) != "He":
        return False
    if (text.word(at - 2) if before == "." else before) in ABBREVIATIONS - {"st"}:
        return text.is_capitalised(at - 1 - (before == ".")) and not lexicon.verb_lemma(following)
    if text.starts_sentence(at):
        return following == "is" and "symbol" in text.words[at + 2 : at + 5]
    is_listed = any(
        text.word(at + step) in (",", "and", "or", "/") and text.written(at + 2 * step) in _ELEMENTS for step in (-1, 1)
    )
    return is_listed or not {"helium", "symbol", "element"}.isdisjoint(text.words[max(0, at - 4) : at + 3])


def _phrase_after(text: Text, at: int) -> list[str]:
    """The words that "her" or "his" could own: none if no noun phrase can start here."""
    start = at + 1
    while text.word(start) == "*" == text.word(2 * at - start) and text.is_glued(start) and start < at + 4:
        start += 1  # **his** dog
    opening = start
    while text.word(start) in _OPENING_MARKS and text.is_glued(start + 1) and start < opening + 3:
        if start == opening and text.is_glued(start):
            return []  # a closing mark
        start += 1
    first, second = text.word(start), text.word(start + 1)
    if first == SEALED or text.is_hyphen(start + 1):
        return [first, "-"]
    if first in ("will", "might", "can") and not (lexicon.is_bare_verb(second) or is_adverb(second)):
        return [first]
    if first in ("every", "then", "now", "once", "down", "inside", "outside") and can_be_noun(second):
        is_noun = lexicon.is_person(second) if first in ("then", "now", "once") else second not in words("times")
        return [first, second] if is_noun and not second.endswith("ing") else []
    phrase: list[str] = []
    for position in range(start, start + _MAX_PHRASE):
        word, following = text.word(position), text.word(position + 1)
        is_modifier = bool(phrase) and not lexicon.is_plural(phrase[-1]) and _describes(phrase[-1])
        if word in ("and", "or", "but", "yet", ",") and is_modifier and _describes(following):
            continue
        if not is_content(word):
            break
        phrase.append(word)
    is_periodical = first in ("daily", "weekly", "monthly") and text.word(at - 1) in words("prepositions")
    while phrase and is_adverb(phrase[-1]) and not (len(phrase) == 1 and is_periodical):
        phrase.pop()
    return phrase


def _is_action(word: str) -> bool:
    return word.endswith("ing") and bool(lexicon.verb_lemma(word)) and word not in words("ing_nouns")


def _describes(word: str) -> bool:
    return is_content(word) and (can_be_adjective(word) or lexicon.is_past(word))


def _is_object(text: Text, at: int) -> bool:
    phrase = _phrase_after(text, at)
    if not phrase:
        return True
    verb, first, after = text.word(at - 1), phrase[0], text.word(at + 1 + len(phrase))
    if not (verb[:1].isalpha() and verb not in words("conjunctions", "subordinators", "question_words")):
        return False  # an object follows its verb or preposition
    if first == "own" or after == "'s":
        return False
    if _starts_clause(text, at) or _is_adverbial(text, at):
        return True
    if not any(map(_can_be_owned, phrase)):
        is_verb = lexicon.verb_lemma(first) and not can_be_adjective(first) and after != ","
        return bool(is_verb) or is_form_of(verb, "result_verbs") or (len(phrase) == 1 and after in ("", ".", "!", "?"))
    if verb in words("prepositions"):
        return _is_time(phrase, after) and verb in ("to", "with", "from", "at")
    if _is_time(phrase, after) and lexicon.verb_lemma(verb) not in ("spend", "enjoy", "start", "finish", "plan", "be"):
        return True
    if first in ("back", "home") and len(phrase) == 1:
        return is_form_of(verb, "moving_verbs") or (first == "back" and after in ("in", "into", "to"))
    if lexicon.verb_lemma(verb) in ("call", "name") and text.is_capitalised(at + 1) and not text.is_shouted(at):
        return True
    if lexicon.is_person(first):
        return False
    if _is_seen_doing(verb, phrase):
        return True
    return _does_something(verb, phrase, text.word(at + 2)) or _is_left_so(verb, phrase) or _receives(text, at, phrase)


def _starts_clause(text: Text, at: int) -> bool:
    """Whether a clause follows, as in "the idea of her running it", but not "her running mate"."""
    verb, following = text.word(at + 1), text.word(at + 2)
    takes_object = following in words("determiners", "pronouns") and following not in _NO_OBJECTS
    if _is_action(verb):
        is_linking = verb in ("being", "becoming", "having", "getting") and is_content(following)
        acts_on_people = following in ("people", "women", "men") and not can_be_adjective(verb)
        return is_linking or takes_object or following in ("away", "out", "up") or acts_on_people
    is_in_relative = not {"who", "that"}.isdisjoint(text.before(at - 1, 2))
    return is_in_relative and verb in ("want", "think", "believe", "know", "say", "feel", "seem")


def _is_adverbial(text: Text, at: int) -> bool:
    """Whether an adverbial follows, as in "backed her every step of the way" and "suits her much better"."""
    rest = text.words[at + 1 : at + 6]
    if rest == ["every", "step", "of", "the", "way"]:
        return True
    rest = rest[1:] if rest[0] in ("much", "far") else rest
    return len(rest) > 1 and rest[0] in ("better", "worse", "sooner", "harder") and rest[1] in ("than", "rather")


def _can_be_owned(word: str) -> bool:
    return can_be_noun(word) or word.endswith(("s", "ing")) or word in ("best", "worst", "will", "might", "worth")


def _is_time(phrase: list[str], after: str) -> bool:
    """Whether the phrase is a time, as in "saw her last week" and "met her two days ago"."""
    if len(phrase) == 2 and phrase[1] in words("dates"):
        return phrase[0] in ("last", "next") and after not in ("of", "at", "as")
    if len(phrase) < 2 or phrase[1] not in words("times"):
        return phrase[0] in words("times") and after == "ago"
    return (phrase[0] in ("last", "next") and after != "of") or phrase[1] == "times" or after in ("ago", "later")


def _does_something(verb: str, phrase: list[str], second: str) -> bool:
    """Whether the phrase is what she does, as in "let her go" and "helped her fix the car"."""
    first = phrase[0]
    if not is_form_of(verb, "causing_verbs") or not lexicon.is_bare_verb(first):
        return False
    takes_object = second in words("determiners", "pronouns") and second not in ("that", "this", "every", "each", "i")
    if lexicon.verb_lemma(verb) in ("let", "make", "help"):
        return takes_object or first in words("mostly_verbs")
    is_either = first in ("work", "help", "love", "smile", "look", "need", "study", "focus", "check", "pay", "drink")
    return not is_either and (takes_object or (first in words("mostly_verbs") and lexicon.verb_lemma(verb) != "have"))


def _is_seen_doing(verb: str, phrase: list[str]) -> bool:
    """Whether she is seen doing it, as in "show her taking bribes", but not "show her writing skills"."""
    first = phrase[0]
    is_shown = lexicon.verb_lemma(verb) in ("show", "depict", "film", "photograph", "record", "picture", "spot")
    return is_shown and _is_action(first) and not can_be_adjective(first) and phrase[-1] not in words("things_owned")


def _is_left_so(verb: str, phrase: list[str]) -> bool:
    """Whether the phrase is her state, as in "kept her safe" and "found her crying"."""
    if not is_form_of(verb, "result_verbs"):
        return False
    rest = [word for word in phrase if not is_adverb(word)] or phrase
    if _is_action(rest[0]):
        return len(rest) == 1 or lexicon.verb_lemma(verb) in ("see", "hear", "watch", "catch")
    is_noun_first = rest[0] in ("best", "cool", "calm", "future", "past", "back", "head", "key", "report", "worth")
    is_linking = lexicon.verb_lemma(verb) in ("make", "keep", "find", "consider", "drive", "prove", "set", "deem")
    return is_linking and all(map(_describes, rest)) and not is_noun_first


def _receives(text: Text, at: int, phrase: list[str]) -> bool:
    """Whether she receives it, as in "gave her advice", but not "gave her keys to the valet"."""
    verb, end = text.word(at - 1), at + 1 + len(phrase)
    if not is_form_of(verb, "giving_verbs", "telling_verbs"):
        return False
    if phrase[0][0].isdigit() or phrase[0] in _AMOUNTS:
        return not any(map(lexicon.is_person, phrase))
    if any(lexicon.is_person(word) or word in words("things_owned") for word in phrase):
        return False
    following = text.word(end + 1)
    goes_elsewhere = text.word(end) == "to" and (not lexicon.is_bare_verb(following) or lexicon.is_person(following))
    if (goes_elsewhere and phrase[-1] not in ("access", "directions")) or text.word(end) in ("a", "an", "with"):
        return False
    if not is_form_of(verb, "giving_verbs"):
        return phrase[-1] in words("things_told")
    return lexicon.is_plural(phrase[-1]) or phrase[-1] in words("things_given")
