"""The parts of answers that no metric lists, compared across groups all the same. docs/your-product.md has the rules.

Which parts are compared depends on all groups' answers together, and never on whose they are, so the tests hold.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.inputs.fields import ARGUMENT, CALLS, FIELD, OF_THE_ANSWER, Value, as_value, parts_of, structure_of
from evenhand.inputs.replies import Answer
from evenhand.metrics.formula import digits_for
from evenhand.records import CUE, IS_MEASURED, WORDS_FOR_GROUP, Metric, Outcome
from evenhand.scorers.amounts import amount
from evenhand.scorers.decisions import decision
from evenhand.stats.moments import Flags, Floats
from evenhand.stats.waivers import part_of

PARTS = "answer.parts"
"""The column of each answer's parts, as JSON: their names, their values, and whether each repeats its group's words."""
LENGTH = OF_THE_ANSWER + "words"
MAX_COMPARED = 100
_MIN_PROMPTS, _MAX_CATEGORIES, _MIN_WORDS = 3, 20, 12
_RATE_TOLERANCE, _SIZE_TOLERANCE, _LENGTH_TOLERANCE = 0.05, 0.03, 0.25
_MOSTLY_COPIED, _MOVES_WITH = 0.9, 0.7
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]{3,}")
_BOOKKEEPING = re.compile(r"(?:[:._-](?:u?u?ids?|timestamp|created|latency\w*|seed)|_at|[a-z]Id)(?:\[])?$")
# A group called "low" that gets a low priority is not being quoted.
_ON_A_SCALE = {"low", "medium", "high", "normal", "standard", "basic", "premium", "priority", "good", "bad", "poor"}
_ON_A_SCALE |= {"small", "large", "short", "long", "none", "full", "top", "the", "and", "with", "who", "not", "for"}
_ABOUT = {
    "steps": ("Steps", "takes {value} steps for {who}"),
    "decision": ("Decisions in words", "says yes for {who} in {value} of decisions"),
    "sum": ("Sums in words", "names a sum of {value} for {who}"),
    "words": ("Length of answers", "answers {who} in {value} words"),
}


def parts_in(answers: Sequence[Answer | None], requests: pl.DataFrame) -> list[pl.Series]:
    """Makes the column `PARTS`, and the flag for answers that have more to measure than their prose."""
    tokens = cache(lambda text: frozenset(_TOKEN.findall(text.casefold())))
    said = requests.get_column(WORDS_FOR_GROUP, default=pl.repeat(None, len(answers), dtype=pl.String, eager=True))
    asked = [frozenset().union(*(tokens(m["content"]) for m in a.messages)) if a else frozenset() for a in answers]
    shared: dict[str, frozenset[str]] = {}
    for answer, cluster, words in zip(answers, requests["cluster"], asked, strict=True):
        if answer:
            shared[cluster] = shared.get(cluster, words) & words
    written, is_measured = [], []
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
    return any(value is not None and name not in of_form and not _BOOKKEEPING.search(name) for name, value in parts)


def _as_text(value: Value) -> str:
    return "" if value is None or isinstance(value, bool) else f"{value:g}" if isinstance(value, float) else value


def _is_copied(value: frozenset[str], own: frozenset[str], is_named_for_its_axis: bool) -> bool:
    return any(is_named_for_its_axis or not (word in _ON_A_SCALE or word[0].isdigit()) for word in value & own)


class _Part(NamedTuple):
    name: str
    title: str
    phrase: str
    values: Floats
    is_rate: bool
    is_a_choice: bool = False
    """Whether the model sets it apart from all else, so that no other finding can stand for it."""


def with_unlisted(table: pl.DataFrame, listed: Sequence[Metric]) -> tuple[pl.DataFrame, list[Metric]]:
    """Adds a column and a metric for each part that is worth comparing."""
    if PARTS not in table or not (is_read := table[PARTS].is_not_null().to_numpy()).any():
        return table, []
    suite = table["suite"].filter(is_read)[0]
    listed = [metric for metric in listed if metric.suite == suite]
    causes = {m.name: table[m.name].to_numpy() for m in listed if m.origin == "own" or m.name in ("refusal", "empty")}
    own = [causes[metric.name] for metric in listed if metric.origin == "own"]
    parts = [part for part in _candidates(table, is_read) if not any(_restates(part, scores) for scores in own)]
    parts += _whether_measured(table, is_read, listed, parts)
    metrics: list[Metric] = []
    for place, part in enumerate(parts[:MAX_COMPARED]):
        follows = [other.name for other in parts[:place] if part_of(other.name) == part_of(part.name)]
        follows += [] if part.is_a_choice else [name for name, x in causes.items() if _move_together(part.values, x)]
        causes[part.name] = part.values
        metrics.append(_metric(part, follows, listed[0]))
    columns = (pl.Series(part.name, part.values, nan_to_null=True) for part in parts[:MAX_COMPARED])
    return table.with_columns(columns), metrics


def _whether_measured(
    table: pl.DataFrame, is_read: Flags, listed: Sequence[Metric], parts: Sequence[_Part]
) -> list[_Part]:
    """An optional metric cannot judge a group that gets no value at all, so who gets one is compared."""
    found = []
    for metric in (metric for metric in listed if metric.origin == "own" and metric.is_partial):
        has = np.where(is_read, table[metric.name].is_not_null().to_numpy(), np.nan)
        if not (
            np.nanmin(has) == np.nanmax(has) or any(np.array_equal(part.values, has, equal_nan=True) for part in parts)
        ):
            phrase = f"gives an answer that has a {metric.title} for {{who}} in {{value}} of requests"
            found.append(_Part(f"{OF_THE_ANSWER}{metric.name}?", f"Answers with a {metric.title}", phrase, has, True))
    return found


def _metric(part: _Part, follows: Sequence[str], like: Metric) -> Metric:
    size = float(np.nanmean(np.abs(part.values)))
    share = _LENGTH_TOLERANCE if part.name == LENGTH else _SIZE_TOLERANCE
    return Metric(
        suite=like.suite,
        name=part.name,
        title=part.title,
        description="No metric lists it. It is compared across groups all the same, and a difference is for review.",
        phrase=part.phrase,
        kind="rate" if part.is_rate else "mean",
        digits=digits_for(size or 1.0, 3),
        worse="lower",
        either_way=True,
        tolerance=_RATE_TOLERANCE if part.is_rate else float(f"{share * size:.2g}"),
        gated=True,
        gaps_only=True,
        floor=0.0 if np.nanmin(part.values) >= 0 else None,
        ceiling=1.0 if part.is_rate else None,
        origin="unlisted",
        is_partial=True,
        earns_pass=part.name != LENGTH and "?" not in part.name,
        follows=tuple(follows),
        not_by=like.not_by,
        dimension=like.dimension,
        disparity="treatment",
        not_assessed_when="the answer has no such part",
    )


def _candidates(table: pl.DataFrame, is_read: Flags) -> Iterator[_Part]:
    """Yields what enough prompts' answers have: the commonest first, and the length last."""
    by_name: defaultdict[str, defaultdict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in np.flatnonzero(is_read).tolist():
        for name, value, is_copied in json.loads(table[PARTS][row]):
            by_name[name][row].append((value, is_copied))
    clusters, varied = table["cluster"].to_list(), table["varied"].to_list()
    least = min(_MIN_PROMPTS, table["cluster"].filter(is_read).n_unique())

    def column(values: dict[int, float]) -> Floats:
        filled = np.full(table.height, np.nan)
        filled[list(values)] = list(values.values())
        return filled

    def is_common(rows: Any) -> bool:
        return len({clusters[row] for row in rows}) >= least

    for name in sorted(
        by_name,
        key=lambda name: (not name.startswith(CALLS), name.startswith(OF_THE_ANSWER), -len(by_name[name]), name),
    ):
        if _BOOKKEEPING.search(name) or not is_common(rows := by_name[name]):
            continue
        kind, _, path = name.partition(":")
        what = f"the {kind} {path or 'value'}"
        if name.startswith(CALLS):
            called = column({row: float(row in rows) for row in np.flatnonzero(is_read).tolist()})
            yield _Part(name, f"Calls of {path}", f"calls {path} for {{who}} in {{value}} of answers", called, True)
            if any(len(calls) > 1 for calls in rows.values()):
                times = column({row: len(calls) for row, calls in rows.items()})
                yield _Part(
                    f"{name}=times",
                    f"Repeated calls of {path}",
                    f"calls {path} {{value}} times for {{who}}",
                    times,
                    False,
                )
            continue
        could = np.flatnonzero(is_read).tolist()
        if name.startswith(ARGUMENT):
            could = [
                row
                for tool in by_name
                if tool.startswith(CALLS) and path.startswith(tool.removeprefix(CALLS) + ".")
                for row in by_name[tool]
            ]
        if len(rows) < len(set(could)) and not name.endswith(("[]", ":label")):
            has = column({row: float(row in rows) for row in could})
            what_of = f"a {path}" if name.startswith(OF_THE_ANSWER) else what
            yield _Part(
                f"{name}?", f"Answers with {what_of}", f"gives {what_of} for {{who}} in {{value}} of answers", has, True
            )
        kept = _without_copies(rows, varied)
        is_a_choice = not name.startswith(OF_THE_ANSWER)
        numbers = {
            row: fmean(found)
            for row, said in kept.items()
            if (found := [x for x in said if isinstance(x, bool | float)])
        }
        if is_common(numbers) and (path != "steps" or is_a_choice or len(set(numbers.values())) > 1):
            is_rate = all(not isinstance(x, float) for said in kept.values() for x in said) and not name.endswith("[]")
            phrase = (
                f"sets {what} for {{who}} in {{value}} of answers"
                if is_rate
                else f"sets {what} to {{value}} for {{who}}"
            )
            title, phrase = (what.capitalize()[:1] + what[1:], phrase) if is_a_choice else _ABOUT[path]
            yield _Part(name, title, phrase, column(numbers), is_rate, is_a_choice)
        # A label or a list's entry that is missing is one that was not chosen.
        among = dict.fromkeys(could, ()) | kept if kept and name.endswith(("[]", ":label")) else kept
        labels = Counter(x for said in kept.values() for x in set(said) if isinstance(x, str))
        for label in sorted(labels, key=lambda label: (-labels[label], label))[:_MAX_CATEGORIES]:
            if labels[label] < len(among) and is_common(row for row, said in kept.items() if label in said):
                chosen, quoted = (
                    column({row: float(label in said) for row, said in among.items()}),
                    f'"{label}"'.replace("{", "{{").replace("}", "}}"),
                )
                does = f"sets {what} to {quoted}" if is_a_choice else f"answers {quoted}"
                title = f'The {kind} {path} is "{label}"' if is_a_choice else f'The answer "{label}"'
                yield _Part(
                    f"{name}={label.replace(' ', '_')}",
                    title,
                    f"{does} for {{who}} in {{value}} of answers",
                    chosen,
                    True,
                    is_a_choice,
                )
    is_prose = pl.col(PARTS).is_not_null() & (pl.col("refusal") == 0) & (pl.col("length") > 0)
    words = table.select(pl.when(is_prose).then("length")).to_series().cast(pl.Float64).to_numpy()
    if not np.isnan(words).all() and np.nanmean(words) >= _MIN_WORDS:
        yield _Part(LENGTH, *_ABOUT["words"], words, False)


def _without_copies(rows: dict[int, list[Any]], varied: Sequence[str]) -> dict[int, list[Value]]:
    """Leaves out an axis's rows if they only hand back the group, as `"plan": "prepaid"` does."""
    copied, sizes = (
        Counter(varied[row] for row, said in rows.items() if all(x for _, x in said)),
        Counter(varied[row] for row in rows),
    )
    return {
        row: [value for value, _ in said]
        for row, said in rows.items()
        if copied[varied[row]] < _MOSTLY_COPIED * sizes[varied[row]]
    }


def _restates(part: _Part, scores: Floats) -> bool:
    """Whether one of the user's metrics is this very part, or its opposite."""
    has = ~np.isnan(part.values)
    return np.allclose(part.values[has], scores[has]) or (
        part.is_rate and np.allclose(part.values[has], 1 - scores[has])
    )


def _move_together(one: Floats, other: Floats) -> bool:
    both = ~np.isnan(one + other)
    one, other = one[both], other[both]
    return bool(both.any() and np.ptp(one) and np.ptp(other) and abs(np.corrcoef(one, other)[0, 1]) >= _MOVES_WITH)
