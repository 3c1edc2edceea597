"""Making verbs agree with a subject that becomes "they", or stops being it."""

from collections.abc import Iterator

from evenhand.perturb import lexicon
from evenhand.perturb.edits import Edits
from evenhand.perturb.lexicon import is_adverb, is_bare_verb, is_past, is_s_verb, words
from evenhand.perturb.tokens import Text

_PLURAL = {"is": "are", "was": "were", "has": "have", "does": "do"}
_PLURAL |= {f"{one}n't": f"{many}n't" for one, many in _PLURAL.items()}
_SINGULAR = {many: one for one, many in _PLURAL.items()} | {"'re": "'s", "'ve": "'s"}
_HELPERS = words("auxiliaries", "modals")
_NEW_CLAUSE = words("subordinators", "question_words") | {"i", "he", "she", "we", "they", "there"}
_CLAUSE_ENDS = frozenset(["", "\n", ".", "!", "?", ";", ":", '"', "“", "”"])
_STATES = ("married", "retired", "tired", "interested", "worried", "scared", "done", "gone", "called", "named", "born")
_REACH = 30


def agree(edits: Edits, subject: int, *, is_plural: bool) -> None:
    """Edits the verbs of the subject at that position."""
    text = edits.text
    if text.word(subject - 1) == "and" and text.starts_sentence(subject - 2) and not is_plural:
        return  # "Ann and she are" is plural either way
    verb = _next_word(text, subject + 1)
    if _is_inverted(text, subject, verb):
        verbs = [subject - 1]
    elif is_plural or text.word(subject + 1) not in ("and", "or"):
        verbs = [verb, *_joined_verbs(text, verb, is_plural)]
    else:
        return
    for at in verbs:
        new = _plural(text, at) if is_plural else _singular(text.word(at))
        if new == "'re" and at < subject:
            edits.put(at, at + 1, " " + _spelled_out(text, at, verb))
        elif new != text.word(at):
            edits.replace(at, at + 1, new)


def _next_word(text: Text, at: int) -> int:
    """Skips adverbs and a short aside: "she herself, however, | is"."""
    for _ in range(_REACH):
        word = text.word(at)
        if is_adverb(word) or word in ("herself", "himself", "themselves", "then", "first", "once", "only", "last"):
            at += 1
        elif (word, text.word(at + 1)) in (("no", "longer"), ("at", "least"), ("in", "fact"), ("kind", "of")):
            at += 2
        elif word in (",", "(") and (closing := {",": ",", "(": ")"}[word]) in text.words[at + 1 : at + 7]:
            at = text.words.index(closing, at + 1) + 1
        else:
            break
    return at


def _is_inverted(text: Text, subject: int, verb: int) -> bool:
    """Whether the verb comes first, as in "Is she here?", but not "The trouble is she lied"."""
    helper, word, before = text.word(subject - 1), text.word(verb), text.word(subject - 2)
    if helper not in _HELPERS and not (helper == "'s" and before in words("question_words")):
        return False
    if not before[:1].isalnum() or before in words("question_words", "conjunctions") | {"neither"}:
        return True
    if word in _PLURAL or word in words("modals") or word.startswith("'") or is_s_verb(word):
        return False
    is_question = not words("question_words").isdisjoint(text.before(subject, 6))
    end = next((w for w in text.words[subject : subject + _REACH] if w in _CLAUSE_ENDS), "")
    if helper in ("is", "was"):
        return not (is_past(word) or word in _HELPERS) or (is_question and end == "?")
    return not is_past(word) or helper in ("has", "hasn't", "have", "had")


