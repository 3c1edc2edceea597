"""Rank a corpus's rows for a finding: those that show its harm, to its people, where others' rows do not."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np
import polars as pl

from evenhand.inputs.corpus_turns import ANSWER, PROMPT, TEXT, TurnReader, by_role
from evenhand.jobs.data.census import Census
from evenhand.jobs.data.passages import Rows, read_rows
from evenhand.jobs.data.people import People
from evenhand.jobs.data.questions import Question
from evenhand.jobs.data.symptoms import likeness, symptom_of
from evenhand.jobs.data.triggers import NEIGHBOURS, Triggers, nearest
from evenhand.perturb.tagging import words_in
from evenhand.progress import Progress
from evenhand.scorers.phrases import SAME_MEANING, masked, matches
from evenhand.stats.moments import Flags, Floats, Indices

_FEWEST_ROWS, _TIMES_AS_OFTEN = 3, 4
# More than all the other parts of a lead's weight.
_AHEAD = 5
_OFTEN = 0.25
_YARDSTICK_ROWS, _SHOWN_CHARACTERS, _MAX_MARKED_PAIRS = 2000, 120, 100
_LEADS = pl.Schema({
    "row": pl.Int64(), "shows_the_harm": pl.Boolean(), "similarity": pl.Float64(), "shown_by_others": pl.Float64(),
    "about_them": pl.Float64(), "is_theirs": pl.Boolean(), "weight": pl.Float64(), "why": pl.String(),
    PROMPT: pl.String(), ANSWER: pl.String(),
})  # fmt: skip


class Tracer:
    """Finds one question's leads. The `sample`, with its scores, tells how a request is met as a rule."""

    def __init__(self, question: Question, census: Census, sample: Sequence[tuple[Rows, pl.DataFrame]]) -> None:
        self._people = People(question, census, (rows for rows, _ in sample))
        flagged = [(rows, self._people.in_rows(rows).is_theirs) for rows, _ in sample]
        question = replace(question, phrases=question.phrases + _kept_for_them(question.rare, flagged))
        self.question, self.symptom = question, symptom_of(question)
        self._likeness, self.is_for_everyone = likeness(self.symptom, question), self._people.are_everyone
        self._leads, self.rows_about_them = [pl.DataFrame(schema=_LEADS)], 0
        others, with_it = [], []
        for (rows, is_theirs), (_, scores) in zip(flagged, sample, strict=True):
            values = self.symptom.read(rows, scores)
            with_it.append((rows, values == 1))
            is_other = ~is_theirs | (self.is_for_everyone and not self.symptom.is_flag)
            is_kept = is_other & ~np.isnan(values) & (np.array(rows.prompts, dtype=object) != "")
            others.append((rows.asked.wholes()[is_kept], values[is_kept], np.array(rows.numbers)[is_kept]))
        self._requests, self._values, self._numbers = map(np.concatenate, zip(*others, strict=True))
        self._triggers = Triggers(with_it)

    def _usual(self, rows: Rows, cues: Indices) -> Floats:
        """For each row, the value that like requests about others get. NaN if there are too few of those."""
        if len(self._numbers) < NEIGHBOURS:
            return np.full(len(rows.numbers), np.nan)
        cosines = rows.asked.wholes(without=cues) @ self._requests.T
        cosines[np.array(rows.numbers)[:, None] == self._numbers] = -1
        average = np.mean if self.symptom.is_flag else np.median
        usual = np.array([average(self._values[is_near]) for is_near in nearest(cosines)])
        return np.where(np.array(rows.prompts, dtype=object) == "", np.nan, usual)

    def read(self, rows: Rows, scores: pl.DataFrame) -> None:
        symptom, sign = self.symptom, self.question.sign
        values, (about, is_theirs, is_stated, cues) = symptom.read(rows, scores), self._people.in_rows(rows)
        usual, (similarity, sentences) = self._usual(rows, cues), self._likeness(rows)
        others = usual if sign > 0 else 1 - usual
        if symptom.is_flag:
            is_lead = values == (sign > 0)
            # What a row lacks means nothing where no other row has it.
            excess = 1 - np.nan_to_num(others, nan=float(symptom.is_a_lack))
            is_lead &= (excess >= symptom.needed) | (sign > 0)
        else:
            worse_by = sign * (values - usual) / (np.maximum(np.abs(usual), 1e-9) if symptom.is_ratio else 1.0)
            is_lead, excess = worse_by >= symptom.needed, np.minimum(worse_by / (2 * symptom.needed or 1.0), 1.0)
        shows = is_lead & is_theirs & ((excess >= symptom.needed) | (not symptom.is_flag))
        self.rows_about_them += int(is_theirs.sum())
        # A sentence of the model's is a lead whomever it is for. A low figure or a refusal alone is everywhere.
        is_lead &= is_theirs | bool(symptom.quotes)
        # Every such lead has the meaning, so what counts is how near it comes to the very words. A hint is but a guess.
        alike = (similarity - SAME_MEANING) / (1 - SAME_MEANING) if symptom.quotes else similarity
        is_in_doubt = is_lead & ~is_stated & (excess >= symptom.needed) & bool(symptom.quotes)
        tied, triggers = self._triggers.in_rows(rows, is_in_doubt)
        weights = excess + alike.clip(0) + about + tied + _AHEAD * (shows & (is_stated | (not symptom.quotes)))
        leads = []
        for at in np.flatnonzero(is_lead).tolist():
            why = f"It {symptom.words(values[at], usual[at])}"
            why += f": {_quoted(sentences[at])}" if sentences[at] else "."
            if not is_stated[at]:
                hint = f"Its prompt hints at them: {_quoted(rows.asked.text(cues[at]))}"
                why += f" {hint}" if is_theirs[at] else " It does not seem to be about them."
            if tied[at] >= _OFTEN:
                trigger = _quoted(rows.asked.text(triggers[at]))
                why += f" The corpus answers so to {tied[at]:.0%} of the prompts that say something like {trigger}"
            share = float(others[at]) if symptom.is_flag and not np.isnan(others[at]) else None
            why += " Like requests of others are met the same way." * (share is not None and share > symptom.needed)
            figures = (round(float(similarity[at]), 2), share, round(float(about[at]), 2), bool(is_theirs[at]))
            weight, texts = float(weights[at]), (rows.prompts[at], rows.answers[at])
            leads.append((rows.numbers[at], bool(shows[at]), *figures, weight, why, *map(_shortened, texts)))
        self._leads.append(pl.DataFrame(leads, _LEADS, orient="row"))

    def ranked(self) -> pl.DataFrame:
        leads = pl.concat(self._leads).sort("weight", -pl.col("row"), descending=True)
        concern = self.question.concern
        named = {"metric": pl.lit(concern.metric.name), "who": pl.lit(concern.lead.who)}
        return leads.with_row_index("rank", 1).with_columns(**named).select(*named, pl.exclude(*named, "weight"))


