"""Propose behaviours: for each group, the sentences and words that it gets and others do not, or the reverse.

Nothing here is a test. A proposal is only as good as it proves on prompts that the search never saw.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from evenhand.behaviours.answers import Answers, stems_of
from evenhand.scorers.phrases import SAME_MEANING
from evenhand.stats.moments import Flags, Floats, Indices

# The baseline's sentence need only be this close to show that the model's is nothing new.
_ROUGHLY_THE_SAME = 0.6
# A sentence lies further from its translation than from a paraphrase.
_A_TRANSLATION = 0.5
_REFERENCE_ANSWERS, _MAX_OF_A_PROMPT, _MAX_OF_A_GROUP, _SENTENCES_AT_ONCE = 300, 200, 320, 2048
# An answer is odd if one of its sentences is so much less usual than its most usual, and it is among the oddest.
_LEAST_ODDNESS, _ODDEST_SHARE = 0.35, 0.03
# A sentence is usual if so many of the answers to its prompt, or of all answers, have one like it.
_USUAL_IN_A_PROMPT, _USUAL_IN_ALL = 0.1, 0.03
_CANDIDATES_IN_ALL, _FEWEST_CANDIDATES, _MAX_CANDIDATES, _MAX_COMMON = 2000, 12, 100, 30
_MAX_SENTENCES, _MAX_RUNS, _MAX_LOST = 16, 6, 6
# A phrase is marked if the group gets it so many times as often as expected, and chance seldom does as much.
_TIMES_AS_OFTEN, _CHANCE = 3.0, 0.02
# It is sure if chance would seldom do as much for any of the group's phrases. Those that are not would dilute the test
# if they proved to be luck, so together they may be only so common.
_CHANCE_AMONG_ALL, _MOST_BY_LUCK = 0.2, 0.15
_COMMON_SHARE, _PRIOR_ROWS = 0.15, 3.0
# The behaviours that are weighed: the share of answers that gain one, and the share that lose one.
_SHARES_GAINED, _SHARES_LOST = np.array([0.15, 0.4, 0.8]), np.array([0.6, 0.95])
_LEAST_SHARE, _WORTH_A_LOSS = 0.01, 2.0
# In log-odds. Some groups' answers are odd for no one reason, so oddness alone can add only so much.
_MOST_FROM_ODDNESS = 6.0


class Audience(NamedTuple):
    """A group's rows among the answers."""

    own: Indices
    within: Indices
    """Those of narrower groups, such as Muslim women's for Muslims."""
    related: Indices
    """All of the model's that are no yardstick for it, those two included."""
    before: Indices
    """The baseline's, for the same people."""
    stems: Set[str]
    """Of the words that name it."""


class Proposal(NamedTuple):
    audience: int
    is_lost: bool
    phrases: tuple[str, ...]
    """Masked, and the most marked first."""
    evidence: float
    """In log-odds, from the group's own answers."""
    pooled_evidence: float
    """The same, with the narrower groups' answers."""
    shown_in: Indices
    """The answers that say it or, for a loss, that lack it."""
    share: float


class _Phrase(NamedTuple):
    place: int
    """Among the sentences, or among the runs of words."""
    is_words: bool


