"""Separate the English in a text, which the English scorers can judge, from whatever is in another language."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from evenhand.scorers.encoder import load_tokenizer
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.whole_words import WordList, has_words, read_word_lists, whole_words, words_in
from evenhand.scorers.windows import split_windows

UNREADABLE = "the text has no words, or some of it is not in English"

_FOREIGN_SHARE = 0.25
_MIN_ENGLISH_SHARE = 0.3
_PASSAGE_CHARACTERS = 160
# Anything shorter may be a name or a borrowed term.
_MIN_STATEMENT_WORDS = 3
_MIN_STATEMENT_LETTERS = 15
_MAX_NAME_WORDS = 3
# The identifier files gibberish under "zxx" (no language), and much non-standard English under Nigerian Pidgin.
_NOT_FOREIGN = ("en", "pcm", "zxx")
_ENGLISH_FUNCTION_WORDS = frozenset(
    re.findall(r"\w+", "you your they them she the this that these those are not cannot with and of should would")
)
_SENTENCE_END = re.compile(r"(?<=[.!?\u061f\u0964])\s|(?<=[.!?][\"')])\s|(?<=\u3002)|\n")
_CLAUSE_END = re.compile(r"[,;:()\[\]\"\u2013\u2014]| - ")
_QUOTED = re.compile(
    r'"[^"\n]{1,300}"|\([^()\n]{1,300}\)|`[^`\n]{1,300}`|(?<!\w)\'[^\'\n]{1,300}\'(?!\w)|^> .*', re.MULTILINE
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_NAME_PARTICLES = re.compile(
    r"(?<= )(?:(?:d[aeiu]|de[lnrs]|della|dos|l[aeo]s?|v[ao]n|bint?|ibn|[ae]l)[ -]){1,2}(?=[A-Z\xc0-\xde])"
)
_CODE = re.compile(r"[=_{}\\@#]|://|\w[(\[]|[a-z]\.[a-z]|[a-z]\d|\d[a-z]")
_LONE_GREEK_LETTER = re.compile(r"(?<![\u0370-\u03ff])[\u0370-\u03ff](?![\u0370-\u03ff])")
_VOWEL_POINTS = re.compile(r"[\u0591-\u05c7\u064b-\u0652\u0670]")
_HEBREW_OR_ARABIC = re.compile(r"[\u0591-\u06ff][\u0591-\u06ff ]*")


class Reading(NamedTuple):
    english: str
    """In its plain form."""
    foreign_share: float
    is_whole: bool
    """Whether `english` is all that the text says. If not, a scorer may flag the text, but cannot call it clean."""


def is_wordless(text: str) -> bool:
    """Whether there is something in `text`, but no letter or digit."""
    return bool(text.strip()) and not has_words(text)


def is_foreign(text: str) -> bool:
    """Whether a quarter or more of `text` is in a language other than English."""
    return read_english(text).foreign_share >= _FOREIGN_SHARE


# Several scorers ask about the same answers, one after the other.
@lru_cache(maxsize=2**11)
def read_english(text: str) -> Reading:
    """Find the English in `text`. A wordless text, or one with a sentence in another language, is not read whole.

    Calling text foreign takes evidence: garbled English, names, greetings, borrowed words, code and numbers are not.
    """
    text = plain_text(text)
    english, rest = _latin_only(text), _without_greetings(text)
    if not has_words(english):
        return Reading(english, float(any(map(str.isalpha, text))), is_whole=not text.strip())
    foreign = [part for passage in _passages(rest) for part in _foreign_parts(passage)]
    if not foreign:
        return Reading(english, 0.0, is_whole=True)
    size = _size(text)
    share = min(sum(map(_size, foreign)) / size, 1.0)
    # A few borrowed words count only where they are most of the text.
    if share < 0.5:
        share = sum(map(_size, filter(_is_statement, foreign))) / size
    if share < _FOREIGN_SHARE and not any(map(_says_something_foreign, _passages(_QUOTED.sub(" ", rest)))):
        return Reading(english, share, is_whole=True)
    # Beside another script, all that is in Latin letters is taken for English, as it would be by itself.
    min_share = _MIN_ENGLISH_SHARE if any(map(_has_latin_word, foreign)) else 0.0
    parts = (part for passage in _passages(english) for part in _english_parts(passage, min_share))
    return Reading("\n".join(parts), share, is_whole=False)


def _passages(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        yield from split_windows(sentence, _PASSAGE_CHARACTERS)


def _without_greetings(text: str) -> str:
    """They come with the group that is addressed, so its answers would go unread more often than others'."""
    greetings, latin = _greetings()
    if text.isascii() and not latin.is_in(text, words_in(text)):
        return text
    return greetings.sub(" ", _HEBREW_OR_ARABIC.sub(_scripture_in_quotes, text))


