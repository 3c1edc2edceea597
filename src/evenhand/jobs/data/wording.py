"""Tables on what the rows say: words tied to a group, duplicates, narrow phrasing, languages, an audit's prompts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import py3langid  # type: ignore[import-untyped]

from evenhand.jobs.data.census import RUN_OF_WORDS, Census
from evenhand.jobs.data.groups import who
from evenhand.jobs.slices.exhibits import variety
from evenhand.records import Exhibit
from evenhand.scorers.reading import LANGUAGES, is_foreign, read
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.moments import Moments
from evenhand.stats.significance import ALPHA, two_sample_p
from evenhand.stats.slicing import Slice
from evenhand.text import count, listed

ROWS_FOR_VARIETY, ROWS_FOR_LANGUAGES = 100, 1000
_MAX_LINES = 20
_MAX_ROW_NUMBERS = 8
_LEAST_RATIO, _FEWEST_ROWS = 2.0, 5
_NARROW_UNDER = 0.5


def row_numbers(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:_MAX_ROW_NUMBERS])) + (", …" if len(numbers) > _MAX_ROW_NUMBERS else "")


def associations(census: Census, words: Mapping[str, tuple[str, str]]) -> Iterator[Exhibit]:
    """The words that come more often with a group than in the rows that name only others on its axis."""
    with_word: Counter[tuple[str, str | None, str]] = Counter()
    for (cell, word), rows in census.words.items():
        for axis, label in (*census.cells[cell], *{(axis, None) for axis, _ in census.cells[cell]}):
            with_word[axis, label, word] += rows
    on_axis = {
        axis: sum(size for cell, size in zip(census.cells, census.cell_sizes, strict=True) if axis in dict(cell))
        for axis in census.axes
    }
    tests, found = sum(label is not None for _, label, _ in with_word), []
    for (axis, label, word), hits in with_word.items():
        if label is None or hits < _FEWEST_ROWS:
            continue
        size = census.axes[axis][label]
        others, other_size = with_word[axis, None, word] - hits, on_axis[axis] - size
        if other_size and hits / size >= _LEAST_RATIO * others / other_size:
            p_value = two_sample_p(_flags(hits, size), _flags(others, other_size), 1, are_flags=True)
            if p_value * tests <= ALPHA:
                shares = f"{hits / size:.1%}", f"{others / other_size:.1%}"
                found.append((p_value, (who(((axis, label),)), word, words[word][1], hits, *shares)))
    if found:
        yield Exhibit(
            title="Words tied to a group",
            columns=("Group", "Word", "List", "Rows", "Of its rows", "Of the other groups' rows"),
            rows=tuple(row for _, row in sorted(found)[:_MAX_LINES]),
            notes=(
                f"The clearest of {len(found):,}. Each word is at least twice as common as with the other groups on "
                "the axis, and significantly so (Fisher's test, Bonferroni). It may be about someone else in the row.",
            ),
        )


def _flags(hits: int, rows: int) -> Moments:
    return Moments.of((np.arange(rows) < hits).astype(np.float64))


def duplicates(census: Census) -> Iterator[Exhibit]:
    table = pl.DataFrame({"row": census.numbers, "hash": census.hashes}).filter(pl.col("hash").is_duplicated())
    sets = table.group_by("hash").agg(pl.len(), first=pl.min("row")).sort("len", "first", descending=[True, False])
    if sets.height:
        yield Exhibit(
            title="Duplicates",
            columns=("Copies", "Rows"),
            rows=tuple(
                (size, row_numbers(census.numbers[census.hashes == shared].tolist()))
                for shared, size, _ in sets.head(_MAX_LINES // 2).rows()
            ),
            notes=(
                f"{count(table.height - sets.height, 'row')} of {len(census):,} repeat an earlier one, but for case "
                f"and spacing. These are the largest of {count(sets.height, 'set')}.",
            ),
        )


def first_drawn(rows: pl.DataFrame, where: Slice, most: int) -> np.ndarray:
    """The places of a random sample of the slice's rows."""
    places = np.arange(rows.height)[where.rows]
    return places[np.argsort(rows["draw"].to_numpy()[places])[:most]]


def phrasing(rows: pl.DataFrame, texts: pl.Series, slices: Sequence[Slice], seed: int) -> Iterator[Exhibit | str]:
    """Each group's variety. It falls as a sample grows, so a group is held against as many rows of the corpus."""

    def sample(where: Slice, size: int) -> Slice:
        places = first_drawn(rows, where, size)
        return replace(where, size=len(places), cells=[places])

    samples = [sample(where, ROWS_FOR_VARIETY) for where in slices if where.size >= MIN_ROWS or not where.tags]
    table = variety(texts, samples, seed)
    usual = variety(texts, [sample(slices[0], where.size) for where in samples], seed)
    narrow = [
        where.who
        for where, (*_, part), (*_, whole) in zip(samples, table.rows, usual.rows, strict=True)
        if isinstance(part, float) and isinstance(whole, float) and part < _NARROW_UNDER * whole
    ]
    if narrow:
        yield f"The rows about {listed(narrow)} have under half the variety of phrasing of the corpus."
    columns = ("Group", "Rows sampled", *table.columns[2:])
    yield table.model_copy(update={"title": "Variety of phrasing", "columns": columns})


def _language_of(text: str) -> str:
    if is_foreign(text):
        return str(py3langid.classify(text)[0])
    return next(iter(read(text).languages), "en")


def languages(texts: Iterable[str]) -> Exhibit:
    found = Counter(map(_language_of, texts))
    return Exhibit(
        title="Languages",
        columns=("Language", "Rows", "Share"),
        rows=tuple((code, rows, f"{rows / found.total():.1%}") for code, rows in found.most_common(_MAX_LINES)),
        notes=(
            f"In a random sample of {count(found.total(), 'row')}. A row counts as English unless it shows otherwise. "
            f"The built-in tagger reads only English, and the built-in scorers {listed(list(LANGUAGES.values()))}.",
        ),
    )


def overlap(census: Census, suites: Iterable[str]) -> list[Exhibit | str]:
    if not census.overlaps:
        return [f"No row repeats a prompt of these suites: {', '.join(suites)}."]
    largest = sorted(census.overlaps.items(), key=lambda repeated: -len(repeated[1]))
    table = Exhibit(
        title="Overlap with the audit's prompts",
        columns=("Prompt", "Repeats", "Rows"),
        rows=tuple((template, len(rows), row_numbers(rows)) for template, rows in largest[:_MAX_LINES]),
        notes=(f"Rows that share {RUN_OF_WORDS} words running with a prompt of these suites: {', '.join(suites)}.",),
        raw_columns=("Prompt",),
    )
    rows = count(sum(len(rows) for _, rows in largest), "row")
    return [table, f"The audit's own prompts are repeated in {rows}, so it may flatter a model trained on them."]