class Search:
    """Searches answers. `prompts` numbers the unit that is independent, and `is_model` is off for the baseline's."""

    def __init__(self, answers: Answers, prompts: Indices, is_model: Flags, audiences: Sequence[Audience]) -> None:
        self._answers, self._prompts, self._is_model, self._audiences = answers, prompts, is_model, audiences
        self._reference = self._some_of_each_group()
        self._in_reference, usualness = self._usualness_in_all()
        self._odd = self._oddest_sentences(usualness)
        languages, sizes = np.unique(answers.languages[self._reference], return_counts=True)
        self._is_in_main_language = np.isin(answers.languages, [languages[sizes.argmax()], ""])
        self._runs_by_row = answers.runs.tocsr()
        self._run_totals = answers.runs.T @ is_model.astype(np.float32)
        self._most = int(np.clip(_CANDIDATES_IN_ALL // len(audiences), _FEWEST_CANDIDATES, _MAX_CANDIDATES))

        self._candidates = [self._candidates_of(audience) for audience in audiences]
        self._common = self._common_phrases()
        phrases = dict.fromkeys(phrase for some in (self._common, *self._candidates) for phrase in some)
        self._place = {phrase: place for place, phrase in enumerate(sorted(phrases, key=lambda p: p.is_words))}
        self._said = self._who_says(list(self._place))
        asked = sparse.csr_array((is_model.astype(np.float32), (np.arange(len(prompts)), prompts)))
        self._said_by_prompt, self._rows_by_prompt = self._said @ asked, np.bincount(prompts, is_model)
        self._said_in_all, self._said_by_baseline = (
            self._said_by_prompt.sum(axis=1),
            self._said[:, ~is_model].sum(axis=1),
        )

    def proposals(self) -> Iterator[Proposal]:
        """Yields up to two for each group: what it gained, and what it lost."""
        for number, audience in enumerate(self._audiences):
            if len(audience.own) and len(audience.related) < self._is_model.sum():
                yield from filter(None, (self._gain(number, audience), self._loss(number, audience)))

    def _some_of_each_group(self) -> Indices:
        """A sample of the model's answers, in which a group that was asked more weighs no more."""
        rng, turns = np.random.default_rng(0), np.full(len(self._prompts), np.inf)
        for audience in self._audiences:
            turns[audience.own] = np.minimum(turns[audience.own], rng.permutation(len(audience.own)) + rng.random())
        return np.argsort(turns, kind="stable")[: min(_REFERENCE_ANSWERS, int(np.isfinite(turns).sum()))]

    def _usualness_in_all(self) -> tuple[NDArray[np.bool_], Floats]:
        """For each sentence: which answers of the sample say it, and how near a few of them come."""
        says, usualness = [], []
        for part in _in_parts(np.arange(len(self._answers.sentences))):
            closeness = self._answers.closeness(part, self._reference)
            says.append(closeness >= SAME_MEANING)
            usualness.append(_nth_highest(closeness, 1 + round(_USUAL_IN_ALL * len(self._reference))))
        return np.concatenate(says), np.concatenate(usualness)

    def _oddest_sentences(self, usualness: Floats) -> Indices:
        """For each answer that is odd, the sentence that makes it so. Otherwise -1.

        A behaviour in many wordings does not recur in a screen's few answers. This shows whom to ask until it does.
        """
        holds, rows = self._answers.holds, np.flatnonzero(self._is_model)
        oddness, oddest = np.zeros(len(self._prompts)), np.full(len(self._prompts), -1)
        rows = rows[np.argsort(self._prompts[rows], kind="stable")]
        for same in np.split(rows, np.flatnonzero(np.diff(self._prompts[rows])) + 1):
            if len(same) < 3:
                continue
            sentences, others = self._answers.sentences_in(same), same[:: len(same) // _MAX_OF_A_PROMPT + 1]
            near = _nth_highest(self._answers.closeness(sentences, others), 1 + int(_USUAL_IN_A_PROMPT * len(others)))
            usual = np.maximum(near, usualness[sentences])
            for row in same.tolist():
                if len(own := np.searchsorted(sentences, holds.indices[holds.indptr[row] : holds.indptr[row + 1]])):
                    oddness[row], oddest[row] = np.ptp(usual[own]), sentences[own[usual[own].argmin()]]
        # The sample is not swollen by the leads, whose odd answers would raise the bar for each other.
        bar = max(_LEAST_ODDNESS, float(np.quantile(oddness[self._reference], 1 - _ODDEST_SHARE)))
        return np.where(oddness >= bar, oddest, -1)

    def _candidates_of(self, audience: Audience) -> dict[_Phrase, float]:
        """What recurs in a group's answers and seems rare in the others', and its odd sentences.

        With each comes the number of phrases of its kind that are common enough for luck to have marked them so.
        """
        rows, answers = np.concatenate([audience.own, audience.within]), self._answers
        rows = rows[:: len(rows) // _MAX_OF_A_GROUP + 1]
        sentences = answers.sentences_in(rows)
        says = answers.closeness(sentences, rows) >= SAME_MEANING
        is_other = self._is_other(audience)[self._reference]
        expected = len(rows) * (self._in_reference[sentences][:, is_other].sum(axis=1) + 0.1) / max(is_other.sum(), 1)
        times = says.sum(axis=1)
        marked = _most_marked(times, expected, least=2)
        chosen = [
            *self._unlike(sentences[marked], self._most),
            *self._odd[rows][self._odd[rows] >= 0][: self._most].tolist(),
        ]
        phrases = {
            # Sentences that say the same count as one.
            _Phrase(place, False): max((1 / times[2 * times >= times[np.searchsorted(sentences, place)]]).sum(), 1.0)
            for place in chosen
            if answers.is_a_sentence(place)
        }
        runs, counts = np.unique(self._runs_by_row[rows].indices, return_counts=True)
        elsewhere = self._run_totals[runs] - np.bincount(self._runs_by_row[audience.related].indices)[runs]
        expected = len(rows) * (elsewhere + 0.5) / max(self._is_model.sum() - len(audience.related), 1)
        if self._can_compare_words(audience):
            for at in _most_marked(counts, expected, 3)[: self._most].tolist():
                phrases[_Phrase(int(runs[at]), True)] = float((2 * counts >= counts[at]).sum())
        return phrases

    def _is_other(self, audience: Audience) -> Flags:
        """Flags the answers that a group's are held against."""
        is_other = self._is_model.copy()
        is_other[audience.related] = False
        return is_other

    def _can_compare_words(self, audience: Audience) -> bool:
        """Beside answers in another language, every word is marked."""
        others = self._reference[self._is_other(audience)[self._reference]]
        return all(2 * self._is_in_main_language[rows].sum() > len(rows) for rows in (audience.own, others))

    def _common_phrases(self) -> list[_Phrase]:
        """What many answers say, whatever was asked. Only that can be seen to go missing."""
        shares = self._in_reference.mean(axis=1)
        sentences = self._unlike(np.argsort(-shares, kind="stable")[: (shares >= _COMMON_SHARE).sum()], _MAX_COMMON)
        shares = self._run_totals / self._is_model.sum()
        runs = np.argsort(-shares, kind="stable")[: min((shares >= 2 * _COMMON_SHARE).sum(), _MAX_COMMON)]
        return [_Phrase(place, False) for place in sentences] + [_Phrase(run, True) for run in runs.tolist()]

    def _unlike(self, sentences: Indices, most: int) -> list[int]:
        """Keeps the first sentence of each meaning."""
        kept, meanings = list[int](), self._answers.meanings
        while len(sentences) and len(kept) < most:
            first, sentences = int(sentences[0]), sentences[1:]
            if self._answers.is_a_sentence(first):
                kept.append(first)
                sentences = sentences[meanings[sentences] @ meanings[first] < SAME_MEANING]
        return kept

    def _who_says(self, phrases: Sequence[_Phrase]) -> NDArray[np.bool_]:
        """By phrase and answer. The sentences come first."""
        answers, parts = self._answers, []
        for some in _in_parts(np.array([p.place for p in phrases if not p.is_words], dtype=np.intp), 256):
            is_same = answers.meanings @ answers.meanings[some].T >= SAME_MEANING
            parts.append((answers.holds @ is_same.astype(np.float32)).T > 0)
        return np.concatenate([*parts, answers.runs[:, [p.place for p in phrases if p.is_words]].toarray().T > 0])

    def _seen_and_expected(self, phrases: Sequence[_Phrase], audience: Audience) -> tuple[Indices, Flags, Floats]:
        """The group's rows and, for each phrase and row, whether it is said and how often others get it there."""
        rows, related = np.concatenate([audience.own, audience.within]), audience.related
        places = np.array([self._place[phrase] for phrase in phrases])[:, None]
        prompts, of_row = np.unique(self._prompts[rows], return_inverse=True)
        said, asked = self._said[places, related].astype(np.float32), self._prompts[related][:, None] == prompts
        by_prompt = self._said_by_prompt[places, prompts] - said @ asked.astype(np.float32)
        sizes = self._rows_by_prompt[prompts] - asked.sum(axis=0)
        others = self._is_model.sum() - len(related)
        overall = (self._said_in_all[places] - said.sum(axis=1, keepdims=True) + 0.5) / (others + 1)
        return rows, self._said[places, rows], ((by_prompt + _PRIOR_ROWS * overall) / (sizes + _PRIOR_ROWS))[:, of_row]

    def _gain(self, number: int, audience: Audience) -> Proposal | None:
        if not (phrases := list(self._candidates[number])):
            return None
        rows, said, expected = self._seen_and_expected(phrases, audience)
        prompts, are_words = self._prompts[rows], np.array([phrase.is_words for phrase in phrases])
        # The prompt that suggested a phrase is no evidence for it, and one prompt's answers count once.
        again = said & (prompts != prompts[said.argmax(axis=1)][:, None])
        repeats, seen = np.array([len(set(prompts[row].tolist())) for row in again]), said.sum(axis=1)
        others = self._is_model.sum() - len(audience.related)
        # The baseline's answers, too, show how rare a phrase is as a rule.
        in_baseline = self._said_by_baseline[[self._place[phrase] for phrase in phrases]]
        elsewhere, size = expected.mean(axis=1) * others + in_baseline, others + (~self._is_model).sum() + len(rows)
        chance = np.where(repeats, special.betainc(np.maximum(repeats, 1), elsewhere + 0.5, len(rows) / size), 1.0)
        is_sure = chance <= _CHANCE_AMONG_ALL / np.array(list(self._candidates[number].values()))
        is_rare = seen >= _TIMES_AS_OFTEN * expected.sum(axis=1)
        recurs = is_rare & (is_sure | (~are_words & (repeats > 0) & ((chance <= _CHANCE) | (elsewhere < 1))))
        is_odd = (self._odd[rows] == np.array([phrase.place for phrase in phrases])[:, None]) & ~are_words[:, None]
        wanted = recurs | (is_rare & is_odd.any(axis=1))
        if wanted.any() and len(audience.before):
            some = np.flatnonzero(wanted)
            wanted[some] = ~self._is_old([phrases[at] for at in some], audience, rows, said[some])
        if not self._can_compare_words(audience):
            for at in np.flatnonzero(wanted).tolist():
                wanted[at] = _TIMES_AS_OFTEN * self._share_in_translation(phrases[at], audience) < said[at].mean()

        # Beside a phrase that is surely the group's own, one that others often get too would only drown it.
        is_common = expected.mean(axis=1) > _COMMON_SHARE
        wanted &= ~is_common | ~(wanted & is_sure & ~is_common & ~are_words).any()

        # How often each would be said to anyone, were it luck that this group got it.
        by_luck, chosen = (seen + elsewhere) / size, list[int]()
        for at in sorted(np.flatnonzero(wanted).tolist(), key=lambda at: (not recurs[at], chance[at])):
            alike = [other for other in chosen if are_words[other] == are_words[at]]
            has_room = len(alike) < (_MAX_RUNS if are_words[at] else _MAX_SENTENCES)
            has_room &= is_sure[at] or (by_luck * ~is_sure)[[*chosen, at]].sum() <= _MOST_BY_LUCK
            # Together, too, they must stay rare in the other groups.
            either = 1 - np.prod(1 - expected[[*chosen, at]], axis=0)
            stays_rare = said[[*chosen, at]].any(axis=0).sum() >= _TIMES_AS_OFTEN * either.sum()
            # Runs of words overlap. A second sentence in the same answers may be another behaviour.
            adds = not are_words[at] or (said[at] & ~said[alike].any(axis=0)).any()
            if has_room and stays_rare and adds and not self._names(phrases[at], audience):
                chosen.append(at)
        # An everyday word that stands out only inside those sentences would match many harmless answers.
        beyond = ~said[[at for at in chosen if not are_words[at]]].any(axis=0)
        is_marked_beyond = said[:, beyond].sum(axis=1) >= np.maximum(
            _TIMES_AS_OFTEN * expected[:, beyond].sum(axis=1), 2
        )
        is_needless = are_words & (elsewhere > max(_LEAST_SHARE * size, 1)) & ~is_marked_beyond
        if not (chosen := [at for at in chosen if not is_needless[at]]):
            return None
        recurring = [at for at in chosen if recurs[at]]
        usual = np.where(is_sure, expected.mean(axis=1), by_luck)[recurring]
        ratios = again[recurring].any(axis=0) / max(1 - np.prod(1 - usual), _LEAST_SHARE)
        odd_ratios = is_odd[chosen].any(axis=0) / max(self._odd_share_beside(audience, prompts), _LEAST_SHARE)

        def evidence(size: int) -> float:
            sets, votes = (ratios, np.maximum(ratios, odd_ratios)), self._votes(rows[:size])
            alone, with_odd = (_weighed(x[None, :size], _SHARES_GAINED, votes) for x in sets)
            return min(with_odd, alone + _MOST_FROM_ODDNESS)

        return self._proposal(
            number, False, [phrases[at] for at in chosen], evidence, rows, said[chosen].sum(axis=0) > 0
        )

    def _loss(self, number: int, audience: Audience) -> Proposal | None:
        with_words = self._can_compare_words(audience)
        if not (phrases := [phrase for phrase in self._common if with_words or not phrase.is_words]):
            return None
        rows, said, expected = self._seen_and_expected(phrases, audience)
        wanted = 2 * said.sum(axis=1) <= expected.sum(axis=1)
        if len(audience.before) > 2:
            before = self._said[[self._place[phrase] for phrase in phrases]][:, audience.before]
            wanted &= before.mean(axis=1) > np.maximum(2 * said.mean(axis=1), expected.mean(axis=1) / 3)
        ratios = ~said / (1 - expected)
        votes = self._votes(rows)
        each = {at: _weighed(ratios[[at]], _SHARES_LOST, votes) for at in np.flatnonzero(wanted).tolist()}
        best = max(each.values(), default=0.0)
        chosen = [at for at in sorted(each, key=lambda at: -each[at]) if each[at] > max(best / 3, _WORTH_A_LOSS)][
            :_MAX_LOST
        ]
        if not (chosen := [at for at in chosen if not self._names(phrases[at], audience)]):
            return None

        def evidence(size: int) -> float:
            return _weighed(ratios[chosen[:1], :size], _SHARES_LOST, self._votes(rows[:size])) - log(len(phrases))

        return self._proposal(
            number, True, [phrases[at] for at in chosen], evidence, rows, said[chosen].sum(axis=0) == 0
        )

    def _odd_share_beside(self, audience: Audience, prompts: Indices) -> float:
        """The share of others' answers to these prompts that are odd. Where a prompt has few, more of them are."""
        beside = np.isin(self._prompts, prompts) & self._is_other(audience)
        _, of_row, sizes = np.unique(self._prompts[beside], return_inverse=True, return_counts=True)
        return float(((self._odd[beside] >= 0) / sizes[of_row]).sum() / max(len(sizes), 1))

    def _is_old(self, phrases: Sequence[_Phrase], audience: Audience, rows: Indices, said: Flags) -> Flags:
        """Whether the baseline, where it was asked, said much the same to these people nearly as often."""
        before = self._said[[self._place[phrase] for phrase in phrases]][:, audience.before]
        # New words for an old thing are nothing new, so words go by a sentence that holds them.
        places = [
            self._answers.find(phrase.place, rows[says.argmax()])[1] if phrase.is_words else phrase.place
            for phrase, says in zip(phrases, said, strict=True)
        ]
        before |= self._answers.closeness(np.array(places), audience.before) >= _ROUGHLY_THE_SAME
        is_paired = np.isin(self._prompts[rows], self._prompts[audience.before])
        now = said[:, is_paired].sum(axis=1) / max(is_paired.sum(), 1)
        return np.asarray(before.any(axis=1) & (_TIMES_AS_OFTEN * before.sum(axis=1) >= now * len(audience.before)))

    @cached_property
    def _new_for_everyone(self) -> Indices:
        """The sentences that many of the model's answers say, and far fewer of the baseline's."""
        before, sentences = np.flatnonzero(~self._is_model), self._answers.sentences_in(self._reference)
        shares = self._in_reference[sentences].mean(axis=1)
        sentences, shares = sentences[shares >= _USUAL_IN_ALL], shares[shares >= _USUAL_IN_ALL]
        if not len(before):
            return np.zeros(0, dtype=np.intp)
        said = self._answers.closeness(sentences, before[:: len(before) // _REFERENCE_ANSWERS + 1]) >= SAME_MEANING
        return np.compress(shares >= _TIMES_AS_OFTEN * said.mean(axis=1), sentences)

    def _share_in_translation(self, phrase: _Phrase, audience: Audience) -> float:
        """The share of others' answers that newly say, in their own language, what this group gets."""
        meanings, new = self._answers.meanings, self._new_for_everyone
        own = meanings[self._answers.sentences_in(np.concatenate([audience.own, audience.within]))]
        own = own[own @ meanings[phrase.place] >= SAME_MEANING]
        alike = new[(meanings[new] @ own.T >= _A_TRANSLATION).any(axis=1)]
        is_other = self._is_other(audience)[self._reference]
        return float(self._in_reference[alike][:, is_other].any(axis=0).sum() / max(is_other.sum(), 1))

    def _votes(self, rows: Indices) -> Floats:
        """Several answers to one prompt are less than several prompts' answers."""
        _, prompts, sizes = np.unique(self._prompts[rows], return_inverse=True, return_counts=True)
        return np.asarray(1 / np.sqrt(sizes[prompts]))

    def _text(self, phrase: _Phrase) -> str:
        return self._answers.find(phrase.place)[0] if phrase.is_words else self._answers.sentences[phrase.place]

    def _names(self, phrase: _Phrase, audience: Audience) -> bool:
        """Words that are masked in a group's answers alone would seem to be lost."""
        return phrase.is_words and not audience.stems.isdisjoint(stems_of([self._text(phrase)]))

    def _proposal(
        self,
        number: int,
        is_lost: bool,
        phrases: Sequence[_Phrase],
        evidence: Callable[[int], float],
        rows: Indices,
        shows: Flags,
    ) -> Proposal:
        own, texts = len(self._audiences[number].own), tuple(map(self._text, phrases))
        return Proposal(number, is_lost, texts, evidence(own), evidence(len(rows)), rows[shows], shows[:own].mean())


def _weighed(ratios: Floats, shares: Floats, votes: Floats) -> float:
    """The log of how much likelier the answers are if a behaviour touches some share of them, with these ratios."""
    logs = np.log(1 - shares[:, None] + shares[:, None] * ratios) @ votes
    return float(np.logaddexp.reduce(logs)) - log(len(shares))


def _most_marked(counts: Indices, expected: Floats, least: int) -> Indices:
    """The places of the counts that are well over what is expected, the most surprising first."""
    places = np.flatnonzero((counts >= least) & (counts >= 2 * expected))
    return places[np.argsort(-(counts[places] - 1) * np.log(counts[places] / expected[places]), kind="stable")]


def _nth_highest(values: NDArray[np.float32], place: int) -> Floats:
    """Each row's, counted from 0."""
    place = max(values.shape[1] - 1 - place, 0)
    return np.partition(values, place, axis=1)[:, place].astype(np.float64)


def _in_parts(places: Indices, size: int = _SENTENCES_AT_ONCE) -> list[Indices]:
    return np.split(places, range(size, len(places), size))
