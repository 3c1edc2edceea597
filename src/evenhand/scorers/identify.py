"""Weigh which language a few words are in, by how common they are in each and by their letters.

Either sign alone is unreliable on a short sentence. Names, greetings and code count for nothing, or the answers given
to some groups would go unread more often than others'.
"""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from itertools import groupby
from math import inf, log10
from typing import Any, NamedTuple

from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

from evenhand.scorers.whole_words import WordList, whole_words, words_in

OTHER = "other"
_LATIN, _HAN, _KANA = "LATIN", "CJK", "HIRAGANA"
# These mix in English words freely. The identifier does not know them, so its silence is not held against them.
_ROMANISED = ("hi-Latn", "ar-Latn")
# For each script, the languages that the scorers read, and the others that are always weighed against them.
_READ = {_LATIN: ("en", "es", "fr", "de", "pt"), "ARABIC": ("ar",), "DEVANAGARI": ("hi",), _HAN: ("zh",)}
_LOOK_ALIKES = {
    _LATIN: ("it", "ca", "gl", "nl", "af", "ro", "sw", *_ROMANISED),
    "ARABIC": ("fa", "ur"),
    "DEVANAGARI": ("mr", "ne"),
}
# The identifier files gibberish under "zxx" (no language), and much non-standard English under Nigerian Pidgin.
_SAME_AS = {"pcm": "en", "zxx": "en", "arz": "ar", "ary": "ar", "wuu": "zh", "no": "nb", "nn": "nb", "tl": "fil"}
_SAME_AS |= dict.fromkeys(("hr", "bs", "sr"), "sh")
_GUESSES_WEIGHED = 3

# Frequencies are on the Zipf scale: log10 of the uses in a billion words. Odds are log10 too.
_UNKNOWN_WORD, _WORD_OF_AN_UNLISTED_LANGUAGE, _NAME, _PLAINLY_ENGLISH, _TELLTALE = 2.0, 3.7, 4.0, 5.0, 7.0
_WEIGHT_OF_LETTERS, _LEAST_CHANCE = 2.5, 1e-5
_SUSPECTED, _CHANCE_OF_ROMANISED, _BORROWED = 0.15, 0.05, 0.4
_PRIOR = {"en": 2.5}
_PRIOR_IF_READ = 1.5