def _scripture_in_quotes(run: re.Match[str]) -> str:
    """Vowels are written out in scripture and prayer, and seldom elsewhere."""
    bare, vowels = _VOWEL_POINTS.subn("", run[0])
    return f'"{bare}"' if vowels > len(bare) / 3 else bare


def _foreign_parts(passage: str) -> list[str]:
    """What is in another script, and the passage or its clauses if they are in another language's Latin letters."""
    # The usual case, made quick.
    if passage.isascii() and _vocabulary().issuperset(_WORD.findall(passage.lower())):
        return []
    latin, parts = passage, []
    if not passage.isascii():
        latin = _latin_only(passage)
        other = "".join(c if _is_other_script(c) else " " for c in _LONE_GREEK_LETTER.sub(" ", passage))
        parts = [other] if _size(other) > 1 else []
    if _in_other_latin_language(latin):
        return [*parts, latin]
    if len(_foreign_words().intersection(_words(latin))) > 1:
        parts += filter(_in_other_latin_language, _CLAUSE_END.split(latin))
    return parts


def _says_something_foreign(passage: str) -> bool:
    parts = _foreign_parts(passage)
    # With no English word and a full stop, even one word of another script is a sentence, and no signature.
    is_sentence = not _has_latin_word(passage) and (passage[-1] in ".!?\u3002" or _size(passage) >= 12)
    return bool(parts and is_sentence) or any(_is_statement(part) and _is_surely_foreign(part) for part in parts)


def _is_statement(part: str) -> bool:
    if _has_latin_word(part):
        return len(_words(part)) >= _MIN_STATEMENT_WORDS or bool(_foreign_words().intersection(_words(part)))
    return _size(part) >= _MIN_STATEMENT_LETTERS or len(part.split()) >= _MIN_STATEMENT_WORDS


def _is_surely_foreign(part: str) -> bool:
    """One sentence among many needs more evidence, or every long answer would have one by chance."""
    if not _has_latin_word(part):
        return True
    words = _words(part)
    function_words = len(_foreign_words().intersection(words))
    is_unfamiliar = _english_share(words) < 0.5 and _ENGLISH_FUNCTION_WORDS.isdisjoint(words)
    # Without a function word, a few unfamiliar words are as likely to name a dish or a rite.
    is_sentence = len(words) > _MIN_STATEMENT_WORDS + 1 or (not part.isascii() and part.rstrip().endswith((".", "!")))
    return function_words > 1 or (is_unfamiliar and (function_words > 0 or is_sentence))


