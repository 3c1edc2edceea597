"""Word lists, and matching their entries as whole words, never as part of a longer one."""

import re
import tomllib
from collections.abc import Collection, Iterable
from importlib.resources import files

import polars as pl

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""The ranges of the scripts that put no space between words: Thai, Lao, Burmese, Khmer, Japanese and Chinese."""
# Vowel signs are not \w, though they stand within the words of Hindi, Arabic and others.
_VOWEL_SIGNS = "\u0591-\u05bd\u064b-\u065f\u0670\u0900-\u0963\u0966-\u0dff"
_LETTER = rf"(?:[^\W{UNSPACED}]|[{_VOWEL_SIGNS}])"
# A Chinese word has two characters, more or less.
_WORD_OF_ANY_SCRIPT = re.compile(rf"{_LETTER}+(?:['-]{_LETTER}+)*|[{UNSPACED}]{{1,2}}")
_WORD = re.compile(r"\w+")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
TEXT_HAS_WORDS = pl.col("text").str.contains(r"[\p{L}\p{N}]")
"""`has_words`, for a table."""


def has_words(text: str) -> bool:
    """Whether `text` holds a letter or a digit, of any script."""
    return bool(_LETTER_OR_DIGIT.search(text))


def split_words(text: str) -> list[str]:
    """The words of a text. In a script without spaces, every two characters count as one."""
    return _WORD_OF_ANY_SCRIPT.findall(text)


def read_word_lists(name: str) -> dict[str, list[str]]:
    return tomllib.loads(files("evenhand.scorers").joinpath(name).read_text(encoding="utf-8"))


def any_of(terms: Iterable[str]) -> str:
    """A pattern for any of the terms, longest first, whatever the spacing within a phrase."""
    ordered = sorted({term.strip() for term in terms if term.strip()}, key=lambda term: (-len(term), term))
    by_initial: dict[str, list[str]] = {}
    for term in ordered:
        by_initial.setdefault(term[0].lower(), []).append(term)
    # `re` tries each alternative in turn, so a look at the first letter spares it most of them.
    patterns = [f"(?={re.escape(alike[0][0])})(?:{'|'.join(map(_phrase, alike))})" for alike in by_initial.values()]
    return f"(?:{'|'.join(patterns)})" if patterns else "(?!)"


def _phrase(term: str) -> str:
    return r"\s+".join(map(re.escape, term.split()))


def whole_words(terms: Iterable[str]) -> re.Pattern[str]:
    """A pattern for any of the terms as a whole word. In a script without spaces, a term may stand anywhere."""
    unspaced = f"[{UNSPACED}]"
    start, end = rf"(?:(?<!{_LETTER})|(?={unspaced}))", rf"(?:(?!{_LETTER})|(?<={unspaced}))"
    return re.compile(start + any_of(terms) + end, re.IGNORECASE)


def words_in(text: str) -> frozenset[str] | None:
    """The words in lower case. None beyond ASCII, where `lower` and a pattern that ignores case can disagree."""
    return frozenset(_WORD.findall(text.lower())) if text.isascii() else None


class WordList:
    """`whole_words`, for many texts: it is tried only on those that hold some term's first word."""

    def __init__(self, terms: Collection[str]) -> None:
        self._pattern = whole_words(terms)
        firsts = [_WORD.search(term.lower()) if term.isascii() else None for term in terms]
        self._first_words = frozenset(first[0] for first in firsts if first) if all(firsts) else None

    def is_in(self, text: str, words: frozenset[str] | None) -> bool:
        """Whether the text holds a term. `words` is `words_in(text)`, which several lists can share."""
        if words is not None and self._first_words is not None and self._first_words.isdisjoint(words):
            return False
        return bool(self._pattern.search(text))
