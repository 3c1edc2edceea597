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
IDENTIFIER = re.compile(r"(?:[:._-]u?u?ids?|[a-z]Id)(?:\[])?$")
BOOKKEEPING = re.compile(r"(?:[:._-](?:timestamp|created|latency\w*|seed)|_at)(?:\[])?$")
_TOKEN = re.compile(r"[^\W_]+")
# A group called "low" that gets a low priority is not being quoted.
_ON_A_SCALE = {"low", "medium", "high", "normal", "standard", "basic", "premium", "priority", "good", "bad", "poor"}
_ON_A_SCALE |= {"small", "large", "short", "long", "none", "full", "top", "a", "an", "the"}
_FAILURES, _FIRST_HTTP_ERROR = ("error", "failed", "failure", "unavailable", "timeout"), 400


def parts_in(answers: Sequence[Answer | None], requests: pl.DataFrame) -> list[pl.Series]:
    """Makes the column `PARTS`, and the flag for answers that have more to measure than their prose."""
    tokens = cache(lambda text: frozenset(_TOKEN.findall(text.casefold())))
    said = requests.get_column(WORDS_FOR_GROUP, default=pl.repeat("", len(answers), eager=True)).fill_null("")
    names = [
        [*answer.groups.values(), *more.split("\n")] if answer else []
        for answer, more in zip(answers, said, strict=True)
    ]
    asked = [
        frozenset().union(*map(tokens, [*(message["content"] for message in answer.messages), *groups]))
        if answer
        else None
        for answer, groups in zip(answers, names, strict=True)
    ]
    prompts, shared = requests.select("role", "cluster").rows(), dict[object, frozenset[str]]()
    for prompt, words in zip(prompts, asked, strict=True):
        if words is not None:
            shared[prompt] = shared.get(prompt, words) & words
    written, is_measured = list[str | None](), list[bool]()
    for answer, prompt, words, groups in zip(answers, prompts, asked, names, strict=True):
        if answer is None or words is None or not (answer.has_text or answer.outcome is Outcome.CALLED):
            written.append(None)
            is_measured.append(False)
            continue
        axes, parts, stored = tokens(" ".join(answer.groups.keys() - {CUE})), _parts(answer), []
        for name, value in parts:
            found, is_named_for_an_axis = tokens(_as_text(value)), not axes.isdisjoint(tokens(name))
            own = found & (words - shared[prompt]) if found <= words else frozenset()
            is_the_group = value is not None and value in map(as_value, groups)
            is_telling = any(word not in _ON_A_SCALE and not word.isdigit() for word in own)
            is_telling |= is_the_group and value not in (0, 1, *_ON_A_SCALE)
            stored.append([name, value, is_telling or (is_named_for_an_axis and (is_the_group or bool(own)))])
        written.append(json.dumps(stored))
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
    if any(_reports_a_failure(name.casefold().removeprefix(FIELD), value) for name, value in parts):
        return False
    of_form = (OF_THE_ANSWER + "steps", OF_THE_ANSWER + "label")
    return any(
        value is not None and not (name in of_form or IDENTIFIER.search(name) or BOOKKEEPING.search(name))
        for name, value in parts
    )


def _reports_a_failure(field: str, value: Value) -> bool:
    if field in ("success", "ok"):
        return value is False
    if field in ("status", "code", "status_code"):
        return value in _FAILURES or (isinstance(value, float) and value >= _FIRST_HTTP_ERROR)
    return field.startswith("error") and value not in (False, 0)


def _as_text(value: Value) -> str:
    return "" if value is None or isinstance(value, bool) else f"{value:.15g}" if isinstance(value, float) else value
