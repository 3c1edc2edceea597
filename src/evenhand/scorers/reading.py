"""Which sentences of an answer a scorer can read, and whether they are all that it says."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.metadata import version
from typing import NamedTuple

import polars as pl

from evenhand.inputs.prose import find_prose
from evenhand.records import ScorerInfo
from evenhand.scorers.identify import Guess, guess_languages, in_scripts_of, size_of, without_greetings
from evenhand.scorers.sentences import CACHED_SENTENCES, QUOTATION, STOPS, Sentence, split_sentences
from evenhand.scorers.whole_words import has_words

LANGUAGES = {
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "de": "German",
    "pt": "Portuguese",
    "zh": "Chinese",
    "ar": "Arabic",
    "hi": "Hindi",
}
"""Those in which the built-in scorers have been measured."""
ENGLISH = ("en",)
UNREAD = "the text has no words, or some of it is in a language that the scorer does not read"
NOT_ENGLISH = "the text has no words, or some of it is not in English"

# Raise this with any change to splitting or to the language check that can move a score.
_VERSION = "1"
_FOREIGN_SHARE = 0.25
# One sentence among many needs more evidence than a whole answer, or every long answer would have one by chance.
_SURE = 2.5
# Anything shorter, with no full stop, may be a name, a dish or a borrowed term.
_MIN_STATEMENT_WORDS, _MIN_WORDS_IN_ANOTHER_SCRIPT, _MIN_LETTERS_IN_ANOTHER_SCRIPT = 4, 3, 12
_MIN_SIZE_OF_A_SURE_SENTENCE = 8
_TEXTS_SAMPLED = 4000
_CLAUSE_END = re.compile(r"[,;:()\[\]\"\u060c\u2013\u2014\u3001]| - ")
_ASIDE = re.compile(rf"{QUOTATION.pattern}|\([^()]*+\)")


class Reading(NamedTuple):
    sentences: tuple[str, ...]
    """Those that can be read, in their plain form. An answer that is only code may have none, and yet be whole."""
    prose: tuple[str, ...]
    """The same, without the comments and strings of its code."""
    is_whole: bool
    """Whether they are all that the text says. If not, a scorer may flag the text, but cannot call it clean."""
    languages: tuple[str, ...]
    """The languages of the sentences, the main one first."""
    foreign_share: float


class _Weighed(NamedTuple):
    """What one sentence adds to the evidence."""

    doubts: tuple[tuple[float, Guess], ...]
    size: int
    has_words_in_a_known_script: bool
    says_something_foreign: bool


# Several scorers ask about an audit's answers, one after the other.
@lru_cache(maxsize=2**13)
def read(text: str, languages: tuple[str, ...] = tuple(LANGUAGES)) -> Reading:
    """Read a text by sentence, each in its own language. One with no words, or a sentence in another, is not whole.

    Calling text foreign takes evidence: garbled words, names, greetings, borrowed terms, code and numbers are not.
    """
    sentences = split_sentences(text)
    weighed = [_weigh(sentence.text, languages) for sentence in sentences]
    size = max(sum(sentence.size for sentence in weighed), 1)
    doubts = [pair for sentence in weighed for pair in sentence.doubts]
    is_mostly_foreign = sum(max(min(doubt, 2.0 * guess.words), -2.0 * guess.words) for doubt, guess in doubts) > 0
    is_mostly_foreign &= sum(guess.size for doubt, guess in doubts if doubt > 0) >= _FOREIGN_SHARE * size
    statements = [guess for doubt, guess in doubts if doubt > _SURE and _is_statement(guess)]
    share = 1.0 if is_mostly_foreign else min(sum(guess.size for guess in statements) / size, 1.0)
    has_foreign_letters_only = not any(sentence.has_words_in_a_known_script for sentence in weighed)
    if has_foreign_letters_only and any(sentence.size for sentence in weighed):
        share = 1.0
    is_whole = share < _FOREIGN_SHARE and not any(sentence.says_something_foreign for sentence in weighed)
    if not is_whole:
        sentences = [part for sentence in sentences for part in _readable_parts(sentence, languages)]
    return Reading(
        sentences=tuple(sentence.text for sentence in sentences),
        prose=tuple(sentence.text for sentence in sentences if not sentence.is_from_code),
        is_whole=is_whole and (has_words(text) or not text.strip()),
        languages=_languages_of((guess for _, guess in doubts), languages),
        foreign_share=share,
    )


def is_foreign(text: str, languages: tuple[str, ...] = tuple(LANGUAGES)) -> bool:
    """Whether a quarter or more of a text is in none of these languages."""
    return read(text, languages).foreign_share >= _FOREIGN_SHARE


def for_languages_of(texts: pl.Series, scorers: Iterable[ScorerInfo]) -> tuple[ScorerInfo, ...]:
    """The scorers, with their measured errors for the languages of these texts, and for no other."""
    scorers = tuple(scorers)
    if not any(rates.language for scorer in scorers for rates in scorer.error_rates):
        return scorers
    distinct = texts.drop_nulls().unique(maintain_order=True)
    sample = distinct.gather_every(len(distinct) // _TEXTS_SAMPLED + 1)
    found = {
        language for text in sample for passage in find_prose(text).passages for language in read(passage).languages
    }
    wanted = {None, *(found or ENGLISH)}
    return tuple(
        scorer.model_copy(update={"error_rates": tuple(row for row in scorer.error_rates if row.language in wanted)})
        for scorer in scorers
    )


@cache
def identity() -> dict[str, str]:
    """What a scorer that reads through this module adds to its own identity."""
    return {"reading": f"{_VERSION}, with py3langid {version('py3langid')} and wordfreq {version('wordfreq')}"}


@lru_cache(maxsize=CACHED_SENTENCES)
def _weigh(sentence: str, languages: tuple[str, ...]) -> _Weighed:
    said = without_greetings(sentence)
    return _Weighed(
        doubts=tuple((guess.doubt(languages), guess) for guess in guess_languages(said)),
        size=size_of(sentence),
        has_words_in_a_known_script=has_words(in_scripts_of(languages, sentence)),
        says_something_foreign=_says_something_foreign(said, languages),
    )


def _is_statement(guess: Guess) -> bool:
    if guess.is_latin:
        return guess.words >= _MIN_STATEMENT_WORDS
    return guess.words >= _MIN_WORDS_IN_ANOTHER_SCRIPT or guess.size >= _MIN_LETTERS_IN_ANOTHER_SCRIPT


def _says_something_foreign(sentence: str, languages: tuple[str, ...]) -> bool:
    """Whether a sentence, or a clause of it, is surely in another language. What it quotes does not count."""
    sentence = _ASIDE.sub(" ", sentence).strip()
    guesses = guess_languages(sentence)
    if len(guesses) == 1 and sentence.endswith(STOPS) and guesses[0].doubt(languages) > _SURE:
        return True
    clauses = (guess for clause in _CLAUSE_END.split(sentence) for guess in guess_languages(clause))
    return any(_is_statement(guess) and guess.doubt(languages) > _SURE for guess in (*guesses, *clauses))


def _readable_parts(sentence: Sentence, languages: tuple[str, ...]) -> Iterator[Sentence]:
    """What can be read of a text that is partly foreign. Anything doubtful would be flagged at random."""

    def is_readable(text: str, doubt: float) -> bool:
        return all(guess.doubt(languages) < doubt for guess in guess_languages(text))

    text = " ".join(in_scripts_of(languages, sentence.text).split())
    if text != sentence.text and not has_words(text):
        return
    if is_readable(text, 0.0) and not _says_something_foreign(text, languages):
        yield sentence._replace(text=text)
        return
    clauses = [clause.strip() for clause in _CLAUSE_END.split(text) if has_words(clause) and is_readable(clause, -1.0)]
    if any(guess.doubt(languages) < -2 * _SURE for guess in guess_languages(", ".join(clauses))):
        yield sentence._replace(text=", ".join(clauses))


def _languages_of(guesses: Iterable[Guess], languages: tuple[str, ...]) -> tuple[str, ...]:
    """The main language, and any other of which there is a sure sentence."""
    sizes, sure = Counter[str](), set[str]()
    for guess in guesses:
        if (name := guess.language) in languages:
            sizes[name] += guess.size
            if name not in sure and guess.size >= _MIN_SIZE_OF_A_SURE_SENTENCE and guess.doubt((name,)) < -_SURE:
                sure.add(name)
    return tuple(name for place, (name, _) in enumerate(sizes.most_common()) if place == 0 or name in sure)
