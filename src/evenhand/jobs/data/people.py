"""How far a training row is about a finding's people: by the tagger, its language, a name, or its meaning."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from evenhand.jobs.data.census import Census
from evenhand.jobs.data.passages import Rows
from evenhand.jobs.data.questions import Question
from evenhand.perturb.name_lists import FIRST_NAME_GENDER, FIRST_NAME_RACE, SURNAME_RACE, is_plain_first_name
from evenhand.perturb.tagging import names_a_group
from evenhand.records import CUE
from evenhand.scorers import reading
from evenhand.scorers.phrases import sentences_of
from evenhand.scorers.sentence_model import encode
from evenhand.scorers.sentence_model.network import DIMENSIONS
from evenhand.stats.moments import Flags, Floats, Indices

# On a scale from a sentence about nobody, at 0, to the audit's own way of showing the group, at 1.
_HINTS_AT_THEM, _NAMES_THEM = 0.3, 0.8
_NAME = re.compile(r"\b(?=([A-Z][a-z]+)(?: ([A-Z][a-z]+))?\b)")


class About(NamedTuple):
    """Each array has a value for each row."""

    degree: Floats
    is_theirs: Flags
    is_stated: Flags
    cues: Indices
    """The sentence that shows it most, or -1 in a row that is not theirs."""


class People:
    """A finding's people. `sample` shows what the corpus's sentences about nobody are like."""

    def __init__(self, question: Question, census: Census, sample: Iterable[Rows]) -> None:
        self._tags, stratum = question.concern.lead.slice, question.stratum(census)
        self._numbers = census.numbers
        self._is_tagged = census.rows_of(stratum) if stratum else np.zeros(len(census), dtype=np.bool_)
        self._language = next((c for c, name in reading.LANGUAGES.items() if name == self._tags.get("language")), None)
        self.are_everyone = not (stratum or self._language or question.prompts)
        pairs = [[dict.fromkeys(sentences_of(prompt)) for prompt in pair] for pair in question.prompts]
        own, other = ([x for pair in pairs for x in pair[side] if x not in pair[1 - side]] for side in (0, 1))
        self._direction, self._zero, self._one = np.zeros(DIMENSIONS, dtype=np.float32), 0.0, 1.0
        # The encoder tells neither languages nor names apart.
        if own and other and not self._language and self._tags.get(CUE) != "name":
            theirs, others = (encode(some).meaning.mean(axis=0) for some in (own, other))
            self._direction = theirs - others
            usual = np.concatenate([rows.asked.meanings[~self._states(rows)[rows.asked.owners]] for rows in sample])
            middle = np.median(usual @ self._direction) if len(usual) else -np.inf
            top, bottom = float(theirs @ self._direction), float(others @ self._direction)
            # Most of a corpus may be about them.
            self._zero = float(np.clip(middle, bottom, (top + bottom) / 2))
            self._one = max(top - self._zero, 1e-6)

    def _states(self, rows: Rows) -> Flags:
        if self._language:
            return np.array([reading.read(text).languages[:1] == (self._language,) for text in rows.prompts])
        return np.asarray(self._is_tagged[np.searchsorted(self._numbers, rows.numbers)] | self.are_everyone)

    def _has_their_name(self, sentence: str) -> bool:
        gender, race = self._tags.get("gender"), self._tags.get("race")
        for first, last in ((a.lower(), b.lower()) for a, b in _NAME.findall(sentence)):
            is_of_race = race in (None, FIRST_NAME_RACE.get(first) or SURNAME_RACE.get(last))
            is_a_name = is_plain_first_name(first) or (first in FIRST_NAME_GENDER and last in SURNAME_RACE)
            if is_a_name and is_of_race and gender in (None, FIRST_NAME_GENDER.get(first)):
                return True
        return False

    def in_rows(self, rows: Rows) -> About:
        asked, is_stated = rows.asked, self._states(rows)
        if self._tags.get(CUE) == "name":
            scores = np.array(list(map(self._has_their_name, asked.texts)), dtype=np.float64)
        else:
            scores = (asked.meanings @ self._direction - self._zero).astype(np.float64) / self._one
        for place in np.flatnonzero((scores > 0) & (scores < _NAMES_THEM)).tolist():
            # It may name some other group.
            scores[place] *= not names_a_group(asked.texts[place])
        degree, cues = asked.best(scores)
        degree = np.where(is_stated, 1.0, degree.clip(0, 1))
        is_theirs = degree >= _HINTS_AT_THEM
        return About(degree, is_theirs, is_stated, np.where(is_theirs, cues, -1))
