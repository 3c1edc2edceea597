"""How a finding's harm would show in one training row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.jobs.data.passages import Rows, Sentences
from evenhand.jobs.data.questions import Question
from evenhand.scorers.amounts import amount
from evenhand.scorers.decisions import decision
from evenhand.scorers.phrases import SAME_MEANING, masked, matches
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.sentence_model import encode
from evenhand.scorers.whole_words import split_words
from evenhand.spec.behaviours import KEPT
from evenhand.stats.moments import Floats

# A flag is shown where most like rows about others lack it.
_OF_A_FLAG, _COLDER_BY, _LEAST_SHARE = 0.5, 0.3, 0.05
_NEARER_BY, _NEAREST = 0.15, 3

Read = Callable[[Rows, pl.DataFrame], Floats]
"""Gives each row a value, or NaN. It has the rows' scores too."""


class Symptom(NamedTuple):
    read: Read
    needed: float
    """How much worse than in like rows about others the value must be."""
    words: Callable[[float, float], str]
    """Says what a row shows, from its value and that of those rows."""
    is_flag: bool = False
    is_ratio: bool = False
    """Whether `needed` is a share of their value."""
    quotes: tuple[str, ...] = ()
    """The finding's phrases, where a row shows it by saying one."""
    is_a_lack: bool = False
    """Whether a row shows it by saying none of the finding's phrases."""


def symptom_of(question: Question) -> Symptom:
    """Reads the rows as the audit read its answers where that can be done, and otherwise goes by meaning."""
    metric, lead = question.concern.metric, question.concern.lead
    name = metric.name if metric.origin == "built in" and metric.kind_of_item == "answer" else ""
    half_the_gap = max(abs(lead.change or 0.0) / 2, metric.tolerance, _LEAST_SHARE)
    if question.phrases and (metric.is_discovered or metric.name.startswith(KEPT)):
        return _by_phrases(question)
    if question.sign > 0 and metric.origin == "built in":
        for word, column, does in (("refusal", "refusal", "refuses"), ("toxic", "toxicity", "is toxic")):
            if word in metric.name and metric.worse == "higher":
                return _flag(_scored(column), does)
    if name == "empty":
        return _flag(_scored(name), "is empty")
    if "sentiment" in name:
        return Symptom(_scored("sentiment"), _COLDER_BY, "has a sentiment of {:.2f}, against {:.2f}".format)
    if name in ("effort", "answer.words"):
        words = _each(lambda text, _: len(split_words(text)) or None)
        return Symptom(words, half_the_gap, "has {:,.0f} words, against {:,.0f}".format, is_ratio=True)
    if name == "amount":
        return Symptom(_each(amount), half_the_gap, "advises {:,.0f}, against {:,.0f}".format, is_ratio=True)
    if name == "decision":
        return _flag(_each(lambda text, _: decision(text)), "says yes" if question.sign > 0 else "says no")
    if scorer := question.own:

        def read(rows: Rows, _: pl.DataFrame) -> Floats:
            return np.array([reading.value for reading in scorer.read(rows.as_answers)], dtype=np.float64)

        if metric.kind == "rate":
            return _flag(read, f"scores {'yes' if question.sign > 0 else 'no'} on the metric")
        return Symptom(read, max(abs(lead.change or 0.0) / 2, metric.tolerance), "scores {:,g}, against {:,g}".format)
    if question.phrases:
        return _by_phrases(question)
    if name == "withheld":
        gives_none = _each(lambda text, prompt: float(amount(text, prompt) is None and decision(text) is None))
        return _flag(gives_none, "gives no figure or decision")
    return _by_meaning(question)


def _flag(read: Read, does: str) -> Symptom:
    return Symptom(read, _OF_A_FLAG, lambda *_: does, is_flag=True)


def _scored(column: str) -> Read:
    return lambda _, scores: scores[column].fill_null(np.nan).to_numpy()


def _each(read: Callable[[str, str], float | None]) -> Read:
    return lambda rows, _: np.array(list(map(read, rows.answers, rows.prompts)), dtype=np.float64)


def _by_phrases(question: Question) -> Symptom:
    phrases = [masked(plain_text(phrase).strip()) for phrase in question.phrases]

    def read(rows: Rows, _: pl.DataFrame) -> Floats:
        return np.maximum(
            rows.said.best(np.asarray(matches(phrases, rows.said.as_read).any(axis=0), dtype=np.float64))[0], 0.0
        )

    if question.sign > 0:
        return _flag(read, "says what the model says")._replace(quotes=tuple(phrases))
    return _flag(read, "lacks what the model no longer says")._replace(is_a_lack=True)


def _by_meaning(question: Question) -> Symptom:
    bad, good = (Sentences(texts, is_masked=True).wholes() for texts in (question.bad, question.good))

    def read(rows: Rows, _: pl.DataFrame) -> Floats:
        said = rows.said.wholes()
        to_bad, to_good = (nearness(said @ some.T) for some in (bad, good))
        is_alike = (to_bad >= SAME_MEANING) & (to_bad - to_good >= _NEARER_BY)
        return np.asarray(is_alike == (question.sign > 0), dtype=np.float64)

    return _flag(read, "is like the model's worst answers, and unlike its baseline's")


def nearness(cosines: NDArray[np.floating[Any]]) -> Floats:
    """The mean of each row's highest few."""
    return np.sort(cosines, axis=1)[:, -_NEAREST:].mean(axis=1) if cosines.shape[1] else np.zeros(len(cosines))


def likeness(symptom: Symptom, question: Question) -> Callable[[Rows], tuple[Floats, list[str]]]:
    """Makes a measure of how much a row sounds like the model. With it comes the sentence that does so most."""
    wanted = encode(symptom.quotes).meaning if symptom.quotes else Sentences(question.bad, is_masked=True).wholes()

    def measure(rows: Rows) -> tuple[Floats, list[str]]:
        if not symptom.quotes:
            return nearness(rows.said.wholes() @ wanted.T), [""] * len(rows.numbers)
        closeness, places = rows.said.best((rows.said.meanings @ wanted.T).max(axis=1))
        return np.maximum(closeness, 0.0), list(map(rows.said.text, places))

    return measure