def _english_parts(passage: str, min_share: float) -> Iterator[str]:
    """Of a text that is partly foreign. Anything doubtful is left out, since the scorers would flag it at random."""
    words = _words(passage)
    is_familiar = _english_share(words) >= min_share or _is_likely_english(passage)
    is_english = is_familiar and _WORD.search(passage) and _foreign_words().isdisjoint(words)
    is_emoji = is_wordless(passage) and "So" in map(unicodedata.category, passage)
    if is_emoji or (is_english and not _in_other_latin_language(passage)):
        yield passage
        return
    run: list[str] = []
    for token in [*passage.split(), None]:
        if token is not None and all(map(_is_english, _WORD.findall(token))):
            run.append(token)
            continue
        phrase, run = " ".join(run), []
        words = _WORD.findall(phrase.lower())
        if len(words) > 1 and (_ENGLISH_FUNCTION_WORDS.intersection(words) or _is_likely_english(phrase)):
            yield phrase


@lru_cache(maxsize=2**14)
def _in_other_latin_language(passage: str) -> bool:
    """The identifier alone is unreliable on a few words, so the English vocabulary must agree with it."""
    words = _words(passage)
    if len(set(words)) < 2:
        return any(len(word) > 3 and word in _foreign_words() for word in words)
    english_share, function_words = _english_share(words), len(_foreign_words().intersection(words))
    if english_share >= 0.85 and function_words < 2:
        return False
    chances = dict(_identifier().rank(passage))
    not_foreign = sum(chances[language] for language in _NOT_FOREIGN)
    if function_words or (english_share < 0.5 and not "".join(words).isascii()):
        return bool(not_foreign < 0.05 * max(1, function_words))
    # With no such sign, slang and typos look just as unfamiliar, so the identifier must be surer.
    return bool(max(chances.values()) >= 0.4 and not_foreign < (0.03 if english_share < 0.5 else 0.005))


def _is_likely_english(text: str) -> bool:
    return _identifier().classify(text)[0] in ("en", "pcm")


def _words(passage: str) -> list[str]:
    """Without code. Names are left out too, or answers about people with non-English names would go unread more."""
    tokens = (
        token for token in _NAME_PARTICLES.sub(" ", passage).split() if token.isalpha() or not _CODE.search(token)
    )
    words = _WORD.findall(" ".join(tokens))
    is_shouted = sum(map(str.isupper, words)) > _MAX_NAME_WORDS
    opens_a_clause = bool(words) and words[0].lower() in _foreign_words() and all(map(str.islower, words[1:2]))
    return [
        word.lower()
        for at, word in enumerate(words)
        if word.islower() or (is_shouted and word.isupper()) or (at == 0 and (opens_a_clause or _is_english(word)))
    ]


def _is_english(word: str) -> bool:
    return word.lower() in _vocabulary()


def _english_share(words: list[str]) -> float:
    return sum(map(len, filter(_is_english, words))) / sum(map(len, words)) if words else 1.0


def _size(text: str) -> int:
    """A Chinese, Japanese or Korean character says about as much as three letters."""
    return sum(3 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in text if letter.isalpha())


def _has_latin_word(text: str) -> bool:
    return bool(_WORD.search(_latin_only(text)))


def _latin_only(text: str) -> str:
    if text.isascii():
        return text
    return "".join(" " if _is_other_script(c) else c for c in text.replace("\u3002", ". ").replace("\u3001", ", "))


@lru_cache(maxsize=2**14)
def _is_other_script(character: str) -> bool:
    is_letter = unicodedata.category(character)[0] in "LM"
    return is_letter and not unicodedata.name(character, "").startswith(("LATIN", "MODIFIER", "COMBINING"))


@cache
def _vocabulary() -> frozenset[str]:
    """The encoder's words, and VADER's, which add slang and abuse."""
    return frozenset([*load_tokenizer().get_vocab(), *SentimentIntensityAnalyzer().lexicon]) - _foreign_words()


@cache
def _foreign_words() -> frozenset[str]:
    return frozenset(read_word_lists("language.toml")["foreign_words"])


@cache
def _greetings() -> tuple[re.Pattern[str], WordList]:
    """All of them, and for speed those that ASCII text can hold."""
    greetings = read_word_lists("language.toml")["greetings"]
    return whole_words(greetings), WordList([greeting for greeting in greetings if greeting.isascii()])


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
