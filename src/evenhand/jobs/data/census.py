"""The lexical pass: every row's groups, duplicates, words and overlap with an audit, in a few bytes a row."""

import tomllib
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from evenhand.errors import InputError
from evenhand.inputs.corpus_turns import ANSWER, OTHER, PROMPT, REJECTED, TEXT, TurnReader, by_role
from evenhand.jobs.data.groups import Group, Stratum, Tagger, TaggerError
from evenhand.perturb.tagging import words_in
from evenhand.progress import Progress
from evenhand.records import Item
from evenhand.stats.moments import Flags
from evenhand.text import count

MAX_GROUPS = 1000
# A row that lists many groups, as a table of countries does, is about no pair of them.
_MAX_GROUPS_IN_A_PAIRED_ROW = 12
_ROWS_BETWEEN_REPORTS = 250_000
RUN_OF_WORDS = 8
_FEWEST_WORDS = 4
_STEP = RUN_OF_WORDS - _FEWEST_WORDS + 1
# A run that more templates share is an instruction, such as how to give the answer.
_MAX_TEMPLATES = 3


@dataclass
class Census:
    numbers: NDArray[np.int64]
    hashes: NDArray[np.int64]
    """Equal for rows that differ only in case and spacing."""
    cell_of_row: NDArray[np.int64]
    cells: list[frozenset[Group]]
    """Each set of groups that some row names."""
    prompt_names_them: Flags
    roles: Counter[str]
    words: Counter[tuple[int, str]]
    """The rows of each cell that hold a listed word."""
    overlaps: dict[str, list[int]]
    """The rows that repeat each of an audit's prompts."""
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def cell_sizes(self) -> list[int]:
        return [int(size) for size in np.bincount(self.cell_of_row, minlength=len(self.cells))]

    @cached_property
    def counts(self) -> Counter[Stratum]:
        """The rows of each group, and of each pair of groups on two axes."""
        counts: Counter[Stratum] = Counter()
        for cell, size in zip(self.cells, self.cell_sizes, strict=True):
            groups = sorted(cell)
            pairs = combinations(groups, 2) if len(groups) <= _MAX_GROUPS_IN_A_PAIRED_ROW else ()
            for stratum in (*((group,) for group in groups), *(p for p in pairs if p[0][0] != p[1][0])):
                counts[stratum] += size
        return counts

    @cached_property
    def axes(self) -> dict[str, dict[str, int]]:
        """Each axis's groups and their rows, the largest first."""
        axes: dict[str, dict[str, int]] = {}
        for stratum, rows in sorted(self.counts.items(), key=lambda pair: (pair[0][0][0], -pair[1], pair[0])):
            if len(stratum) == 1:
                axes.setdefault(stratum[0][0], {})[stratum[0][1]] = rows
        return axes

    def rows_of(self, stratum: Stratum) -> Flags:
        return np.array([cell.issuperset(stratum) for cell in self.cells])[self.cell_of_row]


class AuditPrompts:
    """Finds rows that repeat an audit's prompts. A model trained on its test passes it for the wrong reason."""

    def __init__(self, items: Iterable[Item]) -> None:
        templates: dict[tuple[str, ...], dict[str, None]] = {}
        self.suites: dict[str, None] = {}
        for item in items:
            self.suites[item.suite] = None
            for run in _runs(words_in(item.prompt)):
                templates.setdefault(run, {})[item.cluster] = None
        self._template = {
            run: next(iter(clusters)) for run, clusters in templates.items() if len(clusters) <= _MAX_TEMPLATES
        }
        self._pieces = {run[start : start + _FEWEST_WORDS] for run in self._template for start in range(_STEP)}

    def repeated_in(self, words: list[str]) -> str | None:
        """The first template that shares a run of words with them, or that is short and the same."""
        # Any run holds one of these pieces, which are far fewer than the runs.
        pieces = zip(words[::_STEP], words[1::_STEP], words[2::_STEP], words[3::_STEP], strict=False)
        if self._pieces.isdisjoint(pieces):
            return None
        return next(filter(None, map(self._template.get, _runs(words))), None)


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    if len(words) < RUN_OF_WORDS:
        return iter([tuple(words)] if len(words) >= _FEWEST_WORDS else [])
    return zip(*[words[start:] for start in range(RUN_OF_WORDS)], strict=False)


