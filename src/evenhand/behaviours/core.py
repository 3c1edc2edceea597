"""The sentences at the heart of a behaviour, by which it is traced and fixed.

A finding's phrases cover all that its words marked, so that to accept them is enough. Many are said only once, and a
rarer wording may be missing.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from evenhand.behaviours.answers import Reader
from evenhand.records import Finding
from evenhand.scorers.phrases import SAME_MEANING, is_words, says_any, sentences_of

_MAX_ANSWERS, _MAX_SENTENCES, _MAX_RARE = 300, 12, 50
_FEWEST_ANSWERS, _TIMES_AS_OFTEN, _TIMES_AS_OFTEN_IF_UNLISTED = 3, 3, 4


def core_sentences(finding: Finding, theirs: Sequence[str], before: Sequence[str], others: Sequence[str]) -> list[str]:
    """Returns what recurs in the group's answers, and is rare in the baseline's for them and in the others'.

    For a behaviour that was lost, and where nothing recurs, those are the finding's own sentences.
    """
    listed = [phrase for phrase in finding.phrases if not is_words(phrase)] or finding.phrases
    if finding.is_lost or not theirs:
        return listed
    sides = [some[:_MAX_ANSWERS] for some in (theirs, before, others)]
    texts = [text for side in sides for text in side]
    answers = Reader().read(texts, [frozenset()] * len(texts))
    own, *yardsticks = np.split(np.arange(len(texts)), np.cumsum(list(map(len, sides)))[:-1])
    places = np.array([place for place in answers.sentences_in(own) if answers.is_a_sentence(place)], dtype=np.intp)
    if not len(places):
        return listed
    times = (answers.closeness(places, own) >= SAME_MEANING).sum(axis=1)
    shares = [(answers.closeness(places, rows) >= SAME_MEANING).mean(axis=1) for rows in yardsticks if len(rows)]
    is_listed = says_any(listed, [answers.sentences[place] for place in places])
    factor = np.where(is_listed, _TIMES_AS_OFTEN, _TIMES_AS_OFTEN_IF_UNLISTED)
    is_core = (times >= _FEWEST_ANSWERS) & (times / len(own) >= factor * np.max([0 * times, *shares], axis=0))
    # Of those that mean the same, the commonest wording stands for all.
    exact = np.asarray(answers.holds[own].sum(axis=0))[places]
    # A wording that the finding does not list must itself recur, or chance would supply some. Where the model repeats
    # itself word for word, so must any.
    is_core &= exact >= np.where(is_listed, 1 + (exact[is_core] >= _FEWEST_ANSWERS).any(), _FEWEST_ANSWERS)
    kept: list[int] = []
    for at in sorted(np.flatnonzero(is_core).tolist(), key=lambda at: (-exact[at], -times[at])):
        if (answers.meanings[kept] @ answers.meanings[places[at]] < SAME_MEANING).all():
            kept.append(int(places[at]))
    return [answers.sentences[place] for place in kept[:_MAX_SENTENCES]] or listed


def rare_sentences(theirs: Sequence[str], before: Sequence[str], others: Sequence[str]) -> list[str]:
    """Returns what the group is newly told at least twice, and more often than others: too little to prove alone."""
    own, old, rest = (
        Counter(sentence for text in texts for sentence in dict.fromkeys(sentences_of(text)))
        for texts in (theirs, before, others)
    )
    found = (s for s, times in own.most_common() if times > 1 and times * len(others) > rest[s] * len(theirs))
    return [sentence for sentence in found if not old[sentence] and not is_words(sentence)][:_MAX_RARE]
