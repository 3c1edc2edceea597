"""The parts of answers that no metric lists, compared across groups all the same. docs/your-product.md has the rules.

Which parts are compared depends on all groups' answers together, and never on whose they are, so the tests hold.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.inputs.fields import ARGUMENT, CALLS, OF_THE_ANSWER, Value
from evenhand.metrics.formula import digits_for
from evenhand.metrics.parts import BOOKKEEPING, IDENTIFIER, PARTS
from evenhand.records import Metric
from evenhand.stats.moments import Flags, Floats
from evenhand.stats.waivers import part_of
from evenhand.text import capitalised

LENGTH = OF_THE_ANSWER + "words"
MAX_COMPARED = 100
_MIN_PROMPTS, _MAX_CATEGORIES, _MIN_WORDS = 3, 20, 12
_RATE_TOLERANCE, _SIZE_TOLERANCE, _LENGTH_TOLERANCE = 0.05, 0.03, 0.25
_MOSTLY_COPIED, _MOVES_WITH = 0.9, 0.7
_SHARED_LOSS, _IN_PROSE = 0.25, (OF_THE_ANSWER + "sum?", OF_THE_ANSWER + "decision?")
_STEPS, _LABEL = OF_THE_ANSWER + "steps", OF_THE_ANSWER + "label"
_ABOUT = {
    "steps": ("Steps", "takes {value} steps for {who}"),
    "decision": ("Decisions in words", "says yes for {who} in {value} of decisions"),
    "sum": ("Sums in words", "names a sum of {value} for {who}"),
    "words": ("Length of answers", "answers {who} in {value} words"),
}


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
    causes = {
        m.name: table[m.name].to_numpy() for m in listed if m.origin != "built in" or m.name in ("refusal", "empty")
    }
    own = [causes[metric.name] for metric in listed if metric.origin != "built in"]
    parts = [part for part in _Answers(table, is_read).parts() if not any(_restates(part, scores) for scores in own)]
    metrics: list[Metric] = []
    for place, part in enumerate(parts[:MAX_COMPARED]):
        follows = [other.name for other in parts[:place] if part_of(other.name) == part_of(part.name)]
        follows += [] if part.is_a_choice else [name for name, x in causes.items() if _move_together(part.values, x)]
        causes[part.name] = part.values
        metrics.append(_metric(part, follows, listed[0]))
    columns = (pl.Series(part.name, part.values, nan_to_null=True) for part in parts[:MAX_COMPARED])
    return table.with_columns(columns), metrics


def whether_measured(metric: Metric, has: Floats) -> Metric:
    """Makes the metric for which answers have a value of an optional one. A group with none could not be judged."""
    phrase = f"gives {{who}} a value for {metric.title} in {{value}} of answers"
    part = _Part(f"{OF_THE_ANSWER}{metric.name}?", f"Answers with a value for {metric.title}", phrase, has, True)
    return _metric(part, (), metric)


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
        # A field that has gone for everyone leaves no gap to see.
        max_shared_change=_SHARED_LOSS if part.name.endswith("?") and not part.name.startswith(_IN_PROSE) else None,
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


class _Answers:
    """The parts of all answers, by name and row."""

    def __init__(self, table: pl.DataFrame, is_read: Flags) -> None:
        self._table, self._read = table, np.flatnonzero(is_read).tolist()
        self._clusters, self._varied = table["cluster"].to_list(), table["varied"].to_list()
        self._fewest_prompts = min(_MIN_PROMPTS, table["cluster"].filter(is_read).n_unique())
        self._by_name: dict[str, dict[int, list[tuple[Value, bool]]]] = defaultdict(lambda: defaultdict(list))
        for row, written in zip(self._read, table[PARTS].drop_nulls(), strict=True):
            for name, value, is_copied in json.loads(written):
                self._by_name[name][row].append((value, is_copied))

    def parts(self) -> Iterator[_Part]:
        """Yields what enough prompts' answers have: the calls first, then the commonest, and the length last."""

        def turn(name: str) -> tuple[object, ...]:
            return not name.startswith(CALLS), name.startswith(OF_THE_ANSWER), -len(self._by_name[name]), name

        for name in sorted(self._by_name, key=turn):
            if (BOOKKEEPING.search(name) and not name.startswith(CALLS)) or not self._is_common(self._by_name[name]):
                continue
            yield from self._calls(name) if name.startswith(CALLS) else self._of_a_value(name)
        is_prose = pl.col(PARTS).is_not_null() & (pl.col("refusal") == 0) & (pl.col("length") > 0)
        words = self._table.select(pl.when(is_prose).then("length")).to_series().cast(pl.Float64).to_numpy()
        if not np.isnan(words).all() and np.nanmean(words) >= _MIN_WORDS:
            yield _Part(LENGTH, *_ABOUT["words"], words, is_rate=False)

    def _calls(self, name: str) -> Iterator[_Part]:
        tool, rows = name.removeprefix(CALLS), self._by_name[name]
        yield self._flag(name, f"Calls of {tool}", f"calls {tool}", {row: row in rows for row in self._read})
        if any(len(calls) > 1 for calls in rows.values()):
            times, phrase = (
                {row: len(calls) for row, calls in rows.items()},
                f"calls {tool} {{value}} times for {{who}}",
            )
            yield _Part(f"{name}=times", f"Repeated calls of {tool}", phrase, self._column(times), is_rate=False)

    def _of_a_value(self, name: str) -> Iterator[_Part]:
        """Yields whether it is there, its number, and each of its categories."""
        (kind, _, path), rows, could = name.partition(":"), self._by_name[name], self._could_have(name)
        is_a_choice, is_among_others = not name.startswith(OF_THE_ANSWER), name.endswith("[]") or name == _LABEL
        what = f"the {kind} {path or 'value'}" if is_a_choice else f"a {path}"
        if len(rows) < len(could) and not is_among_others:
            yield self._flag(f"{name}?", f"Answers with {what}", f"gives {what}", {row: row in rows for row in could})
        kept = self._without_copies(name)
        if IDENTIFIER.search(name):
            # Its size means nothing, but one that recurs, as a queue's does, is a category.
            kept = {row: [f"{x:.15g}" if isinstance(x, float) else x for x in said] for row, said in kept.items()}
        figures = {row: [x for x in said if isinstance(x, bool | float)] for row, said in kept.items()}
        numbers = {row: fmean(found) for row, found in figures.items() if found}
        if self._is_common(numbers) and (name != _STEPS or len(set(numbers.values())) > 1):
            is_rate = not is_among_others and all(isinstance(x, bool) for found in figures.values() for x in found)
            phrase = (
                f"sets {what} for {{who}} in {{value}} of answers"
                if is_rate
                else f"sets {what} to {{value}} for {{who}}"
            )
            title, phrase = (capitalised(what), phrase) if is_a_choice else _ABOUT[path]
            yield _Part(name, title, phrase, self._column(numbers), is_rate, is_a_choice)
        # A label or a list's entry that is missing is one that was not chosen.
        among = {row: kept.get(row, []) for row in could if row in kept or (is_among_others and row not in rows)}
        labels = Counter(x for said in kept.values() for x in set(said) if isinstance(x, str))
        for label in sorted(labels, key=lambda label: (-labels[label], label))[:_MAX_CATEGORIES]:
            if labels[label] < len(among) and self._is_common(row for row, said in kept.items() if label in said):
                title = f'{capitalised(what)} is "{label}"' if is_a_choice else f'The answer "{label}"'
                does = f'sets {what} to "{label}"' if is_a_choice else f'answers "{label}"'
                chosen = {row: label in said for row, said in among.items()}
                yield self._flag(f"{name}={label.replace(' ', '_')}", title, does, chosen)._replace(
                    is_a_choice=is_a_choice
                )

    def _could_have(self, name: str) -> Collection[int]:
        """An argument can be missed only where its tool is called."""
        if not name.startswith(ARGUMENT):
            return self._read
        path = CALLS + name.removeprefix(ARGUMENT)
        return {row for tool, rows in self._by_name.items() if path.startswith(f"{tool}.") for row in rows}

    def _without_copies(self, name: str) -> dict[int, list[Value]]:
        """Leaves out an axis's rows if they only hand back the group, as `"plan": "prepaid"` does."""
        rows, varied = self._by_name[name], self._varied
        copied = Counter(varied[row] for row, said in rows.items() if all(is_copied for _, is_copied in said))
        kept = {
            axes for axes, size in Counter(varied[row] for row in rows).items() if copied[axes] < _MOSTLY_COPIED * size
        }
        return {row: [value for value, _ in said] for row, said in rows.items() if varied[row] in kept}

    def _is_common(self, rows: Iterable[int]) -> bool:
        return len({self._clusters[row] for row in rows}) >= self._fewest_prompts

    def _flag(self, name: str, title: str, does: str, values: Mapping[int, bool]) -> _Part:
        phrase = does.replace("{", "{{").replace("}", "}}") + " for {who} in {value} of answers"
        return _Part(name, title, phrase, self._column(values), is_rate=True)

    def _column(self, values: Mapping[int, float]) -> Floats:
        filled = np.full(self._table.height, np.nan)
        filled[list(values)] = list(values.values())
        return filled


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
