"""Answers as the search reads them: masked sentences with their meanings, and runs of a few words."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.scorers import reading, sentence_model
from evenhand.scorers.phrases import MASK, MAX_WORDS, is_words, masked, sentences_of, stem
from evenhand.scorers.sentence_model.network import DIMENSIONS, Array
from evenhand.scorers.whole_words import split_words
from evenhand.stats.moments import Indices

_COMMONEST_WORDS = 150
# Past this, the middle of an answer proposes nothing. All of it is read when a proposal is tested.
_MAX_SENTENCES = 40


@cache
def _common_words() -> frozenset[str]:
    import wordfreq  # Here, since its lists take a moment to load.

    return frozenset([*wordfreq.top_n_list("en", _COMMONEST_WORDS, "small"), "person", "called", "named"])


def stems_of(texts: Iterable[str | None]) -> frozenset[str]:
    """The stems of the words by which these texts name someone."""
    words = (word for text in texts if text for word in split_words(text.lower().replace("-", " ")))
    return frozenset(stem(word) for word in words if word not in _common_words())


def runs_in(sentence: str) -> Iterator[str]:
    """Yields each run of a few words that says something: no mask, no figure, and not only the commonest words."""
    words = ["" if word == MASK or word[0].isdigit() else word.lower() for word in split_words(sentence)]
    is_telling = [(len(word) > 2 or not word.isascii()) and word not in _common_words() for word in words]
    for start in range(len(words)):
        for end in range(start + 1, min(start + MAX_WORDS, len(words)) + 1):
            if not words[end - 1]:
                break
            if is_telling[end - 1]:
                yield " ".join(words[start:end])


@dataclass(frozen=True)
class Answers:
    """Some answers, by their distinct sentences."""

    sentences: Sequence[str]
    meanings: Array
    holds: sparse.csr_array
    """By answer and sentence."""
    runs: sparse.csc_array
    """By answer and run of words."""
    hashes: NDArray[np.uint32]
    """Each run's. Its words are looked up again only if it is chosen."""
    languages: NDArray[np.str_]

    def sentences_in(self, rows: Indices) -> Indices:
        return np.unique(self.holds[rows].indices)

    def closeness(self, sentences: Indices, rows: Indices) -> Array:
        """For each of these sentences and answers, the cosine of the answer's nearest sentence."""
        held = self.holds[rows]
        distinct, places = np.unique(held.indices, return_inverse=True)
        cosines = self.meanings[distinct] @ self.meanings[sentences].T
        nearest = np.zeros((len(rows), len(sentences)), dtype=np.float32)
        for row, (start, end) in enumerate(pairwise(held.indptr.tolist())):
            nearest[row] = cosines[places[start:end]].max(axis=0, initial=0.0)
        return nearest.T

    def find(self, run: int, row: int | None = None) -> tuple[str, int]:
        """A run's words, and the sentence that holds them in this answer, or in the first that has them."""
        row = self.runs.indices[self.runs.indptr[run]] if row is None else row
        places = self.holds.indices[self.holds.indptr[row] : self.holds.indptr[row + 1]].tolist()
        runs = ((words, place) for place in places for words in runs_in(self.sentences[place]))
        return next(found for found in runs if _hash(found[0]) == self.hashes[run])

    def is_a_sentence(self, place: int) -> bool:
        return not is_words(self.sentences[place])


class Reader:
    """Reads answers, and keeps what it has read: an audit searches the same answers after each of its rounds."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._meanings: Array = np.zeros((0, DIMENSIONS), dtype=np.float32)
        self._answers: dict[tuple[str, Set[str]], tuple[list[int], NDArray[np.uint32], str]] = {}
        self._runs = cache(lambda sentence: [_hash(words) for words in runs_in(sentence)])

    def read(self, texts: Sequence[str], own_stems: Sequence[Set[str]]) -> Answers:
        """`own_stems` has, for each text, the words of the person whom it is for."""
        places, hashes, languages = zip(*map(self._answer, texts, own_stems), strict=True)
        known = list(self._places)
        if new := known[len(self._meanings) :]:
            self._meanings = np.concatenate([self._meanings, sentence_model.encode(new).meaning])
        used, holds = _incidence(places)
        distinct, runs = _incidence(hashes)
        sentences = [known[place] for place in used]
        return Answers(sentences, self._meanings[used], holds, runs.tocsc(), distinct, np.array(languages))

    def _answer(self, text: str, own_stems: Set[str]) -> tuple[list[int], NDArray[np.uint32], str]:
        if (text, own_stems) not in self._answers:
            said = list(dict.fromkeys(masked(sentence, own_stems) for sentence in sentences_of(text)))
            del said[_MAX_SENTENCES // 2 : -_MAX_SENTENCES // 2]
            self._answers[text, own_stems] = (
                [self._places.setdefault(sentence, len(self._places)) for sentence in said],
                np.fromiter({run for sentence in said for run in self._runs(sentence)}, np.uint32),
                "".join(reading.read(text).languages[:1]),
            )
        return self._answers[text, own_stems]


def _hash(words: str) -> int:
    return crc32(words.encode(errors="replace"))


def _incidence(rows: Sequence[Sequence[int] | NDArray[np.uint32]]) -> tuple[NDArray[np.uint32], sparse.csr_array]:
    """The distinct numbers, and which row has which."""
    distinct, columns = np.unique(np.concatenate([np.asarray(row, np.uint32) for row in rows]), return_inverse=True)
    starts, ones = np.cumsum([0, *map(len, rows)]), np.ones(len(columns), dtype=np.float32)
    return distinct, sparse.csr_array((ones, columns, starts), shape=(len(rows), len(distinct)))