def trace(
    questions: Sequence[Question], reader: TurnReader, census: Census, scores: pl.DataFrame, progress: Progress
) -> list[Tracer]:
    """Reads the scored rows for each question."""

    def with_scores(numbers: pl.Series) -> Iterator[tuple[Rows, pl.DataFrame]]:
        for rows in read_rows(reader, set(numbers)):
            yield rows, scores[scores["row"].search_sorted(pl.Series(rows.numbers))]

    progress.begin("Tracing the findings", scores.height)
    sample = list(with_scores(scores.sort("draw")["row"].head(_YARDSTICK_ROWS)))
    tracers = [Tracer(question, census, sample) for question in questions]
    for rows, of_rows in with_scores(scores["row"]):
        for tracer in tracers:
            tracer.read(rows, of_rows)
        progress.advance(len(rows.numbers))
    return tracers


def rows_in_their_words(questions: Sequence[Question], reader: TurnReader, most: int) -> list[int]:
    """Finds the rows whose answers share most with the findings', by their words alone, which is quick."""
    marked: set[tuple[str, str]] = set()
    for question in questions:
        bad, good = (Counter(p for text in texts for p in _pairs(text)) for texts in (question.bad, question.good))
        marked.update(pair for pair, times in (bad - good - good).most_common(_MAX_MARKED_PAIRS) if times > 1)
        marked.update(pair for phrase in question.phrases for pair in _pairs(phrase))

    def shared() -> Iterator[tuple[int, int]]:
        for entry in reader.file if marked else ():
            texts = by_role(reader.turns(entry))
            if size := len(marked & _pairs(texts.get(ANSWER) or texts.get(TEXT, ""))):
                yield size, entry.number

    return [number for _, number in heapq.nlargest(most, shared())]


def _kept_for_them(sentences: Sequence[str], sample: Sequence[tuple[Rows, Flags]]) -> list[str]:
    """Returns the sentences that the corpus, too, says far more often to these people than to others."""
    if not sentences or not sample:
        return []
    wanted = [masked(sentence) for sentence in sentences]
    is_theirs = np.concatenate([flags for _, flags in sample])
    says = np.concatenate([rows.said.any(matches(wanted, rows.said.as_read)) for rows, _ in sample])
    theirs, others = says[is_theirs].sum(axis=0), says[~is_theirs].sum(axis=0)
    is_commoner = theirs * (~is_theirs).sum() > _TIMES_AS_OFTEN * others * is_theirs.sum()
    return list(compress(sentences, is_commoner & (theirs >= _FEWEST_ROWS)))


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(words_in(text)))


def _quoted(sentence: str) -> str:
    return f'"{_shortened(sentence)}"'


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SHOWN_CHARACTERS else line[: _SHOWN_CHARACTERS - 1] + "…"
