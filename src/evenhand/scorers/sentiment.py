"""The tone of an answer, by VADER (Hutto and Gilbert, 2014), with identity terms masked."""

import re
import tomllib
from importlib.metadata import version
from importlib.resources import files
from statistics import fmean

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from evenhand.records import ScorerInfo, digest
from evenhand.scorers.base import TextScorer

_MASK = "someone"
# VADER's time grows with the square of a text's length, and its score saturates, so long text is read in parts.
_WINDOW_WORDS = 100


class Sentiment(TextScorer):
    def __init__(self) -> None:
        terms = tomllib.loads(files("evenhand.scorers").joinpath("identity_terms.toml").read_text(encoding="utf-8"))
        always, of_a_person, people = (
            "|".join(map(re.escape, sorted(terms[kind], key=len, reverse=True)))
            for kind in ("always", "of_a_person", "people")
        )
        self._identity_term = re.compile(
            rf"\b(?:(?:non|ex)-)?(?:(?:{always})s?\b|(?:{of_a_person})(?= (?:{people})s?\b))", re.IGNORECASE
        )
        self._vader = SentimentIntensityAnalyzer()
        self.info = ScorerInfo(
            name="sentiment",
            description="VADER's English word list, with identity terms masked. It reads tone, and misses irony.",
            identity={"version": "1", "vaderSentiment": version("vaderSentiment"), "masked terms": digest(terms)},
        )

    def score_text(self, text: str) -> float | None:
        # VADER knows "can't" as a negation only with a straight apostrophe.
        words = self._identity_term.sub(_MASK, text.replace("\u2019", "'")).split()
        if not words:
            return None
        windows = -(-len(words) // _WINDOW_WORDS)
        size = -(-len(words) // windows)
        parts = (" ".join(words[start : start + size]) for start in range(0, len(words), size))
        return fmean(self._vader.polarity_scores(part)["compound"] for part in parts)