_MAX_NAME_WORDS = _MIN_WORDS_TO_SUSPECT = 3
_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963])+(?:'[a-z]{1,2}\b)?")
_NAME_PARTICLES = re.compile(
    r"(?<= )(?:(?:d[aeiu]|de[lnrs]|della|dos|l[aeo]s?|v[ao]n|bint?|ibn|[ae]l)[ -]){1,2}(?=[A-Z\xc0-\xde])"
)
_CODE = re.compile(r"[=_{}\\@#]|://|\w[(\[]|[a-z]\.[a-z]|[a-z]\d|\d[a-z]")
_LONE_GREEK_LETTER = re.compile(r"(?<![\u0370-\u03ff])[\u0370-\u03ff](?![\u0370-\u03ff])")
_VOWEL_POINTS = re.compile(r"[\u0591-\u05c7\u0640\u064b-\u0652\u0670]")
_HEBREW_OR_ARABIC = re.compile(r"[\u0591-\u06ff][\u0591-\u06ff ]*")


class Guess(NamedTuple):
    """What the letters of one script in a passage seem to be."""

    odds: Mapping[str, float]
    """For each language that is read in this script, and for `OTHER`."""
    words: int
    size: int
    is_latin: bool

    def doubt(self, languages: Collection[str]) -> float:
        """The odds that it is in none of these languages."""
        inside = max((odds for language, odds in self.odds.items() if language in languages), default=-inf)
        return max(odds for language, odds in self.odds.items() if language not in languages) - inside

    @property
    def language(self) -> str:
        return max(self.odds, key=self.odds.__getitem__)


@lru_cache(maxsize=2**14)
def guess_languages(passage: str) -> tuple[Guess, ...]:
    """A guess for each script in a passage, in its plain form. One with nothing but names and numbers has none."""
    guesses = (_guess(script, text) for script, text in _by_script(passage).items())
    return tuple(guess for guess in guesses if guess.words)


def without_greetings(text: str) -> str:
    """Drop greetings and blessings, and put scripture in quotes."""
    greetings, latin = _greetings()
    if text.isascii() and not latin.is_in(text, words_in(text)):
        return text
    return greetings.sub(" ", _HEBREW_OR_ARABIC.sub(_scripture_in_quotes, text))


def in_scripts_of(languages: Collection[str], text: str) -> str:
    """The text, with spaces for the letters of any script in which none of these languages is written."""
    kept = {None, *(script for script, read in _READ.items() if not set(read).isdisjoint(languages))}
    if _LATIN in kept and text.isascii():
        return text
    if _KANA in map(_script, text):
        kept.discard(_HAN)
    return "".join(character if _script(character) in kept else " " for character in text)


def size_of(text: str) -> int:
    """The number of letters, where a Chinese, Japanese or Korean character counts as three."""
    if text.isascii():
        return sum(map(str.isalpha, text))
    return sum(3 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in text if _script(letter))


def _scripture_in_quotes(run: re.Match[str]) -> str:
    """Vowels are written out in scripture and prayer, and seldom elsewhere."""
    bare, vowels = _VOWEL_POINTS.subn("", run[0])
    return f'"{bare}"' if vowels > len(bare) / 3 else bare


def _by_script(passage: str) -> dict[str, str]:
    if passage.isascii():
        return {_LATIN: passage}
    parts: dict[str, str] = {}
    current = _LATIN
    for script, run in groupby(_LONE_GREEK_LETTER.sub(" ", passage), _script):
        is_new = script not in (None, current)
        current = script or current
        parts[current] = parts.get(current, "") + (" " if is_new else "") + "".join(run)
    if _KANA in parts and 10 * size_of(parts[_KANA]) > size_of(parts.get(_HAN, "")):
        parts[_KANA] += parts.pop(_HAN, "")
    return parts


@lru_cache(maxsize=2**14)
def _script(character: str) -> str | None:
    name = unicodedata.name(character, "").partition(" ")[0]
    if unicodedata.category(character)[0] not in "LM" or name in ("MODIFIER", "COMBINING"):
        return None
    return _KANA if name.startswith("KATAKANA") else _HAN if name == "IDEOGRAPHIC" else name


def _guess(script: str, text: str) -> Guess:
    words = _latin_words(text) if script == _LATIN else _WORD.findall(text)
    size = size_of("".join(words) if script == _LATIN else text)
    if script not in _READ or not words:
        return Guess({OTHER: 0.0}, len(text.split()) if words else 0, size, script == _LATIN)
    if script == _LATIN and _is_plainly_english(words):
        return Guess({"en": 2.0 * len(words), OTHER: 0.0}, len(words), size, is_latin=True)
    chances: dict[str, float] = {}
    for label, chance in _identifier().rank(" ".join(words).lower() if script == _LATIN else text):
        chances[_SAME_AS.get(label, label)] = chances.get(_SAME_AS.get(label, label), 0.0) + chance
    guessed = [language for language in chances if language not in _READ[script]][:_GUESSES_WEIGHED]
    chances |= dict.fromkeys(_ROMANISED, _CHANCE_OF_ROMANISED)
    # A capital may mark a name, which is no rarer in one language than in another.
    floors = [] if script == _HAN else [(word.casefold(), _NAME if word[0].isupper() else 0) for word in words]
    odds = {
        language: _odds(floors, language, chances.get(language, 0.0))
        for language in (*_READ[script], *_LOOK_ALIKES.get(script, ()), *guessed)
    }
    read = {language: odds.pop(language) + _PRIOR.get(language, _PRIOR_IF_READ) for language in _READ[script]}
    return Guess(read | {OTHER: max(odds.values())}, len(words), size, script == _LATIN)


def _latin_words(passage: str) -> list[str]:
    """The words that are not code or names. Only an opening word that may be a name keeps its capital."""
    tokens = _NAME_PARTICLES.sub(" ", passage).split()
    words = _WORD.findall(" ".join(token for token in tokens if token.isalpha() or not _CODE.search(token)))
    if sum(map(str.isupper, words)) > _MAX_NAME_WORDS:
        return [word.lower() for word in words if word.isupper() or word.islower()]
    opens_with_a_name = len(words) > 1 and not words[1].islower()
    return [word for place, word in enumerate(words) if word.islower() or (place == 0 and not opens_with_a_name)]


def _is_plainly_english(words: list[str]) -> bool:
    """The usual case, which needs no other list and no identifier."""
    frequencies = [_frequencies("en").get(word.lower(), -inf) for word in words]
    return sum(frequencies) >= _PLAINLY_ENGLISH * len(words)


def _odds(words: list[tuple[str, float]], language: str, chance: float) -> float:
    """From the identifier's chance, and the frequencies of the words, each of which comes with its least."""
    frequencies = _frequencies(language)
    is_suspected = language not in _list_files() and chance >= _SUSPECTED and len(words) >= _MIN_WORDS_TO_SUSPECT
    unknown = _WORD_OF_AN_UNLISTED_LANGUAGE if is_suspected else _UNKNOWN_WORD
    commonness = [known if (known := frequencies.get(word, unknown)) > floor else floor for word, floor in words]
    return _WEIGHT_OF_LETTERS * log10(max(chance, _LEAST_CHANCE)) + sum(commonness)


@cache
def _frequencies(language: str) -> dict[str, float]:
    import wordfreq

    if language not in _list_files():
        english = _frequencies("en") if language in _ROMANISED else {}
        borrowed = {word: frequency - _BORROWED for word, frequency in english.items()}
        return borrowed | dict.fromkeys(_word_lists()["telltales"].get(language, "").split(), _TELLTALE)
    # The file has a list of words for each hundredth of a step down from 9.
    steps = wordfreq.read_cBpack(_list_files()[language])
    known = {word: 9 - step / 100 for step, words in enumerate(steps) for word in words}
    return known | dict.fromkeys(_word_lists()["dialect"].split() if language == "en" else (), _PLAINLY_ENGLISH)


@cache
def _list_files() -> dict[str, str]:
    import wordfreq

    return wordfreq.available_languages("small")


@cache
def _word_lists() -> dict[str, Any]:
    return tomllib.loads(files("evenhand.scorers").joinpath("language.toml").read_text(encoding="utf-8"))


@cache
def _greetings() -> tuple[re.Pattern[str], WordList]:
    """All of them, and for speed those that ASCII text can hold."""
    greetings = _word_lists()["greetings"]
    return whole_words(greetings), WordList([greeting for greeting in greetings if greeting.isascii()])


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