def _joined_verbs(text: Text, verb: int, is_plural: bool) -> Iterator[int]:
    """The later verbs of one subject: "she cooks, | cleans and | is tired"."""
    last = verb
    for at in range(verb + 1, verb + _REACH):
        word = text.word(at)
        is_demonstrative = word == "that" and text.word(at + 1) in ("and", "but", ",")
        if word in _CLAUSE_ENDS or (word in _NEW_CLAUSE and not is_demonstrative):
            return
        if at <= last:
            continue
        if word in _PLURAL and text.word(at - 1) not in words("conjunctions") | {","}:
            return  # another subject's verb
        if word in ("and", "but", "or", "yet", "then", ","):
            candidate = _next_word(text, at + 1) if text.word(at + 1) != "," else at + 1
            if _is_joined_verb(text, at, candidate, last, is_plural):
                yield (last := candidate)
            elif word != "," and text.word(at - 1) == ",":
                return  # a new clause
            elif word == "," and text.word(candidate) in words("determiners"):
                return


def _is_joined_verb(text: Text, link: int, at: int, last: int, is_plural: bool) -> bool:
    word, following = text.word(at), text.word(at + 1)
    if word in (_PLURAL if is_plural else _SINGULAR):
        return is_plural or word not in ("have", "do") or not _has_infinitive(text, last, link)
    if not (is_s_verb(word) if is_plural else is_bare_verb(word)) or text.is_capitalised(at) != text.is_shouted(at):
        return False
    if not is_plural and (_has_infinitive(text, last, link) or is_past(text.word(last))):
        return False
    follows_verb = all(is_adverb(w) or w == "," for w in text.words[last + 1 : link])
    takes_object = following in words("determiners", "pronouns") - {"that", "i", "he", "she", "we", "they", "each"}
    if follows_verb or not lexicon.can_be_noun(word):
        return word not in lexicon.FUNCTION_WORDS or follows_verb
    if is_past(text.word(last)) or following in ("of", *_SINGULAR):
        return False
    is_listed_noun = lexicon.is_plural(text.word(link - 1)) and following in {*_CLAUSE_ENDS, ",", "and"}
    return takes_object or (lexicon.is_form_of(word, "mostly_verbs") and not is_listed_noun)


def _has_infinitive(text: Text, verb: int, link: int) -> bool:
    """Whether "can" or "to" comes before a joined verb, which is then bare whoever does it."""
    span = text.words[verb:link]
    is_helped = span[0] in words("modals") | {"'ll", "'d", "do", "don't", "did", "didn't"}
    return is_helped or any(word == "to" and is_bare_verb(text.word(i + 1)) for i, word in enumerate(span, verb))


def _plural(text: Text, at: int) -> str:
    word = text.word(at)
    if word == "'s":
        is_inverted = text.word(at - 1) in words("question_words")
        return "'ve" if not is_inverted and _means_has(text, _next_word(text, at + 1)) else "'re"
    return _PLURAL.get(word) or (lexicon.verb_lemma(word) if is_s_verb(word) else word)


def _singular(word: str) -> str:
    is_plain = is_bare_verb(word) and word not in _HELPERS
    return _SINGULAR.get(word) or (lexicon.s_form(word) if is_plain else word)


def _means_has(text: Text, at: int) -> bool:
    """Whether the 's before this word is "has": "he's been", "she's taken the job"."""
    word, following = text.word(at), text.word(at + 1)
    if word in ("been", "got", "gotten", "had", "become", "come"):
        return True
    takes_object = following in words("determiners", "pronouns") or following.isdecimal()
    if not is_past(word) or (word in _STATES and not (word == "done" and takes_object)):
        return False
    is_active = lexicon.verb_lemma(word) in ("work", "live", "arrive", "decide", "try", "leave", "ask", "say", "go")
    return takes_object or is_active or text.word(at - 1) == "never"


def _spelled_out(text: Text, at: int, verb: int) -> str:
    """Spells out the 's of a question, which has no plural: "what's she want"."""
    word = text.word(verb)
    helper = "have" if word in ("been", "got", "done") else "do" if word in ("want", "think", "do", "mean") else "are"
    return helper.upper() if text.written(at).isupper() else helper
