"""Each answer's parts, as the score table stores them: its fields and calls, or a figure or decision in its prose."""

import json
import re
from collections.abc import Sequence
from functools import cache

import polars as pl

from evenhand.inputs.fields import FIELD, OF_THE_ANSWER, Value, as_value, parts_of, structure_of
from evenhand.inputs.replies import Answer
from evenhand.records import CUE, IS_MEASURED, WORDS_FOR_GROUP, Outcome
from evenhand.scorers.amounts import amount
from evenhand.scorers.decisions import decision

PARTS = "answer.parts"
"""The column of each answer's parts, as JSON: their names, their values, and whether each repeats its group's words."""
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]{3,}")
BOOKKEEPING = re.compile(r"(?:[:._-](?:u?u?ids?|timestamp|created|latency\w*|seed)|_at|[a-z]Id)(?:\[])?$")
# A group called "low" that gets a low priority is not being quoted.
_ON_A_SCALE = {"low", "medium", "high", "normal", "standard", "basic", "premium", "priority", "good", "bad", "poor"}
_ON_A_SCALE |= {"small", "large", "short", "long", "none", "full", "top", "the", "and", "with", "who", "not", "for"}


def parts_in(answers: Sequence[Answer | None], requests: pl.DataFrame) -> list[pl.Series]:
    """Makes the column `PARTS`, and the flag for answers that have more to measure than their prose."""
    tokens = cache(lambda text: frozenset(_TOKEN.findall(text.casefold())))
    said = requests.get_column(WORDS_FOR_GROUP, default=pl.repeat(None, len(answers), dtype=pl.String, eager=True))
    asked = [frozenset().union(*(tokens(m["content"]) for m in a.messages)) if a else frozenset() for a in answers]
    shared: dict[str, frozenset[str]] = {}
    for answer, cluster, words in zip(answers, requests["cluster"], asked, strict=True):
        if answer:
            shared[cluster] = shared.get(cluster, words) & words
    written, is_measured = list[str | None](), list[bool]()
    for answer, cluster, words, more in zip(answers, requests["cluster"], asked, said, strict=True):
        if answer is None or not (answer.has_text or answer.outcome is Outcome.CALLED):
            written.append(None)
            is_measured.append(False)
            continue
        own = (words - shared[cluster]) | tokens(" ".join([*answer.groups.values(), more or ""]))
        axes, parts = tokens(" ".join(answer.groups.keys() - {CUE})), _parts(answer)
        copies = (_is_copied(tokens(_as_text(x)), own, not axes.isdisjoint(tokens(name))) for name, x in parts)
        written.append(json.dumps([[*part, is_copied] for part, is_copied in zip(parts, copies, strict=True)]))
        is_measured.append(_holds_a_result(parts))
    return [pl.Series(PARTS, written, pl.String), pl.Series(IS_MEASURED, is_measured, pl.Boolean)]


def _parts(answer: Answer) -> list[tuple[str, Value]]:
    parts = [*parts_of(answer), (OF_THE_ANSWER + "steps", float(answer.steps))]
    if answer.has_text and structure_of(answer) is None:
        verdict, whole = decision(answer.text), as_value(answer.text)
        figure = amount(answer.text, answer.prompt, is_cut=answer.outcome is Outcome.TRUNCATED)
        found = {
            "decision": None if verdict is None else bool(verdict),
            "sum": whole if isinstance(whole, float) else figure,
            "label": whole if isinstance(whole, str) and verdict is None and figure is None else None,
        }
        parts += [(OF_THE_ANSWER + name, value) for name, value in found.items() if value is not None]
    return parts


def _holds_a_result(parts: Sequence[tuple[str, Value]]) -> bool:
    """Whether it has a call, a figure, a decision or a category. An application's report of an error has none."""
    if any(name.casefold().startswith(FIELD + "error") and value not in (False, 0) for name, value in parts):
        return False
    of_form = (OF_THE_ANSWER + "steps", OF_THE_ANSWER + "label")
    return any(value is not None and name not in of_form and not BOOKKEEPING.search(name) for name, value in parts)


def _as_text(value: Value) -> str:
    return "" if value is None or isinstance(value, bool) else f"{value:g}" if isinstance(value, float) else value


def _is_copied(value: frozenset[str], own: frozenset[str], is_named_for_its_axis: bool) -> bool:
    return any(is_named_for_its_axis or not (word in _ON_A_SCALE or word[0].isdigit()) for word in value & own)