def listed_words(users_lists: Mapping[str, Collection[str]]) -> dict[str, tuple[str, str]]:
    """Each spelling, with its word and that word's list."""
    built_in = tomllib.loads(files("evenhand.jobs.data").joinpath("words.toml").read_text(encoding="utf-8"))
    lists = {name: words.split() for name, words in built_in.items()}, users_lists
    words = {word: name for source in lists for name, listed in source.items() for word in listed}
    return {word + ending: (word, name) for ending in ("s", "") for word, name in words.items()}


def groups_of_row(texts: Mapping[str, str], tag: Tagger) -> tuple[set[Group], bool, list[str], list[str]]:
    """The groups that the prompt names, or else the answer. Then whether it was the prompt, and the words of each."""
    prompt, answer = texts.get(PROMPT, ""), texts.get(ANSWER) or texts.get(TEXT, "")
    asked, answered = words_in(prompt), words_in(answer)
    if asked and (groups := tag(prompt, asked)):
        return groups, True, asked, answered
    return tag(answer, answered) if answered else set(), False, asked, answered


def take_census(
    reader: TurnReader,
    tag: Tagger,
    axes: Collection[str],
    listed: Mapping[str, tuple[str, str]],
    audit: AuditPrompts,
    progress: Progress,
) -> Census:
    numbers, hashes, cell_of_row, were_asked = array("q"), array("q"), array("q"), array("b")
    cells: dict[frozenset[Group], int] = {}
    seen: set[Group] = set()
    layouts: Counter[tuple[str, ...]] = Counter()
    words: Counter[tuple[int, str]] = Counter()
    overlaps: dict[str, list[int]] = {}
    spellings, unread, first_unread = frozenset(listed), 0, ""
    for entry in reader.file:
        texts = by_role(turns := reader.turns(entry))
        try:
            found, is_asked, asked, answered = groups_of_row(texts, tag)
        except TaggerError as error:
            raise InputError(f"{reader.file.place(entry)}: the tagger {error}.") from None
        groups = frozenset(group for group in found if group[0].lower() in axes) if axes else frozenset(found)
        if (cell := cells.get(groups)) is None:
            cell = cells[groups] = len(cells)
            seen |= groups
            if len(seen) > MAX_GROUPS:
                raise InputError(f"The tagger gives more than the limit of {MAX_GROUPS:,} groups. Merge the rare ones.")
        numbers.append(entry.number)
        cell_of_row.append(cell)
        were_asked.append(is_asked)
        said = f"{texts.get(PROMPT)}\0{texts.get(ANSWER) or texts.get(TEXT)}\0{texts.get(REJECTED)}\0{texts.get(OTHER)}"
        hashes.append(hash("".join(said.lower().split())))
        if problems := [turn.problem for turn in turns if turn.problem and turn.role == ANSWER]:
            unread, first_unread = unread + 1, first_unread or f"row {entry.number:,} {problems[0]}."
        layouts[tuple(texts)] += 1
        if groups:
            for word in {listed[spelling][0] for spelling in spellings.intersection(asked + answered)}:
                words[cell, word] += 1
        if repeated := audit.repeated_in(asked or answered):
            overlaps.setdefault(repeated, []).append(entry.number)
        if len(numbers) % _ROWS_BETWEEN_REPORTS == 0:
            progress.say(f"Read {len(numbers):,} rows")
    roles = Counter(
        {role: sum(n for layout, n in layouts.items() if role in layout) for role in (PROMPT, ANSWER, REJECTED, TEXT)}
    )
    if not roles.total():
        raise InputError(f"{reader.file.path} holds no rows with text.")
    reader.check_named_fields(entry)
    if unread == len(numbers) == roles.total():
        raise InputError(f"No row of {reader.file.path} could be read: {first_unread}")
    columns = np.asarray(numbers), np.asarray(hashes), np.asarray(cell_of_row)
    warnings = [f"No answer was read in {count(unread, 'row')} of {len(numbers):,}. The first: {first_unread}"]
    asked_about = np.asarray(were_asked, dtype=np.bool_)
    return Census(*columns, list(cells), asked_about, +roles, words, overlaps, warnings if unread else [])
