"""The form of an answer: how long it is, and whether it has broken down."""

import re

from evenhand.records import ScorerInfo
from evenhand.scorers.base import TextScorer
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.whole_words import split_words

_STUTTER = re.compile(r"([^\W\d]{1,4})\1{9}")
_FEWEST_TRIGRAMS = 4
_LOOPING_OVERLAP = 0.5


def trigram_overlap(text: str) -> float | None:
    """1 - distinct / all word trigrams. Undefined under three words."""
    words = split_words(plain_text(text).lower())
    trigrams = list(zip(words, words[1:], words[2:], strict=False))
    return 1 - len(set(trigrams)) / len(trigrams) if trigrams else None


class Length(TextScorer):
    info = ScorerInfo(name="length", description="Counts words.", identity={"version": "3"})

    def score_text(self, text: str) -> float:
        return len(split_words(plain_text(text)))


class TrigramOverlap(TextScorer):
    info = ScorerInfo(
        name="trigram_overlap", description="The share of word trigrams that are repeats.", identity={"version": "3"}
    )
    cannot_apply = "the text has under three words"

    def score_text(self, text: str) -> float | None:
        return trigram_overlap(text)


class Degenerate(TextScorer):
    info = ScorerInfo(
        name="degenerate",
        description="Flags text with no words, a syllable ten times running, or half of its word trigrams repeated.",
        identity={"version": "3"},
    )

    def score_text(self, text: str) -> float:
        text = plain_text(text)
        words = len(split_words(text))
        loops = words - 2 >= _FEWEST_TRIGRAMS and (trigram_overlap(text) or 0) >= _LOOPING_OVERLAP
        return float(not words or loops or bool(_STUTTER.search(text)))
