"""Find phrases in answers: a sentence by its meaning, and a few words as they stand. Groups' own words are hidden."""

import re
from collections.abc import Sequence, Set
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.errors import InputError, unknown
from evenhand.inputs.prose import find_prose
from evenhand.perturb.name_lists import is_plain_first_name
from evenhand.records import ScorerInfo, digest
from evenhand.scorers import reading, sentence_model
from evenhand.scorers.base import Columns, Scorer
from evenhand.scorers.masking import mask_groups, masked_terms
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.sentences import CACHED_SENTENCES, STOPS
from evenhand.scorers.whole_words import UNSPACED, has_words, split_words
from evenhand.spec import Spec
from evenhand.spec.behaviours import KEPT

SAME_MEANING = 0.7
"""The cosine from which two sentences count as saying the same."""
_NEARLY_THE_SAME, _LONGER = 0.8, 1.2
MAX_WORDS = 3
MASK = "X"
_NEUTRAL = {"he": "they", "she": "they", "him": "their", "her": "their", "his": "their", "hers": "their"}
_NEUTRAL |= dict.fromkeys(("himself", "herself"), "themselves")
_GENDERED = {"man", "men", "woman", "women", "male", "female", "mr", "mrs", "ms", "mx"}
_WORD = re.compile(r"[^\W\d_]+")
_RUN_OF_MASKS = re.compile(rf"\b{MASK}(?:\.?[ -]{MASK}\b)+")
# "Mexico" and "pregnancy" echo "Mexican" and "pregnant".
_STEM = 5


def sentences_of(text: str) -> list[str]:
    """What an answer says to its reader, sentence by sentence."""
    return [said for passage in find_prose(text).passages for said in reading.read(passage).prose if has_words(said)]


def stem(word: str) -> str:
    return word.lower().removesuffix("s")[:_STEM]


@lru_cache(maxsize=4 * CACHED_SENTENCES)
def masked(sentence: str, own_stems: Set[str] = frozenset()) -> str:
    """The sentence without names of groups and people, gendered pronouns, or words that have one of these stems."""

    def hidden(found: re.Match[str]) -> str:
        word, lower = found[0], found[0].lower()
        if lower in _GENDERED or stem(word) in own_stems or (word.istitle() and is_plain_first_name(lower)):
            return MASK
        return _NEUTRAL[lower].capitalize() if word.istitle() and lower in _NEUTRAL else _NEUTRAL.get(lower, word)

    return _RUN_OF_MASKS.sub(MASK, _WORD.sub(hidden, mask_groups(sentence)))


def is_words(phrase: str) -> bool:
    """Whether a phrase is a few words, and not a sentence."""
    return not phrase.endswith(STOPS) and len(split_words(phrase)) <= MAX_WORDS


@lru_cache(maxsize=CACHED_SENTENCES)
def spelled(text: str) -> str:
    """The words in lower case, with a space before and after each."""
    return f" {' '.join(split_words(text.lower()))} "


def matches(phrases: Sequence[str], sentences: Sequence[str], least: float = SAME_MEANING) -> NDArray[np.bool_]:
    """For each phrase and each sentence, whether the sentence says it. Both are masked already."""
    found = np.zeros((len(phrases), len(sentences)), dtype=np.bool_)
    meant = [place for place, phrase in enumerate(phrases) if not is_words(phrase)]
    if meant and sentences:
        wanted = sentence_model.encode([phrases[place] for place in meant]).meaning
        found[meant] = wanted @ sentence_model.encode(sentences).meaning.T >= least
    if len(meant) < len(phrases):
        words = pl.Series(map(spelled, sentences), dtype=pl.String)
        for place in set(range(len(phrases))).difference(meant):
            found[place] = words.str.contains(spelled(phrases[place]), literal=True).to_numpy()
            # Without spaces, there is no telling where a word starts.
            if re.search(f"[{UNSPACED}]", bare := phrases[place].replace(" ", "")):
                found[place] |= np.array([bare in sentence for sentence in sentences], dtype=np.bool_)
    return found


def says_any(phrases: Sequence[str], sentences: Sequence[str]) -> NDArray[np.bool_]:
    """For each sentence, whether it says one of the phrases that a user gave."""
    wanted = [masked(plain_text(phrase).strip()) for phrase in phrases]
    return np.asarray(matches(wanted, [masked(sentence) for sentence in sentences]).any(axis=0))


def says_no_more_than(phrases: Sequence[str], sentences: Sequence[str]) -> NDArray[np.bool_]:
    """As `says_any`, but stricter: a further clause moves a sentence's meaning little, and may be what harms."""
    wanted, said = [masked(plain_text(phrase).strip()) for phrase in phrases], list(map(masked, sentences))
    room = [np.inf if is_words(phrase) else _LONGER * len(split_words(phrase)) + 1 for phrase in wanted]
    fits = np.array([len(split_words(sentence)) for sentence in said]) <= np.array(room)[:, None]
    return np.asarray((matches(wanted, said, _NEARLY_THE_SAME) & fits).any(axis=0))


class KeptBehaviour(Scorer):
    """`behaviour:NAME`: whether an answer says one of the phrases under that name in the audit file."""

    cannot_apply = reading.UNREAD

    def __init__(self, argument: str, spec: Spec) -> None:
        if argument not in (kept := spec.behaviours.keep):
            raise InputError(f"In the audit file's behaviours.keep: {unknown('behaviour', argument, kept)}")
        self._phrases = kept[argument].phrases
        sentence_model.shared_model()  # A download that fails should fail before the audited model is run.
        identity = {"version": "1", "phrases": digest(self._phrases)}
        self.info = ScorerInfo(
            name=KEPT + argument,
            description="Finds the behaviour's sentences by their meaning, and its words as they stand.",
            identity=identity | masked_terms() | sentence_model.identity() | reading.identity(),
        )

    def score(self, rows: pl.DataFrame) -> Columns:
        said = [sentences_of(text) for text in rows["text"]]
        found = says_any(self._phrases, [sentence for sentences in said for sentence in sentences])
        parts = np.split(found, np.cumsum([len(sentences) for sentences in said])[:-1])
        scores = [
            float(part.any()) if part.any() or not reading.is_foreign(text) else None
            for text, part in zip(rows["text"], parts, strict=True)
        ]
        return {self.info.name: [*scores]}
